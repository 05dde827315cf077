"""The loss ignores the targets, or they have the wrong size."""

from tinyres import Tensor, nn, optim
from tinyres.nn import functional as F

from .kit import Setup, adam, digits, mlp, odd_digits, patient, table


@patient("targets-ignored")
def loss_broadcasts(sick: bool) -> Setup:
    def loss(output: Tensor, target: Tensor) -> Tensor:
        return (((output if sick else output[:, 0]) - target) ** 2).mean()

    (x, y), model = table(), mlp(8, 64, 64, 1)
    return Setup(model, x, y[:, 0], adam(model, 3e-3), loss)


@patient("targets-ignored")
def argmax_of_a_column_of_labels(sick: bool) -> Setup:
    (x, y), model = digits(), mlp(64, 32, 10)

    def loss(z: Tensor, column: Tensor) -> Tensor:
        return F.cross_entropy(z, column.argmax(1) if sick else column[:, 0])

    return Setup(model, x, y[:, None], adam(model), loss)


@patient("targets-ignored")
def ignore_index_is_a_real_class(sick: bool) -> Setup:
    (x, y), model = digits(), mlp(64, 32, 2)
    return Setup(model, x, y % 2, adam(model), nn.CrossEntropyLoss(ignore_index=0 if sick else -1))


@patient("targets-ignored")
def mean_before_the_square(sick: bool) -> Setup:
    def loss(output: Tensor, y: Tensor) -> Tensor:
        return (output - y).mean() ** 2 if sick else ((output - y) ** 2).mean()

    model = mlp(8, 64, 1)
    return Setup(model, *table(), adam(model), loss)


@patient("targets-ignored")
def loss_against_its_own_guess(sick: bool) -> Setup:
    model = mlp(64, 64, 10)
    return Setup(
        model, *digits(), adam(model), lambda z, y: F.cross_entropy(z, z.argmax(1) if sick else y)
    )


@patient("targets-ignored")
def labels_scaled_like_pixels(sick: bool) -> Setup:
    (x, y), model = digits(), mlp(64, 64, 10)
    return Setup(model, x, (y / 255).long() if sick else y, adam(model))


@patient("targets-ignored", held_out=True)
def handwritten_bce_broadcasts(sick: bool) -> Setup:
    def loss(p: Tensor, y: Tensor) -> Tensor:
        p = p if sick else p.squeeze(1)
        return -(y * p.log() + (1 - y) * (1 - p).log()).mean()

    (x, y), model = odd_digits(), mlp(64, 32, 1, after=nn.Sigmoid())
    return Setup(model, x, y[:, 0], adam(model), loss)


@patient("unscaled-targets")
def targets_not_scaled(sick: bool) -> Setup:
    (x, y), model = table(), mlp(8, 64, 64, 1)
    optimizer = optim.SGD(model.parameters(), 0.1)
    return Setup(model, x, 180_000 + 80_000 * y if sick else y, optimizer, F.mse_loss)


@patient("unscaled-targets")
def targets_are_years(sick: bool) -> Setup:
    (x, y), model = table(), mlp(8, 64, 1)
    return Setup(model, x, 1990 + 10 * y if sick else y, adam(model), F.mse_loss)


@patient("unscaled-targets")
def targets_are_tiny(sick: bool) -> Setup:
    (x, y), model = table(), mlp(8, 64, 1)
    return Setup(model, x, 1e-5 * y if sick else y, adam(model), F.mse_loss)


@patient("unscaled-targets", held_out=True)
def boxes_in_pixels(sick: bool) -> Setup:
    x, model = table()[0], mlp(8, 64, 4)
    boxes = x[:, :4].sigmoid() * (640 if sick else 1)
    return Setup(model, x, boxes, adam(model), lambda z, y: (z - y).abs().mean())
