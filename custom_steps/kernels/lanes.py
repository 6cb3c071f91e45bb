"""Loops that are written once, and run either compiled or as NumPy expressions.

Compiled, ``for s in each(0, n)`` is a loop and ``s`` a number. In Python it runs once, and ``s`` is
a slice. So a kernel whose long loops use :func:`each`, and whose loop bodies use these functions in
place of branches and reductions, can serve a small problem without waiting for a compiler. In
Python an indexed array is a view: assign values that depend on each other in one statement.
"""

from collections.abc import Callable, Iterable
from typing import Any, TypeVar

import numpy as np
from numba.extending import overload, register_jitable

from bayesift.custom_steps.kernels.dense import FAST

F = TypeVar("F", bound=Callable[..., Any])

_TAYLOR = tuple(1 / np.cumprod(np.arange(1.0, 13.0))[::-1])


def part(function: F) -> F:
    """Mark a Python function that kernels may call too, and that is compiled along with them."""
    # Unless it is inlined, the process that compiles runs one copy and those that read the cache
    # another, which is optimised twice and rounds differently.
    return register_jitable(error_model="numpy", fastmath=FAST, forceinline=True)(function)


def strict_part(function: F) -> F:
    """The same with exact IEEE arithmetic, for a function that is slower when it is inlined."""
    return register_jitable(error_model="numpy", fastmath=False)(function)


def _compiled_as(scalar: Callable[..., Any]) -> Callable[[F], F]:
    def decorate(function: F) -> F:
        options = {"fastmath": {"contract"}}
        overload(function, jit_options=options, strict=False)(lambda *types: scalar)
        return function

    return decorate


# Unsigned indices spare numba the check for negative ones, which would stop vectorisation.
@_compiled_as(lambda start, stop: range(np.uint64(start), np.uint64(stop)))
def each(start: int, stop: int) -> Iterable[Any]:
    return (slice(start, stop),)


@_compiled_as(lambda s, by: s + np.uint64(by))
def moved(s: Any, by: int) -> Any:
    """The lane ``by`` places after ``s``."""
    return slice(s.start + by, s.stop + by)


@_compiled_as(lambda value: np.uint64(value))
def index(value: Any) -> Any:
    """A whole number that is not negative, as an index."""
    return value


@_compiled_as(lambda condition, yes, no: yes if condition else no)
def choose(condition: Any, yes: Any, no: Any) -> Any:
    return np.where(condition, yes, no)


@_compiled_as(lambda value, least: value if value > least else least)
def at_least(value: Any, least: Any) -> Any:
    return np.maximum(value, least)


@_compiled_as(lambda value: np.int64(value))
def whole(value: Any) -> Any:
    """A whole number that was held as a float."""
    return value.astype(np.int64)


@_compiled_as(lambda value, end: min(max(int(value), 0), end - 1))
def whole_below(value: Any, end: int) -> Any:
    """``value`` rounded down, and kept from 0 to ``end - 1``."""
    return np.minimum(np.maximum(value.astype(np.int64), 0), end - 1)


@_compiled_as(lambda value: value)
def summed(value: Any) -> Any:
    """For ``total += summed(...)``."""
    return value.sum()


@_compiled_as(lambda top, value: value if value > top else top)
def greatest(top: float, value: Any) -> Any:
    """For ``top = greatest(top, ...)``."""
    return max(top, value.max())


def _add_one(totals: np.ndarray, where: int, value: float) -> None:
    totals[np.uint64(where)] += value


@_compiled_as(_add_one)
def add_at(totals: np.ndarray, where: Any, value: Any) -> None:
    totals += np.bincount(where, value, len(totals))


@_compiled_as(lambda value: np.float64(value).view(np.int64))
def bits_of(value: Any) -> Any:
    return np.asarray(value).view(np.int64)


def _exp_one(x: float) -> float:
    """libm's exp does not vectorise. This is 2^k · exp(r), with a series for the small r."""
    k = np.floor(x * 1.4426950408889634 + 0.5)
    r = x - k * 0.6931471803691238 - k * 1.9082149292705877e-10
    value = 0.0
    for coefficient in _TAYLOR:
        value = (value + coefficient) * r
    return (value + 1.0) * np.int64((np.int64(k) + 1023) << 52).view(np.float64)


@_compiled_as(_exp_one)
def exp(x: Any) -> Any:
    """For x from −700 to 700."""
    return np.exp(x)
