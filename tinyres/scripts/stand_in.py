"""Answer `import torch` with tinyres, so that a person's script runs as it is.

Their `torch` is a thin module that hands every question on to tinyres, unless names.py has the
answer. What is missing can still be imported, because scripts import more than they use. It fails
when it is called, and says what to do instead.
"""

import re
import sys
import weakref
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any, NoReturn
from unittest.mock import patch

from ..core import backend
from ..missing import advice_for
from ..nn import Parameter
from . import names

OWN_MODEL = "copy the model's class into your own file"
ADVICE = {  # by the start of a name. The first that fits is given
    "torchvision.datasets": "use MNIST, FashionMNIST or CIFAR10, or a TensorDataset of your own",
    "torchvision.models": f"use tinyres.models.ResNet18(), or {OWN_MODEL}",
    "torchvision": "leave it out, or write it as a function of tensors",
    "safetensors.torch": "use its save_file and load_file",
    "timm": OWN_MODEL,
    "transformers": OWN_MODEL,
    "torch": "leave it out, or write it with the ops that tinyres has",
}


class StandIn(ModuleType):
    """One of their libraries' modules, or a name in it that tinyres lacks."""

    def __init__(self, name: str, table: dict[Any, Any]) -> None:
        super().__init__(name)
        vars(self).update(table.get(name, {}), _table=table, _ours=None)
        if public := _public_path(name):
            self._ours = import_module(public)
        elif name.partition(".")[0] == "torch":
            with suppress(ModuleNotFoundError):
                self._ours = import_module(name.replace("torch", "tinyres", 1))

    def __getattr__(self, name: str) -> Any:
        path = f"{self.__name__}.{name}"
        if name == "__all__" and not hasattr(self._ours, name):
            return [each for each in dir(self._ours or self) if not each.startswith("_")]
        is_inner = path in self._table or _public_path(path)
        if not is_inner and (self._ours or name.startswith("_")):
            value = getattr(self._ours, name)  # an AttributeError, for scripts that ask by hasattr
            if type(value) is not ModuleType:
                return value
        # No import, as their function may be called when torch is no longer ours.
        return vars(self).setdefault(name, StandIn(path, self._table))

    def __call__(self, *args: Any, **options: Any) -> NoReturn:
        place, _, name = self.__name__.replace("torch", "tinyres", 1).rpartition(".")
        general = next(text for start, text in ADVICE.items() if self.__name__.startswith(start))
        raise ImportError(f"tinyres has no {self.__name__}: {advice_for(place, name) or general}")

    __mro_entries__ = __call__  # Python calls it when a class inherits from this


class Importer:
    """Python asks it first for every module that is imported."""

    def __init__(self, program: Any) -> None:
        self.program, self.table = program, names.table()

    def find_spec(self: Any, name: str, *_: Any) -> ModuleSpec | None:
        return ModuleSpec(name, self, is_package=True) if _is_replaced(name) else None

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        return StandIn(spec.name, self.table)

    def exec_module(self, module: ModuleType) -> None:
        self.program.stood_in = True


@contextmanager
def standing_in(program: Any) -> Iterator[None]:
    """Inside, torch and the libraries built on it are ours, even if the real ones are loaded."""
    with patch.object(backend, "cuda_means_cpu", program.device == "cpu"), ExitStack() as undo:
        undo.callback(sys.modules.update, _unload())
        undo.callback(_unload)
        sys.meta_path.insert(0, importer := Importer(program))
        undo.callback(sys.meta_path.remove, importer)
        for owner, added in importer.table.items():
            if isinstance(owner, type):
                undo.enter_context(patch.multiple(owner, create=True, **added))
        yield


def weights_within(limit: float) -> Any:
    """Refuse the Parameter that takes all past that many bytes, before its memory is touched."""
    sizes: dict[int, int] = {}
    make = Parameter.__init__

    def count(weight: Parameter, *args: Any, **options: Any) -> None:
        make(weight, *args, **options)
        sizes[id(weight)] = weight.array.nbytes
        weakref.finalize(weight, sizes.pop, id(weight), None)
        if (total := sum(sizes.values())) > limit:
            raise MemoryError(
                f"the weights so far take {total / 2**30:,.1f} GiB, and there is memory to "
                f"examine {limit / 2**30:,.1f} GiB: try a narrower or shallower model"
            )

    return patch.object(Parameter, "__init__", count)


def _is_replaced(name: str) -> bool:
    return any(f"{name}.".startswith(f"{start}.") for start in ADVICE)


def _unload() -> dict[str, ModuleType]:
    return {name: sys.modules.pop(name) for name in [*sys.modules] if _is_replaced(name)}


def _public_path(path: str) -> str | None:
    inner = names.INNER_PATHS.items()
    return next((start for start, end in inner if re.fullmatch(rf"{start}\.({end})", path)), None)
