"""The initializers' `generator=`, kept out of the way of their formulas."""

import functools
from typing import Any

from ...core.axes import Function
from ...core.random import fork_rng, get_rng_state, set_rng_state


def taking_a_generator(initializer: Function) -> Function:
    """The shared generator borrows the given one's state for the call."""

    @functools.wraps(initializer, assigned=("__name__", "__qualname__", "__doc__"))
    def wrapped(*args: Any, generator: Any = None, **options: Any) -> Any:
        if generator is None:
            return initializer(*args, **options)
        with fork_rng():
            set_rng_state(generator.numpy.bit_generator.state)
            filled = initializer(*args, **options)
            generator.numpy.bit_generator.state = get_rng_state()
        return filled

    wrapped.__module__ = "tinyres.nn.init"  # where pickle will find it
    return wrapped  # type: ignore[return-value]
