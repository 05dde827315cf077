import runpy
from pathlib import Path

import numpy as np
import pytest

import tinyres
from tinyres import diagnostics, models
from tinyres.demos import flow
from tinyres.demos.shell import networks, training

SMALL = ("--width", 64, "--batch", 16)


@pytest.mark.long
@pytest.mark.parametrize("columns", [79, 80])
def test_alone_it_tells_four_stories_on_one_screen(columns, command, monkeypatch):
    monkeypatch.setenv("COLUMNS", str(columns))
    status, out, err = command()
    lines = out.splitlines()
    assert (status, err) == (0, "") and len(lines) <= 36 and max(map(len, lines)) <= columns
    assert [line.partition(": ")[2] for line in lines if ": The gradient" in line] == [
        "The gradient vanishes.",
        "The gradient explodes.",
        "The gradient keeps its size, but the inputs collapse.",
        "The gradient keeps its size.",
    ]
    assert out.count("Fix: use Kaiming's initializer: tinyres flow --init kaiming\n") == 2
    assert "0.71 of its size" in out and "slow learning" in out and "healthy" not in out


@pytest.mark.parametrize(
    "settings",
    [{}, {"norm": "batch"}, {"norm": "layer", "init": "default", "branch_scale": 0.5}]
    + [{"init": init, "activation": "tanh"} for init in ("fixup", "lsuv", "gpt2")],
    ids=str,
)
def test_the_demo_s_network_has_the_numbers_of_the_library_s(settings):
    x, y = tinyres.randn(8, 1, 8, 8), tinyres.randint(10, (8,))

    def sizes(mlp):
        tinyres.manual_seed(0)
        model = networks.describe(depth=7, width=8, **settings).build(x, 10, mlp=mlp)
        assert isinstance(model, models.MLP) == (mlp is None)
        return [row.weight_gradient_rms for row in diagnostics.probe(model, x, y)]

    assert sizes(flow.network) == pytest.approx(sizes(None), rel=1e-5)


@pytest.mark.parametrize("demo", ["flow", "variance"])
def test_no_flag_swaps_an_edited_network(demo, tmp_path, capsys, monkeypatch):
    source = Path(flow.__file__).with_name(f"{demo}.py").read_text(encoding="utf-8")
    edited = source.replace("activation()", "nn.Sigmoid()")
    (copy := tmp_path / "copy.py").write_text(edited, encoding="utf-8")
    flags = ["--depth", "9", "--width", "8", "--activation", "tanh", "--init", "xavier"]
    monkeypatch.setattr("sys.argv", [str(copy), *flags])
    with pytest.raises(SystemExit):
        runpy.run_path(str(copy), run_name="__main__")
    assert "sigmoid" in capsys.readouterr().out


def test_another_builder_is_named(command):
    flags = "--depth", 4, "--width", 8, "--block"
    assert "tinyres.models" in command(*flags, "pre-norm")[1]
    assert "tinyres.models" not in command(*flags, "residual")[1]


@pytest.mark.long
def test_the_plot_is_the_library_s(command, tmp_path):
    from matplotlib.image import imread

    flags = "--depth", 6, "--init", "xavier", *SMALL, "--plot", tmp_path / "demo.png"
    assert command(*flags)[0] == 0
    data = training.load("digits", "cpu")
    x, y = diagnostics.sample_batch(data.x_train, data.y_train, 16)
    tinyres.manual_seed(0)
    model = networks.describe(depth=6, width=64, init="xavier").build(x, 10)
    diagnostics.measure_flow(model, x, y).plot().savefig(tmp_path / "library.png", dpi=110)
    assert np.array_equal(imread(tmp_path / "demo.png"), imread(tmp_path / "library.png"))


def test_a_head_of_zeros_is_said_to_wake(command):
    _, out, _ = command("flow", "--init", "fixup", "--depth", 6, *SMALL)
    assert "is zero, but only until the first step" in out


def test_the_right_size_is_not_enough_and_looks_linear_mends_it(demo_json, command, monkeypatch):
    flags = ("flow", "--init", "kaiming", "looks-linear", "--depth", 30, *SMALL)
    kaiming, linear = demo_json(*flags)["networks"]
    found = [(net["verdict"], net["collapsed"], net["healthy"]) for net in (kaiming, linear)]
    assert found == [("holds", True, False), ("holds", False, True)]
    first, *_, last = kaiming["layers"]
    assert last["cosine"] == pytest.approx(last["predicted_cosine"], abs=0.03)
    in_all = np.prod([each["factor"] ** each["count"] for each in kaiming["factors"]])
    assert in_all == pytest.approx(first["gradient_rms"] / last["gradient_rms"])


