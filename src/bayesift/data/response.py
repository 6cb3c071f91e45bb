"""A response as numbers. Booleans and two labels become 0 and 1."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd
from pandas.api import types

from bayesift.data.errors import DataError
from bayesift.data.rows import Grouping
from bayesift.data.source import as_numbers, holds_numbers, is_constant, listing, without_blanks

_YES, _NO = {"yes", "y", "true", "t"}, {"no", "n", "false", "f"}
_EVENTS = {"case", "dead", "died", "event", "pass", "positive", "present", "success", "+"}
_BASELINES = {"absent", "benign", "censored", "control", "healthy", "negative", "none", "normal"}
_NEGATION = re.compile(r"(?:not|non|no|un|in)[-_ ]?")


def read_response(
    values: pd.Series, what: str, categorical: bool = False
) -> tuple[np.ndarray, tuple[str, str] | None]:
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
    if len(classes) != 2:
        if 2 * pd.to_numeric(pd.Series(classes), errors="coerce").notna().sum() > len(classes):
            # Numbers among which something went wrong: the message says what.
            as_numbers(values, what)
        raise DataError(
            f"{what} has {len(classes):,} classes: {listing(classes)}. A response is numbers or "
            "two classes. Compare one class with the rest, or keep the rows of two."
        )
    if not (is_category and values.cat.ordered) and _first_is_event(*classes):
        classes.reverse()
    event = values.isin(classes[1:]).to_numpy(dtype=np.float64)
    return np.where(values.isna(), np.nan, event), (str(classes[0]), str(classes[1]))


def check_varies(y: np.ndarray, classes: tuple[str, str] | None, what: str) -> None:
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
