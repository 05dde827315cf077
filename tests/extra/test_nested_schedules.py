"""Schedules inside one another, new groups, and what earlier releases saved."""

import pickle
import warnings

import pytest
from hypothesis import assume, example, given, settings
from hypothesis import strategies as st

import tinyres

SINGLE = [
    "LambdaLR(o, lambda t: 1 / (t + 2))",
    "LinearLR(o, 0.01, total_iters=1)",
    "LinearLR(o, 0.5, 0.1, 4)",
    "LinearLR(o, 0.1, 1, 2.5)",
    "StepLR(o, 2, 0.5)",
    "MultiStepLR(o, [0, 1.5, 3, 3], 0.5)",
    "CosineAnnealingLR(o, 7)",
    "CosineAnnealingLR(o, 2, 0.01)",
    "ExponentialLR(o, 0.9)",
    "ConstantLR(o, 0.5, 3)",
    "ConstantLR(o, 0.5, 0)",
    "CosineAnnealingWarmRestarts(o, 3)",
    "CosineAnnealingWarmRestarts(o, 2, 2, 0.01)",
    "CyclicLR(o, 0.03, 1, 3)",
    "CyclicLR(o, 0.5, 3, 1, 2, 'triangular2', cycle_momentum=False)",
    # PyTorch keeps this one's settings in the groups, where other cycles would overwrite them.
    "OneCycleLR(o, 1, 30, base_momentum=0.8, max_momentum=0.9)",
]


@st.composite
def combined(draw, parts):
    inner = draw(st.lists(parts, min_size=1, max_size=3))
    if draw(st.booleans()):
        return f"ChainedScheduler([{', '.join(inner)}])"
    milestones = sorted(draw(st.integers(0, 8)) for _ in inner[1:])
    return f"SequentialLR(o, [{', '.join(inner)}], {milestones})"


nestings = combined(st.recursive(st.sampled_from(SINGLE), combined, max_leaves=4))


def build(text, T=tinyres):
    groups = [{"params": T.ones(1, requires_grad=True), "lr": lr} for lr in (0.1, 2.0)]
    names = {name: getattr(T.optim.lr_scheduler, name) for name in dir(T.optim.lr_scheduler)}
    return eval(text, names | {"o": T.optim.SGD(groups)})


def settings_of(schedule):
    return [group[key] for group in schedule.optimizer.param_groups for key in ("lr", "momentum")]


def run(schedule, count):
    found = []
    for _ in range(count):
        found += settings_of(schedule)
        schedule.step()
    return found


def assert_as_in_pytorch(story):
    """story(library) yields numbers. They must agree for as long as PyTorch goes on."""
    torch, expected = pytest.importorskip("torch"), []
    with warnings.catch_warnings(action="ignore"):  # about the order of its steps
        try:
            for number in story(torch):
                expected.append(number)
        except NotImplementedError:  # at a milestone, it cannot start a nested schedule
            assume(expected)
    found = list(story(tinyres))[: len(expected)]
    assert found == pytest.approx(expected, rel=1e-9, abs=1e-13)


@given(nestings)
@example("SequentialLR(o, [LinearLR(o, 0.01, total_iters=1), CosineAnnealingLR(o, 9)], [0])")
@example("SequentialLR(o, [ChainedScheduler([ConstantLR(o), ExponentialLR(o, 0.9)])], [])")
@example("SequentialLR(o, [SequentialLR(o, [LinearLR(o), CosineAnnealingLR(o, 5)], [3])], [])")
@example("SequentialLR(o, [LinearLR(o), CyclicLR(o, 0.01, 1, 3)], [4])")
@example("SequentialLR(o, [StepLR(o, 2), ConstantLR(o, 0.5, 0)], [1])")
def test_any_nesting_gives_pytorch_s_rates_and_momenta(text):
    assert_nested_as_in_pytorch(text)


@pytest.mark.long
@settings(max_examples=10 * settings().max_examples)
@given(nestings)
def test_many_more_nestings(text):
    assert_nested_as_in_pytorch(text)


def assert_nested_as_in_pytorch(text):
    def story(T):
        schedule = build(text, T)
        yield from settings_of(schedule)
        for _ in range(14):
            schedule.step()
            yield from settings_of(schedule)

    assert_as_in_pytorch(story)


@pytest.mark.parametrize(
    "inner",
    [
        "ChainedScheduler([ConstantLR(o, 0.5, 3), ExponentialLR(o, 0.9)])",
        "SequentialLR(o, [LinearLR(o, 0.1, 1, 2), CosineAnnealingLR(o, 6)], [2])",
    ],
)
def test_after_a_milestone_a_nested_schedule_runs_as_it_would_alone(inner):
    outer = build(f"SequentialLR(o, [ConstantLR(o), {inner}], [3])")
    run(outer, 3)
    assert run(outer, 8) == pytest.approx(run(build(inner), 8))


