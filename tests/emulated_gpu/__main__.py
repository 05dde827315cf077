"""Run a module or a script on the emulated GPU.

python -m tests.emulated_gpu pytest -m cuda
python -m tests.emulated_gpu demos flow --backend cupy
python -m tests.emulated_gpu my_script.py
"""

import runpy
import sys

from . import start

if __name__ == "__main__":
    if len(sys.argv) < 2 or sys.argv[1].startswith("-"):
        sys.exit(__doc__)
    start()
    del sys.argv[0]
    if sys.argv[0].endswith(".py"):
        runpy.run_path(sys.argv[0], run_name="__main__")
    else:
        runpy.run_module(sys.argv[0], run_name="__main__", alter_sys=True)
