"""How a kernel's functions are compiled. Only a compilation imports this, and so Numba."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
from numba import types

Pointer = Any
BYTES, INTS, WORDS, UNSIGNED = map(types.CPointer, (types.uint8, types.int32, types.int64, types.uint64))
FLOATS, DOUBLES = map(types.CPointer, (types.float32, types.float64))
Function = TypeVar("Function", bound=Callable[..., Any])


def compiled(function: Function, inline: bool = False) -> Function:
    decorate = numba.njit(error_model="numpy", no_cpython_wrapper=True, _nrt=False, forceinline=inline)
    return cast(Function, decorate(function))


def inlined(function: Function) -> Function:
    return compiled(function, inline=True)


def exported(*pointers: Any) -> Callable[[Function], Function]:
    """A C function that Python calls with these arrays."""
    return cast(Callable[[Function], Function], numba.cfunc(types.int64(*pointers), error_model="numpy", _nrt=False))
