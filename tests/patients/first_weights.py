"""The weights start badly."""

from typing import Any

import tinyres
from tinyres import Tensor, nn
from tinyres.nn import functional as F

from .kit import (
    Net,
    Setup,
    adam,
    apply,
    convnet,
    digits,
    future,
    gpt,
    language_model,
    mlp,
    patient,
    sgd,
    table,
    text,
)


@patient("symmetric-weights")
def weights_start_at_zero(sick: bool) -> Setup:
    model = mlp(64, 64, 64, 10)
    for p in model.parameters() if sick else ():
        nn.init.zeros_(p)
    return Setup(model, *digits(), adam(model))


@patient("symmetric-weights")
def both_low_rank_factors_zero(sick: bool) -> Setup:
    base = mlp(64, 64, 10).requires_grad_(False)
    down, up = nn.Linear(64, 8, bias=False), nn.Linear(8, 10, bias=False)
    for layer in (down, up) if sick else (up,):
        nn.init.zeros_(layer.weight)
    model = Net(lambda m, x: m.base(x) + m.up(m.down(x)), base=base, down=down, up=up)
    return Setup(model, *digits(), adam(model, 3e-3))


@patient("init-mismatch")
def deep_plain_convnet(sick: bool) -> Setup:
    layers: list[nn.Module] = []
    for index in range(13):
        conv = nn.Conv2d(16 if index else 1, 16, 3, padding=1)
        if not sick and conv.bias is not None:
            nn.init.kaiming_normal_(conv.weight)
            nn.init.zeros_(conv.bias)
        layers += [conv, nn.ReLU(), *([nn.MaxPool2d(2)] if index in (1, 3) else [])]
    model = nn.Sequential(*layers, nn.Flatten(), nn.Linear(64, 10))
    return Setup(model, *digits(1, 8, 8), sgd(model))


@patient("init-mismatch")
def weights_from_rand(sick: bool) -> Setup:
    model = mlp(64, 64, 64, 64, 10)
    for layer in model[::2] if sick else ():
        nn.init.uniform_(layer.weight)
    return Setup(model, *digits(), sgd(model))


@patient("init-mismatch")
def deep_silu_with_default_weights(sick: bool) -> Setup:
    (x, y), model = digits(), mlp(*[64] * 16, 10, between=lambda: [apply(F.silu)])
    if not sick:
        nn.init.lsuv_(model, x[:256])
    return Setup(model, x, y, adam(model))


@patient("first-loss-too-high")
def tied_embedding_of_unit_size(sick: bool) -> Setup:
    model = gpt(100, future(), 64)
    model.head.weight = model.embed.weight
    nn.init.normal_(model.position, std=0.02)
    nn.init.normal_(model.embed.weight, std=1 if sick else 64**-0.5)
    return Setup(model, *text(100), adam(model))


@patient("first-loss-too-high")
def head_drawn_from_randn(sick: bool) -> Setup:
    model = mlp(64, 256, 10, between=lambda: [nn.LayerNorm(256), nn.ReLU()])
    nn.init.normal_(model[-1].weight, std=1 if sick else 0.02)
    return Setup(model, *digits(), adam(model, 1e-4))


@patient("first-loss-too-high", held_out=True)
def logits_times_a_temperature(sick: bool) -> Setup:
    model = convnet(apply(lambda z: z / (0.01 if sick else 1)))
    return Setup(model, *digits(1, 8, 8), adam(model, 1e-4))


@patient("saturated-units")
def attention_scaled_up(sick: bool) -> Setup:
    def mix(m: Any, x: Tensor) -> Tensor:
        q, k, v = m.qkv(x).chunk(3, -1)
        scores = q @ k.transpose(1, 2) * 64 ** (0.5 if sick else -0.5)
        return x + scores.masked_fill(future(), -tinyres.inf).softmax(-1) @ v

    model = language_model(20, mix, 64, qkv=nn.Linear(64, 192))
    return Setup(model, *text(20), adam(model))


@patient("dead-units")
def dead_relu_on_the_output(sick: bool) -> Setup:
    (x, y), model = table(), mlp(8, 64, 1, after=nn.ReLU())
    nn.init.constant_(model[-2].bias, -2 if sick else 1)
    return Setup(model, x, y.abs(), adam(model), F.mse_loss)
