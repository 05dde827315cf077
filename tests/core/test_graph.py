"""The backward walk: what it adds up, what it keeps, and when it records."""

import copy
import gc
import pickle
import threading
import weakref

import numpy as np
import pytest

import tinyres
import tinyres.nn.functional as F
from tinyres import enable_grad, is_grad_enabled, no_grad, ones, tensor
from tinyres.autograd import grad, record
from tinyres.core.modes import mode


def leaf(value):
    return tensor(value, requires_grad=True)


@pytest.fixture
def no_cycle_collector():
    gc.disable()
    yield
    gc.enable()


def test_a_chain_of_100_000_ops_is_walked_and_dropped_without_recursion(no_cycle_collector):
    y = x = leaf(0.0)
    one = tensor(1.0)
    for _ in range(100_000):
        y = y + one
    y.backward(retain_graph=True)
    assert (y.item(), x.grad.item()) == (100_000, 1)
    del y


def test_a_shared_value_is_visited_once():
    y = x = leaf(1.0)
    for _ in range(100):  # 2¹⁰⁰ paths
        y = y + y
    y.backward()
    assert x.grad.item() == 2.0**100


def test_a_second_backward_needs_retain_graph():
    a, b, d = leaf(3.0), leaf(2.0), leaf(1.0)
    e = (a + b) * d
    e.backward(retain_graph=True)
    e.backward()
    assert (a.grad.item(), d.grad.item()) == (2, 10)
    with pytest.raises(RuntimeError, match="already run.*retain_graph=True"):
        e.backward()
    assert (a.grad.item(), d.grad.item()) == (2, 10)


def test_a_refused_backward_frees_nothing():
    x, w = leaf(2.0), leaf(3.0)
    used = x * x
    used.backward()
    fresh = w * w
    with pytest.raises(RuntimeError, match="already run"):
        (used + fresh).backward()
    fresh.backward()
    assert (x.grad.item(), w.grad.item()) == (4, 6)


def test_stored_gradients_share_no_memory():
    x, y, s = leaf([1.0, 1.0]), leaf([1.0, 1.0]), ones(2)
    (x + y).backward(s)
    y.grad.mul_(5)
    (2 * x).sum().backward()
    assert (x.grad.tolist(), y.grad.tolist(), s.tolist()) == ([3, 3], [5, 5], [1, 1])


def test_a_leaf_is_its_own_graph_and_the_seed_takes_its_dtype():
    x = leaf([1.0])
    x.backward(tensor([2]))
    assert (x.grad.tolist(), x.grad.dtype) == ([2], tinyres.float32)


def test_only_leaves_and_retained_tensors_keep_a_gradient():
    x, fixed = leaf(2.0), tensor(3.0)
    kept, dropped = x * fixed, x * x
    kept.retain_grad()
    (kept * dropped).backward()
    assert (x.grad.item(), kept.grad.item(), dropped.grad, fixed.grad) == (36, 4, None, None)
    assert (x.is_leaf, fixed.is_leaf, kept.is_leaf) == (True, True, False)


def test_a_leaf_that_was_frozen_or_dropped_gets_nothing():
    x, frozen = leaf(2.0), leaf(3.0)
    y = x * frozen + leaf(4.0)
    frozen.requires_grad_(False)
    x.requires_grad_()
    y.requires_grad_().backward()
    assert (x.grad.item(), frozen.grad) == (3, None)


def test_stored_gradients_have_a_graph_only_if_asked():
    x = leaf(2.0)
    (x**3).backward(create_graph=True)
    assert grad(x.grad, x)[0].item() == 12
    (x**3).backward()
    assert x.grad.item() == 24


def test_rules_run_only_for_inputs_that_lead_to_a_target():
    x, w = leaf(1.0), leaf(2.0)
    y = record("pair", x.array + w.array, (x, lambda g: g), (w, pytest.fail), (ones(()), None))
    assert grad(y, x)[0].item() == 1


def test_the_walk_sums_and_converts_what_a_rule_returns():
    x = leaf([[1.0], [2.0]])
    y = record("spread", np.ones((4, 2, 3)), (x, lambda g: g))
    y.sum().backward()
    assert (x.grad.tolist(), x.grad.dtype) == ([[12], [12]], tinyres.float32)


def test_the_observer_sees_every_op(monkeypatch):
    seen = []
    monkeypatch.setattr(mode, "observer", lambda op, y, xs, _: seen.append((op, y.item(), len(xs))))
    (tensor(2.0) * 3).relu()
    assert seen == [("mul", 6, 2), ("relu", 6, 1)]


# Memory


def test_a_graph_has_no_reference_cycles(no_cycle_collector):
    h = leaf([1.0]).exp()
    y = (h * h).sum()
    alive = [weakref.ref(each) for each in (h, y, h.array)]
    del h, y
    assert [each() for each in alive] == [None] * 3


@pytest.mark.parametrize(
    "op",
    [
        lambda h: h + h,
        lambda h: 2 * h - 1,
        lambda h: h / 2,
        lambda h: h.relu(),
        lambda h: h.tanh(),
        lambda h: h.softmax(1),
        lambda h: h.mean(0),
        lambda h: h[[0]],
        lambda h: tinyres.cat([h, h]),
        lambda h: F.avg_pool2d(h, 2),
        lambda h: F.layer_norm(h, (2,)),
        lambda h: F.dropout(h),
    ],
)
def test_an_input_that_no_rule_reads_is_freed_at_once(op, no_cycle_collector):
    h = ones(2, 2, 2, requires_grad=True) * 2
    array = weakref.ref(h.array)
    y = op(h)
    del h
    assert y.requires_grad
    assert array() is None


