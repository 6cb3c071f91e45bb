"""A response as numbers.

Booleans and two labels become 0 and 1, and ordered classes 0, 1, ...
"""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd
from pandas.api import types

from bayesift.data.errors import DataError
from bayesift.data.rows import Grouping, Rows
from bayesift.data.source import as_numbers, holds_numbers, is_constant, listing, without_blanks

_YES, _NO = {"yes", "y", "true", "t"}, {"no", "n", "false", "f"}
_EVENTS = {"case", "dead", "died", "event", "pass", "positive", "present", "success", "+"}
_BASELINES = {"absent", "benign", "censored", "control", "healthy", "negative", "none", "normal"}
_NEGATION = re.compile(r"(?:not|non|no|un|in)[-_ ]?")


def read_response(
    values: pd.Series, what: str, categorical: bool = False
) -> tuple[np.ndarray, tuple[str, ...] | None]:
    """The response as floats, NaN where missing, and its classes, event second, if it has any."""
    values = without_blanks(values)
    if holds_numbers(values, what) and not categorical:
        boolean = types.infer_dtype(values, skipna=True) == "boolean"
        return as_numbers(values, what), ("False", "True") if boolean else None
    seen = values.dropna().unique()
    is_category = isinstance(values.dtype, pd.CategoricalDtype)
    classes = list(seen.sort_values()) if is_category else sorted(seen, key=str)
    if len(classes) == 1:
        raise _one_class(what, classes[0])
    is_ordered = is_category and values.cat.ordered
    if len(classes) != 2 and not (is_ordered and classes):
        if 2 * pd.to_numeric(pd.Series(classes), errors="coerce").notna().sum() > len(classes):
            # Numbers among which something went wrong: the message says what.
            as_numbers(values, what)
        raise DataError(
            f"{what} has {len(classes):,} classes, in no order: {listing(classes)}. If they have "
            "one, give it: as pd.Categorical(y, ['low', 'middle', 'high'], ordered=True), or as "
            "C(y, levels=['low', 'middle', 'high']) on the left of a formula. Plain numbers need "
            "only family='ordinal'. Otherwise compare one class with the rest, or keep the rows of "
            "two."
        )
    if not is_ordered and _first_is_event(*classes):
        classes.reverse()
    codes = pd.Index(classes, dtype=object).get_indexer(values.astype(object))
    return np.where(values.isna(), np.nan, codes), tuple(map(str, classes))


def check_varies(y: np.ndarray, classes: tuple[str, ...] | None, what: str) -> None:
    """Refuse a response that has one value."""
    if not is_constant(y.min(), y.max()):
        return
    if classes or y[0] in (0, 1):
        raise _one_class(what, classes[int(y[0])] if classes else int(y[0]))
    raise DataError(f"{what} is constant, so there is nothing to explain. Check it.")


def check_varies_within(
    y: np.ndarray, groups: Sequence[Grouping], what: str, measured: bool = False
) -> None:
    """Refuse a response that is copied to every row of its group: it leaves no noise there.

    A few counts can agree by chance, and so can any number of two-valued responses. That is no
    excuse for one that is ``measured``, whose σ would have no posterior.
    """
    for grouping in groups:
        repeats = len(y) - len(np.unique(grouping.codes))
        chance = len(np.unique(y)) == 2 or repeats < (2 if (y % 1).any() else 10)
        if repeats and (measured or not chance) and is_copied(y, grouping.codes):
            raise DataError(
                f"{what} never varies within a group of {grouping.name!r}, so each group is one "
                "observation. Keep one row of each, or their average, and leave the grouping out."
            )


def check_varies_in_place(y: np.ndarray, rows: Rows, what: str) -> None:
    """The same for the rows that share a place, or a label of the covariance."""
    if repeats_in_place(y, rows):
        raise DataError(
            f"{what} is the same in all the rows that share a place, or a label of the covariance, "
            "so those are one observation. Keep one row of each."
        )


def repeats_in_place(y: np.ndarray, rows: Rows) -> bool:
    """Whether some rows share a place or a label of the covariance, and always their response."""
    codes = None if rows.proximity is None else rows.proximity.codes
    return codes is not None and len(np.unique(codes)) < len(y) and is_copied(y, codes)


def check_not_matched_on(X: np.ndarray, names: Sequence[str], rows: Rows) -> None:
    """Refuse columns that vary only between strata."""
    if rows.strata is None or not X.shape[1]:
        return
    rest = np.ptp(rows.within_strata(X - X.mean(axis=0)), axis=0)
    if (constant := rest <= 1e-10 * np.ptp(X, axis=0)).any():
        raise DataError(
            f"Constant within each stratum by {rows.strata.name!r}: "
            f"{listing(np.array(names, object)[constant])}. Rows are compared only within a "
            "stratum, which allows for such a column but cannot show its effect. Leave it out."
        )


def is_copied(y: np.ndarray, codes: np.ndarray) -> bool:
    """Whether all the rows of each group have the same response."""
    _, first, inverse = np.unique(codes, return_index=True, return_inverse=True)
    return bool((y == y[first][inverse]).all())


def _one_class(what: str, only: object) -> DataError:
    return DataError(
        f"{what} is constant: it has one class only, {listing([only])}, so there is nothing to "
        "explain. Check it."
    )


def _first_is_event(first: object, second: object) -> bool:
    """Whether the words say that the earlier class is the event."""
    a, b = str(first).strip().casefold(), str(second).strip().casefold()
    if a in _NO | _BASELINES or b in _YES | _EVENTS:
        return False
    negated = b.endswith(a) and bool(_NEGATION.fullmatch(b.removesuffix(a)))
    return negated or a in _YES | _EVENTS or b in _NO | _BASELINES
