"""The further optimizers, schedules, samplers and distributions."""

import math
import warnings

import numpy as np
import pytest

import tinyres
from tinyres import nn
from tinyres.distributions import Bernoulli, Categorical, Normal
from tinyres.utils import data


@pytest.fixture
def torch():
    with warnings.catch_warnings(action="ignore"):  # about the order of its steps
        yield pytest.importorskip("torch")


OPTIMIZERS = [
    "RMSprop(w)",
    "RMSprop(w, 0.1, 0.8, 0.01, 0.1, 0.9, True)",
    "Adagrad(w)",
    "Adagrad(w, 0.1, 0.2, 0.1, 0.5, 0.01)",
    "Adadelta(w)",
    "Adadelta(w, 0.5, 0.7, 0.01, 0.1)",
    "Adamax(w)",
    "Adamax(w, 0.1, (0.5, 0.7), 0.01, 0.1)",
]


def descend(T, optimizer, state=None, start=(1.0, -2.0, 0.0), device="cpu"):
    w = T.tensor(start, dtype=T.float64, device=device, requires_grad=True)
    optimizer = eval(f"T.optim.{optimizer}", {"T": T, "w": [w]})
    if state:
        optimizer.load_state_dict(state)
    for _ in range(5):
        optimizer.zero_grad()
        (3 * w).cos().sum().backward()
        optimizer.step()
    return w.tolist(), optimizer.state_dict()


@pytest.mark.parametrize("optimizer", OPTIMIZERS)
def test_steps_are_pytorch_s_and_go_on_from_its_state(optimizer, torch):
    (ours, own_state), (theirs, state) = (descend(T, optimizer) for T in (tinyres, torch))
    assert ours == pytest.approx(theirs, rel=1e-10)
    assert own_state["state"][0].keys() == state["state"][0].keys()
    as_arrays = state | {"state": {0: {k: v.numpy().copy() for k, v in state["state"][0].items()}}}
    expected, _ = descend(torch, optimizer, state, theirs)
    assert descend(tinyres, optimizer, as_arrays, theirs)[0] == pytest.approx(expected, rel=1e-10)


@pytest.mark.parametrize("optimizer", OPTIMIZERS)
def test_cupy_takes_the_same_steps(optimizer, cuda):
    assert descend(tinyres, optimizer, device=cuda)[0] == pytest.approx(
        descend(tinyres, optimizer)[0]
    )


SCHEDULES = [
    "ExponentialLR(o, 0.9)",
    "ConstantLR(o, 0.5, 3)",
    "LambdaLR(o, [lambda t: t, lambda t: 0.9**t])",
    "CosineAnnealingWarmRestarts(o, 3)",
    "CosineAnnealingWarmRestarts(o, 2, 2, 0.01)",
    "OneCycleLR(o, [1, 2], 20)",
    "OneCycleLR(o, 1, None, 4, 5, 0.2, 'linear', False, three_phase=True)",
    "CyclicLR(o, 0.1, [1, 2], 3)",
    "CyclicLR(o, 0.1, 1, 2, 3, 'triangular2')",
    "CyclicLR(o, 0.1, 1, 2, mode='exp_range', gamma=0.9, cycle_momentum=False)",
    "ChainedScheduler([ConstantLR(o, 0.5, 3), ExponentialLR(o, 0.9)])",
    "SequentialLR(o, [LinearLR(o, 0.1, 1, 4), CosineAnnealingLR(o, 6), ConstantLR(o)], [4, 9])",
    "ReduceLROnPlateau(o, patience=1, cooldown=2, min_lr=[0.005, 0])",
    "ReduceLROnPlateau(o, 'max', 0.5, 0, 0.5, 'abs')",
]


def schedule_for(T, text, kind="Adam", optimizer=None):
    model = T.nn.Linear(1, 1)
    groups = [{"params": model.weight, "lr": 0.1}, {"params": model.bias, "lr": 2.0}]
    optimizer = optimizer or getattr(T.optim, kind)(groups)
    names = {name: getattr(T.optim.lr_scheduler, name) for name in dir(T.optim.lr_scheduler)}
    return model, optimizer, eval(text, names | {"o": optimizer})


def settings_over(steps, optimizer, schedule):
    found = []
    for step in steps:
        found += schedule.get_last_lr()
        found += [g["betas"][0] if "betas" in g else g["momentum"] for g in optimizer.param_groups]
        schedule.step(*[math.sin(step)] * ("Plateau" in type(schedule).__name__))
    return found


