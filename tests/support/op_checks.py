"""What must hold for any `Call`: a single op from op_cases.py, or a whole program of them.

With a random upstream gradient u and a random direction v, the loss is L = Σ u·f(x). The first
derivative is ∇L, and the second is the gradient of v·∇L, by x and by u.
"""

import itertools
from typing import NamedTuple

import numpy as np

import tinyres

from .op_cases import fixed


class Derivatives(NamedTuple):
    value: np.ndarray
    first: list
    second: list  # one for each input, and a last one for the upstream gradient


def host(tensor):
    return tensor.detach().cpu().clone().numpy()


def noise(seed, shapes):
    rng = np.random.default_rng(seed)
    return [rng.standard_normal(tuple(shape)) for shape in shapes]


def _grad(T, outputs, inputs, upstream, create_graph=False):
    tracked = [(y, u) for y, u in zip(outputs, upstream, strict=True) if y.requires_grad]
    if not tracked:
        return [T.zeros_like(x) for x in inputs]
    ys, us = zip(*tracked, strict=True)
    return T.autograd.grad(ys, inputs, us, create_graph=create_graph, materialize_grads=True)


def _upstream(call, shape):
    return noise([call.seed, 1], [shape])[0]


def _directions(call):
    return noise([call.seed, 2], [array.shape for array in call.arrays])


def derivatives(T, call, dtype="float64", device="cpu"):
    """The value and both derivatives, computed by T on that device, as NumPy arrays."""
    inputs = call.tensors(T, dtype, device)
    y = call.function(T, *inputs)
    u = fixed(T, _upstream(call, y.shape), y).requires_grad_()
    first = _grad(T, [y], inputs, [u], create_graph=True)
    second = _grad(T, first, [*inputs, u], [fixed(T, v, y) for v in _directions(call)])
    for x, array in zip(inputs, call.arrays, strict=True):
        assert np.array_equal(host(x), array.astype(dtype)), "an input was changed"
    return Derivatives(host(y), [host(g) for g in first], [host(g) for g in second])


def flat(found):
    return [found.value, *found.first, *found.second]


def assert_same(ours, theirs, tolerance):
    """Equal shapes and dtypes, and values equal to within a fraction of the largest."""
    size = 1 + max(abs(array).max(initial=0) for array in theirs)
    for index, (a, b) in enumerate(zip(ours, theirs, strict=True)):
        assert (a.shape, a.dtype) == (b.shape, b.dtype), f"array {index}"
        assert abs(a - b).max(initial=0) <= tolerance * size, f"array {index}: {a} is not {b}"


def _plain_backward(call, arrays):
    """The value and the gradients that backward() stores, with no graph of the backward pass."""
    inputs = call.tensors(tinyres, arrays=arrays)
    y = call.function(tinyres, *inputs)
    u = tinyres.tensor(_upstream(call, y.shape))
    y.backward(u)
    assert np.array_equal(u.array, _upstream(call, y.shape)), "the upstream gradient was changed"
    grads = [np.zeros(x.shape) if x.grad is None else x.grad.array for x in inputs]
    others = [u.array, y.array, *(x.array for x in inputs)]
    for a, b in (*itertools.combinations(grads, 2), *itertools.product(grads, others)):
        assert not np.may_share_memory(a, b), "a gradient shares memory"
    assert all(grad.flags.writeable for grad in grads)
    return [y.array, *grads]


def check_finite_differences(call, found):
    """Step along v. The value changes by J·v and the gradient by H·v."""
    directions = _directions(call)
    slope = sum((g * v).sum() for g, v in zip(found.first, directions, strict=True))
    along_u = (found.second[-1] * _upstream(call, found.value.shape)).sum()
    assert abs(slope - along_u) <= 1e-9 * (1 + sum(abs(g).sum() for g in found.first))

    # A step may cross a kink, such as ReLU's. A right derivative then matches at a shorter one.
    for step, tolerance in ((1e-6, 1e-6), (1e-8, 1e-5), (1e-10, 1e-3)):
        above, below = (
            _plain_backward(call, [a + h * v for a, v in zip(call.arrays, directions, strict=True)])
            for h in (step, -step)
        )
        measured = [np.asarray((a - b) / (2 * step)) for a, b in zip(above, below, strict=True)]
        try:
            assert_same([found.second[-1], *found.second[:-1]], measured, tolerance)
            return assert_same([found.value, *found.first], above, 1e3 * step)
        except AssertionError:
            if step == 1e-10:
                raise
    return None


def check_float32(call, found):
    """Nothing is widened on the way, and the value is the float64 one, rounded."""
    single = derivatives(tinyres, call, "float32")
    assert {array.dtype.name for array in flat(single)} == {"float32"}
    assert_same([single.value.astype(float)], [found.value], 1e-3)


def check_against_pytorch(torch, call, found):
    assert_same(flat(found), flat(derivatives(torch, call)), 1e-9)
