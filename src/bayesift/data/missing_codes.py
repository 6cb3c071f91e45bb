"""Numbers such as -9999 that stand for a missing value, and must not be fitted as measurements."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar

import numpy as np
import pandas as pd

from bayesift.data.arguments import check_above
from bayesift.data.errors import DataError
from bayesift.data.source import Source, where

_NINES = [float("9" * n + "." + "9" * decimals) for n in range(2, 11) for decimals in range(4)]
# Surveys give reasons for a missing answer: 997 is "refused", 888 "does not apply".
_REASONS = [float(text) for n in range(3, 7) for text in ("7" * n, "8" * n)] + [
    10.0**n - k for n in range(3, 7) for k in (2, 3)
]
# The fill values of well logs, 16-bit instruments, climate models, NetCDF and rasters.
_FILLS = [999.25, 32767, 32768, 65535, 1e20, 1e30, 9.96921e36, 3.4e38, 3.4028235e38]
_SIZES = np.array([*_NINES, *_REASONS, *_FILLS])
# A file in single precision holds 9999.9 as 9999.900390625.
_SINGLE = _SIZES[(_SIZES <= 99999.9) | (_SIZES > 1e19)].astype(np.float32)
_CODES = np.r_[_SIZES, _SINGLE, -_SIZES, -_SINGLE]

_REAL: ContextVar[tuple[float, ...]] = ContextVar("real_values", default=())


@contextmanager
def real_values(*values: float) -> Iterator[None]:
    """Within a ``with`` block, take these numbers as measurements, however far out they lie.

    A number such as -9999 or 999.9 that is far outside the rest of its column is otherwise refused,
    as a code for a missing value. A fit made in the block goes on accepting those that it has seen.

    Parameters
    ----------
    *values : float

    Examples
    --------
    >>> import bayesift as bs
    >>> shops = {"price": [5, 8, 12, 20, 31, 999], "sold": [90, 71, 66, 40, 35, 1]}
    >>> with bs.real_values(999):
    ...     bs.select("sold ~ log(price)", shops).n_obs
    6
    """
    for value in values:
        check_above("A real value", value, -np.inf)
    token = _REAL.set((*_REAL.get(), *values))
    try:
        yield
    finally:
        _REAL.reset(token)


def is_code(values: np.ndarray) -> np.ndarray:
    """Which values are common codes for a missing one, and have not been declared real."""
    return np.isin(values, _CODES) & ~np.isin(values, _REAL.get())


def check_no_codes(
    values: np.ndarray, what: str, index: pd.Index, fitted: np.ndarray | Sequence[float] = ()
) -> None:
    """Refuse a least or greatest value that is a code, and lies far from all the others.

    ``values`` has a row for each label of ``index``. New rows are judged together with the values
    that were ``fitted``, or their range.
    """
    if not values.size:
        return
    ends = np.array([np.fmin.reduce(values, axis=None), np.fmax.reduce(values, axis=None)])
    for code in ends[is_code(ends)].tolist():
        others = np.r_[values[np.isfinite(values) & ~is_code(values)], np.ravel(fitted)]
        if others.size and _is_far(code, others.min(), others.max()):
            rows = where(index, (values == code).reshape(len(index), -1).any(axis=1))
            shown = repr(code).removesuffix(".0")
            raise DataError(
                f"{what} holds {shown} in {rows}, far from the other values, {others.min():.6g} "
                f"to {others.max():.6g}. If it is a code for a missing value, replace {shown} with "
                f"NaN. If it is real, put the call inside `with bayesift.real_values({shown}):`."
            )


def _is_far(code: float, low: float, high: float) -> bool:
    """Whether a code is the only negative value, or is further out than the others are wide."""
    if low == high:
        # A column of two values gives the same fit whatever they are.
        return False
    if code < 0:
        return low >= 0 or (low - code > high - low and code < 2 * low)
    return code - high > high - low and code > 2 * high


def checked_ranges(
    source: Source, names: Sequence[str], fitted: Mapping[str, Sequence[float]] | None = None
) -> dict[str, Sequence[float]]:
    """Refuse codes in those of the columns that are numeric, and return the range of each."""
    names = [name for name in names if source.holds_numbers(name) and len(source.index)]
    ranges: dict[str, Sequence[float]] = {}
    for span, block in source.blocks(names):
        ends = np.column_stack([np.fmin.reduce(block), np.fmax.reduce(block)])
        for j in np.flatnonzero(is_code(ends).any(axis=1)):
            name = names[span][j]
            known = fitted[name] if fitted else ()
            check_no_codes(block[:, j], f"Column {name!r}", source.index, known)
        ranges.update(zip(names[span], ends.tolist(), strict=True))
    return ranges
