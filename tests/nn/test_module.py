import copy
import pickle

import numpy as np
import pytest

import tinyres
from tinyres import nn


def state(model):
    return {key: value.tolist() for key, value in model.state_dict().items()}


def tangle(torch):
    """A shared layer, a tied weight, an empty slot and both kinds of buffer."""
    model, shared = torch.nn.Module(), torch.nn.Linear(2, 2)
    model.body = torch.nn.Sequential(shared, torch.nn.BatchNorm1d(2), shared)
    model.register_buffer("saved", torch.ones(2))
    model.register_buffer("unsaved", torch.ones(2), persistent=False)
    model.gain = torch.nn.Parameter(torch.ones(2))
    model.register_parameter("absent", None)
    model.heads = torch.nn.ModuleDict({"b": torch.nn.Linear(2, 2), "a": torch.nn.ReLU()})
    model.heads["b"].weight = shared.weight
    model.rest = torch.nn.ModuleList([torch.nn.LayerNorm(2)])
    model.rest += [torch.nn.Dropout()]
    return model


def test_the_walks_give_pytorch_s_names_in_pytorch_s_order(torch):
    def walks(model):
        applied = []
        model.apply(lambda module: applied.append(type(module).__name__))
        found = model.named_children(), model.named_modules(), model.named_parameters()
        found += model.named_parameters(recurse=False), model.named_buffers()
        return [[name for name, _ in walk] for walk in found], list(model.state_dict()), applied

    assert walks(tangle(tinyres)) == walks(tangle(torch))


def test_a_shared_layer_runs_twice_and_is_listed_once():
    layer = nn.Linear(1, 1, bias=False)
    nn.init.constant_(layer.weight, 3)
    model = nn.Sequential(layer, layer)
    model(tinyres.ones(1)).backward()
    assert [p.grad.item() for p in model.parameters()] == [6]
    assert (len(model), list(model.state_dict())) == (2, ["0.weight", "1.weight"])


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda model: pickle.loads(pickle.dumps(model))])
def test_a_copy_keeps_its_ties_and_shares_nothing_with_the_original(clone):
    model = tangle(tinyres)
    model.gain.requires_grad = False
    twin, before = clone(model), state(model)
    assert state(twin) == before and not twin.gain.requires_grad
    assert twin.body[0] is twin.body[2] and twin.heads["b"].weight is twin.body[0].weight
    twin.body(tinyres.randn(3, 2)).sum().backward()
    tinyres.optim.SGD(twin.parameters(), 1).step()
    assert state(twin) != before and state(model) == before
    assert all(p.grad is None for p in model.parameters())


def test_hooks_run_in_order_replace_values_and_come_off():
    layer, x, seen = nn.Identity(), tinyres.tensor(1.0), []
    handles = [
        layer.register_forward_pre_hook(lambda module, args: args[0] + 1),
        layer.register_forward_pre_hook(lambda module, args: (args[0] * 3,)),
        layer.register_forward_hook(lambda module, args, y: y * 10),
        layer.register_forward_hook(lambda m, args, y: seen.append((m, args[0].item(), y.item()))),
    ]
    assert layer(x).item() == 60 and seen == [(layer, 6, 60)]
    twin = copy.deepcopy(layer)
    for handle in handles * 2:
        handle.remove()
    assert layer(x) is x and twin(x).item() == 60


def test_a_hook_may_remove_itself_or_last_for_a_with_block():
    layer, x = nn.Identity(), tinyres.tensor(1.0)
    once = layer.register_forward_hook(lambda module, args, y: once.remove() or y + 1)
    with layer.register_forward_hook(lambda module, args, y: y * 10):
        assert [layer(x).item(), layer(x).item()] == [20, 10]
    assert layer(x) is x


def test_train_reaches_a_child_s_own_train():
    class Frozen(nn.BatchNorm1d):
        def train(self, mode=True):
            return super().train(False)

    model = nn.Sequential(nn.Sequential(Frozen(2)), nn.Dropout())
    assert [module.training for module in model.train().modules()] == [True, True, False, True]
    assert not any(module.training for module in model.eval().modules())


