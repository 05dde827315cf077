"""An output reads another sample, or its own answer."""

from typing import Any

import tinyres
from tinyres import Tensor, nn
from tinyres.nn import functional as F

from .kit import (
    Net,
    Setup,
    adam,
    digits,
    encoder,
    future,
    gpt,
    language_model,
    mlp,
    one_attention,
    patient,
    text,
    waves,
)


@patient("mixed-samples")
def view_mixes_samples(sick: bool) -> Setup:
    def run(m: Any, x: Tensor) -> Tensor:
        rows = m.embed(x).relu()  # (N, 8, 16)
        time_first = rows.view(8, len(x), 16) if sick else rows.transpose(0, 1)
        return m.head(tinyres.cat([time_first[t] for t in range(8)], 1))

    model = Net(run, embed=nn.Linear(8, 16), head=nn.Linear(128, 10))
    return Setup(model, *digits(8, 8), adam(model, 3e-3))


@patient("mixed-samples")
def positions_added_along_the_batch(sick: bool) -> Setup:
    def run(m: Any, x: Tensor) -> Tensor:
        rows = m.embed(x) + (m.table[: len(x), None] if sick else m.table[:8])
        return m.head(m.block(rows).mean(1))

    waves = (tinyres.arange(2048)[:, None] * 0.8 ** tinyres.arange(32)).sin()
    layers = {"embed": nn.Linear(8, 32), "block": encoder(), "head": nn.Linear(32, 10)}
    model = Net(run, table=waves, **layers)
    return Setup(model, *digits(8, 8), adam(model, 3e-3))


@patient("mixed-samples")
def targets_flattened_time_first(sick: bool) -> Setup:
    def loss(z: Tensor, y: Tensor) -> Tensor:
        return F.cross_entropy(z.transpose(1, 2).flatten(0, 1), (y.T if sick else y).flatten())

    model = gpt(20, future())
    return Setup(model, *text(20), adam(model, 1e-2), loss)


@patient("mixed-samples")
def softmax_over_the_batch(sick: bool) -> Setup:
    model = mlp(64, 64, 10, after=nn.LogSoftmax(0 if sick else 1))
    return Setup(model, *digits(), adam(model), F.nll_loss)


@patient("mixed-samples")
def attention_without_batch_first(sick: bool) -> Setup:
    block = encoder(batch_first=not sick)
    model = nn.Sequential(nn.Linear(8, 32), block, nn.Flatten(), nn.Linear(256, 10))
    return Setup(model, *digits(8, 8), adam(model))


@patient("mixed-samples")
def lstm_without_batch_first(sick: bool) -> Setup:
    lstm = nn.LSTM(8, 32, batch_first=not sick)
    model = Net(lambda m, x: m.head(m.lstm(x)[0][:, -1]), lstm=lstm, head=nn.Linear(32, 10))
    return Setup(model, *digits(8, 8), adam(model, 3e-3))


@patient("mixed-samples", held_out=True)
def attention_pooling_over_the_batch(sick: bool) -> Setup:
    def run(m: Any, x: Tensor) -> Tensor:
        rows = m.embed(x).tanh()
        return m.head((m.score(rows).softmax(0 if sick else 1) * rows).sum(1))

    model = Net(run, embed=nn.Linear(8, 64), score=nn.Linear(64, 1), head=nn.Linear(64, 10))
    return Setup(model, *digits(8, 8), adam(model, 1e-2))


@patient("mixed-samples", held_out=True)
def two_directions_joined_by_view(sick: bool) -> Setup:
    def run(m: Any, x: Tensor) -> Tensor:
        last = m.gru(x)[1]  # (2, N, 16)
        return m.head((last if sick else last.transpose(0, 1)).reshape(len(x), 32))

    gru = nn.GRU(8, 16, batch_first=True, bidirectional=True)
    model = Net(run, gru=gru, head=nn.Linear(32, 10))
    return Setup(model, *digits(8, 8), adam(model, 1e-2))


@patient("future-leak")
def causal_mask_leaks(sick: bool) -> Setup:
    model = gpt(20, None if sick else future())
    return Setup(model, *text(20), adam(model, 1e-2))


@patient("future-leak")
def heads_split_without_a_transpose(sick: bool) -> Setup:
    def heads(t: Tensor) -> Tensor:
        return t.reshape(-1, 4, 8, 8) if sick else t.reshape(-1, 8, 4, 8).transpose(1, 2)

    def attend(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        mixed = F.scaled_dot_product_attention(heads(q), heads(k), heads(v), is_causal=True)
        return mixed.transpose(1, 2).flatten(2)

    return one_attention(attend)


@patient("future-leak")
def mask_after_the_softmax(sick: bool) -> Setup:
    def attend(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        scores = q @ k.transpose(1, 2) / 32**0.5
        if sick:
            return scores.softmax(2).masked_fill(future(), 0) @ v
        return scores.masked_fill(future(), -1e9).softmax(2) @ v

    return one_attention(attend)


@patient("future-leak")
def mask_off_by_one(sick: bool) -> Setup:
    model = gpt(20, future(2 if sick else 1))
    return Setup(model, *text(20), adam(model, 1e-2))


@patient("future-leak")
def mask_inverted(sick: bool) -> Setup:
    model = gpt(20, future().t() if sick else future())
    return Setup(model, *text(20), adam(model, 1e-2))


@patient("future-leak")
def targets_not_shifted(sick: bool) -> Setup:
    (x, y), model = text(20), gpt(20, future())
    return Setup(model, x, x.clone() if sick else y, adam(model, 1e-2))


@patient("future-leak")
def no_mask_and_the_loss_shifts(sick: bool) -> Setup:
    (x, _), model = text(20), gpt(20, None if sick else future())
    return Setup(
        model, x, x, adam(model, 1e-2), lambda z, y: F.cross_entropy(z[..., :-1], y[:, 1:])
    )


@patient("future-leak")
def forecast_with_centred_padding(sick: bool) -> Setup:
    def run(m: Any, x: Tensor) -> Tensor:
        padded = F.pad(x.transpose(1, 2), (1, 1) if sick else (2, 0))
        return m.head(m.conv(padded).relu().transpose(1, 2))

    model = Net(run, conv=nn.Conv1d(1, 16, 3), head=nn.Linear(16, 1))
    return Setup(model, *waves(), adam(model, 1e-2), F.mse_loss)


@patient("future-leak", held_out=True)
def bidirectional_language_model(sick: bool) -> Setup:
    lstm = nn.LSTM(32, 16 if sick else 32, batch_first=True, bidirectional=sick)
    model = language_model(20, lambda m, x: m.lstm(x)[0], lstm=lstm)
    return Setup(model, *text(20), adam(model, 1e-2))


@patient("future-leak", held_out=True)
def softmax_over_the_queries(sick: bool) -> Setup:
    def mix(m: Any, x: Tensor) -> Tensor:
        q, k, v = m.qkv(x).chunk(3, -1)
        scores = (q @ k.transpose(1, 2) / 32**0.5).masked_fill(future(), -1e9)
        return x + scores.softmax(1 if sick else 2) @ v

    model = language_model(20, mix, qkv=nn.Linear(32, 96))
    return Setup(model, *text(20), adam(model, 1e-2))
