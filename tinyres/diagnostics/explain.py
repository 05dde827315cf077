"""The backward pass of any Tensor, written out: as a list of steps, or as a diagram's source."""

import html
import itertools
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from ..core.backend import move
from ..core.graph import Node, backpropagate, newest_first
from ..core.modes import no_grad
from ..core.tensor import Tensor
from .display import Shown, Table, some


@dataclass(frozen=True)
class TraceStep:
    """One op, at the moment when backward reaches it."""

    name: str
    op: str
    rule: str  # g is the gradient at the op's output y
    value: np.ndarray | None  # None if nobody holds the tensor any more
    gradient: np.ndarray
    arrivals: int  # how many shares were added to make that gradient
    shares: list[tuple[str, np.ndarray]]  # what it sends to each input that needs a gradient


class Trace(Shown, list[TraceStep]):
    """A list of them, from the output back."""

    def table(self) -> Table:
        def brief(x: np.ndarray) -> float | str:
            return float(x.item()) if x.size == 1 else f"shape {x.shape}"

        rows = [[step.name, brief(step.gradient), step.rule * bool(step.shares)] for step in self]
        return ["tensor", "its gradient g", "what it sends back"], some(rows), "", ""


def trace(
    output: Tensor, names: Mapping[str, Tensor] | None = None, gradient: Tensor | None = None
) -> Trace:
    """The steps of output.backward(gradient), in order. No `.grad` changes and nothing is freed.

    >>> x = Tensor(3.0, requires_grad=True)
    >>> [(step.name, step.gradient.item(), step.arrivals) for step in trace(x * x, {"x": x})]
    [('mul1', 1.0, 1), ('x', 6.0, 2)]
    """
    label = _labels(output, names)
    grads = backpropagate([output._seed(gradient)], label, retain_graph=True)
    named = {x._node: x for x in (output, *(names or {}).values())}
    arrivals = Counter(parent for node in label for parent in node.parents)
    steps = Trace()
    for node, name in label.items():
        if node not in grads:  # a user's Function may send nothing to an input
            continue
        with no_grad():
            sent = [(label[edge[0]], node.pull_back(*edge, grads[node])) for edge in node.edges()]
        shares = [(parent, _host(share)) for parent, share in sent if share is not None]
        tensor = named.get(node, node.tensor())
        value = None if tensor is None else _host(tensor)
        rule = node.op.rule or f"the rule beside record('{node.op}', …)"
        count = max(arrivals[node], 1)
        steps.append(TraceStep(name, str(node.op), rule, value, _host(grads[node]), count, shares))
    return steps


def to_mermaid(output: Tensor, names: Mapping[str, Tensor] | None = None) -> str:
    """The graph behind a tensor as a Mermaid flowchart, which Markdown viewers can draw."""

    def quoted(text: str) -> str:  # anything but letters and digits goes by its number
        return "".join(char if char.isalnum() or char == " " else f"#{ord(char)};" for char in text)

    boxes, arrows = _diagram(output, names)
    lines = [f'  n{index}["{quoted(text)}"]' for index, text in boxes]
    return "\n".join(["flowchart LR", *lines, *(f"  n{a} --> n{b}" for a, b in arrows)]) + "\n"


def to_dot(output: Tensor, names: Mapping[str, Tensor] | None = None) -> str:
    """The graph behind a tensor in Graphviz's DOT language."""

    def quoted(text: str) -> str:  # Graphviz reads both entities and backslash codes in a label
        return html.escape(text).replace("\\", "\\\\").replace("\n", "\\n")

    boxes, arrows = _diagram(output, names)
    lines = [f'  n{index} [label="{quoted(text)}"];' for index, text in boxes]
    lines += [f"  n{a} -> n{b};" for a, b in arrows]
    return "\n".join(["digraph {", "  rankdir=LR;", *lines, "}"]) + "\n"


def _diagram(
    output: Tensor, names: Mapping[str, Tensor] | None
) -> tuple[list[tuple[int, str]], list[tuple[int, int]]]:
    label = _labels(output, names)
    index = {node: position for position, node in enumerate(reversed(label))}
    boxes = [(i, f"{label[n]} = {n.op}" if n.parents else label[n]) for n, i in index.items()]
    return boxes, [(index[parent], i) for node, i in index.items() for parent in node.parents]


def _labels(output: Tensor, names: Mapping[str, Tensor] | None) -> dict[Node, str]:
    """A name for every node, newest first: the caller's, or else its op and a number."""
    names = names or {}
    given = {tensor._node: name for name, tensor in names.items()}
    nodes, numbers = newest_first([output._tracked_node()]), itertools.count(1)
    for node in reversed(nodes):
        if node not in given:
            given[node] = next(name for n in numbers if (name := f"{node.op}{n}") not in names)
    return {node: given[node] for node in nodes}


def _host(tensor: Tensor) -> np.ndarray:
    return np.array(move(tensor.array, "cpu"))
