"""Verdicts and their reasons, histograms, training, and a person's own parts."""

import math

import numpy as np
import pytest

SMALL = ("--width", 64, "--batch", 32)


def flow(demo_json, flags):
    (net,) = demo_json("flow", *SMALL, *flags.split())["networks"]
    return net


def test_a_shallow_network_holds_but_its_trend_is_said(demo_json, command):
    nets = demo_json("--depth", 12, *SMALL)["networks"]
    assert [net["verdict"] for net in nets] == ["holds"] * 4
    assert [net["trend"] for net in nets] == ["shrinks", "grows", "steady", "steady"]
    out = command("--depth", 12, *SMALL)[1]
    assert "shrinks too much" in out and "grows too much" in out


def test_saturated_tanh_is_not_healthy(demo_json, command):
    flags = "--activation tanh --init normal --depth 3"
    net = flow(demo_json, flags)
    # The sums have σ = 8, and tanh's slope is under 0.1 beyond ±1.82.
    expected = math.erfc(1.82 / 8 / math.sqrt(2))
    assert net["layers"][1]["saturated_share"] == pytest.approx(expected, abs=0.05)
    assert (net["verdict"], net["saturated"], net["healthy"]) == ("holds", True, False)
    words = command(*SMALL, *flags.split())[1].split()
    assert "The activations saturate. The weights are too large." in " ".join(words)


def test_a_flat_weight_gradient_is_explained_only_where_it_misleads(demo_json):
    assert "tiny" in flow(demo_json, "--depth 20 --init xavier")["weight_gradient_note"]
    assert flow(demo_json, "--depth 20 --init kaiming")["weight_gradient_note"] is None


def test_histograms_hold_the_values(demo_json):
    flags = ("--depth", 4, "--activation", "relu", "linear", "--histograms")
    relu, linear = (net["layers"][0] for net in demo_json(*SMALL, *flags)["networks"])
    shares = relu["activation_histogram"]["shares"]
    assert sum(shares[:25]) == 0 and 0.45 < shares[25] < 0.6 and sum(shares) == pytest.approx(1)
    for kind in ("activation", "gradient"):
        histogram = linear[f"{kind}_histogram"]
        centres = np.linspace(-1, 1, 103)[1::2] * histogram["limit"]
        rms = np.sqrt(centres**2 @ histogram["shares"])
        assert rms == pytest.approx(linear[f"{kind}_rms"], rel=0.05)


def test_the_profile_in_training_starts_from_the_first_one(demo_json):
    net = flow(demo_json, "--depth 6 --init kaiming --steps 30")
    past = net["training"]
    assert (past["steps"][:3], past["steps"][-1]) == ([0, 1, 2], 30) and past["state"] == "learning"
    assert past["gradient_rms"][0] == pytest.approx([row["gradient_rms"] for row in net["layers"]])
    assert past["loss"][-1] < past["loss"][0] / 2 and past["update_ratio"][0] == [None] * 5


def test_training_follows_the_cosine(demo_json, command):
    flags = "--depth 6 --init kaiming --steps 9"
    net = flow(demo_json, flags)
    first, *_, last = net["training"]["cosine"]
    assert first == pytest.approx([row["cosine"] for row in net["layers"]]) and last != first
    out = " ".join(command(*SMALL, *flags.split())[1].split())
    assert f"cosine at layer 5 {first[-1]:.3f}" in out and f"{last[-1]:.3f} largest update" in out


def test_several_rates_and_optimizers_train_the_same_start(demo_json, command):
    line = (*SMALL, "--depth", 4, "--init", "kaiming", "xavier", "--steps", 3)
    line += ("--optimizer", "sgd", "adam", "--lr", 0, 0.001)
    nets = demo_json(*line)["networks"]
    names = [f"kaiming ({name} {lr})" for name in ("SGD", "Adam") for lr in (0, 0.001)]
    assert len(nets) == 8 and [net["name"] for net in nets[:4]] == names
    losses = [net["training"]["loss"] for net in nets[:4]]
    assert losses[0] == losses[2] == [losses[1][0]] * 4 and losses[3][-1] < losses[1][-1]
    out = command(*line)[1]
    assert out.count("Trained by Adam at a learning rate of 0.001") == 2
    assert out.count("Each ReLU") == 2 and all(name in out for name in names)


@pytest.mark.long
def test_training_in_other_processes_gives_the_same(demo_json):
    flags = ("--depth", 4, "--width", 8, "--steps", 2, "--gain", 1, 2)
    assert demo_json(*flags, "--workers", 2) == demo_json(*flags, "--workers", 1)


@pytest.mark.long
@pytest.mark.parametrize("flags", ["--init large --lr 100", "--init normal --depth 80"])
def test_a_diverged_run_is_shown_and_drawn(flags, command, tmp_path):
    line = (*SMALL, "--depth", 6, *flags.split(), "--steps", 9, "--histograms")
    status, out, _ = command(*line, "--plot", tmp_path / "plot.png")
    assert status == 0 and "Training diverged" in out and "vanishes" not in out


OWN = """
import tinyres
from tinyres import nn

class Tenth(nn.Module):
    def forward(self, x):
        return 0.1 * x

def build():
    layers = [nn.Linear(16, 16, bias=False) for _ in range(5)]
    for layer in layers:
        nn.init.orthogonal_(layer.weight)
    model = nn.Sequential(*(part for layer in layers for part in (layer, Tenth())))
    x, y = tinyres.randn(16, 16), tinyres.randn(16, 16)
    return model, x, y, tinyres.optim.SGD(model.parameters(), lr=7)
"""


