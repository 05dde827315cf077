"""How well does this model learn this data?

Trains any network that `tinyres flow` can measure, or several side by side.
They are those of tinyres.models. With --checkpoint FILE the run is saved after
every epoch, and `tinyres train --checkpoint FILE --resume` goes on from there
with the saved settings. On NumPy the result is the same, bit for bit, as if it
had never stopped.
"""

from functools import partial
from statistics import median
from typing import Any

from tinyres.demos.kit import Chart, Heading, Parts, Recipe, Record, Study, Training
from tinyres.demos.kit import cli, curves, finals, losses, note, number, options, percent
from tinyres.demos.shell import network_flags
from tinyres.demos.shell.saved_run import SavedRun
from tinyres.demos.shell.training import SCHEDULES

BLOCKS: Record = {"block": "residual", "order": "post-activation", "norm": "batch"}
USUAL: dict[str, Record] = {
    "resnet": {"depth": 20, "width": 16},
    "conv": {"depth": 8, "width": 16, **BLOCKS},
    "mlp": {"depth": 8, "width": 128, **BLOCKS},
    "transformer": {"depth": 6, "width": 32},
    "convnet": {},
    "resnet18": {},
}
DEFAULTS: Record = {"seed": 0, "dropout": 0.0} | Recipe(epochs=10)._asdict()


def add_arguments(parser: options.Parser) -> None:
    def add(name: str, about: str, **how: Any) -> None:
        """The default is None, so that a flag left out can be told from one that was given."""
        parser.add_argument(options.flag(name), help=f"{about} (default {DEFAULTS[name]})", **how)

    whole, real = options.integer, partial(add, type=options.non_negative, metavar="X")
    network_flags.add(parser, USUAL, least_depth=1)
    Study.add_arguments(parser, DEFAULTS["epochs"], "Adam, and here 0.001 for every optimizer")
    parser.set_defaults(epochs=None, data=None)
    real("dropout", "the share of a transformer's units dropped")
    real("momentum", "of SGD")
    real("weight_decay", "pulls the weights towards 0")
    add("batch_size", "samples in a step", type=whole(), metavar="N")
    add("schedule", "step divides the rate by 10 at 1/2 and 3/4 of the run", choices=SCHEDULES)
    add("warmup_steps", "over which the rate rises from 0", type=whole(0), metavar="N")
    real("clip", "the longest gradient allowed; 0 allows any")
    help = "save the run here at the start and after each epoch"
    parser.add_argument("--checkpoint", type=options.writable_path, metavar="FILE", help=help)
    help = "go on from the checkpoint; under a constant schedule, --epochs can extend the run"
    parser.add_argument("--resume", action="store_true", help=help)


def run(args: options.Flags) -> Record:
    typed = vars(args) | {"seed": args.typed_seed}
    given = {name: typed[name] for name in DEFAULTS if typed[name] is not None}
    given |= {name: given[name][0] for name in ("lr", "optimizer") if name in given}
    saved = SavedRun(args)
    nets = network_flags.chosen(args)
    settings = saved.settle(DEFAULTS, given, [net.settings() for net in nets.values()])
    if "momentum" in given and "sgd" not in (args.optimizer or [settings["optimizer"]]):
        raise ValueError("--momentum needs --optimizer sgd")
    if settings["dropout"] and all(net.arch != "transformer" for net in nets.values()):
        raise ValueError("only a transformer takes --dropout")

    recipe = Recipe(**{name: settings[name] for name in Recipe._fields})
    args.seed, args.epochs, args.lr = settings["seed"], recipe.epochs, args.lr or [recipe.lr]
    study, variants = Study(args), {}
    x, classes = study.data.x_train[: recipe.batch_size], study.data.classes
    for name, net in nets.items():
        if (net.arch, net.norm, recipe.batch_size) == ("mlp", "batch", 1):
            raise ValueError("BatchNorm needs batches of 2 or more: use --norm layer or none")
        more = {"dropout": settings["dropout"]} if net.arch == "transformer" else {}
        study.floats = max(study.floats, net.room(x.shape))
        make = partial(net.build, x, classes, **more)
        make()(x)  # one that cannot run is refused before another has trained
        variants[name if len(nets) > 1 else net.arch] = {"make": make}

    def watch(training: Training, run: Record) -> None:
        if saved.path:  # first, because printing fails if its reader has left
            saved.keep(training, run)
        if training.history:
            last = training.history[-1]
            loss, right = number(last["train_loss"]), last["test_accuracy"]
            note(f"epoch {len(training.history)}: loss {loss}, test accuracy {right:.1%}")

    study.train(lambda *_, make: make(), variants, recipe, "", watch if saved.is_one else None)
    return study.result | {"settings": settings, "checkpoint": saved.path and str(saved.path)}


def explain(result: Record) -> Parts:
    networks = result["networks"]
    best = min(networks, key=lambda network: median(finals(network)))
    name, epochs = "It" if len(networks) == 1 else f'"{best["name"]}"', best["recipe"]["epochs"]
    if all(run["diverged"] for run in best["runs"]):
        yield Heading("Training diverged: the loss overflowed, or grew out of all bounds.")
        yield "Try a lower --lr, or --clip 1. `tinyres flow` shows whether the start is to blame."
    else:
        right = percent(finals(best, "test_accuracy"))
        yield Heading(f"{name} gets {right} of the test images right after epoch {epochs}.")
    yield from losses(result)
    accuracy = curves(networks, lambda r: [100 * e["test_accuracy"] for e in r["epochs"]])
    yield Chart("", "epoch", "test accuracy, %", accuracy, log=0)
    sizes = " or ".join(dict.fromkeys(f"{net['runs'][0]['parameters']:,}" for net in networks))
    yield f"The model has {sizes} parameters. --json lists all of its settings."
    if result["checkpoint"]:
        done = networks[0]["runs"][0]["saved_epochs"]
        yield f"{result['checkpoint']} holds the run as it was after epoch {done}."


if __name__ == "__main__":
    cli.run_this_file()
