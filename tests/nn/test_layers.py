"""Every layer, over shapes and settings: against finite differences, and against PyTorch."""

import inspect
from typing import NamedTuple

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tinyres
from tests.extra.layer_cases import LAYERS
from tinyres import nn

sizes, flags = st.integers(1, 3), st.booleans()
any_shape = st.lists(sizes, min_size=1, max_size=3).map(tuple)
reductions = st.sampled_from(["mean", "sum", "none"])
epsilons = st.sampled_from([1e-5, 0.1])


class Case(NamedTuple):
    """Positional arguments for the layer, keyword ones, and NumPy arrays for its forward."""

    args: tuple
    options: dict
    inputs: list


def randn(*shape):
    return tinyres.randn(shape, dtype=tinyres.float64).array


def one_or_two(numbers):
    return numbers | st.tuples(numbers, numbers)


def some_of(draw, *arguments):
    """The first few, so that the defaults of the rest are tested too."""
    return tuple(draw(argument) for argument in arguments[: draw(st.integers(0, len(arguments)))])


def elementwise(*arguments):
    return lambda draw: Case(some_of(draw, *arguments), {}, [randn(*draw(any_shape))])


def softmax(draw):
    shape = draw(any_shape)
    return Case((draw(st.integers(-len(shape), len(shape) - 1)),), {}, [randn(*shape)])


def flatten(draw):
    dims = some_of(draw, st.sampled_from([0, 1, -3]), st.sampled_from([1, 2, -1]))
    return Case(dims, {}, [randn(*draw(st.tuples(sizes, sizes, sizes, sizes)))])


def linear(draw):
    shape = draw(any_shape)
    return Case((shape[-1], draw(sizes), *some_of(draw, flags)), {}, [randn(*shape)])


def conv(draw):
    groups, stride = draw(st.integers(1, 2)), draw(one_or_two(st.integers(1, 2)))
    named = ["valid", "same"] if stride == 1 else ["valid"]
    padding = draw(one_or_two(st.integers(0, 2)) | st.sampled_from(named))
    kernel = draw(one_or_two(st.sampled_from([1, 3]) if padding == "same" else sizes))
    channels = draw(sizes) * groups, draw(sizes) * groups
    args = (*channels, kernel, stride, padding, draw(one_or_two(st.integers(1, 2))), groups)
    batch = draw(st.sampled_from([(), (1,), (3,)]))
    return Case(args + some_of(draw, flags), {}, [randn(*batch, channels[0], 5, 6)])


def pool(draw):
    args = (draw(one_or_two(st.integers(2, 3))),)
    args += some_of(draw, st.none() | one_or_two(sizes), one_or_two(st.integers(0, 1)))
    return Case(args, {}, [randn(draw(sizes), 2, draw(sizes) + 2, draw(sizes) + 2)])


def adaptive_pool(draw):
    return Case((draw(one_or_two(sizes)),), {}, [randn(2, 2, draw(sizes) + 1, draw(sizes))])


def embedding(draw):
    padding = some_of(draw, st.integers(-4, 3))
    return Case((4, draw(sizes), *padding), {}, [tinyres.randint(4, draw(any_shape)).array])


def batch_norm(*pixel_axes):
    def case(draw):
        pixels = [draw(sizes) for _ in range(draw(st.sampled_from(pixel_axes)))]
        shape = (draw(sizes) + 2, draw(sizes), *pixels)
        settings = some_of(draw, epsilons, st.sampled_from([None, 0.0, 0.3]), flags, flags)
        return Case((shape[1], *settings), {}, [2 * randn(*shape) + 1])

    return case


def layer_norm(draw):
    normalized = draw(st.sampled_from([3, (4,), (2, 3), [3, 1]]))
    x = randn(*draw(any_shape)[1:], *np.atleast_1d(normalized))
    return Case((normalized, *some_of(draw, epsilons, flags, flags)), {}, [x])


def group_norm(draw):
    groups = draw(sizes)
    x = randn(draw(sizes), groups * draw(sizes), 3, *draw(any_shape)[2:])
    return Case((groups, x.shape[1], *some_of(draw, epsilons, flags)), {}, [x])


def paired_loss(draw):
    shape = draw(any_shape)
    target = tinyres.rand(shape, dtype=tinyres.float64).array
    return Case((), {"reduction": draw(reductions)}, [randn(*shape), target])


def label_loss(**more):
    def case(draw):
        batch, *rest = draw(any_shape)
        labels = tinyres.randint(3, (batch, *rest)).array
        labels.flat[0] = 0  # at least one is counted
        optional = {"reduction": reductions, "ignore_index": st.just(1)} | more
        options = draw(st.fixed_dictionaries({}, optional=optional))
        return Case((), options, [randn(batch, 3, *rest), labels])

    return case


