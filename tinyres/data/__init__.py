"""Labelled images as plain NumPy arrays: four well-known sets, or files of your own."""

from .dataset import Dataset
from .formats import read_cifar, read_idx, read_source
from .sources import NAMES, load

__all__ = ["NAMES", "Dataset", "load", "read_cifar", "read_idx", "read_source"]
