import pytest

import tinyres
from tinyres.autograd import grad


@pytest.fixture(scope="session")
def torch():
    torch = pytest.importorskip("torch")
    torch.manual_seed(0)
    return torch


@pytest.fixture(scope="session")
def check_derivatives():
    """Checks run(), a list of outputs, against finite differences along a random direction d.

    For L = Σ upstream·output, ∂L/∂d must be the gradient times d, and ∂(gradient)/∂d the Hessian
    times d. All inputs and weights move at once, so the mixed second derivatives count too.
    """

    def check(run, tensors, eps=1e-7):
        def loss_and_gradients():
            with tinyres.fork_rng():  # the same dropout masks and upstream gradients each time
                loss = sum((y * tinyres.randn_like(y)).sum() for y in run())
            return loss, grad(loss, tensors, create_graph=True, materialize_grads=True)

        def along(gradients, direction):
            return sum((g * d).sum() for g, d in zip(gradients, direction, strict=True))

        def measured_at(step):
            for x, start, d in zip(tensors, starts, direction, strict=True):
                x.data.copy_(start + step * d)
            loss, gradients = loss_and_gradients()
            return tinyres.stack([loss, along(gradients, other)]).detach()

        starts = [x.detach().clone() for x in tensors]
        direction, other = ([tinyres.randn_like(x) for x in starts] for _ in range(2))
        _, gradients = loss_and_gradients()
        slope, curvature = along(gradients, direction), 0
        if slope.requires_grad:
            curvature = along(grad(slope, tensors, materialize_grads=True), other).item()
        expected = (measured_at(eps) - measured_at(-eps)) / (2 * eps)
        assert [slope.item(), curvature] == pytest.approx(expected.tolist(), rel=1e-4, abs=1e-4)

    return check
