"""Initializers that need the whole model. Each changes it in place and returns it.

The first three start every residual block as the identity, so that a deep network begins as a
shallow one and grows into its depth. They may add parameters: build the optimizer afterwards.
"""

from contextlib import ExitStack

from ..core.creation import full
from ..core.graph import no_grad
from ..core.tensor import Tensor
from .initializers import kaiming_normal_, orthogonal_, zeros_
from .layers import Conv2d, Linear
from .module import Module, Parameter
from .norms import Norm
from .residual import Residual


def rezero_(model: Module) -> Module:
    """x + α·F(x) with a learned α that starts at 0. F's weights get no gradient until α moves."""
    for block in _residuals(model):
        _learn_scale(block, 0.0)
    return model


def zero_gamma_(model: Module) -> Module:
    """The last norm of each branch starts with γ = 0, which silences the branch."""
    gammas = []
    for block in _residuals(model):
        norms = [module for module in block.branch.modules() if isinstance(module, Norm)]
        if not norms or norms[-1].weight is None:
            raise ValueError("zero_gamma_ needs a norm with a scale in every branch: use rezero_")
        gammas.append(norms[-1].weight)
    for gamma in gammas:
        zeros_(gamma)
    return model


@no_grad()
def fixup_(model: Module) -> Module:
    """Fixup: make one SGD step change the output by the same amount at any depth, with no norm.

    L branches learn at once, so each may contribute 1/L. A branch's last layer starts at 0, and a
    step on it changes the output by the square of what its other m - 1 layers scale by. So each
    of those gets Kaiming's weights times s, where s^(2·(m - 1)) = 1/L.

    The classifier starts at 0, and each branch gets a learned scale of 1. The layers' own biases,
    zeroed, stand in for the scalar biases of the original recipe.
    """
    blocks, layers = _residuals(model), _weight_layers(model)
    for layer in layers:
        kaiming_normal_(layer.weight)
        _zero_bias(layer)
    for block in blocks:
        *others, last = _weight_layers(block.branch)
        for layer in others:
            layer.weight.mul_(len(blocks) ** (-1 / (2 * len(others))))
        zeros_(last.weight)
        _learn_scale(block, 1.0)
    if layers[-1] not in blocks[-1].modules():  # then it comes after them: the classifier
        zeros_(layers[-1].weight)
    return model


@no_grad()
def lsuv_(model: Module, x: Tensor) -> Module:
    """Layer-sequential unit variance: measure the right scale on a batch, instead of deriving it.

    Start orthogonal. As the batch reaches each layer, divide its weights by its output's std.
    With a zero bias that is exact, so one forward pass sets every layer in turn.
    """
    pending = set(_weight_layers(model))

    def rescale(layer: Linear | Conv2d, args: object, output: Tensor) -> Tensor | None:
        if layer not in pending:  # a layer that runs twice is set by its first run
            return None
        pending.remove(layer)
        std = output.std().item()
        if not 0 < std < float("inf"):
            raise ValueError(f"lsuv_ cannot scale a layer whose output has std {std} on this batch")
        layer.weight.div_(std)
        return output / std

    before = {key: value.clone() for key, value in model.state_dict().items()}
    with ExitStack() as hooks:
        for layer in _weight_layers(model):
            orthogonal_(layer.weight)
            _zero_bias(layer)
            hooks.enter_context(layer.register_forward_hook(rescale))
        try:
            model(x)
        except Exception:
            model.load_state_dict(before)
            raise
    statistics = {key: before[key] for key, _ in model.named_buffers() if key in before}
    model.load_state_dict(statistics, strict=False)  # the pass was not a training step
    return model


def _residuals(model: Module) -> list[Residual]:
    blocks = [module for module in model.modules() if isinstance(module, Residual)]
    if not blocks:
        raise ValueError("this initializer works on nn.Residual blocks, and the model has none")
    return blocks


def _weight_layers(model: Module) -> list[Linear | Conv2d]:
    layers = [module for module in model.modules() if isinstance(module, Linear | Conv2d)]
    if not layers:
        raise ValueError(f"this {type(model).__name__} has no Linear or Conv2d to initialize")
    return layers


def _zero_bias(layer: Linear | Conv2d) -> None:
    if layer.bias is not None:
        zeros_(layer.bias)


def _learn_scale(block: Residual, start: float) -> None:
    like = next(block.parameters(), Tensor(0.0))
    block.scale = Parameter(full((), start, dtype=like.dtype, device=like.device))
