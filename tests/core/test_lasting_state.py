"""State that outlives one op: frozen weights, stored gradients, copies, threads and statistics."""

import copy
import gc
import math
import pickle
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import numpy as np
import pytest

import tinyres
import tinyres.nn.functional as F
from tinyres import nn, ones, tensor
from tinyres.kernels.allocator import keep_a_reserve


@pytest.mark.parametrize(("thawed", "expected"), [(True, 3), (False, None)])
def test_a_weight_frozen_between_forward_and_backward(thawed, expected):
    layer = nn.Linear(1, 1)
    loss = (3 * layer.weight).sum() + layer.bias.sum()
    layer.requires_grad_(False)
    layer.requires_grad_(thawed)
    loss.backward()
    assert (layer.weight.grad if expected is None else layer.weight.grad.item()) == expected


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda m: pickle.loads(pickle.dumps(m))])
def test_a_copy_of_a_model_has_no_gradients_and_trains_alone(duplicate):
    model = nn.Linear(2, 1)
    model.weight.note = "kept"
    model(ones(1, 2)).backward()
    twin = duplicate(model)
    assert [p.grad for p in twin.parameters()] == [None, None] and twin.weight.note == "kept"
    twin(ones(1, 2) * 5).backward()
    assert (model.weight.grad.tolist(), twin.weight.grad.tolist()) == ([[1, 1]], [[5, 5]])


def test_a_write_to_a_shallow_copy_is_counted():
    x = ones(1, requires_grad=True)
    loss = x * x
    copy.copy(x).data.zero_()
    with pytest.raises(RuntimeError, match="overwritten"):
        loss.backward()


def test_threads_add_all_of_their_gradients_into_one_leaf():
    w = tinyres.zeros(50_000, requires_grad=True)  # large, so that NumPy lets other threads run
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda _: w.sum().backward(), range(400)))
    assert (w.grad == 400).all()


@pytest.mark.parametrize("write", ["h += 1", "h *= 5", "h -= w", "h /= 2", "h.add_(1)", "h[0] = 4"])
def test_a_retained_gradient_survives_a_write(write):
    w = ones(2, requires_grad=True)
    names = {"h": w * 2, "w": w}
    names["h"].retain_grad()
    exec(write, names)
    names["h"].sum().backward()
    assert names["h"].grad.tolist() == [1, 1]


@pytest.mark.parametrize("through_optimizer", [True, False])
def test_zero_grad_can_zero_in_place(through_optimizer):
    model = nn.Linear(2, 1)
    model(ones(1, 2)).backward()
    grad = model.weight.grad
    (tinyres.optim.SGD(model.parameters()) if through_optimizer else model).zero_grad(False)
    assert model.weight.grad is grad and grad.tolist() == [[0, 0]]


@pytest.mark.parametrize(("name", "options"), [("Adam", {}), ("SGD", {"momentum": 0.9})])
def test_an_optimizer_s_state_dict_is_of_one_moment(name, options):
    w = ones(1, requires_grad=True)
    w.grad, optimizer = ones(1), getattr(tinyres.optim, name)([w], **options)
    optimizer.step()
    state = optimizer.state_dict()
    as_taken = repr(state)
    optimizer.step()
    assert repr(state) == as_taken != repr(optimizer.state_dict())


def test_momentum_1_forgets_a_huge_running_mean():
    norm = nn.BatchNorm1d(1, momentum=1)
    norm.running_mean.fill_(1e8), norm.running_var.fill_(1e8)
    norm(tensor([[0.0], [1.0]]))
    assert (norm.running_mean.item(), norm.running_var.item()) == (0.5, 0.5)


def test_batch_norm_without_statistics_uses_the_batch_s_in_evaluation():
    norm = nn.BatchNorm1d(1).eval()
    norm.running_mean = norm.running_var = None
    assert norm(tensor([[1.0], [3.0]])).flatten().tolist() == pytest.approx([-1, 1], abs=1e-4)


