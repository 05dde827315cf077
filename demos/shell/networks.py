"""One description of a network, which every demo shares, and the model that it stands for.

network = describe(arch="mlp", depth=30, init="xavier")
model = network.build(x, classes)
"""

import math
from collections.abc import Callable, Mapping
from copy import deepcopy
from functools import partial
from typing import Any, NamedTuple

import tinyres
from tinyres import Tensor, models, nn
from tinyres.nn import init
from tinyres.nn.blocks import ACTIVATIONS, ORDERS

from . import options

Settings = Mapping[str, Any]

BLOCKS = ("plain", "residual", *ORDERS)  # an order stands for a residual block in that order
NORMS = {"none": nn.Identity, "batch": nn.BatchNorm1d, "layer": nn.LayerNorm}


def _sparse_(weight: Tensor) -> Tensor:
    """Each input keeps 15 weights, which are then as large as Kaiming's rule asks."""
    kept = min(15, len(weight))
    return init.sparse_(weight, max(0, 1 - (kept + 0.5) / len(weight)), math.sqrt(2 / kept))


# Each initializer with the variance of its weights. A layer has n inputs and m outputs.
PER_LAYER: dict[str, tuple[Any, str]] = {
    "kaiming": (init.kaiming_normal_, "2/n"),
    "kaiming-uniform": (init.kaiming_uniform_, "2/n, uniform"),
    "kaiming-fan-out": (partial(init.kaiming_normal_, mode="fan_out"), "2/m"),
    "kaiming-truncated": (partial(init.variance_scaling_, scale=2), "2/n, without outliers"),
    "xavier": (init.xavier_normal_, "2/(n + m)"),
    "xavier-uniform": (init.xavier_uniform_, "2/(n + m), uniform"),
    "lecun": (init.lecun_normal_, "1/n"),
    "lecun-uniform": (init.lecun_uniform_, "1/n, uniform"),
    "orthogonal": (init.orthogonal_, "1/max(n, m)"),
    "delta-orthogonal": (init.delta_orthogonal_, "orthogonal, at a kernel's centre only"),
    "looks-linear": (init.looks_linear_, "2/n, in opposite pairs that start as a linear map"),
    "sparse": (_sparse_, "2/m, all in 15 weights for each input"),
    "default": (None, "1/(3n)"),  # PyTorch's. It covers the biases too, so a layer keeps its own
    "small": (partial(init.normal_, std=0.01), "0.0001"),
    "large": (partial(init.variance_scaling_, scale=4, distribution="normal"), "4/n"),
    "normal": (init.normal_, "1"),
    "zeros": (init.zeros_, "0"),
}
FOR_BRANCHES: dict[str, tuple[Any, str]] = {  # there are B of them
    "fixup": (init.fixup_, "2/(n·B) in a branch's first layer, and 0 in its last"),
    "rezero": (init.rezero_, "2/n, and each branch times a learned 0"),
    "zero-gamma": (init.zero_gamma_, "2/n, and the norm that ends a branch starts at 0"),
    "gpt2": (init.gpt2_, "2/n, and 2/(n·B) in a branch's last layer"),
    "deepnorm": (init.deepnorm_, "Xavier's ÷ √(4B) in the branches, after the skip × B^¼"),
}
INITS = PER_LAYER | FOR_BRANCHES | {"lsuv": (init.lsuv_, "measured: each layer's output gets 1")}
HEADS = 4

_LAYERS = {"activation": "relu", "init": "kaiming", "gain": 1.0}
_PLAIN = {"block": "plain", "order": None, "norm": "none", "branch_scale": 1.0, **_LAYERS}
_RESNET = _PLAIN | {"block": "residual", "order": "post-activation", "norm": "batch"}
_ENCODER = {"block": "residual", "order": "pre-norm", "branch_scale": 1.0, **_LAYERS}
ARCHS: dict[str, Settings] = {  # the settings that each one takes, and their usual values
    "mlp": {"depth": 50, "width": 256, **_PLAIN},
    "conv": {"depth": 50, "width": 32, **_PLAIN},
    "resnet": {"depth": 56, "width": 16, **_RESNET},
    "transformer": {"depth": 12, "width": 64, **_ENCODER, "init": "default"},
    "convnet": _LAYERS,
    "resnet18": {},
}
_CALLED_FOR: dict[Any, Settings] = {  # by an initializer
    "fixup": {"norm": "none"},  # it is there to replace the norm
    "zero-gamma": {"order": "post-activation", "norm": "batch"},  # a branch must end in a norm
    "deepnorm": {"order": "post-norm", "norm": "layer"},
}
_UNFIT = {("zero-gamma", "transformer"), *((name, "convnet") for name in FOR_BRANCHES)}
_UNFIT |= {("sparse", arch) for arch in ("conv", "resnet", "convnet")}


