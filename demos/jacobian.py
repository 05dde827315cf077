"""What does depth do to the gradient, apart from changing its size?

A gradient is a vector. On its way back it is multiplied by the Jacobian, the
matrix of the slopes ∂output/∂input. Even if its size is kept, it can lose what
made it useful. Before any training, this asks three things:

1. How many directions get through? The Jacobian's singular values say how much
   it stretches each.

2. Is the gradient alike for two inputs that are alike? If not, it is called
   shattered.

3. In a residual network, does it go through the branches, or around them by
   the skips?
"""

import numpy as np

import tinyres
from tinyres import Tensor, autograd, diagnostics, nn
from tinyres.demos.kit import Chart, Claims, Network, Parts, Record, Table
from tinyres.demos.kit import claim, cli, first_batch, kaiming, on_every_seed, options, progress

NETWORKS = {
    "plain": {"skips": False, "norm": False},
    "plain, BatchNorm": {"skips": False, "norm": True},
    "skips, BatchNorm": {"skips": True, "norm": True},
    "skips, small branches": {"skips": True, "norm": False},
}
SHATTERED = 0.3  # a cosine below this is nearer to unrelated (0) than to alike (1)


def network(size: int, out: int, depth: int, width: int, skips: bool, norm: bool) -> nn.Sequential:
    """From an image of `size` pixels to `out` scores."""

    def layer(outputs: int) -> nn.Module:
        normalize = nn.BatchNorm1d(width, momentum=1) if norm else nn.Identity()
        return nn.Sequential(normalize, nn.ReLU(), kaiming(nn.Linear(width, outputs)))

    first, blocks, count = kaiming(nn.Linear(size, width)), nn.Sequential(), depth // 2 - 1
    scale = 1 if norm else count**-0.5  # without a norm, the sum needs small branches
    for _ in range(count):
        branch = nn.Sequential(layer(width), layer(width))
        blocks.append(nn.Residual(branch, scale=scale) if skips else branch)
    return nn.Sequential(first, blocks, layer(out))


def directions(blocks: nn.Module, x: Tensor) -> Record:
    """A direction counts as lost if it comes through 100 times weaker than the strongest."""
    values = diagnostics.singular_values(blocks, x[:1])
    return {"singular_values": values, "kept": sum(value > values[0] / 100 for value in values)}


