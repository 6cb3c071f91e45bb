"""The result of ``bayesift.functional``."""

from __future__ import annotations

import os
import warnings
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayesift.analysis.functional import record as functional_record
from bayesift.analysis.functional import remarks as functional_checks
from bayesift.analysis.functional.estimates import Estimates, scalar_summary, stretches
from bayesift.analysis.functional.idata import make_groups
from bayesift.analysis.functional.posterior import Posterior, View
from bayesift.analysis.storage import netcdf as storage
from bayesift.analysis.t_mixture import quantiles, tails
from bayesift.custom_steps.base.compat import make_idata
from bayesift.custom_steps.functional.layout import SHARED
from bayesift.data.curves.predictors import Predictors
from bayesift.data.errors import DataError
from bayesift.models.functional.priors import NIG, Adaptive, check_count
from bayesift.models.functional.settings import Settings

if TYPE_CHECKING:
    from bayesift.data.curves.grid import Curves


def _plot(name: str) -> Any:
    """A method that calls a function of ``functional_plots``, and imports matplotlib only then."""

    def method(self: FunctionalFit, *args: Any, **kwargs: Any) -> Any:
        from bayesift.analysis.functional import plots as functional_plots

        return getattr(functional_plots, name)(self, *args, **kwargs)

    method.__name__ = name
    method.__doc__ = f"See ``bayesift.analysis.functional.plots.{name}``."
    return method


