"""Why will this network not train, and what fixes it?

Alone, it walks through sick networks: what `diagnose` finds in each before
training, the fix, and the loss with and without it. Give it a file, and it
examines yours, with tinyres standing in for torch. Your folder stays as it
was.

    tinyres doctor train.py -- --their-flag 3   watch a script as it trains
    tinyres doctor work.ipynb                   or a notebook
    tinyres doctor FILE.py:FUNCTION             it returns a model, alone or in
                                                (model, x, y, loss, optimizer)
"""

import math
import re
from dataclasses import asdict
from functools import partial
from typing import Any

from tinyres import diagnostics, manual_seed, models
from tinyres.demos.kit import Chart, Data, Heading, Parts, Recipe, Record, Table, Training
from tinyres.demos.kit import cli, load, options, parallel, progress_bar
from tinyres.demos.shell import own_model
from tinyres.nn import init

# Each case below spoils one thing of this. The inputs are multiplied by "times".
SOUND: dict[str, Any] = {"depth": 6, "width": 64, "bias": 0, "times": 1, "lr": 0.01}
CURED = 0.5  # a fix counts if it cuts the loss to this share, and to this share of a guess's


def attempt(data: Data, epochs: int, seed: int, **settings: Any) -> Record:
    """Build a network, ask the doctor, and only then train it."""
    manual_seed(seed)
    layers = SOUND | settings
    lr, times, bias = map(layers.pop, ("lr", "times", "bias"))
    data = data._replace(x_train=times * data.x_train)
    model = models.MLP(math.prod(data.shape), data.classes, **layers)
    for vector in (p for name, p in model.named_parameters() if name.endswith("bias")):
        init.constant_(vector, bias)
    training = Training(model, data, Recipe(epochs, "sgd", lr))
    found = diagnostics.diagnose(model, data.x_train, data.y_train, training.optimizer)
    while not training.finished:
        training.epoch()
    losses = [epoch["train_loss"] for epoch in training.history]
    losses[-1] = math.inf if training.diverged else losses[-1]
    return asdict(found) | {"losses": losses, "loss": losses[-1], "diverged": training.diverged}


def treat(code: str, data: Data, epochs: int, seed: int) -> Record:
    """Did the doctor name the planted fault first, and did the fix cure the network?"""
    (title, sick), (fix, cure) = CASES[code]
    before = attempt(data, epochs, seed, **sick)
    first = next(iter(before["findings"]), {"code": "", "fix": ""})
    if "lr" in cure and (rate := re.match(r"Use (lr=(\S+))\.", first["fix"])):  # the doctor's own
        fix, cure = rate[1], {"lr": float(rate[2])}
    after = attempt(data, epochs, seed, **sick | cure)
    cured = after["loss"] < CURED * min(before["loss"], math.log(data.classes))
    case = {"planted": code, "network": title, "fix": fix, "before": before, "after": after}
    return case | {"found": first["code"] == code, "cured": cured}


KAIMING = "Kaiming's initializer", {"init": init.kaiming_normal_, "bias": 0}
XAVIER = "Xavier's initializer", {"init": init.xavier_normal_}
RELU = "ReLU", {"activation": "relu"}
SMALL, EQUAL = partial(init.normal_, std=0.01), partial(init.constant_, val=0.01)
SIGMOIDS = {"activation": "sigmoid", "depth": 12} | XAVIER[1]
LARGE_TANH = {"activation": "tanh", "depth": 12, "init": init.normal_}
BLOCKS = {"depth": 22, "residual": True, "norm": "layer", "activation": "sigmoid"}
CASES: dict[str, list[tuple[str, dict[str, Any]]]] = {  # the sick network, and then its fix
    "unscaled-input": [
        ("The inputs are 255 times too large", {"times": 255}),
        ("standardized inputs", {"times": 1}),
    ],
    "symmetric-weights": [("Every weight starts at 0.01", {"init": EQUAL}), KAIMING],
    "init-mismatch": [("12 layers have small weights", {"depth": 12, "init": SMALL}), KAIMING],
    "vanishing-gradients": [("12 layers use sigmoids", SIGMOIDS), RELU],
    "exploding-gradients": [
        ("50 layers have BatchNorm and no skips", {"depth": 50, "norm": "batch"}),
        ("skip connections", {"residual": True, "scale": 0.2}),
    ],
    "saturated-units": [("12 tanh layers have large weights", LARGE_TANH), XAVIER],
    "dead-units": [("Every bias starts at -3", {"bias": -3}), ("Kaiming, biases of 0", KAIMING[1])],
    "branch-too-strong": [
        ("25 residual blocks have no norm", {"depth": 52, "residual": True}),
        ("smaller branches", {"scale": 0.2}),
    ],
    "blocked-skip": [
        ("10 residual blocks each end in a sigmoid", BLOCKS | {"order": "post-activation"}),
        ("the sigmoids inside f", {"order": "pre-activation"}),
    ],
    "learning-rate-too-high": [("The learning rate is 3", {"lr": 3.0}), ("lr=0.03", {"lr": 0.03})],
    "learning-rate-too-low": [("The learning rate is 1e-6", {"lr": 1e-6}), ("lr=0.1", {"lr": 0.1})],
}


