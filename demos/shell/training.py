"""The training loop. Every demo that trains uses this one, and so does the explorer.

It imports nothing but NumPy and tinyres, because it also runs in a browser.
"""

import math
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

import tinyres
from tinyres import Tensor, diagnostics, nn, optim
from tinyres.nn import functional as F

from . import options

Record = dict[str, Any]  # plain data, ready for JSON

OPTIMIZERS = {"sgd": optim.SGD, "adam": optim.Adam, "adamw": optim.AdamW}
USUAL_RATES = {"sgd": 0.01, "adam": 0.001, "adamw": 0.001}
SCHEDULES = {  # the share of the full learning rate, by the share of the run that is done
    "constant": lambda done: 1.0,
    "step": lambda done: 0.1 ** ((done >= 0.5) + (done >= 0.75)),
    "cosine": lambda done: (1 + math.cos(math.pi * done)) / 2,
}
LOSS_LIMIT = 1e6  # guessing costs about 1
EVALUATION_BATCH = 128


class Data(NamedTuple):
    """Tensors on one device. The targets are class numbers, or floats to be matched."""

    name: str
    x_train: Tensor
    y_train: Tensor
    x_test: Tensor
    y_test: Tensor
    classes: int = 0

    @property
    def shape(self) -> tuple[int, ...]:
        """Of one input."""
        return self.x_train.shape[1:]


def load(source: str, device: str) -> Data:
    found = tinyres.data.load(source)
    arrays = found.x_train, found.y_train, found.x_test, found.y_test
    x_train, y_train, x_test, y_test = (tinyres.from_numpy(array).to(device) for array in arrays)
    return Data(found.name, x_train, y_train, x_test, y_test, found.classes)


def first_batch(args: options.Flags, size: int) -> tuple[Tensor, Tensor, int]:
    """Images, labels and the number of classes."""
    data = load(args.data, args.device)
    return *diagnostics.sample_batch(data.x_train, data.y_train, size), data.classes


class Recipe(NamedTuple):
    """How to train."""

    epochs: int = 1
    optimizer: str = "adam"
    lr: float = 1e-3
    batch_size: int = 64
    momentum: float = 0.9  # SGD's
    weight_decay: float = 0.0
    schedule: str = "constant"
    warmup_steps: int = 0
    clip: float = 0.0  # the longest gradient allowed; 0 allows any

    @property
    def label(self) -> str:
        return f"{OPTIMIZERS[self.optimizer].__name__} {self.lr:.10g}"


def add_flags(parser: options.Parser, usual: str) -> None:
    """--lr and --optimizer. Each is a list, or None if it was not typed."""
    about = f"Is it just the learning rate? Each flag takes several values (default {usual})."
    add = parser.add_argument_group("the training", about).add_argument
    add("--lr", type=options.non_negative, nargs="+", metavar="X", help="the learning rate")
    help = f"{', '.join(OPTIMIZERS)}; without --lr, each has a rate that suits it"
    add("--optimizer", choices=OPTIMIZERS, nargs="+", metavar="NAME", help=help)


def recipes(args: options.Flags, usual: Recipe) -> list[Recipe]:
    """The usual recipe with each combination of --optimizer and --lr.

    A rate that suits one optimizer means nothing to another, so it is not handed on.
    """
    rates = USUAL_RATES | {usual.optimizer: usual.lr}
    names = args.optimizer or [usual.optimizer]
    pairs = dict.fromkeys((name, lr) for name in names for lr in args.lr or [rates[name]])
    return [usual._replace(optimizer=name, lr=lr) for name, lr in pairs]


def usual_loss(output: Tensor, target: Tensor) -> Tensor:
    """Cross-entropy for class numbers, and the mean squared error for floats."""
    return (F.mse_loss if target.is_floating_point() else F.cross_entropy)(output, target)


def has_diverged(loss: float, first_loss: float) -> bool:
    """A run has diverged once its loss is NaN, or both huge and far above where it began."""
    return not abs(loss) < max(LOSS_LIMIT, 10 * abs(first_loss))


