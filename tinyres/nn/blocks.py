"""Residual blocks in the four usual orders. W is a weight layer, N a norm and f the activation.

    post-activation    f(x + N W f N W x)     the original ResNet
    pre-activation       x + W f N W f N x    nothing stands on the skip path
    pre-norm             x + W f W N x        most Transformers
    post-norm          N(x + W f W x)         the original Transformer

Whatever is outside the sum acts on the skip too, so the gradient has to pass it in every block.
"""

from collections.abc import Callable
from typing import Any

from ..core import Tensor, check_choice, check_sizes
from .containers import Sequential
from .initializers import kaiming_normal_, zeros_
from .layers import Conv2d, Linear
from .module import Module
from .norms import BatchNorm1d, BatchNorm2d, GroupNorm, LayerNorm
from .residual import Plain, Residual, ZeroPadShortcut
from .stateless import GELU, Identity, LeakyReLU, ReLU, Sigmoid, Tanh

__all__ = ["ACTIVATIONS", "ORDERS", "ConvBlock", "LinearBlock", "initialized"]

Activation = str | Callable[[], Module]  # a name below, or what makes the layer
Initializer = Callable[[Tensor], object]

ORDERS = ("post-activation", "pre-activation", "pre-norm", "post-norm")
ACTIVATIONS: dict[str, Callable[[], Module]] = {
    "relu": ReLU,
    "leaky_relu": LeakyReLU,
    "gelu": GELU,
    "tanh": Tanh,
    "sigmoid": Sigmoid,
    "linear": Identity,
}
NORMS = ("none", "batch", "layer")
SHORTCUTS = ("identity", "zero-pad", "projection")


def initialized(layer: Linear | Conv2d, init: Initializer | None) -> Module:
    """The layer, with weights from `init` and biases of 0. None keeps the layer's default."""
    if init is not None:
        init(layer.weight)
        if layer.bias is not None:
            zeros_(layer.bias)
    return layer


class LayerMaker:
    """Makes W, N, f and whole branches of them, for images or for vectors."""

    def __init__(
        self, images: bool, activation: Activation, norm: str, init: Initializer | None
    ) -> None:
        if isinstance(activation, str):
            check_choice("activation", activation, ACTIVATIONS)
            activation = ACTIVATIONS[activation]
        check_choice("norm", norm, NORMS)
        self.images, self.norm_kind, self.init = images, norm, init
        self.activation = activation

    def norm(self, width: int) -> list[Module]:
        """One norm or none, to be spliced in with *."""
        if self.norm_kind == "batch":
            return [BatchNorm2d(width) if self.images else BatchNorm1d(width)]
        if self.norm_kind == "layer":
            return [GroupNorm(1, width) if self.images else LayerNorm(width)]
        return []

    def weights(
        self, width: int, out: int, stride: int = 1, kernel: int = 3, bias: bool = False
    ) -> Module:
        """With BatchNorm it gets a bias only on request: the next norm would subtract it again."""
        bias = bias or self.norm_kind != "batch"
        if not self.images:
            return initialized(Linear(width, out, bias), self.init)
        return initialized(Conv2d(width, out, kernel, stride, kernel // 2, bias=bias), self.init)

    def branch(self, order: str, width: int, out: int, stride: int, layers: int) -> Sequential:
        """F's layers, in the order they run. The first W changes the width, and has the stride."""
        if order == "post-activation":
            steps = [self.weights(width, out, stride), *self.norm(out)]
            for _ in range(layers - 1):
                steps += [self.activation(), self.weights(out, out), *self.norm(out)]
        elif order == "pre-activation":
            steps = [*self.norm(width), self.activation(), self.weights(width, out, stride)]
            for _ in range(layers - 1):
                steps += [*self.norm(out), self.activation(), self.weights(out, out)]
        else:  # no norm stands between W and f, so each W but the last needs its bias
            steps = self.norm(width) if order == "pre-norm" else []
            steps += [self.weights(width, out, stride, bias=layers > 1)]
            for still_to_come in reversed(range(layers - 1)):
                steps += [self.activation(), self.weights(out, out, bias=still_to_come > 0)]
        return Sequential(*steps)


class _Block(Sequential):
    def __init__(
        self,
        images: bool,
        width: int,
        out_width: int | None,
        stride: int,
        *,
        residual: bool = True,
        order: str = "pre-activation",
        activation: Activation = "relu",
        norm: str = "batch",
        shortcut: str = "zero-pad",
        scale: float = 1.0,
        learn_scale: bool = False,
        layers: int = 2,
        init: Initializer | None = kaiming_normal_,
    ) -> None:
        check_choice("order", order, ORDERS)
        check_choice("shortcut", shortcut, SHORTCUTS)
        check_sizes(layers=layers, stride=stride)
        out_width = width if out_width is None else out_width
        make = LayerMaker(images, activation, norm, init)
        branch = make.branch(order, width, out_width, stride, layers)

        # The plain twin draws a projection too, so that all later weights match its sibling's.
        skip: Module | None = None
        if shortcut == "projection":
            skip = Sequential(make.weights(width, out_width, stride, kernel=1))
            if order == "post-activation":  # it ends as the branch does
                skip.extend(make.norm(out_width))
        elif (out_width, stride) != (width, 1) and residual:
            if shortcut == "identity" or out_width < width:
                raise ValueError(
                    f"the {shortcut} shortcut cannot go from width {width} to {out_width} "
                    f"with stride {stride}: use shortcut='projection'"
                )
            skip = ZeroPadShortcut(out_width, stride)

        body = Residual(branch, skip, scale, learn_scale) if residual else Plain(branch)
        if order == "post-activation":
            super().__init__(body, make.activation())  # f(x + F(x))
        elif order == "post-norm":
            super().__init__(body, *make.norm(out_width))  # N(x + F(x))
        else:
            super().__init__(body)  # x + F(x)


class LinearBlock(_Block):
    """A block of linear layers: (N, in_features) → (N, out_features).

    residual      False gives the plain twin: the same weights from the same seed, and no sum, so
                  no shortcut or scale either
    order         "pre-activation", "post-activation", "pre-norm" or "post-norm"
    activation    "relu", "leaky_relu", "gelu", "tanh", "sigmoid", "linear", or a layer's class
    norm          "batch", "layer" or "none"
    shortcut      "zero-pad" (the identity while the shape stays), "identity" or "projection"
    scale         the branch's factor in the sum, 1; `learn_scale=True` trains it
    layers        weight layers in the branch, 2
    init          fills each weight, `init.kaiming_normal_`; None keeps the layers' default
    """

    def __init__(self, in_features: int, out_features: int | None = None, **options: Any) -> None:
        super().__init__(False, in_features, out_features, 1, **options)


class ConvBlock(_Block):
    """A block of 3×3 convolutions, with LinearBlock's options. Its "layer" norm is GroupNorm(1)."""

    def __init__(
        self, in_channels: int, out_channels: int | None = None, stride: int = 1, **options: Any
    ) -> None:
        super().__init__(True, in_channels, out_channels, stride, **options)
