"""`grad`, the checks built on it, and the Jacobians and Hessians of `functional`."""

import numpy as np
import pytest

import tinyres
import tinyres.nn.functional as F
from tests.support.op_cases import fixed
from tests.support.op_checks import assert_same, host, noise
from tinyres import tensor
from tinyres.autograd import functional, grad, gradcheck, gradgradcheck, record


def leaf(value):
    return tensor(value, dtype=tinyres.float64, requires_grad=True)


def test_grad_returns_gradients_and_stores_none():
    x = leaf(3.0)
    h = x * x
    found = grad([h * x, h], [x, h], [leaf(2.0), None])
    assert ([g.item() for g in found], x.grad) == ([60, 7], None)
    assert not any(g.requires_grad for g in found)


def test_grad_frees_only_the_part_that_it_walked():
    x = leaf(3.0)
    h = x * x
    y = h * h
    assert grad(y, h)[0].item() == 18
    assert grad(h, x)[0].item() == 6
    with pytest.raises(RuntimeError, match="already run"):
        grad(y, h)


def test_returned_gradients_share_no_memory():
    x, y, seed = leaf([1.0]), leaf([1.0]), tensor([1.0]).double()
    first, second = grad(x + y, [x, y], seed)
    first.zero_()
    assert (second.item(), seed.item()) == (1, 1)


def test_an_unused_input_is_an_error_none_or_zero():
    x, unused = leaf(1.0), leaf([1.0])
    with pytest.raises(RuntimeError, match="input 1.*allow_unused"):
        grad(x * x, [x, unused])
    assert grad(x * x, unused, allow_unused=True) == (None,)
    assert grad(x * x, unused, materialize_grads=True)[0].tolist() == [0]
    with pytest.raises(ValueError, match="as many grad_outputs"):
        grad(x * x, x, [None, None])


def test_derivatives_of_any_order():
    y = (x := leaf(2.0)) ** 5
    for expected in (80, 160, 240, 240, 120, 0):
        (y,) = grad(y, x, create_graph=True)
        assert y.item() == expected


def test_third_derivatives_through_convolution_norm_and_a_skip():
    x, w = (leaf(a) for a in noise(0, [(2, 1, 2, 2), (1, 1, 2, 1)]))

    def gradient(x, w):
        h = F.batch_norm(F.conv2d(x, w, padding="same"), None, None, training=True)
        return grad((x + h).sin().sum(), (x, w), create_graph=True)

    assert gradgradcheck(gradient, (x, w))


def cube(slope):
    return lambda x: record("cube", x.array**3, (x, lambda g: g * slope(x)))


def test_gradcheck_passes_a_right_rule_and_leaves_everything_as_it_was():
    x, state = leaf([[0.5, -1.0], [2.0, 3.0]]), tinyres.get_rng_state()

    def function(x, number, untracked):
        return cube(lambda x: 3 * x * x)(x) * number, untracked, x.argmax()

    inputs = (x.T.detach().requires_grad_(), 2, tinyres.ones(2))
    with tinyres.no_grad():
        assert gradcheck(function, inputs)
        assert gradgradcheck(function, inputs)
    assert (x.tolist(), inputs[0].grad) == ([[0.5, -1], [2, 3]], None)
    assert tinyres.get_rng_state() == state


@pytest.mark.parametrize(
    "function",
    [
        cube(lambda x: 3.01 * x * x),
        cube(lambda x: 3 * x * x * np.nan),
        lambda x: x.detach() * 2,
        lambda x: record("swap", x.array[::-1].copy(), (x, lambda g: g)),  # right if summed
    ],
)
def test_gradcheck_fails_a_wrong_rule(function):
    assert gradcheck(function, leaf([0.5, -1.0]), raise_exception=False) is False
    with pytest.raises(RuntimeError, match="element 0 of input 1 is .* by the rules, but"):
        gradcheck(lambda w, x: function(x) + w, (leaf(1.0), leaf([0.5, -1.0])))


@pytest.mark.parametrize(
    "function",
    [
        cube(lambda x: 3 * x * x.detach()),
        lambda x: record("twice", 2 * x.array, (x, lambda g: 2 * g.detach())),
    ],
)
def test_only_gradgradcheck_sees_a_constant_that_should_be_a_node(function):
    assert gradcheck(function, leaf([0.5, -1.0]))
    assert gradgradcheck(function, leaf([0.5, -1.0]), raise_exception=False) is False


def test_gradcheck_refuses_what_it_cannot_check():
    with pytest.raises(TypeError, match=r"\.double\(\)"):
        gradcheck(tinyres.exp, tensor([1.0], requires_grad=True))
    with pytest.raises(ValueError, match="requires_grad"):
        gradcheck(tinyres.exp, tensor([1.0]).double())


def test_jacobian_and_hessian_of_a_quadratic_form():
    a, x, v = (tensor(each) for each in noise(0, [(3, 3), (3,), (3,)]))
    h = a + a.T
    found = [
        functional.jacobian(lambda x: a @ x, x),
        functional.jvp(lambda x: a @ x, x, v)[1],
        functional.vjp(lambda x: a @ x, x, v)[1],
        functional.vjp(lambda x: x @ a @ x, x)[1],
        functional.hessian(lambda x: x @ a @ x, x),
        functional.hvp(lambda x: x @ a @ x, x, v)[1],
        functional.hessian(lambda x: v @ x, x),
    ]
    expected = [a, a @ v, v @ a, h @ x, h, h @ v, 0 * h]
    assert_same([each.numpy() for each in found], [each.numpy() for each in expected], 1e-12)


def test_functional_refuses_wrong_shapes():
    with pytest.raises(ValueError, match="one number"):
        functional.hessian(tinyres.exp, tinyres.ones(2))
    for v in (None, tinyres.ones(3)):
        with pytest.raises(ValueError, match=r"shapes \[\(2,\)\]"):
            functional.jvp(tinyres.exp, tinyres.ones(2), v)


def structure(result):
    return [structure(part) for part in result] if isinstance(result, tuple) else "tensor"


def leaves(result):
    return [x for part in result for x in leaves(part)] if isinstance(result, tuple) else [result]


@pytest.mark.parametrize("create_graph", [False, True])
@pytest.mark.parametrize("arguments", ["one", "two", "the same twice"])
@pytest.mark.parametrize("name", functional.__all__)
def test_functional_matches_pytorch(name, arguments, create_graph):
    torch = pytest.importorskip("torch")

    def function(a, b=1.5):
        y = (a * b).sin()
        if name in ("hessian", "hvp"):
            return (y * a).sum()
        return y if arguments == "one" else (y, (a * b).exp().sum(0))

    def run(T):
        a, b = (T.tensor(each, requires_grad=True) for each in noise(0, [(2, 3), (3,)]))
        inputs = {"one": a, "two": (a, b), "the same twice": (a, a)}[arguments]
        like = function(*leaves(inputs)) if name == "vjp" else inputs
        v = tuple(fixed(T, each, a) for each in noise(1, [x.shape for x in leaves(like)]))
        extra = [] if name in ("jacobian", "hessian") else [v if len(v) > 1 else v[0]]
        method = getattr(T.autograd.functional, name)
        result = method(function, inputs, *extra, create_graph=create_graph)
        found = leaves(result)
        assert {x.requires_grad for x in found} == {create_graph}
        if create_graph:
            found += T.autograd.grad(sum((x * x).sum() for x in found), a)
        return structure(result), [host(x) for x in found]

    ours, theirs = run(tinyres), run(torch)
    assert ours[0] == theirs[0]
    assert_same(ours[1], theirs[1], 1e-12)
