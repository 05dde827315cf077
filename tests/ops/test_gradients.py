"""Every op in the table, over shapes, axes, settings and memory layouts."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

import tinyres
from tests.support import op_checks
from tests.support.op_cases import CASES, calls


@pytest.mark.parametrize("name", CASES)
@given(data=st.data())
def test_two_derivatives_match_finite_differences_and_float32_stays(name, data):
    call = data.draw(calls(name))
    found = op_checks.derivatives(tinyres, call)
    op_checks.check_finite_differences(call, found)
    op_checks.check_float32(call, found)


@pytest.mark.parametrize("name", CASES)
@given(data=st.data())
def test_value_and_two_derivatives_match_pytorch(name, data):
    torch = pytest.importorskip("torch")
    call = data.draw(calls(name))
    op_checks.check_against_pytorch(torch, call, op_checks.derivatives(tinyres, call))
