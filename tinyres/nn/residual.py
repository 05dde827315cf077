"""The residual connection.

A plain layer's Jacobian is ∂F/∂x, and a stack multiplies them, so the gradient fades or blows up
unless each is just the right size. With a skip, y = x + α·F(x), the Jacobian is

    I + α·∂F/∂x

and the I carries the gradient back, however small F is. That prevents vanishing, but not exploding.
Random weights leave F(x) uncorrelated with x, so E y² = E x² + α²·E F(x)²: a branch as strong as
its input doubles E x² in every block. A norm in the branch, or a small α, keeps that in check.
"""

from ..core import Tensor
from ..ops.padding import pad
from .module import Module, Parameter


class Residual(Module):
    """shortcut(x) + scale·branch(x). The shortcut is x itself unless one is given.

    >>> from tinyres import nn
    >>> Residual(nn.ReLU(), scale=0.5)(Tensor([-2.0, 2.0]))
    tensor([-2.,  3.])
    """

    def __init__(
        self,
        branch: Module,
        shortcut: Module | None = None,
        scale: float = 1.0,
        learn_scale: bool = False,
    ) -> None:
        super().__init__()
        self.branch, self.shortcut = branch, shortcut
        self.scale = Parameter(Tensor(float(scale))) if learn_scale else scale

    def forward(self, x: Tensor) -> Tensor:
        skip = x if self.shortcut is None else self.shortcut(x)
        update = self.branch(x)
        if update.shape != skip.shape:  # the sum would broadcast in silence
            raise ValueError(
                f"the branch gives shape {update.shape} and the skip {skip.shape}: pass a "
                "shortcut that makes them equal, such as nn.ZeroPadShortcut or a projection"
            )
        return skip + self.scale * update


class Plain(Module):
    """branch(x) alone: a Residual with the skip taken out, and the same names for its weights."""

    def __init__(self, branch: Module) -> None:
        super().__init__()
        self.branch = branch

    def forward(self, x: Tensor) -> Tensor:
        return self.branch(x)


class ZeroPadShortcut(Module):
    """A shortcut with no weights for a block that changes shape.

    It keeps every stride-th pixel of (N, C, …) and appends channels of zeros.
    """

    def __init__(self, out_channels: int, stride: int = 1) -> None:
        super().__init__()
        self.out_channels, self.stride = out_channels, stride

    def forward(self, x: Tensor) -> Tensor:
        if x.shape[1] > self.out_channels:
            raise ValueError(
                f"zeros cannot pad {x.shape[1]} channels to {self.out_channels}: use a projection"
            )
        pixel_axes = x.ndim - 2
        x = x[:, :, *[slice(None, None, self.stride)] * pixel_axes]
        return pad(x, (0, 0) * pixel_axes + (0, self.out_channels - x.shape[1]))  # last axis first
