"""The course: which functions are blanked, in reading order, and how each is tried.

`hand_out` writes the textbook into a student's folder, with those functions' bodies left out.
"""

import ast
from collections.abc import Callable
from pathlib import Path
from string import Template
from typing import Any, NamedTuple

from . import cases, inputs, trials
from .workbook import FILE_OF, TEXTBOOK, definitions, original


class Exercise(NamedTuple):
    name: str
    function: str
    trial: Callable
    inputs: Any = None  # the second part has none: it is drawn from a seed
    tolerance: float = 1e-6


EXERCISES = (
    Exercise("chain rule", "Tensor.__mul__", trials.op, inputs.factors),
    Exercise("broadcasting", "sum_to_shape", trials.plain, inputs.broadcast),
    Exercise("backward walk", "backpropagate", trials.walk, inputs.program),
    Exercise("linear", "linear", trials.op, inputs.linear),
    Exercise("sigmoid", "sigmoid", trials.op, inputs.one_array),
    Exercise("ReLU", "relu", trials.kinked, inputs.one_array),
    Exercise("cross-entropy", "cross_entropy", trials.op, inputs.classification),
    Exercise("im2col", "im2col", trials.plain, inputs.windows),
    Exercise("col2im", "col2im", trials.plain, inputs.patch_gradients),
    Exercise("convolution", "conv2d", trials.op, inputs.convolution),
    Exercise("fans", "fans", trials.of_weight, inputs.weight_shape),
    Exercise("Xavier's variance", "xavier_variance", trials.of_weight, inputs.weight_shape),
    Exercise("Kaiming He's variance", "kaiming_variance", trials.of_weight, inputs.kaiming),
    Exercise("normal draw", "draw_normal_", trials.drawn, inputs.variance, 0.05),
    Exercise("uniform draw", "draw_uniform_", trials.drawn, inputs.variance, 0.05),
    Exercise("gradient descent", "SGD.step", trials.descent, inputs.descent),
    Exercise("standardize", "standardize", trials.standardization, inputs.standardization),
    Exercise("LayerNorm", "layer_norm", trials.op, inputs.layer_norm),
    Exercise("BatchNorm", "batch_norm", trials.op, inputs.batch_norm),
    Exercise("residual block", "Residual.forward", trials.block, inputs.block),
    Exercise("Fixup's scale", "fixup_scale", trials.plain, inputs.depth),
    Exercise("predict the gradient", "predict_gradient", cases.predict_gradient),
    Exercise("predict the cosine", "predict_cosine", cases.predict_cosine),
    Exercise("diagnose four networks", "diagnose_networks", cases.diagnose_networks),
    Exercise("diagnose one layer", "diagnose_layer", cases.diagnose_layer),
    Exercise("repair the weights", "repair_weights", cases.repair_weights),
    Exercise("repair the depth", "repair_depth", cases.repair_depth),
)


def blanked(file: str, seed: int) -> str:
    """One file of the course. An exercise keeps its signature and its docstring."""
    source = Template(original(file)).substitute(vars(cases.case_of(seed)))
    source = source.replace("SEED = 0\nEDITION = 1", f"SEED = {seed}\nEDITION = {cases.EDITION}")
    lines = source.replace("  # noqa: F401", "").splitlines()
    functions = definitions(ast.parse(source))
    for number, exercise in reversed(list(enumerate(EXERCISES, start=1))):  # the last lines first
        if FILE_OF[exercise.function] == file:
            function = functions[exercise.function]
            docstring = function.body[0]
            blank = f"raise NotImplementedError  # exercise {number}: your code replaces this line"
            lines[docstring.end_lineno : function.end_lineno] = [" " * docstring.col_offset + blank]
    return "\n".join(lines) + "\n"


def hand_out(folder: str | Path, seed: int = 0) -> list[str]:
    """Write the files that the folder lacks, and return their names. Nothing is overwritten.

    The seed draws the networks that clinic.py asks about.
    """
    folder = Path(folder)
    if folder.exists() and not folder.is_dir():
        raise NotADirectoryError(f"{folder} is a file: the course needs a folder")
    folder.mkdir(parents=True, exist_ok=True)
    names = sorted(["clinic.py", *(path.name for path in TEXTBOOK.glob("*.py"))])
    missing = [name for name in names if not (folder / name).exists()]
    for name in missing:
        with open(folder / name, "x", encoding="utf-8") as file:
            file.write(blanked(name, seed))
    return missing
