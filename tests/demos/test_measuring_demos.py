"""backprop, phase, jacobian, curvature, landscape, identity, recurrent, denoise and backends."""

import math
from itertools import accumulate
from types import SimpleNamespace

import numpy as np
import pytest

import tinyres
from tinyres import nn
from tinyres.demos import backends, curvature, denoise, identity, landscape, phase, recurrent
from tinyres.demos.shell.training import Data


def verdicts(result):
    return [claim["verdict"] for claim in result["claims"]]


def by_name(result):
    return {net["name"]: net for net in result["networks"]}


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("jacobian --depth 5", "--depth"),
        ("landscape --depth 5", "--depth"),
        ("identity --depth 3", "--depth"),
        ("curvature --depth 4 7", "--depth"),
        ("curvature --depth 8 8", "two or more"),
        ("denoise --noise 0", "--noise"),
        ("jacobian --activation tanh", "--activation"),  # its network function has no such argument
        ("recurrent --init xavier", "--init"),
        *((f"{name} --width 1000000", "GiB") for name in ("phase", "jacobian", "curvature")),
        *((f"{name} --width 1000000", "GiB") for name in ("landscape", "recurrent", "backends")),
    ],
)
def test_a_bad_flag_gets_one_line(line, message, command):
    status, out, err = command(*line.split())
    assert (status, out, err.count("\n")) == (2, "", 1) and message in err


# backprop


def test_backprop_agrees_with_nudging_and_adds_at_the_skip(demo_json, tmp_path):
    result = demo_json("backprop", "--dot", tmp_path / "g.dot", "--mermaid", tmp_path / "g.mmd")
    for weight in result["weights"]:
        assert weight["backward"] == pytest.approx(weight["finite_difference"])
    assert verdicts(result) == ["held"]
    sent = [s["gradient"] for step in result["steps"] for s in step["shares"] if s["to"] == "h"]
    (h,) = (step for step in result["steps"] if step["name"] == "h")
    assert len(sent) == 2 and h["gradient"] == pytest.approx(sum(sent))
    assert (tmp_path / "g.dot").read_text().count("->") == 10
    assert (tmp_path / "g.mmd").read_text().count("-->") == 10


@pytest.mark.long
def test_backprop_says_so_if_a_gradient_is_wrong(command, monkeypatch, tmp_path):
    """As in a student's changed copy, some of the values have no name."""
    monkeypatch.setattr(tinyres.Tensor, "tanh", lambda a: tinyres.tanh(a).detach() + a - a.detach())
    assert "disagree" in command("backprop", "--plot", tmp_path / "graph.png")[1]


# phase


@pytest.mark.parametrize(
    ("f", "bias_variance", "edge"),
    [(nn.Tanh(), 0.05, 1.761), (nn.Tanh(), 0, 1), (nn.ReLU(), 0, 2), (nn.Identity(), 0.1, 1)],
)
def test_the_edge_of_chaos_has_its_known_values(f, bias_variance, edge):
    assert phase.predicted_edge(f, bias_variance) == pytest.approx(edge, rel=2e-3)


def test_chi_of_a_linear_network_is_the_weights_variance():
    for once, twice in phase.measured_chi(tinyres.randn(16, 8), nn.Identity(), 12, 64, [1, 2]):
        assert once == pytest.approx(1, rel=0.1) and twice == pytest.approx(2 * once)


@pytest.mark.long
def test_the_measured_edge_follows_the_formula(demo_json):
    rows = demo_json("phase", "--depth", 16, "--width", 96)["rows"]
    assert all(row["chi"][0] < 0.3 and row["chi"][-1] > 1 for row in rows)
    for row in rows[1:]:
        assert row["measured_edge"] == pytest.approx(row["edge"], rel=0.2)


def test_no_edge_is_reported_where_chi_never_reaches_1():
    assert phase.measured_edge([1, 2, 3], [0.5, 0.75, 1.25]) == 2.5
    assert phase.measured_edge([1, 2, 3], [0.1, 0.2, 0.3]) is None


# jacobian


