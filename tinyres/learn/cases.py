"""The second part's networks, drawn from a seed, and how each answer is judged.

No solution is stored: a judge measures or trains the network. It gets `lab`, an untouched copy of
clinic.py that runs on the student's engine, the student's function, and the seed's numbers.
"""

import math
import random
from collections.abc import Callable
from numbers import Real
from statistics import geometric_mean, mean
from types import SimpleNamespace
from typing import Any

from .trials import Mistake, described

Case = SimpleNamespace

EDITION = 2  # of the questions. A clinic.py that names none has the first, and keeps its numbers
TRIES = 3  # at training: a right answer is unlucky now and then, and a wrong one fails every time

KINDS: dict[str, Callable] = {  # a block of two layers, for diagnose_networks
    "small weights": lambda lab: lab.plain(2, 64, variance=1.2 / 64),
    "large weights": lambda lab: lab.plain(2, 64, variance=3.5 / 64),
    "Kaiming": lambda lab: lab.plain(2, 64),
    "sigmoid": lambda lab: lab.plain(2, 64, activation=lab.sigmoid),
    "BatchNorm": lambda lab: lab.plain(2, 64, activation=lambda x: lab.relu(lab.BatchNorm(64)(x))),
    "residual": lambda lab: lab.Residual(lab.plain(2, 64), scale=20**-0.5),
}


def case_of(seed: int, edition: int = EDITION) -> Case:
    """The numbers in the questions, by the names that clinic.py has for them, and the secrets."""
    draw = random.Random(seed)
    width, either_way = draw.choice([160, 200, 250]), [-1, 1]
    slope = draw.choice([*range(15, 50), *range(160, 200, 2)]) / 100  # far enough from a ReLU's 1
    case = Case(
        layers=draw.randint(10, 18),
        width=width,
        variance=round(2 / width * draw.uniform(2.6, 4) ** draw.choice(either_way), 4),
        blocks=draw.randint(3, 10),
        scale=draw.randint(2, 9) / 10,
        kinds=draw.sample(list(KINDS), 4),
        odd_layer=draw.randint(1, 12),
        odd_factor=draw.uniform(20, 500) ** draw.choice(either_way),
        slope=slope,
        leak=round(slope * draw.uniform(0.1, 0.3), 2),
        deep=2 * draw.randint(35, 50),
        narrow=draw.randint(24, 40),
        noise_seed=draw.getrandbits(32),
    )
    if edition > 1:  # in these ranges, each usual slip moves the answer further than is allowed
        case.blocks, case.scale = draw.randint(5, 10), draw.randint(4, 6) / 10
        case.slope = draw.choice([*range(30, 50), *range(160, 200, 2)]) / 100
        case.leak = round(case.slope * draw.uniform(0.4, 0.5), 2)
    return case


def number(value: Any) -> float:
    if not isinstance(value, Real) or math.isnan(value):
        raise Mistake(f"Your code returned {described(value)}, where a number is needed.")
    return float(value)


def near(guess: float, measured: float, factor: float) -> bool:
    return measured / factor <= guess <= measured * factor


def predict_gradient(lab: Any, answer: Callable, case: Case) -> None:
    def change() -> float:
        x, y = lab.both_passes([lab.plain(case.layers, case.width, case.variance)], case.width)
        return lab.rms(x.grad) / lab.rms(y.grad)

    guess, measured = number(answer()), geometric_mean(change() for draw in range(3))
    if near(guess, measured, 2):
        return
    if near(guess, measured**2, 4):
        raise Mistake(f"Your {guess:.3g} is about what happens to the mean square.")
    if near(guess, measured * 2 ** (case.layers / 2), 2):
        raise Mistake(f"Your {guess:.3g} is about what the weights alone would do.")
    raise Mistake(f"Your {guess:.3g} is too {'high' if guess > measured else 'low'}.")


def predict_cosine(lab: Any, answer: Callable, case: Case) -> None:
    def cosine() -> float:
        blocks = [lab.Residual(lab.plain(2, 256), scale=case.scale) for _ in range(case.blocks)]
        x = lab.Tensor(lab.generator.normal(size=(64, 256)))
        return lab.mean_cosine(lab.Sequential(*blocks)(x))

    guess, measured = number(answer()), mean(cosine() for draw in range(10))
    if abs(guess - measured) > 0.06:
        raise Mistake(f"Your {guess:.3g} is too {'high' if guess > measured else 'low'}.")


