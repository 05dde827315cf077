import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tinyres
from tinyres.nn.utils import clip_grad_norm_


def holding(gradient, library=tinyres):
    p = library.zeros_like(gradient, requires_grad=True)
    p.grad = gradient
    return p


@given(
    st.lists(st.lists(st.integers(1, 3), max_size=3), min_size=1, max_size=3),
    st.sampled_from([0, 1e-3, 1, 100]),
    st.sampled_from([0, 0.5, 5, math.inf]),
    st.sampled_from([1, 2, 3.5, math.inf, "inf"]),
)
def test_it_is_pytorch_s(torch, shapes, size, max_norm, norm_type):
    arrays, found = [(size * tinyres.randn(shape).double()).array for shape in shapes], []
    for library in (tinyres, torch):
        ps = [holding(library.tensor(array), library) for array in arrays]
        length = library.nn.utils.clip_grad_norm_(iter(ps), max_norm, norm_type)
        found.append([length.item(), *(g for p in ps for g in p.grad.flatten().tolist())])
    assert found[0] == pytest.approx(found[1], rel=1e-12)


@pytest.mark.parametrize(("size", "dtype"), [(1e20, tinyres.float32), (1e200, tinyres.float64)])
def test_gradients_whose_squares_overflow_are_clipped_not_zeroed(size, dtype):
    p = holding(tinyres.full((100,), size, dtype=dtype))
    length = clip_grad_norm_(p, 1)
    assert length.item() == pytest.approx(10 * size) and length.dtype == p.grad.dtype == dtype
    assert p.grad.tolist() == pytest.approx([0.1] * 100)


@pytest.mark.parametrize("bad", [math.inf, math.nan])
def test_a_gradient_that_is_not_finite_shows_in_the_length(bad):
    length = clip_grad_norm_(holding(tinyres.tensor([1, bad])), math.inf)
    np.testing.assert_equal(length.item(), bad)


def test_a_repeated_parameter_counts_once_and_one_without_a_gradient_not_at_all():
    p, idle = holding(tinyres.tensor([3.0, 4.0])), tinyres.ones(1, requires_grad=True)
    assert clip_grad_norm_([p, idle, p], 1).item() == 5
    assert p.grad.tolist() == pytest.approx([0.6, 0.8], rel=1e-5)
    assert clip_grad_norm_([idle], 1).item() == 0


@pytest.mark.parametrize("max_norm", [-1, math.nan])
def test_max_norm_must_be_a_length(max_norm):
    with pytest.raises(ValueError, match="max_norm"):
        clip_grad_norm_(holding(tinyres.ones(1)), max_norm)
