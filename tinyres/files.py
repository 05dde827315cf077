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

from .core import Tensor, from_numpy
from .core.backend import move

__all__ = ["load", "save", "write_atomically"]

FilePath = str | os.PathLike[str]

_FORMAT_VERSION = 1  # of the outline; a later release must still read every earlier one


def save(obj: Any, f: FilePath) -> None:
    """Write tensors, numbers and strings, in any dicts, lists and tuples. All or nothing."""
    import json  # like safetensors, not at the top: it would slow down `import tinyres`

    from safetensors.numpy import save as to_bytes

    tensors: dict[str, Tensor] = {}
    header = {"version": _FORMAT_VERSION, "outline": _outline(obj, "", tensors, {})}
    header["requires_grad"] = [key for key, tensor in tensors.items() if tensor.requires_grad]
    arrays = {key: np.asarray(move(x.array, "cpu"), order="C") for key, x in tensors.items()}
    write_atomically(Path(f).expanduser(), to_bytes(arrays, {"tinyres": json.dumps(header)}))


def load(f: FilePath, map_location: Any = "cpu", *, weights_only: bool = True) -> Any:
    """What `save` wrote, or any safetensors file as a dict. It never runs code.

    `map_location` is a device, a dict from "cpu" to a device, or a function of (tensor, "cpu") that
    returns the tensor where it belongs. A file names no device, so all of it comes from "cpu".
    """
    import json

    from safetensors import SafetensorError, safe_open

    path = Path(f).expanduser()
    if _is_a_pickle(path):
        raise ValueError(
            f"{path} is a pickle, as PyTorch's torch.save writes, and could run code. Convert its "
            "state dict in PyTorch, with safetensors.torch.save_file(torch.load(OLD), NEW)"
        )
    try:
        with safe_open(path, "numpy") as file:
            found = {key: from_numpy(file.get_tensor(key)) for key in file.keys()}  # noqa: SIM118
            header = (file.metadata() or {}).get("tinyres")
    except SafetensorError as error:
        raise ValueError(f"{path} is cut off, or not a safetensors file ({error})") from error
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
            for key in saved.get("requires_grad", ()):
                tensors[key].requires_grad_()
            return _restore(saved["outline"], tensors)
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        raise ValueError(f"{path} is damaged: its outline does not match its tensors") from error
    raise ValueError(f"{path} has format version {saved['version']}: upgrade tinyres to read it")


def _is_a_pickle(path: Path) -> bool:
    """torch.save writes a zip archive that starts with data.pkl, or once wrote a bare pickle."""
    with path.open("rb") as file:  # it gives Python's own errors, which name the file
        start = file.read(300)
    is_bare = start[:1] == b"\x80" and start[8:9] not in (b"{", b"")  # { begins safetensors' header
    return is_bare or (start.startswith(b"PK") and b"data.pkl" in start)


def _placed(tensor: Tensor, where: Any) -> Tensor:
    if callable(where):
        return tensor if (moved := where(tensor, "cpu")) is None else moved
    return tensor.to((where.get("cpu") if isinstance(where, Mapping) else where) or "cpu")


def _outline(value: Any, name: str, tensors: dict[str, Tensor], keys: dict[int, str]) -> Any:
    """The value as JSON, with each tensor replaced by its key. `keys` has the first of each."""
    if isinstance(value, Tensor):
        key = name.removesuffix(".") or "tensor"
        while key in tensors or key == "__metadata__":  # {"a.b": x} beside {"a": {"b": y}}
            key += "'"
        tensors[key] = value
        return {"tensor": keys.setdefault(id(value), key)}  # one tensor in two places stays one
    if isinstance(value, Mapping):  # as pairs, because JSON would turn integer keys into strings
        pairs = [[_outline(x, f"{name}{p[0]}.", tensors, keys) for x in p] for p in value.items()]
        return {"dict": pairs}
    if isinstance(value, list | tuple):
        items = [_outline(item, f"{name}{i}.", tensors, keys) for i, item in enumerate(value)]
        return {"list" if isinstance(value, list) else "tuple": items}
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, int | float | str | None):
        return value
    raise TypeError(
        f"cannot save a {type(value).__name__}: save its .state_dict(), or turn it into tensors"
    )


def _restore(outline: Any, tensors: dict[str, Tensor]) -> Any:
    if isinstance(outline, list):
        return [_restore(item, tensors) for item in outline]
    if not isinstance(outline, dict):
        return outline
    ((kind, content),) = outline.items()
    makers: Any = {"tensor": tensors.__getitem__, "dict": dict, "list": list, "tuple": tuple}
    return makers[kind](_restore(content, tensors))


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
