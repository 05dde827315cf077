"""The composed layers against PyTorch: values, gradients, state, arguments and first weights."""

import copy
import inspect
import pickle
import warnings

import numpy as np
import pytest

import tinyres
from tests.extra.layer_cases import LAYERS, build, call_of, evaluate
from tests.support import op_checks
from tinyres import nn
from tinyres.nn.utils import rnn

every_case = pytest.mark.parametrize("case", LAYERS, ids=lambda case: case[0])


@pytest.fixture
def torch():
    with warnings.catch_warnings(action="ignore"):  # it deprecates the older spellings
        yield pytest.importorskip("torch")


def tensors_in(output):
    if isinstance(output, tuple):
        return [tensor for part in output for tensor in tensors_in(part)]
    return [] if output is None else [output]


def run(T, layer, case, dtype="float64", device="cpu"):
    """Outputs, gradients and state after one pass."""
    inputs = call_of(*case[1:]).tensors(T, dtype, device)
    outputs = tensors_in(evaluate(T, case[1], inputs, m=layer))
    upstream = op_checks.noise(0, [y.shape for y in outputs])
    sum(
        (y.to(device) * T.tensor(u).to(inputs[0])).sum()
        for y, u in zip(outputs, upstream, strict=True)
    ).backward()
    gradients = [x.grad for x in (*inputs, *layer.parameters())]
    return [op_checks.host(x) for x in (*outputs, *gradients, *layer.state_dict().values())]


@every_case
def test_values_gradients_and_state_are_pytorch_s(case, torch):
    ours, theirs = (build(T, case[0]).double() for T in (tinyres, torch))
    assert list(ours.state_dict()) == list(theirs.state_dict())
    for p in ours.parameters():  # ones and zeros would hide mistakes
        nn.init.normal_(p, std=0.7)
    theirs.load_state_dict({k: torch.tensor(v.array) for k, v in ours.state_dict().items()})
    for training in (True, False):
        found, expected = (
            run(tinyres, ours.train(training), case),
            run(torch, theirs.train(training), case),
        )
        op_checks.assert_same(found, expected, 1e-7)


@every_case
def test_float32_stays_and_a_copy_does_the_same(case):
    layer = build(tinyres, case[0])
    twin = pickle.loads(pickle.dumps(copy.deepcopy(layer)))
    found = run(tinyres, layer, case, "float32")
    assert {array.dtype.name for array in found} <= {"float32", "int64"}
    op_checks.assert_same(run(tinyres, twin, case, "float32"), found, 0)


@every_case
def test_cupy_gives_the_same(case, cuda):
    layer = build(tinyres, case[0]).double()
    found = run(tinyres, copy.deepcopy(layer).to(cuda), case, device=cuda)
    op_checks.assert_same(found, run(tinyres, layer, case), 1e-9)


@pytest.mark.parametrize("place", ["nn", "nn.functional", "nn.utils.rnn"])
def test_arguments_have_pytorch_s_places_and_defaults(place, torch):
    ours, theirs = (eval(f"T.{place}", {"T": T}) for T in (tinyres, torch))
    compared = 0
    for name in ours.__all__:
        try:
            own, known = (inspect.signature(getattr(T, name)).parameters for T in (ours, theirs))
        except (AttributeError, TypeError, ValueError):  # ours alone, a module, or written in C++
            continue
        if "args" in known or name in ("sigmoid", "tanh", "upsample", "RNNBase", "RNNCellBase"):
            continue
        compared += 1
        for position, argument in enumerate(own.values()):
            if argument.kind == argument.POSITIONAL_OR_KEYWORD:
                assert list(known)[position] == argument.name, name
            if argument.name in known and argument.default is not argument.empty:
                default = known[argument.name].default
                assert argument.default == getattr(default, "__name__", default), name
    assert compared > len(ours.__all__) / 2


WEIGHTED = [
    ("Conv1d", (8, 500, 3, 1, 0, 1, 2)),
    ("ConvTranspose1d", (8, 500, 3)),
    ("ConvTranspose2d", (8, 500, 3, 1, 0, 0, 2)),
    ("RNN", (5, 100)),
    ("GRU", (5, 100, 2)),
    ("LSTM", (5, 100)),
    ("LSTMCell", (5, 100)),
    ("InstanceNorm2d", (3,)),
    ("RMSNorm", (3,)),
    ("PReLU", (3,)),
    ("MultiheadAttention", (100, 2, 0.0, True, True, False, 30, 50)),
    ("Transformer", (100, 2, 1, 1, 200)),
]


def weighted(T, name, *args, **options):
    if name == "InstanceNorm2d":  # by default it holds nothing
        options |= {"affine": True, "track_running_stats": True}
    return getattr(T.nn, name)(*args, **options)


