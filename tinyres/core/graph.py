"""The recorded graph, and the backward walk over it. This is all of backpropagation.

Every op y = f(a, b, …) leaves a Node behind, with an edge to each input that needs a gradient.
The edge holds a *rule*, which is one step of the chain rule: given ∂L/∂y, it returns that op's
share of ∂L/∂a. A value that is used several times gets a share from each use:

    ∂L/∂a = Σ over every y computed from a of  ∂L/∂y · ∂y/∂a

So a node may pass its gradient on only after all of its users have. An op always runs after the
ops that made its inputs, so visiting the newest node first is such an order.

Nodes point to nodes, not to tensors. An array outlives the forward pass only if a rule reads it.
"""

from __future__ import annotations

import itertools
import threading
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from operator import attrgetter
from typing import Any
from weakref import ref

from . import memory
from .axes import Shape, shared
from .backend import Array, check_same_device
from .dtypes import DType
from .facts import Op
from .hints import Tensor
from .hooks import Hooks, run_hooks
from .modes import GradMode, mode, watchable

Rule = Callable[..., Any]


def record(
    function: Any,
    value: Array,
    *inputs: tuple[Tensor, Rule | None],
    is_view: bool = False,
    **settings: Any,
) -> Tensor:
    """Wrap an op's value in a Tensor, and note how its gradient gets back to each input.

    Each rule is called as rule(grad) or, if the op reads its output, as rule(grad, output). The
    output is handed over because a rule that captured it would form a reference cycle, and hold its
    memory. An input with None for a rule gets no gradient. `is_view` says that the value shares the
    first input's memory. The settings are the function's other arguments, for the diagnostics.
    """
    op, output = function.op, inputs[0][0]._of(value)  # a new Tensor, with no history yet
    if mode.recording[-1]:
        parents, rules = [], []
        for x, rule in inputs:
            if (parent := x._node) is not None and rule is not None:
                parent.shape, parent.dtype = shared(x.array.shape), x.array.dtype
                parents.append(parent)
                rules.append(rule)
        if parents:
            output._node = Node(op, tuple(parents), tuple(rules))
    memory.keep_track(op, output, inputs, is_view)  # for views, and for writes in place
    if mode.observer is not None:
        mode.observer(op, output, [x for x, _ in inputs], settings)
    return output


def by_product(y: Tensor, value: Array, rule: Rule) -> Tensor:
    """A value that y's op computed on the way, such as a norm's σ, for use in that op's rule.

    It depends on the op's one input too, so second derivatives need a rule for it. That may read y.
    """
    result = y._of(value)
    if mode.recording[-1] and y._node is not None:
        result._node = Node(y._node.op, y._node.parents, [rule])
        memory.watch(result._node, y)
    return result


LEAF = Op("leaf", rule="a leaf: its gradient is complete")


@dataclass(slots=True, weakref_slot=True, eq=False, repr=False)
class Node:
    """One recorded op. A leaf, such as a weight, is a node with no parents."""

    op: Op
    parents: Sequence[Node] = ()
    rules: Sequence[Rule] = ()  # one for each parent
    birth: int = field(default_factory=itertools.count().__next__)  # a newer node's is higher
    shape: Shape = ()  # of its value, and so of its gradient: noted by each op that uses the value
    dtype: DType = None
    tensor: Callable[[], Tensor | None] = lambda: None  # a weak way to the .grad that it fills
    output: Tensor | None = None  # the result, if the rules read it: set by `keep_track`
    hooks: Hooks | None = None
    watched: tuple[ref[Tensor], ...] = ()  # the inputs that the rules read: see memory/
    is_stale: bool = False  # whether something that they read has been overwritten since

    def edges(self) -> Iterator[tuple[Node, Rule]]:
        """Each parent, with the rule that leads back to it. None are left after `free`."""
        return zip(self.parents, self.rules)  # noqa: B905

    def pull_back(self, parent: Node, rule: Rule, grad: Tensor) -> Any:
        """One step of the chain rule: from ∂L/∂output to this op's share of ∂L/∂parent."""
        share = rule(grad) if self.output is None else rule(grad, self.output._alias(self))
        if share is None:  # a user's Function may say that it has none
            return None
        # Broadcasting uses an input many times, and the shares of all uses add up.
        if share.array.shape != parent.shape:
            share = share.sum_to_size(parent.shape)
        return share if share.array.dtype == parent.dtype else share.to(parent.dtype)

    def check(self) -> None:
        """Refuse to differentiate with values that are gone or have changed."""
        if not self.rules:
            raise RuntimeError(
                f"backward has already run through this '{self.op}' and freed its values: run the "
                "forward pass again, or give the first backward retain_graph=True"
            )
        if self.is_stale:
            raise RuntimeError(
                f"a tensor that '{self.op}' used was overwritten in place before backward: "
                "write to a .clone(), or write (and call optimizer.step()) after backward"
            )

    def free(self) -> None:
        """Drop the rules, and with them every array they hold."""
        self.rules, self.watched, self.output = (), (), None


