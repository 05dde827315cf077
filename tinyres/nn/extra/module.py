"""Module methods that PyTorch programs expect, and that are composed of the others."""

from collections.abc import Iterator, MutableMapping
from typing import TYPE_CHECKING, Any

from ...core import Tensor
from ...missing import advice_for
from ..parameter import Parameter
from .backward_hooks import register_full_backward_hook
from .pickled import restore


class Registry(MutableMapping[str, Any]):
    """PyTorch's `_modules` or `_parameters`: a live view of a module's attributes of one kind."""

    def __init__(self, kind: type | None, module: Any = None) -> None:
        self._kind, self._module = kind, module  # a kind of None stands for modules

    def __get__(self, module: Any, cls: type) -> "Registry":
        """Like a property, but a subclass may shadow it with an attribute of its own."""
        return self if module is None else Registry(self._kind or PyTorchMethods, module)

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

    register_full_backward_hook, __setstate__ = register_full_backward_hook, restore
    _modules, _parameters, _buffers = Registry(None), Registry(Parameter), Registry(Tensor)

    def get_submodule(self, target: str) -> Any:
        return self._found_at(target, "modules") if target else self

    def get_parameter(self, target: str) -> Tensor:
        return self._found_at(target, "parameters")

    def get_buffer(self, target: str) -> Tensor:
        return self._found_at(target, "buffers")

    def _found_at(self, target: str, kind: str) -> Any:
        path, _, name = target.rpartition(".")
        found = getattr(self.get_submodule(path), f"_{kind}").get(name)
        if found is None:
            raise AttributeError(f"{target} is not one of the model's {kind}")
        return found

    if not TYPE_CHECKING:  # or any misspelt attribute would pass a type checker

        def __getattr__(self, name: str) -> Any:
            """In PyTorch this is what finds parameters, so subclasses call it for them."""
            if name in vars(self):
                return vars(self)[name]
            if isinstance(getattr(type(self), name, None), property):
                return object.__getattribute__(self, name)  # raises the property's own error again
            message = f"{type(self).__name__!r} object has no attribute {name!r}"
            advice = advice_for("tinyres.nn.Module", name)
            raise AttributeError(f"{message}: {advice}" if advice else message, name=name, obj=self)

        def type(self, dst_type: Any) -> Any:
            return self.to(Tensor(0.0).type(dst_type))
