"""The table of all checks, and `diagnose`, which goes through it from the top."""

from collections.abc import Callable, Collection, Sequence
from typing import Any, NamedTuple

from ... import nn
from ...core import check_sizes
from ...ops.losses import cross_entropy
from ...optim.optimizer import Optimizer
from ..running import Loss, spare_weights, untouched
from . import finite, loss, parameters, sizes, training, wiring
from .case import Case
from .exam import Exam
from .report import Finding, Progress, Report, first_of
from .training import Test, if_in_doubt, if_it_stalls
from .trials import OutOfWork, Plan


class Check(NamedTuple):
    code: str
    test: Test
    explains: Collection[str] = ()  # the codes that its fault would set off, which say nothing new
    last_resort: bool = False  # it is asked only while nothing has been found
    trains: bool = False  # so is one that trains copies of the weights
    fresh: bool = False  # a rule for fresh weights: it is not applied to ones that have learned


# An explained finding is dropped. But a symptom is listed, as following from its cause.
SYMPTOMS = {"vanishing-gradients", "exploding-gradients", "non-finite"}
UNITS = {"saturated-units", "dead-units", "branch-too-weak", *SYMPTOMS}
SIZES = {"init-mismatch", "blocked-skip", *UNITS}
OUTPUT = {"future-leak", "input-lost", "dead-units", "targets-ignored", "unscaled-targets"}
MIXED = {"output-mismatch", "future-leak", "input-lost", "vanishing-gradients"}

CHECKS = [  # causes before their consequences
    Check("non-finite", lambda exam: finite.pole(exam.non_finite)),
    Check("input-lost", wiring.constant_input, {"unscaled-input", *SIZES}),
    Check("untrained-parameters", parameters.unregistered),
    Check("untrained-parameters", parameters.not_stepped),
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
    Check("untrained-parameters", parameters.bypassed, {"no-nonlinearity", "input-lost"}),
    Check("input-lost", wiring.input_lost, {"unscaled-input", *SIZES}),
    Check("no-nonlinearity", wiring.no_nonlinearity),
    Check("unscaled-input", sizes.unscaled_input, UNITS, fresh=True),
    Check("symmetric-weights", sizes.symmetric_weights, {"branch-too-strong", *SIZES}),
    Check("branch-too-strong", sizes.strong_branches, SIZES, fresh=True),
    Check("init-mismatch", sizes.wrong_size, {"blocked-skip", *UNITS}, fresh=True),
    Check("saturated-units", sizes.saturated_units, SIZES, fresh=True),
    Check("saturated-units", sizes.saturated_attention, SIZES, fresh=True),
    Check("dead-units", sizes.dead_units, SIZES),
    Check("blocked-skip", sizes.blocked_skips, SIZES, fresh=True),
    Check("vanishing-gradients", parameters.cut_off, {"init-mismatch"}),
    Check("init-mismatch", sizes.small_weights, SYMPTOMS, fresh=True),
    Check("branch-too-weak", sizes.weak_branches, SYMPTOMS, fresh=True),
    Check("non-finite", lambda exam: exam.non_finite),
    Check("vanishing-gradients", sizes.vanishing, fresh=True),
    Check("exploding-gradients", sizes.exploding, fresh=True),
    Check("first-loss-too-high", loss.first_loss, last_resort=True, fresh=True),
    Check("non-finite", training.later_pole, trains=True),
    Check("bad-update", if_in_doubt(training.bad_update), trains=True),
    Check("init-mismatch", if_in_doubt(training.poor_start), trains=True, fresh=True),
    Check("collapsed-inputs", training.deep_collapse, trains=True, fresh=True),
    Check("learning-rate-too-high", if_in_doubt(training.rate_too_high), trains=True),
    Check("over-regularized", if_in_doubt(training.regularizer), trains=True),
    Check("untrained-parameters", if_in_doubt(training.freezing), trains=True),
    Check("learning-rate-too-low", training.rate_too_low, trains=True),
    Check("collapsed-inputs", if_it_stalls(sizes.collapsed), trains=True, fresh=True),
    Check("vanishing-gradients", if_it_stalls(sizes.drifting_down, 150), trains=True, fresh=True),
    Check("exploding-gradients", if_it_stalls(sizes.drifting_up), trains=True, fresh=True),
    # What is left over is seldom why a network fails, so it comes late.
    Check("untrained-parameters", parameters.unused_weights),
    Check("untrained-parameters", parameters.unused_outputs),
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
    if not isinstance(optimizer, Optimizer | None):
        raise TypeError("the fourth argument is the optimizer: pass a loss as loss=...")
    check_sizes(batch_size=1 if batch_size is None else batch_size)
    checks = [check for check in CHECKS if train or not check.trains]
    return examine(Case.of(model, x, y, optimizer, loss, batch_size), checks, progress)


def examine(
    case: Case,
    checks: Sequence[Check] = CHECKS,
    progress: Callable[[Progress], None] | None = None,
    watched: Plan | None = None,
) -> Report:
    """`diagnose` with any table of checks. Each code is found at most once."""
    tell, unfinished = progress or (lambda _: None), ""
    if fault := first_of(finite.bad_start(case)):
        findings = [Finding("non-finite", *fault)]
        tell(Progress("done", len(checks), len(checks), findings))
        return Report(findings, ["Nothing else can be examined until that is fixed."])

    found: dict[str, Finding] = {}
    causes: dict[str, Finding] = {}  # for a code that is explained, its cause
    with untouched(case.model), spare_weights(case.model.parameters()):
        exam = Exam(case, watched)
        for done, (code, test, explains, last_resort, trains, fresh) in enumerate(checks):
            is_old = code in found or (code in causes and code not in SYMPTOMS)
            if is_old or (found and (last_resort or trains)):
                continue
            tell(Progress(code, done, len(checks), list(found.values())))
            try:
                fault = None if fresh and exam.trials.has_learned else first_of(test(exam))
            except OutOfWork:
                fault, unfinished = None, unfinished or code
            if fault:
                finding = Finding(code, *fault, exam.called(fault[0]))
                found[code] = finding.following(causes[code]) if code in causes else finding
                causes = dict.fromkeys([*explains, "non-finite"], found[code]) | causes
        if unfinished and not found:
            exam.notes.append(f"It is too large for more trials, so {unfinished} is not ruled out.")
        if not (found or (flow := exam.flow).healthy or exam.trials.has_learned) and flow.layers:
            exam.notes += ["Watch out for slow learning.", flow.conclusion, flow.why]
            exam.notes += [flow.advice] * (flow.remedy != "initializer")  # that has to be tried
    tell(Progress("done", len(checks), len(checks), list(found.values())))
    return Report(list(found.values()), exam.notes, bool(unfinished) and not found)