def test_a_gradient_that_only_spreads_over_more_values_is_explained_so(demo_json, tmp_path):
    funnel = """if True:
        from tinyres import nn
        def build():
            layers = [nn.Linear(64, 1024), nn.Linear(1024, 128), nn.Linear(128, 16)]
            for layer in layers:
                nn.init.orthogonal_(layer.weight)
            return nn.Sequential(*layers, nn.Linear(16, 10))
    """
    (tmp_path / "own.py").write_text(funnel)
    (net,) = demo_json("flow", f"{tmp_path / 'own.py'}:build")["networks"]
    in_all = {each["kind"]: each["factor"] ** each["count"] for each in net["factors"]}
    assert in_all == pytest.approx({"weights": 1, "width": 1 / 8}, rel=0.01)
    assert "more or fewer values" in net["why"]


def test_a_file_brings_its_own_activation_batch_and_optimizer(demo_json, tmp_path):
    (tmp_path / "own.py").write_text(OWN)
    (net,) = demo_json("flow", f"{tmp_path / 'own.py'}:build", "--steps", 1)["networks"]
    assert (net["verdict"], net["growth_per_layer"]) == ("vanishes", pytest.approx(0.1, rel=1e-3))
    first = net["layers"][0]
    assert first["predicted_gradient_rms"] == pytest.approx(first["gradient_rms"], rel=0.05)
    # One step of SGD is the rate times the gradient, and orthogonal weights have an RMS of 1/√16.
    expected = [7 * row["weight_gradient_rms"] * 4 for row in net["layers"]]
    assert net["training"]["update_ratio"][1] == pytest.approx(expected, rel=0.02)


def test_flags_replace_the_rate_or_the_optimizer_of_a_file(demo_json, tmp_path):
    (tmp_path / "own.py").write_text(OWN)

    def used(*flags):
        nets = demo_json("flow", f"{tmp_path / 'own.py'}:build", *flags, "--steps", 1)["networks"]
        return [(net["training"]["optimizer"], net["training"]["lr"]) for net in nets]

    assert used("--lr", 1, 2) == [("SGD", 1), ("SGD", 2)]
    assert used("--optimizer", "adam") == [("Adam", 0.001)]


def test_the_worst_row_is_shown_by_its_name(command, tmp_path):
    """The gradient dips in the middle and recovers, so the first and last rows are alike."""
    dip = """if True:
        from tinyres import nn
        def build():
            layers = {f"[b]fc{n}": nn.Linear(64, 64, bias=False) for n in range(1, 31)}
            for n, layer in enumerate(layers.values(), 1):
                nn.init.orthogonal_(layer.weight, gain={13: 1e4, 14: 1e-4}.get(n, 1))
            return nn.Sequential(layers | {"head": nn.Linear(64, 10)})
    """
    (tmp_path / "own.py").write_text(dip)
    out = command("flow", f"{tmp_path / 'own.py'}:build")[1]
    assert "keeps its size" not in out and "\n   13  [b]fc13 " in out
    assert "layer 13 ([b]fc13)" in " ".join(out.split())


MINE = """
import math, torch

def swish(x):
    return x * torch.sigmoid(x)

class Swish(torch.nn.Module):
    def forward(self, x):
        return swish(x)

instance, number = Swish(), 3

def in_place(weight):
    torch.nn.init.normal_(weight, std=math.sqrt(3 / weight.shape[1]))

def returned(weight):
    return torch.randn(weight.shape) * math.sqrt(3 / weight.shape[1])

def idle(weight):
    pass
"""


@pytest.fixture
def mine(tmp_path):
    (path := tmp_path / "my parts.py").write_text(MINE)
    return path


@pytest.mark.parametrize("arch", ["mlp", "transformer"])
def test_a_person_s_activation_may_be_a_function_a_class_or_a_module(arch, mine, demo_json):
    own = [f"{mine}:{name}" for name in ("swish", "Swish", "instance")]
    flags = "--arch", arch, "--depth", 3, "--width", 8, "--batch", 8, "--activation", "relu", *own
    relu, *nets = (net["layers"][0]["gradient_rms"] for net in demo_json(*flags)["networks"])
    assert nets == [nets[0]] * 3 and relu != nets[0]


@pytest.mark.parametrize("name", ["in_place", "returned"])
def test_a_person_s_initializer_may_fill_or_return(name, mine, demo_json):
    flags = "--depth", 20, "--width", 64, "--activation", "relu", "--init", f"{mine}:{name}"
    (net,), (pair,) = (demo_json(demo, *flags)["networks"] for demo in ("flow", "variance"))
    for found in (net, pair):
        assert found["layers"][1]["fan_in_variance"] == pytest.approx(3, rel=0.1)
    assert net["try_flags"] == "--init kaiming"


@pytest.mark.parametrize(
    ("name", "cause"), [("idle", "must fill"), ("number", "neither"), ("absent", "absent")]
)
def test_what_is_no_initializer_is_refused(name, cause, mine, command):
    status, _, err = command("--depth", 3, "--init", f"{mine}:{name}")
    assert status == 2 and cause in err and err.count("\n") == 1


def test_a_batch_that_would_fill_the_memory_is_cut_unless_it_was_asked_for(
    demo_json, tmp_path, monkeypatch
):
    (tmp_path / "own.py").write_text(OWN.replace("randn(16, 16)", "randn(200, 16)"))

    def batch(*flags):
        return demo_json("flow", f"{tmp_path / 'own.py'}:build", *flags)["networks"][0]["batch"]

    assert batch() == 64
    monkeypatch.setattr("tinyres.diagnostics.doctor.case.MOST_VALUES", 10_000)
    assert 8 <= batch() < 32 and batch("--batch", 100) == 100
