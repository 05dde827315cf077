"""Parameter: a tensor that a module trains."""

from typing import Any

from ..core import Tensor
from ..core.memory.layout import take_over


class Parameter(Tensor):
    """A tensor that a module trains."""

    def __init__(self, data: Tensor, requires_grad: bool = True) -> None:
        if not isinstance(data, Tensor):
            raise TypeError(f"Parameter takes a Tensor, not {type(data).__name__}: use tensor()")
        take_over(self, data)
        self._node = self._grad = None
        self.requires_grad = requires_grad

    def __getstate__(self) -> tuple[Any, ...]:
        """A copy of a model, such as a teacher or a running average, starts without gradients."""
        array, requires_grad, _, attributes = super().__getstate__()
        return array, requires_grad, None, attributes
