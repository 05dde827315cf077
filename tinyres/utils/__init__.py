"""Batching, where PyTorch programs look for it."""

from . import data

__all__ = ["data"]
