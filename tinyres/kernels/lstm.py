"""An LSTM over a whole sequence. nn/extra/cells.py has the formulas, a step at a time.

Three things make it faster than those steps. No graph is recorded between them. The weights'
gradient is one large product at the end. And the batch lies last, (T, features, N), so that each
gate is one block of memory, and the product with the state runs up to three times as fast.
"""

import numpy as np

from .arrays import Array, module_of


def forward(a: Array, weight: Array, h: Array, c: Array) -> tuple[Array, Array, Array]:
    """From a (T, N, 4H): the gates (T, 4, H, N), and each h and c (T + 1, H, N) from the first."""
    xp, (steps, batch, _), width = module_of(a), a.shape, h.shape[1]
    gates = a.swapaxes(1, 2).copy().reshape(steps, 4, width, batch)
    hs, cs = xp.empty((2, steps + 1, width, batch), a.dtype)
    hs[0], cs[0] = h.T, c.T
    with np.errstate(over="ignore"):  # in the sigmoid, 1/∞ = 0 is the right answer
        for t, z in enumerate(gates):
            z += (weight @ hs[t]).reshape(z.shape)
            new = xp.tanh(z[2])
            xp.reciprocal(1 + xp.exp(-z), out=z)
            z[2] = new
            xp.add(z[1] * cs[t], z[0] * new, out=cs[t + 1])
            xp.multiply(z[3], xp.tanh(cs[t + 1]), out=hs[t + 1])
    return gates, hs, cs


def backward(
    weight: Array, gates: Array, cs: Array, of_outputs: Array, of_c: Array
) -> tuple[Array, Array, Array]:
    """From the gradients at every h (T, N, H) and the last c: those at a and at the first h, c."""
    xp, (steps, _, _, batch) = module_of(gates), gates.shape
    write, keep, new, read = gates.swapaxes(0, 1)
    squashed = xp.tanh(cs[1:])
    h_by_c = read * (1 - squashed * squashed)
    # For all times at once: the slope of c at the first three gates' inputs, and of h at the last.
    slopes = 1 - gates
    slopes *= gates
    slopes[:, 0] *= new
    slopes[:, 1] *= cs[:-1]
    slopes[:, 2] = write * (1 - new * new)
    slopes[:, 3] *= squashed
    of_h, of_c = xp.zeros_like(cs[0]), of_c.T.copy()
    for t in reversed(range(steps)):
        of_h += of_outputs[t].T
        of_c += of_h * h_by_c[t]
        slopes[t, :3] *= of_c
        slopes[t, 3] *= of_h
        of_c *= keep[t]
        of_h = weight.T @ slopes[t].reshape(len(weight), batch)
    return slopes.reshape(steps, len(weight), batch).swapaxes(1, 2).copy(), of_h.T, of_c.T
