"""Layers, blocks and initializers, under PyTorch's names."""

# ruff: noqa: F401, I001 (its imports are the public names, grouped by kind)
from ..missing import refuse_with_advice
from . import functional, init, utils
from .attention import MultiheadAttention
from .blocks import ConvBlock, LinearBlock
from .containers import ModuleList, Sequential
from .layers import Conv2d, Embedding, Linear
from .losses import BCELoss, BCEWithLogitsLoss, CrossEntropyLoss, MSELoss, NLLLoss
from .module import Module
from .norms import BatchNorm1d, BatchNorm2d, GroupNorm, LayerNorm
from .parameter import Parameter
from .residual import Plain, Residual, ZeroPadShortcut
from .stateless import ELU, GELU, LeakyReLU, ReLU, Sigmoid, SiLU, Softplus, Tanh
from .stateless import AdaptiveAvgPool2d, AvgPool2d, MaxPool2d
from .stateless import Dropout, Flatten, Identity, LogSoftmax, Softmax
from .transformer import TransformerEncoder, TransformerEncoderLayer

# PyTorch's rarer layers
from .extra.containers import DataParallel, ModuleDict, ParameterDict, ParameterList
from .extra.recurrent import GRU, LSTM, RNN, GRUCell, LSTMCell, RNNBase, RNNCell, RNNCellBase
from .extra.stateless import CELU, GLU, SELU, Hardsigmoid, Hardswish, Hardtanh, LogSigmoid, Mish
from .extra.stateless import Dropout1d, Dropout2d, LocalResponseNorm, ReLU6, Softsign
from .extra.stateless import AdaptiveAvgPool1d, AdaptiveMaxPool1d, AdaptiveMaxPool2d, AvgPool1d
from .extra.stateless import Fold, MaxPool1d, MaxUnpool2d, PixelShuffle, PixelUnshuffle, Unfold
from .extra.stateless import Unflatten, Upsample, UpsamplingBilinear2d, UpsamplingNearest2d
from .extra.stateless import CircularPad1d, CircularPad2d, ConstantPad1d, ConstantPad2d
from .extra.stateless import ReflectionPad1d, ReflectionPad2d, ReplicationPad1d, ReplicationPad2d
from .extra.stateless import ZeroPad1d, ZeroPad2d
from .extra.stateless import HuberLoss, KLDivLoss, L1Loss, SmoothL1Loss
from .extra.stateless import CosineSimilarity, PairwiseDistance
from .extra.transformer import Transformer, TransformerDecoder, TransformerDecoderLayer
from .extra.weighted import Conv1d, ConvTranspose1d, ConvTranspose2d
from .extra.weighted import InstanceNorm1d, InstanceNorm2d, PReLU, RMSNorm

__all__ = [name for name, value in list(globals().items()) if isinstance(value, type)]
__all__ += ["functional", "init", "utils"]

refuse_with_advice(globals())
