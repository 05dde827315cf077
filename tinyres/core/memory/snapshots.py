"""Letting rules see a tensor as it was, after a recorded write has changed it.

In `x += F(x)`, F's rules need the old x. They hold the Tensor itself, which is about to get other
numbers and another place in the graph. So the old ones are put aside, and swapped back in for as
long as such a rule runs.
"""

import weakref
from typing import Any

from ..hints import Node, Tensor
from .versions import Version, take_readers


def spare_readers(version: Version, stays: bool = False) -> None:
    """Call it before writing to that memory, or leaving it. Each rule that reads it gets a copy."""
    copies: dict[Tensor, Tensor] = {}
    for node in take_readers(version):
        for x in _watched(node, version):
            if x not in copies:
                copies[x] = x._of(x.array.copy())._alias(x._node)
            _show(node, x, copies[x])
        # A user's own rule may hold the raw array, which no swap would reach.
        node.is_stale |= node.op.kind == "other" and not stays


def _watched(node: Node, version: Version) -> set[Tensor]:
    read = (node.output, *(each() for each in node.watched))
    return {x for x in read if x is not None and x._version is version}


def _show(node: Node, x: Tensor, old: Tensor) -> None:
    if x is node.output:
        node.output = old._alias(None)
    else:
        node.rules = [_as_it_was(rule, weakref.ref(x), old) for rule in node.rules]


def _as_it_was(rule: Any, tensor: weakref.ref[Tensor], old: Tensor) -> Any:
    def swapping(*args: Tensor) -> Any:
        if (x := tensor()) is None:  # then the rule never held it
            return rule(*args)
        _swap(x, old)
        try:
            return rule(*args)
        finally:
            for node in take_readers(x._version):  # what it recorded, for second derivatives
                _show(node, x, old)
            _swap(x, old)

    return swapping


def _swap(a: Tensor, b: Tensor) -> None:
    for name in ("__dict__", *a._FIELDS):
        mine, theirs = getattr(a, name), getattr(b, name)
        setattr(a, name, theirs)
        setattr(b, name, mine)
