"""The initializers' public names. Read them in initializers.py and model_initializers.py."""

# ruff: noqa: F403, F405 (its imports are the public names)
from .extra.init import taking_a_generator
from .initializers import *
from .model_initializers import deepnorm_, fixup_, gpt2_, lsuv_, rezero_, zero_gamma_  # noqa: F401

# An initializer's name ends in _, as that of anything that works in place.
__all__ = [name for name in dir() if name.endswith("_") and not name.startswith("_")]
__all__ += ["calculate_gain", "fans"]

normal_, uniform_ = taking_a_generator(normal_), taking_a_generator(uniform_)
trunc_normal_, orthogonal_ = taking_a_generator(trunc_normal_), taking_a_generator(orthogonal_)
xavier_normal_, xavier_uniform_ = map(taking_a_generator, (xavier_normal_, xavier_uniform_))
kaiming_normal_, kaiming_uniform_ = map(taking_a_generator, (kaiming_normal_, kaiming_uniform_))
sparse_ = taking_a_generator(sparse_)
