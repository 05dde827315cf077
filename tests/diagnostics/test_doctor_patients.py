"""The quick ones among the patients of tests/patients, and what the doctor says about them."""

import copy

import pytest

import tinyres
from tests import patients
from tests.patients import SOUND, kit
from tinyres import nn, optim
from tinyres.diagnostics import Finding, Report, diagnose
from tinyres.nn import functional as F

PATIENTS = {name: patient for name, patient in patients.PATIENTS.items() if not patient.held_out}
SLOW = {"rnn_forgets", "gru_forgets", "order_without_positions"}
TWINS = [
    *("nll_loss_of_raw_logits", "loss_broadcasts", "view_mixes_samples", "causal_mask_leaks"),
    *("tanh_on_logits", "sigmoid_against_wider_targets", "label_smoothing_meant_as_confidence"),
    *("sign_in_the_middle", "the_wrong_part_frozen", "forecast_with_centred_padding"),
    *("kl_summed_and_error_averaged", "positions_added_along_the_batch", "dice_score_as_the_loss"),
]
LOOK_ALIKES = [
    *("noisy_linear_regression", "log_softmax_before_cross_entropy", "linear_autoencoder"),
    *("handwritten_batch_norm", "frozen_body_and_a_new_head", "stochastic_depth", "bag_of_words"),
    *("two_towers_with_a_contrastive_loss", "graph_convolution", "matrix_factorization"),
]


LONG = {"dropout_in_every_narrow_layer", "last_step_of_padded_sequences", "labels_shuffled_apart"}
LONG |= {"kl_summed_and_error_averaged", "bottleneck_of_one_unit", "causal_mask_leaks"}


def marked(names):
    return [pytest.param(name, marks=[pytest.mark.long] * (name in LONG)) for name in names]


def sick(name):
    return PATIENTS[name][1](True)


def codes(setup):
    return [finding.code for finding in setup.examine().findings]


@pytest.mark.parametrize("name", marked(name for name in PATIENTS if name not in SLOW))
def test_the_true_cause_comes_first_and_nothing_changes(name):
    setup = sick(name)

    def state():
        weights = [(p.array.tobytes(), p.requires_grad, p.grad) for p in setup.model.parameters()]
        modes = [module.training for module in setup.model.modules()]
        return weights, modes, setup.optimizer.state_dict(), copy.deepcopy(tinyres.get_rng_state())

    before, report = state(), setup.examine()
    assert report.findings[0].code == PATIENTS[name][0]
    assert state() == before and max(map(len, str(report).splitlines())) < 80


@pytest.mark.parametrize("name", marked(TWINS))
def test_a_cured_twin_gets_no_finding(name):
    assert codes(PATIENTS[name][1](False)) == []


@pytest.mark.parametrize("name", LOOK_ALIKES)
def test_a_sound_look_alike_gets_no_finding(name):
    assert codes(SOUND[name]()) == []


@pytest.mark.parametrize(
    "name, place, words",
    [
        ("softmax_before_cross_entropy", "5", "Remove the last softmax"),
        ("nll_loss_of_raw_logits", "loss", "Use cross_entropy"),
        ("loss_with_the_wrong_sign", "loss", "Negate"),
        ("labels_of_plus_and_minus_one", "loss", "between 0 and 1"),
        ("loss_broadcasts", "loss", "squeeze(1)"),
        ("head_missing_from_optimizer", "1", "model.parameters()"),
        ("view_mixes_samples", "Net", "transpose"),
        ("softmax_over_the_batch", "3", "dim=-1"),
        ("attention_without_batch_first", "1.self_attn", "batch_first=True"),
        ("lstm_without_batch_first", "lstm", "batch_first=True"),
        ("causal_mask_leaks", "block.self_attn", "causal mask"),
        ("targets_not_shifted", "target", "Shift"),
        ("tied_embedding_of_unit_size", "head", "std=0.02"),
        ("norm_over_one_feature", "3", "single value"),
        ("dropout_rate_meant_as_keep", "2", "p=0.1"),
        ("argmax_before_the_loss", "2", "scores themselves"),
        ("dice_score_as_the_loss", "loss", "1 - score"),
        ("targets_flattened_time_first", "loss", "flatten"),
        pytest.param(
            "last_step_of_padded_sequences", "Net", "last real step", marks=pytest.mark.long
        ),
    ],
)
def test_the_place_and_the_fix(name, place, words):
    finding = sick(name).examine().findings[0]
    assert finding.layer == place and words in finding.fix


@pytest.mark.long
@pytest.mark.parametrize("name", ["squeeze_and_excite", "handwritten_gru"])
def test_gates_are_neither_the_trunk_nor_skips(name):
    setup = SOUND[name]()
    report = diagnose(setup.model, setup.x[:16], setup.y[:16])
    assert report.findings == []


@pytest.mark.parametrize("gain, code", [(0.02, "init-mismatch"), (3, "exploding-gradients")])
def test_the_gradient_is_followed_through_time(gain, code):
    def run(m, x):
        state = m.read(x[:, 0])
        for _ in range(12):
            state = m.recur(state).sin()
        return m.head(state + m.read(x[:, 1]))

    model = kit.Net(run, read=nn.Linear(4, 16), recur=nn.Linear(16, 16), head=nn.Linear(16, 4))
    nn.init.orthogonal_(model.recur.weight, gain)
    findings = diagnose(model, *kit.first_step_tells(2), kit.sgd(model)).findings
    assert any((f.code, f.layer) == (code, "recur") for f in findings)


