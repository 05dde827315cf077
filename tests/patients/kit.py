"""What the patients are made of.

A patient is a function of `sick`. With True it builds a network that has one fault, and with False
its cured twin, which differs in that fault alone.
"""

import functools
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import tinyres
from tinyres import Tensor, nn, optim
from tinyres.diagnostics import Report, diagnose
from tinyres.nn import functional as F

LENGTH = 8  # of a text, and of a digit read row by row


class Setup(NamedTuple):
    model: Any
    x: Any
    y: Any
    optimizer: optim.Optimizer | None
    loss: Callable[[Any, Any], Tensor] = F.cross_entropy

    def examine(self) -> Report:
        return diagnose(*self)


Build = Callable[[bool], Setup]


class Patient(NamedTuple):
    code: str  # that has to come first
    build: Build
    held_out: bool  # no check or threshold was tuned on it. Keep it so: add such, but do not tune


PATIENTS: dict[str, Patient] = {}


def patient(code: str, held_out: bool = False) -> Callable[[Build], Build]:
    return lambda build: PATIENTS.setdefault(build.__name__, Patient(code, build, held_out)).build


class Net(nn.Module):
    """Named layers, and a function of (self, inputs) as the forward pass."""

    def __init__(self, run: Callable[..., Any], **layers: Any) -> None:
        super().__init__()
        self.run = run
        for name, layer in layers.items():
            setattr(self, name, layer)

    def forward(self, *inputs: Any, **named: Any) -> Any:
        return self.run(self, *inputs, **named)


def apply(function: Callable[[Tensor], Any]) -> nn.Module:
    return Net(lambda _, x: function(x))


def mlp(
    *sizes: int,
    between: Callable[[], Sequence[nn.Module]] = lambda: [nn.ReLU()],
    after: nn.Module | None = None,
) -> Any:
    layers: list[nn.Module] = []
    for fan_in, fan_out in pairwise(sizes):
        layers += [*(between() if layers else []), nn.Linear(fan_in, fan_out)]
    return nn.Sequential(*layers, *([] if after is None else [after]))


def encoder(width: int = 32, **options: Any) -> nn.Module:
    usual: dict[str, Any] = {"batch_first": True, "norm_first": True}
    return nn.TransformerEncoderLayer(width, 4, 64, 0.0, **usual | options)


def future(first_hidden: int = 1) -> Tensor:
    """True where a token may not look."""
    return tinyres.triu(tinyres.ones(LENGTH, LENGTH), first_hidden).bool()


def language_model(words: int, mix: Callable[..., Tensor], width: int = 32, **layers: Any) -> Any:
    """Token ids (N, T) to logits (N, words, T). `mix(model, x)` lets the positions meet."""

    def run(m: Any, tokens: Tensor) -> Tensor:
        return m.head(m.norm(mix(m, m.embed(tokens) + m.position))).transpose(1, 2)

    return Net(
        run,
        embed=nn.Embedding(words, width),
        position=nn.Parameter(tinyres.randn(LENGTH, width)),
        **layers,
        norm=nn.LayerNorm(width),
        head=nn.Linear(width, words, bias=False),
    )


def gpt(words: int, mask: Tensor | None, width: int = 32, **options: Any) -> Any:
    return language_model(
        words, lambda m, x: m.block(x, mask), width, block=encoder(width, **options)
    )


def adam(model: nn.Module, lr: float = 1e-3, **options: Any) -> optim.Optimizer:
    return optim.Adam(model.parameters(), lr, **options)


def sgd(model: nn.Module, lr: float = 0.01, **options: Any) -> optim.Optimizer:
    return optim.SGD(model.parameters(), lr, momentum=0.9, **options)


@functools.cache
def _digits(standardize: bool) -> Any:
    return tinyres.data.load("digits", standardize=standardize)


def digits(*shape: int, standardize: bool = True) -> tuple[Tensor, Tensor]:
    """Flat, unless a shape is given. Unstandardized pixels run from 0 to 16."""
    data = _digits(standardize)
    x = data.x_train.reshape(-1, *shape or (64,))
    return tinyres.tensor(x).float(), tinyres.tensor(data.y_train)


def odd_digits() -> tuple[Tensor, Tensor]:
    """Two classes, as a column of 0.0 and 1.0."""
    x, y = digits()
    return x, tinyres.tensor(y.numpy()[:, None] % 2).float()


def table() -> tuple[Tensor, Tensor]:
    """A smooth regression problem with standardized inputs (N, 8) and targets (N, 1)."""
    x = tinyres.randn(1024, 8)
    y = x[:, :1] + x[:, 1:2].sin() + 0.5 * x[:, 2:3] * x[:, 3:4]
    return x, (y - y.mean()) / y.std()


def text(words: int) -> tuple[Tensor, Tensor]:
    """Tokens and the next tokens. 60% of the time the next is a fixed function of this one."""
    follows, tokens = tinyres.randperm(words), [tinyres.randint(words, (2048,))]
    for _ in range(LENGTH):
        obeys = tinyres.rand(2048) < 0.6
        tokens.append(tinyres.where(obeys, follows[tokens[-1]], tinyres.randint(words, (2048,))))
    whole = tinyres.stack(tokens, 1)
    return whole[:, :-1], whole[:, 1:]


def waves() -> tuple[Tensor, Tensor]:
    """Noisy sine waves (N, 16, 1), and the same one step later."""
    phase = 6.28 * tinyres.rand(512, 1, 1) + 0.5 * tinyres.arange(17).reshape(1, 17, 1)
    whole = 1.4 * phase.sin() + 0.1 * tinyres.randn(512, 17, 1)
    return whole[:, :-1], whole[:, 1:]


def first_step_tells(steps: int) -> tuple[Tensor, Tensor]:
    """Sequences (N, steps, 4) of noise, whose first step shows the class."""
    y = tinyres.randint(4, (1024,))
    noise = 0.3 * tinyres.randn(1024, steps - 1, 4)
    return tinyres.cat([3 * tinyres.eye(4)[y][:, None], noise], 1), y


def segmenter() -> tuple[Any, Tensor, Tensor]:
    """A model, images, and masks of 0 and 1."""
    x, _ = digits(1, 8, 8)
    model = nn.Sequential(nn.Conv2d(1, 8, 3, padding=1), nn.ReLU(), nn.Conv2d(8, 1, 1))
    return model, x, (x > 0.5).float()


def small_convnet() -> Any:
    body = [nn.Conv2d(1, 8, 3), nn.ReLU(), nn.Conv2d(8, 16, 3), nn.ReLU(), nn.MaxPool2d(2)]
    return nn.Sequential(*body, nn.Flatten(), nn.Linear(64, 10))


def one_attention(attend: Any) -> Setup:
    """A language model around `attend(q, k, v)`, each (N, T, 32)."""
    model = language_model(
        20, lambda m, x: x + attend(*m.qkv(x).chunk(3, -1)), qkv=nn.Linear(32, 96)
    )
    return Setup(model, *text(20), adam(model, 1e-2))


def convnet(*end: nn.Module) -> Any:
    body = [nn.Conv2d(1, 8, 3, padding=1), nn.BatchNorm2d(8), nn.ReLU(), nn.MaxPool2d(2)]
    return nn.Sequential(*body, nn.Flatten(), nn.Linear(128, 10), *end)
