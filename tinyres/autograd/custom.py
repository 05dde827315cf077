"""`record` for an op of your own: the engine's, with a message for each usual mistake."""

from types import SimpleNamespace
from typing import Any

import numpy as np

from ..core import Array, Op, Rule, Tensor, backend, graph


def record(
    op: str,
    value: Array,
    *inputs: tuple[Tensor, Rule],
    needs_output: bool = False,
    is_view: bool = False,
) -> Tensor:
    """Wrap an op's value in a Tensor, and note how its gradient gets back to each input.

    Each rule is called as rule(grad), or with `needs_output` as rule(grad, output). `is_view` says
    that the value shares the first input's memory.

    >>> def cube(x):
    ...     return record("cube", x.array**3, (x, lambda grad: grad * 3 * x * x))
    >>> cube(Tensor([2.0], requires_grad=True))
    tensor([8.], op='cube')
    """
    if not isinstance(op, str) or not inputs:
        raise TypeError("record takes a name first, and inputs: record('cube', value, (x, rule))")
    if not (backend.is_array(value) or isinstance(value, np.generic)):
        raise TypeError(
            f"the value of '{op}' must be an array, not {type(value).__name__}: compute it from "
            "x.array. An op that is composed of Tensor ops needs no record at all"
        )
    pairs = [_checked(op, number, pair, needs_output) for number, pair in enumerate(inputs)]
    facts = Op(op, reads="output" if needs_output else "")
    facts.places_read = range(len(pairs))  # whatever it is called, it may read any input
    if not is_view:  # a rule may hold the array itself, so a later write must not reach that
        value = value.copy()
    return graph.record(SimpleNamespace(op=facts), value, *pairs, is_view=is_view)


def _checked(op: str, number: int, pair: Any, needs_output: bool) -> tuple[Tensor, Rule | None]:
    if not (isinstance(pair, tuple | list) and len(pair) == 2 and isinstance(pair[0], Tensor)):
        raise TypeError(
            f"input {number} of '{op}' must be a pair, such as (x, lambda grad: 2 * grad), "
            "where x is the Tensor itself and not x.array"
        )
    x, rule = pair
    if rule is None:
        return x, None
    shape, name = x.shape, f"the rule for input {number} of '{op}'"
    if not callable(rule):
        raise TypeError(f"{name} must be a function, such as lambda grad: 2 * grad")

    def checked_rule(*args: Tensor) -> Tensor:
        try:
            share = rule(*args)
        except TypeError as error:
            if error.__traceback__ and error.__traceback__.tb_next:  # raised inside the rule
                raise
            wanted = "(grad, output), as needs_output=True" if needs_output else "(grad) alone"
            hint = "" if needs_output else ": for (grad, output), pass needs_output=True"
            raise TypeError(f"{name} must take {wanted}{hint}") from error
        if not isinstance(share, Tensor):
            raise TypeError(
                f"{name} returned {type(share).__name__}, not a Tensor: write it in Tensor ops, "
                "on grad itself and not on grad.array"
            )
        sizes = zip(reversed(shape), reversed(share.shape), strict=False)
        if share.ndim < len(shape) or any(own not in (1, got) for own, got in sizes):
            raise ValueError(f"{name} returned shape {share.shape}, but that input has {shape}")
        return share

    return x, checked_rule
