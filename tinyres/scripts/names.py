"""What scripts ask of PyTorch beyond tinyres: old spellings, and words for their hardware.

An old name is here if scripts still use it and PyTorch 2.13 still takes it.
"""

import contextlib
import hashlib
import multiprocessing
import operator
import os
import pickle
import re
from functools import partialmethod, wraps
from types import SimpleNamespace
from typing import Any

import numpy as np

from .. import Tensor, cat, cuda, files, nn
from ..core.backend import module_for
from ..nn import functional as F
from ..optim.lr_scheduler import LRScheduler
from . import vision

# Inner paths that scripts import from. Each answers as the public module does.
INNER_PATHS = {
    "torch": "functional",
    "torch.autograd": "function|variable",
    "torch.distributions": "bernoulli|categorical|kl|normal",
    "torch.nn": r"parallel|parameter|modules(\.[a-z]+)?",
    "torch.nn.utils": "clip_grad",
    "torch.utils.data": "dataloader|dataset|sampler",
    "torchvision.datasets": "mnist|cifar",
}


def table() -> dict[Any, dict[str, Any]]:
    """For each of their modules, and for some of our classes: the names that it gains."""
    amp = {"autocast": contextlib.contextmanager(_in_float32), "GradScaler": GradScaler}
    methods = {"true_divide": Tensor.div, "swapdims": Tensor.transpose, "ravel": Tensor.flatten}
    losses = filter(re.compile(".*(loss|entropy|logits|kl_div)$").match, F.__all__)
    starts = filter(re.compile("constant|normal|uniform|orthog|xavier|kaiming").match, dir(nn.init))
    return {
        "torch": {
            "__version__": Version("2.13.0"),  # so that a file takes its branch for today
            **{"save": save, "load": load, **amp, **methods},
            **{"concatenate": cat, "moveaxis": Tensor.movedim, "spmm": Tensor.mm},
            **{"relu_": Tensor.relu_, "sigmoid_": Tensor.sigmoid_, "tanh_": Tensor.tanh_},
            **dict.fromkeys(("float16", "half", "bfloat16"), np.dtype("float16")),  # only to name
            "use_deterministic_algorithms": _nothing,  # all of ours are
        },
        "torch.amp": amp,
        "torch.autograd": {"Variable": Variable},
        "torch.cuda": _about_the_gpu(),
        "torch.cuda.amp": amp,
        "torch.nn": {
            **{"_BatchNorm": nn.norms.BatchNorm, "_ConvNd": nn.layers.Conv},
            **{"_Loss": nn.losses.Loss, "_WeightedLoss": nn.losses.WeightedLoss},
            "_pair": lambda x: tuple(x) if isinstance(x, tuple | list) else (x, x),
        },
        "torch.nn.functional": {"upsample": F.interpolate}
        | {name: _with_size_average(getattr(F, name)) for name in losses},
        "torch.nn.init": {"_calculate_fan_in_and_fan_out": nn.init.fans}
        | {name.removesuffix("_"): getattr(nn.init, name) for name in starts},
        "torch.nn.utils": {"clip_grad_norm": nn.utils.clip_grad_norm_},
        "torch.optim.lr_scheduler": {"_LRScheduler": LRScheduler},
        "torch.optim.optimizer": {"required": object()},
        "torch.utils.tensorboard": {"SummaryWriter": Idle},
        "torch.version": {"cuda": None},
        "safetensors.torch": {
            "save_file": lambda tensors, filename, metadata=None: files.save(tensors, filename),
            "load_file": lambda filename, device="cpu": files.load(filename, device),
        },
        "torchvision": {"__version__": Version("0.28.0")},
        "torchvision.datasets": vision.DATASETS,
        "torchvision.transforms": vision.TRANSFORMS,
        "torchvision.transforms.v2": vision.TRANSFORMS | vision.V2,
        "torchvision.utils": {"make_grid": vision.make_grid, "save_image": _nothing},
        Tensor: methods | {"nelement": Tensor.numel, "ndimension": Tensor.dim},
        LRScheduler: {"step": partialmethod(_step_to, LRScheduler.step)},
        **{
            layer: {"__init__": _with_size_average(layer.__init__)}
            for layer in vars(nn).values()
            if isinstance(layer, type) and issubclass(layer, nn.losses.Loss)
        },
    }


