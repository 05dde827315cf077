"""The rarer layers without weights: a table of each one's function, settings and defaults."""

from collections.abc import Callable, Sequence
from typing import Any

from ...core import Tensor, check_range
from ...kernels.windows import Ints
from .. import functional as F
from ..losses import Loss
from ..module import Module
from .settings import REQUIRED, take_settings


class Stateless(Module):
    """`class GLU(Stateless, of=glu, dim=-1)` is built as GLU(dim=-1), and calls glu(x, dim=dim)."""

    _function: Callable[..., Any]
    _settings: tuple[str, ...]

    def __init_subclass__(cls, of: Any = None, by_name: str = "", **defaults: Any) -> None:
        if of is not None:
            cls._function, cls._settings = staticmethod(of), tuple(defaults)
            cls.__doc__ = of.__doc__
            take_settings(cls, defaults, by_name)

    def __init__(self, *args: Any, **settings: Any) -> None:
        super().__init__(*args)
        if settings.get("stride", 1) is None:  # a pool's windows then lie side by side
            settings["stride"] = settings["kernel_size"]
        vars(self).update(settings)

    def forward(self, *inputs: Any, **named: Any) -> Any:
        return self._function(*inputs, **named, **{k: getattr(self, k) for k in self._settings})


class _Dropout(Stateless):
    def __init__(self, *args: Any, **settings: Any) -> None:
        super().__init__(*args, **settings)
        check_range("the dropout probability", settings["p"], 0, 1)

    def forward(self, input: Tensor) -> Tensor:
        return super().forward(input, training=self.training)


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
        return F.pad(input, self.padding, self._mode, self.value)


class _ConstantPad(_Pad):
    def __init__(self, padding: Ints, value: float) -> None:
        super().__init__(padding)
        self.value = value


def _unflatten(input: Tensor, dim: int, unflattened_size: Sequence[int]) -> Tensor:
    return input.unflatten(dim, unflattened_size)


def _bilinear(input: Tensor, size: Ints | None = None, scale_factor: Any = None) -> Tensor:
    return F.interpolate(input, size, scale_factor, "bilinear", align_corners=True)


_POOL = {"kernel_size": REQUIRED, "stride": None, "padding": 0}
_WINDOW = {"kernel_size": REQUIRED, "dilation": 1, "padding": 0, "stride": 1}
_ADAPTIVE = {"output_size": REQUIRED, "return_indices": False}
_RESIZE = {"size": None, "scale_factor": None}


# fmt: off
class CELU(Stateless, of=F.celu, alpha=1.0, inplace=False): ...
class GLU(Stateless, of=F.glu, dim=-1): ...
class Hardsigmoid(Stateless, of=F.hardsigmoid, inplace=False): ...
class Hardswish(Stateless, of=F.hardswish, inplace=False): ...
class Hardtanh(Stateless, of=F.hardtanh, min_val=-1.0, max_val=1.0, inplace=False): ...
class LogSigmoid(Stateless, of=F.logsigmoid): ...
class Mish(Stateless, of=F.mish, inplace=False): ...
class ReLU6(Stateless, of=F.relu6, inplace=False): ...
class SELU(Stateless, of=F.selu, inplace=False): ...
class Softsign(Stateless, of=F.softsign): ...

class Dropout1d(_Dropout, of=F.dropout1d, p=0.5, inplace=False): ...
class Dropout2d(_Dropout, of=F.dropout2d, p=0.5, inplace=False): ...
class LocalResponseNorm(Stateless, of=F.local_response_norm,
                        size=REQUIRED, alpha=1e-4, beta=0.75, k=1.0): ...

class AdaptiveAvgPool1d(Stateless, of=F.adaptive_avg_pool1d, output_size=REQUIRED): ...
class AdaptiveMaxPool1d(Stateless, of=F.adaptive_max_pool1d, **_ADAPTIVE): ...
class AdaptiveMaxPool2d(Stateless, of=F.adaptive_max_pool2d, **_ADAPTIVE): ...
class AvgPool1d(Stateless, of=F.avg_pool1d, **_POOL, ceil_mode=False, count_include_pad=True): ...
class MaxPool1d(Stateless, of=F.max_pool1d,
                **_POOL, dilation=1, return_indices=False, ceil_mode=False): ...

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

class Fold(Stateless, of=F.fold, output_size=REQUIRED, **_WINDOW): ...
class PixelShuffle(Stateless, of=F.pixel_shuffle, upscale_factor=REQUIRED): ...
class PixelUnshuffle(Stateless, of=F.pixel_unshuffle, downscale_factor=REQUIRED): ...
class Unflatten(Stateless, of=_unflatten, dim=REQUIRED, unflattened_size=REQUIRED): ...
class Unfold(Stateless, of=F.unfold, **_WINDOW): ...
class Upsample(Stateless, of=F.interpolate,
               **_RESIZE, mode="nearest", align_corners=None, recompute_scale_factor=None): ...
class UpsamplingBilinear2d(Stateless, of=_bilinear, **_RESIZE): ...
class UpsamplingNearest2d(Stateless, of=F.interpolate, **_RESIZE): ...

class HuberLoss(Stateless, Loss, of=F.huber_loss, reduction="mean", delta=1.0): ...
class KLDivLoss(Stateless, Loss, of=F.kl_div,
                reduction="mean", log_target=False, by_name="reduction log_target"): ...
class L1Loss(Stateless, Loss, of=F.l1_loss, reduction="mean", by_name="reduction"): ...
class SmoothL1Loss(Stateless, Loss, of=F.smooth_l1_loss,
                   reduction="mean", beta=1.0, by_name="reduction beta"): ...

class CosineSimilarity(Stateless, of=F.cosine_similarity, dim=1, eps=1e-8): ...
class PairwiseDistance(Stateless, of=F.pairwise_distance, p=2.0, eps=1e-6, keepdim=False): ...
# fmt: on


class MaxUnpool2d(Stateless, of=F.max_unpool2d, **_POOL):
    def forward(self, input: Tensor, indices: Tensor, output_size: Any = None) -> Tensor:
        return super().forward(input, indices, output_size=output_size)
