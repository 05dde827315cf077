from pathlib import Path

import numpy as np
import pytest

import tinyres
from tinyres import checkpoint, nn, optim
from tinyres.optim import lr_scheduler
from tinyres.utils.data import DataLoader, TensorDataset

# Written by tinyres 0.1.0 after `train(*start(0), epochs=2)`. Never write it again: it stands for
# the files that users hold.
VERSION_1 = Path(__file__).with_name("test_checkpoint_v1.safetensors")

OPTIMIZERS = {
    "adam": lambda ps: optim.Adam(ps, 0.05),
    "nesterov": lambda ps: optim.SGD(ps, 0.1, 0.9, weight_decay=0.01, nesterov=True),
    "numpy settings": lambda ps: optim.AdamW(ps, np.float64(0.03), tuple(np.array([0.8, 0.9]))),
}
SCHEDULES = {
    "step": lambda optimizer: lr_scheduler.StepLR(optimizer, 4, 0.5),
    "warm-up": lambda optimizer: lr_scheduler.LinearLR(optimizer, 0.1, total_iters=9),
    "none": lambda optimizer: None,
}


def start(seed, optimizer="adam", schedule="step", classes=2):
    tinyres.manual_seed(seed)
    layers = nn.Conv2d(1, 2, 2, bias=False), nn.BatchNorm2d(2), nn.Tanh(), nn.Flatten()
    model = nn.Sequential(*layers, nn.Dropout(0.2), nn.Linear(4, classes))
    optimizer = OPTIMIZERS[optimizer](model.parameters())
    return model, optimizer, SCHEDULES[schedule](optimizer)


def train(model, optimizer, scheduler, epochs):
    x, y = (tinyres.arange(72.0) ** 2).sin().reshape(12, 1, 2, 3), tinyres.tensor([0, 1] * 6)
    losses = []
    for _ in range(epochs):
        for images, labels in DataLoader(TensorDataset(x, y), 4, shuffle=True):
            optimizer.zero_grad()
            loss = nn.functional.cross_entropy(model(images), labels)
            loss.backward()
            optimizer.step()
            if scheduler is not None:
                scheduler.step()
            losses.append(loss.item())
    return losses


def plain(value):
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list):
        return [plain(item) for item in value]
    return value.tolist() if isinstance(value, tinyres.Tensor) else value


def everything(model, optimizer, scheduler):
    parts = {"model": model, "optimizer": optimizer, "scheduler": scheduler}
    states = {name: None if part is None else part.state_dict() for name, part in parts.items()}
    return plain(states | {"random_state": tinyres.get_rng_state()})


@pytest.mark.parametrize("stop", [0, 2])
@pytest.mark.parametrize("schedule", SCHEDULES)
@pytest.mark.parametrize("optimizer", OPTIMIZERS)
def test_a_resumed_run_equals_an_uninterrupted_one_bit_for_bit(tmp_path, optimizer, schedule, stop):
    whole = start(0, optimizer, schedule)
    expected = train(*whole, epochs=4), everything(*whole)
    first = start(0, optimizer, schedule)
    checkpoint.save(tmp_path / "run", *first, extra=train(*first, epochs=stop))
    second = start(1, optimizer, schedule)
    losses = checkpoint.load(tmp_path / "run", *second)
    assert (losses + train(*second, epochs=4 - stop), everything(*second)) == expected


def test_a_version_1_checkpoint_opens_whole_and_resumes():
    model, optimizer, scheduler = run = start(5)
    assert checkpoint.load(VERSION_1, *run) == {"epoch": 2, "shape": (1, 2, 3)}
    saved = plain(checkpoint.read(VERSION_1))
    assert everything(*run) == {name: saved[name] for name in everything(*run)}
    assert model[1].num_batches_tracked.item() == scheduler.last_epoch == 6
    assert [state["step"] for state in optimizer.state.values()] == [6] * 5
    assert scheduler.get_last_lr() == [0.025]
    assert train(*run, epochs=1) == pytest.approx([0.649622, 0.594438, 0.525063], rel=1e-4)


@pytest.mark.parametrize(
    ("other", "message"),
    [
        ({"classes": 3}, r"5\.weight has shape"),
        ({"optimizer": "nesterov"}, "not SGD"),
        ({"schedule": "warm-up"}, "not a LinearLR"),
        ({"schedule": "none"}, "with a schedule"),
    ],
)
def test_a_checkpoint_of_another_run_changes_nothing(other, message):
    run = start(1, **other)
    train(*run, epochs=1)
    before = everything(*run)
    with pytest.raises(ValueError, match=f"{VERSION_1.name}.*{message}"):
        checkpoint.load(VERSION_1, *run)
    assert everything(*run) == before


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda saved: saved | {"format_version": 2}, "version 2: upgrade"),
        (lambda saved: saved | {"format_version": "1"}, "not a training checkpoint"),
        (lambda saved: saved["model"], "not a training checkpoint"),
        (lambda saved: [saved], "not a training checkpoint"),
        (lambda saved: saved | {"model": None}, "does not fit"),
        (lambda saved: saved | {"scheduler": []}, "does not fit"),
        (lambda saved: saved | {"random_state": {"bit_generator": "PCG64"}}, "does not fit"),
    ],
)
def test_a_newer_or_damaged_checkpoint_changes_nothing(tmp_path, damage, message):
    tinyres.save(damage(checkpoint.read(VERSION_1)), tmp_path / "damaged")
    run = start(1)
    before = everything(*run)
    with pytest.raises(ValueError, match=f"damaged.*{message}"):
        checkpoint.load(tmp_path / "damaged", *run)
    assert everything(*run) == before
