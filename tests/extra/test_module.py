"""What PyTorch programs ask of a Module and its containers, and where they import things from."""

import importlib
import warnings

import numpy as np
import pytest
import threadpoolctl

import tinyres
from tinyres import nn

PATHS = """accelerator autograd backends backends.cudnn cuda distributions nn nn.functional nn.utils
    nn.utils.rnn optim optim.lr_scheduler utils.checkpoint utils.data""".split()  # noqa: SIM905
OURS_ALONE = {"ConvBlock", "LinearBlock", "Plain", "Residual", "ZeroPadShortcut", "record"}


@pytest.mark.parametrize("path", PATHS)
def test_the_paths_and_public_names_are_pytorch_s(path):
    ours = eval(f"tinyres.{path}")
    assert ours is importlib.import_module(f"tinyres.{path}")
    theirs = pytest.importorskip(f"torch.{path}")
    names = set(getattr(ours, "__all__", ())) - OURS_ALONE
    assert [name for name in names if not (hasattr(theirs, name) and hasattr(ours, name))] == []


def test_a_subclass_may_call_getattr():
    class Wrapper(nn.Module):
        def __init__(self, inner):
            super().__init__()
            self.inner = inner

        def __getattr__(self, name):
            try:
                return super().__getattr__(name)
            except AttributeError:
                return getattr(super().__getattr__("inner"), name)

    layer = nn.Linear(2, 3)
    assert Wrapper(layer).out_features == 3
    assert nn.Module.__getattr__(layer, "weight") is layer.weight
    assert not hasattr(Wrapper(layer), "unheard_of")


def test_a_property_s_own_error_is_shown():
    class Broken(nn.Module):
        size = property(lambda self: self.misspelt)

    with pytest.raises(AttributeError, match="misspelt"):
        _ = Broken().size


def test_things_are_found_by_path_and_in_the_registries():
    model = nn.Sequential(nn.ReLU(), nn.Sequential(norm := nn.BatchNorm1d(2)))
    assert model.get_submodule("1.0") is norm and model.get_submodule("") is model
    assert model.get_parameter("1.0.bias") is norm.bias
    assert model.get_buffer("1.0.running_var") is norm.running_var
    with pytest.raises(AttributeError, match="not one of the model's parameters"):
        model.get_parameter("1.0.running_var")
    assert next(model.named_parameters("top"))[0] == "top.1.0.weight"
    assert list(model.buffers(recurse=False)) == []

    model._modules["0"] = model._modules["last"] = tanh = nn.Tanh()
    assert (list(model._modules), model[0], model[2]) == (["0", "1", "last"], tanh, tanh)
    del norm._parameters["weight"]
    norm._buffers["weight"] = tinyres.ones(2)
    assert (list(norm._parameters), len(norm._buffers)) == (["bias"], 4)
    model._buffers = "a name of my own"
    assert norm.type(tinyres.float64).weight.dtype == tinyres.float64


EDITS = [
    "m.insert(1, new)",
    "m.insert(0, new)",
    "m.insert(3, new)",
    "m[-1] = new",
    "m += m[:1]",
]


@pytest.mark.parametrize("kind", ["nn.Sequential(*layers)", "nn.ModuleList(layers)"])
@pytest.mark.parametrize("edit", EDITS)
def test_a_list_is_edited_as_pytorch_s_is(kind, edit):
    found = []
    for T in (tinyres, pytest.importorskip("torch")):
        *layers, new = (T.nn.Linear(1, size) for size in range(1, 5))
        names = {"nn": T.nn, "layers": layers, "new": new}
        exec(f"m = {kind}; {edit}; m.append(nn.Linear(1, 9))", names)
        m = names["m"]
        found.append(
            [type(m).__name__, *m.state_dict(), *(m[i].out_features for i in range(len(m)))]
        )
    assert found[0] == found[1]


@pytest.mark.parametrize("edit", ["m.pop(0)", "del m[0]", "m + m"])
def test_other_edits_of_a_list_are_refused(edit):
    model = nn.Sequential(nn.ReLU())
    with pytest.raises((AttributeError, TypeError)):
        exec(edit, {"m": model})
    assert len(model) == 1


def test_an_index_and_the_length_look_at_no_other_layer():
    looks = []

    class Watched(nn.Sequential):
        def __getattribute__(self, name):
            looks.append(name)
            return super().__getattribute__(name)

    model = Watched(*(layers := [nn.ReLU() for _ in range(50)]))
    looks.clear()
    assert (len(model), model[20]) == (50, layers[20])
    assert [name for name in looks if name.isdigit() or name == "__dict__"] == ["20"]


def test_a_module_dict_is_a_dict():
    layers = nn.ModuleDict([("a", nn.ReLU())])
    layers.update({"b": nn.Tanh(), "c": nn.GELU()})
    assert isinstance(layers.pop("b"), nn.Tanh)
    assert (list(layers), "c" in layers, "training" in layers) == (["a", "c"], True, False)