@pytest.mark.long
@pytest.mark.parametrize(
    "name, code",
    [("everything_frozen", "untrained-parameters"), ("bottleneck_of_one_unit", "does-not-learn")],
)
def test_silence_means_healthy_without_an_optimizer_too(name, code):
    assert codes(sick(name)._replace(optimizer=None)) == [code]


def test_a_leak_is_found_in_a_model_that_returns_its_own_loss():
    setup = SOUND["gpt_that_returns_its_loss"]()
    setup.model.gpt = kit.gpt(20, None)
    assert codes(setup._replace(optimizer=None)) == ["future-leak"]


@pytest.mark.long
def test_a_batch_in_one_piece_is_not_compared_with_its_run_under_dropout():
    layers = {"embed": nn.Embedding(20, 16), "gru": nn.GRU(16, 16), "head": nn.Linear(16, 20)}
    model = kit.Net(lambda m, x: m.head(m.drop(m.gru(m.embed(x))[0])).flatten(0, 1), **layers)
    model.drop = nn.Dropout(0.2)
    x, y = (part[:16].t() for part in kit.text(20))  # time first, and the targets flat
    assert diagnose(model, x, y.flatten()).findings == []


@pytest.mark.long
def test_a_first_state_that_asks_for_a_gradient_is_no_weight():
    def run(m, x):
        return m.head(m.gru(x, tinyres.zeros(1, len(x), 16).requires_grad_())[1][0])

    model = kit.Net(run, gru=nn.GRU(8, 16, batch_first=True), head=nn.Linear(16, 10))
    assert diagnose(model, *kit.digits(8, 8)).findings == []


def test_an_lstm_is_recorded_gate_by_gate():
    lstm = nn.LSTM(8, 8, batch_first=True)
    model = kit.Net(lambda m, x: m.head(m.lstm(x)[0][:, -1]), lstm=lstm, head=nn.Linear(8, 10))
    assert diagnose(model, *kit.digits(8, 8), train=False).findings == []


def test_labels_below_zero_are_found_even_if_all_scores_start_negative():
    setup = sick("labels_of_plus_and_minus_one")
    nn.init.constant_(setup.model[-1].bias, -1.5)
    assert "between 0 and 1" in setup.examine().findings[0].fix


def test_a_view_that_reads_only_the_last_samples_is_found():
    def run(m, x):
        return m.head(m.embed(x).relu().view(8, len(x), 16)[-1])

    model = kit.Net(run, embed=nn.Linear(8, 16), head=nn.Linear(16, 10))
    assert "transpose" in diagnose(model, *kit.digits(8, 8)).findings[0].fix


def test_a_large_model_is_examined_on_fewer_samples(monkeypatch):
    monkeypatch.setattr("tinyres.diagnostics.doctor.case.MOST_VALUES", 200_000)
    assert "on 13 samples" in diagnose(kit.mlp(64, 1000, 10), *kit.digits(), train=False).notes[0]


def test_a_loop_that_writes_each_sample_is_recorded_on_few_and_its_layer_counts_once():
    def run(m, x):
        wide = tinyres.zeros(len(x), 2048)
        for index, sample in enumerate(x):
            for start in range(0, 64, 8):
                wide[index, start : start + 8] = sample[start : start + 8]
        return m.head(tinyres.stack([m.each(row) for row in wide]).relu())

    model = kit.Net(run, each=nn.Linear(2048, 8), head=nn.Linear(8, 10))
    note = diagnose(model, *kit.digits(), train=False).notes[0]
    assert "2 layers" in note and "on 13 samples" in note


def test_tensors_outside_the_model_get_no_gradient():
    (x, y), model, teacher = kit.table(), kit.mlp(8, 16, 1), nn.Linear(1, 1)
    diagnose(model, x, y, optim.Adam(model.parameters()), lambda z, y: F.mse_loss(teacher(z), y))
    assert teacher.weight.grad is None


def test_a_notebook_shows_the_same_text_in_which_names_stay_text():
    from IPython.core.formatters import DisplayFormatter

    report = Report([Finding("dead-units", "<b>$x$", "seen", "why", "how")], ["A note."])
    assert DisplayFormatter().format(report)[0] == {"text/plain": str(report)}
    assert all(word in str(report) for word in ("<b>$x$", "why seen", "Fix: how", "A note."))
    assert str(Report([])) == "No fault found."


@pytest.mark.parametrize(
    "name",
    [
        *("nll_loss_of_raw_logits", "loss_broadcasts", "view_mixes_samples", "mask_off_by_one"),
        *("norm_over_one_feature", "relu_against_negative_targets", "pixels_truncated_to_zero"),
        *("label_smoothing_meant_as_confidence", "targets_not_scaled", "head_drawn_from_randn"),
        *("dice_score_as_the_loss", "masks_of_0_and_255", "both_low_rank_factors_zero"),
    ],
)
def test_the_experiments_run_on_cupy(name, cuda, monkeypatch):
    future = kit.future
    monkeypatch.setattr("tests.patients.leaks.future", lambda *a: future(*a).to(cuda))
    setup = sick(name)
    x, y = setup.x[:16].to(cuda), setup.y[:16].to(cuda)
    report = diagnose(setup.model.to(cuda), x, y, loss=setup.loss)
    assert report.findings[0].code == PATIENTS[name][0]


@pytest.mark.parametrize("cut", ["detach", "round", "floor", "sign"])
def test_a_cut_is_named_and_not_the_comparison_in_a_leaky_relu_before_it(cut):
    between = [nn.LeakyReLU(), kit.apply(lambda x: getattr(5 * x, cut)())]
    model = kit.mlp(64, 32, 10, between=lambda: between)
    finding = diagnose(model, *kit.digits()).findings[0]
    assert finding.code == "vanishing-gradients" and cut in finding.cause
