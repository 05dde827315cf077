"""Batching, the top-level functions, and the advice for names that tinyres lacks."""

import math
import pickle
import re
import sys
from collections import OrderedDict, UserDict, namedtuple
from operator import attrgetter
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tinyres
from tinyres.core import backend
from tinyres.missing import ADVICE
from tinyres.utils.data import DataLoader, Subset, TensorDataset, random_split


@given(st.integers(0, 9), st.integers(1, 10), st.booleans(), st.booleans(), st.booleans())
def test_an_epoch_has_each_sample_once_beside_its_label(count, size, shuffle, drop_last, wrapped):
    labels = tinyres.arange(count)
    dataset = TensorDataset(labels.unsqueeze(1) * tinyres.ones(2), labels)
    dataset = Subset(dataset, range(count)) if wrapped else dataset
    loader = DataLoader(dataset, size, shuffle, drop_last=drop_last)
    batches = list(loader)
    sizes = [size] * (count // size) + ([count % size] if count % size and not drop_last else [])
    assert [len(y) for _, y in batches] == sizes and len(loader) == len(sizes)
    assert all(x.T.tolist() == [y.tolist()] * 2 and y.dtype == tinyres.int64 for x, y in batches)
    seen = [label for _, y in batches for label in y.tolist()]
    assert len(set(seen)) == len(seen) and (shuffle or seen == list(range(len(seen))))


def test_shuffling_changes_by_epoch_and_follows_the_seed():
    loader = DataLoader(range(20), 20, shuffle=True)
    first, second = (next(iter(loader)).tolist() for _ in range(2))
    tinyres.manual_seed(0)
    assert next(iter(loader)).tolist() == first != second


def test_samples_may_be_nested_and_hold_arrays_numbers_and_strings():
    samples = [{"x": (np.full(2, i, np.uint8), i / 2), "name": f"n{i}"} for i in range(2)]
    (batch,) = DataLoader(samples, 2)
    assert [(x.tolist(), x.dtype) for x in batch["x"]] == [
        ([[0, 0], [1, 1]], "u1"),
        ([0, 0.5], "f8"),
    ]
    assert batch["name"] == ["n0", "n1"]


Sample = namedtuple("Sample", "x more")


@pytest.mark.parametrize("mapping", [dict, OrderedDict, UserDict])
@pytest.mark.parametrize("library", ["tinyres", "torch"])
def test_named_fields_keep_their_containers(library, mapping):
    samples = [Sample(i, mapping(y=-i, raw=b"r")) for i in range(2)]
    (batch,) = pytest.importorskip(library).utils.data.DataLoader(samples, 2)
    assert (type(batch), type(batch.more), batch.more["raw"]) == (Sample, mapping, [b"r", b"r"])
    assert (batch.x.tolist(), batch.more["y"].tolist()) == ([0, 1], [0, -1])
    assert samples[0].more["y"] == 0


@pytest.mark.parametrize("shuffle", [False, True])
@pytest.mark.parametrize("library", ["tinyres", "torch"])
def test_a_loader_and_its_samplers_follow_data_that_grows(library, shuffle):
    data, rows = pytest.importorskip(library).utils.data, [0, 1]
    loader = data.DataLoader(rows, 2, shuffle, worker_init_fn=pytest.fail)
    samplers = [loader.sampler, data.SubsetRandomSampler(rows), data.RandomSampler(rows)]
    fixed = data.RandomSampler(rows, num_samples=2)
    rows.append(2)
    assert type(loader.sampler) is (data.RandomSampler if shuffle else data.SequentialSampler)
    assert [(len(each), sorted(each)) for each in samplers] == [(3, rows)] * 3
    assert (len(loader), len(list(loader)), len(fixed), samplers[2].num_samples) == (2, 2, 2, 3)


@pytest.mark.parametrize("library", ["tinyres", "torch"])
def test_a_data_set_may_fetch_a_whole_batch_at_once(library):
    class Tens(list):
        def __getitems__(self, rows):
            return [10 * self[row] for row in rows]

    data, tens = pytest.importorskip(library).utils.data, Tens(range(3))
    assert [batch.tolist() for batch in data.DataLoader(tens, 2)] == [[0, 10], [20]]
    assert [batch.tolist() for batch in data.DataLoader(data.Subset(tens, [2, 1]), 2)] == [[20, 10]]


@pytest.mark.parametrize("more", [{}, {"sampler": None, "collate_fn": None, "generator": None}])
def test_a_loader_that_an_earlier_release_pickled_goes_on(more):
    old = DataLoader.__new__(DataLoader)
    vars(old).update(more, dataset=range(5), batch_size=5, shuffle=True, drop_last=False)
    with tinyres.fork_rng():
        expected = tinyres.randperm(5).tolist()
    (batch,) = loader = pickle.loads(pickle.dumps(old))
    assert (batch.tolist(), len(loader.sampler)) == (expected, 5)


@pytest.mark.parametrize(
    ("lengths", "sizes"), [([7, 3], [7, 3]), ([0.8, 0.2], [8, 2]), ([1 / 3] * 3, [4, 3, 3])]
)
def test_random_split(lengths, sizes):
    parts = [list(part) for part in random_split(range(10), lengths)]
    assert [len(part) for part in parts] == sizes
    assert sorted(sum(parts, [])) == list(range(10)) != sum(parts, [])


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: TensorDataset(tinyres.ones(2), tinyres.ones(3)), r"\[2, 3\]"),
        (lambda: DataLoader([1], 0), "batch_size"),
        (lambda: random_split(range(10), [5, 4]), "add up to 10"),
        (lambda: random_split(range(10), [11, -1]), "add up to 10"),
        (lambda: tinyres.mm(tinyres.ones(2, 2), tinyres.ones(2)), "use @"),
        (lambda: tinyres.bmm(tinyres.ones(1, 2, 2), tinyres.ones(3, 2, 2)), "use @"),
    ],
)
def test_mistakes_are_named(mistake, message):
    with pytest.raises(ValueError, match=message):
        mistake()


