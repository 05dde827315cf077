"""Signs that the training and test parts were prepared differently.

Such a set trains well and tests badly, which is easily mistaken for overfitting.
"""

from collections.abc import Iterator

import numpy as np

from .examples import Examples


def mismatches(train: Examples, test: Examples) -> Iterator[str]:
    labels = np.concatenate([train.labels, test.labels])  # of one dtype, if only one part has text
    known, asked = map(np.unique, np.split(labels, [len(train.labels)]))
    if len(unseen := np.setdiff1d(asked, known)):
        yield (
            f"the training labels are {listed(known)} but the test labels are {listed(asked)}: "
            f"no training image has the label {listed(unseen)}"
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


def listed(labels: np.ndarray) -> str:
    """Sorted, distinct labels: 1..10, or the first few."""
    names = labels.tolist() if labels.dtype.kind == "U" else [int(label) for label in labels]
    if labels.dtype.kind != "U" and names[-1] - names[0] + 1 == len(names) > 2:
        return f"{names[0]}..{names[-1]}"
    return ", ".join(map(repr, names[:5])) + f" and {len(names) - 5} more" * (len(names) > 5)