class Network(NamedTuple):
    """Get one from `describe`, which fills in what is left out and refuses settings that clash."""

    arch: str
    depth: int = 0  # weight layers, or a Transformer's layers
    width: int = 0
    block: str = "plain"  # or "residual": with the same seed, the two have the same weights
    order: str = "post-activation"
    norm: str = "none"
    activation: str = "relu"
    init: str = "kaiming"
    gain: float = 1.0  # a factor on the initializer's σ
    branch_scale: float | str = 1.0  # α in x + α·F(x)

    def settings(self) -> dict[str, Any]:
        return {"arch": self.arch} | {name: getattr(self, name) for name in ARCHS[self.arch]}

    @property
    def alpha(self) -> float:
        """The scale "auto" is 1/√L. Each of L branches then adds 1/L to the variance."""
        branches = 2 * self.depth if self.arch == "transformer" else max(self.depth // 2 - 1, 1)
        return 1 / math.sqrt(branches) if self.branch_scale == "auto" else float(self.branch_scale)

    def build(self, x: Tensor, classes: int, **more: Any) -> nn.Module:
        """A fresh model for batches like x. `more` goes to its class."""
        model = self._model(x.shape[1:], classes, **more).to(x.device)
        if self.init in FOR_BRANCHES:
            FOR_BRANCHES[self.init][0](model)
        elif self.init == "lsuv":
            init.lsuv_(model, x)
        with tinyres.no_grad():
            for name, weight in model.named_parameters() if self.gain != 1 else ():
                if weight.ndim > 1 and name.endswith("weight"):  # not a table of positions
                    weight.mul_(self.gain)
        return model

    @property
    def is_usual_mlp(self) -> bool:
        """Its layers come in the usual order, so a demo's own function can build it."""
        return self.arch == "mlp" and self.order == usual_order(self.block)

    def _model(self, image: tuple[int, ...], classes: int, mlp: Any = None, **more: Any) -> Any:
        if self.arch == "resnet18":
            return models.ResNet18(image[0], classes)
        fill, f = initializer(self.init), activation(self.activation)
        if mlp and self.is_usual_mlp:
            scale = self.alpha if self.block == "residual" else None
            widths = [math.prod(image), *[self.width] * (self.depth - 1), classes]
            return mlp(widths, f, NORMS[self.norm], fill, scale)
        more["activation"] = f() if self.arch == "transformer" else f
        if self.arch == "convnet":
            return models.DigitConvNet(image, classes, init=fill, **more)

        more["residual"] = self.block == "residual"
        if self.arch == "transformer":
            more = {"norm_first": self.order == "pre-norm", "branch_scale": self.alpha} | more
            model = models.RowTransformer(image, classes, self.depth, self.width, HEADS, **more)
            return _refilled(model, fill) if fill else model

        more |= {"order": self.order, "norm": self.norm, "scale": self.alpha, "init": fill}
        if self.arch == "mlp":
            return models.MLP(math.prod(image), classes, self.depth, self.width, **more)
        stack = models.CifarResNet if self.arch == "resnet" else models.ConvStack
        return stack(image[0], classes, self.depth, self.width, **more)

    def room(self, batch_shape: tuple[int, ...], times: float = 1) -> float:
        """Roughly how many numbers training holds at once, times a factor. Too many are refused.

        A weight comes with its gradient and up to two averages. Each layer keeps a few arrays of
        activations for the backward pass, and the one at work needs several times that.
        """
        batch, channels, rows, columns = batch_shape
        fixed = {"convnet": (4, 16), "resnet18": (18, 64)}
        depth, n = fixed.get(self.arch, (self.depth, self.width))
        weights, activations = {  # of an average layer, the activations for one sample
            "mlp": (n * (n + channels * rows * columns / depth), n),
            "conv": (9 * n * n, n * rows * columns),
            "convnet": (4 * n * rows * columns, n * rows * columns),
            "resnet": (63 * n * n, 0.6 * n * rows * columns),
            "resnet18": (152 * n * n, 0.05 * n * rows * columns),
            "transformer": (12 * n * n, rows * (6 * n + HEADS * rows)),
        }[self.arch]
        floats = depth * (4 * weights + 6 * batch * activations + 5000) + 24 * batch * activations
        options.check_memory(times * floats, "use a smaller network, batch or image")
        return times * floats


def formula(name: str) -> str:
    """The variance that an initializer gives the weights."""
    return INITS[name][1] if name in INITS else "your own"


def initializer(name: str) -> Callable[[Tensor], object] | None:
    """What fills one layer's weight. Those that need the whole model start from Kaiming's."""
    if name in INITS:
        return PER_LAYER.get(name, PER_LAYER["kaiming"])[0]
    own = _load(name)

    @tinyres.no_grad()
    def fill(weight: Tensor) -> None:
        """A person's function may fill the weight in place, or return new values."""
        result = own(weight.fill_(math.nan))
        if getattr(result, "shape", None) == weight.shape and result is not weight:
            weight.copy_(tinyres.as_tensor(result))
        if not weight.isfinite().all():
            raise ValueError(f"{name} must fill the whole weight that it is given with numbers")

    return fill


def activation(name: str) -> Callable[[], nn.Module]:
    """What makes one. A person's may be a Module's class, a Module, or a function of a tensor."""
    own: Any = ACTIVATIONS.get(name) or _load(name)
    if isinstance(own, type):
        return own
    if isinstance(own, nn.Module):
        return partial(deepcopy, own)
    return type("Activation", (nn.Module,), {"forward": staticmethod(own)})


def _load(target: str) -> Any:
    from tinyres import scripts  # which a browser never needs

    if not callable(found := scripts.load(target)):
        raise ValueError(f"{target} is neither a function nor a Module")
    return found


def describe(usual: Settings | None = None, /, **given: Any) -> Network:
    """A setting that is not given takes the value that the given ones call for, or the usual one.

    >>> describe(init="fixup").block
    'residual'
    """
    arch = given.pop("arch", "mlp")
    if arch == "transformer" and given.get("norm") == "layer":  # it has no other
        del given["norm"]
    if foreign := [name for name in given if name not in ARCHS[arch]]:
        raise ValueError(f"a {arch} takes no {options.flag(foreign[0])}")

    implied: dict[str, Any] = {}
    recipe, block = given.get("init"), given.get("block")
    if (recipe, arch) in _UNFIT:
        raise ValueError(f"--init {recipe} does not fit the layers of a {arch}")
    if recipe in ("fixup", "rezero", "deepnorm") and given.get("branch_scale", 1) != 1:
        raise ValueError(f"--init {recipe} sets the branch scale itself: drop --branch-scale")
    if recipe in FOR_BRANCHES or "branch_scale" in given:
        if block == "plain" and (recipe in FOR_BRANCHES or given["branch_scale"] != 1):
            raise ValueError("a plain block has no branch to scale or zero: use --block residual")
        implied["block"] = "residual"
    implied |= _CALLED_FOR.get(recipe, {})
    if block in ORDERS:
        if given.get("order", block) != block:
            raise ValueError(f"--block {block} sets the order itself: drop --order")
        given |= {"block": "residual", "order": block}
        implied |= {"norm": "layer"} if block.endswith("norm") else {}

    settings = {**ARCHS[arch], **(usual or {}), **implied, **given}
    settings["order"] = settings.get("order") or usual_order(settings.get("block"))
    if arch == "transformer" and not settings["order"].endswith("norm"):
        raise ValueError(f"a transformer is pre-norm or post-norm, not {settings['order']}")
    return Network(arch, **settings)


def usual_order(block: str | None) -> str:
    """With skips, nothing should stand on their path."""
    return "pre-activation" if block == "residual" else "post-activation"


@tinyres.no_grad()
def _refilled(model: nn.Module, fill: Callable[[Tensor], object]) -> nn.Module:
    for name, parameter in model.named_parameters():
        if name.endswith("bias"):
            init.zeros_(parameter)
        elif name.endswith("weight") and parameter.ndim > 1:
            # Query, key and value lie in one matrix, and each has its own fans.
            for part in parameter.chunk(3 if name.endswith("in_proj_weight") else 1):
                fill(part)
    return model
