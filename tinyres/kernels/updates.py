"""Running an optimizer's formula over all parameters. A GPU needs that done for many at once.

Most formulas treat every number alike and alone. So they can run once, on all parameters laid end
to end: a dozen launches for a whole network, where there would be a dozen for each layer.
"""

from collections import Counter, defaultdict
from collections.abc import Callable
from typing import Any

from .arrays import Array, is_on_gpu, module_of
from .gpu.joining import PARTS_PER_LAUNCH, end_to_end, hand_back

State = dict[str, Any]  # what is remembered about one parameter: numbers, and Tensors of its shape
Job = tuple[Array, Array, State]  # a weight, its gradient and its state

_LARGEST = 2**18  # numbers. A larger parameter keeps the GPU busy alone, and is not worth copying


def update_all(update: Callable[..., None], jobs: list[Job], is_elementwise: bool) -> None:
    """update(weight, grad, state) for each job."""
    users = Counter(w.data.mem for w, _, _ in jobs if is_elementwise and is_on_gpu(w))
    batches = defaultdict(list)
    for weight, grad, state in jobs:
        if users and is_on_gpu(weight) and weight.size <= _LARGEST and users[weight.data.mem] == 1:
            # They must share their dtypes, their step count, and which averages they have.
            outline = tuple((k, str(getattr(v, "dtype", v))) for k, v in state.items())
            batches[weight.dtype, grad.dtype, outline].append((weight, grad, state))
        else:
            update(weight, grad, state)
    for batch in batches.values():
        for first in range(0, len(batch), PARTS_PER_LAUNCH):
            _update_as_one(update, *zip(*batch[first : first + PARTS_PER_LAUNCH], strict=True))


def _update_as_one(update: Callable[..., None], weights: Any, grads: Any, states: Any) -> None:
    joint = dict(states[0])
    for name, value in joint.items():
        if hasattr(value, "array"):
            joint[name] = value._of(end_to_end([state[name].array for state in states]))
    weight = end_to_end(weights)

    update(weight, end_to_end(grads), joint)

    hand_back(weight, weights)
    for name, value in joint.items():
        for each, state in zip(weights, states, strict=True):
            if not hasattr(value, "array"):
                state[name] = value
            elif name not in state:
                state[name] = value._of(module_of(each).empty(each.shape, value.dtype))
        if hasattr(value, "array"):
            hand_back(value.array, [state[name].array for state in states])
