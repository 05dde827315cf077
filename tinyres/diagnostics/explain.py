"""The backward pass of any Tensor, written out: as a list of steps, or as a diagram's source."""

import html
import itertools
import re
from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from ..core import Tensor, graph, no_grad
from .display import Shown, Table, some
from .steps import host

Names = Mapping[str, Tensor] | None


class TraceStep(NamedTuple):
    """One op, at the moment when backward reaches it."""

    name: str
    op: str
    rule: str  # g is the gradient at the op's output y
    value: np.ndarray | None  # None if nobody holds the tensor any more
    gradient: np.ndarray
    shares: list[tuple[str, np.ndarray]]  # what it sends to each input that needs a gradient


class Trace(Shown, list[TraceStep]):
    """A list of them, from the output back."""

    def table(self) -> Table:
        def brief(x: np.ndarray) -> float | str:
            return float(x.item()) if x.size == 1 else f"shape {x.shape}"

        rows = [[step.name, brief(step.gradient), step.rule * bool(step.shares)] for step in self]
        return ["tensor", "its gradient g", "what it sends back"], some(rows), "", ""


def trace(output: Tensor, names: Names = None, gradient: Tensor | None = None) -> Trace:
    """The steps of output.backward(gradient), in order. No `.grad` changes and nothing is freed.

    >>> x = Tensor(3.0, requires_grad=True)
    >>> [(step.name, step.gradient.item()) for step in trace(x * x, {"x": x})]
    [('mul1', 1.0), ('x', 6.0)]
    """
    label = _labels(output, names)
    grads = graph.backpropagate([graph.seed(output, gradient)], label, retain_graph=True)
    named = {x._node: x for x in (output, *(names or {}).values())}
    steps = Trace()
    reached = [node for node in label if node in grads]  # a user's Function may send nothing back
    for node in reached:
        with no_grad():
            sent = [(label[edge[0]], node.pull_back(*edge, grads[node])) for edge in node.edges()]
        shares = [(parent, host(share)) for parent, share in sent if share is not None]
        tensor = named.get(node, node.tensor())
        value = None if tensor is None else host(tensor).copy()
        rule = node.op.rule or f"the rule beside record('{node.op}', …)"
        steps.append(TraceStep(label[node], str(node.op), rule, value, host(grads[node]), shares))
    return steps


def to_mermaid(output: Tensor, names: Names = None) -> str:
    """The graph behind a tensor as a Mermaid flowchart, which Markdown viewers can draw."""

    def box(text: str) -> str:  # anything but letters and digits goes by its number
        return '["{}"]'.format(re.sub(r"[^\w ]|_", lambda char: f"#{ord(char[0])};", text))

    return "flowchart LR\n" + _diagram(output, names, box, arrow="  n{} --> n{}\n")


def to_dot(output: Tensor, names: Names = None) -> str:
    """The graph behind a tensor in Graphviz's DOT language."""

    def box(text: str) -> str:  # Graphviz reads both entities and backslash codes in a label
        return ' [label="{}"];'.format(html.escape(text).replace("\\", "\\\\").replace("\n", "\\n"))

    return "digraph {\n  rankdir=LR;\n" + _diagram(output, names, box, "  n{} -> n{};\n") + "}\n"


def _diagram(output: Tensor, names: Names, box: Callable[[str], str], arrow: str) -> str:
    """A line for each node, and then one for each arrow."""
    label = _labels(output, names)
    index = {node: position for position, node in enumerate(reversed(label))}
    texts = [f"{label[node]} = {node.op}" if node.parents else label[node] for node in index]
    arrows = [arrow.format(index[parent], index[node]) for node in index for parent in node.parents]
    return "".join([*(f"  n{n}{box(text)}\n" for n, text in enumerate(texts)), *arrows])


def _labels(output: Tensor, names: Names) -> dict[graph.Node, str]:
    """A name for every node, newest first: the caller's, or else its op and a number."""
    given = {tensor._node: name for name, tensor in (names or {}).items()}
    nodes = graph.newest_first([output._tracked_node()])
    numbers, taken = itertools.count(1), set(given.values())
    for node in (node for node in reversed(nodes) if node not in given):
        given[node] = next(name for n in numbers if (name := f"{node.op}{n}") not in taken)
    return {node: given[node] for node in nodes}
