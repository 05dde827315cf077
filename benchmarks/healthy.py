"""How often `healthy` agrees with "it trains", on a family of networks drawn at random.

    python -m benchmarks.healthy [--family 1] [--networks 120]

A network trains if 120 steps of SGD with momentum, at any of five rates, bring it to 80% on the
held-out digits. The judge's thresholds were set on family 0. It fails below 9 in 10.
"""

import argparse
import math
import random
import sys
from collections import Counter
from typing import Any

import numpy as np

import tinyres
from tinyres import Tensor, diagnostics, models, nn, optim
from tinyres.nn import functional as F

STEPS, BATCH, RATES = 120, 64, (0.01, 0.1, 0.001, 0.03, 0.003)
TRAINS, TARGET = 0.8, 0.9
INITS = {
    "kaiming": nn.init.kaiming_normal_,
    "xavier": nn.init.xavier_normal_,
    "orthogonal": nn.init.orthogonal_,
    "large": lambda weight: nn.init.normal_(weight, std=2 / math.sqrt(weight[0].numel())),
    "default": None,
}
Settings = dict[str, Any]


def draw(family: int, number: int) -> Settings:
    """A choice that is listed twice is twice as likely."""
    pick = random.Random(f"{family} {number}").choice
    arch = pick(["mlp"] * 8 + ["conv", "transformer"])
    settings: Settings = {"arch": arch, "offset": pick([0, 0, 0, 1])}
    settings["residual"] = pick([False, False, True] if arch == "mlp" else [False, True])
    if arch == "transformer":
        return settings | {"layers": pick([1, 2, 4, 6]), "norm_first": pick([False, True])}
    depths = [3, 4, 6, 8, 10, 14, 20, 30, 50, 100] if arch == "mlp" else [4, 8, 14, 20]
    settings |= {
        "depth": pick(depths),
        "width": pick([32, 64, 64, 128]) if arch == "mlp" else 8,
        "activation": pick(["relu"] * 4 + ["tanh", "tanh", "sigmoid", "gelu", "leaky_relu"]),
        "init": pick(["kaiming"] * 4 + ["xavier", "default", *INITS]),
        "norm": pick(["none", "none", "none", "batch", "layer"]),
    }
    if settings["residual"]:
        settings["order"] = pick(["pre-activation", "post-activation", "pre-norm", "post-norm"])
        settings["scale"] = pick([1, round(math.sqrt(2 / settings["depth"]), 2)])
    return settings


def build(settings: Settings, seed: int) -> nn.Module:
    tinyres.manual_seed(seed)
    options = {key: value for key, value in settings.items() if key not in ("arch", "offset")}
    if settings["arch"] == "transformer":
        return models.RowTransformer(width=32, **options)
    options["init"] = INITS[options["init"]]
    if settings["arch"] == "mlp":
        return models.MLP(64, 10, **options)
    # Eight channels are too few to tell ten digits by their means, so the head reads every pixel.
    stem, blocks, head = models.ConvStack(1, 10, **options)
    return nn.Sequential(stem, blocks, head[:-3], nn.Flatten(), nn.Linear(8 * 64, 10))


def digits(settings: Settings) -> list[Tensor]:
    """With an offset the pixels are not centred, so that all inputs start out somewhat alike."""
    data, offset = tinyres.data.load("digits"), settings["offset"]
    arrays = data.x_train + offset, data.y_train, data.x_test + offset, data.y_test
    return [tinyres.tensor(array) for array in arrays]


def accuracy(settings: Settings, seed: int, lr: float) -> float:
    model, (x, y, x_test, y_test) = build(settings, seed), digits(settings)
    optimizer = optim.SGD(model.parameters(), lr=lr, momentum=0.9)
    for _ in range(STEPS):
        batch = tinyres.randint(len(x), (BATCH,))
        optimizer.zero_grad()
        loss = F.cross_entropy(model(x[batch]), y[batch])
        if not math.isfinite(loss.item()):
            return 0.0
        loss.backward()
        optimizer.step()
    with tinyres.no_grad():  # still in training mode: running statistics lag behind so few steps
        return (model(x_test).argmax(1) == y_test).float().mean().item()


def trains(settings: Settings, seed: int) -> bool:
    with np.errstate(all="ignore"):
        return any(accuracy(settings, seed, lr) >= TRAINS for lr in RATES)


def judged(settings: Settings, seed: int) -> diagnostics.Flow:
    x, y, _, _ = digits(settings)
    x, y = diagnostics.sample_batch(x, y, BATCH)
    return diagnostics.measure_flow(build(settings, seed), x, y, predict=False, advise=False)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--family", type=int, default=1, help="the seed that draws the networks")
    parser.add_argument("--networks", type=int, default=120)
    args = parser.parse_args()
    counts: Counter[tuple[bool, bool]] = Counter()
    for number in range(args.networks):
        settings = draw(args.family, number)
        is_healthy, does_train = bool(judged(settings, number).healthy), trains(settings, number)
        counts[is_healthy, does_train] += 1
        if is_healthy != does_train:
            print(f"healthy: {is_healthy}, trains: {does_train}, {settings}", flush=True)
    print("\n| | Trains | Does not |\n|---|---|---|")
    for label, is_healthy in (("healthy", True), ("not healthy", False)):
        print(f"| {label} | {counts[is_healthy, True]} | {counts[is_healthy, False]} |")
    agreed = counts[True, True] + counts[False, False]
    print(f"\nThey agree on {agreed} of {args.networks}.")
    return int(agreed < TARGET * args.networks)


if __name__ == "__main__":
    sys.exit(main())
