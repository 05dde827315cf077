import inspect
import random

import numpy as np
import pytest

import tinyres
import tinyres.data
from tests.patients import loops
from tests.patients.loops.kit import batches, mlp, step
from tinyres import diagnostics, nn, optim
from tinyres.nn import functional as F

QUICK = ("cleared_once_an_epoch", "cleared_before_the_step", "loss_wrapped_anew")


def marked(names):
    return [pytest.param(name, marks=[pytest.mark.long] * (name not in QUICK)) for name in names]


def watched(loop, *args, steps=None):
    tinyres.manual_seed(0)
    with np.errstate(all="ignore"), diagnostics.watch(steps) as run:
        loop(*args)
    return run


def line_of(loop, text):
    lines, first = inspect.getsourcelines(loop)
    return first + next(index for index, line in enumerate(lines) if text in line)


@pytest.mark.parametrize("name", marked(loops.SICK))
def test_the_cause_comes_first(name):
    loop, code = loops.SICK[name]
    assert loops.codes(loop, sick=True)[:1] == [code]


@pytest.mark.long
@pytest.mark.parametrize("name", [*loops.SICK, *loops.SOUND])
def test_a_sound_loop_has_no_finding(name):
    assert loops.codes(loops.SOUND.get(name) or loops.SICK[name][0], sick=False) == []


@pytest.mark.parametrize(
    "loop, step_number, op, text",
    [
        (loops.non_finite.distance_of_a_sample_from_itself, 51, "slope of 'sqrt'", ".sqrt()"),
        (loops.non_finite.one_sample_holds_nan, 71, "The data holds", "model(x)"),
        (loops.non_finite.missing_targets_masked_too_late, 4, "The data holds", "model(x)"),
    ],
)
def test_a_nan_has_its_step_its_op_and_their_line(loop, step_number, op, text):
    run = watched(loop, True)
    evidence = " ".join(str(run.report().findings[0]).split())
    assert f"step {step_number}." in evidence and op in evidence
    assert f"non_finite.py, line {line_of(loop, text)}" in evidence
    assert not run.has_ended  # the weights are ruined, so there is nothing more to see


@pytest.mark.long
def test_the_schedule_is_named_with_the_rates_that_it_gave():
    run = watched(loops.rates.warm_up_stepped_each_epoch, True)
    assert run.rates[39:41] == pytest.approx([1e-4, 2e-4])
    assert "0.0001 → 0.0003 (LambdaLR)" in (report := run.report()).notes[0]
    assert "LambdaLR" in report.findings[0].fix


def train(model, count=6):
    optimizer = optim.Adam(model.parameters(), 1e-2)
    for x, y in batches(count):
        step(optimizer, F.cross_entropy(model(x), y))


def test_watching_changes_no_number():
    def trained():
        tinyres.manual_seed(0)
        train(model := mlp(nn.BatchNorm1d(48), nn.Dropout(0.5)))
        return model

    plain = trained()
    with diagnostics.watch() as run:
        model = trained()
    run.report()
    assert run.updates == 6 and run.has_ended
    assert all(map(tinyres.equal, plain.state_dict().values(), model.state_dict().values()))


class Restless(nn.Module):
    """It draws from every kind of generator, and keeps every kind of state."""

    def __init__(self):
        super().__init__()
        self.layers, self.calls, self.sizes, self.mean = mlp(), 0, [], tinyres.zeros(64)
        self.own = [random.Random(0), np.random.default_rng(0), np.random.RandomState(0)]

    def forward(self, x):
        self.calls += 1
        self.sizes.append(len(x))
        self.mean += x.detach().mean(0) / 10
        noise = sum(each.random() for each in (*self.own, random, np.random))
        return self.layers((x - self.mean) * noise / (self.calls + len(self.sizes)))


def test_watching_runs_none_of_their_code():
    def trained():
        tinyres.manual_seed(0), random.seed(0), np.random.seed(0)
        model, fired = Restless(), []
        model.layers.register_forward_hook(lambda *_: fired.append("forward"))
        model.layers[0].weight.register_hook(lambda _: fired.append("backward"))
        train(model)
        return model.layers[0].weight.tolist(), fired, random.random(), np.random.rand()

    plain = trained()
    with diagnostics.watch(keep={1, 3}):
        assert trained() == plain


