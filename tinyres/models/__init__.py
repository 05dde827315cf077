"""The networks that the demos study. Each takes images, (N, C, H, W), and returns logits."""

from .resnet18 import ResNet18
from .small import DigitConvNet, RowTransformer
from .stacks import MLP, CifarResNet, ConvStack

__all__ = ["MLP", "CifarResNet", "ConvStack", "DigitConvNet", "ResNet18", "RowTransformer"]
