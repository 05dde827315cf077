"""5. Where the weights live, and how they learn.

An op is handed its weights. A *module* owns them, and may own other modules, so that a whole
network is one object. Training is then a short loop:

>>> model = Linear(1, 1)  # y = w·x + b
>>> optimizer = SGD(model.parameters(), lr=0.1)  # will move w and b; lr sets the step size
>>> x, target = Tensor([[-1.0], [1.0]]), Tensor([[-1.0], [5.0]])  # two points on y = 3x + 2
>>> for step in range(100):
...     error = model(x) - target
...     loss = (error * error).mean()  # how wrong is it?
...     optimizer.zero_grad()          # forget the last step's gradients,
...     loss.backward()                # find the new ones,
...     optimizer.step()               # and move the weights
>>> print(model.weight.array.round(3), model.bias.array.round(3))
[[3.]] [2.]
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from types import ModuleType
from typing import Self

import numpy as np

from .conv import conv2d
from .initializers import kaiming_normal_
from .ops import linear
from .slips import refuse
from .tensor import Tensor


class Parameter(Tensor):
    """A Tensor that training may change: a weight or a bias."""

    # `w -= step` would make a new Tensor, and leave the network's own weight as it was.
    __iadd__ = __isub__ = __imul__ = refuse


def unpacked(value: object) -> list[object]:
    """The things in a list or a dict, and in the lists and dicts inside it."""
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list | tuple | set):
        return [thing for item in value for thing in unpacked(item)]
    return [value]


class Module:
    """A part of a network. Each kind says in `forward` what it computes."""

    training = True  # False while the network is tested. Only BatchNorm, in normalize.py, cares

    def forward(self, x: Tensor) -> Tensor:
        raise NotImplementedError

    def __call__(self, x: Tensor) -> Tensor:
        return self.forward(x)

    def modules(self) -> list[Module]:
        """This module and all the modules inside it, however deep."""
        found = [self]
        for part in unpacked(vars(self)):  # vars(self) is the dict of its attributes
            if isinstance(part, Module):
                found += part.modules()
        return found

    def tensors(self) -> list[Tensor]:
        """Every Tensor that those modules hold."""
        parts = unpacked([vars(module) for module in self.modules()])
        tensors = [part for part in parts if isinstance(part, Tensor)]
        return list(dict.fromkeys(tensors))  # drops repeats: a layer may be used twice

    def parameters(self) -> list[Tensor]:
        return [tensor for tensor in self.tensors() if isinstance(tensor, Parameter)]

    def train(self, mode: bool = True) -> None:
        """Switch to training mode. This trains nothing by itself."""
        for module in self.modules():
            module.training = mode

    def eval(self) -> None:
        """Switch to testing mode."""
        self.train(False)

    def to(self, xp: ModuleType) -> Self:
        """Only for a GPU: `model.to(cupy)` moves the network there. Make its optimizer after."""
        for tensor in self.tensors():
            tensor.xp = xp
            tensor.array, tensor.grad = xp.asarray(tensor.array), xp.asarray(tensor.grad)
        return self

    def __setattr__(self, name: str, value: object) -> None:
        """Skip this: it stops two slips that would hide weights from `parameters`."""
        if isinstance(value, Iterator):
            raise TypeError(f"{name} is a generator, which runs only once: make it a list")
        if isinstance(vars(self).get(name), Parameter) and not isinstance(value, Parameter | None):
            raise TypeError(f"{name} would stop learning: make it a Parameter, or set {name}.array")
        object.__setattr__(self, name, value)


class Linear(Module):
    """(N, in_features) → (N, out_features). It starts with Kaiming's weights and a bias of 0."""

    def __init__(self, in_features: int, out_features: int) -> None:
        self.weight = Parameter(np.zeros((out_features, in_features)))
        self.bias = Parameter(np.zeros(out_features))
        kaiming_normal_(self.weight)

    def forward(self, x: Tensor) -> Tensor:
        return linear(x, self.weight, self.bias)


class Conv2d(Module):
    """(N, in_channels, H, W) → (N, out_channels, rows, columns). It starts as Linear does."""

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: int,
        stride: int = 1,
        padding: int = 0,
    ) -> None:
        self.weight = Parameter(np.zeros((out_channels, in_channels, kernel_size, kernel_size)))
        self.bias = Parameter(np.zeros(out_channels))
        self.stride, self.padding = stride, padding
        kaiming_normal_(self.weight)

    def forward(self, x: Tensor) -> Tensor:
        return conv2d(x, self.weight, self.bias, self.stride, self.padding)


class Sequential(Module):
    """One layer after another. A layer is a module, or a plain function such as `relu`."""

    def __init__(self, *layers: Callable[[Tensor], Tensor]) -> None:
        self.layers = layers

    def forward(self, x: Tensor) -> Tensor:
        for layer in self.layers:
            x = layer(x)
        return x


class SGD:
    """Stochastic gradient descent. It is "stochastic" because each step sees one random batch."""

    def __init__(self, params: Iterable[Tensor], lr: float = 1e-3, momentum: float = 0) -> None:
        self.params = list(dict.fromkeys(params))  # each once
        if not self.params or lr < 0:
            raise ValueError("SGD needs at least one Parameter, and an lr that is not negative")
        self.lr = lr
        self.momentum = momentum
        self.velocity = {weight: weight.xp.zeros(weight.shape) for weight in self.params}

    def zero_grad(self) -> None:
        """backward() adds to `.grad`, so each step has to start from 0."""
        for weight in self.params:
            weight.grad = weight.xp.zeros(weight.shape)

    def step(self) -> None:
        """The gradient points uphill, so move each weight a little the other way.

            v ← momentum·v + ∂w        w ← w - lr·v

        The learning rate lr says how far. The velocity v is a fading sum of the gradients so far,
        in which the noise of single batches cancels. With a momentum of 0 it is just ∂w.
        """
        for weight in self.params:
            self.velocity[weight] = self.momentum * self.velocity[weight] + weight.grad
            weight.array -= self.lr * self.velocity[weight]
