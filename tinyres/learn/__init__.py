"""The textbook as a course: `hand_out` writes it with blanks, and `grade` checks the answers.

The first part is to build the engine. The textbook is the only copy of its solutions: the blanks
are cut from its files, and the expected values come from running it. The second part, clinic.py,
is to use that engine, and its answers are checked by measuring.
"""

from .exercises import hand_out
from .grading import grade

__all__ = ["grade", "hand_out"]
