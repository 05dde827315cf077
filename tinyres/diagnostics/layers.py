"""`Layer`: the one row that `probe`, `distributions`, `predict` and `measure_flow` fill in.

A layer hands on its output after the steps that belong to it: its norm, activation, dropout and
pooling window and, if it ends a branch, the block's sum. They end where the signal forks, shrinks
to a mean or a slice, or enters the next layer.

Size means RMS, √mean(x²). The variance would miss that ReLU moves the mean.
"""

from dataclasses import dataclass, field
from typing import Any

from .. import nn
from .display import Shown, Table, some
from .recording import Recording
from .steps import Step

Number = float | Any  # None if it was not measured or has no theory, and inf or NaN on overflow


@dataclass
class Layer:
    """One weight layer. A status is "ok", "zero", or the "underflow" or "overflow" of float32."""

    layer: int  # its number, from 1
    name: str
    parameter: str  # the name of its weight
    in_branch: bool  # another path goes around it, so it carries only a part of the signal
    runs: int  # more than 1 if it ran side by side with itself, as in a loop over the samples
    values: int  # how many numbers it hands on

    activation_rms: Number = None  # of what it hands on: after its activation, or its block's sum
    gradient_rms: Number = None  # of ∂loss/∂activation
    cosine: Number = None  # between two examples' activations, on average: 1 if all are alike

    # Measured.
    weight_rms: Number = None
    weight_gradient_rms: Number = None
    fan_in_variance: Number = None  # fan_in·Var(w)
    token_cosine: Number = None  # between two tokens of one example, if it has tokens
    saturated_share: Number = None  # of its values, that lie where the activation has levelled off
    dead_share: Number = None  # of its units, whose slope is 0 for every sample
    activation_status: str = "ok"
    gradient_status: str = "ok"
    weight_gradient_status: str = "ok"

    # From the theory. A scatter is the standard deviation of ln(RMS) over draws of the weights.
    activation_scatter: Number = None
    gradient_scatter: Number = None
    reason: str | None = None  # why it gives no number
    # In a Flow, the theory stands beside the measurement.
    predicted_activation_rms: Number = None
    predicted_gradient_rms: Number = None
    predicted_cosine: Number = None
    activation_band: Any = None  # (low, high): where 19 in 20 draws of the weights land
    gradient_band: Any = None

    # The values themselves, from `distributions`.
    activations: Any = field(default=None, repr=False, compare=False)  # (samples·positions, units)
    gradients: Any = field(default=None, repr=False, compare=False)
    weight: Any = field(default=None, repr=False, compare=False)  # (units, fan_in)

    @property
    def label(self) -> str:
        """A name that ends in a number is only a place in a list, and would pass for the row's."""
        is_telling = not self.name.rpartition(".")[2].isdigit()
        return f"layer {self.layer}" + f" ({self.name})" * is_telling

    @property
    def is_lost(self) -> bool:
        """Whether its activations are beyond float32."""
        return self.activation_status in ("underflow", "overflow")

    def as_dict(self) -> dict[str, Any]:
        """Plain data, as `tinyres flow --json` gives it."""
        plain = dict(vars(self))
        del plain["activations"], plain["gradients"], plain["weight"]
        plain["no_prediction_reason"] = plain.pop("reason")
        return plain


class Layers(Shown, list[Layer]):
    """A list of them, from the input to the output."""

    def table(self) -> Table:
        """Some of the rows, and only the columns that have something to say."""
        rows = some(self)

        def size(row: Layer, kind: str) -> Any:
            status = getattr(row, f"{kind}_status")
            return getattr(row, f"{kind}_rms") if status in ("ok", "zero") else status

        def percent(share: float | None) -> str | None:
            return f"{share:.0%}" if share and share >= 0.005 else None

        columns: list[tuple[str, list[Any]]] = [
            ("layer", [f"({row.layer})" if row.in_branch else str(row.layer) for row in rows]),
            ("name", [row.name if any(map(str.isalpha, row.name)) else None for row in rows]),
            ("activation", [size(row, "activation") for row in rows]),
            ("theory", [row.predicted_activation_rms for row in rows]),
            ("gradient", [size(row, "gradient") for row in rows]),
            ("theory", [row.predicted_gradient_rms for row in rows]),
            ("cosine", [None if row.cosine is None else f"{row.cosine:.3f}" for row in rows]),
            ("saturated", [percent(row.saturated_share) for row in rows]),
            ("dead", [percent(row.dead_share) for row in rows]),
        ]
        filled = [[heading, *cells] for heading, cells in columns if set(cells) - {None}]
        headings, *lines = [*map(list, zip(*filled, strict=True))] or [[]]
        notes = ["Sizes are root mean squares. At a cosine of 1, any two inputs look the same."]
        notes += ["A layer in brackets lies inside a branch."] * any(r.in_branch for r in rows)
        notes += [f"No theory: {row.reason}." for row in self if row.reason][:1]
        return headings, lines, "", " ".join(notes)


