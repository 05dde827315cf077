"""ResNet-18 for ImageNet, under the names that published weights use."""

from .. import nn
from ..core import Tensor


class _BasicBlock(nn.Module):
    """The post-activation block, written out."""

    def __init__(self, in_channels: int, channels: int, stride: int = 1) -> None:
        super().__init__()
        self.conv1 = nn.Conv2d(in_channels, channels, 3, stride, padding=1, bias=False)
        self.bn1 = nn.BatchNorm2d(channels)
        self.relu = nn.ReLU()
        self.conv2 = nn.Conv2d(channels, channels, 3, padding=1, bias=False)
        self.bn2 = nn.BatchNorm2d(channels)
        self.downsample: nn.Module = nn.Identity()
        if stride != 1:
            projection = nn.Conv2d(in_channels, channels, 1, stride, bias=False)
            self.downsample = nn.Sequential(projection, nn.BatchNorm2d(channels))

    def forward(self, x: Tensor) -> Tensor:
        skip = self.downsample(x)
        branch = self.bn2(self.conv2(self.relu(self.bn1(self.conv1(x)))))
        return (skip + branch).relu()


class ResNet18(nn.Sequential):
    """A stem that quarters the image, four stages of two blocks, and a classifier.

    >>> sum(p.numel() for p in ResNet18().parameters())
    11689512
    """

    def __init__(self, in_channels: int = 3, classes: int = 1000) -> None:
        super().__init__(
            {
                "conv1": nn.Conv2d(in_channels, 64, 7, stride=2, padding=3, bias=False),
                "bn1": nn.BatchNorm2d(64),
                "relu": nn.ReLU(),
                "maxpool": nn.MaxPool2d(3, stride=2, padding=1),
                "layer1": nn.Sequential(_BasicBlock(64, 64), _BasicBlock(64, 64)),
                "layer2": nn.Sequential(_BasicBlock(64, 128, 2), _BasicBlock(128, 128)),
                "layer3": nn.Sequential(_BasicBlock(128, 256, 2), _BasicBlock(256, 256)),
                "layer4": nn.Sequential(_BasicBlock(256, 512, 2), _BasicBlock(512, 512)),
                "avgpool": nn.AdaptiveAvgPool2d(1),
                "flatten": nn.Flatten(),
                "fc": nn.Linear(512, classes),
            }
        )
        for module in self.modules():
            if isinstance(module, nn.Conv2d):
                nn.init.kaiming_normal_(module.weight, mode="fan_out")
