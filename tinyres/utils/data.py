"""Cut a data set into batches."""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any

from ..core.creation import as_tensor, randperm
from ..core.tensor import Tensor
from ..ops.combine import stack

__all__ = ["DataLoader", "Dataset", "Subset", "TensorDataset", "random_split"]


class Dataset:
    """Anything with `__len__` and `__getitem__` will do. This base class only says so."""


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


def random_split(dataset: Any, lengths: Sequence[float]) -> list[Subset]:
    """Deal the samples into parts. The lengths are counts, or fractions that add up to 1."""
    total, counts = len(dataset), [int(length) for length in lengths]
    if math.isclose(sum(lengths), 1):
        counts = [int(total * fraction) for fraction in lengths]
        spare = total - sum(counts)
        counts = [count + (part < spare) for part, count in enumerate(counts)]
    if sum(counts) != total or min(lengths) < 0:
        raise ValueError(f"the lengths {list(lengths)} must add up to {total}, or to 1")
    order = iter(randperm(total).tolist())
    return [Subset(dataset, list(itertools.islice(order, count))) for count in counts]


class DataLoader:
    """Batches of stacked samples. `num_workers` and `pin_memory` only affect speed in PyTorch."""

    def __init__(
        self,
        dataset: Any,
        batch_size: int = 1,
        shuffle: bool = False,
        *,
        drop_last: bool = False,
        num_workers: int = 0,
        pin_memory: bool = False,
    ) -> None:
        if batch_size < 1:
            raise ValueError(f"batch_size must be 1 or more, not {batch_size}")
        self.dataset, self.batch_size = dataset, batch_size
        self.shuffle, self.drop_last = shuffle, drop_last

    def __len__(self) -> int:
        return (math.floor if self.drop_last else math.ceil)(len(self.dataset) / self.batch_size)

    def __iter__(self) -> Iterator[Any]:
        count = len(self.dataset)
        order = randperm(count).tolist() if self.shuffle else list(range(count))
        for batch in range(len(self)):
            rows = order[batch * self.batch_size : (batch + 1) * self.batch_size]
            if type(self.dataset) is TensorDataset:  # one lookup instead of one per sample
                yield list(self.dataset[rows])
            else:
                yield _stacked([self.dataset[row] for row in rows])


def _stacked(samples: list[Any]) -> Any:
    if isinstance(samples[0], tuple | list):
        return [_stacked(list(field)) for field in zip(*samples, strict=True)]
    if isinstance(samples[0], dict):
        return {key: _stacked([sample[key] for sample in samples]) for key in samples[0]}
    if isinstance(samples[0], str):
        return samples
    return stack([as_tensor(sample) for sample in samples])
