"""Whether ops are recorded for backward, and who is watching them."""

import functools
import inspect
import threading
from collections.abc import Callable
from contextlib import ContextDecorator
from typing import Any

from .facts import Function


class _Mode(threading.local):
    """Each thread has its own, so evaluating in one does not disturb training in another."""

    def __init__(self) -> None:
        self.recording = [True]  # a stack; the top is in force
        self.observer: Callable[..., None] | None = None  # sees (op, output, inputs, settings)
        self.watcher: Callable[..., Any] | None = None  # makes the calls that are `watchable`


mode = _Mode()


def watchable(function: Function) -> Function:
    """While `diagnostics.watch` runs, it makes this call, and so sees before and after."""

    @functools.wraps(function)
    def call(*args: Any, **options: Any) -> Any:
        if mode.watcher is None:
            return function(*args, **options)
        return mode.watcher(function, *args, **options)

    return call  # type: ignore[return-value]


def is_grad_enabled() -> bool:
    """Whether ops are being recorded."""
    return mode.recording[-1]


class GradMode(ContextDecorator):
    """Turn recording on or off for a `with` block or a decorated function."""

    def __init__(self, enabled: bool) -> None:
        self.enabled = enabled

    def __enter__(self) -> None:
        mode.recording.append(self.enabled)

    def __exit__(self, *exception: object) -> None:
        mode.recording.pop()

    def __call__(self, function: Function) -> Function:
        if not inspect.isgeneratorfunction(function):
            return super().__call__(function)

        @functools.wraps(function)
        def steps(*args: Any, **options: Any) -> Any:
            """A generator's body runs in pieces, between which the caller's mode holds."""
            generator, own = function(*args, **options), [self.enabled]
            resume, sent = generator.send, None
            while True:
                callers, mode.recording = mode.recording, own
                try:
                    item = resume(sent)
                except StopIteration as end:
                    return end.value
                finally:
                    mode.recording = callers
                try:
                    resume, sent = generator.send, (yield item)
                except BaseException as error:  # from the caller's throw() or close()
                    resume, sent = generator.throw, error

        return steps  # type: ignore[return-value]


def no_grad(function: Any = None, /) -> Any:
    """Record nothing inside this block, or this function: for evaluation, and to update weights."""
    return GradMode(False) if function is None else GradMode(False)(function)


def enable_grad(function: Any = None, /) -> Any:
    """Record again, inside a `no_grad` block."""
    return GradMode(True) if function is None else GradMode(True)(function)
