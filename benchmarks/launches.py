"""What a step of ResNet-20, and some single ops, ask of a GPU, counted on the emulated one.

python -m benchmarks.launches [BATCH]
"""

import argparse
from collections import Counter
from collections.abc import Callable
from functools import partial

import tinyres
from tests import emulated_gpu
from tinyres import models, nn, optim

OPTIMIZERS: dict[str, Callable[..., optim.Optimizer]] = {
    "SGD with momentum": partial(optim.SGD, lr=0.01, momentum=0.9),
    "Adam": optim.Adam,
}
OPS: dict[str, Callable[[tinyres.Tensor], tinyres.Tensor]] = {
    "2×2 max pool": nn.MaxPool2d(2),
    "dropout": nn.Dropout(0.1),
    "GELU": nn.GELU(),
}


def count_op(name: str) -> tuple[int, int]:
    """Kernels for the forward pass, and for both passes."""
    x = tinyres.randn(2, 3, 8, 8, device="cuda", requires_grad=True)
    with emulated_gpu.counting() as forward:
        y = OPS[name](x)
    upstream = tinyres.ones_like(y)
    with emulated_gpu.counting() as backward:
        y.backward(upstream)
    return forward["kernels"], forward["kernels"] + backward["kernels"]


def count_step(optimizer_name: str, batch: int) -> Counter[str]:
    model = models.CifarResNet().to("cuda")
    optimizer = OPTIMIZERS[optimizer_name](model.parameters())
    x = tinyres.randn(batch, 3, 32, 32, device="cuda")
    labels = tinyres.randint(10, (batch,), device="cuda")
    for _ in range(2):  # the first step also makes the optimizer's state
        with emulated_gpu.counting() as counts:
            optimizer.zero_grad()
            nn.functional.cross_entropy(model(x), labels).backward()
            optimizer.step()
    return counts


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("batch", type=int, nargs="?", default=2)
    batch = parser.parse_args().batch
    emulated_gpu.start()
    for name in OPTIMIZERS:
        counts = count_step(name, batch)
        print(f"{name}:", ", ".join(f"{count} {event}" for event, count in counts.items()))
    for name in OPS:
        print("{}: {} kernels forward, {} with backward".format(name, *count_op(name)))


if __name__ == "__main__":
    main()
