"""A hook is a function that a module or a tensor calls on a user's behalf."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

Hooks = dict["HookHandle", Callable[..., Any]]


class HookHandle(AbstractContextManager["HookHandle"]):
    """Takes its hook off again with `remove()`, or at the end of a `with` block."""

    def __init__(self, hooks: Hooks, hook: Callable[..., Any]) -> None:
        self._hooks = hooks
        hooks[self] = hook

    def remove(self) -> None:
        self._hooks.pop(self, None)

    def __exit__(self, *exception: object) -> None:
        self.remove()


def run_hooks(hooks: Hooks, value: Any, *context: Any) -> Any:
    """Show the value to each hook, which may return another in its place."""
    for hook in list(hooks.values()):
        if (replaced := hook(*context, value)) is not None:
            value = replaced
    return value
