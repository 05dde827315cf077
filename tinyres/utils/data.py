"""Cut a data set into batches."""

# ruff: noqa: I001 (the names are grouped by kind, several to a line)
import copy
import itertools
import math
from collections.abc import Callable, Iterator, MutableMapping
from typing import Any

from ..core.creation import as_tensor
from ..core.dtypes import float64
from ..ops.combine import stack
from .datasets import ConcatDataset, Dataset, IterableDataset, Subset, TensorDataset, random_split
from .samplers import RandomSampler, Sampler, SequentialSampler
from .samplers import SubsetRandomSampler, WeightedRandomSampler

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
        if batch_size < 1:
            raise ValueError(f"batch_size must be 1 or more, not {batch_size}")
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
        if isinstance(self.dataset, IterableDataset):
            yield from map(collate, self._batches(self.dataset))
            return
        for rows in self._batches(self.sampler):
            if type(self.dataset) is TensorDataset and self.collate_fn is None:
                yield list(self.dataset[rows])  # one lookup instead of one per sample
            else:
                yield collate([self.dataset[row] for row in rows])

    def _batches(self, items: Any) -> Iterator[list[Any]]:
        stream = iter(items)
        while batch := list(itertools.islice(stream, self.batch_size)):
            if len(batch) == self.batch_size or not self.drop_last:
                yield batch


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
        return as_tensor(batch, float64)
    return stack([as_tensor(sample) for sample in batch])
