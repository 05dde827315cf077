"""Answer `import torch` with tinyres, so that a person's script runs as it is.

Their `torch` is a thin module that hands every question on to tinyres. It adds what a script asks
of its hardware, which changes no result here. What is missing can still be imported, because
scripts import more than they use. It fails when it is called, and says what to do instead.
"""

import sys
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any, NoReturn

import numpy as np

from .. import cuda
from ..core import backend
from ..core.modes import mode
from ..missing import advice_for
from ..nn import Parameter
from . import vision

__all__ = ["TORCH_VERSION", "standing_in", "weights_within"]

TORCH_VERSION = "2.13.0"  # files that test torch.__version__ must take the branch for today
OWN_MODEL = "copy the model's class into your own file"
ADVICE = {  # by the start of a name. The first that fits is given
    "torchvision.datasets": "use MNIST, FashionMNIST or CIFAR10, or a TensorDataset of your own",
    "torchvision.models": f"use tinyres.models.ResNet18(), or {OWN_MODEL}",
    "torchvision": "leave it out, or write it as a function of tensors",
    "timm": OWN_MODEL,
    "transformers": OWN_MODEL,
    "torch": "leave it out, or write it with the ops that tinyres has",
}


@contextmanager
def autocast(*args: Any, **options: Any) -> Iterator[None]:
    """Everything stays in float32."""
    yield


def _nothing(*args: Any, **options: Any) -> None: ...


class SummaryWriter:
    """A look at a run is not to be mixed into the logs of real ones."""

    __init__ = _nothing

    def __getattr__(self, name: str) -> Any:
        return _nothing


class GradScaler:
    """It lifts gradients above the smallest float16. In float32 there is nothing to do."""

    __init__ = unscale_ = update = load_state_dict = _nothing

    def scale(self, loss: Any) -> Any:
        return loss

    def step(self, optimizer: Any, *args: Any) -> Any:
        return optimizer.step(*args)

    def get_scale(self) -> float:
        return 1.0

    def state_dict(self) -> dict[str, Any]:
        return {}


AMP = {"autocast": autocast, "GradScaler": GradScaler}
HALVES = dict.fromkeys(("float16", "half", "bfloat16"), np.dtype("float16"))  # to name, not to use
ADDED: dict[str, dict[str, Any]] = {
    "torch": {"__version__": TORCH_VERSION, **AMP, **HALVES},
    "torch.amp": AMP,
    "torch.cuda.amp": AMP,
    "torch.utils.tensorboard": {"SummaryWriter": SummaryWriter},
    "torchvision.utils": {"make_grid": vision.make_grid, "save_image": _nothing},
    "torchvision.datasets": vision.DATASETS,
    "torchvision.transforms": vision.TRANSFORMS,
}


class StandIn(ModuleType):
    """One of their libraries' modules, or a name in it that tinyres lacks."""

    def __init__(self, name: str) -> None:
        super().__init__(name)
        vars(self).update(ADDED.get(name, {}))
        self._ours = None
        if name.partition(".")[0] == "torch":
            with suppress(ModuleNotFoundError):
                self._ours = import_module(name.replace("torch", "tinyres", 1))

    def __getattr__(self, name: str) -> Any:
        path = f"{self.__name__}.{name}"
        if name == "__all__" and not hasattr(self._ours, name):
            return [each for each in dir(self._ours or self) if not each.startswith("_")]
        if path in ADDED or (self._ours is None and not name.startswith("_")):
            return import_module(path)
        value = getattr(self._ours, name)  # an AttributeError, for scripts that ask with hasattr
        return import_module(path) if isinstance(value, ModuleType) else value

    def __call__(self, *args: Any, **options: Any) -> NoReturn:
        place, _, name = self.__name__.replace("torch", "tinyres", 1).rpartition(".")
        general = next(text for start, text in ADVICE.items() if self.__name__.startswith(start))
        raise ImportError(f"tinyres has no {self.__name__}: {advice_for(place, name) or general}")

    __mro_entries__ = __call__  # Python calls it when a class inherits from this


class Importer:
    """Python asks it first for every module that is imported."""

    was_used = False

    def find_spec(self, name: str, *_: Any) -> ModuleSpec | None:
        return ModuleSpec(name, self, is_package=True) if _is_replaced(name) else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        return StandIn(spec.name)

    def exec_module(self, module: ModuleType) -> None:
        self.was_used = True


@contextmanager
def standing_in() -> Iterator[Importer]:
    """Inside, torch and the libraries built on it are ours, even if the real ones are loaded."""
    real = {name: sys.modules.pop(name) for name in list(sys.modules) if _is_replaced(name)}
    sys.meta_path.insert(0, importer := Importer())
    backend.cuda_means_cpu = not cuda.is_available()
    try:
        yield importer
    finally:
        backend.cuda_means_cpu = False
        sys.meta_path.remove(importer)
        for name in list(filter(_is_replaced, sys.modules)):
            del sys.modules[name]
        sys.modules.update(real)


@contextmanager
def weights_within(limit: float) -> Iterator[None]:
    """Refuse the Parameter that takes all past that many bytes, before its memory is touched."""
    sizes: dict[int, int] = {}

    def count(function: Any, *args: Any, **options: Any) -> Any:
        result = function(*args, **options)
        if function.__name__ == "__init__" and isinstance(subject := args[0], Parameter):
            sizes[id(subject)] = subject.array.nbytes
            weakref.finalize(subject, sizes.pop, id(subject), None)
            if (total := sum(sizes.values())) > limit:
                raise MemoryError(
                    f"the weights so far take {total / 2**30:,.1f} GiB, and there is memory to "
                    f"examine {limit / 2**30:,.1f} GiB: try a narrower or shallower model"
                )
        return result

    previous, mode.watcher = mode.watcher, count
    try:
        yield
    finally:
        mode.watcher = previous


def _is_replaced(name: str) -> bool:
    return name.partition(".")[0] in ADVICE
