"""Module methods that PyTorch programs expect, and that are composed of the others."""

from __future__ import annotations

from collections.abc import Callable, Iterator, MutableMapping
from typing import TYPE_CHECKING, Any

from ...core.dtypes import DType
from ...core.tensor import Tensor
from ...missing import advice_for
from ..parameter import Parameter
from .backward_hooks import register_full_backward_hook
from .pickled import restore

Module = Any  # the class is built on this file


def get_attribute(module: Module, name: str) -> Any:
    """In PyTorch, `__getattr__` is what finds parameters, so subclasses call it for them."""
    if name in vars(module):
        return vars(module)[name]
    if isinstance(getattr(type(module), name, None), property):
        return object.__getattribute__(module, name)  # raises the property's own error again
    message = f"{type(module).__name__!r} object has no attribute {name!r}"
    advice = advice_for("tinyres.nn.Module", name)
    raise AttributeError(f"{message}: {advice}" if advice else message, name=name, obj=module)


def get_submodule(module: Module, target: str) -> Any:
    return _found_at(module, target, "modules") if target else module


def get_parameter(module: Module, target: str) -> Tensor:
    return _found_at(module, target, "parameters")


def get_buffer(module: Module, target: str) -> Tensor:
    return _found_at(module, target, "buffers")


def _found_at(module: Module, target: str, kind: str) -> Any:
    path, _, name = target.rpartition(".")
    found = getattr(get_submodule(module, path), f"_{kind}").get(name)
    if found is None:
        raise AttributeError(f"{target} is not one of the model's {kind}")
    return found


def as_type(module: Module, dst_type: DType) -> Module:
    return module.to(Tensor(0.0).type(dst_type))


class View:
    """A property that a subclass may shadow with an attribute of its own."""

    def __init__(self, make: Callable[[Any], Registry]) -> None:
        self._make = make

    def __get__(self, module: Module | None, cls: type) -> Any:
        return self if module is None else self._make(module)


class Registry(MutableMapping[str, Any]):
    """PyTorch's `_modules` or `_parameters`: a live view of the attributes of one kind."""

    def __init__(self, module: Module, kind: type) -> None:
        self._module, self._kind = module, kind

    def __getitem__(self, name: str) -> Any:
        if not self._module._holds(name, self._kind):
            raise KeyError(name)
        return vars(self._module)[name]

    def __setitem__(self, name: str, value: Any) -> None:
        is_saved = self._module._buffer_is_saved.get(name, True)
        setattr(self._module, name, value)
        if self._kind is Tensor:
            self._module._buffer_is_saved[name] = is_saved

    def __delitem__(self, name: str) -> None:
        self[name]  # raises KeyError, as a dict would
        delattr(self._module, name)

    def __iter__(self) -> Iterator[str]:
        return iter(dict(self._module._attributes(self._kind)))

    def __len__(self) -> int:
        return len(self._module._attributes(self._kind))


class PyTorchMethods:
    """The base class of nn.Module."""

    get_submodule, get_parameter, get_buffer = get_submodule, get_parameter, get_buffer
    register_full_backward_hook, __setstate__ = register_full_backward_hook, restore
    _modules = View(lambda self: Registry(self, PyTorchMethods))
    _parameters = View(lambda self: Registry(self, Parameter))
    _buffers = View(lambda self: Registry(self, Tensor))
    if not TYPE_CHECKING:  # or any misspelt attribute would pass a type checker
        __getattr__, type = get_attribute, as_type
