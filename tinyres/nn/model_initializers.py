"""Initializers that need the whole model. Each changes it in place and returns it.

All but the last weaken the B branches of a residual network, so that a deep one begins as a shallow
one. A branch is that of an nn.Residual, or a Transformer's attention or feed-forward sublayer: L
Transformer layers have B = 2L. Some add parameters, so build the optimizer afterwards.
A "last" layer is the one that the model defines last.
"""

import math
import re
from contextlib import ExitStack
from typing import Any, NamedTuple

from ..core import Tensor, full, no_grad
from .attention import MultiheadAttention
from .containers import Sequential
from .initializers import fans, kaiming_normal_, orthogonal_, xavier_normal_, zeros_
from .layers import Conv, Embedding, Linear
from .module import Module, Parameter
from .norms import Norm
from .residual import Residual
from .stateless import GELU, LeakyReLU, ReLU, Sigmoid, Tanh
from .transformer import TransformerLayer


def rezero_(model: Module) -> Module:
    """x + α·F(x) with a learned α that starts at 0. F's weights get no gradient until α moves.

    The sublayers of one Transformer layer share their α.
    """
    for branch in _branches(model):
        branch.scale_by(0.0, learned=True)
    return model


def zero_gamma_(model: Module) -> Module:
    """The norm that ends each branch starts with γ = 0, which silences the branch.

    It has to come last. A ReLU behind it would see only zeros, where its slope is 0, so γ would
    get no gradient and the branch would stay silent for good.
    """
    ends = [_last_step(branch.steps) for branch in _branches(model)]
    for end in ends:
        if not isinstance(end, Norm) or end.weight is None:
            raise ValueError(
                f"zero_gamma_ needs branches that end in a norm with a scale, and one ends in "
                f"{type(end).__name__}: use the post-activation order with a norm, or rezero_"
            )
    for end in ends:
        for gamma_or_beta in end.parameters():
            zeros_(gamma_or_beta)
    return model


@no_grad()
def gpt2_(model: Module) -> Module:
    """GPT-2's rule: all branches together add no more to the signal than one would.

    The outputs of B branches are unrelated, so their mean squares add up to B times that of one.
    To cancel that, the last layer of each branch keeps its weights and bias, times 1/√B:

        Var(w) ← Var(w)/B        in a Transformer of L layers, the factor on w is 1/√(2L)

    It shrinks what is there, so call it once, after the initializer of your choice.
    """
    lasts = [layers[-1] for layers in _scalable_layers(_branches(model))]
    for last in dict.fromkeys(lasts):  # branches may share it
        for weight_or_bias in getattr(last, "out_proj", last).parameters():
            weight_or_bias.mul_(1 / math.sqrt(len(lasts)))
    return model


@no_grad()
def deepnorm_(model: Module) -> Module:
    """DeepNorm: make one SGD step move a post-norm network's output equally far at any depth.

    Each block becomes N(α·x + F(x)). A norm ignores its input's size, so that is N(x + F(x)/α).
    F is two matrices in a row, each with Xavier's weights times β. The gradient of either has come
    through the other and through 1/α, so its step is proportional to β/α. On its way to the output,
    that step meets the same two factors again. So B branches of two matrices move the output by

        2B·β²/α²        which is 1 if α = B^(1/4) and β = (4B)^(-1/4)

    The paper shares the work evenly between α and β. With B = 2L, its form is α = (2L)^(1/4) and
    β = (8L)^(-1/4). Queries and keys only choose what attention averages, so they get no β.
    """
    branches = _branches(model)
    if any(getattr(branch.block, "norm_first", False) for branch in branches):
        raise ValueError("deepnorm_ is for post-norm layers: pass norm_first=False, or use gpt2_")
    alpha, beta = len(branches) ** (1 / 4), (4 * len(branches)) ** (-1 / 4)
    for branch, layers in zip(branches, _scalable_layers(branches), strict=True):
        for layer in layers:
            _redraw(layer, xavier_normal_)
            for weight in _in_a_row(layer):
                weight.mul_(beta)
        branch.scale_by(1 / alpha, learned=False)
    return model


@no_grad()
def fixup_(model: Module) -> Module:
    """Fixup: make one SGD step change the output by the same amount at any depth, with no norm.

    In each branch of m layers, the last starts at 0, and the others get Kaiming's weights times
    s = B^(-1/(2m - 2)). `fixup_scale`, in textbook/residual.py, derives that.

    The classifier starts at 0 too. In place of a norm's γ and β, each branch gets a learned scale
    of 1, and a learned scalar `shift` of 0 is added before each weight layer and activation.
    """
    branches, layers = _branches(model), _weight_layers(model)
    in_branches = [_weight_layers(branch.steps) for branch in branches]
    for layer in layers:
        _redraw(layer, kaiming_normal_)
        if hasattr(layer, "output_padding"):  # a transposed convolution: its shape gives no fan-in
            fan_in = layer.weight.numel() / layer.out_channels / math.prod(layer.stride)
            layer.weight.mul_(math.sqrt(fans(layer.weight)[0] / fan_in))
    if layers[-1] not in branches[-1].block.modules():  # then it comes after them: the classifier
        zeros_(_in_a_row(layers[-1])[-1])
    for branch, own in zip(branches, in_branches, strict=True):
        *others, last = [weight for layer in own for weight in _in_a_row(layer)]
        for weight in others:
            weight.mul_(len(branches) ** (-1 / (2 * len(others))))
        zeros_(last)
        branch.scale_by(1.0, learned=True)
    activations = ReLU | LeakyReLU | GELU | Tanh | Sigmoid
    shifted = [layer for layer in layers if not isinstance(layer, MultiheadAttention)]
    for module in shifted + [each for each in model.modules() if isinstance(each, activations)]:
        if not hasattr(module, "shift"):
            module.register_forward_pre_hook(_add_shift)
        module.shift = Parameter(_scalar(0.0, layers[0]))
    return model


