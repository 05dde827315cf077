"""What is noted of a training loop as it runs.

No way of updating is special. Each weight is copied after backward, and compared before the next
one. If it has moved, that was an update, whether an optimizer made it or a line written by hand.
"""

import math
from collections.abc import Callable, Container, Sequence
from typing import Any, NamedTuple

import numpy as np

from ... import nn
from ...core import Tensor, fork_rng, graph, is_grad_enabled, memory
from ...optim.optimizer import Optimizer, parameters_of
from ..doctor.finite import first_non_finite, is_finite
from ..doctor.report import Fault
from ..doctor.tape import Tape, Value, their_line
from ..running import observe_ops
from ..steps import host
from .objective import Objective
from .replay import Split

MOST_OBJECTIVES = 8  # each holds a copy of its weights, and a loop may make new ones without end


class Stop(BaseException):
    """It ends the loop from inside, and gets past the script's `except Exception`."""


class Pending(NamedTuple):
    """A weight that has got a gradient, and has not moved since."""

    before: np.ndarray
    gradient: np.ndarray
    is_stale: bool  # the gradient holds one that an earlier update used
    in_eval: bool  # its model ran in evaluation mode
    writes: tuple[memory.Version, int]  # a step that is too small to show is a write all the same


class Update(NamedTuple):
    step: int
    line: str  # of the backward pass before it
    slope: float  # gradient · change: what the loss would gain by it, if it were a plane
    stale: list[Tensor]
    in_eval: list[Tensor]


