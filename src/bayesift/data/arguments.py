"""The types of common arguments, and checks of those that are counts, shares or choices."""

from collections.abc import Iterable, Mapping, Sequence
from numbers import Integral, Real
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from bayesift.data.errors import DataError

#: A dict of what JSON can hold.
Json: TypeAlias = dict[str, Any]
#: A value for each row. Where the caller may, also one value for all rows or a column's name.
Column: TypeAlias = pd.Series | ArrayLike
#: A table with a row per observation: a DataFrame, a 2-D array or a dict of columns.
Tabular: TypeAlias = pd.DataFrame | ArrayLike | Mapping[str, Column]
#: Some rows, as positions or as a mask.
RowIndex: TypeAlias = np.ndarray
#: Points on a curve's axis: numbers, dates, durations, or names such as months.
Points: TypeAlias = pd.Index | np.ndarray | Sequence[Any]


def check_count(argument: str, value: object, least: int = 1) -> int:
    """Return ``value`` as an ``int``, if it is a whole number of at least ``least``."""
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise DataError(f"{argument} must be a whole number of at least {least}, not {value!r}.")
    return int(value)


def check_share(argument: str, value: object) -> float:
    """Return ``value`` as a ``float``, if it lies strictly between 0 and 1."""
    if not isinstance(value, Real) or not 0 < float(value) < 1:
        raise DataError(f"{argument} must lie between 0 and 1, such as 0.95, not {value!r}.")
    return float(value)


def check_above(name: str, value: object, bound: float) -> None:
    """Refuse anything but a finite number above ``bound``."""
    if isinstance(value, bool) or not isinstance(value, Real) or not bound < float(value) < np.inf:
        above = "" if bound == -np.inf else f" above {bound:g}"
        raise DataError(f"{name} must be a finite number{above}, not {value!r}.")


def check_choice(argument: str, value: object, choices: Iterable[str]) -> str:
    """Return ``value``, if it is one of ``choices``."""
    *others, last = known = list(choices)
    if not isinstance(value, str) or value not in known:
        names = f"{', '.join(map(repr, others))} or {last!r}" if others else repr(last)
        raise DataError(f"{argument} must be {names}, not {value!r}.")
    return value
