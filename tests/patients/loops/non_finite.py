"""An inf or a NaN turns up, often on a rare batch or late in the run."""

import tinyres
from tinyres import optim
from tinyres.nn import functional as F

from .kit import batches, fault, mlp, step


@fault("non-finite")
def one_sample_holds_nan(sick: bool) -> None:
    optimizer = optim.Adam((model := mlp()).parameters(), 3e-3)
    for index, (x, y) in enumerate(batches()):
        if sick and index == 70:
            x[3, 5] = tinyres.nan
        step(optimizer, F.cross_entropy(model(x), y))


@fault("non-finite")
def distance_of_a_sample_from_itself(sick: bool) -> None:
    optimizer = optim.Adam((model := mlp()).parameters(), 3e-3)
    for index, (x, y) in enumerate(batches()):
        x[0] = x[1 if index == 50 else 0]
        logits = model(x)
        distances = ((logits[1:] - logits[:-1]).pow(2).sum(1) + (0 if sick else 1e-8)).sqrt()
        step(optimizer, F.cross_entropy(logits, y) + 0.01 * distances.mean())


@fault("non-finite")
def a_batch_of_padding(sick: bool) -> None:
    optimizer = optim.Adam((model := mlp()).parameters(), 3e-3)
    for index, (x, y) in enumerate(batches()):
        y = y.masked_fill(tinyres.rand(32) < (1 if sick and index == 90 else 0.2), -100)
        step(optimizer, F.cross_entropy(model(x), y))


@fault("non-finite")
def stops_itself_at_a_nan(sick: bool) -> None:
    optimizer = optim.Adam((model := mlp()).parameters(), 3e-3)
    for x, y in batches(size=16):
        losses = F.cross_entropy(model(x), y, reduction="none")
        loss = losses.mean() + (losses[y < 2].mean() if sick or (y < 2).any() else 0)
        if loss.isnan():
            break
        step(optimizer, loss)


@fault("non-finite")
def adam_without_epsilon(sick: bool) -> None:
    optimizer = optim.Adam((model := mlp()).parameters(), 3e-3, eps=0 if sick else 1e-8)
    for x, y in batches():
        step(optimizer, F.cross_entropy(model(x.relu()), y))  # the corners are always 0


@fault("non-finite")
def gradient_divided_by_its_size(sick: bool) -> None:
    model = mlp()
    for x, y in batches():
        model.zero_grad()
        F.cross_entropy(model(x.relu()), y).backward()
        for p in model.parameters():
            p.data -= 0.003 * p.grad / (p.grad.abs() + (0 if sick else 1e-8))


@fault("non-finite")
def missing_targets_masked_too_late(sick: bool) -> None:
    optimizer = optim.Adam((model := mlp(outputs=1)).parameters(), 3e-3)
    for x, y in batches():
        target = (y / 9).masked_fill(tinyres.rand(32) < 0.01, tinyres.nan)[:, None]
        error = model(x) - (target if sick else target.nan_to_num())
        step(optimizer, (error**2).masked_fill(target.isnan(), 0).mean())
