"""Which ingredients of the usual recipe matter?

An ablation changes one thing and holds the rest still. Each topic here does
that to one residual network, and compares the training losses at the end. The
topics are:

    norm       does a norm forgive bad weights? What about tiny batches, and
               evaluation mode?
    shortcut   what may stand on a skip connection?
    order      does the norm go inside the branch, or after the sum?
    scale      how large should a branch start out, if there is no norm?
    lr         is a plain network just short of the right learning rate?
    clipping   do gradient clipping and a warm-up rescue a high learning rate?
    batch      what do small batches do?
    input      does the input have to be standardized?
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import tinyres
from tinyres import nn
from tinyres.demos.kit import Recipe, Record, Study, Training
from tinyres.demos.kit import beats, initialized, kaiming, losses, on_every_seed, percent
from tinyres.demos.kit import cli, options

BATCH, LAYER, PLAIN = {"norm": nn.BatchNorm1d}, {"norm": nn.LayerNorm}, {"skip": None}


def mlp(
    image: tuple[int, ...],
    classes: int,
    depth: int,
    width: int,
    order: str = "pre-activation",
    norm: Callable = nn.Identity,
    skip: Callable | None = nn.Identity,  # with None, the network is plain
    scale: float = 1.0,
    init: Callable = nn.init.kaiming_normal_,
    finish: Callable = lambda model: model,
) -> nn.Module:
    """Blocks of skip(x) + scale·branch(x). Each topic changes some of the arguments."""

    def linear(fan_in: int = width, fan_out: int = width) -> nn.Module:
        return initialized(nn.Linear(fan_in, fan_out), init)

    normalize = partial(norm, width)
    blocks: Record = {  # the layers of a block's branch, and those that follow its sum
        "pre-activation": ([normalize, nn.ReLU, linear, normalize, nn.ReLU, linear], []),
        "post-activation": ([linear, normalize, nn.ReLU, linear, normalize], [nn.ReLU]),
        "pre-norm": ([normalize, linear, nn.ReLU, linear], []),
        "post-norm": ([linear, nn.ReLU, linear], [normalize]),
    }
    model = nn.Sequential(nn.Flatten(), linear(math.prod(image)))
    for _ in range(depth // 2 - 1):
        branch, after = (nn.Sequential(*(layer() for layer in part)) for part in blocks[order])
        model.extend([nn.Residual(branch, skip(width), scale) if skip else branch, *after])
    return finish(model.extend([norm(width), nn.ReLU(), linear(width, classes)]))


def train(study: Study, title: str, variants: Record, watch: Any = None, **shared: Any) -> Record:
    depth, sgd = study.args.depth, Recipe(study.epochs, "sgd", lr=0.01)
    build = partial(mlp, depth=depth, width=study.args.width, **shared)
    return study.train(build, variants, sgd, f"{title} ({depth} layers)", watch)


def norm(study: Study) -> None:
    norms: Record = {"no norm": {}, "BatchNorm": BATCH, "LayerNorm": LAYER}
    inits: Record = {"Kaiming": nn.init.kaiming_normal_}
    inits |= {f"std {std}": partial(nn.init.normal_, std=std) for std in (0.01, 1)}
    variants = {f"{n}, {i}": norms[n] | {"init": inits[i]} for i in inits for n in norms}
    net = train(study, "Right, small and large weights", variants, test_both_modes, **PLAIN)
    # An epoch has 32 times as many steps, so they can be shorter, and there can be fewer epochs.
    pairs = {"batch_size": 2, "lr": 0.01 / 32, "epochs": math.ceil(study.epochs / 4)}
    variants = {f"{name}, batch 2": norms[name] | pairs for name in ("BatchNorm", "LayerNorm")}
    net |= train(study, "Batches of 2 images", variants, **PLAIN)

    study.state(
        beats(net["BatchNorm, std 0.01"], net["no norm, std 0.01"]),
        yes="BatchNorm forgives weights that are far too small. A norm divides a layer's output "
        "by its spread, so the size of the weights cancels out.",
    )
    study.state(
        beats(net["LayerNorm, Kaiming"], net["LayerNorm, std 0.01"]),
        yes="With LayerNorm, small weights still do harm at this learning rate. A step is a large "
        "share of a small weight, so behind a norm, small weights act like a higher rate.",
        try_next="To give the small weights a rate that suits them, add --lr 0.001",
    )
    found = "Behind a norm, far too large weights learn slowly. Large weights act like a low rate."
    study.state(beats(net["BatchNorm, Kaiming"], net["BatchNorm, std 1"]), yes=found)
    study.state(
        beats(net["LayerNorm, batch 2"], net["BatchNorm, batch 2"]),
        yes="In batches of 2, LayerNorm beats BatchNorm. BatchNorm turns any two values into -1 "
        "and +1. LayerNorm works within one image, so the batch does not matter to it.",
    )
    trained = net["BatchNorm, Kaiming"], net["LayerNorm, Kaiming"]
    batch, layer = ([run["changed_answers"] for run in each["runs"]] for each in trained)
    evidence = f"In batches of 2, training mode and evaluation mode disagree on {percent(batch)} "
    evidence += f"of the images with BatchNorm, and on {percent(layer)} with LayerNorm."
    study.state(
        on_every_seed((b > a + 0.1 for b, a in zip(batch, layer, strict=True)), evidence),
        yes="BatchNorm needs evaluation mode, and LayerNorm does not. After model.eval(), "
        "BatchNorm uses averages that it kept during training, and ignores the rest of the batch.",
        no="In this run, evaluation mode matters little more to BatchNorm than to LayerNorm.",
    )


@tinyres.no_grad()
def test_both_modes(training: Training, run: Record) -> None:
    """After training: the share of images whose answer depends on the mode."""
    if training.finished:
        model, x = training.model, training.data.x_train[:256]
        x = x[: len(x) // 2 * 2]
        proper = model.eval()(x).argmax(1)
        in_pairs = tinyres.cat([model.train()(pair) for pair in x.split(2)]).argmax(1)
        run["changed_answers"] = (proper != in_pairs).float().mean().item()


class Half(nn.Identity):
    def forward(self, x: tinyres.Tensor) -> tinyres.Tensor:
        return 0.5 * x


def shortcut(study: Study) -> None:
    def projection(n: int) -> nn.Module:
        return nn.Sequential(kaiming(nn.Linear(n, n)), nn.BatchNorm1d(n))

    skips = {"x": nn.Identity, "0.5·x": Half, "a layer": projection, "no skip": None}
    variants = {name: {"skip": skip} for name, skip in skips.items()}
    net = train(study, "What the skip carries", variants, order="post-activation", **BATCH)
    for name, found in {
        "no skip": "A skip that carries x beats no skip. No weight multiplies that path.",
        "a layer": "A layer on every skip does harm. No path is then clear of weights.",
        "0.5·x": "Halving the skip does harm. After ten blocks, a thousandth of that path is left.",
    }.items():
        study.state(beats(net["x"], net[name]), yes=found)


def order(study: Study) -> None:
    names = "pre-activation", "post-activation", "pre-norm", "post-norm"
    variants = {name: {"order": name} | (LAYER if "norm" in name else BATCH) for name in names}
    net = train(study, "The order within a block", variants)
    study.state(
        beats(net["pre-norm"], net["post-norm"]),
        yes="LayerNorm belongs inside the branch (pre-norm). After the sum (post-norm), a norm "
        "shrinks what the skip carries in every block.",
        try_next="To see that a shallow network cares less, add --depth 12",
    )
    study.state(
        beats(net["pre-activation"], net["post-activation"]),
        yes="The ReLU belongs inside the branch too (pre-activation). After the sum "
        "(post-activation), a ReLU blocks a part of what the skip carries.",
        close="The place of the ReLU makes no clear difference. A ReLU after the sum "
        "(post-activation) leaves the positive values on the skip as they are.",
    )


def scale(study: Study) -> None:
    variants: Record = {f"scale {alpha}": {"scale": alpha} for alpha in (1, 0.5, 0.1)}
    variants |= {"ReZero": {"finish": nn.init.rezero_}, "Fixup": {"finish": nn.init.fixup_}}
    net = train(study, "Blocks of x + scale·F(x), with no norm", variants)
    study.state(
        beats(net["scale 0.1"], net["scale 1"]),
        yes="Without a norm, the branches have to start small. Each block multiplies the "
        "variance by 1 + scale², which is 2 at full scale and only 1.01 at a scale of 0.1.",
    )
    study.state(
        beats(net["scale 0.5"], net["scale 1"]),
        yes="Halving the branches already helps. The variance then grows by 1.25 in a block.",
        neither="Halving the branches is not enough. The variance still grows by 1.25 in a block.",
        try_next="To find a depth at which halving is enough, add --depth 22",
    )
    for name, how in (("ReZero", "a learned scale"), ("Fixup", "the last layer")):
        found = f"{name} helps too. {name} starts {how} of each branch at 0."
        study.state(beats(net[name], net["scale 1"]), yes=found)


def rate(study: Study) -> None:
    study.args.lr = study.args.lr or [0.001, 0.01, 0.1, 1]
    net = train(study, "Learning rates, with BatchNorm", {"plain": PLAIN, "skips": {}}, **BATCH)
    study.state(
        beats(net["skips"], net["plain"]),
        yes="None of these learning rates makes up for missing skips. In the plain network, the "
        "gradient grows in every layer on the way back, so no one rate suits all layers.",
        try_next="To see that gradient, run: tinyres flow --norm batch",
    )


def clipping(study: Study) -> None:
    clip, warm_up = {"clip": 1.0}, {"warmup_steps": study.steps // 2}
    guards = {"neither": {}, "clipping": clip, "warm-up": warm_up, "both": clip | warm_up}
    for lr in study.args.lr or [0.02, 0.2]:
        variants = {name: guard | {"lr": lr} for name, guard in guards.items()}
        net, at = train(study, f"At a learning rate of {lr:g}", variants), f"At a rate of {lr:g}"
        study.state(
            beats(net["clipping"], net["neither"]),
            yes=f"{at}, clipping helps. Clipping shortens any gradient longer than 1, so a "
            "steep slope cannot throw the weights far off.",
            no=f"{at}, clipping does harm. The steps that it shortens were safe.",
            close=f"{at}, clipping makes no clear difference. Only overlong steps need it.",
        )
    study.state(
        beats(net["clipping"], net["warm-up"]),
        yes=f"{at}, clipping does more than a warm-up. A warm-up lets the rate rise slowly from "
        "0, so it guards only the first steps. Clipping guards all of them.",
    )


def batch(study: Study) -> None:
    variants: Record = {f"batch {size}": {"batch_size": size} for size in (64, 4)}
    net = train(study, "The size of a batch", variants, **PLAIN)
    study.state(
        beats(net["batch 64"], net["batch 4"]),
        yes="At the same learning rate, small batches do harm. A small batch gives a noisy "
        "gradient, so the weights keep jumping about.",
        no="Small batches help here. An epoch then has 16 times as many steps.",
        try_next="To give small batches a rate that suits them, add --lr 0.001 0.01",
    )


def raw_input(study: Study) -> None:
    if study.args.optimizer:
        raise ValueError("this topic compares optimizers itself: drop --optimizer")
    data, low, high = study.data, study.data.x_train.min().item(), study.data.x_train.max().item()
    x, test = (255 * (each - low) / (high - low or 1) for each in (data.x_train, data.x_test))
    inputs = {"standardized": data, "raw": data._replace(x_train=x, x_test=test)}
    ways: Record = {"SGD": {}, "Adam": {"optimizer": "adam", "lr": 0.001}, "BatchNorm": BATCH}
    variants = {f"{way}, {i}": ways[way] | {"data": inputs[i]} for way in ways for i in inputs}
    net = train(study, "Standardized inputs, or raw pixels from 0 to 255", variants, **PLAIN)
    sgd, adam, normed = (beats(net[f"{way}, standardized"], net[f"{way}, raw"]) for way in ways)
    study.state(sgd, yes="Raw inputs harm SGD. Large inputs give steps that overshoot.")
    study.state(adam, yes="Raw inputs harm Adam. The first outputs are huge: confident and wrong.")
    study.state(
        normed,
        yes="Raw inputs do harm even with BatchNorm.",
        tie="BatchNorm removes the harm. A norm undoes any scale and shift of the input.",
    )


TOPICS: Record = {  # each experiment, and its usual depth
    "norm": (norm, 8),
    "shortcut": (shortcut, 38),
    "order": (order, 102),
    "scale": (scale, 102),
    "lr": (rate, 30),
    "clipping": (clipping, 12),
    "batch": (batch, 6),
    "input": (raw_input, 4),
}


def add_arguments(parser: options.Parser) -> None:
    parser.add_argument("topic", choices=TOPICS, metavar="TOPIC", help="one of those above")
    help = f"layers, even (default: {', '.join(f'{t} {n}' for t, (_, n) in TOPICS.items())})"
    parser.add_argument("--depth", type=options.integer(4, step=2), metavar="N", help=help)
    options.add_count(parser, "--width", 64, "units in a layer")
    Study.add_arguments(parser, epochs=10, recipe="SGD 0.01, or the topic's rates")


def run(args: options.Flags) -> Record:
    experiment, usual_depth = TOPICS[args.topic]
    args.depth = args.depth or usual_depth
    study = Study(args, room_for=("mlp", args.depth, args.width))
    experiment(study)
    return study.result | {"topic": args.topic}


explain = losses

if __name__ == "__main__":
    cli.run_this_file()
