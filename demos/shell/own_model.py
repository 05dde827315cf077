"""A person's own model, with the batch, loss and optimizer that go with it.

A script or a notebook is watched as it trains. FILE.py:FUNCTION names a function that returns a
model, or a tuple or dict that also holds any of: x and y (or a pair of them, or a DataLoader), a
loss and an optimizer. They are told apart by type, so any order will do.
"""

import contextlib
import inspect
import itertools
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

import tinyres
from tinyres import Tensor, diagnostics, nn, optim
from tinyres.nn import functional as F
from tinyres.scripts import their_code
from tinyres.utils.data import DataLoader, Dataset

from . import machine, options, terminal
from .training import Data, Record

STEPS = 300  # updates of a script that are watched
OF_SCRIPT = "its own batches"
SAMPLES = 512  # read from their DataLoader, or made up for a model of tokens
TOKENS = 8  # in each made-up sequence
TARGETS = ("y", "target", "targets", "label", "labels")  # as keys of a dict


@dataclass(frozen=True)
class OwnModel:
    """`loss(model(x), y)` runs. An x that is a tuple or a dict holds several inputs."""

    model: nn.Module
    x: Any
    y: Any
    loss: Callable[[Any, Any], Tensor]
    optimizer: optim.Optimizer | None
    data: str  # where x and y come from
    stood_in: bool  # the file imported torch, and got tinyres
    seeded: bool = False  # the file called manual_seed
    batch_size: int | None = None  # of its DataLoader
    training: Record | None = None  # of a script: what `follow` noted of its run


def is_script(target: str) -> bool:
    """Whether it names no function. What follows the colon of C:\\ is none."""
    file, _, function = target.rpartition(":")
    return not (file and function.isidentifier())


@contextlib.contextmanager
def opened(
    target: str,
    data: Data,
    flags: Sequence[str] = (),
    steps: int | None = None,
    follow: Any = None,
    batch: int = 16,
) -> Iterator[OwnModel]:
    """Use the model inside this block, and print after it: here stdout goes to stderr.

    A script has run by then, and its model has its first weights again. `follow` is a History.
    There is to be memory for a `batch` of that many samples.
    """
    if not is_script(target):
        file, _, function = target.rpartition(":")
        program = their_code.Program(file, is_main=False)
        with their_code.surroundings(program, flags, machine.free_memory()):
            own = _built(program, function, data)
            _check_memory(own, batch)
            yield own
        return

    def follower(setup: Any) -> Any:
        x, y = diagnostics.sample_batch(setup.x, setup.y, batch, model=setup.model)
        return follow(setup.model, x, y, steps or STEPS, setup.loss)

    with watched(target, flags, steps, follow and follower) as (program, run):
        training = None
        with run.at_start() as (model, x, y, optimizer, loss):
            if follow:
                about = {"optimizer": type(optimizer).__name__, "lr": max(run.rates, default=0.0)}
                training = about | run.follower.record
            stood_in, seeded = program.importer.was_used, program.seeded
            yield OwnModel(
                model, x, y, loss, optimizer, OF_SCRIPT, stood_in, seeded, None, training
            )


@contextlib.contextmanager
def watched(
    file: str, flags: Sequence[str], steps: int | None, follow: Any = None
) -> Iterator[tuple[their_code.Program, diagnostics.Run]]:
    """Run a script for that many updates. If it fails after some, those may tell why."""
    program, steps = their_code.Program(file, is_main=True), steps or STEPS
    with their_code.surroundings(program, flags, machine.free_memory()):
        try:
            with (
                diagnostics.watch(steps, follow) as run,
                terminal.progress_bar("watching", lambda: run.updates / steps),
            ):
                program.run()
        except (Exception, SystemExit) as error:
            if not run.updates:
                raise
            program.failure = their_code.describe(error, program.path)
            warnings.warn(f"the script failed part-way: {program.failure}", stacklevel=1)
        if not (run.losses or run.updates):
            raise ValueError(
                f"{file} ended with no backward pass: give it the flags that make it train, after "
                "--, or name a function that returns its model, as FILE.py:FUNCTION"
            )
        yield program, run


def _built(program: their_code.Program, function: str, data: Data) -> OwnModel:
    """A model that brings no batch gets `data`. Either way it goes to the device of `data`."""
    program.run()
    if not callable(build := getattr(program.module, function, None)):
        raise ValueError(f"{program.path.name} has no function {function}")
    model, batch, loss, optimizer = _sort_out(
        build if isinstance(build, nn.Module) else build(), function
    )
    model.to(data.x_train.device)
    if batch:
        source, (x, y) = "its own batch", _inputs_and_targets(batch)
    else:
        source, x, y = _fitting_data(model, data, program.path, own_loss=loss is not None)
    x, y = _moved((x, y), data.x_train.device, {})
    x, loss = _with_loss(model, x, y, loss)
    size = batch[0].batch_size if batch and isinstance(batch[0], DataLoader) else None
    stood_in = program.importer.was_used
    return OwnModel(model, x, y, loss, optimizer, source, stood_in, program.seeded, size)


