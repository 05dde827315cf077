import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

import tinyres
from tinyres.optim import lr_scheduler

steps, factors = st.integers(1, 6), st.sampled_from([0.1, 0.5, 1.0])
schedules = st.one_of(
    st.tuples(st.just("LambdaLR"), st.just(lambda t: 1 / (t + 2))),
    st.tuples(st.just("LinearLR"), factors, factors | st.just(0.0), steps),
    st.tuples(st.just("StepLR"), steps, factors),
    st.tuples(st.just("MultiStepLR"), st.lists(st.integers(0, 6), max_size=4), factors),
    st.tuples(st.just("CosineAnnealingLR"), steps, st.sampled_from([0, 0.01])),
)


def start(library, specs):
    groups = [{"params": library.ones(1, requires_grad=True), "lr": lr} for lr in (0.1, 2)]
    optimizer = library.optim.SGD(groups)
    return optimizer, [getattr(library.optim.lr_scheduler, n)(optimizer, *a) for n, *a in specs]


def rates(optimizer, schedulers, count):
    found = []
    for _ in range(count):
        found += schedulers[-1].get_last_lr()
        optimizer.step()
        for scheduler in schedulers:
            scheduler.step()
    return found


@settings(max_examples=3 * settings().max_examples)
@given(st.lists(schedules, min_size=1, max_size=2))
@example([("LinearLR",), ("CosineAnnealingLR", 8)])
def test_the_rates_are_pytorch_s_alone_and_chained(specs):
    torch = pytest.importorskip("torch")
    expected = rates(*start(torch, specs), 20)
    assert rates(*start(tinyres, specs), 20) == pytest.approx(expected, rel=1e-9, abs=1e-14)


@pytest.mark.parametrize(
    ("spec", "expected"),
    [
        (("LinearLR", 0.25, 1, 3), [0.5, 1, 1.5, 2, 2]),
        (("StepLR", 2, 0.5), [2, 2, 1, 1, 0.5]),
        (("MultiStepLR", [1, 3, 3], 0.5), [2, 1, 1, 0.25, 0.25]),
        (("CosineAnnealingLR", 3), [2, 1.5, 0.5, 0, 0.5]),
        (("LambdaLR", lambda t: t), [0, 2, 4, 6, 8]),
    ],
)
def test_known_rates(spec, expected):
    assert rates(*start(tinyres, [spec]), 5)[1::2] == pytest.approx(expected)


@given(schedules, st.integers(0, 8))
def test_a_schedule_goes_on_from_its_state(spec, stop):
    (optimizer, [first]), (other, [second]) = start(tinyres, [spec]), start(tinyres, [spec])
    rates(optimizer, [first], stop)
    other.load_state_dict(optimizer.state_dict())
    second.load_state_dict(first.state_dict())
    assert rates(other, [second], 8) == rates(optimizer, [first], 8)


def test_another_schedule_s_state_is_refused():
    _, both = start(tinyres, [("StepLR", 2), ("LambdaLR", abs)])
    for own, other in (both, both[::-1]):
        with pytest.raises(ValueError, match=f"not a {type(own).__name__}"):
            own.load_state_dict(other.state_dict())


@pytest.mark.parametrize(
    ("name", "argument", "message"),
    [
        ("LinearLR", 0, "start_factor"),
        ("StepLR", 0, "step_size"),
        ("CosineAnnealingLR", 0, "T_max"),
        ("LambdaLR", [abs, abs, abs], "2 groups"),
    ],
)
def test_bad_settings_are_named(name, argument, message):
    with pytest.raises((ValueError, TypeError), match=message):
        getattr(lr_scheduler, name)(start(tinyres, [])[0], argument)


@pytest.mark.parametrize("library", ["tinyres", "torch"])
def test_a_lambda_schedule_s_functions_may_be_edited(library):
    optimizer, [schedule] = start(pytest.importorskip(library), [("LambdaLR", lambda t: 1)])
    schedule.lr_lambdas[1] = lambda t: 0.5
    assert rates(optimizer, [schedule], 2) == [0.1, 2, 0.1, 1]
    schedule.lr_lambdas = [lambda t: 0] * 2
    assert rates(optimizer, [schedule], 2)[2:] == [0, 0]
