"""Tensor and Node, as names for annotations.

Tensor lists the ops and the ops take Tensors, so they cannot import the class. A type checker can.
"""

from typing import TYPE_CHECKING, TypeVar

if TYPE_CHECKING:
    from .graph import Node
    from .tensor import Tensor
else:
    Node, Tensor = TypeVar("Node"), TypeVar("Tensor")
