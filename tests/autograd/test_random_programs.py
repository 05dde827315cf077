"""Ops that are right alone must be right together: sharing inputs, through views, broadcast."""

import pytest
from hypothesis import given, settings

import tinyres
from tests.support import op_checks
from tests.support.programs import programs

many = settings(max_examples=max(settings().max_examples, 100))


@many
@given(programs())
def test_two_derivatives_match_finite_differences_and_float32_stays(program):
    found = op_checks.derivatives(tinyres, program)
    op_checks.check_finite_differences(program, found)
    single = op_checks.derivatives(tinyres, program, "float32")
    assert {array.dtype.name for array in op_checks.flat(single)} == {"float32"}


@many
@given(programs())
def test_value_and_two_derivatives_match_pytorch(program):
    torch = pytest.importorskip("torch")
    op_checks.check_against_pytorch(torch, program, op_checks.derivatives(tinyres, program))