def masks(draw, batch, heads, queries, keys):
    """(attn_mask, key_padding_mask), both bool or both float. The first key is never blocked."""
    is_bool = draw(flags)

    def mask(*shape):
        blocked = (randn(*shape) > 0) & (np.arange(keys) > 0)
        return blocked if is_bool else np.where(blocked, -np.inf, randn(*shape))

    per_head = [np.prod(batch, dtype=int) * heads] if draw(flags) else []
    both = mask(*per_head, queries, keys), mask(*batch, keys)
    return [each if draw(flags) else None for each in both]


def sequence(batch, length, width, batch_first):
    return randn(*batch, length, width) if batch_first else randn(length, *batch, width)


def attention(draw):
    heads, queries, keys, batch_first = draw(sizes), draw(sizes), draw(sizes), draw(flags)
    width, batch = heads * draw(sizes), draw(st.sampled_from([(), (1,), (2,)]))
    q, k, v = (sequence(batch, length, width, batch_first) for length in (queries, keys, keys))
    mask, padding = masks(draw, batch, heads, queries, keys)
    args = (width, heads, *some_of(draw, st.just(0.0), flags))
    inputs = [q, k, v, padding, draw(flags), mask, draw(flags)]
    return Case(args, {"batch_first": batch_first}, inputs)


def encoder_layer(draw):
    heads, length, batch_first = draw(st.integers(1, 2)), draw(sizes), draw(flags)
    batch = draw(st.sampled_from([(), (1,), (2,)]))
    activation = draw(st.sampled_from(["relu", "gelu"]))
    args = (4, heads, 3, 0.0, activation, draw(epsilons), batch_first, *some_of(draw, flags, flags))
    x = sequence(batch, length, 4, batch_first)
    return Case(args, {}, [x, *masks(draw, batch, heads, length, length)])


