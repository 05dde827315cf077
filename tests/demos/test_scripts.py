"""A person's script or notebook, run as it is."""

import json
import os
import re
import struct
import textwrap

import numpy as np
import pytest

import tinyres
from tinyres.data import download
from tinyres.demos.shell import doctor_views, machine, own_model, training
from tinyres.scripts import their_code

MODEL = """\
import torch
from torch import nn
model = nn.Sequential(nn.Linear(4, 8), nn.Tanh(), nn.Linear(8, 8), nn.Tanh(), nn.Linear(8, 2))
optimizer = torch.optim.Adam(model.parameters(), 0.03)
"""
LOOP = """\
while True:
    x = torch.randn(16, 4)
    nn.functional.cross_entropy(model(x), (x[:, 0] > 0).long()).backward()
    optimizer.step()
"""  # with no zero_grad


@pytest.fixture
def script(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(download, "fetch", None)  # nothing here may download

    def write(text, name="train.py", encoding="utf-8"):
        (tmp_path / name).write_text(textwrap.dedent(text), encoding)
        return name

    return write


@pytest.fixture
def run(script):
    """Runs the text as a script, and returns its variables."""

    def run(text, name="train.py"):
        with their_code.surroundings(program := their_code.Program(script(text, name), True)):
            program.run()
        return vars(program.module)

    return run


def notebook(*cells):
    cells = [{"cell_type": "code", "source": cell.splitlines(keepends=True)} for cell in cells]
    return json.dumps({"cells": [{"cell_type": "markdown", "source": "Not code."}, *cells]})


def test_a_script_runs_as_main_with_its_flags_until_it_is_stopped(command, script):
    flags = "import sys\nassert (__name__, sys.argv[1:]) == ('__main__', ['--json', '3'])\n"
    file = script(flags + "print('hello')\n" + MODEL + LOOP)
    status, out, err = command("doctor", file, "--steps", 5, "--", "--json", 3)
    assert (status, err) == (0, "hello\n")
    assert "stale-gradients" in out and "train.py, line 10" in out and "5 updates" in out


def test_flow_gives_a_script_the_form_of_a_function(demo_json, script):
    function = script(
        MODEL + "def net(): return model, torch.randn(16, 4), torch.randint(2, (16,))"
    )
    (expected,) = demo_json("flow", f"{function}:net", "--steps", 3)["networks"]
    (found,) = demo_json("flow", script(MODEL + LOOP), "--steps", 3)["networks"]
    assert (
        found.keys() == expected.keys()
        and found["layers"][0].keys() == expected["layers"][0].keys()
    )
    assert found["training"].keys() == expected["training"].keys()
    assert (found["training"]["steps"], found["training"]["optimizer"]) == ([0, 1, 2, 3], "Adam")
    assert found["training"]["gradient_rms"][0] != found["training"]["gradient_rms"][-1]


def test_a_call_with_only_keywords_passes(run):
    text = "x = torch.ones(1, requires_grad=True)\ng = torch.autograd.grad(outputs=3 * x, inputs=x)"
    assert run(f"import torch\n{text}")["g"][0].item() == 3


def test_a_notebook_runs_without_its_magics(run):
    cells = [
        "%matplotlib inline\n!exit 1\nfiles = !ls\nlen?\nseen = []",
        "%%bash\nexit 1",
        "%%time\nif True:\n    %pwd\n    %time seen.append(7\n    % 4)",
    ]
    assert run(notebook(*cells), "work.ipynb")["seen"] == [3]


@pytest.mark.parametrize(
    "name, text, message",
    [
        ("work.ipynb", notebook("x = 1", "\nx / 0"), "work.ipynb, cell 2, line 2: ZeroDivision"),
        ("work.ipynb", notebook("x = (1"), "work.ipynb, cell 1, line 1: SyntaxError"),
        ("work.ipynb", "{", "work.ipynb is damaged"),
        ("train.py", MODEL, "no backward pass"),
        ("train.py", "import timm\ntimm.create_model('vit')", "line 2: .* copy the model's class"),
        (
            "train.py",
            "from transformers import Auto\nAuto.load()",
            "no transformers.Auto.load: copy",
        ),
        ("train.py", "from torchvision.datasets import SVHN\nSVHN('.')", "use MNIST, Fashion"),
        ("train.py", "from torch.nn import LazyLinear\nLazyLinear(3)", "leave out Lazy"),
    ],
)
def test_an_error_says_where_and_what_to_do(script, name, text, message):
    with pytest.raises(ValueError, match=message), own_model.watched(script(text, name), [], 3):
        pass


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252"])
@pytest.mark.parametrize("file", ["train.py", "train.py:net", "imports_it.py"])
def test_another_encoding_is_named(command, script, encoding, file):
    script("name = 'größer'", encoding=encoding), script("import train", "imports_it.py")
    status, _, err = command("doctor", file)
    assert status == 2 and "as UTF-8" in err and len(err.splitlines()) == 1
    assert "train.py" in err or "imports_it.py, line 1" in err


def test_a_script_that_fails_part_way_still_gets_its_report(command, script):
    file = script(MODEL + LOOP.replace("while True", "for _ in range(5)") + "1 / 0")
    status, out, err = command("doctor", file)
    assert status == 0 and "stale-gradients" in out and "cut short" in out and "line 9" in err


@pytest.mark.long
def test_what_is_said_to_a_gpu_or_a_window_is_harmless(run, monkeypatch):
    monkeypatch.setattr(tinyres.cuda, "is_available", lambda: False)
    names = run(f"""\
        exec({MODEL!r})
        from torch.utils.data.distributed import DistributedSampler
        from torch.nn.parallel import DistributedDataParallel
        import matplotlib
        matplotlib.use("TkAgg")
        import matplotlib.pyplot as plt
        model.cuda()
        x = torch.ones(2, 4, device=torch.device("cuda", 0)).cuda()
        scaler, before = torch.cuda.amp.GradScaler(), model(x).sum().item()
        with torch.autocast("cuda", dtype=torch.float16):
            loss = model(x).sum()
        scaler.scale(loss).backward()
        scaler.unscale_(optimizer), scaler.step(optimizer), scaler.update()
        after = model(x).sum().item()
        plt.show()
        from torch.utils.tensorboard import SummaryWriter
        from torchvision.utils import make_grid, save_image
        SummaryWriter("runs").add_scalar("loss", 1), save_image(x, "x.png")
        grid = make_grid(torch.arange(1.0, 4).view(3, 1, 1, 1), nrow=2, padding=1)
        assert not hasattr(torch, "xpu")
    """)
    assert names["after"] < names["before"] and names["x"].device == "cpu"
    assert tinyres.device("cuda") == "cuda" and os.listdir() == ["train.py"]
    assert names["grid"][:, 1::2, 1::2].tolist() == [[[1, 2], [3, 0]]] * 3
    assert names["grid"].shape == (3, 5, 5) and names["grid"].sum() == 18


SAVES = {
    "path": "torch.save(model.state_dict(), 'best.pth')",
    "whole model": "torch.save(model, 'best.pth')",
    "open file": "with open('best.pth', 'wb') as file: torch.save(model, file)",
    "renamed": "torch.save(model, 'new.pth'); os.replace('new.pth', 'best.pth')",
    "copied": "torch.save(model, 'new.pth'); shutil.copyfile('new.pth', 'best.pth')",
    "removed first": "os.path.exists(f := 'best.pth') and os.remove(f); torch.save(model, f)",
}


@pytest.mark.parametrize("way", SAVES)
@pytest.mark.parametrize("exists", [True, False])
def test_a_save_can_be_loaded_back_and_leaves_no_trace(run, tmp_path, way, exists):
    if exists:
        (tmp_path / "best.pth").write_bytes(b"a week of training")
    again = "\nassert os.path.isfile('best.pth')\nback = torch.load('best.pth', map_location='cpu')"
    names = run("import os, shutil\n" + MODEL + SAVES[way] + again)
    back = names["back"] if way == "path" else names["back"].state_dict()
    assert back["0.weight"].equal(names["model"][0].weight)
    left = {path.name: path.read_bytes() for path in tmp_path.iterdir() if path.suffix != ".py"}
    assert left == ({"best.pth": b"a week of training"} if exists else {})


def test_a_function_cannot_overwrite_a_checkpoint_or_a_log(command, script, tmp_path):
    tinyres.save({"w": tinyres.ones(2)}, "best.pth")
    (tmp_path / "log.txt").write_text("old")
    file = script("""\
        import pathlib, torch
        assert torch.load("best.pth")["w"].tolist() == [1, 1]
        with open("log.txt", "a") as log:
            log.write(" and new")
        assert pathlib.Path("log.txt").read_text() == "old and new"
        def net():
            torch.save({}, "best.pth")
            return torch.nn.Linear(64, 10)
    """)
    with own_model.opened(f"{file}:net", training.load("digits", "cpu")):
        pass
    assert "w" in tinyres.load("best.pth") and (tmp_path / "log.txt").read_text() == "old"


@pytest.mark.long
def test_their_chdir_and_their_seed_do_not_outlast_them(command, script, tmp_path):
    (tmp_path / "inner").mkdir()
    file = script("import os, torch\nos.chdir('inner')\ntorch.manual_seed(1)\n" + MODEL + LOOP)
    status, _, err = command("flow", file, "--steps", 1, "--seeds", 3, "--plot", "flow.svg")
    assert status == 0 and "sets its own seed" in err
    assert (tmp_path / "flow.svg").exists() and os.getcwd() == str(tmp_path)


@pytest.mark.parametrize(
    "model, message",
    [
        (
            "nn.Sequential(*[nn.Linear(64, 64 * 2**12) for _ in range(9)])",
            "line 2: .* weights so far",
        ),
        (
            "nn.Sequential(nn.Upsample(scale_factor=64), nn.Conv2d(1, 10, 1), "
            "nn.AdaptiveAvgPool2d(1), nn.Flatten())",
            "needs about .* smaller batch",
        ),
    ],
)
def test_a_model_that_cannot_fit_is_refused_early(script, monkeypatch, model, message):
    monkeypatch.setattr(machine, "free_memory", lambda: 2**28)
    file, data = script(f"from torch import nn\nnet = {model}"), training.load("digits", "cpu")
    with pytest.raises(ValueError, match=message), own_model.opened(f"{file}:net", data):
        pass


def test_findings_print_as_they_come_and_a_cut_is_said(command, script, monkeypatch):
    tell = doctor_views.Teller.tell

    def interrupt(teller, progress):
        tell(teller, progress)
        raise KeyboardInterrupt

    monkeypatch.setattr(doctor_views.Teller, "tell", interrupt)
    status, out, _ = command("doctor", script(MODEL + LOOP), "--steps", 5)
    assert status == 130 and out.index("stale-gradients") < out.index("Cut short")


def test_torchvision_reads_the_folder_that_the_script_names(run, tmp_path):
    pixels = np.arange(3 * 16, dtype=np.uint8).reshape(3, 4, 4) * 5
    (raw := tmp_path / "data/FashionMNIST/raw").mkdir(parents=True)
    (raw / "t10k-images-idx3-ubyte").write_bytes(
        struct.pack(">4I", 0x803, 3, 4, 4) + pixels.tobytes()
    )
    (raw / "t10k-labels-idx1-ubyte").write_bytes(struct.pack(">2I", 0x801, 3) + bytes([7, 8, 9]))
    (batches := tmp_path / "data/cifar-10-batches-bin").mkdir()
    for name in [*(f"data_batch_{number}" for number in range(1, 6)), "test_batch"]:
        (batches / f"{name}.bin").write_bytes(
            b"\3" + b"\0" * 1024 + b"\x33" * 1024 + b"\xff" * 1024
        )
    names = run("""\
        import torch, torchvision
        from torchvision import datasets, transforms as T
        steps = [T.RandomHorizontalFlip(1), T.ToTensor(), T.Normalize((0.5,), (0.25,))]
        clothes = datasets.FashionMNIST("data", train=False, transform=T.Compose(steps))
        x, y = next(iter(torch.utils.data.DataLoader(clothes, 3)))
        steps = [T.RandomCrop(32), T.Resize(8), T.ToTensor(), T.Resize((2, 4))]
        photos = torchvision.datasets.CIFAR10("data", transform=T.Compose(steps))
        corners = [T.RandomCrop(2, padding=1)(torch.ones(1, 2, 2)).sum().item() for _ in range(60)]
    """)
    assert np.allclose(names["x"].numpy()[:, 0], (pixels[..., ::-1] / 255 - 0.5) / 0.25, atol=1e-6)
    assert names["y"].tolist() == [7, 8, 9] and names["clothes"].classes[9] == "Ankle boot"
    photo, label = names["photos"][4]
    assert (photo.shape, label, set(names["corners"])) == ((3, 2, 4), 3, {1, 2, 4})
    assert photo.mean((1, 2)).tolist() == pytest.approx([0, 0.2, 1])
    with pytest.raises(ValueError, match="MNIST.raw lacks mnist: pass download=True"):
        run("from torchvision.datasets import MNIST\nMNIST('data')")


def test_layers_in_a_plain_list_get_a_finding_and_the_guard_comes_back(script, demo_json):
    hidden = "model.extra = [nn.Linear(4, 4)]\nmodel.zero_grad()\n"
    loop = LOOP.replace("model(x)", "model(model.extra[0](x))") + "    optimizer.zero_grad()\n"
    found = demo_json("doctor", script(MODEL + hidden + loop), "--steps", 10)
    assert re.search(r'"code": "([a-z-]+)"', json.dumps(found))[1] == "untrained-parameters"
    model = tinyres.nn.Module()
    model.extra = [tinyres.nn.Linear(1, 1)]
    with pytest.raises(TypeError, match="ModuleList"):
        model.zero_grad()
