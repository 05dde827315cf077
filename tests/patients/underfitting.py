"""The network cannot fit its data, or is kept from it."""

from functools import partial
from typing import Any

import tinyres
from tinyres import Tensor, nn, optim
from tinyres.nn import functional as F

from .kit import (
    Net,
    Setup,
    adam,
    digits,
    encoder,
    mlp,
    patient,
    sgd,
    table,
)


@patient("no-nonlinearity")
def no_activation(sick: bool) -> Setup:
    x = tinyres.randn(1024, 2)
    model = mlp(2, 32, 32, 2, between=lambda: [] if sick else [nn.ReLU()])
    return Setup(model, x, (x[:, 0] * x[:, 1] > 0).long(), adam(model, 3e-3))


@patient("no-nonlinearity")
def activation_result_dropped(sick: bool) -> Setup:
    def run(m: Any, x: Tensor) -> Tensor:
        hidden = m.norm(m.first(x))
        active = hidden.relu()
        return m.head(F.dropout(hidden if sick else active, 0.1, m.training))

    model = Net(run, first=nn.Linear(8, 64), norm=nn.BatchNorm1d(64), head=nn.Linear(64, 1))
    return Setup(model, *table(), adam(model), F.mse_loss)


@patient("no-nonlinearity")
def inplace_taken_for_the_slope(sick: bool) -> Setup:
    model = mlp(8, 32, 32, 1, between=lambda: [nn.LeakyReLU(True if sick else 0.01)])
    return Setup(model, *table(), adam(model), F.mse_loss)


@patient("no-nonlinearity", held_out=True)
def convnet_without_activations(sick: bool) -> Setup:
    def stage(channels: int) -> list[nn.Module]:
        return [
            nn.Conv2d(channels, 8, 3, padding=1),
            *([] if sick else [nn.ReLU()]),
            nn.AvgPool2d(2),
        ]

    model = nn.Sequential(*stage(1), *stage(8), nn.Flatten(), nn.Linear(32, 10))
    return Setup(model, *digits(1, 8, 8), adam(model, 1e-2))


@patient("over-regularized")
def dropout_rate_meant_as_keep(sick: bool) -> Setup:
    model = mlp(64, 64, 64, 64, 10, between=lambda: [nn.ReLU(), nn.Dropout(0.9 if sick else 0.1)])
    return Setup(model, *digits(), adam(model))


@patient("over-regularized")
def kl_summed_and_error_averaged(sick: bool) -> Setup:
    def run(m: Any, x: Tensor) -> tuple[Tensor, ...]:
        mean, log_var = m.encode(x).chunk(2, 1)
        return m.decode(mean + (log_var / 2).exp() * tinyres.randn_like(mean)), mean, log_var

    def loss(output: tuple[Tensor, ...], x: Tensor) -> Tensor:
        image, mean, log_var = output
        kl = (mean**2 + log_var.exp() - 1 - log_var).sum() / 2
        return F.mse_loss(image, x, reduction="mean" if sick else "sum") + kl

    x, model = digits()[0], Net(run, encode=mlp(64, 64, 16), decode=mlp(8, 64, 64))
    return Setup(model, x, x, adam(model, 3e-3), loss)


@patient("over-regularized")
def label_smoothing_meant_as_confidence(sick: bool) -> Setup:
    loss = partial(F.cross_entropy, label_smoothing=0.9 if sick else 0.1)
    model = mlp(64, 64, 10)
    return Setup(model, *digits(), adam(model), loss)


@patient("over-regularized")
def l1_penalty_outweighs_the_loss(sick: bool) -> Setup:
    def loss(output: Tensor, y: Tensor) -> Tensor:
        penalty = sum(p.abs().sum() for p in model.parameters())
        return F.cross_entropy(output, y) + (0.1 if sick else 1e-4) * penalty

    model = mlp(64, 64, 64, 10)
    return Setup(model, *digits(), adam(model), loss)


@patient("over-regularized")
def adam_with_weight_decay_of_one(sick: bool) -> Setup:
    model = mlp(64, 64, 64, 10)
    return Setup(model, *digits(), adam(model, weight_decay=1.0 if sick else 1e-4))


@patient("over-regularized")
def weight_decay_meant_as_momentum(sick: bool) -> Setup:
    model = mlp(64, 64, 64, 10)
    return Setup(model, *digits(), sgd(model, weight_decay=0.9 if sick else 5e-4))


@patient("over-regularized")
def dropout_in_every_narrow_layer(sick: bool) -> Setup:
    p = 0.6 if sick else 0.05
    model = mlp(64, *[24] * 6, 10, between=lambda: [nn.LayerNorm(24), nn.ReLU(), nn.Dropout(p)])
    return Setup(model, *digits(), adam(model, 3e-3))


@patient("over-regularized", held_out=True)
def adamw_with_huge_decay(sick: bool) -> Setup:
    model = mlp(8, 64, 64, 1)
    optimizer = optim.AdamW(model.parameters(), 3e-3, weight_decay=100 if sick else 0.1)
    return Setup(model, *table(), optimizer, F.mse_loss)


@patient("over-regularized", held_out=True)
def noise_drowns_the_input(sick: bool) -> Setup:
    noise = Net(lambda m, x: x + (8 if sick else 0.1) * m.training * tinyres.randn_like(x))
    model = nn.Sequential(noise, mlp(64, 64, 10))
    return Setup(model, *digits(), adam(model))


@patient("does-not-learn")
def labels_shuffled_apart(sick: bool) -> Setup:
    (x, y), model = digits(), mlp(64, 64, 10)
    return Setup(model, x, y[tinyres.randperm(len(y))] if sick else y, adam(model))


@patient("does-not-learn")
def bottleneck_of_one_unit(sick: bool) -> Setup:
    width = 1 if sick else 16
    model = nn.Sequential(mlp(64, 32, width), nn.Sigmoid(), nn.Linear(width, 10))
    return Setup(model, *digits(), adam(model))


@patient("does-not-learn")
def order_without_positions(sick: bool) -> Setup:
    def run(m: Any, x: Tensor) -> Tensor:
        return m.head(m.block(m.embed(x) + (0 if sick else m.position)).mean(1))

    x = tinyres.stack([tinyres.randperm(4) for _ in range(512)])
    x = tinyres.cat([x, tinyres.randint(4, 6, (512, 1))], 1)
    layers = {"embed": nn.Embedding(6, 32), "block": encoder(), "head": nn.Linear(32, 4)}
    model = Net(run, position=tinyres.randn(5, 32), **layers)
    return Setup(model, x, x[:, 0], adam(model, 3e-3))


@patient("does-not-learn", held_out=True)
def logistic_regression_on_a_ring(sick: bool) -> Setup:
    x = tinyres.randn(1024, 2)
    model = nn.Linear(2, 2) if sick else mlp(2, 32, 2)
    return Setup(model, x, ((x * x).sum(1) > 1.4).long(), adam(model, 1e-2))
