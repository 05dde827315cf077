"""The loop is right, and the fault lies in the network or its data."""

import tinyres
from tinyres import nn, optim
from tinyres.nn import functional as F

from .kit import batches, digits, fault, mlp, step


@fault("does-not-learn")
def inputs_shuffled_without_their_labels(sick: bool) -> None:
    optimizer, (x, y) = optim.Adam((model := mlp()).parameters(), 3e-3), digits()
    x = x[tinyres.randperm(len(x))] if sick else x
    for _ in range(5):
        for rows in tinyres.randperm(len(x))[:1344].split(64):
            step(optimizer, F.cross_entropy(model(x[rows]), y[rows]))


@fault("output-mismatch")
def softmax_before_cross_entropy(sick: bool) -> None:
    optimizer = optim.Adam((model := mlp()).parameters(), 3e-3)
    for x, y in batches():
        step(optimizer, F.cross_entropy(model(x).softmax(1) if sick else model(x), y))


@fault("targets-ignored")
def targets_broadcast(sick: bool) -> None:
    optimizer = optim.Adam((model := mlp(outputs=1)).parameters(), 3e-3)
    for x, _ in batches():
        target = x[:, 20:24].mean(1, keepdim=not sick)
        step(optimizer, (model(x) - target).pow(2).mean())


@fault("mixed-samples")
def class_token_without_batch_first(sick: bool) -> None:
    block = nn.TransformerEncoderLayer(16, 2, 32, dropout=0, batch_first=not sick)
    body, head = nn.Sequential(nn.Linear(16, 16), block), nn.Linear(16, 10)
    optimizer = optim.Adam([*body.parameters(), *head.parameters()], 1e-2)
    for x, y in batches():
        tokens = tinyres.cat([tinyres.ones(1, 1, 16).expand(32, 1, 16), x.view(32, 4, 16)], 1)
        step(optimizer, F.cross_entropy(head(body(tokens)[:, 0]), y))


@fault("symmetric-weights")
def bare_weights_all_alike(sick: bool) -> None:
    w1, w2 = (
        (tinyres.ones(shape) / 50 if sick else tinyres.randn(shape) / 8).requires_grad_()
        for shape in ((64, 48), (48, 10))
    )
    for x, y in batches():
        grads = tinyres.autograd.grad(F.cross_entropy((x @ w1).relu() @ w2, y), (w1, w2))
        with tinyres.no_grad():
            w1 -= 0.2 * grads[0]
            w2 -= 0.2 * grads[1]
