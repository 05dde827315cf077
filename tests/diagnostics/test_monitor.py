import math

import numpy as np
import pytest

import tinyres
from tinyres import models, nn, optim
from tinyres.diagnostics import Monitor


def train(model, monitor, steps, lr=0.1, device="cpu"):
    optimizer = optim.SGD(model.parameters(), lr)
    for _ in range(steps):
        optimizer.zero_grad()
        x, y = tinyres.randn(8, 4).to(device), tinyres.randint(3, (8,)).to(device)
        nn.functional.cross_entropy(model(x), y).backward()
        optimizer.step()
        monitor.record()


@pytest.mark.parametrize("every, steps", [(1, [1, 2, 3, 4, 5, 6]), (3, [3, 6])])
def test_the_update_is_that_of_one_step(every, steps):
    model = nn.Sequential(nn.Linear(4, 3))
    monitor = Monitor(model, every)
    train(model, monitor, 6)
    weight, grad = model[0].weight.detach().numpy(), model[0].weight.grad.numpy()
    assert monitor.steps == steps and list(monitor.history) == ["0.weight"]
    last = {quantity: values[-1] for quantity, values in monitor.history["0.weight"].items()}
    ratio = np.linalg.norm(0.1 * grad) / np.linalg.norm(weight + 0.1 * grad)
    expected = {"weight_std": weight.std(), "gradient_rms": np.sqrt((grad**2).mean())}
    assert last == pytest.approx(expected | {"update_ratio": ratio}, rel=1e-4)


def test_it_records_the_same_on_the_gpu(cuda):
    ratios = []
    for device in ("cpu", "cuda"):
        tinyres.manual_seed(0)
        model = models.MLP(4, 3, 3, 8)
        monitor = Monitor(model)
        train(model.to(device), monitor, 2, device=device)
        ratios.append(monitor.history["stem.1.weight"]["update_ratio"])
    assert ratios[0] == pytest.approx(ratios[1], rel=1e-4)


def test_frozen_zero_and_overflowed_weights_still_plot(tmp_path):
    model = nn.Sequential({"_first": nn.Linear(4, 4), r"a$\b$": nn.Linear(4, 3)})
    nn.init.zeros_(model[0].weight).requires_grad_(False)
    monitor = Monitor(model)
    model[1].weight.data[0, 0] = math.inf
    monitor.record()
    frozen = monitor.history["_first.weight"]
    assert math.isnan(frozen["gradient_rms"][0]) and math.isnan(frozen["update_ratio"][0])
    figure = monitor.plot(tmp_path / "monitor.png")
    labels = [text.get_text() for text in figure.legends[0].get_texts()]
    assert labels == ["_first.weight", r"a$\b$.weight"]
    assert (tmp_path / "monitor.png").read_bytes().startswith(b"\x89PNG")


def test_a_deep_model_has_a_line_for_each_layer_and_a_short_legend():
    model = models.MLP(4, 3, 30, 8)
    monitor = Monitor(model)
    train(model, monitor, 3, lr=0.01)
    figure = monitor.plot()
    assert [len(axes.lines) for axes in figure.axes] == [30] * 3
    assert len(figure.legends[0].get_texts()) == 10
    low, high = figure.axes[2].get_ylim()
    ratios = [r for series in monitor.history.values() for r in series["update_ratio"] if r > 0]
    assert low <= min(ratios) and max(ratios) <= high


def test_misuse_is_explained():
    with pytest.raises(ValueError, match="every"):
        Monitor(nn.Linear(2, 2), every=0)
    with pytest.raises(ValueError, match="no weight"):
        Monitor(nn.ReLU())
    with pytest.raises(ValueError, match="record"):
        Monitor(nn.Linear(2, 2)).plot()


def test_a_batch_is_measured_at_the_chosen_steps_and_changes_no_number():
    def weights(**options):
        tinyres.manual_seed(0)
        model = nn.Sequential(nn.Linear(4, 4), nn.BatchNorm1d(4), nn.Dropout(), nn.Linear(4, 3))
        train(model, monitor := Monitor(model, **options), 6)
        return monitor, [value.tolist() for value in model.state_dict().values()]

    batch = tinyres.randn(8, 4), tinyres.randint(3, (8,)), nn.functional.cross_entropy
    monitor, measured = weights(every={1, 5}, batch=batch)
    assert measured == weights()[1] and monitor.steps == [1, 5]
    assert list(monitor.losses) == list(monitor.layers) == [0, 1, 5]
    assert monitor.layers[0][0].weight_rms != monitor.layers[5][0].weight_rms