def _add_shift(module: Any, args: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
    return args[0] + module.shift, *args[1:]


@no_grad()
def lsuv_(model: Module, x: Tensor) -> Module:
    """Layer-sequential unit variance: measure the right scale on a batch, instead of deriving it.

    Start orthogonal. As the batch reaches each layer, divide its weights by its output's std.
    With a zero bias that is exact, so one forward pass sets every layer in turn. An Embedding keeps
    its rows, and is only divided. A layer that the model does not call stays orthogonal.
    """
    layers, done = _weight_layers(model), set()
    tables = [module for module in model.modules() if isinstance(module, Embedding)]

    def rescale(layer: Module, args: object, output: Any) -> Any:
        weight = _in_a_row(layer)[-1]
        if id(weight) in done:  # a weight that is used twice is set by its first use
            return None
        done.add(id(weight))
        y, *attention = output if isinstance(output, tuple) else [output]
        std = y.std().item()
        if not 0 < std < float("inf"):
            raise ValueError(f"lsuv_ cannot scale a layer whose output has std {std} on this batch")
        weight.div_(std)
        return (y / std, *attention) if attention else y / std

    before = {key: value.clone() for key, value in model.state_dict().items()}
    with ExitStack() as hooks:
        for layer in layers:
            _redraw(layer, orthogonal_)
        for layer in layers + tables:
            hooks.enter_context(layer.register_forward_hook(rescale))
        try:
            model(x)
        except Exception:
            model.load_state_dict(before)
            raise
    statistics = {key: before[key] for key, _ in model.named_buffers() if key in before}
    model.load_state_dict(statistics, strict=False)  # the pass was not a training step
    return model


# Finding a model's branches and weights


class _Branch(NamedTuple):
    block: Any  # the Residual or Transformer layer that adds it to a skip
    steps: Module

    def scale_by(self, value: float, learned: bool) -> None:
        """Even a fixed scale is in the state_dict, so that the weights never load without it."""
        name = "scale" if isinstance(self.block, Residual) else "branch_scale"
        scale = _scalar(value, self.block)
        setattr(self.block, name, Parameter(scale) if learned else None)
        if not learned:
            self.block.register_buffer(name, scale)


def _branches(model: Module) -> list[_Branch]:
    found = []
    for block in model.modules():
        if isinstance(block, Residual):
            found.append(_Branch(block, block.branch))
        elif isinstance(block, TransformerLayer) and block.residual:
            found += [_Branch(block, steps) for steps in block.branches()]
    if not found:
        raise ValueError(
            "this initializer works on nn.Residual blocks and on Transformer layers with skips, "
            "and the model has none"
        )
    return found


def _weight_layers(model: Module) -> list[Any]:
    """The linear maps, convolutions and attentions. Other weight matrices have no formula here."""
    modules = list(model.modules())
    inner = {each.out_proj for each in modules if isinstance(each, MultiheadAttention)}
    known = Linear | Conv | MultiheadAttention
    layers = [each for each in modules if isinstance(each, known) and each not in inner]
    for module in modules:
        matrices = [name for name, p in module.named_parameters(recurse=False) if p.ndim > 1]
        # A person's own layer may call it W. A table of positions, which is only added, is none.
        has_matrix = any(re.search(r"(?i)weight|kernel|^w(\d|_|$)", name) for name in matrices)
        if has_matrix and not isinstance(module, known | Norm | Embedding):
            raise ValueError(
                f"this initializer has no rule for the weights of a {type(module).__name__}: "
                "call it on the parts of the model before and after that layer"
            )
    if not layers:
        raise ValueError(f"this {type(model).__name__} has no Linear or convolution to initialize")
    return layers


def _scalable_layers(branches: list[_Branch]) -> list[list[Any]]:
    """Each branch's weight layers, for a rule that weakens the branch by making them smaller."""
    if any(isinstance(_last_step(branch.steps), Norm) for branch in branches):
        raise ValueError("a branch ends in a norm, which undoes smaller weights: use zero_gamma_")
    return [_weight_layers(branch.steps) for branch in branches]


def _matrices(layer: Any) -> list[Tensor]:
    """Attention has four, each with its own fans: for queries, keys, values and the output."""
    if isinstance(layer, MultiheadAttention):
        return [*layer.projections(), layer.out_proj.weight]
    return [layer.weight]


def _in_a_row(layer: Any) -> list[Tensor]:
    """Those that the output is proportional to: all but attention's queries and keys."""
    return _matrices(layer)[-2:]


def _redraw(layer: Module, initializer: Any) -> None:
    for weight in _matrices(layer):
        initializer(weight)
    for name, parameter in layer.named_parameters():
        if name.endswith("bias"):
            zeros_(parameter)


def _last_step(module: Module) -> Module:
    return _last_step(module[-1]) if isinstance(module, Sequential) and len(module) else module


def _scalar(value: float, beside: Module) -> Tensor:
    """One number, with the dtype and device of that module's weights."""
    like = next(beside.parameters(), Tensor(0.0))
    return full((), value, dtype=like.dtype, device=like.device)
