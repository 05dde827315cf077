"""Networks in PyTorch's everyday style, with its default initialization unless they set one."""

import math
from collections.abc import Callable, Sequence

import tinyres
from tinyres import Tensor, nn
from tinyres.nn import functional as F


def conv_norm(channels: int, out: int, kernel: int = 3, stride: int = 1) -> nn.Module:
    conv = nn.Conv2d(channels, out, kernel, stride, kernel // 2, bias=False)
    return nn.Sequential(conv, nn.BatchNorm2d(out))


class BasicBlock(nn.Module):
    def __init__(self, channels: int, out: int, stride: int) -> None:
        super().__init__()
        self.first, self.second = conv_norm(channels, out, 3, stride), conv_norm(out, out)
        self.shortcut = nn.Identity() if channels == out else conv_norm(channels, out, 1, stride)

    def forward(self, x: Tensor) -> Tensor:
        y = self.second(F.relu(self.first(x)))
        y += self.shortcut(x)
        return F.relu(y)


class ResNet(nn.Module):
    def __init__(self, channels: int, blocks: int, width: int = 16) -> None:
        super().__init__()
        self.stem, self.blocks = conv_norm(channels, width), nn.Sequential()
        for stage in range(3):
            for block in range(blocks):
                stride = 2 if stage and not block else 1
                self.blocks.append(BasicBlock(width, width * stride, stride))
                width *= stride
        self.head = nn.Linear(width, 10)

    def forward(self, x: Tensor) -> Tensor:
        return self.head(self.blocks(F.relu(self.stem(x))).mean((2, 3)))


def vgg(channels: int, size: int, stages: Sequence[Sequence[int]], norm: bool) -> nn.Module:
    layers: list[nn.Module] = []
    for stage in stages:
        for width in stage:
            layers.append(nn.Conv2d(channels, width, 3, padding=1))
            layers += [nn.BatchNorm2d(width), nn.ReLU()] if norm else [nn.ReLU()]
            channels = width
        layers.append(nn.MaxPool2d(2))
        size //= 2
    head = [nn.Linear(channels * size**2, 128), nn.ReLU(), nn.Dropout(), nn.Linear(128, 10)]
    return nn.Sequential(*layers, nn.Flatten(), *head)


class GPTBlock(nn.Module):
    """With a fused projection. Its attention is one call, or is written out."""

    def __init__(self, width: int, written_out: bool, norm: Callable[[int], nn.Module]) -> None:
        super().__init__()
        self.norm, self.written_out = norm(width), written_out
        self.qkv, self.out = nn.Linear(width, 3 * width), nn.Linear(width, width)
        hidden = [nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width)]
        self.mlp = nn.Sequential(norm(width), *hidden, nn.Dropout(0.1))

    def forward(self, x: Tensor) -> Tensor:
        batch, length, width = x.shape
        parts = self.qkv(self.norm(x)).split(width, dim=2)
        q, k, v = (part.view(batch, length, 4, -1).transpose(1, 2) for part in parts)
        if self.written_out:
            scores = q @ k.transpose(-2, -1) / math.sqrt(q.size(-1))
            future = tinyres.tril(tinyres.ones(length, length)) == 0
            y = scores.masked_fill(future, -math.inf).softmax(-1) @ v
        else:
            y = F.scaled_dot_product_attention(q, k, v, is_causal=True)
        x = x + self.out(y.transpose(1, 2).contiguous().view(x.shape))
        return x + self.mlp(x)


class GPT(nn.Module):
    """`tied` gives GPT-2's start: σ = 0.02, and the embedding as the output layer."""

    def __init__(
        self,
        layers: int,
        width: int = 96,
        written_out: bool = False,
        tied: bool = False,
        norm: Callable[[int], nn.Module] = nn.LayerNorm,
    ) -> None:
        super().__init__()
        self.tokens, self.positions = nn.Embedding(50, width), nn.Embedding(64, width)
        self.blocks = nn.Sequential(*(GPTBlock(width, written_out, norm) for _ in range(layers)))
        self.norm, self.head = norm(width), nn.Linear(width, 50, bias=False)
        if tied:
            self.head.weight = self.tokens.weight
            for name, parameter in self.named_parameters():
                if parameter.ndim > 1:
                    nn.init.normal_(parameter, std=0.02)
                elif name.endswith("bias"):
                    nn.init.zeros_(parameter)

    def forward(self, ids: Tensor) -> Tensor:
        x = self.tokens(ids) + self.positions(tinyres.arange(ids.shape[1]))
        return self.head(self.norm(self.blocks(x)))


class Encoder(nn.Module):
    """`copies` uses nn.TransformerEncoder, whose layers all start with the same weights."""

    def __init__(
        self, layers: int, norm_first: bool, copies: bool = False, width: int = 96
    ) -> None:
        super().__init__()

        def layer() -> nn.Module:
            return nn.TransformerEncoderLayer(
                width, 4, 4 * width, batch_first=True, norm_first=norm_first
            )

        self.tokens, self.head = nn.Embedding(50, width), nn.Linear(width, 10)
        self.layers = (
            nn.TransformerEncoder(layer(), layers)
            if copies
            else nn.Sequential(*(layer() for _ in range(layers)))
        )

    def forward(self, ids: Tensor) -> Tensor:
        return self.head(self.layers(self.tokens(ids)).mean(1))


class ViT(nn.Module):
    def __init__(self, channels: int, size: int, patch: int, layers: int, width: int = 96) -> None:
        super().__init__()
        self.patches = nn.Conv2d(channels, width, patch, patch)
        self.first = nn.Parameter(tinyres.zeros(1, 1, width))
        self.positions = nn.Parameter(0.02 * tinyres.randn((size // patch) ** 2 + 1, width))
        self.layers = nn.Sequential(
            *(
                nn.TransformerEncoderLayer(
                    width, 4, 4 * width, 0.0, "gelu", batch_first=True, norm_first=True
                )
                for _ in range(layers)
            )
        )
        self.norm, self.head = nn.LayerNorm(width), nn.Linear(width, 10)

    def forward(self, images: Tensor) -> Tensor:
        x = self.patches(images).flatten(2).transpose(1, 2)
        x = tinyres.cat([self.first.expand(len(x), -1, -1), x], 1) + self.positions
        return self.head(self.norm(self.layers(x))[:, 0])
