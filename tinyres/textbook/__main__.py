"""9. The failures and the fixes, measured.

The task is easy: is the line in a noisy 8×8 picture horizontal or vertical? The networks are far
deeper than it needs, so that depth is the only difficulty. First we measure untrained networks: we
follow the gradient back, and take the cosine after the last block. Then we train some of them at
two depths. One run can be luck, so each is built three times. As you read the results, mind that:

- The cosine does not start at 0. The ReLU in front of the blocks has made it about 0.3.
- With BatchNorm, it is measured one ReLU after the last norm, which has raised it to 1/π again.
- Xavier's weights and Kaiming's differ in the cosine by luck alone. What holds Xavier's back even
  in 10 layers is their gradient, about 30 times smaller.
- Every step of training sees new pictures. So where a deep network does worse than a shallow one,
  it has not learned its examples by heart. It has failed to learn at all: that is degradation.

Things to try:

- Change the seed in initializers.py, or `lr` in `train`: which networks learn every time?
- Change B or WIDTH, or give `branch` another initializer or activation.
- Train the other networks. If NumPy warns of an overflow, you have seen an explosion.
- Run it on a GPU, with `--backend cupy`. Expect no gain in speed: these arrays are too small.
"""

import argparse
import math
from collections.abc import Callable
from types import ModuleType

import numpy as backend  # --backend cupy replaces it, at the end of this file

from .collapse import mean_cosine
from .initializers import generator, kaiming_normal_, xavier_normal_
from .layers import SGD, Conv2d, Linear, Sequential
from .normalize import BatchNorm, LayerNorm
from .ops import cross_entropy, relu, sigmoid
from .residual import Plain, Residual, fixup_
from .tensor import Tensor

B = 20  # blocks, of two layers each
WIDTH = 64  # features in each layer

# How each network's blocks are made, given their number.
BLOCKS: dict[str, Callable] = {
    "plain, Xavier": lambda _: Plain(branch(xavier_normal_)),
    "plain, Kaiming": lambda _: Plain(branch(kaiming_normal_)),
    "plain, sigmoid": lambda _: Plain(branch(kaiming_normal_, sigmoid)),
    "plain, BatchNorm": lambda _: Plain(branch(kaiming_normal_, norm=True)),
    "residual, Kaiming": lambda _: Residual(branch(kaiming_normal_)),
    "residual, scaled": lambda depth: Residual(branch(kaiming_normal_), scale=depth**-0.5),
    "residual, BatchNorm": lambda _: Residual(branch(kaiming_normal_, norm=True)),
    "pre-norm": lambda _: Residual(Sequential(LayerNorm(WIDTH), branch(kaiming_normal_))),
    "post-norm": lambda _: Sequential(Residual(branch(kaiming_normal_)), LayerNorm(WIDTH)),
    "residual, Fixup": lambda _: Residual(branch(kaiming_normal_)),  # `network` adds fixup_
}

# What the earlier files predict. They spoke of mean squares, and we will print the root of that.
THEORY = {
    "plain, Xavier": f"Each of {2 * B} ReLUs halves the mean square, so expect {0.5**B:.1g}.",
    "plain, Kaiming": "The weights give that half back, so expect 1. But the examples collapse.",
    "plain, sigmoid": f"A sigmoid's slope is 1/4 at most, so expect less than {8**-B:.1g}.",
    "plain, BatchNorm": f"Each layer makes it 1.21 times larger, so expect {1.21 ** (2 * B):.1g}.",
    "residual, Kaiming": f"Each block doubles the mean square, so expect {math.sqrt(2**B):.1g}.",
    "residual, scaled": f"Each block adds only 1/{B} to the mean square, so expect 1.6.",
    "residual, BatchNorm": "As x grows, each branch counts for less, so expect slow growth.",
    "pre-norm": f"With LayerNorm, block k adds 1/k to the mean square, so expect {B**0.5:.1f}.",
    "post-norm": "The norms undo the doubling, so expect 1. But the examples collapse.",
    "residual, Fixup": "Every branch starts at 0, so expect 1.",
}


def branch(init: Callable, activation: Callable = relu, norm: bool = False) -> Sequential:
    """Two layers. The linear map comes last: a branch that ended in a ReLU could only add."""
    layers: list[Callable] = []
    for _ in range(2):
        linear = Linear(WIDTH, WIDTH)
        init(linear.weight)
        layers += [BatchNorm(WIDTH), activation, linear] if norm else [activation, linear]
    return Sequential(*layers)