@pytest.mark.parametrize("dtype", ["uint8", "int32", "int64", "bool"])
@pytest.mark.parametrize("far", [300, 2**40, 10**30, tensor(257)], ids=str)
def test_an_integer_compares_with_numbers_that_its_dtype_cannot_hold(dtype, far):
    x = tensor([1], dtype=dtype)
    assert (x < far).item() and (x > -far).item() and (x != far).item() and (x >= -1).item()


@pytest.mark.parametrize("approximate", ["none", "tanh"])
def test_gelu_at_infinity(approximate):
    x = tensor([-math.inf, math.inf], requires_grad=True)
    y = F.gelu(x, approximate)
    y.backward(ones(2))
    assert (y.tolist(), x.grad.tolist()) == ([0, math.inf], [0, 1])


def test_a_certain_and_right_answer_costs_nothing():
    x = tensor([math.inf, -math.inf], requires_grad=True)
    loss = F.binary_cross_entropy_with_logits(x, tensor([1.0, 0.0]))
    loss.backward()
    assert (loss.item(), x.grad.tolist()) == (0, [0, 0])
    assert F.cross_entropy(tensor([[0, -math.inf]]), tensor([[1.0, 0.0]])).item() == 0


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux's malloc is configured")
@pytest.mark.parametrize(("setting", "calls"), [("", 2), ("0", 0)])
def test_the_malloc_reserve_can_be_declined(setting, calls, monkeypatch):
    monkeypatch.setenv("TINYRES_MALLOC_RESERVE", setting)
    with mock.patch("ctypes.CDLL") as library:
        keep_a_reserve()
    assert library.return_value.mallopt.call_count == calls


@pytest.mark.parametrize("weight", [None, [1.0, 2.0]])
def test_a_batch_in_which_every_label_is_ignored_spoils_no_weight(weight):
    x = tinyres.ones(3, 2, requires_grad=True)
    with np.errstate(invalid="ignore"):
        loss = F.cross_entropy(x, tinyres.full((3,), -100), weight and tinyres.tensor(weight))
    loss.backward()
    assert loss.isnan() and not x.grad.any()


@pytest.mark.parametrize("activation", [F.leaky_relu, F.elu, F.softplus])
def test_an_activation_s_setting_can_be_learned(activation):
    x, setting = tinyres.tensor([-1.0, 2.0]).double(), tinyres.tensor(0.5).double().requires_grad_()
    assert tinyres.allclose(activation(x, setting), activation(x, 0.5))
    assert tinyres.autograd.gradcheck(lambda setting: activation(x, setting), setting)


@pytest.mark.parametrize("was_enabled", [True, False])
def test_the_collector_waits_during_a_forward_pass_and_is_left_as_it_was(was_enabled):
    seen, thresholds = [], gc.get_threshold()

    class Fails(tinyres.nn.Module):
        def forward(self, x):
            tinyres.nn.ReLU()(x)
            seen.append(gc.isenabled())
            raise KeyboardInterrupt

    try:
        (gc.enable if was_enabled else gc.disable)()
        with pytest.raises(KeyboardInterrupt):
            tinyres.nn.Sequential(Fails())(tinyres.ones(1))
        assert (seen, gc.isenabled(), gc.get_threshold()) == ([False], was_enabled, thresholds)
    finally:
        gc.enable()


@pytest.mark.parametrize("order", [(0, 1), (1, 0)])
def test_the_collector_runs_again_whichever_thread_finishes_first(order):
    class Waits(tinyres.nn.Module):
        def forward(self, inside, leave):
            inside.set()
            leave.wait(10)

    calls = []
    for _ in order:
        inside, leave = threading.Event(), threading.Event()
        calls.append((threading.Thread(target=Waits(), args=(inside, leave)), leave))
        calls[-1][0].start()
        assert inside.wait(10) and not gc.isenabled()
    for thread, leave in (calls[each] for each in order):
        leave.set()
        thread.join()
    assert gc.isenabled()
