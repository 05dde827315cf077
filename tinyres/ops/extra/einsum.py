"""einsum, composed of permute, sum and matmul.

Name each axis with a letter. Two operands are multiplied as one batch of matrices: letters that
both have and that are still needed are the batch, and those that no one needs any more are summed.
"""

import math
import re
from typing import Any

from ...core import Tensor, axes

_DOTS = [chr(0x3B1 + axis) for axis in range(24)]  # Greek letters, for the axes under a "..."


def einsum(equation: str, *operands: Any) -> Tensor:
    """
    >>> einsum("ij,j->i", Tensor([[1, 2], [3, 4]]), Tensor([1, 1]))
    tensor([3., 7.])
    """
    tensors: list[Tensor] = list(axes.unpack(operands))  # type: ignore[arg-type]
    names, wanted = _parse(equation, tensors)
    (x, letters), *others = zip(tensors, names, strict=True)
    for done, (y, its_letters) in enumerate(others, 2):
        needed = wanted + "".join(names[done:])
        x, letters = _multiply(x, letters, y, its_letters, needed)
    return _arranged(*_summed(x, letters, wanted), wanted)


def _parse(equation: str, tensors: list[Tensor]) -> tuple[list[str], str]:
    """One letter for each axis of each operand, and of the result."""
    left, arrow, wanted = equation.replace(" ", "").partition("->")
    terms = left.split(",")
    if not all(re.fullmatch(r"[a-zA-Z]*(\.\.\.)?[a-zA-Z]*", term) for term in (*terms, wanted)):
        raise ValueError(f"einsum cannot read {equation!r}: write it like 'bij,bjk->bik'")
    if len(terms) != len(tensors):
        raise ValueError(f"{equation!r} names {len(terms)} operands, and got {len(tensors)}")
    names = []
    for term, x in zip(terms, tensors, strict=True):
        spare = max(x.ndim - len(term) + 3, 0)
        names.append(term.replace("...", "".join(reversed(_DOTS[:spare]))))
        if len(names[-1]) != x.ndim:
            raise ValueError(f"{term!r} does not name each axis of shape {x.shape}")
        if len(set(names[-1])) != x.ndim:
            raise ValueError(f"{term!r} has a letter twice: take .diagonal() first")
    used = "".join(names)
    if not arrow:
        wanted = "..." + "".join(sorted(c for c in used if c.isascii() and used.count(c) == 1))
    wanted = wanted.replace("...", "".join(c for c in reversed(_DOTS) if c in used))
    if len(set(wanted)) != len(wanted) or not set(wanted) <= set(used):
        raise ValueError(f"each letter of the result of {equation!r} must be an operand's, once")
    return names, wanted


def _summed(x: Tensor, letters: str, needed: str) -> tuple[Tensor, str]:
    over = [axis for axis, letter in enumerate(letters) if letter not in needed]
    return x.sum(over) if over else x, "".join(c for c in letters if c in needed)


def _arranged(x: Tensor, letters: str, order: str) -> Tensor:
    return x.permute([letters.index(letter) for letter in order])


def _multiply(a: Tensor, left: str, b: Tensor, right: str, needed: str) -> tuple[Tensor, str]:
    (a, left), (b, right) = _summed(a, left, needed + right), _summed(b, right, needed + left)
    size: dict[str, int] = {}
    for letter, length in zip(left + right, a.shape + b.shape, strict=True):
        if size.setdefault(letter, length) == 1:
            size[letter] = length
        elif length not in (1, size[letter]):
            raise ValueError(f"the axes named {letter} have sizes {size[letter]} and {length}")
    batch = "".join(c for c in left if c in right and c in needed)
    inner = "".join(c for c in left if c in right and c not in needed)
    rows = "".join(c for c in left if c not in right)
    columns = "".join(c for c in right if c not in left)

    def matrices(x: Tensor, letters: str, *groups: str) -> Tensor:
        x = _arranged(x.expand([size[c] for c in letters]), letters, "".join(groups))
        return x.reshape([math.prod(size[c] for c in group) for group in groups])

    a, b = matrices(a, left, batch, rows, inner), matrices(b, right, batch, inner, columns)
    letters = batch + rows + columns
    return (a @ b if inner else a * b).reshape([size[c] for c in letters]), letters
