"""A sequence, (N, C, L), is an image with one row. So each 1-d op is the 2-d one."""

import inspect
from collections.abc import Callable
from typing import Any

from ...core import check_axes
from ...kernels.windows import per_axis
from ..conv import conv2d
from ..pool import adaptive_avg_pool2d, avg_pool2d, max_pool2d
from .windows import adaptive_max_pool2d, conv_transpose2d

# For each setting that has a value per axis: the one that leaves the single row alone.
_IDLE = {"kernel_size": 1, "stride": 1, "dilation": 1, "output_size": 1}
_IDLE |= {"padding": 0, "output_padding": 0}


def _in_one_row(function: Callable[..., Any]) -> Callable[..., Any]:
    signature, name = inspect.signature(function), function.__name__.replace("2d", "1d")

    def call(*args: Any, **named: Any) -> Any:
        given: Any = signature.bind(*args, **named).arguments
        x, weight = given["input"], given.get("weight")
        check_axes(name, x, "[batch], channels, length")  # the 2-d op would speak of a height
        if name == "conv1d" and x.shape[-2] != weight.shape[1] * given.get("groups", 1):
            raise ValueError(
                f"conv1d with a weight of shape {weight.shape} does not take shape {x.shape}: it "
                "expects (batch, in_channels, length), so move the channels with .transpose(1, 2)"
            )
        for key, value in given.items():
            if key in ("input", "weight"):
                given[key] = value.unsqueeze(-2)
            elif key in _IDLE and not (isinstance(value, str) or value in (None, (), [])):
                given[key] = _IDLE[key], *per_axis(key, value, 1, least=_IDLE[key])
        y = function(**given)
        return tuple(part.squeeze(-2) for part in y) if isinstance(y, tuple) else y.squeeze(-2)

    call.__name__ = call.__qualname__ = name
    call.__doc__ = f"{function.__name__} for (N, C, L), with one number for each size."
    call.__signature__ = signature  # type: ignore[attr-defined]
    return call


conv1d, conv_transpose1d = _in_one_row(conv2d), _in_one_row(conv_transpose2d)
max_pool1d, adaptive_max_pool1d = _in_one_row(max_pool2d), _in_one_row(adaptive_max_pool2d)
avg_pool1d, adaptive_avg_pool1d = _in_one_row(avg_pool2d), _in_one_row(adaptive_avg_pool2d)
