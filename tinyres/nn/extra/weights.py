"""The rest of `nn.utils`: weights that are computed from others, and all weights as one vector."""

from collections.abc import Iterable
from typing import Any, TypeVar

from ...core import Tensor, check_range, check_sizes, no_grad, randn
from ...ops.combine import cat
from ...ops.extra.norms import normalize
from ..module import Module, Parameter
from .weighted import ConvTranspose1d, ConvTranspose2d

Layer = TypeVar("Layer", bound=Module)


@no_grad()
def clip_grad_value_(parameters: Tensor | Iterable[Tensor], clip_value: float) -> None:
    """Limit each entry of the gradient by itself. Unlike clip_grad_norm_, that turns it."""
    check_range("clip_value", clip_value)
    for p in [parameters] if isinstance(parameters, Tensor) else parameters:
        if p.grad is not None:
            p.grad.copy_(p.grad.clamp(-clip_value, clip_value))


def parameters_to_vector(parameters: Iterable[Tensor]) -> Tensor:
    return cat([p.flatten() for p in parameters])


def vector_to_parameters(vec: Tensor, parameters: Iterable[Tensor]) -> None:
    listed = list(parameters)
    for p, piece in zip(listed, vec.detach().split([p.numel() for p in listed]), strict=True):
        p.data = piece.reshape(p.shape)


class _WeightNorm:
    def __init__(self, name: str, dim: int | None) -> None:
        self.name, self.dim = name, dim

    def length(self, v: Tensor) -> Tensor:
        if self.dim is None or self.dim == -1:  # in PyTorch, -1 too means the whole tensor
            return v.norm()
        others = [axis for axis in range(v.ndim) if axis != self.dim % v.ndim]
        return v.norm(2, others, keepdim=True) if others else v.abs()

    def __call__(self, module: Module, args: Any) -> None:
        g, v = getattr(module, f"{self.name}_g"), getattr(module, f"{self.name}_v")
        setattr(module, self.name, v * (g / self.length(v)))


def weight_norm(module: Layer, name: str = "weight", dim: int | None = 0) -> Layer:
    """Train a weight's length and direction apart: before each forward, w = g·v/‖v‖."""
    hook, weight = _WeightNorm(name, dim), _take_parameter(module, name).detach()
    module.register_parameter(f"{name}_g", Parameter(hook.length(weight)))
    module.register_parameter(f"{name}_v", Parameter(weight))
    setattr(module, name, weight.clone())
    module.register_forward_pre_hook(hook)
    return module


def remove_weight_norm(module: Layer, name: str = "weight") -> Layer:
    """Go back to one plain weight, with the value that it has now."""
    for handle, hook in module._pre_hooks.items():
        if isinstance(hook, _WeightNorm) and hook.name == name:
            hook(module, ())
            setattr(module, name, Parameter(getattr(module, name).detach()))
            delattr(module, f"{name}_g")
            delattr(module, f"{name}_v")
            handle.remove()
            return module
    raise ValueError(f"{name} has no weight_norm")


class _SpectralNorm:
    def __init__(self, name: str, steps: int, eps: float, dim: int) -> None:
        self.name, self.steps, self.eps, self.dim = name, steps, eps, dim

    def matrix(self, weight: Tensor) -> Tensor:
        return weight.movedim(self.dim, 0).reshape(weight.shape[self.dim], -1)

    def __call__(self, module: Module, args: Any) -> None:
        weight, u, v = (getattr(module, f"{self.name}_{part}") for part in ("orig", "u", "v"))
        matrix = self.matrix(weight)
        with no_grad():
            for _ in range(self.steps if module.training else 0):
                v.copy_(normalize(u @ matrix, dim=0, eps=self.eps))
                u.copy_(normalize(matrix @ v, dim=0, eps=self.eps))
        # Copies, because a discriminator runs twice before its backward.
        setattr(module, self.name, weight / (u.clone() @ matrix @ v.clone()))


def spectral_norm(
    module: Layer,
    name: str = "weight",
    n_power_iterations: int = 1,
    eps: float = 1e-12,
    dim: int | None = None,
) -> Layer:
    """Divide a weight by its largest singular value, which u and v track by power iteration."""
    check_sizes(n_power_iterations=n_power_iterations)
    if dim is None:
        dim = int(isinstance(module, ConvTranspose1d | ConvTranspose2d))
    hook, weight = _SpectralNorm(name, n_power_iterations, eps, dim), _take_parameter(module, name)
    module.register_parameter(f"{name}_orig", weight)
    setattr(module, name, weight.detach())  # an initializer that fills it fills the parameter
    for part, size in zip("uv", hook.matrix(weight).shape, strict=True):
        start = randn(size, dtype=weight.dtype, device=weight.device)
        module.register_buffer(f"{name}_{part}", normalize(start, dim=0, eps=eps))
    module.register_forward_pre_hook(hook)
    return module


def _take_parameter(module: Module, name: str) -> Parameter:
    weight = getattr(module, name, None)
    if not isinstance(weight, Parameter):
        raise ValueError(f"{type(module).__name__} has no parameter called {name!r}")
    delattr(module, name)
    return weight
