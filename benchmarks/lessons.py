"""How long each demo takes with its defaults, and whether three seeds find the same.

python -m benchmarks.lessons [--seeds 3] [DEMO ...]      as in: depth "ablation norm"
"""

import argparse
import json
import subprocess
import sys
import time

from tinyres.demos import cli

ALL = [name for name in cli.COMMANDS if name not in (*cli.TOOLS, "ablation")]
ALL += [f"ablation {topic}" for topic in cli.demo_named("ablation").TOPICS]


def timed(demo: str, seed: int) -> tuple[float, list[tuple[str, str]]]:
    """The seconds of the whole command, and each of its findings with the verdict."""
    line = [sys.executable, "-m", "demos", *demo.split(), "--seed", str(seed), "--json"]
    start = time.perf_counter()
    result = json.loads(subprocess.check_output(line, stderr=subprocess.DEVNULL))
    found = [(claim["found"], claim["verdict"]) for claim in result.get("claims", ())]
    return time.perf_counter() - start, found


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("demos", nargs="*", default=ALL)
    parser.add_argument("--seeds", type=int, default=1)
    args = parser.parse_args()
    for demo in args.demos:
        seconds, findings = zip(*(timed(demo, seed) for seed in range(args.seeds)), strict=True)
        print(f"{demo:20}", *(f"{each:5.1f} s" for each in seconds), flush=True)
        for by_seed in zip(*findings, strict=True):
            if len({verdict for _, verdict in by_seed}) > 1:
                print("  the seeds differ:", *(found for found, _ in by_seed), sep="\n    ")
