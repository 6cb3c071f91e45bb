"""A family's row formula that is handed in, and which compiled kernels call by its address.

So the kernels are compiled once for all families, and stay in numba's cache on disk.
"""

import functools
from collections.abc import Callable
from types import ModuleType
from typing import Any

import numpy as np
from numba import carray, cfunc, njit, types
from numba.core.ccallback import CFunc
from numba.extending import intrinsic

#: From y, trials, η, the family's parameters and σ to the log-likelihood, gradient and weight.
RowFormula = Callable[[float, float, float, np.ndarray, float], tuple[float, float, float]]
#: A parameter's log prior density, and the bounds inside which it holds.
BoundedPrior = tuple[Callable[[float, ModuleType], float], tuple[float, float]]

_REAL = types.float64
_TERMS = types.UniTuple(_REAL, 3)(_REAL, _REAL, _REAL, types.CPointer(_REAL), _REAL)
_PRIOR = _REAL(_REAL)


class FormulaCode(int):
    """The address of a table of compiled functions: the row formula, then each parameter's prior.

    It keeps them alive. An address means nothing in another process, so it is pickled as the
    Python functions, which are compiled again there.
    """

    source: tuple[RowFormula, tuple[BoundedPrior, ...]]
    kept: tuple[np.ndarray, list[CFunc]]

    def __reduce__(self) -> tuple[Callable[..., "FormulaCode"], tuple[object, ...]]:
        return compile_formula, self.source


@functools.lru_cache(maxsize=32)
def compile_formula(formula: RowFormula, priors: tuple[BoundedPrior, ...]) -> FormulaCode:
    """The code by which the kernels find this formula and the priors of its parameters."""
    compiled, count = njit(error_model="numpy")(formula), len(priors)

    def terms(y: float, trials: float, eta: float, first: int, sigma: float) -> tuple[float, ...]:
        value, gradient, weight = compiled(y, trials, eta, carray(first, count), sigma)
        return float(value), float(gradient), float(weight)

    functions = [cfunc(_TERMS)(terms), *(_compile_prior(*prior) for prior in priors)]
    table = np.array([function.address for function in functions], np.uintp)
    code = FormulaCode(table.ctypes.data)
    code.source, code.kept = (formula, priors), (table, functions)
    return code


def _compile_prior(
    log_prior: Callable[[float, ModuleType], float], bounds: tuple[float, float]
) -> CFunc:
    compiled, (low, high) = njit(error_model="numpy")(log_prior), bounds
    return cfunc(_PRIOR)(lambda value: compiled(value, np) if low <= value <= high else -np.inf)


def emit_call(context: Any, builder: Any, signature: Any, code: Any, entry: Any, given: Any) -> Any:
    """Emit a call of the function at an entry of the table whose address is ``code``."""
    kind = context.get_function_pointer_type(types.ExternalFunctionPointer(signature, None))
    table = builder.inttoptr(code, kind.as_pointer())
    return builder.call(builder.load(builder.gep(table, [entry])), given)


@intrinsic
def call_formula(_: Any, code: Any, y: Any, trials: Any, eta: Any, address: Any, sigma: Any) -> Any:
    """In a kernel: the formula's three terms, for the parameters that lie at ``address``."""

    def lower(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        code, *given = arguments
        given[3] = builder.inttoptr(given[3], context.get_value_type(_TERMS.args[3]))
        return emit_call(context, builder, _TERMS, code, context.get_constant(types.intp, 0), given)

    return _TERMS.return_type(types.intp, _REAL, _REAL, _REAL, types.intp, _REAL), lower


@intrinsic
def call_prior(_: Any, code: Any, entry: Any, value: Any) -> Any:
    """In a kernel: the log prior density of the parameter ``entry``, counted from 1."""

    def lower(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        code, entry, value = arguments
        return emit_call(context, builder, _PRIOR, code, entry, [value])

    return _REAL(types.intp, types.intp, _REAL), lower


@intrinsic
def read_entry(_: Any, address: Any, entry: Any) -> Any:
    """In a kernel: an entry of the vector of parameters that lies at ``address``."""

    def lower(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        first = builder.inttoptr(arguments[0], context.get_value_type(_TERMS.args[3]))
        return builder.load(builder.gep(first, [arguments[1]]))

    return _REAL(types.intp, types.intp), lower
