"""Which variance of the weights keeps the gradient's size?

Draw a deep plain network's weights with variance σ_w²/fan_in, where fan_in is
the number of a layer's inputs, and its biases with variance σ_b². After a few
layers, the input z of each activation f settles at a variance q. From then on,
each layer multiplies the gradient's variance by the same number χ, and so its
size by √χ:

    q = σ_w²·E f(z)² + σ_b²        χ = σ_w²·E f'(z)²        z ~ Normal(0, q)

Where χ < 1 the gradient vanishes, which papers call order. Where χ > 1 it
explodes, which they call chaos. This measures the edge between the two, and
compares it with the formula.
"""

import itertools
import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

import tinyres
from tinyres import Tensor, autograd, nn
from tinyres.demos.kit import Claims, Network, Parts, Record, Table
from tinyres.demos.kit import claim, cli, first_batch, networks, number, on_every_seed, options

BIAS_VARIANCES = (0.0, 0.05, 0.1, 0.15, 0.2, 0.25, 0.3)
COLUMNS = 16  # values of σ_w²


def network(x: Tensor, layers: list, f: nn.Module, var_w: float, var_b: float) -> list[Tensor]:
    """Each layer's output. `layers` has weights and biases of variance 1, to be scaled here."""
    outputs = [x]
    for weight, bias in layers:
        scale = math.sqrt(var_w / len(weight))  # len(weight) is fan_in
        outputs.append(f(scale * outputs[-1] @ weight + math.sqrt(var_b) * bias))
    return outputs[1:]


def measured_chi(x: Tensor, f: nn.Module, depth: int, width: int, variances: list[float]) -> list:
    """A map of χ, with a row for each σ_b². One draw serves it all: only its scale changes."""
    randn = partial(tinyres.randn, dtype=tinyres.float64, device=x.device)  # float32 would overflow
    x = x.flatten(1).double().requires_grad_()
    layers = [(randn(n, width), randn(width)) for n in [x.shape[1]] + [width] * (depth - 1)]
    top = randn(len(x), width)  # the gradient that is sent back

    def chi(weight_variance: float, bias_variance: float) -> float:
        settled = network(x, layers, f, weight_variance, bias_variance)[depth // 3 :]  # q is fixed
        (gradient,) = autograd.grad(settled[-1], settled[0], top)
        growth = ((gradient * gradient).sum() / (top * top).sum()).item()
        return growth ** (1 / (len(settled) - 1))

    return [[chi(each, bias) for each in variances] for bias in BIAS_VARIANCES]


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


def conclude(f: str, without: Record, small: Record) -> Claims:
    edge = small["measured_edge"]
    evidence = "Here fan_in is the number of a layer's inputs. For very wide and deep networks, "
    evidence += f"theory gives {small['edge']:.2f}, and {without['edge']:.2f} with no biases."
    yield claim(
        on_every_seed([edge is not None], evidence),
        yes=f"With {f} and biases of variance {small['bias_variance']}, the weights need a variance"
        f" of {number(edge)}/fan_in. With smaller weights the gradient vanishes, and with larger"
        " ones it explodes. The value in between is called the edge.",
        no=f"With {f}, none of the variances tried keeps the gradient's size in this network.",
        try_next="A steady gradient is not all that a deep network needs: see tinyres depth",
    )


def explain(result: Record) -> Parts:
    rows = []
    for row in result["rows"]:
        factors = [f"× {chi**0.5:.2f}" for chi in row["chi"][3::4]]
        rows.append([f"{row['bias_variance']:g}", *factors, row["measured_edge"], row["edge"]])
    headers = [f"weights:\n{variance:.3g}/fan_in" for variance in result["weight_variances"][3::4]]
    headers = ["biases", *headers, "edge,\nmeasured", "edge,\ntheory"]
    yield Table("What one layer does to the gradient's size, by the two variances", headers, rows)
    yield "Xavier's variance is 1/fan_in in these layers, and Kaiming's 2/fan_in, with no biases."
    yield partial(draw_map, result)


def draw_map(result: Record, axes: Any) -> None:
    rows, colours = result["rows"], {"cmap": "coolwarm", "vmin": 0.7, "vmax": 1.3}
    factors = np.sqrt([row["chi"] for row in rows])
    mesh = axes.pcolormesh(result["weight_variances"], BIAS_VARIANCES, factors, **colours)
    axes.figure.colorbar(mesh, label="a layer multiplies the gradient's size by", extend="both")
    axes.plot([row["edge"] for row in rows], BIAS_VARIANCES, "k-", label="edge, theory")
    found = [row["measured_edge"] or math.nan for row in rows]
    axes.plot(found, BIAS_VARIANCES, "ko", label="edge, measured")
    axes.set(xlabel="variance of the weights × fan_in", ylabel="variance of the biases")
    axes.set_title(f"{result['activation']}: the gradient vanishes in blue, and explodes in red")


def add_arguments(parser: options.Parser) -> None:
    options.add_count(parser, "--depth", 40, "layers", 2, 200)
    options.add_count(parser, "--width", 256, "units in a layer")
    options.add(parser, "--activation", "tanh", "in every layer", networks.ACTIVATIONS)
    options.add_data(parser)


def run(args: options.Flags) -> Record:
    x, _, _ = first_batch(args, 32)
    Network("mlp", args.depth, args.width).room(x.shape)
    f = networks.ACTIVATIONS[args.activation]()
    theory = [predicted_edge(f, variance) for variance in BIAS_VARIANCES]
    step = math.ceil(1.4 * max(theory)) / COLUMNS  # so that the edge runs through the map
    variances = [step * (column + 1) for column in range(COLUMNS)]
    rows, chis = [], measured_chi(x, f, args.depth, args.width, variances)
    for bias, edge, chi in zip(BIAS_VARIANCES, theory, chis, strict=True):
        found = measured_edge(variances, chi)
        rows.append({"bias_variance": bias, "chi": chi, "edge": edge, "measured_edge": found})
    result = {"activation": args.activation, "weight_variances": variances, "rows": rows}
    return result | {"claims": [*conclude(args.activation, *rows[:2])]}


if __name__ == "__main__":
    cli.run_this_file()
