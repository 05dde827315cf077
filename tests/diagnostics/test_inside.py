import numpy as np
import pytest

import tinyres
from tests.support.paths import paths_and_error
from tinyres import autograd, diagnostics, models, nn
from tinyres.nn import functional as F


def test_trace_shows_each_share_and_leaves_the_graph_usable():
    x = tinyres.tensor(3.0, requires_grad=True)
    square = x * x
    y = square + x
    steps = diagnostics.trace(y, {"x": x, "square": square})
    assert [(s.name, s.value, s.gradient) for s in steps] == [
        ("add1", 12, 1),
        ("square", 9, 1),
        ("x", 3, 7),
    ]
    assert steps[1].shares == [("x", 3), ("x", 3)] and x.grad is None
    y.backward()
    assert x.grad.item() == 7


def test_names_stay_text_in_graph_files():
    x = tinyres.ones(2, requires_grad=True)
    names = {'a"]\\N<b>\n': x}
    assert diagnostics.to_dot(x.exp(), names).splitlines()[2:] == [
        r'  n0 [label="a&quot;]\\N&lt;b&gt;\n"];',
        '  n1 [label="exp1 = exp"];',
        "  n0 -> n1;",
        "}",
    ]
    assert diagnostics.to_mermaid(x.exp(), names).splitlines()[1:] == [
        '  n0["a#34;#93;#92;N#60;b#62;#10;"]',
        '  n1["exp1 #61; exp"]',
        "  n0 --> n1",
    ]


def doubling_block():
    layer = nn.Linear(1, 1, bias=False)
    nn.init.constant_(layer.weight, 2)
    return nn.Residual(layer)


def test_paths_are_the_binomial_terms():
    model = nn.Sequential(*(doubling_block() for _ in range(3)))
    paths, error = paths_and_error(model, tinyres.ones(1, 1), None, lambda out, _: out.sum())
    assert paths.rms_by_length == [1, 6, 12, 8]  # (1 + 2)³
    assert (paths.skip_rms, paths.branch_rms, paths.whole_rms) == (
        [9, 3, 1],
        [18, 6, 2],
        [27, 9, 3],
    )
    assert error == 0


@pytest.mark.parametrize(
    ("build", "sums"),
    [
        (lambda: models.CifarResNet(1, 3, 8, 4, shortcut="projection"), 3),
        (lambda: models.RowTransformer(classes=3, layers=2), 4),
    ],
)
def test_the_parts_add_up_in_real_models(build, sums):
    x, y = tinyres.randn(4, 1, 8, 8).double(), tinyres.randint(3, (4,))
    paths, error = paths_and_error(build().double(), x, y)
    assert len(paths.rms_by_length) == sums + 1 and error < 1e-12


def test_a_plain_network_has_no_paths_to_split():
    with pytest.raises(ValueError, match="no residual sum"):
        diagnostics.gradient_paths(nn.Linear(2, 2), tinyres.ones(1, 2), tinyres.tensor([0]))


def test_singular_values_of_a_linear_layer_are_its_weights():
    layer = nn.Linear(5, 3)
    expected = np.linalg.svd(layer.weight.array, compute_uv=False)
    assert diagnostics.singular_values(layer, tinyres.randn(1, 5)) == pytest.approx(expected, 1e-5)


@pytest.mark.parametrize("sign", [1, -1])
def test_top_eigenvalue_is_that_of_the_whole_hessian(sign):
    first, second = nn.Linear(3, 4, bias=False).double(), nn.Linear(4, 3, bias=False).double()
    x, y = tinyres.randn(9, 3).double(), tinyres.randint(3, (9,))

    def loss_of(w):
        return sign * F.cross_entropy((x @ w[:12].view(4, 3).T).tanh() @ w[12:].view(3, 4).T, y)

    weights = tinyres.cat([first.weight.flatten(), second.weight.flatten()])
    expected = np.linalg.eigvalsh(autograd.functional.hessian(loss_of, weights).numpy())[-1]
    model = nn.Sequential(first, nn.Tanh(), second)
    found = diagnostics.top_hessian_eigenvalue(model, x, y, lambda *a: sign * F.cross_entropy(*a))
    assert found == pytest.approx(expected, rel=1e-8)


def test_an_automatic_name_is_never_one_that_the_caller_gave():
    x = tinyres.tensor(2.0, requires_grad=True)
    text = diagnostics.to_mermaid(x * x, {"mul1": x})
    assert text.count("mul1") == 1 and "mul2" in text
