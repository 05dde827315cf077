"""`measure_flow`: the measurement, the theory, the verdict and the advice, for one network."""

import math
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from statistics import fmean, geometric_mean
from typing import Any

import numpy as np

from .. import nn
from ..core import fork_rng, manual_seed, no_grad
from ..ops.losses import cross_entropy
from . import prediction
from .display import some
from .factors import enters_from_the_side, factors_between, grouped, strain
from .flow import Flow, Stretch
from .interpreter.weights import is_stretched
from .judge import is_better, judge
from .layers import Layer, Layers, Rows, rows_of
from .measure import measured, measuring, with_statuses
from .reasons import explain
from .recording import Recording
from .running import Loss, first_tensor, loss_of, spare_weights
from .steps import Step, host

INITIALIZERS = ("kaiming_normal_", "xavier_normal_")  # to advise. PyTorch has them too


def measure_flow(
    model: nn.Module,
    x: Any,
    y: Any,
    loss: Loss = cross_entropy,
    *,
    predict: bool = True,
    advise: bool = True,
    trained: bool | None = None,
) -> Flow:
    """Does the gradient survive, and if not, why?

    `predict` sets the theory beside each layer, and `advise` tries other initializers on a copy of
    a network that needs help. Both take time. Weights that are `trained` are measured, but not
    judged. That is recognized, except in a file's weights that have learned next to nothing.

    >>> from tinyres import manual_seed, models, randint, randn
    >>> manual_seed(0)
    >>> net = models.MLP(64, 10, depth=30, width=64, init=nn.init.xavier_normal_)
    >>> flow = measure_flow(net, randn(64, 64), randint(10, (64,)))
    >>> flow.verdict, flow.cure, [(f.kind, round(f.factor, 1)) for f in flow.factors]
    ('vanishes', 'kaiming_normal_', [('weights', 1.0), ('ReLU', 0.7)])
    """
    with measuring(model, x, y, loss) as run:
        if len(rows := rows_of(run)) < 2:
            raise ValueError("the model has one weight layer, so there is no way back to follow")
        flow = flow_of(run, trained=_is_trained(run) if trained is None else trained)
        # The theory knows the gradient that cross-entropy starts with. Another loss's is measured.
        start = None if loss is cross_entropy else run.gradient(first_tensor(run.output))
        is_behind = _behind_the_output(run, rows)
    del run, rows  # the theory and the trials need their memory
    if predict and not flow.trained:
        for each in zip(flow.layers, prediction.predict(model, x, start), is_behind, strict=False):
            _set_beside(*each)
        flow = over_seeds([flow])  # which adds the bands, and the growth that the theory expects
    if advise and not flow.trained and not flow.flows:  # other weights cannot cure a mere collapse
        flow.cure = _better_weights(model, x, y, loss, flow)
        explain(flow)
    return flow


def flow_of(run: Recording, ignored: Collection[str] = (), trained: bool = False) -> Flow:
    """The way back to a layer is not judged if its parameter's name is among the `ignored`.

    With no hidden layer, nothing is. Call it inside `untouched`.
    """
    rows = rows_of(run) if run.layers else []
    found: list[Any] = measured(run, rows)
    *layers, output = found or [None]
    flow = Flow(Layers(layers), output, [], {}, [], trained)
    if layers:
        first, last = (runs[0][1] for _, runs in (rows[0], rows[-2]))
        flow.factors = factors_between(run, first, last)
        flow.legs = {leg.layer: leg for leg in _legs(run, rows, ignored)}
        if any(layer.is_lost for layer in layers):
            flow.signal_factors = factors_between(run, first, last, forward=True)
        judge(flow)
        explain(flow)
    return flow


def tried(model: nn.Module, x: Any, y: Any, loss: Loss, change: Callable[[], object]) -> Flow:
    """The Flow after that change to the weights. It is made to a copy of them."""
    with spare_weights(model.parameters()):
        with fork_rng(), no_grad():
            manual_seed(0)
            change()
        with measuring(model, x, y, loss) as run:
            return flow_of(run)


def _legs(run: Recording, rows: Rows, ignored: Collection[str]) -> Iterator[Stretch]:
    *hidden, (_, [(head, _), *_]) = rows
    row_at = {end: row for row, runs in hidden for _, end in runs}
    for row, [(_, end), *_] in hidden:
        path: list[tuple[Step, Step]] = []
        for step, following in run.links(end, run.steps[head.index - 1]):
            path.append((step, following))
            if following in row_at:
                break
        if not path or row.parameter in ignored:
            continue
        # There may be no later layer that all its paths go through, as in a recurrent network. Then
        # the last one stands for where they meet, and only growth is a fault.
        start = row_at.get(following, hidden[-1][0])
        if following in row_at or (not row.in_branch and row is not start):
            factors = factors_between(run, end, following)
            # The way into a branch may well start small or at 0, by design.
            may_shrink = following not in row_at or any(enters_from_the_side(*x) for x in path)
            # Where the loss also reads a step directly, more gradient joins. That is no growth.
            may_grow = any(run.meeting.get(step, after) is not after for step, after in path)
            factors = [] if (may_grow if strain(factors) > 1 else may_shrink) else factors
            has_skip = any(after.fork for _, after in path)
            yield Stretch(row.name, row.layer, start.name, start.layer, factors, has_skip)


