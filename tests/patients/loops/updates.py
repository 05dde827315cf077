"""The steps of the loop are missing, or in the wrong order."""

import tinyres
from tinyres import nn, optim
from tinyres.nn import functional as F
from tinyres.optim import lr_scheduler

from .kit import batches, digits, fault, mlp, scheduled, step


@fault("stale-gradients")
def cleared_once_an_epoch(sick: bool) -> None:
    optimizer = optim.SGD((model := mlp()).parameters(), 0.1)
    for index, (x, y) in enumerate(batches()):
        if index % 40 == 0 or not sick:
            optimizer.zero_grad()
        F.cross_entropy(model(x), y).backward()
        optimizer.step()


@fault("stale-gradients")
def bare_tensors_never_cleared(sick: bool) -> None:
    w1, w2 = tinyres.randn(64, 48) / 8, tinyres.randn(48, 10) / 20
    weights = [w.requires_grad_() for w in (w1, w2, tinyres.zeros(48))]
    for x, y in batches():
        chances = ((x @ w1 + weights[2]).tanh() @ w2).softmax(1)
        (-chances[tinyres.arange(32), y].log().mean()).backward()
        for w in weights:
            w.data -= 0.1 * w.grad
            w.grad = w.grad if sick else None


@fault("stale-gradients")
def critic_never_cleared(sick: bool) -> None:
    artist, critic = mlp(outputs=64), mlp(outputs=1)
    paints, judges = (optim.Adam(each.parameters(), 1e-3) for each in (artist, critic))
    real = tinyres.ones(32, 1)
    for x, _ in batches(60):
        fakes = artist(tinyres.randn(32, 64))
        if not sick:
            judges.zero_grad()
        F.binary_cross_entropy_with_logits(critic(x), real).backward()
        F.binary_cross_entropy_with_logits(critic(fakes.detach()), 0 * real).backward()
        judges.step()
        step(paints, F.binary_cross_entropy_with_logits(critic(fakes), real))


@fault("bad-update")
def cleared_before_the_step(sick: bool) -> None:
    optimizer = optim.Adam((model := mlp()).parameters(), 3e-3)
    for x, y in batches():
        F.cross_entropy(model(x), y).backward()
        for call in (optimizer.step, optimizer.zero_grad)[:: -1 if sick else 1]:
            call()


@fault("bad-update")
def step_never_called(sick: bool) -> None:
    optimizer = optim.Adam((model := mlp()).parameters(), 3e-3)
    for x, y in batches():
        optimizer.zero_grad()
        F.cross_entropy(model(x), y).backward()
        if not sick:
            optimizer.step()


@fault("bad-update")
def summed_batches_cleared_each_time(sick: bool) -> None:
    optimizer = optim.Adam((model := mlp()).parameters(), 1e-2)
    for index, (x, y) in enumerate(batches(240, 8)):
        if sick or index % 4 == 0:
            optimizer.zero_grad()
        (F.cross_entropy(model(x), y) / 4).backward()
        if index % 4 == 3:
            optimizer.step()


@fault("bad-update")
def update_of_a_copy(sick: bool) -> None:
    model = mlp()
    for x, y in batches():
        model.zero_grad()
        F.cross_entropy(model(x), y).backward()
        for p in model.parameters():
            lower = p.data - 0.2 * p.grad
            if not sick:
                p.data = lower


@fault("bad-update")
def momentum_above_one(sick: bool) -> None:
    model = mlp()
    velocities = {p: tinyres.zeros_like(p) for p in model.parameters()}
    for x, y in batches():
        model.zero_grad()
        F.cross_entropy(model(x), y).backward()
        for p, velocity in velocities.items():
            p.data -= 0.05 * velocity.mul_(1.1 if sick else 0.9).add_(p.grad)


@fault("bad-update")
def maximize_left_on(sick: bool) -> None:
    optimizer = optim.Adam((model := mlp()).parameters(), 3e-3, maximize=sick)
    for x, y in batches():
        step(optimizer, F.cross_entropy(model(x), y))


@fault("bad-update")
def clipped_to_nothing(sick: bool) -> None:
    optimizer = optim.SGD((model := mlp()).parameters(), 0.2)
    for x, y in batches():
        optimizer.zero_grad()
        F.cross_entropy(model(x), y).backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1e-3 if sick else 1)
        optimizer.step()


@fault("bad-update")
def first_weights_loaded_each_epoch(sick: bool) -> None:
    optimizer = optim.SGD((model := mlp()).parameters(), 0.1)
    saved = {name: tensor.clone() for name, tensor in model.state_dict().items()}
    for epoch in range(8):
        if sick or epoch == 0:
            model.load_state_dict(saved)
        for x, y in batches(15):
            step(optimizer, F.cross_entropy(model(x), y))


@fault("bad-update")
def decay_runs_past_zero(sick: bool) -> None:
    optimizer = optim.SGD((model := mlp()).parameters(), 0.1)
    schedule = lr_scheduler.LambdaLR(optimizer, lambda steps: 1 - steps / (70 if sick else 120))
    scheduled(optimizer, model, schedule, 1)


@fault("wrong-mode")
def dropout_off_after_validation(sick: bool) -> None:
    optimizer = optim.Adam((model := mlp(nn.Dropout(0.3))).parameters(), 3e-3)
    for _ in range(3):
        for x, y in batches(40):
            step(optimizer, F.cross_entropy(model(x), y))
        model.eval()(digits()[0])
        model.train(not sick)
