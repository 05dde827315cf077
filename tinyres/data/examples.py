"""From arrays as people store them to one form: (N, C, H, W) images, each with one label."""

import unicodedata
from typing import NamedTuple

import numpy as np

REAL_KINDS = "biuf"  # NumPy's dtype kinds for bool, signed, unsigned and float
TEXT_KINDS = "SU"  # bytes and strings
MAX_COLOURS = 4  # red, green, blue and alpha
HOLD_OUT_EVERY = 5


class Examples(NamedTuple):
    images: np.ndarray
    labels: np.ndarray


def as_images(x: np.ndarray) -> np.ndarray:
    """A finite float32 (N, C, H, W) copy of flat features, grey images or images with channels."""
    if x.dtype.kind not in REAL_KINDS:
        raise ValueError(f"the images must be real numbers, not {x.dtype}")
    if x.size == 0 or not 2 <= x.ndim <= 4:
        raise ValueError(
            f"the images have shape {x.shape}; expected a non-empty "
            "(N, features), (N, H, W), (N, C, H, W) or (N, H, W, C)"
        )
    if x.ndim < 4:  # one channel, and for flat features one row
        x = x.reshape(len(x), 1, -1, x.shape[-1])
    elif has_channels_last(x.shape):
        x = x.transpose(0, 3, 1, 2)

    with np.errstate(all="ignore"):  # what overflows becomes inf, and is reported next
        images = x.astype(np.float32, order="C")
    if not np.isfinite(images).all():
        raise ValueError("the images hold NaN, infinity or values too large for float32")
    return images


def has_channels_last(shape: tuple[int, ...]) -> bool:
    """Two clues find the channel axis: it alone is short, or the other two axes form a square."""
    _, first, middle, last = shape
    if first == middle == 1:  # flat features, as `as_images` lays them out
        return False
    could_be_first = first <= MAX_COLOURS < last or first != middle == last > 1
    could_be_last = last <= MAX_COLOURS < first or last != middle == first > 1
    if could_be_first == could_be_last:
        raise ValueError(
            f"cannot tell whether images of shape {shape} have their channels first or last; "
            "pad them to a square wider than the number of channels, or flatten them"
        )
    return could_be_last


def as_labels(y: np.ndarray, count: int) -> np.ndarray:
    """`count` whole numbers or strings, from a vector, a column or one-hot rows."""
    if y.dtype.kind not in REAL_KINDS + TEXT_KINDS:
        raise ValueError(f"the labels must be whole numbers or strings, not {y.dtype}")
    if y.ndim not in (1, 2) or len(y) != count:
        raise ValueError(f"there are {count} images, but the labels have shape {y.shape}")
    if y.dtype.kind == "f" and not (np.isfinite(y).all() and (y == np.floor(y)).all()):
        raise ValueError("the labels hold fractions, NaN or infinity; each must name a class")
    if y.size == count:
        return np.vectorize(tidy)(y.ravel()) if y.dtype.kind in TEXT_KINDS else y.ravel()
    if y.dtype.kind in TEXT_KINDS or not (np.isin(y, (0, 1)).all() and (y.sum(1) == 1).all()):
        raise ValueError(f"the labels have shape {y.shape}, but their rows are not one-hot")
    return y.argmax(axis=1)


def tidy(label: str | bytes) -> str:
    """Labels that look the same are: stray spaces, invisible marks and the form of an é aside."""
    text = label if isinstance(label, str) else label.decode("utf-8", "backslashreplace")
    visible = "".join(sign for sign in text if unicodedata.category(sign) != "Cf")
    if (text := " ".join(unicodedata.normalize("NFC", visible).split())) in ("", "nan"):
        raise ValueError(f"the label {text!r} names no class; leave out those images, or name it")
    return text


def split(examples: Examples) -> tuple[Examples, Examples]:
    """Training and test parts, the same on every call, with a fifth of each class held out.

    Files are often sorted by class. So shuffle, line the rows up by class and take every fifth.
    """
    images, labels = examples
    if len(labels) < HOLD_OUT_EVERY:
        raise ValueError(f"{len(labels)} examples are too few to hold out one in {HOLD_OUT_EVERY}")
    # Unlike default_rng, RandomState gives the same numbers in every version of NumPy.
    shuffled = np.random.RandomState(0).permutation(len(labels))
    by_class = shuffled[np.argsort(labels[shuffled], kind="stable")]
    held_out = np.isin(shuffled, by_class[HOLD_OUT_EVERY - 1 :: HOLD_OUT_EVERY])
    train, test = shuffled[~held_out], shuffled[held_out]
    return Examples(images[train], labels[train]), Examples(images[test], labels[test])
