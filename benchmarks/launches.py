"""What one training step of ResNet-20 asks of a GPU, counted on the emulated one.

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


if __name__ == "__main__":
    main()
