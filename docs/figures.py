"""Draw the manual's figures again: python -m docs.figures"""

from pathlib import Path

from demos import cli

FIGURES = ("flow", "variance", "jacobian", "degradation")

if __name__ == "__main__":
    for name in FIGURES:
        if status := cli.main([name, "--plot", str(Path(__file__).with_name(f"{name}.png"))]):
            raise SystemExit(status)
