"""Networks for measuring the doctor: a seed draws each one's shape, fault, data and optimizer."""

import functools
import math
import random
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import tinyres
from tinyres import Tensor, models, nn, optim
from tinyres.nn import functional as F
from tinyres.nn import init

Draw = random.Random


@dataclass
class Patient:
    about: str
    model: Any  # an nn.Module
    inputs: Callable[[Tensor], Tensor] = lambda x: x  # applied to the standardized digits
    adam: bool = False
    lr: float | None = None  # by default 0.01 for SGD with momentum, and 0.001 for Adam

    def optimizer(self) -> optim.Optimizer:
        if self.adam:
            return optim.Adam(self.model.parameters(), self.lr or 0.001)
        return optim.SGD(self.model.parameters(), self.lr or 0.01, momentum=0.9)


@functools.cache
def digits() -> tuple[Tensor, Tensor]:
    data = tinyres.data.load("digits")
    return tinyres.from_numpy(data.x_train), tinyres.from_numpy(data.y_train)


class Handwritten(nn.Module):
    """A residual MLP as a user writes it: no nn.Residual and no activation modules."""

    def __init__(self, blocks: int, width: int, join: Callable[[Tensor, Tensor], Tensor]) -> None:
        super().__init__()
        self.stem, self.head, self.join = nn.Linear(64, width), nn.Linear(width, 10), join
        self.norms = nn.ModuleList(nn.LayerNorm(width) for _ in range(blocks))
        self.inner = nn.ModuleList(nn.Linear(width, width) for _ in range(blocks))
        self.outer = nn.ModuleList(nn.Linear(width, width) for _ in range(blocks))

    def forward(self, x: Tensor) -> Tensor:
        x = self.stem(x.flatten(1))
        for norm, inner, outer in zip(self.norms, self.inner, self.outer, strict=True):
            x = self.join(x, outer(F.relu(inner(norm(x)))))
        return self.head(x)


class Apply(nn.Module):
    def __init__(self, function: Callable[[Tensor], Tensor]) -> None:
        super().__init__()
        self.function = function

    def forward(self, x: Tensor) -> Tensor:
        return self.function(x)


def stack(draw: Draw, least: int, most: int, conv: float = 0.2, **options: Any) -> Patient:
    """An MLP or, with the chance `conv`, a convnet, of a depth in that range."""
    depth = draw.randint(least, most)
    shown = {key: getattr(value, "__name__", value) for key, value in options.items()}
    about = " ".join(f"{k}={getattr(v, 'keywords', v)}" for k, v in shown.items())
    if draw.random() < conv:
        width = draw.choice([8, 12])
        model: Any = models.ConvStack(1, 10, depth, width, **options)
        # Average pooling would need more steps than the judge allows.
        model.head = nn.Sequential(*model.head[:-3], nn.Flatten(), nn.Linear(64 * width, 10))
        if options.get("init", init.kaiming_normal_) is not None:
            options.get("init", init.kaiming_normal_)(model.head[-1].weight)
        return Patient(f"conv {depth}×{width} {about}", model)
    width = draw.choice([32, 48, 64, 96])
    return Patient(f"MLP {depth}×{width} {about}", models.MLP(64, 10, depth, width, **options))


def handwritten(draw: Draw, least: int, most: int, joins: dict[str, Any]) -> Patient:
    blocks, width, join = draw.randint(least, most), draw.choice([32, 48]), draw.choice([*joins])
    return Patient(f"{blocks} blocks ×{width} of {join}", Handwritten(blocks, width, joins[join]))


def transformer(draw: Draw, most: int, **options: Any) -> Patient:
    layers, width = draw.randint(1, most), draw.choice([16, 24])
    model = models.RowTransformer(layers=layers, width=width, heads=2, **options)
    return Patient(f"Transformer {layers}×{width} {options}", model, adam=True)


def changed(patient: Patient, about: str, **fields: Any) -> Patient:
    return replace(patient, about=f"{patient.about}, {about}", **fields)


def between(draw: Draw, low: float, high: float) -> float:
    """Uniform in the logarithm, to two digits."""
    return float(f"{low * (high / low) ** draw.random():.2g}")


# Sound networks


