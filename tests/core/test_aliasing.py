"""Views and writes give PyTorch's results, whatever order a kernel chose for the memory."""

import copy
import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tinyres
from tests.support.op_cases import CASES, sample
from tinyres import nn, no_grad
from tinyres.core.memory import layout


@pytest.fixture(params=[16, 2], ids=["batch last", "channels first"])
def y(request):
    with no_grad():
        y = nn.Conv2d(2, 3, 3, padding=1)(tinyres.randn(request.param, 2, 4, 4))
    assert not y.array.flags.c_contiguous
    return y


@pytest.mark.parametrize("made", ["y", "y.relu()", "y + y", "y.mean(3)", "y.detach()", "y[1:]"])
@pytest.mark.parametrize("view", ["flatten(1)", "view(len(h), -1)", "reshape(-1)", "contiguous()"])
def test_a_write_through_a_view_arrives_and_the_view_follows_writes(y, made, view):
    h = eval(made)
    before, v = h.clone(), eval(f"h.{view}")
    v /= 2
    assert h.equal(before / 2)
    h[0] = 7
    assert v.flatten().equal(h.clone().flatten())
    v.zero_()
    assert not h.any()


def test_what_would_be_a_copy_in_pytorch_is_a_copy(y):
    before = y.clone()
    for order in ((2, 1, 3, 0), (1, 0, 2, 3)):  # the orders that it really lies in
        y.permute(order).reshape(-1).zero_()
        y.permute(order).contiguous().zero_()
    assert y.equal(before)


def test_an_optimizer_s_step_shows_in_a_view(y):
    weight = nn.Parameter(y)
    flat, weight.grad = weight.view(-1), tinyres.ones_like(y)
    expected = flat.detach() - 1
    tinyres.optim.SGD([weight], lr=1).step()
    assert flat.equal(expected)


VIEWS = [
    *("t.flatten()", "t.flatten(-2)", "t.reshape(len(t), -1)", "t.contiguous()", "t[None]"),
    *("t.transpose(0, -1)", "t.transpose(-2, -1)", "t[1:]", "t[..., ::2]", "t[0]", "t + 1"),
    *("t.clone()", "t.relu()", "t.squeeze()", "t.expand(t.shape)"),
]
WRITES = ["t.add_(w)", "t.zero_()", "t[0] = w", "t.masked_fill_(t > 3, 1)", "t[..., -1] += w"]


def play(T, batch, steps, tracked):
    rng = np.random.default_rng(0)
    x, kernel = (T.tensor(rng.integers(-2, 3, s) * 1.0) for s in [(batch, 2, 4, 4), (3, 2, 1, 1)])
    w = T.tensor(2.0, dtype=T.float64, requires_grad=tracked)
    tensors = [T.nn.functional.conv2d(x, kernel.requires_grad_(tracked))]
    for number, code in steps:
        t = tensors[number % len(tensors)]
        if code in WRITES:
            exec(code, {"t": t, "w": w})
        elif t.ndim > 1 and min(t.shape[0], t.shape[-1]) > 1:
            tensors.append(eval(code, {"t": t}))
    grads = []
    if tracked:
        loss = sum(
            (t * T.tensor(rng.integers(5, size=tuple(t.shape)) * 1.0)).sum() for t in tensors
        )
        grads = T.autograd.grad(loss, [kernel, w], materialize_grads=True)
    return [t.tolist() for t in (*tensors, *grads)]


@settings(max_examples=max(settings().max_examples, 150))
@given(
    st.sampled_from([2, 16]),
    st.lists(
        st.tuples(st.integers(-3, 1), st.sampled_from(VIEWS + WRITES)), min_size=3, max_size=9
    ),
    st.booleans(),
)
def test_any_views_and_writes_give_pytorch_s_values_and_gradients(batch, steps, tracked):
    torch = pytest.importorskip("torch")
    assert play(tinyres, batch, steps, tracked) == play(torch, batch, steps, tracked)


