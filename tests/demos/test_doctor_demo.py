import sys

import pytest

OWN_FILE = """\
from __future__ import annotations
from dataclasses import dataclass
from tinyres import nn, optim
from doctor_neighbour import WIDTH
print("loading")

@dataclass
class Settings:
    depth: int = 12

def flat():
    print("building")
    hidden = [m for _ in range(Settings().depth) for m in (nn.Linear(WIDTH, WIDTH), nn.ReLU())]
    return nn.Sequential(nn.Linear(64, WIDTH), *hidden, nn.Linear(WIDTH, 10))

def images():
    return nn.Sequential(nn.Conv2d(1, 4, 3), nn.ReLU(), nn.Flatten(), nn.Linear(144, 10))

def pair():
    model = nn.Linear(64, 10)
    return model, optim.SGD(model.parameters(), 1e-6)

def raises():
    return {}["missing"]

def exits():
    raise SystemExit(3)

def forgets():
    nn.Linear(64, 10)

def pytorch():
    return type("Module", (), {"__module__": "torch.nn.modules.module"})()

def misfit():
    return nn.Linear(784, 10)

def too_few_classes():
    return nn.Linear(64, 2)

if __name__ == "__main__":
    raise RuntimeError("only for a script")
"""


@pytest.fixture
def own(tmp_path, monkeypatch):
    """A file as Windows saves it, in a folder with a space, beside a module that it imports."""
    folder = tmp_path / "my nets"
    folder.mkdir()
    monkeypatch.chdir(tmp_path)
    (folder / "doctor_neighbour.py").write_text("WIDTH = 16")
    (folder / "net.py").write_text(OWN_FILE, encoding="utf-8-sig", newline="\r\n")
    yield folder / "net.py"
    sys.modules.pop("doctor_neighbour", None)


def test_the_fix_is_applied_and_cures(demo_json):
    (case,) = demo_json("doctor", "--cases", "unscaled-input", "--epochs", 3)["cases"]
    assert case["found"] and case["cured"] and case["after"]["findings"] == []
    assert case["before"]["diverged"] and case["before"]["loss"] is None


@pytest.mark.long
def test_the_conclusion_follows_the_run(command, tmp_path):
    plot = tmp_path / "doctor.png"
    status, out, _ = command("doctor", "--cases", "dead-units", "--epochs", 1, "--plot", plot)
    assert status == 0 and plot.exists() and max(map(len, out.splitlines())) <= 80
    assert "found 1 of 1 faults, and the fix cured 0." in " ".join(
        out.split()
    )  # one epoch cures nothing


@pytest.mark.parametrize(
    "function, expected",
    [
        ("flat", ["init-mismatch", "vanishing-gradients"]),
        ("images", []),
        ("pair", ["learning-rate-too-low"]),
    ],
)
def test_a_model_of_ones_own(demo_json, own, function, expected):
    path = list(sys.path)
    result = demo_json("doctor", f"{own}:{function}")
    assert [finding["code"] for finding in result["findings"]] == expected
    assert sys.path == path


@pytest.mark.long
def test_its_report_and_plot(command, own):
    status, out, err = command("doctor", f"{own}:flat", "--plot", own.with_suffix(".svg"))
    assert status == 0 and "init-mismatch, in layer 1" in out and own.with_suffix(".svg").exists()
    assert err.split() == ["loading", "building"]


@pytest.mark.parametrize(
    "suffix, message",
    [
        ("", "only for a script"),
        ("x:flat", "no such file"),
        (":absent", "has no function absent"),
        (":raises", "net.py, line 24: KeyError"),
        (":exits", "SystemExit"),
        (":forgets", "NoneType"),
        (":pytorch", "returned torch.nn"),
        (":misfit", "784 features"),
        (":too_few_classes", "(4, 10)"),
    ],
)
def test_errors_take_one_line(command, own, suffix, message):
    status, out, err = command("doctor", f"{own}{suffix}")
    (line,) = err.removeprefix("loading\n").splitlines()
    assert (status, out) == (2, "") and message in line


def test_a_syntax_error_takes_one_line(command, own):
    own.write_text("def flat(:\n")
    status, _, err = command("doctor", f"{own}:flat")
    assert status == 2 and "SyntaxError" in err and len(err.splitlines()) == 1
