"""A rule reads its op's inputs long after the op ran. A write in between must not go unnoticed."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any
from weakref import ref

import numpy as np

from ..backend import Array
from ..facts import Op
from ..hints import Node, Tensor
from . import layout


@dataclass(slots=True, eq=False)
class Version:
    """Stands for one block of memory. All tensors that view the block share it."""

    writes: int = 0
    last_update: int = -1  # `writes` after an optimizer's step. While they agree, it is trained
    is_writable: bool = True  # False for a copy that was asked for as a view
    readers: list[ref[Node]] | None = None  # the nodes whose rules need these numbers
    whole: Array = None  # all of the block, once there is a view of it
    unusual: layout.Block | None = None  # the same, if it lies in an unusual order


PRIVATE = Version()  # of the 2 in `x * 2`, which nobody could write to


def keep_track(op: Op, output: Tensor, inputs: Sequence[tuple[Tensor, Any]], is_view: bool) -> None:
    """Note where a new result lies, and which tensors the rules of its op will read."""
    if is_view:
        layout.share(output, inputs[0][0])
    elif type(output.array) is not np.ndarray or not output.array.flags.c_contiguous:
        layout.claim_usual_order(output, [x for x, _ in inputs] if op.is_elementwise else [])
    if (node := output._node) is None or not (op.reads or op.places_read):
        return
    # A factor's rule reads only the other factors.
    unread = node.parents[0] if op.is_product and len(node.parents) == 1 else node
    for place in op.places_read:
        x = inputs[place][0]
        if x._node is not unread and x._version is not PRIVATE:
            watch(node, x)
    if "output" in op.reads:
        node.output = output._alias(None)
        output._version.readers = layout.listed(node, output._version.readers)


def watch(node: Node, x: Tensor) -> None:
    """The node's rules read x."""
    node.watched += (ref(x),)
    x._version.readers = layout.listed(node, x._version.readers)


def take_readers(version: Version) -> list[Node]:
    """The readers whose backward is still to come. They are no longer listed afterwards."""
    readers, version.readers = version.readers, None
    return [node for node in layout.alive(readers) if node.rules]


def count_write(x: Tensor) -> None:
    """Call it after writing to x.array."""
    x._version.writes += 1
    if x._version.readers:
        for node in take_readers(x._version):
            node.is_stale = True
