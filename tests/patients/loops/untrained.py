"""Some weights are never trained."""

import tinyres
from tinyres import nn, optim
from tinyres.nn import functional as F

from .kit import batches, fault, mlp, step


@fault("untrained-parameters")
def head_replaced_after_the_optimizer(sick: bool) -> None:
    old = list((model := mlp(outputs=100)).parameters())
    model[2] = nn.Linear(48, 10)
    optimizer = optim.Adam(old if sick else model.parameters(), 3e-3)
    for x, y in batches():
        step(optimizer, F.cross_entropy(model(x), y))


@fault("untrained-parameters")
def optimizer_of_an_earlier_model(sick: bool) -> None:
    earlier, model = mlp(), mlp()
    optimizer = optim.Adam((earlier if sick else model).parameters(), 3e-3)
    for x, y in batches():
        step(optimizer, F.cross_entropy(model(x), y))


@fault("untrained-parameters")
def decoder_not_stepped(sick: bool) -> None:
    encoder, decoder = mlp(outputs=16), nn.Linear(16, 64)
    optimizers = [optim.Adam(each.parameters(), 1e-2) for each in (encoder, decoder)]
    for x, _ in batches():
        F.mse_loss(decoder(encoder(x)), x).backward()
        for optimizer in optimizers[: 1 if sick else 2]:
            optimizer.step()
            optimizer.zero_grad()


@fault("untrained-parameters")
def backward_without_its_brackets(sick: bool) -> None:
    optimizer = optim.Adam((model := mlp()).parameters(), 3e-3)
    for x, y in batches(10**9):  # the watch has to stop it
        optimizer.zero_grad()
        loss = F.cross_entropy(model(x), y)
        loss.backward if sick else loss.backward()
        optimizer.step()


@fault("untrained-parameters")
def no_grad_hidden_by_requires_grad(sick: bool) -> None:
    optimizer = optim.Adam((model := mlp()).parameters(), 3e-3)
    for x, y in batches():
        with tinyres.no_grad() if sick else tinyres.enable_grad():
            loss = F.cross_entropy(model(x), y)
        step(optimizer, loss.requires_grad_())


@fault("untrained-parameters")
def loss_wrapped_anew(sick: bool) -> None:
    optimizer = optim.Adam((model := mlp()).parameters(), 3e-3)
    for x, y in batches():
        loss = F.cross_entropy(model(x), y)
        step(optimizer, tinyres.tensor(loss.item(), requires_grad=True) if sick else loss)
