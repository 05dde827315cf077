"""Who is affected by a write: the views of that memory, and the rules that are still to read it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple
from weakref import ref

import numpy as np

from ...kernels.arrays import Array, Shape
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
    strides: Shape = ()  # that the block claims, if it lies in an unusual order: see layout.py
    tensors: Any = None  # then also its tensors, by their ids


PRIVATE = Version()  # of the 2 in `x * 2`, which nobody could write to


class Source(NamedTuple):
    """How a view was taken. With it, gradients can follow a write to the view or to its source."""

    tensor: Tensor
    function: Callable[..., Tensor]
    rule: Callable[..., Tensor]
    settings: dict[str, Any]


def keep_track(op: Op, output: Tensor, inputs: Sequence[tuple[Tensor, Any]], is_view: bool) -> None:
    """Note where a new result lies, and which tensors the rules of its op will read."""
    if is_view:
        version = output._version = inputs[0][0]._version
        version.whole = inputs[0][0].array if version.whole is None else version.whole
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
        output._version.readers = listed(node, output._version.readers)


def watch(node: Node, x: Tensor) -> None:
    """The node's rules read x."""
    node.watched += (ref(x),)
    x._version.readers = listed(node, x._version.readers)


def take_readers(version: Version) -> list[Node]:
    """The readers whose backward is still to come. They are no longer listed afterwards."""
    readers, version.readers = version.readers, None
    return [node for node in alive(readers) if node.rules]


def count_write(x: Tensor) -> None:
    """Call it after writing to x.array."""
    x._version.writes += 1
    if x._version.readers:
        for node in take_readers(x._version):
            node.is_stale = True


def note_view(view: Tensor, source: Source) -> None:
    view._source, source.tensor._views = source, listed(view, source.tensor._views)


def views_of(x: Tensor) -> list[Any]:
    """Those that were taken from x itself, and still lie in its memory."""
    views = [view for view in alive(x._views) if view._version is x._version]
    return [view for view in views if view._source and view._source.tensor is x]


def listed(item: Any, items: list[Any] | None) -> list[Any]:
    """The list with one more item, which it does not keep alive."""
    items = [] if items is None else items
    items.append(ref(item))
    if len(items) > 32 and len(items).bit_count() == 1:  # now and then, drop the dead
        items[:] = [each for each in items if each() is not None]
    return items


def alive(items: list[Any] | None) -> list[Any]:
    """What is left of such a list, each item once."""
    return list({item: None for each in items or () if (item := each()) is not None})
