"""A curve's grid as its user knows it: the names of its points, and the stretches between them."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from functools import cached_property

import numpy as np
import pandas as pd

from bayesift.analysis.display.account import point_label
from bayesift.data.curves.grid import Curves
from bayesift.data.errors import DataError

Point = float | str | date | timedelta | np.datetime64

# As a share of the smallest step: how far a printed point may be from the true one.
_ROUNDING = 0.05


@dataclass(frozen=True, eq=False)
class Axis:
    """`widths` are those of the points' cells. With a `period` the domain is a circle.

    A stretch holds the points `first` to `last`. Round a circle, `last` counts on past the end.
    """

    curves: Curves
    widths: np.ndarray
    period: float | None = None

    @property
    def size(self) -> int:
        return len(self.widths)

    @property
    def circular(self) -> bool:
        return self.period is not None

    @property
    def labels(self) -> pd.Index:
        """The points as tables give them."""
        return (self.curves.labels if self.names is None else pd.Index(self.names)).rename("t")

    @property
    def names(self) -> Sequence[str] | None:
        """The points' own names, such as months, if they have any."""
        return getattr(self.curves, "names", None)

    @property
    def name(self) -> str:
        return str(self.curves.labels.name or "t")

    def inside(self, first: np.ndarray, last: np.ndarray) -> np.ndarray:
        """Whether each stretch holds each point, (stretch, t)."""
        return (np.arange(self.size) - first[:, None]) % self.size <= (last - first)[:, None]

    def ends(self, first: np.ndarray, last: np.ndarray) -> pd.DataFrame:
        """The ``start`` and ``end`` of each stretch."""
        labels = self.labels
        return pd.DataFrame({"start": labels[first % self.size], "end": labels[last % self.size]})

    def averages(self, first: np.ndarray, last: np.ndarray, values: np.ndarray) -> np.ndarray:
        """The average of `values` over each stretch."""
        cells = self.inside(first, last) * (self.widths / self.widths.mean())
        return cells @ values / cells.sum(axis=1)

    def stretch(self, start: Point, end: Point) -> tuple[int, int]:
        """The points from `start` to `end`, both included. Round a circle the order matters."""
        grid = self.curves.grid
        slack = 1.001 * _ROUNDING * np.diff(grid).min()
        low, high = self.curves.to_numbers([start, end], "start and end")
        which = f"The stretch from {start} to {end}"
        if self.period is None:
            low, high = sorted([low, high])
            if low <= 2 * grid[0] - grid[1] or high >= 2 * grid[-1] - grid[-2]:
                raise DataError(
                    f"{which} reaches outside the domain, which runs from {self.show(0)} to "
                    f"{self.show(self.size - 1)}. Give its ends in the units of t, within that."
                )
        else:
            length = high - low if high >= low else (high - low) % self.period
            low = grid[0] - slack + (low - grid[0] + slack) % self.period
            high, grid = low + length, np.r_[grid, grid + self.period]
        held = np.flatnonzero((low - slack <= grid) & (grid <= high + slack))[: self.size]
        if not len(held):
            raise DataError(f"{which} holds no point of the grid. Widen it.")
        first = int(held[0]) % self.size
        return first, first + len(held) - 1

    @cached_property
    def _decimals(self) -> int:
        """The fewest that leave every point where it is, to the eye."""
        grid = self.curves.grid
        slack = _ROUNDING * np.diff(grid).min()
        most = max(int(np.ceil(-np.log10(2 * slack))), 0)
        return next((d for d in range(most) if np.abs(grid.round(d) - grid).max() <= slack), most)

    def show(self, position: int) -> str:
        """A point as text, to the precision of the grid."""
        label = self.labels[position % self.size]
        if isinstance(label, str):
            return label
        if isinstance(label, pd.Timestamp | pd.Timedelta):
            return point_label(label)
        if self._decimals > 9 or abs(label) >= 1e15:
            digits = np.log10(np.abs(self.curves.grid).max() / np.diff(self.curves.grid).min())
            return f"{label:.{int(digits) + 3}g}"
        return f"{round(label, self._decimals) + 0.0:.{self._decimals}f}"

    def positions(self, points: pd.Series) -> np.ndarray:
        """Where the points in a column of one of our tables lie in the grid."""
        return self.labels.get_indexer(pd.Index(points, dtype=self.labels.dtype))

    def holds(self, table: pd.DataFrame) -> np.ndarray:
        """``inside``, for a table with a ``start`` and an ``end``."""
        first, last = self.positions(table["start"]), self.positions(table["end"])
        return self.inside(first, first + (last - first) % self.size)
