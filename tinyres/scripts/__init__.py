"""Run a person's own script or notebook, and leave their files as they were.

program.py    runs the file, with notebook.py for the cells of a notebook
twin.py       the throwaway twin of its folder, in which it runs
guard.py      hears of each change to a file before it happens, and decides on it
ending.py     ends its loop, its threads and its processes
stand_in.py   answers `import torch` with tinyres, plus what names.py and vision.py add
"""

from .program import Program, load, opened

__all__ = ["Program", "load", "opened"]
