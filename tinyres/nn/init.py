"""The initializers' public names. Read them in initializers.py and model_initializers.py."""

# ruff: noqa: F403, F405 (its imports are the public names)
import functools
from typing import Any

from ..core.random import fork_rng, get_rng_state, set_rng_state
from .initializers import *
from .model_initializers import deepnorm_, fixup_, gpt2_, lsuv_, rezero_, zero_gamma_  # noqa: F401

# An initializer's name ends in _, as that of anything that works in place.
__all__ = [name for name in dir() if name.endswith("_") and not name.startswith("_")]
__all__ += ["calculate_gain", "fans"]


def _taking_a_generator(initializer: Any) -> Any:
    """`generator=`, kept out of the formulas' way. The shared one borrows its state for a call."""

    @functools.wraps(initializer, assigned=("__name__", "__qualname__", "__doc__"))
    def wrapped(*args: Any, generator: Any = None, **options: Any) -> Any:
        if generator is None:
            return initializer(*args, **options)
        with fork_rng():
            set_rng_state(generator.numpy.bit_generator.state)
            filled = initializer(*args, **options)
            generator.numpy.bit_generator.state = get_rng_state()
        return filled

    return wrapped


_RANDOM: list[Any] = [normal_, uniform_, trunc_normal_, orthogonal_, sparse_]
_RANDOM += [xavier_normal_, xavier_uniform_, kaiming_normal_, kaiming_uniform_]
globals().update({each.__name__: _taking_a_generator(each) for each in _RANDOM})
