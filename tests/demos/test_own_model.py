import sys
import textwrap

import pytest

import tinyres
from tests.patients import PATIENTS
from tinyres.demos.shell import own_model, training

HEADER = "import torch\nfrom torch import nn\nimport torch.nn.functional as F\n"


@pytest.fixture(scope="module")
def digits():
    return training.load("digits", "cpu")


@pytest.fixture
def target(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def write(body, top=""):
        build = textwrap.indent(textwrap.dedent(body), "    ")
        (tmp_path / "net.py").write_text(f"{HEADER}def build():\n{build}\n{top}")
        return f"{tmp_path / 'net.py'}:build"

    return write


@pytest.mark.parametrize("installed", [False, True])
def test_every_way_of_importing_torch_gets_tinyres(
    target, digits, tmp_path, monkeypatch, installed
):
    real = type(sys)("torch") if installed else None  # None makes an import fail
    monkeypatch.setitem(sys.modules, "torch", real)
    (tmp_path / "parts.py").write_text("import torch.nn as nn\nhead = nn.Linear(64, 10)")
    (tmp_path / "more.py").write_text("from torch.optim import SGD")
    body = """
        from torch.utils.data import DataLoader
        from torchvision import datasets
        import torch.optim.lr_scheduler
        from torch.nn.utils.rnn import pad_sequence
        from torch.nn.modules.activation import ReLU
        from torch.utils.data.dataloader import default_collate
        from torch.distributions.bernoulli import Bernoulli
        assert torch.__version__ >= "1.5.0"
        from parts import head
        from .more import SGD
        return head, SGD(head.parameters())
    """
    with own_model.opened(target(body), digits) as own:
        assert isinstance(own.model, tinyres.nn.Linear) and own.optimizer and own.program.stood_in
        assert own.x.shape[1:] == (64,)
    assert tinyres.__version__ != "2.13.0"
    assert sys.modules["torch"] is real and "parts" not in sys.modules
    assert tinyres.nn.__name__ == tinyres.nn.__spec__.name == "tinyres.nn"


@pytest.mark.parametrize(
    "returned",
    [
        "net, x, y, loss, sgd",
        "net, x, y, sgd, loss",
        "net, (x, y), loss, sgd",
        "loss, sgd, net, x.numpy(), y.numpy()",
        "{'y': y, 'model': net, 'x': x, 'optimizer': sgd, 'loss': loss}",
        "net, DataLoader(TensorDataset(x, y), batch_size=4), loss, sgd, None",
    ],
)
def test_the_parts_come_in_any_order(target, digits, returned):
    body = f"""
        from torch.utils.data import DataLoader, TensorDataset
        net, x, y, loss = nn.Linear(3, 2), torch.randn(9, 3), torch.randn(9, 2), nn.MSELoss()
        sgd = torch.optim.SGD(net.parameters())
        return {returned}
    """
    with own_model.opened(target(body), digits) as own:
        assert (own.x.shape, own.y.shape) == ((9, 3), (9, 2))
        assert own.loss((own.y + 2, "more"), own.y).item() == pytest.approx(4) and own.optimizer


def test_a_data_loader_keeps_its_sampler(target, digits):
    body = """
        from torch.utils.data import DataLoader, SubsetRandomSampler, TensorDataset
        data = TensorDataset(torch.randn(9, 3), torch.arange(9))
        return nn.Linear(3, 9), DataLoader(data, 2, sampler=SubsetRandomSampler([2, 5, 7]))
    """
    with own_model.opened(target(body), digits) as own:
        assert sorted(own.y.tolist()) == [2, 5, 7]


@pytest.mark.long
@pytest.mark.parametrize(
    "name",
    [
        *("no_mask_and_the_loss_shifts", "targets_flattened_time_first"),
        *("argmax_of_a_column_of_labels", "argmax_before_the_loss"),
    ],
)
def test_a_fault_inside_the_loss_of_a_function_is_found(target, demo_json, name):
    file = target(f"from tests.patients import PATIENTS\nreturn PATIENTS[{name!r}].build(True)")
    assert demo_json("doctor", file)["findings"][0]["code"] == PATIENTS[name].code


@pytest.mark.parametrize("takes_labels", [False, True])
def test_a_batch_that_is_a_dict_holds_its_labels(target, digits, takes_labels):
    own_loss = ", loss=2 * F.cross_entropy(logits, labels)"
    body = f"""
        class Net(nn.Linear):
            def forward(self, x{", labels" * takes_labels}):
                logits = super().forward(x)
                return dict(logits=logits{own_loss * takes_labels})
        return Net(3, 2), dict(labels=torch.randint(2, (9,)), x=torch.randn(9, 3))
    """
    with own_model.opened(target(body), digits) as own:
        output = own.model(**own.x)
        plain = tinyres.nn.functional.cross_entropy(output["logits"], own.y).item()
        assert own.loss(output, own.y).item() == pytest.approx(plain * (1 + takes_labels))


def test_a_model_at_the_top_level_needs_no_function(target, digits):
    file = target("pass", top="model = nn.Linear(64, 10)").removesuffix("build")
    with own_model.opened(f"{file}model", digits) as own:
        assert own.model.in_features == 64


def test_a_model_of_tokens_gets_tokens(target, digits):
    body = "return nn.Sequential(nn.Embedding(11, 4), nn.Linear(4, 11))"
    with own_model.opened(target(body), digits) as own:
        assert tinyres.equal(own.x[:, 1:], own.y[:, :-1])
        assert 1 < own.loss(own.model(own.x), own.y).item() < 4


@pytest.mark.parametrize(
    "body, message",
    [
        ("return nn.Teleport()", "net.py, line 5: .*Teleport"),
        (
            "import torch.teleport.fast; torch.teleport.fast()",
            "net.py, line 5: .*tinyres has no torch.teleport",
        ),
        ("from torch.nn import Teleport; Teleport()", "net.py, line 5: .*Teleport"),
        ("import torchvision; torchvision.models.vgg11()", "has no torchvision.models.vgg11"),
        ("import broken", "broken.py, line 2: ZeroDivisionError"),
        ("net = nn.Linear(64, 2); net.forward = print; return net", "must return a Tensor"),
        ("return nn.Linear(2, 2), 0.1", "not .*float"),
        (
            "sgd = torch.optim.SGD((net := nn.Linear(2, 2)).parameters())\n"
            "return net, sgd, torch.optim.lr_scheduler.StepLR(sgd, 1)",
            "not .*StepLR",
        ),
    ],
)
def test_an_error_has_their_line(target, digits, tmp_path, body, message):
    (tmp_path / "broken.py").write_text("\n1 / 0")
    with pytest.raises(ValueError, match=message), own_model.opened(target(body), digits):
        pass
