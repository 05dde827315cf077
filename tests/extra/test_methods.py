"""Tensor methods and top-level functions against finite differences and against PyTorch."""

import warnings

import numpy as np
import pytest

import tinyres
from tests.extra.method_cases import METHODS, call_of
from tests.support import op_checks


@pytest.mark.parametrize("expression", METHODS)
def test_two_derivatives_match_finite_differences_and_float32_stays(expression):
    call = call_of(expression)
    found = op_checks.derivatives(tinyres, call)
    op_checks.check_finite_differences(call, found)
    op_checks.check_float32(call, found)


def value_and_gradients(T, call):
    inputs = call.tensors(T)
    y = call.function(T, *inputs)
    upstream = T.tensor(op_checks.noise(0, [y.shape])[0])
    grads = T.autograd.grad(y, inputs, upstream, materialize_grads=True)
    return [op_checks.host(each) for each in (y, *grads)]


@pytest.mark.parametrize("expression", METHODS)
def test_value_and_gradients_are_pytorch_s(expression):
    torch, call = pytest.importorskip("torch"), call_of(expression)
    if "//" in expression:  # PyTorch has no derivative for it
        ours, theirs = (
            op_checks.host(call.function(T, *call.tensors(T))) for T in (tinyres, torch)
        )
        return op_checks.assert_same([ours], [theirs], 1e-9)
    return op_checks.assert_same(*(value_and_gradients(T, call) for T in (tinyres, torch)), 1e-9)


# With x = [[1, -2], [0, 4]] in float64, and n = [3, -7, 3] in int64.
WITHOUT_GRADIENTS = """
    x.new_zeros(2, 3), x.new_ones((1,), dtype=T.long), n.new_full((2,), 7), x.new_tensor([1, 2])
    x.new([1, 2]), x.new(x.size()).zero_(), x.new_empty(size=(0, 2)), T.empty_like(n).shape
    T.Tensor(2, 3).zero_(), T.Tensor(2).zero_(), T.Tensor(x.shape[1:]).zero_(), T.Tensor([2, 3])
    T.FloatTensor(1, 2, 3).zero_(), T.LongTensor([1, 2]), T.Tensor(), T.Tensor((2, 3))
    x.type(T.LongTensor), n.type(T.Tensor), n.type(x.dtype), n.type_as(x), n.int(), n.byte()
    isinstance(n, T.LongTensor), isinstance(x, T.FloatTensor), x.is_cuda, x.grad_fn
    x.shape.numel(), x.dim(), n.type_as(other=x), x.sum().movedim(0, 0)
    x.T.is_contiguous(), x.is_contiguous(), (x.T * 2).is_contiguous(), x[:, :1].is_contiguous()
    n // 2, n % 2, n.fmod(2), n.div(-2, rounding_mode="trunc"), n.cumsum(0), n.prod()
    (n > 0).cumsum(0), n.sum(dtype=T.float64), n.softmax(0, dtype=T.float64), n ^ 5
    x.nonzero(), x.nonzero(as_tuple=True), T.where(x > 0), x.count_nonzero(0)
    n.sort(descending=True, stable=True), n.argsort(stable=True), T.bincount(n.abs(), minlength=9)
    T.unique(n), T.unique(n, return_inverse=True, return_counts=True)
    x.logical_and(x.T), x.logical_or(x.T), x.logical_xor(x.T), x.logical_not(), T.gt(x, 0)
    (x * T.inf).isinf(), x.isclose(x.T), x.equal(x.T), x.allclose(x + 1e-9)
    T.pow(2, x), T.add(1, x), T.square(input=x), x.squeeze(()), x[:1].squeeze(())
    T.arange(n[0]), T.arange(0.0, -8.1, -4.0, dtype=T.long), T.linspace(4.3, 0, 5, dtype=T.long)
    T.finfo(x.dtype).eps, T.finfo(T.float32).min, T.iinfo(T.int32).max
    T.log2(T.tensor([8.0, 2**29])), T.normal(x, 0.0), T.bernoulli((x > 0).double())
"""


def plain(value):
    if isinstance(value, tuple):
        return [plain(part) for part in value]
    if hasattr(value, "requires_grad"):
        return [
            value.numpy().dtype.name,
            tuple(value.shape),
            value.double().numpy().round(12).tolist(),
        ]
    return value


@pytest.mark.parametrize("line", WITHOUT_GRADIENTS.strip().splitlines(), ids=str.strip)
def test_results_without_gradients_are_pytorch_s(line):
    def run(T):
        x, n = T.tensor([[1, -2], [0, 4]]).double(), T.tensor([3, -7, 3])
        with warnings.catch_warnings(action="ignore"):
            return plain(eval(line.strip(), {"T": T, "x": x, "n": n}))

    assert run(tinyres) == run(pytest.importorskip("torch"))


