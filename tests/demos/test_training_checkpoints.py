"""`tinyres train`: its models, and stopping and resuming."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import tinyres
from tinyres import checkpoint
from tinyres.demos import cli
from tinyres.demos.shell.training import Training
from tinyres.nn import functional as F

TRANSFORMER = "--arch transformer --depth 1 --width 8 --dropout 0.2 --schedule cosine --seed 3"
RESNET = "--depth 8 --width 2 --optimizer sgd --lr 0.05 --schedule step --warmup-steps 2"
MLP = "--arch mlp --depth 4 --width 8"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    """Two data sets with 17 training images: batches of 8 leave one over."""
    monkeypatch.chdir(tmp_path)
    for seed, name in enumerate(("data.npz", "other.npz")):
        x = np.random.default_rng(seed).normal(size=(21, 5, 7, 3))
        np.savez(name, x=x, y=np.arange(21) % 3)


def start(flags, file="run.st", epochs=3):
    line = f"train --data data.npz --batch-size 8 --epochs {epochs} --checkpoint {file} {flags}"
    return line.split()


RESUME = ("train", "--checkpoint", "run.st", "--resume")


def contents(file):
    def plain(value):
        if isinstance(value, dict):
            return {key: plain(item) for key, item in value.items()}
        return value.numpy().tobytes() if isinstance(value, tinyres.Tensor) else value

    return plain(checkpoint.read(file))


def saved_epochs():
    return len(checkpoint.read("run.st")["extra"]["history"])


def before_batch(monkeypatch, number, action):
    """An epoch has two training batches, then one to evaluate."""
    calls, original = iter(range(1, 1000)), F.cross_entropy

    def loss(output, target):
        return original(action(output) if next(calls) == number else output, target)

    monkeypatch.setattr(F, "cross_entropy", loss)


def interrupt(output):
    raise KeyboardInterrupt


@pytest.mark.parametrize(
    "flags",
    [
        "--arch resnet --depth 8 --width 2 --block plain --order pre-activation",
        "--arch conv --depth 3 --norm layer --optimizer adamw --weight-decay 0.1",
        "--arch mlp --activation tanh --init xavier --clip 1",
        "--arch transformer --depth 1 --order post-norm",
        "--arch convnet",
        pytest.param("--arch resnet18 --optimizer sgd --momentum 0", marks=pytest.mark.long),
    ],
)
def test_every_model_trains(flags, demo_json):
    result = demo_json("train", "--data", "data.npz", "--epochs", 1, *flags.split())
    (run,) = result["networks"][0]["runs"]
    assert result["settings"]["arch"] == flags.split()[1] and not run["diverged"]


def test_it_learns_the_digits(demo_json):
    result = demo_json("train", "--arch", "mlp", "--depth", 4, "--epochs", 2)
    assert result["networks"][0]["runs"][0]["epochs"][-1]["test_accuracy"] > 0.9
    assert result["claims"] == []


@pytest.mark.parametrize("flags", [TRANSFORMER, RESNET])
@pytest.mark.parametrize(("batch", "done"), [(2, 0), (5, 1), (9, 2)])
def test_resuming_after_ctrl_c_is_exact(flags, batch, done, command, demo_json, monkeypatch):
    whole = demo_json(*start(flags, "whole.st"))
    before_batch(monkeypatch, batch, interrupt)
    assert command(*start(flags))[0] == 130 and saved_epochs() == done
    assert "add --resume" in command(*start(flags))[2]
    resumed = demo_json(*RESUME)
    assert resumed["networks"] == whole["networks"]
    assert contents("run.st") == contents("whole.st")


@pytest.mark.parametrize("flags", ["--block pre-norm --arch mlp", "--init fixup --arch conv"])
def test_the_same_command_resumes(flags, demo_json):
    demo_json(*start(flags, epochs=1))
    assert len(demo_json(*start(flags), "--resume")["networks"][0]["runs"][0]["epochs"]) == 3


def test_a_checkpoint_that_names_its_model_the_old_way_resumes(demo_json):
    whole = demo_json(*start("--arch conv --depth 3", "whole.st"))
    demo_json(*start("--arch conv --depth 3", epochs=1))
    saved = checkpoint.read("run.st")
    for name in ("arch", "gain", "dropout"):
        del saved["extra"]["settings"][name]
    saved["extra"]["settings"]["model"] = "convstack"
    tinyres.save(saved, "run.st")
    assert demo_json(*RESUME, "--epochs", 3)["networks"] == whole["networks"]


def test_a_finished_run_can_be_extended_from_anywhere(demo_json, monkeypatch):
    demo_json(*start(MLP, "whole.st"))
    demo_json(*start(MLP, epochs=1))
    Path("elsewhere").mkdir()
    monkeypatch.chdir("elsewhere")
    demo_json("train", "--checkpoint", "../run.st", "--resume", "--epochs", 3, "--width", 8)
    assert contents("../run.st") == contents("../whole.st")


@pytest.mark.long
def test_a_kill_in_mid_save_loses_only_that_epoch(demo_json):
    script = """if True:
        import os, sys
        from demos import cli
        saves = iter(range(9))
        def die_in_the_third_save(file):
            if next(saves) == 2:
                os.ftruncate(file, 100)
                os._exit(9)
        os.fsync = die_in_the_third_save
        cli.main(sys.argv[1:])
    """
    environment = os.environ | {"PYTHONPATH": str(Path(__file__).parents[2])}
    killed = subprocess.run([sys.executable, "-c", script, *start(MLP)], env=environment)
    assert killed.returncode == 9 and saved_epochs() == 1
    demo_json(*RESUME)
    demo_json(*start(MLP, "whole.st"))
    assert contents("run.st") == contents("whole.st")


@pytest.mark.parametrize("batch", [4, 6])
def test_an_epoch_that_blew_up_is_not_saved(batch, command, monkeypatch):
    before_batch(monkeypatch, batch, lambda output: output * float("nan"))
    status, out, _ = command(*start(MLP, epochs=2))
    assert status == 0 and "after epoch 1" in out and ("diverged" in out) == (batch == 4)
    assert all(x.isfinite().all() for x in checkpoint.read("run.st")["model"].values())


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("", "add --resume"),
        ("--resume --lr 0.5", "has --lr 0.001"),
        ("--resume --seed 4", "has --seed 3"),
        ("--resume --seed 0", "has --seed 3"),
        ("--resume --norm none", "no --norm"),
        ("--resume --epochs 5", "has --epochs 1"),
        ("--resume --data other.npz", "not the data"),
        ("--resume --seeds 2", "one run"),
    ],
)
def test_a_checkpoint_is_left_alone_when_the_flags_conflict(flags, message, command):
    command(*start(TRANSFORMER, epochs=1))
    before = Path("run.st").read_bytes()
    status, _, err = command("train", "--checkpoint", "run.st", *flags.split())
    assert status == 2 and message in err and len(err.splitlines()) == 1
    assert Path("run.st").read_bytes() == before


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--resume", "needs --checkpoint"),
        ("--resume --checkpoint missing.st", "needs --checkpoint"),
        ("--resume --checkpoint data.npz", "not a safetensors file"),
        ("--checkpoint missing/run.st", "cannot write"),
        ("--arch convnet --depth 3", "takes no --depth"),
        ("--arch transformer --width 6", "4 heads"),
        ("--arch resnet --depth 8 9", "6n + 2"),
        ("--arch mlp --norm layer batch --batch-size 1", "use --norm layer"),
        ("--momentum 0.5", "--optimizer sgd"),
        ("--arch mlp --width 10000000", "GiB"),
    ],
)
def test_refusals(flags, message, command, monkeypatch):
    monkeypatch.setattr(Training, "step", lambda _: pytest.fail("it began to train"))
    status, _, err = command("train", *flags.split())
    assert status == 2 and message in err and len(err.splitlines()) == 1


def test_an_epoch_is_saved_although_its_line_cannot_be_printed(monkeypatch):
    def fail(text):
        raise OSError("the reader has left")

    monkeypatch.setattr("tinyres.demos.train.note", fail)
    assert cli.main(start(MLP)) == 2
    assert len(checkpoint.read("run.st")["extra"]["history"]) == 1
