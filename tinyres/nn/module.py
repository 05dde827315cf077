"""Module: a function with weights, which can list them.

There is no registry. A module's parameters and children are simply those of its attributes that are
a Parameter or a Module, and their names are the paths of attributes, such as "layer1.0.weight".
"""

from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import lru_cache
from typing import Any, NamedTuple, Self, TypeVar

from ..core import Tensor, as_tensor, dtypes, modes, no_grad
from ..core.hooks import HookHandle, Hooks, run_hooks
from ..kernels.allocator import pausing_the_collector
from .extra.module import PyTorchMethods
from .parameter import Parameter

T = TypeVar("T")
Named = Iterator[tuple[str, T]]

_PLAIN = (list, tuple, set, dict)


class UnmatchedKeys(NamedTuple):
    missing_keys: list[str]
    unexpected_keys: list[str]


class Module(PyTorchMethods):
    """Subclass it, assign layers in `__init__`, and define `forward`.

    The base class adds PyTorch's further methods, composed of those below. A reader can skip it.
    """

    def __init__(self) -> None:
        self.training = True
        self._buffer_is_saved: dict[str, bool] = {}
        self._pre_hooks: Hooks = {}
        self._hooks: Hooks = {}

    def __setattr__(self, name: str, value: Any) -> None:
        if isinstance(value, Module | Parameter):
            if "_hooks" not in vars(self):
                raise AttributeError(f"call super().__init__() before assigning self.{name}")
            if not isinstance(vars(self).get(name), Module | Parameter):
                vars(self).pop(name, None)  # it is listed from now on, so after those before it
            self._buffer_is_saved.pop(name, None)
        elif value is not None and self._holds(name, Parameter):
            raise TypeError(f"{name} would stop being trained: wrap the value in nn.Parameter")
        super().__setattr__(name, value)

    # Running

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        raise NotImplementedError(f"{type(self).__name__} has no forward method")

    @pausing_the_collector  # only for speed
    @modes.watchable
    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if not (self._pre_hooks or self._hooks):
            return self.forward(*args, **kwargs)
        for hook in list(self._pre_hooks.values()):
            if (replaced := hook(self, args)) is not None:
                args = replaced if isinstance(replaced, tuple) else (replaced,)
        return run_hooks(self._hooks, self.forward(*args, **kwargs), self, args)

    def register_forward_pre_hook(self, hook: Callable[..., Any]) -> HookHandle:
        """Call hook(module, args) before each forward. What it returns replaces the args."""
        return HookHandle(self._pre_hooks, hook)

    def register_forward_hook(self, hook: Callable[..., Any]) -> HookHandle:
        """Call hook(module, args, output) after each forward. Its result replaces the output."""
        return HookHandle(self._hooks, hook)

    def train(self, mode: bool = True) -> Self:
        """Dropout and BatchNorm behave differently in training and in evaluation."""
        if not isinstance(mode, bool):
            raise ValueError("train takes True or False: it sets the mode, and trains nothing")
        self.training = mode
        for child in self.children():
            child.train(mode)
        return self

    def eval(self) -> Self:
        return self.train(False)

    # Listing what it holds

    def add_module(self, name: str, module: "Module") -> None:
        if not isinstance(module, Module):
            raise TypeError(f"expected a Module, such as nn.ReLU(), and got {module!r}")
        self._register(name, module, Module)

    def register_parameter(self, name: str, param: Parameter | None) -> None:
        if not isinstance(param, Parameter | None):
            raise TypeError(f"{name} would never be trained: wrap the value in nn.Parameter")
        self._register(name, param, Parameter)

    def register_buffer(self, name: str, tensor: Tensor | None, persistent: bool = True) -> None:
        """Keep a tensor that moves and is saved with the module, but is not trained."""
        if not isinstance(tensor, Tensor | None):
            raise TypeError(f"a buffer is a Tensor, not {type(tensor).__name__}: use tensor()")
        self._register(name, tensor, Tensor)
        self._buffer_is_saved[name] = persistent

    def _register(self, name: str, value: Any, kind: type) -> None:
        if not name or "." in name:
            raise KeyError(f"{name!r} cannot be a name, because names are joined with dots")
        if not isinstance(vars(self).get(name, getattr(type(self), name, None)), kind | None):
            raise KeyError(f"{name!r} is one of the module's own attributes: choose another name")
        setattr(self, name, value)

    def named_children(self) -> Named["Module"]:
        return _first_names(self._attributes(Module))

    def named_modules(self, *, prefix: str = "") -> Named["Module"]:
        paths = self._paths(prefix and f"{prefix}.")
        return _first_names((path[:-1], module) for path, module in paths)

    def named_parameters(self, prefix: str = "", recurse: bool = True) -> Named[Parameter]:
        if recurse:
            self._check_nothing_is_hidden()
        return _first_names(self._all(Parameter, prefix and f"{prefix}.", recurse))

    def named_buffers(self, prefix: str = "", recurse: bool = True) -> Named[Tensor]:
        return _first_names(self._all(Tensor, prefix and f"{prefix}.", recurse))

    def children(self) -> Iterator["Module"]:
        return (child for _, child in self.named_children())

    def modules(self) -> Iterator["Module"]:
        return (module for _, module in self.named_modules())

    def parameters(self, recurse: bool = True) -> Iterator[Parameter]:
        return (parameter for _, parameter in self.named_parameters(recurse=recurse))

    def buffers(self, recurse: bool = True) -> Iterator[Tensor]:
        return (buffer for _, buffer in self.named_buffers(recurse=recurse))

    def _attributes(self, kind: Any) -> list[tuple[str, Any]]:
        """Its own attributes of that kind. The kind Tensor means its buffers, and only it does."""
        return [
            (name, value)
            for name, value in vars(self).items()
            if isinstance(value, kind) and (name in self._buffer_is_saved) == (kind is Tensor)
        ]

    def _all(self, kind: Any, path: str = "", recurse: bool = True) -> Named[Any]:
        """Those of every module below, with their paths."""
        below = self._paths(path, recurse)
        return ((at + name, x) for at, module in below for name, x in module._attributes(kind))

    def _holds(self, name: str, kind: type) -> bool:
        is_alike = isinstance(vars(self).get(name), kind)
        return is_alike and (name in self._buffer_is_saved) == (kind is Tensor)

    def _paths(self, path: str = "", recurse: bool = True) -> Named["Module"]:
        """Every module below, with its prefix. One that is shared comes once for each path."""
        yield path, self
        for name, child in self._attributes(Module) if recurse else ():
            yield from child._paths(f"{path}{name}.")

    def _check_nothing_is_hidden(self) -> None:
        """Weights that are only in a plain list would run, and silently never be trained."""
        held = {p: place for place in self._all(_PLAIN) for p in _parameters_in(place[1])}
        if held and (hidden := held.keys() - set(_parameters_in(self))):
            name, plain = next(place for p, place in held.items() if p in hidden)
            raise TypeError(
                f"{name} is a plain {type(plain).__name__}, so the weights in it would never be "
                "trained or saved: use nn.ModuleList or nn.ModuleDict (a Parameter needs an "
                "attribute of its own)"
            )

    @classmethod
    @lru_cache  # a model has many layers, and few kinds of them
    def _check_not_overridden(cls, *methods: str) -> None:
        """PyTorch would call these here, and tinyres does not. That must not pass in silence."""
        for name in methods:
            if getattr(cls, name, None) is not getattr(Module, name, None):
                raise NotImplementedError(f"tinyres would never call {cls.__name__}.{name}")

    # Changing all of it

    def apply(self, fn: Callable[["Module"], object]) -> Self:
        """Call fn on every module, children first."""
        for child in self.children():
            child.apply(fn)
        fn(self)
        return self

    def zero_grad(self, set_to_none: bool = True) -> None:
        clear_grads(self.parameters(), set_to_none)

    def requires_grad_(self, requires_grad: bool = True) -> Self:
        for parameter in self.parameters():
            parameter.requires_grad = requires_grad
        return self

    def to(self, *args: Any, **kwargs: Any) -> Self:
        """Move or convert every tensor, as Tensor.to does. Counters stay integers."""
        if not Tensor(0.0).to(*args, **kwargs).is_floating_point():
            raise TypeError("a module's weights must stay floats")
        self._check_nothing_is_hidden()
        for module in self.modules():
            module._check_not_overridden("_apply")
            for _, parameter in module._attributes(Parameter):  # in place: an optimizer holds it
                if (moved := _moved(parameter.data, args, kwargs)).array is not parameter.array:
                    parameter.data, grad = moved, parameter.grad
                    parameter.grad = None if grad is None else grad.data.to(moved)
            for name, buffer in module._attributes(Tensor):  # anew: it may be the caller's too
                vars(module)[name] = _moved(buffer, args, kwargs)
        return self

    def cpu(self) -> Self:
        return self.to("cpu")

    def cuda(self, device: int | str = "cuda") -> Self:
        return self.to(device if isinstance(device, str) else f"cuda:{device}")

    def float(self) -> Self:
        return self.to(dtypes.float32)

    def double(self) -> Self:
        return self.to(dtypes.float64)

    # Saving

    def state_dict(self) -> dict[str, Tensor]:
        """Every parameter and saved buffer by name, detached but not copied."""
        self._check_nothing_is_hidden()
        state = {}
        for path, module in self._paths():
            module._check_not_overridden("_save_to_state_dict", "get_extra_state")
            if module is not self:
                module._check_not_overridden("state_dict")
            buffers = [b for b in module._attributes(Tensor) if module._buffer_is_saved[b[0]]]
            for name, tensor in module._attributes(Parameter) + buffers:
                state[path + name] = tensor.detach()
        return state

    @no_grad()
    def load_state_dict(self, state_dict: Mapping[str, Any], strict: bool = True) -> UnmatchedKeys:
        """Copy the tensors in. Everything is checked first, so an error changes nothing."""
        if not isinstance(state_dict, Mapping):
            raise TypeError("load_state_dict takes a dict of tensors, such as tinyres.load(path)")
        for _, module in self._paths():
            module._check_not_overridden("_load_from_state_dict", "set_extra_state")
        own = self.state_dict()
        missing = [key for key in own if key not in state_dict]
        unexpected = [key for key in state_dict if key not in own]
        if strict and (missing or unexpected):
            raise ValueError(
                f"the weights are for another model: missing {_some(missing)}; "
                f"unexpected {_some(unexpected)}"
            )
        loaded = {key: as_tensor(state_dict[key]) for key in own if key in state_dict}
        for key, source in loaded.items():
            if source.shape != own[key].shape:
                raise ValueError(
                    f"{key} has shape {source.shape} in the state dict "
                    f"but {own[key].shape} in the model"
                )
        for key, source in loaded.items():
            own[key].copy_(source)
        return UnmatchedKeys(missing, unexpected)

    def extra_repr(self) -> str:
        """The settings to print: by default, every public attribute that is a plain value."""
        plain = self._attributes(int | float | str | tuple)
        settings = [f"{name}={value!r}" for name, value in plain if not name.startswith("_")]
        unsaid = "training=", "inplace=False"
        return ", ".join(setting for setting in settings if not setting.startswith(unsaid))

    def __repr__(self) -> str:
        children = [f"\n({name}): {child!r}" for name, child in self._attributes(Module)]
        body = "".join(children).replace("\n", "\n  ") + "\n" * bool(children)
        return f"{type(self).__name__}({self.extra_repr()}{body})"


