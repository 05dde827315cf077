"""The kernels that save launches give NumPy's numbers, and do save them."""

import copy
from functools import partial

import numpy as np
import pytest

import tinyres
from benchmarks import launches
from tests.support.op_checks import assert_same, host
from tinyres import nn, optim
from tinyres.nn import functional as F


@pytest.mark.parametrize("optimizer", launches.OPTIMIZERS)
def test_a_step_of_resnet20(optimizer, counting):
    counts = launches.count_step(optimizer, batch=2)
    assert counts["kernels"] < 710 and counts["kernels"] + counts["copies"] < 760
    assert (counts["products"], counts["downloads"]) == (59, 1)
    assert counts["uploads"] == (15 if optimizer == "Adam" else 11)  # tables of addresses


def test_pooling_dropout_and_gelu_take_few_launches(counting):
    counts = {name: launches.count_op(name) for name in launches.OPS}
    assert counts == {"2×2 max pool": (5, 8), "dropout": (3, 7), "GELU": (1, 3)}


@pytest.mark.parametrize("shape", [(2, 2, 5, 6), (2, 5, 6), (0, 2, 5, 6)])
@pytest.mark.parametrize("window", [(2, 2, 0, 1, False), ((3, 2), (2, 1), 1, (1, 2), True)])
def test_max_pool_finds_the_same_winners_among_ties_and_infinities(shape, window, cuda):
    values = np.random.default_rng(0).choice([-np.inf] * 6 + [1, 1, np.inf, np.nan], shape)

    def run(device):
        x = tinyres.tensor(values, device=device, requires_grad=True)
        y, places = F.max_pool2d(x, *window, return_indices=True)
        y.backward(1 + tinyres.arange(y.numel(), device=device).reshape(y.shape))
        return map(host, (y, places, x.grad))

    for ours, theirs in zip(run(cuda), run("cpu"), strict=True):
        np.testing.assert_array_equal(ours, theirs, strict=True)


def test_gelu_at_the_extremes(cuda):
    def run(device):
        values = [-np.inf, -1e30, -5, 0, 5, 1e30, np.inf, np.nan]
        x = tinyres.tensor(values, device=device, requires_grad=True)
        y = F.gelu(x)
        y.backward(tinyres.ones_like(y))
        return host(y), host(x.grad)

    np.testing.assert_allclose(run(cuda), run("cpu"), rtol=1e-4)


def test_int64_is_added_at_repeated_indices(cuda):
    x, index, source = (tinyres.tensor(v, device=cuda) for v in ([1, 2], [0, 0], [-(2**60), -3]))
    assert x.index_add(0, index, source).tolist() == [-(2**60) - 2, 2]
    assert x.scatter_add(0, index, source).tolist() == [-(2**60) - 2, 2]


def test_views_are_views_on_the_device_too(cuda):
    x = tinyres.arange(6.0, device=cuda).reshape(2, 3)
    whole, part = copy.deepcopy([x, x[1, ::-1]])
    whole += 1
    assert part.tolist() == [6, 5, 4] and x.T.contiguous().is_contiguous()


@pytest.mark.parametrize("dtype", ["bool", "int16", "float32", "int64"])
@pytest.mark.parametrize("dim", [0, 1, 2])
def test_cat_of_many_parts(dim, dtype, cuda):
    rng = np.random.default_rng(0)
    sizes = [0, 300, *rng.integers(3, size=128)]
    parts = [rng.integers(9, size=(n, 2, 3)).astype(dtype).swapaxes(0, dim) for n in sizes]
    on_device = [tinyres.tensor(part.T.copy(), device=cuda).T for part in parts]
    found = host(tinyres.cat(on_device, dim))
    np.testing.assert_array_equal(found, np.concatenate(parts, dim), strict=True)


def test_stack_of_many_is_one_launch(counting):
    parts = [tinyres.ones(2, device="cuda") for _ in range(20)]
    with counting() as counts:
        tinyres.stack(parts, 1)
    assert +counts == {"kernels": 1, "uploads": 1}


def test_batch_norm_in_two_stages(cuda):
    def run(device):
        tinyres.manual_seed(0)
        layer = nn.BatchNorm2d(2).to(device, tinyres.float64)
        x = (5 + tinyres.randn(3, 2, 40, 40)).to(device, tinyres.float64).requires_grad_()
        y = layer(x)
        y.backward(tinyres.randn_like(y))
        return map(host, (y, x.grad, layer.weight.grad, layer.bias.grad, layer.running_var))

    assert_same(list(run(cuda)), list(run("cpu")), 1e-12)


def test_convolution_of_an_empty_batch(cuda):
    weight = tinyres.ones(4, 1, 3, 3, device=cuda, requires_grad=True)
    y = F.conv2d(tinyres.ones(0, 2, 5, 5, device=cuda), weight, groups=2)
    y.sum().backward()
    assert y.shape == (0, 4, 3, 3) and not weight.grad.any()


OPTIMIZERS = {
    "SGD": partial(optim.SGD, momentum=0.9, nesterov=True, weight_decay=0.1),
    "AdamW": partial(optim.AdamW, amsgrad=True, maximize=True),
    "RMSprop": partial(optim.RMSprop, momentum=0.5, centered=True),
}


@pytest.mark.parametrize("kind", OPTIMIZERS.values(), ids=OPTIMIZERS)
def test_parameters_step_together_as_they_would_alone(kind, cuda):
    def run(device):
        tinyres.manual_seed(0)
        small = [tinyres.randn(2, 3, dtype=tinyres.float64, device=device) for _ in range(130)]
        odd = [tinyres.randn(shape, device=device) for shape in ((), (0,), (2**18 + 1,))]
        tensors = [small[0].T, *small[1:], small[1][:1], *odd, tinyres.randn(2)]
        params = [nn.Parameter(tensor) for tensor in tensors]
        optimizer = kind(params, lr=0.1)
        for step in range(3):
            for index, p in enumerate(params):  # some start late, and some sit a step out
                p.grad = None if index % 50 == step + 2 else tinyres.randn_like(p)
            optimizer.step()
        memory = [value for p in params for value in optimizer.state[p].values()]
        return [host(tinyres.as_tensor(each)).astype(float) for each in (*params, *memory)]

    assert_same(run(cuda), run("cpu"), 1e-5)


def test_backward_notices_a_step_in_between(cuda):
    w = tinyres.ones(2, device=cuda, requires_grad=True)
    loss = (w * w).sum()
    loss.backward(retain_graph=True)
    optim.SGD([w]).step()
    with pytest.raises(RuntimeError, match="overwritten"):
        loss.backward()
