"""Tensor, and the primitive ops, each beside its derivative.

An op computes its value on raw arrays and calls `record` with one rule per input. A rule takes
`grad`, the gradient of the loss at the op's output, and returns the gradient at that input. Rules
ignore broadcasting and dtypes: the walk in graph.py sees to both. Methods that do not call `record`
are composed of those that do, and need no rule.

>>> x = Tensor([1.0, 2.0, 3.0], requires_grad=True)
>>> (x * x).sum().backward()
>>> x.grad
tensor([2., 4., 6.])
"""

from __future__ import annotations

import builtins
import math
import operator
import weakref
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from . import axes, backend, dtypes, kernels
from .axes import Dims, Key, Shape, or_axis
from .backend import Array
from .graph import Edge, Node, Rule, mode
from .variable import Variable

Operand = Any  # a Tensor, a number or an array


def record(
    op: str,
    value: Array,
    *inputs: tuple[Tensor, Rule],
    needs_output: bool = False,
    is_view: bool = False,
) -> Tensor:
    """Wrap an op's value in a Tensor, and note how its gradient gets back to each input.

    Each rule is called as rule(grad), or with `needs_output` as rule(grad, output). The output is
    handed over because a rule that captured it would form a reference cycle, and hold its memory.
    `is_view` says that the value shares the first input's memory.

    >>> def cube(x):
    ...     return record("cube", x.array**3, (x, lambda grad: grad * 3 * x * x))
    >>> cube(Tensor([2.0], requires_grad=True))
    tensor([8.], op='cube')
    """
    if isinstance(value, np.generic):  # NumPy unwraps 0-d results
        value = np.asarray(value)
    output = Tensor._of(value, inputs[0][0]._version if is_view else None)
    if mode.recording[-1]:
        edges, versions = [], []
        for x, rule in inputs:
            versions.append((x._version, x._version.writes))
            if x._node is not None:
                edges.append(Edge(x._node, rule, x.array.shape, x.array.dtype))
        if edges:
            twin = output.detach() if needs_output else None
            if needs_output:
                versions.append((output._version, output._version.writes))
            output._node = Node(op, weakref.ref(output), edges, versions, twin)
    if mode.observer is not None:
        mode.observer(op, output, [x for x, _ in inputs])
    return output


def constant(array: Array) -> Tensor:
    """An array as a Tensor that no gradient reaches."""
    return Tensor._of(np.asarray(array) if isinstance(array, np.generic) else array)


def operands(a: Operand, b: Operand) -> tuple[Tensor, Tensor]:
    """The two sides of an op as Tensors of one dtype on one device. One must be a Tensor."""
    if not isinstance(a, Tensor):
        return operands(b, a)[::-1] if isinstance(b, Tensor) else operands(_as_tensor(a), b)
    if not isinstance(b, Tensor):
        is_number = isinstance(b, (int, float, np.number, np.bool_))
        b = constant(dtypes.number_beside(b, a.array)) if is_number else _as_tensor(b)
    if type(a.array) is not type(b.array):
        backend.check_same_device(a.array, b.array)
    if a.array.dtype == b.array.dtype:
        return a, b
    dtype = dtypes.common_dtype(a.array, b.array)
    return a.to(dtype), b.to(dtype)


def _as_tensor(data: Any) -> Tensor:
    # Writes to the caller's raw array cannot be counted, so rules get a copy of their own.
    return constant(dtypes.to_array(data).copy())


def _check_tensor(op: str, x: object) -> None:
    if not isinstance(x, Tensor):
        raise TypeError(f"{op} takes a Tensor, not {type(x).__name__}: use tinyres.tensor(x)")


def check_floats(op: str, x: Tensor) -> None:
    _check_tensor(op, x)
    if x.array.dtype.kind != "f":
        raise TypeError(f"{op} takes floats, not {x.dtype} values: use .float()")


def check_match(op: str, x: Tensor, weight: Tensor) -> None:
    """Products do not convert dtypes: one float64 array would quietly widen a whole model."""
    _check_tensor(op, x)
    backend.check_same_device(x.array, weight.array)
    if x.array.dtype != weight.array.dtype:
        raise TypeError(
            f"{op} got {x.dtype} values and {weight.dtype} weights: convert the input with "
            f".to(tinyres.{weight.dtype}), or both with .float() or .double()"
        )


