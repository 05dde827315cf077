"""tinyres: a small autograd engine that shows why deep networks fail to train, and what fixes them.

Its names are PyTorch's, so `import tinyres as torch` runs an ordinary training loop.
To read the source, start at textbook/.
"""

# ruff: noqa: I001 (the names are grouped by kind, several to a line)
from importlib import import_module as _import_module
from math import inf, nan, pi
from typing import TYPE_CHECKING

from numpy import dtype, iinfo

from . import cuda, missing, nn, pickles
from .core.axes import Size
from .core.backend import Device as device
from .core.creation import arange, as_tensor, eye, from_numpy, linspace, tensor
from .core.creation import empty, full, ones, ones_like, zeros, zeros_like
from .core.creation import multinomial, rand, rand_like, randint, randn, randn_like, randperm
from .core.dtypes import bool_ as bool, float32, float64, int32, int64, uint8
from .core.modes import enable_grad, is_grad_enabled, no_grad
from .core.random import Generator, fork_rng, get_rng_state, manual_seed, set_rng_state
from .core.tensor import Tensor
from .files import load, save
from .kernels.allocator import keep_a_reserve as _keep_a_reserve
from .ops.combine import cat, stack, where
from .ops.conv import conv2d
from .ops.operands import is_tensor

# PyTorch's rarer names
from .ops.extra.einsum import einsum
from .ops.extra.functions import BoolTensor, ByteTensor, IntTensor, LongTensor, int8, int16
from .ops.extra.functions import DoubleTensor, FloatTensor, full_like, normal
from .ops.extra.functions import bincount, cdist, diff, linalg, std_mean, unique, var_mean
from .ops.extra.functions import broadcast_tensors, hstack, meshgrid, vstack
from .ops.extra.functions import finfo, get_default_dtype, set_grad_enabled, set_num_threads
from .ops.extra.functions import of_numbers_too as _of_numbers_too
from .ops.extra.rows import conv1d

_keep_a_reserve()
pickles.forward_former_homes()

__version__ = "0.1.0"

float, double, short, int, long = float32, float64, int16, int32, int64
inference_mode, concat, empty_like = no_grad, cat, zeros_like

# The function form of a method is the method: tinyres.exp(x) is x.exp().
add, sub, mul = map(_of_numbers_too, (Tensor.add, Tensor.sub, Tensor.mul))
div, pow, eq = map(_of_numbers_too, (Tensor.div, Tensor.pow, Tensor.eq))
neg, matmul, dot, mm, bmm = Tensor.neg, Tensor.matmul, Tensor.dot, Tensor.mm, Tensor.bmm
equal, allclose, tril, triu = Tensor.equal, Tensor.allclose, Tensor.tril, Tensor.triu
exp, log, sqrt, sin, cos = Tensor.exp, Tensor.log, Tensor.sqrt, Tensor.sin, Tensor.cos
abs, sign, clamp, masked_fill = Tensor.abs, Tensor.sign, Tensor.clamp, Tensor.masked_fill
tanh, sigmoid, relu = Tensor.tanh, Tensor.sigmoid, Tensor.relu
softmax, log_softmax = Tensor.softmax, Tensor.log_softmax
sum, mean, var, std, norm = Tensor.sum, Tensor.mean, Tensor.var, Tensor.std, Tensor.norm
max, min, maximum, minimum = Tensor.max, Tensor.min, Tensor.maximum, Tensor.minimum
amax, amin, argmax, argmin = Tensor.amax, Tensor.amin, Tensor.argmax, Tensor.argmin
all, any, isnan, isfinite = Tensor.all, Tensor.any, Tensor.isnan, Tensor.isfinite
reshape, flatten, numel, clone = Tensor.reshape, Tensor.flatten, Tensor.numel, Tensor.clone
squeeze, unsqueeze = Tensor.squeeze, Tensor.unsqueeze
permute, transpose, t = Tensor.permute, Tensor.transpose, Tensor.t
gather, topk, split, chunk = Tensor.gather, Tensor.topk, Tensor.split, Tensor.chunk
_RARER = """
    acos addcdiv addcmul addmm argsort asin atan atan2 baddbmm bernoulli broadcast_to ceil clamp_max
    clamp_min clip cosh count_nonzero cumprod cumsum detach diag diag_embed diagonal erf expm1 flip
    floor floor_divide fmod ge gt index_add index_copy index_fill index_select is_floating_point
    isclose isinf le lerp log10 log1p log2 logical_and logical_not logical_or logical_xor logsumexp
    lt masked_select median movedim mv nan_to_num narrow ne nonzero outer prod reciprocal remainder
    repeat_interleave roll round rsqrt scatter scatter_add select sinh sort square swapaxes
    take_along_dim tan tile trace trunc unbind unflatten
"""
globals().update({name: _of_numbers_too(getattr(Tensor, name)) for name in _RARER.split()})

# A model is built and run without these, so they wait for their first use.
_LATER = ["accelerator", "autograd", "backends", "checkpoint", "data", "diagnostics"]
_LATER += ["distributions", "models", "optim", "utils"]

if TYPE_CHECKING:
    from . import accelerator, autograd, backends, checkpoint, data, diagnostics, distributions
    from . import models, optim, utils
else:

    def __getattr__(name: str) -> object:
        if name in _LATER:
            return _import_module(f".{name}", __name__)
        return missing.refuse(__name__, name)
