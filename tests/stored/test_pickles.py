"""What each release pickled still opens, and does what it did."""

import importlib
import pickle
import subprocess
import sys
from pathlib import Path

import pytest

import tinyres
from tests.stored.write import copied, next_rates
from tinyres import nn

PICKLES = sorted(Path(__file__).parent.glob("*.pickle"))
each_release = pytest.mark.parametrize("path", PICKLES, ids=lambda path: path.stem)
FULLEST = Path(__file__).with_name("8338692.pickle")  # the earlier ones hold only models


def first(output):
    return output[0] if isinstance(output, tuple) else output


@each_release
def test_models_give_the_same_outputs_and_train_on(path):
    stored = pickle.loads(path.read_bytes())
    for model, args, expected in stored["calls"]:
        assert tinyres.allclose(first(model(*args)), first(expected), atol=1e-5), model
        assert model.load_state_dict(model.state_dict()) == ([], [])
    model, args, _ = stored["calls"][0]
    before = model[0].weight.detach().clone()
    model.train()(*args)[:, 0].sum().backward()
    stored["optimizer"].step()
    assert not model[0].weight.equal(before)


@each_release
def test_every_public_layer_and_function_is_found(path):
    stored = pickle.loads(path.read_bytes())
    assert len(stored["classes"]) > 30
    assert [name for name, cls in stored["classes"].items() if cls is not getattr(nn, name)] == []
    stored["functions"].pop("upsample", None)  # a second name of interpolate
    assert [
        name
        for name, f in stored["functions"].items()
        if f.__name__ != getattr(nn.functional, name).__name__
    ] == []
    for place, name, found in stored.get("elsewhere", ()):
        assert found is getattr(importlib.import_module(f"tinyres.{place}"), name)


def test_schedules_go_on_from_a_pickle_and_from_a_state_dict():
    for schedule, state, expected in pickle.loads(FULLEST.read_bytes())["schedules"]:
        twin = copied(schedule)
        twin.load_state_dict(state)
        assert next_rates(schedule) == pytest.approx(expected) == next_rates(twin)


def test_other_things_give_the_same_answers():
    for it, question, answer in pickle.loads(FULLEST.read_bytes())["others"]:
        assert repr(eval(question, {"it": it})) == repr(answer), it


def test_a_pickle_may_be_the_first_to_import_tinyres():
    program = r"import pickle; print(pickle.loads(b'ctinyres.compat.functional.in_place\nrelu\n.'))"
    assert "function relu" in subprocess.check_output([sys.executable, "-c", program], text=True)


@pytest.mark.parametrize("name", ["tan", "log10", "floor", "clamp_min"])
def test_a_method_can_be_pickled(name):
    method = getattr(tinyres.Tensor, name)
    assert pickle.loads(pickle.dumps(method)) is method


def test_a_function_that_is_now_only_a_method_is_found():
    assert pickle.loads(b"ctinyres.ops.shapes\ndim\n.")(tinyres.ones(2, 3)) == 2
