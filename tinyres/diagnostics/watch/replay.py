"""From the tape of one forward pass to loss(model(x), y), which every diagnostic takes.

The model is all that leads up to the last use of a weight on the batch, and the loss is the rest.
What enters either of them with no gradient, and has a row for each sample, is x or y.
"""

from collections.abc import Callable
from typing import Any

from ... import nn
from ...core import Tensor, arange
from ..doctor.tape import Call, Value, history, numbers, parts, their_frames
from ..running import map_tensors


class Split:
    """`inputs` → `model_calls` → `outputs`, which with `targets` → `loss_calls` → `end`."""

    def __init__(self, end: Value) -> None:
        self.end, calls = end, history([end], lambda value: value.requires_grad)
        self.given = {x for call in calls if call.is_module for x in call.inputs}
        data = [x for call in calls for x in call.inputs if self._is_data(x) and numbers(x).ndim]
        self.samples = len(numbers(data[0])) if data else 0

        on_batch: dict[Call, list[bool]] = {}  # with each, which of its inputs come from the batch
        for call in calls:
            sees = [self._is_batch(x) or getattr(x, "call", None) in on_batch for x in call.inputs]
            if any(sees):
                on_batch[call] = sees
        weighted = [call for call, sees in on_batch.items() if _has_weights(call, sees)]
        before = history([x for call in weighted for x in call.inputs], lambda x: x.requires_grad)
        self.model_calls = sorted({*before, *weighted}, key=lambda call: call.order)
        self.inputs = [x for x in _read_by(self.model_calls) if self._is_batch(x)]

        # Where the loss reads several things of the batch, look for the one that they come from.
        for is_target in (self._is_batch, set(self.inputs).__contains__):
            self._split_loss(is_target)
            if len(self.targets) < 2:
                break

    def _split_loss(self, is_target: Any) -> None:
        def follow(x: Value) -> bool:
            if x.requires_grad:
                return x.call not in self.model_calls
            sources = [each for each in x.call.inputs if numbers(each).ndim]
            is_of_batch = 0 < len(sources) < 4 and all(map(self._is_batch, sources))
            return is_of_batch and not is_target(x) and not x.call.is_module

        self.loss_calls = history([self.end], follow)
        read = _read_by(self.loss_calls)
        self.targets = [x for x in read if self._is_batch(x)]
        outputs = [x for x in read if getattr(x, "call", None) in self.model_calls] or [self.end]
        self.outputs = sorted(outputs, key=lambda x: -x.call.order)  # the prediction comes first
        self.ends_in_one_call = all(x.call in self.model_calls[-1:] for x in self.outputs)

    def _is_data(self, x: Any) -> bool:
        """What a module is given may ask for a gradient too, as in an adversarial attack."""
        is_given = isinstance(x, Tensor) and x in self.given
        return (is_given or not x.requires_grad) and not isinstance(x, nn.Parameter)

    def _is_batch(self, x: Any) -> bool:
        """0, 1, 2, … only picks each sample's row, as in p[arange(n), y]."""
        tensor = numbers(x)
        if not self._is_data(x) or tensor.shape[:1] != (self.samples,):
            return False
        is_index = tensor.ndim == 1 < len(tensor) and not tensor.is_floating_point()
        return not (is_index and tensor.equal(arange(len(tensor)).to(tensor)))

    def batch(self) -> list[Tensor]:
        """Copies of the inputs, and then of the targets."""
        return [numbers(x).detach().clone() for x in self.inputs + self.targets]

    def model(self) -> nn.Module:
        """The script's own module, if it is all there is to the model."""
        *earlier, last = self.model_calls
        takes_inputs = [*map(id, last.arguments)] == [*map(id, self.inputs)] and not last.settings
        return last.function if last.is_module and takes_inputs and not earlier else Replay(self)

    def loss(self, output: Any, y: Any) -> Tensor:
        returned = parts(output)
        if self.ends_in_one_call:
            returned = [returned[x.position] for x in self.outputs]
        known = dict(zip(self.outputs + self.targets, returned + parts(y), strict=False))
        return replay(self.loss_calls, known)(self.end)

    def arguments(self, batch: list[Tensor]) -> tuple[Any, Any]:
        """(x, y). A model that works out its own loss takes the targets last."""
        inputs = dict(zip(self.inputs, batch, strict=False))
        targets = zip(self.targets, batch[len(inputs) :], strict=True)
        x, y = tuple(inputs.values()), tuple(inputs.get(value, part) for value, part in targets)
        if not y and len(x) > 1 and self.outputs == [self.end]:
            y = x[-1:]
        return x[0] if len(x) == 1 else x, y[0] if len(y) == 1 else y or None


