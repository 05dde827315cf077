"""4. Why gradients vanish or explode. First fix: weights of the right size.

Training starts with biases of 0 and random weights of mean 0. Why random? If a network's weights
were all equal, all outputs of an inner layer would have the same value and get the same gradient.
They would stay copies of each other for ever, and a wide layer would do no more than one output.

But how large should the weights be? The *signal* is the values that pass from layer to layer. We
measure its size by the mean square E[x²]. Here E is the average over the entries, and over all the
weights that we might have drawn. One narrow network drifts away from that average, mostly down.
(After L ReLU layers of width n, ln E[x²] has a variance of about 5L/n.)

One output of a linear map is y = Σ wᵢ·xᵢ, a sum of *fan_in* terms. Its square is Σ wᵢ²·xᵢ²,
plus cross terms wᵢ·wⱼ·xᵢ·xⱼ. The weights are independent of each other and of x, so the cross terms
average to 0. And with mean 0, E[w²] is the variance Var(w). That leaves

    E[y²] = fan_in · Var(w) · E[x²]

The gradient returns through the same weights. Each input collects a term w·∂y from every output
that it feeds, *fan_out* terms in all. They are nearly independent too, so

    E[(∂x)²] ≈ fan_out · Var(w) · E[(∂y)²]

So every layer multiplies the mean square by some factor: x's on the way forward, and ∂x's on the
way back. Over 40 layers, a factor of 1/2 becomes 10⁻¹², and we say that the gradient *vanishes*.
A factor of 2 becomes 10¹², and it *explodes*.

Training moves a weight by its own gradient, ∂W = ∂yᵀ @ x, and that is not ∂x. Its x has come
through all the layers before it, and its ∂y through all the layers after it. So with a factor of
1/2, the mean square of every layer's ∂W has been halved 39 times, partly in x and partly in ∂y.
∂x is tiny only in the early layers, but ∂W is about equally tiny in all: the whole network stands
still. With a factor of 2, ∂W is huge in all, and one step wrecks the weights.

The fix is to choose Var(w) so that the factor is 1. A function that draws such weights is an
*initializer*.

A function whose name ends in _ changes its argument in place.
"""

import math

import numpy as np

from .tensor import Tensor

generator = np.random.default_rng(seed=0)  # every draw uses this, so one seed repeats a whole run


def fans(weight: Tensor) -> tuple[int, int]:
    """(fan_in, fan_out): how many inputs feed one output, and how many outputs one input feeds.

    A linear weight is (out, in). A convolution's is (out, in, kh, kw): an output sees kh·kw pixels
    of every input channel, and, at stride 1, a pixel lies in kh·kw patches. So both fans grow by
    that area.
    """
    outputs, inputs, *kernel = weight.shape
    area = math.prod(kernel)  # 1 if there is no kernel
    return inputs * area, outputs * area


def lecun_variance(weight: Tensor, mode: str = "fan_in") -> float:
    """LeCun's choice sets the factor fan·Var(w) to 1.

        Var(w) = 1/fan

    The mode says which fan: "fan_in" keeps the signal's size, and "fan_out" the gradient's.
    """
    fan_in, fan_out = fans(weight)
    fan = {"fan_in": fan_in, "fan_out": fan_out}[mode]
    return 1 / fan


def xavier_variance(weight: Tensor) -> float:
    """If the fans differ, we cannot keep both sizes. Xavier Glorot's choice uses the mean fan.

        Var(w) = 2/(fan_in + fan_out)

    Like LeCun's, this ignores the activation. That suits tanh, which near 0 changes nothing.
    """
    fan_in, fan_out = fans(weight)
    return 2 / (fan_in + fan_out)


def kaiming_variance(weight: Tensor, a: float = 0, mode: str = "fan_in") -> float:
    """Kaiming He's choice also gives back what the ReLU takes.

    A ReLU's input is as often negative as positive, since the weights are. So it zeroes half of
    the signal and half of the gradient, which halves both mean squares. That calls for 2/fan.
    (It does not halve the variance, as it also moves the mean. That is why we follow E[x²].)

    A variant, the *leaky* ReLU, multiplies the negative half by a small slope a instead of by 0.
    It keeps the fraction (1 + a²)/2, so in general we divide LeCun's variance by that:

        Var(w) = 2/((1 + a²)·fan)
    """
    fraction_kept = (1 + a**2) / 2
    return lecun_variance(weight, mode) / fraction_kept


# From a variance to numbers. To keep the average size, any distribution of mean 0 will do.


def fill_(weight: Tensor, values: np.ndarray) -> None:
    """Copy NumPy's numbers into the weight, which may be on a GPU."""
    weight.array[...] = weight.xp.asarray(values)


def draw_normal_(weight: Tensor, variance: float) -> None:
    """fill_ the weight from a bell curve around 0. `generator` asks for its width σ: Var = σ²."""
    std = math.sqrt(variance)
    fill_(weight, generator.normal(0, std, weight.shape))


def draw_uniform_(weight: Tensor, variance: float) -> None:
    """fill_ the weight with numbers that `generator` spreads evenly on ±bound: Var = bound²/3."""
    bound = math.sqrt(3 * variance)
    fill_(weight, generator.uniform(-bound, bound, weight.shape))


# Three variances and two distributions make six initializers.


def lecun_normal_(weight: Tensor, mode: str = "fan_in") -> None:
    draw_normal_(weight, lecun_variance(weight, mode))


def lecun_uniform_(weight: Tensor, mode: str = "fan_in") -> None:
    draw_uniform_(weight, lecun_variance(weight, mode))


def xavier_normal_(weight: Tensor) -> None:
    draw_normal_(weight, xavier_variance(weight))


def xavier_uniform_(weight: Tensor) -> None:
    draw_uniform_(weight, xavier_variance(weight))


def kaiming_normal_(weight: Tensor, a: float = 0, mode: str = "fan_in") -> None:
    draw_normal_(weight, kaiming_variance(weight, a, mode))


def kaiming_uniform_(weight: Tensor, a: float = 0, mode: str = "fan_in") -> None:
    draw_uniform_(weight, kaiming_variance(weight, a, mode))


def orthogonal_(weight: Tensor, gain: float = 1.0) -> None:
    """Optional reading: keep the length of every vector, and not only the average.

    Whatever its variance, a square matrix of independent weights stretches some directions and
    squashes others. An *orthogonal* one only rotates or reflects, because its columns have length
    1 and are at right angles. NumPy's QR factorization makes such a matrix Q out of a random one.

        W = gain·Q        for a square weight, a gain of √2 gives back what a ReLU takes

    A tall matrix can have such columns too. A wide one has too many, and must drop some
    directions. The best it can have is such rows, so we make a tall Q and transpose it.
    """
    rows = weight.shape[0]
    columns = math.prod(weight.shape[1:])  # a filter is flattened into one row
    tall = generator.normal(0, 1, (max(rows, columns), min(rows, columns)))
    q, r = np.linalg.qr(tall)
    q = q * np.sign(np.diag(r))  # QR favours one sign for each column; this makes both as likely
    if rows < columns:
        q = q.T
    fill_(weight, gain * q.reshape(weight.shape))
