"""6. The second way that depth fails: all examples come to look alike.

With Kaiming's weights, the signal and the gradient keep their size on average, even through 100
layers. Yet such a network hardly learns. The right size is not enough: to give two examples
different answers, the last layer must be able to tell them apart.

Let x and x′ be the features of two examples, in the same layer. How alike they are is measured by
the *cosine* of the angle between them. As before, · multiplies entry by entry, and E averages over
the entries. Then the cosine is

    ρ = E[x·x′] / √(E[x²]·E[x′²])        1 if they point the same way, 0 at right angles

Follow ρ through a layer, as we followed the size in initializers.py.

A linear map with random weights keeps ρ. The cross terms drop out as they did there, and leave
E[y·y′] = fan_in·Var(w)·E[x·x′]. So the top and the bottom of ρ get the same factor, whatever the
variance is.

A ReLU raises ρ. The product x·x′ is positive where the two examples agree in sign, and negative
where they disagree. The ReLU keeps half of the agreements (those where both are positive), as it
keeps half of the mean square. But of the disagreements it keeps none. So the bottom of ρ is halved,
and the top is left with more than half, as its negative terms are gone.

So ρ only ever rises, and slowly approaches 1. This is *collapse*: whatever goes in, nearly the same
direction comes out. No choice of Var(w) helps, since Var(w) has cancelled.

Why does that slow learning down? Say that x is a cat and x′ is a dog, and look at one output of the
last layer: the score for "cat". It should go up for x, and down for x′.

That score is Σ w·x, so its gradient by the weights w is x. A step that raises the cat's score
therefore adds a little of x to the weights: w ← w + c·x, for some small number c. But the dog is
scored with the same weights. If both examples have length 1, then

    the cat's score rises by    c·Σ x·x  = c
    the dog's score rises by    c·Σ x·x′ = c·ρ        which we did not want

The gap between the two scores grows by only c·(1 - ρ). At ρ = 0.99, that is a hundredth of the
step, so we need a hundred times as many steps as at ρ = 0. Could we take steps that are a hundred
times larger? No. One such step would raise the "cat" score of every picture by a large amount. The
network would then be sure that every dog is a cat, which is a far higher loss than before. The same
holds in every layer whose inputs have collapsed.

So collapse is a cost, and it grows with depth. With Kaiming's weights, 10 layers learn quickly, 30
need several times as many steps, and 100 hardly move.

The next two files each try a cure.
"""

import math

from .slips import check_shape
from .tensor import Tensor


def cosine_after_relu(cosine: float) -> float:
    """How far one ReLU raises ρ, for inputs on a bell curve. (We skip the integral.)

        ρ ← (sin θ + (π - θ)·ρ)/π        where θ = arccos ρ is the angle between the two examples

    Two examples at right angles come out with ρ = 1/π, and 40 layers make them almost the same:

    >>> cosine = 0
    >>> for layer in range(1, 101):
    ...     cosine = cosine_after_relu(cosine)
    ...     if layer in (1, 10, 40, 100):
    ...         print(layer, round(cosine, 3))
    1 0.318
    10 0.872
    40 0.982
    100 0.996

    For small angles, a ReLU takes θ to θ - θ²/(3π). So for a large number L of layers, θ is about
    3π/L, and 1 - ρ is about 44/L². All this is for very wide layers. Narrow ones scatter around
    it, and mostly collapse sooner.
    """
    angle = math.acos(cosine)
    return (math.sin(angle) + (math.pi - angle) * cosine) / math.pi


def mean_cosine(x: Tensor) -> float:
    """ρ as measured in a batch (N, features): its mean over all pairs of different examples."""
    check_shape("x", x, "N", "features")
    batch = x.shape[0]
    directions = x.array / x.xp.sqrt((x.array**2).sum(axis=1, keepdims=True))  # each of length 1
    cosines = directions @ directions.T  # (N, N). The diagonal pairs each with itself: N ones
    return float(cosines.sum() - batch) / (batch**2 - batch)