@pytest.mark.parametrize(("name", "args"), WEIGHTED)
def test_layers_start_with_pytorch_s_spread(name, args, torch):
    torch.manual_seed(0)
    ours, theirs = (weighted(T, name, *args).state_dict() for T in (tinyres, torch))
    for key, value in ours.items():
        rms = [np.sqrt(np.mean(x.numpy() ** 2)) for x in (value, theirs[key])]
        tolerance = 4 / np.sqrt(value.numel()) if value.numel() > 3 else 0
        assert rms[0] == pytest.approx(rms[1], rel=tolerance), key


@pytest.mark.parametrize(
    ("name", "args"),
    [*WEIGHTED, ("Linear", (2, 3)), ("Embedding", (2, 3)), ("GroupNorm", (1, 2))],
)
def test_a_layer_is_built_in_a_dtype_and_refuses_other_keywords(name, args):
    layer = weighted(tinyres, name, *args, device="cpu", dtype=tinyres.float64)
    assert {x.dtype.name for x in layer.state_dict().values()} - {"int64"} == {"float64"}
    with pytest.raises(TypeError, match="requires_grad"):
        weighted(tinyres, name, *args, requires_grad=False)


def test_a_transformer_hands_its_causal_hints_to_the_decoder():
    model, x = nn.Transformer(4, 2, 1, 1, 4, 0.0), tinyres.randn(3, 2, 4)
    mask = model.generate_square_subsequent_mask(3)
    assert model(x, x, tgt_mask=mask, tgt_is_causal=True).equal(model(x, x, None, mask))
    with pytest.raises(ValueError, match="pass the causal mask"):
        model(x, x, memory_is_causal=True)
    with pytest.raises(TypeError, match="target_mask"):
        model(x, x, target_mask=mask)


def test_a_long_sequence_costs_about_its_length_in_backward(monkeypatch):
    def numbers_computed(steps):
        sizes, output = [], nn.GRU(1, 2)(tinyres.randn(steps, 1))[0]
        with monkeypatch.context() as patch:
            patch.setattr(
                tinyres.core.modes.mode, "observer", lambda _, y, *rest: sizes.append(y.numel())
            )
            output.sum().backward()
        return sum(sizes)

    assert numbers_computed(128) < 12 * numbers_computed(16)


@pytest.mark.parametrize("activation", ["ReLU(True)", "LeakyReLU(0.2, True)"])
@pytest.mark.parametrize("grad_mode", ["enable_grad", "no_grad"])
def test_a_skip_carries_what_an_in_place_activation_left(activation, grad_mode, torch):
    found = []
    for T in (tinyres, torch):
        w = T.tensor([-1.0, 2.0], requires_grad=True)
        with getattr(T, grad_mode)():
            x = 3 * w
            y = x + T.nn.Sequential(build(T, activation), T.nn.Tanh())(x)
        (y * w).sum().backward()
        found.append([*y.tolist(), *w.grad.tolist()])
    assert found[0] == pytest.approx(found[1])


def test_an_in_place_activation_spares_what_a_gradient_needs():
    w = tinyres.tensor([-1.0, 2.0], requires_grad=True)
    x = w + 0
    (x * x + nn.ReLU(True)(x) + nn.ReLU(True)(w)).sum().backward()
    assert (w.tolist(), w.grad.tolist()) == ([-1, 2], [-2, 6])


def test_inplace_changes_nothing_that_the_diagnostics_measure():
    def measured(inplace):
        tinyres.manual_seed(0)
        layers = [nn.Sequential(nn.Linear(8, 8), nn.ReLU(inplace)) for _ in range(3)]
        model, x = nn.Sequential(*layers, nn.Linear(8, 2)), tinyres.randn(16, 8)
        rows = tinyres.diagnostics.probe(model, x, tinyres.randint(2, (16,)))
        return repr([*rows, *tinyres.diagnostics.predict(model, x)])

    assert measured(True) == measured(False)


def test_an_empty_batch_leaves_the_running_statistics_alone():
    norm = nn.BatchNorm1d(2)
    assert norm(tinyres.ones(0, 2)).shape == (0, 2)
    assert norm.running_var.tolist() == [1, 1]


