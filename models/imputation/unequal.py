"""A learnt variance that follows incomplete variables, and so changes with their cells."""

from collections.abc import Callable
from typing import Self, TypeVar

import numpy as np

from bayesift.data.rows import Rows
from bayesift.data.tables.design import Design
from bayesift.models.variance.model import VarianceModel
from bayesift.models.variance.terms import with_omitted_levels

Data = TypeVar("Data")

_ROUNDS = 5


def learn_between_draws(
    data: Data,
    draw: Callable[[Data], Data],
    learn: Callable[[Data, bool], Data],
    rows_of: Callable[[Data], Rows],
) -> Data:
    """Learn the variance a few times, each on missing cells that were drawn under the last.

    Those of ``data`` were drawn under equal variances. So the first call of
    ``learn(data, tentative)`` is tentative.
    """
    data = learn(data, True)
    for _ in range(_ROUNDS):
        if rows_of(data).precisions is None:
            break
        data = learn(draw(data), False)
    return data


class UnequalNoise:
    """The rows' precisions as a function of the design's columns.

    ``further`` has the complete columns that the ``model`` numbers after those.

    Attributes
    ----------
    reads : ndarray of bool, shape (columns,)
        The design's columns on which the precisions may depend.
    """

    def __init__(self, model: VarianceModel, design: Design, further: np.ndarray) -> None:
        self._model, self._design, self._further = model, design, further
        read, width = [j for f in model.features for j in f.columns], len(design.columns)
        # The indicator of an omitted level is computed from its factor's columns.
        by_level = np.isin(design.term_of_column, list(design.categories)) & (max(read) >= width)
        self.reads = np.isin(np.arange(width), read) | by_level

    @classmethod
    def of(cls, design: Design, rows: Rows, further: np.ndarray | None = None) -> Self | None:
        """That of a fit's rows, if they have a learnt variance."""
        if (model := VarianceModel.of(rows)) is None or rows.precisions is None:
            return None
        none = np.empty((len(rows.precisions), 0))
        return cls(model, design, none if further is None else further)

    def precisions(self, X: np.ndarray, rows: np.ndarray | slice = slice(None)) -> np.ndarray:
        """Those of some rows, whose columns are ``X``."""
        columns = with_omitted_levels(self._design, X)
        return self._model.precisions(np.hstack([columns, self._further[rows]]))

    def log_changes(
        self, X: np.ndarray, rows: np.ndarray, reach: np.ndarray, columns: np.ndarray
    ) -> np.ndarray:
        """What k values of the columns ``reach`` add to the log precisions of some rows.

        ``columns`` is (rows, k, reach), with the present values first.
        """
        repeated = np.repeat(rows, columns.shape[1])
        changed = X[repeated]
        changed[:, reach] = columns.reshape(len(repeated), -1)
        logs = np.log(self.precisions(changed, repeated)).reshape(columns.shape[:2])
        return logs - logs[:, :1]
