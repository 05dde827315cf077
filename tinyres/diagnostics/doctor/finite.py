"""Where the first inf or NaN comes from: the data, a parameter, an op, or an op's derivative."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any

from ... import autograd, nn
from ...core import Tensor
from ...ops.combine import cat
from ..running import loss_of, observe_ops, tensors_in, untouched
from .case import FEW, Case
from .report import Fault, Faults
from .tape import Call, Tape, Value, history, numbers

OVERFLOW = "The numbers have grown too large for their type."
SCALE_DOWN = "Make its inputs smaller. In place of exp and then log, use log_softmax."
BAD_DATA = "The data holds inf or NaN, and one step spreads that to every weight."
CLEAN = "Drop or fill in those samples. If you divide by a std, add 1e-6 to it, as it may be 0."
MODEST = 10  # no op overflows on values up to this


def is_finite(*values: Any) -> bool:
    """Of tensors, or of the tape's Values. A gradient that is None counts as finite."""
    tensors = (numbers(x) for x in values if x is not None)
    return all(x.xp.isfinite(x.array).all() for x in tensors)


def bad_start(case: Case) -> Faults:
    """One bad number in the data or in a parameter reaches every weight after one step."""
    for name, p in case.model.named_parameters():
        if not is_finite(p):
            cause = "A weight is already inf or NaN, and one step spreads that to all others."
            fix = "Start again or load an earlier checkpoint, and lower the learning rate."
            yield name, "It is so before any training.", cause, fix
    places = [("input", case.inputs[0]), *(("target", y) for y in tensors_in(case.y))]
    for name, data in places:  # a further input may be a mask, which holds -inf
        if not is_finite(data) and _reaches_the_loss(case, data):
            bad = (~data.isfinite()).sum().item()
            yield name, f"That is so for {bad:,} of its {data.numel():,} values.", BAD_DATA, CLEAN


def _reaches_the_loss(case: Case, data: Tensor) -> bool:
    """A NaN may mark a missing value, which the loss leaves out. Try it beside sound samples."""
    if case.divisible:
        rows = data.isfinite().reshape(len(case), -1).all(1).long().argsort()
        case = case.take(cat([rows[:FEW], rows[-FEW:]]))
    with suppress(ValueError, RuntimeError):  # a loss may refuse them
        return bool(trace(case))
    return True


def pole(fault: Fault | None) -> Fault | None:
    """An op that is undefined for its input, as log is for 0, is a cause. An overflow has one."""
    return fault if fault and fault[2] != OVERFLOW else None


def trace(case: Case) -> Fault | None:
    """Run the case on a tape, as `watch` runs a script, and find its first inf or NaN."""
    with untouched(case.model):
        tape, weights = Tape(), [p for p in case.model.parameters() if p.requires_grad]
        with observe_ops(tape.note_op, tape.call):
            loss = loss_of(case.loss, case.forward(), case.y)
        grads = autograd.grad(loss, weights, materialize_grads=True) if loss.requires_grad else ()
        return None if is_finite(loss, *grads) else first_non_finite(tape.find(loss), [case.model])


def first_non_finite(loss: Any, models: Iterable[nn.Module]) -> Fault | None:
    """Follow the bad values back from the loss. A mask's -inf does not get there, and is sound.

    A value can also be finite where its slope is not, as √x is at 0. Then find the last such op.
    """
    if not isinstance(loss, Value):
        return None
    call = next(filter(_breaks, _ops_behind(loss)), None) if is_finite(loss) else loss.op
    if call is None:
        return "loss", "The loss is finite, but its gradient is not.", OVERFLOW, SCALE_DOWN
    # A mask may hide bad values from the loss, but not from the slope.
    is_slope = is_finite(loss, *call.inputs)
    while bad := [x for x in call.inputs if not is_finite(x)]:
        if not (made := [x for x in bad if isinstance(x, Value) and not _is_fetched(x)]):
            break
        call = made[0].op

    names = {module: name for model in models for name, module in model.named_modules() if name}
    place = names.get(call.module, type(call.module).__name__) if call.module else "loss"
    op = f"{'slope of ' * is_slope}'{call.function}'" + f" in {call.line}" * bool(call.line)
    evidence = f"The first inf or NaN comes from the {op}."
    if any(not x.requires_grad and numbers(x).isnan().any() for x in bad):
        return "input", evidence, BAD_DATA, CLEAN
    if any(not x.requires_grad for x in bad):
        cause = "An op reads a constant that is infinite, such as a mask."
        return place, evidence, cause, "Leave at least one finite score in each row of a softmax."
    if any(numbers(x).isnan().any() for x in bad):
        cause = "A weight is already NaN, as it is after an update that divides 0 by 0."
        return "optimizer", evidence, cause, "Add 1e-8 to what the update divides by (Adam's eps)."
    if bad or (call.function.again and not _breaks(call, lambda x: x.clamp(-MODEST, MODEST))):
        return place, evidence, OVERFLOW, SCALE_DOWN
    cause = "An op is undefined for some of its inputs, as log(0), 0/0 and the slope of √0 are."
    fix = "Keep its input away from there, as in (x + 1e-6).sqrt() or x.clamp(min=1e-6).log(). "
    return place, evidence, cause, fix + "Take no mean over zero samples."


def _is_fetched(value: Value) -> bool:
    """Whether it is data that was only moved here."""
    return not value.requires_grad and value.op.function.is_rearrangement


def _ops_behind(loss: Value) -> list[Call]:
    """The newest first, as backward meets them. A user's own op cannot be run again."""
    calls = history([loss], lambda value: value.requires_grad or value is loss, lambda x: x.op)
    return [call for call in reversed(calls) if call.function.again]


def _breaks(call: Call, change: Callable[[Tensor], Tensor] | None = None) -> bool:
    """Whether the op has a slope that is not finite or, on changed inputs, even a value."""
    inputs = [numbers(x).detach().requires_grad_(x.requires_grad) for x in call.arguments]
    changed = [change(x) if change and x.is_floating_point() else x for x in inputs]
    output = call.function.run(changed, call.settings)
    wanted = [x for x in inputs if x.requires_grad]
    slopes = autograd.grad(output.sum(), wanted, materialize_grads=True) if wanted else ()
    return not is_finite(*slopes, output if change else None)