def test_a_subclass_of_a_tabled_layer_keeps_its_settings():
    class Soft(nn.CrossEntropyLoss):
        def __init__(self, amount):
            super().__init__(label_smoothing=amount)

    loss = Soft(0.5)
    assert list(inspect.signature(Soft).parameters) == ["amount"]
    loss.reduction = "none"
    assert loss(input=tinyres.zeros(2, 3), target=tinyres.tensor([0, 1])).shape == (2,)
    assert repr(nn.ELU(2.0)) == "ELU(alpha=2.0)"


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("nn.CELU(beta=2)", "CELU: .*'beta'"),
        ("nn.L1Loss(False)", "L1Loss: too many positional"),
        ("nn.Dropout2d(2)", "between 0 and 1"),
        ("nn.ConvTranspose2d(1, 1, 3, padding_mode='reflect')", "crop"),
        ("nn.ConvTranspose1d(3, 1, 3, 2)(x, output_size=[10])", "unexpected .*output_size"),
        ("nn.InstanceNorm1d(3, 1e-5, 0.1, True)", "affine"),
        ("nn.Transformer(4, 2, custom_encoder=nn.Identity())", "custom_encoder"),
        ("nn.Transformer(4, 2, 1, 1, 4, 0.0, 'relu', None)", "positional"),
        ("nn.init.normal_(x, generator=None)", "generator"),
        ("rnn.pad_packed_sequence(rnn.pack_sequence([x]), total_length=3)", "total_length"),
        ("nn.InstanceNorm2d(3)(x[0])", "channels, height, width"),
        ("nn.RNN(4, 2, nonlinearity='gelu')", "tanh, relu"),
        ("nn.RNNCell(4, 2, True, 'relu', nonlinearity='tanh')", "nonlinearity"),
        ("nn.GRU(4, 3, proj_size=2)", "for an LSTM"),
        ("nn.LSTM(4, 4)(x, x[:1])", r"state of shape \(1, 3, 4\) and \(1, 3, 4\)"),
        ("nn.GRU(4, 4, batch_first=True)(x, x[:1])", r"state of shape \(1, 2, 4\)"),
        ("nn.GRUCell(4, 4)(x)", "a cell expects"),
        ("rnn.pack_padded_sequence(x, [1, 2, 2])", "enforce_sorted=False"),
        ("rnn.pack_padded_sequence(x, [3, 2, 2])", "from 1 to 2"),
        ("nn.utils.weight_norm(nn.ReLU())", "no parameter called 'weight'"),
    ],
)
def test_a_mistake_is_named(code, message):
    with pytest.raises((ValueError, TypeError), match=message):
        eval(code, {"nn": nn, "rnn": rnn, "x": tinyres.ones(2, 3, 4)})


def lstm_and_inputs():
    lstm = nn.LSTM(1, 2, bidirectional=True).double()
    shapes = (3, 2, 1), (2, 2, 2), (2, 2, 2)
    inputs = [tinyres.randn(shape, dtype=tinyres.float64, requires_grad=True) for shape in shapes]

    def run(x, h, c, *weights):
        output, state = lstm(rnn.pack_padded_sequence(x, [3, 1]), (h, c))
        return output.data, *state

    return run, (*inputs, lstm.weight_hh_l0, lstm.bias_hh_l0_reverse)


@pytest.mark.long
def test_an_lstm_has_two_right_derivatives():
    assert tinyres.autograd.gradcheck(*lstm_and_inputs())
    assert tinyres.autograd.gradgradcheck(*lstm_and_inputs())


def test_the_diagnostics_see_an_lstm_s_gates_and_watching_changes_no_digit(monkeypatch):
    (run, inputs), seen = lstm_and_inputs(), set()

    def gradients():
        loss = sum((y * y).sum() for y in run(*inputs))
        return [op_checks.host(grad) for grad in tinyres.autograd.grad(loss, inputs)]

    alone = gradients()
    monkeypatch.setattr(tinyres.core.modes.mode, "observer", lambda op, *_: seen.add(op))
    op_checks.assert_same(gradients(), alone, 1e-12)
    assert "sigmoid" in seen
    monkeypatch.setattr(tinyres.core.modes.mode, "watcher", lambda f, *a, **k: f(*a, **k))
    tinyres.core.modes.mode.watcher.is_passive = True
    op_checks.assert_same(gradients(), alone, 0)


def test_a_shut_gate_of_an_lstm_keeps_its_digits():
    lstm = nn.LSTM(1, 1, bias=False)
    lstm.weight_ih_l0.data.copy_(tinyres.tensor([[-20.0], [-200], [20], [200]]))
    assert lstm(tinyres.ones(1, 1))[0].item() == pytest.approx(np.exp(-20), rel=1e-5, abs=0)


def test_a_parameter_list_does_not_count_its_other_parameters():
    entries = nn.ParameterList([tinyres.ones(1)])
    entries.scale = nn.Parameter(tinyres.ones(5))
    entries.append(tinyres.ones(2))
    assert [len(p) for p in entries] == [1, 2] and set(entries.state_dict()) == {"0", "1", "scale"}


def test_a_padding_layer_holds_an_amount_for_each_side():
    assert (nn.ZeroPad2d(1).padding, nn.ZeroPad2d(1).value) == ((1, 1, 1, 1), 0)
