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
from typing import Any, TypeVar

Function = TypeVar("Function", bound=Callable[..., Any])


class Op(str):
    """An op's name, with its facts. A bare Op("name") claims nothing."""

    kind = "other"
    rule = ""  # in words, where g is the gradient at the output y
    reads: tuple[str, ...] = ()  # the inputs whose numbers its rules use, and perhaps "output"
    places_read: tuple[int, ...] = ()  # where those inputs stand among its arguments
    range = (-inf, inf)
    is_elementwise = is_rearrangement = False
    is_linear = False  # in all of its inputs together
    is_product = False  # linear in each input, so that a rule reads only the others
    again: Callable[..., Any] | None = None

    def run(self, inputs: Sequence[Any], settings: Mapping[str, Any]) -> Any:
        """Compute it again, from what an observer was shown, or with other inputs."""
        if self.again is None:
            raise NotImplementedError(f"'{self}' was recorded by name, so it cannot be run again")
        return self.again(*inputs, **settings)


def op(
    kind: str,
    rule: str = "",
    *,
    reads: str = "",
    range: tuple[float, float] = (-inf, inf),
    linear: bool = False,
    name: str = "",
    again: Any = None,
) -> Callable[[Function], Function]:
    """Attach the facts to the function, as its `.op`. The function itself stays as it is.

    `again` is for one that cannot be called as function(*inputs, **settings).
    """

    def attach(function: Any) -> Any:
        facts = function.op = Op(name or function.__name__)
        facts.kind, facts.rule, facts.range, facts.again = kind, rule, range, again or function
        facts.reads = tuple(reads.split())
        arguments = function.__code__.co_varnames
        facts.places_read = tuple(arguments.index(x) for x in facts.reads if x != "output")
        facts.is_elementwise = kind in ("copy", "step", "arithmetic", "activation")
        facts.is_rearrangement = kind in ("copy", "move")
        facts.is_linear = linear or facts.is_rearrangement
        facts.is_product = kind == "product" or facts == "mul"
        return function

    return attach
