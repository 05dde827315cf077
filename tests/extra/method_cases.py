"""Tensor methods and top-level functions, as expressions that run under either library, T.

x and y have the shape (3, 4), z has (2, 3, 4) and v has (4,). i(…) makes an index.
"""

import re

import numpy as np

from tests.support.op_cases import Call

SHAPES = {"x": (3, 4), "y": (3, 4), "z": (2, 3, 4), "v": (4,)}

METHODS = """
    x.add(y, alpha=2) - x.sub(v, alpha=3) + (+x)
    x.div(y, rounding_mode="floor") + x.div(y, rounding_mode="trunc") + x.div(3)
    x // 0.3 + x.floor_divide(y) + 2 // x + 2 % x + x
    x % y + x.remainder(-0.7) + x.fmod(y)
    x.square() + x.abs().rsqrt() + x.reciprocal()
    x.lerp(y, 0.3) + x.lerp(y, v)
    x.addcmul(y, v, value=2) + x.addcdiv(y, v, value=3)
    x.abs().log1p() + x.expm1() + x.abs().log2() + y.abs().log10()
    x.tan() + x.sinh() + y.cosh() + x.erf()
    x.tanh().asin() + y.tanh().acos() + x.atan() + x.atan2(y)
    x.floor() + x.ceil() + (3 * x).round() + (3 * x).trunc() + x.round(decimals=1) - x
    x.clip(-0.5, 0.5) + x.clamp_min(0.2) + x.clamp_max(y)
    x.masked_fill(y > 0, T.inf).masked_fill(y < -1, T.nan).nan_to_num(2, 3)
    x.norm(0.5, 1) + x.norm(-2, 1) + x.norm(0, 1) + x.norm(-T.inf, 1) + x.norm(None, 1)
    T.linalg.norm(x) + T.linalg.vector_norm(z, 3, (0, 1))
    z.logsumexp((0, 2)) + z.logsumexp(0, True).sum((0, 2))
    z.cumsum(-1) + z.cumsum(1) + T.cumsum(z, 0)
    (x * (y > -1)).cumprod(1) + x.prod(0) + x.prod(1, True) + v.prod()
    x.var(False) + sum(T.var_mean(x, 0)) + sum(T.std_mean(y, 0))
    x.mv(v) + x.mm(y.t()).trace() + x.addmm(x @ y.T, y, beta=2, alpha=3).sum(1)
    z.baddbmm(z.bmm(z.mT), z) + v.dot(v)
    v.outer(x[:, 0])
    T.cdist(x, y) + T.cdist(x, y, 1.0)
    T.diff(x, 2, 1)
    T.einsum("bij,kj->bik", z, x)
    T.einsum("...j,j", z, v)
    T.einsum("ij,kj,bkl->lb", [x, y, z])
    T.einsum("ij,ij->j", x, y[:1]) + T.einsum("i,j->ji", v, v)
    x.repeat(2, 1, 3) + y.tile(2, 1, 3) + v.tile((3,))
    x.repeat_interleave(2, 0) + y.repeat_interleave(i([1, 0, 5]), 0)
    z.roll((1, -5), (1, 2)) + z.roll(7)
    z.flip(0, -1) + T.flip(z, dims=[1])
    z.unfold(2, 2, 1).sum(2) + z.unfold(1, 2, 2).sum()
    T.stack(z.unbind(1)).swapaxes(0, 1) + z.swapaxes(1, 1)
    z.movedim(0, -1) + z.movedim((1, 2), (0, 1))
    z.select(0, 1).narrow(1, -3, 2) + x.unflatten(1, (2, -1))[:, 0]
    v.expand_as(x) + v.broadcast_to((3, 4)) + z.flatten()[:12].reshape_as(x).type_as(y)
    v.diag(1).diag(1) + x.diag_embed(-1).diagonal(-1, 1, 2)
    T.hstack([x, y]) + T.vstack([v, v]).flatten() + T.concat([x.new_zeros(0), x, y], 1)
    T.cat(T.meshgrid(v, x[0, :2], indexing="xy") + T.broadcast_tensors(v, x))
    x.index_select(1, i([3, 0, 3])) + x.take_along_dim(i([[0, 0, 2]]), 1)
    x.index_add(0, i([2, 2]), y[:2], alpha=2) + x.index_copy(0, i([2, 0]), y[:2])
    x.index_fill(1, i([1, 1]), v[0])
    x.scatter(1, i([[2, 0]]), y[:1, :2]) + x.scatter(0, i([[2, 0]]), 5.0)
    x.scatter_add(1, i([[2, 2], [0, 1]]), y[:2, :2])
    x.masked_select(i([1, 0, 1, 1]) > 0)
    x.sort(0).values + x.sort(descending=True)[0] + x.gather(1, y.argsort(1))
    x.median() + x.median(1).values
    x.clone().clamp_(0, 1) + x.clone().clip_(max=0) + y.clone().clamp_min_(0).relu_()
    x.clone().tanh_() + x.clone().sigmoid_() + x.clone().exp_() + x.clone().neg_().pow_(3)
    x.clone().abs_().log_() + x.clone().abs_().sqrt_()
    x.clone().floor_() + x.clone().round_() + x.clone().lerp_(y, 0.2)
    x.clone().addcmul_(y, y).addcdiv_(y, v).tril_(1).triu_(-1)
    x.clone().scatter_(1, i([[2]]), y[:1, :1]).scatter_add_(0, i([[1]]), y[:1, :1])
    x.clone().index_add_(0, i([1]), y[:1]).index_copy_(0, i([0]), y[2:]).index_fill_(1, i([3]), 2)
    x.clone().unsqueeze_(0).squeeze_().t_() * 2
    x.clone().add_(y).mul_(v).sub_(y, alpha=2).div_(v)
    x.new_zeros(3, 4).copy_(v) + x.clone().zero_() + y.clone().fill_(v[0])
""".strip().splitlines()
METHODS = [line.strip() for line in METHODS]


def call_of(expression):
    names = [name for name in SHAPES if re.search(rf"(?<![\w\"]){name}(?![\w\"])", expression)]
    arrays = [np.random.default_rng(ord(name)).standard_normal(SHAPES[name]) for name in names]

    def function(T, *tensors):
        scope = {"T": T, "i": lambda values: T.tensor(values, device=tensors[0].device)}
        return eval(expression, scope | dict(zip(names, tensors, strict=True)))

    return Call(function, arrays, ["contiguous"] * len(arrays), 0, expression)