@pytest.mark.parametrize("kind", ["SGD", "Adam"])
@pytest.mark.parametrize("text", SCHEDULES)
def test_rates_and_momenta_are_pytorch_s(text, kind, torch):
    ours, theirs = (
        settings_over(range(20), *schedule_for(T, text, kind)[1:]) for T in (tinyres, torch)
    )
    assert ours == pytest.approx(theirs, rel=1e-9, abs=1e-14)


@pytest.mark.parametrize(
    "text",
    [
        "StepLR(o, 2, 0.5, %d)",
        "MultiStepLR(o, [2, 4, 6], 0.5, %d)",
        "ExponentialLR(o, 0.5, %d)",
        "ConstantLR(o, 0.5, 4, %d)",
        "LinearLR(o, 0.1, 1, 7, %d)",
        "CosineAnnealingLR(o, 9, 0.01, %d)",
        "LambdaLR(o, lambda t: 1 / (1 + t), %d)",
        "OneCycleLR(o, 1, 20, last_epoch=%d)",
    ],
)
def test_last_epoch_resumes_as_in_pytorch(text, torch):
    def resumed(T):
        _, optimizer, first = schedule_for(T, text % -1)
        settings_over(range(4), optimizer, first)
        return settings_over(range(5), *schedule_for(T, text % 3, optimizer=optimizer)[1:])

    assert resumed(tinyres) == pytest.approx(resumed(torch), rel=1e-9)


@pytest.mark.parametrize("stop", [0, 5])
@pytest.mark.parametrize("text", SCHEDULES)
def test_a_schedule_goes_on_from_a_checkpoint(text, stop, tmp_path):
    first, second = schedule_for(tinyres, text), schedule_for(tinyres, text)
    settings_over(range(stop), *first[1:])
    tinyres.checkpoint.save(tmp_path / "run", *first)
    tinyres.checkpoint.load(tmp_path / "run", *second)
    assert settings_over(range(9), *second[1:]) == settings_over(range(9), *first[1:])


def test_a_schedule_of_one_s_own_and_a_step_to_part_of_an_epoch():
    class WarmUp(tinyres.optim.lr_scheduler.LRScheduler):
        def get_lr(self):
            return [base * self.last_epoch / 4 for base in self.base_lrs]

    _, optimizer, restarts = schedule_for(tinyres, "CosineAnnealingWarmRestarts(o, 3)")
    restarts.step(4.5)
    assert restarts.get_last_lr() == pytest.approx([0.05, 1])
    assert settings_over(range(3), optimizer, WarmUp(optimizer))[1::4] == [0, 0.5, 1]


@pytest.mark.parametrize("kind", ["SGD", "Adam", "AdamW"])
def test_switches_that_change_no_result_are_accepted(kind):
    plain = descend(tinyres, f"{kind}(w)")[0]
    assert descend(tinyres, f"{kind}(w, foreach=True, fused=None, maximize=False)")[0] == plain
    with pytest.raises(TypeError, match="moment"):
        descend(tinyres, f"{kind}(w, moment=True)")


def test_clipping_by_value_and_weights_as_a_vector():
    layer = nn.Linear(2, 1)
    nn.utils.vector_to_parameters(tinyres.tensor([1.0, -2, 3]), layer.parameters())
    (nn.utils.parameters_to_vector(layer.parameters()) ** 2).sum().backward()
    nn.utils.clip_grad_value_(layer.parameters(), 3)
    assert (layer.weight.grad.tolist(), layer.bias.grad.tolist()) == ([[2, -3]], [3])


def batches(dataset, **options):
    return [batch.tolist() for batch in data.DataLoader(dataset, 2, **options)]


