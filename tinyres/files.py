"""`save` and `load`: tensors on disk as safetensors, which unlike a pickle cannot run code.

A state dict is stored under its own keys, so `safetensors.torch` reads and writes the same files.
Anything nested is stored as its tensors, plus a JSON outline in the file's metadata.
"""

import os
import sys
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from .core.backend import move
from .core.creation import from_numpy
from .core.tensor import Tensor

__all__ = ["load", "save", "write_atomically"]

FilePath = str | os.PathLike[str]

_FORMAT_VERSION = 1  # of the outline; a later release must still read every earlier one
_PICKLES = b"PK\3\4", b"\x80\2", b"\x80\3", b"\x80\4", b"\x80\5"  # in a zip archive, or bare


def save(obj: Any, f: FilePath) -> None:
    """Write tensors, numbers and strings, in any dicts, lists and tuples. All or nothing."""
    import json  # like safetensors, not at the top: it would slow down `import tinyres`

    from safetensors.numpy import save as to_bytes

    arrays: dict[str, np.ndarray] = {}
    outline = {"version": _FORMAT_VERSION, "outline": _outline(obj, "", arrays)}
    write_atomically(Path(f).expanduser(), to_bytes(arrays, {"tinyres": json.dumps(outline)}))


def load(f: FilePath, map_location: Any = "cpu", *, weights_only: bool = True) -> Any:
    """What `save` wrote, or any safetensors file as a dict. It never runs code.

    `map_location` is a device, a dict from "cpu" to a device, or a function of (tensor, "cpu") that
    returns the tensor where it belongs. A file names no device, so all of it comes from "cpu".
    """
    import json

    from safetensors import SafetensorError, safe_open

    path = Path(f).expanduser()
    with path.open("rb") as file:  # it gives Python's own errors, which name the file
        start = file.read(9)
    if start.startswith(_PICKLES) and start[8:] != b"{":  # there, safetensors' header begins
        raise ValueError(
            f"{path} is a pickle, as torch.save writes. It can run code, so tinyres does not open "
            "it. Convert its state dict in PyTorch: safetensors.torch.save_file(torch.load(OLD), NEW)"
        )
    try:
        with safe_open(path, "numpy") as safe:
            found = {key: from_numpy(safe.get_tensor(key)) for key in safe.keys()}  # noqa: SIM118
            header = (safe.metadata() or {}).get("tinyres")
    except SafetensorError as error:
        raise ValueError(
            f"{path} is cut off, or not a safetensors file ({error}). "
            "From PyTorch, write one with safetensors.torch.save_file(model.state_dict(), path)"
        ) from error
    except (TypeError, AttributeError) as error:
        raise ValueError(
            f"{path} has a dtype that tinyres lacks ({error}): save each tensor's .float()"
        ) from error

    tensors = {key: _placed(tensor, map_location) for key, tensor in found.items()}
    if header is None:
        return tensors
    try:
        saved = json.loads(header)
        if saved["version"] <= _FORMAT_VERSION:
            return _restore(saved["outline"], tensors)
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        raise ValueError(f"{path} is damaged: its outline does not match its tensors") from error
    raise ValueError(f"{path} has format version {saved['version']}: upgrade tinyres to read it")


def _placed(tensor: Tensor, where: Any) -> Tensor:
    if callable(where):
        return tensor if (moved := where(tensor, "cpu")) is None else moved
    return tensor.to((where.get("cpu") if isinstance(where, Mapping) else where) or "cpu")


def _outline(value: Any, name: str, arrays: dict[str, np.ndarray]) -> Any:
    """The value as JSON, with each tensor replaced by the name that it gets in `arrays`."""
    if isinstance(value, Tensor):
        key = name.removesuffix(".") or "tensor"
        while key in arrays or key == "__metadata__":  # {"a.b": x} beside {"a": {"b": y}}
            key += "'"
        arrays[key] = np.asarray(move(value.array, "cpu"), order="C")
        return {"tensor": key}
    if isinstance(value, Mapping):  # as pairs, because JSON would turn integer keys into strings
        pairs = value.items()
        return {"dict": [[_outline(x, f"{name}{k}.", arrays) for x in (k, v)] for k, v in pairs]}
    if isinstance(value, list | tuple):
        items = [_outline(item, f"{name}{index}.", arrays) for index, item in enumerate(value)]
        return {"list" if isinstance(value, list) else "tuple": items}
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, int | float | str | None):
        return value
    raise TypeError(
        f"cannot save a {type(value).__name__}: save its .state_dict(), or turn it into tensors"
    )


def _restore(outline: Any, tensors: dict[str, Tensor]) -> Any:
    if not isinstance(outline, dict):
        return outline
    ((kind, content),) = outline.items()
    if kind == "tensor":
        return tensors[content]
    if kind == "dict":
        return {_restore(key, tensors): _restore(value, tensors) for key, value in content}
    return {"list": list, "tuple": tuple}[kind](_restore(item, tensors) for item in content)


def write_atomically(path: Path, content: bytes) -> None:
    """Write beside the file, then rename over it. A crash leaves the old file or the new one."""
    if path.exists() and not path.is_file():
        raise ValueError(f"{path} is a folder or a device: give the name of a file")
    sys.audit("open", path, "w", os.O_WRONLY)  # a watched script's guard goes by the name as given
    target = path.resolve()  # so that a link keeps pointing at it
    unfinished = target.with_name(f"{target.name}.{os.urandom(4).hex()}.part")
    try:
        with unfinished.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        if target.exists():
            unfinished.chmod(target.stat().st_mode)
        unfinished.replace(target)
    except OSError as error:  # as it stands, it names the unfinished file
        raise OSError(error.errno, error.strerror, str(path)) from error
    finally:
        with suppress(OSError):
            unfinished.unlink()
