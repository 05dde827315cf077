"""Random programs: ops from the table, each applied to inputs or to any earlier result."""

import math

import numpy as np
from hypothesis import strategies as st

import tinyres

from .op_cases import CASES, Call, Choices, build, describe

NAMES = sorted(CASES)
MOST_ELEMENTS = 150


def fit(x, ranks):
    """A view of x, small enough and with a number of axes that the op accepts."""
    while x.ndim > ranks[1]:
        x = x.flatten(0, 1) if x.ndim > 1 else x[0]
    while x.ndim < ranks[0]:
        x = x.unsqueeze(0)
    while math.prod(x.shape) > MOST_ELEMENTS:
        longest = list(x.shape).index(max(x.shape))
        x = x[(slice(None),) * longest + (slice(None, None, 2),)]
    return x


def fits(small, large):
    pairs = zip(small[::-1], large[::-1], strict=False)
    return len(small) <= len(large) and all(a in (1, b) for a, b in pairs)


def make_program(pick):
    rng = np.random.default_rng(seed := pick.integer(0, 2**16))
    arrays, steps, lines, values = [], [], [], {}

    def new_input(shape):
        name = f"x{len(arrays)}"
        arrays.append(rng.standard_normal(shape))
        values[name] = tinyres.tensor(arrays[-1])
        return name

    def operand(shape):
        """Mostly an earlier value, broadcast if need be, so that subexpressions are shared."""
        known = [name for name, value in reversed(values.items()) if fits(value.shape, shape)]
        return pick.one(*known, None) or new_input(shape), shape

    def run(T, values, step):
        function, first, ranks, others, scale = step
        others = [
            values[name] if values[name].shape == shape else values[name].expand(shape)
            for name, shape in others
        ]
        result = function(T, fit(values[first], ranks), *others)
        return result if scale == 1 else result * scale

    new_input(pick.shape())
    for index in range(pick.integer(2, 6)):
        op = pick.one(*NAMES)
        first = pick.one(f"y{index - 1}" if index else "x0", pick.one(*values))
        function, shapes = build(op, pick, fit(values[first], CASES[op].ranks).shape)
        step = [function, first, CASES[op].ranks, [operand(shape) for shape in shapes], 1]
        result = run(tinyres, values, step)
        size = abs(result.array).max()
        step[-1] = 1 if size < 4 else 3 / float(size)  # keeps exp(exp(x)) well conditioned
        values[f"y{index}"] = result * step[-1]
        steps.append(step)
        lines.append(f"y{index} = {step[-1]:.3g}·{describe(op, function)} of {first}, {step[3]}")

    def program(T, *inputs):
        known = {f"x{index}": x for index, x in enumerate(inputs)}
        for index, step in enumerate(steps):
            known[f"y{index}"] = run(T, known, step)
        results = [known[f"y{index}"].flatten() for index in range(len(steps))]
        return T.cat(results)

    return Call(program, arrays, [pick.layout() for _ in arrays], seed, "\n".join(["", *lines, ""]))


@st.composite
def programs(draw):
    return make_program(Choices.of(draw))
