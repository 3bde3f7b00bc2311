"""LAPACK's blocked QR factorizations, called without the global interpreter lock.

SciPy's Python wrappers of these routines hold the lock, so threads would take turns. Its Cython
interface exports plain function pointers, which ctypes calls without it.
"""

import ctypes
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from scipy.linalg import cython_lapack

BLOCK_SIZE = 32
ROUTINE_PREFIXES: dict[np.dtype, str] = {np.dtype(float): "d", np.dtype(complex): "z"}


def factorize_matrix(matrix: np.ndarray) -> np.ndarray:
    """Overwrite `matrix`, which is in Fortran order and not wide, as geqrt does. Returns T."""
    factor, work = _allocate_blocks(matrix)
    size = len(factor)
    _call_lapack("geqrt", *matrix.shape, size, matrix, len(matrix), factor, size, work)
    return factor


def absorb_rows(triangle: np.ndarray, rows: np.ndarray, trapezoid_count: int) -> np.ndarray:
    """Factorize `triangle` above `rows` in place, as tpqrt does. Returns T.

    Both are in Fortran order. The last `trapezoid_count` of `rows` are upper trapezoidal. Entries
    below a diagonal are not read.
    """
    factor, work = _allocate_blocks(rows)
    arrays = triangle, len(triangle), rows, len(rows), factor, len(factor), work
    _call_lapack("tpqrt", *rows.shape, trapezoid_count, len(factor), *arrays)
    return factor


def reflect_columns(vectors: np.ndarray, blocks: np.ndarray, columns: np.ndarray) -> None:
    """Multiply `columns`, in Fortran order, by the Qᴴ of `factorize_matrix`, in place."""
    sizes = *columns.shape, vectors.shape[1], len(blocks)
    arrays = vectors, len(vectors), blocks, len(blocks), columns, len(columns)
    _call_lapack("gemqrt", b"L", _get_adjoint(blocks), *sizes, *arrays, _allocate_work(columns))


def reflect_stacked_columns(
    vectors: np.ndarray,
    blocks: np.ndarray,
    trapezoid_count: int,
    top: np.ndarray,
    bottom: np.ndarray,
) -> None:
    """Likewise for `top` above `bottom`, by the Qᴴ of `absorb_rows`."""
    sizes = *bottom.shape, len(top), trapezoid_count, len(blocks)
    arrays = vectors, len(vectors), blocks, len(blocks), top, len(top), bottom, len(bottom)
    _call_lapack("tpmqrt", b"L", _get_adjoint(blocks), *sizes, *arrays, _allocate_work(top))


def solve_upper(triangle: np.ndarray, columns: np.ndarray) -> None:
    """Divide `columns` by the leading square of `triangle` in place. Both are in Fortran order."""
    arrays = triangle, len(triangle), columns, len(columns)
    _call_lapack("trtrs", b"U", b"N", b"N", *columns.shape, *arrays)


def _get_adjoint(matrix: np.ndarray) -> bytes:
    return b"C" if matrix.dtype.kind == "c" else b"T"


def _allocate_work(columns: np.ndarray) -> np.ndarray:
    return np.empty(BLOCK_SIZE * columns.shape[1], columns.dtype)


def _allocate_blocks(matrix: np.ndarray) -> list[np.ndarray]:
    shape = min(BLOCK_SIZE, matrix.shape[1]), matrix.shape[1]
    return [np.zeros(shape, matrix.dtype, "F") for _ in range(2)]


def _call_lapack(name: str, *arguments: Any) -> None:
    """They are integers, bytes, and arrays of one type: float64 or complex128."""
    status = ctypes.c_int()
    pointers = [
        _get_pointer(value) if type(value) is not np.ndarray else value.ctypes.data
        for value in arguments
    ]
    (dtype,) = {value.dtype for value in arguments if type(value) is np.ndarray}
    prefix = ROUTINE_PREFIXES[dtype]
    _get_function(prefix + name, len(pointers) + 1)(*pointers, ctypes.byref(status))
    assert not status.value, f"LAPACK's {name} has returned {status.value}."


@cache
def _get_pointer(value: int | bytes) -> object:
    """To a constant."""
    return value if isinstance(value, bytes) else ctypes.pointer(ctypes.c_int(value))


@cache
def _get_function(name: str, argument_count: int) -> Callable[..., None]:
    capsule, api = cython_lapack.__pyx_capi__[name], ctypes.pythonapi
    get_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", api))
    get_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
        ("PyCapsule_GetPointer", api)
    )
    signature = get_name(capsule)
    assert b" int *" in signature, f"{name} does not take 32-bit integers."
    prototype = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * argument_count)
    return prototype(get_pointer(capsule, signature))