def network(name: str, depth: int = B) -> Sequential:
    """A *stem* that makes WIDTH features of a picture, `depth` blocks, and two scores."""
    conv = Conv2d(1, 4, kernel_size=3, stride=2, padding=1)  # (N, 1, 8, 8) → (N, 4, 4, 4)
    stem = Sequential(conv, relu, lambda x: x.reshape(-1, 64), Linear(64, WIDTH))  # 64 = 4·4·4
    blocks = [BLOCKS[name](depth) for _ in range(depth)]
    model = Sequential(stem, *blocks, Linear(WIDTH, 2))
    if "Fixup" in name:
        fixup_(model)
    return model


def pictures(count: int, xp: ModuleType) -> tuple[Tensor, Tensor]:
    """Images (count, 1, 8, 8), and their labels: 0 for a horizontal line, 1 for a vertical one."""
    images = generator.normal(0, 0.5, (count, 1, 8, 8))
    labels = generator.integers(2, size=count)
    for image, label in zip(images[:, 0], labels, strict=True):
        lines = image if label == 0 else image.T  # its rows, or its columns
        lines[generator.integers(8)] += 3
    return Tensor(xp.asarray(images)), Tensor(xp.asarray(labels))


def block_outputs(model: Sequential) -> list[Tensor]:
    """Both passes on one batch. Returns the outputs of the stem and of each block, with `.grad`."""
    x, labels = pictures(64, model.parameters()[0].xp)
    outputs = []
    for layer in model.layers:
        x = layer(x)
        outputs.append(x)
    cross_entropy(x, labels).backward()
    return outputs[:-1]  # the last one is the scores


def train(model: Sequential, steps: int) -> float:
    """Train on fresh pictures. Return the *accuracy*: the fraction of new ones it gets right."""
    optimizer = SGD(model.parameters(), lr=0.005, momentum=0.8)
    xp = optimizer.params[0].xp  # the pictures must be where the weights are
    for _ in range(steps):
        images, labels = pictures(32, xp)
        optimizer.zero_grad()
        cross_entropy(model(images), labels).backward()
        optimizer.step()
    model.eval()
    images, labels = pictures(500, xp)
    return float((model(images).array.argmax(axis=1) == labels.array).mean())


def main(xp: ModuleType) -> None:
    print(f"Before training: how large is the gradient on its way back through {B} blocks?")
    print("The factor says how much its size (root mean square) changes from end to end.")
    print("A cosine near 1 means that the last block can hardly tell examples apart.\n")
    depths = [B, B * 3 // 4, B // 2, B // 4, 0]
    print(f"{'after block':20}", *(f"{depth:5}" for depth in depths), "   factor           cosine")
    for name in BLOCKS:
        outputs = block_outputs(network(name, B).to(xp))
        sizes = [math.sqrt((outputs[depth].grad ** 2).mean()) for depth in depths]
        growth, cosine = sizes[-1] / sizes[0], mean_cosine(outputs[B])
        verdict = "VANISHES" if growth < 0.01 else "holds" if growth < 100 else "EXPLODES"
        row = [f"{size:5.0e}" for size in sizes]
        print(f"{name:20}", *row, f"{growth:9.2g}  {verdict:8} {cosine:6.3f}\n    {THEORY[name]}")

    print("\nAfter 60 steps of training: the accuracy of three runs. Guessing gets 50%.\n")
    for name in ("plain, Xavier", "plain, Kaiming", "residual, scaled", "residual, BatchNorm"):
        for depth in (5, 50):
            runs = [f"{train(network(name, depth).to(xp), steps=60):5.0%}" for _ in range(3)]
            print(f"{name:20}{2 * depth:4} layers", *runs)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Why deep networks fail, and the fixes, measured.")
    parser.add_argument("--backend", choices=["numpy", "cupy"], default="numpy")
    try:
        if parser.parse_args().backend == "cupy":
            import cupy as backend  # type: ignore[no-redef]
        backend.zeros(1)  # fails if there is no GPU
    except (ImportError, RuntimeError) as error:
        parser.error(f"--backend cupy needs CuPy and an NVIDIA GPU: {error}")
    main(backend)
