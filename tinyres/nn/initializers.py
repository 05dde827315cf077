"""Initializers: how large the first weights must be for a signal to survive many layers.

One output of a layer is a sum of fan_in terms w·x. With independent, zero-mean weights,

    E y²  = fan_in  · Var(w) · E x²        forward
    E ∂x² = fan_out · Var(w) · E ∂y²       backward, through the same weights

and the activation then keeps some share of either: a half, for ReLU. Unless these factors multiply
to 1, a deep network raises their product to the power of its depth. So each rule here is a choice
of Var(w), and `_draw` turns that into numbers. Each fills its tensor in place, and returns it.
"""

import math

import numpy as np

from ..core import Tensor, check_axes, check_choice, check_range, check_split, no_grad
from ..core.random import generator


def fans(weight: Tensor) -> tuple[int, int]:
    """(fan_in, fan_out): the inputs that feed one output, and the outputs that one input feeds.

    >>> from tinyres import zeros
    >>> fans(zeros(16, 8, 3, 3))
    (72, 144)
    """
    check_axes("fans", weight, "out, in, …")
    outputs, inputs, *kernel = weight.shape
    return inputs * math.prod(kernel), outputs * math.prod(kernel)


def calculate_gain(nonlinearity: str, param: float | None = None) -> float:
    """The factor on the weights that makes up for what the activation takes from the signal."""
    convolutions = [f"{kind}{axes}d" for kind in ("conv", "conv_transpose") for axes in (1, 2, 3)]
    if nonlinearity in ("linear", "sigmoid", *convolutions):
        return 1.0
    if nonlinearity == "selu":
        return 3 / 4  # PyTorch's; a self-normalizing network wants 1
    if nonlinearity == "tanh":
        return 5 / 3  # a convention, not a derivation: tanh's output settles at an RMS of 0.65
    if nonlinearity in ("relu", "leaky_relu"):
        slope = 0 if nonlinearity == "relu" else 0.01 if param is None else param
        kept = (1 + slope**2) / 2  # the positive half of E x² whole, the other half times slope²
        return math.sqrt(1 / kept)
    raise ValueError(f"no gain for {nonlinearity!r}: use linear, sigmoid, tanh, relu or leaky_relu")


def _draw(tensor: Tensor, variance: float, distribution: str) -> Tensor:
    """Zero-mean numbers with that variance."""
    if distribution == "normal":
        return normal_(tensor, 0, math.sqrt(variance))
    if distribution == "uniform":
        bound = math.sqrt(3 * variance)  # uniform on ±a has variance a²/3
        return uniform_(tensor, -bound, bound)
    if distribution == "truncated_normal":
        # Cutting at ±cσ leaves 1 - 2c·φ(c)/erf(c/√2) of the variance, so start that much wider.
        cut = 2
        density = math.exp(-(cut**2) / 2) / math.sqrt(2 * math.pi)
        left = 1 - 2 * cut * density / math.erf(cut / math.sqrt(2))
        std = math.sqrt(variance / left)
        return trunc_normal_(tensor, 0, std, -cut * std, cut * std)
    raise ValueError(f"distribution is normal, uniform or truncated_normal, not {distribution!r}")


# The variance rules


def _fan(weight: Tensor, mode: str) -> float:
    """ "fan_in" keeps the forward signal, "fan_out" the gradient, and "fan_avg" lies between."""
    fan_in, fan_out = fans(weight)
    fan = {"fan_in": fan_in, "fan_out": fan_out, "fan_avg": (fan_in + fan_out) / 2}
    check_choice("mode", mode, fan)
    return fan[mode] or 1  # an empty weight has nothing to draw


def _lecun_variance(weight: Tensor) -> float:
    """Keeps the forward signal through a linear layer: fan_in·Var = 1."""
    return 1 / _fan(weight, "fan_in")


def _xavier_variance(weight: Tensor, gain: float) -> float:
    """Forward asks for 1/fan_in and backward for 1/fan_out, so divide by the mean of the fans.

    Glorot and Bengio take the activation for linear near 0, as tanh is. ReLU is not.
    """
    fan_in, fan_out = _fan(weight, "fan_in"), _fan(weight, "fan_out")
    return gain**2 * 2 / (fan_in + fan_out)


