"""The orders in which a DataLoader can visit its samples."""

from collections.abc import Iterator, Sequence, Sized
from types import GenericAlias
from typing import Any

from ..core.creation import as_tensor, multinomial, randint, randperm
from ..core.dtypes import float64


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
        self.weights = as_tensor(weights, dtype=float64)
        self.num_samples, self.replacement, self.generator = num_samples, replacement, generator

    def __iter__(self) -> Iterator[int]:
        settings = self.weights, self.num_samples, self.replacement
        return iter(multinomial(*settings, generator=self.generator).tolist())
