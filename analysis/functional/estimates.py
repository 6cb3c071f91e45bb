"""The tables of one coefficient function: by point, by window, and as steps."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import pandas as pd

from bayesift.analysis.functional.axis import Axis
from bayesift.analysis.functional.posterior import Posterior, View
from bayesift.analysis.functional.steps import Steps, project, runs, step_functions
from bayesift.analysis.functional.windows import SURE, Signs, Window
from bayesift.analysis.t_mixture import tails
from bayesift.models.functional.placement import reach

# The step estimate starts empty unless the odds of some effect are above 3 to 1.
_NO_EFFECT = 0.25
# Otherwise from the fewest intervals k for which P(1 to k intervals | some) reaches this.
_SUPPORTED = 0.05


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
    def signs(self) -> Signs:
        draws = self._posterior.intervals(self._view)
        return Signs(draws, self._axis.widths, self._axis.circular, self._prior)

    def effects(self, first: np.ndarray, last: np.ndarray) -> np.ndarray:
        """Draws of the integral of β over each stretch, (stretch, draw)."""
        return self._posterior.integrals(self._view, self._axis.inside(first, last))

    def table(self, windows: Sequence[Window], ci_prob: float) -> pd.DataFrame:
        """A row for each window. One with a sign of 0 is given its likelier sign, if it has any."""
        first, last, sign = np.array(windows, np.int64).reshape(-1, 3).T
        effects = self.effects(first, last)
        sign = np.where(sign, sign, np.sign(np.sign(effects).sum(axis=1) + effects.any(axis=1) / 2))
        lower, upper = np.quantile(effects, tails(ci_prob), axis=1)
        return self._axis.ends(first, last).assign(
            sign=sign.astype(np.int64),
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
        windows = np.array(self.signs.windows(SURE), np.int64).reshape(-1, 3).T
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
