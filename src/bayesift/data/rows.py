"""What is known of each row besides its predictors and its response."""

from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Protocol, Self, cast

import numpy as np
import pandas as pd

from bayesift.data.gaps import Gaps, Spread

if TYPE_CHECKING:
    from bayesift.data.proximity.places import Places
    from bayesift.data.proximity.relatedness import Relatedness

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


class RowNoise(Protocol):
    """What the rows need of a ``models.noise.Noise``."""

    def take(self, rows: np.ndarray) -> Self: ...


@dataclass(frozen=True, eq=False)
class Rows:
    """The trials, offsets, groups and times of some rows. Each is absent by default.

    Attributes
    ----------
    classes
        The classes of a response whose numbers are then 0, 1, ...: two with the event second, or
        ordered ones. Until a family has coded the response, it is set only for labels or booleans.
    labels
        Columns of labels that came with the data and are not ``groups``. They take no part in the
        model, and serve to check whether the residuals cluster.
    original, log_jacobian
        If the response is a smooth transform of one column: that column, and the logarithm of
        the transform's slope at each row.
    recipe
        How to find all this for new rows, in types that JSON holds.
    noise
        The noise structure that the caller passed as ``noise=``, if any.
    precisions
        Where unequal variances were learnt, σ² over each row's. They leave the groups' effects be.
    event, entry
        For survival times: 1 for an event and 0 for censoring, and any time of coming at risk.
    strata
        The rows that share a baseline hazard, or a matched set.
    gaps, spread
        If missing predictors are imputed: those of a fit's rows, and what they leave unsure in
        new rows.
    proximity
        The places or the relatedness by which the noise is correlated.
    coordinates
        Places that came with the data. Like ``labels``, they serve only to check the residuals.
    """

    trials: np.ndarray | None = None
    offset: np.ndarray | None = None
    groups: tuple[Grouping, ...] = ()
    time: Times | None = None
    classes: tuple[str, ...] | None = None
    labels: tuple[Grouping, ...] = ()
    recipe: dict[str, object] = field(default_factory=dict)
    original: np.ndarray | None = None
    log_jacobian: np.ndarray | None = None
    noise: RowNoise | None = None
    precisions: np.ndarray | None = None
    event: np.ndarray | None = None
    entry: np.ndarray | None = None
    strata: Grouping | None = None
    gaps: Gaps | None = None
    spread: Spread | None = None
    proximity: "Places | Relatedness | None" = None
    coordinates: "Places | None" = None

    @property
    def incomplete(self) -> bool:
        """Whether any of the predictors' cells are imputed."""
        return self.gaps is not None and len(self.gaps.current) > 0

    @property
    def to_impute(self) -> bool:
        """Whether the fit itself draws them, and was not given completed tables."""
        return self.incomplete and not (self.gaps and self.gaps.pooled)

    @property
    def notes(self) -> tuple[str, ...]:
        """Sentences for the printed summary, on what was done to rows and columns by default."""
        return tuple(cast(list[str], self.recipe.get("notes", ())))

    @property
    def roles(self) -> list[tuple[str, str, dict[str, object] | None]]:
        """Each argument that was given, its name, and the expression that finds it in new data."""
        return cast(list[tuple[str, str, dict[str, object] | None]], self.recipe.get("roles", []))

    @property
    def groupings(self) -> list[list[str]]:
        """For each of the ``groups`` that the caller gave, the names of its roles."""
        return cast(list[list[str]], self.recipe.get("groupings", []))

    @property
    def columns(self) -> tuple[str, ...]:
        """The columns in which new data may give their trials, offsets, groups and times."""
        return tuple(cast(list[str], self.recipe.get("columns", ())))

    @property
    def text_columns(self) -> tuple[str, ...]:
        """Those of ``columns`` whose labels are text, even if they look like numbers."""
        return tuple(cast(list[str], self.recipe.get("text_columns", ())))

    @property
    def strata_codes(self) -> np.ndarray | None:
        return None if self.strata is None else self.strata.codes

    @property
    def transformed(self) -> bool:
        """Whether the response is a smooth transform of one column."""
        return self.original is not None

    @property
    def grouped_by_curves(self) -> bool:
        """Whether the one grouping was not given, but is that of rows with identical curves."""
        return bool(self.recipe.get("grouped_by_curves"))

    def within_strata(self, columns: np.ndarray) -> np.ndarray:
        """Columns, (rows, k), moved so that each stratum has the mean of all the rows."""
        if self.strata is None:
            return columns
        means = pd.DataFrame(columns).groupby(self.strata.codes).transform("mean").to_numpy()
        return columns - means + columns.mean(axis=0)

    def noting(self, *notes: str) -> "Rows":
        """The same rows with more notes."""
        if not notes:
            return self
        return replace(self, recipe={**self.recipe, "notes": [*self.notes, *notes]})

    def take(self, rows: np.ndarray) -> "Rows":
        """The same for the rows at some positions. Levels and codes keep their meaning."""

        def some(values: np.ndarray | None) -> np.ndarray | None:
            return None if values is None else values[rows]

        return replace(
            self,
            trials=some(self.trials),
            offset=some(self.offset),
            precisions=some(self.precisions),
            event=some(self.event),
            entry=some(self.entry),
            strata=self.strata and self.strata.take(rows),
            gaps=self.gaps and self.gaps.take(rows),
            spread=self.spread and self.spread.take(rows),
            original=some(self.original),
            log_jacobian=some(self.log_jacobian),
            groups=tuple(grouping.take(rows) for grouping in self.groups),
            time=self.time and self.time.take(rows),
            proximity=self.proximity and self.proximity.take(rows),
            coordinates=self.coordinates and self.coordinates.take(rows),
            noise=self.noise and self.noise.take(rows),
            labels=tuple(grouping.take(rows) for grouping in self.labels),
        )