def examine(args: options.Flags, data: Data) -> Record:
    """Watch a person's file as it trains, and then look at the model as it started."""
    source, done = own_model.OF_SCRIPT, [0.0]
    with own_model.program_of(args.target, data, args.their_flags) as program:
        if own_model.is_script(args.target):
            run = own_model.watched(program, args.steps or own_model.STEPS)
        else:
            own = own_model.built(program, args.target, data)
            run, source = own_model.trained(own, args.steps or FUNCTION_STEPS), own.data
        run.notes += program.notes
        with progress_bar("examining", lambda: done[-1]):
            found = run.report(lambda now: done.append(now.done / now.total))
        if not (run.losses or own_model.is_script(args.target)):  # its loss has no gradient
            found = diagnostics.diagnose(own.model, own.x, own.y, own.optimizer, own.loss)
    about = {"model": args.target, "data": source, "stood_in": program.stood_in}
    return about | asdict(found) | {"losses": run.losses}


def told(finding: Record) -> str:
    return f"{finding['cause']} {finding['evidence']}\nFix: {finding['fix']}"


def explain_theirs(result: Record) -> Parts:
    for finding in result["findings"]:
        yield from (Heading(diagnostics.Finding(**finding).title), told(finding))
    if not result["findings"]:
        yield Heading("No fault found.")
    stood_in = " It imports torch, and tinyres stood in for that." * result["stood_in"]
    yield f"\n{result['model']} ran on {result['data']}.{stood_in} {' '.join(result['notes'])}"
    curve = dict(enumerate(result["losses"], 1))
    yield Chart("The run that was watched", "step", "training loss", {"loss": [curve]})


def explain_cases(result: Record) -> Parts:
    cases, guess, rows = result["cases"], result["guess"], []
    found, cured = (sum(case[key] for case in cases) for key in ("found", "cured"))
    yield Heading(f"The doctor found {found} of {len(cases)} faults, and the fix cured {cured}.")
    yield "Each network below has one fault. The doctor examines it before it is trained."
    for case in cases:
        yield Heading(f"{case['network']} ({case['planted']}).")
        yield told(first[0]) if (first := case["before"]["findings"]) else "No fault found."
        ends = {"sick": case["before"], "fixed": case["after"]}
        sick, fixed = ("diverged" if end["diverged"] else end["loss"] for end in ends.values())
        rows.append([case["planted"], sick, case["fix"], fixed])
        curves = {name: [dict(enumerate(end["losses"], 1))] for name, end in ends.items()}
        title = case["network"] + ": it diverges" * case["before"]["diverged"]
        yield Chart(title, "epoch", "training loss", curves, levels={"guessing": guess})
    title = f"Training loss in epoch {result['epochs']}, where guessing gives {guess:.2f}"
    yield Table(title, ["fault", "sick", "fixed with", "fixed"], rows, "lrlr")
    yield "\nTo examine your own script: tinyres doctor train.py"


def explain(result: Record) -> Parts:
    return explain_cases(result) if "cases" in result else explain_theirs(result)


# The command line

FUNCTION_STEPS = 40  # of the loop that trains a function's model
MOST_SAMPLES = 1500  # of a larger data set, the walk-through trains on this many


def add_arguments(parser: options.Parser) -> None:
    add = parser.add_argument
    add("target", nargs="?", metavar="FILE[:FUNCTION]", help="your script, notebook or model")
    help = f"updates to watch (default {own_model.STEPS}; of a function, {FUNCTION_STEPS})"
    add("--steps", type=options.integer(), metavar="N", help=help)
    help = f"which to walk through (default all): {', '.join(CASES)}"
    add("--cases", nargs="+", choices=CASES, default=list(CASES), metavar="CODE", help=help)
    options.add_count(parser, "--epochs", 8, "of training in the walk-through")
    options.add_data(parser)


def run(args: options.Flags) -> Record:
    data = load(args.data, args.device)
    if args.target is not None:
        return examine(args, data)
    x, y = diagnostics.sample_batch(data.x_train, data.y_train, MOST_SAMPLES)
    data = Data(data.name, x, y, x[:2], y[:2], data.classes)  # only the training loss is reported
    codes = dict.fromkeys(args.cases)
    jobs = [partial(treat, code, data, args.epochs, args.seed) for code in codes]
    about = {"data": data.name, "epochs": args.epochs, "guess": math.log(data.classes)}
    return about | {"cases": parallel.run(jobs, "examining and training")}


if __name__ == "__main__":
    cli.run_this_file()
