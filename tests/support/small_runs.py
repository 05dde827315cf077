"""For every demo, flags that make it finish in a moment."""

import numpy as np

FLAGS = {
    "flow": "--depth 5 --width 8",
    "depth": "--depth 2 4 --width 4 --steps 10",
    "variance": "--depth 3 --width 4",
    "phase": "--depth 4 --width 4",
    "landscape": "--depth 4 --width 4 --epochs 1",
    "backprop": "",
    "jacobian": "--depth 4 --width 8",
    "curvature": "--depth 4 6 --width 16",
    "doctor": "--cases dead-units --epochs 1",
    "init": "--epochs 1 --depth 4",
    "degradation": "--epochs 1 --depth 8 14 --width 2",
    "transformer": "--epochs 1 --depth 1",
    "identity": "--epochs 1 --depth 2",
    "ablation": "shortcut --epochs 1 --depth 8",
    "recurrent": "--epochs 1 --steps 4 --width 4",
    "denoise": "--epochs 1",
    "train": "--epochs 1 --depth 8 --width 2",
    "backends": "--batches 1 2 --width 2",
}


def small_run(name, folder):
    """The command line, on a few colour images that are not square."""
    labels, path = np.arange(40) % 3, folder / "a$[b]$.npz"
    np.savez(path, x=(np.random.default_rng(0).normal(size=(40, 7, 5, 3)).T + labels).T, y=labels)
    data = [] if name in ("backprop", "backends") else ["--data", path]
    return [name, *FLAGS[name].split(), *data]
