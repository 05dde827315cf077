"""Running an optimizer's formula over all parameters. A GPU needs that done for many at once.

The formulas treat every number alike and alone. So they can run once, on all parameters laid end
to end: a dozen launches for a whole network, where there would be a dozen for each layer.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .arrays import Array, is_on_gpu, module_of
from .gpu.launch import kernel

State = dict[str, Any]  # what is remembered about one parameter: numbers, and Tensors of its shape
Job = tuple[Array, Array, State]  # a weight, its gradient and its state

_LARGEST = 2**18  # numbers. A larger parameter keeps the GPU busy alone, and is not worth copying


def update_all(update: Callable[..., None], jobs: list[Job]) -> None:
    """update(weight, grad, state) for each job."""
    users = Counter(w.data.mem for w, _, _ in jobs if is_on_gpu(w))
    batches = defaultdict(list)
    for weight, grad, state in jobs:
        if users and is_on_gpu(weight) and weight.size <= _LARGEST and users[weight.data.mem] == 1:
            # They must share their dtypes, their step count, and which averages they have.
            outline = tuple((k, str(getattr(v, "dtype", v))) for k, v in state.items())
            batches[weight.dtype, grad.dtype, outline].append((weight, grad, state))
        else:
            update(weight, grad, state)
    for batch in batches.values():
        _update_as_one(update, *zip(*batch, strict=True))


def _update_as_one(update: Callable[..., None], weights: Any, grads: Any, states: Any) -> None:
    joint = dict(states[0])
    for name, value in joint.items():
        if hasattr(value, "array"):
            joint[name] = value._of(_end_to_end([state[name].array for state in states]))
    weight = _end_to_end(weights)

    update(weight, _end_to_end(grads), joint)

    _hand_back(weight, weights)
    for name, value in joint.items():
        for each, state in zip(weights, states, strict=True):
            if not hasattr(value, "array"):
                state[name] = value
            elif name not in state:
                state[name] = value._of(module_of(each).empty(each.shape, value.dtype))
        if hasattr(value, "array"):
            _hand_back(value.array, [state[name].array for state in states])


def _end_to_end(parts: Sequence[Array]) -> Array:
    """One vector with all numbers of the parts, which have one dtype."""
    return module_of(parts[0]).concatenate([part.ravel() for part in parts])


# CuPy has no reverse of `concatenate`. The table has each part's start in the vector, and its
# address. Number i belongs to the last part that starts at or before i: a binary search finds it.
_HAND_BACK = """
int part = 0, beyond = table.shape()[0];
while (beyond - part > 1) {
    const int middle = (part + beyond) / 2;
    if (table[2 * middle] <= i) part = middle; else beyond = middle;
}
T *address = (T *)table[2 * part + 1];
address[i - table[2 * part]] = number;
"""


def _hand_back(whole: Array, parts: Sequence[Array]) -> None:
    """Undo `_end_to_end`: write the vector's numbers into the parts."""
    dense = [part if part.flags.c_contiguous else part.copy() for part in parts]
    starts = np.cumsum([0, *(part.size for part in dense[:-1])])
    table = np.column_stack([starts, [part.data.ptr for part in dense]])
    write = kernel("ElementwiseKernel", "hand_back", "T number, raw int64 table", "", _HAND_BACK)
    write(whole, module_of(whole).asarray(table))
    for part, written in zip(parts, dense, strict=True):
        if written is not part:
            part[...] = written
