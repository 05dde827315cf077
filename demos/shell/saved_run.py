"""The checkpoint of `tinyres train`: its settings, its data, and the run after each epoch."""

import hashlib
from pathlib import Path

import tinyres
from tinyres import checkpoint

from .networks import ARCHS
from .options import Flags, flag
from .training import Data, Record, Training, has_diverged


class SavedRun:
    """On --resume, it makes the saved network and data the defaults of `args`."""

    def __init__(self, args: Flags) -> None:
        self.path = path = args.checkpoint
        lists = *args.network.values(), range(args.seeds), args.lr or (), args.optimizer or ()
        self.is_one = all(len(values) <= 1 for values in lists)
        if args.resume and not (path and path.exists()):
            raise ValueError("--resume needs --checkpoint FILE, saved by an earlier run")
        if path and path.exists() and not args.resume:
            raise ValueError(f"{path} exists: add --resume to go on from it, or name another file")
        if path and not self.is_one:
            raise ValueError("a checkpoint holds one run: drop --seeds, and give a flag one value")
        self.old = _read(path) if args.resume else {}
        if self.old:
            arch = self.old["settings"]["arch"]
            args.network = {"arch": [arch]} | args.network
            args.usual = args.usual | {arch: {k: self.old["settings"][k] for k in ARCHS[arch]}}
        self.source = args.data = args.data or self.old.get("source", "digits")

    def settle(self, defaults: Record, given: Record, networks: list[Record]) -> Record:
        """All settings. A flag may repeat a saved one: changing it would splice two runs."""
        shared = {k: v for k, v in networks[0].items() if all(n.get(k) == v for n in networks)}
        self.settings = settings = defaults | (self.old["settings"] if self.old else shared | given)
        if settings["schedule"] == "constant":  # the others depend on the length of the run
            settings["epochs"] = given.get("epochs", settings["epochs"])
        for name, value in (shared | given).items():
            if settings.get(name) != value:
                had = f"{flag(name)} {settings[name]}" if name in settings else f"no {flag(name)}"
                raise ValueError(f"the checkpoint's run has {had}: leave out {flag(name)} {value}")
        if settings["epochs"] < (done := len(self.old.get("history", ()))):
            raise ValueError(f"--epochs is the total, and the checkpoint has done {done} already")
        return settings

    def keep(self, training: Training, run: Record) -> None:
        """Before the first epoch, restore the run. Then and after each, save it if it is sound."""
        state = training.model, training.optimizer, training.scheduler
        with training.own_stream():  # a checkpoint holds the random state of the moment
            if not training.history:
                self.fingerprint = _fingerprint(training.data)
            if not training.history and self.old:
                if self.old["fingerprint"] != self.fingerprint:
                    raise ValueError(f"{self.source} is not the data of the run in {self.path}")
                training.history = checkpoint.load(self.path, *state)["history"]
                training.steps = len(training.history) * len(training.batches)
            if _is_sound(training):
                extra = {"settings": self.settings, "source": _absolute(self.source)}
                extra |= {"fingerprint": self.fingerprint, "history": training.history}
                checkpoint.save(self.path, *state, extra)
                run["saved_epochs"] = len(training.history)


def _read(path: Path) -> Record:
    saved = checkpoint.read(path)["extra"]
    if not (isinstance(saved, dict) and saved.keys() >= {"settings", "fingerprint", "history"}):
        raise ValueError(f"{path} was not saved by `tinyres train`, so its settings are unknown")
    settings = saved["settings"]  # an older file calls "arch" "model", and lacks newer settings
    arch = settings.get("arch") or settings.pop("model").replace("convstack", "conv")
    return saved | {"settings": {"arch": arch, **ARCHS[arch], **settings}}


def _absolute(source: str) -> str:
    """So that the run can be resumed from another folder."""
    return source if source in tinyres.data.NAMES else str(Path(source).expanduser().resolve())


def _fingerprint(data: Data) -> str:
    """The data is known by its contents, so it may move but not change."""
    digest = hashlib.sha256(str(data.shape).encode())
    for tensor in (data.x_train, data.y_train, data.x_test, data.y_test):
        digest.update(tensor.cpu().numpy().tobytes())
    return digest.hexdigest()


def _is_sound(training: Training) -> bool:
    """Fit to replace a checkpoint. If only the last step blew up, only the test loss shows it."""
    is_finite = all(x.isfinite().all() for x in training.model.state_dict().values())
    test_loss = training.history[-1]["test_loss"] if training.history else 0
    return is_finite and not training.diverged and not has_diverged(test_loss, first_loss=0)
