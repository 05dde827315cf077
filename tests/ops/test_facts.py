"""Every op is held to what its `@op` states."""

import functools
import re

import numpy as np
import pytest

import tinyres
from tests.extra import layer_cases, method_cases
from tests.support import op_checks
from tests.support.op_cases import CASES, sample
from tinyres.core import facts
from tinyres.core.memory.layout import repeats_elements
from tinyres.core.modes import mode


@functools.cache
def all_calls():
    calls = [call for name in CASES for call in sample(name, 3)]
    calls += [layer_cases.call_of(*case) for case in layer_cases.FUNCTIONS]
    return calls + [method_cases.call_of(expression) for expression in method_cases.METHODS]


@functools.cache
def uses():
    """For each op, some (op, inputs, settings, output) that the cases and their rules reach."""
    found = {}

    def observer(op, output, inputs, settings):
        seen = found.setdefault(str(op), {})
        kind = repr([(x.requires_grad, x.ndim) for x in inputs]), *map(type, settings.values())
        if len(seen) < 12 and kind not in seen and output.numel():
            copies = [(x.array.copy(), x.requires_grad) for x in inputs]
            seen[kind] = op, copies, settings, output.array.copy()

    mode.observer = observer
    try:
        for call in all_calls():
            op_checks.derivatives(tinyres, call)
    finally:
        mode.observer = None
    return [use for seen in found.values() for use in seen.values()]


def fresh(copies):
    return [tinyres.tensor(array, requires_grad=tracked) for array, tracked in copies]


def run(op, inputs, settings):
    with tinyres.fork_rng():
        tinyres.manual_seed(0)  # for dropout
        return op.run(inputs, settings)


def test_each_op_has_a_kind_and_each_rule_its_words():
    ops = {op for op, *_ in uses()}
    assert len(ops) > 60
    kinds = re.findall(r"^    (\w+)", facts.__doc__, re.M)
    assert [op for op in ops if op.kind not in kinds or op.kind == "other"] == []
    tracked = {op for op, copies, settings, _ in uses() if run(op, fresh(copies), settings).grad_fn}
    assert [op for op in tracked if not op.rule] == []


def test_running_an_op_again_gives_its_output_and_that_lies_in_its_range():
    for op, copies, settings, output in uses():
        if op != "dropout":
            again = run(op, fresh(copies), settings).array
            np.testing.assert_allclose(again, output, atol=1e-12, err_msg=op)
        if op.is_elementwise and len(copies) == 1 and op.range != (-np.inf, np.inf):
            with np.errstate(all="ignore"):
                output = op.run([tinyres.linspace(-30, 30, 6001)], settings).array
        assert not ((output < op.range[0]) | (output > op.range[1])).any(), op


def gradients(op, copies, settings, overwritten=None):
    """First derivatives, after the numbers of one input, or of the output, have been spoiled."""
    inputs = fresh(copies)
    y = run(op, inputs, settings)
    if not y.requires_grad:
        return []
    upstream = tinyres.tensor(op_checks.noise(0, [y.shape])[0]).to(y)
    if overwritten is not None:
        target = [*inputs, y][overwritten].detach()
        if not target.array.flags.writeable or repeats_elements(target):  # no write is allowed
            return []
        target.copy_(target * -0.5 + 0.3 if target.is_floating_point() else target != target)
    tracked = [x for x in inputs if x.requires_grad]
    return [g.array for g in tinyres.autograd.grad(y, tracked, upstream, materialize_grads=True)]


def test_overwriting_what_an_op_used_gives_a_refusal_or_the_right_gradient():
    refused = set()
    for op, copies, settings, _ in uses():
        right = gradients(op, copies, settings)
        for place in range(len(copies) + 1):
            try:
                found = gradients(op, copies, settings, overwritten=place)
            except RuntimeError as error:
                assert "overwritten" in str(error) and op.reads, op
                refused.add(op)
                continue
            for a, b in zip(found, right, strict=False):
                np.testing.assert_array_equal(a, b, f"{op} reads its tensor {place}")
    assert {"log", "mul", "relu", "conv2d"} <= refused


def test_a_linear_op_is_linear_and_a_rearrangement_makes_no_new_numbers():
    for op, copies, settings, _ in uses():
        if op.is_linear and all(np.isfinite(array).all() for array, _ in copies):
            a, b = fresh(copies), fresh(copies)
            b = [x * x.cos() if x.is_floating_point() else x for x in b]
            both = [x - 2 * y if x.is_floating_point() else x for x, y in zip(a, b, strict=True)]
            ya, yb, y = (run(op, inputs, settings) for inputs in (a, b, both))
            if y.is_floating_point() and a[0].dtype == y.dtype:
                assert tinyres.allclose(y, ya - 2 * yb, atol=1e-6), op
        if op.is_rearrangement and op not in ("to", "scatter", "max_pool2d_gradient"):  # those add
            numbers = np.concatenate([array.ravel() for array, _ in copies])
            output = run(op, fresh(copies), settings).array
            assert np.isin(output[~np.isnan(output)], numbers).all(), op


def test_an_elementwise_op_leaves_the_other_places_alone():
    for op, copies, settings, output in uses():
        first = copies[0][0]
        if op.is_elementwise and first.shape == output.shape and first.dtype.kind == "f":
            changed = fresh(copies)
            changed[0].array.flat[0] *= 0.9
            before, after = (run(op, x, settings).array.ravel() for x in (fresh(copies), changed))
            np.testing.assert_array_equal(before[1:], after[1:], op)


def test_a_step_passes_no_gradient():
    for op, copies, settings, _ in uses():
        if op.kind == "step":
            assert not any(grad.any() for grad in gradients(op, copies, settings)), op


@pytest.mark.parametrize(
    "code",
    [
        "F.cross_entropy(x, tinyres.tensor([[[0, 1]] * 2]), label_smoothing=0.1)",
        "F.mse_loss(x, x)",
        "F.binary_cross_entropy_with_logits(x, x)",
        "F.max_pool2d(x, 3, 2, 1)",
        "F.avg_pool2d(x, 3, 2, 1)",
        "F.gelu(x)",
        "F.gelu(x, 'tanh')",
        "F.silu(x)",
        "F.elu(x)",
        "F.leaky_relu(x)",
        "x.mean(1)",
    ],
)
def test_one_idea_is_one_op(code, monkeypatch):
    x, seen = tinyres.rand(1, 2, 2, 2, requires_grad=True), []
    monkeypatch.setattr(mode, "observer", lambda op, *_: seen.append(op))
    eval(code, {"F": tinyres.nn.functional, "x": x, "tinyres": tinyres})
    assert len(seen) == 1 and f"{seen[0]}(" in code
