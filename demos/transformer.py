"""What do skips and the place of the norm do for a Transformer?

Each row of an image is a token. Attention replaces a token by a weighted
average of all tokens, so without skip connections they soon all become the
same vector. We measure how much they differ as

    ‖tokens - their mean‖ / ‖tokens‖

With skips, the norm N can stand in two places. Post-norm, N(x + F(x)), puts it
on the skip's path, and is said to need a warm-up: a learning rate that starts
near 0 and rises. Pre-norm, x + F(N(x)), leaves that path clear. It is also
common advice to put dropout on the branch F.
"""

from functools import partial
from typing import Any

import tinyres
from tinyres import Tensor, nn
from tinyres.demos.kit import Chart, Parts, Recipe, Record, Study, Table, Training
from tinyres.demos.kit import beats, cli, curves, losses, number, on_every_seed, options, spread

HEADS = 4
VARIANTS: Record = {  # arguments of nn.TransformerEncoderLayer
    "no skips": {"residual": False},
    "post-norm": {},
    "pre-norm": {"norm_first": True},
}


class Transformer(nn.Module):
    def __init__(self, image: tuple, classes: int, depth: int, width: int, **layer: Any) -> None:
        super().__init__()
        layer |= {"dim_feedforward": 4 * width, "dropout": 0.0, "batch_first": True}
        self.embed = nn.Linear(image[0] * image[2], width)
        self.position = nn.Parameter(0.02 * tinyres.randn(image[1], width))
        self.layers = nn.Sequential()
        for _ in range(depth):  # each is attention, and then a small MLP
            self.layers.append(nn.TransformerEncoderLayer(width, HEADS, **layer))
        self.norm, self.head = nn.LayerNorm(width), nn.Linear(width, classes)

    def tokens(self, images: Tensor) -> Tensor:
        return self.embed(images.transpose(1, 2).flatten(2)) + self.position  # (N, rows, width)

    def forward(self, images: Tensor) -> Tensor:
        return self.head(self.norm(self.layers(self.tokens(images))).mean(1))


@tinyres.no_grad()
def measure_tokens(training: Training, run: Record) -> None:
    """How much the tokens of an image differ after each layer, before training."""
    if not training.history:
        tokens, run["token_spread"] = training.model.tokens(training.data.x_train[:64]), []
        for layer in training.model.layers:
            tokens = layer(tokens)
            apart = (tokens - tokens.mean(1, keepdim=True)).flatten(1).norm(dim=1)
            run["token_spread"].append((apart / tokens.flatten(1).norm(dim=1)).mean().item())


def experiment(study: Study, depth: int, width: int) -> None:
    train = partial(study.train, partial(Transformer, depth=depth, width=width))
    dropout = {"pre-norm, dropout": {"norm_first": True, "residual_dropout": 0.1}}
    warm_up = {"post-norm, warm-up": {"warmup_steps": study.steps // 2}}
    if study.args.lr or study.args.optimizer:  # they take the place of both rates
        variants = VARIANTS | dropout | warm_up
        low = high = train(variants, Recipe(study.epochs), "At your rate", measure_tokens)
    else:
        low = train(VARIANTS | dropout, Recipe(study.epochs), "At a low rate", measure_tokens)
        high = train(VARIANTS | warm_up, Recipe(study.epochs, lr=0.01), "At a high rate")

    bare, post = ([r["token_spread"][-1] for r in low[n]["runs"]] for n in list(VARIANTS)[:2])
    evidence = f"Before training, the last layer's tokens differ by {spread(bare)} of their size. "
    evidence += f"With skips they differ by {spread(post)}."
    study.state(
        on_every_seed((a < b / 100 for a, b in zip(bare, post, strict=True)), evidence),
        yes="Without skips, all tokens of an image collapse into one. A token is the vector for "
        "one row of the image. Attention averages tokens, and only a skip keeps them apart.",
        no="The tokens do not collapse here. That takes more layers of attention.",
    )
    study.state(
        beats(low["post-norm"], low["no skips"]), yes="Skips make the Transformer train better."
    )
    where = "At your rate" if low is high else "At a high learning rate"
    study.state(
        beats(high["pre-norm"], high["post-norm"]),
        yes=f"{where}, pre-norm beats post-norm. Pre-norm is x + F(norm(x)), and post-norm is "
        "norm(x + F(x)). Long steps make F large, and post-norm then shrinks x along with it.",
    )
    study.state(
        beats(high["post-norm, warm-up"], high["post-norm"]),
        yes=f"{where}, a warm-up helps post-norm. A warm-up raises the rate slowly from 0.",
    )
    study.state(
        beats(low["pre-norm, dropout"], low["pre-norm"], "test_loss"),
        yes="Dropout on the branches helps on the test images. Noise makes overfitting harder.",
        no="Dropout on the branches does harm here. The noise slows the learning.",
        close="Dropout on the branches makes no clear difference here. The hope was that its "
        "noise would prevent overfitting, and so lower the test loss.",
    )


def explain(result: Record) -> Parts:
    yield from losses(result)
    measured = [net for net in result["networks"] if net["name"] in VARIANTS][: len(VARIANTS)]
    tokens = curves(measured or result["networks"], lambda run: run["token_spread"])
    rows = [[name, *map(number, seeds[0].values())] for name, seeds in tokens.items()]
    title = "How much the tokens differ before training, on the first seed"
    yield Table(title, ["after layer", *map(str, range(1, len(rows[0])))], rows)
    yield Chart("Before training", "layer", "how much the tokens differ", tokens)


def add_arguments(parser: options.Parser) -> None:
    options.add_count(parser, "--depth", 6, "layers, each of attention and a small MLP")
    options.add_count(parser, "--width", 32, f"numbers in a token, a multiple of {HEADS}")
    Study.add_arguments(parser, epochs=8, recipe="Adam 0.001 and 0.01")


def run(args: options.Flags) -> Record:
    study = Study(args, room_for=("transformer", args.depth, args.width))
    if study.data.shape[1] < 2:
        raise ValueError(f"a token is a row of the image, and {study.data.name} has only one row")
    experiment(study, args.depth, args.width)
    return study.result


if __name__ == "__main__":
    cli.run_this_file()
