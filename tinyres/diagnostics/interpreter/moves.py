"""Ops that only move numbers: reshape, permute, slice, pad, concatenate, repeat.

They share one rule. Give each entry of the inputs an id, run the op on those, and look where they
went. The same code lets units count as positions, or the reverse, when the next op asks for that.
"""

from collections.abc import Callable, Sequence
from functools import partial, reduce
from itertools import combinations, compress
from typing import Any

import numpy as np

from ..steps import Step
from ..theory import linear
from ..theory.moments import Rule, assume, moments_of
from .layout import POSITION, SAMPLE, Layout, layout_of
from .reruns import rerun
from .signals import RandomTensor, Signal, check_positions, distinct, fixed, known


def move(step: Step, values: Sequence[Any]) -> RandomTensor:
    """Known numbers, such as a class token, first count as zeros, and are added afterwards."""
    tensors = [x for x in values if isinstance(x, RandomTensor)]
    is_known = [isinstance(x, np.ndarray) for x in values]
    is_index = [n > 0 and not x.is_floating_point() for n, x in enumerate(step.inputs)]
    assume(len(tensors) + sum(is_known) == len(values) and all(compress(is_known, is_index)))

    def on_ids(*ids: np.ndarray) -> np.ndarray:
        rest = iter(ids)
        moved = [_as_padding(x) if isinstance(x, np.ndarray) else next(rest) for x in values]
        return rerun(step, moved)

    y = rearranged(tensors, on_ids)
    if not any(x.dtype.kind == "f" and x.any() for x in compress(values, is_known)):
        return y
    alone = [np.zeros(x.layout.shape) if isinstance(x, RandomTensor) else x for x in values]
    return combined(y, known(rerun(step, alone), y.layout, y.kinds), linear.add)


def _as_padding(values: np.ndarray) -> np.ndarray:
    return np.zeros(values.shape, int) if values.dtype.kind == "f" else values  # an index stays


def in_layout(x: RandomTensor, layout: Layout) -> RandomTensor:
    """The same numbers, broadcast, or with other roles for their axes."""
    if x.layout == layout:
        return x
    return rearranged([x], lambda ids: np.broadcast_to(ids, layout.shape), layout)


def rearranged(inputs: list[RandomTensor], how: Callable, layout: Any = None) -> RandomTensor:
    """how(*ids) makes the move. Unless the new layout is given, it is read off the result."""
    cells, samples, x = _Cells(inputs), inputs[0].layout.count(SAMPLE), inputs[0]
    count = len(cells.signal)
    # An id is sample·count + cell. Samples count from 1, so that a sum of ids passes for none.
    offsets = count * np.arange(1, samples + 1)[:, None, None]
    numbered = zip(inputs, cells.by_input, strict=True)
    ids = how(*(each.layout.laid_out(offsets + own) for each, own in numbered))
    sources = np.array([id(each.signals[0].unmixed) for each in inputs for _ in each.signals])

    def labels(line: np.ndarray) -> np.ndarray:
        sample, at = np.divmod(line, count)
        return np.array([sources[cells.signal[at]], sample, cells.position[at], cells.unit[at]])

    layout = layout or layout_of(ids, labels)
    check_positions(layout.count(POSITION))
    ids = layout.sorted_out(ids)
    picks = ids[0] % count  # the old cell at each new position and unit
    are_alike = len(ids) == samples and np.array_equal(ids, (offsets + picks) * (picks > 0))
    assume(are_alike, "an op cuts, joins or shuffles the samples, or treats each in its own way")
    if len(inputs) == 1 and np.array_equal(picks, cells.by_input[0]):
        return x._replace(layout=layout)

    origins = frozenset().union(*(each.origins for each in inputs))
    is_used = np.bincount(cells.unit[picks[picks > 0]], minlength=len(x.kinds)) > 0
    if len(inputs) == 1 and not is_used.all():  # other units have other weights, as q, k and v do
        origins = frozenset([(origins, is_used.tobytes())])
    firsts, kinds = distinct(cells.signal[picks])
    signals = [_kind(inputs, cells, picks[:, kinds == n]) for n in range(len(firsts))]
    if ((cells.unit[picks] != np.arange(len(kinds))) & (picks > 0)).any():
        # New Signals, or x + x.flip(1) would pass for a function of each unit alone.
        signals = [signal.then(linear.identity) for signal in signals]
    return RandomTensor(layout, signals, kinds, origins)


class _Cells:
    """A cell is one unit of an input at one position. Cell 0 is padding, and has -1 throughout."""

    def __init__(self, inputs: list[RandomTensor]) -> None:
        table, self.by_input, signals = np.full((3, 1), -1), [], 0
        for x in inputs:
            position, unit = np.indices((x.layout.count(POSITION), len(x.kinds)))
            self.by_input.append(table.shape[1] + position * len(x.kinds) + unit)  # their numbers
            own = np.reshape([signals + x.kinds[unit], position, unit], (3, -1))
            table, signals = np.hstack([table, own]), signals + len(x.signals)
        self.signal, self.position, self.unit = table  # signals are counted through all the inputs


def _kind(inputs: list[RandomTensor], cells: _Cells, picks: np.ndarray) -> Signal:
    """New units that read the same old signals: the sum of those, each with zeros around it."""
    signals = [signal for x in inputs for signal in x.signals]
    which, at, units = cells.signal[picks[:, 0]], cells.position[picks.T], cells.unit[picks[:, 0]]
    if not (used := sorted(set(which) - {-1})):
        return fixed(moments_of(np.zeros((1, len(picks), 1))))
    terms = [_picked(signals[n], np.where(which == n, at, -1), units) for n in used]
    are_dependent = any(a.origins & b.origins for a, b in combinations(inputs, 2))
    return reduce(partial(_joined, linear.add, are_dependent), terms)


def _picked(x: Signal, at: np.ndarray, units: np.ndarray) -> Signal:
    """at[u, p] is the old position that the new unit u has at p, and units[p] the old unit."""
    firsts, patterns = distinct(at.T)
    if len(firsts) > 1 or np.ptp(units[at[0] >= 0]):
        shares = np.bincount(patterns) / len(patterns)
        return x.then(partial(linear.regroup, at=at[firsts], shares=shares, units=units))
    old = np.arange(len(x.moments.m))
    return x if np.array_equal(at[0], old) else x.mixed((at[0, :, None] == old).astype(float))


def combined(a: RandomTensor, b: RandomTensor, rule: Rule) -> RandomTensor:
    """The sum or the product of two tensors with one layout, for each pair of kinds that meets."""
    pairs, kinds = paired([a, b])
    signals = [_joined(rule, bool(a.origins & b.origins), *pair) for pair in pairs]
    return RandomTensor(a.layout, signals, kinds, a.origins | b.origins)


def _joined(rule: Rule, are_dependent: bool, a: Signal, b: Signal) -> Signal:
    if not are_dependent:
        return a.then(rule, b)
    is_one_mix = rule is linear.add and a.unmixed is b.unmixed
    assume(is_one_mix, "two signals that meet come from the same weights, so are not independent")
    A, B = (np.eye(len(x.moments.m)) if x.mixing is None else x.mixing for x in (a, b))
    return a.unmixed.mixed(A + B)


def paired(tensors: Sequence[RandomTensor]) -> tuple[list[list[Signal]], np.ndarray]:
    """The sets of signals that meet in some unit, and for each unit which set that is."""
    firsts, kinds = distinct(np.array([x.kinds for x in tensors]))
    return [[x.signals[x.kinds[unit]] for x in tensors] for unit in firsts], kinds
