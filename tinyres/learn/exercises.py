"""The course: which functions are blanked, in reading order, and how each is tried."""

from collections.abc import Callable
from typing import Any, NamedTuple

from . import cases, inputs, trials
from .workbook import FUNCTIONS


class Exercise(NamedTuple):
    name: str
    function: str
    trial: Callable
    inputs: Any = None  # the second part has none: it is drawn from a seed
    tolerance: float = 1e-6

    @property
    def file(self) -> str:
        return next(file for file, names in FUNCTIONS.items() if self.function in names)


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