# Which rows a run has, and what each hands on

Runs = list[tuple[Step, Step]]  # each time that a layer ran: its own step, and what it handed on
Rows = list[tuple[Layer, Runs]]


def rows_of(run: Recording) -> Rows:
    """Each row, with no size filled in yet. Its first run is the one on the main path, if any is.

    A layer that runs side by side with itself, as in a loop over the samples, is one row. One that
    reads its own results, as in a recurrent network, has a row for each time: that is depth.
    """
    if not run.layers:
        raise ValueError("the model ran no layer with a weight matrix, so nothing was measured")
    unavoidable = _unavoidable(run)
    attention = {
        name or type(module).__name__: module.out_proj.weight
        for name, module in run.model.named_modules()
        if isinstance(module, nn.MultiheadAttention)  # one layer by name, so one row: its last
    }
    alike: dict[tuple, Runs] = {}
    for step in run.layers:
        weight = run.parameters[str(step.parameter)]
        if attention.get(step.module, weight) is weight:
            end = _handed_on(run, step)
            runs = alike.setdefault((step.parameter, end.depth), [])
            runs.insert(0 if end in unavoidable else len(runs), (step, end))
    rows = []
    for number, runs in enumerate(alike.values(), 1):
        step, end = runs[0]
        name = step.module if step.module in attention else step.layer
        measured = [each for each in runs if each[1].output.shape == end.output.shape]
        in_branch, values = end not in unavoidable, len(measured) * end.output.numel()
        row = Layer(number, name, str(step.parameter), in_branch, len(runs), values)
        rows.append((row, measured))
    return rows


def _unavoidable(run: Recording) -> set[Step]:
    """The steps that carry the whole signal: from the first layer on, every path goes by them."""
    first = next((step for step in run.trunk if step.depth), run.last)
    step = min([first, *(block.fork for block in run.blocks[:1])], key=lambda step: step.index)
    return {step, *(following for _, following in run.links(step))}


def _handed_on(run: Recording, layer: Step) -> Step:
    following, block, own = layer, None, [layer]
    for step, following in run.links(layer):
        if following.origin != step.origin:
            if not _flows_into(following, step):
                break
            block = following if following.fork else block
        elif not _is_own(following, step, block):
            break
        if not _is_move(following):
            own.append(following)
    # Attention's 1/√d may be written before the product of q and k or after it.
    is_scaled = own[-1].op in ("mul", "div") and len(own[-1].parents) == 1
    feeds_attention = following.op == "matmul" and following.weight is None
    return own[-2] if is_scaled and feeds_attention else own[-1]


def _flows_into(join: Step, signal: Step) -> bool:
    """Whether the signal is a term or a factor of the join, rather than its skip or its gate."""
    if join.fork:
        sides = [join.branch]
    elif join.op in ("add", "sub", "mul"):
        sides = [side for side in join.parents if not side.is_gate]
    else:
        sides = [join.source] if join.op in ("cat", "where") else []
    return any(side.origin == signal.origin for side in sides)


def _is_own(following: Step, step: Step, block: Step | None) -> bool:
    if following.op.kind == "softmax":
        return False
    if block and not _is_move(following) and _is_pre_activation(block):
        return False  # a norm or an activation after such a block belongs to what comes next
    if following.op.kind == "pool":
        is_global_mean = following.op.is_linear and following.output.shape[-2:] == (1, 1)
        return not block and not is_global_mean
    return following.output.numel() == step.output.numel()


def _is_move(step: Step) -> bool:
    return step.op.is_rearrangement and step.op != "cat" and step.weight is None


def _is_pre_activation(block: Step) -> bool:
    """Whether its branch begins with anything but a weight layer."""
    steps = [step for step in block.back_to_fork(block.branch) if not _is_move(step)]
    return bool(steps) and steps[-1].weight is None
