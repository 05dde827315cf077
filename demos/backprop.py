"""What does backward actually do, step by step?

This follows single numbers through one layer and one residual block, so that
you can check every step by hand. Then it checks the result without any
calculus, by nudging each weight.
"""

from collections import defaultdict
from functools import partial

import tinyres
from tinyres import Tensor, diagnostics
from tinyres.demos.kit import Claims, Figure, Parts, Record, Sheet, Table
from tinyres.demos.kit import claim, cli, on_every_seed, options


def network(w0: Tensor, w1: Tensor, w2: Tensor) -> dict[str, Tensor]:
    """Every value by its name. The input is 1.5, and the right answer is 0."""
    a = w0 * 1.5
    h = a.tanh()  # the block's input, which is used twice
    u = w1 * h
    r = u.relu()
    f = w2 * r
    y = h + f  # skip + branch
    values = {"a": a, "h": h, "u": u, "r": r, "f": f, "y": y, "loss": y**2}
    return {"w0": w0, "w1": w1, "w2": w2} | values


FORMULAS = {"a": "w0·1.5", "h": "tanh(a)"}  # the layer
FORMULAS |= {"u": "w1·h", "r": "relu(u)", "f": "w2·r", "y": "h + f", "loss": "y²"}  # the block


def backward(named: dict[str, Tensor]) -> dict[str, Record]:
    """The engine's own walk: what each value receives, and what it sends on.

    It takes the newest value first, so all parts of a gradient are there before it is passed on.
    """
    steps = {}
    for step in diagnostics.trace(named["loss"], named):
        shares = [{"to": name, "gradient": share.item()} for name, share in step.shares]
        value = float("nan" if step.value is None else step.value)  # None: it was given no name
        numbers = {"value": value, "gradient": step.gradient.item(), "shares": shares}
        steps[step.name] = {"name": step.name, "op": step.op, "rule": step.rule} | numbers
    return steps


def finite_difference(weights: dict[str, Tensor], name: str, nudge: float = 1e-6) -> float:
    """The gradient without any calculus: move one weight a little, and watch the loss."""
    above = network(**weights | {name: weights[name] + nudge})["loss"]
    below = network(**weights | {name: weights[name] - nudge})["loss"]
    return (above - below).item() / (2 * nudge)


def conclude(checks: list[Record]) -> Claims:
    first = checks[0]
    agree = all(abs(check["backward"] - check["finite_difference"]) < 1e-6 for check in checks)
    evidence = f"It finds ∂loss/∂{first['name']} = {first['backward']:.3f}, and nudging that "
    evidence += f"weight and watching the loss gives {first['finite_difference']:.3f}."
    yield claim(
        on_every_seed([agree], evidence),
        yes="Backward applies the chain rule, from the loss back to the weights. Each step "
        "multiplies its gradient by a local slope, and sends the product one step further back.",
        no="Backward and the nudges disagree for some weight. Is a value right on a kink?",
        try_next="Run it with --seed 1 for other weights, and work the table out by hand first.",
    )


def explain(result: Record) -> Parts:
    yield "\nA layer turns the input 1.5 into h = tanh(w0·1.5). A residual block follows:"
    yield "y = h + w2·relu(w1·h), where h is the skip connection. The loss is y²."
    rows, received = [], defaultdict(list)
    for step in result["steps"]:
        name, gradient = step["name"], step["gradient"]
        own = [f"{name} = {FORMULAS.get(name, '…')}", f"{step['value']:.3f}", f"{gradient:.3f}"]
        for share in step["shares"]:
            to, sent = share["to"], share["gradient"]
            slope = f"∂{name}/∂{to} = {sent / gradient:.3f}" if gradient else "does not matter"
            rows.append([*own, slope, f"{sent:.3f} to {to}"])
            received[to].append(f"{sent:.3f} from {name}")
            own = ["", "", ""]  # a second input needs no second copy of these
    headers = ["step", "value", "gradient", "× local slope", "= what it sends"]
    yield Table("Forward runs up this table, and backward runs down", headers, rows, "lrrll")
    yield "A row's gradient is ∂loss/∂(its value)."
    for name, parts in received.items():
        if len(parts) > 1:
            yield f"{name} is used more than once, so its gradients add: {' + '.join(parts)}."
    headers = ["weight", "value", "gradient by backward", "by nudging"]
    yield Table("The weights", headers, [list(check.values()) for check in result["weights"]])
    yield Sheet(draw_graph, result["steps"])


def draw_graph(steps: list[Record], figure: Figure) -> None:
    places = {"a": (0, 0), "h": (1, 0), "u": (1.7, 1), "r": (2.7, 1), "f": (3.7, 1), "y": (4.4, 0)}
    places |= {"loss": (5.4, 0), "w0": (0, 1), "w1": (1.7, 2), "w2": (3.7, 2)}
    axes = figure.subplots()
    axes.set(xlim=(-0.5, 5.9), ylim=(-0.4, 2.4), title="Values, and in red the gradients sent back")
    axes.axis("off")
    axes.text(2.7, -0.2, "the skip", ha="center", color="grey")
    axes.text(2.7, 0.6, "the branch", ha="center", color="grey")
    box = {"boxstyle": "round", "facecolor": "whitesmoke"}
    arrow = {"arrowstyle": "->", "color": "C3", "shrinkA": 42, "shrinkB": 42}
    for step in steps:
        name, (x, y) = step["name"], places.get(step["name"], (5.4, 2))
        text = f"{name} = {FORMULAS[name]}\n= " if name in FORMULAS else f"{name} = "
        text += f"{step['value']:.3g}\ngradient {step['gradient']:.3g}"
        axes.text(x, y, text, ha="center", va="center", bbox=box)
        for share in step["shares"]:
            to_x, to_y = places.get(share["to"], (5.4, 2))
            axes.annotate("", (to_x, to_y), (x, y), arrowprops=arrow)
            middle = (x + to_x) / 2 + 0.2 * (y != to_y), (y + to_y) / 2 + 0.08 * (y == to_y)
            axes.text(*middle, f"{share['gradient']:.3g}", color="C3", ha="center")


def add_arguments(parser: options.Parser) -> None:
    add = partial(parser.add_argument, type=options.writable_path, metavar="FILE")
    add("--mermaid", help="write the graph as Mermaid")
    add("--dot", help="write the graph for Graphviz")


def run(args: options.Flags) -> Record:
    weights = {}
    for name in ("w0", "w1", "w2"):
        value = round(0.3 + tinyres.rand().item(), 1)  # positive, so that the ReLU is on
        weights[name] = tinyres.tensor(value, tinyres.float64, device=args.device).requires_grad_()
    named = network(**weights)
    steps, checks = backward(named), []
    for name, weight in weights.items():
        check = {"name": name, "value": weight.item(), "backward": steps[name]["gradient"]}
        checks.append(check | {"finite_difference": finite_difference(weights, name)})
    for path, export in ((args.mermaid, diagnostics.to_mermaid), (args.dot, diagnostics.to_dot)):
        if path:
            path.write_text(export(named["loss"], named), encoding="utf-8")
    return {"steps": list(steps.values()), "weights": checks, "claims": [*conclude(checks)]}


if __name__ == "__main__":
    cli.run_this_file()
