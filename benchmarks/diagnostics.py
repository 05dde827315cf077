"""What a measurement costs, over a plain pass forward and back through the same network.

python -m benchmarks.diagnostics [WORD ...]

Words choose the networks whose names hold them. Times are CPU times, the best of three.
"""

import sys
import time
from collections.abc import Callable
from functools import partial

import tinyres
from tinyres import diagnostics, models, nn

mlp = partial(models.MLP, 64, 10)
NETWORKS: dict[str, tuple[Callable[[], nn.Module], int]] = {  # each with its batch size
    "MLP, 10 × 32": (partial(mlp, 10, 32), 64),
    "MLP, 50 × 256": (partial(mlp, 50, 256), 256),
    "MLP, 500 × 256": (partial(mlp, 500, 256), 256),
    "MLP, 10 × 2560": (partial(mlp, 10, 2560), 256),
    "MLP, 50 × 256, batch 2560": (partial(mlp, 50, 256), 2560),
    "MLP, 2000 × 16, skips": (partial(mlp, 2000, 16, residual=True, scale=0.03), 16),
    "MLP, 50 × 256, tanh": (partial(mlp, 50, 256, activation="tanh"), 256),
    "ResNet-56": (partial(models.CifarResNet, 1, 10, 56), 64),
    "Transformer, 12 layers": (partial(models.RowTransformer, layers=12, width=64), 64),
}


def seconds(action: Callable[[], object]) -> float:
    def once() -> float:
        start = time.process_time()
        action()
        return time.process_time() - start

    return min(once() for _ in range(3))


def row(model: nn.Module, batch: int) -> str:
    x, y = tinyres.randn(batch, 1, 8, 8), tinyres.randint(10, (batch,))
    plain = seconds(lambda: nn.functional.cross_entropy(model(x), y).backward())
    actions = (
        lambda: diagnostics.measure_flow(model, x, y, predict=False, advise=False),
        lambda: diagnostics.predict(model, x),
        lambda: diagnostics.measure_flow(model, x, y),
    )
    return " | ".join([f"{1000 * plain:.1f}", *(f"{seconds(a) / plain:.1f}×" for a in actions)])


if __name__ == "__main__":
    print("| Network | A pass, ms | Measuring | `predict` | `measure_flow` |\n" + "|---" * 5 + "|")
    for name, (build, batch) in NETWORKS.items():
        if not sys.argv[1:] or any(word in name for word in sys.argv[1:]):
            tinyres.manual_seed(0)
            print(f"| {name} | {row(build(), batch)} |", flush=True)
