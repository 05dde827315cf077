"""The one source of randomness.

It lives on the host, so one seed gives one network, one data order and one set of dropout masks on
NumPy and on CuPy, and a checkpoint has one state to save. The numbers are not PyTorch's.
"""

import functools
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np


class Generator:
    """A stream of random numbers of its own, for the functions that take `generator=`."""

    def __init__(self, device: str = "cpu") -> None:
        self.manual_seed(0)

    def manual_seed(self, seed: int) -> "Generator":
        self.numpy = np.random.default_rng(int(seed) % 2**64)
        return self


def generator(own: Generator | None = None) -> "np.random.Generator":
    return _shared() if own is None else own.numpy


@functools.cache  # made on first use: importing numpy.random takes a while
def _shared() -> "np.random.Generator":
    return np.random.default_rng()


def manual_seed(seed: int) -> None:
    """Make everything random that follows repeatable."""
    set_rng_state(np.random.PCG64(int(seed) % 2**64).state)


def get_rng_state() -> Any:
    """The generator's state, as a dict that JSON can hold."""
    return generator().bit_generator.state


def set_rng_state(state: Any) -> None:
    generator().bit_generator.state = state


@contextmanager
def fork_rng() -> Iterator[None]:
    """Whatever is drawn inside this block, the numbers after it are as if it had not run."""
    state = get_rng_state()
    try:
        yield
    finally:
        set_rng_state(state)