@pytest.mark.parametrize("name", sorted(CASES.keys() - {"dropout"}))  # its case imitates it
def test_an_op_shares_memory_exactly_where_pytorch_s_does(name):
    torch = pytest.importorskip("torch")

    def sharing(T, call):
        inputs = call.tensors(T)
        y = call.function(T, *inputs).detach()
        return [np.shares_memory(y.numpy(), x.detach().numpy()) for x in inputs], y.is_contiguous()

    for call in sample(name, 12):
        (ours, is_ours_flat), (theirs, is_theirs_flat) = (
            sharing(tinyres, call),
            sharing(torch, call),
        )
        assert ours == theirs, call
        assert is_ours_flat >= is_theirs_flat, call  # so that its view(-1) is a view here too


@pytest.mark.parametrize("settings", [(0, True), (0.5, False), (0.5, True), (0.5, True, True)])
def test_dropout_shares_memory_exactly_where_pytorch_s_does(settings):
    torch = pytest.importorskip("torch")
    ours, theirs = tinyres.ones(3), torch.ones(3)
    is_same = torch.nn.functional.dropout(theirs, *settings) is theirs
    assert (nn.functional.dropout(ours, *settings) is ours) == is_same


@given(st.permutations(range(4)), st.lists(st.sampled_from([1, 2]), min_size=4, max_size=4))
def test_a_reshape_is_a_view_exactly_where_numpy_s_is(order, steps):
    array = np.zeros((2, 4, 1, 6)).transpose(order)[tuple(slice(None, None, n) for n in steps)]
    sizes = [n for n in range(1, array.size + 1) if array.size % n == 0]
    for a, b in itertools.product(sizes, repeat=2):
        if array.size % (a * b) == 0:
            is_view = np.shares_memory(array, array.reshape(a, b, -1))
            assert layout.can_view(tinyres.from_numpy(array), (a, b, -1)) == is_view


@pytest.mark.parametrize("view", ["x[1:]", "x.mT", "x[::-1, 0]", "x.detach()", "x[1, 1, 1, 1]"])
@pytest.mark.parametrize("order", [1, -1])
def test_a_deep_copy_of_a_view_and_its_source_still_share(y, view, order):
    before, pair = y.clone(), [y, eval(view, {"x": y})]
    whole, part = copy.deepcopy(pair[::order])[::order]
    assert part.equal(pair[1])
    whole += 1
    assert part.equal(eval(view, {"x": before + 1})) and y.equal(before)


def test_a_deep_copy_keeps_parameters_that_lie_in_one_vector():
    flat = tinyres.zeros(4)
    flat, a, b = copy.deepcopy([flat, nn.Parameter(flat[:2]), nn.Parameter(flat[2:])])
    loss = (a * b).sum()
    flat += tinyres.arange(4)
    assert (type(a), a.tolist(), b.tolist()) == (nn.Parameter, [0, 1], [2, 3])
    with pytest.raises(RuntimeError, match="overwritten"):
        loss.backward()


@pytest.mark.parametrize("key", [np.s_[::-2], np.s_[:0], np.s_[1::3]])
def test_a_deep_copy_of_an_array_with_gaps(key):
    array = np.arange(9.0)[key]
    copied = copy.deepcopy(tinyres.from_numpy(array))
    assert copied.tolist() == array.tolist() and not np.shares_memory(copied.array, array)


def test_a_deep_copy_of_a_column_of_packed_records():
    records = np.array([(1, 0.1), (2, 0.2), (3, 0.3)], "i1, f8")
    assert copy.deepcopy(tinyres.from_numpy(records["f1"])).tolist() == [0.1, 0.2, 0.3]


def test_the_constructor_shares_float32_and_keeps_its_graph():
    array, x = np.ones(2, np.float32), tinyres.ones(2, requires_grad=True)
    assert np.shares_memory(tinyres.Tensor(array).array, array)
    assert not np.shares_memory(tinyres.Tensor(array, requires_grad=True).array, array)
    h = 2 * x
    same = tinyres.Tensor(h)
    h *= 3
    same.sum().backward()
    assert (same.tolist(), x.grad.tolist()) == ([6, 6], [6, 6])


def test_windows_that_overlap_refuse_a_write():
    x = tinyres.zeros(4)
    x.unfold(0, 2, 2).add_(1)
    with pytest.raises(RuntimeError, match="overlap"):
        x.unfold(0, 2, 1).add_(1)
    assert x.tolist() == [1] * 4
