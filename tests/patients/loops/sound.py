"""Unusual loops with no fault."""

import tinyres
from tinyres import Tensor, nn, optim
from tinyres.nn import functional as F

from .kit import batches, mlp, sound, step


@sound
def batch_norm_frozen(_: bool) -> None:
    optimizer = optim.Adam((model := mlp(nn.BatchNorm1d(48))).parameters(), 3e-3)
    model[1].eval()
    for x, y in batches():
        step(optimizer, F.cross_entropy(model(x), y))


@sound
def head_on_a_frozen_body(_: bool) -> None:
    model = mlp(nn.BatchNorm1d(48)).eval().requires_grad_(False)
    optimizer = optim.Adam(model[-1].requires_grad_().parameters(), 2e-2)
    for x, y in batches():
        step(optimizer, F.cross_entropy(model(x), y))


@sound
def adversarial_training(_: bool) -> None:
    optimizer = optim.Adam((model := mlp()).parameters(), 3e-3)
    for x, y in batches():
        F.cross_entropy(model(x.requires_grad_()), y).backward()
        step(optimizer, F.cross_entropy(model((x + 0.05 * x.grad.sign()).detach()), y))


@sound
def critic_clamped_before_its_step(_: bool) -> None:
    artist, critic = mlp(outputs=64), mlp(outputs=1)
    paints, judges = (optim.RMSprop(each.parameters(), 1e-3) for each in (artist, critic))
    for x, _y in batches(40):
        for p in critic.parameters():
            p.data.clamp_(-0.1, 0.1)
        fakes = artist(tinyres.randn(32, 64))
        step(judges, critic(fakes.detach()).mean() - critic(x).mean())
        step(paints, -critic(artist(tinyres.randn(32, 64))).mean())


class WithItsLoss(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.layers = mlp()

    def forward(self, pixels: Tensor, labels: Tensor) -> dict[str, Tensor]:
        logits = self.layers(pixels)
        return {"logits": logits, "loss": F.cross_entropy(logits, labels)}


@sound
def model_works_out_its_own_loss(_: bool) -> None:
    optimizer = optim.Adam((model := WithItsLoss()).parameters(), 1e-2)
    for x, y in batches(40):
        step(optimizer, model(pixels=x, labels=y)["loss"])


@sound
def new_tensors_at_each_step(_: bool) -> None:
    w = tinyres.zeros(64, 10, requires_grad=True)
    for x, y in batches():
        F.cross_entropy(x @ w, y).backward()
        w = (w - 0.2 * w.grad).detach().requires_grad_()


@sound
def likelihood_climbed(_: bool) -> None:
    optimizer = optim.Adam((model := mlp()).parameters(), 3e-3, maximize=True)
    for x, y in batches():
        step(optimizer, model(x).log_softmax(1).gather(1, y[:, None]).mean())


@sound
def cell_stepped_by_the_loop(_: bool) -> None:
    cell, head = nn.GRUCell(8, 24), nn.Linear(24, 10)
    optimizer = optim.Adam([*cell.parameters(), *head.parameters()], 2e-2)
    for x, y in batches(60):
        state = tinyres.zeros(32, 24)
        for row in x.view(32, 8, 8).unbind(1):
            state = cell(row, state)
        step(optimizer, F.cross_entropy(head(state), y))


@sound
def variational_autoencoder(_: bool) -> None:
    encoder, decoder = mlp(outputs=16), nn.Linear(8, 64)
    optimizer = optim.Adam([*encoder.parameters(), *decoder.parameters()], 1e-2)
    for x, _y in batches():
        mean, log_variance = encoder(x).chunk(2, 1)
        code = mean + (log_variance / 2).exp() * tinyres.randn_like(mean)
        divergence = (mean**2 + log_variance.exp() - log_variance - 1).sum() / 2
        step(optimizer, (F.mse_loss(decoder(code), x, reduction="sum") + divergence) / 32)


@sound
def loss_of_a_derivative(_: bool) -> None:
    """It solves u′ = -u with u(0) = 1."""
    model = nn.Sequential(nn.Linear(1, 32), nn.Tanh(), nn.Linear(32, 1))
    optimizer = optim.Adam(model.parameters(), 3e-3)
    for t in tinyres.rand(120, 32, 1):
        u = model(t.requires_grad_())
        (slope,) = tinyres.autograd.grad(u.sum(), t, create_graph=True)
        step(optimizer, ((slope + u) ** 2).mean() + (model(tinyres.zeros(1)) - 1).square().sum())
