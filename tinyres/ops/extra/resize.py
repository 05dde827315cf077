"""Changing an image's size, by interpolating or by trading channels for pixels."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ...core import Tensor, as_tensor
from ...core.axes import along
from ...kernels.windows import Ints
from .rows import adaptive_avg_pool1d

# The numbers of axes, after (N, C), that each mode resizes.
_SMOOTH = {"linear": (1,), "bilinear": (2,), "bicubic": (2,), "trilinear": (3,)}
_MODES = {"nearest": (1, 2, 3), "nearest-exact": (1, 2, 3), "area": (1, 2, 3)} | _SMOOTH


def interpolate(
    input: Tensor,
    size: Ints | None = None,
    scale_factor: float | Sequence[float] | None = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
    recompute_scale_factor: bool | None = None,
    antialias: bool = False,
) -> Tensor:
    """Resize (N, C, …), one axis at a time: the way back up from pooling."""
    if input.ndim - 2 not in _MODES.get(mode, ()):
        raise ValueError(
            f"interpolate has no mode {mode!r} for shape {input.shape}: (N, C, H, W) images take "
            "nearest, nearest-exact, area, bilinear or bicubic"
        )
    if (size is None) == (scale_factor is None):
        raise ValueError("interpolate needs either size or scale_factor")
    if align_corners is not None and mode not in _SMOOTH:
        raise ValueError(f"align_corners has no meaning for mode={mode!r}")
    if antialias:
        raise ValueError("interpolate has no antialias: to shrink smoothly, use mode='area'")
    factors, sizes = _per_axis(scale_factor, input), _per_axis(size, input)
    if size is None:
        sizes = [int(old * factor) for old, factor in zip(input.shape[2:], factors, strict=True)]
    if min(sizes) < 1:
        raise ValueError(f"cannot resize shape {input.shape} to {sizes}")

    for axis, (new, factor) in enumerate(zip(sizes, factors, strict=True), start=2):
        old = input.shape[axis]
        stays = new == old and "linear" in mode  # PyTorch then copies, whatever the factor
        step = old / new if factor is None or recompute_scale_factor or stays else 1 / factor
        if mode in _SMOOTH:
            centres = (np.arange(new) + 0.5) * step - 0.5
            places = np.linspace(0, old - 1, new) if align_corners else centres
            input = _blend(input, axis, places, is_cubic=mode == "bicubic")
        elif mode == "area":
            rows = input.transpose(axis, -1)
            means = adaptive_avg_pool1d(rows.flatten(0, -2), new)
            input = means.reshape(*rows.shape[:-1], new).transpose(axis, -1).contiguous()
        else:
            input = _nearest(input, axis, int(new), step, is_exact=mode == "nearest-exact")
    return input


def _per_axis(setting: Any, x: Tensor) -> list[Any]:
    listed = list(setting) if isinstance(setting, Sequence) else [setting] * (x.ndim - 2)
    if len(listed) != x.ndim - 2:
        raise ValueError(f"shape {x.shape} has {x.ndim - 2} axes to resize, and got {setting}")
    return listed


def _nearest(x: Tensor, axis: int, new: int, step: float, is_exact: bool) -> Tensor:
    """It uses PyTorch's arithmetic, so that a pixel between two falls the same way."""
    old = x.shape[axis]
    if new in (old, 2 * old) and x.ndim == 4 and not is_exact:
        step = old / new
    places = (np.arange(new, dtype="float32") + 0.5 * is_exact) * step
    sources = np.minimum(places.astype(int), old - 1)
    if not np.array_equal(sources, np.arange(old).repeat(new // old)):
        return x[along(axis, sources)]
    # Plain repetition. Its gradient is a sum, which is faster than an index's scatter.
    repeated = x.unsqueeze(axis + 1).expand(*x.shape[: axis + 1], new // old, *x.shape[axis + 1 :])
    return repeated.clone().flatten(axis, axis + 1)


def _blend(x: Tensor, axis: int, places: np.ndarray, is_cubic: bool) -> Tensor:
    """Each new pixel is a weighted sum of the two, or four, old ones around its place."""
    if not x.is_floating_point():
        raise TypeError(f"only floats can be blended, not {x.dtype} values: use .float()")
    terms = []
    for offset in (-1, 0, 1, 2) if is_cubic else (0, 1):
        sources = np.floor(places).astype(int) + offset
        distance = abs(places - sources).reshape(-1, *[1] * (x.ndim - 1 - axis))
        weights = _cubic(distance) if is_cubic else 1 - distance
        terms.append(x[along(axis, sources.clip(0, x.shape[axis] - 1))] * as_tensor(weights).to(x))
    return sum(terms[1:], terms[0])


def _cubic(distance: np.ndarray, a: float = -0.75) -> np.ndarray:
    """Keys's kernel: 1 at distance 0, and 0 at 1 and at 2."""
    near = (a + 2) * distance**3 - (a + 3) * distance**2 + 1
    return np.where(distance <= 1, near, a * (distance - 1) * (distance - 2) ** 2)


def pixel_shuffle(input: Tensor, upscale_factor: int) -> Tensor:
    """(…, C·r², H, W) → (…, C, H·r, W·r)"""
    r = upscale_factor
    if input.ndim < 3 or r < 1 or input.shape[-3] % r**2:
        raise ValueError(f"the channels of shape {input.shape} do not fill {r}×{r} squares")
    *batch, channels, height, width = input.shape
    squares = input.reshape(-1 if input.numel() else 0, r, r, height, width)
    pixels = squares.permute(0, 3, 1, 4, 2).clone()
    return pixels.reshape(*batch, channels // r**2, height * r, width * r)


def pixel_unshuffle(input: Tensor, downscale_factor: int) -> Tensor:
    """(…, C, H·r, W·r) → (…, C·r², H, W)"""
    r = downscale_factor
    if input.ndim < 3 or r < 1 or input.shape[-2] % r or input.shape[-1] % r:
        raise ValueError(f"images of shape {input.shape} do not split into {r}×{r} squares")
    *batch, channels, height, width = input.shape
    squares = input.reshape(-1 if input.numel() else 0, height // r, r, width // r, r)
    pixels = squares.permute(0, 2, 4, 1, 3).clone()
    return pixels.reshape(*batch, channels * r**2, height // r, width // r)