def test_four_networks_share_one_table_at_79_columns(command, monkeypatch):
    monkeypatch.setenv("COLUMNS", "79")
    assert command("--depth", 4, *SMALL)[1].count("The size of the gradient") == 1


def test_the_verdict_comes_from_the_run(demo_json):
    nets = demo_json("flow", "--depth", 4, *SMALL)["networks"]
    assert [(net["verdict"], len(net["layers"])) for net in nets] == [("holds", 3)] * 4


def test_growth_is_measured_and_predicted(demo_json):
    (net,) = demo_json("flow", "--init", "xavier", "--seeds", 3, "--depth", 20, *SMALL)["networks"]
    assert net["growth_per_layer"] == pytest.approx(0.5**0.5, rel=0.05)
    assert net["predicted_growth_per_layer"] == pytest.approx(0.5**0.5, rel=0.01)
    low, high = net["layers"][0]["gradient_band"]
    assert low < net["layers"][0]["gradient_rms"] < high


@pytest.mark.parametrize(
    ("init", "status", "verdict"),
    [("small", "underflow", "vanishes"), ("normal", "overflow", "explodes")],
)
def test_the_limits_of_float32_are_reported_at_their_layer(
    init, status, verdict, demo_json, command
):
    flags = ("flow", "--init", init, "--depth", 56, *SMALL)
    (net,) = demo_json(*flags)["networks"]
    first = next(row for row in net["layers"] if row["activation_status"] != "ok")
    assert (first["activation_status"], net["verdict"]) == (status, verdict)
    assert abs(np.log10(first["predicted_activation_rms"])) == pytest.approx(38, abs=2.5)
    assert f"{status} at layer {first['layer']}." in " ".join(command(*flags)[1].split())


@pytest.mark.long
def test_a_thousand_layers(demo_json):
    flags = ("--depth", 1000, "--branch-scale", 0.03, "--width", 16, "--batch", 4)
    (net,) = demo_json("flow", *flags)["networks"]
    assert (len(net["layers"]), net["verdict"]) == (999, "holds")


@pytest.mark.parametrize("arch", ["mlp", "conv"])
@pytest.mark.parametrize(
    "flag",
    [("--init", name) for name in networks.INITS] + [("--block", b) for b in networks.BLOCKS],
)
def test_every_choice_gives_a_table_that_fits(arch, flag, command, monkeypatch):
    monkeypatch.setenv("COLUMNS", "79")
    status, out, _ = command(
        "flow", "--arch", arch, *flag, "--depth", 5, "--width", 4, "--batch", 4
    )
    if (arch, flag[1]) == ("conv", "sparse"):  # it is for matrices
        assert status == 2
        return
    assert (
        status == 0
        and "Layer by layer" in out
        and max(len(line) for line in out.splitlines() if "  tinyres flow" not in line) <= 79
    )


def test_no_number_is_given_without_theory(demo_json):
    (net,) = demo_json("flow", "--activation", "gelu", "--depth", 40, *SMALL)["networks"]
    row = net["layers"][-1]
    assert row["predicted_activation_rms"] is None and "GELU" in row["no_prediction_reason"]


@pytest.mark.long
def test_resnet18_from_a_file_stands_beside_a_fresh_one(demo_json, command, tmp_path):
    path, model = tmp_path / "[bold]w.safetensors", models.ResNet18(1, 10)
    model.fc.weight.data.mul_(1e-6)
    tinyres.save(model.state_dict(), path)
    nets = demo_json("flow", "--model", "resnet18", "--weights", path, "--batch", 2)["networks"]
    loaded, fresh = (net["layers"][0]["gradient_rms"] for net in nets)
    assert loaded < fresh / 1e4
    assert [(net["verdict"], net["try"]) for net in nets] == [("not judged", ""), ("holds", "")]
    tinyres.save({"weight": tinyres.ones(1)}, path)
    assert (
        f"{path} is not a ResNet-18" in command("flow", "--model", "resnet18", "--weights", path)[2]
    )


@pytest.mark.parametrize("flags", ["resnet --depth 14 --width 16", "transformer --depth 3"])
def test_resnets_and_transformers_have_predictions(flags, demo_json):
    (net,) = demo_json("flow", "--arch", *flags.split())["networks"]
    for row in net["layers"]:
        for kind in ("activation", "gradient"):
            assert 0.5 < row[f"{kind}_rms"] / row[f"predicted_{kind}_rms"] < 2
