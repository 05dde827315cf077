"""Tensors that share memory, and writes to it. None of this is needed to follow backpropagation.

A Tensor's `_version` is common to all tensors on one block of memory.

    versions.py     which views and which rules a write would reach
    snapshots.py    how such rules get to keep the old numbers
    layout.py       the order of the numbers in memory
    copies.py       copy.copy, copy.deepcopy and pickle

The writes themselves are ops: see ops/writes.py.
"""

from .versions import Version, count_write, keep_track, watch

__all__ = ["Version", "count_write", "keep_track", "watch"]
