"""The gradient fades, is cut off, or is not finite."""

from typing import Any

import numpy as np

import tinyres
from tinyres import Tensor, nn
from tinyres.nn import functional as F

from .kit import Net, Setup, adam, apply, digits, first_step_tells, mlp, odd_digits, patient, table


@patient("vanishing-gradients")
def loss_leaves_the_graph(sick: bool) -> Setup:
    def loss(output: Tensor, y: Tensor) -> Tensor:
        value = F.cross_entropy(output, y)
        return tinyres.tensor(value.item(), requires_grad=True) if sick else value

    model = mlp(64, 64, 10)
    return Setup(model, *digits(), adam(model), loss)


@patient("vanishing-gradients")
def rnn_forgets(sick: bool) -> Setup:
    """The cure is an LSTM whose forget gate starts open."""

    def run(m: Any, x: Tensor) -> Tensor:
        state = cell = tinyres.zeros(len(x), 24)
        for t in range(x.shape[1]):
            z = m.read(x[:, t]) + m.recur(state)
            if sick:
                state = z.tanh()
            else:
                write, forget, show, news = z.chunk(4, 1)
                cell = (forget + 3).sigmoid() * cell + write.sigmoid() * news.tanh()
                state = show.sigmoid() * cell.tanh()
        return m.head(state)

    wide = 24 if sick else 96
    model = Net(run, read=nn.Linear(4, wide), recur=nn.Linear(24, wide), head=nn.Linear(24, 4))
    return Setup(model, *first_step_tells(80), adam(model, 3e-3))


@patient("vanishing-gradients")
def features_wrapped_in_a_parameter(sick: bool) -> Setup:
    def run(m: Any, x: Tensor) -> Tensor:
        features = m.body(x)
        return m.head(nn.Parameter(features.data) if sick else features)

    model = Net(run, body=mlp(8, 32, 32, after=nn.ReLU()), head=nn.Linear(32, 1))
    return Setup(model, *table(), adam(model, 3e-3), F.mse_loss)


@patient("vanishing-gradients")
def argmax_before_the_loss(sick: bool) -> Setup:
    def loss(output: Tensor, y: Tensor) -> Tensor:
        return (
            F.mse_loss(output.argmax(1).float(), y.float()) if sick else F.cross_entropy(output, y)
        )

    model = mlp(64, 64, 10)
    return Setup(model, *digits(), adam(model), loss)


@patient("vanishing-gradients")
def rounded_before_the_loss(sick: bool) -> Setup:
    model = mlp(8, 32, 1, between=lambda: [nn.LeakyReLU()])
    return Setup(model, *table(), adam(model), lambda z, y: F.mse_loss(z.round() if sick else z, y))


@patient("vanishing-gradients")
def sign_in_the_middle(sick: bool) -> Setup:
    """The cure is the straight-through estimator."""
    binarize = apply(lambda x: x.sign() if sick else x + (x.sign() - x).detach())
    model = nn.Sequential(nn.Linear(64, 64), binarize, nn.Linear(64, 10))
    return Setup(model, *digits(), adam(model))


@patient("vanishing-gradients")
def body_under_no_grad(sick: bool) -> Setup:
    def run(m: Any, x: Tensor) -> Tensor:
        with tinyres.no_grad() if sick else tinyres.enable_grad():
            features = m.body(x)
        return m.head(features.relu())

    model = Net(run, body=mlp(64, 64, 64), head=nn.Linear(64, 10))
    return Setup(model, *digits(), adam(model))


@patient("vanishing-gradients")
def detour_through_numpy(sick: bool) -> Setup:
    rectify = apply(lambda x: tinyres.tensor(x.detach().numpy().clip(0)) if sick else x.relu())
    model = nn.Sequential(nn.Linear(64, 64), rectify, nn.Linear(64, 10))
    return Setup(model, *digits(), adam(model))


@patient("vanishing-gradients")
def gru_forgets(sick: bool) -> Setup:
    """The cure lets the head read every step."""

    def run(m: Any, x: Tensor) -> Tensor:
        states = m.gru(x)[0]
        return m.head(states[:, -1] if sick else states.amax(1))

    model = Net(run, gru=nn.GRU(4, 16, batch_first=True), head=nn.Linear(16, 4))
    return Setup(model, *first_step_tells(60), adam(model, 1e-2))


@patient("vanishing-gradients", held_out=True)
def threshold_before_the_loss(sick: bool) -> Setup:
    model = mlp(64, 32, 1, after=apply(lambda z: (z > 0).float() if sick else z.sigmoid()))
    return Setup(model, *odd_digits(), adam(model), F.mse_loss)


@patient("non-finite")
def constant_feature_standardized(sick: bool) -> Setup:
    (x, y), model = digits(standardize=False), mlp(64, 32, 10)
    with np.errstate(invalid="ignore"):
        return Setup(model, (x - x.mean(0)) / (x.std(0) + (0 if sick else 1)), y, adam(model))


@patient("non-finite")
def distance_of_a_sample_to_itself(sick: bool) -> Setup:
    def loss(z: Tensor, y: Tensor) -> Tensor:
        distance = (((z[:, None] - z[None]) ** 2).sum(2) + (0 if sick else 1e-6)).sqrt()
        return tinyres.where(y[:, None] == y[None], distance, (1 - distance).relu()).mean()

    model = mlp(64, 32, 8)
    return Setup(model, *digits(), adam(model, 3e-3), loss)