def _better_weights(model: nn.Module, x: Any, y: Any, loss: Loss, flow: Flow) -> str:
    """The first initializer with which a copy of the model is better than `flow`, if any is.

    Solving for the variance that would make the gradient steady is not enough. Where pooling or
    parallel paths shrink the gradient, that variance is huge, and the signal overflows.
    """

    def redraw() -> None:  # the code that the advice in reasons.py gives
        for name, p in model.named_parameters():
            if p.ndim > 1:
                getattr(nn.init, initializer)(p)
            elif "bias" in name:
                nn.init.zeros_(p)

    has_tanh = any(each.kind == "tanh" for each in flow.factors)  # it loses no half, as ReLU does
    for initializer in INITIALIZERS[::-1] if has_tanh else INITIALIZERS:
        if is_better(tried(model, x, y, loss, redraw), flow):
            return initializer
    return ""


def _is_trained(run: Recording) -> bool:
    """Whether an optimizer wrote the weights last, or else whether they bear the marks of one.

    Weights from a file know the labels a whole bit better than a guess does. Or long training on
    other data has given most matrices a direction that they stretch further than chance allows.
    """
    versions = (p._version for p in run.parameters.values() if p.ndim > 1)
    if any(version.last_update == version.writes for version in versions):
        return True
    logits, labels = first_tensor(run.output), run.targets
    if getattr(labels, "shape", None) == logits.shape[:-1] and not labels.is_floating_point():
        counts = np.unique(host(labels), return_counts=True)[1]
        guess = -float(counts @ np.log(counts / counts.sum())) / counts.sum()
        with suppress(ValueError, IndexError):  # then they were no class numbers
            if loss_of(cross_entropy, logits, labels).item() < guess - np.log(2):
                return True
    matrices = [host(step.weight) for step in some(run.layers, 3) if step.weight is not None]
    return sum(map(is_stretched, matrices)) > len(matrices) / 2


def _behind_the_output(run: Recording, rows: Rows) -> list[bool]:
    """For each row, whether its whole gradient comes through the model's first output."""
    behind = {run.made_by.get(first_tensor(run.output))}
    for step, following in run.meeting.items():  # the last step comes first
        if following in behind:
            behind.add(step)
    return [runs[0][1] in behind for _, runs in rows]


def _set_beside(row: Layer, theory: Layer, is_behind: bool) -> None:
    row.predicted_activation_rms, row.predicted_cosine = theory.activation_rms, theory.cosine
    row.activation_scatter, row.reason = theory.activation_scatter, theory.reason
    if is_behind:
        row.predicted_gradient_rms = theory.gradient_rms
        row.gradient_scatter = theory.gradient_scatter
    elif not row.reason:
        row.reason = "the loss reads some layers by more than the first output"


def over_seeds(flows: Sequence[Flow]) -> Flow:
    """A typical draw of the weights, from several. Its bands are narrower than one draw's."""
    if len({tuple(layer.name for layer in flow.layers) for flow in flows}) != 1:
        raise ValueError("over_seeds needs one or more draws of a network, with the same layers")
    rows = zip(*([*flow.layers, flow.output] for flow in flows), strict=True)
    *layers, output = with_statuses([*map(_typical_layer, rows)])
    legs = {}
    for number, leg in flows[0].legs.items():
        draws = (flow.legs.get(number, leg).factors for flow in flows)
        legs[number] = replace(leg, factors=grouped(*draws))
    factors = grouped(*(flow.factors for flow in flows))
    signal_factors = grouped(*(flow.signal_factors for flow in flows))
    cure = next((flow.cure for flow in flows if not flow.healthy), None)
    flow = Flow(Layers(layers), output, factors, legs, signal_factors, flows[0].trained, cure)
    judge(flow)
    explain(flow)
    return flow


def _geometric_mean(sizes: Sequence[float]) -> float:
    """Sizes differ by factors. An overflow in one draw is an overflow in all."""
    if not all(map(math.isfinite, sizes)):
        return math.inf
    return geometric_mean(sizes) if all(sizes) else 0.0


def _typical_layer(same: Sequence[Layer]) -> Layer:
    row = dict(vars(same[0]))
    for name in row if len(same) > 1 else ():
        values = [getattr(layer, name) for layer in same]
        if name.endswith(("_rms", "_share", "cosine")):
            mean = _geometric_mean if name.endswith("_rms") else fmean
            row[name] = None if None in values else mean(values)
    row["reason"] = next((layer.reason for layer in same if layer.reason), None)
    for kind in ("activation", "gradient"):
        size, scatter = row[f"predicted_{kind}_rms"], row[f"{kind}_scatter"]
        row[f"{kind}_band"] = None if size is None else prediction.band(size, scatter, len(same))
    return Layer(**row)
