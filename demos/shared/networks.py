"""From the flags of `tinyres flow` to the networks that it measures."""

import argparse
import math
from collections.abc import Callable
from functools import partial
from typing import Any

import tinyres
from tinyres import Tensor, models, nn
from tinyres.nn import init

from . import options

BLOCKS = ("plain", "residual", "post-activation", "pre-activation", "pre-norm", "post-norm")
BLOCK_FLAGS = ("block", "activation", "init", "norm", "branch_scale")
_FOR_BRANCHES = {"fixup": init.fixup_, "rezero": init.rezero_, "zero-gamma": init.zero_gamma_}


_PER_LAYER = options.INITIALIZERS | {"delta-orthogonal": init.delta_orthogonal_}
INITS = (*_PER_LAYER, *_FOR_BRANCHES, "lsuv")

Networks = dict[str, Callable[[], nn.Module]]


def four_stories(args: argparse.Namespace, x: Tensor, classes: int) -> Networks:
    """The last has the first one's weights. Scaling L branches by 1/√L bounds their sum."""
    scale = round(1 / math.sqrt(max(args.depth // 2 - 1, 1)), 3)
    build = partial(_stack, args, x, classes)
    return {
        "plain, Xavier": partial(build, "xavier"),
        "plain, Kaiming × √2": partial(build, "large"),
        "plain, Kaiming": partial(build, "kaiming"),
        f"residual × {scale:.2g}, Xavier": partial(build, "xavier", residual=True, scale=scale),
    }


def one_network(args: argparse.Namespace, x: Tensor, classes: int) -> Networks:
    """Flags that are left out take the value that the given ones call for."""
    needs_skips = args.branch_scale is not None or args.init in _FOR_BRANCHES
    block = args.block or ("residual" if needs_skips else "plain")
    if block == "plain" and needs_skips:
        raise ValueError("a plain block has no branch to scale or silence: use --block residual")
    if args.init in ("fixup", "rezero") and args.branch_scale is not None:
        raise ValueError(f"--init {args.init} sets the branch scale itself: drop --branch-scale")
    if block == "residual" and args.init == "zero-gamma":
        block = "post-activation"  # the order whose branch ends in a norm
    usual_norm = "layer" if "norm" in block else "batch" if args.init == "zero-gamma" else "none"
    settings: dict[str, Any] = {
        "activation": args.activation or "relu",
        "norm": args.norm or usual_norm,
    }
    name = f"{block}, {settings['activation']}, {args.init or 'kaiming'}, norm {settings['norm']}"
    if block != "plain":
        settings |= {"residual": True, "order": "pre-activation" if block == "residual" else block}
    if args.branch_scale is not None:
        settings["scale"] = args.branch_scale
        name += f", branch × {args.branch_scale:g}"
    return {name: partial(_stack, args, x, classes, args.init or "kaiming", **settings)}


def _stack(
    args: argparse.Namespace, x: Tensor, classes: int, initializer: str, **settings: Any
) -> nn.Module:
    is_conv = args.arch == "conv"
    inputs, pixels = (x.shape[1], x[0, 0].numel()) if is_conv else (x[0].numel(), 1)
    weights = args.width * (args.depth * args.width + inputs) * (9 if is_conv else 1)
    activations = args.depth * len(x) * args.width * pixels
    floats = 4 * weights + 7 * activations + 5000 * args.depth
    options.check_memory(floats, "lower --depth, --width or --batch")

    # The default covers the biases too, so the layers keep it rather than being filled again.
    fill = None if initializer == "default" else _PER_LAYER.get(initializer, init.kaiming_normal_)
    kind = models.ConvStack if is_conv else models.MLP
    model = kind(inputs, classes, args.depth, args.width, init=fill, **settings)
    if initializer == "lsuv":
        return init.lsuv_(model.to(x.device), x)
    return _FOR_BRANCHES[initializer](model) if initializer in _FOR_BRANCHES else model


def resnet18(args: argparse.Namespace, x: Tensor, y: Tensor) -> tuple[Networks, Tensor]:
    """A fresh ResNet-18, and the trained one if there are weights. Also x at ImageNet's size."""
    options.check_memory(3e7 * len(x) + 1e8, "lower --batch")
    weights = None if args.weights is None else tinyres.load(args.weights)
    channels, classes = 3, 1000
    if weights is not None:
        weights = weights.get("model", weights) if isinstance(weights, dict) else {}
        if not {"conv1.weight", "fc.weight"} <= weights.keys():
            raise ValueError(f"{args.weights} is not a ResNet-18: no conv1.weight or fc.weight")
        channels, classes = weights["conv1.weight"].shape[1], len(weights["fc.weight"])
    if x.shape[1] not in (1, channels) or y.max().item() >= classes:
        raise ValueError(
            f"--data does not fit a network for {channels} channels, {classes} classes"
        )

    def trained() -> nn.Module:
        model = models.ResNet18(channels, classes)
        try:
            model.load_state_dict(weights or {})
        except ValueError as error:
            raise ValueError(f"{args.weights}: {error}") from error
        return model

    networks: Networks = {} if weights is None else {"trained": trained}
    networks["freshly initialized"] = partial(models.ResNet18, channels, classes)
    return networks, nn.functional.interpolate(x, 224).expand(-1, channels, -1, -1)
