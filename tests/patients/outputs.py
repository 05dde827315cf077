"""The output does not suit the loss."""

from typing import Any

import tinyres
from tinyres import Tensor, nn
from tinyres.nn import functional as F

from .kit import (
    Setup,
    adam,
    apply,
    convnet,
    digits,
    future,
    gpt,
    mlp,
    odd_digits,
    patient,
    segmenter,
    sgd,
    table,
    text,
)


@patient("output-mismatch")
def softmax_before_cross_entropy(sick: bool) -> Setup:
    model = mlp(64, 64, 64, 10, after=nn.Softmax(1) if sick else None)
    return Setup(model, *digits(), sgd(model))


@patient("output-mismatch")
def relu_on_logits(sick: bool) -> Setup:
    model = mlp(64, 64, 64, 10, after=nn.ReLU() if sick else None)
    return Setup(model, *digits(), adam(model))


@patient("output-mismatch")
def nll_loss_of_raw_logits(sick: bool) -> Setup:
    model = mlp(64, 64, 64, 10, after=None if sick else nn.LogSoftmax(1))
    return Setup(model, *digits(), adam(model), F.nll_loss)


@patient("output-mismatch")
def masks_of_0_and_255(sick: bool) -> Setup:
    model, x, masks = segmenter()
    loss = F.binary_cross_entropy_with_logits
    return Setup(model, x, masks * (255 if sick else 1), adam(model, 1e-2), loss)


@patient("output-mismatch")
def dice_score_as_the_loss(sick: bool) -> Setup:
    def loss(z: Tensor, y: Tensor) -> Tensor:
        dice = 2 * (z.sigmoid() * y).sum() / (z.sigmoid().sum() + y.sum())
        return dice if sick else 1 - dice

    model, x, masks = segmenter()
    return Setup(model, x, masks, adam(model, 1e-2), loss)


@patient("output-mismatch")
def cross_entropy_of_one_logit(sick: bool) -> Setup:
    model = mlp(64, 32, 1)
    loss: Any = F.cross_entropy if sick else F.binary_cross_entropy_with_logits
    return Setup(model, *odd_digits(), adam(model), loss)


@patient("output-mismatch")
def loss_arguments_swapped(sick: bool) -> Setup:
    def loss(z: Tensor, y: Tensor) -> Tensor:
        return F.binary_cross_entropy_with_logits(*((y, z) if sick else (z, y)))

    model = mlp(64, 32, 1)
    return Setup(model, *odd_digits(), adam(model), loss)


@patient("output-mismatch")
def sigmoid_decoder_for_standardized_images(sick: bool) -> Setup:
    x, model = digits()[0], mlp(64, 32, 16, 32, 64, after=nn.Sigmoid() if sick else None)
    return Setup(model, x, x, adam(model, 3e-3), F.mse_loss)


@patient("output-mismatch")
def sigmoid_twice(sick: bool) -> Setup:
    model = mlp(64, 64, 1, after=nn.Sigmoid() if sick else None)
    return Setup(model, *odd_digits(), adam(model), F.binary_cross_entropy_with_logits)


@patient("output-mismatch")
def tanh_on_logits(sick: bool) -> Setup:
    """Logits capped at ±30 are sound."""
    model = mlp(64, 64, 10, after=apply(lambda z: z.tanh() if sick else 30 * (z / 30).tanh()))
    return Setup(model, *digits(), sgd(model))


@patient("output-mismatch")
def nll_loss_of_probabilities(sick: bool) -> Setup:
    model = mlp(64, 64, 10, after=apply(lambda z: z.softmax(1) if sick else z.softmax(1).log()))
    return Setup(model, *digits(), sgd(model), F.nll_loss)


