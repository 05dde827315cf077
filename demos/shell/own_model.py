"""A person's own model, with the batch, loss and optimizer that go with it.

A script or a notebook is watched as it trains. FILE.py:FUNCTION names a function that returns a
model, or a tuple or dict that also holds any of: x and y (or a pair of them, or a DataLoader), a
loss and an optimizer. They are told apart by type, so any order will do. A short loop then trains
them, which is watched as a script is.
"""

import contextlib
import inspect
import itertools
import warnings
from collections.abc import Container, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

import tinyres
from tinyres import Tensor, diagnostics, nn, optim
from tinyres.diagnostics import Run, first_tensor
from tinyres.diagnostics.doctor import Case
from tinyres.nn import functional as F
from tinyres.utils.data import DataLoader, Dataset, IterableDataset, Subset

from . import options, terminal
from .training import Data

STEPS = 300  # updates of a script that are watched
BATCH = 64
SAMPLES = 512  # read from their DataLoader, or made up for a model of tokens
MOST_ROWS = 10**6  # asked of its sampler, which may have no end
TOKENS = 8  # in each made-up sequence
TARGETS = ("y", "target", "targets", "label", "labels")  # as keys of a dict
OF_SCRIPT = "its own batches"


class OwnModel(NamedTuple):
    """`loss(model(x), y)` runs. An x that is a tuple or a dict holds several inputs."""

    model: nn.Module
    x: Any
    y: Any
    optimizer: optim.Optimizer | None = None
    loss: Any = F.cross_entropy
    program: Any = None  # a built-in network has none
    data: str = OF_SCRIPT  # where x and y come from
    run: Run | None = None  # of a script
    batch_size: int = BATCH

    def fitting_batch(self) -> int:
        """The usual one, or a third of the samples that the doctor finds to fit in about 1 GB."""
        most = Case.of(self.model, self.x, self.y, loss=self.loss).most
        return min(BATCH, max(most // 3, 8))


def is_script(target: str) -> bool:
    """Whether it names no function. What follows the colon of C:\\ is none."""
    file, _, function = target.rpartition(":")
    return not (file and function.isidentifier())


@contextlib.contextmanager
def opened(
    target: str, data: Data, flags: Sequence[str] = (), steps: int = STEPS, keep: Any = ()
) -> Iterator[OwnModel]:
    """Use the model inside this block, and print after it: here stdout goes to stderr.

    A script has run by then, and its model has its first weights again.
    """
    with program_of(target, data, flags) as program:
        if not is_script(target):
            yield built(program, target, data)
            return
        run = watched(program, steps, keep)
        with run.at_start() as setup:
            yield OwnModel(*setup, program, run=run)


def program_of(target: str, data: Data, flags: Sequence[str]) -> Any:
    from tinyres import scripts  # slow to load, and most runs have no file of theirs

    file = target if is_script(target) else target.rpartition(":")[0]
    return scripts.opened(file, flags, file == target, data.x_train.device, options.free_memory())


def watched(program: Any, steps: int, keep: Container[int] = ()) -> Run:
    """Run a script for that many updates. If it fails after some, those may tell why."""
    try:
        with (
            diagnostics.watch(steps, keep) as run,
            terminal.progress_bar("watching", lambda: run.updates / steps),
        ):
            program.run()
    except (Exception, SystemExit) as error:
        if program.refusal or not run.updates:
            raise
        run.notes.append(f"It was cut short by an error: {program.describe(error)}")
        warnings.warn(f"the script failed part-way: {program.describe(error)}", stacklevel=1)
    if not (run.losses or run.updates):
        raise ValueError(
            f"{program.path.name} ended with no backward pass: give it the flags that make it "
            "train, after --, or name a function that returns its model, as FILE.py:FUNCTION"
        )
    return run


def trained(own: OwnModel, steps: int, keep: Container[int] = (), optimizer: Any = None) -> Run:
    """The short loop that stands for a script."""
    optimizer = optimizer or own.optimizer or optim.Adam(own.model.parameters())
    case = Case.of(own.model.train(), own.x, own.y, loss=own.loss)
    whole = max(1, len(case) // own.batch_size)  # batches in an epoch
    epochs = (tinyres.randperm(len(case)).split(own.batch_size)[:whole] for _ in itertools.count())
    # As a module, the loss is watched as one call. So what it does to y is not taken for data.
    criterion: Any = nn.Module()
    criterion.forward = own.loss
    with diagnostics.watch(steps, keep) as run:
        for rows in itertools.chain.from_iterable(epochs):
            batch = case.take(rows) if case.divisible else case
            optimizer.zero_grad()
            loss_of = criterion if diagnostics.tensors_in(output := batch.forward()) else own.loss
            if (loss := loss_of(output, batch.y)).requires_grad:
                loss.backward()
            optimizer.step()
    return run


def built(program: Any, target: str, data: Data) -> OwnModel:
    """A model that brings no batch gets `data`. Either way it goes to the device of `data`."""
    program.run()
    if not callable(build := getattr(program.module, name := target.rpartition(":")[2], None)):
        raise ValueError(f"{program.path.name} has no function {name}")
    result = build if isinstance(build, nn.Module) else build()
    model, batch, loss, optimizer = _sort_out(result, name)
    model.to(data.x_train.device)
    source, x, y = _given(batch) if batch else _fitting_data(model, data, program, bool(loss))
    x, y = diagnostics.on_device(model, x), diagnostics.on_device(model, y)
    x, loss = _with_targets(model, x, y, loss), _of_all(loss)
    size = getattr(batch[0] if batch else None, "batch_size", None) or BATCH
    _check_memory(model, x, y, loss, size)
    return OwnModel(model, x, y, optimizer, loss, program, source, None, size)


def _check_memory(model: nn.Module, x: Any, y: Any, loss: Any, size: int) -> None:
    """Count what the layers give for two samples. It is kept some times over, with its gradient."""
    few, values = diagnostics.sample_batch(x, y, 2), 0
    with contextlib.suppress(Exception):  # what is wrong with the model is for others to say
        values = sum(layer.values for layer in diagnostics.probe(model, *few, loss))
    share = min(size, diagnostics.batch_size(x)) / diagnostics.batch_size(few[0])
    options.check_memory(4 * values * share, "use a smaller batch, or smaller inputs")


def _with_targets(model: nn.Module, x: Any, y: Any, loss: Any) -> Any:
    """A model that takes the targets gets them, and works out its own loss, as nanoGPT does."""
    names = list(inspect.signature(model.forward).parameters)
    if isinstance(x, Mapping):
        return {k: y if k in TARGETS else x[k] for k in x if k not in TARGETS or k in names}
    takes_them = loss is None and isinstance(x, Tensor) and names[1:2] in (["targets"], ["labels"])
    return (x, y) if takes_them else x


def _of_all(loss: Any) -> Any:
    """No stock loss takes a tuple. For cross_entropy, the diagnostics pick the logits."""
    if loss is not F.cross_entropy and getattr(loss, "__module__", "").startswith("tinyres."):
        return lambda output, y: loss(first_tensor(output), y)
    return loss or usual_loss


def usual_loss(output: Any, y: Tensor | None) -> Tensor:
    """The model's own, or else cross-entropy for class numbers and the squared error for floats."""
    if own := [part for part in diagnostics.tensors_in(output) if part.ndim == 0]:
        return own[0]
    output = first_tensor(output)
    if not isinstance(y, Tensor):
        raise ValueError("return the targets y with the batch, or a loss(output, y) of your own")
    if y.is_floating_point():
        return F.mse_loss(output, y.reshape(output.shape) if y.numel() == output.numel() else y)
    if output.numel() == y.numel():  # one score for each label, so two classes
        return F.binary_cross_entropy_with_logits(output, y.reshape(output.shape).to(output.dtype))
    if output.shape[:-1] == y.shape:  # as in a language model, the classes come last
        return F.cross_entropy(output.flatten(0, -2), y.flatten())
    return F.cross_entropy(output, y)


def _sort_out(result: Any, function: str) -> tuple[nn.Module, list[Any], Any, Any]:
    """(the model, the parts of the batch, the loss or None, the optimizer or None)"""
    if isinstance(result, Mapping):  # a dict has no order to go by, so its targets are put last
        result = [result[key] for key in sorted(result, key=lambda key: key in TARGETS)]
    parts = list(result) if isinstance(result, tuple | list) else [result]
    got = ", ".join(f"{type(part).__module__}.{type(part).__name__}" for part in parts)
    if not (modules := [part for part in parts if isinstance(part, nn.Module)]):
        raise ValueError(f"{function} must return an nn.Module of tinyres, and returned {got}")
    model = max(modules, key=lambda module: sum(p.numel() for p in module.parameters()))
    parts = [part for part in parts if part is not model and part is not None]
    kinds = Tensor | np.ndarray | tuple | list | Mapping | DataLoader | Dataset
    batch = [part for part in parts if isinstance(part, kinds)]
    optimizers = [part for part in parts if isinstance(part, optim.Optimizer)]
    losses = [part for part in parts if callable(part)]
    is_known = len(batch + optimizers + losses) == len(parts)
    if len(losses) > 1 or len(optimizers) > 1 or not is_known:
        raise ValueError(f"{function} may return a model, batch, loss and optimizer, not {got}")
    return model, batch, next(iter(losses), None), next(iter(optimizers), None)


def _given(batch: list[Any]) -> tuple[str, Any, Any]:
    """The last part is the targets, and all before it are inputs."""
    if isinstance(first := batch[0], DataLoader | Dataset):
        own = first if isinstance(first, DataLoader) else DataLoader(first)
        is_listed = not isinstance(data := own.dataset, IterableDataset)
        data = Subset(data, [*itertools.islice(own.sampler, MOST_ROWS)]) if is_listed else data
        loader = DataLoader(data, SAMPLES, shuffle=is_listed, collate_fn=own.collate_fn)
        if not (batch := list(itertools.islice(loader, 1))):
            raise ValueError("the data set gives no batch")
    *x, y = batch[0] if len(batch) == 1 and isinstance(batch[0], tuple | list) else batch
    if not x:
        x, y = [y], next((y[key] for key in TARGETS if isinstance(y, Mapping) and key in y), None)
    return "its own batch", x[0] if len(x) == 1 else tuple(x), y


def _fitting_data(
    model: nn.Module, data: Data, program: Any, own_loss: bool
) -> tuple[str, Tensor, Tensor]:
    """The images as they are, the images flat, or token ids: the first that the model takes."""
    failures = []
    for x in (data.x_train, data.x_train.flatten(1)):
        try:
            shape = _output_shape(model, x[:4])
        except Exception as error:
            failures.append(f"on {x[:4].shape}, {program.describe(error)}")
            continue
        scores_classes = len(shape) == 2 and shape[0] == 4 and shape[1] >= data.classes
        if shape == x[:4].shape and (own_loss or not scores_classes):
            return f"{data.name}, to be reproduced", x, x
        if scores_classes or own_loss:
            return data.name, x, data.y_train
        failures.append(f"on {x[:4].shape}, its output has shape {shape}, not {(4, data.classes)}")
    if tables := [module for module in model.modules() if isinstance(module, nn.Embedding)]:
        return _made_up_tokens(model, len(tables[0].weight), data.x_train.device)
    raise ValueError(
        f"the model fails on {data.name}, so return it with a batch, as (model, x, y), or choose "
        f"other --data, such as mnist or cifar10: {'; '.join(failures)}"
    )


def _made_up_tokens(model: nn.Module, words: int, device: Any) -> tuple[str, Tensor, Tensor]:
    """A random walk over a few words. Each word has two successors, so there is much to learn."""
    moves = tinyres.randint(1, 3, (SAMPLES, TOKENS + 1))
    text = ((tinyres.randint(words, (SAMPLES, 1)) + moves.cumsum(1)) % min(words, 32)).to(device)
    if len(shape := _output_shape(model, text[:4, :-1])) == 2:
        return "made-up tokens, to be classified", text[:, :-1], text[:, 0] % max(2, shape[1])
    return "made-up tokens, to predict the next", text[:, :-1], text[:, 1:]


def _output_shape(model: nn.Module, x: Tensor) -> tuple[int, ...]:
    with diagnostics.evaluating(model):
        return first_tensor(model(x)).shape
