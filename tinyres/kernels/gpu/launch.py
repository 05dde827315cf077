"""From a line of CUDA C to a kernel that CuPy can launch."""

import functools
import sys
from typing import Any

from ..arrays import Array


@functools.cache
def kernel(kind: str, name: str, *definition: str, **options: Any) -> Any:
    """CuPy's ElementwiseKernel, ReductionKernel or RawKernel, made once for each definition."""
    return getattr(sys.modules["cupy"], kind)(*definition, name=f"tinyres_{name}", **options)


def parameters(inputs: dict[str, Array]) -> str:
    return ", ".join(f"T {name}" for name in inputs)


def evaluate(*formulas: str, **inputs: Array | float) -> Array:
    """Formulas in C, for each element of arrays that broadcast and have one dtype, called T."""
    outputs = ", ".join(f"T result{number}" for number in range(len(formulas)))
    code = "; ".join(f"result{number} = {formula}" for number, formula in enumerate(formulas))
    compute = kernel("ElementwiseKernel", "formula", parameters(inputs), outputs, code)
    return compute(*inputs.values())