@pytest.mark.parametrize(
    ("call", "expected"),
    [
        (lambda t, x: t.mm(x, t.t(x)), [[5, 11], [11, 25]]),
        (lambda t, x: t.bmm(x[None], x[None]), [[[7, 10], [15, 22]]]),
        (lambda t, x: t.dot(x[0], x[1]), 11),
        (lambda t, x: t.max(x, 5 - x), [[4, 3], [3, 4]]),
        (lambda t, x: t.min(x, t.tensor(1)), [[1, 1], [1, 1]]),
        (lambda t, x: t.max(x, 1)[1], [1, 1]),
        (lambda t, x: t.min(x, dim=0, keepdim=True).values, [[1, 2]]),
        (lambda t, x: t.max(x), 4),
        (lambda t, x: t.numel(x), 4),
        (lambda t, x: ((x > 2).type(t.float) / 2).sum(), 1),
        (lambda t, x: t.full_like(x.long(), 7.5), [[7, 7], [7, 7]]),
        (lambda t, x: [t.equal(x, x + 0), t.equal(x, x.T), t.equal(x[:1], x[0])], [1, 0, 0]),
        (lambda t, x: [t.allclose(x, x + 1e-6), t.allclose(x, x + 1e-3)], [True, False]),
        (lambda t, x: [t.allclose(x * t.inf, x * math.inf), t.allclose(x, x * t.nan)], [1, 0]),
        (lambda t, x: [t.is_tensor(x), t.is_tensor([1]), x.shape == t.Size([2, 2])], [1, 0, 1]),
        (lambda t, x: t.inference_mode()(lambda: x * 2)().requires_grad, False),
    ],
)
@pytest.mark.parametrize("library", ["tinyres", "torch"])
def test_top_level_functions(library, call, expected):
    t = pytest.importorskip(library)
    result = call(t, t.tensor([[1.0, 2.0], [3.0, 4.0]], requires_grad=True))
    assert (result.tolist() if t.is_tensor(result) else result) == expected


@pytest.mark.parametrize("name", ["normal_", "uniform_"])
def test_a_weight_s_data_is_filled_as_by_the_initializer(name):
    weight = tinyres.nn.Linear(3, 4).weight
    with tinyres.fork_rng():
        expected = getattr(tinyres.nn.init, name)(tinyres.empty(4, 3), 2, 5)
    getattr(weight.data, name)(2, 5)
    assert tinyres.equal(weight, expected)
    with pytest.raises(TypeError, match="would round"):
        getattr(weight.long(), name)()


def test_the_gpu_s_seed_is_the_one_seed(cuda):
    first = tinyres.rand(3)
    tinyres.cuda.manual_seed_all(0)
    assert tinyres.equal(tinyres.rand(3), first)


@pytest.mark.parametrize("name", ["manual_seed", "manual_seed_all"])
def test_without_a_gpu_its_seed_does_nothing(name, monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", None)
    state = tinyres.get_rng_state()
    getattr(tinyres.cuda, name)(7)
    assert tinyres.get_rng_state() == state


@pytest.mark.parametrize("library", ["tinyres", "torch"])
def test_a_device_has_a_type_and_an_index(library):
    t = pytest.importorskip(library)
    named = [t.device("cuda:0"), t.device("cuda", 0), t.device(t.device("cuda:0"))]
    named.append(pickle.loads(pickle.dumps(named[0])))
    assert {(device.type, device.index) for device in named} == {("cuda", 0)}
    assert t.device("cuda").index is t.ones(1).to("cpu:0").device.index is None
    assert t.device("cpu", 0).type == "cpu"


def test_there_is_one_gpu_unless_the_cpu_stands_in_for_all(monkeypatch):
    with pytest.raises(ValueError, match="'cuda:1'"):
        tinyres.device("cuda", 1)
    monkeypatch.setattr(backend, "cuda_means_cpu", True)
    x = tinyres.ones(1, device=tinyres.device("cuda", 1)).cuda().to("cuda:2")
    tinyres.cuda.synchronize()
    assert x.device == "cpu"


@pytest.mark.parametrize("names", ADVICE)
def test_a_missing_name_is_pytorch_s_and_says_what_to_use(names):
    def places(T):
        return T, T.autograd, T.cuda, T.nn, T.nn.Module()

    pairs = list(zip(places(tinyres), places(pytest.importorskip("torch")), strict=True))
    for name in names.split():
        asked = [ours for ours, theirs in pairs if hasattr(theirs, name)]
        assert asked, name
        for place in asked:
            with pytest.raises(AttributeError, match=f"has no (attribute )?'?{name}'?: "):
                getattr(place, name)
            assert not hasattr(place, "unheard_of")


def test_every_name_that_the_manual_lists_as_supported_exists():
    page = (Path(__file__).parents[1] / "docs" / "pytorch.md").read_text(encoding="utf-8")
    rows = page.split("## What is supported")[1].split("\n## ")[0].split("|---|---|\n")[1]
    within = {"autograd": tinyres.autograd.functional}
    for row in rows.split("\n\n")[0].splitlines():
        place, names = (" ".join(re.findall("`(.+?)`", cell)) for cell in row.split("|")[1:3])
        home = tinyres if place in ("", "tinyres") else attrgetter(place)(tinyres)
        for name in names.split():
            owner = within[place] if hasattr(within.get(place), name) else home
            assert attrgetter(name)(owner) is not None