class Training:
    """One model on its way through one recipe, a step or an epoch at a time.

    Its batches and dropout masks come from a random stream of its own. So one seed gives all
    networks the same batches, and whatever is drawn or measured between steps changes nothing.
    """

    def __init__(self, model: nn.Module, data: Data, recipe: Recipe, seed: int = 0) -> None:
        self.model, self.data, self.recipe = model.to(data.x_train.device), data, recipe
        self.batches = batches(len(data.x_train), recipe.batch_size)
        self.optimizer = optimizer_for(model, recipe)
        self.scheduler = optim.lr_scheduler.LambdaLR(self.optimizer, self.share_of_lr)
        self.random_state = np.random.PCG64([seed, 1]).state  # not the stream of the weights
        self.steps, self.diverged = 0, False  # `steps` counts the updates made so far
        self.losses: list[float] = []  # on each step's batch, before its update
        self.history: list[Record] = []  # a record for each call of `epoch`

    @property
    def finished(self) -> bool:
        return self.diverged or len(self.history) >= self.recipe.epochs

    def share_of_lr(self, step: int) -> float:
        warm = min(1.0, (step + 1) / (self.recipe.warmup_steps + 1))
        done = step / max(1, self.recipe.epochs * len(self.batches))
        return warm * SCHEDULES[self.recipe.schedule](done)

    def step(self) -> None:
        """One update, whose gradients stay in `.grad`. If the loss has diverged, none is made."""
        if not self.model.training:
            self.model.train()
        with self.own_stream():
            x, y = self._next_batch()
            output = self.model(x)
            loss = usual_loss(output, y)
        self.losses.append(loss.item())
        self._tally.add(loss, output, y)
        self.diverged = has_diverged(self.losses[-1], self.losses[0])
        if not self.diverged:
            self.optimizer.zero_grad()
            loss.backward()
            if self.recipe.clip:
                nn.utils.clip_grad_norm_(self.model.parameters(), self.recipe.clip)
            self.optimizer.step()
            self.scheduler.step()
            self.steps += 1

    def run_to(self, step: int) -> None:
        """Go on until that many updates are made in all, or the run diverges."""
        while self.steps < step and not self.diverged:
            self.step()

    def epoch(self) -> None:
        """Go on to the end of this pass over the data, and add its figures to `history`."""
        self.run_to((len(self.history) + 1) * len(self.batches))
        with self.own_stream():
            self.history.append(self._tally.means("train") | evaluate(self.model, self.data))

    @contextmanager
    def own_stream(self) -> Iterator[None]:
        with tinyres.fork_rng():
            tinyres.set_rng_state(self.random_state)
            yield
            self.random_state = tinyres.get_rng_state()

    def _next_batch(self) -> tuple[Tensor, Tensor]:
        x, y, place = self.data.x_train, self.data.y_train, self.steps % len(self.batches)
        if place == 0:  # each epoch goes through the data in a fresh order
            self._order, self._tally = tinyres.randperm(len(x)).to(x.device), Tally()
        rows = self._order[self.batches[place]]
        return x[rows], y[rows]


class Tally(Counter):
    """Sums over the samples of some batches, for their mean loss and accuracy."""

    def add(self, loss: Tensor, output: Tensor, target: Tensor) -> None:
        self.update(samples=len(target), loss=loss.item() * len(target))
        if target.ndim == 1 and not target.is_floating_point():
            self["accuracy"] += (output.argmax(1) == target).sum().item()

    def means(self, part: str) -> Record:
        return {f"{part}_{key}": self[key] / self["samples"] for key in self if key != "samples"}


@tinyres.no_grad()
def evaluate(model: nn.Module, data: Data) -> Record:
    """The loss and accuracy on the held-out part, in evaluation mode."""
    was_training, tally = model.training, Tally()
    model.eval()
    for batch in batches(len(data.x_test), EVALUATION_BATCH):
        output, target = model(data.x_test[batch]), data.y_test[batch]
        tally.add(usual_loss(output, target), output, target)
    model.train(was_training)
    return tally.means("test")


def batches(count: int, size: int) -> list[slice]:
    """A last batch of one sample joins the one before it: BatchNorm needs two to find a spread."""
    starts = list(range(0, count, size))
    if count > size and count % size == 1:
        starts.pop()
    return [slice(start, end) for start, end in pairwise([*starts, count])]


def optimizer_for(model: nn.Module, recipe: Recipe) -> optim.Optimizer:
    rule: Any = OPTIMIZERS[recipe.optimizer]
    momentum = {"momentum": recipe.momentum} if rule is optim.SGD else {}
    return rule(model.parameters(), recipe.lr, weight_decay=recipe.weight_decay, **momentum)
