"""Tensor: an array and its place in the graph. Its methods are a table of contents for ops/.

>>> x = Tensor([1.0, 2.0, 3.0], requires_grad=True)
>>> (x * x).sum().backward()
>>> x.grad
tensor([2., 4., 6.])
"""

from __future__ import annotations

import builtins
import operator
from collections.abc import Iterator
from types import ModuleType
from typing import Any, Self
from weakref import ref

import numpy as np

from ..ops import (
    activations,
    arithmetic,
    choices,
    comparisons,
    conversions,
    elementwise,
    extremes,
    indexing,
    reductions,
    shapes,
    writes,
)
from ..ops.extra.methods import PyTorchMethods
from ..ops.writes import in_place
from . import backend, dtypes, graph
from .axes import Shape, Size, more_keywords, one_axis
from .backend import Array, Device
from .graph import Node
from .memory import Version, copies


class Tensor(PyTorchMethods):
    """An array that remembers how it was computed.

    `Tensor(data)` makes float32, as in PyTorch: what is float32 already is shared, unless it is to
    be trained. `tinyres.tensor(data)` always copies, and keeps the data's dtype.
    The base class adds PyTorch's further methods, composed of those below. A reader can skip it.
    """

    _FIELDS = ("array", "_node", "_grad", "_version", "_source", "_views", "_strides", "_moves")
    __slots__ = ("__dict__", "__weakref__", *_FIELDS)
    array: Array  # NumPy's or CuPy's. Nothing done to it directly is tracked.
    _node: Node | None  # its place in the graph; None if it needs no gradient
    _leaf: Node | None = None  # the place that it returns to, after being frozen
    _grad: Tensor | None
    _version: Version  # this and the rest are for views, and for writes in place: see memory/
    _source: Any  # how it was taken, if it is a view
    _views: Any  # those that were taken from it
    _strides: Any  # those that it claims, if it lies in an unusual order
    _moves: Any  # then also the way to it from the whole block

    def __init__(self, data: Any = (), requires_grad: Any = False, *sizes: builtins.int) -> None:
        if isinstance(data, builtins.int) and not isinstance(requires_grad, builtins.bool):
            data, requires_grad = Size((data, requires_grad, *sizes)), False  # Tensor(2, 3)
        array = dtypes.data_or_shape((data,), dtypes.float32)
        copies.set_state(self, (array.copy() if requires_grad else array, requires_grad, None))
        if isinstance(data, Tensor) and not requires_grad:
            writes.become(self, data.float().view_as(data))

    @staticmethod
    def _of(array: Array, version: Version | None = None) -> Tensor:
        """Wrap an array as it is, with no checks."""
        new = object.__new__(Tensor)
        new.array = np.asarray(array) if isinstance(array, np.generic) else array  # a 0-d result
        new._node = new._grad = new._source = new._views = new._strides = new._moves = None
        new._version = version or Version()
        return new

    def _alias(self, node: Node | None) -> Tensor:
        """The same memory at another place in the graph."""
        new = Tensor._of(self.array, self._version)
        new._node = node
        return new

    # Gradients

    backward = graph.backward

    @property
    def grad(self) -> Any:
        """The sum of the gradients that backward has brought here, or None."""
        return self._grad

    @grad.setter
    def grad(self, grad: Tensor | None) -> None:
        if grad is not None:
            if not isinstance(grad, Tensor) or grad.dtype != self.dtype:
                raise TypeError(f".grad must be None or a {self.dtype} Tensor")
            if grad.shape != self.shape:
                raise ValueError(f".grad must have the shape {self.shape}, not {grad.shape}")
            backend.check_same_device(self.array, grad.array)
        self._grad = grad

    @property
    def requires_grad(self) -> builtins.bool:
        return self._node is not None

    @requires_grad.setter
    def requires_grad(self, wanted: builtins.bool) -> None:
        if wanted == self.requires_grad:
            return
        if not self.is_leaf:
            raise RuntimeError("a computed tensor cannot leave its graph: use .detach()")
        if wanted and not self.is_floating_point():
            raise TypeError(f"only floats have gradients, and this is {self.dtype}: use .float()")
        self._leaf = self._leaf or Node(graph.LEAF, tensor=ref(self))
        self._source = None  # from here on it has a history of its own
        self._node = self._leaf if wanted else None

    def requires_grad_(self, requires_grad: builtins.bool = True) -> Self:
        self.requires_grad = requires_grad
        return self

    @property
    def is_leaf(self) -> builtins.bool:
        """Whether it was made directly, not by a recorded op."""
        return self._node is None or not self._node.parents

    def retain_grad(self) -> None:
        """Have backward fill `.grad` here too. By default only leaves keep theirs."""
        self._tracked_node().tensor = ref(self)

    def _tracked_node(self) -> Node:
        if self._node is None:
            raise RuntimeError(
                "this tensor has no graph: none of its inputs has requires_grad=True, "
                "or it was made under no_grad() or from a detached tensor"
            )
        return self._node

    # Ops

    __add__ = __radd__ = arithmetic.add
    __mul__ = __rmul__ = mul = arithmetic.mul
    __sub__, __rsub__ = arithmetic.sub, arithmetic.reflected(arithmetic.sub)
    __truediv__, __rtruediv__ = arithmetic.div, arithmetic.reflected(arithmetic.div)
    __pow__, __rpow__ = arithmetic.pow, arithmetic.reflected(arithmetic.pow)
    __matmul__, __rmatmul__ = arithmetic.matmul, arithmetic.reflected(arithmetic.matmul)
    __neg__ = neg = arithmetic.neg
    pow, matmul = arithmetic.pow, arithmetic.matmul
    __array_priority__ = 1000  # makes `array * tensor` call the tensor's __rmul__

    exp, log, sqrt = elementwise.exp, elementwise.log, elementwise.sqrt
    sin, cos = elementwise.sin, elementwise.cos
    __abs__ = abs = elementwise.abs

    relu, tanh, sigmoid = activations.relu, activations.tanh, activations.sigmoid
    softmax = more_keywords(activations.softmax)
    log_softmax = more_keywords(activations.log_softmax)

    where, masked_fill, clamp = choices.where, choices.masked_fill, choices.clamp
    maximum, minimum = choices.maximum, choices.minimum

    sum, mean = more_keywords(reductions.sum), more_keywords(reductions.mean)
    var, std = more_keywords(reductions.var), more_keywords(reductions.std)
    norm, sum_to_size = more_keywords(reductions.norm), reductions.sum_to_size

    max, min = more_keywords(extremes.max), more_keywords(extremes.min)
    amax, amin = more_keywords(extremes.amax), more_keywords(extremes.amin)
    topk = extremes.topk

    reshape, view, flatten = shapes.reshape, shapes.view, shapes.flatten
    squeeze, unsqueeze, expand = shapes.squeeze, shapes.unsqueeze, shapes.expand
    permute, transpose = shapes.permute, shapes.transpose
    clone, contiguous, _packed = shapes.clone, shapes.contiguous, shapes.packed

    __getitem__, gather = indexing.getitem, indexing.gather
    split, chunk = indexing.split, indexing.chunk

    __eq__ = eq = comparisons.comparison("eq", operator.eq)  # type: ignore[assignment]
    __ne__ = ne = comparisons.comparison("ne", operator.ne)  # type: ignore[assignment]
    __lt__ = lt = comparisons.comparison("lt", operator.lt)
    __le__ = le = comparisons.comparison("le", operator.le)
    __gt__ = gt = comparisons.comparison("gt", operator.gt)
    __ge__ = ge = comparisons.comparison("ge", operator.ge)
    __and__ = __rand__ = comparisons.logic("and", operator.and_)
    __or__ = __ror__ = comparisons.logic("or", operator.or_)
    __xor__ = __rxor__ = comparisons.logic("xor", operator.xor)
    __invert__ = comparisons.invert
    __hash__ = object.__hash__  # in a set or a dict, identity decides
    sign, isnan, isfinite = comparisons.sign, comparisons.isnan, comparisons.isfinite
    argmax, argmin = more_keywords(comparisons.argmax), more_keywords(comparisons.argmin)
    all, any = more_keywords(comparisons.all), more_keywords(comparisons.any)

    __setitem__, copy_, fill_, zero_ = writes.setitem, writes.copy_, writes.copy_, writes.zero_
    add_, sub_, mul_, div_ = writes.add_, writes.sub_, writes.mul_, writes.div_
    normal_, uniform_ = writes.normal_, writes.uniform_
    __iadd__, __isub__, __imul__, __itruediv__ = add_, sub_, mul_, div_
    __ipow__, __iand__, __ior__, __ixor__ = map(in_place, (pow, __and__, __or__, __xor__))

    to, detach = conversions.to, conversions.detach
    data = property(conversions.detach, conversions.set_data)
    float, double = conversions.converter(dtypes.float32), conversions.converter(dtypes.float64)
    long, cpu = conversions.converter(dtypes.int64), conversions.converter("cpu")
    item, numpy = conversions.item, conversions.numpy
    __bool__, __float__ = map(conversions.as_number, (builtins.bool, builtins.float))
    __int__, __index__ = map(conversions.as_number, (builtins.int, operator.index))
    __repr__ = conversions.text
    __copy__, __deepcopy__ = copies.shallow_copy, copies.deep_copy
    __getstate__, __setstate__ = copies.get_state, copies.set_state

    @property
    def T(self) -> Tensor:
        """All axes reversed."""
        return shapes.permute(self, *reversed(range(self.ndim)))

    @property
    def mT(self) -> Tensor:
        """The last two axes swapped: each matrix of a batch, transposed."""
        return shapes.transpose(self, -2, -1)

    # Questions about the array

    @property
    def xp(self) -> ModuleType:
        """The module that owns the array: numpy or cupy."""
        return np if isinstance(self.array, np.ndarray) else backend.module_of(self.array)

    @property
    def device(self) -> Device:
        return backend.device_of(self.array)

    @property
    def dtype(self) -> dtypes.DType:
        return self.array.dtype

    @property
    def shape(self) -> Shape:
        return Size(self.array.shape)

    @property
    def ndim(self) -> builtins.int:
        return self.array.ndim

    def size(self, dim: builtins.int | None = None) -> Any:
        """The shape, or the length of one axis."""
        return self.shape if dim is None else self.shape[one_axis(dim, self.ndim)]

    def dim(self) -> builtins.int:
        return self.ndim

    def tolist(self) -> Any:
        return self.array.tolist()

    def numel(self) -> builtins.int:
        return self.array.size

    def is_floating_point(self) -> builtins.bool:
        return self.array.dtype.kind == "f"

    def __len__(self) -> builtins.int:
        return len(self.array)

    def __iter__(self) -> Iterator[Tensor]:
        return (self[row] for row in range(len(self)))


constant = Tensor._of  # an array as a Tensor that no gradient reaches
