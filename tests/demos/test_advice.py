"""Every piece of advice is followed to the end, and the network that it leads to is trained."""

import math
import shlex

import numpy as np
import pytest

import tinyres
from tinyres import diagnostics
from tinyres.demos.shell import experiments, training
from tinyres.demos.shell.networks import Network, describe

SICK = {  # a network, with the words of its reason and of the first fix
    "--init xavier": ("too small", "Kaiming"),
    "--init default": ("too small", "Kaiming"),
    "--gain 1.4": ("more than make up", "Kaiming"),
    "--init zeros": ("All weights are 0", "Kaiming"),
    "--init kaiming": ("almost the same output", "skip connections"),
    "--norm batch": ("BatchNorm", "skip connections"),
    "--block residual": ("its branch", "scale the branches"),
    "--activation sigmoid": ("1/4", "ReLU"),
    "--activation linear": ("too large", "Xavier"),
    "--activation tanh --init normal": ("flat", "Xavier"),
    "--block post-activation --activation tanh --init small --gain 100": ("flat", "Xavier"),
    "--block post-activation --activation sigmoid": ("skip path", "clear"),
    "--arch transformer --depth 4 --width 32 --block plain": ("tokens", "skip connections"),
    "--arch resnet --depth 32 --width 6 --block plain": ("BatchNorm", "skip connections"),
}


def follow(net, demo_json):
    flags = shlex.split(net["try"].partition(": tinyres flow ")[2])
    (result,) = demo_json("flow", *flags)["networks"]
    return result


@np.errstate(all="ignore")  # the higher rate may diverge
def learns(settings):
    data = training.load("digits", "cpu")
    for lr in (0.03, 0.003):
        tinyres.manual_seed(0)
        model = Network(**settings).build(data.x_train[:64], 10)
        run = training.Training(model, data, training.Recipe(optimizer="sgd", lr=lr))
        run.run_to(100)
        if diagnostics.training_state(run.losses, math.log(10))[0] == "learning":
            return True
    return False


@pytest.mark.long
@pytest.mark.parametrize("flags", SICK)
def test_the_fixes_end_at_a_network_that_learns(flags, demo_json):
    (net,) = demo_json("flow", "--depth", 30, "--width", 64, "--batch", 32, *flags.split())[
        "networks"
    ]
    reason, fix = SICK[flags]
    assert not net["healthy"] and reason in net["why"] and fix in net["try"]
    for _ in range(2):  # the right weights mend the size, and then it takes skips
        if not net["healthy"]:
            assert net["try"].startswith("Fix: ")
            net = follow(net, demo_json)
    assert net["healthy"] and learns(net["network"])


def test_those_networks_reach_every_fix():
    first_fixes = {fix for _, fix in SICK.values()}
    assert all(any(fix in words for fix in first_fixes) for _, words, _ in experiments.FIXES)


@pytest.mark.parametrize(
    "flags",
    ["--branch-scale auto", "--init fixup", "--init looks-linear", "--depth 6 --init xavier"],
)
def test_a_way_to_break_a_network_says_so_and_does(flags, demo_json):
    (net,) = demo_json("--depth", 30, "--width", 32, "--batch", 16, *flags.split())["networks"]
    assert net["healthy"] and net["try"].startswith("To break it, ")
    assert not follow(net, demo_json)["healthy"]


@pytest.mark.parametrize(
    "flags",
    [
        "--init xavier --gain 0.5",
        "--init fixup",
        "--block pre-norm --activation tanh --init large",
        "--arch transformer --depth 4 --block post-norm",
    ],
)
def test_the_command_to_try_is_the_network_with_the_flags_to_try(flags, demo_json):
    flags = f"--depth 30 --width 16 --batch 8 {flags}".split()
    (net,) = demo_json(*flags)["networks"]
    (added,) = demo_json(*flags, *net["try_flags"].split())["networks"]
    assert follow(net, demo_json)["network"] == added["network"] != net["network"]


def test_what_does_not_help_is_not_offered():
    network, x = describe(depth=20, width=16, init="xavier"), tinyres.randn(8, 1, 8, 8)
    flow = diagnostics.measure_flow(network.build(x, 10), x, [0] * 8, predict=False)
    words, changes = experiments.suggest(network, flow, lambda other: flow)
    assert "None of" in words and not changes
