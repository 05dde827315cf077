"""Which initializer keeps the signal's size with which activation?

A unit adds up n inputs, each times a weight. That multiplies the signal's mean
square by n·Var(w). The activation then keeps a share of it: a ReLU half, and a
tanh nearly all while the signal is small. So ReLU needs the variance 2/n,
which is Kaiming's, and tanh about 1/n, which is Xavier's. This follows the
signal and its gradient through a deep plain network, for each pair.

    tinyres variance --activation mine.py:swish --init kaiming mine.py:my_init
"""

import itertools
from collections.abc import Callable
from functools import partial

import tinyres
from tinyres import nn
from tinyres.demos.kit import Figure, Heading, Network, Parts, Sheet, Table
from tinyres.demos.kit import cli, first_batch, groups, initialized, networks, options, parallel
from tinyres.demos.shell import network_flags
from tinyres.demos.shell.lab import Found
from tinyres.diagnostics import Flow, measure_flow, over_seeds, plot_flows

DEPTH, WIDTH = 31, 128
ACTIVATIONS = ("relu", "tanh", "sigmoid", "linear")
INITIALIZERS = ("small", "default", "xavier", "orthogonal", "kaiming", "large")


def network(widths: list[int], init: Callable | None, activation: Callable) -> nn.Module:
    """The biases start at 0. With no `init`, a layer keeps PyTorch's default: random biases."""
    layers: list[nn.Module] = [nn.Flatten()]
    for fan_in, fan_out in itertools.pairwise(widths):
        layers += [initialized(nn.Linear(fan_in, fan_out), init), activation()]
    return nn.Sequential(*layers[:-1])  # the classifier has no activation


def suits(flow: Flow) -> bool:
    """The signal must arrive, and the gradient must come back. Collapse is another matter."""
    return flow.signal_arrives and flow.flows


def run(args: options.Flags) -> dict:
    x, y, classes = first_batch(args, 64)
    widths = [x[0].numel(), *[args.width] * (args.depth - 1), classes]
    floats = Network("mlp", args.depth, args.width).room(x.shape)

    def measure(activation: str, init: str, seed: int) -> Flow:
        tinyres.manual_seed(seed)
        model = network(widths, networks.initializer(init), networks.activation(activation))
        theory = bool(args.json or args.plot)  # the screen does not show it
        return measure_flow(model.to(x.device), x, y, predict=theory, advise=False)

    def pair(activation: str, init: str) -> Found:
        flow = over_seeds([measure(activation, init, seed) for seed in options.seeds(args)])
        return Found(f"{init}, {activation}", init, flow, {"activation": activation, "init": init})

    pairs = dict.fromkeys(itertools.product(args.activation, args.init))
    jobs = [partial(pair, *names) for names in pairs]
    return {"networks": parallel.run(jobs, "measuring", floats, here=True)}


def explain(result: dict) -> Parts:
    by_activation = groups(result["networks"], "activation")
    flows = {f: {net["init"]: net.flow for net in nets} for f, nets in by_activation.items()}
    for activation, by_init in flows.items():
        yield from conclude(activation, by_init)
        yield Sheet(draw, activation, by_init)

    first = next(iter(flows.values()))
    last = next(iter(first.values())).layers[-1].layer
    for title, size in (
        (f"Forward: the size of the signal at layer {last}. It starts near 1.", arriving),
        (f"Backward: the gradient's size at layer 1, if it is 1 at layer {last}.", returning),
    ):
        rows = [
            [init, networks.formula(init), *(size(each[init]) for each in flows.values())]
            for init in first
        ]
        yield Table(title, ["initializer", "variance", *flows], rows, "ll" + "r" * len(flows))
    yield "\nA size is a root mean square. A layer has n inputs and m outputs."
    yield "Only default, which is PyTorch's own initializer, has biases."
    yield "Biases and sigmoids can keep a signal's size up even when no input is left in it."


def conclude(activation: str, flows: dict[str, Flow]) -> Parts:
    """The reason is that of the first initializer that suits it, or else of the closest."""
    good = [init for init, flow in flows.items() if suits(flow)]
    closest = min(flows, key=lambda init: abs((flows[init].growth_per_layer or 0) - 1))
    *others, last = [spelled(init) for init in good] or ["none of these"]
    names = f"{', '.join(others)} and {last} keep" if others else f"{last} keeps"
    yield Heading(f"With {spelled(activation)}, {names} the size of the signal and the gradient.")
    best = (good or [closest])[0]
    yield f"{'Use' if good else 'The closest is'} `--init {best}`. {flows[best].why}"
    if good and flows[best].collapsed:
        yield "That is called collapse. It makes learning slow, and skip connections cure it."


def spelled(name: str) -> str:
    words = {"relu": "ReLU", "linear": "no activation", "xavier": "Xavier", "kaiming": "Kaiming"}
    return words.get(name, name)


def arriving(flow: Flow) -> float | str:
    last = flow.layers[-1]
    return last.activation_rms if last.activation_status == "ok" else last.activation_status


def returning(flow: Flow) -> float | str:
    first, last = flow.layers[0], flow.layers[-1]
    is_known = first.gradient_status == last.gradient_status == "ok"
    return first.gradient_rms / last.gradient_rms if is_known else first.gradient_status


def draw(activation: str, flows: dict[str, Flow], figure: Figure) -> None:
    """Only the middle powers of ten: a curve that leaves them is lost, however far it goes."""
    signal, gradient, _ = plot_flows(flows, figure).axes
    for axes, limits in (signal, (1e-4, 1e4)), (gradient, (1e-8, 1e2)):
        axes.set(yscale="log", ylim=limits)
        axes.yaxis.set_major_formatter("{x:g}")
    figure.suptitle(spelled(activation), fontweight="bold")


def add_arguments(parser: options.Parser) -> None:
    options.add_count(parser, "--depth", DEPTH, "weight layers", 3)
    options.add_count(parser, "--width", WIDTH, "units in a layer")
    add, name_or_file = partial(parser.add_argument, nargs="+"), network_flags.name_or_file
    add("--activation", default=ACTIVATIONS, **name_or_file(networks.ACTIVATIONS))
    add("--init", default=INITIALIZERS, **name_or_file(networks.PER_LAYER))
    options.add_data(parser)
    options.add_seeds(parser)


if __name__ == "__main__":
    cli.run_this_file()
