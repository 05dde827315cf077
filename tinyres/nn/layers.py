"""Layers with weight matrices. Each holds the weights and leaves the maths to its op in ops/."""

from collections.abc import Callable
from typing import Any

from ..core import Shape, Tensor, check_choice, check_range, check_sizes, check_split, empty
from ..kernels.windows import Ints, per_axis
from ..ops.conv import same_padding
from . import functional as F
from .initializers import layer_default_, normal_
from .module import Module, Parameter


def new_parameter(*shape: int, device: str | None = None, dtype: Any = None) -> Parameter:
    """Zeros for an initializer to fill. A layer passes on its `device=` and `dtype=`: placement."""
    return Parameter(empty(shape, device=device, dtype=dtype))


class Linear(Module):
    """y = x·Wᵀ + b: (…, in_features) → (…, out_features)."""

    def __init__(
        self, in_features: int, out_features: int, bias: bool = True, **placement: Any
    ) -> None:
        super().__init__()
        check_sizes(in_features=in_features, out_features=out_features)
        self.in_features, self.out_features = in_features, out_features
        self.weight = new_parameter(out_features, in_features, **placement)
        self.bias: Any = new_parameter(out_features, **placement) if bias else None
        self.reset_parameters()

    def reset_parameters(self) -> None:
        layer_default_(self.weight, self.bias)

    def forward(self, input: Tensor) -> Tensor:
        return F.linear(input, self.weight, self.bias)


class Conv(Module):
    """What convolutions over any number of axes share. Each size is kept as one number per axis."""

    _ndim: int
    _convolve: Callable[..., Tensor]

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Ints,
        stride: Ints = 1,
        padding: Ints | str = 0,
        dilation: Ints = 1,
        groups: int = 1,
        bias: bool = True,
        padding_mode: str = "zeros",
        **placement: Any,
    ) -> None:
        super().__init__()
        check_sizes(in_channels=in_channels, out_channels=out_channels, groups=groups)
        check_split(in_channels, "input channels", groups)
        check_split(out_channels, "output channels", groups)
        check_choice("padding_mode", padding_mode, ("zeros", "reflect", "replicate", "circular"))
        self.in_channels, self.out_channels = in_channels, out_channels
        self.kernel_size: Any = per_axis("kernel_size", kernel_size, self._ndim)
        self.stride: Any = per_axis("stride", stride, self._ndim)
        is_named = padding in ("same", "valid")
        self.padding: Any = padding if is_named else per_axis("padding", padding, self._ndim, 0)
        self.dilation: Any = per_axis("dilation", dilation, self._ndim)
        self.groups, self.padding_mode = groups, padding_mode
        self.weight = new_parameter(*self._weight_shape(), **placement)
        self.bias: Any = new_parameter(out_channels, **placement) if bias else None
        self.reset_parameters()

    def _weight_shape(self) -> Shape:
        return self.out_channels, self.in_channels // self.groups, *self.kernel_size

    def reset_parameters(self) -> None:
        layer_default_(self.weight, self.bias)

    def forward(self, input: Tensor) -> Tensor:
        return self._conv_forward(input, self.weight, self.bias)

    def _conv_forward(self, input: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        padding = self.padding
        if self.padding_mode != "zeros":
            input, padding = F.pad(input, self._border(), self.padding_mode), 0
        return self._convolve(input, weight, bias, self.stride, padding, self.dilation, self.groups)

    def _border(self) -> list[int]:
        """The padding, as `pad` takes it."""
        if self.padding == "same":
            totals = same_padding(self.kernel_size, self.stride, self.dilation)
        else:
            totals = [] if self.padding == "valid" else [2 * each for each in self.padding]
        return [side for total in reversed(totals) for side in (total // 2, total - total // 2)]


class Conv2d(Conv):
    """(N, in_channels, H, W) → (N, out_channels, rows, columns)."""

    _ndim, _convolve = 2, staticmethod(F.conv2d)


class Embedding(Module):
    """A learned vector for each token: integers (…) → (…, embedding_dim)."""

    def __init__(
        self,
        num_embeddings: int,
        embedding_dim: int,
        padding_idx: int | None = None,
        max_norm: float | None = None,
        norm_type: float = 2.0,
        scale_grad_by_freq: bool = False,
        sparse: bool = False,
        **placement: Any,
    ) -> None:
        super().__init__()
        check_sizes(num_embeddings=num_embeddings, embedding_dim=embedding_dim)
        self.num_embeddings, self.embedding_dim = num_embeddings, embedding_dim
        check_range("padding_idx", padding_idx or 0, -num_embeddings, num_embeddings - 1)
        self.padding_idx = None if padding_idx is None else padding_idx % num_embeddings
        self.max_norm, self.norm_type = max_norm, norm_type
        self.scale_grad_by_freq, self.sparse = scale_grad_by_freq, sparse
        self.weight = new_parameter(num_embeddings, embedding_dim, **placement)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        normal_(self.weight)  # a lookup has fan_in 1
        if self.padding_idx is not None:
            self.weight.data[self.padding_idx] = 0

    def forward(self, input: Tensor) -> Tensor:
        rare = self.max_norm, self.norm_type, self.scale_grad_by_freq, self.sparse
        return F.embedding(input, self.weight, self.padding_idx, *rare)