@pytest.mark.long
@pytest.mark.parametrize("seed", range(3))
def test_only_plain_batchnorm_shatters_the_gradient(seed, demo_json):
    result = demo_json("jacobian", "--seed", seed)
    assert verdicts(result) == ["held"] * 3
    assert result["claims"][1]["found"].endswith('only in "plain, BatchNorm".')
    assert by_name(result)["plain"]["kept"] < 16 < by_name(result)["skips, BatchNorm"]["kept"]
    assert sum(result["shares"]) == pytest.approx(1)


def test_a_shallow_network_shows_none_of_depths_harm(demo_json):
    assert verdicts(demo_json("jacobian", "--depth", 4, "--width", 32)) == ["failed"] * 3


# curvature


def test_near_a_minimum_the_safe_rate_is_2_over_lambda():
    """Logistic regression on labels that are noise: the bottom is a parabola."""
    x, y = tinyres.randn(256, 2).double() * tinyres.tensor([3.0, 1]), tinyres.randint(2, (256,))
    model = nn.Linear(2, 2).double()
    nn.init.zeros_(model.weight), nn.init.zeros_(model.bias)
    found = curvature.measure(model, Data("noise", x, y, x, y))
    assert found["safe_rate"] == pytest.approx(found["predicted_rate"], rel=0.25)


@pytest.mark.long
@pytest.mark.parametrize("depth", [24, 100])
def test_depth_lowers_the_safe_rate_far_more_without_skips(depth, demo_json):
    result = demo_json("curvature", "--depth", 4, depth, "--width", 16)
    shallow, deep, _, deep_residual = result["networks"]
    assert 1e-30 < deep["safe_rate"] < min(shallow["safe_rate"], deep_residual["safe_rate"]) / 100
    assert "needs a much smaller rate" in result["claims"][0]["found"]
    assert "overshoots" in result["claims"][0]["why"]


# landscape


def test_a_direction_is_as_long_as_each_row():
    weight = tinyres.randn(4, 12) * tinyres.tensor([[0.0], [1], [10], [100]])
    lengths = [w.norm(dim=1).tolist() for w in (weight, landscape.direction(weight))]
    assert lengths[1] == pytest.approx(lengths[0], rel=1e-5)


def test_roughness_is_0_for_a_plane_and_root_3_for_noise():
    assert landscape.roughness(np.add.outer(np.arange(5.0), np.arange(5.0))) == 0
    noise = np.random.default_rng(0).normal(size=(200, 200))
    assert landscape.roughness(9 + noise / 100) == pytest.approx(math.sqrt(3), rel=0.02)


@pytest.mark.long
@pytest.mark.parametrize(("depth", "verdict"), [(4, "failed"), (16, "held")])
def test_at_one_loss_skips_smooth_only_a_deep_networks_landscape(depth, verdict, demo_json):
    result = demo_json("landscape", "--depth", depth, "--width", 32)
    assert verdicts(result) == [verdict]
    for net in result["networks"]:
        assert landscape.GOAL / 2 < net["loss"] < landscape.GOAL
        assert net["losses"][10][10] == pytest.approx(net["loss"])


@pytest.mark.long
@pytest.mark.parametrize("rate", [0, 1e38])
def test_an_untrained_landscape_is_not_compared(rate, demo_json, tmp_path):
    flags = "--depth", 4, "--width", 4, "--epochs", 1, "--lr", rate, "--plot", tmp_path / "a.png"
    assert verdicts(demo_json("landscape", *flags)) == ["not shown"]


# identity


def test_a_plain_block_can_be_the_identity():
    """Or the comparison would be unfair."""
    model, x = identity.network((5,), 0, depth=2, skips=False, small=False), tinyres.randn(3, 5)
    both_signs = tinyres.cat([tinyres.eye(5), -tinyres.eye(5)])
    with tinyres.no_grad():
        model[0][0].weight.copy_(both_signs), model[0][2].weight.copy_(both_signs.T)
    assert model(x).tolist() == x.tolist()


@pytest.mark.long
def test_copying_needs_both_skips_and_small_weights(demo_json):
    result = demo_json("identity")
    assert verdicts(result) == ["held"] * 3 and result["claims"][0]["found"].startswith("Yes")
    assert "plain, small weights" in by_name(result)


