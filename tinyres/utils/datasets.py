"""Data sets, and their parts."""

import bisect
import itertools
import math
from collections.abc import Iterable, Sequence
from types import GenericAlias
from typing import Any

from ..core.creation import randperm
from ..core.tensor import Tensor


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