def test_warm_restarts_jump_to_an_epoch_as_pytorch_s_do():
    def story(T):
        schedule = build("CosineAnnealingWarmRestarts(o, 2, 2, 0.01)", T)
        for epoch in (None, 5, None, 0, None, 2.5, 9):
            schedule.step(epoch)
            yield from (*settings_of(schedule), schedule.last_epoch)

    assert_as_in_pytorch(story)


@given(nestings | st.sampled_from(SINGLE))
def test_the_last_rates_are_the_schedule_s_own_also_when_resumed(text):
    def story(T):
        schedule, resumed = build(text, T), build(text, T)
        for _ in range(3):
            schedule.optimizer.param_groups[0]["lr"] = 7.0
            yield from schedule.get_last_lr()
            schedule.step()
        resumed.load_state_dict(schedule.state_dict())
        yield from resumed.get_last_lr()

    assert_as_in_pytorch(story)


def test_at_a_milestone_a_schedule_of_one_s_own_meets_the_rate_as_it_is():
    def story(T):
        class Halving(T.optim.lr_scheduler.LRScheduler):
            def get_lr(self):
                return [group["lr"] / 2 for group in self.optimizer.param_groups]

        first = build("ExponentialLR(o, 0.9)", T)
        parts = first.optimizer, [first, Halving(first.optimizer)], [2]
        yield from run(T.optim.lr_scheduler.SequentialLR(*parts), 5)

    assert_as_in_pytorch(story)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("StepLR(o, 2, 0.5)", [8, 4, 4, 2]),
        ("LambdaLR(o, lambda t: 1 / (t + 1))", [8, 8 / 3, 2, 8 / 5]),
        ("CosineAnnealingWarmRestarts(o, 2)", [8, 8, 4, 8]),
        ("SequentialLR(o, [ConstantLR(o), ExponentialLR(o, 0.5)], [2])", [8, 8, 4, 2]),
        ("ChainedScheduler([StepLR(o, 2, 0.5), ExponentialLR(o, 0.5)])", [8, 2, 1, 0.25]),
        ("LambdaLR(o, [abs, abs])", [8] * 4),  # these have no settings for a third group
        ("OneCycleLR(o, 1, 30)", [8] * 4),
        ("CyclicLR(o, 0.03, 1, 3)", [8] * 4),
    ],
)
def test_a_group_may_be_added_later(text, expected):
    schedule, twin = build(text), build(text)
    run(schedule, 1)
    schedule.optimizer.add_param_group({"params": tinyres.ones(1, requires_grad=True), "lr": 8})
    found = run(schedule, 4)
    assert found[4::6] == pytest.approx(expected)
    assert found[0::6] == run(twin, 5)[4::4]


def test_a_plateau_lowers_a_new_group_too():
    schedule = build("ReduceLROnPlateau(o, factor=0.5, patience=0, min_lr=3)")
    schedule.optimizer.add_param_group({"params": tinyres.ones(1, requires_grad=True), "lr": 8})
    for _ in range(3):
        schedule.step(1.0)
    assert (schedule.get_last_lr(), schedule.last_epoch) == ([0.1, 2, 3], 3)


@given(nestings, st.integers(0, 9))
def test_any_nesting_goes_on_from_its_state(text, stop):
    first, second = build(text), build(text)
    run(first, stop)
    second.optimizer.load_state_dict(first.optimizer.state_dict())
    second.load_state_dict(first.state_dict())
    assert second.state_dict() == first.state_dict()
    assert run(second, 9) == run(first, 9)


def test_what_earlier_releases_saved_has_no_step_count_and_goes_on():
    state = {"step_size": 2, "gamma": 0.5, "base_lrs": [0.1, 2.0], "last_epoch": 3}
    loaded, inside = build("StepLR(o, 9)"), build("ChainedScheduler([StepLR(o, 9)])")
    loaded.load_state_dict(state)
    inside.load_state_dict({"_schedulers": [state], "last_epoch": 3})
    pickled = object.__new__(type(loaded))
    vars(pickled).update(state, optimizer=build("StepLR(o, 9)").optimizer)
    for schedule in (loaded, inside._schedulers[0], pickle.loads(pickle.dumps(pickled))):
        assert run(schedule, 4)[2::4] == [2, 1, 1, 0.5]
        assert schedule._step_count == 8


def test_a_state_that_differs_deep_inside_changes_nothing():
    text = "ChainedScheduler([StepLR(o, 2), ChainedScheduler([%s])])"
    own, other = build(text % "LinearLR(o)"), build(text % "ConstantLR(o)")
    before = own.state_dict()
    other.step()
    with pytest.raises(ValueError, match="not a ChainedScheduler like this"):
        own.load_state_dict(other.state_dict())
    assert own.state_dict() == before