def shallow(draw: Draw) -> Patient:
    activation = draw.choice(["relu", "tanh", "gelu", "leaky_relu"])
    patient = stack(draw, 2, 4, activation=activation, init=None)
    patient.adam = draw.random() < 0.5
    if draw.random() < 0.4:
        return changed(
            patient, "inputs 0 to 1", inputs=lambda x: (x - x.min()) / (x.max() - x.min())
        )
    return patient


def matched(draw: Draw) -> Patient:
    if draw.random() < 0.5:
        return stack(draw, 3, 12)
    return stack(
        draw, 3, 24, activation="tanh", init=draw.choice([init.xavier_normal_, init.orthogonal_])
    )


def resnet(draw: Draw) -> Patient:
    order = draw.choice(["post-activation", "pre-activation"])
    if draw.random() < 0.25:
        depth = draw.choice([8, 14, 20, 32])
        return Patient(f"ResNet-{depth} {order}", models.CifarResNet(1, 10, depth, 8, order=order))
    most = 50 if order == "post-activation" else 130
    return stack(draw, 6, most, conv=0, residual=True, norm="batch", order=order)


def silent_start(draw: Draw) -> Patient:
    start = draw.choice([init.rezero_, init.zero_gamma_, init.fixup_])
    options = {"norm": "batch", "order": "post-activation"} if start is init.zero_gamma_ else {}
    patient = stack(draw, 6, 110, conv=0, residual=True, **options)
    start(patient.model)
    return changed(patient, start.__name__)


def other_residual(draw: Draw) -> Patient:
    return draw.choice(
        [
            lambda: handwritten(draw, 2, 30, {"x + f": lambda x, f: x + f}),
            lambda: stack(draw, 6, 70, conv=0, residual=True, norm="layer", order="pre-norm"),
            lambda: stack(draw, 6, 70, conv=0, residual=True, scale=between(draw, 0.03, 0.2)),
        ]
    )()


def attention(draw: Draw) -> Patient:
    return transformer(draw, 5, norm_first=draw.random() < 0.6, dropout=draw.choice([0.0, 0.1]))


# Networks with a planted fault


def non_finite(draw: Draw) -> Patient:
    patient, kind = matched(draw), draw.choice(["data", "weight", "log", "sqrt"])
    if kind == "data":
        spoil = lambda x: x.masked_fill(tinyres.rand_like(x) < 0.001, math.nan)  # noqa: E731
        return changed(patient, "NaN in the data", inputs=spoil)
    if kind == "weight":
        patient.model.head[-1].weight.data[0, 0] = math.inf
    else:  # the logarithm fails going forward, the root only going back
        patient.model.stem.append(Apply(lambda x: getattr(x * (x > 0), kind)()))
    return changed(patient, f"a bad {kind}")


def unscaled_input(draw: Draw) -> Patient:
    scale, shift = draw.choice([(between(draw, 30, 3000), 0), (96, 78), (1, 100), (1e-4, 0)])
    patient = draw.choice([matched, shallow])(draw)
    return changed(patient, f"inputs ×{scale} + {shift}", inputs=lambda x: scale * x + shift)


def symmetric_weights(draw: Draw) -> Patient:
    constant = partial(init.constant_, val=draw.choice([0, 0.01, 0.1, 1]))
    activation = draw.choice(["relu", "tanh", "sigmoid"])
    return stack(draw, 2, 16, activation=activation, init=constant, residual=draw.random() < 0.2)


def init_mismatch(draw: Draw) -> Patient:
    small = partial(init.normal_, std=between(draw, 0.001, 0.03))
    large = partial(init.variance_scaling_, scale=between(draw, 4, 60))
    return draw.choice(
        [
            lambda: stack(draw, 5, 30, init=small, activation=draw.choice(["relu", "tanh"])),
            lambda: stack(draw, 5, 40, init=large),
            lambda: stack(draw, 20, 50, init=init.xavier_normal_),
            lambda: stack(draw, 8, 30, init=None),
        ]
    )()


def vanishing_gradients(draw: Draw) -> Patient:
    start = draw.choice([init.xavier_normal_, init.lecun_normal_, init.kaiming_normal_])
    return stack(draw, 6, 30, activation="sigmoid", init=start)


def exploding_gradients(draw: Draw) -> Patient:
    if draw.random() < 0.3:
        chaotic = partial(init.xavier_normal_, gain=between(draw, 2, 2.6))
        return stack(draw, 40, 90, conv=0, activation="tanh", init=chaotic)
    return stack(draw, 30, 90, conv=0, norm="batch")