def newest_first(roots: Iterable[Node]) -> list[Node]:
    """Every node that the roots depend on, each before all of its parents.

    A loop with its own stack, because recursion would stop at a depth of about 1,000.
    """
    seen = set(roots)
    stack = list(seen)
    while stack:
        for parent in stack.pop().parents:
            if parent not in seen:
                seen.add(parent)
                stack.append(parent)
    return sorted(seen, key=attrgetter("birth"), reverse=True)


def backpropagate(
    seeds: Sequence[tuple[Node, Tensor]],
    targets: Collection[Node] | None = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
) -> dict[Node, Tensor]:
    """Carry the seed gradients back, and return the gradient at each target that they reach.

    By default the targets are the nodes that fill a `.grad`. Rules are written in Tensor ops, so
    with `create_graph` this walk is itself recorded, and its results can be differentiated again.
    """
    nodes = newest_first(node for node, _ in seeds)
    if targets is None:
        targets = [node for node in nodes if not node.parents or node.tensor() is not None]
    wanted = set(targets)
    needed = _leading_to(wanted, nodes)
    keep_rules = create_graph if retain_graph is None else retain_graph
    grads: dict[Node, Tensor] = {}

    def add_share(node: Node, share: Tensor | None) -> None:
        if share is not None:
            grads[node] = grads[node] + share if node in grads else share

    with GradMode(create_graph):
        for node, seed in seeds:
            add_share(node, seed)
        for node in nodes:
            if node not in grads:
                continue
            if node.hooks:
                grads[node] = run_hooks(node.hooks, grads[node])
            grad = grads[node] if node in wanted else grads.pop(node)
            for parent, rule in node.edges():
                if parent in needed:
                    add_share(parent, node.pull_back(parent, rule, grad))
            if not keep_rules and not needed.isdisjoint(node.parents):
                node.free()
    return grads


def _leading_to(targets: set[Node], nodes: list[Node]) -> set[Node]:
    """Only ops between the seeds and a target have work to do. Check them before any is freed."""
    needed = set(targets)
    for node in reversed(nodes):
        if not needed.isdisjoint(node.parents):
            node.check()
            needed.add(node)
    return needed


_adding = threading.Lock()  # so that threads that share a weight lose none of its gradient


@watchable
def backward(
    loss: Tensor,
    gradient: Tensor | None = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
) -> None:
    """Add ∂loss/∂leaf to the `.grad` of every leaf that the loss depends on.

    If the tensor is not the loss itself, which is one number, pass the `gradient` that it has.
    """
    grads = backpropagate([seed(loss, gradient)], None, retain_graph, create_graph)
    with GradMode(create_graph), _adding:
        for node in grads:  # a rule may hand one array to several inputs, so each gets a copy
            grads[node] = grads[node]._packed()
        for node, grad in grads.items():
            if (x := node.tensor()) is None or x._node is not node:
                continue
            if x._grad is None:
                x._grad = grad
            elif x.is_leaf and not create_graph:
                x._grad.array += grad.array  # in place, so that whoever kept it sees the sum
                memory.count_write(x._grad)
            else:
                x._grad = x._grad + grad


def seed(x: Tensor, gradient: Tensor | None) -> tuple[Node, Tensor]:
    """Where the walk starts, and with which gradient. For a loss that is ∂L/∂L = 1."""
    node = x._tracked_node()
    if gradient is None:
        if x.array.size != 1:
            raise RuntimeError(
                f"backward starts from one number, and this tensor has shape {x.shape}: "
                "reduce it with .mean() or .sum(), or pass a gradient of that shape"
            )
        return node, x._of(x.xp.ones_like(x.array))
    if not hasattr(gradient, "_node"):
        raise TypeError(f"the gradient must be a Tensor, not {type(gradient).__name__}")
    if gradient.shape != x.shape:
        raise ValueError(f"the gradient has shape {gradient.shape}, the tensor {x.shape}")
    check_same_device(x.array, gradient.array)
    return node, gradient.to(x.dtype)