CASES = {
    "AdaptiveAvgPool2d": adaptive_pool,
    "AvgPool2d": pool,
    "BCEWithLogitsLoss": paired_loss,
    "BatchNorm1d": batch_norm(0, 1),
    "BatchNorm2d": batch_norm(2),
    "Conv2d": conv,
    "CrossEntropyLoss": label_loss(label_smoothing=st.just(0.2)),
    "Dropout": elementwise(st.sampled_from([0, 0.3, 1])),
    "Embedding": embedding,
    "Flatten": flatten,
    "GELU": elementwise(st.sampled_from(["none", "tanh"])),
    "GroupNorm": group_norm,
    "Identity": elementwise(sizes),
    "LayerNorm": layer_norm,
    "LeakyReLU": elementwise(st.sampled_from([0, 0.2, -2])),
    "Linear": linear,
    "LogSoftmax": softmax,
    "MSELoss": paired_loss,
    "MaxPool2d": pool,
    "MultiheadAttention": attention,
    "NLLLoss": label_loss(),
    "ReLU": elementwise(),
    "Sigmoid": elementwise(),
    "Softmax": softmax,
    "Tanh": elementwise(),
    "TransformerEncoder": encoder_layer,
    "TransformerEncoderLayer": encoder_layer,
}
CONTAINERS = {"Module", "ModuleDict", "ModuleList", "Parameter", "Sequential"}
BLOCKS = {"ConvBlock", "LinearBlock", "Plain", "Residual", "ZeroPadShortcut"}  # test_blocks.py
every_layer = pytest.mark.parametrize("name", CASES)
fewer = settings(max_examples=settings().max_examples // 2)


def build(library, name, case):
    if name == "TransformerEncoder":
        layer = build(library, "TransformerEncoderLayer", case)
        return library.nn.TransformerEncoder(layer, 2, library.nn.LayerNorm(4), False).double()
    return getattr(library.nn, name)(*case.args, **case.options).double()


def tensors(library, case):
    """Every finite float array is tracked, so targets and soft masks get gradients too."""
    return [
        library.tensor(x, requires_grad=bool(x.dtype.kind == "f" and np.isfinite(x).all()))
        if isinstance(x, np.ndarray)
        else x
        for x in case.inputs
    ]


def outputs_of(layer, inputs):
    result = layer(*inputs)
    return [y for y in (result if isinstance(result, tuple) else [result]) if y is not None]


def draw_case(data, name):
    tinyres.manual_seed(data.draw(st.integers(0, 2**32)))
    case = CASES[name](data.draw)
    layer = build(tinyres, name, case)
    for p in layer.parameters():  # ones and zeros would hide mistakes
        nn.init.normal_(p, std=0.7)
    return case, layer


@pytest.mark.parametrize("slope", [lambda x: 3 * x, lambda x: 2 * x.detach()])
def test_the_check_catches_a_wrong_first_or_second_derivative(check_derivatives, slope):
    def run():
        return [tinyres.autograd.record("square", x.array**2, (x, lambda grad: grad * slope(x)))]

    x = tinyres.tensor(randn(3), requires_grad=True)
    with pytest.raises(AssertionError):
        check_derivatives(run, [x])


def test_every_layer_has_a_case():
    composed = {layer.split("(")[0] for layer, *_ in LAYERS} | {"RNNBase", "RNNCellBase"}
    assert {name for name in nn.__all__ if name[0].isupper()} <= {
        *CASES,
        *CONTAINERS,
        *BLOCKS,
        *composed,
    }


@every_layer
@fewer
@given(data=st.data(), training=flags)
def test_first_and_second_derivatives(name, check_derivatives, data, training):
    case, layer = draw_case(data, name)
    inputs = tensors(tinyres, case)
    layer(*inputs)  # moves the running statistics off 0 and 1
    layer.train(training)
    if name == "Embedding":
        layer.padding_idx = None  # its row is denied its true gradient on purpose
    tracked = [x for x in (*inputs, *layer.parameters()) if getattr(x, "requires_grad", False)]
    check_derivatives(lambda: outputs_of(layer, inputs), tracked)


@every_layer
@fewer
@given(data=st.data())
def test_values_gradients_and_state_are_pytorch_s(name, torch, data):
    case, ours = draw_case(data, name)
    theirs = build(torch, name, case)
    assert list(ours.state_dict()) == list(theirs.state_dict())
    assert list(dict(ours.named_parameters())) == list(dict(theirs.named_parameters()))
    theirs.load_state_dict({k: torch.tensor(v.array) for k, v in ours.state_dict().items()})

    for step, training in enumerate([False] if name == "Dropout" else [True, True, False]):
        found, seed = [], data.draw(st.integers(0, 9)) + step
        for library, layer in ((tinyres, ours), (torch, theirs)):
            inputs, rng = tensors(library, case), np.random.default_rng(seed)
            outputs = outputs_of(layer.train(training), inputs)
            sum((y * library.tensor(rng.normal(size=y.shape))).sum() for y in outputs).backward()
            leaves = [x for x in (*inputs, *layer.parameters()) if getattr(x, "requires_grad", 0)]
            found.append([*outputs, *(x.grad for x in leaves), *layer.state_dict().values()])
        for got, expected in zip(*found, strict=True):
            got, expected = got.detach().numpy(), expected.detach().numpy()
            np.testing.assert_allclose(got, expected, rtol=1e-7, atol=1e-9, strict=True)


@every_layer
@settings(max_examples=settings().max_examples // 5)
@given(data=st.data())
def test_float32_stays_float32_and_inputs_are_untouched(name, data):
    case, layer = draw_case(data, name)
    arrays = [x.astype("f4") if getattr(x, "dtype", 0) == "f8" else x for x in case.inputs]
    inputs = tensors(tinyres, case._replace(inputs=arrays))
    outputs = outputs_of(layer.float(), inputs)
    sum(y.sum() for y in outputs).backward()
    assert {y.dtype for y in (*outputs, *(p.grad for p in layer.parameters()))} == {tinyres.float32}
    for x, array in zip(inputs, arrays, strict=True):
        np.testing.assert_array_equal(getattr(x, "array", x), array)


def assert_same_arguments(ours, theirs):
    """Each of our arguments is one of theirs, with the same default and in the same place."""
    own, known = (inspect.signature(f).parameters for f in (ours, theirs))
    for position, argument in enumerate(own.values()):
        if argument.kind == argument.POSITIONAL_OR_KEYWORD:
            assert list(known)[position] == argument.name
        if argument.name in known and argument.default is not argument.empty:
            default = known[argument.name].default
            if argument.name == "generator":  # None is our name for the shared one
                default = None
            assert argument.default == getattr(default, "__name__", default), argument.name


@every_layer
def test_layers_take_pytorch_s_arguments(name, torch):
    ours, theirs = getattr(nn, name), getattr(torch.nn, name)
    assert_same_arguments(ours, theirs)
    assert_same_arguments(ours.forward, theirs.forward)


def test_initializers_and_optimizers_take_pytorch_s_arguments(torch):
    schedules = tinyres.optim.lr_scheduler, torch.optim.lr_scheduler
    places = (nn.init, torch.nn.init), (nn.utils, torch.nn.utils), (tinyres.optim, torch.optim)
    for ours, theirs in (*places, schedules, (tinyres.utils.data, torch.utils.data)):
        for name in ours.__all__:
            if callable(getattr(theirs, name, None)) and name not in ("DataLoader", "Dataset"):
                assert_same_arguments(getattr(ours, name), getattr(theirs, name))


@pytest.mark.parametrize(
    ("name", "args"),
    [
        ("Linear", (40, 500)),
        ("Conv2d", (8, 500, (3, 2), 1, 0, 1, 2)),
        ("Embedding", (50, 40, 3)),
        ("BatchNorm2d", (3,)),
        ("GroupNorm", (2, 4)),
        ("TransformerEncoderLayer", (500, 2, 500)),
    ],
)
def test_layers_start_with_pytorch_s_spread(name, args, torch):
    ours, theirs = (getattr(library.nn, name)(*args).state_dict() for library in (tinyres, torch))
    for key, value in ours.items():
        rms = [np.sqrt(np.mean(x.numpy() ** 2)) for x in (value, theirs[key])]
        assert rms[0] == pytest.approx(rms[1], rel=4 / np.sqrt(value.numel())), key
        assert value.numpy().dtype == theirs[key].numpy().dtype
