"""Random programs with every write in place: PyTorch's results, and the same under no_grad."""

import random
import re

import numpy as np
import pytest

import tinyres
from tinyres import nn, no_grad, tensor
from tinyres.nn import functional as F

# t and u are earlier results, w is a tracked number, and i = [0].
READS = """
    t * w; t * t; t.tanh(); t.sin(); t + w; t.clone(); t[1:]; t[..., ::2]; t[0]; t[None]; t.detach()
    t.transpose(0, -1); t.flatten(); t.reshape(len(t), -1); t.contiguous(); t * u.mean(); t > 0
    F.max_pool2d(t, 2); F.layer_norm(t, t.shape[-1:], eps=0.5); F.interpolate(t, t.shape[2:])
    F.gelu(t); F.linear(t, u.flatten()[: t.shape[-1]][None]); t.clamp(min=0.1); t ** 2
"""
WRITES = """
    t += w; t -= u.mean(); t *= w; t /= w; t **= 2; t //= 0.37; t %= 0.37; t += t.sin(); t[1:] *= 3
    t &= t.roll(1); t |= t.roll(1); t ^= t.roll(1); t[0] = w; t[0] = t[-1] * 3; t[t > 0.1] += w
    t.add_(w); t.sub_(w, alpha=2); t.mul_(u.mean()); t.div_(w); t.pow_(2); t.neg_(); t.abs_()
    t.zero_(); t.fill_(0.3); t.copy_(u.mean()); t.masked_fill_(t > 0.1, 1)
    t.clamp_(-0.3, 0.7); t.clip_(max=0.7); t.clamp_min_(-0.3); t.floor_(); t.round_()
    t.relu_(); t.tanh_(); t.sigmoid_(); t.tanh_().exp_(); t.abs_().add_(1).log_().add_(1).sqrt_()
    t.lerp_(t.cos(), 0.3); t.addcmul_(w, w); t.addcdiv_(w, w + 1); t.tril_(); t.triu_()
    t.scatter_(0, t[:1].long() * 0, 0.3); t.scatter_add_(0, t[:1].long() * 0, t.cos())
    t.index_add_(0, i, t[:1].cos()); t.index_copy_(0, i, t[:1].cos()); t.index_fill_(0, i, 0.3)
    t.unsqueeze_(0); t.squeeze_(); t.t_(); t.contiguous().resize_(t.numel())
    F.relu(t, True); F.leaky_relu(t, 0.2, True); F.elu(t, 1.0, True); F.silu(t, True)
    F.relu6(t, True); F.hardtanh(t, inplace=True); F.selu(t, True); F.celu(t, 2.0, True)
    F.mish(t, True); F.hardswish(t, True); F.hardsigmoid(t, True); F.dropout(t, 1.0, True, True)
"""
RANDOM_OR_NO_WRITE = "bernoulli_ exponential_ normal_ random_ uniform_ detach_ requires_grad_"
READS, WRITES = (re.split(r"\s*[;\n]\s*", text.strip()) for text in (READS, WRITES))