@pytest.mark.parametrize(
    "hidden",
    [
        [nn.Linear(1, 1)],
        (nn.ReLU(), nn.Sequential(nn.Linear(1, 1))),
        {"a": [nn.Linear(1, 1)]},
        [nn.Parameter(tinyres.ones(1))],
    ],
)
def test_weights_in_a_plain_container_are_refused(hidden):
    model = nn.Sequential(nn.Linear(1, 1))
    model[0].layers = hidden
    for use in (model.parameters, model.state_dict, model.double):
        with pytest.raises(TypeError, match=r"0\.layers is a plain .*ModuleList"):
            use()


def test_a_plain_list_is_fine_when_its_weights_are_listed_elsewhere():
    model = nn.Sequential(nn.Linear(1, 1))
    model.notes = [model[0], model[0].bias, nn.ReLU(), 3, tinyres.ones(1)]
    assert list(model.state_dict()) == ["0.weight", "0.bias"]


def test_double_converts_in_place_and_keeps_counters_whole():
    model = tangle(tinyres)
    parameters, optimizer = list(model.parameters()), tinyres.optim.SGD(model.parameters(), 1)
    model.body(tinyres.randn(3, 2)).sum().backward()
    assert model.double() is model.to("cpu") is model
    assert all(a is b for a, b in zip(parameters, model.parameters(), strict=True))
    assert {p.dtype for p in (*parameters, model.unsaved, model.body[0].bias.grad)} == {
        np.dtype("f8")
    }
    assert model.body[1].num_batches_tracked.dtype == tinyres.int64
    model.body(tinyres.randn(3, 2).double()).sum().backward()
    before = state(model)
    optimizer.step()
    assert state(model) != before
    assert model.to("cpu", tinyres.float32).saved.dtype == tinyres.float32


def test_zero_grad_and_freezing():
    layer = nn.Linear(2, 1)
    layer(tinyres.ones(2)).backward()
    layer.zero_grad(set_to_none=False)
    assert layer.weight.grad.tolist() == [[0, 0]]
    layer.zero_grad()
    assert layer.weight.grad is None
    assert not layer.requires_grad_(False)(tinyres.ones(2)).requires_grad


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"1.bias": tinyres.ones(1)}, r"1\.bias has shape \(1,\) .* but \(3,\)"),
        ({"1.weight": tinyres.ones(1, 2)}, r"1\.weight has shape \(1, 2\) .* but \(3, 2\)"),
        ({"1.bias": None}, "missing 1.bias; unexpected nothing"),
        ({"2.bias": tinyres.ones(3)}, "missing nothing; unexpected 2.bias"),
        ({"1.bias": "text"}, "a tensor holds"),
    ],
)
def test_a_failed_load_changes_nothing(change, message):
    model, other = (nn.Sequential(nn.Linear(2, 2), nn.Linear(2, 3)) for _ in range(2))
    before = state(model)
    broken = {k: v for k, v in (other.state_dict() | change).items() if v is not None}
    with pytest.raises((ValueError, TypeError), match=message):
        model.load_state_dict(broken)
    assert state(model) == before


def test_a_lenient_load_copies_what_fits_and_lists_the_rest():
    layer, source = nn.Linear(2, 1), np.array([[1.0, 2.0]])
    result = layer.load_state_dict({"weight": source, "other": source}, strict=False)
    source[:] = 0
    assert (result.missing_keys, result.unexpected_keys) == (["bias"], ["other"])
    assert layer.weight.tolist() == [[1, 2]] and layer.weight.dtype == tinyres.float32


def test_a_slice_of_a_sequential_shares_its_layers_and_keeps_their_names():
    model, x = nn.Sequential(nn.Linear(2, 3), nn.ReLU(), nn.Linear(3, 1)), tinyres.randn(4, 2)
    assert tinyres.equal(model[1:](model[:1](x)), model(x)) and model[:0](x) is x
    tail = model[1:].append(nn.Tanh()).append(nn.Sigmoid())
    assert list(tail)[:2] == [model[1], model[-1]]
    assert [name for name, _ in tail.named_children()] == ["1", "2", "3", "4"]
    model[-2] = tail[-1]
    assert [type(layer) for layer in model] == [nn.Linear, nn.Sigmoid, nn.Linear]


