"""Cut a data set into batches."""

import math
from collections.abc import Iterator
from typing import Any

from ..core.creation import as_tensor, randperm
from ..core.tensor import Tensor
from ..ops.combine import stack

__all__ = ["DataLoader", "Dataset", "TensorDataset"]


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
    return stack([as_tensor(sample) for sample in samples])
