"""Batches of sequences whose lengths differ."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ...core import Tensor, as_tensor
from ...ops.combine import stack
from ...ops.padding import pad

__all__ = ["PackedSequence", "pack_padded_sequence", "pack_sequence", "pad_packed_sequence"]
__all__ += ["pad_sequence"]


class PackedSequence(NamedTuple):
    """All first elements, then all second ones, and so on, with the longest sequence first."""

    data: Tensor
    batch_sizes: Tensor
    sorted_indices: Tensor | None = None
    unsorted_indices: Tensor | None = None


def pad_sequence(
    sequences: Sequence[Tensor], batch_first: bool = False, padding_value: float = 0.0
) -> Tensor:
    """Lengthen each to the longest, and stack them: (T, N, …)."""
    longest = max(len(each) for each in sequences)
    padded = [
        pad(each, (0, 0) * (each.ndim - 1) + (0, longest - len(each)), value=padding_value)
        for each in sequences
    ]
    return stack(padded, 0 if batch_first else 1)


def pack_padded_sequence(
    input: Tensor, lengths: Any, batch_first: bool = False, enforce_sorted: bool = True
) -> PackedSequence:
    """Leave out the padding of (T, N, …), so that a recurrent layer never sees it."""
    x = input.transpose(0, 1) if batch_first else input
    lengths = np.array([int(length) for length in lengths])
    if len(lengths) != x.shape[1] or lengths.min() < 1 or lengths.max() > len(x):
        raise ValueError(f"need {x.shape[1]} lengths from 1 to {len(x)}, not {lengths.tolist()}")
    if enforce_sorted and (np.diff(lengths) > 0).any():
        raise ValueError("the lengths must not increase: sort them, or pass enforce_sorted=False")
    order = np.argsort(-lengths, kind="stable")
    running = np.arange(lengths.max())[:, None] < lengths[order]  # (T, N)
    times, ranks = running.nonzero()
    orders = [] if enforce_sorted else [order, order.argsort()]
    indices = [as_tensor(each, device=x.device) for each in orders]
    return PackedSequence(x[times, order[ranks]], as_tensor(running.sum(1)), *indices)


def pack_sequence(sequences: Sequence[Tensor], enforce_sorted: bool = True) -> PackedSequence:
    lengths = [len(each) for each in sequences]
    return pack_padded_sequence(pad_sequence(sequences), lengths, enforce_sorted=enforce_sorted)


def pad_packed_sequence(
    sequence: PackedSequence, batch_first: bool = False, padding_value: float = 0.0
) -> tuple[Tensor, Tensor]:
    """The padded batch again, in its first order, and its lengths."""
    data, sizes = sequence.data, sequence.batch_sizes.tolist()
    running = np.arange(sizes[0]) < np.array(sizes)[:, None]  # (T, N)
    rows = np.where(running, running.cumsum().reshape(running.shape) - 1, len(data))
    if sequence.unsorted_indices is not None:
        rows = rows[:, sequence.unsorted_indices.tolist()]
    with_filler = pad(data, (0, 0) * (data.ndim - 1) + (0, 1), value=padding_value)
    return with_filler[rows.T if batch_first else rows], as_tensor((rows < len(data)).sum(0))
