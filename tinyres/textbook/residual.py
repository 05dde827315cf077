"""8. Third fix: give the signal and the gradient a way around.

With ReLUs and Kaiming's weights, the sizes hold but the examples collapse. With BatchNorm too, the
examples stay apart but the gradient explodes. Either way, a deep network does worse than a shallow
one, even on the very examples that it is trained on. This is called *degradation*.

That is strange, because good weights for the deep network exist. Take the trained shallow network,
and add layers that pass their input on unchanged: that is, layers that compute the *identity*. The
result is deep, and exactly as good. So depth does not limit what a network can express. Training
just does not find those weights.

It does not find them because the identity is hard to learn. Weights start at random, and every one
of them would have to reach a particular value, in step with those of the next layer. An output of 0
is easy: it is enough that the last layer's weights are small, whatever the other layers do.

So let us build a network in which an output of 0 means "change nothing". Cut it into *blocks* of a
few layers, and call those layers the block's *branch*, F. A plain block replaces its input with
F(x). A *residual* block keeps its input, by a *skip* around the branch, and adds F(x) as a
correction, times a number α:

    plain       y = F(x)            to do no harm, it must learn F(x) = x
    residual    y = x + α·F(x)      to do no harm, it needs only F(x) = 0

What the skip does for the gradient
-----------------------------------

The derivatives of all entries of y by all entries of x form a matrix, the *Jacobian* ∂y/∂x. The
rule of a block multiplies the gradient by it. The skip's is the identity matrix I. With α = 1:

    plain       ∂y/∂x = ∂F/∂x
    residual    ∂y/∂x = I + ∂F/∂x

Call the ∂F/∂x of the B blocks J₁, J₂, … On its way back, the gradient is multiplied by

    plain       J₁·J₂·J₃·…
    residual    (I + J₁)·(I + J₂)·… = I + (J₁ + J₂ + …) + (J₁·J₂ + …) + …

(Here · is the matrix product.) In the plain network, a single small J makes the whole product
small. In the residual one, the lone I takes the gradient to the first block unchanged, however
small the Js are. So the gradient no longer vanishes.

How strong a branch may be
--------------------------

But the branches must be weak, or they drown what the skip carries. A branch ends in random weights
of mean 0, so the cross term x·F(x) averages to 0, and E[y²] = E[x²] + α²·E[F(x)²]. If F keeps the
size of its input, each block multiplies the signal's mean square by 1 + α², and the gradient's too.
With α = 1, B blocks make that 2ᴮ: an explosion. There are three ways to keep the branches weak:

    a small scale        α = 1/√B gives (1 + 1/B)ᴮ, which stays below e = 2.718…
    a norm in F          E[F(x)²] stays near 1 as x grows, so block k adds only 1/k of what is
                         there, and E[y²] grows only to about B
    F = 0 at the start   every block begins as y = x: see zero_last_layer_ and fixup_

With LayerNorm in F, block k adds 1/k to the gradient's mean square too, which makes it about 20
times larger in 20 blocks, if the first x has size 1. With BatchNorm it grows faster. Each of a
branch's two BatchNorms multiplies its mean square by 1.21² (see normalize.py), so together they
double it. Block k then adds 2/k, and (1 + 2/1)·(1 + 2/2)·…·(1 + 2/20) is about 230. Both are far
from 2²⁰, which is a million, and both networks train well.

Weak branches cure collapse too. E[y·y′] adds up as E[y²] does. So if F keeps the size of its input,
the cosine after a block is a weighted mean of the skip's and the branch's:

    ρ ← (ρ + α²·ρ of F(x)) / (1 + α²)

With α² = 1/B, a block moves ρ only about 1/B of the way that a plain block would. All B blocks
together then do no more harm than one plain block, however large B is. With LayerNorm in F, 1/k
takes the place of α², and the harm grows very slowly with B. A BatchNorm in F resets ρ to 0,
and the one ReLU after it raises that to 1/π. So the ρ of F(x) is always 1/π, and y's stays near it.

Where the norm goes
-------------------

A norm N can stand at the start of the branch, as it did above, or after the sum:

    pre-norm     y = x + F(N(x))      ∂y/∂x = I + …
    post-norm    y = N(x + F(x))      ∂y/∂x = N's Jacobian·(I + …)

In pre-norm nothing stands on the skip, so the lone I survives. In post-norm it does not. There the
sum has a mean square of 2, so N divides it by √2, the skip included. After 20 blocks, a thousandth
of the first x is left. The sizes look fine, as N keeps them at 1. But every branch is as strong as
its skip, so the examples collapse again. That is why very deep networks mostly use pre-norm.
"""

