"""Which rows are left out together."""

from numbers import Integral

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from bayesift.analysis.responses import Observations
from bayesift.data.errors import DataError


def deal(n: int, count: int, rng: np.random.Generator) -> np.ndarray:
    """The fold of each of ``n`` things, dealt at random into ``count`` folds of like size."""
    return rng.permutation(n) % count


def fold_labels(folds: int | ArrayLike, seen: Observations, rng: np.random.Generator) -> pd.Series:
    """The fold of each of a fit's rows: the user's own labels, or those that the noise deals."""
    index, n = seen.cases.index, len(seen.y)
    if isinstance(folds, Integral) and 2 <= (count := int(folds)) <= n:
        strata = seen.y if seen.cases.rows.classes else None
        return pd.Series(seen.noise.folds(count, rng, strata), index, name="fold")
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