def test_the_report_leaves_the_models_state_and_the_shared_generators_alone():
    model = Restless()
    model.generator = model.own[1]

    def state():
        generators = random.getstate(), np.random.get_state()[1].tolist(), np.random.get_state()[2]
        own = model.own[0].getstate(), model.generator.bit_generator.state
        return model.calls, [*model.sizes], model.mean.tolist(), generators, own

    run = watched(train, model)
    before = state()
    run.report()
    assert state() == before


def test_again_gives_the_weights_of_the_kept_updates():
    model, seen = mlp(), []
    with diagnostics.watch(keep={2, 5}) as run:
        optimizer = optim.SGD(model.parameters(), 0.1)
        for x, y in batches(5):
            step(optimizer, F.cross_entropy(model(x), y))
            seen.append(model[0].weight.tolist())
    with run.at_start():
        again = [model[0].weight.tolist() for _ in run.again()]
    assert [a == b for a, b in zip(again, seen, strict=True)] == [True, True, False, True, True]


def test_it_stops_a_loop_that_catches_its_errors():
    model = mlp()
    with diagnostics.watch(4) as run:
        while True:
            try:
                train(model)
            except Exception:
                continue
    assert run.updates == 4 and not run.has_ended
    train(model)
    assert run.updates == 4


def test_at_start_gives_the_first_weights_and_all_batches():
    model = mlp()
    first = model[0].weight.detach().clone()
    run = watched(train, model)
    with run.at_start() as (same, x, y, optimizer, loss):
        assert same is model and model[0].weight.equal(first)
        assert (x.shape, y.shape, type(optimizer)) == ((192, 64), (192,), optim.Adam)
        assert loss(model(x[:32]), y[:32]).item() == pytest.approx(run.losses[0])
    assert not model[0].weight.equal(first)


def test_bare_tensors_get_the_scripts_names_and_a_measured_rate():
    table, out = tinyres.randn(9, 4).requires_grad_(), tinyres.randn(12, 9).requires_grad_()
    with diagnostics.watch() as run:
        for _ in range(3):
            ids = tinyres.randint(9, (8, 4))
            F.cross_entropy(table[ids[:, :3]].view(8, 12).tanh() @ out, ids[:, 3]).backward()
            for w in (table, out):
                w.data, w.grad = w.data - 0.25 * w.grad, None
    assert run.rates == pytest.approx([0.25] * 3, rel=1e-4)
    with run.at_start() as (model, x, y, _, loss):
        assert len(x) == 24  # although the script wrote view(8, 12)
        assert [layer.name for layer in diagnostics.probe(model, x, y, loss)] == ["table", "out"]


def test_summed_batches_are_one_update():
    run = watched(loops.updates.summed_batches_cleared_each_time, False, steps=5)
    assert (run.updates, len(run.losses)) == (5, 20)


def test_a_block_that_does_not_train_is_told_so():
    with pytest.raises(ValueError, match="no backward pass"):
        watched(mlp).report()
    with pytest.raises(ValueError, match="steps must be"):
        watched(mlp, steps=0)


@pytest.mark.cuda
def test_it_watches_on_the_gpu(cuda):
    model = mlp().cuda()
    optimizer = optim.SGD(model.parameters(), 0.1)
    with diagnostics.watch() as run:
        for x, y in batches(4, 8):
            F.cross_entropy(model(x.cuda()), y.cuda()).backward()
            optimizer.step()
    assert run.report().findings[0].code == "stale-gradients"


@pytest.mark.long
def test_a_run_that_loses_what_it_had_gained_is_not_passed():
    def loop():
        digits = tinyres.data.load("digits")
        x, y = tinyres.tensor(digits.x_train).flatten(1), tinyres.tensor(digits.y_train)
        model = nn.Sequential(nn.Linear(64, 32), nn.ReLU(), nn.Linear(32, 10))
        optimizer = optim.SGD(model.parameters(), 0.2)
        for number in range(300):
            optimizer.param_groups[0]["lr"] = 1.4 if 265 <= number < 280 else 0.2
            rows = tinyres.randint(len(x), (64,))
            optimizer.zero_grad()
            F.cross_entropy(model(x[rows]), y[rows]).backward()
            optimizer.step()

    assert [f.code for f in watched(loop).report().findings] == ["learning-rate-too-high"]
