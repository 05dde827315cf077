"""cuBLAS and Thrust come compiled for real GPUs, so NumPy does their work, in the same memory.

CuPy's own code still chooses the routine, the transposes and the strides.
"""

import ctypes
import math
import sys
from functools import partial
from types import ModuleType
from typing import Any

import numpy as np

from . import driver

FLOATS = {0: np.float32, 1: np.float64}  # by CUDA's codes


def install() -> None:
    from cupy.cuda import thrust
    from cupy_backends.cuda import libs

    libs.cublas = sys.modules[f"{libs.__name__}.cublas"] = _Cublas("cublas")
    thrust.argsort = _argsort
    thrust.sort = _sort


def _array_at(address: int, dtype: Any, *shape: int) -> Any:
    memory = ctypes.c_char * (math.prod(shape) * np.dtype(dtype).itemsize)
    return np.frombuffer(memory.from_address(address), dtype).reshape(shape)


def _matrix_at(address: int, dtype: Any, rows: int, columns: int, leading: int) -> Any:
    """cuBLAS stores a matrix by columns, `leading` elements apart."""
    if leading < max(rows, 1):
        raise SystemError("CUBLAS_STATUS_INVALID_VALUE")
    flat = _array_at(address, dtype, max(leading * (columns - 1) + rows, 0))
    strides = flat.itemsize, flat.itemsize * leading
    return np.lib.stride_tricks.as_strided(flat, (rows, columns), strides)


def _multiply(dtype: Any, problem: tuple[int, ...], a: Any, b: Any, c: Any) -> None:
    """C = A @ B, for each matrix of a batch. a, b and c are (addresses, leading dimension)."""
    transpose_a, transpose_b, m, n, k = problem
    driver.totals()[driver.EVENTS.index("products")] += 1

    def matrices(operand: Any, rows: int, columns: int, transposed: int) -> list[Any]:
        addresses, leading = operand
        if transposed:
            return [_matrix_at(at, dtype, columns, rows, leading).T for at in addresses]
        return [_matrix_at(at, dtype, rows, columns, leading) for at in addresses]

    batch = matrices(a, m, k, transpose_a), matrices(b, k, n, transpose_b), matrices(c, m, n, 0)
    with np.errstate(all="ignore"):
        for left, right, result in zip(*batch, strict=True):
            result[...] = left @ right


def _gemm(handle: int, *args: int) -> None:
    _alpha, a, code, lda, b, _, ldb, _beta, c, _, ldc, *_ = args[5:]
    _multiply(FLOATS[code], args[:5], ([a], lda), ([b], ldb), ([c], ldc))


def _gemm_strided(handle: int, *args: int) -> None:
    _alpha, a, code, lda, step_a, b, _, ldb, step_b, _beta, c, _, ldc, step_c, count, *_ = args[5:]
    size = np.dtype(FLOATS[code]).itemsize
    operands = [
        ([first + index * step * size for index in range(count)], leading)
        for first, step, leading in ((a, step_a, lda), (b, step_b, ldb), (c, step_c, ldc))
    ]
    _multiply(FLOATS[code], args[:5], *operands)


def _gemm_from_tables(dtype: Any, handle: int, *args: int) -> None:
    _alpha, a, lda, b, ldb, _beta, c, ldc, count = args[5:]
    operands = [
        (_array_at(table, np.uint64, count).tolist(), leading)
        for table, leading in ((a, lda), (b, ldb), (c, ldc))
    ]
    _multiply(dtype, args[:5], *operands)


class _Cublas(ModuleType):
    gemmEx = staticmethod(_gemm)
    gemmStridedBatchedEx = staticmethod(_gemm_strided)
    sgemmBatched = staticmethod(partial(_gemm_from_tables, np.float32))
    dgemmBatched = staticmethod(partial(_gemm_from_tables, np.float64))
    getVersion = staticmethod(lambda handle: 120901)
    create = staticmethod(lambda: 1)
    destroy = setStream = staticmethod(lambda *args: None)

    def __getattr__(self, name: str) -> int:
        if not name.startswith("CUBLAS"):
            raise AttributeError(f"the emulated cuBLAS has no {name}")
        return 0  # a constant that chooses an algorithm


def _argsort(
    dtype: Any, order: int, data: int, keys: int, shape: Any, descending: bool = False
) -> None:
    if descending:
        raise SystemError("the emulated Thrust sorts only upwards")
    values = _array_at(data, dtype, *shape)
    _array_at(order, np.int64, *shape)[...] = values.argsort(kind="stable")


def _sort(dtype: Any, data: int, keys: int, shape: Any, descending: bool = False) -> None:
    if descending:
        raise SystemError("the emulated Thrust sorts only upwards")
    _array_at(data, dtype, *shape).sort()
