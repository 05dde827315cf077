"""The second part: predict, diagnose and repair, on the engine that you built.

Read the textbook to its end first. The questions are below the four helpers. To try something out,
call it under `if __name__ == "__main__":`, and run `python -m NAME.clinic` from the folder above,
where NAME is your folder's name.
"""

import math
from collections.abc import Callable

from ..textbook.collapse import cosine_after_relu, mean_cosine  # noqa: F401
from ..textbook.initializers import draw_normal_, generator
from ..textbook.layers import SGD, Linear, Module, Sequential
from ..textbook.normalize import BatchNorm, LayerNorm  # noqa: F401
from ..textbook.ops import cross_entropy, relu, sigmoid  # noqa: F401
from ..textbook.residual import Residual, fixup_  # noqa: F401
from ..textbook.tensor import Array, Tensor

# The questions were drawn with these, and the grader draws the same ones. Leave them as they are.
SEED = 0
EDITION = 1


def plain(
    layers: int, width: int, variance: float | None = None, activation: Callable = relu
) -> Sequential:
    """Each layer is the activation, then a Linear. With no `variance`, it has Kaiming's."""
    parts: list[Callable] = []
    for _ in range(layers):
        linear = Linear(width, width)
        if variance is not None:
            draw_normal_(linear.weight, variance)
        parts += [activation, linear]
    return Sequential(*parts)


def both_passes(blocks: list[Module], width: int) -> list[Tensor]:
    """The input and each block's output, with `.grad`. The input and the last ∂y are noise."""
    values = [Tensor(generator.normal(size=(64, width)))]
    for block in blocks:
        values.append(block(values[-1]))
    values[-1].backward(generator.normal(size=(64, width)))
    return values


def rms(array: Array) -> float:
    return math.sqrt((array**2).mean())


def accuracy(body: Module, width: int) -> float:
    """Train `body` between a stem and a last layer, to tell whether two numbers have the same sign.

    No linear map can do that, so the body has to learn. Guessing gets 50%.
    """

    def examples(count: int) -> tuple[Tensor, Tensor]:
        x = generator.normal(size=(count, 2))
        return Tensor(x), Tensor(x[:, 0] * x[:, 1] > 0)

    model = Sequential(Linear(2, width), body, Linear(width, 2))
    optimizer = SGD(model.parameters(), momentum=0.8)
    for step in range(130):
        optimizer.lr = 0.01 if step < 100 else 0.001  # so that running averages can catch up
        x, labels = examples(32)
        optimizer.zero_grad()
        cross_entropy(model(x), labels).backward()
        optimizer.step()
    model.eval()
    x, labels = examples(500)
    return (model(x).array.argmax(axis=1) == labels.array).mean()


def predict_gradient() -> float:
    """By what factor does the root mean square of ∂x change, on its way back through this network?

        plain(layers=$layers, width=$width, variance=$variance)

    Work it out from initializers.py, and return the number. The grader measures it, and accepts
    half to double of what it finds.
    """
    raise NotImplementedError


def predict_cosine() -> float:
    """Examples enter at right angles. What is their mean cosine after $blocks blocks like this one?

        Residual(plain(layers=2, width=256), scale=$scale)

    Work it out from collapse.py and residual.py. The grader measures it, and allows ±0.06.
    """
    raise NotImplementedError


def diagnose_networks() -> list[str]:
    """The grader prints what it measures in four networks of 40 layers, A to D. Which is which?

    Return a list of four of these, starting with A's:

        "small weights"    plain, with ReLUs and less than Kaiming's variance
        "large weights"    plain, with ReLUs and more than Kaiming's variance
        "Kaiming"          plain, with ReLUs and Kaiming's variance
        "sigmoid"          plain, with sigmoids and Kaiming's variance
        "BatchNorm"        plain, with a BatchNorm in front of each ReLU
        "residual"         with skips, and branches scaled by 1/√B
    """
    raise NotImplementedError


def diagnose_layer() -> tuple[int, float]:
    """In a plain network with ReLUs, one layer's weights are k times what Kaiming would draw.

    The grader prints only what a training loop usually logs: the size of each layer's ∂W. Return
    that layer's number, and k to within a factor of 3. Weights that are too small have k < 1.
    """
    raise NotImplementedError


def repair_weights(weight: Tensor) -> None:
    """Kaiming's weights have the wrong size for plain(layers=10, width=48, activation=f), where

        f(x) = $slope·x where x > 0, and $leak·x elsewhere

    Write the initializer that f needs. The grader calls it on the weight of each of those layers.
    A layer must then keep the mean square to within 5%, and the `accuracy` must reach 80%.
    """
    raise NotImplementedError


def repair_depth() -> Module:
    """plain(layers=$deep, width=$narrow) has gradients of the right size, but it collapses.

    Return a network with as many Linear layers, of that width, that does not. Its mean cosine at
    the start must be below 0.9, and its `accuracy` must reach 80%. One run can be unlucky, so the
    grader calls this up to three times. There is more than one way.
    """
    raise NotImplementedError
