"""PyTorch's further Tensor methods: the base class of the one in core/tensor.py."""

import operator

from ...core.axes import more_keywords
from ...core.for_ops import dtypes, memory
from .. import activations, arithmetic, choices, elementwise, shapes
from ..conversions import converter
from ..writes import in_place, reshaping_in_place
from . import indexing as picks
from . import interface, maths
from . import shapes as moves


class PyTorchMethods:
    __slots__ = ()

    grad_fn, is_cuda = property(interface.grad_fn), property(interface.is_cuda)
    register_hook, detach_ = interface.register_hook, interface.detach_
    is_contiguous = memory.layout.is_contiguous
    cuda, type, type_as = interface.cuda, interface.as_type, interface.type_as
    int, bool, byte = converter(dtypes.int32), converter(dtypes.bool_), converter(dtypes.uint8)
    half = bfloat16 = property(interface.no_half)
    new, new_tensor, new_full = interface.new, interface.new_tensor, interface.new_full
    new_zeros, new_empty, new_ones = interface.new_zeros, interface.new_zeros, interface.new_ones
    bernoulli, bernoulli_ = interface.bernoulli, interface.bernoulli_
    exponential_, random_ = interface.exponential_, interface.random_

    add, sub, div = maths.add, maths.sub, maths.div
    __floordiv__ = floor_divide = maths.floor_divide
    __mod__ = remainder = maths.remainder
    __rfloordiv__ = arithmetic.reflected(maths.floor_divide)
    __rmod__, __pos__ = arithmetic.reflected(maths.remainder), arithmetic.unchanged
    fmod, square, reciprocal, rsqrt = maths.fmod, maths.square, maths.reciprocal, maths.rsqrt
    lerp, addcmul, addcdiv = maths.lerp, maths.addcmul, maths.addcdiv
    log1p, expm1, log2, log10 = maths.log1p, maths.expm1, maths.log2, maths.log10
    tan, sinh, cosh, erf = maths.tan, maths.sinh, maths.cosh, maths.erf
    asin, acos, atan, atan2 = maths.asin, maths.acos, maths.atan, maths.atan2
    floor, ceil, round, trunc = maths.floor, maths.ceil, maths.round, maths.trunc
    clip, clamp_min, clamp_max = choices.clamp, maths.clamp_min, maths.clamp_max
    nan_to_num, isinf, isclose = maths.nan_to_num, maths.isinf, maths.isclose
    allclose, equal = maths.allclose, maths.equal
    logical_and, logical_or = maths.logical(operator.and_), maths.logical(operator.or_)
    logical_xor, logical_not = maths.logical(operator.xor), maths.logical(operator.invert)
    logsumexp = more_keywords(maths.logsumexp)
    cumsum, cumprod = more_keywords(maths.cumsum), more_keywords(maths.cumprod)
    prod, count_nonzero = more_keywords(maths.prod), maths.count_nonzero
    dot, mv, mm, bmm, outer = maths.dot, maths.mv, maths.mm, maths.bmm, maths.outer
    addmm = baddbmm = maths.addmm

    t, broadcast_to, unflatten = moves.t, shapes.expand, moves.unflatten
    view_as, reshape_as, expand_as = moves.view_as, moves.reshape_as, moves.expand_as
    swapaxes, movedim = shapes.transpose, moves.movedim
    select, narrow, unbind, unfold = moves.select, moves.narrow, moves.unbind, moves.unfold
    flip, roll, repeat, tile = moves.flip, moves.roll, moves.repeat, moves.tile
    repeat_interleave, tril, triu = moves.repeat_interleave, moves.tril, moves.triu
    diag, diagonal, diag_embed, trace = moves.diag, moves.diagonal, moves.diag_embed, moves.trace

    index_select, masked_select = picks.index_select, picks.masked_select
    index_add, index_copy, index_fill = picks.index_add, picks.index_copy, picks.index_fill
    scatter, scatter_add, take_along_dim = picks.scatter, picks.scatter_add, picks.take_along_dim
    sort, argsort, median, nonzero = picks.sort, picks.argsort, picks.median, picks.nonzero

    masked_fill_ = in_place(choices.masked_fill)
    clamp_ = clip_ = in_place(choices.clamp)
    relu_, tanh_ = in_place(activations.relu), in_place(activations.tanh)
    sigmoid_, exp_, log_ = map(in_place, (activations.sigmoid, elementwise.exp, elementwise.log))
    abs_, sqrt_ = in_place(elementwise.abs), in_place(elementwise.sqrt)
    neg_, pow_ = in_place(arithmetic.neg), in_place(arithmetic.pow)
    clamp_min_, floor_, round_ = map(in_place, (clamp_min, floor, round))
    __ifloordiv__, __imod__ = in_place(floor_divide), in_place(remainder)
    lerp_, addcmul_, addcdiv_, tril_, triu_ = map(in_place, (lerp, addcmul, addcdiv, tril, triu))
    scatter_, scatter_add_, index_add_ = map(in_place, (scatter, scatter_add, index_add))
    index_copy_, index_fill_ = in_place(index_copy), in_place(index_fill)
    squeeze_, unsqueeze_, t_ = map(reshaping_in_place, (shapes.squeeze, shapes.unsqueeze, t))
    resize_ = reshaping_in_place(shapes.reshape)  # to as many elements

    __array__, __array_wrap__ = interface.as_array, interface.from_array
    __format__ = interface.formatted
