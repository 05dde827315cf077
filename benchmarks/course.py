"""How fast and how fair is the course's grader? python -m benchmarks.course [SEED ...]

Without seeds, it times the grading of a blank, a half-done and a finished folder. With seeds, it
counts how often right answers and usual slips pass the questions that are judged by measuring.
"""

import argparse
import shutil
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

from tests.textbook.test_learn import fill, solutions, solve_first_part
from tinyres.learn import cases, clinic, grade, hand_out
from tinyres.learn.clinic import BatchNorm, LayerNorm, Residual, Sequential, plain
from tinyres.learn.trials import Mistake


def timings() -> None:
    folder = Path(tempfile.mkdtemp(), "course")

    def timed(name: str) -> None:
        start = time.perf_counter()
        passed = sum(each["passed"] for each in grade(folder))
        print(f"{name:12}{passed:3} pass {time.perf_counter() - start:5.1f} s")

    hand_out(folder)
    timed("blank")
    solve_first_part(folder)
    timed("first part")
    for name, code in solutions(0).items():
        fill(folder, name, code)
    timed("finished")
    shutil.rmtree(folder.parent)


def answers(case: cases.Case) -> dict[tuple[str, Callable], Callable]:
    a, b, width, blocks = case.slope, case.leak, case.narrow, case.deep // 2

    def cosine(relus: int, weight: float) -> float:
        skip = 0.0
        for _ in range(case.blocks):
            branch = skip
            for _ in range(relus):
                branch = clinic.cosine_after_relu(branch)
            skip = (skip + weight * branch) / (1 + weight)
        return skip

    def weights(kept: float) -> Callable:
        return partial(clinic.draw_normal_, variance=1 / (48 * kept))

    def stack(block: Callable) -> Callable:
        return lambda: Sequential(*(block() for _ in range(blocks)))

    def normed() -> Sequential:
        return Sequential(BatchNorm(width), plain(1, width), BatchNorm(width), plain(1, width))

    factor, depth = case.width * case.variance, cases.repair_depth
    return {
        ("right", cases.predict_gradient): lambda: (factor / 2) ** (case.layers / 2),
        ("slip: no ReLU", cases.predict_gradient): lambda: factor ** (case.layers / 2),
        ("right", cases.predict_cosine): partial(cosine, 2, case.scale**2),
        ("slip: one ReLU", cases.predict_cosine): partial(cosine, 1, case.scale**2),
        ("slip: no square", cases.predict_cosine): partial(cosine, 2, case.scale),
        ("right", cases.repair_weights): weights((a * a + b * b) / 2),
        ("slip: no 2", cases.repair_weights): weights(a * a + b * b),
        ("slip: no leak", cases.repair_weights): weights(a * a / 2),
        ("right: scale", depth): stack(lambda: Residual(plain(2, width), scale=blocks**-0.5)),
        ("right: BatchNorm", depth): stack(lambda: Residual(normed())),
        ("right: LayerNorm", depth): stack(
            lambda: Residual(Sequential(LayerNorm(width), plain(2, width)))
        ),
        ("slip: no scale", depth): stack(lambda: Residual(plain(2, width))),
    }


def fairness(seeds: list[int]) -> None:
    passes: Counter = Counter()
    for case in map(cases.case_of, seeds):
        for (name, judge), answer in answers(case).items():
            clinic.generator.bit_generator.state = np.random.PCG64(case.noise_seed).state
            try:
                judge(clinic, answer, case)
                passes[judge.__name__, name] += 1
            except Mistake:
                passes[judge.__name__, name] += 0
    for (question, name), count in passes.items():
        print(f"{question:18}{name:18}{count:3} of {len(seeds)} pass")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("seeds", type=int, nargs="*")
    with np.errstate(all="ignore"):
        fairness(seeds) if (seeds := parser.parse_args().seeds) else timings()
