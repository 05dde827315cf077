"""A dict of modules, a list and a dict of parameters, and a wrapper of a whole model."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, Self

from ...core import Tensor
from ..module import Module, Parameter


def _add_parameter(self: Module, name: str, value: Tensor) -> None:
    self.register_parameter(name, value if isinstance(value, Parameter) else Parameter(value))


class ParameterList(Module):
    """A list whose parameters are found, trained and saved, as "0", "1" and so on."""

    def __init__(self, values: Iterable[Tensor] | None = None) -> None:
        super().__init__()
        self._length = 0
        self.extend(() if values is None else values)

    def append(self, value: Tensor) -> Self:
        return self.extend([value])

    def extend(self, values: Iterable[Tensor]) -> Self:
        for value in list(values):
            _add_parameter(self, str(self._length), value)
            self._length += 1
        return self

    __iadd__ = extend

    def __len__(self) -> int:
        return self._length

    def __iter__(self) -> Iterator[Parameter]:
        return (self[index] for index in range(len(self)))

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return ParameterList(list(self)[index])
        return getattr(self, str(range(len(self))[index]))

    def __setitem__(self, index: int, value: Tensor) -> None:
        _add_parameter(self, str(range(len(self))[index]), value)


def _of_the_entries(method: str, then: Callable[[Any], Any] = lambda x: x) -> Callable[..., Any]:
    return lambda self, *args: then(getattr(getattr(self, self._entries), method)(*args))


class _Keyed(Module):
    """It answers as the dict of its own modules, or of its own parameters, does."""

    _entries: str
    keys, values, items = (_of_the_entries(name, list) for name in ("keys", "values", "items"))
    __getitem__, __delitem__, pop = map(_of_the_entries, ("__getitem__", "__delitem__", "pop"))
    __contains__, __iter__, __len__ = map(_of_the_entries, ("__contains__", "__iter__", "__len__"))

    def update(self: Any, entries: Any) -> None:
        for name, value in dict(entries).items():
            self[name] = value


class ModuleDict(_Keyed):
    """A dict whose modules are found, trained and saved."""

    _entries, __setitem__ = "_modules", Module.add_module

    def __init__(self, modules: Mapping[str, Module] | None = None) -> None:
        super().__init__()
        self.update(modules or {})


class ParameterDict(_Keyed):
    """A dict whose parameters are found, trained and saved."""

    _entries, __setitem__ = "_parameters", _add_parameter

    def __init__(self, parameters: Mapping[str, Tensor] | None = None) -> None:
        super().__init__()
        self.update(parameters or {})

    def update(self, entries: Any) -> None:
        """As in PyTorch, the keys of a plain dict are sorted."""
        super().update(sorted(entries.items()) if type(entries) is dict else entries)


class DataParallel(Module):
    """tinyres uses one device, where PyTorch too just calls the model. Keys start "module."."""

    def __init__(self, module: Module, device_ids: Iterable[int] | None = None) -> None:
        super().__init__()
        if device_ids is not None and len(list(device_ids)) > 1:
            raise ValueError("tinyres runs on one device: leave out device_ids")
        self.module = module

    def forward(self, *inputs: Any, **named: Any) -> Any:
        return self.module(*inputs, **named)
