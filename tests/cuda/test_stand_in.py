"""The stand-in must refuse what CuPy refuses, and allow only what the real CuPy has."""

import functools
import inspect
import re

import numpy as np
import pytest

from tests.support import strict_cupy as xp

REFUSED = {
    "conversion to NumPy": lambda a: np.asarray(a),
    "host operand": lambda a: a + np.ones(3),
    "host operand on the left": lambda a: np.ones(3) * a,
    "list operand": lambda a: xp.maximum(a, [1, 2, 3]),
    "host value in an assignment": lambda a: a.__setitem__(..., np.ones(3)),
    "host array to a function": lambda a: xp.zeros_like(np.ones(3)),
    "where= on a ufunc": lambda a: xp.exp(a, where=True),
    "initial= on a reduction": lambda a: a.max(initial=0),
    "casting= on astype": lambda a: a.astype(int, casting="unsafe"),
    "device= on creation": lambda a: xp.zeros(3, device="cpu"),
    "errstate": lambda a: xp.errstate,
    "maximum.reduce": lambda a: xp.maximum.reduce,
    "__index__": lambda a: range(a.astype(int)[0]),
}


@pytest.mark.parametrize("call", REFUSED.values(), ids=REFUSED)
def test_refuses(call):
    with pytest.raises((TypeError, AttributeError)):
        call(xp.asarray(np.ones(3)))


def test_has_cupys_silent_habits(stand_in):
    a = xp.asarray(np.arange(6.0).reshape(2, 3))
    assert (a.T * 2).flags.c_contiguous
    total = a.sum()
    assert isinstance(total, xp.ndarray) and xp.transfers["to host"] == 0
    assert float(total) == 15 and xp.transfers["to host"] == 1
    assert a[..., xp.asarray([4])].tolist() == [[1], [4]]


@pytest.fixture(scope="module")
def cupy():
    module = pytest.importorskip("cupy", reason="needs the CuPy wheel, but no GPU")
    assert module.__version__.startswith("14.")
    return module


def parameters_of(function):
    try:
        return list(inspect.signature(function).parameters)
    except ValueError:  # compiled: the signature is the docstring's first line
        listed = re.search(r"\((.*)\)", function.__doc__).group(1)
        return [part.split("=")[0].split(":")[0].split()[-1] for part in listed.split(",")]


def test_functions_and_keywords_are_the_real_ones(cupy):
    for owner, table in ((cupy, xp.FUNCTIONS), (cupy.ndarray, xp.METHODS)):
        for name, allowed in table.items():
            real = [each for each in parameters_of(getattr(owner, name)) if each != "self"]
            assert real[: len(allowed.split())] == allowed.split(), name


def test_every_other_name_is_a_real_one(cupy):
    assert all(isinstance(getattr(cupy, name), cupy.ufunc) for name in xp.UFUNCS)
    ours = {"__getattr__", "__module__", "__dict__", "__weakref__"}
    members = [name for name in vars(xp.ndarray) if not re.match("_[a-z]", name)]
    assert {name for name in (*members, *xp.ATTRIBUTES) if not hasattr(cupy.ndarray, name)} <= ours
    paths = "asarray ix_ may_share_memory add.at cuda.is_available cuda.Device.synchronize"
    for path in [*paths.split(), "cuda.runtime.getDeviceProperties"]:
        assert callable(functools.reduce(getattr, path.split("."), cupy))
