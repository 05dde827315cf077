"""What stands for a tensor in the theory, and the backward walk: autograd, on statistics."""

from collections.abc import Callable, Collection, Hashable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from ..steps import Step, host  # noqa
from ..theory import linear
from ..theory.moments import Backward, Gradient, Moments, NoTheory, Result, moments_of
from .layout import POSITION, Layout

MOST_POSITIONS = 34 * 34  # 32×32 with a rim. A matrix over them takes 11 MB
MOST_PAIRS = 150_000_000  # of positions, in all layers together: about 1.2 GB for the way back


class Link:
    """A Signal's way back. It is kept when the Signal, with its large matrices, is long gone."""

    def __init__(self) -> None:
        self.sources: list[tuple[Link, Backward]] = []
        self.gradient: Gradient | None = None


class Signal:
    """Units that are all alike: rule(*inputs), worked out when its moments are first asked for.

    So the steps inside x·σ(x) cost nothing: only the last is asked, and it has the whole function
    as its `curve` of the `base` that they began from. Likewise `mixing` is the matrix over the
    positions that gives it from its base.
    """

    def __init__(self, tape: list[Link], rule: Callable[..., Result], *inputs: "Signal") -> None:
        self.tape, self.link, self._rule, self._inputs = tape, Link(), rule, inputs
        self.base: Any = None
        self.curve: Any = None
        self.mixing: Any = None
        tape.append(self.link)

    @property
    def unmixed(self) -> "Signal":
        return self if self.mixing is None else self.base

    def later(self, rule: Callable[..., Result], *others: "Signal") -> "Signal":
        return Signal(self.tape, rule, self, *others)

    def then(self, rule: Callable[..., Result], *others: "Signal") -> "Signal":
        result = self.later(rule, *others)
        result.moments  # noqa: B018
        return result

    @cached_property
    def moments(self) -> Moments:
        inputs = self._inputs
        result, backwards = self._rule(*(x.moments for x in inputs))
        if not (1e-305 < result.q < 1e305 or result.q == 0):
            raise NoTheory("the signal's size is beyond even float64")
        self.link.sources = [(x.link, back) for x, back in zip(inputs, backwards, strict=True)]
        self._inputs = ()  # so that their matrices can go
        return result

    def mixed(self, A: np.ndarray) -> "Signal":
        base, A = self.unmixed, A if self.mixing is None else A @ self.mixing
        result = base.later(lambda x: linear.mix(x, A))
        result.base, result.mixing = base, A
        return result


class RandomTensor(NamedTuple):
    """A tensor. Its units are of several kinds after a concatenation, or padding with zeros."""

    layout: Layout
    signals: list[Signal]
    kinds: np.ndarray  # for each unit, which of the signals it is
    origins: int  # a bit for each weight layer whose output is in it. No common bit: independent
    is_masked: bool = False  # it has just been multiplied by numbers that depend on the sample

    @property
    def counts(self) -> list[int]:
        return np.bincount(self.kinds, minlength=len(self.signals)).tolist()

    def each(self, rule: Callable[[Moments], Result]) -> "RandomTensor":
        return self._replace(signals=[signal.then(rule) for signal in self.signals])

    def blended(self) -> Signal:
        """One Signal for a unit drawn from all kinds."""
        return blend(self.signals, np.array(self.counts))


def blend(signals: Sequence[Signal], counts: np.ndarray) -> Signal:
    first, *others = signals
    return first.then(partial(linear.mixture, counts / counts.sum()), *others) if others else first


@dataclass
class Context:
    """What the rules share."""

    sample_axis: int | None  # of the inputs. None if they are one sample
    copies: dict[Step, Any]  # of the layers whose weights are used again
    tape: list[Link] = field(default_factory=list)
    pairs: int = 0
    _bits: dict[Hashable, int] = field(default_factory=dict)

    def origin(self, source: Hashable) -> int:
        return self._bits.setdefault(source, 1 << len(self._bits))

    def fixed(self, known: Moments) -> Signal:
        return Signal(self.tape, lambda: (known, []))

    def known(self, values: np.ndarray, layout: Layout, kinds: np.ndarray) -> RandomTensor:
        """Real numbers, such as the input or a position table, in the place of a tensor."""
        check_positions(layout.count(POSITION))
        values = layout.sorted_out(values)
        if not np.isfinite(values).all():
            raise NoTheory("the input, or a constant in the model, is not finite")
        if values.shape[2] == 1 or not kinds.any():
            return RandomTensor(layout, [self.fixed(moments_of(values))], 0 * kinds, 0)
        parts = [values[..., kinds == kind] for kind in range(kinds.max() + 1)]
        return RandomTensor(layout, [self.fixed(moments_of(part)) for part in parts], kinds, 0)

    def walk_back(self, wanted: Collection[Link]) -> dict[Link, tuple[float, float]]:
        """g and its scatter at each wanted link, given the gradient at the output's."""
        found = {}
        for link in reversed(self.tape):
            gradient, sources = link.gradient, link.sources
            link.gradient, link.sources = None, []
            if gradient is None:
                continue
            if link in wanted:
                found[link] = gradient.g, gradient.finite.variance
            for source, backward in sources:
                share, before = backward(gradient), source.gradient
                source.gradient = share if before is None else linear.merge(before, share)
        return found


def distinct(columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The first column of each sort, and each column's sort. As np.unique, but quick."""
    if (columns == columns[:, :1]).all():
        return np.zeros(1, int), np.zeros(columns.shape[1], int)
    fingerprints = np.random.default_rng(0).integers(2**40, size=len(columns)) @ columns
    return np.unique(fingerprints, return_index=True, return_inverse=True)[1:]


def check_positions(count: int) -> None:
    if count > MOST_POSITIONS:
        raise NoTheory(
            f"a layer has {count:,} pixels or tokens, and the theory keeps a number for each pair, "
            f"so it stops at {MOST_POSITIONS:,}: try a 32×32 image or a shorter sequence"
        )


def first_input(step: Step, values: Sequence[Any]) -> RandomTensor:
    """The first input, for a rule that has no use for anything else."""
    if isinstance(values[0], NoTheory):
        raise values[0]
    if not isinstance(values[0], RandomTensor):
        raise no_rule(step)
    return values[0]


def no_rule(step: Step) -> NoTheory:
    return NoTheory(f"the theory has no rule for this use of the op '{step.op}'")
