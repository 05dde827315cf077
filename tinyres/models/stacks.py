"""Networks of any depth: a stem, a stack of blocks, and a classifier.

`depth` counts the weight layers from input to output, but not projections on shortcuts. All three
take nn.LinearBlock's options, so `residual=False` gives the plain twin with the same weights.
"""

from typing import Any

from .. import nn
from ..core import check_choice, check_range
from ..nn.blocks import ORDERS, LayerMaker, initialized

Options = dict[str, Any]


class _Stack(nn.Sequential):
    _images = True

    def __init__(
        self, in_width: int, classes: int, width: int, blocks: list[Options], options: Options
    ) -> None:
        """Each of `blocks` holds the arguments in which that block differs from the rest."""
        options = {"activation": "relu", "init": nn.init.kaiming_normal_, **options}
        images, order = self._images, options["order"]
        check_choice("order", order, ORDERS)
        if "layers" in options:
            raise TypeError("these blocks have two layers each: set the network's size with depth")
        make = LayerMaker(images, options["activation"], options["norm"], options["init"])

        stem = nn.Sequential() if images else nn.Sequential(nn.Flatten())
        stem.append(make.weights(in_width, width))
        body, head, last_width = nn.Sequential(), nn.Sequential(), width
        for own in blocks:
            body.append((nn.ConvBlock if images else nn.LinearBlock)(last_width, **options | own))
            last_width = own.get("out_channels", last_width)

        # The stem ends as each block does. What blocks begin with is left for the head to do.
        part, its_width = (stem, width) if order.startswith("post") else (head, last_width)
        part.extend(make.norm(its_width))
        if order.endswith("activation"):
            part.append(make.activation())

        if images:
            head.extend([nn.AdaptiveAvgPool2d(1), nn.Flatten()])
        head.append(initialized(nn.Linear(last_width, classes), make.init))
        super().__init__({"stem": stem, "blocks": body, "head": head})


def _equal_blocks(depth: int) -> list[Options]:
    """Two layers a block, and one in the last if the depth is odd."""
    check_range("depth, which counts the stem and the classifier,", depth, 2)
    pairs, odd = divmod(depth - 2, 2)
    return [{"layers": 2}] * pairs + [{"layers": 1}] * odd


def _plain(options: Options) -> Options:
    """Without skips, the post-activation order is the ordinary stack of W, N and f."""
    order = "pre-activation" if options.get("residual") else "post-activation"
    return {"residual": False, "norm": "none", "order": order} | options


class MLP(_Stack):
    """Linear layers of one width. Plain and without norms, unless the options say otherwise.

    >>> deep = MLP(64, 10, depth=50, width=32, residual=True, norm="batch")
    >>> len(deep.blocks)
    24
    """

    _images = False

    def __init__(
        self, in_features: int, classes: int, depth: int = 50, width: int = 256, **options: Any
    ) -> None:
        super().__init__(in_features, classes, width, _equal_blocks(depth), _plain(options))


class ConvStack(_Stack):
    """MLP's twin with 3×3 convolutions, and global average pooling before the classifier."""

    def __init__(
        self, in_channels: int, classes: int, depth: int = 50, width: int = 16, **options: Any
    ) -> None:
        super().__init__(in_channels, classes, width, _equal_blocks(depth), _plain(options))


class CifarResNet(_Stack):
    """He et al.'s networks of 6n + 2 layers: three stages, each half the size and twice as wide.

    By default residual, post-activation, with BatchNorm. `shortcut` applies where a stage begins;
    the other shortcuts are identities.

    >>> sum(p.numel() for p in CifarResNet(3, 10, depth=20).parameters())
    269722
    """

    def __init__(
        self,
        in_channels: int = 3,
        classes: int = 10,
        depth: int = 20,
        width: int = 16,
        *,
        shortcut: str = "zero-pad",
        **options: Any,
    ) -> None:
        per_stage, rest = divmod(depth - 2, 6)
        if per_stage < 1 or rest:
            raise ValueError(f"depth must be 6n + 2, such as 8, 20, 56 or 110, not {depth}")
        blocks: list[Options] = [{}] * per_stage
        for channels in (2 * width, 4 * width):
            blocks.append({"out_channels": channels, "stride": 2, "shortcut": shortcut})
            blocks += [{}] * (per_stage - 1)
        options = {"order": "post-activation", "norm": "batch"} | options
        super().__init__(in_channels, classes, width, blocks, options)
