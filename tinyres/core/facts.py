"""What an op is, stated once, in the `@op(…)` above its function.

The graph needs to know what an op's rules read. The diagnostics want to know its kind, its range
and its rule in words. Tests hold every op to what it states. The kinds:

    copy        gives the same numbers in the same places
    move        only moves, repeats or picks numbers
    step        is flat wherever it has a slope at all
    arithmetic  makes each number from those in the same place
    activation  does so too, and is meant to stand between two layers
    product     sums products of its inputs
    norm        resets the size
    pool        keeps one number for each window
    reduction   keeps one number for some axes
    softmax     turns scores into probabilities, or their logarithms
    loss        says how wrong the outputs are
    other       is known only by its name, as a user's own op is
"""

from collections.abc import Callable, Mapping, Sequence
from math import inf
from typing import Any, Self, TypeVar

Function = TypeVar("Function", bound=Callable[..., Any])


class Op(str):
    """An op's name, with its facts. A bare Op("name") claims nothing."""

    def __new__(cls, name: str, *facts: Any, **more: Any) -> Self:
        return super().__new__(cls, name)

    def __init__(
        self,
        name: str,
        kind: str = "other",
        rule: str = "",  # in words, where g is the gradient at the output y
        reads: str = "",  # the inputs whose numbers its rules use, and perhaps "output"
        range: tuple[float, float] = (-inf, inf),
        linear: bool = False,  # in all of its inputs together
        again: Callable[..., Any] | None = None,  # computes it, as again(*inputs, **settings)
    ) -> None:
        self.kind, self.rule, self.range, self.again = kind, rule, range, again
        self.reads = reads.split()
        self.places_read: Sequence[int] = ()  # where those inputs stand among its arguments
        self.is_elementwise = kind in ("copy", "step", "arithmetic", "activation")
        self.is_rearrangement = kind in ("copy", "move")
        self.is_linear = linear or self.is_rearrangement
        # A product is linear in each input, so that a rule reads only the others.
        self.is_product = kind == "product" or (kind == "arithmetic" and name == "mul")

    def run(self, inputs: Sequence[Any], settings: Mapping[str, Any]) -> Any:
        """Compute its output again, from what an observer was shown, or with other inputs."""
        if self.again is None:
            raise NotImplementedError(f"'{self}' was recorded by name, so it cannot be run again")
        results = self.again(*inputs, **settings)
        return results[0] if isinstance(results, tuple) else results  # a norm adds its statistics


def op(kind: str, rule: str = "", name: str = "", **facts: Any) -> Callable[[Function], Function]:
    """Attach an Op with those facts to the function, as its `.op`. The function stays as it is.

    `again` is for one that cannot be called as function(*inputs, **settings).
    """

    def attach(function: Any) -> Any:
        own = function.op = Op(name or function.__name__, kind, rule, **{"again": function} | facts)
        if "<locals>" in function.__qualname__:  # one of a family: errors and pickles need its name
            function.__name__ = function.__qualname__ = str(own)
        arguments = function.__code__.co_varnames
        own.places_read = [arguments.index(x) for x in own.reads if x != "output"]
        return function

    return attach
