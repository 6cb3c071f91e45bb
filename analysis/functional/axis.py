"""A curve's grid as its user knows it: the names of its points, and the stretches between them."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from functools import cached_property

import numpy as np
import pandas as pd

from bayesift.analysis.display.printed import point_label
from bayesift.data.curves.grid import Curves
from bayesift.models.functional.settings import stretch

Point = float | str | date | timedelta | np.datetime64

# How far a printed point may be from the true one, in smallest steps. ``stretch`` allows as much.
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

    @cached_property
    def labels(self) -> pd.Index:
        """The points as tables give them."""
        return (self.curves.labels if self.names is None else pd.Index(self.names)).rename("t")

    @property
    def names(self) -> Sequence[str] | None:
        """The points' own names, such as months, if they have any."""
        return self.curves.names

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
        return stretch(self.curves, self.period, start, end, "stretch")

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
        """Whether each stretch of a table, ``start`` to ``end``, holds each point: (stretch, t)."""
        first, last = self.positions(table["start"]), self.positions(table["end"])
        return self.inside(first, first + (last - first) % self.size)