def test_backward_frees_values_and_gradients_as_it_goes(no_cycle_collector):
    x, watched, alive_at_the_end = leaf([1.0]), [], []

    def last_rule(g):
        alive_at_the_end.extend(each() is not None for each in watched)
        return g

    def first_rule(g):
        watched.append(weakref.ref((share := g * 2).array))
        return share

    h = record("last", x.array + 1, (x, last_rule)).exp()
    watched.append(weakref.ref(h.array))
    h = h * h
    y = record("first", h.array * 2, (h, first_rule))
    del h
    y.backward()
    assert alive_at_the_end == [False, False]


# Recording


def test_no_grad_nests_and_survives_an_exception():
    x = leaf(1.0)
    with pytest.raises(KeyError), no_grad():
        with no_grad(), enable_grad():
            assert (x * x).requires_grad
        assert not (x * x).requires_grad
        raise KeyError
    assert (x * x).requires_grad


def test_no_grad_decorates_a_recursive_function():
    @no_grad()
    def states(depth):
        return [] if depth == 0 else [*states(depth - 1), is_grad_enabled()]

    assert states(3) == [False] * 3
    assert is_grad_enabled()


def test_each_thread_has_its_own_mode():
    seen, entered, done = [], threading.Event(), threading.Event()

    def evaluate():
        seen.append(is_grad_enabled())
        with no_grad():
            entered.set()
            done.wait(30)

    thread = threading.Thread(target=evaluate)
    with no_grad():
        thread.start()
        entered.wait(30)
    seen.append(is_grad_enabled())
    done.set()
    thread.join()
    assert seen == [True, True]


# Tensors among other Python objects


@pytest.mark.parametrize(
    ("op", "gradient"),
    [
        (lambda t: np.full(2, 2.0) * t, [2, 2]),
        (lambda t: np.ones(2) - t, [-1, -1]),
        (lambda t: np.sqrt(4) * t, [2, 2]),
        (lambda t: np.float32([[1, 2]]) @ t, [1, 2]),
        (lambda t: t * np.array([[2, 3]]).view(np.matrix), [2, 3]),
    ],
)
def test_numpy_operands_give_tracked_tensors(op, gradient):
    t = leaf([1.0, 1.0])
    y = op(t)
    y.sum().backward()
    assert (type(y.array), t.grad.tolist(), t.grad.dtype) == (np.ndarray, gradient, np.float32)


def test_a_numpy_number_does_not_widen_and_a_0d_result_is_an_array():
    y = tensor(2.0) * tensor(3.0) * np.sqrt(4)
    assert (type(y.array), type((y > 0).array), y.dtype) == (np.ndarray, np.ndarray, np.float32)


def test_identity_decides_in_sets():
    a, b = leaf([1.0, 1.0]), leaf([1.0, 1.0])
    assert len({a, b, a}) == 2
    assert a not in [None, "a"]


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_copy_is_a_new_leaf(duplicate):
    x = leaf(3.0)
    (x * x).backward()
    twin = duplicate(x)
    twin.backward()
    assert (twin.item(), twin.grad.item(), x.grad.item()) == (3, 7, 6)
    with pytest.raises(RuntimeError, match="detach"):
        duplicate(x * 2)


def test_printing():
    assert repr(leaf([0.5])) == "tensor([0.5], requires_grad=True)"
    assert repr(leaf([0.5]).double()) == "tensor([0.5], dtype=float64, op='to')"
    assert f"{leaf(0.5):.2f} {tensor(3)} {tensor([3])}" == "0.50 3 tensor([3])"


def test_backward_adds_into_a_gradient_that_was_kept():
    w = leaf(1.0)
    w.backward()
    kept = w.grad.zero_()
    (3 * w).backward()
    assert kept is w.grad and kept.item() == 3


def test_a_stored_gradient_may_seed_the_next_backward():
    a, b = leaf(1.0), leaf(1.0)
    (a + b).backward()
    (a + b).backward(a.grad)
    (a + b).backward(b.grad)
    assert (a.grad.item(), b.grad.item()) == (4, 4)


def test_a_factor_may_be_overwritten_if_only_its_own_gradient_is_wanted():
    x = leaf(1.0)
    y = 3 * x
    x.detach().zero_()
    y.backward()
    assert x.grad.item() == 3


@pytest.mark.parametrize("decorator", [no_grad(), no_grad])
def test_no_grad_covers_a_generator_s_body_and_nothing_between(decorator):
    seen = []

    @decorator
    def steps():
        try:
            sent = yield is_grad_enabled()
            with enable_grad():
                yield sent, is_grad_enabled()
        except KeyError:
            yield is_grad_enabled()
        finally:
            seen.append(is_grad_enabled())

    running = steps()
    assert next(running) is False and is_grad_enabled()
    with no_grad():
        assert running.send(7) == (7, True) and not is_grad_enabled()
    assert running.throw(KeyError()) is False
    running.close()
    assert seen == [False] and is_grad_enabled()


def test_a_block_leaves_few_objects_for_the_garbage_collector():
    weight, bias, x = (ones(shape, requires_grad=True) for shape in [(2, 2), (2,), (1, 2)])
    gc.collect()
    before = len(gc.get_objects())
    for _ in range(200):
        x = x + 0.001 * F.linear(x.relu(), weight, bias)
    gc.collect()
    assert len(gc.get_objects()) - before < 32 * 200
