"""Which variance of the weights keeps the gradient's size?

Draw a deep plain network's weights with variance σ_w²/fan_in, where fan_in is the number of a
layer's inputs, and its biases with variance σ_b². After a few layers, the input z of each
activation f settles at a variance q. From then on, each layer multiplies the gradient's variance by
the same number χ, and so its size by √χ:

    q = σ_w²·E f(z)² + σ_b²        χ = σ_w²·E f'(z)²        z ~ Normal(0, q)

Where χ < 1 the gradient vanishes, which papers call order. Where χ > 1 it explodes, which they call
chaos. This measures the edge between the two, and compares it with the formula.
"""

import argparse
import itertools
import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

import tinyres
from tinyres import Tensor, autograd, nn
from tinyres.demos import cli
from tinyres.demos.shell import options, parallel, report, training
from tinyres.demos.shell.claims import Claims, on_every_seed
from tinyres.demos.shell.report import Parts, Table
from tinyres.demos.shell.terminal import number
from tinyres.demos.shell.training import Record

BIAS_VARIANCES = (0.0, 0.05, 0.1, 0.15, 0.2, 0.25, 0.3)
COLUMNS = 16  # values of σ_w²


def network(
    x: Tensor, layers: list, f: nn.Module, weight_variance: float, bias_variance: float
) -> list[Tensor]:
    """Each layer's output. `layers` has weights and biases of variance 1, to be scaled here."""
    outputs = [x]
    for weight, bias in layers:
        scale = math.sqrt(weight_variance / len(weight))  # len(weight) is fan_in
        outputs.append(f(scale * outputs[-1] @ weight + math.sqrt(bias_variance) * bias))
    return outputs[1:]


