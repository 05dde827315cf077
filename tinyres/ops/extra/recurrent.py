"""One step of each recurrent cell, and the loop over time.

A step gets the input's share, a = x·Wᵢᵀ + bᵢ, which needs no state and so is computed for all times
at once, and the state's share, b = h·Wₕᵀ + bₕ. Each holds the cell's gates side by side.
"""

from collections.abc import Callable, Sequence

from ...core.tensor import Tensor
from ..combine import cat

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


def scan(
    step: Callable[[Tensor, State], State],
    rows: Tensor,
    batch_sizes: Sequence[int],
    state: State,
    reverse: bool,
) -> tuple[Tensor, State]:
    """Every step's h, and the last state. `rows` holds one time after another, as h will.

    At time t only the first batch_sizes[t] sequences are running. The others keep their state.
    """
    inputs, outputs = _cut(rows, batch_sizes), []
    for x in reversed(inputs) if reverse else inputs:
        if len(x) == len(state[0]):
            state = new = step(x, state)
        else:
            new = step(x, tuple(part[: len(x)] for part in state))
            state = tuple(cat([a, b[len(x) :]]) for a, b in zip(new, state, strict=True))
        outputs.append(new[0])
    return cat(outputs[::-1] if reverse else outputs), state


def _cut(rows: Tensor, sizes: Sequence[int]) -> list[Tensor]:
    """rows.split(sizes), by halving. A piece's gradient is as large as what it was cut from, so
    cutting all T from the whole would cost T², and this costs T·log T."""
    if len(sizes) == 1:
        return [rows]
    first, second = sizes[: len(sizes) // 2], sizes[len(sizes) // 2 :]
    return _cut(rows[: sum(first)], first) + _cut(rows[sum(first) :], second)
