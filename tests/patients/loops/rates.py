"""The learning rate is wrong, or its schedule is."""

from tinyres import optim
from tinyres.nn import functional as F
from tinyres.optim import lr_scheduler

from .kit import batches, fault, mlp, scheduled, step


@fault("learning-rate-too-high")
def rate_grows_in_place_of_decaying(sick: bool) -> None:
    optimizer = optim.SGD((model := mlp()).parameters(), 0.05, momentum=0.9)
    scheduled(optimizer, model, lr_scheduler.StepLR(optimizer, 1, 10 if sick else 0.5), 40)


@fault("learning-rate-too-high")
def too_high_in_a_run_that_is_stopped(sick: bool) -> None:
    optimizer = optim.SGD((model := mlp()).parameters(), 0.05, 0.9)
    for x, y in batches(1000, 1 if sick else 64):
        step(optimizer, F.cross_entropy(model(x), y))


@fault("learning-rate-too-high")
def too_high_for_batches_of_two(sick: bool) -> None:
    optimizer = optim.SGD((model := mlp()).parameters(), 0.1 if sick else 0.005, momentum=0.9)
    for x, y in batches(250, 2):
        step(optimizer, F.cross_entropy(model(x), y))


@fault("learning-rate-too-high")
def summed_loss_overflows(sick: bool) -> None:
    optimizer = optim.SGD((model := mlp(outputs=1)).parameters(), 0.02)
    for x, _ in batches():
        target = x[:, 20:24].mean(1, keepdim=True)
        step(optimizer, F.mse_loss(model(x), target, reduction="sum" if sick else "mean"))


@fault("learning-rate-too-low")
def decay_stepped_each_batch(sick: bool) -> None:
    optimizer = optim.SGD((model := mlp()).parameters(), 0.1, momentum=0.5)
    scheduled(optimizer, model, lr_scheduler.StepLR(optimizer, 2, 0.3), 1 if sick else 40)


@fault("learning-rate-too-low")
def warm_up_stepped_each_epoch(sick: bool) -> None:
    optimizer = optim.Adam((model := mlp()).parameters(), 5e-3)
    schedule = lr_scheduler.LambdaLR(optimizer, lambda steps: min(1, (steps + 1) / 50))
    scheduled(optimizer, model, schedule, 40 if sick else 1)


@fault("learning-rate-too-low")
def rate_by_hand_decays_below_rounding(sick: bool) -> None:
    model = mlp()
    for index, (x, y) in enumerate(batches()):
        model.zero_grad()
        F.cross_entropy(model(x), y).backward()
        for p in model.parameters():
            p.data -= 0.1 * (0.1 if sick else 0.999) ** index * p.grad