def _kaiming_variance(weight: Tensor, a: float, mode: str, nonlinearity: str) -> float:
    """A ReLU with slope a below zero keeps (1 + a²)/2 of E x². He et al. give the rest back."""
    fan = _fan(weight, mode)
    if nonlinearity == "leaky_relu":
        return 2 / ((1 + a**2) * fan)
    return calculate_gain(nonlinearity) ** 2 / fan


def lecun_normal_(tensor: Tensor) -> Tensor:
    return _draw(tensor, _lecun_variance(tensor), "normal")


def lecun_uniform_(tensor: Tensor) -> Tensor:
    return _draw(tensor, _lecun_variance(tensor), "uniform")


def xavier_normal_(tensor: Tensor, gain: float = 1.0) -> Tensor:
    return _draw(tensor, _xavier_variance(tensor, gain), "normal")


def xavier_uniform_(tensor: Tensor, gain: float = 1.0) -> Tensor:
    return _draw(tensor, _xavier_variance(tensor, gain), "uniform")


def kaiming_normal_(
    tensor: Tensor, a: float = 0, mode: str = "fan_in", nonlinearity: str = "leaky_relu"
) -> Tensor:
    return _draw(tensor, _kaiming_variance(tensor, a, mode, nonlinearity), "normal")


def kaiming_uniform_(
    tensor: Tensor, a: float = 0, mode: str = "fan_in", nonlinearity: str = "leaky_relu"
) -> Tensor:
    return _draw(tensor, _kaiming_variance(tensor, a, mode, nonlinearity), "uniform")


def variance_scaling_(
    tensor: Tensor, scale: float = 1.0, mode: str = "fan_in", distribution: str = "truncated_normal"
) -> Tensor:
    """Var = scale/fan, the form that all of these share: for a rule of your own."""
    check_range("scale", scale)
    return _draw(tensor, scale / _fan(tensor, mode), distribution)


