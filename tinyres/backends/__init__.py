"""PyTorch's switches for speed, which a program may set. There is nothing behind them."""

from types import SimpleNamespace

from . import cudnn

__all__ = ["cuda", "cudnn", "mps"]

cuda = SimpleNamespace(matmul=SimpleNamespace(allow_tf32=False))
mps = SimpleNamespace(is_available=lambda: False, is_built=lambda: False)
