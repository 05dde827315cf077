"""Does the gradient survive the way back through a deep network?

Backward multiplies the gradient by a factor at every layer. Over 50 layers, a
factor of 0.7 leaves nothing, and 1.4 is an explosion. Kaiming's initializer
makes that factor 1 for ReLU. A second problem remains: each ReLU makes
different inputs look more alike, and that slows learning down. Alone, this
compares four networks before any training.

    tinyres flow --activation tanh --init large  one network, in detail
    tinyres flow --init kaiming looks-linear     several, side by side
    tinyres flow --activation mine.py:swish      your own activation, or --init
    tinyres flow --norm batch --steps 100        during training
    tinyres flow train.py -- --their-flag 3      your script or notebook
    tinyres flow FILE.py:FUNCTION                your model
"""

from collections.abc import Callable
from itertools import pairwise

from tinyres import nn
from tinyres.demos.kit import cli, initialized, options
from tinyres.demos.shell import flow_views, lab

DEPTH, WIDTH = 50, 256
NETWORKS = {  # each is a set of flags. With n inputs to a unit, the weights' variance is:
    "Xavier": {"init": "xavier"},  # 1/n
    "Large weights": {"init": "large"},  # 4/n
    "Kaiming": {"init": "kaiming"},  # 2/n
    "Kaiming, skips": {"init": "kaiming", "branch_scale": "auto"},  # a scale of 1/√blocks
}


def network(
    widths: list[int], activation: Callable, norm: type, init: Callable | None, scale: float | None
) -> nn.Module:
    """Blocks of two layers each. With a scale a block is x + scale·f(x), and without just f(x).

    The widths run from the number of pixels to the number of classes.
    """
    has_bias = norm is not nn.BatchNorm1d  # which would subtract it again

    def linear(fan_in: int, fan_out: int, bias: bool = has_bias) -> nn.Module:
        """`init` fills the weights, and the biases start at 0. None keeps PyTorch's default."""
        return initialized(nn.Linear(fan_in, fan_out, bias), init)

    model = nn.Sequential(nn.Flatten(), linear(widths[0], widths[1]))
    hidden = [nn.Sequential(norm(n), activation(), linear(n, m)) for n, m in pairwise(widths[1:-1])]
    for start in range(0, len(hidden), 2):
        f = nn.Sequential(*hidden[start : start + 2])
        model.append(f if scale is None else nn.Residual(f, scale=scale))
    return model.extend([norm(widths[-2]), activation(), linear(widths[-2], widths[-1], bias=True)])


# The measurement is diagnostics.measure_flow(model, x, y): one pass forward and one back. The
# sentences come from its result. shell/lab.py calls it for each network that the flags describe.


def run(args: options.Flags) -> dict:
    return lab.run(args, network, NETWORKS)


def add_arguments(parser: options.Parser) -> None:
    lab.add_arguments(parser, {"depth": DEPTH, "width": WIDTH})


explain = flow_views.explain

if __name__ == "__main__":
    cli.run_this_file()
