"""The worst factor between `predict` and `probe` over all rows, for the manual's table.

    python -m benchmarks.theory [--seeds 3] [--rows] [WORD ...]

The cosine between examples is compared by its largest difference over the hidden rows.
Words choose the networks whose names hold them. It fails if a factor is above 2, or a row has none.
"""

import argparse
import sys
import time
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

import tinyres
from tinyres import diagnostics, models, nn

from .networks import GPT, Encoder, ResNet, ViT, vgg

BATCH = 64
TARGET = 2.0
Batch = Callable[[], tuple[Any, Any]]


def digits() -> tuple[Any, Any]:
    data = tinyres.data.load("digits")
    return data.x_train[:BATCH], data.y_train[:BATCH]


def noise(*shape: int) -> Batch:
    return lambda: (tinyres.randn(BATCH, *shape), tinyres.randint(10, (BATCH,)))


def text() -> tuple[Any, Any]:
    ids = tinyres.randint(50, (BATCH, 17))
    return ids[:, :-1], ids[:, 1:]


def sentences() -> tuple[Any, Any]:
    return tinyres.randint(50, (BATCH, 16)), tinyres.randint(10, (BATCH,))


mlp = partial(models.MLP, 256, 10, 50, 512)
VGG_11 = [[32], [64], [128, 128], [256, 256], [256, 256]]
NETWORKS: dict[str, tuple[Callable[[], nn.Module], Batch]] = {
    "MLP-50, ReLU": (mlp, noise(256)),
    "MLP-50, tanh": (partial(mlp, activation="tanh", init=nn.init.xavier_normal_), noise(256)),
    "MLP-50, residual, BatchNorm": (partial(mlp, residual=True, norm="batch"), noise(256)),
    "CifarResNet-20": (partial(models.CifarResNet, 1, 10, 20), digits),
    "CifarResNet-56": (partial(models.CifarResNet, 1, 10, 56), digits),
    "CifarResNet-56, plain": (partial(models.CifarResNet, 1, 10, 56, residual=False), digits),
    "CifarResNet-20, 32×32": (models.CifarResNet, noise(3, 32, 32)),
    "DigitConvNet": (partial(models.DigitConvNet, (1, 8, 8)), digits),
    "RowTransformer": (models.RowTransformer, digits),
    "ResNet-20, projections": (partial(ResNet, 1, 3), digits),
    "ResNet-56, projections": (partial(ResNet, 1, 9), digits),
    "VGG-6": (partial(vgg, 1, 8, [[48, 48], [96, 96]], False), digits),
    "VGG-6, BatchNorm": (partial(vgg, 1, 8, [[48, 48], [96, 96]], True), digits),
    "VGG-10, BatchNorm, 32×32": (partial(vgg, 3, 32, VGG_11, True), noise(3, 32, 32)),
    "GPT-12": (partial(GPT, 12), text),
    "GPT-6, tied, σ = 0.02": (partial(GPT, 6, tied=True), text),
    "GPT-6, RMSNorm, written out": (partial(GPT, 6, written_out=True, norm=nn.RMSNorm), text),
    "encoder-6, pre-norm": (partial(Encoder, 6, True), sentences),
    "encoder-6, post-norm": (partial(Encoder, 6, False), sentences),
    "encoder-6, pre-norm, copies": (partial(Encoder, 6, True, copies=True), sentences),
    "encoder-6, post-norm, copies": (partial(Encoder, 6, False, copies=True), sentences),
    "ViT-6": (partial(ViT, 1, 8, 2, 6), digits),
}


class Comparison(NamedTuple):
    rows: list[diagnostics.Layer]  # of the last seed
    ratios: np.ndarray  # measured ÷ predicted, (rows, activation and gradient): a geometric mean
    cosine_errors: np.ndarray  # measured - predicted, (rows,): a mean
    seconds: float  # of CPU time, for one `predict`


def compare(build: Callable[[], nn.Module], batch: Batch, seeds: int = 3) -> Comparison:
    ratios, errors = [], []
    for seed in range(seeds):
        tinyres.manual_seed(seed)
        model, (x, y) = build(), batch()
        start = time.process_time()
        predicted = diagnostics.predict(model, x)
        seconds = time.process_time() - start
        found, expected = (
            np.array([(row.activation_rms, row.gradient_rms, row.cosine) for row in rows], float)
            for rows in (diagnostics.probe(model, x, y), predicted)
        )
        errors.append((found - expected)[:, 2])
        with np.errstate(all="ignore"):
            ratios.append(np.log(np.where(found == expected, 1, found / expected)[:, :2]))
    return Comparison(predicted, np.exp(np.mean(ratios, 0)), np.mean(errors, 0), seconds)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--rows", action="store_true", help="print every row's two ratios")
    args = parser.parse_args()
    print("| Network | Rows | Activation | Gradient | Cosine | CPU seconds |\n" + "|---" * 6 + "|")
    missed = 0
    for name, (build, batch) in NETWORKS.items():
        if args.words and not any(word in name for word in args.words):
            continue
        rows, ratios, cosine_errors, seconds = compare(build, batch, args.seeds)
        worst = np.maximum(ratios, 1 / ratios).max(0)
        missed += not (worst <= TARGET).all()
        figures = " | ".join(f"{each:.2f}" for each in (*worst, abs(cosine_errors[:-1]).max()))
        print(f"| {name} | {len(rows)} | {figures} | {seconds:.1f} |", flush=True)
        for row, (activation, gradient) in zip(rows, ratios, strict=True) if args.rows else ():
            print(f"    {row.name:32} {activation:.2f} {gradient:.2f} {row.reason or ''}")
    return int(missed > 0)


if __name__ == "__main__":
    sys.exit(main())
