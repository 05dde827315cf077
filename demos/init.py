"""Does the initializer change how a network trains?

In a deep network it does. Each layer multiplies the signal by about the same
factor, so an error in the weights' variance is raised to the power of the
depth. In a shallow convnet, any random start will do.

The start does have to be random. Units that begin with the same weights, in
and out, compute the same value and get the same gradient. They stay copies of
one unit, unless rounding parts them.
"""

import math
from functools import partial
from itertools import pairwise

import numpy as np

from tinyres import nn
from tinyres.demos.kit import Parts, Recipe, Record, Study, Training
from tinyres.demos.kit import beats, initialized, losses, measure_gradient, on_every_seed, spread
from tinyres.demos.kit import cli, options
from tinyres.nn.init import constant_, kaiming_normal_, normal_, xavier_normal_, zeros_

INITIALIZERS: Record = {
    "zeros": zeros_,
    "equal": partial(constant_, val=0.05),
    "small": partial(normal_, std=0.01),
    "xavier": xavier_normal_,  # variance 1/n, between layers of n units
    "kaiming": kaiming_normal_,  # 2/n, because a ReLU drops half of the signal
    # For a convolution, n can count its outputs in place of its inputs. torchvision does that.
    "kaiming-fan-out": lambda w: kaiming_normal_(w, mode="fan_out" if w.ndim > 2 else "fan_in"),
}
ACTIVATIONS = {"relu": nn.ReLU, "tanh": nn.Tanh}
UNITS = 16  # in the one hidden layer of the test of symmetry


def mlp(image: tuple, classes: int, depth: int, width: int, f: str, init: str) -> nn.Module:
    layers: list[nn.Module] = [nn.Flatten()]
    for fan_in, fan_out in pairwise([math.prod(image), *[width] * (depth - 1), classes]):
        layers += [initialized(nn.Linear(fan_in, fan_out), INITIALIZERS[init]), ACTIVATIONS[f]()]
    return nn.Sequential(*layers[:-1])  # no activation on the output


def convnet(image: tuple, classes: int, f: str, init: str) -> nn.Module:
    model, features = nn.Sequential(), 32 * (image[1] // 4) * (image[2] // 4)
    for channels in pairwise([image[0], 16, 32]):
        conv = initialized(nn.Conv2d(*channels, 3, padding=1), INITIALIZERS[init])
        model.extend([conv, ACTIVATIONS[f](), nn.MaxPool2d(2)])
    return model.append(mlp((features,), classes, 2, 128, f, init))


def deep(study: Study, f: str, inits: list[str], depth: int, width: int) -> None:
    build, sgd = partial(mlp, depth=depth, width=width, f=f), Recipe(study.epochs, "sgd", lr=0.003)
    variants = {init: {"init": init} for init in inits if init != "kaiming-fan-out"}
    net = study.train(build, variants, sgd, f"{depth} layers with {f}", measure_gradient)
    if net.keys() >= {"kaiming", "xavier"} and f == "relu":
        study.state(
            beats(net["kaiming"], net["xavier"]),
            yes=f"With {depth} ReLU layers, Kaiming's initializer beats Xavier's. Each ReLU blocks "
            "half of the gradient, and Xavier's weights are too small to make up for that.",
            try_next="To see how far Kaiming's initializer takes you, run: tinyres depth",
        )
    elif net.keys() >= {"kaiming", "xavier"}:
        no_gain = "With tanh, Xavier's is the usual advice, but it is not clearly better."
        study.state(
            beats(net["xavier"], net["kaiming"]),
            yes="With tanh, Xavier's initializer beats Kaiming's. Near 0, tanh blocks nothing.",
            no=f"{no_gain} In this run, Kaiming's is even ahead.",
            close=f"{no_gain} Larger weights push tanh to where it is flatter, which takes back "
            "much of what they add.",
        )


def shallow(study: Study, f: str, inits: list[str]) -> None:
    variants, title = {init: {"init": init} for init in inits}, f"A convnet of 4 layers with {f}"
    net = study.train(partial(convnet, f=f), variants, Recipe(study.epochs), title)
    if net.keys() >= {"kaiming", "xavier"}:
        study.state(
            beats(net["kaiming"], net["xavier"]),
            yes="Even in a shallow convnet, Kaiming's initializer beats Xavier's.",
            close="In a shallow convnet, the choice makes no clear difference. Four layers are "
            "too few for an error in the variance to build up.",
        )
    if net.keys() >= {"kaiming", "kaiming-fan-out"}:
        study.state(
            beats(net["kaiming-fan-out"], net["kaiming"]),
            yes="On convolutions, fan_out beats fan_in.",
            close="On convolutions, fan_out and fan_in are about as good. Counting a layer's "
            "outputs or its inputs differs only where the number of channels changes.",
        )


def symmetry(study: Study, f: str) -> None:
    """In float64, because float32's rounding can part equal units."""
    data = study.data
    data = data._replace(x_train=data.x_train.double(), x_test=data.x_test.double())
    net = study.train(
        lambda image, classes, init: mlp(image, classes, 2, UNITS, f, init).double(),
        {init: {"init": init, "data": data} for init in ("equal", "kaiming")},
        Recipe(study.epochs),
        f"One hidden layer of {UNITS} units with {f}",
        count_units,
    )
    copies = [UNITS - run["distinct_units"] for run in net["equal"]["runs"]]
    evidence = (
        f"After training, {spread(copies)} of the {UNITS} units are copies of an earlier one."
    )
    study.state(
        on_every_seed((count == UNITS - 1 for count in copies), evidence),
        yes="Units that start equal stay equal. Equal units get the same gradient at every step.",
        no="Rounding parted the equal units. Training then widened the gap.",
    )


def count_units(training: Training, run: Record) -> None:
    """A hidden unit is a row of the first matrix. Rows within 0.0001 count as equal."""
    rows = next(training.model.parameters()).detach().cpu().numpy()
    equal = abs(rows[:, None] - rows).max(axis=2) <= 1e-4  # (unit, unit)
    run["distinct_units"] = int((~np.tril(equal, -1).any(axis=1)).sum())  # unlike all before them


def add_arguments(parser: options.Parser) -> None:
    parts, inits = ["deep", "convnet", "symmetry"], [n for n in INITIALIZERS if n != "equal"]
    options.add(parser, "--parts", parts, "the experiments to run", parts)
    options.add(parser, "--init", inits, "the initializers to compare", INITIALIZERS)
    about = "the deep network gets each, and the others the first"
    options.add(parser, "--activation", list(ACTIVATIONS), about, ACTIVATIONS)
    options.add_count(parser, "--depth", 30, "layers of the deep network", 2)
    options.add_count(parser, "--width", 64, "units in each of them")
    Study.add_arguments(parser, epochs=20, recipe="Adam 0.001, and SGD 0.003 for the deep network")


def run(args: options.Flags) -> Record:
    study = Study(args, room_for=("mlp", args.depth, args.width))
    if "convnet" in args.parts and min(study.data.shape[1:]) < 4:
        raise ValueError("the convnet needs images of at least 4×4: use --parts deep symmetry")
    for f in dict.fromkeys(args.activation) if "deep" in args.parts else ():
        deep(study, f, args.init, args.depth, args.width)
    if "convnet" in args.parts:
        shallow(study, args.activation[0], args.init)
    if "symmetry" in args.parts:
        symmetry(study, args.activation[0])
    return study.result


def explain(result: Record) -> Parts:
    yield from losses(result)
    yield 'The weights of "small" have a std of 0.01, and those of "equal" are all 0.05.'


if __name__ == "__main__":
    cli.run_this_file()