def clear_grads(parameters: Iterable[Tensor], set_to_none: bool) -> None:
    """backward adds to `.grad`, so each step has to start from nothing."""
    for parameter in parameters:
        if set_to_none or parameter.grad is None:
            parameter.grad = None
        else:
            if parameter.grad.requires_grad:  # from a backward with create_graph
                parameter.grad = parameter.grad.detach()
            parameter.grad.zero_()


def _moved(tensor: Tensor, args: Any, kwargs: Any) -> Tensor:
    moved = tensor.to(*args, **kwargs)
    return moved if tensor.is_floating_point() else tensor.to(moved.device)


def _first_names(named: Iterable[tuple[str, Any]]) -> Iterator[tuple[str, Any]]:
    """Each object once, under the first of its names."""
    seen = set()
    for name, value in named:
        if id(value) not in seen:
            seen.add(id(value))
            yield name, value


def _parameters_in(value: Any) -> list[Parameter]:
    """The parameters that can be reached through plain lists, tuples, sets and dicts."""
    if isinstance(value, _PLAIN):
        items = value.values() if isinstance(value, dict) else value
        return [parameter for item in items for parameter in _parameters_in(item)]
    if isinstance(value, Module):
        return [parameter for _, parameter in value._all(Parameter)]
    return [value] if isinstance(value, Parameter) else []


def _some(keys: list[str]) -> str:
    more = f" and {len(keys) - 3} more" if len(keys) > 3 else ""
    return ", ".join(keys[:3]) + more or "nothing"