def shattering(model: nn.Module, x: Tensor) -> Record:
    """Blend one image into another in 200 steps, and take ∂(one class's score)/∂image at each."""
    share = tinyres.linspace(0, 1, 201, device=x.device).unsqueeze(1)
    blends = ((1 - share) * x[0] + share * x[1]).requires_grad_()  # (201, pixels)
    (grads,) = autograd.grad(model(blends)[:, 0].sum(), blends)
    grads = grads / grads.norm(dim=1, keepdim=True)
    cosine = (grads[1:] * grads[:-1]).sum(1).mean().item()  # between each blend and the next
    return {"cosine": cosine, "one_pixel": grads[:, x.shape[1] // 2].tolist()}


def conclude(nets: dict[str, Record], shares: list[float]) -> Claims:
    plain, residual = nets["plain"], nets["skips, small branches"]
    evidence = f"A layer's gradient is a vector in {len(plain['singular_values'])} dimensions. "
    evidence += f"Plain layers keep {plain['kept']}, and with skips up to {residual['kept']}."
    yield claim(
        on_every_seed([residual["kept"] > 3 * plain["kept"]], evidence),
        yes="A deep plain network loses most directions of the gradient, but skips keep more. "
        "Each layer stretches some directions and squeezes others, and these factors multiply. "
        "A skip passes all directions alike.",
        no="At this size, a plain network still keeps a good part of the gradient's directions.",
    )

    noisy = " and ".join(f'"{name}"' for name, net in nets.items() if net["cosine"] < SHATTERED)
    why = "In the last layers, the two images switch on quite different ReLUs."
    if noisy == '"plain, BatchNorm"':
        why = f"Each BatchNorm pulls the images a little further apart. {why}"
    lowest = np.fmin.reduce([net["cosine"] for net in nets.values()])
    evidence = f"The gradients of two nearly equal images have a cosine as low as {lowest:.2f}."
    yield claim(
        on_every_seed([bool(noisy)], evidence),
        yes=f"The gradient turns into noise, or shatters, only in {noisy}. {why}",
        no="The gradient does not turn into noise, or shatter, in any of these networks.",
    )

    enough, count = int(np.searchsorted(np.cumsum(shares), 0.9)), len(shares) - 1
    evidence = f"With small branches, 90% of it crosses at most {enough} of the {count} branches."
    yield claim(
        on_every_seed([enough < count / 2], evidence),
        yes="With skips, the gradient goes around most of the branches. "
        "So the deep network acts like many shallow ones together.",
        no="With so few blocks, the gradient does not go around most of the branches.",
        try_next="To see how these four networks train, run tinyres depth",
    )


def explain(result: Record) -> Parts:
    rows, spectra, pixels = [], {}, {}
    for place, net in enumerate(result["networks"][::-1]):  # one colour in all three charts
        name, values, pixel = net["name"], np.array(net["singular_values"]), net["one_pixel"]
        rows.append([name, f"{net['kept']} of {len(values)}", net["cosine"]])
        spectra[name] = [dict(enumerate(values[values > 1e-8 * values[0]] / values[0], 1))]
        pixels[name] = [dict(enumerate((pixel - np.min(pixel)) / np.ptp(pixel) + 1.2 * place))]
    headers = ["network", "directions kept", "cosine of two nearby gradients"]
    yield Table(f"{result['depth']} layers with Kaiming's weights, untrained", headers, rows[::-1])
    yield "A block with a skip computes x + F(x). F is its branch, and a small one is scaled down."
    yield "A direction is kept if it comes through at least 1% as strongly as the strongest."
    yield "Two gradients with a cosine of 1 point the same way. At 0 they are unrelated."
    title, limit = "How strongly each direction gets through", {"1% of the strongest": 0.01}
    yield Chart(title, "direction", "strength (strongest = 1)", spectra, levels=limit)
    title = "One pixel's gradient, as one image is blended into another"
    yield Chart(title, "step of the blend", "each curve on its own scale", pixels, log=0)
    shares = {"skips, small branches": [dict(enumerate(100 * np.array(result["shares"][:9])))]}
    title = "The paths from the loss to the first block"
    yield Chart(title, "branches on the path", "% of the gradient's variance", shares, log=0)


def add_arguments(parser: options.Parser) -> None:
    options.add_count(parser, "--depth", 50, "layers, an even number", 4, 400, 2)
    options.add_count(parser, "--width", 64, "units in a layer", 8)
    options.add_data(parser)


def run(args: options.Flags) -> Record:
    x, y, classes = first_batch(args, 256)
    Network("mlp", args.depth, args.width).room(x.shape, times=3)
    x, nets = x.flatten(1).double(), {}  # the weakest directions need float64's digits
    for name, kind in progress(NETWORKS.items(), "measuring"):
        tinyres.manual_seed(args.seed)  # all get the same weights
        model = network(x.shape[1], classes, args.depth, args.width, **kind).to(x.device).double()
        model(x)  # BatchNorm takes this batch's mean and variance,
        model.eval()  # and keeps them, so that an output depends on its own image alone
        nets[name] = {"name": name} | directions(model[1], model[0](x)) | shattering(model, x)
    paths = diagnostics.gradient_paths(model, x[:64], y[:64], longest=args.depth)  # of the last
    shares = (np.square(paths.rms_by_length) / np.square(paths.rms_by_length).sum()).tolist()
    result = {"depth": args.depth, "networks": list(nets.values()), "shares": shares}
    return result | {"claims": [*conclude(nets, shares)]}


if __name__ == "__main__":
    cli.run_this_file()
