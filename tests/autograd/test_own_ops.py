"""Ops and hooks that users write: `record`, `autograd.Function` and `register_hook`."""

import gc
import weakref

import pytest

import tinyres
from tinyres import autograd, tensor
from tinyres.autograd import Function, gradcheck, gradgradcheck, record


def leaf(*values):
    return tensor(values, dtype=tinyres.float64, requires_grad=True)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("record('f', x * 2, (x, lambda g: g))", r"'f' must be an array, not Tensor.*x\.array"),
        ("record('f', x.array)", "and inputs"),
        ("record('f', 2.0, (x, lambda g: g))", "must be an array, not float"),
        ("record(x.array, (x, lambda g: g))", "name first"),
        ("record('f', x.array, x, lambda g: g)", "must be a pair"),
        ("record('f', x.array, (x.array, lambda g: g))", "the Tensor itself"),
        ("record('f', x.array, (x, 2 * x))", "must be a function"),
        ("record('f', x.array, (x, lambda g: g.array))", "input 0 of 'f' returned ndarray"),
        ("record('f', x.array, (x, lambda g: None))", "returned NoneType"),
        ("record('f', x.array, (x, lambda g: g.sum()))", r"shape \(\), but that input has \(2,\)"),
        ("record('f', x.array, (x, lambda g, y: g))", "pass needs_output=True"),
        ("record('f', x.array, (x, lambda g: g), needs_output=True)", r"take \(grad, output\)"),
        ("record('f', x.array, (x, lambda g: len(5)))", "has no len"),
    ],
)
def test_a_mistake_in_record_is_named(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        eval(call, {"record": record, "x": leaf(1.0, 2.0)}).sum().backward()


def test_an_op_that_borrows_a_known_name_still_has_its_input_watched():
    x = leaf(1.0)
    y = record("relu", x.array.copy(), (x, lambda grad: grad * (x > 0)))
    x.data.fill_(-1)
    with pytest.raises(RuntimeError, match="overwritten"):
        y.backward()


class ExpAndProduct(Function):
    """Two outputs, a saved output, a setting, and a count that has no gradient."""

    calls = 0

    @staticmethod
    def forward(ctx, a, factor, b):
        y = a.exp()
        ctx.save_for_backward(a, b, y)
        ctx.factor = factor
        return y, factor * a * b, (a > 0).sum()

    @staticmethod
    def backward(ctx, of_exp, of_product, _):
        ExpAndProduct.calls += 1
        a, b, y = ctx.saved_tensors
        return of_exp * y + ctx.factor * of_product * b, None, ctx.factor * of_product * a


def test_a_function_has_two_right_derivatives():
    def both(a, b):
        return ExpAndProduct.apply(a, 3, b)[:2]

    inputs = (leaf(0.5, -1.0), leaf(2.0))
    assert gradcheck(both, inputs) and gradgradcheck(both, inputs)


def test_a_function_s_backward_runs_once_and_its_graph_is_freed_without_the_collector():
    a, b, ExpAndProduct.calls = leaf(0.0, 1.0), leaf(2.0), 0
    gc.disable()
    try:
        y, product, count = ExpAndProduct.apply(a, 3, b)
        (y[0] + product.sum()).backward(retain_graph=True)
        node = weakref.ref(y._node.parents[0])
        del y, product
        assert node() is None
    finally:
        gc.enable()
    assert (a.grad.tolist(), b.grad.tolist(), count.item()) == ([7, 6], [3], 1)
    assert ExpAndProduct.calls == 1


def test_a_function_that_returns_its_input_reverses_a_gradient():
    class Reverse(Function):
        forward = staticmethod(lambda ctx, x: x)
        backward = staticmethod(lambda ctx, grad: grad.neg_())

    x = leaf(1.0, 2.0)
    (Reverse.apply(x) + x * 3).sum().backward()
    assert x.grad.tolist() == [2, 2]


def test_a_function_refuses_a_missing_gradient_and_an_overwritten_tensor():
    class Forgetful(Function):
        forward = staticmethod(lambda ctx, a, b: a + b)
        backward = staticmethod(lambda ctx, grad: grad)

    with pytest.raises(ValueError, match="1 gradients for 2 arguments"):
        Forgetful.apply(leaf(1.0), leaf(1.0)).backward()
    a = leaf(1.0)
    y = ExpAndProduct.apply(a, 1, a)[0]
    a.data.zero_()
    with pytest.raises(RuntimeError, match="overwritten"):
        y.backward()


def test_hooks_see_the_whole_gradient_in_order_and_may_replace_it():
    x, seen = leaf(1.0), []
    h = x * 2
    h.retain_grad()
    h.register_hook(lambda grad: seen.append(grad.item()))
    h.register_hook(lambda grad: 10 * grad)
    x.register_hook(lambda grad: grad + 1)
    x.register_hook(pytest.fail).remove()
    (h + 3 * h).backward()
    assert (seen, h.grad.item(), x.grad.item()) == ([4], 40, 81)


def test_a_hook_must_keep_the_shape():
    x = leaf(1.0, 2.0)
    x.register_hook(lambda grad: grad.sum())
    with pytest.raises(TypeError, match=r"shape \(2,\)"):
        x.sum().backward()


def test_variable_and_backward_from_several_tensors():
    x = tensor([1.0, 2.0], requires_grad=True)
    autograd.backward([x.sum(), x * x], [None, tensor([1.0, 10.0])])
    assert x.grad.tolist() == [3, 41]


def test_an_own_op_takes_no_facts_from_its_name():
    x = tinyres.ones(2, requires_grad=True)
    y = tinyres.autograd.record("mul", x.array**2, (x, lambda grad: 2 * x * grad))
    x.detach().zero_()
    with pytest.raises(RuntimeError, match="overwritten"):
        y.sum().backward()
