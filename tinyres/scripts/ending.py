"""Bring a script to its end: a loop that catches everything, and all that it has set going."""

import atexit
import multiprocessing
import sys
import threading
import weakref
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from types import FrameType
from typing import Any
from unittest.mock import patch

from ..diagnostics.watch.watcher import Stop, Watcher
from .guard import is_theirs, their_frames


class Stopper:
    """Inside `running`, a Stop that `except: continue` swallows comes back at their next line."""

    is_running = has_stopped = False

    @contextmanager
    def running(self) -> Iterator[None]:
        with ExitStack() as end, patch.object(Watcher, "stop", lambda _: self.insist(Stop())):
            end.callback(sys.settrace, sys.gettrace())
            end.enter_context(patch.object(self, "is_running", True))
            yield

    def insist(self, error: BaseException) -> BaseException:
        """Python drops an exception as the `except` block ends. That is when we break in."""
        if self.has_stopped:  # they have kept the one before, as in a list of errors
            self._break_in()
        self.has_stopped = True
        weakref.finalize(error, self._break_in)
        return error

    def _break_in(self) -> None:
        """As a debugger does."""
        if self.is_running and threading.current_thread() is threading.main_thread():
            for frame in their_frames():
                frame.f_trace = self._trace
            sys.settrace(lambda *_: None)

    def _trace(self, frame: FrameType, event: str, _: Any) -> None:
        if event == "line":
            self.has_stopped = False
            raise self.insist(Stop())


@contextmanager
def exiting() -> Iterator[None]:
    """The end of this block is the script's exit, so what it does then still meets the twin."""
    register, others = atexit.register, set(multiprocessing.active_children())

    def at_exit(function: Any, /, *args: Any, **options: Any) -> Any:
        keep = handlers.callback if is_theirs(sys._getframe(1)) else register
        return keep(function, *args, **options)

    # A thread takes this from the one that makes it. Python waits for no daemon when it exits.
    daemons = patch.object(threading.current_thread(), "_daemonic", True)
    with daemons, patch.object(atexit, "register", at_exit), ExitStack() as handlers:
        try:
            yield
        finally:
            for process in set(multiprocessing.active_children()) - others:
                if not process.daemon:  # Python would wait for it
                    process.terminate()