def test_lists_and_dicts_of_modules():
    a, b = nn.ReLU(), nn.Tanh()
    assert list(nn.ModuleList(iter([a, b]))[::-1]) == [b, a]
    table = nn.ModuleDict([("b", b), ("a", b)])
    table["a"] = a
    assert (table.items(), len(table), "a" in table, table.a) == ([("b", b), ("a", a)], 2, True, a)


def test_repr():
    assert repr(nn.Sequential(nn.Sequential(nn.Linear(2, 3)), nn.ReLU())).splitlines() == [
        "Sequential(",
        "  (0): Sequential(",
        "    (0): Linear(in_features=2, out_features=3)",
        "  )",
        "  (1): ReLU()",
        ")",
    ]


USES = {
    "to": lambda model: model.double(),
    "save": lambda model: model.state_dict(),
    "load": lambda model: model.load_state_dict({}, strict=False),
}


@pytest.mark.parametrize(
    ("method", "refused"),
    [
        ("_apply", {"to"}),
        ("_save_to_state_dict", {"save", "load"}),
        ("get_extra_state", {"save", "load"}),
        ("state_dict", {"save", "load"}),
        ("_load_from_state_dict", {"load"}),
        ("set_extra_state", {"load"}),
    ],
)
def test_an_override_raises_where_pytorch_would_call_it(method, refused):
    base = type("Base", (nn.Linear,), {method: lambda *args: None})
    model = nn.Sequential(type("Mine", (base,), {})(1, 1))
    model(tinyres.ones(1)).backward()
    for name, use in USES.items():
        if name in refused:
            with pytest.raises(NotImplementedError, match=f"never call Mine.{method}"):
                use(model)
        else:
            use(model)


def test_attention_refuses_a_reset_of_its_own():
    mine = type("Mine", (nn.MultiheadAttention,), {"_reset_parameters": lambda self: None})
    with pytest.raises(NotImplementedError, match="never call Mine._reset_parameters"):
        mine(2, 1)


def test_a_model_may_wrap_its_own_state_dict():
    class Tagged(nn.Linear):
        def state_dict(self):
            return super().state_dict() | {"tag": tinyres.ones(1)}

    assert list(Tagged(1, 1).state_dict()) == ["weight", "bias", "tag"]


class Forgetful(nn.Module):
    def __init__(self):
        self.layer = nn.ReLU()


@pytest.mark.parametrize(
    ("mistake", "error", "message"),
    [
        (lambda m: Forgetful(), AttributeError, r"super\(\).__init__"),
        (lambda m: nn.Module()(1), NotImplementedError, "no forward"),
        (lambda m: setattr(m, "weight", m.weight * 2), TypeError, "nn.Parameter"),
        (lambda m: m.register_parameter("gain", tinyres.ones(1)), TypeError, "nn.Parameter"),
        (lambda m: m.register_buffer("mask", np.ones(1)), TypeError, "ndarray"),
        (lambda m: m.register_buffer("weight", tinyres.ones(1)), TypeError, "weight"),
        (lambda m: m.add_module("a.b", nn.ReLU()), KeyError, "dots"),
        (lambda m: nn.Sequential({"train": m}), KeyError, "own attributes"),
        (lambda m: nn.ModuleDict({"keys": m}), KeyError, "own attributes"),
        (lambda m: nn.Sequential(m, nn.ReLU), TypeError, r"nn.ReLU\(\)"),
        (lambda m: nn.Parameter([1.0]), TypeError, "not list"),
        (lambda m: m.to(tinyres.int64), TypeError, "floats"),
        (lambda m: m.train([1, 2]), ValueError, "True or False"),
        (lambda m: m.load_state_dict("weights.pt"), TypeError, r"tinyres.load\(path\)"),
    ],
)
def test_mistakes_are_named(mistake, error, message):
    with pytest.raises(error, match=message):
        mistake(nn.Linear(1, 1))


def test_a_sequential_is_no_module_list():
    """Programs ask, to decide whether to call a module or to loop over it."""
    assert not isinstance(nn.Sequential(nn.ReLU())[:1], nn.ModuleList)
    assert isinstance(nn.ModuleList([nn.ReLU()])[:1], nn.ModuleList)