def test_samplers_set_the_order():
    rows = data.ConcatDataset([range(3), [], range(3, 5)])
    assert batches(rows, sampler=data.SequentialSampler(rows)) == [[0, 1], [2, 3], [4]]
    assert batches(rows, sampler=[-1, 3, 0], drop_last=True) == [[4, 3]]
    assert batches(rows, sampler=data.WeightedRandomSampler([0, 0, 5, 0, 0], 3)) == [[2, 2], [2]]
    assert sorted(*batches(rows, sampler=data.SubsetRandomSampler([4, 1]))) == [1, 4]
    assert sorted(data.RandomSampler(rows, num_samples=10)) == sorted([*range(5)] * 2)
    endless = data.DataLoader(rows, 8, sampler=data.RandomSampler(rows, True, 10**10))
    assert (len(endless), len(next(iter(endless)))) == (10**10 // 8, 8)
    with pytest.raises(ValueError, match="leave out shuffle"):
        data.DataLoader(rows, shuffle=True, sampler=[0])


@pytest.mark.parametrize(
    "draw",
    [
        "data.random_split(range(20), [0.5, 0.5], g)[0].indices",
        "batches(range(20), shuffle=True, generator=g)",
        "list(data.RandomSampler(range(20), generator=g))",
        "list(data.SubsetRandomSampler(range(20), g))",
        "list(data.WeightedRandomSampler([1, 2, 3], 20, generator=g))",
    ],
)
def test_a_generator_of_one_s_own_moves_on_and_leaves_the_shared_one_alone(draw):
    state, (first, second) = tinyres.get_rng_state(), (tinyres.Generator() for _ in range(2))
    found = [eval(draw, globals() | {"g": g}) for g in (first, second, first)]
    assert found[0] == found[1] != found[2]
    assert tinyres.get_rng_state() == state


def test_a_stream_and_a_collate_function():
    class Stream(data.IterableDataset[int]):
        def __iter__(self):
            return iter(range(3))

    assert batches(Stream()) == [[0, 1], [2]]
    ragged = [tinyres.ones(1), tinyres.ones(2)]
    assert batches(ragged, collate_fn=nn.utils.rnn.pad_sequence) == [[[1, 1], [0, 1]]]


@pytest.mark.parametrize(
    "text",
    [
        "Normal(x, x[0].exp()).log_prob(x.sin())",
        "Normal(0, x.exp()).entropy()",
        "kl_divergence(Normal(x, x.exp()), Normal(0.5, 2))",
        "Categorical(x.exp()).log_prob(T.tensor([[2], [0], [1]]))",
        "Categorical(logits=x).log_prob(T.tensor(1)) + Categorical(logits=x).entropy()",
        "Bernoulli(x.sigmoid()).log_prob((x[0] > 0).to(x)) + Bernoulli(logits=x).entropy()",
    ],
)
def test_distributions_are_pytorch_s(text, torch):
    found = []
    for T in (tinyres, torch):
        x = T.tensor(np.sin(np.arange(6.0)).reshape(2, 3), requires_grad=True)
        y = eval(text, {n: getattr(T.distributions, n) for n in dir(T.distributions)} | locals())
        (y * y).sum().backward()
        found.append([y.detach().numpy(), x.grad.numpy()])
    for ours, theirs in zip(*found, strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-6, strict=True)


@pytest.mark.parametrize(
    "text",
    [
        "Bernoulli(1.5{})",
        "Bernoulli(-0.5{})",
        "Bernoulli(logits=nan{})",
        "Bernoulli(0.5{}).log_prob(T.tensor(0.5))",
        "Normal(nan, 1{})",
        "Normal(0, -1{})",
        "Normal(0, 1{}).log_prob(nan)",
        "Categorical(T.zeros(2){})",
        "Categorical(T.tensor([2.0, -1]){})",
        "Categorical(logits=nan.expand(2){})",
        "Categorical(T.ones(2){}).log_prob(T.tensor(0.5))",
    ],
)
@pytest.mark.parametrize("library", ["tinyres", "torch"])
def test_what_lies_outside_a_distribution_is_refused_unless_asked(library, text):
    T = pytest.importorskip(library)
    names = {name: getattr(T.distributions, name) for name in dir(T.distributions)}
    names |= {"T": T, "nan": T.tensor(math.nan)}
    with pytest.raises(ValueError):
        eval(text.format(""), names)
    with np.errstate(invalid="ignore"):
        eval(text.format(", validate_args=False"), names)


def test_draws_have_the_right_shapes_and_means():
    probs = tinyres.tensor([[0.0, 0.5, 0.5], [1, 0, 0]])
    for draws, mean in (
        (Categorical(probs).sample((2000,)), [1.5, 0]),
        (Bernoulli(probs[0]).sample((2000,)), [0, 0.5, 0.5]),
        (Normal(probs[1], 0.5).sample((2000,)), [1, 0, 0]),
    ):
        assert draws.float().mean(0).tolist() == pytest.approx(mean, abs=0.05)
    assert Categorical(probs[1]).sample().shape == ()
    scale = tinyres.ones(2000, requires_grad=True)
    Normal(0, scale).rsample().sum().backward()
    assert scale.grad.std().item() == pytest.approx(1, abs=0.05)
