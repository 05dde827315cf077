"""Cut a data set into batches: data sets, the orders in which to visit them, and the loader."""

import bisect
import copy
import itertools
import math
from collections.abc import Callable, Iterable, Iterator, MutableMapping, Sequence, Sized
from types import GenericAlias
from typing import Any

from ..core import Tensor, as_tensor, check_sizes, dtypes, multinomial, randint, randperm
from ..ops.combine import stack

__all__ = ["DataLoader", "RandomSampler", "Sampler", "SequentialSampler", "default_collate"]
__all__ += ["SubsetRandomSampler", "WeightedRandomSampler", "random_split"]
__all__ += ["ConcatDataset", "Dataset", "IterableDataset", "Subset", "TensorDataset"]


class DataLoader:
    """Batches of stacked samples, in order, shuffled, or in the order of a sampler's indices."""

    collate_fn: Any = None  # these two are for a loader that was pickled without them
    generator: Any = None

    def __init__(
        self,
        dataset: Any,
        batch_size: int = 1,
        shuffle: bool | None = False,
        sampler: Any = None,
        *,
        collate_fn: Callable[[list[Any]], Any] | None = None,
        drop_last: bool = False,
        generator: Any = None,
        num_workers: int = 0,  # these only affect speed in PyTorch
        worker_init_fn: Callable[[int], Any] | None = None,  # there is no worker to call it in
        pin_memory: bool = False,
        persistent_workers: bool = False,
        prefetch_factor: int | None = None,
    ) -> None:
        check_sizes(batch_size=batch_size)
        if shuffle and sampler is not None:
            raise ValueError("a sampler sets the order itself: leave out shuffle")
        if isinstance(dataset, IterableDataset) and (shuffle or sampler is not None):
            raise ValueError("an IterableDataset sets the order itself")
        self.dataset, self.batch_size, self.drop_last = dataset, batch_size, drop_last
        self.shuffle, self.sampler, self.collate_fn = shuffle, sampler, collate_fn
        self.generator = generator

    @property
    def sampler(self) -> Any:
        """The one that was given, or else the one that `shuffle` stands for."""
        if (given := vars(self).get("sampler")) is not None:
            return given
        if self.shuffle and len(self.dataset):
            return RandomSampler(self.dataset, generator=self.generator)
        return SequentialSampler(self.dataset)

    @sampler.setter
    def sampler(self, sampler: Any) -> None:
        vars(self)["sampler"] = sampler

    def __len__(self) -> int:
        return (math.floor if self.drop_last else math.ceil)(len(self.sampler) / self.batch_size)

    def __iter__(self) -> Iterator[Any]:
        collate = self.collate_fn or default_collate
        is_stream = isinstance(self.dataset, IterableDataset)
        items = iter(self.dataset if is_stream else self.sampler)  # samples, or their indices
        while batch := list(itertools.islice(items, self.batch_size)):
            if self.drop_last and len(batch) < self.batch_size:
                return
            if type(self.dataset) is TensorDataset and self.collate_fn is None:
                yield list(self.dataset[batch])  # one lookup instead of one per sample
            else:
                yield collate(batch if is_stream else _samples(self.dataset, batch))


def _samples(dataset: Any, rows: list[Any]) -> Any:
    """A data set with `__getitems__` fetches a whole batch at once, also inside a Subset."""
    if type(dataset) is Subset:
        return _samples(dataset.dataset, [dataset.indices[row] for row in rows])
    fetch = getattr(dataset, "__getitems__", None)
    return fetch(rows) if fetch else [dataset[row] for row in rows]


def default_collate(batch: list[Any]) -> Any:
    """Stack the samples, field by field. Fields that have names keep them, and their container."""
    first = batch[0]
    if isinstance(first, tuple | list | range):
        fields = [default_collate(list(field)) for field in zip(*batch, strict=True)]
        return type(first)(*fields) if hasattr(first, "_fields") else fields
    if isinstance(first, MutableMapping):
        stacked = copy.copy(first)
        stacked.update({key: default_collate([sample[key] for sample in batch]) for key in first})
        return stacked
    if isinstance(first, str | bytes):
        return batch
    if type(first) is float:  # which has more digits than a float32
        return as_tensor(batch, dtypes.float64)
    return stack([as_tensor(sample) for sample in batch])


# Data sets, and their parts


class Dataset:
    """Anything with `__len__` and `__getitem__` will do. This base class only says so."""

    __class_getitem__: Any = classmethod(GenericAlias)


class IterableDataset(Dataset):
    """A stream of samples: it has `__iter__` in place of `__getitem__`."""


