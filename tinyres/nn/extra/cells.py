"""One step of each recurrent cell, and the loop over time.

A step gets the input's share, a = x·Wᵢᵀ + bᵢ, which needs no state and so is computed for all times
at once, and the state's share, b = h·Wₕᵀ + bₕ. Each holds the cell's gates side by side.
"""

import itertools
from collections.abc import Callable, Sequence
from typing import Any

from ...autograd import Function
from ...autograd.functional import vjp
from ...core import Tensor, constant, is_grad_enabled
from ...kernels import lstm
from ...ops.combine import cat
from ...ops.linear import linear
from ...ops.operands import check_match

State = tuple[Tensor, ...]  # (h,), or an LSTM's (h, c)


def tanh_step(a: Tensor, b: Tensor, h: Tensor) -> State:
    """The gradient meets Wₕ and tanh′ again at every step back, so it vanishes or explodes."""
    return ((a + b).tanh(),)


def relu_step(a: Tensor, b: Tensor, h: Tensor) -> State:
    return ((a + b).relu(),)


def gru_step(a: Tensor, b: Tensor, h: Tensor) -> State:
    """h ← keep·h + (1 - keep)·new"""
    (a_reset, a_keep, a_new), (b_reset, b_keep, b_new) = a.chunk(3, -1), b.chunk(3, -1)
    reset, keep = (a_reset + b_reset).sigmoid(), (a_keep + b_keep).sigmoid()
    new = (a_new + reset * b_new).tanh()
    return (keep * h + (1 - keep) * new,)


def lstm_step(a: Tensor, b: Tensor, h: Tensor, c: Tensor) -> State:
    """c ← keep·c + write·new is a skip connection through time."""
    write, keep, new, read = (a + b).chunk(4, -1)
    c = keep.sigmoid() * c + write.sigmoid() * new.tanh()
    return read.sigmoid() * c.tanh(), c


def over_time(step: Callable[..., State], a: Tensor, *state: Tensor) -> State:
    """From the input's share (T, N, …): every step's h, (T, N, H), and then the last state."""
    outputs = []
    for now in _cut(a.flatten(0, 1), [a.shape[1]] * len(a)):
        state = step(now, *state)
        outputs.append(state[0])
    return cat(outputs).unflatten(0, a.shape[:2]), *state


class WholeLSTM(Function):
    """over_time(lstm_step) as one op, for speed. The state's bias is a part of `a`."""

    @staticmethod
    def forward(ctx: Any, a: Tensor, weight: Tensor, h: Tensor, c: Tensor) -> State:
        check_match("LSTM", h, weight)
        ctx.save_for_backward(a, weight, h, c)
        ctx.gates, hs, ctx.cs = lstm.forward(a.array, weight.array, h.array, c.array)
        ctx.hs = hs.swapaxes(1, 2).copy()
        return tuple(constant(x.copy()) for x in (ctx.hs[1:], ctx.hs[-1], ctx.cs[-1].T))

    @staticmethod
    def backward(ctx: Any, of_outputs: Tensor, of_h: Tensor, of_c: Tensor) -> State:
        def step_by_step(a: Tensor, weight: Tensor, *state: Tensor) -> State:
            return over_time(lambda a, h, c: lstm_step(a, linear(h, weight), h, c), a, *state)

        if is_grad_enabled():  # this gradient is to be differentiated, so it needs a graph
            return vjp(step_by_step, ctx.saved_tensors, (of_outputs, of_h, of_c), True)[1]
        of_outputs.array[-1] += of_h.array  # the last h is the last output
        weight = ctx.saved_tensors[1].array
        of_a, *of_state = lstm.backward(weight, ctx.gates, ctx.cs, of_outputs.array, of_c.array)
        of_weight = of_a.reshape(-1, len(weight)).T @ ctx.hs[:-1].reshape(-1, weight.shape[1])
        return tuple(map(constant, (of_a, of_weight, *of_state)))


def scan(
    run: Callable[..., State], rows: Tensor, batch_sizes: list[int], state: State, order: int
) -> tuple[Tensor, State]:
    """Every step's h, and the last state. `rows` holds one time after another, as h will.

    At time t only the first batch_sizes[t] sequences are running. The others keep their state.
    `run` is over_time, for each stretch in which none starts or ends. An order of -1 is backwards.
    """
    shapes = [(len(list(times)), size) for size, times in itertools.groupby(batch_sizes)]
    pieces, outputs = _cut(rows, [steps * size for steps, size in shapes]), []
    for a, (steps, size) in list(zip(pieces, shapes, strict=True))[::order]:
        a = a.unflatten(0, (steps, size))
        is_all = size == len(state[0])
        output, *new = run(a if order > 0 else a[::-1], *(x if is_all else x[:size] for x in state))
        outputs.append((output if order > 0 else output[::-1]).flatten(0, 1))
        pairs = zip(new, state, strict=True)
        state = tuple(now if is_all else cat([now, old[size:]]) for now, old in pairs)
    return cat(outputs[::order]), state


def _cut(rows: Tensor, sizes: Sequence[int]) -> list[Tensor]:
    """rows.split(sizes), by halving. A piece's gradient is as large as what it was cut from, so
    cutting all T from the whole would cost T², and this costs T·log T."""
    if len(sizes) == 1:
        return [rows]
    first, second = sizes[: len(sizes) // 2], sizes[len(sizes) // 2 :]
    return _cut(rows[: sum(first)], first) + _cut(rows[sum(first) :], second)
