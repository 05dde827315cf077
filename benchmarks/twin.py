"""How long does a script wait for the twin of its folder?  python -m benchmarks.twin"""

import contextlib
import os
import tempfile
import time
from pathlib import Path

from tinyres import scripts

GIB = 2**30
FOLDERS = {  # (the path of each file, how many there are, the size of each)
    "a script alone": [],
    "200 results of 1 MiB": [("runs/{}.pt", 200, 2**20)],
    "data: 4 files of 5 GiB": [("data/{}.bin", 4, 5 * GIB)],
    "data: 100,000 files": [(f"data/{label}/{{}}.png", 1000, 100) for label in range(100)],
    "20,000 files beside the script": [("{}.png", 20_000, 100)],
}


def main() -> None:
    print(f"{'seconds':32} to start  to clear away")
    for name, groups in FOLDERS.items():
        with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
            Path("train.py").touch()
            for pattern, count, size in groups:
                Path(pattern).parent.mkdir(parents=True, exist_ok=True)
                for path in map(pattern.format, range(count)):
                    Path(path).touch()
                    os.truncate(path, size)  # sparse, so it takes no room
            with scripts.opened("train.py"):  # the first use loads matplotlib
                pass
            start = time.perf_counter()
            with scripts.opened("train.py"):
                ready = time.perf_counter()
            print(f"{name:32} {ready - start:8.2f} {time.perf_counter() - ready:14.2f}")


if __name__ == "__main__":
    main()
