"""2. The linear map, three activations and a loss.

An *example* is one input, such as a picture, and its *features* are the numbers that describe it.
Examples travel in *batches* of N, one in each row, so x has the shape (N, features).

A network is a chain of *layers* that take turns: a linear map mixes the features, and an
*activation* bends each of them. Without the bend, any number of linear maps would do no more than
one. The loss comes last. When we count a network's layers, we count only its linear maps.

Watch what each rule multiplies `grad` by. On its way to the first layer, the gradient is
multiplied by all of these factors, one after another. That is where the trouble will come from.

In the formulas, · multiplies entry by entry, and @ is the matrix product, as in the code.

A rule is easy to get wrong, and easy to check. Nudge one entry of x by a small h, up and down, and
see how far the loss moves. This *finite difference* must match that entry of the gradient:

    ∂x ≈ (L(x + h) - L(x - h)) / 2h

>>> def loss(x):
...     return tanh(x).sum()
>>> x, h = Tensor([0.5, -2.0]), 1e-6
>>> loss(x).backward()
>>> slope = (loss(x + [h, 0]) - loss(x - [h, 0])).array / (2 * h)  # nudges only x's first entry
>>> print(x.grad[0].round(6), slope.round(6))
0.786448 0.786448

That takes two forward passes for each entry. The backward pass gives all entries at once.
"""

from .slips import check_shape
from .tensor import Tensor, record


def linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """Each output is a weighted sum of the inputs, plus a bias if there is one.

        y = x @ Wᵀ + b        x is (N, in), W is (out, in), b is (out,), y is (N, out)

    In entries, y[n, o] = Σᵢ x[n, i]·W[o, i] + b[o]. So x[n, i] affects every output o of its
    example, and W[o, i] affects one output of every example n. Add up those effects:

        ∂x[n, i] = Σₒ ∂y[n, o]·W[o, i]        which is        ∂x = ∂y @ W
        ∂W[o, i] = Σₙ ∂y[n, o]·x[n, i]        which is        ∂W = ∂yᵀ @ x

    Record x @ Wᵀ as an op. Then add the bias to that Tensor with `+`, which has its own rule.
    """
    check_shape("the weight", weight, "out", "in")
    check_shape("x, a batch with one example in each row,", x, "N", weight.shape[1])
    y = record(
        "linear",
        x.array @ weight.array.T,
        (x, lambda grad: grad @ weight.array),
        (weight, lambda grad: grad.T @ x.array),
    )
    return y if bias is None else y + bias.reshape(weight.shape[0])  # one for each output


def tanh(x: Tensor) -> Tensor:
    """A smooth step from -1 to 1.

        y = tanh(x)        ∂x = ∂y·(1 - y²)

    The slope is 1 at x = 0. But for large |x| the curve is flat, or *saturated*, and almost no
    gradient gets through.
    """
    y = x.xp.tanh(x.array)
    return record("tanh", y, (x, lambda grad: grad * (1 - y**2)))


def sigmoid(x: Tensor) -> Tensor:
    """A smooth step from 0 to 1. It is a tanh, stretched and shifted.

        y = 1/(1 + e⁻ˣ) = (1 + tanh(x/2))/2        use the second form: e⁻ˣ can overflow
        dy/dx = e⁻ˣ/(1 + e⁻ˣ)² = y·(1 - y)         so ∂x = ∂y·y·(1 - y)

    That slope is at most 1/4, so each sigmoid cuts the gradient to a quarter or less.
    """
    y = (1 + x.xp.tanh(x.array / 2)) / 2
    return record("sigmoid", y, (x, lambda grad: grad * y * (1 - y)))


def relu(x: Tensor) -> Tensor:
    """Keep what is positive, and set the rest to 0.

        y = max(x, 0)        ∂x = ∂y where x > 0, and 0 elsewhere

    However large x grows, the slope stays 1. That is why deep networks use it. (At x = 0 there is
    a kink, and either slope will do.)
    """
    y = x.xp.maximum(x.array, 0)
    return record("relu", y, (x, lambda grad: grad * (x.array > 0)))


def cross_entropy(logits: Tensor, labels: Tensor) -> Tensor:
    """The loss of a classifier: how surprised it is by the right answers, on average.

    A *classifier* sorts examples into *classes*, such as cats and dogs, numbered from 0.
    `labels` is (N,): the number of each example's right class. one_hot, below, turns that into t,
    which is 1 at the right class and 0 elsewhere. The network gives each class a score, or
    *logit*, z. *Softmax* turns the scores into probabilities p. z, t and p are (N, classes).

        p = eᶻ / Σ eᶻ        so ln p = z - ln Σ eᶻ        where Σ runs along a row

    One example's surprise is -ln p at its right class. As a row of t sums to 1, that is

        -Σ t·ln p = ln Σ eᶻ - Σ t·z

    Differentiate by one score z: the first term gives eᶻ / Σ eᶻ = p, and the second gives t. The
    loss y is the mean of the N surprises, so

        ∂z = ∂y·(p - t)/N

    Floats need two precautions. e¹⁰⁰⁰ overflows, so first subtract from each row its largest score.
    That divides the top and the bottom of p by the same number. And p can round to 0, whose ln is
    -∞, so compute ln p by the formula above, and p from that.
    """
    check_shape("the logits", logits, "N", "classes")
    check_shape("the labels, one class number for each example,", labels, logits.shape[0])
    xp = logits.xp
    batch, classes = logits.shape
    t = one_hot(labels, classes).array
    z = logits.array - logits.array.max(axis=1, keepdims=True)
    log_p = z - xp.log(xp.exp(z).sum(axis=1, keepdims=True))
    p = xp.exp(log_p)
    y = -(t * log_p).sum(axis=1).mean()
    return record("cross_entropy", y, (logits, lambda grad: grad * (p - t) / batch))


def one_hot(labels: Tensor, classes: int) -> Tensor:
    """A row for each label, with a 1 in that label's column.

    >>> one_hot(Tensor([2, 0]), classes=3).array
    array([[0., 0., 1.],
           [1., 0., 0.]])
    """
    matches = labels.array.reshape(-1, 1) == labels.xp.arange(classes)
    if not matches.any(axis=1).all():
        raise ValueError(f"labels must be whole numbers from 0 to {classes - 1}")
    return Tensor(matches)
