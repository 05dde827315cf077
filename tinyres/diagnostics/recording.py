"""One run of a model, kept op by op. Every diagnostic reads this, and nothing else.

It holds ops, not modules. So F.relu(x) is nn.ReLU(), x + f(x) is nn.Residual, and a loop in
`forward` is a Sequential. Modules only lend their names.
"""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

from .. import nn
from ..core import Op, Tensor, constant, graph, memory, zeros_like
from .running import Loss, call_model, first_tensor, loss_of, map_tensors, observe_ops, on_device
from .steps import Step, connect, meeting_points, rms


class Recording:
    """loss(model(x), y), or model(x) alone if there is no loss. Make it inside `untouched`.

    steps         the model's ops that carry a signal, in the order they ran, the inputs first
    loss_steps    those of the loss
    layers        the steps that apply a weight matrix
    blocks        the steps where a skip meets its branch
    trunk         the main path, from an input to `last`, the deepest step that the loss uses
    sums          the blocks on the trunk that add an ungated skip: the residual sums
    parameters    by name: the model's, and any others that it turned out to use
    parameter_of  for a parameter, its name. Likewise for what is computed from it without the data
    meeting       for each step that the loss uses, the next that all its paths there go through
    onward        the same for its paths to `last`
    made_by       for a tensor, the step that made it, even from parameters alone
    """

    def __init__(self, model: nn.Module, x: Any, y: Any = None, loss: Loss | None = None) -> None:
        if not isinstance(model, nn.Module):
            raise TypeError(f"expected a tinyres nn.Module, not {type(model).__name__}")
        self.model, self.parameters = model, dict(model.named_parameters())
        self.steps: list[Step] = []
        self.made_by: dict[Tensor, Step] = {}
        self._signals: dict[Tensor, Step] = {}
        self._keepers: dict[Any, list[Any]] = {}  # by block of memory: see `_add`
        self.parameter_of: dict[Tensor, str] = {p: name for name, p in self.parameters.items()}
        self._names = {each: name or type(each).__name__ for name, each in model.named_modules()}
        self._module: Any = None  # the innermost of them that is running

        x, y = map_tensors(on_device(model, x), self._enter), on_device(model, y)
        self.inputs, self.targets = list(self.steps), y
        with observe_ops(self._note, self._call):
            self.output = call_model(model, x)
            in_model = len(self.steps)
            self.loss = first_tensor(self.output) if loss is None else loss_of(loss, self.output, y)
        end = self._signals.get(self.loss)
        self.meeting = meeting_points(self.steps[: end.index + 1]) if end else {}
        self.steps, self.loss_steps = self.steps[:in_model], self.steps[in_model:]

        self.layers = [step for step in self.steps if step.weight is not None]
        self.blocks = [step for step in self.steps if step.fork]
        used = [step for step in self.steps if step in self.meeting] or self.steps
        if not used:
            raise ValueError("x holds no Tensor or array, so there is no signal to follow")
        self.last = max(reversed(used), key=lambda step: step.depth)
        self.depth = self.last.depth
        # A loss may also read a layer directly, as a VAE's reads the encoder's means. That is no
        # path around the layers that follow.
        self.onward = self.meeting | meeting_points(self.steps[: self.last.index + 1])
        self.trunk = list(self.last.lineage())[::-1]
        self.sums = [s for s in self.trunk if s.fork and s.op != "cat" and not s.is_gated]

    def links(self, step: Step, last: Step | None = None) -> Iterator[tuple[Step, Step]]:
        """Towards the output: each step, with the next one that all of its paths go through."""
        end = (last or self.steps[-1]).index  # by default, before the loss
        while step.index < (following := self.onward.get(step, step)).index <= end:
            yield step, following
            step = following

    def gradient(self, tensor: Tensor) -> Tensor | None:
        """∂loss/∂tensor, or None if no gradient gets there."""
        return self.gradients.get(tensor._node)

    def gradient_or_zeros(self, tensor: Tensor) -> Tensor:
        return zeros_like(tensor) if (grad := self.gradient(tensor)) is None else grad

    def gradient_rms(self, tensor: Tensor) -> float:
        return 0.0 if (grad := self.gradient(tensor)) is None else rms(grad)

    @cached_property
    def gradients(self) -> dict[Any, Tensor]:
        """By node, from one backward pass that leaves the graph and every `.grad` as they were."""
        if self.loss._node is None:
            return {}
        nodes = graph.newest_first([self.loss._node])
        return graph.backpropagate([graph.seed(self.loss, None)], nodes, retain_graph=True)

    def _enter(self, x: Tensor) -> Tensor:
        """An input gets a Tensor of its own, at which the gradient can be read."""
        x = constant(x.array.copy())  # a copy, in case the model writes to its input
        if x.is_floating_point():
            x = x.requires_grad_().clone()
        self._add(Step(Op("input"), x))
        return x

    def _call(self, function: Any, /, *args: Any, **options: Any) -> Any:
        """The engine hands over each call of a module, so ops can be named after it."""
        outer = self._module
        if args and isinstance(args[0], nn.Module) and args[0] in self._names:
            self._module = args[0]
        try:
            return function(*args, **options)
        finally:
            self._module = outer

    def _note(self, op: Op, output: Tensor, inputs: list[Tensor], settings: Any) -> None:
        for twin, keeper in self._keepers.pop(output._version, ()) if op == "write" else ():
            twin.array = keeper.output.array
        module = self._names.get(self._module, "loss")
        for x in inputs:
            if isinstance(x, nn.Parameter) and x not in self.parameter_of:
                label = f"{module}.unregistered_{len(self.parameters)}"
                self.parameters[label], self.parameter_of[x] = x, label
        parents = [self._signals[x] for x in inputs if x in self._signals]
        inputs = [self._signals[x].output if x in self._signals else x for x in inputs]
        step = Step(op, output, inputs, settings, parents, module=module)
        self._find_weight(step)
        if not step.parents and step.weight is None:
            self.made_by[output] = step
            if names := [name for x in inputs if (name := self.parameter_of.get(x))]:
                self.parameter_of[output] = names[0]
            return

        self._add(step)
        if step.parameter is not None:  # a layer has its module's name, if that has no other matrix
            own = self._module.parameters(recurse=False) if self._module is not None else ()
            is_alone = {p for p in own if p.ndim > 1} == {self.parameters[step.parameter]}
            step.layer = module if is_alone else step.parameter.removesuffix(".weight")

    def _add(self, step: Step) -> None:
        """A later write in place gives the Tensor another history, so the step keeps a twin."""
        original, step.output = step.output, step.output._alias(step.output._node)
        for tensor in (original, step.output):
            self._signals[tensor] = self.made_by[tensor] = step
        step.index = len(self.steps)
        self.steps.append(step)
        connect(step)
        # The twin shares the memory. A write first hands the old numbers to each node that reads
        # them, so one node is there only to receive them.
        keeper = graph.Node(step.op, rules=[Tensor.clone], output=step.output)
        memory.watch(keeper, step.output)
        self._keepers.setdefault(original._version, []).append((step.output, keeper))

    def _find_weight(self, step: Step) -> None:
        """An op is a weight layer if it applies one learned matrix or kernel."""
        named = ((x, self.parameter_of.get(x)) for x in step.inputs if x.ndim > 1)
        learned = [(x, name) for x, name in named if name and self.parameters[name].ndim > 1]
        # Adding a table of positions, or scaling each unit, makes no layer. table[ids] does.
        applies_it = step.parents and (step.op.kind in ("product", "other") or step.op == "index")
        if learned and (applies_it or step.op in ("linear", "conv2d", "embedding")):
            weight, name = learned[0]
            step.weight, step.parameter = weight, name
            if step.op == "matmul":  # einsum makes its matrix a batch of one
                matrix = weight.array[0] if weight.shape[:-2] == (1,) else weight.array
                is_second = weight is step.inputs[1]
                step.weight = constant(matrix.swapaxes(-1, -2) if is_second else matrix)
            elif step.op in ("index", "embedding", "conv2d_input_gradient"):
                step.weight = constant(weight.array.swapaxes(0, 1))
