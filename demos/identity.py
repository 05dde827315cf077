"""Is it easier to learn to output zero than to learn the identity?

A layer that is not needed should pass its input on. For that, a plain block
must learn the identity, F(x) = x. A residual block, x + F(x), must only learn
F(x) = 0.

So this trains both to output the image that they are given. Either could be
exact, because a plain block can compute relu(x) - relu(-x) = x. Each is tried
with usual and with small weights, to tell what the skip does from what small
weights do.
"""

import math
from functools import partial

from tinyres import nn
from tinyres.demos.kit import Data, Network, Outcome, Recipe, Record, Study
from tinyres.demos.kit import beats, cli, finals, kaiming, losses, on_every_seed, options


def network(image: tuple, _: int, depth: int, skips: bool, small: bool) -> nn.Module:
    """With the usual weights F(x) is as large as x, and with small ones a tenth of that."""
    model, width = nn.Sequential(), math.prod(image)
    for _ in range(depth // 2):
        first, second = kaiming(nn.Linear(width, 2 * width)), nn.Linear(2 * width, width, False)
        nn.init.normal_(second.weight, std=(0.1 if small else 1) / math.sqrt(2 * width))
        branch = nn.Sequential(first, nn.ReLU(), second)
        model.append(nn.Residual(branch) if skips else branch)
    return model


def experiment(study: Study, depth: int) -> None:
    variants = {
        "plain": {"skips": False, "small": False},
        "plain, small weights": {"skips": False, "small": True},
        "skips": {"skips": True, "small": False},
        "skips, small weights": {"skips": True, "small": True},
    }
    title = f"Copying an image through {depth} layers: the loss is the squared error"
    nets = study.train(partial(network, depth=depth), variants, Recipe(study.epochs), title)
    plain, small_plain, residual, small_residual = nets.values()

    def is_far_better_than(other: Record) -> Outcome:
        ours, theirs = finals(small_residual), finals(other)  # by seed, the lowest first
        return on_every_seed([10 * ours[-1] < theirs[0]], beats(other, small_residual).evidence)

    start = small_residual["runs"][0]["epochs"][0]["train_loss"]
    study.state(
        is_far_better_than(plain),
        yes="Yes: a network copies its input far better if it has skips and small weights. A "
        "residual block x + F(x) copies x once F outputs zero. Small weights start it near there: "
        f"epoch 1 has a loss of {start:.2g}. A plain block needs two matrices that cancel.",
        no="Not in this run: skips with small weights do not copy far better than a plain network.",
    )
    study.state(
        is_far_better_than(small_plain),
        yes="Small weights alone are not enough. A plain block then starts near 0, not near x.",
        no="In this run, adding skips to small weights does not make copying far easier.",
    )
    study.state(
        beats(plain, residual),
        yes="Skips with the usual weights even do worse than a plain network. F(x) is then as "
        "large as x, so every block doubles the variance. Training first has to undo that.",
        no="In this run, skips help even with the usual weights.",
        tie="In this run, skips with the usual weights change the loss by little.",
        try_next="To see what this is worth in a deep classifier, run tinyres depth",
    )


def add_arguments(parser: options.Parser) -> None:
    options.add_count(parser, "--depth", 12, "layers, an even number", 2, 10_000, 2)
    Study.add_arguments(parser, epochs=15, recipe="Adam 0.001")


def run(args: options.Flags) -> Record:
    study = Study(args)
    x, held_out = study.data.x_train.flatten(1), study.data.x_test.flatten(1)
    study.floats = Network("mlp", args.depth, 2 * x.shape[1]).room((64, *study.data.shape))
    study.data = Data(study.data.name, x, x, held_out, held_out)  # the target is the input
    experiment(study, args.depth)
    return study.result


explain = losses

if __name__ == "__main__":
    cli.run_this_file()
