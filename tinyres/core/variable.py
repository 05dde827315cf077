"""The second third of a Tensor: its place in the graph, its `.grad`, and writes to its memory.

A rule reads its op's inputs long after the op ran. If one was overwritten in between, the gradient
would be silently wrong. So every write counts itself in a Version, and backward checks the counts.
"""

import operator
import weakref
from collections.abc import Callable
from typing import Any, Self

from .axes import integers_first, plain_key, repeats_elements
from .backend import Array, check_same_device, device_of, move
from .dtypes import to_array
from .graph import Node, Recording, Value, Version, backpropagate, is_grad_enabled
from .random import generator
from .storage import Storage


class Variable(Storage):
    __slots__ = ()

    @classmethod
    def _of(cls, array: Array, version: Version | None = None, node: Node | None = None) -> Self:
        """Wrap an array as it is, with no checks."""
        new = object.__new__(cls)
        new.array, new._version, new._node, new._grad = array, version or Version(), node, None
        return new

    def _alias(self, node: Node | None) -> Self:
        """The same memory at another place in the graph."""
        return self._of(self.array, self._version, node)

    # Gradients

    @property
    def requires_grad(self) -> bool:
        return self._node is not None

    @requires_grad.setter
    def requires_grad(self, wanted: bool) -> None:
        if wanted == self.requires_grad:
            return
        if not self.is_leaf:
            raise RuntimeError("a computed tensor cannot leave its graph: use .detach()")
        if wanted and not self.is_floating_point():
            raise TypeError(f"only floats have gradients, and this is {self.dtype}: use .float()")
        self._node = Node("leaf", weakref.ref(self)) if wanted else None

    def requires_grad_(self, requires_grad: bool = True) -> Self:
        self.requires_grad = requires_grad
        return self

    @property
    def is_leaf(self) -> bool:
        """Whether it was made directly, not by a recorded op."""
        return self._node is None or not self._node.parents

    @property
    def grad(self) -> Value:
        """The sum of the gradients that backward has brought here, or None."""
        return self._grad

    @grad.setter
    def grad(self, grad: Value) -> None:
        if grad is not None:
            if not isinstance(grad, Variable) or grad.dtype != self.dtype:
                raise TypeError(f".grad must be None or a {self.dtype} Tensor")
            if grad.shape != self.shape:
                raise ValueError(f".grad must have the shape {self.shape}, not {grad.shape}")
            check_same_device(self.array, grad.array)
        self._grad = grad

    def retain_grad(self) -> None:
        """Have backward fill `.grad` here too. By default only leaves keep theirs."""
        self._tracked_node().keeps_grad = True

    def backward(
        self, gradient: Value = None, retain_graph: bool | None = None, create_graph: bool = False
    ) -> None:
        """Add ∂self/∂leaf to the `.grad` of every leaf that self depends on.

        `gradient` is ∂L/∂self. For a loss, which is one number, it is 1 and may be left out.
        """
        grads = backpropagate([self._seed(gradient)], None, retain_graph, create_graph)
        with Recording(create_graph):
            while grads:
                node, grad = grads.popitem()
                tensor = node.tensor()
                if tensor is not None and tensor._node is node:
                    # A rule may hand one array to several inputs, so each keeps its own copy.
                    tensor._grad = grad.clone() if tensor._grad is None else tensor._grad + grad

    def _tracked_node(self) -> Node:
        if self._node is None:
            raise RuntimeError(
                "this tensor has no graph: none of its inputs has requires_grad=True, "
                "or it was made under no_grad() or from a detached tensor"
            )
        return self._node

    def _seed(self, gradient: Value) -> tuple[Node, Value]:
        """Where the backward walk starts, and with which gradient."""
        node = self._tracked_node()
        if gradient is None:
            if self.array.size != 1:
                raise RuntimeError(
                    f"backward starts from one number, and this tensor has shape {self.shape}: "
                    "reduce it with .mean() or .sum(), or pass a gradient of that shape"
                )
            gradient = self._of(self.xp.ones_like(self.array))
        if not isinstance(gradient, Variable):
            raise TypeError(f"the gradient must be a Tensor, not {type(gradient).__name__}")
        if gradient.shape != self.shape:
            raise ValueError(f"the gradient has shape {gradient.shape}, the tensor {self.shape}")
        check_same_device(self.array, gradient.array)
        return node, gradient.to(self.dtype)  # type: ignore[attr-defined]

    def __getstate__(self) -> tuple[Array, bool, Value]:
        """A copy or a pickle holds the numbers, and is a new leaf."""
        if not self.is_leaf:
            raise RuntimeError("a computed tensor cannot be copied with its graph: use .detach()")
        return self.array, self.requires_grad, self._grad

    def __setstate__(self, state: tuple[Array, bool, Value]) -> None:
        self.array, requires_grad, self._grad = state
        self._version, self._node = Version(), None
        self.requires_grad = requires_grad

    # Writes

    def _write(self, source: Any) -> Any:
        """Allow and count one write of `source` into this tensor. Returns the raw source."""
        if is_grad_enabled() and (self._node is not None or getattr(source, "_node", None)):
            raise RuntimeError(
                "in-place writes are not recorded, so gradients cannot pass through them: update "
                "weights inside `with no_grad():`, and build results with stack, cat or where"
            )
        if repeats_elements(self.array) or not self._version.is_writable:
            raise RuntimeError(
                "this tensor comes from expand(), or from a view() that had to copy, so it cannot "
                "be written to: write to the original, or to a .clone()"
            )
        if isinstance(source, Storage):
            source = source.array
            check_same_device(self.array, source)
        elif not isinstance(source, int | float):
            dtype = self.dtype if self.is_floating_point() else None
            source = move(to_array(source, dtype), device_of(self.array))
        self._version.writes += 1
        return source

    def __setitem__(self, key: Any, value: Any) -> None:
        *first, last = integers_first(plain_key(key, self.array))
        target = self.array[first[0]] if first else self.array
        target[last] = self._write(value)

    def copy_(self, source: Any) -> Self:
        """Overwrite with the values of `source`, which may be on another device."""
        self[...] = source.to(self.device) if hasattr(source, "_node") else source
        return self

    def fill_(self, value: Any) -> Self:
        return self.copy_(value)

    def zero_(self) -> Self:
        return self.copy_(0)

    def normal_(self, mean: float = 0.0, std: float = 1.0) -> Self:
        return self._fill_with_floats(generator().normal(mean, std, self.shape))

    def uniform_(self, low: float = 0.0, high: float = 1.0, /) -> Self:
        return self._fill_with_floats(generator().uniform(low, high, self.shape))

    def _fill_with_floats(self, values: Array) -> Self:
        if not self.is_floating_point():
            raise TypeError(f"a {self.dtype} tensor would round the random numbers: use .float()")
        return self.copy_(values)

    def add_(self, other: Any, *, alpha: float = 1) -> Self:
        return self._update(operator.iadd, other if alpha == 1 else alpha * other)

    def sub_(self, other: Any, *, alpha: float = 1) -> Self:
        return self._update(operator.isub, other if alpha == 1 else alpha * other)

    def mul_(self, other: Any) -> Self:
        return self._update(operator.imul, other)

    def div_(self, other: Any) -> Self:
        return self._update(operator.itruediv, other)

    def _update(self, in_place: Callable[[Array, Any], Array], other: Any) -> Self:
        source = self._write(other)
        try:
            in_place(self.array, source)
        except (TypeError, ValueError) as error:
            raise self._cannot_hold() from error
        return self

    def _augment(self, op: str, other: Any) -> Self:
        """`out += x` on tracked tensors makes a new tensor, of out's shape and dtype.

        A weight is the exception: rebinding its name would leave the model's copy unchanged.
        """
        tracked = self._node is not None or getattr(other, "_node", None) is not None
        is_weight = self._node is not None and self.is_leaf
        if is_weight or not (tracked and is_grad_enabled()):
            return getattr(self, op + "_")(other)
        result = getattr(self, op)(other)
        if result.shape != self.shape or not self.is_floating_point():
            raise self._cannot_hold()
        return result.to(self.dtype)

    def _cannot_hold(self) -> Exception:
        return RuntimeError(
            f"the result does not fit this tensor's shape {self.shape} and dtype {self.dtype}, "
            "which in-place arithmetic cannot change: write x = x + y instead of x += y"
        )

    def __iadd__(self, other: Any) -> Self:
        return self._augment("add", other)

    def __isub__(self, other: Any) -> Self:
        return self._augment("sub", other)

    def __imul__(self, other: Any) -> Self:
        return self._augment("mul", other)

    def __itruediv__(self, other: Any) -> Self:
        return self._augment("div", other)
