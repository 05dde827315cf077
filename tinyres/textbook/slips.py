"""Error messages for the usual slips. Nothing here is part of the subject, so you can skip it.

Python and NumPy accept almost anything. Without these checks, each of the slips would give a wrong
number and no warning.
"""

from typing import Any, NoReturn


def check_shape(name: str, x: Any, *shape: int | str) -> None:
    """x must be a Tensor of this shape. A word, such as "N", stands for any length."""
    if not hasattr(x, "edges"):
        raise TypeError(f"{name} must be a Tensor, not a {type(x).__name__}")
    has, wanted = x.array.shape, str(shape).replace("'", "")
    fits = all(isinstance(a, str) or a == b for a, b in zip(shape, has, strict=False))
    if len(has) != len(shape) or not fits:
        raise ValueError(f"{name} must have the shape {wanted}, not {has}")


def check_unchanged(tensors: list) -> None:
    """Rules read their op's inputs, so those must still be what they were in the forward pass."""
    if any(x.array.tobytes() != then for y in tensors for x, then in y.leaves_then):
        raise RuntimeError("a weight or an input has changed since the forward pass: run it again")


def refuse(*arguments: Any, **options: Any) -> NoReturn:
    raise TypeError("a Tensor is not an array: to read, compare or change x, use x.array")


class NotAnArray:
    """What a Tensor refuses: np.argmax(x) would give 0, and `x.data = …` would change nothing."""

    def __eq__(self, other: object) -> bool:
        """Lists find a Tensor with ==. But `guesses == labels` would be one False."""
        return self is other if isinstance(other, NotAnArray | None) else refuse()

    __hash__ = object.__hash__
    __array__ = refuse
    data = property(refuse, refuse)
