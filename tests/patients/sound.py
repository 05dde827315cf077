"""Sound networks of many kinds, each of which looks like some fault. None may get a finding."""

from collections.abc import Callable
from typing import Any

import tinyres
from tinyres import Tensor, nn
from tinyres.nn import functional as F

from . import kit
from .kit import Net, Setup, adam, apply, digits, future, gpt, mlp, sgd, table, text

SOUND: dict[str, Callable[[], Setup]] = {}


def sound(build: Callable[[], Setup]) -> Callable[[], Setup]:
    SOUND[build.__name__] = build
    return build


def conv(channels_in: int, channels: int) -> nn.Module:
    layer = nn.Conv2d(channels_in, channels, 3, padding=1)
    return nn.Sequential(layer, nn.BatchNorm2d(channels), nn.ReLU())


@sound
def noisy_linear_regression() -> Setup:
    x, model = tinyres.randn(1024, 1), nn.Linear(1, 1)
    return Setup(model, x, 2 * x + 5 + 2 * tinyres.randn(1024, 1), sgd(model), F.mse_loss)


@sound
def log_softmax_before_cross_entropy() -> Setup:
    """The second log_softmax changes nothing."""
    model = mlp(64, 64, 10, after=nn.LogSoftmax(1))
    return Setup(model, *digits(), adam(model))


@sound
def relu_and_pooling_as_the_head() -> Setup:
    model = nn.Sequential(conv(1, 16), conv(16, 10), apply(lambda x: x.mean((2, 3))))
    return Setup(model, *digits(1, 8, 8), adam(model, 1e-2))


@sound
def linear_autoencoder() -> Setup:
    x, model = digits()[0], mlp(64, 8, 64, between=list)
    return Setup(model, x, x, adam(model), F.mse_loss)


@sound
def variational_autoencoder() -> Setup:
    def run(m: Any, x: Tensor) -> tuple[Tensor, ...]:
        mean, log_var = m.encode(x).chunk(2, 1)
        return m.decode(mean + (log_var / 2).exp() * tinyres.randn_like(mean)), mean, log_var

    def loss(output: tuple[Tensor, ...], x: Tensor) -> Tensor:
        logits, mean, log_var = output
        divergence = (mean**2 + log_var.exp() - 1 - log_var).sum() / 2
        return F.binary_cross_entropy_with_logits(logits, x, reduction="sum") + divergence

    x = digits(standardize=False)[0] / 16
    model = Net(run, encode=mlp(64, 64, 16), decode=mlp(8, 64, 64))
    return Setup(model, x, x, adam(model), loss)


@sound
def u_net_with_dice_loss() -> Setup:
    def run(m: Any, x: Tensor) -> Tensor:
        fine = m.down(x)
        coarse = F.interpolate(m.middle(F.max_pool2d(fine, 2)), scale_factor=2)
        return m.head(m.up(tinyres.cat([fine, coarse], 1))).sigmoid()

    x = digits(1, 8, 8)[0]
    model = Net(run, down=conv(1, 8), middle=conv(8, 8), up=conv(16, 8), head=nn.Conv2d(8, 1, 1))
    mask = (x > 0.5).float()
    return Setup(model, x, mask, adam(model), lambda p, y: 1 - 2 * (p * y).sum() / (p + y).sum())


@sound
def squeeze_and_excite() -> Setup:
    def block() -> nn.Module:
        def run(m: Any, x: Tensor) -> Tensor:
            x = m.conv(x)
            return x * m.gate(x.mean((2, 3))).sigmoid()[:, :, None, None]

        return Net(run, conv=conv(16, 16), gate=mlp(16, 4, 16))

    blocks = [block() for _ in range(6)]
    model = nn.Sequential(conv(1, 16), nn.MaxPool2d(2), *blocks, nn.Flatten(), nn.Linear(256, 10))
    return Setup(model, *digits(1, 8, 8), adam(model))


@sound
def handwritten_gru() -> Setup:
    def run(m: Any, x: Tensor) -> Tensor:
        state = tinyres.zeros(len(x), 24)
        for t in range(x.shape[1]):
            keep, reset = m.gates(tinyres.cat([x[:, t], state], 1)).sigmoid().chunk(2, 1)
            news = m.news(tinyres.cat([x[:, t], reset * state], 1)).tanh()
            state = keep * state + (1 - keep) * news
        return m.head(state)

    model = Net(run, gates=nn.Linear(28, 48), news=nn.Linear(28, 24), head=nn.Linear(24, 10))
    return Setup(model, *digits(16, 4), adam(model, 3e-3))


@sound
def time_first_lstm() -> Setup:
    layers = {"embed": nn.Embedding(20, 16), "lstm": nn.LSTM(16, 32, 2), "head": nn.Linear(32, 20)}
    model = Net(lambda m, x: m.head(m.lstm(m.embed(x))[0]).transpose(1, 2), **layers)
    x, y = (part[:128].t() for part in text(20))
    return Setup(model, x, y, adam(model, 1e-2))