class Replay(nn.Module):
    """Several modules, or bare tensors, as one model. Its parts have the script's names."""

    def __init__(self, split: Split) -> None:
        super().__init__()
        self._split, names = split, _names()
        for call in split.model_calls:
            leaves = [x for x in call.inputs if isinstance(x, Tensor) and x.requires_grad]
            weights = [x for x in leaves if x not in set(split.inputs)]
            for part in [call.function] * call.is_module + weights:
                name = names.setdefault(id(part), f"{type(part).__name__.lower()}{len(vars(self))}")
                while getattr(self, name, part) is not part:
                    name += "_"
                setattr(self, name, part)

    def _attributes(self, kind: Any) -> list[tuple[str, Any]]:
        """Each tensor that it holds is a weight, even if the script made no Parameter of it."""
        return super()._attributes(Tensor | kind if kind is nn.Parameter else kind)

    def forward(self, *inputs: Tensor) -> Any:
        split = self._split
        now = replay(split.model_calls, dict(zip(split.inputs, inputs, strict=True)))
        # All that its last module returns, as the logits beside a loss of its own.
        last = split.model_calls[-1]
        first, *others = now(last) if split.ends_in_one_call else map(now, split.outputs)
        return (first, *others) if others else first


def replay(calls: list[Call], known: dict[Any, Tensor]) -> Callable[[Any], Any]:
    """Make the calls again, with other tensors for the values in `known`.

    Returns a function that tells what a value now is, or what a call has now returned.
    """
    results: dict[Call, list[Tensor]] = {}

    def now(x: Any) -> Any:
        if isinstance(x, Call):
            return results[x]
        if isinstance(x, Value) and x.call in results:
            return results[x.call][x.position]
        return known.get(x, numbers(x))

    for call in calls:
        arguments, settings = map_tensors((call.arguments, call.settings), now, Tensor | Value)
        if call.is_module:
            results[call] = parts(call.function(*arguments, **settings))
            continue
        if call.function == "reshape" and arguments[0].numel() != numbers(call.inputs[0]).numel():
            shape = numbers(call.inputs[0]).reshape(settings["shape"]).shape
            settings = {"shape": (-1, *shape[1:])}  # for another number of samples
        results[call] = [call.function.run(arguments, settings)]
    return now


def _read_by(calls: list[Call]) -> list[Any]:
    """What those calls take from outside, each once."""
    own = set(calls)
    read = (x for call in calls for x in call.inputs if getattr(x, "call", None) not in own)
    return list(dict.fromkeys(read))


def _has_weights(call: Call, sees_batch: list[bool]) -> bool:
    """A penalty that is added to the loss is made of weights too, but is one number."""
    if call.is_module:
        held = (x for module in call.function.modules() for x in vars(module).values())
        return any(isinstance(x, nn.Parameter) for x in held)
    others = (x for x, sees in zip(call.inputs, sees_batch, strict=True) if not sees)
    is_last = all(numbers(x).numel() == 1 for x in call.inputs)
    return any(x.requires_grad for x in others) and not is_last


def _names() -> dict[int, str]:
    """What the script calls its tensors and modules, by their ids. The first name is kept."""
    found = []
    for frame in their_frames():
        for name, value in [*frame.f_globals.items(), *frame.f_locals.items()]:
            if isinstance(value, nn.Module):
                found += [*value.named_modules(prefix=name), *value.named_parameters(name)]
            elif isinstance(value, Tensor):
                found.append((name, value))
    return {id(value): name.replace(".", "_") for name, value in reversed(found)}
