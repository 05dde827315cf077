"""The initializers' public names. Read them in initializers.py and model_initializers.py."""

# ruff: noqa: F403, F405 (its imports are the public names)
from .initializers import *
from .model_initializers import deepnorm_, fixup_, gpt2_, lsuv_, rezero_, zero_gamma_  # noqa: F401

# An initializer's name ends in _, as that of anything that works in place.
__all__ = [name for name in dir() if name.endswith("_") and not name.startswith("_")]
__all__ += ["calculate_gain", "fans"]
