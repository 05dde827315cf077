"""The `tinyres` command, which is also `python -m demos` and `python -m tinyres.demos`."""

import gc

from tinyres.demos import cli


def main() -> int:
    gc.freeze()  # what is loaded stays, so the collector need not walk it again, not even at exit
    return cli.main()


if __name__ == "__main__":
    raise SystemExit(main())
