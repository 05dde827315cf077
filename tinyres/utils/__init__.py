"""Batching, where PyTorch programs look for it."""

from . import checkpoint, data

__all__ = ["checkpoint", "data"]
