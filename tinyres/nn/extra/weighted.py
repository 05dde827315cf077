"""More convolutions and norms, and PReLU."""

from typing import Any

from ...core import Shape, Tensor, check_axes, check_sizes
from ...kernels.windows import Ints, per_axis
from .. import functional as F
from ..initializers import constant_
from ..layers import Conv, new_parameter
from ..module import Module
from ..norms import LastAxesNorm, RunningNorm


class Conv1d(Conv):
    """(N, in_channels, L) → (N, out_channels, positions)."""

    _ndim, _convolve = 1, staticmethod(F.conv1d)


class _ConvTranspose(Conv):
    """Convolution run backwards: with a stride, the output is larger than the input.

    The weight is (in_channels, out_channels/groups, …), so what PyTorch's initializers take for its
    fan-in is really its fan-out.
    """

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Ints,
        stride: Ints = 1,
        padding: Ints = 0,
        output_padding: Ints = 0,
        groups: int = 1,
        bias: bool = True,
        dilation: Ints = 1,
        padding_mode: str = "zeros",
        **placement: Any,
    ) -> None:
        if padding_mode != "zeros" or isinstance(padding, str):
            raise ValueError("a transposed convolution's padding is a number of pixels to crop")
        sizes = in_channels, out_channels, kernel_size
        super().__init__(*sizes, stride, padding, dilation, groups, bias, **placement)
        self.output_padding = per_axis("output_padding", output_padding, self._ndim, least=0)

    def _weight_shape(self) -> Shape:
        return self.in_channels, self.out_channels // self.groups, *self.kernel_size

    def forward(self, input: Tensor) -> Tensor:
        settings = self.stride, self.padding, self.output_padding, self.groups, self.dilation
        return self._convolve(input, self.weight, self.bias, *settings)


class ConvTranspose1d(_ConvTranspose):
    _ndim, _convolve = 1, staticmethod(F.conv_transpose1d)


class ConvTranspose2d(_ConvTranspose):
    _ndim, _convolve = 2, staticmethod(F.conv_transpose2d)


class InstanceNorm(RunningNorm):
    """Standardizes each channel of each sample by itself.

    The arguments are BatchNorm's, but affine and track_running_stats are False unless they are
    given, by name.
    """

    _ndim: int

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **{"affine": False, "track_running_stats": False} | options)

    def forward(self, input: Tensor) -> Tensor:
        pixels = "length" if self._ndim == 1 else "height, width"
        check_axes(type(self).__name__, input, f"[batch], channels, {pixels}")
        is_single = input.ndim - self._ndim == 1
        tensors = self.running_mean, self.running_var, self.weight, self.bias
        settings = self.training or not self.track_running_stats, self.momentum or 0.0, self.eps
        y = F.instance_norm(input.unsqueeze(0) if is_single else input, *tensors, *settings)
        return y.squeeze(0) if is_single else y


class InstanceNorm1d(InstanceNorm):
    _ndim = 1


class InstanceNorm2d(InstanceNorm):
    _ndim = 2


class RMSNorm(LastAxesNorm):
    """Scales each sample to an RMS of 1 over its last axes. It has no shift."""

    def __init__(
        self,
        normalized_shape: Ints,
        eps: Any = None,
        elementwise_affine: bool = True,
        **placement: Any,
    ) -> None:
        super().__init__(normalized_shape, eps, elementwise_affine, False, **placement)

    def forward(self, x: Tensor) -> Tensor:
        return F.rms_norm(x, self.normalized_shape, self.weight, self.eps)


class PReLU(Module):
    """A leaky ReLU whose slope is learned: one in all, or one for each channel."""

    def __init__(self, num_parameters: int = 1, init: float = 0.25, **placement: Any) -> None:
        super().__init__()
        check_sizes(num_parameters=num_parameters)
        self.num_parameters, self.init = num_parameters, init
        self.weight = new_parameter(num_parameters, **placement)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        constant_(self.weight, self.init)

    def forward(self, input: Tensor) -> Tensor:
        return F.prelu(input, self.weight)
