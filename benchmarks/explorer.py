"""How long Python takes to answer the explorer's page: python -m benchmarks.explorer"""

import time
from statistics import median

from tinyres.demos.explorer.answers import answer

NETWORKS = ["init=kaiming", "init=xavier", "norm=batch", "branch_scale=auto", "depth=100&width=256"]


def seconds(question: str) -> float:
    start = time.perf_counter()
    answer(question)
    return time.perf_counter() - start


if __name__ == "__main__":
    seconds("depth=3")  # the first answer also loads the theory
    for network in NETWORKS:
        change = median(seconds(f"{network}&seed={seed}") for seed in range(3))
        train = median(seconds(f"{network}&seed={seed}&steps=10") for seed in range(3))
        print(f"{network:24} a change {change:.2f} s, ten steps {train:.2f} s")
