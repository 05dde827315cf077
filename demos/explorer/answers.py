"""`answer`: every number on the page, in both editions. It needs nothing but NumPy.

A question is a query string, such as "depth=20&init=xavier&steps=10". Seeds make its answer the
same whatever was asked before, which is why a link can restore a network in mid-training.
"""

import json
import sys
from contextlib import suppress
from functools import lru_cache
from typing import Any
from urllib.parse import parse_qsl

import numpy as np

from ..shell import networks
from ..shell.network_flags import as_flags, fewest_settings
from .run import Run, build

WIDEST = 128 if sys.platform == "emscripten" else 256  # in a browser, NumPy has no BLAS
CHOICES: dict[str, list[Any]] = {  # what each control offers: words first, then rising numbers
    "depth": [*range(3, 101)],
    "width": [*range(4, WIDEST + 1)],
    "activation": [*networks.ACTIVATIONS],
    "init": [*networks.INITS],
    "gain": [n / 100 for n in range(301)],
    "norm": [*networks.NORMS],
    "block": ["plain", "residual"],
    "order": [*networks.ORDERS],
    "branch_scale": ["auto", *(n / 100 for n in range(201))],
    "seed": [*range(100)],
    "lr": [float(f"{n}e{power}") for power in range(-5, 1) for n in (1, 2, 3, 5)],
    "steps": [*range(1001)],
    "histograms": [0, 1],
}
SIZE = {"depth": 30, "width": 64}
USUAL: dict[str, Any] = {"seed": 0, "lr": 0.01, "steps": 0, "histograms": 0}

_run_of = lru_cache(maxsize=6)(Run)  # so that step 110 goes on from step 100


def answer(question: str, device: str = "cpu") -> str:
    """As JSON. The question "choices" gets the values that the controls offer."""
    if question == "choices":
        formulas = {name: networks.formula(name) for name in networks.INITS}
        return json.dumps(CHOICES | {"formulas": formulas})
    asked, found = dict(USUAL), {}
    for name, text in parse_qsl(question, keep_blank_values=True):
        try:
            asked[name] = _read(name, text)
        except ValueError as error:  # the page says so, and shows the other settings
            found["error"] = str(error)
    try:
        with np.errstate(all="ignore"):  # here an overflow is a result
            found |= _numbers(asked, device)
    except Exception as error:  # whatever it is, the page says so and goes on
        found["error"] = f"the network could not be measured ({error})"
    # JSON has no inf and no NaN. They become null.
    return json.dumps(json.loads(json.dumps(found), parse_constant=lambda _: None))


def _numbers(asked: dict[str, Any], device: str) -> dict[str, Any]:
    seed, lr, steps, wants_histograms = (asked.pop(name) for name in USUAL)

    def network_with(names: list[str]) -> networks.Network:
        return networks.describe(SIZE, **{name: asked[name] for name in names})

    # Some settings clash, as a branch scale does with plain blocks. Then the later one wins.
    kept = list(asked)
    try:
        run = _run_of(network_with(kept), seed, lr, device)
    except ValueError:
        kept = []
        for name in reversed(asked):
            with suppress(ValueError):
                build(network_with([name, *kept]), seed, device)
                kept.append(name)
        run = _run_of(network_with(kept), seed, lr, device)
    run.go_to(steps)

    settings = run.network.settings()
    training = {"steps": len(run.training.losses), "lr": lr} if steps else {}
    flags = fewest_settings(run.network) | ({"seed": seed} if seed else {}) | training
    return run.as_dict(wants_histograms) | {
        "settings": settings | {"seed": seed, "lr": lr, "alpha": run.network.alpha},
        "overruled": [name for name in asked if name not in kept and asked[name] != settings[name]],
        "command": f"tinyres flow {as_flags(flags)}",
    }


def _read(name: str, text: str) -> Any:
    """One of a control's words, or any number within its range."""
    if name not in CHOICES:
        raise ValueError(f"there is no setting {name!r}")
    words = [value for value in CHOICES[name] if isinstance(value, str)]
    numbers = CHOICES[name][len(words) :]
    with suppress(ValueError):
        if numbers and numbers[0] <= (number := type(numbers[0])(text)) <= numbers[-1]:
            return number
    if text in words:
        return text
    allowed = words + ([f"{numbers[0]:g} to {numbers[-1]:g}"] if numbers else [])
    raise ValueError(f"{name} cannot be {text!r}: it takes {', '.join(allowed)}")
