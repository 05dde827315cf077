"""One of the page's networks: the verdict on its fresh weights, and its way through training."""

import math
from functools import cache
from typing import Any

import numpy as np

import tinyres
from tinyres import Tensor, diagnostics, nn

from ..shell import experiments
from ..shell.networks import Network
from ..shell.training import Data, Recipe, Record, Training, load, usual_loss

CURVE_EVERY = 5  # steps
BINS = np.linspace(-4, 4, 42)  # in units of the RMS. There are 41, so that 0 has its own


@cache
def _digits(device: str) -> tuple[Data, Tensor, Tensor]:
    """All of them, and the 256 that every measurement uses."""
    data = load("digits", device)
    return data, *diagnostics.sample_batch(data.x_train, data.y_train, 256)


def build(network: Network, seed: int, device: str) -> nn.Module:
    data, x, _ = _digits(device)
    tinyres.manual_seed(seed)
    return network.build(x, data.classes)


class Run:
    """It has the samples, the weights and the training loop of `tinyres flow`."""

    def __init__(self, network: Network, seed: int, lr: float, device: str) -> None:
        self.network, self.seed, self.lr, self.device = network, seed, lr, device
        self.data, self.x, self.y = _digits(device)
        self.restart()
        self.start = diagnostics.measure_flow(self.training.model, self.x, self.y, advise=False)
        self.advice = experiments.suggest(network, self.start, self.measure_another)

    def measure_another(self, network: Network) -> diagnostics.Flow:
        model = build(network, self.seed, self.device)
        return diagnostics.measure_flow(model, self.x, self.y, predict=False, advise=False)

    def restart(self) -> None:
        model = build(self.network, self.seed, self.device)
        self.training = Training(model, self.data, Recipe(optimizer="sgd", lr=self.lr), self.seed)
        self.curve = [self.score()]

    def go_to(self, step: int) -> None:
        if step < len(self.training.losses):
            self.restart()
        while self.training.steps < step and not self.training.diverged:
            self.training.step()
            if self.training.steps == self.curve[-1]["step"] + CURVE_EVERY:
                self.curve.append(self.score())

    @tinyres.no_grad()
    def score(self) -> Record:
        logits = self.training.model(self.x)
        accuracy = (logits.argmax(1) == self.y).float().mean().item()
        loss = usual_loss(logits, self.y).item()
        return {"step": len(self.training.losses), "loss": loss, "accuracy": accuracy}

    def as_dict(self, wants_histograms: bool) -> Record:
        """Only the start gets a verdict and advice. Training is judged by its loss."""
        training, layers = self.training, self.start.layers
        if training.losses or wants_histograms:
            measure = diagnostics.distributions if wants_histograms else diagnostics.probe
            layers = measure(training.model, self.x, self.y)[:-1]
        state, sentence = diagnostics.training_state(training.losses, math.log(self.data.classes))
        is_on_curve = len(training.losses) == self.curve[-1]["step"]
        spreads = [(row.activations, row.gradients) for row in layers if wants_histograms]
        return {
            "start": self.start.as_dict(),
            "advice": dict(zip(("words", "changes"), self.advice, strict=True)),
            "layers": [row.as_dict() for row in layers],
            "histograms": [[_bins(values) for values in pair] for pair in spreads],
            "training": {"state": state, "conclusion": sentence},
            "curve": self.curve if is_on_curve else [*self.curve, self.score()],
            "diverged": training.diverged,
        }


def _bins(values: Any) -> list[float] | None:
    """The share of the values in each bin. The outer two take all that lies beyond them."""
    rms = math.sqrt(np.square(values, dtype=np.float64).mean())
    scaled = (values / np.float64(rms or 1)).clip(BINS[0], BINS[-1])
    return (np.histogram(scaled, BINS)[0] / values.size).tolist() if math.isfinite(rms) else None
