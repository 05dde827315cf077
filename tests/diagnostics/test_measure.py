import math

import numpy as np
import pytest

import tinyres
from tinyres import diagnostics, models, nn
from tinyres.nn import functional as F


class Homemade(nn.Module):
    """Functional activations, a hand-written skip, and state that forward changes."""

    def __init__(self):
        super().__init__()
        self.first, self.inner, self.last = nn.Linear(4, 6), nn.Linear(6, 6), nn.Linear(6, 3)
        self.norm, self.calls = nn.BatchNorm1d(6), 0

    def forward(self, x):
        self.calls += 1
        h = F.dropout(self.norm(self.first(x)), 0.2)
        return self.last(h + self.inner(F.relu(h)))


def batch(*shape):
    return tinyres.randn(8, *shape), tinyres.randint(3, (8,))


def size(tensor):
    return math.sqrt((tensor.detach().double() ** 2).mean().item())


def test_probe_measures_what_backward_gives():
    model = nn.Sequential(nn.Linear(4, 5), nn.Tanh(), nn.Linear(5, 3))
    x, y = batch(4)
    row, output = diagnostics.probe(model, x, y)
    hidden = model[:2](x)
    hidden.retain_grad()
    F.cross_entropy(model[2](hidden), y).backward()
    found = row.activation_rms, row.gradient_rms, row.weight_rms, row.weight_gradient_rms
    expected = hidden, hidden.grad, model[0].weight, model[0].weight.grad
    assert found == pytest.approx([size(each) for each in expected])
    assert (row.name, output.name) == ("0", "2")


def test_a_block_is_measured_after_its_sum():
    model = models.MLP(4, 3, depth=6, width=8, residual=True)
    x, y = batch(4)
    rows = diagnostics.probe(model, x, y)
    assert [row.in_branch for row in rows] == [False, True, False, True, False, False]
    assert rows[0].activation_rms == pytest.approx(size(model.stem(x)))
    assert rows[4].activation_rms == pytest.approx(size(model[:2](x)))


def test_a_hand_written_branch_hands_on_its_sum():
    rows = diagnostics.probe(Homemade(), *batch(4))
    assert [(r.name, r.in_branch) for r in rows] == [
        ("first", False),
        ("inner", False),
        ("last", False),
    ]


@pytest.mark.parametrize(
    "look",
    [
        diagnostics.probe,
        diagnostics.distributions,
        lambda model, x, y: diagnostics.Monitor(model, batch=(x, y, F.cross_entropy)),
        diagnostics.measure_flow,
        diagnostics.gradient_paths,
        diagnostics.top_hessian_eigenvalue,
        lambda model, x, y: diagnostics.predict(model, x),
        lambda model, x, y: diagnostics.singular_values(model, x[:2]),
    ],
)
def test_nothing_is_left_behind(look):
    model, (x, y) = Homemade(), batch(4)
    model.first.requires_grad_(False)
    F.cross_entropy(model(x), y).backward()
    pending = F.cross_entropy(model(x), y)

    def state():
        grads = [p.grad if p.grad is None else p.grad.tolist() for p in model.parameters()]
        values = [value.tolist() for value in model.state_dict().values()]
        attributes = [(list(vars(m)), len(m._hooks), len(m._pre_hooks)) for m in model.modules()]
        frozen = model.first.weight.requires_grad
        return grads, values, attributes, frozen, model.calls, tinyres.get_rng_state()

    before = state()
    with tinyres.no_grad():
        look(model, x, y)
    assert state() == before
    pending.backward()  # a graph that was recorded earlier is still good


def test_frozen_layers_tokens_and_attention_are_measured():
    encoder = nn.TransformerEncoderLayer(8, 2, 16, batch_first=True)
    model = nn.Sequential(nn.Embedding(5, 8), encoder, nn.Flatten(), nn.Linear(24, 3))
    tokens, y = np.arange(24).reshape(8, 3) % 5, np.arange(8) % 3
    rows = diagnostics.probe(model.requires_grad_(False), tokens, y)
    assert [row.name for row in rows] == ["0", "1.self_attn", "1.linear1", "1.linear2", "3"]
    assert all(row.weight_gradient_rms > 0 and row.gradient_rms > 0 for row in rows)


@pytest.mark.parametrize("value", [1e-30, 1e30])
def test_sizes_whose_square_does_not_fit_float32(value):
    layer = nn.Linear(1, 1, bias=False)
    nn.init.constant_(layer.weight, value)
    (row,) = diagnostics.probe(layer, tinyres.ones(2, 1), None, loss=lambda out, _: out.sum())
    assert row.activation_rms == pytest.approx(value, rel=1e-6, abs=0)


def test_distributions_hold_the_values_and_the_stuck_shares():
    model = nn.Sequential(
        nn.Conv2d(1, 4, 1), nn.ReLU(), nn.Flatten(), nn.Linear(16, 5), nn.Tanh(), nn.Linear(5, 3)
    )
    model[0].bias.data.copy_(tinyres.tensor([-99.0, 9, 9, 9]))
    nn.init.zeros_(model[3].weight)
    model[3].bias.data.copy_(tinyres.tensor([-1.9, -1.7, 0, 1.7, 1.9]))
    x, y = batch(1, 2, 2)
    rows = diagnostics.distributions(model, x, y)
    assert [(row.saturated_share, row.dead_share) for row in rows] == [(0, 0.25), (0.4, 0), (0, 0)]
    assert [row.activations.shape for row in rows] == [(32, 4), (8, 5), (8, 3)]
    assert rows == diagnostics.probe(model, x, y)
    assert np.sqrt((rows[1].gradients ** 2).mean()) == pytest.approx(rows[1].gradient_rms)


def test_a_notebook_gets_tables_in_which_names_stay_text():
    model = nn.Sequential({"<b>&": nn.Linear(4, 4), "last": nn.Residual(nn.Linear(4, 4))})
    (x, y), monitor = batch(4), diagnostics.Monitor(model)
    assert "Nothing is recorded" in monitor._repr_html_()
    monitor.record()
    measured = diagnostics.probe(model, x, y)
    for result in (measured, monitor):
        assert "<td>&lt;b&gt;&amp;" in result._repr_html_() and "<b>" not in result._repr_html_()
    assert isinstance(measured, list)
    paths = diagnostics.gradient_paths(model, x, y)
    assert f"<td>{paths.skip_rms[0]:.3g}</td>" in paths._repr_html_()
