"""Which rows are left out together."""

from numbers import Integral

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from bayesift.data.errors import DataError
from bayesift.data.rows import Rows


def deal(n: int, count: int, rng: np.random.Generator) -> np.ndarray:
    """The fold of each of ``n`` things, dealt at random into ``count`` folds of like size."""
    return rng.permutation(n) % count


def units_of(rows: Rows, n: int) -> np.ndarray:
    """A code for each row, equal for rows that are not independent: those of the widest groups."""
    used = [np.unique(grouping.codes, return_inverse=True)[1] for grouping in rows.groups]
    return min(used, key=np.max, default=np.arange(n))


def fold_labels(
    folds: int | ArrayLike, y: np.ndarray, rows: Rows, index: pd.Index, rng: np.random.Generator
) -> pd.Series:
    """A label for each row: the user's own, or one of so many folds.

    Folds hold whole groups, or else blocks of time. Otherwise they are random, and each has its
    share of a two-valued response's events.
    """
    n = len(index)
    if isinstance(folds, Integral) and 2 <= (count := int(folds)) <= n:
        if rows.groups:
            units = units_of(rows, n)
            labels = deal(units.max() + 1, count, rng)[units]
        elif rows.time:
            times, ranks = np.unique(rows.time.values, return_inverse=True)
            labels = ranks * min(count, len(times)) // len(times)
        elif rows.classes:
            labels = np.argsort(np.lexsort([rng.random(n), y])) % count
        else:
            labels = deal(n, count, rng)
        return pd.Series(labels, index, name="fold")
    if isinstance(folds, pd.Series) and not folds.index.equals(index):
        if not (folds.index.is_unique and index.isin(folds.index).all()):
            raise DataError("The index of folds differs from the data's. Give each row a label.")
        folds = folds.reindex(index)
    if np.shape(folds) != (n,):
        raise DataError(f"folds must be a whole number from 2 to {n}, or {n} labels, one a row.")
    given = pd.Series(np.array(folds), index, name="fold")
    if given.isna().any() or given.nunique() < 2:
        raise DataError("folds must hold at least two different labels, and no missing one.")
    return given
