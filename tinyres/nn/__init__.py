"""Layers, blocks and initializers, under PyTorch's names."""

from typing import TYPE_CHECKING

from ..missing import refuse_with_advice
from . import functional, init, utils
from .attention import MultiheadAttention
from .blocks import ConvBlock, LinearBlock
from .containers import ModuleDict, ModuleList, Sequential
from .layers import Conv2d, Embedding, Linear
from .module import Module, Parameter
from .norms import BatchNorm1d, BatchNorm2d, GroupNorm, LayerNorm
from .residual import Plain, Residual, ZeroPadShortcut
from .stateless import (
    GELU,
    AdaptiveAvgPool2d,
    AvgPool2d,
    BCEWithLogitsLoss,
    CrossEntropyLoss,
    Dropout,
    Flatten,
    Identity,
    LeakyReLU,
    LogSoftmax,
    MaxPool2d,
    MSELoss,
    NLLLoss,
    ReLU,
    Sigmoid,
    Softmax,
    Tanh,
)
from .transformer import TransformerEncoder, TransformerEncoderLayer

__all__ = [
    "GELU",
    "AdaptiveAvgPool2d",
    "AvgPool2d",
    "BCEWithLogitsLoss",
    "BatchNorm1d",
    "BatchNorm2d",
    "Conv2d",
    "ConvBlock",
    "CrossEntropyLoss",
    "Dropout",
    "Embedding",
    "Flatten",
    "GroupNorm",
    "Identity",
    "LayerNorm",
    "LeakyReLU",
    "Linear",
    "LinearBlock",
    "LogSoftmax",
    "MSELoss",
    "MaxPool2d",
    "Module",
    "ModuleDict",
    "ModuleList",
    "MultiheadAttention",
    "NLLLoss",
    "Parameter",
    "Plain",
    "ReLU",
    "Residual",
    "Sequential",
    "Sigmoid",
    "Softmax",
    "Tanh",
    "TransformerEncoder",
    "TransformerEncoderLayer",
    "ZeroPadShortcut",
    "functional",
    "init",
    "utils",
]

if not TYPE_CHECKING:
    __getattr__ = refuse_with_advice(__name__)
