"""Tables of estimates: of a coefficient function, of its intervals, and of the scalars."""

from functools import cached_property

import numpy as np
import pandas as pd

from bayesift.analysis.functional.posterior import Posterior, View
from bayesift.analysis.functional.steps import Steps, project, step_functions
from bayesift.analysis.t_mixture import tails
from bayesift.data.curves.grid import Curves
from bayesift.models.functional.placement import reach

# The step estimate is empty unless the odds of some effect are above 3 to 1.
_NO_EFFECT = 0.25
# Otherwise it has the fewest intervals k for which P(1 to k intervals | some) reaches this.
_SUPPORTED = 0.05


class Estimates:
    """One coefficient function. Its draws are expanded from the intervals only while needed."""

    def __init__(
        self, posterior: Posterior, view: View, curves: Curves, max_half_width: float | None
    ) -> None:
        self._posterior, self._view, self._labels = posterior, view, curves.labels
        self._weights = posterior.layout.weights[view[0]]
        self._reach = reach(curves.grid, max_half_width)
        draws = posterior.function(view)
        self.mean, self.support = draws.mean(axis=(0, 1)), (draws != 0).mean(axis=(0, 1))

    @cached_property
    def default_steps(self) -> Steps:
        counts = self._posterior.count(self._view)
        if np.mean(counts == 0) >= _NO_EFFECT:
            return self.steps(0)
        return self.steps(int(np.quantile(counts[counts > 0], _SUPPORTED, method="inverted_cdf")))

    def steps(self, n: int) -> Steps:
        return project(self.mean, self._weights, n, self._reach)

    def coefficient(self, ci_prob: float) -> pd.DataFrame:
        posterior, view = self._posterior, self._view
        lower, upper = np.quantile(posterior.function(view), tails(ci_prob), axis=(0, 1))
        columns = {
            "mean": self.mean,
            "lower": lower,
            "upper": upper,
            "support": self.support,
            "prior_support": posterior.prior_support(view),
            "steps": step_functions(*self.default_steps, len(self.mean)),
            "mode": posterior.mode(view),
        }
        return pd.DataFrame(columns, self._labels.rename("t"))

    def intervals(self, n: int | None) -> pd.DataFrame:
        first, last, height = self.default_steps if n is None else self.steps(n)
        table = stretches(self._labels, self._weights, first, last, self.support)
        table.insert(2, "height", height)
        return table


def stretches(
    labels: pd.Index, weights: np.ndarray, first: np.ndarray, last: np.ndarray, chance: np.ndarray
) -> pd.DataFrame:
    """A row for each range of grid points, with the average of `chance` over it."""
    spans = [slice(a, b + 1) for a, b in zip(first, last, strict=True)]
    means = np.array([np.average(chance[span], weights=weights[span]) for span in spans], float)
    return pd.DataFrame(
        {"start": labels[first], "end": labels[last], "probability": means.clip(0, 1)}
    )


def scalar_summary(posterior: Posterior, columns: list[str], ci_prob: float) -> pd.DataFrame:
    """A row for the intercept, for each scalar column and for σ."""
    draws = posterior.draws
    values = np.dstack([draws["intercept"], posterior.slopes, draws["sigma"]])
    frame = pd.DataFrame(values.reshape(-1, values.shape[-1]))
    inside = frame.where(frame != 0)
    lower, upper = frame.quantile(tails(ci_prob)).to_numpy()
    table = {
        "inclusion": inside.notna().mean(),
        "mean": frame.mean(),
        "sd": frame.std(ddof=0),
        "lower": lower,
        "upper": upper,
        "mean_given_inclusion": inside.mean(),
        "sd_given_inclusion": inside.std(ddof=0),
    }
    return pd.DataFrame(table).set_axis(["Intercept", *columns, "sigma"])