@patient("output-mismatch")
def softmax_over_one_score(sick: bool) -> Setup:
    def loss(p: Tensor, y: Tensor) -> Tensor:
        return -(y * (p + 1e-7).log() + (1 - y) * (1 - p + 1e-7).log()).mean()

    model = mlp(64, 64, 1, after=nn.Softmax(1) if sick else nn.Sigmoid())
    return Setup(model, *odd_digits(), adam(model), loss)


@patient("output-mismatch")
def log_softmax_over_time(sick: bool) -> Setup:
    model = nn.Sequential(gpt(20, future()), nn.LogSoftmax(-1 if sick else 1))
    return Setup(model, *text(20), adam(model, 1e-2), F.nll_loss)


@patient("output-mismatch")
def sigmoid_against_wider_targets(sick: bool) -> Setup:
    x, model = digits()[0], mlp(64, 32, 64, after=nn.Sigmoid())
    pixels = x if sick else digits(standardize=False)[0] / 16
    return Setup(model, x, pixels, adam(model), F.mse_loss)


@patient("output-mismatch")
def relu_against_negative_targets(sick: bool) -> Setup:
    model = mlp(8, 64, 1, after=nn.ReLU() if sick else None)
    return Setup(model, *table(), adam(model), F.mse_loss)


@patient("output-mismatch")
def labels_of_plus_and_minus_one(sick: bool) -> Setup:
    (x, y), model = odd_digits(), mlp(64, 64, 1)
    return Setup(
        model, x, 2 * y - 1 if sick else y, adam(model), F.binary_cross_entropy_with_logits
    )


@patient("output-mismatch")
def loss_with_the_wrong_sign(sick: bool) -> Setup:
    def loss(log_probs: Tensor, y: Tensor) -> Tensor:
        likelihood = (tinyres.eye(10)[y] * log_probs).sum(1).mean()
        return likelihood if sick else -likelihood

    model = mlp(64, 64, 10, after=nn.LogSoftmax(1))
    return Setup(model, *digits(), adam(model), loss)


@patient("output-mismatch")
def dropout_on_the_output(sick: bool) -> Setup:
    model = mlp(8, 64, 1, after=nn.Dropout(0.5) if sick else None)
    return Setup(model, *table(), adam(model), F.mse_loss)


@patient("output-mismatch", held_out=True)
def segmentation_with_softmax(sick: bool) -> Setup:
    x, _ = digits(1, 8, 8)
    layers = [nn.Conv2d(1, 8, 3, padding=1), nn.ReLU(), nn.Conv2d(8, 3, 1)]
    model = nn.Sequential(*layers, *([nn.Softmax(1)] if sick else []))
    return Setup(model, x, (x[:, 0] > 0).long() + (x[:, 0] > 1).long(), adam(model, 1e-2))


@patient("output-mismatch", held_out=True)
def distillation_without_the_log(sick: bool) -> Setup:
    def loss(output: Tensor, teacher: Tensor) -> Tensor:
        student = output.softmax(1) if sick else output.log_softmax(1)
        return (teacher * (teacher.log() - student)).sum(1).mean()

    (x, y), model = digits(1, 8, 8), convnet()
    return Setup(model, x, (4 * tinyres.eye(10)[y]).softmax(1), sgd(model), loss)


@patient("output-mismatch", held_out=True)
def tanh_against_wide_targets(sick: bool) -> Setup:
    (x, y), model = table(), mlp(8, 32, 1, after=nn.Tanh() if sick else None)
    return Setup(model, x, 3 * y + 2, adam(model, 1e-2), lambda z, y: (z - y).abs().mean())


@patient("output-mismatch", held_out=True)
def multi_label_with_softmax(sick: bool) -> Setup:
    def loss(p: Tensor, y: Tensor) -> Tensor:
        return -(y * (p + 1e-6).log() + (1 - y) * (1 - p + 1e-6).log()).mean()

    x, model = table()[0], mlp(8, 32, 6, after=nn.Softmax(1) if sick else nn.Sigmoid())
    return Setup(model, x, (x[:, :6] > 0).float(), adam(model, 3e-3), loss)
