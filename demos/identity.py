"""Is it easier to learn nothing than to learn the identity?

A layer that is not needed should pass its input on. For that, a plain block must learn the
identity, F(x) = x. A residual block, x + F(x), must learn nothing: F(x) = 0.

So this trains both to output their input. Either could be exact, because a plain block can compute
relu(x) - relu(-x) = x. Each is tried with usual and with small weights, to tell what the skip does
from what small weights do. Then the same blocks learn to classify, and are taken out one by one.
"""

import argparse
import math
from functools import partial
from statistics import median

import tinyres
from tinyres import nn
from tinyres.demos import cli
from tinyres.demos.shell import options, report, study_report
from tinyres.demos.shell.claims import beats, finals, on_every_seed
from tinyres.demos.shell.report import Parts
from tinyres.demos.shell.study import Study, kaiming
from tinyres.demos.shell.training import Data, Recipe, Record, Training, evaluate

NETWORKS = {
    "plain": {"skips": False, "small": False},
    "plain, small weights": {"skips": False, "small": True},
    "skips": {"skips": True, "small": False},
    "skips, small weights": {"skips": True, "small": True},
}


def network(
    shape: tuple[int, ...], classes: int, depth: int, width: int, skips: bool, small: bool
) -> nn.Module:
    """Blocks of two layers. To classify, they get a layer in front and one behind."""
    blocks = nn.Sequential()
    for _ in range(depth // 2):
        first, second = kaiming(nn.Linear(width, 2 * width)), nn.Linear(2 * width, width)
        nn.init.normal_(second.weight, std=(0.1 if small else 1) / (2 * width) ** 0.5)
        nn.init.zeros_(second.bias)  # with the usual weights, F(x) is now as large as x
        branch = nn.Sequential(first, nn.ReLU(), second)
        blocks.append(nn.Residual(branch) if skips else branch)
    if not classes:
        return blocks
    stem = nn.Sequential(nn.Flatten(), nn.Linear(math.prod(shape), width))
    return nn.Sequential(stem, blocks, nn.Linear(width, classes))


def learn_to_copy(study: Study, depth: int, width: int) -> None:
    x, held_out = tinyres.randn(2, 2048, width, device=study.args.device)
    data = Data("random vectors", x, x, held_out, held_out)
    variants = {name: kind | {"data": data} for name, kind in NETWORKS.items()}
    build, adam = partial(network, depth=depth, width=width), Recipe(study.epochs, lr=0.003)
    title = f"Copying random vectors through {depth} layers: the loss is the squared error"
    plain, small_plain, residual, small_residual = study.train(
        build, variants, adam, title
    ).values()

    study.state(
        beats(residual, plain),
        yes="Yes: from the same weights, the network with skips copies its input better. "
        "Its blocks have only to shrink their weights. A plain block has to make its two "
        "matrices undo each other.",
        no="No: at this size, the plain network copies its input better. With skips, each block "
        "adds as much as it gets, so the sum starts far too large.",
        tie="Not at this size: both networks copy their input about equally well.",
        try_next="Run it with --depth 2 and --depth 24, to see how the gap depends on depth.",
    )
    study.state(
        beats(small_residual, small_plain),
        yes="It is the skip that helps, and not small weights alone. With small weights, x + F(x) "
        "starts close to the answer x. A plain block starts close to 0.",
    )


def drop_each_block(training: Training, run: Record) -> None:
    if training.finished:
        stem, blocks, head = training.model
        run["accuracy_without_block"] = []
        for dropped in blocks:
            model = nn.Sequential(stem, *(block for block in blocks if block is not dropped), head)
            run["accuracy_without_block"].append(evaluate(model, training.data)["test_accuracy"])


def learn_to_classify(study: Study, depth: int, width: int) -> None:
    twins = {name: NETWORKS[name] for name in ("plain", "skips, small weights")}
    build, adam = partial(network, depth=depth, width=width), Recipe(study.epochs, lr=0.003)
    nets = study.train(build, twins, adam, "Classifying with the same blocks", drop_each_block)
    whole, left, evidence = [], [], "Without a typical block, the test accuracy goes"
    for net in nets.values():
        whole.append(median(finals(net, "test_accuracy")))
        left.append(median(median(run["accuracy_without_block"]) for run in net["runs"]))
    evidence += f" from {whole[1]:.0%} to {left[1]:.0%} with skips, and"
    evidence += f" from {whole[0]:.0%} to {left[0]:.0%} without."
    study.state(
        on_every_seed([left[1] > 0.8 * whole[1] and left[0] < 0.5 * whole[0]], evidence),
        yes="A trained classifier with skips survives losing a block, and a plain one does not. "
        "A residual block stays a small correction to its input. A plain block replaces it.",
        no="In this run, losing a block does not clearly tell the two classifiers apart.",
        try_next="To see what that is worth in a deep classifier, run tinyres depth",
    )


def explain(result: Record) -> Parts:
    yield from study_report.losses(result)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_count(parser, "--depth", 8, "layers in the blocks, an even number", 2)
    options.add_count(parser, "--width", 32, "numbers in a block's input")
    Study.add_arguments(parser, epochs=15, recipe="Adam 0.003")


def run(args: argparse.Namespace) -> Record:
    if args.depth % 2:
        raise ValueError("--depth must be even: a block has two layers")
    study = Study(args)
    study.floats = 8 * args.width * (args.depth * (args.width + 100) + 2048)
    options.check_memory(study.floats, "lower --depth or --width")
    learn_to_copy(study, args.depth, args.width)
    learn_to_classify(study, args.depth, args.width)
    return study.as_dict()


show, plot = report.of(__doc__, explain)

if __name__ == "__main__":
    cli.run_this_file()
