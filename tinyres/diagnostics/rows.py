"""The rows that `probe` and `predict` share: each weight layer, and what it hands on.

A layer hands on its output after the steps that belong to it: its norm, activation, dropout and
pooling window and, if it ends a branch, the block's sum. They end where the signal forks, shrinks
to a mean or a slice, or enters the next layer.
"""

from .. import nn
from .layers import Layer
from .recording import Recording
from .steps import Step

Runs = list[tuple[Step, Step]]  # each time that a layer ran: its own step, and what it handed on
Rows = list[tuple[Layer, Runs]]


def rows_of(run: Recording) -> Rows:
    """Each row, with no size filled in yet. Its first run is the one on the main path, if any is.

    A layer that runs side by side with itself, as in a loop over the samples, is one row. One that
    reads its own results, as in a recurrent network, has a row for each time: that is depth.
    """
    if not run.layers:
        raise ValueError("the model ran no layer with a weight matrix, so nothing was measured")
    origins, unavoidable = _origins(run), _unavoidable(run)
    attention = {
        name or type(module).__name__: module.out_proj.weight
        for name, module in run.model.named_modules()
        if isinstance(module, nn.MultiheadAttention)  # one layer by name, so one row: its last
    }
    alike: dict[tuple, Runs] = {}
    for step in run.layers:
        weight = run.parameters[str(step.parameter)]
        if attention.get(step.module, weight) is weight:
            end = _handed_on(step, run.onward, origins)
            runs = alike.setdefault((step.parameter, end.depth), [])
            runs.insert(0 if end in unavoidable else len(runs), (step, end))
    rows = []
    for number, runs in enumerate(alike.values(), 1):
        step, end = runs[0]
        name = step.module if step.module in attention else step.layer
        measured = [each for each in runs if each[1].output.shape == end.output.shape]
        in_branch, values = end not in unavoidable, len(measured) * end.output.numel()
        row = Layer(number, name, str(step.parameter), in_branch, len(runs), values)
        rows.append((row, measured))
    return rows


def _origins(run: Recording) -> dict[Step, Step]:
    """For each step, the weight layer or the join of signals that it is a function of."""
    origins: dict[Step, Step] = {}
    for step in run.steps:
        behind = {origins[parent] for parent in step.parents}
        origins[step] = behind.pop() if len(behind) == 1 and step.weight is None else step
    return origins


def _unavoidable(run: Recording) -> set[Step]:
    """The steps that carry the whole signal: from the first layer on, every path goes by them."""
    first = next((step for step in run.trunk if step.depth), run.last)
    step = min([first, *(block.fork for block in run.blocks[:1])], key=lambda step: step.index)
    return {step, *(following for _, following in run.links(step))}


def _handed_on(layer: Step, meeting: dict[Step, Step], origins: dict[Step, Step]) -> Step:
    step, block, own = layer, None, [layer]
    while (following := meeting.get(step, step)) is not step and following in origins:
        if origins[following] is not origins[step]:
            if not _flows_into(following, origins[step], origins):
                break
            block = following if following.fork else block
        elif not _is_own(following, step, block):
            break
        step = following
        if not _is_move(step):
            own.append(step)
    # Attention's 1/√d may be written before the product of q and k or after it.
    is_scaled = own[-1].op in ("mul", "div") and len(own[-1].parents) == 1
    feeds_attention = following.op == "matmul" and following.weight is None
    return own[-2] if is_scaled and feeds_attention else own[-1]


def _flows_into(join: Step, origin: Step, origins: dict[Step, Step]) -> bool:
    """Whether the signal is a term or a factor of the join, rather than its skip or its gate."""
    if join.fork:
        sides = [join.branch]
    elif join.op in ("add", "sub", "mul"):
        sides = [side for side in join.parents if not side.is_gate]
    else:
        sides = [join.source] if join.op in ("cat", "where") else []
    return any(origins[side] is origin for side in sides)


def _is_own(following: Step, step: Step, block: Step | None) -> bool:
    if following.op.kind == "softmax":
        return False
    if block and not _is_move(following) and _is_pre_activation(block):
        return False  # a norm or an activation after such a block belongs to what comes next
    if following.op.kind == "pool":
        is_global_mean = following.op.is_linear and following.output.shape[-2:] == (1, 1)
        return not block and not is_global_mean
    return following.output.numel() == step.output.numel()


def _is_move(step: Step) -> bool:
    return step.op.is_rearrangement and step.op != "cat" and step.weight is None


def _is_pre_activation(block: Step) -> bool:
    """Whether its branch begins with anything but a weight layer."""
    steps = [step for step in block.back_to_fork(block.branch) if not _is_move(step)]
    return bool(steps) and steps[-1].weight is None
