"""Do skip connections also help to remove noise from an image?

A U-Net shrinks an image twice and grows it back. Detail that does not fit
through the narrow middle can only cross by the skips. Given an image x with
noise of size σ, y = x + σ·ε, it can estimate x in two ways:

    predict the image    x̂ = net(y)
    predict the noise    x̂ = y - σ·net(y)

The second is a residual block around the whole network. But noise is nothing
but detail, so it asks more of the skips. All four networks are scored alike,
by the squared error of x̂.
"""

from functools import partial
from typing import Any

import numpy as np

import tinyres
from tinyres import Tensor, nn
from tinyres.demos.kit import Chart, Parts, Recipe, Record, Study, Training
from tinyres.demos.kit import beats, cli, kaiming, losses, options
from tinyres.nn import functional as F

CHANNELS = 8


def convolution(in_channels: int, out_channels: int, stride: int = 1) -> nn.Module:
    return nn.Sequential(kaiming(nn.Conv2d(in_channels, out_channels, 3, stride, 1)), nn.ReLU())


class UNet(nn.Module):
    """Without skips, zeros stand in for them, so both versions start with the same weights."""

    def __init__(self, image: tuple, _: int, sigma: float, skips: bool, predicts: str) -> None:
        super().__init__()
        self.sigma, self.skips, self.predicts = sigma, skips, predicts
        self.first = convolution(image[0], CHANNELS)
        self.down = nn.ModuleList(convolution(n, 2 * n, stride=2) for n in (CHANNELS, 2 * CHANNELS))
        self.up = nn.ModuleList(convolution(2 * n + n, n) for n in (2 * CHANNELS, CHANNELS))
        self.last = nn.Conv2d(CHANNELS, image[0], 3, padding=1)

    def restore(self, noisy: Tensor) -> Tensor:
        x, skipped = self.first(noisy), []
        for layer in self.down:
            skipped.append(x if self.skips else tinyres.zeros_like(x))
            x = layer(x)
        for layer, skip in zip(self.up, reversed(skipped), strict=True):
            grown = F.interpolate(x, size=skip.shape[2:])
            x = layer(tinyres.cat([grown, skip], dim=1))
        return noisy - self.sigma * self.last(x) if self.predicts == "noise" else self.last(x)

    def forward(self, clean: Tensor) -> Tensor:
        """It adds the noise itself, so that every batch gets fresh noise."""
        return self.restore(clean + self.sigma * tinyres.randn_like(clean))


def experiment(study: Study, sigma: float, noisy: Tensor) -> None:
    @tinyres.no_grad()
    def take_pictures(training: Training, run: Record) -> None:
        if training.finished:
            run["restored"] = training.model.restore(noisy).tolist()

    variants = {
        "predict image, skips": {"predicts": "image", "skips": True},
        "predict image, no skips": {"predicts": "image", "skips": False},
        "predict noise, skips": {"predicts": "noise", "skips": True},
        "predict noise, no skips": {"predicts": "noise", "skips": False},
    }
    build, adam = partial(UNet, sigma=sigma), Recipe(study.epochs, lr=0.003)
    nets = study.train(build, variants, adam, "Four U-Nets", take_pictures)
    image, bare_image, noise, bare_noise = nets.values()

    study.state(
        beats(image, bare_image, "test_loss"),
        yes="Yes: a U-Net that predicts the clean image does better with skips. A U-Net shrinks "
        "the image and grows it back. Its skips are not sums like x + F(x). They hand the "
        "late layers a copy of the early ones' output, with the detail that shrinking loses.",
        no="No: in this run, a U-Net that predicts the clean image does better without skips.",
        tie="No: in this run, skips do not help a U-Net to predict the clean image.",
    )
    study.state(
        beats(noise, bare_noise, "test_loss"),
        yes="Skips help a U-Net that predicts the noise and subtracts it. Noise differs from "
        "pixel to pixel, so shrinking the image loses most of it.",
        try_next="Add --plot clean.png to see the images, and compare --noise 0.1 with --noise 1",
    )


def explain(result: Record) -> Parts:
    for part in losses(result):
        is_chart = isinstance(part, Chart)
        yield part._replace(levels={"before cleaning": result["noise"] ** 2}) if is_chart else part
    yield f"The loss is the squared error, which is {result['noise'] ** 2:.3g} before cleaning."
    rows = {"clean": result["clean"], "noisy": result["noisy"]}
    rows |= {net["name"]: net["runs"][0]["restored"] for net in result["networks"]}
    yield partial(draw_images, rows)


def draw_images(rows: Record, axes: Any) -> None:
    grey = np.array(list(rows.values())).mean(axis=2)  # (row, image, H, W)
    framed = np.pad(grey, [(0, 0), (0, 0), (0, 1), (0, 1)], constant_values=np.nan)
    sheet = np.block([list(row) for row in framed])
    axes.imshow(sheet, cmap="gray", vmin=grey[0].min(), vmax=grey[0].max(), interpolation="none")
    axes.set_yticks(framed.shape[2] * (np.arange(len(rows)) + 0.5) - 1, list(rows))
    axes.set(title="Test images, as each network cleans them", xticks=[], frame_on=False)
    axes.grid(False)


def add_arguments(parser: options.Parser) -> None:
    help = "the noise's standard deviation; the images' is 1 (default 0.5)"
    parser.add_argument("--noise", type=options.non_negative, default=0.5, metavar="σ", help=help)
    Study.add_arguments(parser, epochs=20, recipe="Adam 0.003")


def run(args: options.Flags) -> Record:
    if not 0.001 <= args.noise <= 100:
        raise ValueError("--noise must be from 0.001 to 100: the images' standard deviation is 1")
    study = Study(args, room_for=("conv", 6, 2 * CHANNELS))
    data = study.data = study.data._replace(y_train=study.data.x_train, y_test=study.data.x_test)
    clean = data.x_test[:8]  # the images to draw
    noisy = clean + args.noise * tinyres.randn_like(clean)
    experiment(study, args.noise, noisy)
    return study.result | {"noise": args.noise, "clean": clean.tolist(), "noisy": noisy.tolist()}


if __name__ == "__main__":
    cli.run_this_file()
