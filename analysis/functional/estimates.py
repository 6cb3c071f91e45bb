"""The tables of one coefficient function: by point, by window, and as steps."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import pandas as pd

from bayesift.analysis.functional.axis import Axis
from bayesift.analysis.functional.cores import SURE, Stretch
from bayesift.analysis.functional.windows import Window, WindowSearch
from bayesift.inference.functional.posterior import Posterior, View
from bayesift.inference.functional.steps import Steps, project, runs, step_functions
from bayesift.inference.t_mixture import tails
from bayesift.models.functional.placement import reach

# The step estimate starts empty unless the odds of some effect are above 3 to 1.
_NO_EFFECT = 0.25
# Otherwise from the fewest intervals k for which P(1 to k intervals | some) reaches this.
_SUPPORTED = 0.05
_POINT_COLUMNS = ("start_lower", "start_upper", "end_lower", "end_upper", "core_start", "core_end")


class CoefficientEstimates:
    """One coefficient function. Its draws are expanded from the intervals only while needed.

    `prior` holds draws of its intervals from before the data, if an expert has raised that prior.
    """

    def __init__(
        self,
        posterior: Posterior,
        view: View,
        axis: Axis,
        max_half_width: float | None,
        prior: Steps | None = None,
    ) -> None:
        self._posterior, self._view, self._axis = posterior, view, axis
        self._max_half_width, self._prior = max_half_width, prior
        draws = posterior.function(view)
        self.mean, self.positive, self.negative, self.support = (
            values.mean(axis=(0, 1)) for values in (draws, draws > 0, draws < 0, draws != 0)
        )

    @cached_property
    def search(self) -> WindowSearch:
        draws = self._posterior.intervals(self._view)
        return WindowSearch(draws, self._axis.widths, self._axis.circular, self._prior)

    def effects(self, first: np.ndarray, last: np.ndarray) -> np.ndarray:
        """Draws of the integral of β over each stretch, (stretch, draw)."""
        return self._posterior.integrals(self._view, self._axis.inside(first, last))

    def window_effects(self, extents: Sequence[Stretch]) -> np.ndarray:
        """Draws of each window's total, over wherever it lies in that draw: (window, draw)."""
        totals = [self.search.posterior(extent)[1] for extent in extents]
        return np.reshape(totals, (len(extents), self._posterior.draws["intercept"].size))

    def window_table(self, windows: Sequence[Window], ci_prob: float) -> pd.DataFrame:
        """A row for each window, with intervals for its total, its start and its end."""
        extents, levels = [window.extent for window in windows], tails(ci_prob)
        table = self._table(extents, self.window_effects(extents), ci_prob)
        rows = []
        for extent, core in windows:
            starts, ends = self.search.posterior(extent)[0].ends(levels)
            # An extent is widened to hold its core, and an interval to hold its estimate.
            starts, ends = np.sort([[*starts, extent.first], [*ends, extent.last]])[:, [0, -1]]
            rows.append([*starts, *ends, core.first, core.last])
        points = np.array(rows, np.int64).reshape(-1, len(_POINT_COLUMNS)) % self._axis.size
        for name, column in zip(_POINT_COLUMNS, points.T, strict=True):
            table[name] = self._axis.labels[column]
        return table

    def stretch_table(self, first: int, last: int, ci_prob: float) -> pd.DataFrame:
        """One row, for the points `first` to `last`, with their likelier sign if they have any."""
        effects = self.effects(np.array([first]), np.array([last]))
        sign = int(np.sign(np.sign(effects).sum() + effects.any() / 2))
        return self._table([Stretch(first, last, sign)], effects, ci_prob)

    def _table(
        self, stretches: Sequence[Stretch], effects: np.ndarray, ci_prob: float
    ) -> pd.DataFrame:
        first, last, sign = np.array(stretches, np.int64).reshape(-1, 3).T
        lower, upper = np.quantile(effects, tails(ci_prob), axis=1)
        return self._axis.ends(first, last).assign(
            sign=sign,
            probability=np.mean(effects * sign[:, None] > 0, axis=1),
            effect=effects.mean(axis=1),
            lower=lower,
            upper=upper,
        )

    def steps(self, n: int) -> np.ndarray:
        """The sum of `n` intervals that is nearest to the posterior mean, by point."""
        axis, grid, cut = self._axis, self._axis.curves.grid, 0
        if axis.period is not None:
            # A circle is cut where the effect is least, wherever its grid happens to start.
            cut = int(np.abs(self.mean).argmin())
            grid = np.r_[grid[cut:], grid[:cut] + axis.period]
        mean, widths = np.roll(self.mean, -cut), np.roll(axis.widths, -cut)
        found = project(mean, widths, n, reach(grid, self._max_half_width))
        return np.roll(step_functions(*found, axis.size), cut)

    @cached_property
    def default_steps(self) -> np.ndarray:
        """As few intervals as the posterior allows, and each supported stretch that they miss."""
        axis, counts, n = self._axis, self._posterior.count(self._view), 0
        if np.mean(counts == 0) < _NO_EFFECT:
            n = int(np.quantile(counts[counts > 0], _SUPPORTED, method="inverted_cdf"))
        steps = self.steps(n)
        extents = [window.extent for window in self.search.windows(SURE)]
        windows = np.array(extents, np.int64).reshape(-1, 3).T
        signed = runs(1 * (self.positive >= 0.5) - (self.negative >= 0.5), axis.circular)
        for first, last, _ in (signed, windows, runs(self.support >= 0.5, axis.circular)):
            heights = axis.averages(first, last, self.mean)
            for inside, height in zip(axis.inside(first, last), heights, strict=True):
                if not steps[inside].any():
                    steps[inside] = height
        return steps

    def coefficient(self, ci_prob: float) -> pd.DataFrame:
        posterior, view = self._posterior, self._view
        lower, upper = np.quantile(posterior.function(view), tails(ci_prob), axis=(0, 1))
        columns = {
            "mean": self.mean,
            "lower": lower,
            "upper": upper,
            "support": self.support,
            "prior_support": posterior.prior_support(view),
            "steps": self.default_steps,
            "mode": posterior.mode(view),
            "positive": self.positive,
            "negative": self.negative,
            "width": self._axis.widths,
        }
        return pd.DataFrame(columns, self._axis.labels, copy=True)

    def intervals(self, n: int | None, ci_prob: float) -> pd.DataFrame:
        axis, levels = self._axis, tails(ci_prob)
        first, last, height = runs(
            self.default_steps if n is None else self.steps(n), axis.circular
        )
        lengths = axis.inside(first, last) @ axis.widths
        lower, upper = np.quantile(self.effects(first, last), levels, axis=1) / lengths
        chance = axis.averages(first, last, self.support).clip(0, 1)
        return axis.ends(first, last).assign(
            height=height, probability=chance, lower=lower, upper=upper
        )
