"""One description of a network: what its flags build, alone and side by side, in every demo."""

import subprocess
import sys

import pytest

import tinyres
from tinyres.demos.shell import network_flags
from tinyres.demos.shell.networks import describe
from tinyres.demos.shell.training import Training

TINY = ("--width", 8, "--batch", 8)


def weights(**settings):
    tinyres.manual_seed(0)
    model = describe(**settings).build(tinyres.randn(8, 1, 8, 8), 10)
    return {name: p.detach().numpy() for name, p in model.named_parameters()}


@pytest.mark.parametrize("arch", ["mlp", "conv", "resnet", "transformer"])
@pytest.mark.parametrize("init", ["xavier", "default"])
def test_the_gain_scales_the_weights_and_nothing_else(arch, init):
    plain, doubled = (weights(arch=arch, depth=8, width=8, init=init, gain=g) for g in (1, 2))
    for name, before in plain.items():
        factor = 2 if before.ndim > 1 and name != "position" else 1
        assert doubled[name] == pytest.approx(factor * before), name


def test_a_transformer_takes_an_initializer_with_the_fans_of_each_projection():
    found = weights(arch="transformer", depth=1, width=64, init="xavier")
    assert found["layers.0.self_attn.in_proj_weight"].var() == pytest.approx(1 / 64, rel=0.05)
    assert found["layers.0.linear1.weight"].var() == pytest.approx(2 / 320, rel=0.05)


@pytest.mark.parametrize(
    ("flags", "names"),
    [
        ("--depth 4 --activation tanh relu sigmoid", ["tanh", "relu", "sigmoid"]),
        ("--depth 10 4 6", ["depth 10", "depth 4", "depth 6"]),
        ("--depth 4 --init kaiming --gain 0.7 1.4", ["gain 0.7", "gain 1.4"]),
        (
            "--init xavier kaiming --depth 6 4",
            ["xavier, depth 6", "xavier, depth 4", "kaiming, depth 6", "kaiming, depth 4"],
        ),
        ("--depth 4 --block plain residual --branch-scale 0.1", ["plain", "residual"]),
        ("--depth 8 --arch resnet mlp", ["resnet", "mlp"]),
    ],
)
def test_each_combination_is_named_by_what_differs_in_the_order_given(flags, names, demo_json):
    assert [net["name"] for net in demo_json(*TINY, *flags.split())["networks"]] == names


def test_a_column_is_what_its_flags_give_alone(demo_json):
    _, second = demo_json(*TINY, "--depth", 6, "--init", "xavier", "fixup")["networks"]
    (alone,) = demo_json(*TINY, "--depth", 6, "--init", "fixup")["networks"]
    sizes = [[row["activation_rms"] for row in net["layers"]] for net in (second, alone)]
    assert sizes[0] == sizes[1] and second["network"] == alone["network"]


@pytest.mark.long
def test_many_columns_go_to_several_tables(command, tmp_path):
    flags = "--activation tanh relu leaky_relu --init kaiming-truncated zeros --depth 4 7"
    status, out, _ = command(*TINY, *flags.split(), "--plot", tmp_path / "many.png")
    lines = out.splitlines()
    assert status == 0 and max(len(line) for line in lines if "  tinyres" not in line) <= 80
    assert sum(line.startswith("layer ") for line in lines) > 2
    assert out.count("No gradient gets through") == 6


def test_a_description_needs_nothing_that_a_browser_lacks():
    program = """if True:
        import sys
        for name in "matplotlib rich psutil safetensors threadpoolctl loky".split():
            sys.modules[name] = None
        import tinyres
        from tinyres.demos.shell import experiments, networks
        networks.describe(depth=3, width=4).build(tinyres.randn(2, 1, 8, 8), 10)
    """
    subprocess.run([sys.executable, "-c", program], check=True)


@pytest.mark.parametrize(
    ("settings", "flags"),
    [
        ({}, "--init kaiming"),
        ({"depth": 50, "init": "fixup", "block": "residual"}, "--init fixup"),
        ({"arch": "resnet", "block": "plain"}, "--arch resnet --block plain"),
        ({"block": "pre-norm"}, "--block residual --order pre-norm --norm layer"),
    ],
)
def test_a_description_goes_back_to_the_fewest_flags(settings, flags):
    assert network_flags.as_flags(network_flags.fewest_settings(describe(**settings))) == flags


def test_train_takes_them(demo_json):
    flags = ("train", "--arch", "mlp", "--depth", 4, "--width", 8, "--epochs", 1)
    result = demo_json(*flags, "--init", "fixup", "kaiming", "--gain", 0.5)
    assert [net["name"] for net in result["networks"]] == ["fixup", "kaiming"]
    assert result["settings"]["gain"] == 0.5
    weak, strong = demo_json(*flags, "--branch-scale", 0.1, 1)["networks"]
    assert weak["runs"] != strong["runs"]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("--arch resnet --depth 20 30", "6n + 2"),
        ("--arch resnet --depth 8 9 --steps 1 --workers 1", "6n + 2"),
        ("--arch transformer --order pre-activation", "pre-norm or post-norm"),
        ("--arch conv --init sparse", "does not fit the layers"),
        ("--arch transformer --norm batch", "takes no --norm"),
        ("--arch transformer --init zero-gamma", "does not fit"),
        ("--init zero-gamma --norm none", "with a norm"),
        ("--activation swish", "FILE.py:NAME"),
        ("--block pre-norm --order post-norm", "drop --order"),
        ("--gain -1", "0 or more"),
        ("--lr 0.1", "needs --steps"),
        ("--optimizer adam", "needs --steps"),
        ("flow train.py --steps 2 --lr 0.1", "keeps its own"),
        ("flow -- --their-flag", "none is named"),
        ("variance -- --their-flag", "none is named"),
        ("flow model.py:build --depth 4", "give one of"),
        ("train --init xavier kaiming --checkpoint run.st", "one run"),
    ],
)
def test_refusals(line, cause, command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(Training, "step", lambda _: pytest.fail("it began to train"))
    status, out, err = command(*line.split())
    assert (status, out, err.count("\n")) == (2, "", 1) and cause in err
