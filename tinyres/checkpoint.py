"""Training checkpoints: all that a run needs to go on as if it had never stopped.

The weights are not enough. The optimizer remembers past gradients, the schedule its position, and
the random generator decides the next batches and dropout masks.
"""

import copy
from typing import Any

from . import files
from .core.random import get_rng_state, set_rng_state
from .files import FilePath
from .nn import Module
from .optim import Optimizer
from .optim.lr_scheduler import LRScheduler

__all__ = ["load", "read", "save"]

_FORMAT_VERSION = 1  # a later release must still read every earlier one
_PARTS = {"format_version", "model", "optimizer", "scheduler", "random_state", "extra"}


def save(
    path: FilePath,
    model: Module,
    optimizer: Optimizer,
    scheduler: LRScheduler | None = None,
    extra: Any = None,
) -> None:
    """`extra` is for the caller's own things, such as the epoch and the losses so far."""
    checkpoint = {
        "format_version": _FORMAT_VERSION,
        "model": model.state_dict(),
        "optimizer": optimizer.state_dict(),
        "scheduler": None if scheduler is None else scheduler.state_dict(),
        "random_state": get_rng_state(),
        "extra": extra,
    }
    files.save(checkpoint, path)


def read(path: FilePath) -> dict[str, Any]:
    """The checkpoint as a dict, without restoring anything. Its "model" is a state dict."""
    saved = files.load(path)
    version = saved.get("format_version") if isinstance(saved, dict) else None
    if isinstance(version, int) and version > _FORMAT_VERSION:
        raise ValueError(f"{path} has format version {version}: upgrade tinyres to read it")
    if not isinstance(version, int) or not saved.keys() >= _PARTS:
        raise ValueError(f"{path} is not a training checkpoint: tinyres.load reads plain weights")
    return saved


def load(
    path: FilePath, model: Module, optimizer: Optimizer, scheduler: LRScheduler | None = None
) -> Any:
    """Restore them and the random state, and return `extra`. An error changes nothing."""
    saved = read(path)
    if (scheduler is None) != (saved["scheduler"] is None):
        raise ValueError(f"{path} was saved {'without' if scheduler else 'with'} a schedule")
    parts: dict[str, Any] = {"model": model, "optimizer": optimizer, "scheduler": scheduler}
    parts = {name: part for name, part in parts.items() if part is not None}
    before = {name: copy.deepcopy(part.state_dict()) for name, part in parts.items()}
    try:
        for name, part in parts.items():
            part.load_state_dict(saved[name])
        set_rng_state(saved["random_state"])
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        for name, part in parts.items():
            part.load_state_dict(before[name])
        raise ValueError(f"{path} does not fit this run: {error}") from error
    return saved["extra"]
