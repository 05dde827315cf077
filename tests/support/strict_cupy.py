"""A stand-in for CuPy that computes with NumPy and refuses what CuPy refuses. It is not a GPU.

It knows only the names and keywords below, which tests/cuda/test_stand_in.py checks against the
real CuPy. It says nothing about a GPU's speed or rounding.
"""

import operator
from collections import Counter
from types import SimpleNamespace

import numpy as np

# Each name with its parameters, in CuPy's order.
FUNCTIONS = {
    "arange": "start stop step dtype",
    "argsort": "a axis",
    "broadcast_to": "array shape",
    "concatenate": "tup axis",
    "flip": "a axis",
    "full": "shape fill_value dtype",
    "ones_like": "a dtype order subok shape",
    "stack": "tup axis",
    "tri": "N M k dtype",
    "where": "condition x y",
    "zeros": "shape dtype",
    "zeros_like": "a dtype order subok shape",
}
METHODS = {
    **dict.fromkeys(("all", "any", "max", "min"), "axis out keepdims"),
    **dict.fromkeys(("argmax", "argmin"), "axis out dtype keepdims"),
    **dict.fromkeys(("sum", "mean"), "axis dtype out keepdims"),
    "astype": "dtype order casting subok copy",
    "copy": "order",
    "ravel": "order",
    "swapaxes": "axis1 axis2",
}
UFUNCS = "cos exp isfinite isnan log log1p maximum minimum sign sin sqrt tanh".split()  # noqa: SIM905
ATTRIBUTES = ("shape", "ndim", "size", "dtype", "itemsize", "nbytes", "strides", "flags")

transfers = Counter()  # "to host" counts every wait for the device, "to device" every upload


def _unwrap(value):
    if isinstance(value, ndarray):
        return value._values
    if isinstance(value, np.ndarray | list):
        raise TypeError(f"Unsupported type {type(value)}")
    return value


def _wrap(values):
    return ndarray(np.asarray(values))  # even a reduction to one number stays on the device


def _elementwise(function, *operands):
    with np.errstate(all="ignore"):  # a GPU gives no warnings, and does not keep the memory order
        return ndarray(np.asarray(function(*map(_unwrap, operands)), order="C"))


def _checked(name, function, parameters):
    def call(*args, **keywords):
        names = parameters.split()
        if len(args) > len(names) or not set(keywords) <= set(names) - {"casting", "subok"}:
            raise TypeError(
                f"CuPy's {name} takes {parameters}; got {len(args)} and {set(keywords)}"
            )
        given = dict(zip(names, args, strict=False)) | keywords
        for key in set(given) & {"a", "array", "condition", "self"}:
            if not isinstance(given[key], ndarray):
                raise TypeError(f"{name} got {type(given[key])} for a device array")
        values = {
            key: [_unwrap(part) for part in value] if key == "tup" else _unwrap(value)
            for key, value in given.items()
        }
        by_position = list(values.values())[: len(args)]
        with np.errstate(all="ignore"):
            return _wrap(function(*by_position, **{key: values[key] for key in keywords}))

    return call


class ndarray:
    __array_ufunc__ = None  # stricter than CuPy, which would redirect np.exp(device_array)
    __hash__ = None

    def __init__(self, values):
        self._values = values

    def __getattr__(self, name):
        if name in ATTRIBUTES:
            return getattr(self._values, name)
        if name in METHODS:
            method = _checked(name, getattr(np.ndarray, name), f"self {METHODS[name]}")
            return lambda *args, **keywords: self._or_same(method(self, *args, **keywords))
        raise AttributeError(f"the CuPy stand-in's arrays have no {name}")

    def _or_same(self, result):
        return self if result._values is self._values else result

    def __array__(self, *args, **keywords):
        raise TypeError("Implicit conversion to a NumPy array is not allowed. Please use `.get()`")

    def __deepcopy__(self, memo):
        return self.copy()

    def __len__(self):
        return len(self._values)

    def reshape(self, *shape):
        return _wrap(self._values.reshape(*shape))

    def transpose(self, *axes):
        return _wrap(self._values.transpose(*axes))

    @property
    def T(self):
        return self.transpose()

    def get(self):
        transfers["to host"] += 1
        return self._values.copy()

    def item(self):
        return self.get().item()

    def tolist(self):
        return self.get().tolist()

    def __bool__(self):
        return bool(self.get())

    def __float__(self):
        return float(self.get())

    def __int__(self):
        return int(self.get())

    def __format__(self, spec):
        return format(self.get(), spec)

    def _key(self, key):
        """Index arrays wrap around instead of raising, and a mask has to be counted on the host."""
        parts = list(key) if isinstance(key, tuple) else [key]
        parts = [_unwrap(part) for part in parts]
        spans = [
            p.ndim if getattr(p, "dtype", None) == np.bool_ else int(p is not None) for p in parts
        ]
        axis = 0
        for index, part in enumerate(parts):
            if isinstance(part, np.ndarray) and part.dtype == np.bool_:
                transfers["to host"] += 1
            elif isinstance(part, np.ndarray):
                parts[index] = part % max(self.shape[axis], 1)
            axis += self.ndim - sum(spans) + 1 if part is ... else spans[index]
        return tuple(parts)

    def __getitem__(self, key):
        return _wrap(self._values[self._key(key)])

    def __setitem__(self, key, value):
        self._values[self._key(key)] = _unwrap(value)


def _operator(name, reflected=False):
    def method(self, other):
        if not isinstance(other, ndarray) and getattr(other, "__array_ufunc__", True) is None:
            return NotImplemented
        return _elementwise(getattr(operator, name), *(self, other)[:: -1 if reflected else 1])

    return method


def _ufunc(function):
    return lambda *operands: _elementwise(function, *operands)


def _in_place(name):
    def method(self, other):
        with np.errstate(all="ignore"):
            getattr(operator, f"__i{name}__")(self._values, _unwrap(other))
        return self

    return method


for _name in "add sub mul truediv floordiv mod pow matmul and or xor rshift".split():  # noqa: SIM905
    setattr(ndarray, f"__{_name}__", _operator(f"__{_name}__"))
    setattr(ndarray, f"__r{_name}__", _operator(f"__{_name}__", reflected=True))
    if _name != "matmul":
        setattr(ndarray, f"__i{_name}__", _in_place(_name))
for _name in ("eq", "ne", "lt", "le", "gt", "ge"):
    setattr(ndarray, f"__{_name}__", _operator(_name))
for _name in ("neg", "pos", "abs", "invert"):
    setattr(ndarray, f"__{_name}__", _ufunc(getattr(operator, _name)))
for _name in UFUNCS:
    globals()[_name] = _ufunc(getattr(np, _name))
for _name, _parameters in FUNCTIONS.items():
    globals()[_name] = _checked(_name, getattr(np, _name), _parameters)


def asarray(values):
    transfers["to device"] += not isinstance(values, ndarray)
    return values if isinstance(values, ndarray) else ndarray(np.array(values))


def may_share_memory(a, b):
    return np.may_share_memory(_unwrap(a), _unwrap(b))


def ix_(*vectors):
    return tuple(map(_wrap, np.ix_(*map(_unwrap, vectors))))


add = SimpleNamespace(at=lambda a, key, b: np.add.at(_unwrap(a), a._key(key), _unwrap(b)))
cuda = SimpleNamespace(
    is_available=lambda: True,
    Device=lambda: SimpleNamespace(synchronize=lambda: transfers.update(["to host"])),
    runtime=SimpleNamespace(getDeviceProperties=lambda _: {"name": b"a stand-in (not a GPU)"}),
)
