"""The recorded graph, and the backward walk over it. This is all of backpropagation.

Every op y = f(a, b, …) leaves a Node behind, with one Edge for each input that needs a gradient.
The edge holds a *rule*, which is one step of the chain rule: given ∂L/∂y, it returns that op's
share of ∂L/∂a. A value that is used several times gets a share from each use:

    ∂L/∂a = Σ over every y computed from a of  ∂L/∂y · ∂y/∂a

So a node may pass its gradient on only after all of its users have. An op always runs after the
ops that made its inputs, so visiting the newest node first is such an order.

Nodes point to nodes, not to tensors. An array outlives the forward pass only if a rule reads it.
"""

import itertools
import threading
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import ContextDecorator
from typing import Any, NamedTuple

Value = Any  # a Tensor; that class is built on this file
Rule = Callable[..., Value]


class _Mode(threading.local):
    """Each thread has its own, so evaluating in one does not disturb training in another."""

    def __init__(self) -> None:
        self.recording = [True]  # a stack; the top is in force
        self.observer: Callable[[str, Value, list[Value]], None] | None = None  # sees every op


mode = _Mode()


def is_grad_enabled() -> bool:
    """Whether ops are being recorded."""
    return mode.recording[-1]


class Recording(ContextDecorator):
    """Turn recording on or off for a `with` block or a decorated function."""

    def __init__(self, enabled: bool) -> None:
        self.enabled = enabled

    def __enter__(self) -> None:
        mode.recording.append(self.enabled)

    def __exit__(self, *exception: object) -> None:
        mode.recording.pop()


def no_grad() -> Recording:
    """Record nothing inside this block: for evaluation, and for updating weights."""
    return Recording(False)


def enable_grad() -> Recording:
    """Record again, inside a `no_grad` block."""
    return Recording(True)


class Version:
    """Counts the writes to one block of memory. All tensors that view the block share it."""

    writes = 0
    is_writable = True  # False for a copy that was asked for as a view


class Edge(NamedTuple):
    """The way back to one input of an op, and the shape and dtype its gradient must have."""

    parent: "Node"
    rule: Rule
    shape: tuple[int, ...]
    dtype: Any


_clock = itertools.count()


class Node:
    """One recorded op. A leaf, such as a weight, is a node with no edges."""

    __slots__ = ("birth", "edges", "keeps_grad", "op", "output", "parents", "tensor", "versions")

    def __init__(
        self,
        op: str,
        tensor: Callable[[], Value | None],
        edges: Sequence[Edge] = (),
        versions: Sequence[tuple[Version, int]] = (),
        output: Value | None = None,
    ) -> None:
        self.op = op
        self.birth = next(_clock)
        self.tensor = tensor  # a weak reference: the tensor owns its node, not the reverse
        self.keeps_grad = not edges  # whether backward() fills that tensor's .grad
        self.parents = [edge.parent for edge in edges]
        self.edges = edges
        self.versions = versions  # write counts of what the rules may read, as the op saw them
        self.output = output  # a detached twin of the result, if the rules ask for it

    def check(self) -> None:
        """Refuse to differentiate with values that are gone or have changed."""
        if not self.edges:
            raise RuntimeError(
                f"backward has already run through this '{self.op}' and freed its values: run the "
                "forward pass again, or give the first backward retain_graph=True"
            )
        for version, writes in self.versions:
            if version.writes != writes:
                raise RuntimeError(
                    f"a tensor that '{self.op}' used was overwritten in place before backward: "
                    "write to a .clone(), or write (and call optimizer.step()) after backward"
                )

    def pull_back(self, edge: Edge, grad: Value) -> Value:
        """One step of the chain rule: from ∂L/∂output to this op's share of ∂L/∂input."""
        if self.output is None:
            share = edge.rule(grad)
        else:
            share = edge.rule(grad, self.output._alias(self))
        # Broadcasting uses an input many times, and the shares of all uses add up.
        if share.array.shape != edge.shape:
            share = share.sum_to_size(edge.shape)
        return share if share.array.dtype == edge.dtype else share.to(edge.dtype)

    def free(self) -> None:
        """Drop the rules, and with them every array they hold."""
        self.edges, self.versions, self.output = (), (), None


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
    return sorted(seen, key=lambda node: node.birth, reverse=True)


def backpropagate(
    seeds: Sequence[tuple[Node, Value]],
    targets: Collection[Node] | None = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
) -> dict[Node, Value]:
    """Carry the seed gradients back, and return the gradient at each target that they reach.

    By default the targets are the nodes that keep a gradient. Rules are written in Tensor ops, so
    with `create_graph` this walk is itself recorded, and its results can be differentiated again.
    """
    nodes = newest_first(node for node, _ in seeds)
    wanted = {node for node in nodes if node.keeps_grad} if targets is None else set(targets)
    keep_rules = create_graph if retain_graph is None else retain_graph

    # Only ops between the seeds and a target have work to do. Check them before anything is freed.
    needed = set(wanted)
    for node in reversed(nodes):
        if not needed.isdisjoint(node.parents):
            node.check()
            needed.add(node)

    grads: dict[Node, Value] = {}

    def add_share(node: Node, share: Value) -> None:
        grads[node] = grads[node] + share if node in grads else share

    with Recording(create_graph):
        for node, seed in seeds:
            if node in needed:
                add_share(node, seed)
        for node in nodes:
            if needed.isdisjoint(node.parents):
                continue
            grad = grads[node] if node in wanted else grads.pop(node)
            for edge in node.edges:
                if edge.parent in needed:
                    add_share(edge.parent, node.pull_back(edge, grad))
            if not keep_rules:
                node.free()
    return grads
