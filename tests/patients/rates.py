"""The learning rate is wrong."""

from tinyres import nn, optim
from tinyres.nn import functional as F

from .kit import Setup, adam, digits, encoder, mlp, patient, sgd, small_convnet, table


@patient("learning-rate-too-high")
def adam_at_rate_one(sick: bool) -> Setup:
    model = mlp(64, 64, 64, 10)
    return Setup(model, *digits(), adam(model, 1.0 if sick else 1e-3))


@patient("learning-rate-too-high")
def rmsprop_at_a_rate_meant_for_sgd(sick: bool) -> Setup:
    model = small_convnet()
    return Setup(model, *digits(1, 8, 8), optim.RMSprop(model.parameters(), 0.1 if sick else 1e-3))


@patient("learning-rate-too-high")
def loss_summed_over_the_batch(sick: bool) -> Setup:
    model, loss = mlp(8, 64, 64, 1), nn.MSELoss(reduction="sum" if sick else "mean")
    return Setup(model, *table(), sgd(model), loss)


@patient("learning-rate-too-high", held_out=True)
def transformer_at_a_tenth(sick: bool) -> Setup:
    blocks = [encoder(norm_first=False) for _ in range(3)]
    model = nn.Sequential(nn.Linear(8, 32), *blocks, nn.Flatten(), nn.Linear(256, 10))
    return Setup(model, *digits(8, 8), adam(model, 0.1 if sick else 1e-3))


@patient("learning-rate-too-low")
def rate_of_zero(sick: bool) -> Setup:
    model = mlp(64, 64, 10)
    return Setup(model, *digits(), adam(model, 0 if sick else 1e-3))


@patient("learning-rate-too-low")
def rate_decayed_away(sick: bool) -> Setup:
    model = mlp(8, 64, 1)
    return Setup(model, *table(), adam(model, 1e-9 if sick else 1e-3), F.mse_loss)