class FunctionalFit:
    """The posterior of a functional regression.

    Where a method takes `name`, that picks one of several curves. `level` picks a level of ``by``,
    and gives the shared function plus that level's departure; without it, the shared function.

    Attributes
    ----------
    y : Series
    data : Predictors
    settings : Settings
    """

    def __init__(
        self, data: Predictors, y: pd.Series, settings: Settings, posterior: Posterior
    ) -> None:
        self.data, self.y, self.settings, self._posterior = data, y, settings, posterior
        self._estimates: dict[View, Estimates] = {}

    @property
    def curves(self) -> dict[str, Curves]:
        """The curves by name. A lone one is called ``"X"``."""
        return dict(self.data.curves)

    @property
    def curve_names(self) -> tuple[str, ...]:
        return tuple(self.data.curves)

    @property
    def levels(self) -> tuple[Any, ...]:
        """The levels of ``by``, if any."""
        return self.data.levels

    @property
    def n_obs(self) -> int:
        return len(self.y)

    @property
    def prior(self) -> Adaptive | NIG:
        return self.settings.prior

    @property
    def sampler(self) -> str:
        return self.settings.sampler

    def _curve(self, name: Any) -> int:
        return self.curve_names.index(self.data.name_of(name))

    def _view(self, name: Any, level: Any) -> View:
        own = () if level is None else ((self.data.code_of(level), 1),)
        return self._curve(name), ((SHARED, 1), *own)

    def _of(self, view: View) -> Estimates:
        if view not in self._estimates:
            curves = self.data.curves[self.curve_names[view[0]]]
            limit = self.settings.max_half_width[view[0]]
            self._estimates[view] = Estimates(self._posterior, view, curves, limit)
        return self._estimates[view]

    def coefficient(
        self, name: Any = None, level: Any = None, ci_prob: float = 0.95
    ) -> pd.DataFrame:
        """β(t), per unit of t, indexed by ascending t.

        The columns are the posterior ``mean`` with a pointwise band, ``lower`` and ``upper``;
        ``support``, the probability that β(t) ≠ 0, and ``prior_support``; ``steps``, the step
        estimate; and ``mode``, β at the most probable state visited.
        """
        return self._of(self._view(name, level)).coefficient(ci_prob)

    def intervals(self, name: Any = None, level: Any = None, n: int | None = None) -> pd.DataFrame:
        """The step estimate: ``start``, ``end``, ``height`` and ``probability`` of each interval.

        It is the sum of `n` intervals nearest to the posterior mean, and by default has as few as
        the posterior supports. Both ends belong to an interval, and heights add where intervals
        overlap. ``probability`` is the support, averaged over the interval.
        """
        return self._of(self._view(name, level)).intervals(
            n if n is None else check_count("n", n, 0)
        )

    def beta_draws(self, name: Any = None, level: Any = None) -> np.ndarray:
        """Draws of β(t), of shape (chain, draw, t)."""
        return self._posterior.function(self._view(name, level))

    def interval_count(self, name: Any = None, level: Any = None) -> pd.DataFrame:
        """The ``prior`` and ``posterior`` probability of each number of intervals."""
        view = self._view(name, level)
        prior, counts = self._posterior.prior_count(view), self._posterior.count(view).ravel()
        table = {
            "prior": prior,
            "posterior": np.bincount(counts, minlength=len(prior)) / len(counts),
        }
        return pd.DataFrame(table).rename_axis("intervals")

    @property
    def probability_no_effect(self) -> float:
        """The posterior probability that no curve has any effect, in any level."""
        return float(np.mean(~self._posterior.active.any(axis=-1)))

    @property
    def relevance(self) -> pd.Series:
        """By curve, the posterior probability that it matters at all."""
        curve, active = self._posterior.layout.curve_of_slot, self._posterior.active
        shares = [active[..., curve == c].any(axis=-1).mean() for c in range(len(self.data.curves))]
        return pd.Series(shares, pd.Index(self.curve_names, name="curve"), name="relevance")

    @property
    def inclusion(self) -> pd.Series:
        """By covariate, the posterior probability that it is in the model."""
        terms = self.data.design.terms if self.data.design else ()
        shares = np.ones(len(terms))
        if self.settings.selected:
            shares[self.settings.selected] = self._posterior.draws["gamma"].mean(axis=(0, 1))
        return pd.Series(shares, pd.Index(terms, name="term"), name="inclusion")

    @property
    def probability_levels_differ(self) -> float | None:
        """The posterior probability that some level has a departure. None without ``by``."""
        layout = self._posterior.layout
        departures = self._posterior.active[..., layout.level[layout.kind_of_slot] != SHARED]
        return float(departures.any(axis=-1).mean()) if self.levels else None

    def _departures(self, name: Any) -> View:
        self.data.code_of(next(iter(self.levels), None))
        return self._curve(name), tuple((code, 1) for code in range(len(self.levels)))

    def differences(self, name: Any = None) -> pd.DataFrame:
        """By t, the ``probability`` that the levels' coefficients differ, and its ``prior``."""
        view = self._departures(name)
        table = {
            "probability": self._of(view).support,
            "prior": self._posterior.prior_support(view),
        }
        return pd.DataFrame(table, self.data.curves[self.data.name_of(name)].labels.rename("t"))

    def differing_stretches(self, name: Any = None) -> pd.DataFrame:
        """Where the levels more likely differ than not: ``start``, ``end``, ``probability``."""
        chance = self.differences(name)["probability"]
        first, stop = np.flatnonzero(np.diff(np.r_[0, chance >= 0.5, 0])).reshape(-1, 2).T
        weights = self._posterior.layout.weights[self._curve(name)]
        return stretches(chance.index, weights, first, stop - 1, chance.to_numpy())

    def departure(
        self, level: Any, reference: Any = None, name: Any = None, ci_prob: float = 0.95
    ) -> pd.DataFrame:
        """A level's β(t) less the shared one, or less the level `reference`'s, as ``coefficient``.

        With two levels the data cannot tell which of them departs, so give a `reference`.
        """
        other = () if reference is None else ((self.data.code_of(reference), -1),)
        view = self._curve(name), ((self.data.code_of(level), 1), *other)
        return self._of(view).coefficient(ci_prob)

    def summary(self, ci_prob: float = 0.95) -> pd.DataFrame:
        """The intercept, the covariates' and levels' coefficients and σ, in the data's units.

        The columns are ``inclusion``, ``mean``, ``sd``, ``lower``, ``upper``,
        ``mean_given_inclusion`` and ``sd_given_inclusion``. Under ``by`` the intercept is that of
        the first level.
        """
        return scalar_summary(self._posterior, self.data.columns, ci_prob)

    def _new(self, X: Any, covariates: Any, by: Any) -> Predictors:
        new = self.data.like(X, covariates, by)
        if extrapolated := sum(curves.n_extrapolated for curves in new.curves.values()):
            message = f"{extrapolated:,} values of the new curves lie beyond their records."
            warnings.warn(f"{message} They were extrapolated.", stacklevel=3)
        return new

    def _mean(self, data: Predictors) -> np.ndarray:
        posterior = self._posterior
        mean = posterior.draws["intercept"].mean() + data.scalars() @ posterior.slopes.mean((0, 1))
        for c, curves in enumerate(data.curves.values()):
            weights = posterior.layout.weights[c]
            mean += curves.values @ (weights * self._of((c, ((SHARED, 1),))).mean)
            for code in range(len(self.levels)):
                rows = data.codes == code
                mean[rows] += curves.values[rows] @ (weights * self._of((c, ((code, 1),))).mean)
        return mean

    def predict_mean(self, X: Any, covariates: Any = None, by: Any = None) -> np.ndarray:
        """The ``mean`` of ``predict`` alone, which is far cheaper."""
        return self._mean(self._new(X, covariates, by))

    def predict(
        self,
        X: Any,
        covariates: Any = None,
        by: Any = None,
        *,
        ci_prob: float = 0.95,
        target: str = "observation",
    ) -> pd.DataFrame:
        """The ``mean``, ``lower`` and ``upper`` for each new curve, on the new rows' index.

        The arguments take the forms that they took in the fit, and `by` may be one level for all
        rows. The interval is for a new ``"observation"``, or for the ``"mean"`` response.
        ``attrs["n_interpolated"]`` counts the values of the new curves that were interpolated.
        """
        if target not in ("observation", "mean"):
            raise DataError(f"target must be 'observation' or 'mean', not {target!r}.")
        levels, new = tails(ci_prob), self._new(X, covariates, by)
        sigma = self._posterior.draws["sigma"].ravel()
        ends = np.empty((len(new.index), 2))
        for rows, means in self._posterior.responses(new):
            if target == "mean":
                ends[rows] = np.quantile(means, levels, axis=1).T
            else:
                scale, normal = (
                    np.broadcast_to(sigma, means.shape).copy(),
                    np.full(len(sigma), np.inf),
                )
                ends[rows] = quantiles(means, scale, np.ones(len(sigma)), normal, levels)
        table = pd.DataFrame(np.c_[self._mean(new), ends], new.index, ["mean", "lower", "upper"])
        table.attrs["n_interpolated"] = sum(curves.n_interpolated for curves in new.curves.values())
        return table

    @property
    def fitted(self) -> pd.Series:
        """The posterior mean response of each row."""
        return pd.Series(self._mean(self.data), self.y.index, name="fitted")

    @property
    def residuals(self) -> pd.Series:
        return pd.Series(self.y.to_numpy() - self._mean(self.data), self.y.index, name="residual")

    @cached_property
    def _diagnostics(self) -> pd.DataFrame:
        return functional_checks.diagnose(self.data, self.settings, self._posterior)

    def diagnostics(self, pointwise: bool = False) -> pd.DataFrame:
        """The largest ``r_hat`` and the smallest ``ess`` of β(t), σ, γ and the fitted values.

        With `pointwise`, a row for each ``quantity`` ``at`` each t, term or row, with ``mcse`` too.
        The fitted values are those of at most 100 rows.
        """
        if pointwise:
            return self._diagnostics.copy()
        return self._diagnostics.groupby("quantity", sort=False).agg({"r_hat": "max", "ess": "min"})

    @property
    def warnings(self) -> list[str]:
        """Sentences to read before the results."""
        return functional_checks.convergence_warnings(self._diagnostics, self.settings)

    @property
    def converged(self) -> bool:
        """Whether every R-hat is at most 1.05, and every ESS at least 100."""
        return not self.warnings

    @property
    def notes(self) -> list[str]:
        """Sentences to read after the results, such as how many values were interpolated."""
        several = len(self.data.curves) > 1
        notes = [f"{n}: " * several + note for n, c in self.data.curves.items() for note in c.notes]
        return notes + functional_checks.prior_notes(self.data, self._posterior)

    def _groups(self) -> dict[str, Any]:
        return make_groups(self.data, self.y.to_numpy(), self.settings.selected, self._posterior)

    @cached_property
    def idata(self) -> Any:
        """ArviZ data: the posterior of the model's variables, and the pointwise log-likelihood.

        The second is left out if draws times rows exceed 10⁸.
        """
        return make_idata(self._groups())

    @cached_property
    def model(self) -> Any:
        """The ``pm.Model`` that was sampled."""
        import pymc as pm

        from bayesift.models.functional.declaration import declare

        with pm.Model(model=None) as model:
            declare(self.data, self.y.to_numpy(), self.settings, self._posterior.layout)
        return model

    def to_record(self) -> storage.Record:
        record = functional_record.pack(self.data, self.y, self.settings, self._posterior)
        record.groups = self._groups()
        return record

    @classmethod
    def from_record(cls, record: storage.Record) -> FunctionalFit:
        return cls(*functional_record.unpack(record))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the fit to one NetCDF file, which ``bayesift.load`` and ArviZ can read."""
        storage.write(path, self.to_record())

    def __getstate__(self) -> dict[str, Any]:
        # A model does not survive plain pickling, and both are rebuilt on demand.
        return {name: value for name, value in vars(self).items() if name not in ("model", "idata")}

    plot_curves = _plot("plot_curves")
    plot_coefficient = _plot("plot_coefficient")
    plot_support = _plot("plot_support")
    plot_density = _plot("plot_density")
    plot_residuals = _plot("plot_residuals")
    plot_convergence = _plot("plot_convergence")

    def __repr__(self) -> str:
        from bayesift.analysis.functional import account as functional_account

        return functional_account.text(self)

    def _repr_html_(self) -> str:
        from bayesift.analysis.functional import account as functional_account

        return functional_account.html(self)
