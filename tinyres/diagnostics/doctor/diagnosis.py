"""The table of all checks, and `diagnose`, which goes through it from the top."""

from collections.abc import Callable, Collection, Sequence
from typing import Any, NamedTuple

from ... import nn
from ...ops.losses import cross_entropy
from ...optim.optimizer import Optimizer
from ..running import Loss, spare_weights, untouched
from . import finite, loss, sizes, training, wiring
from .case import Case, Exam
from .report import Fault, Finding, Progress, Report, count, listed
from .training import if_it_stalls


class Check(NamedTuple):
    code: str
    test: Callable[[Exam], Fault]
    explains: Collection[str] = ()  # the codes that its fault would set off, which say nothing new
    last_resort: bool = False  # it is asked only while nothing has been found
    trains: bool = False  # so is one that trains copies of the weights


# An explained finding is dropped. But a symptom is listed, as following from its cause.
SYMPTOMS = {"vanishing-gradients", "exploding-gradients", "non-finite"}
UNITS = {"saturated-units", "dead-units", "branch-too-weak", *SYMPTOMS}
SIZES = {"init-mismatch", "blocked-skip", *UNITS}
OUTPUT = {"future-leak", "input-lost", "dead-units", "targets-ignored", "unscaled-targets"}
MIXED = {"output-mismatch", "future-leak", "input-lost", "vanishing-gradients"}

CHECKS = [  # causes before their consequences
    Check("non-finite", finite.pole),
    Check("input-lost", wiring.constant_input, {"unscaled-input", *SIZES}),
    Check("untrained-parameters", wiring.unregistered),
    Check("untrained-parameters", wiring.not_stepped),
    Check("mixed-samples", wiring.mixed_samples, MIXED),
    Check("output-mismatch", loss.wrong_axis, OUTPUT),
    Check("output-mismatch", loss.squashed_logits, OUTPUT),
    Check("output-mismatch", loss.dropped_output, OUTPUT),
    Check("output-mismatch", loss.out_of_range, OUTPUT),
    Check("output-mismatch", loss.wrong_sign, OUTPUT),
    Check("output-mismatch", loss.no_floor, OUTPUT),
    Check("future-leak", wiring.future_leak),
    Check("unscaled-targets", loss.unscaled_targets, {"targets-ignored"}),
    Check("targets-ignored", loss.one_class),
    Check("targets-ignored", loss.targets_ignored),
    Check("over-regularized", sizes.heavy_dropout, {"branch-too-strong", *SIZES}),
    Check("over-regularized", loss.heavy_smoothing),
    Check("input-lost", wiring.input_lost, {"unscaled-input", *SIZES}),
    Check("no-nonlinearity", wiring.no_nonlinearity),
    Check("unscaled-input", sizes.unscaled_input, UNITS),
    Check("symmetric-weights", sizes.symmetric_weights, {"branch-too-strong", *SIZES}),
    Check("branch-too-strong", sizes.strong_branches, SIZES),
    Check("init-mismatch", sizes.large_weights, UNITS),
    Check("saturated-units", sizes.saturated_units, SIZES),
    Check("saturated-units", sizes.saturated_attention, SIZES),
    Check("dead-units", sizes.dead_units, SIZES),
    Check("blocked-skip", sizes.blocked_skips, SIZES),
    Check("vanishing-gradients", wiring.cut_off, {"init-mismatch"}),
    Check("init-mismatch", sizes.small_weights, SYMPTOMS),
    Check("branch-too-weak", sizes.weak_branches, SYMPTOMS),
    Check("non-finite", finite.overflow),
    Check("vanishing-gradients", sizes.vanishing),
    Check("exploding-gradients", sizes.exploding),
    Check("exploding-gradients", sizes.exploding_in_time),
    Check("first-loss-too-high", loss.first_loss, last_resort=True),
    Check("non-finite", training.later_pole, trains=True),
    Check("collapsed-inputs", training.deep_collapse, trains=True),
    Check("learning-rate-too-high", training.rate_too_high, trains=True),
    Check("bad-update", training.uphill, trains=True),
    Check("over-regularized", training.regularizer, trains=True),
    Check("untrained-parameters", training.freezing, trains=True),
    Check("learning-rate-too-low", training.rate_too_low, trains=True),
    Check("collapsed-inputs", if_it_stalls(sizes.collapsed), trains=True),
    Check("vanishing-gradients", if_it_stalls(sizes.fading_in_time, steps=150), trains=True),
    Check("vanishing-gradients", if_it_stalls(sizes.drifting_down), trains=True),
    Check("exploding-gradients", if_it_stalls(sizes.drifting_up), trains=True),
    # What is left over is seldom why a network fails, so it comes late.
    Check("untrained-parameters", wiring.unused_weights),
    Check("untrained-parameters", wiring.unused_outputs),
    Check("does-not-learn", training.cannot_fit_one_batch, trains=True),
    Check("does-not-learn", training.no_headway, trains=True),
]


