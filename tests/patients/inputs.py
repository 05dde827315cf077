"""The inputs have the wrong size, or never get to the output."""

from typing import Any

import tinyres
from tinyres import Tensor, nn, optim
from tinyres.nn import functional as F

from .kit import (
    Net,
    Setup,
    adam,
    apply,
    digits,
    encoder,
    future,
    mlp,
    patient,
    sgd,
    small_convnet,
    table,
)


@patient("unscaled-input")
def inputs_not_normalized(sick: bool) -> Setup:
    (x, y), model = digits(standardize=False), mlp(64, 64, 64, 10)
    return Setup(model, x * 16 if sick else x / 16, y, sgd(model, 0.05))


@patient("unscaled-input")
def divided_by_255_twice(sick: bool) -> Setup:
    (x, y), model = digits(1, 8, 8, standardize=False), small_convnet()
    return Setup(model, x / 16 / (255 if sick else 1), y, sgd(model, 0.03))


@patient("unscaled-input")
def mean_of_bytes_taken_from_fractions(sick: bool) -> Setup:
    (x, y), model = digits(1, 8, 8, standardize=False), small_convnet()
    middle = 127.5 if sick else 0.5
    return Setup(model, (x / 16 - middle) / middle, y, sgd(model, 0.03))


@patient("unscaled-input")
def one_feature_in_other_units(sick: bool) -> Setup:
    (x, y), model = table(), mlp(8, 64, 1)
    x[:, 7] = 50_000 * x[:, 7] if sick else x[:, 7]
    return Setup(model, x, y, optim.SGD(model.parameters(), 0.05), F.mse_loss)


@patient("input-lost")
def pixels_truncated_to_zero(sick: bool) -> Setup:
    (x, y), model = digits(standardize=False), mlp(64, 64, 64, 10)
    return Setup(model, (x / 17).long().float() if sick else x / 17, y, adam(model))


@patient("input-lost")
def last_step_of_padded_sequences(sick: bool) -> Setup:
    def run(m: Any, x: Tensor) -> Tensor:
        return m.head(m.lstm(x)[0][:, -1 if sick else 7])

    x, y = digits(8, 8)
    model = Net(run, lstm=nn.LSTM(8, 32, batch_first=True), head=nn.Linear(32, 10))
    return Setup(model, tinyres.cat([x, tinyres.zeros(len(x), 56, 8)], 1), y, adam(model, 1e-2))


@patient("input-lost")
def state_read_at_the_start_token(sick: bool) -> Setup:
    def run(m: Any, tokens: Tensor) -> Tensor:
        return m.head(m.gru(m.embed(tokens))[0][:, 0 if sick else -1])

    tokens = tinyres.cat([tinyres.zeros(1024, 1).long(), tinyres.randint(1, 20, (1024, 7))], 1)
    gru = nn.GRU(16, 32, batch_first=True)
    model = Net(run, embed=nn.Embedding(20, 16), gru=gru, head=nn.Linear(32, 2))
    return Setup(model, tokens, tokens[:, -2] % 2, adam(model, 1e-2))


@patient("input-lost")
def norm_over_one_feature(sick: bool) -> Setup:
    model = mlp(8, 64, 1, after=nn.LayerNorm(1) if sick else None)
    return Setup(model, *table(), adam(model), F.mse_loss)


@patient("input-lost")
def mean_after_instance_norm(sick: bool) -> Setup:
    ends = [nn.ReLU(), nn.GroupNorm(32, 32)] if sick else [nn.GroupNorm(32, 32), nn.ReLU()]
    pool = apply(lambda x: x.mean((2, 3)))
    model = nn.Sequential(nn.Conv2d(1, 32, 3), *ends, pool, nn.Linear(32, 10))
    return Setup(model, *digits(1, 8, 8), adam(model, 1e-2))


@patient("input-lost")
def class_token_sees_only_itself(sick: bool) -> Setup:
    def run(m: Any, x: Tensor) -> Tensor:
        tokens = tinyres.cat([m.token.expand(len(x), 1, 32), m.embed(x[:, 1:]) + m.position], 1)
        return m.head(m.block(tokens, future() if sick else None)[:, 0])

    token, position = (nn.Parameter(tinyres.randn(rows, 32)) for rows in (1, 7))
    layers = {"embed": nn.Linear(8, 32), "block": encoder(), "head": nn.Linear(32, 10)}
    model = Net(run, token=token, position=position, **layers)
    return Setup(model, *digits(8, 8), adam(model, 3e-3))


@patient("input-lost", held_out=True)
def mean_after_layer_norm(sick: bool) -> Setup:
    pool = apply(lambda x: x.mean(2) if sick else x.flatten(1))
    body = [nn.Linear(8, 16), nn.ReLU(), nn.LayerNorm(16), pool]
    model = nn.Sequential(*body, nn.Linear(8 if sick else 128, 10))
    return Setup(model, *digits(8, 8), adam(model, 3e-3))
