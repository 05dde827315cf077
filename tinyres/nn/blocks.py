"""Residual blocks in the four usual orders. W is a weight layer, N a norm and f the activation.

    post-activation    f(x + N W f N W x)     the original ResNet
    pre-activation       x + W f N W f N x    nothing stands on the skip path
    pre-norm             x + W f W N x        most Transformers
    post-norm          N(x + W f W x)         the original Transformer

Whatever is outside the sum acts on the skip too, so the gradient has to pass it in every block.
"""

from collections.abc import Callable, Collection
from typing import Any

from ..core.tensor import Tensor
from .containers import Sequential
from .initializers import kaiming_normal_, zeros_
from .layers import Conv2d, Linear, check_sizes
from .module import Module
from .norms import BatchNorm1d, BatchNorm2d, GroupNorm, LayerNorm
from .residual import Plain, Residual, ZeroPadShortcut
from .stateless import GELU, Identity, LeakyReLU, ReLU, Sigmoid, Tanh

Initializer = Callable[[Tensor], object]

# In the order they run: the steps up to the first W, up to each later W, then after the last W
# inside the branch, and after the sum.
ORDERS = {
    "post-activation": ("W", "NfW", "N", "f"),
    "pre-activation": ("NfW", "NfW", "", ""),
    "pre-norm": ("NW", "fW", "", ""),
    "post-norm": ("W", "fW", "", "N"),
}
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


def check_choice(name: str, value: str, choices: Collection[str]) -> None:
    if value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(choices)}; got {value!r}")


class Parts:
    """Makes W, N and f, for images or for vectors. `init=None` keeps each layer's default."""

    def __init__(self, images: bool, activation: str, norm: str, init: Initializer | None) -> None:
        check_choice("activation", activation, ACTIVATIONS)
        check_choice("norm", norm, NORMS)
        self.images, self.activation, self.norm, self.init = images, activation, norm, init

    def steps(self, letters: str, width: int, out_width: int, stride: int = 1) -> list[Module]:
        """The modules that the letters name. The first W changes the width, and has the stride."""
        modules = []
        for position, letter in enumerate(letters):
            if letter == "W":
                no_norm_follows = letters.startswith("Wf", position)
                modules.append(self.weight_layer(width, out_width, stride, bias=no_norm_follows))
                width, stride = out_width, 1
            elif letter == "f":
                modules.append(ACTIVATIONS[self.activation]())
            elif self.norm == "batch":
                modules.append(BatchNorm2d(width) if self.images else BatchNorm1d(width))
            elif self.norm == "layer":
                modules.append(GroupNorm(1, width) if self.images else LayerNorm(width))
        return modules

    def weight_layer(
        self, width: int, out_width: int, stride: int = 1, kernel: int = 3, bias: bool = False
    ) -> Module:
        """With BatchNorm it gets a bias only on request: the next norm would subtract it again."""
        bias = bias or self.norm != "batch"
        if not self.images:
            return self.initialized(Linear(width, out_width, bias))
        return self.initialized(Conv2d(width, out_width, kernel, stride, kernel // 2, bias=bias))

    def initialized(self, layer: Linear | Conv2d) -> Module:
        if self.init is not None:
            self.init(layer.weight)
            if layer.bias is not None:
                zeros_(layer.bias)
        return layer


class _Block(Sequential):
    def __init__(
        self,
        images: bool,
        width: int,
        out_width: int,
        stride: int,
        *,
        residual: bool = True,
        order: str = "pre-activation",
        activation: str = "relu",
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
        parts = Parts(images, activation, norm, init)
        first, later, last, after_sum = ORDERS[order]
        letters = first + later * (layers - 1) + last
        branch = Sequential(*parts.steps(letters, width, out_width, stride))

        # The plain twin draws a projection too, so that all later weights match its sibling's.
        skip: Module | None = None
        if shortcut == "projection":
            projection = parts.weight_layer(width, out_width, stride, kernel=1)
            skip = Sequential(projection, *parts.steps(last, out_width, out_width))
        elif (out_width, stride) != (width, 1) and residual:
            if shortcut == "identity" or out_width < width:
                raise ValueError(
                    f"the {shortcut} shortcut cannot go from width {width} to {out_width} "
                    f"with stride {stride}: use shortcut='projection'"
                )
            skip = ZeroPadShortcut(out_width, stride)

        body = Residual(branch, skip, scale, learn_scale) if residual else Plain(branch)
        super().__init__(body, *parts.steps(after_sum, out_width, out_width))


class LinearBlock(_Block):
    """A block of linear layers: (N, in_features) → (N, out_features).

    residual      False gives the plain twin: the same weights from the same seed, and no sum, so
                  no shortcut or scale either
    order         "pre-activation", "post-activation", "pre-norm" or "post-norm"
    activation    "relu", "leaky_relu", "gelu", "tanh", "sigmoid" or "linear"
    norm          "batch", "layer" or "none"
    shortcut      "zero-pad" (the identity while the shape stays), "identity" or "projection"
    scale         the branch's factor in the sum, 1; `learn_scale=True` trains it
    layers        weight layers in the branch, 2
    init          fills each weight, `init.kaiming_normal_`; None keeps the layers' default
    """

    def __init__(self, in_features: int, out_features: int | None = None, **options: Any) -> None:
        out_features = in_features if out_features is None else out_features
        super().__init__(False, in_features, out_features, 1, **options)


class ConvBlock(_Block):
    """A block of 3×3 convolutions, with LinearBlock's options. Its "layer" norm is GroupNorm(1)."""

    def __init__(
        self, in_channels: int, out_channels: int | None = None, stride: int = 1, **options: Any
    ) -> None:
        out_channels = in_channels if out_channels is None else out_channels
        super().__init__(True, in_channels, out_channels, stride, **options)
