"""Do orthogonal weights carry a gradient back through time?

A recurrent network, h ← f(W·h + U·x), is a deep one whose layers share one
matrix. Going back a step multiplies the gradient by the slope of f and by Wᵀ:

    ∂L/∂h[t-1] = Wᵀ · (f′ ⊙ ∂L/∂h[t])

An orthogonal W turns a vector and keeps its length. A Gaussian W of the same
variance keeps it only on average. The gain is a factor on all of W. The
network reads an image a few pixels at a time, and then names its class. In
training, the gradient is clipped to a length of 1.
"""

import math
from functools import partial

import numpy as np

import tinyres
from tinyres import Tensor, nn
from tinyres.demos.kit import Build, Chart, Data, Parts, Recipe, Record, Study, Table
from tinyres.demos.kit import beats, cli, losses, networks, number, on_every_seed, options

DRAWS = 11  # of W: one draw's powers say little about the next one's
HUGE = 1e100  # it stands for any larger gradient, and for an overflow


class Recurrent(nn.Module):
    def __init__(
        self, image: tuple, classes: int, steps: int, width: int, f: str, kind: str, gain: float
    ) -> None:
        super().__init__()
        self.steps, self.f = steps, networks.ACTIVATIONS[f]()
        self.read = nn.Linear(math.ceil(math.prod(image) / steps), width, bias=False)  # U
        self.recur = nn.Linear(width, width, bias=False)  # W
        self.head = nn.Linear(width, classes)
        nn.init.xavier_normal_(self.read.weight)
        draw = nn.init.orthogonal_ if kind == "orthogonal" else nn.init.xavier_normal_
        draw(self.recur.weight, gain)  # both give a square matrix the variance gain²/width

    def states(self, images: Tensor) -> list[Tensor]:
        pixels, slots = images.flatten(1), self.steps * self.read.in_features
        pixels = pixels[:, np.arange(slots) * pixels.shape[1] // slots]  # some repeat, to fill up
        first, *rest = pixels.chunk(self.steps, dim=1)
        states = [self.f(self.read(first))]
        for part in rest:
            states.append(self.f(self.recur(states[-1]) + self.read(part)))
        return states

    def forward(self, images: Tensor) -> Tensor:
        return self.head(self.states(images)[-1])


def gradients(build: Build, data: Data, seed: int) -> list[list[float]]:
    """Before training: the gradient's length by steps back from the last state, where it is 1.

    The first curve is the median, and the others are the single draws.
    """
    draws = []
    for draw in range(DRAWS):
        tinyres.manual_seed(seed + draw)
        model = build(data.shape, data.classes).to(data.x_train.device).double()
        states = model.states(data.x_train[:16].double())
        grads = tinyres.autograd.grad(states[-1], states[::-1], tinyres.randn_like(states[-1]))
        lengths = tinyres.stack(grads).flatten(1).norm(dim=1)
        draws.append(np.fmin((lengths / lengths[0]).tolist(), HUGE))
    return np.vstack([np.median(draws, axis=0), draws]).tolist()


def size(gradient: float) -> str:
    return number(gradient) if gradient < HUGE else f"over {HUGE:g}"


def conclude(study: Study, f: str, bare: Record, activated: Record, nets: Record) -> None:
    usual, gaussian = "orthogonal, gain 1", "Gaussian, gain 1"
    kept, without = activated[usual][0][-1], size(bare[usual][0][-1])
    evidence = "This network reads an image in many steps, and uses the same matrix at each. "
    evidence += f"A gradient of size 1 at the last step arrives at the first as {size(kept)}."
    study.state(
        on_every_seed([kept > 0.5], f"{evidence} With no activation, it arrives as {without}."),
        yes="Yes: orthogonal weights carry the gradient back. They turn it, and keep its length.",
        no=f"Only if there is no activation: with {f}, the gradient still shrinks. An orthogonal "
        f"matrix only turns a vector, but each step back also multiplies by the slope of {f}.",
        try_next="A gain above 1 makes up for a slope below 1: try --gain 1.1 1.2 1.3",
    )
    low, *_, high = sorted(draw[-1] for draw in bare[gaussian])
    evidence = f"With no activation, {DRAWS} random matrices give {size(low)} to {size(high)}."
    study.state(
        on_every_seed([high > 10 * low], evidence),
        yes="With Gaussian weights, the gradient's size is a matter of luck. Each matrix stretches "
        "a little too much or too little, and every step repeats that error. It also squeezes "
        "most directions flat, so even a gradient of the right size says less about the image.",
        no="At this size, Gaussian weights give similar gradients from one draw to the next.",
    )
    for name in [name for name in nets if name not in (usual, gaussian)]:
        finding = f"Multiplying the orthogonal matrix by {name.split()[-1]} makes training"
        why = f"With that factor, the gradient arrives as {size(activated[name][0][-1])}."
        outcome = beats(nets[usual], nets[name])
        study.state(outcome, yes=f"{finding} worse. {why}", no=f"{finding} better. {why}")


def explain(result: Record) -> Parts:
    cases = result["gradients"]
    rows = [[n, *(size(cases[f][n][0][-1]) for f in cases)] for n in cases["no activation"]]
    title = f"Before training: the gradient at the first of {result['steps']} steps (last step = 1)"
    yield Table(title, ["weights", *cases], rows)
    yield f"The gain is a factor on the matrix. Each figure is the median of {DRAWS} matrices."
    for f, case in cases.items():
        lines = {name: [dict(enumerate(draw)) for draw in draws] for name, draws in case.items()}
        title = f"Before training, with {f} (faint lines are single matrices)"
        yield Chart(title, "steps back", "size of the gradient", lines)
    yield from losses(result)
    yield "Training changes the matrix, so a poor first gradient need not stop all learning."


def add_arguments(parser: options.Parser) -> None:
    options.add_count(parser, "--steps", 64, "time steps over which an image is read", 2, 10_000)
    options.add_count(parser, "--width", 64, "numbers in the state h")
    options.add(parser, "--gain", [0.5, 2], "to compare with 1", options.non_negative)
    options.add(parser, "--activation", "tanh", "f, at every step", networks.ACTIVATIONS)
    Study.add_arguments(parser, epochs=20, recipe="Adam 0.001")


def run(args: options.Flags) -> Record:
    study, f, bare, activated = Study(args), args.activation, {}, {}
    study.floats = 8 * args.width * (args.width + args.steps * Recipe().batch_size)
    options.check_memory(study.floats, "lower --width or --steps")
    kinds = [("Gaussian", 1)] + [("orthogonal", gain) for gain in sorted({1, *args.gain})]
    variants = {f"{kind}, gain {gain:.10g}": {"kind": kind, "gain": gain} for kind, gain in kinds}
    build = partial(Recurrent, steps=args.steps, width=args.width, f=f)
    for name, variant in variants.items():
        bare[name] = gradients(partial(build, **variant, f="linear"), study.data, args.seed)
        activated[name] = gradients(partial(build, **variant), study.data, args.seed)
    nets = study.train(build, variants, Recipe(args.epochs, clip=1.0), f"Training with {f}")
    conclude(study, f, bare, activated, nets)
    return study.result | {"steps": args.steps, "gradients": {"no activation": bare, f: activated}}


if __name__ == "__main__":
    cli.run_this_file()
