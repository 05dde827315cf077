"""Normalization layers. They start with scale γ = 1 and shift β = 0; the maths is in ops/."""

from collections.abc import Sequence
from typing import Any

from ..core import Tensor, as_tensor, axes, check_axes, check_split, ones, zeros
from ..ops.normalize import batch_norm, group_norm, layer_norm
from .initializers import ones_, zeros_
from .layers import new_parameter
from .module import Module


class Norm(Module):
    def __init__(
        self, shape: Sequence[int], eps: float, affine: bool, bias: bool, placement: dict[str, Any]
    ) -> None:
        super().__init__()
        self.eps, self.affine = eps, affine
        self.weight: Any = new_parameter(*shape, **placement) if affine else None
        self.bias: Any = new_parameter(*shape, **placement) if affine and bias else None

    def reset_parameters(self) -> None:
        if self.weight is not None:
            ones_(self.weight)
        if self.bias is not None:
            zeros_(self.bias)


class RunningNorm(Norm):
    """A norm of channels that can keep running averages of their means and variances."""

    running_mean: Tensor | None
    running_var: Tensor | None
    num_batches_tracked: Tensor | None

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = True,
        track_running_stats: bool = True,
        *,
        bias: bool = True,
        **placement: Any,
    ) -> None:
        super().__init__((num_features,), eps, affine, bias, placement)
        self.num_features, self.momentum = num_features, momentum
        self.track_running_stats = tracks = track_running_stats
        count = as_tensor(0, device=placement.get("device"))
        self.register_buffer("running_mean", zeros(num_features, **placement) if tracks else None)
        self.register_buffer("running_var", ones(num_features, **placement) if tracks else None)
        self.register_buffer("num_batches_tracked", count if tracks else None)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        super().reset_parameters()
        self.reset_running_stats()

    def reset_running_stats(self) -> None:
        for name, start in ("running_mean", 0), ("running_var", 1), ("num_batches_tracked", 0):
            if self.track_running_stats:
                getattr(self, name).fill_(start)


class BatchNorm(RunningNorm):
    """Standardizes each channel over the batch, and keeps running averages for evaluation.

    With momentum=None those are plain averages over all batches so far.
    """

    _input_axes: str

    def forward(self, input: Tensor) -> Tensor:
        check_axes(type(self).__name__, input, self._input_axes)
        count = self.num_batches_tracked
        use_batch = self.training or (self.running_mean is None and self.running_var is None)
        momentum = 1 / (int(count or 0) + 1) if self.momentum is None else self.momentum
        frozen = self.training and not self.track_running_stats
        statistics = (None, None) if frozen else (self.running_mean, self.running_var)
        y = batch_norm(input, *statistics, self.weight, self.bias, use_batch, momentum, self.eps)
        if self.training and not frozen and count is not None:
            count.add_(1)
        return y


class BatchNorm1d(BatchNorm):
    """BatchNorm for (N, C) or (N, C, L)."""

    _input_axes = "batch, channels, [length]"


class BatchNorm2d(BatchNorm):
    """BatchNorm for images, (N, C, H, W)."""

    _input_axes = "batch, channels, height, width"


class LastAxesNorm(Norm):
    """A norm of each sample over its last axes, whose sizes are `normalized_shape`."""

    def __init__(
        self,
        normalized_shape: int | Sequence[int],
        eps: float = 1e-5,
        elementwise_affine: bool = True,
        bias: bool = True,
        **placement: Any,
    ) -> None:
        shape = axes.unpack((normalized_shape,))
        super().__init__(shape, eps, elementwise_affine, bias, placement)
        self.normalized_shape, self.elementwise_affine = shape, elementwise_affine
        self.reset_parameters()


class LayerNorm(LastAxesNorm):
    """Standardizes each sample over its last axes. It is the same in training and evaluation."""

    def forward(self, input: Tensor) -> Tensor:
        return layer_norm(input, self.normalized_shape, self.weight, self.bias, self.eps)


class GroupNorm(Norm):
    """Standardizes each sample over groups of channels. One group is LayerNorm for images."""

    def __init__(
        self,
        num_groups: int,
        num_channels: int,
        eps: float = 1e-5,
        affine: bool = True,
        *,
        bias: bool = True,
        **placement: Any,
    ) -> None:
        check_split(num_channels, "channels", num_groups)
        super().__init__((num_channels,), eps, affine, bias, placement)
        self.num_groups, self.num_channels = num_groups, num_channels
        self.reset_parameters()

    def forward(self, input: Tensor) -> Tensor:
        return group_norm(input, self.num_groups, self.weight, self.bias, self.eps)
