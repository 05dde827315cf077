"""How often is the doctor right? python -m benchmarks.doctor [SET ...]

held-out    patients on which no check was tuned, each with a cured twin
watched     the same, trained by the short loop of `tinyres doctor FILE.py:FUNCTION`
tuned       the other patients
sound       networks that look like some fault, and have none
loops       whole training loops under `watch`, sick, cured and sound
generated   networks of many depths, some with a planted fault. Training is their judge: one is
            sick if 300 steps do not bring its loss below half that of a guess
"""

import argparse
import math
import statistics
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

import tinyres
from tests import patients
from tests.patients import generated, loops
from tests.patients.kit import Setup
from tinyres import Tensor
from tinyres.demos.doctor import FUNCTION_STEPS
from tinyres.demos.shell import own_model
from tinyres.diagnostics import diagnose
from tinyres.nn import functional as F

SETS = ["held-out", "watched", "tuned", "sound", "loops", "generated"]
STEPS, BATCH, LAST = 300, 64, 20
ROUNDS = 4  # of each family of generated networks

Verdict = tuple[str, str | None, list[str]]  # a name, the code to come first, and those found


def examined(build: Callable[[], Setup], seed: int, is_watched: bool = False) -> list[str]:
    tinyres.manual_seed(seed)
    setup = build()
    if is_watched:
        run = own_model.trained(own_model.OwnModel(*setup, program=None, data=""), FUNCTION_STEPS)
    report = run.report() if is_watched and run.losses else setup.examine()  # as the demo does
    return [finding.code for finding in report.findings]


def final_loss(patient: generated.Patient, x: Tensor, y: Tensor) -> float:
    optimizer, losses = patient.optimizer(), []
    for _ in range(STEPS):
        rows = tinyres.randperm(len(x))[:BATCH]
        loss = F.cross_entropy(patient.model(x[rows]), y[rows])
        losses.append(loss.item())
        if not math.isfinite(losses[-1]):
            return math.inf
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    return statistics.fmean(losses[-LAST:])


def generated_verdicts(seed: int) -> Iterator[Verdict]:
    """A planted fault that training gets over is neither a sick case nor a sound one."""
    count = ROUNDS * len(generated.ROUND)
    for number in range(20_000 + seed * count, 20_000 + (seed + 1) * count):
        planted, patient, x, y = generated.generate(number)
        found = [f.code for f in diagnose(patient.model, x, y, patient.optimizer()).findings]
        with np.errstate(all="ignore"):
            trains = final_loss(patient, x, y) < math.log(10) / 2
        if trains == (planted is None):
            yield f"{number}, {patient.about}", planted, found


def verdicts(kind: str, seed: int) -> Iterator[Verdict]:
    if kind == "generated":
        yield from generated_verdicts(seed)
    elif kind == "sound":
        yield from ((name, None, examined(build, seed)) for name, build in patients.SOUND.items())
    elif kind == "loops":
        for name, (loop, code) in loops.SICK.items():
            yield name, code, loops.codes(loop, True, seed)
            yield name, None, loops.codes(loop, False, seed)
        for name, loop in loops.SOUND.items():
            yield name, None, loops.codes(loop, False, seed)
    else:
        for name, (code, build, held_out) in patients.PATIENTS.items():
            if held_out == (kind != "tuned"):
                yield name, code, examined(partial(build, True), seed, kind == "watched")
                yield name, None, examined(partial(build, False), seed, kind == "watched")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("sets", nargs="*", metavar="SET", default=SETS, help="by default all")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    if unknown := set(args.sets) - set(SETS):
        parser.error(f"no set {unknown.pop()!r}: choose from {', '.join(SETS)}")
    for kind in args.sets:
        sick: list[bool] = []
        sound: list[bool] = []
        for name, code, found in verdicts(kind, args.seed):
            is_right = found[:1] == [code] if code else not found
            (sick if code else sound).append(is_right)
            if not is_right:
                print(f"  {name}: expected {code}, found {found}", flush=True)
        named = f"the cause came first in {sum(sick)} of {len(sick)} sick cases"
        print(f"{kind}: {named}, and {sum(sound)} of {len(sound)} sound ones got no finding")


if __name__ == "__main__":
    main()