def _check_memory(own: OwnModel, batch: int) -> None:
    """Count what the layers give for two samples. Each value is kept, with its gradient."""
    x, _ = diagnostics.sample_batch(own.x, own.y, 2)
    sizes = []
    with contextlib.ExitStack() as hooks, contextlib.suppress(Exception), _evaluating(own.model):
        for layer in (each for each in own.model.modules() if not list(each.children())):
            hook = layer.register_forward_hook(lambda *call: sizes.append(_first(call[2]).numel()))
            hooks.enter_context(hook)
        diagnostics.call_model(own.model, x)
    share = min(batch, diagnostics.batch_size(own.x)) / diagnostics.batch_size(x)
    options.check_memory(3 * sum(sizes) * share, "use a smaller batch, or smaller inputs")


def _with_loss(model: nn.Module, x: Any, y: Any, loss: Any) -> tuple[Any, Any]:
    """(what the model is called with, a loss of all that it returns)"""
    names = list(inspect.signature(model.forward).parameters)
    if isinstance(x, Mapping):  # the targets are among them, whether or not the model takes them
        x = {key: part for key, part in x.items() if key not in TARGETS or key in names}
        if loss is None and any(key in TARGETS for key in x):
            return x, loss_in_output
    if loss is None and isinstance(x, Tensor) and names[1:2] in (["targets"], ["labels"]):
        return (x, y), loss_in_output
    if loss is not F.cross_entropy and getattr(loss, "__module__", "").startswith("tinyres."):
        # No stock loss takes a tuple. For that one, the diagnostics pick the logits themselves.
        return x, lambda output, y: loss(_first(output), y)
    return x, loss or usual_loss


def usual_loss(output: Any, y: Tensor | None) -> Tensor:
    """For a file that names none: cross-entropy for class numbers, squared error for floats."""
    output = _first(output)
    if not isinstance(y, Tensor):
        raise ValueError("return the targets y with the batch, or a loss(output, y) of your own")
    if y.is_floating_point():
        return F.mse_loss(output, y.reshape(output.shape) if y.numel() == output.numel() else y)
    if output.numel() == y.numel():  # one score for each label, so two classes
        return F.binary_cross_entropy_with_logits(output, y.reshape(output.shape).to(output.dtype))
    if output.shape[:-1] == y.shape:  # as in a language model, the classes come last
        return F.cross_entropy(output.flatten(0, -2), y.flatten())
    return F.cross_entropy(output, y)


def loss_in_output(output: Any, y: Any) -> Tensor:
    """For a model that takes the targets and works out its own loss, as nanoGPT does."""
    parts = output.values() if isinstance(output, Mapping) else output
    for part in [output] if isinstance(output, Tensor) else parts:
        if isinstance(part, Tensor) and part.ndim == 0:
            return part
    return usual_loss(output, y)


def _first(output: Any) -> Tensor:
    """The logits, if the model returns more than those."""
    if isinstance(output, Tensor):
        return output
    if isinstance(output, tuple | list) and output:
        return _first(output[0])
    if not (parts := output if isinstance(output, Mapping) else getattr(output, "__dict__", None)):
        raise ValueError(f"the model must return a Tensor, or a tuple of them, not {output!r}")
    return _first(parts.get("logits", list(parts.values())))


def _sort_out(result: Any, function: str) -> tuple[nn.Module, list[Any], Any, Any]:
    """(the model, the parts of the batch, the loss or None, the optimizer or None)"""
    if isinstance(result, Mapping):  # a dict has no order to go by, so its targets are put last
        result = [result[key] for key in sorted(result, key=lambda key: key in TARGETS)]
    parts = list(result) if isinstance(result, tuple | list) else [result]
    modules = [part for part in parts if isinstance(part, nn.Module)]
    if not modules:
        if any(kind.__module__.split(".")[0] == "torch" for kind in type(result).__mro__):
            raise ValueError(f"{function} returned a PyTorch model that was made elsewhere")
        got = ", ".join(type(part).__name__ for part in parts)
        raise ValueError(f"{function} must return an nn.Module, alone or in a tuple, not ({got})")
    model = max(modules, key=lambda module: sum(p.numel() for p in module.parameters()))

    batch, losses, optimizers = [], [], []
    for part in parts:
        if isinstance(part, Tensor | np.ndarray | tuple | list | Mapping | DataLoader | Dataset):
            batch.append(part)
        elif isinstance(part, optim.Optimizer):
            optimizers.append(part)
        elif callable(part) and part is not model:
            losses.append(part)
        elif not (part is None or part is model or hasattr(part, "optimizer")):  # or a schedule
            raise ValueError(
                f"{function} returned a {type(part).__name__}, which is no batch, loss or optimizer"
            )
    if len(losses) > 1 or len(optimizers) > 1:
        raise ValueError(f"{function} must return one model, and at most one loss and optimizer")
    return model, batch, next(iter(losses), None), next(iter(optimizers), None)


