"""As much of torchvision as tutorials use: three data sets, and the transforms that go with them.

As there, a sample is a PIL image until ToTensor makes it a (C, H, W) tensor.
"""

from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

import numpy as np
from PIL.Image import fromarray

from .. import Tensor, as_tensor, float32, from_numpy, no_grad, uint8
from ..core import random
from ..data.sources import read_published
from ..nn import functional as F
from ..utils.data import Dataset

Transform = Callable[[Any], Any]
DIGITS = "zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine"


class MNIST(Dataset):
    """`data` is uint8: (N, 28, 28), or for CIFAR-10 (N, 32, 32, 3)."""

    name, folder = "mnist", "MNIST/raw"
    class_names = ",".join(f"{number} - {word}" for number, word in enumerate(DIGITS))

    def __init__(
        self,
        root: Any,
        train: bool = True,
        transform: Transform | None = None,
        target_transform: Transform | None = None,
        download: bool = False,
    ) -> None:
        images, labels = read_published(self.name, f"{root}/{self.folder}", train, download)
        self.data: Any = from_numpy(images)
        self.targets: Any = from_numpy(labels.astype(np.int64))
        if self.name == "cifar10":
            self.data, self.targets = images.transpose(0, 2, 3, 1), labels.tolist()
        self.root, self.train, self.classes = root, train, self.class_names.split(",")
        self.transform, self.target_transform = transform, target_transform

    train_data = test_data = property(lambda self: self.data)  # older names
    train_labels = test_labels = property(lambda self: self.targets)

    def __len__(self) -> int:
        return len(self.data)

    @no_grad()  # so that no one who watches has to note these ops
    def __getitem__(self, index: int) -> tuple[Any, Any]:
        image, label = fromarray(np.asarray(self.data)[index]), int(self.targets[index])
        image = self.transform(image) if self.transform else image
        return image, self.target_transform(label) if self.target_transform else label


class FashionMNIST(MNIST):
    name, folder = "fashion-mnist", "FashionMNIST/raw"
    class_names = "T-shirt/top,Trouser,Pullover,Dress,Coat,Sandal,Shirt,Sneaker,Bag,Ankle boot"


class CIFAR10(MNIST):
    name, folder = "cifar10", ""
    class_names = "airplane,automobile,bird,cat,deer,dog,frog,horse,ship,truck"


class Compose:
    def __init__(self, transforms: list[Transform]) -> None:
        self.transforms = transforms

    def __call__(self, image: Any) -> Any:
        return reduce(lambda image, transform: transform(image), self.transforms, image)


def to_tensor(image: Any) -> Tensor:
    """From (H, W, C) or (H, W). Bytes become floats from 0 to 1."""
    pixels = to_image(image)
    return to_dtype(pixels, float32, scale=True) if pixels.dtype == uint8 else pixels


def to_image(image: Any) -> Tensor:
    if isinstance(image, Tensor):
        return image
    return from_numpy(np.atleast_3d(image).transpose(2, 0, 1).copy())


def to_dtype(image: Any, dtype: Any, scale: bool = False) -> Any:
    """With `scale`, white stays white: it is 1 as a float, and 255 as a byte."""
    if not isinstance(image, Tensor):
        return image
    if scale and image.dtype == uint8 and dtype.kind == "f":
        return image.to(dtype) / 255
    if scale and image.dtype != dtype and not image.dtype.kind == dtype.kind == "f":
        raise ValueError(f"ToDtype scales from uint8 to floats, not from {image.dtype} to {dtype}")
    return image.to(dtype)


def normalize(image: Tensor, mean: Any, std: Any, inplace: bool = False) -> Tensor:
    if not image.is_floating_point():
        raise TypeError(f"Normalize needs floats, not {image.dtype}: put ToTensor before it")
    mean, std = (as_tensor(np.reshape(each, (-1, 1, 1))).to(image) for each in (mean, std))
    if {len(mean), len(std)} - {1, image.shape[-3]}:
        raise RuntimeError(
            f"Normalize has {len(mean)} means and {len(std)} deviations, for an image of shape "
            f"{image.shape}: give one of each for each channel"
        )
    return (image - mean) / std


def resize(image: Any, size: int | Sequence[int], *, antialias: bool | None = True) -> Any:
    """Bilinear. One number is the length of the shorter side. A PIL image is always smoothed."""
    sides = image.shape[-2:] if isinstance(image, Tensor) else image.size[::-1]
    height, width = (size * s // min(sides) for s in sides) if isinstance(size, int) else size
    if not isinstance(image, Tensor):
        return image.resize((width, height), resample=2)
    if not antialias:
        resized = F.interpolate(image[None].double(), (height, width), mode="bilinear")[0]
        return (resized if image.is_floating_point() else resized.round()).to(image)
    planes = [resize(fromarray(plane), (height, width)) for plane in image.cpu().numpy()]
    return from_numpy(np.stack(planes)).to(image)


def random_crop(image: Any, size: int | Sequence[int], padding: int | None = None) -> Any:
    if not isinstance(image, Tensor):
        cropped = random_crop(to_image(image), size, padding)
        return fromarray(cropped.permute(1, 2, 0).squeeze(2).numpy())
    image = F.pad(image, [padding or 0] * 4)
    height, width = (size, size) if isinstance(size, int) else size
    if height > image.shape[-2] or width > image.shape[-1]:
        raise ValueError(f"cannot crop {height}×{width} out of an image of shape {image.shape}")
    top, left = random.generator().integers(np.subtract(image.shape[-2:], (height, width)) + 1)
    return image[..., top : top + height, left : left + width]


def random_flip(image: Any, p: float = 0.5) -> Any:
    if random.generator().random() >= p:
        return image
    return image.flip(-1) if isinstance(image, Tensor) else fromarray(np.asarray(image)[:, ::-1])


def make_grid(tensor: Tensor, nrow: int = 8, padding: int = 2) -> Tensor:
    """(N, C, H, W) as one picture in colour, with `nrow` images in a row and black between them."""
    images = F.pad(tensor.expand(-1, 3, -1, -1), (padding, 0, padding, 0))
    columns = min(nrow, len(images))
    images = F.pad(images, (0, 0) * 3 + (0, -len(images) % columns))
    rows = images.unflatten(0, (-1, columns)).permute(2, 0, 3, 1, 4)  # (C, rows, H, columns, W)
    return F.pad(rows.flatten(3).flatten(1, 2), (0, padding, 0, padding))


def _transform(function: Callable[..., Any]) -> Callable[..., Transform]:
    """torchvision's way: first the settings, and later the image."""
    return lambda *args, **options: lambda image: function(image, *args, **options)


DATASETS = {"MNIST": MNIST, "FashionMNIST": FashionMNIST, "CIFAR10": CIFAR10}
TRANSFORMS = {
    "Compose": Compose,
    "Lambda": lambda lambd: lambd,
    "ToTensor": _transform(to_tensor),
    "Normalize": _transform(normalize),
    "Resize": _transform(resize),
    "RandomCrop": _transform(random_crop),
    "RandomHorizontalFlip": _transform(random_flip),
}
V2 = {"ToImage": _transform(to_image), "ToDtype": _transform(to_dtype)}
