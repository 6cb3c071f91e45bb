"""What is known of each row besides its predictors and its response."""

from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

#: The code of a group that the fit has not seen.
NEW = -1


@dataclass(frozen=True, eq=False)
class Grouping:
    """A label for each row, as a position in ``levels``, or ``NEW``. A level may have no rows."""

    name: str
    levels: pd.Index
    codes: np.ndarray

    def take(self, rows: np.ndarray) -> "Grouping":
        return replace(self, codes=self.codes[rows])


@dataclass(frozen=True, eq=False)
class Times:
    """When each row was observed, counted in the data's own step, and in which series.

    In a fit the values are whole numbers if every gap is a multiple of one step. A new row's is
    NaN if it is not known.
    """

    name: str
    values: np.ndarray
    series: Grouping | None = None

    def take(self, rows: np.ndarray) -> "Times":
        series = self.series and self.series.take(rows)
        return replace(self, values=self.values[rows], series=series)


@dataclass(frozen=True, eq=False)
class Rows:
    """The trials, offsets, groups and times of some rows. Each is absent by default.

    Attributes
    ----------
    classes
        The two values of a two-valued response, whose numbers are then 0 and 1: the event second.
        It is set only if the response was labels or booleans, not numbers.
    labels
        Columns of labels that came with the data and are not ``groups``. They take no part in the
        model, and serve to check whether the residuals cluster.
    recipe
        How to find all this for new rows, in types that JSON holds.
    """

    trials: np.ndarray | None = None
    offset: np.ndarray | None = None
    groups: tuple[Grouping, ...] = ()
    time: Times | None = None
    classes: tuple[str, str] | None = None
    labels: tuple[Grouping, ...] = ()
    recipe: dict[str, object] = field(default_factory=dict)

    def take(self, rows: np.ndarray) -> "Rows":
        """The same for the rows at some positions. Levels and codes keep their meaning."""
        return replace(
            self,
            trials=None if self.trials is None else self.trials[rows],
            offset=None if self.offset is None else self.offset[rows],
            groups=tuple(grouping.take(rows) for grouping in self.groups),
            time=self.time and self.time.take(rows),
            labels=tuple(grouping.take(rows) for grouping in self.labels),
        )
