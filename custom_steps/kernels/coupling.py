"""A likelihood that is more than a sum over rows, which kernels call by its address.

So the samplers are compiled once for all families, and such a likelihood only when it is used.
"""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from numba import carray, types
from numba.core import cgutils
from numba.extending import intrinsic

from bayesift.custom_steps.kernels.compiling import callback, inner_kernel
from bayesift.custom_steps.kernels.row_formula import emit_call

#: The entries of the table: the functions, and the first of the arrays.
TERMS, INFORMATION, DATA = range(3)
_CALL = types.float64(types.intp, types.intp)


class Coupling(np.int64):
    """The address of a table: two compiled functions, and then the arrays of their ``source``.

    Each function takes that address, and that of a table of its own arguments, which
    ``all_rows`` lists. An address means nothing in another process, so it is built again there.
    numba recognises a subclass of NumPy's integer at once, and one of Python's only slowly.
    """

    source: Any
    _functions: tuple[Callable[..., float], ...]
    _kept: list[np.ndarray]

    def __new__(cls, source: tuple[Any, ...], *functions: Callable[..., float]) -> "Coupling":
        arrays = [np.atleast_2d(np.ascontiguousarray(field)) for field in source]
        described = [(array.ctypes.data, *array.shape) for array in arrays]
        table = np.array([*((_compiled(f).address, 0, 0) for f in functions), *described], np.intp)
        self = super().__new__(cls, table.ctypes.data)
        self.source, self._functions, self._kept = source, functions, [table, *arrays]
        return self

    def __reduce__(self) -> tuple[type["Coupling"], tuple[object, ...]]:
        return Coupling, (self.source, *self._functions)


@functools.cache
def _compiled(function: Callable[..., float]) -> Any:
    return callback(_CALL, function)


@inner_kernel(forceinline=True)
def describe(array: np.ndarray) -> tuple[np.intp, int, int]:
    """A contiguous vector or matrix as an entry of a table: its address, rows and columns."""
    return np.intp(array.ctypes.data), len(array) if array.ndim == 2 else 1, array.shape[-1]


@intrinsic
def call_coupling(_: Any, table: Any, entry: Any, described: Any) -> Any:
    """In a kernel: call a function of the table, with a tuple of ``describe``d arrays."""

    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        table, entry, described = arguments
        held = builder.ptrtoint(cgutils.alloca_once_value(builder, described), table.type)
        row = builder.mul(entry, context.get_constant(types.intp, 3))
        return emit_call(context, builder, _CALL, table, row, [table, held])

    return types.float64(types.intp, types.intp, described), lower


@intrinsic
def _pointer(_: Any, address: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.inttoptr(arguments[0], context.get_value_type(types.voidptr))

    return types.voidptr(types.intp), lower


@inner_kernel(forceinline=True)
def matrix_at(table: int, entry: int, dtype: type) -> np.ndarray:
    """The array that an entry of a table describes, with two axes."""
    address, rows, columns = carray(_pointer(table), (entry + 1, 3), np.intp)[entry]
    return carray(_pointer(address), (rows, columns), dtype)


@inner_kernel(forceinline=True)
def vector_at(table: int, entry: int) -> np.ndarray:
    """The same for a vector of floats."""
    return matrix_at(table, entry, np.float64)[0]
