"""PyTorch's trade of time for memory. For saving a run, see tinyres/checkpoint.py."""

from collections.abc import Callable
from typing import Any


def checkpoint(
    function: Callable[..., Any], *args: Any, use_reentrant: bool | None = None, **kwargs: Any
) -> Any:
    """PyTorch saves memory by running the function again during backward. Here it runs once."""
    return function(*args, **kwargs)
