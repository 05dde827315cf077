"""Draw the manual's figures again: python -m docs.figures [NAME ...]"""

import sys
from pathlib import Path

from tinyres.demos import cli

FIGURES = {name: name for name in ("flow", "variance", "jacobian", "phase", "landscape")}
FIGURES |= {
    "histograms": "flow --activation tanh --init large --depth 10 --histograms",
    "training": "flow --norm batch --block plain residual --width 64 --steps 100",
    "degradation": "degradation",
}

if __name__ == "__main__":
    for name in sys.argv[1:] or FIGURES:
        path = Path(__file__).with_name(f"{name}.png")
        if status := cli.main([*FIGURES[name].split(), "--plot", str(path)]):
            raise SystemExit(status)