def _inputs_and_targets(batch: list[Any]) -> tuple[Any, Any]:
    """The last part is the targets, and all before it are inputs."""
    first = DataLoader(batch[0], SAMPLES, True) if isinstance(batch[0], Dataset) else batch[0]
    if isinstance(first, DataLoader):
        batches = list(itertools.islice(first, -(-SAMPLES // (first.batch_size or SAMPLES))))
        if not batches:
            raise ValueError("the DataLoader gives no batch")
        batch = [_joined(batches)]
    if len(batch) == 1 and isinstance(batch[0], tuple | list):
        batch = list(batch[0])
    if len(batch) == 1:
        keys = [key for key in TARGETS if isinstance(batch[0], Mapping) and key in batch[0]]
        return batch[0], batch[0][keys[0]] if keys else None
    return batch[0] if len(batch) == 2 else tuple(batch[:-1]), batch[-1]


def _joined(batches: list[Any]) -> Any:
    """Several (x, y) as one. Batches of any other kind, or padded to unlike lengths, stay apart."""
    if not all(isinstance(batch, tuple | list) for batch in batches):
        return batches[0]
    columns = list(zip(*batches, strict=True))
    for column in columns:
        if not all(isinstance(x, Tensor) and x.shape[1:] == column[0].shape[1:] for x in column):
            return batches[0]
    return [tinyres.cat(column) for column in columns]


def _moved(data: Any, device: Any, done: dict[int, Tensor]) -> Any:
    """A y that is one of the inputs stays so."""
    if isinstance(data, Mapping):
        return {key: _moved(part, device, done) for key, part in data.items()}
    if isinstance(data, tuple | list):
        return tuple(_moved(part, device, done) for part in data)
    is_array = isinstance(data, Tensor | np.ndarray)
    return done.setdefault(id(data), tinyres.as_tensor(data).to(device)) if is_array else data


def _fitting_data(
    model: nn.Module, data: Data, path: Path, own_loss: bool
) -> tuple[str, Tensor, Tensor]:
    """The images as they are, the images flat, or token ids: the first that the model takes."""
    failures = []
    for x in (data.x_train, data.x_train.flatten(1)):
        try:
            shape = _output_shape(model, x[:4])
        except Exception as error:
            failures.append(f"on {x[:4].shape}, {their_code.describe(error, path)}")
            continue
        scores_classes = len(shape) == 2 and shape[0] == 4 and shape[1] >= data.classes
        if shape == x[:4].shape and (own_loss or not scores_classes):
            return f"{data.name}, to be reproduced", x, x
        if scores_classes or own_loss:
            return data.name, x, data.y_train
        failures.append(f"on {x[:4].shape}, its output has shape {shape}, not {(4, data.classes)}")
    if tables := [module for module in model.modules() if isinstance(module, nn.Embedding)]:
        try:
            return _made_up_tokens(model, len(tables[0].weight), data.x_train.device)
        except Exception as error:
            failures = [f"on {TOKENS} token ids, {their_code.describe(error, path)}"]
    raise ValueError(
        f"the model fails on {data.name}, so return it with a batch, as (model, x, y), or choose "
        f"other --data, such as mnist or cifar10: {'; '.join(failures)}"
    )


def _made_up_tokens(model: nn.Module, words: int, device: Any) -> tuple[str, Tensor, Tensor]:
    """A random walk over a few words. Each word has two successors, so there is much to learn."""
    moves = tinyres.randint(1, 3, (TOKENS, SAMPLES))
    walk = [tinyres.randint(words, (SAMPLES,))]
    for move in moves:
        walk.append(walk[-1] + move)
    text = tinyres.tensor(tinyres.stack(walk, 1).numpy() % min(words, 32)).to(device)
    x = text[:, :-1]
    shape = _output_shape(model, x[:4])
    if len(shape) == 2:
        labels = tinyres.tensor(x[:, 0].cpu().numpy() % max(2, shape[1]))
        return "made-up tokens, to be classified", x, labels
    return "made-up tokens, to predict the next", x, text[:, 1:]


def _output_shape(model: nn.Module, x: Tensor) -> tuple[int, ...]:
    with _evaluating(model):
        return _first(model(x)).shape


@contextlib.contextmanager
def _evaluating(model: nn.Module) -> Iterator[None]:
    modes = {module: module.training for module in model.modules()}
    try:
        with tinyres.no_grad(), tinyres.fork_rng():
            model.eval()
            yield
    finally:
        for module, training in modes.items():
            module.training = training
