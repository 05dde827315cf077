"""What to use in place of the PyTorch names that tinyres leaves out.

Python calls a module's `__getattr__` for a name that it cannot find. Ours are set by a call, so
that a type checker sees none, and still reports the name as missing.
"""

from functools import partial
from typing import Any, NoReturn

# Names, separated by spaces, and their advice. It holds in whichever module they are asked for.
ADVICE = {
    "compile jit": "run the model as it is",
    "amp autocast bfloat16 float16 half": "compute in float32",
    "complex64 fft polar view_as_complex": "keep the real and imaginary parts as two tensors",
    "set_default_dtype": "use model.double(), and dtype=tinyres.float64 for the data",
    "set_default_device": "use model.to(device), and x.to(device) for the data",
    "func vmap": "loop over the batch, or use tinyres.autograd.functional",
    "hub": "build the model, and read safetensors weights with tinyres.load",
    "distributed": "train in one process, on one device",
    "multiprocessing": "use Python's own multiprocessing",
    "detect_anomaly set_detect_anomaly": "tinyres.diagnostics.diagnose finds the first NaN",
    "get_device_name get_device_properties": "ask CuPy, which runs the GPU",
    "AvgPool3d BatchNorm3d Conv3d ConvTranspose3d MaxPool3d": "there are no layers for volumes",
    "LazyConv1d LazyConv2d LazyLinear": "leave out Lazy, and give the input's size first",
    "LazyBatchNorm1d LazyBatchNorm2d SyncBatchNorm": "use nn.BatchNorm1d or nn.BatchNorm2d",
    "register_backward_hook": "use register_full_backward_hook",
}
_BY_NAME = {name: advice for names, advice in ADVICE.items() for name in names.split()}


def advice_for(place: str, name: str) -> str | None:
    """For a name in a module that is itself missing, such as hub.load, it is that module's."""
    return _BY_NAME.get(name) or _BY_NAME.get(place.rpartition(".")[2])


def refuse(module: str, name: str) -> NoReturn:
    if advice := advice_for(module, name):
        raise AttributeError(f"{module} has no {name}: {advice}")
    raise AttributeError(f"module {module!r} has no attribute {name!r}")


def refuse_with_advice(namespace: dict[str, Any]) -> None:
    """A module calls it with its globals()."""
    namespace["__getattr__"] = partial(refuse, namespace["__name__"])