def diagnose_networks(lab: Any, answer: Callable, case: Case) -> None:
    print(f"{'after layer':15}", *(f"{layer:8}" for layer in range(0, 41, 10)))
    for letter, kind in zip("ABCD", case.kinds, strict=True):
        values = lab.both_passes([KINDS[kind](lab) for _ in range(20)], 64)[::5]
        print(f"{letter}  signal's RMS", *(f"{lab.rms(x.array):8.2g}" for x in values))
        print("   ∂x's RMS    ", *(f"{lab.rms(x.grad):8.2g}" for x in values))
        print("   cosine      ", *(f"{lab.mean_cosine(x):8.3f}" for x in values))
    guesses = answer()
    names = [each in [*KINDS] for each in guesses] if isinstance(guesses, list | tuple) else []
    if names != [True] * 4:
        raise Mistake(f"It must return a list of four of the names, and not {guesses!r:.80}.")
    for letter, guess, kind in zip("ABCD", guesses, case.kinds, strict=True):
        if guess != kind:
            raise Mistake(f'Network {letter} is not "{guess}".')


def diagnose_layer(lab: Any, answer: Callable, case: Case) -> None:
    model = lab.plain(12, 128)
    weights = [linear.weight for linear in model.layers[1::2]]
    weights[case.odd_layer - 1].array *= case.odd_factor
    lab.both_passes([model], 128)
    for layer, weight in enumerate(weights, start=1):
        print(f"layer {layer:2}   ∂W's RMS {lab.rms(weight.grad):.1e}")
    guess = answer()
    if not isinstance(guess, tuple | list) or len(guess) != 2:
        raise Mistake(f"Your code returned {described(guess)}, where (layer, k) is needed.")
    if number(guess[0]) != case.odd_layer:
        raise Mistake(f"Layer {guess[0]} has Kaiming's weights.")
    if not near(number(guess[1]), case.odd_factor, 3):
        raise Mistake(f"The layer is right, but k is not {guess[1]:.3g}.")


def repair_weights(lab: Any, answer: Callable, case: Case) -> None:
    def f(x: Any) -> Any:
        return case.slope * lab.relu(x) - case.leak * lab.relu(-x)

    def build() -> Any:
        body = lab.plain(10, 48, activation=f)
        for linear in body.layers[1::2]:
            answer(linear.weight)
        return body

    # Training forgives a factor of 2 on most seeds, so the size is measured by itself, to 0.5%.
    weights = [linear.weight.array for _ in range(4) for linear in build().layers[1::2]]
    factor = 48 * mean(lab.rms(each) ** 2 for each in weights) * (case.slope**2 + case.leak**2) / 2
    if not near(factor, 1, 1.05):
        raise Mistake(f"Each layer multiplies the mean square by {factor:#.3g}, where 1 is needed.")
    must_train(lab, build, 48, highest_cosine=math.inf)


def repair_depth(lab: Any, answer: Callable, case: Case) -> None:
    def build() -> Any:
        body, square = answer(), (case.narrow, case.narrow)
        if not isinstance(body, lab.Module):
            raise Mistake(f"Your code returned {described(body)}, where a Module is needed.")
        if [weight.shape for weight in body.parameters()].count(square) != case.deep:
            raise Mistake(f"The network must have {case.deep} weight matrices of shape {square}.")
        return body

    must_train(lab, build, case.narrow, highest_cosine=0.9)


def must_train(lab: Any, build: Callable, width: int, highest_cosine: float) -> None:
    for _ in range(TRIES):
        body = build()
        x, y = lab.both_passes([body], width)
        growth, cosine = lab.rms(x.grad) / lab.rms(y.grad), lab.mean_cosine(y)
        if cosine > highest_cosine:
            problem = "The network still collapses."
        elif (reached := lab.accuracy(body, width)) < 0.8:
            problem = f"The network trains only to {reached:.0%}."
        else:
            return
    verdict = "vanishes" if growth < 0.1 else "holds" if growth < 30 else "explodes"
    start = f"At the start, the gradient {verdict} (×{growth:.2g}) and the cosine is {cosine:.3f}."
    raise Mistake(f"{problem} {start}")
