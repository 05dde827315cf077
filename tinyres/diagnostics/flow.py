"""`Flow`: the signal and its gradient at every hidden layer, with the verdict. It is plain data.

examination.py gathers the numbers, judge.py gives the verdicts, and reasons.py puts them in words.
"""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any

from .display import Shown, Table, some
from .factors import Factor, product, strain
from .layers import Layer, Layers


@dataclass
class Stretch:
    """The gradient's way back from the layer `start_name` to the layer `name`."""

    name: str
    layer: int
    start_name: str
    start_layer: int
    factors: list[Factor]
    has_skip: bool  # a skip connection lies on the way

    @property
    def change(self) -> float:
        return product(self.factors)

    @property
    def strain(self) -> float:
        return strain(self.factors)


@dataclass(repr=False)
class Flow(Shown):
    """What `measure_flow` found, and what follows from it."""

    # What was measured.
    layers: list[Layer]  # the hidden ones, from the input to the output
    output: Layer
    factors: list[Factor]  # their product is the first layer's gradient RMS over the last's
    legs: dict[int, Stretch]  # to each layer, from the next one that all of its paths go through
    signal_factors: list[Factor]  # forward, and only if the signal leaves float32
    trained: bool = False  # the rules are for fresh weights, so trained ones get no verdict
    cure: str | None = None  # the initializer that made a copy better; "" if none did

    # The verdicts.
    verdict: str = "not judged"  # of the gradient: "holds", "vanishes", "explodes" or "is zero"
    activation_verdict: str = "not judged"  # of the signal. It "collapses" if only its size holds
    trend: str | None = None  # what one layer does to the gradient: "grows", "shrinks" or "steady"
    growth_per_layer: float | None = None
    predicted_growth_per_layer: float | None = None
    worst: Stretch | None = None  # where it changes most, in the direction of that trend
    gradient_is_sound: bool = False
    collapsed_at: Layer | None = None  # the first layer that is so
    saturated_at: Layer | None = None
    dead_at: Layer | None = None
    healthy: bool | None = None  # nothing was found that slows training down

    # The same in words.
    conclusion: str = ""
    why: str = ""
    expect: str = ""  # of training
    advice: str = ""
    remedy: str | None = None  # the advice in one word, for a program
    equation: str = ""  # the factors in one line
    weight_gradient_note: str | None = None

    @property
    def trunk(self) -> list[Layer]:
        """The layers on the main path. Inside a branch flows only a part of the signal.

        Where paths go around nearly everything, as in a recurrent network, the parts have to do.
        """
        main = [layer for layer in self.layers if not layer.in_branch]
        return main if len(main) > 1 else self.layers

    collapsed = property(lambda self: self.collapsed_at is not None)
    saturated = property(lambda self: self.saturated_at is not None)
    dead = property(lambda self: self.dead_at is not None)
    signal_arrives = property(lambda self: self.activation_verdict in ("holds", "collapses"))

    @property
    def flows(self) -> bool:
        """Whether the gradient gets back through units that can learn, collapsed or not."""
        return self.gradient_is_sound and not (self.dead or self.saturated)

    def table(self) -> Table:
        """Some layers of the main path, and those that the sentences speak of."""
        named = (*some(self.trunk, 7), self.saturated_at, self.dead_at)
        shown = {row.layer for row in named if row}
        shown |= {self.worst.layer, self.worst.start_layer} if self.worst else set()
        headings, rows, _, notes = Layers(row for row in self.layers if row.layer in shown).table()
        story = f"{self.conclusion} {self.why} {self.expect}"
        return headings, rows, f"{story}\n{self.advice}".strip(), notes

    def plot(self) -> Any:
        """The matplotlib figure of `tinyres flow --plot`. `plot_flows` draws several together."""
        return plot_flows({"": self})

    def as_dict(self) -> dict[str, Any]:
        """As `tinyres flow --json` gives it."""
        found = {name: getattr(self, name) for name in _IN_JSON.split()} | {"try": self.advice}
        found["factors"] = [*map(asdict, self.factors)]
        found["worst"] = self.worst and asdict(self.worst) | {"change": self.worst.change}
        return found | {"layers": [layer.as_dict() for layer in self.layers]}


_IN_JSON = """verdict trend saturated dead collapsed healthy trained activation_verdict
growth_per_layer predicted_growth_per_layer conclusion why expect equation remedy
weight_gradient_note"""


def plot_flows(flows: Mapping[str, Flow], figure: Any = None) -> Any:
    """Networks side by side, by their names. It returns the matplotlib figure, new or given."""
    from . import figures  # which imports matplotlib

    named = {f"{name}: " * bool(name) + flow.conclusion: flow.trunk for name, flow in flows.items()}
    return figures.through_depth(named, figure)
