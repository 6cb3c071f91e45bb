"""The missing cells of new rows, which are drawn from the other predictors alone."""

from collections.abc import Sequence
from itertools import compress

import numpy as np

from bayesift.data.gaps import Gaps, Spread
from bayesift.data.rows import Rows
from bayesift.data.tables.design import Design
from bayesift.inference.imputation.completion import Completion
from bayesift.models.imputation.model import PredictorModel

# The completed tables of new rows, or as few as so many if they would have more than so many cells.
_TABLES, _FEWEST_TABLES, _MOST_CELLS = 400, 25, 20_000_000
# Copies of the rows, with about so many cells in all, are drawn side by side after so many sweeps.
_CELLS_AT_ONCE, _WARM_UP = 400_000, 30
# So many of the fit's rows inform the regressions.
_MOST_FITTED = 5000


def impute_new(
    design: Design,
    fitted: Gaps,
    new: Gaps,
    X: np.ndarray,
    matters: np.ndarray,
    context: Sequence[tuple[np.ndarray, np.ndarray]],
    rng: np.random.Generator,
) -> tuple[np.ndarray, Spread]:
    """The columns ``X`` of new rows at their means over completed tables, and their spread.

    Only a column that ``matters`` is averaged. ``context`` has further columns that may predict,
    each in the fit's rows and in the new.
    """
    old = np.unique(np.linspace(0, len(fitted.values) - 1, _MOST_FITTED).astype(int))
    holed = np.flatnonzero(np.isnan(new.values).any(axis=1))
    # A helping column that no new row has would only slow the others down.
    used = np.isin(new.names, design.inputs) | ~np.isnan(new.values[holed]).all(axis=0)
    known, values = fitted.completed(fitted.current)[old][:, used], new.values[holed][:, used]
    copies = int(np.clip(_CELLS_AT_ONCE // values.size, 1, _TABLES))
    values, repeated = np.tile(values, (copies, 1)), np.tile(holed, copies)
    starts = known[rng.integers(len(known), size=len(values))][np.isnan(values)]
    gaps = Gaps(list(compress(new.names, used)), new.labels, np.vstack([known, values]), starts)
    columns = [np.r_[theirs[old], own[repeated]] for theirs, own in context]
    model = PredictorModel(design, gaps, Rows(), columns, len(old))
    completion = Completion(model, np.pad(X[repeated], [(len(old), 0), (0, 0)]), rng)

    unsure = np.zeros(completion.X.shape, bool)
    for variable in model.variables:
        unsure[variable.rows[:, None], model.filler.reach[variable.number]] = True
    row, column = np.nonzero(unsure[len(old) : len(old) + len(holed)] & matters)
    tables = np.clip(_MOST_CELLS // max(len(row), 1), _FEWEST_TABLES, _TABLES)
    wanted, drawn = completion.held_by(matters) | (not model.is_wide), []
    for turn in range(-_WARM_UP, -(-tables // copies)):
        completion.sweep(wanted)
        if turn >= 0:
            drawn.append(completion.X[len(old) :].reshape(copies, len(holed), -1)[:, row, column])
    X, cells = X.copy(), np.concatenate(drawn)
    X[holed] = completion.X[-len(holed) :]
    X[holed[row], column] = means = cells.mean(axis=0)
    return X, Spread(holed[row], column, cells - means)
