"""What stands for a tensor in the theory, and the backward walk: autograd, on statistics."""

from collections.abc import Callable
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from ...core import Op
from ...core.graph import Node, newest_first
from ..theory import linear
from ..theory.moments import Gradient, Moments, NoTheory, Result, Rule, assume, moments_of
from .layout import POSITION, Layout

MOST_POSITIONS = 34 * 34  # 32×32 with a rim. A matrix over them takes 11 MB


class Signal:
    """Units that are all alike: rule(*inputs), worked out when its moments are first asked for.

    So the steps inside x·σ(x) cost nothing: only the last is asked, and it has the whole function
    as its `curve` of the `base` that they began from. Likewise `mixing` is the matrix over the
    positions that gives it from its base.
    """

    def __init__(
        self, rule: Rule, *inputs: "Signal", base: Any = None, curve: Any = None, mixing: Any = None
    ) -> None:
        self._rule, self._inputs = rule, inputs
        self.base, self.curve, self.mixing = base, curve, mixing
        self.node = Node(Op("signal"))  # its way back, which outlives it and its large matrices

    @property
    def unmixed(self) -> "Signal":
        return self if self.mixing is None else self.base

    def then(self, rule: Rule, *others: "Signal") -> "Signal":
        result = Signal(rule, self, *others)
        result.moments  # noqa: B018
        return result

    @cached_property
    def moments(self) -> Moments:
        result, backwards = self._rule(*(x.moments for x in self._inputs))
        assume(not result.q or 1e-305 < result.q < 1e305, "the signal is beyond even float64")
        self.node.parents, self.node.rules = [x.node for x in self._inputs], backwards
        self._inputs = ()  # so that their matrices can go
        return result

    def mixed(self, A: np.ndarray) -> "Signal":
        base, A = self.unmixed, A if self.mixing is None else A @ self.mixing
        return Signal(partial(linear.mix, A=A), base, base=base, mixing=A)


class RandomTensor(NamedTuple):
    """A tensor. Its units are of several kinds after a concatenation, or padding with zeros."""

    layout: Layout
    signals: list[Signal]
    kinds: np.ndarray  # for each unit, which of the signals it is
    origins: frozenset  # the weight layers whose outputs are in it. None in common: independent
    is_masked: bool = False  # it has just been multiplied by numbers that depend on the sample

    def each(self, rule: Callable[[Moments], Result]) -> "RandomTensor":
        return self._replace(signals=[signal.then(rule) for signal in self.signals])

    def blended(self) -> Signal:
        """One Signal for a unit drawn from all kinds."""
        counts = np.bincount(self.kinds)
        first, *others = (self.signals[kind] for kind in np.flatnonzero(counts))
        shares = counts[counts > 0] / len(self.kinds)
        return first.then(partial(linear.mixture, shares), *others) if others else first


def fixed(moments: Moments) -> Signal:
    return Signal(lambda: (moments, []))


def known(values: np.ndarray, layout: Layout, kinds: np.ndarray) -> RandomTensor:
    """Real numbers, such as the input or a position table, in the place of a tensor."""
    check_positions(layout.count(POSITION))
    values = layout.sorted_out(values)
    assume(np.isfinite(values).all(), "the input, or a constant in the model, is not finite")
    kinds = kinds * (values.shape[2] > 1)  # if all units have the same values, they are of one kind
    parts = [values[..., kinds == n] for n in range(kinds.max() + 1)] if kinds.any() else [values]
    return RandomTensor(layout, [fixed(moments_of(part)) for part in parts], kinds, frozenset())


def walk_back(output: Signal, gradient: Gradient) -> None:
    """As in `backpropagate`: the newest node goes first, so each has had all shares by its turn."""
    top = output.then(linear.identity).node  # which makes sure that it is worked out
    grads = {top: gradient}
    for node in newest_first([top]):
        gradient = grads.pop(node)
        for parent, backward in node.edges():
            share = backward(gradient)
            grads[parent] = linear.merge(grads[parent], share) if parent in grads else share
        node.free()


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