def test_identity_claims_nothing_of_runs_that_diverge(demo_json):
    result = demo_json("identity", "--epochs", 1, "--depth", 2, "--lr", 1e9)
    assert "held" not in verdicts(result) and "diverge" in result["claims"][0]["evidence"]


# recurrent


@pytest.mark.parametrize("steps", [2, 4, 15, 16, 40])
def test_the_recurrent_network_reads_every_pixel_in_that_many_steps(steps):
    model = recurrent.Recurrent((1, 3, 5), 2, steps, 4, "tanh", "orthogonal", 1)
    x = tinyres.randn(2, 1, 3, 5, requires_grad=True)
    states = model.states(x)
    assert len(states) == steps and (tinyres.autograd.grad(states[-1].sum(), x)[0] != 0).all()


@pytest.mark.long
def test_recurrents_table_and_plot_show_the_same_median(demo_json):
    result = demo_json("recurrent", "--epochs", 1, "--steps", 16, "--width", 16)
    bare = result["gradients"]["no activation"]
    assert bare["orthogonal, gain 1"][0] == pytest.approx([1] * 16, rel=1e-4)
    assert bare["orthogonal, gain 2"][0] == pytest.approx(2.0 ** np.arange(16), rel=1e-4)
    median, *draws = bare["Gaussian, gain 1"]
    assert median == np.median(draws, axis=0).tolist()
    assert result["claims"][0]["found"].startswith("Only if there is no activation")

    table, _, chart, *_ = recurrent.explain(result)
    for name, cell, _ in table.rows:
        assert float(cell) == pytest.approx(chart.curves[name][0][15], rel=0.05)


# denoise


def test_a_unet_that_predicts_no_noise_returns_its_input():
    model = denoise.UNet((3, 7, 5), 0, 0.5, skips=False, predicts="noise")
    nn.init.zeros_(model.last.weight), nn.init.zeros_(model.last.bias)
    x = tinyres.randn(64, 3, 7, 5)
    assert model.restore(x).tolist() == x.tolist()
    assert (model(x) - x).std().item() == pytest.approx(0.5, rel=0.05)


@pytest.mark.long
def test_skips_help_to_denoise(demo_json):
    assert verdicts(demo_json("denoise", "--epochs", 8)) == ["held", "held"]


# backends


def test_backends_times_no_step_that_compiles(monkeypatch):
    """The clock is a stand-in. Whatever the first two steps take, they must not count."""
    clock = accumulate([0, 0.1, 0, 0.1, 0, 4, 0, 2, 0, 3])
    monkeypatch.setattr(backends, "time", SimpleNamespace(perf_counter=lambda: next(clock)))
    assert backends.measure(2, 1, "cpu", seed=0)[-1] == pytest.approx(2000)


def test_without_a_gpu_backends_is_brief_and_says_where_to_get_one(command):
    if tinyres.cuda.is_available():
        pytest.skip("there is a GPU")
    status, out, _ = command("backends", "--width", 1, "--batches", 1, 2, 3, 4, 5)
    assert status == 0 and "Colab" in out and "Kaggle" in out
    assert len(out.splitlines()) < 22 and "CuPy, ms" not in out


@pytest.mark.parametrize(
    ("speedups", "found"),
    [([0.5, 2, 0.9, 3, 9], "from a batch of 4 up"), ([2, 2, 2, 2, 0.5], "slower")],
)
def test_the_gpu_wins_only_from_where_it_stays_ahead(speedups, found):
    rows = [{"batch": n, "speedup": x, "difference": 0} for n, x in enumerate(speedups, 1)]
    assert found in list(backends.conclude(rows, "a card", None))[1]["found"]


@pytest.mark.long
def test_backends_agree_unless_a_kernel_is_faulty(cuda, monkeypatch, command, demo_json, tmp_path):
    import cupy

    line = "backends", "--width", 4, "--batches", 1, 4
    status, out, _ = command(*line, "--plot", tmp_path / "times.png")
    assert status == 0 and "NumPy and CuPy agree." in out and max(map(len, out.splitlines())) < 80

    exp = cupy.exp
    monkeypatch.setattr(cupy, "exp", lambda x, **more: exp(1.5 * x, **more))
    assert "disagree" in demo_json(*line)["claims"][0]["found"]
