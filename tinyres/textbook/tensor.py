"""1. Backpropagation.

A *network* is a function with adjustable numbers, its *weights*. One number, the *loss* L, says how
wrong its answers are. To improve them we need each weight's *gradient* ∂L/∂w: how fast L changes
when w does. We only ever differentiate L, so we write ∂w as shorthand for ∂L/∂w.

L is computed by many small operations, or *ops*, and each is easy to differentiate. If an op makes
y from x, the chain rule takes us one step back, from y's gradient to x's:

    ∂L/∂x = ∂L/∂y · dy/dx        or for short        ∂x = ∂y · dy/dx

If x and y are arrays, each entry of x adds up its effects on all entries of y:
∂xⱼ = Σᵢ ∂yᵢ · dyᵢ/dxⱼ. A function that takes this step is a *rule*. In the code, its argument ∂y is
called `grad`.

So there are two passes. Forward, each op computes its value and stores a rule for each input.
Backward, we start from ∂L = 1 and apply the rules, from the last op to the first:

>>> a, b = Tensor(2.0), Tensor(3.0)
>>> c = a * b
>>> loss = c + a
>>> loss.backward()  # The + gives 1 to c and 1 to a. The * then gives 1·b to a, and 1·a to b.
>>> print(a.grad, b.grad)
4.0 2.0
"""

from __future__ import annotations

import itertools
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any

import numpy as np

from .slips import NotAnArray, check_unchanged

Array = Any  # a NumPy array, or a CuPy array on a GPU
Shape = tuple[int, ...]
Rule = Callable[[Array], Array]

clock = itertools.count()  # next(clock) gives 0, 1, 2, …


class Tensor(NotAnArray):
    """An array of floats that remembers how it was computed.

    Its *edges* lead back to the inputs of the op that made it. Its `xp` is the module that does
    the arithmetic: NumPy, or CuPy, its twin for graphics cards (GPUs). Where you would write
    np.exp(…), write x.xp.exp(…).

    Tensors know only +, - and *. For x/2 and x², write x * 0.5 and x * x.
    """

    def __init__(self, array: Array) -> None:
        self.xp = module_of(array)
        self.array = self.xp.asarray(array).astype(float)
        self.shape = self.array.shape
        self.grad = self.xp.zeros(self.shape)  # backward() adds the gradient to this
        self.birth = next(clock)  # a newer tensor has a higher number
        self.op = "leaf"  # the op that made it. Data and weights come from none: they are leaves
        self.edges: list[tuple[Tensor, Rule]] = []  # that op's inputs, each with its rule
        self.leaves_then: list[tuple[Tensor, bytes]] = []  # only for check_unchanged

    def __add__(self, other: Tensor | float) -> Tensor:
        """y = a + b. A change in either reaches y as it is, so ∂a = ∂y and ∂b = ∂y.

        Every op ends in record(name, value, (input, rule), …), which makes the result. The rules
        do not run now. Each is a function that is stored for the backward pass to call.
        """
        a, b = self, as_tensor(other, self.xp)
        y = a.array + b.array
        return record("add", y, (a, lambda grad: grad), (b, lambda grad: grad))

    def __mul__(self, other: Tensor | float) -> Tensor:
        """y = a·b, entry by entry. Each factor scales the other: ∂a = ∂y·b and ∂b = ∂y·a."""
        a, b = self, as_tensor(other, self.xp)
        y = a.array * b.array
        return record("mul", y, (a, lambda grad: grad * b.array), (b, lambda grad: grad * a.array))

    def __neg__(self) -> Tensor:
        """-x. An op that is built from other ops needs no rule of its own."""
        return self * -1

    def __sub__(self, other: Tensor | float) -> Tensor:
        return self + -as_tensor(other, self.xp)

    def sum(self) -> Tensor:
        """y = Σ x. Every entry counts once, so every entry gets ∂y."""
        return record("sum", self.array.sum(), (self, lambda grad: grad * self.xp.ones(self.shape)))

    def mean(self) -> Tensor:
        return self.sum() * (1 / self.array.size)

    def reshape(self, *shape: int) -> Tensor:
        """The same entries in another shape. The rule puts the old shape back."""
        y = self.array.reshape(shape)
        return record("reshape", y, (self, lambda grad: grad.reshape(self.shape)))

    def permute(self, *order: int) -> Tensor:
        """The same axes in another order. The rule puts the old order back."""
        y = self.array.transpose(order)
        undo = np.argsort(np.mod(order, len(order))).tolist()  # where each old axis went
        return record("permute", y, (self, lambda grad: grad.transpose(undo)))

    def backward(self, gradient: Array = 1.0) -> None:
        """Run the backward pass from here. `gradient` is ∂self, which for the loss itself is 1."""
        gradient = self.xp.asarray(gradient)
        if gradient.shape != self.shape:
            raise ValueError(f"backward needs one number, or a gradient of shape {self.shape}")
        check_unchanged(newest_first(self))
        backpropagate(self, gradient)

    # Skip the rest of this class on a first reading: it is for 2 + x, 2 - x, 2 * x and print(x).

    __array_ufunc__ = None  # makes NumPy leave `array * x` to us

    def __radd__(self, other: float) -> Tensor:
        return self + other

    def __rsub__(self, other: float) -> Tensor:
        return -self + other

    def __rmul__(self, other: float) -> Tensor:
        return self * other

    def __repr__(self) -> str:
        return f"Tensor({self.array}, op={self.op})"


