"""What do `watch` and `diagnose` cost? python -m benchmarks.doctor_speed [NETWORK ...]

Each time is processor time, and is also given as a multiple of the plain training run.
"""

import sys
import time
from collections.abc import Callable
from typing import Any

import tinyres
from tinyres import Tensor, diagnostics, models, nn, optim
from tinyres.nn import functional as F


class OneAtATime(nn.Module):
    """As students' patch code is: a loop over the samples, with very many small writes."""

    def __init__(self) -> None:
        super().__init__()
        self.embed, self.head = nn.Linear(128, 8), nn.Linear(64, 10)

    def forward(self, x: Tensor) -> Tensor:
        tokens = tinyres.zeros(len(x), 8, 128)
        for index, image in enumerate(x[:, 0]):
            for row, start in ((row, start) for row in range(8) for start in range(0, 8, 2)):
                tokens[index, row, 16 * start : 16 * start + 2] = image[row, start : start + 2]
        return self.head(tinyres.stack([self.embed(each).relu() for each in tokens]).flatten(1))


NETWORKS: dict[str, tuple[Callable[[], nn.Module], int, int]] = {  # with the batch and the steps
    "mlp": (lambda: models.MLP(64, 10, 6, 64), 64, 100),
    "long": (lambda: models.MLP(64, 10, 6, 64), 64, 1000),
    "wide": (lambda: models.MLP(64, 10, 6, 640), 64, 100),
    "large-batch": (lambda: models.MLP(64, 10, 6, 64), 640, 100),
    "deep": (lambda: models.MLP(64, 10, 202, 64, residual=True, scale=0.1), 64, 40),
    "resnet": (lambda: models.CifarResNet(1, 10, 20, 16), 64, 40),
    "transformer": (lambda: models.RowTransformer(layers=4, width=32), 64, 100),
    "one-at-a-time": (OneAtATime, 128, 20),
}


def seconds(function: Callable[[], Any]) -> float:
    tinyres.manual_seed(0)
    start = time.process_time()
    function()
    return time.process_time() - start


def measure(name: str, x: Tensor, y: Tensor) -> None:
    build, size, steps = NETWORKS[name]
    runs = []

    def train() -> None:
        optimizer = optim.Adam((model := build()).parameters())
        for rows in tinyres.randint(len(x), (steps, size)):
            optimizer.zero_grad()
            F.cross_entropy(model(x[rows]), y[rows]).backward()
            optimizer.step()

    def watched() -> None:
        with diagnostics.watch() as run:
            train()
        runs.append(run)

    def diagnose() -> None:
        diagnostics.diagnose(model := build(), x, y, optim.Adam(model.parameters()))

    plain, *others = map(seconds, (train, watched, lambda: runs[0].report(), diagnose))
    cells = "".join(f"{each:8.2f} s {each / plain:4.1f}×" for each in others)
    print(f"{name:14}{steps:6}{plain:8.2f} s{cells}", flush=True)


def main() -> None:
    if unknown := set(sys.argv[1:]) - set(NETWORKS):
        raise SystemExit(f"no network {unknown.pop()!r}: choose from {', '.join(NETWORKS)}")
    digits = tinyres.data.load("digits")
    print(f"{'network':14}{'steps':>6}{'plain':>10}{'watched':>16}{'report':>16}{'diagnose':>16}")
    for name in sys.argv[1:] or NETWORKS:
        measure(name, tinyres.tensor(digits.x_train), tinyres.tensor(digits.y_train))


if __name__ == "__main__":
    main()
