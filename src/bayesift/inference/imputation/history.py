"""What is kept of a chain's completed tables, and what the chains together say of them."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from bayesift.data.gaps import Gaps
from bayesift.inference.imputation.completion import Completion
from bayesift.models.imputation.model import PredictorModel

#: The draws of the parameters under each completed table.
DRAWS_PER_TABLE = 8
# A chain keeps up to so many tables, or fewer if they would have more than so many cells.
_MOST_TABLES, _MOST_CELLS = 32, 4_000_000
# A variable's cells are diagnosed if this share of the models hold it, and this share of the sweeps
# draw it. Others stand still between their turns, which is no fault.
_HELD, _DRAWN = 0.1, 0.5
# A chain with fewer tables has too few in each half.
_FEWEST_TABLES = 6


class History:
    """One chain's tables, thinned evenly, and sums over the coefficients drawn under them."""

    def __init__(self) -> None:
        self.tables: list[np.ndarray] = []
        self.held: np.ndarray | int = 0
        self.drawn: np.ndarray | int = 0
        self.sums: np.ndarray | float = 0.0
        self.count, self._stride = 0, 1
        #: Sums over the tables of 1, each cell and its square: so far, and at two powers of 2.
        self._moments: list[np.ndarray] = [np.zeros(())] * 3

    def add_table(self, completion: Completion, slopes: np.ndarray) -> None:
        """Note a table, and which of its variables the ``slopes`` of one draw hold."""
        if self.count % self._stride == 0:
            self.tables.append(cells := completion.cells)
            if len(self.tables) > np.clip(_MOST_CELLS // len(cells), 2, _MOST_TABLES):
                self.tables, self._stride = self.tables[::2], 2 * self._stride
        self.count, moments = self.count + 1, self._moments
        moments[0] = moments[0] + completion.features ** np.arange(3)[:, None]
        if self.count.bit_count() == 1:
            moments[1:] = moments[:2]
        self.held = self.held + completion.held_by(slopes)
        self.drawn = self.drawn + completion.drawn

    def halves(self) -> np.ndarray:
        """The sums before and after a table in the middle third, (2, 3, cells)."""
        whole, *marks = self._moments
        early = marks[0] if 3 * marks[0].flat[0] <= 2 * self.count else marks[1]
        return np.array([early, whole - early])

    def add_slopes(self, slopes: np.ndarray) -> None:
        """Note the slopes that were drawn under one table, (draws, columns)."""
        # Draws that lie apart have little in common but the table.
        count = max(3 * len(slopes) // 8, 1)
        early, late = slopes[:count].mean(axis=0), slopes[-count:].mean(axis=0)
        moments = [early, late, early * late, slopes.mean(axis=0), (slopes**2).mean(axis=0)]
        self.sums = self.sums + np.array([*moments, np.ones(len(early))])


def diagnosed(model: PredictorModel, histories: Sequence[History]) -> np.ndarray:
    """By variable, the split R-hat of its cells, or NaN if no probable term reads it.

    The variances between and within the halves of the chains are summed over the cells.
    """
    r_hat, tables = np.full(len(model.gaps.names), np.nan), histories[0].count
    if tables < _FEWEST_TABLES:
        return r_hat
    count, total, squares = np.concatenate([h.halves() for h in histories]).swapaxes(0, 1)
    variances = np.maximum(squares - total**2 / count, 0) / (count - 1)
    spreads = (total / count).var(axis=0, ddof=1) - (variances / count).mean(axis=0)
    between, within = (np.bincount(model.holes[0], v) for v in (spreads, variances.mean(axis=0)))
    held, drawn = np.mean([(h.held, h.drawn) for h in histories], axis=0) / tables
    watched = (held >= _HELD) & (drawn >= _DRAWN)
    numbers = np.array([variable.number for variable in model.variables], int)
    r_hat[numbers[watched]] = np.sqrt(1 + between / np.maximum(within, 1e-12))[watched]
    return r_hat


def with_tables(model: PredictorModel, histories: Sequence[History]) -> Gaps:
    """The model's gaps, with the tables that the chains kept and their diagnosis."""
    drawn = np.array([table for history in histories for table in history.tables])
    return replace(model.gaps, drawn=drawn, r_hat=diagnosed(model, histories))


def information(histories: Sequence[History]) -> np.ndarray:
    """By column, the share of the coefficient's variance that is between tables."""
    sums = np.sum([history.sums for history in histories], axis=0)
    early, late, product, mean, square = sums[:-1] / sums[-1]
    return share_between(product - early * late, square - mean**2)


def share_between(between: np.ndarray, total: np.ndarray) -> np.ndarray:
    """The share of each variance that is between tables. It is missing where there is none."""
    return np.divide(between, total, out=np.full(len(total), np.nan), where=total > 0).clip(0, 1)
