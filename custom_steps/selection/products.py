"""The cross-products of a regression's columns that a chain keeps at hand."""

import numpy as np

from bayesift.custom_steps.kernels.selection.gram import Gram
from bayesift.custom_steps.selection.regression import Regression

# The whole matrix is made if it has at most so many cells and takes so many multiplications,
_WHOLE_CELLS, _WHOLE_WORK = 2**23, 2**32
# and otherwise each chain keeps rows of it, with at most so many cells in all.
_KEPT_CELLS = 2**22


def whole_gram(columns: np.ndarray) -> np.ndarray | None:
    """The products of all pairs of columns, if they are cheap. Chains can share them."""
    cells = len(columns) ** 2
    cheap = cells <= _WHOLE_CELLS and cells * columns.shape[1] <= _WHOLE_WORK
    return columns @ columns.T if cheap else None


class Products:
    """Rows of the Gram matrix of ``regression``: the ``whole``, or those asked for of late."""

    def __init__(self, regression: Regression, whole: np.ndarray | None = None) -> None:
        count = len(regression.columns)
        self.regression, self.whole = regression, whole
        self._rows = np.empty((0, count)) if whole is None else whole
        self._row_of = np.full(count, -1) if whole is None else np.arange(count)
        self._own = np.full((count, 3), np.nan)
        # By row, when it was last asked for.
        self._asked, self._clock = np.zeros(0, int), 0

    def follow(self, regression: Regression) -> None:
        """Forget whatever is not true of another regression of the same shape."""
        if regression is self.regression:
            return
        if regression.columns is not self.regression.columns:
            self.whole, self._rows = None, np.empty((0, len(regression.columns)))
            self._row_of[:], self._asked = -1, np.zeros(0, int)
        self.regression, self._own[:] = regression, np.nan

    def keep(self, wanted: np.ndarray) -> None:
        """Have the rows of some distinct columns at hand, as many of them as there is room for."""
        if self.whole is not None:
            return
        columns = self.regression.columns
        if not len(self._rows):
            room = int(np.clip(_KEPT_CELLS // len(columns), 1, len(columns)))
            self._rows, self._asked = np.empty((room, len(columns))), np.zeros(room, int)
        wanted, self._clock = wanted[: len(self._rows)], self._clock + 1
        known = self._row_of[wanted]
        self._asked[known[known >= 0]] = self._clock
        if len(new := wanted[known < 0]):
            rows = np.argsort(self._asked, kind="stable")[: len(new)]
            self._row_of[np.isin(self._row_of, rows)] = -1
            self._row_of[new], self._asked[rows] = rows, self._clock
            self._rows[rows] = columns[new] @ columns.T

    @property
    def gram(self) -> Gram:
        r = self.regression
        known = self._rows, self._row_of, self._own
        return Gram(r.columns, r.responses, r.tolerance, *known, 1e-13 * r.n)
