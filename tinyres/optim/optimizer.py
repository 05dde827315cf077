"""What all optimizers share: which parameters they move, their settings, and their memory."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from copy import deepcopy
from functools import partial
from typing import Any

import numpy as np

from ..core import Array, Tensor, as_tensor, backend, check_range, constant, enable_grad, memory
from ..core.modes import watchable
from ..kernels.updates import State, update_all
from ..nn.module import clear_grads

Group = dict[str, Any]  # "params", and the settings that apply to them
# PyTorch's further keywords. The last two only choose an implementation, and change no result.
OPTIONS = {"maximize": False, "foreach": None, "fused": None}
_NEVER_NEGATIVE = "lr", "momentum", "weight_decay", "eps", "lr_decay", "initial_accumulator_value"


class Optimizer:
    """`params` is a list of tensors, or of dicts that give some of them settings of their own."""

    def __init__(self, params: Iterable[Any], defaults: dict[str, Any], **options: Any) -> None:
        if isinstance(params, Tensor) or not isinstance(params, Iterable):
            raise TypeError("an optimizer takes a list of tensors, such as model.parameters()")
        listed = list(params)
        if not listed:
            raise ValueError("the optimizer got no parameters")
        if unknown := [name for name in options if name not in OPTIONS]:
            raise TypeError(f"this optimizer has no option {unknown[0]!r}")
        self.defaults = defaults | ({"maximize": True} if options.get("maximize") else {})
        self.param_groups: list[Group] = []
        self.state: dict[Tensor, State] = defaultdict(dict)
        for group in listed if isinstance(listed[0], dict) else [{"params": listed}]:
            self.add_param_group(group)

    def __setstate__(self, state: dict[str, Any]) -> None:
        """PyTorch's subclasses call it, before they fill in newer settings."""
        vars(self).update(state)

    def add_param_group(self, param_group: Group) -> None:
        params = param_group["params"]
        # A parameter that is listed twice is stepped once.
        params = list(dict.fromkeys([params] if isinstance(params, Tensor) else params))
        if not all(isinstance(p, Tensor) and p.is_leaf for p in params):
            raise TypeError("an optimizer can only move leaf tensors, such as model.parameters()")
        if not set(params).isdisjoint(parameters_of(self)):
            raise ValueError("a parameter is in two groups, so its settings are ambiguous")
        param_group.update(self.defaults | param_group, params=params)  # the caller may keep it
        self._check_settings(param_group)
        self.param_groups.append(param_group)

    def zero_grad(self, set_to_none: bool = True) -> None:
        clear_grads(parameters_of(self), set_to_none)

    @watchable
    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Move every parameter that has a gradient. A closure, if given, computes them first."""
        loss = None if closure is None else enable_grad()(closure)()
        for group in self.param_groups:
            params = [p for p in group["params"] if p.grad is not None]
            update = partial(self._update, group={k: _plain(v) for k, v in group.items()})
            grads = [-p.grad.array if group.get("maximize") else p.grad.array for p in params]
            jobs = [(p.array, grad, self.state[p]) for p, grad in zip(params, grads, strict=True)]
            update_all(update, jobs)
            for p in params:
                memory.count_write(p)
                p._version.last_update = p._version.writes  # so the diagnostics know it is trained
        return loss

    def _update(self, weight: Array, grad: Array, state: State, group: Group) -> None:
        """Change the weight array in place, each number by itself: a GPU gets several as one."""
        raise NotImplementedError

    def _check_settings(self, group: Group) -> None:
        for name in _NEVER_NEGATIVE:
            check_range(name, group.get(name, 0))
        if not all(0 <= beta < 1 for beta in group.get("betas", ())):
            raise ValueError(f"betas must be at least 0 and below 1, not {group['betas']}")

    def state_dict(self) -> dict[str, Any]:
        """A snapshot of settings and memory, in PyTorch's layout: parameters are numbered."""
        number = {p: index for index, p in enumerate(parameters_of(self))}
        states = {number[p]: deepcopy(state) for p, state in self.state.items() if state}
        groups = [g | {"params": [number[p] for p in g["params"]]} for g in self.param_groups]
        return {"state": states, "param_groups": groups}

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Everything is checked first, so an error changes nothing."""
        groups = state_dict["param_groups"]
        sizes, own_sizes = ([len(g["params"]) for g in gs] for gs in (groups, self.param_groups))
        if sizes != own_sizes:
            raise ValueError(f"the saved optimizer has {sizes} parameters, this one {own_sizes}")
        for group in groups:
            if not group.keys() >= self.defaults.keys():
                raise ValueError(f"the saved optimizer is not {type(self).__name__}")
            self._check_settings(group)

        parameters = parameters_of(self)
        state: dict[Tensor, State] = defaultdict(dict)
        for index, saved in state_dict["state"].items():
            p = parameters[index]
            for name, value in saved.items():
                if name == "step":
                    value = int(value)
                elif hasattr(value, "shape"):
                    if value.shape != p.shape:
                        raise ValueError(f"{name} {index} has shape {value.shape}, not {p.shape}")
                    value = as_tensor(value).to(p).clone()
                state[p][name] = value
        self.state = state
        pairs = zip(self.param_groups, groups, strict=True)
        self.param_groups = [group | {"params": own["params"]} for own, group in pairs]


def parameters_of(optimizer: Optimizer) -> list[Tensor]:
    """Those of all its groups, in order."""
    return [p for group in optimizer.param_groups for p in group["params"]]


def remembered(state: State, name: str, weight: Array, start: float = 0) -> Array:
    """An array of the weight's shape that lasts from step to step."""
    if state.get(name) is None:
        state[name] = constant(backend.module_of(weight).full_like(weight, start))
    return state[name].array


def _plain(setting: Any) -> Any:
    """As Python numbers. A NumPy float64 would widen the step, until a checkpoint made it plain."""
    if isinstance(setting, tuple):
        return tuple(_plain(part) for part in setting)
    return setting.item() if isinstance(setting, np.generic | Tensor) else setting
