"""The cases that random inputs never land on: known values, extreme settings and mistakes."""

import numpy as np
import pytest

import tinyres
from tinyres import nn
from tinyres.nn import functional as F


def state(layer):
    return {key: value.tolist() for key, value in layer.state_dict().items()}


def test_batch_norm_of_two_values():
    norm = nn.BatchNorm1d(1)
    y = norm(tinyres.tensor([[1.0], [3.0]]))
    assert y.flatten().tolist() == pytest.approx([-0.999995, 0.999995], abs=1e-6)
    assert [b.item() for b in norm.buffers()] == pytest.approx([0.2, 1.1, 1])


@pytest.mark.parametrize("shape", [(1, 2, 1, 1), (4, 3, 2, 2), (4, 2)])
def test_a_refused_batch_leaves_the_running_statistics_alone(shape):
    norm = nn.BatchNorm2d(2)
    with pytest.raises(ValueError, match=r"shape \("):
        norm(tinyres.randn(shape))
    assert state(norm) == state(nn.BatchNorm2d(2))


def test_batch_norm_can_stop_tracking():
    norm, x = nn.BatchNorm1d(2), tinyres.randn(4, 2)
    norm.track_running_stats = False
    assert tinyres.equal(norm(x), nn.BatchNorm1d(2)(x))
    assert state(norm) == state(nn.BatchNorm1d(2))


def test_batch_norm_may_run_twice_before_one_backward():
    norm, x = nn.BatchNorm1d(2), tinyres.randn(4, 2, requires_grad=True)
    (norm.eval()(x) + norm.train()(x) + norm(x)).sum().backward()
    assert norm.bias.grad.tolist() == [12, 12]


def test_layer_norm_far_from_zero():
    y = nn.LayerNorm(4)(tinyres.tensor([40000.0, 40001.0, 40002.0, 40003.0]))
    assert y.tolist() == pytest.approx([-1.341635, -0.447212, 0.447212, 1.341635], abs=1e-6)


@pytest.mark.parametrize(
    "make",
    [
        lambda: nn.Linear(2, 3),
        lambda: nn.Conv2d(2, 3, 1),
        lambda: nn.Embedding(3, 2, padding_idx=-1),
        lambda: nn.BatchNorm1d(2),
        lambda: nn.LayerNorm(2),
    ],
)
def test_reset_parameters_starts_again(make):
    with tinyres.fork_rng():
        layer = make()
    fresh = state(layer)
    for value in layer.state_dict().values():
        value.fill_(7)
    layer.reset_parameters()
    assert state(layer) == fresh


def test_dropout_drops_its_share_and_keeps_the_mean():
    y = nn.Dropout(0.2)(tinyres.ones(10_000))
    assert set(y.tolist()) == {0, 1.25}
    assert (y == 0).float().mean().item() == pytest.approx(0.2, abs=4 * (0.2 * 0.8 / 10_000) ** 0.5)


@pytest.mark.parametrize("label", [-1, 3])
@pytest.mark.parametrize("loss", [nn.CrossEntropyLoss(), nn.NLLLoss()])
def test_a_label_out_of_range_is_named(loss, label):
    with pytest.raises(IndexError, match=f"label {label} "):
        loss(tinyres.zeros(2, 3), tinyres.tensor([0, label]))


@pytest.mark.parametrize("loss", [nn.MSELoss(), nn.BCEWithLogitsLoss()])
def test_a_column_against_a_row_is_refused(loss):
    with pytest.raises(ValueError, match=r"\(4, 1\).*\(4,\)"):
        loss(tinyres.zeros(4, 1), tinyres.zeros(4))


