"""Which axes of a tensor run over samples, which over positions, and which over units.

A reshape can merge them, as flatten does with channels and pixels, or split them, as attention
does with heads. So each axis is a list of factors, slowest first:

    (8, 16, 4, 4).flatten(1)   has the layout   [(sample, 8)], [(unit, 16), (position, 16)]

Positions and units are each numbered in the order in which they lie.
"""

import math
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np

from ...core import Shape
from ..theory.moments import NoTheory

ROLES = SAMPLE, POSITION, UNIT = "sample", "position", "unit"
Axis = tuple[tuple[str, int], ...]


class AcrossSamples(NoTheory):
    """Perhaps the first axis holds something else: tokens, or the nodes of a graph."""


def axis_of(role: str, size: int) -> Axis:
    return ((role, size),) if size != 1 else ()


class Layout(NamedTuple):
    axes: tuple[Axis, ...]

    @property
    def shape(self) -> Shape:
        return tuple(math.prod(size for _, size in axis) for axis in self.axes)

    def count(self, role: str, over: Iterable[int] | None = None) -> int:  # type: ignore[override]
        """How many samples, positions or units there are, in all or along some axes."""
        axes = self.axes if over is None else [self.axes[axis] for axis in over]
        return math.prod(size for axis in axes for its_role, size in axis if its_role == role)

    def holds_all(self, role: str, axis: int) -> bool:
        """Whether this axis runs over all positions, or over all units, and over nothing else."""
        return self.count(role, [axis]) == self.shape[axis] == self.count(role)

    def with_axis(self, index: int, role: str, size: int) -> "Layout":
        axes = list(self.axes)
        axes[index] = axis_of(role, size)
        return Layout(tuple(axes))

    def with_all(self, role: str, axis: int) -> "Layout":
        """This axis holds all positions, or all units. Any elsewhere become the other of those."""
        if self.count(SAMPLE, [axis]) > 1:
            raise AcrossSamples("a weight layer, a product or attention runs across the samples")
        becomes = {role: UNIT if role == POSITION else POSITION}
        axes = tuple(tuple((becomes.get(old, old), n) for old, n in each) for each in self.axes)
        return Layout(axes).with_axis(axis, role, self.shape[axis])

    def sorted_out(self, values: np.ndarray) -> np.ndarray:
        """Values that broadcast against the tensor, as (samples or 1, positions, units or 1)."""
        long_axes = [axis for axis in range(-values.ndim, 0) if values.shape[axis] > 1]
        varies = {POSITION} | {role for axis in long_axes for role, _ in self.axes[axis]}
        sizes, roles, order = self._factors()
        values = np.broadcast_to(values, self.shape).reshape(sizes)
        values = values[tuple(slice(None if role in varies else 1) for role in roles)]
        return values.transpose(order).reshape([self.count(r) if r in varies else 1 for r in ROLES])

    def laid_out(self, values: np.ndarray) -> np.ndarray:
        """The way back: from (samples, positions, units) to the tensor's shape."""
        sizes, _, order = self._factors()
        values = np.broadcast_to(values, [self.count(role) for role in ROLES])
        values = values.reshape([sizes[factor] for factor in order])
        return values.transpose(np.argsort(order)).reshape(self.shape)

    def _factors(self) -> tuple[list[int], list[str], list[int]]:
        """Their sizes, their roles, and the order that sorts them by role."""
        sizes = [size for axis in self.axes for _, size in axis]
        roles = [role for axis in self.axes for role, _ in axis]
        return sizes, roles, sorted(range(len(roles)), key=lambda n: ROLES.index(roles[n]))


def layout_of(ids: np.ndarray, labels: Callable[[np.ndarray], np.ndarray]) -> Layout:
    """Read off a tensor whose entries say where they came from, or are 0 if they are padding.

    labels(ids) has four rows: each entry's source, and its sample, position and unit there.
    """
    corner: Any = np.unravel_index(np.argmax(ids > 0), ids.shape)
    axes = []
    for axis in range(ids.ndim):
        line = ids[*corner[:axis], :, *corner[axis + 1 :]]
        axes.append(_factors_along(line > 0, labels(line), is_last=axis == ids.ndim - 1))
    return Layout(tuple(axes))


def _factors_along(is_real: np.ndarray, labels: np.ndarray, is_last: bool) -> Axis:
    """The fastest factor is what changes first, and it lasts until something else changes."""
    length, changes = len(is_real), np.diff(labels) != 0
    has_one_source = is_real[1:] & is_real[:-1] & ~changes[0]
    if not has_one_source.any():  # a new axis, as from stack
        return axis_of(UNIT if is_last else POSITION, length)
    # A repeat makes a new position, since only positions can be correlated.
    repeats = has_one_source & ~changes.any(0)
    changes = changes[1:] & has_one_source
    changes[ROLES.index(POSITION)] |= repeats
    first = changes[:, has_one_source.argmax()]
    size = 1 + int(np.append(changes[~first].any(0), True).argmax())
    if length % size:
        return axis_of(POSITION if repeats.any() else UNIT, length)
    slower = _factors_along(is_real[::size], labels[:, ::size], is_last)
    return (*slower, (ROLES[first.argmax()], size))
