import copy

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tinyres
from tinyres import nn, optim


def choices(**options):
    optional = {name: st.sampled_from(values) for name, values in options.items()}
    return st.fixed_dictionaries({}, optional=optional)


common = {"lr": [0.1, 0.0], "weight_decay": [0.3], "maximize": [True], "foreach": [False]}
adam = choices(betas=[(0.5, 0.8), (0.0, 0.0)], eps=[0.1], amsgrad=[True], **common)
OPTIONS = {
    "SGD": choices(momentum=[0.9], dampening=[0.4], **common)
    | choices(**common).map(lambda options: options | {"momentum": 0.8, "nesterov": True}),
    "Adam": adam,
    "AdamW": adam,
}


def start(library, name, options):
    """A matrix and a scalar with the defaults, and a vector with a rate of its own."""
    rng = np.random.default_rng(0)
    ps = [
        library.tensor(rng.normal(size=shape), requires_grad=True) for shape in ((2, 3), (), (4,))
    ]
    groups = [{"params": ps[:2]}, {"params": ps[2], "lr": 0.05}]
    return ps, getattr(library.optim, name)(groups, **options)


def run(library, ps, optimizer, steps):
    """The weights after each step. Every third step leaves one of them without a gradient."""
    path = []
    for step in steps:
        optimizer.zero_grad()
        sum((p * (step + 1)).sin().sum() for p in ps[step % 3 == 0 :]).backward()
        optimizer.step()
        path.append(np.concatenate([p.detach().numpy().ravel() for p in ps]))
    return np.array(path)


def with_tensors(convert, saved):
    state = {
        index: {k: v if isinstance(v, int) else convert(v.numpy().copy()) for k, v in entry.items()}
        for index, entry in saved["state"].items()
    }
    return saved | {"state": state}


@pytest.mark.parametrize("name", OPTIONS)
@given(data=st.data())
def test_each_step_is_pytorch_s(name, data):
    torch, options = pytest.importorskip("torch"), data.draw(OPTIONS[name])
    paths = [run(lib, *start(lib, name, options), range(8)) for lib in (tinyres, torch)]
    np.testing.assert_allclose(*paths, rtol=1e-10)


@pytest.mark.parametrize(
    ("name", "options"), [("SGD", {"momentum": 0.9}), ("AdamW", {"amsgrad": True})]
)
def test_the_state_moves_to_pytorch_and_back(name, options):
    torch = pytest.importorskip("torch")
    expected = run(torch, *start(torch, name, options), range(6))
    for first, second in ((tinyres, torch), (torch, tinyres)):
        (old, before), (new, after) = start(first, name, options), start(second, name, {"lr": 9})
        run(first, old, before, range(3))
        for source, target in zip(old, new, strict=True):
            target.data.copy_(second.tensor(source.detach().numpy()))
        after.load_state_dict(with_tensors(second.tensor, before.state_dict()))
        np.testing.assert_allclose(run(second, new, after, range(3, 6)), expected[3:], rtol=1e-10)


def step_with(optimizer, p, gradient):
    p.grad = tinyres.full_like(p, gradient)
    optimizer.step()


def test_adam_remembers_through_a_file(tmp_path):
    x = tinyres.zeros((), dtype=tinyres.float64, requires_grad=True)
    first, second = optim.Adam([x], 0.1), optim.Adam([x])
    step_with(first, x, 1)
    tinyres.save(first.state_dict(), tmp_path / "adam")
    second.load_state_dict(tinyres.load(tmp_path / "adam"))
    step_with(second, x, -1)
    assert x.item() == pytest.approx(-0.0947368, abs=1e-7)


def test_adam_stalls_instead_of_giving_nan_after_an_overflow():
    x = tinyres.ones(1, requires_grad=True)
    optimizer = optim.Adam([x])
    with np.errstate(over="ignore"):
        step_with(optimizer, x, 1e30)
    step_with(optimizer, x, 1)
    assert x.item() == 1


def test_momentum_neither_shares_nor_changes_the_gradient():
    x = tinyres.zeros(1, requires_grad=True)
    optimizer = optim.SGD([x], 1, momentum=0.5)
    step_with(optimizer, x, 1)
    optimizer.step()
    assert (x.item(), x.grad.item()) == (-2.5, 1)


def test_a_parameter_listed_twice_is_stepped_once_and_an_equal_one_is_not_skipped():
    x, y = (tinyres.zeros(2, requires_grad=True) for _ in range(2))
    optimizer = optim.SGD([x, y, x], 1)
    assert optimizer.step(lambda: (x + y).sum().backward() or "loss") == "loss"
    assert x.tolist() == y.tolist() == [-1, -1]


def test_a_step_between_forward_and_backward_is_caught():
    x = tinyres.ones(1, requires_grad=True)
    loss = x * x
    step_with(optim.SGD([x]), x, 1)
    with pytest.raises(RuntimeError, match="optimizer.step"):
        loss.backward()


def test_a_loaded_state_is_a_copy():
    (ps, first), (qs, second) = (start(tinyres, "Adam", {}) for _ in range(2))
    run(tinyres, ps, first, [1])
    second.load_state_dict(first.state_dict())
    before = repr(first.state_dict())
    run(tinyres, qs, second, [2])
    assert repr(first.state_dict()) == before != repr(second.state_dict())


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda ps: optim.SGD(ps), "not Adam"),
        (lambda ps: optim.AdamW(ps), "Adam and AdamW"),
        (lambda ps: optim.Adam(ps[:1]), r"\[1\] parameters, this one \[2\]"),
        (lambda ps: optim.Adam(ps[::-1]), r"has shape \(3,\), not \(3, 2\)"),
    ],
)
def test_another_optimizer_s_state_is_refused_whole(make, message):
    layer = nn.Linear(2, 3)
    own, other = optim.Adam(layer.parameters(), 0.5), make(list(layer.parameters()))
    layer(tinyres.ones(2)).sum().backward()
    own.step(), other.step()
    before = copy.deepcopy(own.state_dict())
    with pytest.raises(ValueError, match=message):
        own.load_state_dict(other.state_dict())
    assert repr(own.state_dict()) == repr(before)


@pytest.mark.parametrize(
    ("mistake", "error", "message"),
    [
        (lambda p: optim.SGD(p), TypeError, "list of tensors"),
        (lambda p: optim.SGD(nn.Linear(1, 1).parameters), TypeError, r"parameters\(\)"),
        (lambda p: optim.SGD([]), ValueError, "no parameters"),
        (lambda p: optim.SGD([p * 2]), TypeError, "leaf"),
        (lambda p: optim.SGD([{"params": p}, {"params": [p]}]), ValueError, "two groups"),
        (lambda p: optim.SGD([p], -1), ValueError, "lr"),
        (lambda p: optim.SGD([p], float("nan")), ValueError, "lr"),
        (lambda p: optim.SGD([p], nesterov=True), ValueError, "momentum"),
        (lambda p: optim.Adam([p], betas=(0.9, 1)), ValueError, "betas"),
        (lambda p: optim.Adam([p], momentum=0.9), TypeError, "momentum"),
        (lambda p: optim.AdamW([p], 0.1, (0.9, 0.99), 1e-8, 0.1), TypeError, "weight_decay"),
        (lambda p: optim.SGD([p], differentiable=True), TypeError, "no option .differentiable"),
    ],
)
def test_mistakes_are_named(mistake, error, message):
    with pytest.raises(error, match=message):
        mistake(tinyres.ones(1, requires_grad=True))