def diagnose(
    model: nn.Module,
    x: Any,
    y: Any,
    optimizer: Optimizer | None = None,
    loss: Loss = cross_entropy,
    *,
    batch_size: int | None = None,
    train: bool = True,
    progress: Callable[[Progress], None] | None = None,
) -> Report:
    """Examine loss(model(x), y) for what would stop it from training.

    It records one pass, does some small experiments and, if those find nothing, trains copies of
    the weights on batches of `batch_size`, unless `train` is False. The model, its gradients, the
    optimizer and the random state stay as they were. For a model with several inputs, x is a tuple
    or a dict. `progress` is called before each check and at the end, with the findings so far.

    >>> from tinyres import manual_seed, models, randint, randn
    >>> manual_seed(0)
    >>> net = models.MLP(8, 3, depth=30, width=64, init=nn.init.xavier_normal_)
    >>> [finding.code for finding in diagnose(net, randn(32, 8), randint(3, (32,))).findings]
    ['init-mismatch', 'vanishing-gradients']
    """
    checks = [check for check in CHECKS if train or not check.trains]
    return examine(Case.of(model, x, y, optimizer, loss, batch_size), checks, progress)


def examine(
    case: Case, checks: Sequence[Check] = CHECKS, progress: Callable[[Progress], None] | None = None
) -> Report:
    """`diagnose` with any table of checks. Each code is found at most once."""
    exam, tell, cut_short = Exam(case), progress or (lambda _: None), False
    if fault := finite.bad_start(exam):
        findings = [Finding("non-finite", *fault)]
        tell(Progress("done", len(checks), len(checks), findings))
        return Report(findings, ["Nothing else can be examined until that is fixed."])

    found: dict[str, Finding] = {}
    causes: dict[str, str] = {}  # for a code that is explained, that of its cause
    with untouched(case.model), spare_weights(case.model.parameters()):
        _begin(exam)
        for done, (code, test, explains, last_resort, trains) in enumerate(checks):
            is_old = code in found or (code in causes and code not in SYMPTOMS)
            if is_old or (found and (last_resort or trains)) or (trains and cut_short):
                continue
            tell(Progress(code, done, len(checks), list(found.values())))
            try:
                fault = test(exam)
            except training.OutOfWork:
                exam.notes.append(f"Cut short at the check for {code}: too large to train more.")
                fault, cut_short = None, True
            if fault:
                if code in causes:
                    fault = *fault[:2], f"It follows from the {causes[code]}.", "Fix that first."
                found[code] = Finding(code, *fault)
                causes = dict.fromkeys(explains, code) | causes
        if found and not exam.samples_trained:
            exam.notes.append("Training was not tried: fix the above first.")
        elif not found and not exam.flow.healthy:
            exam.notes.append(f"Watch out, though: {exam.flow.why}")
    tell(Progress("done", len(checks), len(checks), list(found.values())))
    return Report(list(found.values()), exam.notes, cut_short)


def _begin(exam: Exam) -> None:
    """Record the pass in training mode, where BatchNorm normalizes, and say what it holds."""
    model, frozen = exam.case.model, sorted(exam.case.frozen)
    mode = "" if model.training else ", in training mode"
    if mode:
        model.train()
    parts = f"{count(len(exam.run.layers), 'weight layer')} and {count(len(exam.run.sums), 'skip')}"
    exam.notes.append(f"Examined {parts} on {count(len(exam.batch), 'sample')}{mode}.")
    if frozen:
        exam.notes.append(f"Frozen, as if on purpose: {listed(frozen)}.")
