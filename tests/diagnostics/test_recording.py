import pytest

import tinyres
from tests.support.paths import paths_and_error
from tinyres import diagnostics, models, nn
from tinyres.diagnostics.recording import Recording
from tinyres.diagnostics.running import observe_ops, untouched
from tinyres.nn import functional as F


class Wired(nn.Module):
    """Layers a, b, c and d, wired by a function."""

    def __init__(self, wiring):
        super().__init__()
        self.first, self.last, self.wiring = nn.Linear(6, 6), nn.Linear(6, 3), wiring
        self.a, self.b, self.c, self.d = (nn.Linear(6, 6) for _ in range(4))

    def forward(self, x):
        return self.last(self.wiring(self, self.first(x))[..., -6:])


def record(model, x):
    with untouched(model):
        return Recording(model, x)


def recurrent(cell):
    def wiring(m, xs):
        h = tinyres.zeros(len(xs), 6)
        for t in range(xs.shape[1]):
            h = cell(m, xs[:, t], h)
        return h

    return wiring


def gru(blend):
    def cell(m, x, h):
        return blend((m.a(x) + m.b(h)).sigmoid(), (m.c(x) + m.d(h)).tanh(), h)

    return recurrent(cell)


def attention(m, x):
    return (m.a(x) @ m.b(x).mT).softmax(-1) @ m.c(x)


# The wiring, the weight layers on the trunk, and how many blocks and residual sums there are.
WIRINGS = {
    "identity": (lambda m, x: x + m.b(m.a(x).relu()), "", 1, 1),
    "branch first": (lambda m, x: m.a(x) * 0.5 + x, "", 1, 1),
    "subtracted": (lambda m, x: x - m.a(x), "", 1, 1),
    "side by side": (lambda m, x: m.a(x.relu()) + m.b(x.relu()), "a", 0, 0),
    "no weights": (lambda m, x: x + 0.1 * x**3, "", 0, 0),
    "projection": (lambda m, x: m.b(m.a(x).relu()) + m.c(x), "c", 1, 1),
    "two branches": (lambda m, x: x + m.b(m.a(x)) + m.d(m.c(x)), "", 2, 2),
    "nested": (lambda m, x: x + ((h := x + m.a(x)) + m.b(h)), "", 3, 1),
    "gate": (lambda m, x: m.b(m.a(x.mean(1, True)).relu()).sigmoid() * x, "", 0, 0),
    "gated branch": (lambda m, x: x + (h := m.a(x)) * m.b(h).sigmoid(), "", 1, 1),
    "dense": (lambda m, x: tinyres.cat([m.a(x), x], -1), "", 1, 0),
    "inception": (lambda m, x: tinyres.cat([m.a(x), m.c(m.b(x))], -1), "bc", 0, 0),
    "attention": (attention, "c", 0, 0),
    "attention block": (lambda m, x: x + m.d(attention(m, x)), "", 1, 1),
    "RNN": (recurrent(lambda m, x, h: (m.a(x) + m.b(h)).tanh()), "abbb", 0, 0),
    "RNN fed directly": (recurrent(lambda m, x, h: (x + m.b(h)).tanh()), "bbb", 0, 0),
    "GRU": (gru(lambda z, n, h: (1 - z) * n + z * h), "c", 3, 0),
    "GRU, other spelling": (gru(lambda z, n, h: n + z * (h - n)), "c", 3, 0),
}


@pytest.mark.parametrize("name", WIRINGS)
def test_one_notion_of_the_skip_and_the_trunk(name):
    wiring, on_trunk, blocks, sums = WIRINGS[name]
    model, x = Wired(wiring), tinyres.randn(5, 4, 6)
    run = record(model, x)
    layers = [step.layer for step in run.trunk if step.weight is not None]
    assert (layers, len(run.blocks), len(run.sums)) == (["first", *on_trunk, "last"], blocks, sums)
    if blocks:
        paths, error = paths_and_error(model, x, None, lambda out, _: (out * out).sum())
        assert len(paths.skip_rms) == blocks and error < 1e-5


def test_layers_side_by_side_both_hand_on_their_sum():
    model = Wired(WIRINGS["side by side"][0])
    x, y = tinyres.randn(5, 6), tinyres.randint(3, (5,))
    _, left, right, _ = diagnostics.probe(model, x, y)
    assert left.activation_rms == right.activation_rms and not (left.in_branch or right.in_branch)
    with pytest.raises(ValueError, match="no residual sum"):
        diagnostics.gradient_paths(model, x, y)


class Reader(nn.Module):
    """Two inputs, a mask that comes from one of them, and a tuple as its output."""

    def __init__(self):
        super().__init__()
        self.table, self.extra = nn.Parameter(tinyres.randn(7, 8)), nn.Linear(2, 8)
        self.layers = nn.TransformerEncoder(
            nn.TransformerEncoderLayer(8, 2, 8, batch_first=True), 2
        )
        self.head = nn.Linear(8, 7)

    def forward(self, tokens, features):
        h = self.table[tokens] + self.extra(features).unsqueeze(1)
        return self.head(self.layers(h, src_key_padding_mask=tokens == 6)), None


def test_several_inputs_token_ids_and_a_tuple_output():
    model, tokens, features = Reader(), tinyres.randint(6, (4, 5)), tinyres.randn(4, 2)
    rows = diagnostics.probe(model, (tokens, features), tokens)
    assert [row.name for row in rows[:3]] == ["Reader", "extra", "layers.layers.0.self_attn"]
    assert all(row.gradient_rms > 0 for row in rows)
    assert rows == diagnostics.probe(
        model, {"features": features.numpy(), "tokens": tokens}, tokens
    )
    assert len(record(model, (tokens, features)).sums) == 4


def test_a_write_in_place_is_one_more_step():
    def rows(wiring):
        tinyres.manual_seed(0)
        return diagnostics.probe(Wired(wiring), tinyres.randn(5, 6), tinyres.randint(3, (5,)))

    in_place = rows(lambda m, x: m.b(m.a(x).mul_(2).relu()).add_(x))
    assert in_place == rows(lambda m, x: m.b(F.relu(m.a(x) * 2)) + x)


def test_a_step_keeps_its_numbers_when_they_are_overwritten():
    model, x = Wired(lambda m, h: h.add_(m.a(h)).relu_()), tinyres.randn(5, 6)
    first, inner, _ = record(model, x).layers
    assert first.output.tolist() == model.first(x).tolist()
    assert inner.output.tolist() == model.a(model.first(x)).tolist()


def test_the_work_of_gradient_paths_is_linear_in_the_depth():
    def ops(blocks):
        model, seen = models.MLP(4, 3, 2 * blocks + 2, 4, residual=True, scale=0.1), []
        with observe_ops(lambda op, *_: seen.append(op)):
            paths, error = paths_and_error(model, tinyres.ones(2, 4), [0, 1], longest=3)
        assert len(paths.rms_by_length) == 4 and error < 1e-5
        return len(seen)

    assert ops(30) - ops(20) == ops(20) - ops(10)
