"""Array types, and the way in which loops over arrays are compiled."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Floats32 = NDArray[np.float32]
Ints = NDArray[np.int64]
Bools = NDArray[np.bool_]
Bytes = NDArray[np.uint8]
Records = NDArray[Any]

Function = TypeVar("Function", bound=Callable[..., Any])


_OPTIONS = {"cache": True, "nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}


def compiled(function: Function) -> Function:
    """Compile on first use and keep the result on disk. Division by zero gives inf or NaN."""
    return cast(Function, numba.njit(**_OPTIONS)(function))


def kernel(function: Function) -> Function:
    """`compiled`, for a function that makes no array and returns none.

    It is spared calls and reference counts, which would cost more than its work.
    """
    return cast(Function, numba.njit(**_OPTIONS, forceinline=True, _nrt=False)(function))


def indices_in_spans(starts: Ints, lengths: Ints) -> Ints:
    """Each span's indices, one span after another."""
    shifts = np.repeat(starts + lengths - np.cumsum(lengths), lengths)
    return np.asarray(shifts + np.arange(len(shifts)))


def or_none(values: NDArray[Any], decimals: int) -> list[Any]:
    """Rounded Python floats for a record, with None for anything that is not finite."""
    rounded = values.astype(np.float64).round(decimals)
    finite = np.isfinite(rounded)
    if finite.all():
        return cast(list[Any], rounded.tolist())
    boxed = np.empty(len(values), object)
    boxed[finite] = rounded[finite]
    return boxed.tolist()
