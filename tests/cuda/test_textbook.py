import runpy
import sys

import numpy as np
import pytest

import tinyres
from tinyres.textbook import __main__ as textbook
from tinyres.textbook import initializers
from tinyres.textbook.layers import SGD, Conv2d, Linear, Sequential
from tinyres.textbook.normalize import BatchNorm, LayerNorm
from tinyres.textbook.ops import cross_entropy, relu, sigmoid, tanh
from tinyres.textbook.residual import Residual, fixup_
from tinyres.textbook.tensor import Tensor


def trained(xp):
    """Every op and every kind of fill, then two steps. Returns all the arrays that came of it."""
    initializers.generator.bit_generator.state = np.random.PCG64(0).state
    branch = Sequential(LayerNorm(8), Linear(8, 8), tanh, Linear(8, 8))
    stem, last = Conv2d(1, 2, 3, 4, 1), Linear(8, 2)
    block = Residual(branch, scale=0.5)
    model = Sequential(stem, BatchNorm(2), relu, lambda x: x.reshape(-1, 8), block, sigmoid, last)
    model.to(xp)
    fixup_(model)
    initializers.orthogonal_(stem.weight)
    initializers.xavier_uniform_(last.weight)
    optimizer = SGD(model.parameters(), 0.1, 0.9)
    x = Tensor(xp.asarray(initializers.generator.normal(size=(4, 1, 8, 8))))
    labels = Tensor(xp.asarray(np.array([0, 1, 1, 0])))
    for mode in (True, False):
        model.train(mode)
        logits = model(x)
        optimizer.zero_grad()
        (cross_entropy(logits, labels) + (1 + logits * logits - 2).mean()).backward()
        optimizer.step()
    return [x.grad, *(tensor.array for tensor in model.tensors())]


def test_the_textbook_trains_on_cupy_as_on_numpy(cuda):
    tinyres.zeros(1, device=cuda)  # imports CuPy
    cupy = sys.modules["cupy"]
    assert Tensor(cupy.zeros(2)).xp is cupy
    for on_device, on_host in zip(trained(cupy), trained(np), strict=True):
        assert isinstance(on_device, cupy.ndarray)
        np.testing.assert_allclose(on_device.get(), on_host, rtol=1e-7, atol=1e-10)


def test_its_own_training_loop_follows_the_model(cuda):
    tinyres.zeros(1, device=cuda)

    def accuracy(xp):
        initializers.generator.bit_generator.state = np.random.PCG64(0).state
        return textbook.train(textbook.network("residual, BatchNorm", 1).to(xp), steps=3)

    assert accuracy(sys.modules["cupy"]) == pytest.approx(accuracy(np))


@pytest.mark.long
def test_the_flag_runs_it_on_cupy(cuda, monkeypatch, capsys):
    """As far as the first step of training: the rest is the test above, many times over."""

    def stop(optimizer):
        raise SystemExit(optimizer.params[0].xp.__name__)

    monkeypatch.setattr(SGD, "step", stop)
    monkeypatch.setattr(sys, "argv", ["textbook", "--backend", "cupy"])
    monkeypatch.delitem(sys.modules, "tinyres.textbook.__main__")
    with pytest.raises(SystemExit, match="cupy"):
        runpy.run_module("tinyres.textbook", run_name="__main__")
    assert capsys.readouterr().out.count("VANISHES") == 2
