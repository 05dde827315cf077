"""tinyres: a small autograd engine that shows why deep networks fail to train, and what fixes them.

Its names are PyTorch's, so `import tinyres as torch` runs an ordinary training loop.
To read the source, start at core/graph.py.
"""

from . import autograd, checkpoint, cuda, data, diagnostics, models, nn, optim, utils
from .core.backend import Device as device
from .core.creation import (
    arange,
    as_tensor,
    empty,
    eye,
    from_numpy,
    full,
    linspace,
    multinomial,
    ones,
    ones_like,
    rand,
    rand_like,
    randint,
    randn,
    randn_like,
    randperm,
    tensor,
    zeros,
    zeros_like,
)
from .core.dtypes import bool_ as bool
from .core.dtypes import float32, float64, int32, int64, uint8
from .core.graph import enable_grad, is_grad_enabled, no_grad
from .core.random import fork_rng, get_rng_state, manual_seed, set_rng_state
from .core.tensor import Tensor
from .files import load, save
from .ops.combine import cat, maximum, minimum, stack, tril, triu, where

__version__ = "0.1.0"

float, double, long = float32, float64, int64

# The function form of a method is the method: tinyres.exp(x) is x.exp().
add, sub, mul, div, neg, pow = (
    Tensor.add,
    Tensor.sub,
    Tensor.mul,
    Tensor.div,
    Tensor.neg,
    Tensor.pow,
)
exp, log, sqrt, sin, cos, abs = (
    Tensor.exp,
    Tensor.log,
    Tensor.sqrt,
    Tensor.sin,
    Tensor.cos,
    Tensor.abs,
)
tanh, sigmoid, relu, clamp, sign = (
    Tensor.tanh,
    Tensor.sigmoid,
    Tensor.relu,
    Tensor.clamp,
    Tensor.sign,
)
softmax, log_softmax, matmul = Tensor.softmax, Tensor.log_softmax, Tensor.matmul
sum, mean, var, std, norm = Tensor.sum, Tensor.mean, Tensor.var, Tensor.std, Tensor.norm
max, min, amax, amin, topk = Tensor.max, Tensor.min, Tensor.amax, Tensor.amin, Tensor.topk
argmax, argmin, all, any, eq = Tensor.argmax, Tensor.argmin, Tensor.all, Tensor.any, Tensor.eq
isnan, isfinite, masked_fill = Tensor.isnan, Tensor.isfinite, Tensor.masked_fill
reshape, flatten, squeeze, unsqueeze = (
    Tensor.reshape,
    Tensor.flatten,
    Tensor.squeeze,
    Tensor.unsqueeze,
)
permute, transpose, gather = Tensor.permute, Tensor.transpose, Tensor.gather
split, chunk, clone = Tensor.split, Tensor.chunk, Tensor.clone