def layer_default_(weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """Var = 1/(3·fan_in) for weights and biases: what Linear and Conv2d start with, as in PyTorch.

    That is a sixth of what ReLU needs. A few layers get away with it, and fifty do not.
    """
    variance = 1 / (3 * fans(weight)[0])
    _draw(weight, variance, "uniform")
    if bias is not None:
        _draw(bias, variance, "uniform")
    return weight


def sparse_(tensor: Tensor, sparsity: float, std: float = 0.01) -> Tensor:
    """Each input feeds only k outputs, chosen at random. The share `sparsity` of its weights is 0.

    The rules above make every weight of a wide layer tiny. Here the sum for an input's gradient has
    k terms in place of fan_out, and an output's has k/fan_out of its fan_in, on average:

        Var(w) = std²·k/fan_out        k = fan_out - ⌈sparsity·fan_out⌉

    So std = √(2/k) keeps the gradient behind a ReLU, however wide the layer is. The default of 0.01
    is PyTorch's, and ignores k.
    """
    check_axes("sparse_", tensor, "out, in")
    check_range("sparsity", sparsity, 0, 1)
    values = generator().normal(0, std, tensor.shape)  # (out, in): a column for each input
    values[: math.ceil(sparsity * len(tensor))] = 0
    return _fill(tensor, generator().permuted(values, axis=0))


# Rules that keep every vector's length, not only the average


def orthogonal_(tensor: Tensor, gain: float = 1.0) -> Tensor:
    """All singular values equal the gain, so no direction grows or fades faster than another."""
    return _fill(tensor, gain * _orthogonal(len(tensor), fans(tensor)[0]).reshape(tensor.shape))


def _orthogonal(rows: int, columns: int) -> np.ndarray:
    q, r = np.linalg.qr(generator().standard_normal((max(rows, columns), min(rows, columns))))
    q *= np.sign(np.diag(r))  # QR fixes these signs by convention, which would bias the draw
    return q if rows >= columns else q.T


def delta_orthogonal_(tensor: Tensor, gain: float = 1.0) -> Tensor:
    """Orthogonal at the kernel's centre and zero elsewhere, so each pixel keeps its length.

    That needs one group, and at least as many channels out as in: with fewer, some pixels would
    be mapped to 0. A matrix has no kernel, and is filled by orthogonal_, whatever its shape.
    """
    if tensor.ndim > 2 and tensor.shape[1] > len(tensor):
        raise ValueError(
            f"delta_orthogonal_ is not defined for more inputs than outputs, and this kernel takes "
            f"{tensor.shape[1]} channels to {len(tensor)}: use orthogonal_"
        )
    orthogonal_(tensor if tensor.ndim == 2 else _centre_of_zeroed(tensor), gain)
    return tensor


def looks_linear_(tensor: Tensor) -> Tensor:
    """Units in opposite pairs, so that a ReLU network starts as a linear one (Balduzzi et al.).

    A ReLU forgets the negative half, and so makes all inputs look a little more alike. A pair of
    units forgets nothing, since relu(h) - relu(-h) = h. So with an orthogonal Q,

        W = ⎡ Q  -Q ⎤    takes    ⎡ relu(h)  ⎤    to    ⎡ Q·h ⎤
            ⎣-Q   Q ⎦             ⎣ relu(-h) ⎦          ⎣-Q·h ⎦

    and lengths and angles survive any depth. Var(w) is Kaiming's. Training soon parts the pairs.
    A first layer starts by reading the differences between the halves of its input. In an odd
    width, one unit has no partner.
    """
    centre = tensor if tensor.ndim == 2 else _centre_of_zeroed(tensor)
    outputs, inputs = centre.shape
    rows, columns = math.ceil(outputs / 2), math.ceil(inputs / 2)
    q = _orthogonal(rows, columns) * math.sqrt(max(rows / columns, 1))  # columns·Var(q) = 1
    _fill(centre, np.block([[q, -q], [-q, q]])[:outputs, :inputs])
    return tensor


def eye_(tensor: Tensor) -> Tensor:
    """The identity matrix: the layer starts by passing its input on."""
    if tensor.ndim != 2:
        raise ValueError(f"eye_ fills a matrix, not shape {tensor.shape}: use dirac_ for kernels")
    return _fill(tensor, np.eye(len(tensor), tensor.shape[1]))


def dirac_(tensor: Tensor, groups: int = 1) -> Tensor:
    """The identity at the kernel's centre: the convolution starts by passing its input on."""
    check_split(len(tensor), "filters", groups)
    for group in _centre_of_zeroed(tensor).chunk(groups):
        eye_(group)
    return tensor


def _centre_of_zeroed(kernel: Tensor) -> Tensor:
    """A view of the (out, in) matrix at the centre tap, after zeroing the whole kernel."""
    check_axes("an initializer for kernels", kernel, "out, in, pixels, …")
    return zeros_(kernel).data[:, :, *(size // 2 for size in kernel.shape[2:])]


# Plain fills


@no_grad()
def _fill(tensor: Tensor, values: np.ndarray | float) -> Tensor:
    return tensor.copy_(values)


def constant_(tensor: Tensor, val: float) -> Tensor:
    """Right for biases. Hidden units that start equal get equal gradients, and stay equal."""
    return _fill(tensor, val)


def zeros_(tensor: Tensor) -> Tensor:
    return constant_(tensor, 0)


def ones_(tensor: Tensor) -> Tensor:
    return constant_(tensor, 1)


def normal_(tensor: Tensor, mean: float = 0.0, std: float = 1.0) -> Tensor:
    """A fixed std, such as 0.01, ignores the fan: each layer scales E x² by fan_in·std²."""
    return _fill(tensor, generator().normal(mean, std, tensor.shape))


def uniform_(tensor: Tensor, a: float = 0.0, b: float = 1.0) -> Tensor:
    return _fill(tensor, generator().uniform(a, b, tensor.shape))


def trunc_normal_(
    tensor: Tensor, mean: float = 0.0, std: float = 1.0, a: float = -2.0, b: float = 2.0
) -> Tensor:
    """Normal, but only within [a, b]. As in PyTorch, the variance lost to the cut stays lost."""
    if std == 0:
        return constant_(tensor, mean)
    inside = (math.erf((b - mean) / std / 2**0.5) - math.erf((a - mean) / std / 2**0.5)) / 2
    if not inside > 1e-3:
        raise ValueError(f"a normal with mean {mean} and std {std} hardly ever lies in [{a}, {b}]")
    values = np.empty(0)
    while values.size < tensor.numel():  # draw, and throw away what falls outside
        draws = generator().normal(mean, std, tensor.numel())
        values = np.append(values, draws[(a <= draws) & (draws <= b)])
    return _fill(tensor, values[: tensor.numel()].reshape(tensor.shape))
