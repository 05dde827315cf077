"""The two ways to apply a weight matrix: multiply by it, or look up its rows."""

import math

from ..core import Tensor, check_indices, constant, no_grad, op, record
from .arithmetic import product, unchanged
from .indexing import scatter
from .operands import check_match, check_tensors


@op("product", "G·W to x, Gᵀ·x to W, ΣG to b", reads="input weight")
def linear(input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """y = x·Wᵀ + b, for x (…, in), W (out, in) and b (out,).

    The gradient goes back through the same weights, ∂x = G·W, so their size scales the backward
    signal just as it scales the forward one.
    """
    x = input
    check_match("linear", x, weight)
    out_features, in_features = weight.array.shape
    if x.array.shape[-1:] != (in_features,):
        raise ValueError(
            f"linear expects {in_features} features in the last axis and got shape {x.shape}: "
            "flatten images with .flatten(1), or change the layer's in_features"
        )
    if x.array.ndim != 2:  # one large product is faster than a batch of small ones
        rows = x.reshape(math.prod(x.shape[:-1]), in_features)
        return linear(rows, weight, bias).reshape(*x.shape[:-1], out_features)
    value = x.array @ weight.array.T
    inputs = [(x, lambda grad: product(grad, weight)), (weight, lambda grad: product(grad.mT, x))]
    if bias is not None:
        check_match("linear", x, bias)
        value += bias.array
        inputs.append((bias, unchanged))
    return record(linear, value, *inputs)


@op("move", "g, added to the rows that were looked up")
def embedding(
    input: Tensor,
    weight: Tensor,
    padding_idx: int | None = None,
    max_norm: float | None = None,
    norm_type: float = 2.0,
    scale_grad_by_freq: bool = False,
    sparse: bool = False,  # the gradient is the same either way, and always dense
) -> Tensor:
    """Row i of the weight (entries, width) for each index i. The padding row gets no gradient."""
    check_indices("embedding index", input, len(weight))
    check_tensors("embedding", input, weight, "weight")
    if padding_idx is not None and not -len(weight) <= padding_idx < len(weight):
        raise IndexError(f"padding_idx {padding_idx} is not one of the {len(weight)} rows")
    if max_norm is not None:
        _shorten_rows(input, weight, max_norm, norm_type)
    ids, shape = input.array.copy(), weight.shape

    def rule(grad: Tensor) -> Tensor:
        if scale_grad_by_freq:
            uses = grad.xp.bincount(ids.ravel())[ids]
            grad = grad / constant(uses.reshape(*ids.shape, *[1] * (len(shape) - 1)))
        rows = scatter(shape, [((ids,), grad)])
        if padding_idx is not None:
            rows[padding_idx] = 0
        return rows

    inputs = (input, None), (weight, rule)
    return record(embedding, weight.array[(ids,)], *inputs, padding_idx=padding_idx)


@no_grad()
def _shorten_rows(indices: Tensor, weight: Tensor, max_norm: float, norm_type: float) -> None:
    """In place, as in PyTorch, and only those that are looked up."""
    rows = embedding(indices, weight)
    lengths = rows.norm(norm_type, -1, keepdim=True)
    if (too_long := lengths > max_norm).any():
        weight[indices] = (rows * (max_norm / (lengths + 1e-7))).where(too_long, rows)
