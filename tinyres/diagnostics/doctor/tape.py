"""Which call made each tensor of a running script, and on which of its lines.

A call is an op, or an outermost module with all that it does inside. The tape keeps no list: each
value points back to those that it was made from, so it is forgotten when the script forgets it.
"""

import itertools
import os
import sys
import weakref
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from operator import attrgetter
from pathlib import Path
from types import FrameType
from typing import Any

from ... import nn
from ...core import Tensor, constant, is_grad_enabled
from ..running import map_tensors, tensors_in

FOLDERS = Path(__file__).parents[2], Path(os.__file__).parent  # tinyres's, and Python's own
LIBRARIES = *(f"{folder}{os.sep}" for folder in FOLDERS), "<frozen"
MEMORY = 2  # backward passes that a value outlives: a GAN's fakes are used after its critic's two


@dataclass(eq=False, slots=True)
class Call:
    """In `arguments`, a tensor that the tape saw being made is a Value."""

    function: Any  # an op or a module
    arguments: Any
    settings: dict[str, Any]  # for a module, its keywords
    inputs: list[Any]  # the tensors and Values among both
    line: str
    module: nn.Module | None  # the innermost that was running
    order: int = field(default_factory=itertools.count().__next__)

    @property
    def is_module(self) -> bool:
        return isinstance(self.function, nn.Module)


@dataclass(unsafe_hash=True, slots=True)
class Value:
    """One of the tensors that a call returned."""

    call: Call
    position: int
    op: Call = field(compare=False)  # that call or, if it is a module's, the op inside that made it
    tensor: Tensor = field(compare=False)  # its numbers, without the graph
    requires_grad: bool = field(compare=False)
    since: int = field(compare=False)  # the backward pass that its history goes back to


class Tape:
    def __init__(self) -> None:
        self.running: list[nn.Module] = []
        self.passes = 0
        self.latest: Value | None = None  # of those that have a gradient
        self._made: dict[int, tuple[Value, weakref.ref[Tensor]]] = {}  # by id: == compares numbers

    def find(self, tensor: Tensor) -> Any:
        """Its Value, or the tensor itself if it is a weight or came from outside."""
        value, _ = self._made.get(id(tensor), (None, None))
        return value if value and value.requires_grad == tensor.requires_grad else tensor

    def note_op(self, op: Any, output: Tensor, inputs: list[Tensor], settings: Any) -> None:
        if is_grad_enabled():  # an evaluation would only fill the memory
            values = [self.find(x) for x in inputs]
            module = self.running[-1] if self.running else None
            call = Call(op, values, settings, values, their_line(), module)
            self._note(output, call, 0, op=call)

    def call(self, run: Any, *args: Any, **options: Any) -> Any:
        """Make a call that the engine hands over, and note it if it is a module's."""
        if not (args and isinstance(module := args[0], nn.Module)):
            return run(*args, **options)
        call: Any = None
        if not self.running and is_grad_enabled():
            given = map_tensors((args[1:], options), self.find)
            call = Call(module, given[0], given[1], parts(given), their_line(), None)
        self.running.append(module)
        try:
            output = run(*args, **options)
        finally:
            self.running.pop()
        for position, tensor in enumerate(parts(output) if call else ()):
            if isinstance(inside := self.find(tensor), Value):  # not a weight that it only hands on
                self._note(tensor, call, position, inside.op)
        return output

    def forget(self) -> None:
        """After a backward pass. A running total would otherwise keep every pass alive."""
        self.passes += 1
        for key, (value, _) in list(self._made.items()):
            if value.since < self.passes - MEMORY:
                self._made.pop(key, None)

    def _note(self, tensor: Tensor, call: Call, position: int, op: Call) -> None:
        since = min((x.since for x in call.inputs if isinstance(x, Value)), default=self.passes)
        value = Value(call, position, op, constant(tensor.array), tensor.requires_grad, since)
        key, self.latest = id(tensor), value if value.requires_grad else self.latest
        self._made[key] = value, weakref.ref(tensor, lambda _: self._made.pop(key, None))


def history(ends: Iterable[Any], follow: Any, call_of: Any = attrgetter("call")) -> list[Call]:
    """The calls behind those values, in the order in which they ran, as far as `follow` says."""
    calls, waiting = set(), list(ends)
    while waiting:
        x = waiting.pop()
        if isinstance(x, Value) and (call := call_of(x)) not in calls and follow(x):
            calls.add(call)
            waiting += call.inputs
    return sorted(calls, key=attrgetter("order"))


def numbers(x: Any) -> Tensor:
    return x.tensor if isinstance(x, Value) else x


def parts(data: Any) -> list[Any]:
    return tensors_in(data, Tensor | Value)


def their_line() -> str:
    frame = next(their_frames(), None)
    return f"{os.path.basename(frame.f_code.co_filename)}, line {frame.f_lineno}" if frame else ""


def their_frames() -> Iterator[FrameType]:
    """The running functions that are neither tinyres's nor Python's own, the innermost first."""
    frame: Any = sys._getframe()
    while frame := frame.f_back:
        if not frame.f_code.co_filename.startswith(LIBRARIES):
            yield frame
