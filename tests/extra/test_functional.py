"""The composed functions: two derivatives, PyTorch's values, and the places where they are hard."""

import math
import warnings

import pytest

import tinyres
from tests.extra.layer_cases import FUNCTIONS, call_of
from tests.support import op_checks
from tinyres.nn import functional as F

every_case = pytest.mark.parametrize("case", FUNCTIONS, ids=lambda case: case[0])


@every_case
def test_two_derivatives_match_finite_differences_and_float32_stays(case):
    call = call_of(*case)
    found = op_checks.derivatives(tinyres, call)
    op_checks.check_finite_differences(call, found)
    op_checks.check_float32(call, found)


@every_case
def test_cupy_gives_the_same(case, cuda):
    found = [value_and_gradients(tinyres, call_of(*case), device) for device in (cuda, "cpu")]
    op_checks.assert_same(*found, 1e-9)


def value_and_gradients(T, call, device="cpu"):
    inputs = call.tensors(T, device=device)
    y = call.function(T, *inputs)
    y.backward(T.tensor(op_checks.noise(0, [y.shape])[0], device=device))
    return [op_checks.host(each) for each in (y, *(x.grad for x in inputs))]


@every_case
def test_value_and_gradients_are_pytorch_s(case):
    torch = pytest.importorskip("torch")
    with warnings.catch_warnings(action="ignore"):  # it deprecates the older spellings
        expected = value_and_gradients(torch, call_of(*case))
    # PyTorch keeps a sixth and a rounding step in float32.
    tolerance = 1e-7 if "hardsigmoid" in case[0] else 1e-9
    op_checks.assert_same(value_and_gradients(tinyres, call_of(*case)), expected, tolerance)


def values_and_slopes(function, values):
    x = tinyres.tensor(values, requires_grad=True)
    y = function(x)
    y.backward(tinyres.ones_like(y))
    return y.tolist(), x.grad.tolist()


@pytest.mark.parametrize(
    ("name", "floor"),
    [("silu", 0), ("mish", 0), ("hardswish", 0), ("softplus", 0), ("elu", -1), ("celu", -1)],
)
@pytest.mark.parametrize("far", [1000.0, 2.0**100, math.inf])
def test_far_from_zero_a_smooth_relu_is_straight(name, floor, far):
    assert values_and_slopes(getattr(F, name), [-far, far]) == ([floor, far], [0, 1])


@pytest.mark.parametrize("name", ["silu", "mish", "softplus", "elu", "relu6", "hardswish"])
def test_nan_stays_nan(name):
    with warnings.catch_warnings(action="ignore"):
        assert getattr(F, name)(tinyres.tensor([math.nan, math.inf])).isnan().tolist() == [1, 0]


def test_slopes_at_kinks_and_digits_near_zero():
    assert values_and_slopes(F.relu6, [0.0, 3.0, 6.0])[1] == [0, 1, 0]
    assert values_and_slopes(lambda x: F.elu(x, 2), [0.0])[1] == [2]
    assert F.elu(tinyres.tensor(-1e-10)).item() == pytest.approx(-1e-10, rel=1e-6, abs=0)


def test_binary_cross_entropy_at_zero_and_one():
    target = tinyres.tensor([0.0, 1, 0, 1, 1])
    loss = lambda p: F.binary_cross_entropy(p, target, reduction="none")  # noqa: E731
    values, slopes = values_and_slopes(loss, [0.0, 0, 1, 1, 1e-20])
    assert values == pytest.approx([0, 100, 100, 0, 20 * math.log(10)])
    assert slopes == pytest.approx([0, -1e12, 1e12, 0, -1e12])


def test_zeros_have_no_direction_and_a_finite_gradient():
    values, slopes = values_and_slopes(lambda x: F.normalize(x, dim=0), [0.0, 0.0])
    assert (values, slopes) == ([0, 0], pytest.approx([1e12, 1e12]))
    values, slopes = values_and_slopes(lambda x: F.rms_norm(x, 2), [0.0, 0.0])
    assert (values, slopes) == ([0, 0], pytest.approx([2**11.5, 2**11.5]))


def test_in_a_tie_the_first_cell_wins_and_never_the_padding():
    flat = tinyres.full((1, 2, 2), -math.inf)
    assert F.max_pool2d(flat, 2, 2, 1, return_indices=True)[1].flatten().tolist() == [0, 1, 2, 3]
    corners = tinyres.tensor([[[0.0, 1], [1, 0]]])
    assert F.adaptive_max_pool2d(corners, 1, True)[1].item() == 1


@pytest.mark.parametrize(
    ("drop", "shape"), [(F.dropout1d, (40, 50, 3)), (F.dropout2d, (40, 50, 3, 2))]
)
def test_a_channel_is_dropped_whole(drop, shape):
    y = drop(tinyres.ones(shape), 0.75).flatten(2)
    assert tinyres.equal(y.amax(2), y.amin(2))
    assert set(y.flatten().tolist()) == {0, 4}
    assert y.mean().item() == pytest.approx(1, abs=0.15)


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("F.pad(image, (4, 0), 'reflect')", "cannot reflect-pad 4 values"),
        ("F.pad(image, (1, 1), 'replicate', 2)", "takes no value"),
        ("F.interpolate(image, 2, mode='linear')", "no mode 'linear'"),
        ("F.interpolate(image, 2, align_corners=True)", "align_corners"),
        ("F.interpolate(image, 2, mode='bilinear', antialias=True)", "antialias"),
        ("F.interpolate(image, (2, 2, 2))", "2 axes to resize"),
        ("F.pixel_shuffle(image, 2)", "2×2 squares"),
        ("F.conv1d(image[0], image[0, :, :2])", "transpose"),
        ("F.conv_transpose2d(image, image)", r"expects \(batch, 2,"),
        ("F.conv_transpose2d(image[:, :2], image, output_padding=1)", "below the stride"),
        ("F.max_pool1d(image, 2)", "max_pool1d expects"),
        ("F.prelu(image, image[0, 0, 0])", "4 slopes"),
        ("F.instance_norm(image[..., :1, :1])", "one pixel"),
        ("F.binary_cross_entropy(2 * image, image)", "with_logits"),
        ("F.l1_loss(image, image[0])", "make them equal"),
        ("F.binary_cross_entropy(image[0], image[0], image)", "does not broadcast"),
        ("F.cross_entropy(image, image, image[0, 0, 0])", "one per class"),
        ("F.one_hot(image.long(), 1)", "label 1 is outside"),
    ],
)
def test_a_mistake_is_named(code, message):
    with pytest.raises((ValueError, IndexError), match=message):
        eval(code, {"F": F, "image": tinyres.ones(2, 3, 4, 4)})


IN_PLACE = "celu dropout1d dropout2d hardsigmoid hardswish hardtanh mish relu6 selu"


@pytest.mark.parametrize("name", IN_PLACE.split())
def test_inplace_writes_the_same_result_into_the_input_and_keeps_its_gradient(name):
    def run(inplace):
        tinyres.manual_seed(0)
        leaf = (4 * tinyres.randn(3, 4, 5)).requires_grad_()
        x = leaf.clone()
        y = getattr(F, name)(x, inplace=inplace)
        assert x.equal(y if inplace else leaf)
        y.sum().backward()
        return y.tolist(), leaf.grad.tolist()

    assert run(True) == run(False)
