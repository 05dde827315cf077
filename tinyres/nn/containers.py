"""Modules that only hold other modules."""

import itertools
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Self

from .module import Module


class Numbered(Module):
    """Holds modules in order, under the names "0", "1" and so on."""

    def __init__(self, modules: Iterable[Module] | None = None) -> None:
        super().__init__()
        self._names_in_order: list[str] = []  # in order, so that an index needs no search
        self.extend(() if modules is None else modules)

    def __setattr__(self, name: str, value: Any) -> None:
        was_listed = isinstance(vars(self).get(name), Module)
        super().__setattr__(name, value)
        if isinstance(value, Module) and not was_listed:
            self._names_in_order.append(name)
        elif was_listed and not isinstance(value, Module):
            self._names_in_order.remove(name)

    def __delattr__(self, name: str) -> None:
        if isinstance(vars(self).get(name), Module):
            self._names_in_order.remove(name)
        super().__delattr__(name)

    def extend(self, modules: Iterable[Module]) -> Self:
        # A slice of a Sequential keeps its names, so the next number may be taken.
        free_names = (str(i) for i in itertools.count(len(self)) if str(i) not in vars(self))
        for module in list(modules):
            self.add_module(next(free_names), module)
        return self

    __iadd__ = extend

    def append(self, module: Module) -> Self:
        return self.extend([module])

    def insert(self, index: int, module: Module) -> Self:
        self.append(module)
        *before, _ = self
        for name in list(self._names_in_order):  # all are numbered anew
            delattr(self, name)
        return self.extend([*before[:index], module, *before[index:]])

    def __iter__(self) -> Iterator[Any]:
        return iter([getattr(self, name) for name in self._names_in_order])

    def __len__(self) -> int:
        return len(self._names_in_order)

    def __getitem__(self, index: int | slice) -> Any:
        if isinstance(index, slice):
            return ModuleList(list(self)[index])
        return getattr(self, self._names_in_order[index])

    def __setitem__(self, index: int, module: Module) -> None:
        self.add_module(self._names_in_order[index], module)


class ModuleList(Numbered):
    """A list whose modules are found, trained and saved."""


class Sequential(Numbered):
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
            return Sequential({name: getattr(self, name) for name in self._names_in_order[index]})
        return super().__getitem__(index)
