"""Modules that only hold other modules."""

import itertools
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Self

from .module import Module


class ModuleList(Module):
    """A list whose modules are found, trained and saved, under the names "0", "1" and so on."""

    def __init__(self, modules: Iterable[Module] | None = None) -> None:
        super().__init__()
        self.extend(modules or ())

    def extend(self, modules: Iterable[Module]) -> Self:
        # A slice of a Sequential keeps its names, so the next number may be taken.
        free_names = (str(i) for i in itertools.count(len(self)) if not hasattr(self, str(i)))
        for module in list(modules):
            self.add_module(next(free_names), module)
        return self

    __iadd__ = extend

    def append(self, module: Module) -> Self:
        return self.extend([module])

    def __iter__(self) -> Iterator[Any]:
        return (value for value in list(vars(self).values()) if isinstance(value, Module))

    def __len__(self) -> int:
        return len(self._attributes(Module))

    def __getitem__(self, index: int | slice) -> Any:
        found = list(self)[index]
        return ModuleList(found) if isinstance(index, slice) else found

    def __setitem__(self, index: int, module: Module) -> None:
        self.add_module(self._attributes(Module)[index][0], module)


class Sequential(ModuleList):
    """Run modules one after another. Give them in order, or as one dict to name them."""

    def __init__(self, *modules: Any) -> None:
        if len(modules) == 1 and isinstance(modules[0], Mapping):
            super().__init__()
            for name, module in modules[0].items():
                self.add_module(name, module)
        else:
            super().__init__(modules)

    def forward(self, input: Any) -> Any:
        for module in self:
            input = module(input)
        return input

    def __getitem__(self, index: int | slice) -> Any:
        if isinstance(index, slice):
            return Sequential(dict(self._attributes(Module)[index]))
        return super().__getitem__(index)


class ModuleDict(Module):
    """A dict whose modules are found, trained and saved."""

    def __init__(self, modules: Mapping[str, Module] | None = None) -> None:
        super().__init__()
        for name, module in dict(modules or {}).items():
            self[name] = module

    def __setitem__(self, name: str, module: Module) -> None:
        self.add_module(name, module)

    def __getitem__(self, name: str) -> Any:
        return dict(self.items())[name]

    def items(self) -> list[tuple[str, Any]]:
        return self._attributes(Module)

    def keys(self) -> list[str]:
        return [name for name, _ in self.items()]

    def values(self) -> list[Any]:
        return [module for _, module in self.items()]

    def __iter__(self) -> Iterator[str]:
        return iter(self.keys())

    def __len__(self) -> int:
        return len(self.items())