def saturated_units(draw: Draw) -> Patient:
    activation = draw.choice(["tanh", "sigmoid"])
    std = between(draw, 0.7, 5) * (2 if activation == "sigmoid" else 1)
    return stack(draw, 4, 20, activation=activation, init=partial(init.normal_, std=std))


def dead_units(draw: Draw) -> Patient:
    patient, bias = stack(draw, 3, 12), -between(draw, 2, 20)
    *hidden, _ = (m for m in patient.model.modules() if hasattr(m, "bias"))
    for layer in draw.choice([hidden, [draw.choice(hidden)]]):
        init.constant_(layer.bias, bias)
    return changed(patient, f"biases of {bias}")


def branch_too_strong(draw: Draw) -> Patient:
    order = draw.choice(["pre-activation", "post-activation"])
    if draw.random() < 0.5:
        return stack(draw, 20, 70, residual=True, order=order)
    return stack(draw, 10, 40, residual=True, order=order, scale=between(draw, 2, 10))


def branch_too_weak(draw: Draw) -> Patient:
    """Without its branches such a net is linear, which is enough for digits, unless signs flip."""
    scale = between(draw, 1e-7, 1e-3)
    patient = stack(draw, 6, 40, conv=0, residual=True, norm="layer", order="pre-norm", scale=scale)
    if draw.random() < 0.5:
        patient = handwritten(draw, 2, 16, {f"x + {scale}·f": lambda x, f: x + scale * f})
    flip = lambda x: x * tinyres.randn(len(x), 1, 1, 1).sign()  # noqa: E731
    return changed(patient, "random signs", inputs=flip)


def blocked_skip(draw: Draw) -> Patient:
    keep = between(draw, 0.1, 0.6)
    joins = {
        f"{keep}·x + f": lambda x, f: keep * x + f,
        "x.detach() + f": lambda x, f: x.detach() + f,
        "sigmoid(x + f)": lambda x, f: (x + f).sigmoid(),
        "dropout(x) + f": lambda x, f: F.dropout(x, 0.5) + f,
    }
    if draw.random() < 0.25:
        options = {"norm": "layer", "order": "post-norm"}
        return stack(draw, 50, 100, conv=0, residual=True, **options)
    return handwritten(draw, 10, 30, joins)


def rate_between(low: float, high: float, draw: Draw) -> Patient:
    patient = draw.choice([matched, matched, shallow, other_residual])(draw)
    patient.adam = draw.random() < 0.5
    lr = between(draw, low, high) / (10 if patient.adam else 1)
    return changed(patient, f"{'Adam' if patient.adam else 'SGD'} {lr:g}", lr=lr)


SOUND = [shallow, matched, resnet, resnet, silent_start, silent_start, other_residual, attention]
FAULTS: dict[str, Callable[[Draw], Patient]] = {
    "non-finite": non_finite,
    "unscaled-input": unscaled_input,
    "symmetric-weights": symmetric_weights,
    "init-mismatch": init_mismatch,
    "vanishing-gradients": vanishing_gradients,
    "exploding-gradients": exploding_gradients,
    "saturated-units": saturated_units,
    "dead-units": dead_units,
    "branch-too-strong": branch_too_strong,
    "branch-too-weak": branch_too_weak,
    "blocked-skip": blocked_skip,
    "learning-rate-too-high": partial(rate_between, 1, 100),
    "learning-rate-too-low": partial(rate_between, 1e-8, 3e-5),
}
ROUND = [*FAULTS.items(), *((None, family) for family in SOUND)]


def generate(seed: int) -> tuple[str | None, Patient, Tensor, Tensor]:
    """The planted fault or None, the network, and its data. Seeds go round the families in turn."""
    tinyres.manual_seed(seed)
    planted, family = ROUND[seed % len(ROUND)]
    draw, (x, y) = Draw(seed), digits()
    patient = family(draw)
    if planted is None:  # any reasonable rate has to pass, not only the default
        lr = between(draw, 0.003, 0.05) / (10 if patient.adam else 1)
        patient = changed(patient, f"lr {lr:g}", lr=lr)
    return planted, patient, patient.inputs(x), y