@pytest.mark.parametrize(
    ("draw", "mean", "variance"),
    [
        ("x.bernoulli_(0.2, generator=g)", 0.2, 0.16),
        ("x.exponential_(2, generator=g)", 0.5, 0.25),
        ("x.random_(1, 4, generator=g)", 2, 2 / 3),
        ("x.normal_(1, 2, generator=g)", 1, 4),
        ("T.normal(1, 2, x.shape, generator=g)", 1, 4),
        ("T.normal(x + 1, x + 2, generator=g)", 1, 4),
        ("T.rand(x.shape, generator=g)", 0.5, 1 / 12),
        ("T.randint(2, x.shape, generator=g)", 0.5, 0.25),
        ("T.multinomial(T.ones(2), len(x), True, generator=g)", 0.5, 0.25),
    ],
)
def test_a_generator_repeats_its_draws_and_leaves_the_shared_one_alone(draw, mean, variance):
    state = tinyres.get_rng_state()
    first, second = (
        eval(draw, {"T": tinyres, "x": tinyres.zeros(20_000), "g": g}).float()
        for g in (tinyres.Generator().manual_seed(5), tinyres.Generator().manual_seed(5))
    )
    assert first.equal(second) and tinyres.get_rng_state() == state
    assert (first.mean().item(), first.var().item()) == pytest.approx((mean, variance), rel=0.06)


def test_set_grad_enabled_as_a_block_a_decorator_and_a_statement():
    with tinyres.set_grad_enabled(False):
        assert not tinyres.is_grad_enabled()
    quiet = tinyres.set_grad_enabled(False)(tinyres.is_grad_enabled)
    assert tinyres.is_grad_enabled() and not quiet()
    with tinyres.enable_grad():
        tinyres.set_grad_enabled(False)
        assert not tinyres.is_grad_enabled()
    assert tinyres.is_grad_enabled()


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("T.einsum('ij,jk', x)", "names 2 operands"),
        ("T.einsum('i', x)", "each axis"),
        ("T.einsum('ij,jk', x, x)", "sizes 3 and 2"),
        ("T.einsum('ii', x)", "letter twice"),
        ("x.sum().sort()", "sort expects"),
        ("x.sum().median(0)", "sort expects"),
        ("x.sum().unfold(0, 1, 1)", "unfold expects"),
        ("x.take_along_dim(x.long())", "dim"),
        ("x.repeat_interleave(2, output_size=12)", "output_size"),
        ("T.diff(x, append=x)", "append"),
        ("T.autograd.gradgradcheck(T.exp, x, x)", "positional"),
        ("type('F', (T.autograd.Function,), {'setup_context': print}).apply(x)", "into forward"),
        ("T.einsum('ij->k', x)", "an operand's"),
        ("T.einsum('i1', x)", "cannot read"),
        ("x.repeat(2)", "each axis"),
        ("x.unfold(1, 4, 1)", "do not fit"),
        ("x.unfold(1, 2, 1).zero_()", "cannot be written"),
        ("x.narrow(1, 2, 2)", "within 3"),
        ("x.index_select(0, T.tensor([2]))", "outside 0 to 1"),
        ("x.clamp_min(1, 2)", "clamp_min"),
        ("x.tan(1)", r"^tan\(\)"),
        ("x.long() // 0", "by 0"),
        ("x.half()", "float32"),
    ],
)
def test_mistakes_are_named(code, message):
    with pytest.raises(Exception, match=message):
        eval(code, {"T": tinyres, "x": tinyres.ones(2, 3)})


def test_numpy_s_ufuncs_give_tensors_and_drop_no_gradient():
    x, array = tinyres.tensor([1.0, 4.0]), np.float32([2, 3])
    assert np.sqrt(x).unsqueeze(0).tolist() == [[1, 2]]
    assert type(np.argmax(x)) is np.int64 and type(np.cumsum(x)) is np.ndarray
    x.requires_grad_()
    (array * x + array[0] * x).sum().backward()
    assert x.grad.tolist() == [4, 5]
    with pytest.raises(RuntimeError, match="detach"):
        np.sqrt(x)


def test_a_power_of_the_base_has_a_whole_logarithm():
    powers = np.arange(-20, 21)
    for base, log in (2.0, tinyres.log2), (10.0, tinyres.log10):
        assert log(tinyres.tensor(base**powers).float()).tolist() == powers.tolist()


def test_an_axis_may_be_an_integer_of_numpy():
    assert tinyres.arange(3).roll(1, np.int64(0)).tolist() == [2, 0, 1]
