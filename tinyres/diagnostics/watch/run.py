"""`watch`: see a training loop as it runs, and then say what is wrong with it."""

import math
from collections.abc import Callable, Container, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import replace
from typing import Any

from ...core import check_sizes
from ..doctor.case import Case
from ..doctor.diagnosis import CHECKS, Check, examine
from ..doctor.finite import pole
from ..doctor.report import Fault, Finding, Progress, Report, count, first_of
from ..running import observe_ops
from .invariants import INVARIANTS
from .objective import Objective, Obstacle, Setup
from .watcher import Stop, Watcher

# With rival losses, as in a GAN, the targets may be all alike and no loss has to fall.
OF_ONE_LOSS = ("targets-ignored", "untrained-parameters")


@contextmanager
def watch(steps: int | None = None, keep: Container[int] = ()) -> Iterator["Run"]:
    """Watch the training inside this block. After that many updates, the block is left.

    The model, batches, loss and optimizer are whatever really runs. Bare tensors and updates
    written by hand count too. The weights around the updates in `keep` are kept for `Run.again`.

    >>> from tinyres import manual_seed, nn, optim, randn
    >>> manual_seed(0)
    >>> model, x = nn.Linear(4, 1), randn(32, 4)
    >>> optimizer = optim.SGD(model.parameters(), lr=0.01)
    >>> with watch(steps=20) as run:
    ...     while True:
    ...         nn.functional.mse_loss(model(x), x[:, :1]).backward()  # with no zero_grad
    ...         optimizer.step()
    >>> run.updates, [finding.code for finding in run.report().findings]
    (20, ['stale-gradients'])
    """
    check_sizes(steps=1 if steps is None else steps)
    run = Run(watcher := Watcher(steps or math.inf, keep))
    try:
        with suppress(Stop), observe_ops(watcher.tape.note_op, watcher):
            yield run
            run.has_ended = True
    finally:
        watcher.finish()


class Run:
    """What `watch` has seen. Of several losses, it speaks of the main one."""

    has_ended = False  # whether the block ran to its end

    def __init__(self, watcher: Watcher) -> None:
        self._watcher = watcher
        self.notes: list[str] = []  # for the report, from whoever ran the block

    @property
    def updates(self) -> int:
        return len(self._watcher.updates)

    @property
    def losses(self) -> list[float]:
        """One for each backward pass."""
        return self._main.losses if self._watcher.objectives else self._watcher.losses

    @property
    def rates(self) -> list[float]:
        """One for each update. Those of updates written by hand are measured."""
        return self._main.rates

    def at_start(self) -> AbstractContextManager[Setup]:
        """Gives (model, x, y, optimizer, loss). Inside, the model has its first weights again."""
        return self._main.at_start()

    def again(self) -> Iterator[None]:
        """Inside `at_start`, one turn for each update. At a kept one, the model has its weights."""
        return map(self._main.load, range(1, len(self.rates) + 1))

    @property
    def _main(self) -> Objective:
        """Of those that are trained in earnest, the one that goes through the most weights."""
        if not (objectives := self._watcher.objectives.values()):
            what = "reached weights through a batch" if self._watcher.losses else "was made"
            raise ValueError(f"no backward pass {what}, so there is no training to look at")
        most = max(len(each.losses) for each in objectives)
        return max(objectives, key=lambda each: (len(each.losses) > most / 10, len(each.weights)))

    def report(self, progress: Callable[[Progress], None] | None = None) -> Report:
        """The faults of the loop, and then those that `diagnose` finds in what it trains."""
        watcher, nan = self._watcher, self._watcher.non_finite
        faults = {code: fault for code, test in INVARIANTS if (fault := first_of(test(watcher)))}
        report = Report([Finding(code, *fault) for code, fault in faults.items()])
        if nan and pole(nan) and not faults:  # an overflow has a cause, which comes first
            report = Report([Finding("non-finite", *nan)])
        elif watcher.objectives or not faults:
            try:
                report = self._examined(faults, progress)
            except (Obstacle, MemoryError) as error:
                report.findings.extend([Finding("non-finite", *nan)] if nan else [])
                report.notes.append(f"Only the loop was examined: {error}.")
        return replace(report, notes=[self._summary(), *self.notes, *report.notes])

    def _examined(self, faults: Mapping[str, Fault], progress: Any) -> Report:
        """Only the real run tells of a NaN: a replay lacks the `if`s that may avoid it."""
        main, watcher = self._main, self._watcher
        has_rivals = any(main.is_rival_of(other) for other in watcher.objectives.values())
        is_climbed = sum(update.slope for update in watcher.updates) > 0 > main.losses[-1]
        checks = [Check(code, lambda _, code=code: faults[code]) for code in faults]  # type: ignore[misc]
        for check in CHECKS:
            needs_a_fall = (check.trains or check.last_resort) and (has_rivals or is_climbed)
            if not (needs_a_fall or check.code in ("non-finite", *OF_ONE_LOSS * has_rivals)):
                checks.append(check)
        checks.append(Check("non-finite", lambda _: watcher.non_finite))
        with main.at_start() as setup:
            case = Case.of(*setup, main.split.samples * main.passes_per_update)
            plan = None if has_rivals else main.plan(case, self.has_ended)
            return examine(case, checks, progress, plan)

    def _summary(self) -> str:
        end = "to its end" if self.has_ended else "and then stopped"
        text = f"The run was watched for {count(self.updates, 'update')}, {end}."
        if self._watcher.objectives and self.rates:
            last_tenth = self.losses[-max(1, len(self.losses) // 10) :]
            text += f" At {self._main.rates_in_words()}, the loss went from {self.losses[0]:.3g} "
            text += f"to {sum(last_tenth) / len(last_tenth):.3g}."
        return text
