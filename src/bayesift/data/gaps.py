"""The missing cells of the predictors, in a fit's own rows and in new ones."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np


@dataclass(frozen=True, eq=False)
class Gaps:
    """The variables of a fit that imputes, and what was drawn for their missing cells.

    Cells are counted row by row.

    Attributes
    ----------
    names
        The columns that the terms read, and then any that only help to impute.
    labels
        By name, the labels of each variable that is no number. ``values`` holds their positions.
    values : ndarray, shape (rows, variables)
        NaN where missing.
    current : ndarray, shape (cells,)
        The cells from which the fit's own columns are made. After a fit, one posterior draw.
    drawn : ndarray, shape (tables, cells)
        The cells of some completed tables. There are none before a fit.
    pooled
        Whether the caller gave those tables.
    r_hat : ndarray of shape (variables,), or None
        That of each variable's cells. NaN if no probable term reads the variable.
    information : ndarray of shape (columns,), or None
        The share of each coefficient's variance that lies between completed tables.
    """

    names: list[str]
    labels: dict[str, list[object]]
    values: np.ndarray
    current: np.ndarray
    drawn: np.ndarray = field(default_factory=lambda: np.empty((0, 0)))
    pooled: bool = False
    r_hat: np.ndarray | None = None
    information: np.ndarray | None = None

    @cached_property
    def cells(self) -> tuple[np.ndarray, ...]:
        """The row and the variable of each missing cell."""
        return np.nonzero(np.isnan(self.values))

    @property
    def r_hats(self) -> dict[str, float]:
        """Those that are known, under a description of what was diagnosed."""
        pairs = () if self.r_hat is None else zip(self.names, self.r_hat.tolist(), strict=True)
        return {f"the imputed {name}": value for name, value in pairs if not np.isnan(value)}

    def completed(self, cells: np.ndarray) -> np.ndarray:
        """``values`` with these in its missing cells."""
        values = self.values.copy(order="F")
        values[self.cells] = cells
        return values

    def labelled(self, variable: int, values: np.ndarray) -> np.ndarray:
        """Some of a variable's values as the caller gave them."""
        labels = self.labels.get(self.names[variable])
        return values if labels is None else np.array(labels, object)[values.astype(int)]

    def take(self, rows: np.ndarray) -> "Gaps":
        kept = _cells_of(self.cells[0], rows)[0]
        drawn = self.drawn[:, kept] if len(self.drawn) else self.drawn
        return replace(self, values=self.values[rows], current=self.current[kept], drawn=drawn)


@dataclass(frozen=True, eq=False)
class Spread:
    """How the columns of incomplete new rows vary about their means, between completed tables.

    ``row`` is ascending, and ``deviations`` is (tables, entries).
    """

    row: np.ndarray
    column: np.ndarray
    deviations: np.ndarray

    def take(self, rows: np.ndarray) -> "Spread":
        kept, row = _cells_of(self.row, rows)
        return Spread(row, self.column[kept], self.deviations[:, kept])


def _cells_of(row: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The cells that lie in ``rows``, and the position in ``rows`` of each. ``row`` is sorted."""
    first = np.searchsorted(row, rows)
    counts = np.searchsorted(row, rows, "right") - first
    place = np.repeat(np.arange(len(rows)), counts)
    return np.arange(len(place)) + (first - np.cumsum(counts) + counts)[place], place