def test_every_method_and_operator_that_writes_is_in_the_programs():
    methods = {name for name in dir(tinyres.Tensor) if re.fullmatch(r"[a-z]\w*[a-z]_", name)}
    used = set(re.findall(r"(\w+_)\(", " ".join(WRITES)))
    assert methods - used == set(RANDOM_OR_NO_WRITE.split())
    for name in ["add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "and", "or", "xor"]:
        assert hasattr(tinyres.Tensor, f"__i{name}__")


def play(T, seed, steps):
    """Every tensor at the end, and the leaves. They start from a convolution, in its order."""
    rng = np.random.default_rng(seed)
    x = T.tensor(rng.standard_normal((16 if seed % 2 else 2, 1, 4, 4)))
    kernel = T.tensor(rng.standard_normal((2, 1, 1, 1)), requires_grad=True)
    w = T.tensor(0.7, dtype=T.float64, requires_grad=True)
    tensors = [T.nn.functional.conv2d(x, kernel)]
    for code, first, second in steps:
        names = {"t": tensors[first % len(tensors)], "u": tensors[second % len(tensors)]}
        names |= {"w": w, "F": T.nn.functional, "i": T.tensor([0])}
        if code in WRITES:
            exec(code, names)
        else:
            tensors.append(eval(code, names))
    return tensors, [kernel, w]


def valid_steps(torch, seed):
    """Steps are drawn, and kept if PyTorch can run them: for most seeds, backward too."""
    pick, steps = random.Random(seed), []
    while len(steps) < 8:
        step = pick.choice(pick.choice([READS, WRITES])), pick.randint(-2, 0), pick.randint(0, 9)
        try:
            tensors, _ = play(torch, seed, [*steps, step])
            if seed % 3:
                loss_of(torch, tensors).backward()
        except (RuntimeError, IndexError, ValueError, TypeError):
            continue
        if all(t.numel() and t.double().abs().max() < 1e4 for t in tensors):
            steps.append(step)
    return steps


def loss_of(T, tensors):
    weights = np.random.default_rng(0).standard_normal
    return sum((t * T.tensor(weights(tuple(t.shape)))).sum() for t in tensors)


def numbers(tensors):
    return [np.array(t.tolist(), float) for t in tensors]


def assert_close(ours, theirs, steps):
    for a, b in zip(numbers(ours), numbers(theirs), strict=True):
        assert a.shape == b.shape and np.allclose(a, b, rtol=1e-6, atol=1e-6), steps


@pytest.mark.parametrize("seeds", [range(20), pytest.param(range(20, 400), marks=pytest.mark.long)])
def test_programs_give_pytorch_s_results_and_the_same_under_no_grad(seeds):
    torch = pytest.importorskip("torch")
    compared = 0
    for seed in seeds:
        steps = valid_steps(torch, seed)
        (ours, leaves), (theirs, their_leaves) = (
            play(tinyres, seed, steps),
            play(torch, seed, steps),
        )
        assert_close(ours, theirs, steps)
        with no_grad():
            assert_close(ours, play(tinyres, seed, steps)[0], steps)
        try:
            right = torch.autograd.grad(
                loss_of(torch, theirs), their_leaves, materialize_grads=True
            )
        except RuntimeError:  # it needs numbers that are gone, or has no rule for //
            continue
        try:
            found = tinyres.autograd.grad(loss_of(tinyres, ours), leaves, materialize_grads=True)
        except RuntimeError as error:  # only a write that is not recorded may be refused
            assert "overwritten" in str(error) and any("detach" in code for code, *_ in steps), (
                steps
            )
            continue
        assert_close(found, right, steps)
        compared += 1
    assert compared > len(seeds) / 2


@pytest.mark.parametrize(
    "code",
    [
        "h += h.sin()",
        "h *= F.linear(h, h.outer(h))",
        "y = h * h; h += 1; h *= h; h += y",
        "y = h[1:].exp() * h[:2]; h[1:] *= y; h += y.sum()",
        "h = h.exp(); y = h.log(); F.silu(h, True); h += y",
        "y = h.cos(); h.unsqueeze_(0); h *= y",
        "h += Square.apply(h)",
        "h += square(h)",
        "h = exponential(h); h += 1",
    ],
)
def test_rules_keep_the_numbers_that_a_recorded_write_replaces(code):
    class Square(tinyres.autograd.Function):
        forward = staticmethod(lambda ctx, x: ctx.save_for_backward(x) or x * x)
        backward = staticmethod(lambda ctx, grad: 2 * grad * ctx.saved_tensors[0])

    def square(x):
        return tinyres.autograd.record("square", x.array**2, (x, lambda grad: 2 * grad * x))

    def exponential(x):
        value = np.exp(x.array)
        return tinyres.autograd.record(
            "exp", value, (x, lambda grad: grad * x.exp() * value / value)
        )

    def function(x):
        names = {"h": x * 1, "F": F, "Square": Square, "square": square, "exponential": exponential}
        exec(code, names)
        return names["h"]

    x = tensor([0.3, -0.7, 1.1], dtype=tinyres.float64, requires_grad=True)
    assert tinyres.autograd.gradcheck(function, x) and tinyres.autograd.gradgradcheck(function, x)


def test_a_rule_that_holds_a_raw_array_is_right_or_refuses():
    def square(x):
        raw = x.array
        return tinyres.autograd.record("square", raw**2, (x, lambda grad: 2 * grad * raw))

    x = tensor([3.0], requires_grad=True)
    h = x * 1
    h += square(h)
    h.backward()
    assert x.grad.item() == 7
    h = x * 1
    view = h[:]
    h += square(h)
    with pytest.raises(RuntimeError, match="'square' used was overwritten"):
        view.backward()


def test_a_tensor_that_changed_shape_keeps_its_history():
    x = tinyres.ones(3, requires_grad=True)
    h = x * 1
    h.unsqueeze_(0)
    h.mul_(2)
    h.retain_grad()
    h.sum().backward()
    assert (x.grad.tolist(), h.grad.tolist()) == ([2, 2, 2], [[1, 1, 1]])


@pytest.mark.parametrize("grad_mode", [tinyres.enable_grad, no_grad])
def test_inplace_changes_its_input_in_both_modes(grad_mode):
    with grad_mode():
        h = F.max_pool2d(tinyres.full((1, 2, 2), -3.0, requires_grad=True), 2)
        assert (F.relu(h, inplace=True) + h).item() == 0


def test_augmented_operators_write_in_place():
    masks, p = [tensor([True, True])], nn.Parameter(tensor([3.0]))
    for mask in masks:
        mask &= tensor([True, False])
    same = p
    with no_grad():
        same **= 2
    assert (masks[0].tolist(), p.tolist()) == ([True, False], [9])


def test_a_slice_can_be_scaled_in_place():
    x = tinyres.ones(3, requires_grad=True)
    h = x.clone()
    h[1:] *= 3
    h.sum().backward()
    assert x.grad.tolist() == [1, 3, 3]


@pytest.mark.parametrize("batch", [2, 16])
def test_numpy_s_writes_reach_every_view_of_a_convolution_s_output(batch):
    with no_grad():
        y, z = (nn.Conv2d(2, 3, 3, padding=1)(tinyres.randn(batch, 2, 4, 4)) for _ in range(2))
    row, array = y[0], z.numpy()
    y.view(batch, -1).numpy()[:] = 0
    flat = z.view(-1)
    array[:] = 0
    assert not (y.any() or row.any() or flat.any())


def test_a_function_that_returns_none_leaves_no_gradient():
    class First(tinyres.autograd.Function):
        forward = staticmethod(lambda ctx, a, b: a * b)
        backward = staticmethod(lambda ctx, grad: (grad, None))

    a, b = (nn.Parameter(tinyres.ones(2)) for _ in range(2))
    First.apply(a, b * 2).sum().backward()
    assert (a.grad.tolist(), b.grad) == ([1, 1], None)


def test_inplace_on_data_spares_the_layer_that_read_it():
    x, w = tensor([-1.0, 2.0]), tinyres.ones(2, requires_grad=True)
    (x * w + F.relu(x, inplace=True)).sum().backward()
    assert (x.tolist(), w.grad.tolist()) == ([0, 2], [-1, 2])


def test_a_tensor_that_is_read_for_ever_keeps_no_long_list():
    frozen, w = tinyres.ones(1), tinyres.ones(1, requires_grad=True)
    for _ in range(1000):
        (frozen * w).backward()
    assert len(frozen._version.readers) <= 64


def test_resize_and_only_inputs_work_as_older_scripts_use_them():
    images, x = tinyres.arange(6.0), tinyres.ones(1, requires_grad=True)
    assert images.resize_(2, 3) is images and images.tolist() == [[0, 1, 2], [3, 4, 5]]
    assert tinyres.autograd.grad(3 * x, x, only_inputs=True)[0].item() == 3
