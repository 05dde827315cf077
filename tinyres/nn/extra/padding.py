"""Layers that add a border."""

from collections.abc import Sequence

from ...core.tensor import Tensor
from ...kernels.windows import Ints
from ...ops.padding import pad
from ..module import Module


class _Pad(Module):
    """`padding` is one number for all sides, or (left, right) and then (top, bottom)."""

    _sides: int
    _mode = "constant"
    value = 0.0

    def __init_subclass__(cls, sides: int = 0, mode: str = "") -> None:
        if sides:
            cls._sides, cls._mode = sides, mode

    def __init__(self, padding: Ints) -> None:
        super().__init__()
        self.padding = tuple(padding) if isinstance(padding, Sequence) else (padding,) * self._sides

    def forward(self, input: Tensor) -> Tensor:
        return pad(input, self.padding, self._mode, self.value)


class _ConstantPad(_Pad):
    def __init__(self, padding: Ints, value: float) -> None:
        super().__init__(padding)
        self.value = value


# fmt: off
class CircularPad1d(_Pad, sides=2, mode="circular"): ...
class CircularPad2d(_Pad, sides=4, mode="circular"): ...
class ConstantPad1d(_ConstantPad, sides=2, mode="constant"): ...
class ConstantPad2d(_ConstantPad, sides=4, mode="constant"): ...
class ReflectionPad1d(_Pad, sides=2, mode="reflect"): ...
class ReflectionPad2d(_Pad, sides=4, mode="reflect"): ...
class ReplicationPad1d(_Pad, sides=2, mode="replicate"): ...
class ReplicationPad2d(_Pad, sides=4, mode="replicate"): ...
class ZeroPad1d(_Pad, sides=2, mode="constant"): ...
class ZeroPad2d(_Pad, sides=4, mode="constant"): ...
# fmt: on
