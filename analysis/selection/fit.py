"""The answer to a variable selection."""

from __future__ import annotations

import gc
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Self, cast

import numpy as np
import pandas as pd

from bayesift.analysis.display.account import Account
from bayesift.analysis.selection import record as records
from bayesift.analysis.selection.account import account_of
from bayesift.analysis.selection.estimates import Estimates
from bayesift.analysis.selection.linear import Points
from bayesift.analysis.selection.prediction import split
from bayesift.analysis.selection.sensitivity import Sensitivity, sensitivity
from bayesift.data.errors import DataError
from bayesift.data.record import Record
from bayesift.data.tables.design import Table
from bayesift.inference.selection.convergence import convergence_warning, warn_unless_converged
from bayesift.inference.selection.dispatch import inclusion_alike, solve_alike
from bayesift.models.selection.model_priors import ModelPrior, default_model_prior
from bayesift.models.selection.priors import Prior
from bayesift.models.selection.problem import Problem, make_problem

if TYPE_CHECKING:
    import pymc as pm
    import xarray as xr
    from matplotlib.axes import Axes
    from numpy.typing import ArrayLike

# Draws times columns, or rows times columns, of a fit whose arrays are worth freeing at once.
_LARGE = 2**20


class SelectionFit(Estimates):
    """Which terms explain a response: the result of :func:`bayesift.select`.

    Attributes
    ----------
    method : {"exact", "laplace", "mcmc"}
    n_obs : int
        The number of rows used.
    prior, model_prior
        Objects of ``bs.priors``.
    always : tuple of str
        The terms that are in every model.
    """

    kind = "selection"
    _takes_formulas = True

    # Other fits of the same question

    def refit(self, *, table: Table | None = None, **changes: Any) -> Self:
        """The same analysis with another ``prior``, ``model_prior``, ``method`` or restriction."""
        other = self._refitted(table, **{k: v for k, v in changes.items() if v is not None})
        warn_unless_converged(other._posterior, stacklevel=2)
        return other

    def _refitted(self, table: Table | None = None, thorough: bool = True, **changes: Any) -> Self:
        self._check_own_posterior("A refit")
        how = {key: changes.pop(key) for key in ("method", "sampler", "options") if key in changes}
        problem = self._problem_with(table, changes)
        posterior = solve_alike(self._posterior, problem, thorough=thorough, **how)
        return type(self)(posterior, problem.prior)

    def _problem_with(self, table: Table | None, changes: dict[str, Any]) -> Problem:
        same: dict[str, Any] = {
            "family": self.family,
            "prior": self.prior,
            "model_prior": self.model_prior,
        }
        usual = default_model_prior(self._posterior.p, listed=self._problem.listed is not None)
        if "models" in changes and self.model_prior == usual:
            same["model_prior"] = None
        return make_problem(table or self.table, **same | self._problem.restrictions | changes)

    def _inclusion_with(self, changes: dict[str, Any]) -> tuple[np.ndarray, bool]:
        """The candidates' probabilities under other priors, and whether the refit converged."""
        problem = self._problem_with(None, changes)
        if (found := inclusion_alike(self._posterior, problem)) is not None:
            return found, True
        other = solve_alike(self._posterior, problem)
        return np.exp(other.summaries.log_in), convergence_warning(other) is None

    def _held_out(self, train: np.ndarray, test: np.ndarray) -> tuple[Self, Points]:
        table, points, prior = split(self._problem, self.prior, train, test)
        return self._refitted(table, thorough=False, prior=prior), points

    def sensitivity(
        self,
        priors: Iterable[Prior | str] | Prior | str | None = None,
        g: Iterable[float] | float | None = None,
        model_priors: Iterable[ModelPrior | str] | ModelPrior | str | None = None,
    ) -> Sensitivity:
        """Refit the same data and restrictions under other priors, on all cores.

        Parameters
        ----------
        priors : list of names or priors, optional
            By default hyper-g/n, hyper-g, Zellner-Siow, robust, unit-information, BRIC and, for a
            Gaussian response, EB-local. They keep the mean, intercept and proper options of the
            fit's prior, unless that is the Jeffreys prior.
        g : list of float, optional
            By default the powers of ten up to beyond max(n, p²), from 1, or from about n for a
            sampled fit, where a small g would let in most of the terms. ``[]`` skips this table.
        model_priors : list of names or model priors, optional
            Each is taken with the fit's prior on the coefficients. Unless ``priors`` is given, the
            default is three that expect very few, some and many terms.

        Returns
        -------
        Sensitivity
            With the tables ``by_prior`` and ``by_g``, the ``unsettled`` terms, and ``plot()``.
        """
        self._check_own_posterior("sensitivity")
        return sensitivity(self, self._inclusion_with, priors, g, model_priors)

    # Summary statistics

    def expected_scores(self) -> pd.DataFrame:
        """Each score of :func:`bayesift.select_summary`, beside what the others lead one to expect.

        The expectation allows for a few fitted effects, so a real effect does not stand out.

        Returns
        -------
        DataFrame
            A row for each term. ``observed`` and ``expected`` are z scores. ``residual`` is their
            difference in standard deviations, about standard normal for sound scores. ``n`` is the
            number of rows that the score counts for. ``treatment`` is "used", "reversed" or
            "set aside".

        Raises
        ------
        DataError
            If the fit is not from summary statistics.
        """
        scores = cast("dict[str, list[float | str]] | None", self.table.rows.recipe.get("scores"))
        if scores is None:
            raise DataError(
                "Only a fit from bs.select_summary has expected scores, and one saved by 0.2.1 or "
                "earlier must be fitted again. For a fit of rows, use outliers()."
            )
        return pd.DataFrame(scores, index=self.inclusion.index)

    def plot_expected_scores(self, ax: Axes | None = None) -> Axes:
        """The observed against the expected scores of :meth:`expected_scores`.

        Parameters
        ----------
        ax : Axes, optional
            Where to draw. By default, in a new figure.

        Returns
        -------
        Axes
            Scores that were reversed or set aside are in colour, and the worst are named.
        """
        from bayesift.analysis.selection import expected_plot

        return expected_plot.plot_expected_scores(self.expected_scores(), ax)

    # Display

    def account(self, rows: int = 20, models: int = 5) -> Account:
        """What was fitted, the ``rows`` most probable columns, and the best ``models``."""
        return account_of(self, rows, models)

    def _full_account(self) -> Account:
        return self.account(100, 10)

    def plot_inclusion(
        self,
        max_terms: int = 30,
        ax: Axes | None = None,
        *,
        position: ArrayLike | Mapping[str, float] | None = None,
    ) -> Axes:
        """Bars for the ``max_terms`` most probable candidates, against their prior inclusion.

        Given each term's ``position``, in order or by name, it is instead a point for every
        candidate along that axis, with the credible sets in colour.
        """
        from bayesift.analysis.selection import plots, position_plot

        if position is None:
            return plots.plot_inclusion(self, max_terms, ax)
        sets = self.credible_sets()
        return position_plot.plot_positions(self.inclusion, sets, position, self.always, ax)

    def plot_models(self, n: int = 20, max_terms: int = 30, ax: Axes | None = None) -> Axes:
        """The ``n`` best models as columns, each as wide as it is probable, with terms' signs."""
        from bayesift.analysis.selection import plots

        return plots.plot_models(self, n, max_terms, ax)

    def plot_coefficients(
        self,
        columns: Sequence[str] | str | None = None,
        max_columns: int = 12,
        ax: ArrayLike | None = None,
    ) -> Axes | np.ndarray:
        """A panel for each of ``columns``, or of the most probable: a spike at 0, and a slab.

        The spike is as tall as the probability that the term is out. The slab has the shape of the
        posterior given that it is in, and is as tall as the probability of that.
        """
        from bayesift.analysis.selection import coefficient_plots

        return coefficient_plots.plot_coefficients(self, columns, max_columns, ax)

    def plot_forest(
        self,
        columns: Sequence[str] | str | None = None,
        max_columns: int = 20,
        ax: Axes | None = None,
        *,
        ci_prob: float = 0.95,
        standardised: bool = True,
    ) -> Axes:
        """Each coefficient's mean and interval, averaged over the models and given inclusion.

        They are for one sd of each column if ``standardised``, and otherwise in the data's units.
        Under a logit or a log link the axis shows odds or rate ratios.
        """
        from bayesift.analysis.selection import coefficient_plots

        return coefficient_plots.plot_forest(self, columns, max_columns, ax, ci_prob, standardised)

    def plot_size(self, ax: Axes | None = None) -> Axes:
        """The posterior of the number of terms in the model, against its prior."""
        from bayesift.analysis.selection import plots

        return plots.plot_size(self, ax)

    def plot_convergence(self, max_terms: int = 15, ax: ArrayLike | None = None) -> np.ndarray:
        """Two axes: the trace of the model's size, and how often each chain holds each term.

        Where chains disagree, the terms with the worst R-hat are among those shown. An exact fit
        has nothing to converge, and shows its independent draws.
        """
        from bayesift.analysis.selection import plots

        return plots.plot_convergence(self, max_terms, ax)

    def _own_figures(self) -> dict[str, Callable[[], Any]]:
        figures: dict[str, Callable[[], Any]] = {
            "How probable each term is, after the data and before.": self.plot_inclusion,
            "The best models, and the sign of each term in them.": self.plot_models,
            "The size of each effect.": self.plot_forest,
            "Each coefficient: a spike for being out, and a slab for its value if in.": (
                self.plot_coefficients
            ),
            "How many terms the data call for.": self.plot_size,
        }
        if "scores" in self.table.rows.recipe:
            figures["Each score should be near what the others imply."] = self.plot_expected_scores
        if self.method == "mcmc":
            figures["The chains should agree with each other."] = self.plot_convergence
        return figures

    # ArviZ, PyMC and files

    def _draw_groups(self) -> dict[str, xr.Dataset]:
        from bayesift.analysis.selection.idata import draw_groups

        # The nodes of ArviZ's data refer to each other, so only the cycle collector frees them. It
        # counts objects and not bytes, and would let the arrays of many earlier fits pile up.
        if max(self._posterior.sample.draws.size, self.n_obs) * self.table.X.shape[1] > _LARGE:
            gc.collect()
        return draw_groups(self._posterior, self._drawn)

    def _saved_groups(self) -> dict[str, xr.Dataset]:
        from bayesift.analysis.selection.idata import leading

        groups = super()._saved_groups()
        return groups | {"posterior": leading(self._posterior, groups["posterior"])}

    def _declare(self) -> pm.Model:
        from bayesift.models.selection.declaration import model_of

        self._check_own_posterior("model")
        return model_of(self._problem)

    def to_record(self) -> Record:
        return records.to_record(self._posterior, self.prior)

    @classmethod
    def from_record(cls, record: Record) -> Self:
        return cls(*records.from_record(record))
