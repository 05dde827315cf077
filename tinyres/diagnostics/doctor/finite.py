"""Where the first inf or NaN comes from: the data, a parameter, an op, or an op's derivative."""

from typing import Any

from ... import nn
from ...core.tensor import Tensor
from .recording import Recording, Step
from .report import Finding

POLES = ("log", "sqrt", "div", "pow")
OVERFLOW = "The numbers have outgrown"


def non_finite_start(model: nn.Module, x: Tensor, y: Any) -> Finding | None:
    """One bad number in the data or in a parameter reaches every weight after one step."""
    clean = "Drop or fill in those samples. Standardizing a constant feature gives 0/0."
    restart = "Start again or load an earlier checkpoint, and lower the learning rate."
    places = [("input", x, "The data", clean), ("target", y, "The data", clean)]
    places += [(name, p, "A parameter", restart) for name, p in model.named_parameters()]
    for name, tensor, what, fix in places:
        if isinstance(tensor, Tensor) and (bad := _bad(tensor)):
            evidence = f"Values that are inf or NaN: {bad:,} of {tensor.numel():,}."
            cause = (
                f"{what} is not finite to begin with, and one step spreads that to every weight."
            )
            return Finding("non-finite", name, evidence, cause, fix)
    return None


def non_finite_forward(run: Recording) -> Finding | None:
    """Follow the bad values back from the loss. A mask's -inf does not get there, and is sound."""
    if not _bad(run.loss):
        return None
    step = run.made_by[id(run.loss.array)]
    while sources := [x for x in step.inputs if id(x.array) in run.made_by and _bad(x)]:
        step = run.made_by[id(sources[0].array)]
    return _blame(step, f"In the forward pass, '{step.op}'")


def non_finite_backward(run: Recording) -> Finding | None:
    """A value can be finite where its slope is not, as √x is at 0. Find the first such rule."""
    if _bad(run.loss) or not any(_bad(run.grads[node]) for node in run.nodes if not node.parents):
        return None
    steps = {step.output._node: step for step in run.made_by.values()}
    spoiled = [node for node in run.nodes if _bad(run.grads[node])]
    users = [node for node in run.nodes if spoiled[0] in node.parents]
    for node in users:  # if no one share is bad, then their sum overflowed
        if any(_bad(node.pull_back(edge, run.grads[node])) for edge in node.edges):
            break
    return _blame(steps[node], f"The loss is finite, but the derivative of '{node.op}'")


def _blame(step: Step, subject: str) -> Finding:
    arrays = [x.array for x in step.inputs if x.numel()]
    ranges = " and ".join(f"{float(a.min()):.3g} to {float(a.max()):.3g}" for a in arrays[:2])
    cause = f"{OVERFLOW} {step.output.dtype}."
    fix = "Scale down what feeds it. For exponentials, use log_softmax or subtract the maximum."
    if step.op in POLES:
        cause = f"'{step.op}' or its slope is infinite or undefined at 0 or below."
        fix = "Keep its argument away from 0, as in (x + 1e-6).sqrt() or x.clamp(min=1e-6).log()."
    elif any(map(_bad, step.inputs)):
        cause = "It reads a constant or a buffer that is not finite."
        fix = "Check the module's buffers and masks: no row of a softmax may be all -inf."
    evidence = f"{subject} is the first to give inf or NaN, from values of {ranges}."
    return Finding("non-finite", step.module, evidence, cause, fix)


def _bad(x: Tensor) -> int:
    """How many of its values are inf or NaN."""
    return x.numel() - int(x.xp.isfinite(x.array).sum())