def record(op: str, value: Array, *edges: tuple[Tensor, Rule]) -> Tensor:
    """Make an op's result from its name, its value, and an (input, rule) pair for each input.

    A rule must change no array, neither `grad` nor one from the forward pass: both are used again.
    """
    y = Tensor(value)
    y.op = op
    y.edges = list(edges)
    y.leaves_then = [(x, x.array.tobytes()) for x, _ in edges if x.op == "leaf"]
    return y


def sum_to_shape(grad: Array, shape: Shape) -> Array:
    """Undo broadcasting: sum `grad` down to the shape of the input that it belongs to.

    To add a bias of shape (3,) to a batch of shape (8, 3), NumPy repeats the bias 8 times. The bias
    affects the loss through every repeat, so its gradient is the sum of theirs. NumPy repeats in
    two ways: it puts new axes in front, and it stretches axes of length 1.

    >>> sum_to_shape(np.ones((8, 3)), (3,))
    array([8., 8., 8.])
    >>> sum_to_shape(np.ones((8, 3)), (1, 3))
    array([[8., 8., 8.]])

    Beware of unwanted repeats: outputs of shape (8, 1) minus targets of shape (8,) make (8, 8).
    """
    while grad.ndim > len(shape):
        grad = grad.sum(axis=0)
    for axis, length in enumerate(shape):
        if length == 1:
            grad = grad.sum(axis=axis, keepdims=True)
    return grad


def backpropagate(root: Tensor, gradient: Array) -> None:
    """Given ∂root, add ∂x to `x.grad`, for the root and every x that it was computed from.

    An x that is used by several ops affects the loss through each of them, and the effects add:

        ∂x = Σ rule(∂y)        over every y that has an edge (x, rule)

    We call each term a *share*, and put it through sum_to_shape, so that no rule has to think of
    broadcasting. A tensor passes its gradient on only when all of its users have given their
    share. They are all newer than it is, so we take the tensors in the order of newest_first.

    That way each rule is called once. To pass each share on by itself would give the same sum, but
    it would walk every path back from the root, and 50 lines of y = y + y make 2⁵⁰ paths.

    `.grad` adds up over calls to backward(). If we passed `.grad` on, a second call would send
    the first call's gradient back again. So this call keeps its own dict from tensor to gradient,
    which starts as {root: gradient}. Add to an entry with a + b, which makes a new array. The
    in-place += would be wrong, because a rule may return the very array that it was given.
    """
    grads = {root: gradient}
    for y in newest_first(root):
        y.grad += grads[y]
        for x, rule in y.edges:
            share = sum_to_shape(rule(grads[y]), x.shape)
            grads[x] = grads.get(x, 0) + share


def newest_first(root: Tensor) -> list[Tensor]:
    """The root and everything that it was computed from, each once.

    This is a loop because Python stops a recursion at 1,000 calls, and networks go deeper.
    """
    found = {root}
    to_visit = [root]
    while to_visit:
        y = to_visit.pop()
        for x, _ in y.edges:
            if x not in found:
                found.add(x)
                to_visit.append(x)
    return sorted(found, key=lambda tensor: tensor.birth, reverse=True)


def as_tensor(value: Tensor | float, xp: ModuleType) -> Tensor:
    """Wrap a plain number, such as the 2 in `x * 2`. A Tensor stays as it is."""
    return value if isinstance(value, Tensor) else Tensor(xp.asarray(value))


def module_of(array: Array) -> ModuleType:
    """NumPy or CuPy, whichever made the array."""
    cupy = sys.modules.get("cupy")  # None unless you have imported it
    return cupy if cupy and isinstance(array, cupy.ndarray) else np
