"""Two small classifiers for digit-sized images."""

from collections.abc import Sequence
from copy import deepcopy
from typing import Any

from .. import nn
from ..core import Tensor, randn
from ..nn.blocks import Initializer, LayerMaker, initialized


class DigitConvNet(nn.Sequential):
    """3×3 convolutions of 16 and 32 channels, each with 2×2 pooling, then 128 units."""

    def __init__(
        self,
        image_shape: Sequence[int] = (1, 28, 28),
        classes: int = 10,
        *,
        activation: str = "relu",
        init: Initializer | None = nn.init.kaiming_normal_,
    ) -> None:
        channels, height, width = image_shape
        if min(height, width) < 4:
            raise ValueError(f"two poolings need images of at least 4×4, not {height}×{width}")
        make = LayerMaker(True, activation, "none", init)
        super().__init__(
            make.weights(channels, 16),
            make.activation(),
            nn.MaxPool2d(2),
            make.weights(16, 32),
            make.activation(),
            nn.MaxPool2d(2),
            nn.Flatten(),
            initialized(nn.Linear(32 * (height // 4) * (width // 4), 128), init),
            make.activation(),
            initialized(nn.Linear(128, classes), init),
        )


class RowTransformer(nn.Module):
    """Reads an image as a sequence of rows, and classifies the mean of the encoded tokens.

    Further options go to each nn.TransformerEncoderLayer; here it is pre-norm with no dropout.
    nn.init's gpt2_ and rezero_ take it as it is, and deepnorm_ with `norm_first=False`.
    """

    def __init__(
        self,
        image_shape: Sequence[int] = (1, 8, 8),
        classes: int = 10,
        layers: int = 6,
        width: int = 32,
        heads: int = 4,
        **options: Any,
    ) -> None:
        super().__init__()
        channels, rows, columns = image_shape
        options = {"dim_feedforward": 4 * width, "dropout": 0.0, "norm_first": True} | options
        self.embed = nn.Linear(channels * columns, width)
        self.position = nn.Parameter(0.02 * randn(rows, width))  # attention alone ignores order
        self.layers = nn.Sequential()
        for _ in range(layers):
            own = deepcopy(options)  # an activation may be a module with weights
            self.layers.append(nn.TransformerEncoderLayer(width, heads, batch_first=True, **own))
        self.norm = nn.LayerNorm(width)
        self.head = nn.Linear(width, classes)

    def forward(self, images: Tensor) -> Tensor:
        rows = images.transpose(1, 2).flatten(2)  # (N, H, C·W)
        tokens = self.layers(self.embed(rows) + self.position)
        return self.head(self.norm(tokens).mean(1))
