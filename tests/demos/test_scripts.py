"""A person's script or notebook, run as it is."""

import json
import os
import re
import textwrap

import pytest

import tinyres
from tinyres import scripts
from tinyres.data import sources
from tinyres.demos.shell import options, own_model, training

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
    monkeypatch.setattr(sources, "fetch", None)  # nothing here may download

    def write(text, name="train.py", encoding="utf-8"):
        (tmp_path / name).write_text(textwrap.dedent(text), encoding)
        return name

    return write


def test_a_script_runs_as_main_with_its_flags_until_it_is_stopped(command, script):
    flags = "import sys\nassert (__name__, sys.argv[1:]) == ('__main__', ['--json', '3'])\n"
    file = script(flags + "print('hello')\n" + MODEL + LOOP)
    status, out, err = command("doctor", file, "--steps", 5, "--", "--json", 3)
    assert (status, err) == (0, "hello\n")
    out = " ".join(out.split())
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
    assert status == 0 and "ignores the seed" in err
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
    monkeypatch.setattr(options, "free_memory", lambda: 2**28)
    file, data = script(f"from torch import nn\nnet = {model}"), training.load("digits", "cpu")
    with pytest.raises(ValueError, match=message), own_model.opened(f"{file}:net", data):
        pass


@pytest.mark.parametrize("demo", ["doctor", "flow"])
def test_a_script_prints_the_numbers_that_it_would_without_us(command, script, demo):
    file = script("""\
        import random, torch
        from torch import nn
        torch.manual_seed(0), random.seed(0)
        model, calls = nn.Sequential(nn.Linear(4, 8), nn.Tanh(), nn.Linear(8, 2)), []
        model[1].register_forward_hook(lambda *call: calls.append(1) or call[2] * random.random())
        optimizer = torch.optim.SGD(model.parameters(), 0.1)
        for x in torch.randn(24, 16, 4):
            optimizer.zero_grad()
            (loss := nn.functional.cross_entropy(model(x), (x[:, 0] > 0).long())).backward()
            optimizer.step()
        print(result := (len(calls), loss.item()))
    """)
    with scripts.opened(file) as program:
        program.run()
    assert str(program.module.result) in command(demo, file)[2].splitlines()[1:]


def test_a_loop_that_swallows_everything_ends_with_its_report(command, script):
    body = textwrap.indent(LOOP.partition("\n")[2], "    ")
    file = script(f"{MODEL}while True:\n    try:\n{body}    except:\n        continue\n")
    status, out, _ = command("doctor", file, "--steps", 5)
    assert status == 0 and "stale-gradients" in out


def test_layers_in_a_plain_list_get_a_finding_and_the_guard_comes_back(script, demo_json):
    hidden = "model.extra = [nn.Linear(4, 4)]\nmodel.zero_grad()\n"
    loop = LOOP.replace("model(x)", "model(model.extra[0](x))") + "    optimizer.zero_grad()\n"
    found = demo_json("doctor", script(MODEL + hidden + loop), "--steps", 10)
    assert re.search(r'"code": "([a-z-]+)"', json.dumps(found))[1] == "untrained-parameters"
    model = tinyres.nn.Module()
    model.extra = [tinyres.nn.Linear(1, 1)]
    with pytest.raises(TypeError, match="ModuleList"):
        model.zero_grad()
