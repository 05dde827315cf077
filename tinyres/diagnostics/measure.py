"""`probe`: the size of the signal and of its gradient at each layer, for one batch.

Size means RMS, √mean(x²). The variance would miss that ReLU moves the mean.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from .. import autograd, nn
from ..core.creation import as_tensor
from ..core.graph import Node, newest_first
from ..core.tensor import Tensor
from ..ops.losses import cross_entropy
from .watch import untouched, watch_layers

Loss = Callable[[Any, Any], Tensor]


@dataclass(frozen=True)
class Measurement:
    """One weight layer. A size that overflowed is inf or NaN."""

    name: str
    activation_rms: float  # of what it hands on: after its activation, or after its block's sum
    gradient_rms: float  # of ∂loss/∂activation
    weight_rms: float
    weight_gradient_rms: float
    in_branch: bool  # a skip goes around this activation, so it carries only part of the signal


def probe(model: nn.Module, x: Any, y: Any, loss: Loss = cross_entropy) -> list[Measurement]:
    """Run loss(model(x), y) forward and backward, and measure each weight layer as it runs.

    The last entry is the output layer. Gradients, running statistics and the random state stay as
    they were. The model runs in the mode it is in, training or evaluation.

    >>> from tinyres import manual_seed, models, randint, randn
    >>> manual_seed(0)
    >>> net = models.MLP(8, 3, depth=30, width=64, init=nn.init.xavier_normal_)
    >>> first, *_, last_hidden, _ = probe(net, randn(16, 8), randint(3, (16,)))
    >>> first.gradient_rms < last_hidden.gradient_rms / 1000
    True
    """
    with untouched(model), watch_layers(model) as layers:
        value = loss(model(beside(model, x)), beside(model, y))
        if not layers:
            raise ValueError("the model ran no layer with a weight matrix, so nothing was measured")
        tensors = [layer.activation for layer in layers] + [layer.weight for layer in layers]
        tracked = [tensor for tensor in dict.fromkeys(tensors) if tensor.requires_grad]
        trunk = _trunk(value, layers[0].activation)
        grads = autograd.grad(value, tracked, materialize_grads=True)
        sizes = {tensor: rms(grad) for tensor, grad in zip(tracked, grads, strict=True)}
        return [
            Measurement(
                layer.name,
                rms(layer.activation),
                sizes.get(layer.activation, 0.0),
                rms(layer.weight),
                sizes[layer.weight],
                in_branch=layer.activation._node not in trunk,
            )
            for layer in layers
        ]


def beside(model: nn.Module, data: Any) -> Any:
    """Arrays become tensors on the model's device. Tensors, and None, are taken as they are."""
    if data is None or isinstance(data, Tensor):
        return data
    return as_tensor(data, device=next(model.parameters(), Tensor(0.0)).device)


def rms(x: Tensor) -> float:
    """Scaled before squaring, because the square of 1e-30 or of 1e30 does not fit in float32."""
    largest = float(abs(x.array).max()) if x.numel() else 0.0
    if largest == 0 or not math.isfinite(largest):
        return largest
    scaled = x.array.astype("float64") / largest
    return largest * math.sqrt(float((scaled * scaled).mean()))


def downstream_of(source: Any, nodes: list[Node]) -> set[Node]:
    """The source node, and those of `nodes` (newest first) that were computed from it."""
    downstream = {source}
    for node in reversed(nodes):
        if not downstream.isdisjoint(node.parents):
            downstream.add(node)
    return downstream


def _trunk(loss: Tensor, first: Tensor) -> set[Node]:
    """The nodes that no skip goes around: every path from `first` to the loss passes them."""
    nodes = newest_first([loss._tracked_node()])
    downstream = downstream_of(first._node, nodes)
    # Walking back, a node is on the trunk if it is the only one that still awaits its turn.
    trunk, waiting = set(), {nodes[0]}
    for node in nodes:
        if node in waiting:
            waiting.remove(node)
            if not waiting:
                trunk.add(node)
            waiting.update(parent for parent in node.parents if parent in downstream)
    return trunk
