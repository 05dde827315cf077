"""A data set ready for training: classes numbered from 0, and inputs of mean 0 and variance 1."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from .examples import Examples

ALL_BUT_CHANNEL = (0, 2, 3)


@dataclass(frozen=True, eq=False)
class Dataset:
    """Images are float32 (N, C, H, W), and labels are int64 (N,) in 0..classes-1.

    `mean` and `std` are float32 (C,) and describe the training images as they were stored.
    """

    name: str
    x_train: np.ndarray = field(repr=False)
    y_train: np.ndarray = field(repr=False)
    x_test: np.ndarray = field(repr=False)
    y_test: np.ndarray = field(repr=False)
    classes: int
    mean: np.ndarray
    std: np.ndarray


def make_dataset(name: str, train: Examples, test: Examples, standardize: bool) -> Dataset:
    """Standardizes the images in place: CIFAR-10 in float32 is 740 MB, too much to copy lightly."""
    train_shape, test_shape = train.images.shape[1:], test.images.shape[1:]
    if train_shape != test_shape:
        raise ValueError(f"the training images are {train_shape}, but the test images {test_shape}")
    y_train, y_test, classes = number_classes(train.labels, test.labels)

    # From the training part alone, so that nothing about the test part leaks into the model.
    mean, std = channel_statistics(train.images)
    if standardize:
        for images in (train.images, test.images):
            with np.errstate(over="ignore"):  # reported just below
                images -= mean[:, None, None]
                images /= std[:, None, None]
            if not np.isfinite(images).all():
                raise ValueError("the images hold values too far apart to standardize in float32")
    return Dataset(name, train.images, y_train, test.images, y_test, classes, mean, std)


def number_classes(train: np.ndarray, test: np.ndarray) -> tuple[np.ndarray, np.ndarray, int]:
    """Replace each label by its rank among all distinct labels, and count those."""
    distinct, ranks = np.unique(np.concatenate([train, test]), return_inverse=True)
    y_train, y_test = np.split(ranks.astype(np.int64), [len(train)])
    if len(distinct) < 2:
        raise ValueError(f"every label is {distinct[0]}; a classifier needs two classes or more")
    refuse_two_spellings(distinct.tolist() if distinct.dtype.kind == "U" else [])
    if not np.isin(y_test, y_train).any():
        raise ValueError("no test label occurs among the training labels; labels must name classes")
    return y_train, y_test, len(distinct)


def refuse_two_spellings(labels: list[str]) -> None:
    """Cat and cat, or 3 and 3.0, may be one class or two. A and a are two letters."""
    seen: dict[object, str] = {}
    for label in labels:
        whole = re.fullmatch(r"([-+]?\d+)([.,]0*)?", label)
        meaning = int(whole[1]) if whole else label.casefold() if len(label) > 1 else label
        if (first := seen.setdefault(meaning, label)) != label:
            raise ValueError(f"the labels {first!r} and {label!r} may be one class: rename one")


def channel_statistics(images: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each channel's mean and standard deviation, summed in float64 since there are millions."""
    mean = images.mean(ALL_BUT_CHANNEL, dtype=np.float64)
    # A slice at a time, or the float64 deviations would take twice the memory of the images.
    deviations = (part - mean[:, None, None] for part in np.array_split(images, 100))
    squares = sum(np.square(deviation).sum(ALL_BUT_CHANNEL) for deviation in deviations)
    std = np.sqrt(squares / images[:, 0].size).astype(np.float32)
    std[std == 0] = 1  # a constant channel has no spread to divide by
    return mean.astype(np.float32), std


def mismatches(train: Examples, test: Examples) -> Iterator[str]:
    """Signs that the training and test parts were prepared differently.

    Such a set trains well and tests badly, which is easily mistaken for overfitting.
    """
    labels = np.concatenate([train.labels, test.labels])  # of one dtype, if only one part has text
    known, asked = (np.unique(part).tolist() for part in np.split(labels, [len(train.labels)]))
    if unseen := sorted(set(asked) - set(known)):
        yield (
            f"the training labels are {known[0]!r}..{known[-1]!r} but the test labels are "
            f"{asked[0]!r}..{asked[-1]!r}: no training image has the label {unseen[0]!r}"
        )
    if differ_in_scale(train.images, test.images):
        yield (
            f"the training pixels span {span(train.images)} but the test pixels span "
            f"{span(test.images)}: put both on one scale"
        )


def differ_in_scale(train: np.ndarray, test: np.ndarray) -> bool:
    """Whether the images' darkest pixels, or their brightest, lie clearly apart in the two parts.

    Each part's outer tenths are left out, so that a blank image or an outlier decides nothing.
    """
    margin = min(float(part.max()) - float(part.min()) for part in (train, test)) / 4
    extremes = (np.array([x.min((1, 2, 3)), x.max((1, 2, 3))], float) for x in (train, test))
    lows, highs = np.stack([np.quantile(x, [0.1, 0.9], axis=1) for x in extremes], 1)
    return bool((lows.max(0) - highs.min(0) > margin).any())  # each is (part, darkest or brightest)


def span(images: np.ndarray) -> str:
    return f"{images.min():.3g}..{images.max():.3g}"
