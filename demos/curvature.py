"""How sharp is the loss, and does that set the learning rate?

On a parabola of curvature λ, a step of gradient descent multiplies the distance to the bottom by
1 - rate·λ, so it turns unstable at a rate of 2/λ. A network's loss is no parabola. This takes λ
from exact Hessian-vector products, and beside it finds the real limit by trying rates.
"""

import argparse
import copy
import itertools
import math
from collections.abc import Callable
from typing import Any

import tinyres
from tinyres import Tensor, diagnostics, models, nn, optim
from tinyres.nn import functional as F

from .shared import flows, options, plots
from .shared.terminal import heading, number, progress, say, table

Loss = Callable[[Tensor, Tensor], Tensor]


def squared_error(logits: Tensor, labels: Tensor) -> Tensor:
    return F.mse_loss(logits, tinyres.eye(logits.shape[1]).to(logits)[labels])


STEPS = 10
KINDS = ("plain", "residual", "residual × 1/√L")
LOSSES: dict[str, Loss] = {"squared error": squared_error, "cross-entropy": F.cross_entropy}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    help = "weight layers (default 4 12 32)"
    add("--depths", type=options.integer(4), nargs="+", default=[4, 12, 32], metavar="N", help=help)
    add("--width", type=options.integer(), default=32, help="units (default 32)")
    add("--activation", choices=options.ACTIVATIONS, default="relu", help="default relu")
    options.add_data(parser)
    options.add_seeds(parser, default=3)


def run(args: argparse.Namespace) -> dict[str, Any]:
    x, y, classes = flows.first_batch(args, 128)
    floats = args.width * (200 * x[0].numel() + max(args.depths) * (200 * args.width + 20 * len(x)))
    options.check_memory(floats, "lower --depths or --width")
    x, rows = x.double(), []  # in float32 a tiny step's gain would drown in rounding
    cases = list(itertools.product(LOSSES, KINDS, sorted(set(args.depths))))
    for loss, kind, depth in progress(cases, "networks"):
        scale = 1 / math.sqrt(depth // 2 - 1) if "√" in kind else 1.0
        settings = {"residual": kind != "plain", "scale": scale, "activation": args.activation}
        eigenvalues, rates = [], []
        for seed in options.seeds(args):
            tinyres.manual_seed(seed)
            model = models.MLP(x[0].numel(), classes, depth, args.width, **settings)
            model.to(args.device, tinyres.float64)
            eigenvalues.append(diagnostics.top_hessian_eigenvalue(model, x, y, LOSSES[loss]))
            rates.append(_first_unstable_rate(model, x, y, LOSSES[loss]))
        top = flows.geometric_mean(eigenvalues)
        rows.append(
            {
                "name": kind,
                "loss": loss,
                "depth": depth,
                "top_eigenvalue": top,
                "predicted_rate": 2 / top if top else math.inf,
                "measured_rate": flows.geometric_mean(rates),
                "top_eigenvalue_by_seed": eigenvalues,
                "measured_rate_by_seed": rates,
            }
        )
    return {"networks": rows}


def _first_unstable_rate(model: nn.Module, x: Tensor, y: Tensor, loss: Loss) -> float:
    """Bisect the rate's logarithm, to within 5%. The search knows nothing of λ."""
    stable, unstable = 1e-18, 1e3
    while unstable > 1.05 * stable:
        rate = math.sqrt(stable * unstable)
        stable, unstable = (
            (rate, unstable) if _descends(model, x, y, loss, rate) else (stable, rate)
        )
    return unstable


def _descends(model: nn.Module, x: Tensor, y: Tensor, loss: Loss, rate: float) -> bool:
    """Whether each of the first steps on the whole batch lowers the loss."""
    model = copy.deepcopy(model)
    optimizer, before = optim.SGD(model.parameters(), lr=rate), math.inf
    for _ in range(STEPS + 1):
        value = loss(model(x), y)
        if not value.item() <= before:
            return False
        before = value.item()
        optimizer.zero_grad()
        value.backward()
        optimizer.step()
    return True


def show(result: dict[str, Any]) -> None:
    heading("How sharp is the loss at the start, and does 2/λ predict the largest rate?")
    say(f"Measured: the rate from which one of the first {STEPS} full-batch steps goes uphill.")
    for loss in LOSSES:
        nets = [net for net in result["networks"] if net["loss"] == loss]
        ratios = [net["measured_rate"] / net["predicted_rate"] or math.nan for net in nets]
        lines = []
        for net, ratio in zip(nets, ratios, strict=True):
            rates = net["measured_rate_by_seed"]
            sizes = [net[k] for k in ("depth", "top_eigenvalue", "predicted_rate", "measured_rate")]
            lines.append([net["name"], *sizes, f"{number(min(rates))}…{number(max(rates))}", ratio])
        say()
        table([loss, "depth", "λ", "2/λ", "measured", "over seeds", "ratio"], lines)
        changes = []
        for kind in KINDS:
            tops = [net["top_eigenvalue"] for net in nets if net["name"] == kind]
            changes.append(f"{kind} ×{number(tops[-1] / tops[0] if tops[0] else None)}")
        say(f"λ, deepest ÷ shallowest: {', '.join(changes)}.")
        close = sum(1 / 2 < ratio < 2 for ratio in ratios)
        say(f"2/λ is within a factor of 2 of the measured limit for {close} of {len(nets)}.")
    say("\nλ is the curvature at one point. Squared error bends everywhere alike, but")
    say("cross-entropy turns into a straight slope, where a long step can still go down.")


def plot(result: dict[str, Any], figure: plots.Figure) -> None:
    figure.set_size_inches(10, 7)
    for loss, (sharpness, rates) in zip(LOSSES, figure.subplots(2, 2), strict=True):
        for kind in KINDS:
            nets = [net for net in result["networks"] if (net["name"], net["loss"]) == (kind, loss)]
            depths, tops = ([net[key] for net in nets] for key in ("depth", "top_eigenvalue"))
            (line,) = sharpness.plot(depths, tops, "o-", label=kind)
            for key, style in (("measured_rate", "o-"), ("predicted_rate", "--")):
                rates.plot(depths, [net[key] for net in nets], style, color=line.get_color())
        sharpness.set(title=f"Top Hessian eigenvalue λ, {loss}", xlabel="weight layers")
        rates.set(
            title="Largest stable rate. Solid: measured. Dashed: 2/λ.", xlabel="weight layers"
        )
        sharpness.legend()
        for axes in (sharpness, rates):
            plots.log_scale(axes)
