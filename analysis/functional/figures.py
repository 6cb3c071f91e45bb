"""A functional fit's plot methods, which import matplotlib only when they are called."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayesift.analysis.fit import Fit
from bayesift.analysis.functional.effects import CurveEffects
from bayesift.data.curves.adjustment import residuals

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from numpy.typing import ArrayLike


class CurveFigures(CurveEffects, Fit):
    """Each plot has a panel for each curve and level, unless `name` or `level` picks one."""

    def plot_coefficient(
        self,
        name: Hashable = None,
        level: Hashable = None,
        ci_prob: float = 0.95,
        ax: Axes | ArrayLike | None = None,
    ) -> Axes | np.ndarray:
        """The windows, the mean of β(t) with its band, and the step estimate. Returns the axes."""
        from bayesift.analysis.functional.plots import plot_coefficient

        return plot_coefficient(self, name, level, ci_prob, ax)

    def plot_curves(
        self, name: Hashable = None, max_curves: int = 200, ax: Axes | ArrayLike | None = None
    ) -> Axes | np.ndarray:
        """The curves, coloured by their response, over the windows. Returns the axes.

        Where the season was adjusted for, their anomalies are drawn.
        """
        from bayesift.analysis.functional.plots import plot_curves

        return plot_curves(self, *self._drawn_response(), name, max_curves, ax)

    def plot_windows(
        self, name: Hashable = None, level: Hashable = None, ax: Axes | ArrayLike | None = None
    ) -> Axes | np.ndarray:
        """The response against the curve's mean over each window, with nothing else held fixed.

        Where the season was adjusted for, the mean is that of the anomalies. If there is no
        window, it is taken over the whole curve.

        Parameters
        ----------
        name, level : optional
            One curve, and one level of ``by``. By default all. A level's panels show its own rows.
        ax : Axes or array of Axes, optional
            One for each window.

        Returns
        -------
        Axes, or an array of them if there are several windows
        """
        from bayesift.analysis.functional.plots import plot_windows

        return plot_windows(self, *self._drawn_response(), name, level, ax)

    def _drawn_response(self) -> tuple[pd.Series, Sequence[object]]:
        """The response, and the names of its two classes if it is binary.

        A measurement is drawn as an anomaly where the curves are, or its season would hide them.
        """
        seen, data = self._observations, self.data
        if seen.family.link == "identity" and data.anomalies(self.curve_names[0]) is not None:
            anomalies = residuals(seen.y[:, None], data.covariates[:, data.adjusting])
            return pd.Series(anomalies[:, 0], name=f"{seen.name} anomaly"), ()
        classes = (self.classes or (0, 1)) if self.family == "bernoulli" else ()
        return pd.Series(seen.per_trial, name=seen.name), classes

    def plot_support(
        self, name: Hashable = None, level: Hashable = None, ax: Axes | ArrayLike | None = None
    ) -> Axes | np.ndarray:
        """The probability that β(t) is positive, negative or either. Returns the axes."""
        from bayesift.analysis.functional.plots import plot_support

        return plot_support(self, name, level, ax)

    def plot_density(
        self, name: Hashable = None, level: Hashable = None, ax: Axes | ArrayLike | None = None
    ) -> Axes | np.ndarray:
        """The whole posterior of β(t) at each t, as an image. Returns the axes."""
        from bayesift.analysis.functional.plots import plot_density

        return plot_density(self, name, level, ax)

    def plot_convergence(
        self, name: Hashable = None, level: Hashable = None, ax: ArrayLike | None = None
    ) -> np.ndarray:
        """R-hat along t, and the chains of β(t) where it is worst. Returns the pairs of axes."""
        from bayesift.analysis.functional.plots import plot_convergence

        return plot_convergence(self, self.converged, name, level, ax)

    def _own_figures(self) -> dict[str, Callable[[], Any]]:
        figures: dict[str, Callable[[], Any]] = {
            "The windows, and the effect of each point of the curve.": self.plot_coefficient,
            "The data, coloured by the response.": self.plot_curves,
            "How probable each sign of the effect is at each point.": self.plot_support,
            "The whole posterior of the effect at each point.": self.plot_density,
            "The chains should agree with each other.": self.plot_convergence,
        }
        if any(len(self.windows(by=level)) for level in self.levels or [None]):
            caption = "The response against each window's mean, with nothing else held fixed."
            figures[caption] = self.plot_windows
        if self.has_rows and self.family != "bernoulli":
            figures["The response against its fitted value."] = self.plot_predicted
        return figures