@pytest.mark.parametrize("tracked", [False, True])
def test_a_backward_hook_sees_and_replaces_what_pytorch_s_does(tracked):
    def seen_by(T):
        seen, x = [], T.tensor([[1.0, -2.0]], requires_grad=tracked)
        model = T.nn.Sequential(T.nn.PReLU(), T.nn.Tanh())

        def hook(module, grad_input, grad_output):
            seen.extend(-99 if g is None else g.sum().item() for g in (*grad_input, *grad_output))
            return None if grad_input[0] is None else (2 * grad_input[0],)

        handles = [layer.register_full_backward_hook(hook) for layer in model]
        with warnings.catch_warnings(action="ignore"):
            (model(x) + model(3 * x)).sum().backward()
        for handle in handles:
            handle.remove()
        model(x).sum().backward()
        return [*seen, model[0].weight.grad.item()]

    assert seen_by(tinyres) == pytest.approx(seen_by(pytest.importorskip("torch")), rel=1e-4)


def test_a_script_s_first_lines_run():
    from tinyres.backends import cudnn
    from tinyres.utils.checkpoint import checkpoint

    cudnn.benchmark = True
    assert not tinyres.backends.mps.is_available()
    assert (tinyres.accelerator.current_accelerator() is None) != tinyres.cuda.is_available()
    assert checkpoint(tinyres.add, tinyres.ones(()), 2, use_reentrant=False).item() == 3
    tinyres.cuda.empty_cache()


def test_the_threads_can_be_limited():
    with threadpoolctl.threadpool_limits(2):
        tinyres.set_num_threads(1)
        assert {pool["num_threads"] for pool in threadpoolctl.threadpool_info()} == {1}


def test_the_gpu_s_memory_is_counted(cuda):
    before, kept = tinyres.cuda.memory_allocated(), tinyres.zeros(1024, device=cuda)
    tinyres.cuda.empty_cache()
    assert tinyres.cuda.memory_allocated() >= before + kept.array.nbytes


# Programs that could give other numbers than in PyTorch, in silence. Each leaves its result in r.
PROGRAMS = [
    "r = list(data.DataLoader([1700000001.0, 1700000031.0], 2))",
    "r = next(iter(data.DataLoader([range(3), range(1, 4)], 2)))",
    "o = optim.SGD([g := {'params': w}]); g['lr'] = 1; w.sum().backward(); o.step(); r = [w]",
    "o = optim.SGD([w], 0.1); T.no_grad()(o.step)(lambda: w.sum().backward()); r = [w]",
    "m.a = None; m.b = nn.Parameter(x); m.a = nn.Parameter(x + 1); r = m.parameters()",
    "m.a = None; m.b = nn.ReLU(); m.a = nn.Tanh(); r = [next(m.children())(x)]",
    "m.register_buffer('a', nn.Parameter(x)); m.b = nn.Parameter(x + 1); r = m.parameters()",
    "m.register_buffer('a', x); m.a = nn.Parameter(x + 1); r = [*m.buffers(), *m.parameters()]",
    "m.register_buffer('a', x); m.double(); r = [x, m.a]",
    "r = [replacing(nn.BatchNorm1d, reset_parameters=threes)(2).weight]",
    "r = [replacing(nn.LayerNorm, reset_parameters=threes)(2).weight]",
    "r = [replacing(nn.PReLU, reset_parameters=threes)().weight]",
    "r = [replacing(nn.TransformerEncoderLayer, **idle)(3, 1, norm_first=True)(x)]",
    "r = [replacing(nn.TransformerDecoderLayer, **idle)(3, 1, norm_first=True)(x, x)]",
    "r = [nn.Upsample(scale_factor=(1.2, 2), mode='bilinear')(x[None, None])]",
    "r = [(x * 1e-30).erf() * 1e30, (x.double() / 200).erf()]",
    "d = T.distributions.Normal(x, 1); d.loc = x + 1; r = [d.mean]",
]


@pytest.mark.parametrize("program", PROGRAMS)
def test_a_program_gives_pytorch_s_numbers(program):
    def run(T):
        names = {"T": T, "nn": T.nn, "optim": T.optim, "data": T.utils.data, "m": T.nn.Module()}
        names |= {"x": T.tensor([[1.0, -2, 3], [0.5, 4, -1]]), "w": T.ones(2, requires_grad=True)}
        names["replacing"] = lambda base, **methods: type("Mine", (base,), methods)
        names["threes"] = lambda layer: T.nn.init.constant_(layer.weight, 3)
        names["idle"] = dict.fromkeys(
            ("_sa_block", "_mha_block", "_ff_block"), lambda _, x, *a, **k: 0 * x
        )
        exec(program, names)
        return [each.detach().numpy() for each in names["r"]]

    for ours, theirs in zip(run(tinyres), run(pytest.importorskip("torch")), strict=True):
        np.testing.assert_allclose(
            ours, theirs, rtol=1000 * np.finfo((ours * 1.0).dtype).eps, strict=True
        )
