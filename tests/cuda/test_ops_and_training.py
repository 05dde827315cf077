import copy
import sys
from functools import partial

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tinyres
from tests.support import op_cases, op_checks
from tinyres import checkpoint, diagnostics, models, nn, optim
from tinyres.core import backend
from tinyres.nn import functional as F

MODELS = {
    "mlp": partial(models.MLP, 64, 10, 6, 16, residual=True, norm="layer", learn_scale=True),
    "convnet": partial(models.DigitConvNet, (1, 8, 8)),
    "resnet": partial(models.CifarResNet, 1, 10, 8, 4),
    "transformer": partial(models.RowTransformer, layers=2, dropout=0.1, activation="gelu"),
}


@pytest.mark.parametrize("name", op_cases.CASES)
@settings(max_examples=max(settings().max_examples // 4, 1))  # most new shapes need new kernels
@given(data=st.data())
def test_op_agrees_with_numpy_to_second_order(name, cuda, data):
    call = data.draw(op_cases.calls(name))
    on_host, on_device = (op_checks.derivatives(tinyres, call, device=d) for d in ("cpu", cuda))
    op_checks.assert_same(op_checks.flat(on_device), op_checks.flat(on_host), 1e-9)


def start(name, device, kind=optim.AdamW, dtype=tinyres.float64):
    tinyres.manual_seed(0)
    model = MODELS[name]().to(device, dtype)
    x, y = tinyres.randn(6, 1, 8, 8, dtype=dtype), tinyres.randint(10, (6,))
    return model, kind(model.parameters(), lr=0.01), x.to(device), y.to(device)


def step(model, optimizer, x, y):
    optimizer.zero_grad()
    loss = F.cross_entropy(model(x), y)
    loss.backward()
    nn.utils.clip_grad_norm_(model.parameters(), 1.0)
    optimizer.step()
    return loss.item()


@pytest.mark.parametrize("name", MODELS)
def test_one_seed_gives_one_run_on_both_backends(name, cuda):
    losses = {}
    for device in ("cpu", cuda):
        run = start(name, device, partial(optim.SGD, momentum=0.9))
        losses[device] = [step(*run) for _ in range(3)]
        assert {tensor.device for tensor in run[0].state_dict().values()} == {device}
    assert losses[cuda] == pytest.approx(losses["cpu"], rel=1e-8)


@pytest.mark.parametrize("name", MODELS)
def test_a_step_sends_only_tables_of_addresses_and_waits_twice(name, counting):
    model, _, x, y = run = start(name, "cuda", dtype=tinyres.float32)
    with counting() as counts:
        F.cross_entropy(model(x), y).backward()
    assert counts["uploads"] == 0
    with counting() as counts:
        step(*run)
    assert counts["uploads"] <= 12  # to join the weights, the gradients and their norms, and back
    assert counts["downloads"] == 2  # the labels' range, and loss.item()
    assert {p.grad.dtype for p in run[0].parameters()} == {tinyres.float32}


def test_convolution_is_three_products(counting):
    x = tinyres.randn(8, 3, 16, 16, device="cuda", requires_grad=True)
    with counting() as counts:
        nn.Conv2d(3, 4, 3).cuda()(x).sum().backward()
    assert counts["products"] == 3


@pytest.mark.parametrize("resume_on", ["cpu", "cuda"])
def test_a_checkpoint_moves_between_backends(resume_on, cuda, tmp_path):
    run = start("transformer", cuda)
    step(*run)
    checkpoint.save(tmp_path / "run", *run[:2])
    expected = [step(*run) for _ in range(2)]
    resumed = start("transformer", resume_on)
    checkpoint.load(tmp_path / "run", *resumed[:2])
    assert [step(*resumed) for _ in range(2)] == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize("name", [n for n in nn.init.__all__ if n.endswith("_")])
def test_initializers_give_the_same_weights(name, cuda):
    found = []
    for device in ("cpu", cuda):
        model, _, x, _ = start("resnet", device)
        kernel = model.stem[0].weight
        arguments = {
            "constant_": (kernel, 2.0),
            "eye_": (model.head[-1].weight,),
            "lsuv_": (model, x),
            "sparse_": (model.head[-1].weight, 0.5),
        }
        arguments |= dict.fromkeys(("fixup_", "rezero_", "zero_gamma_"), (model,))
        if name in ("gpt2_", "deepnorm_"):
            model = nn.TransformerEncoderLayer(4, 2, 8).to(device, tinyres.float64)
            arguments[name] = (model,)
        getattr(nn.init, name)(*arguments.get(name, (kernel,)))
        assert {p.device for p in model.parameters()} == {device}
        found.append([op_checks.host(p) for p in model.parameters()])
    op_checks.assert_same(*found, 1e-9)


def test_diagnostics_agree(cuda):
    def numbers(device):
        model, optimizer, x, y = start("mlp", device)
        report = diagnostics.diagnose(copy.deepcopy(model), x * 1000, y)
        assert "unscaled-input" in [finding.code for finding in report.findings]
        return [
            *(row.gradient_rms for row in diagnostics.probe(model, x.cpu().numpy(), y)),
            *(row.gradient_rms for row in diagnostics.predict(model, x)),
            *diagnostics.gradient_paths(model, x, y).rms_by_length,
            diagnostics.singular_values(model, x[:1])[0],
            diagnostics.top_hessian_eigenvalue(model, x, y, steps=5),
        ]

    assert numbers(cuda) == pytest.approx(numbers("cpu"), rel=1e-6)


def test_a_gradient_crosses_devices(cuda):
    x = tinyres.ones(2, requires_grad=True)
    (3 * x.to(cuda)).sum().backward()
    assert (x.grad.device, x.grad.tolist()) == ("cpu", [3, 3])


MIXED = {
    "add": lambda host, device: host + device,
    "compare": lambda host, device: device > host,
    "matmul": lambda host, device: device @ host,
    "cat": lambda host, device: tinyres.cat([device, host]),
    "where": lambda host, device: tinyres.where(host > 0, device, device),
    "index": lambda host, device: host[device.long()],
    "write": lambda host, device: device.add_(host),
    "linear": lambda host, device: nn.Linear(2, 2)(device),
    "conv2d": lambda host, device: nn.Conv2d(1, 1, 1)(device[None]),
    "batch_norm": lambda host, device: nn.BatchNorm1d(2)(device),
    "embedding": lambda host, device: F.embedding(host.long(), device),
    "labels": lambda host, device: F.cross_entropy(device, host[0].long()),
    "array": lambda host, device: np.ones(2) * device,
}


@pytest.mark.parametrize("call", MIXED.values(), ids=MIXED)
def test_mixing_devices_names_both(call, cuda):
    with pytest.raises(RuntimeError, match="cpu.*cuda|cuda.*cpu"):
        call(tinyres.ones(2, 2), tinyres.ones(2, 2, device=cuda))


@pytest.mark.parametrize("label", [-1, 3])
def test_labels_do_not_wrap_around(label, cuda):
    with pytest.raises(IndexError, match=f"label {label} "):
        F.cross_entropy(tinyres.zeros(1, 3, device=cuda), tinyres.tensor([label], device=cuda))


def test_what_is_missing_is_named(monkeypatch, command, demo_json):
    message = 'pip install "cupy-cuda12x[ctk]"'
    monkeypatch.setitem(sys.modules, "cupy", None)
    assert not tinyres.cuda.is_available()
    status, out, err = command("flow", "--backend", "cupy")
    assert (status, out, err.count("\n")) == (2, "", 1) and message in err
    result = demo_json("backends", "--batches", 1, "--width", 2)
    assert message in result["no_gpu_reason"] and result["gpu"] is None
    assert result["batches"][0]["numpy_ms"] > 0 and "cupy_ms" not in result["batches"][0]


def test_a_missing_cublas_is_named_in_one_line(cuda, monkeypatch, command):
    from cupy_backends.cuda import libs

    monkeypatch.delattr(libs, "cublas")
    monkeypatch.setitem(sys.modules, f"{libs.__name__}.cublas", None)
    backend._try_a_product.cache_clear()
    status, out, err = command("flow", "--backend", "cupy")
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert "cublas" in err and 'pip install "cupy-cuda1' in err