def test_true_keeps_in_the_function_and_blocks_in_the_layer():
    q, v = tinyres.ones(2, 1, requires_grad=True), tinyres.tensor([[1.0], [3.0]])
    keep = tinyres.tensor([[True, False], [False, False]])
    assert F.scaled_dot_product_attention(q, q, v, keep).tolist() == [[1], [0]]
    layer = nn.MultiheadAttention(1, 1, bias=False)
    for p in layer.parameters():
        nn.init.ones_(p)
    output, weights = layer(q, q, v, attn_mask=~keep)
    assert (output.tolist(), weights.tolist()) == ([[1], [0]], [[1, 0], [0, 0]])
    output.sum().backward()
    assert q.grad.isfinite().all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"attn_mask": tinyres.zeros(1, 3)}, r"\(3, 3\) or \(4, 3, 3\), not \(1, 3\)"),
        ({"attn_mask": tinyres.zeros(2, 3, 3)}, r"not \(2, 3, 3\)"),
        ({"key_padding_mask": tinyres.zeros(3, 2)}, r"\(2, 3\), not \(3, 2\).*batch_first"),
        ({"is_causal": True}, "pass the causal mask"),
    ],
)
def test_a_mask_that_does_not_fit_is_refused(options, message):
    x = tinyres.randn(3, 2, 4)
    with pytest.raises(ValueError, match=message):
        nn.MultiheadAttention(4, 2)(x, x, x, **options)


@pytest.mark.parametrize("residual", [True, False])
@pytest.mark.parametrize("orders", [(True, False), [False, True], (True, True), (False, False)])
def test_the_encoder_layer_s_own_options(orders, residual):
    layer = nn.TransformerEncoderLayer(
        4, 2, 6, 0.0, norm_first=orders, residual=residual, branch_scale=0.5
    )
    sublayers = (
        (lambda h: layer.self_attn(h, h, h)[0], layer.norm1),
        (lambda h: layer.linear2(layer.linear1(h).relu()), layer.norm2),
    )
    x = h = tinyres.randn(3, 2, 4)
    for (branch, norm), first in zip(sublayers, orders, strict=True):
        update = branch(norm(h) if first else h)
        h = h + 0.5 * update if residual else update
        h = h if first else norm(h)
    np.testing.assert_allclose(layer(x).array, h.array, atol=1e-6)


def test_residual_dropout_is_apart_from_the_inner_dropout():
    def run(**options):
        return nn.TransformerEncoderLayer(4, 2, 6, norm_first=True, **options)(x)

    x = tinyres.randn(3, 2, 4)
    assert tinyres.equal(run(dropout=0.0, residual_dropout=1.0), x)
    assert tinyres.equal(run(dropout=1.0), x)
    added = run(dropout=1.0, residual_dropout=0.0) - x  # only the last bias is left
    assert added.norm() > 0.1 and added.std((0, 1)).max() < 1e-6


def test_an_encoder_s_layers_start_equal_and_share_nothing():
    layer = nn.TransformerEncoderLayer(4, 2, 6)
    encoder = nn.TransformerEncoder(layer, 2)
    assert state(encoder.layers[0]) == state(encoder.layers[1]) == state(layer)
    assert len({*encoder.parameters(), *layer.parameters()}) == 3 * len(list(layer.parameters()))


@pytest.mark.parametrize(
    ("make", "error", "message"),
    [
        (lambda: nn.Linear(0, 3), ValueError, "in_features"),
        (lambda: nn.Linear(3, 4 / 2), ValueError, "out_features"),
        (lambda: nn.Conv2d(3, 4, 3, groups=2), ValueError, "2 groups"),
        (lambda: nn.Conv2d(3, 4, 3, padding="full"), ValueError, "padding"),
        (lambda: nn.Conv2d(3, 4, 3, padding_mode="mirror"), ValueError, "reflect"),
        (lambda: nn.Embedding(3, 4, 3), ValueError, "padding_idx .* not 3"),
        (lambda: nn.GroupNorm(2, 3), ValueError, "2 groups"),
        (lambda: nn.Dropout(1.5), ValueError, "1.5"),
        (lambda: nn.MaxPool2d(2, floor_mode=True), TypeError, "floor_mode"),
        (lambda: nn.CrossEntropyLoss([1, 2]), TypeError, "a buffer is a Tensor"),
        (lambda: nn.MultiheadAttention(5, 2), ValueError, "2 heads"),
        (lambda: nn.TransformerEncoderLayer(4, 2, activation="elu"), ValueError, "'elu'"),
    ],
)
def test_a_bad_or_unsupported_setting_is_refused(make, error, message):
    with pytest.raises(error, match=message):
        make()
