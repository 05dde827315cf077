"""Can more layers make a network worse at its training data?

A 56-layer network could copy a 20-layer one and let the other layers pass
their input on. So its best training loss is no higher. If it ends higher, the
cause is not overfitting: gradient descent did not find that solution. This is
called degradation.

A residual block computes x + F(x), so it passes its input on unless it learns
otherwise. Each plain network here starts with the weights of its residual
twin. Only the skip connections differ.
"""

from functools import partial
from statistics import median

from tinyres import nn
from tinyres.demos.kit import Recipe, Record, Study
from tinyres.demos.kit import beats, cli, kaiming, losses, measure_gradient, options


def resnet(image: tuple[int, ...], classes: int, depth: int, width: int, skips: bool) -> nn.Module:
    """Three stages of blocks, each with half the image's size and twice the channels."""

    def conv(channels: int, out_channels: int, stride: int = 1) -> nn.Module:
        layer = nn.Conv2d(channels, out_channels, 3, stride, padding=1, bias=False)
        return nn.Sequential(kaiming(layer), nn.BatchNorm2d(out_channels))

    model, per_stage = nn.Sequential(conv(image[0], width), nn.ReLU()), (depth - 2) // 6
    for index in range(3 * per_stage):
        stride = 2 if index in (per_stage, 2 * per_stage) else 1
        before, width = width, width * stride
        branch = nn.Sequential(conv(before, width, stride), nn.ReLU(), conv(width, width))
        skip = nn.ZeroPadShortcut(width, stride) if stride == 2 else None  # None is x itself
        model.extend([nn.Residual(branch, skip) if skips else branch, nn.ReLU()])
    return model.extend([nn.AdaptiveAvgPool2d(1), nn.Flatten(), kaiming(nn.Linear(width, classes))])


def experiment(study: Study, depths: list[int], width: int) -> None:
    twins = {}
    for depth in depths:
        twins[f"plain-{depth}"] = {"depth": depth, "skips": False}
        twins[f"ResNet-{depth}"] = {"depth": depth, "skips": True}
    sgd, title = Recipe(study.epochs, "sgd", lr=0.02), "Convolutional networks with BatchNorm"
    net = study.train(partial(resnet, width=width), twins, sgd, title, measure_gradient)
    shallow_plain, shallow_resnet, *_, deep_plain, deep_resnet = net.values()

    growth = [median(run["gradient"][0] for run in n["runs"]) for n in (deep_plain, deep_resnet)]
    study.state(
        beats(shallow_plain, deep_plain),
        yes=f"Yes: without skip connections, {depths[-1]} layers train worse than {depths[0]}. "
        "This is the loss on the training data, so overfitting is not the cause.",
        no="No: at these depths, the deeper plain network still trains better.",
        close="At these depths, neither plain network trains clearly better.",
        try_next="To check that it is not just the learning rate, add --lr 0.002 0.02 0.2",
    )
    study.state(
        beats(deep_resnet, deep_plain),
        yes="Skip connections make the deep network train better. "
        "BatchNorm makes the gradient grow on its way back to the first layer: at the start, "
        f"{growth[0]:,.0f} times without skips, and {growth[1]:,.0f} times with them. The more it "
        "grows, the less one learning rate can suit all layers.",
    )


def add_arguments(parser: options.Parser) -> None:
    about = "two or more numbers of layers, each 6n + 2"
    options.add(parser, "--depth", [20, 56], about, options.integer(8, step=6))
    options.add_count(parser, "--width", 8, "channels in the first stage")
    Study.add_arguments(parser, epochs=10, recipe="SGD 0.02")


def run(args: options.Flags) -> Record:
    depths = options.depths(args)
    study = Study(args, room_for=("resnet", depths[-1], args.width))
    experiment(study, depths, args.width)
    return study.result


explain = losses

if __name__ == "__main__":
    cli.run_this_file()