def _nothing(*args: Any, **options: Any) -> None: ...


def _in_float32(*args: Any, **options: Any) -> Any:
    yield


class Idle:
    """Every method does nothing. Nobody is to read the logs of a run that was only looked at."""

    __init__ = _nothing

    def __getattr__(self, name: str) -> Any:
        return _nothing


class GradScaler(Idle):
    """It lifts gradients above the smallest float16. In float32 there is nothing to do."""

    scale = staticmethod(lambda loss: loss)
    step = staticmethod(lambda optimizer, *args: optimizer.step(*args))
    get_scale, state_dict = staticmethod(lambda: 1.0), dict


class Version(str):
    """It compares by its numbers, so that 2.13 comes after "2.4" and after (2, 0)."""

    def _is(self, compare: Any, other: Any) -> bool:
        numbers = ([*map(int, re.findall(r"\d+", str(each))), 0, 0][:3] for each in (self, other))
        return compare(*numbers)

    __lt__, __le__ = partialmethod(_is, operator.lt), partialmethod(_is, operator.le)
    __gt__, __ge__ = partialmethod(_is, operator.gt), partialmethod(_is, operator.ge)


class _AnyTensor(type):
    def __instancecheck__(cls, value: Any) -> bool:
        return isinstance(value, Tensor)


class Variable(metaclass=_AnyTensor):
    def __new__(cls, data: Tensor, requires_grad: bool = False) -> Any:
        return data.detach().requires_grad_(requires_grad)


def _with_size_average(loss: Any) -> Any:
    @wraps(loss)
    def call(*args: Any, size_average: Any = None, reduce: Any = None, **options: Any) -> Any:
        if (size_average, reduce) != (None, None):
            options["reduction"] = "none" if reduce == 0 else "sum" if size_average == 0 else "mean"
        return loss(*args, **options)

    return call


def _step_to(schedule: LRScheduler, step: Any, epoch: Any = None) -> None:
    steps = 1 if epoch is None else epoch - schedule.last_epoch
    if steps < 0 or steps % 1:
        raise ValueError(f"the schedule cannot jump to epoch {epoch}: call step() without it")
    for _ in range(int(steps)):
        step(schedule)


def _about_the_gpu() -> dict[str, Any]:
    """A script that asks for its card's name, but not whether there is one, is told "CPU"."""
    cupy: Any = cuda.is_available() and module_for("cuda")
    card: Any = {"name": b"CPU", "totalGlobalMem": 0, "major": 0, "minor": 0}
    card |= cupy.cuda.runtime.getDeviceProperties(0) if cupy else {}
    about = SimpleNamespace(**card | {"name": card["name"].decode()})
    about.total_memory = about.totalGlobalMem

    def reserved(device: Any = 0) -> int:
        return cupy.get_default_memory_pool().total_bytes() if cupy else 0

    return {
        "memory_allocated": lambda device=0: cuda.memory_allocated(),
        "memory_reserved": reserved,
        "max_memory_allocated": reserved,  # CuPy keeps what is freed, so this is near its peak
        "get_device_name": lambda device=0: about.name,
        "get_device_properties": lambda device=0: about,
        "get_device_capability": lambda device=0: (about.major, about.minor),
        "current_device": lambda: 0,
        "set_device": _nothing,
        "is_bf16_supported": lambda: False,
    }


def save(obj: Any, f: Any, *args: Any, **options: Any) -> None:
    """A pickle, as in PyTorch, because scripts save whole models and their own classes."""
    with _file(f, "wb") as file:
        file.write(_seal() + pickle.dumps(obj))


def load(f: Any, *args: Any, **options: Any) -> Any:
    with _file(f, "rb") as file:
        if file.read(len(_seal())) == _seal():
            return pickle.load(file)
        return files.load(getattr(file, "name", f), *args, **options)


def _seal() -> bytes:
    """A pickle can run code, so only those of this run are opened. Its processes share the key."""
    return hashlib.sha256(multiprocessing.current_process().authkey).digest()


def _file(f: Any, mode: str) -> Any:
    return open(f, mode) if isinstance(f, str | os.PathLike) else contextlib.nullcontext(f)