from .initializers import kaiming_normal_
from .layers import Conv2d, Linear, Module
from .slips import check_shape
from .tensor import Tensor


class Plain(Module):
    """A block with no skip."""

    def __init__(self, branch: Module) -> None:
        self.branch = branch

    def forward(self, x: Tensor) -> Tensor:
        return self.branch(x)


class Residual(Module):
    """A block with a skip.

    If the branch changes x's shape, the skip needs a `shortcut` layer that does so too. The
    gradient has to pass through that layer, so networks use few of them. Even a mere factor λ on
    each skip would turn the lone I into λᴮ·I.
    """

    def __init__(self, branch: Module, shortcut: Module | None = None, scale: float = 1.0) -> None:
        self.branch = branch
        self.shortcut = shortcut
        self.scale = scale

    def forward(self, x: Tensor) -> Tensor:
        """y = skip + scale·branch(x). The skip is x, or shortcut(x) if there is a shortcut."""
        skip = x if self.shortcut is None else self.shortcut(x)
        correction = self.branch(x)
        check_shape("the branch's output, to be added to the skip,", correction, *skip.shape)
        return skip + self.scale * correction


def branch_layers(model: Module) -> list[list[Linear | Conv2d]]:
    """For each residual block of the model, the Linear and Conv2d layers of its branch."""
    branches = [block.branch for block in model.modules() if isinstance(block, Residual)]
    found = [[m for m in each.modules() if isinstance(m, Linear | Conv2d)] for each in branches]
    if not found or not all(found):
        raise ValueError("the model needs Residual blocks, each with weights in its branch")
    return found


def zero_last_layer_(model: Module) -> None:
    """Zero the weights of each branch's last layer, so that every block starts as y = x.

    Zero no others: the last layer's input h would be 0, and so would that layer's ∂W = ∂yᵀ @ h.
    This way it learns at once, and the layers before it join in one step later.
    """
    for layers in branch_layers(model):
        layers[-1].weight.array[...] = 0


def fixup_scale(blocks: int, layers_per_branch: int) -> float:
    """Fixup is a recipe for training with no norm. This is its factor s, for m ≥ 2 layers a branch.

    Zero last layers make the start safe, but not the first step of training. Follow that step in
    the last layer of one branch. Its input is h, and Δ is how much something changes:

        ΔW = -lr·∂W = -lr·∂yᵀ @ h        the step
        Δy = h @ ΔWᵀ = -lr·h @ hᵀ @ ∂y   what that does to the block's output

    Every block is still y = x, so all B of them get the same x and the same ∂y. Each has its own
    random weights, and so its own h. But an entry of h @ hᵀ is a sum of h·h′ for two examples. As
    in collapse.py, that depends on x and on Var(w), and hardly on which weights were drawn. So all
    blocks push the output the same way. Together they move it B times as far as one would, and a
    deep network overshoots.

    To cancel that, Δy must shrink to 1/B. It has h in it twice, so h must shrink to 1/√B. We get
    there by multiplying the weights of the branch's m - 1 other layers by s. Each passes its factor
    on, since relu(s·x) = s·relu(x). So we need sᵐ⁻¹ = 1/√B, which is

        s = B^(-1/(2m - 2))        where B is `blocks`, and m is `layers_per_branch`
    """
    return blocks ** (-1 / (2 * layers_per_branch - 2))


def fixup_(model: Module) -> None:
    """In each branch: 0 in the last layer, and Kaiming's weights times s in the others."""
    branches = branch_layers(model)
    for layers in branches:
        for layer in layers[:-1]:
            kaiming_normal_(layer.weight)
            layer.weight.array *= fixup_scale(len(branches), len(layers))
    zero_last_layer_(model)
