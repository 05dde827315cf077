"""`Layer`: the one row that `probe`, `distributions`, `predict` and `measure_flow` fill in.

Size means RMS, √mean(x²). The variance would miss that ReLU moves the mean.
"""

from dataclasses import dataclass, field
from typing import Any

from .display import Shown, Table, some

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