def measured_chi(
    x: Tensor, f: nn.Module, depth: int, width: int, weight_variances: list[float], seed: int
) -> list[list[float]]:
    """A map of χ, with a row for each σ_b². One draw serves it all: only its scale changes."""
    tinyres.manual_seed(seed)

    def randn(*shape: int) -> Tensor:
        return tinyres.randn(*shape, device=x.device).double()  # in chaos, float32 would overflow

    x = x.flatten(1).double().requires_grad_()
    layers = [(randn(n, width), randn(width)) for n in [x.shape[1]] + [width] * (depth - 1)]
    top = randn(len(x), width)  # the gradient that is sent back

    def chi(weight_variance: float, bias_variance: float) -> float:
        settled = network(x, layers, f, weight_variance, bias_variance)[depth // 3 :]  # q is fixed
        (gradient,) = autograd.grad(settled[-1], settled[0], top)
        growth = ((gradient * gradient).sum() / (top * top).sum()).item()
        return growth ** (1 / (len(settled) - 1))

    return [[chi(each, bias) for each in weight_variances] for bias in BIAS_VARIANCES]


def measured_edge(weight_variances: list[float], chis: list[float]) -> float | None:
    """The σ_w² at which the measured χ first reaches 1, on a line between its two neighbours."""
    for index, (before, after) in enumerate(itertools.pairwise(chis)):
        if before < 1 <= after:
            return float(np.interp(1, (before, after), weight_variances[index : index + 2]))
    return None


def predicted_edge(f: nn.Module, bias_variance: float) -> float:
    """The σ_w² at which χ = 1. A mean E is a sum over values of z, weighted by their density."""
    unit = tinyres.linspace(-6, 6, 600).double()  # an even number misses ReLU's kink, at 0
    density = (-unit * unit / 2).softmax(0)

    def chi(weight_variance: float) -> float:
        def next_q(q: float) -> float:
            h = f(math.sqrt(q) * unit)
            return weight_variance * (density * h * h).sum().item() + bias_variance

        q = bisect(lambda q: next_q(q) > q)
        z = (math.sqrt(q) * unit).requires_grad_()
        (slope,) = autograd.grad(f(z).sum(), z)
        return weight_variance * (density * slope * slope).sum().item()

    return bisect(lambda weight_variance: chi(weight_variance) < 1)


def bisect(is_too_low: Callable[[float], bool]) -> float:
    low, high = 1e-6, 1e6
    while high > 1.0001 * low:
        middle = math.sqrt(low * high)
        low, high = (middle, high) if is_too_low(middle) else (low, middle)
    return low


def conclude(activation: str, row: Record) -> Claims:
    claims, edge, theory = Claims(), row["measured_weight_variance"], row["weight_variance"]
    factors = f"{number(row['chi'][0] ** 0.5)} to {number(row['chi'][-1] ** 0.5)}"
    evidence = f"That is with biases of variance {row['bias_variance']}. From the smallest weights "
    evidence += f"tried to the largest, a layer multiplies the gradient's size by {factors}."
    claims.state(
        on_every_seed([edge is not None], evidence),
        yes=f"With {activation}, the weights need a variance of {number(edge)} ÷ (a layer's "
        "inputs). With less, the gradient vanishes over many layers. With more, it explodes.",
        no=f"With {activation}, none of the variances tried keeps the gradient's size here.",
        try_next="A steady gradient is not all that a deep network needs: see tinyres depth",
    )
    claims.state(
        on_every_seed([abs((edge or 0) / theory - 1) < 0.1], f"It gives {number(theory)}."),
        yes="A formula predicts that variance to within 10%. At that point, the weights enlarge "
        "the gradient by just as much as the activation's slope shrinks it.",
        no="The formula for that variance is off by over 10% here. It assumes very wide layers, "
        "and a signal whose size has settled.",
        try_next="The formula is in --help. With --activation relu it gives Kaiming's variance.",
    )
    return claims


def explain(result: Record) -> Parts:
    headers = [f"weights\n{variance:.3g}" for variance in result["weight_variances"][3::4]]
    rows = []
    for row in result["rows"]:
        factors = [f"× {chi**0.5:.2f}" for chi in row["chi"][3::4]]
        edges = row["measured_weight_variance"], row["weight_variance"]
        rows.append([f"{row['bias_variance']:g}", *factors, *edges])
    headers = ["variance\nof biases", *headers, "× 1 at,\nmeasured", "× 1 at,\nformula"]
    yield Table("What one layer does to the gradient's size", headers, rows)
    yield '"weights 2" would mean a variance of 2 ÷ (the number of a layer\'s inputs).'
    yield "The line where the factor is 1 is known as the edge of chaos."
    yield partial(draw_map, result)


def draw_map(result: Record, axes: Any) -> None:
    rows, colours = result["rows"], {"cmap": "coolwarm", "vmin": 0.7, "vmax": 1.3}
    factors = np.sqrt([row["chi"] for row in rows])
    mesh = axes.pcolormesh(result["weight_variances"], BIAS_VARIANCES, factors, **colours)
    axes.figure.colorbar(mesh, label="a layer multiplies the gradient's size by", extend="both")
    axes.plot([row["weight_variance"] for row in rows], BIAS_VARIANCES, "k-", label="× 1, formula")
    found = [row["measured_weight_variance"] or math.nan for row in rows]
    axes.plot(found, BIAS_VARIANCES, "ko", label="× 1, measured")
    axes.set(xlabel="variance of the weights × a layer's inputs", ylabel="variance of the biases")
    axes.set_title(f"{result['activation']}: the gradient vanishes in blue, and explodes in red")
    axes.grid(False)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_count(parser, "--depth", 40, "layers", 2, 200)
    options.add_count(parser, "--width", 256, "units in a layer")
    add = parser.add_argument
    add("--activation", choices=options.ACTIVATIONS, default="tanh", help="default tanh")
    options.add_data(parser)
    options.add_seeds(parser, default=3)


def run(args: argparse.Namespace) -> Record:
    x, _, _ = training.first_batch(args, 32)
    floats = 3 * args.width * (args.depth * (args.width + 4 * len(x)) + x[0].numel())
    options.check_memory(floats, "lower --depth or --width")
    f = options.ACTIVATIONS[args.activation]()
    theory = [predicted_edge(f, variance) for variance in BIAS_VARIANCES]
    step = math.ceil(1.4 * max(theory)) / COLUMNS  # so that the edge runs through the map
    variances = [step * (column + 1) for column in range(COLUMNS)]
    measure = partial(measured_chi, x, f, args.depth, args.width, variances)
    maps = parallel.run([partial(measure, s) for s in options.seeds(args)], "measuring", floats)
    rows = []
    for bias, edge, chi in zip(BIAS_VARIANCES, theory, np.exp(np.log(maps).mean(0)), strict=True):
        row = {"bias_variance": bias, "chi": chi.tolist(), "weight_variance": edge}
        rows.append(row | {"measured_weight_variance": measured_edge(variances, chi)})
    result = {"activation": args.activation, "weight_variances": variances, "rows": rows}
    return result | {"claims": conclude(args.activation, rows[1])}  # small biases, as is usual


show, plot = report.of(__doc__, explain)

if __name__ == "__main__":
    cli.run_this_file()
