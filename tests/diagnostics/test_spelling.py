"""However a network is written, every diagnostic gives the same answer."""

from dataclasses import astuple

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tinyres
from tinyres import diagnostics, nn
from tinyres.nn import functional as F

WIDTH = 16


def standardize(x, axis):
    return (x - x.mean(axis, True)) / (x.var(axis, False, True) + 1e-5).sqrt()


# Each step as a module, and as a function of the signal and of that module's parameters.
STEPS = {
    "linear": (lambda: nn.Linear(WIDTH, WIDTH), lambda x, m: x @ m.weight.T + m.bias),
    "columns": (lambda: nn.Linear(WIDTH, WIDTH), lambda x, m: (m.weight @ x.T).T + m.bias),
    "einsum": (
        lambda: nn.Linear(WIDTH, WIDTH),
        lambda x, m: tinyres.einsum("ni,oi->no", x, m.weight) + m.bias,
    ),
    "relu": (nn.ReLU, lambda x, m: x.relu()),
    "leaky": (nn.LeakyReLU, lambda x, m: tinyres.maximum(x, 0.01 * x)),
    "tanh": (nn.Tanh, lambda x, m: 2 * (2 * x).sigmoid() - 1),
    "silu": (nn.SiLU, lambda x, m: x.sigmoid() * x),
    "dropout": (lambda: nn.Dropout(0.1), lambda x, m: F.dropout(x, 0.1)),
    "layer norm": (lambda: nn.LayerNorm(WIDTH), lambda x, m: F.layer_norm(x, (WIDTH,))),
    "layer norm, written out": (lambda: nn.LayerNorm(WIDTH), lambda x, m: standardize(x, 1)),
    "batch norm, written out": (lambda: nn.BatchNorm1d(WIDTH), lambda x, m: standardize(x, 0)),
    "batch norm": (
        lambda: nn.BatchNorm1d(WIDTH),
        lambda x, m: F.batch_norm(x, None, None, m.weight, m.bias, training=True),
    ),
}
linear, others = st.sampled_from(list(STEPS)[:3]), st.sampled_from(list(STEPS)[3:])
around = st.lists(others, max_size=2)
layers = st.tuples(around, linear, around).map(lambda drawn: [*drawn[0], drawn[1], *drawn[2]])
blocks = st.tuples(st.lists(layers, min_size=1, max_size=2), st.sampled_from([None, 1, 0.5]))


class Loop(nn.Module):
    """The same weights and steps, as functions in one flat `forward`."""

    def __init__(self, modules, plan):
        super().__init__()
        self.parts, self.plan = nn.ModuleList(modules), plan

    def forward(self, x):
        parts = iter(self.parts)
        x = F.linear(x, (first := next(parts)).weight, first.bias)
        for names, scale in self.plan:
            y = x.view(len(x), -1)
            for name in names:
                y = STEPS[name][1](y, next(parts))
            x = y if scale is None else y * scale + x
        return next(parts)(x)


def sizes(row):
    return row.activation_rms, row.gradient_rms


def answers(model, x, y, has_skips):
    found = [
        (*sizes(row), row.weight_gradient_rms, row.in_branch, row.cosine)
        for row in diagnostics.probe(model, x, y)
    ]
    found += [sizes(row) for row in diagnostics.predict(model, x)]
    if has_skips:
        found += astuple(diagnostics.gradient_paths(model, x, y))[:4]
    return [value for row in found for value in row]


@settings(max_examples=settings().max_examples // 2)
@given(st.lists(blocks, min_size=1, max_size=3))
def test_modules_and_functions_give_the_same_answers(drawn):
    tinyres.manual_seed(0)
    plan = [([name for layer in branch for name in layer], scale) for branch, scale in drawn]
    first, last = nn.Linear(5, WIDTH), nn.Linear(WIDTH, 3)
    branches = [nn.Sequential(*(STEPS[name][0]() for name in names)) for names, _ in plan]
    body = [
        branch if scale is None else nn.Residual(branch, scale=scale)
        for branch, (_, scale) in zip(branches, plan, strict=True)
    ]
    nested = nn.Sequential(first, nn.Sequential(*body), last).double()
    flat = Loop([first, *(module for branch in branches for module in branch), last], plan)
    x, y = tinyres.randn(64, 5).double(), tinyres.randint(3, (64,))
    has_skips = any(scale is not None for _, scale in plan)
    expected = answers(nested, x, y, has_skips)
    assert answers(flat, x, y, has_skips) == pytest.approx(expected, rel=1e-3, abs=1e-12)


def test_attention_is_the_same_as_a_module_as_one_call_and_written_out():
    class Attend(nn.Module):
        def __init__(self, how):
            super().__init__()
            tinyres.manual_seed(0)
            self.how, self.attention = how, nn.MultiheadAttention(WIDTH, 1, batch_first=True)

        def forward(self, x):
            if self.how is None:
                return x + self.attention(x, x, x)[0]
            q, k, v = F.linear(x, self.attention.in_proj_weight).chunk(3, -1)
            return self.attention.out_proj(self.how(q, k, v)) + x

    def written_out(q, k, v):
        return (q @ k.mT / 4).softmax(-1) @ v

    x, y = tinyres.randn(8, 5, WIDTH), tinyres.randint(WIDTH, (8, 5))
    found = []
    for how in (None, F.scaled_dot_product_attention, written_out):
        model = nn.Sequential(Attend(how), Attend(how))
        model[1].attention.in_proj_weight.data.normal_(0, 0.2)
        model[1].attention.out_proj.weight.data.normal_(0, 0.2)
        rows = diagnostics.probe(model, x, y), diagnostics.predict(model, x)
        ends = [0, 1] if how is None else [1, 3]  # the module is one row
        found.append([size for each in rows for n in ends for size in sizes(each[n])])
    assert found[1] == pytest.approx(found[2], rel=1e-5)
    assert found[0] == pytest.approx(found[1], rel=0.05)  # three variances, rather than one