def _comparison(compare: Callable[[Array, Array], Array]) -> Callable[[Tensor, Operand], Tensor]:
    def method(self: Tensor, other: Operand) -> Tensor:
        if other is None or isinstance(other, str):
            return NotImplemented
        a, b = operands(self, other)
        return constant(compare(a.array, b.array))

    return method


def _reflected(op: Callable[[Tensor, Tensor], Tensor]) -> Callable[[Tensor, Operand], Tensor]:
    return lambda self, other: op(*operands(other, self))


class Extremes(NamedTuple):
    values: Tensor
    indices: Tensor


class Tensor(Variable):
    """An array that remembers how it was computed.

    `Tensor(data)` makes float32, as in PyTorch. `tinyres.tensor(data)` keeps the data's dtype.
    """

    __slots__ = ()

    def __init__(self, data: Any, requires_grad: builtins.bool = False) -> None:
        if isinstance(data, int):
            raise TypeError("Tensor(n) is ambiguous: use tinyres.zeros(n) or tinyres.tensor(n)")
        array = dtypes.to_array(getattr(data, "array", data), dtypes.float32)
        self.__setstate__((array.copy(), requires_grad, None))

    # Arithmetic

    def add(self, other: Operand) -> Tensor:
        """A sum passes its gradient on unchanged. That is why a skip connection works."""
        a, b = operands(self, other)
        return record("add", a.array + b.array, (a, lambda grad: grad), (b, lambda grad: grad))

    def sub(self, other: Operand) -> Tensor:
        a, b = operands(self, other)
        return record("sub", a.array - b.array, (a, lambda grad: grad), (b, lambda grad: -grad))

    def neg(self) -> Tensor:
        return record("neg", -self.array, (self, lambda grad: -grad))

    def mul(self, other: Operand) -> Tensor:
        """∂(a·b)/∂a = b. Along a chain these factors multiply, so gradients vanish or explode."""
        a, b = operands(self, other)
        value = a.array * b.array
        return record("mul", value, (a, lambda grad: grad * b), (b, lambda grad: grad * a))

    def div(self, other: Operand) -> Tensor:
        """∂(a/b)/∂a = 1/b and ∂(a/b)/∂b = -a/b²."""
        a, b = operands(self._floating() if isinstance(other, int) else self, other)
        a, b = a._floating(), b._floating()
        return record(
            "div",
            a.array / b.array,
            (a, lambda grad: grad / b),
            (b, lambda grad: -grad * (a / b / b)),
        )

    def pow(self, exponent: Operand) -> Tensor:
        """∂aᵇ/∂a = b·aᵇ⁻¹ and ∂aᵇ/∂b = aᵇ·ln a. The comparisons keep 0·∞ out of both."""
        a, b = operands(self, exponent)
        return record(
            "pow",
            a.array**b.array,
            (a, lambda grad, y: grad * b * a ** (b - (b != 0))),
            (b, lambda grad, y: grad * y * (a + (a == 0)).log()),
            needs_output=True,
        )

    def matmul(self, other: Operand) -> Tensor:
        """Y = A·B gives ∂A = G·Bᵀ and ∂B = Aᵀ·G: the only products whose shapes fit."""
        a, b = self, other if isinstance(other, Tensor) else _as_tensor(other)
        check_match("matmul", a, b)
        left, right = a.array.shape, b.array.shape
        if not left or not right or left[-1] != right[-2 if len(right) > 1 else 0]:
            raise ValueError(f"cannot multiply shapes {left} and {right}: the inner sizes differ")
        if len(right) == 1:
            return (a @ b.unsqueeze(-1)).squeeze(-1)
        if len(left) == 1:
            return (a.unsqueeze(0) @ b).squeeze(-2)
        value = a.array @ b.array
        return record("matmul", value, (a, lambda grad: grad @ b.mT), (b, lambda grad: a.mT @ grad))

    __add__ = __radd__ = add
    __mul__ = __rmul__ = mul
    __sub__, __rsub__ = sub, _reflected(sub)
    __truediv__, __rtruediv__ = div, _reflected(div)
    __pow__, __rpow__ = pow, _reflected(pow)
    __matmul__ = matmul
    __neg__ = neg

    def __rmatmul__(self, other: Operand) -> Tensor:
        return _as_tensor(other) @ self

    # Functions of one element

    def exp(self) -> Tensor:
        x = self._floating()
        return record("exp", x.xp.exp(x.array), (x, lambda grad, y: grad * y), needs_output=True)

    def log(self) -> Tensor:
        x = self._floating()
        return record("log", x.xp.log(x.array), (x, lambda grad: grad / x))

    def sqrt(self) -> Tensor:
        x = self._floating()
        value = x.xp.sqrt(x.array)
        return record("sqrt", value, (x, lambda grad, y: grad / (2 * y)), needs_output=True)

    def sin(self) -> Tensor:
        x = self._floating()
        return record("sin", x.xp.sin(x.array), (x, lambda grad: grad * x.cos()))

    def cos(self) -> Tensor:
        x = self._floating()
        return record("cos", x.xp.cos(x.array), (x, lambda grad: -grad * x.sin()))

    def abs(self) -> Tensor:
        return record("abs", abs(self.array), (self, lambda grad: grad * self.sign()))

    __abs__ = abs

    def tanh(self) -> Tensor:
        """tanh′(x) = 1 - tanh(x)²: at most 1, and near 0 once |x| > 2. That is saturation."""
        x = self._floating()
        value = x.xp.tanh(x.array)
        return record("tanh", value, (x, lambda grad, y: grad * (1 - y * y)), needs_output=True)

    def sigmoid(self) -> Tensor:
        """σ(x) = 1/(1 + e⁻ˣ). σ′ = σ·(1 - σ) is at most ¼, so every layer shrinks the gradient."""
        x, xp = self._floating(), self.xp
        # The same fraction, expanded so that neither exponent is positive and nothing overflows.
        value = xp.exp(xp.minimum(x.array, 0)) / (1 + xp.exp(-abs(x.array)))
        return record("sigmoid", value, (x, lambda grad, y: grad * y * (1 - y)), needs_output=True)

    def relu(self) -> Tensor:
        """max(x, 0). Its slope is 1 or 0, so a gradient passes whole or not at all."""
        return record(
            "relu",
            self.xp.maximum(self.array, 0),
            (self, lambda grad, y: grad._keep(y.array != 0)),
            needs_output=True,
        )

    def _keep(self, mask: Array) -> Tensor:
        """Zero wherever the mask is False. So is the gradient."""
        value = kernels.keep_where(mask, self.array)
        return record("keep", value, (self, lambda grad: grad._keep(mask)))

    def where(self, condition: Tensor, other: Operand) -> Tensor:
        """self where the condition holds, other elsewhere. The gradient goes to the one chosen."""
        a, b = operands(self, other)
        if not isinstance(condition, Tensor) or condition.dtype != dtypes.bool_:
            raise TypeError("the condition or mask must be a bool Tensor, such as x > 0")
        backend.check_same_device(a.array, condition.array)
        mask = condition.array.copy()
        return record(
            "where",
            a.xp.where(mask, a.array, b.array),
            (a, lambda grad: grad._keep(mask)),
            (b, lambda grad: grad._keep(~mask)),
        )

    def masked_fill(self, mask: Tensor, value: Operand) -> Tensor:
        return operands(value, self)[0].to(self.dtype).where(mask, self)

    def clamp(self, min: Operand = None, max: Operand = None) -> Tensor:
        if min is None and max is None:
            raise ValueError("clamp needs min, max or both")
        x = self if min is None else self._limit(min, self.xp.maximum)
        return x if max is None else x._limit(max, self.xp.minimum)

    def _limit(self, bound: Operand, choose: Callable[[Array, Array], Array]) -> Tensor:
        """A value that comes through unchanged keeps its gradient, even right at the bound."""
        a, b = operands(self, bound)
        return record(
            "clamp",
            choose(a.array, b.array),
            (a, lambda grad, y: grad._keep(y.array == a.array)),
            (b, lambda grad, y: grad._keep(y.array != a.array)),
            needs_output=True,
        )

    def maximum(self, other: Operand) -> Tensor:
        """The larger of the two gets the gradient. In a tie each gets half."""
        a, b = operands(self, other)

        def share(grad: Tensor, mine: Tensor, theirs: Tensor) -> Tensor:
            return (grad / 2).where(mine == theirs, grad).masked_fill(mine < theirs, 0)

        return record(
            "maximum",
            a.xp.maximum(a.array, b.array),
            (a, lambda grad: share(grad, a, b)),
            (b, lambda grad: share(grad, b, a)),
        )

    def minimum(self, other: Operand) -> Tensor:
        a, b = operands(self, other)
        return -(-a).maximum(-b) if a.is_floating_point() else a.where(a < b, b)

    # Reductions

    @or_axis
    def sum(self, dim: Dims = None, keepdim: builtins.bool = False) -> Tensor:
        """Every term has slope 1, so each gets a copy of the gradient."""
        shape, over = self.shape, axes.many_axes(dim, self.ndim)
        kept = kernels.total(self.array, over)
        kept_shape = kept.shape
        value = kept if keepdim else kept.reshape(axes.without(shape, over))
        return record("sum", value, (self, lambda grad: grad.reshape(kept_shape).expand(shape)))

    def _dot(self, other: Tensor, over: Shape) -> Tensor:
        """(self·other).sum(over, keepdim=True) in one pass, for tensors of one shape."""
        value = kernels.total_of_products(self.array, other.array, over)
        return record(
            "dot", value, (self, lambda grad: grad * other), (other, lambda grad: grad * self)
        )

    def sum_to_size(self, *size: Any) -> Tensor:
        """Undo broadcasting: sum over the axes that it would add to `size` or stretch."""
        shape = axes.unpack(size)
        over = axes.stretched(shape, self.shape)
        return (self.sum(over) if over else self).reshape(shape)

    @or_axis
    def mean(self, dim: Dims = None, keepdim: builtins.bool = False) -> Tensor:
        return self.sum(dim, keepdim) / self._count(dim)

    @or_axis
    def var(
        self,
        dim: Dims = None,
        unbiased: builtins.bool = True,
        keepdim: builtins.bool = False,
        *,
        correction: builtins.float | None = None,
    ) -> Tensor:
        """Σ(x - mean)²/(n - 1). The mean goes first: E x² - (E x)² would cancel its own digits."""
        if isinstance(dim, bool):
            raise TypeError("name the argument: unbiased=...")
        centered = self - self.mean(dim, keepdim=True)
        freedom = self._count(dim) - (int(unbiased) if correction is None else correction)
        return (centered * centered).sum(dim, keepdim) / max(freedom, 0)

    def std(self, *args: Any, **options: Any) -> Tensor:
        """The square root of `var`, with the same arguments."""
        return self.var(*args, **options)._root(2)

    @or_axis
    def norm(self, p: Any = 2, dim: Dims = None, keepdim: builtins.bool = False) -> Tensor:
        """(Σ|x|ᵖ)^(1/p), for p ≥ 1."""
        p = 2 if p == "fro" else p
        if isinstance(p, str) or not p >= 1:
            raise ValueError(f"norm supports p ≥ 1, inf and 'fro', not {p!r}")
        if p == math.inf:
            return self.abs().amax(dim, keepdim)
        return (self * self if p == 2 else self.abs() ** p).sum(dim, keepdim)._root(p)

    def _root(self, degree: builtins.float) -> Tensor:
        """A root whose infinite slope at 0 is taken as 0, so that norm(0) has a gradient."""
        nonzero = self != 0
        return (self.where(nonzero, 1) ** (1 / degree)).where(nonzero, 0)

    @or_axis
    def amax(self, dim: Dims = None, keepdim: builtins.bool = False) -> Tensor:
        return self._extreme("max", dim, keepdim)

    @or_axis
    def amin(self, dim: Dims = None, keepdim: builtins.bool = False) -> Tensor:
        return self._extreme("min", dim, keepdim)

    def _extreme(self, op: str, dim: Dims, keepdim: builtins.bool) -> Tensor:
        """Only the winner moves the result, so it gets the gradient. Ties share it evenly."""
        over = axes.many_axes(dim, self.ndim)
        best = getattr(self.array, op)(over, keepdims=True)

        def rule(grad: Tensor) -> Tensor:
            winners = (self == constant(best)) | self.isnan()
            return (grad.reshape(best.shape) / winners.sum(over, keepdim=True)).where(winners, 0)

        value = best if keepdim else best.reshape(axes.without(self.shape, over))
        return record(op, value.copy(), (self, rule))

    @or_axis
    def max(self, dim: int | Tensor | None = None, keepdim: builtins.bool = False) -> Any:
        """The largest value or, along `dim`, (values, indices). There the first of a tie wins."""
        if isinstance(dim, Tensor):
            return self.maximum(dim)
        return self.amax() if dim is None else self._pick(self.argmax(dim, True), dim, keepdim)

    @or_axis
    def min(self, dim: int | Tensor | None = None, keepdim: builtins.bool = False) -> Any:
        if isinstance(dim, Tensor):
            return self.minimum(dim)
        return self.amin() if dim is None else self._pick(self.argmin(dim, True), dim, keepdim)

    def topk(
        self, k: int, dim: int = -1, largest: builtins.bool = True, sorted: builtins.bool = True
    ) -> Extremes:
        """The k largest values, or smallest, and their indices. They always come sorted."""
        if not 0 <= k <= self.size(dim):
            raise ValueError(f"cannot take the top {k} of {self.size(dim)} values")
        axis = axes.one_axis(dim, self.ndim)
        ascending = self.xp.argsort(self.array, axis)
        order = self.xp.flip(ascending, axis) if largest else ascending
        return self._pick(constant(order[axes.along(axis, slice(k))]), dim, keepdim=True)

    def _pick(self, indices: Tensor, dim: int, keepdim: builtins.bool) -> Extremes:
        found = (self._gather(dim, indices), indices)
        return Extremes(*(part if keepdim else part.squeeze(dim) for part in found))

    def _count(self, dim: Dims) -> int:
        return math.prod(self.shape[axis] for axis in axes.many_axes(dim, self.ndim))

    def softmax(self, dim: int) -> Tensor:
        """y = eˣ/Σeˣ, and ∂x = y·(g - Σ g·y). Shifting x by its maximum avoids overflow."""
        x, over = self._floating(), axes.many_axes([dim], self.ndim)
        value = x.xp.exp(x.array - x.array.max(over, keepdims=True))
        value /= kernels.total(value, over)
        return record(
            "softmax",
            value,
            (x, lambda grad, y: y * (grad - grad._dot(y, over))),
            needs_output=True,
        )

    def log_softmax(self, dim: int) -> Tensor:
        """y = x - ln Σeˣ, and ∂x = g - eʸ·Σg. It stays exact where softmax underflows to 0."""
        x, over = self._floating(), axes.many_axes([dim], self.ndim)
        shifted = x.array - x.array.max(over, keepdims=True)
        return record(
            "log_softmax",
            shifted - x.xp.log(kernels.total(x.xp.exp(shifted), over)),
            (x, lambda grad, y: grad - y.exp() * grad.sum(over, keepdim=True)),
            needs_output=True,
        )

    # Shapes. These ops only move numbers, so each rule moves the gradient back.

    def reshape(self, *shape: Any) -> Tensor:
        before = self.array.shape
        value = self.array.reshape(axes.unpack(shape))
        is_view = self.array.flags.c_contiguous or self.xp.may_share_memory(value, self.array)
        return record("reshape", value, (self, lambda grad: grad.reshape(before)), is_view=is_view)

    def view(self, *shape: Any) -> Tensor:
        """reshape, for writing through. If it had to copy, a write would be lost, and raises."""
        result = self.reshape(*shape)
        if result._version is not self._version:
            result._version.is_writable = False
        return result

    def view_as(self, other: Tensor) -> Tensor:
        return self.view(other.shape)

    def flatten(self, start_dim: int = 0, end_dim: int = -1) -> Tensor:
        start, end = (axes.one_axis(dim, self.ndim) for dim in (start_dim, end_dim))
        if start > end:
            raise ValueError(f"flatten's start_dim {start_dim} comes after its end_dim {end_dim}")
        shape = self.shape
        return self.reshape(*shape[:start], math.prod(shape[start : end + 1]), *shape[end + 1 :])

    def squeeze(self, dim: Dims = None) -> Tensor:
        ones = tuple(axis for axis in axes.many_axes(dim, self.ndim) if self.shape[axis] == 1)
        return self.reshape(axes.without(self.shape, ones))

    def unsqueeze(self, dim: int) -> Tensor:
        axis = axes.one_axis(dim, self.ndim + 1)
        return self.reshape(*self.shape[:axis], 1, *self.shape[axis:])

    def permute(self, *dims: Any) -> Tensor:
        order = [axes.one_axis(dim, self.ndim) for dim in axes.unpack(dims)]
        if sorted(order) != list(range(self.ndim)):
            raise ValueError(f"permute must name each axis of {self.shape} once, not {order}")
        return record(
            "permute",
            self.array.transpose(order),
            (self, lambda grad: grad.permute([order.index(axis) for axis in range(len(order))])),
            is_view=True,
        )

    def transpose(self, dim0: int, dim1: int) -> Tensor:
        return record(
            "transpose",
            self.array.swapaxes(dim0, dim1) if self.array.ndim else self.array,
            (self, lambda grad: grad.transpose(dim0, dim1)),
            is_view=True,
        )

    @property
    def T(self) -> Tensor:
        """All axes reversed."""
        return self.permute(*reversed(range(self.ndim)))

    @property
    def mT(self) -> Tensor:
        """The last two axes swapped: each matrix of a batch, transposed."""
        return self.transpose(-2, -1)

    def t(self) -> Tensor:
        if self.ndim > 2:
            raise ValueError(f"t() is for matrices, not shape {self.shape}: use .transpose(i, j)")
        return self.T

    def expand(self, *sizes: Any) -> Tensor:
        """Broadcast without copying; -1 keeps a size. The walk sums the gradient back."""
        shape = axes.unpack(sizes)
        if -1 in shape:
            own = (-1,) * len(shape) + self.shape
            shape = tuple(own[i] if n == -1 else n for i, n in enumerate(shape, -len(shape)))
        try:
            value = self.xp.broadcast_to(self.array, shape)
        except ValueError:
            raise ValueError(f"shape {self.shape} does not broadcast to {shape}") from None
        if value.size == self.array.size:  # nothing is repeated, so it may be written to
            value = self.array.reshape(shape)
        return record("expand", value, (self, lambda grad: grad), is_view=True)

    def __getitem__(self, key: Any) -> Tensor:
        x = self
        for step in axes.integers_first(axes.plain_key(key, self.array)):
            x = x._index(step)
        return x

    def _index(self, key: Key) -> Tensor:
        """Each picked element's gradient goes back to where it was picked from."""
        shape = self.shape
        return record(
            "index",
            self.array[key],
            (self, lambda grad: scatter(shape, [(key, grad)])),
            is_view=not axes.has_arrays(key),
        )

    def gather(self, dim: int, index: Tensor) -> Tensor:
        """For dim = 1: result[i, j] = self[i, index[i, j]]."""
        axis = axes.one_axis(dim, self.ndim)
        axes.check_indices("gather index", index, self._count(dim))
        others = [n > self.shape[i] for i, n in enumerate(index.shape[: self.ndim]) if i != axis]
        if index.ndim != self.ndim or any(others):
            raise ValueError(f"gather's index has shape {index.shape}, the tensor {self.shape}")
        return self._gather(dim, index)

    def _gather(self, dim: int, index: Tensor) -> Tensor:
        if self.ndim == 0:
            return self.clone()
        key = list(self.xp.ix_(*(self.xp.arange(size) for size in index.shape)))
        key[axes.one_axis(dim, self.ndim)] = index
        return self[tuple(key)]

    def split(self, size: int | Sequence[int], dim: int = 0) -> tuple[Tensor, ...]:
        axis, length = axes.one_axis(dim, self.ndim), self.size(dim)
        return tuple(self[axes.along(axis, piece)] for piece in axes.pieces(size, length))

    def chunk(self, chunks: int, dim: int = 0) -> tuple[Tensor, ...]:
        if chunks < 1:
            raise ValueError(f"the number of chunks must be at least 1, not {chunks}")
        return self.split(max(math.ceil(self.size(dim) / chunks), 1), dim)

    def __iter__(self) -> Iterator[Tensor]:
        return (self[row] for row in range(len(self)))

    # Copies and conversions

    def clone(self) -> Tensor:
        return record("clone", self.array.copy(), (self, lambda grad: grad))

    def contiguous(self) -> Tensor:
        return self if self.array.flags.c_contiguous else self.clone()

    def detach(self) -> Tensor:
        """The same memory, cut off from the graph."""
        return Tensor._of(self.array, self._version)

    @property
    def data(self) -> Tensor:
        return self.detach()

    @data.setter
    def data(self, source: Tensor) -> None:
        if not isinstance(source, Tensor):
            raise TypeError(f".data must be a Tensor, not {type(source).__name__}")
        if self.requires_grad and not source.is_floating_point():
            raise TypeError(f"a tensor that requires grad cannot hold {source.dtype} values")
        self._version.writes += 1
        self.array, self._version = source.array, source._version

    def to(self, device: Any = None, dtype: Any = None, non_blocking: object = False) -> Tensor:
        """On another device, in another dtype, or both: to("cuda"), to(float64), to(tensor)."""
        if isinstance(device, Tensor):
            device, dtype = device.device, device.dtype
        elif not isinstance(device, str | None):
            device, dtype = None, device
        value = self.array if device is None else backend.move(self.array, device)
        value = value if dtype is None else dtypes.to_array(value, dtype)
        if value is self.array:
            return self
        if value.dtype.kind != "f":
            return constant(value)
        home = self.device
        return record("to", value, (self, lambda grad: grad.to(home)))

    def cpu(self) -> Tensor:
        return self.to("cpu")

    def cuda(self) -> Tensor:
        return self.to("cuda")

    def type(self, dtype: dtypes.DType) -> Tensor:
        return self.to(dtype=dtype)

    def float(self) -> Tensor:
        return self.to(dtypes.float32)

    def double(self) -> Tensor:
        return self.to(dtypes.float64)

    def long(self) -> Tensor:
        return self.to(dtypes.int64)

    def bool(self) -> Tensor:
        return self.to(dtypes.bool_)

    def _floating(self) -> Tensor:
        return self if self.array.dtype.kind == "f" else self.float()

    # Step functions. They are flat wherever they have a slope at all, so nothing is recorded.

    __eq__ = eq = _comparison(operator.eq)  # type: ignore[assignment]
    __ne__ = ne = _comparison(operator.ne)  # type: ignore[assignment]
    __lt__, __le__ = _comparison(operator.lt), _comparison(operator.le)
    __gt__, __ge__ = _comparison(operator.gt), _comparison(operator.ge)
    __and__, __or__ = _comparison(operator.and_), _comparison(operator.or_)
    __hash__ = object.__hash__  # in a set or a dict, identity decides

    def __invert__(self) -> Tensor:
        return constant(~self.array)

    def sign(self) -> Tensor:
        return constant(self.xp.sign(self.array)).masked_fill(self.isnan(), 0)

    def isnan(self) -> Tensor:
        return constant(self.xp.isnan(self.array))

    def isfinite(self) -> Tensor:
        return constant(self.xp.isfinite(self.array))

    @or_axis
    def argmax(self, dim: int | None = None, keepdim: builtins.bool = False) -> Tensor:
        return constant(self.array.argmax(dim, keepdims=keepdim))

    @or_axis
    def argmin(self, dim: int | None = None, keepdim: builtins.bool = False) -> Tensor:
        return constant(self.array.argmin(dim, keepdims=keepdim))

    @or_axis
    def all(self, dim: Dims = None, keepdim: builtins.bool = False) -> Tensor:
        return constant(self.array.all(axes.many_axes(dim, self.ndim), keepdims=keepdim))

    @or_axis
    def any(self, dim: Dims = None, keepdim: builtins.bool = False) -> Tensor:
        return constant(self.array.any(axes.many_axes(dim, self.ndim), keepdims=keepdim))


def scatter(shape: Shape, pieces: Sequence[tuple[Key, Tensor]]) -> Tensor:
    """Zeros, with each piece added in at its key. It mirrors indexing: each is the other's rule."""
    first = pieces[0][1]
    value = first.xp.zeros_like(first.array, shape=shape)  # in the pieces' memory order
    for key, piece in pieces:
        if axes.has_arrays(key):
            first.xp.add.at(value, key, piece.array)  # `+=` would count a repeated index once
        else:
            value[key] += piece.array
    rules = [(piece, operator.methodcaller("_index", key)) for key, piece in pieces]
    return record("scatter", value, *rules)
