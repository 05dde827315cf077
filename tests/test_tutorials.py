"""Ordinary PyTorch programs run, and learn, with only their import lines changed."""

import re
from pathlib import Path

import numpy as np
import pytest

import tinyres


def with_tinyres_imports(source):
    source = re.sub(r"^import torch$", "import tinyres as torch", source, flags=re.MULTILINE)
    return re.sub(r"^(import|from) torch\b", r"\1 tinyres", source, flags=re.MULTILINE)


@pytest.mark.parametrize("library", ["tinyres", "torch"])
@pytest.mark.parametrize("program", ["convnet", "resnet", "transformer"])
def test_it_learns(program, library, tmp_path, monkeypatch):
    module = pytest.importorskip(library)
    path = Path(__file__).with_name("tutorials") / f"{program}.py"
    source = path.read_text(encoding="utf-8")
    if library == "tinyres":
        source = with_tinyres_imports(source)
    digits = tinyres.data.load("digits")
    monkeypatch.chdir(tmp_path)
    np.savez("digits.npz", images=digits.x_train, labels=digits.y_train)

    names = {"__name__": "__main__"}
    exec(compile(source, path, "exec"), names)
    assert names["torch"] is module and names["nn"] is module.nn
    assert names["accuracy"] > 0.85
