"""Weights that are used again, which makes signals depend on each other that otherwise would not.

An output layer may be tied to the embedding, and the layers of an nn.TransformerEncoder all start
as copies. What one such weight puts out, in whichever use, has a part along one direction. A
signal's *alignment* is its cosine with each such direction. Terms that share a direction add up in
step, so a trunk of L copies grows more like L than like √L.

For copies this is an estimate: the outputs of two uses are taken to have a fixed correlation, which
was fitted to encoders of up to 12 layers, and tried on up to 48.
"""

import math
from collections.abc import Hashable, Mapping

Alignment = Mapping[Hashable, float]

FORWARD_CORRELATION = 0.7
BACKWARD_CORRELATION = 0.65


def aligned_sum(a: Alignment, b: Alignment, q_a: float, q_b: float) -> tuple[Alignment, float]:
    """For terms of these mean squares: the sum's alignment, and what 2·E a·b adds, over q_b."""
    if not (q_a and q_b):
        return (a if q_a else b), 0.0
    ratio = math.sqrt(q_a / q_b)
    extra = 2 * ratio * sum(cosine * b.get(weight, 0) for weight, cosine in a.items())
    size = math.sqrt(ratio**2 + 1 + extra)
    return {w: (ratio * a.get(w, 0) + b.get(w, 0)) / size for w in {**a, **b}}, extra


def faded(alignment: Alignment, kept: float) -> Alignment:
    """When only that share of the mean square is not new noise."""
    return {weight: cosine * math.sqrt(kept) for weight, cosine in alignment.items()}
