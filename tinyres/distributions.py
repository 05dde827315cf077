"""The three distributions that a VAE or a policy gradient draws from."""

import math
from operator import attrgetter
from typing import Any

from .core import Shape, Tensor, as_tensor, multinomial, rand, randn, zeros_like
from .ops.elementwise_losses import binary_cross_entropy_with_logits

__all__ = ["Bernoulli", "Categorical", "Normal", "kl_divergence"]

_HINT = "pass a network's raw outputs as logits="


class _Distribution:
    """As in PyTorch, settings and values are checked, unless validate_args is False."""

    _validate_args: bool | None = None

    def _require(self, holds: Tensor, rule: str) -> None:
        if self._validate_args is not False and not holds.all():
            raise ValueError(f"{type(self).__name__} needs {rule}")


class Normal(_Distribution):
    mean, stddev = property(attrgetter("loc")), property(attrgetter("scale"))

    def __init__(self, loc: Any, scale: Any, validate_args: bool | None = None) -> None:
        self._validate_args = validate_args
        loc, scale = (x if isinstance(x, Tensor) else float(x) for x in (loc, scale))
        like = as_tensor(loc * scale)  # in the shape and dtype that they share
        self.loc = as_tensor(loc, like.dtype, like.device).expand(like.shape)
        self.scale = as_tensor(scale, like.dtype, like.device).expand(like.shape)
        self._require((self.scale > 0) & ~self.loc.isnan(), "a scale above 0, and no NaN")

    def rsample(self, sample_shape: Shape = ()) -> Tensor:
        """A draw that gradients pass through: the noise is scaled and shifted afterwards."""
        shape = (*sample_shape, *self.loc.shape)
        return self.loc + self.scale * randn(shape, dtype=self.loc.dtype, device=self.loc.device)

    def sample(self, sample_shape: Shape = ()) -> Tensor:
        return self.rsample(sample_shape).detach()

    def log_prob(self, value: Tensor) -> Tensor:
        self._require(~as_tensor(value).isnan(), "a value that is not NaN")
        z = (value - self.loc) / self.scale
        return -z * z / 2 - self.scale.log() - math.log(2 * math.pi) / 2

    def entropy(self) -> Tensor:
        return self.scale.log() + math.log(2 * math.pi * math.e) / 2


def kl_divergence(p: Normal, q: Normal) -> Tensor:
    if not (isinstance(p, Normal) and isinstance(q, Normal)):
        raise TypeError("kl_divergence takes two Normals: for the others, use nn.functional.kl_div")
    ratio, distance = p.scale / q.scale, (p.loc - q.loc) / q.scale
    return (ratio * ratio + distance * distance - 1) / 2 - ratio.log()


class _Discrete(_Distribution):
    """It is given either its probabilities or their logits. `_set` works out the other."""

    def __init__(
        self: Any, probs: Any = None, logits: Any = None, validate_args: bool | None = None
    ) -> None:
        if (probs is None) == (logits is None):
            raise ValueError("give either probs or logits")
        self._validate_args = validate_args
        self._set(probs, logits)


class Categorical(_Discrete):
    """One of the classes along the last axis."""

    def _set(self, probs: Any, logits: Any) -> None:
        if logits is None:
            total = probs.sum(-1, keepdim=True)
            self._require((probs >= 0) & (total > 0), f"probs of 0 or more, not all 0: {_HINT}")
            self.probs = probs / total
            self.logits = _off_the_ends(self.probs).log()
        else:
            self.probs, self.logits = logits.softmax(-1), logits.log_softmax(-1)
        self._require(~self.logits.isnan(), "probs or logits that give no NaN")

    def sample(self, sample_shape: Shape = ()) -> Tensor:
        *batch, classes = self.probs.shape
        draws = multinomial(self.probs.reshape(-1, classes), math.prod(sample_shape), True)
        return draws.T.reshape((*sample_shape, *batch))

    def log_prob(self, value: Tensor) -> Tensor:
        classes = self.probs.shape[-1]
        self._require(value == value.long().clamp(0, classes - 1), f"a class below {classes}")
        logits = self.logits + zeros_like(value.unsqueeze(-1), dtype=self.logits.dtype)
        return logits.gather(-1, value.long().expand(logits.shape[:-1]).unsqueeze(-1)).squeeze(-1)

    def entropy(self) -> Tensor:
        return -(self.probs * self.logits.masked_fill(self.probs == 0, 0)).sum(-1)


class Bernoulli(_Discrete):
    """1 with that probability, and otherwise 0."""

    def _set(self, probs: Any, logits: Any) -> None:
        self.probs = as_tensor(probs) if logits is None else as_tensor(logits).sigmoid()
        self._require(self.probs == self.probs.clamp(0, 1), f"probs from 0 to 1, no NaN: {_HINT}")
        chance = _off_the_ends(self.probs)
        self.logits = (chance / (1 - chance)).log() if logits is None else as_tensor(logits)

    def sample(self, sample_shape: Shape = ()) -> Tensor:
        draws = rand((*sample_shape, *self.probs.shape), device=self.probs.device)
        return (draws < self.probs).to(self.probs.dtype)

    def log_prob(self, value: Tensor) -> Tensor:
        self._require((value == 0) | (value == 1), "values of 0 or 1, or validate_args=False")
        logits, value = self.logits + zeros_like(value), value + zeros_like(self.logits)
        return -binary_cross_entropy_with_logits(logits, value, reduction="none")

    def entropy(self) -> Tensor:
        return binary_cross_entropy_with_logits(self.logits, self.probs, reduction="none")


def _off_the_ends(probs: Tensor) -> Tensor:
    """One rounding step away from 0 and 1, so that logarithms are finite."""
    eps = float(probs.xp.finfo(probs.dtype).eps)
    return probs.clamp(eps, 1 - eps)
