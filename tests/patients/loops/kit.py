"""What the loops are made of. A loop takes `sick`, and `fault` names the code to come first."""

from collections.abc import Callable, Iterator
from functools import cache
from typing import Any

import numpy as np

import tinyres
from tinyres import Tensor, diagnostics, nn, optim
from tinyres.nn import functional as F

Loop = Callable[[bool], None]
SICK: dict[str, tuple[Loop, str]] = {}
SOUND: dict[str, Loop] = {}


def fault(code: str) -> Callable[[Loop], Loop]:
    return lambda loop: SICK.setdefault(loop.__name__, (loop, code))[0]


def sound(loop: Loop) -> Loop:
    return SOUND.setdefault(loop.__name__, loop)


@cache
def digits() -> tuple[Tensor, Tensor]:
    data = tinyres.data.load("digits")
    return tinyres.tensor(data.x_train).flatten(1), tinyres.tensor(data.y_train)


def batches(count: int = 120, size: int = 32) -> Iterator[tuple[Tensor, Tensor]]:
    x, y = digits()
    for _ in range(count):
        rows = tinyres.randint(len(x), (size,))
        yield x[rows], y[rows]


def mlp(*middle: nn.Module, outputs: int = 10) -> nn.Sequential:
    return nn.Sequential(nn.Linear(64, 48), *middle, nn.ReLU(), nn.Linear(48, outputs))


def step(optimizer: optim.Optimizer, loss: Tensor) -> None:
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()


def scheduled(optimizer: optim.Optimizer, model: nn.Module, schedule: Any, every: int) -> None:
    for index, (x, y) in enumerate(batches(), 1):
        step(optimizer, F.cross_entropy(model(x), y))
        if index % every == 0:
            schedule.step()


def codes(loop: Loop, sick: bool, seed: int = 0) -> list[str]:
    tinyres.manual_seed(seed)
    with np.errstate(all="ignore"), diagnostics.watch(300) as run:
        loop(sick)
    return [finding.code for finding in run.report().findings]
