import pytest

import tinyres
from tinyres import models, nn
from tinyres.nn.blocks import ORDERS


def count(model):
    return sum(p.numel() for p in model.parameters())


@pytest.mark.parametrize(
    ("depth", "published"),
    [(20, 269_722), (32, 464_154), (44, 658_586), (56, 853_018), (110, 1_727_962)],
)
def test_published_parameter_counts(depth, published):
    assert count(models.CifarResNet(depth=depth)) == published


def test_the_plain_and_pre_activation_networks_are_the_same_size():
    assert count(models.CifarResNet(residual=False)) == 269_722
    assert count(models.CifarResNet(order="pre-activation")) == 269_722


def test_the_digit_convnet_s_layers():
    shapes = [p.shape for name, p in models.DigitConvNet().named_parameters() if "weight" in name]
    assert shapes == [(16, 1, 3, 3), (32, 16, 3, 3), (128, 32 * 7 * 7), (10, 128)]


@pytest.mark.parametrize("residual", [True, False])
@pytest.mark.parametrize(
    ("kind", "depth"),
    [
        (models.MLP, 2),
        (models.MLP, 3),
        (models.MLP, 50),
        (models.ConvStack, 7),
        (models.CifarResNet, 14),
    ],
)
def test_depth_counts_weight_layers(kind, depth, residual):
    model = kind(3, 10, depth, width=2, residual=residual)
    assert sum(isinstance(m, nn.Linear | nn.Conv2d) for m in model.modules()) == depth
    assert any(isinstance(m, nn.Residual) for m in model.modules()) == (residual and depth > 2)


@pytest.mark.parametrize("shortcut", ["zero-pad", "projection"])
@pytest.mark.parametrize("order", [None, *ORDERS])
@pytest.mark.parametrize("kind", [models.MLP, models.ConvStack, models.CifarResNet])
def test_the_plain_twin_has_the_same_weights(kind, order, shortcut):
    """Without an order, MLP and ConvStack each take their usual one, which moves only the norms."""
    options, states = {"shortcut": shortcut} | ({"order": order} if order else {}), []
    for residual in (True, False):
        tinyres.manual_seed(1)
        state = kind(3, 4, 8, 2, residual=residual, norm="batch", **options).state_dict()
        own = {key: value for key, value in state.items() if "shortcut" not in key}
        matrices = [value.tolist() for value in own.values() if value.ndim > 1]
        states.append({key: value.tolist() for key, value in own.items()} if order else matrices)
    assert states[0] == states[1]


def test_the_transformer_s_variants_have_the_same_weights():
    def weights(**options):
        tinyres.manual_seed(1)
        return [
            p.tolist() for p in models.RowTransformer(layers=2, width=4, **options).parameters()
        ]

    assert weights() == weights(residual=False) == weights(norm_first=(False, True))


@pytest.mark.parametrize(
    "make",
    [
        lambda: models.MLP(70, 4, 5, 16),
        lambda: models.MLP(70, 4, 6, 16, residual=True, norm="layer", order="post-norm"),
        lambda: models.ConvStack(2, 4, 5, 8, init=nn.init.delta_orthogonal_, activation="tanh"),
        lambda: models.CifarResNet(2, 4, 8, 4),
        lambda: models.CifarResNet(2, 4, 8, 4, order="pre-activation", shortcut="projection"),
        lambda: models.DigitConvNet((2, 5, 7), 4),
        lambda: models.RowTransformer((2, 5, 7), 4, layers=2, width=16),
    ],
)
def test_every_weight_gets_a_gradient_and_a_small_batch_is_learned(make):
    model, x, y = make(), tinyres.randn(8, 2, 5, 7), tinyres.tensor([0, 1, 2, 3] * 2)
    optimizer = tinyres.optim.Adam(model.parameters(), 0.01)
    for _ in range(25):
        optimizer.zero_grad()
        logits = model(x)
        nn.functional.cross_entropy(logits, y).backward()
        optimizer.step()
    assert all(p.grad is not None for p in model.parameters())
    assert logits.shape == (8, 4) and tinyres.equal(logits.argmax(1), y)


@pytest.mark.parametrize(
    ("mistake", "error", "message"),
    [
        (lambda: models.MLP(4, 2, depth=1), ValueError, "2 or more, not 1"),
        (lambda: models.MLP(4, 2, layers=3), TypeError, "depth"),
        (lambda: models.MLP(4, 2, residul=True), TypeError, "residul"),
        (lambda: models.CifarResNet(depth=18), ValueError, r"6n \+ 2"),
        (lambda: models.CifarResNet(shortcut="identity"), ValueError, "projection"),
        (lambda: models.DigitConvNet((1, 3, 8)), ValueError, "3×8"),
    ],
)
def test_mistakes_are_named(mistake, error, message):
    with pytest.raises(error, match=message):
        mistake()