class Watcher:
    """The engine hands it every module call, backward pass and optimizer step to make."""

    is_passive = True  # layers keep their fused ops, so that no digit of the run changes
    stop = Stop  # whoever runs a script may make it in a way that the script cannot swallow

    def __init__(self, steps: float, keep: Container[int]) -> None:
        self.steps, self.keep, self.tape = steps, keep, Tape()
        self.objectives: dict[tuple[str, Tensor], Objective] = {}
        self.updates: list[Update] = []
        self.losses: list[float] = []
        self.lost = 0  # backward passes whose gradients were cleared before any update
        self.line = ""  # of the latest backward pass
        self.non_finite: Fault | None = None
        self.ran: dict[nn.Module, bool] = {}  # the outermost modules: were they ever recorded?
        self.moved: set[Tensor] = set()
        self.reached: set[Tensor] = set()
        self.pulled: set[Tensor] = set()  # those that have had a gradient other than 0
        self.stepped: set[Tensor] = set()  # those in an optimizer that has taken a step
        self._pending: dict[Tensor, Pending] = {}
        self._spent: set[Tensor] = set()  # whose .grad has been used, and not cleared since
        self._waiting: dict[Objective, float | None] = {}  # for an update, with its rate if known
        self._not_due: set[Tensor] = set()  # whose optimizer has not stepped since the last update
        self._idle = 0  # backward passes since the last update

    def __call__(self, function: Any, *args: Any, **options: Any) -> Any:
        subject: Any = args[0] if args else None
        if isinstance(subject, nn.Module):
            if not self.tape.running:
                self.ran[subject] = self.ran.get(subject) or is_grad_enabled()
            return self.tape.call(function, *args, **options)
        if self.tape.running or options.get("create_graph"):  # a part of the forward pass
            return function(*args, **options)
        with observe_ops(None):  # what the watcher computes is not to be watched
            if isinstance(subject, Optimizer):
                self._note_step(subject)
            elif function.__name__ == "backward" and subject.requires_grad:
                return self._backward(subject, lambda: function(*args, **options))
            elif function.__name__ == "grad" and _is_for_weights(*args):
                args = subject, tuple(args[1]), *args[2:]  # a generator could be read only once
                return self._backward(subject, lambda: function(*args, **options), asked=args[1])
        return function(*args, **options)

    def _note_step(self, optimizer: Optimizer) -> None:
        own = set(parameters_of(optimizer))
        if not self.losses and own <= self.stepped:  # no backward pass comes that would count it
            self.updates.append(Update(len(self.updates) + 1, "", 0.0, [], []))
            if len(self.updates) >= self.steps:
                raise self.stop()
        self.stepped |= own
        self._not_due -= own
        for objective in (each for each in self._waiting if own.intersection(each.weights)):
            objective.add_optimizer(optimizer)
            rates = [float(group["lr"]) for group in optimizer.param_groups]
            self._waiting[objective] = max(*rates, self._waiting[objective] or 0.0, key=abs)
            if pending := [p for p in objective.weights if p in own and p in self._pending]:
                is_there = any(p.grad is not None and p.grad.array.any() for p in pending)
                self.lost += not is_there and any(self._pending[p].gradient.any() for p in pending)

    def _backward(self, loss: Tensor, run: Callable[[], Any], asked: Sequence[Tensor] = ()) -> Any:
        """`run` makes the pass. It fills `.grad`, or returns the gradients that are `asked` for."""
        self.settle()
        is_ruined = self.non_finite and not is_finite(*self.moved)
        if is_ruined or max(len(self.updates), self._idle) >= self.steps:
            raise self.stop()

        nodes = reversed(graph.newest_first([loss._tracked_node()]))
        leaves = [x for node in nodes if not node.parents and (x := node.tensor()) is not None]
        weights: list[Tensor] = [x for x in leaves if isinstance(x, nn.Parameter)] or leaves
        cleared = {p for p in weights if p.grad is None or not p.grad.array.any()}
        self._spent -= cleared
        # A pass for the input's gradient, as in an adversarial attack, is not for the weights.
        is_repeat = self._idle and self.line == their_line() and len(leaves) == len(weights)
        self.lost += bool(is_repeat and len(cleared) == len(weights) and self.pulled >= cleared)
        self.line, end = their_line(), self.tape.find(loss)
        self.losses.append(float(loss.array.mean()))
        in_eval = self._note_pass(Split(end), weights) if isinstance(end, Value) else set()

        result = run()
        pairs = zip(asked, result, strict=True) if asked else ((p, p.grad) for p in weights)
        gradients = {p: grad for p, grad in pairs if grad is not None}
        self._idle += 1
        for p, grad in gradients.items():
            before, gradient = (host(x).copy() for x in (p, grad))
            self._pending[p] = Pending(before, gradient, p in self._spent, p in in_eval, _writes(p))
            self.pulled.update([p] if p not in self.pulled and grad.array.any() else [])
        self.reached.update(weights)
        if not self.non_finite and not is_finite(loss, *gradients.values()):
            self._note_non_finite(end)
        self.tape.forget()
        return result

    def _note_pass(self, split: Split, weights: list[Tensor]) -> set[Tensor]:
        """Give it to its objective. Returns the weights of the models that ran in eval mode."""
        if not split.model_calls or not weights:
            return set()
        key = self.line, weights[0]
        if key not in self.objectives and len(self.objectives) < MOST_OBJECTIVES:
            self.objectives[key] = Objective(split, weights, self.keep)
        if objective := self.objectives.get(key):
            objective.add_pass(split, self.losses[-1])
            self._waiting.setdefault(objective, None)
        models = {call.function for call in split.model_calls if call.is_module}
        return {p for model in models if not model.training for p in model.parameters()}

    def _note_non_finite(self, end: Any) -> None:
        with fork_rng(), np.errstate(all="ignore"):  # it runs some ops again, dropout too
            fault = first_non_finite(end, [each.model for each in self.objectives.values()])
        if fault:
            evidence = f"{fault[1]} That is at step {len(self.updates) + 1}."
            self.non_finite = fault[0], evidence, *fault[2:]

    def finish(self) -> None:
        """A script may stop at a NaN by itself, before it calls backward."""
        self.settle()
        if not self.non_finite and self.tape.latest and not is_finite(self.tape.latest):
            self._note_non_finite(self.tape.latest)
        self.tape, self._pending = Tape(), {}  # to free their memory

    @np.errstate(all="ignore")
    def settle(self) -> None:
        """See whether there has been an update since the last backward pass."""
        changes = {p: host(p) - old.before for p, old in self._pending.items()}
        written = {p for p, old in self._pending.items() if old.writes != _writes(p)}
        moved = {p: self._pending.pop(p) for p, change in changes.items() if change.any()}
        has_stepped = any(rate is not None for rate in self._waiting.values())
        if not (moved or written or has_stepped):
            return
        slope = sum(float(np.vdot(old.gradient, changes[p])) for p, old in moved.items())
        steepness = sum(float(np.vdot(old.gradient, old.gradient)) for old in moved.values())
        # Clamping a critic's weights moves them too, but reads no gradient.
        stale = [p for p, old in moved.items() if old.is_stale and p not in self._not_due]
        in_eval = [p for p, old in moved.items() if old.in_eval]
        self.updates.append(Update(len(self.updates) + 1, self.line, slope, stale, in_eval))
        self.moved.update(moved)
        self._spent.update(moved)
        # change = -rate·gradient
        by_hand = -slope / steepness if steepness > 0 and math.isfinite(slope) else 0.0
        for objective, rate in self._waiting.items():
            if rate is not None or not written.union(moved).isdisjoint(objective.weights):
                objective.add_update(by_hand if rate is None else rate)
        self._pending = {p: old._replace(writes=_writes(p)) for p, old in self._pending.items()}
        self._waiting, self._idle, self._not_due = {}, 0, set(self.stepped)


def _is_for_weights(loss: Any = None, inputs: Any = None, *_: Any) -> bool:
    """Whether autograd.grad stands for backward. Of one tensor, it asks an input's slope."""
    is_loss = isinstance(loss, Tensor) and loss.requires_grad and loss.numel() == 1
    return is_loss and not isinstance(inputs, Tensor | None)


def _writes(p: Tensor) -> tuple[memory.Version, int]:
    return p._version, p._version.writes