class TensorDataset(Dataset):
    """Sample i is row i of each tensor."""

    def __init__(self, *tensors: Tensor) -> None:
        if len({len(tensor) for tensor in tensors}) != 1:
            raise ValueError(f"the tensors' lengths differ: {[len(tensor) for tensor in tensors]}")
        self.tensors = tensors

    def __len__(self) -> int:
        return len(self.tensors[0])

    def __getitem__(self, index: Any) -> tuple[Tensor, ...]:
        return tuple(tensor[index] for tensor in self.tensors)


class Subset(Dataset):
    """The samples at those indices."""

    def __init__(self, dataset: Any, indices: Sequence[int]) -> None:
        self.dataset, self.indices = dataset, indices

    def __len__(self) -> int:
        return len(self.indices)

    def __getitem__(self, index: int) -> Any:
        return self.dataset[self.indices[index]]


def random_split(dataset: Any, lengths: Sequence[float], generator: Any = None) -> list[Subset]:
    """Deal the samples into parts. The lengths are counts, or fractions that add up to 1."""
    total, counts = len(dataset), [int(length) for length in lengths]
    if math.isclose(sum(lengths), 1):
        counts = [int(total * fraction) for fraction in lengths]
        spare = total - sum(counts)
        counts = [count + (part < spare) for part, count in enumerate(counts)]
    if sum(counts) != total or min(lengths) < 0:
        raise ValueError(f"the lengths {list(lengths)} must add up to {total}, or to 1")
    order = iter(randperm(total, generator=generator).tolist())
    return [Subset(dataset, list(itertools.islice(order, count))) for count in counts]


class ConcatDataset(Dataset):
    def __init__(self, datasets: Iterable[Any]) -> None:
        self.datasets = list(datasets)
        self._starts = [0, *itertools.accumulate(map(len, self.datasets))]

    def __len__(self) -> int:
        return self._starts[-1]

    def __getitem__(self, index: int) -> Any:
        index = range(len(self))[index]
        part = bisect.bisect_right(self._starts, index) - 1
        return self.datasets[part][index - self._starts[part]]


# The orders in which a loader can visit its samples


class Sampler:
    """Any iterable of indices will do. This base class only says so."""

    __class_getitem__: Any = classmethod(GenericAlias)
    num_samples: int

    def __len__(self) -> int:
        if not hasattr(self, "num_samples"):
            raise TypeError(f"{type(self).__name__} has no length")  # which list() puts up with
        return self.num_samples


class _DataSampler(Sampler):
    """Unless it is set, num_samples is the data's length at this moment: the data may grow."""

    def __init__(self, data_source: Sized) -> None:
        self.data_source = data_source

    def __getattr__(self, name: str) -> Any:
        return len(self.data_source) if name == "num_samples" else super().__getattribute__(name)


class SequentialSampler(_DataSampler):
    def __iter__(self) -> Iterator[int]:
        return iter(range(self.num_samples))


class RandomSampler(_DataSampler):
    """Without replacement, more samples than there are take one shuffle after another."""

    def __init__(
        self,
        data_source: Sized,
        replacement: bool = False,
        num_samples: int | None = None,
        generator: Any = None,
    ) -> None:
        self.data_source, self.replacement, self.generator = data_source, replacement, generator
        if num_samples is not None:
            self.num_samples = num_samples
        if min(self.num_samples, len(data_source)) < 1:
            raise ValueError(f"cannot draw {self.num_samples} of {len(data_source)} samples")

    def __iter__(self) -> Iterator[int]:
        count, total, own = len(self.data_source), self.num_samples, {"generator": self.generator}
        for done in range(0, total, count):  # in rounds: the total may be 10¹⁰
            draws = randint(count, (count,), **own) if self.replacement else randperm(count, **own)
            yield from draws[: total - done].tolist()


class SubsetRandomSampler(Sampler):
    def __init__(self, indices: Sequence[int], generator: Any = None) -> None:
        self.indices, self.generator = indices, generator

    def __len__(self) -> int:
        return len(self.indices)

    def __iter__(self) -> Iterator[int]:
        order = randperm(len(self), generator=self.generator)
        return (int(self.indices[place]) for place in order.tolist())


class WeightedRandomSampler(Sampler):
    def __init__(
        self, weights: Any, num_samples: int, replacement: bool = True, generator: Any = None
    ) -> None:
        self.weights = as_tensor(weights, dtype=dtypes.float64)
        self.num_samples, self.replacement, self.generator = num_samples, replacement, generator

    def __iter__(self) -> Iterator[int]:
        settings = self.weights, self.num_samples, self.replacement
        return iter(multinomial(*settings, generator=self.generator).tolist())