@sound
def masked_language_model() -> Setup:
    (x, _), model = text(20), gpt(21, None)
    hidden = tinyres.rand(x.shape) < 0.2
    return Setup(model, x.masked_fill(hidden, 20), x.masked_fill(~hidden, -100), adam(model, 1e-2))


@sound
def gpt_that_returns_its_loss() -> Setup:
    def run(m: Any, tokens: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
        logits = m.gpt(tokens)
        return logits, F.cross_entropy(logits, targets)

    (x, y), model = text(20), Net(run, gpt=gpt(20, future()))
    return Setup(model, (x, y), y, adam(model, 1e-2), lambda output, _: output[1])


@sound
def two_towers_with_a_contrastive_loss() -> Setup:
    def loss(scores: Tensor, _: None) -> Tensor:
        return F.cross_entropy(scores, tinyres.arange(len(scores)))

    x = digits()[0]
    model = Net(lambda m, a, b: m.top(a) @ m.low(b).t(), top=mlp(32, 32, 16), low=mlp(32, 32, 16))
    return Setup(model, (x[:, :32], x[:, 32:]), None, adam(model, 3e-3), loss)


@sound
def matrix_factorization() -> Setup:
    def run(m: Any, user: Tensor, item: Tensor) -> Tensor:
        return (m.users(user) * m.items(item)).sum(1)

    user, item = tinyres.randint(20, (2, 1024))
    rating = 3 + tinyres.randn(20)[user] * tinyres.randn(20)[item]
    model = Net(run, users=nn.Embedding(20, 4), items=nn.Embedding(20, 4))
    return Setup(model, {"user": user, "item": item}, rating, adam(model, 3e-2), F.mse_loss)


@sound
def bag_of_words() -> Setup:
    model = nn.Sequential(nn.Embedding(20, 16), apply(lambda x: x.mean(1)), nn.Linear(16, 2))
    x = text(20)[0]
    return Setup(model, x, ((x < 10).sum(1) > 4).long(), adam(model, 1e-2))


@sound
def frozen_body_and_a_new_head() -> Setup:
    model = nn.Sequential(mlp(64, 128, 128).requires_grad_(False), nn.ReLU(), nn.Linear(128, 10))
    return Setup(model, *digits(), adam(model[2]))


@sound
def handwritten_batch_norm() -> Setup:
    norm = apply(lambda x: (x - x.mean(0)) / (x.var(0) + 1e-5).sqrt())
    model = mlp(64, 64, 10, between=lambda: [norm, nn.ReLU()])
    return Setup(model, *digits(), sgd(model))


@sound
def dropout_of_a_half_and_weight_decay() -> Setup:
    model = mlp(64, 128, 128, 10, between=lambda: [nn.ReLU(), nn.Dropout(0.5)])
    return Setup(model, *digits(), sgd(model, weight_decay=5e-3))


@sound
def stochastic_depth() -> Setup:
    def block() -> nn.Module:
        def run(m: Any, x: Tensor) -> Tensor:
            return x if m.training and tinyres.rand(1).item() < 0.3 else x + m.branch(x)

        return Net(run, branch=mlp(32, 32, 32))

    model = nn.Sequential(nn.Linear(64, 32), *(block() for _ in range(6)), nn.Linear(32, 10))
    return Setup(model, *digits(), adam(model))


@sound
def gaussian_likelihood() -> Setup:
    def loss(output: Tensor, y: Tensor) -> Tensor:
        mean, log_var = output.chunk(2, 1)
        return (log_var + (y - mean) ** 2 / log_var.exp()).mean()

    model = mlp(8, 64, 2)
    return Setup(model, *table(), adam(model), loss)


@sound
def graph_convolution() -> Setup:
    def run(m: Any, x: Tensor, neighbours: Tensor) -> Tensor:
        return m.head(neighbours @ m.first(x).relu())

    x, y = (part[:200] for part in digits())
    neighbours = (x @ x.t() / 4).softmax(1)
    model = Net(run, first=nn.Linear(64, 32), head=nn.Linear(32, 10))
    return Setup(model, (x, neighbours), y, adam(model, 1e-2))


@sound
def rare_positives() -> Setup:
    (x, y), model = table(), mlp(8, 32, 1)
    return Setup(model, x, (y > 2).float(), adam(model), F.binary_cross_entropy_with_logits)


@sound
def sequence_to_sequence() -> Setup:
    def run(m: Any, source: Tensor, so_far: Tensor) -> Tensor:
        memory = m.encoder(m.embed(source))
        x = m.decoder(m.embed(so_far), future())
        return m.head(x + m.cross(x, memory, memory)[0]).transpose(1, 2)

    cross = nn.MultiheadAttention(32, 4, batch_first=True)
    layers = {"encoder": kit.encoder(), "decoder": kit.encoder(), "cross": cross}
    (x, y), model = text(20), Net(run, embed=nn.Embedding(20, 32), head=nn.Linear(32, 20), **layers)
    return Setup(model, (y, x), y.clone(), adam(model, 3e-3))
