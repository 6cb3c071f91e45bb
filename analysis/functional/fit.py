"""The result of ``bayesift.functional``."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Hashable, Mapping
from dataclasses import replace
from functools import cached_property, partial
from numbers import Integral
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from bayesift.analysis.checks.working import Regressors
from bayesift.analysis.display.printed import (
    PrintedSummary,
)
from bayesift.analysis.fit import Fit
from bayesift.analysis.functional import remarks
from bayesift.analysis.functional.axis import Axis, Point
from bayesift.analysis.functional.cores import SURE, Stretch
from bayesift.analysis.functional.effects import draw_prior, in_sds, region_table, stacked
from bayesift.analysis.functional.estimates import CoefficientEstimates
from bayesift.analysis.functional.idata import draw_groups
from bayesift.analysis.functional.outside import LIMIT, TrainingCurves
from bayesift.analysis.functional.prediction import (
    CurveInput,
    LinearPredictor,
    imputed_covariates,
    new_curves,
    split,
)
from bayesift.analysis.functional.printed import printed_summary
from bayesift.analysis.functional.record import pack, unpack
from bayesift.analysis.functional.sensitivity import (
    OWN,
    Priors,
    WindowSensitivity,
    alternatives,
    compare_windows,
)
from bayesift.analysis.functional.summary import summary_table
from bayesift.analysis.functional.windows import Window, WindowSearch
from bayesift.analysis.imputation import row_sentences
from bayesift.analysis.prediction import IntervalFor, RowData, Scale, draw_responses
from bayesift.analysis.responses import Observations
from bayesift.custom_steps.functional.layout import SHARED, Layout
from bayesift.data.arguments import Column, Tabular, check_count, check_share
from bayesift.data.curves.grid import Curves
from bayesift.data.curves.predictors import Predictors
from bayesift.data.errors import DataError
from bayesift.data.record import Record
from bayesift.inference.chains import SamplerOptions, Seed
from bayesift.inference.convergence import ConvergenceWarning
from bayesift.inference.functional.chains import sample_posterior, with_drawn_table
from bayesift.inference.functional.convergence import convergence_warnings, diagnose
from bayesift.inference.functional.posterior import Posterior, View
from bayesift.inference.functional.steps import runs
from bayesift.inference.jobs import progress, run_jobs
from bayesift.models.families import choose_family
from bayesift.models.functional.arguments import read_arguments
from bayesift.models.functional.assembly import make_layout
from bayesift.models.functional.corrections import choose_corrections, trials_of
from bayesift.models.functional.priors import MAX_INTERVALS, NIG, Adaptive
from bayesift.models.functional.settings import Settings
from bayesift.models.functional.variance import learn_variance, variance_columns
from bayesift.models.imputation.unequal import learn_between_draws
from bayesift.models.noise import noise_of
from bayesift.models.variance.choice import Variance, variance_asked

if TYPE_CHECKING:
    import pymc as pm
    import xarray as xr

    from bayesift.analysis.plots.drawing import GivenAxes, Panels


class FunctionalFit(Fit[Predictors]):
    """The posterior of a functional regression.

    Where a method takes `name`, that picks one of several curves. `level` picks a level of ``by``,
    and gives the shared function plus that level's departure; without it, the shared function. The
    methods on windows call that argument `by`, since their `level` is a probability.

    Attributes
    ----------
    y : Series
        The response as numbers: 0 and 1 if it has two values.
    data : Predictors
    settings : Settings
    options : SamplerOptions or None
        None if the draws came from a larger model, which the fit cannot sample again.
    """

    method = "mcmc"

    def __init__(
        self,
        data: Predictors,
        y: pd.Series,
        settings: Settings,
        posterior: Posterior,
        options: SamplerOptions | None,
    ) -> None:
        self.data, self.settings, self._posterior = data, settings, posterior
        self._estimates: dict[View, CoefficientEstimates] = {}
        self.y, self.options = y, options

    @classmethod
    def _sample(
        cls, data: Predictors, y: pd.Series, settings: Settings, options: SamplerOptions
    ) -> Self:
        """Run the chains on checked data, and return the fit."""
        posterior = sample_posterior(data, y.to_numpy(), settings, options)
        if posterior.gaps:
            data = replace(data, rows=replace(data.rows, gaps=posterior.gaps))
        return cls(data, y, settings, posterior, options)

    @classmethod
    def _from_draws(
        cls,
        data: Predictors,
        y: pd.Series,
        settings: Settings,
        draws: Mapping[str, np.ndarray],
        layout: Layout | None = None,
    ) -> Self:
        """The fit of draws made elsewhere, given as arrays (chain, draw, ...) by role.

        ``draws["offset"]`` holds a sampled offset, (chain, draw, row), with no rows if unknown.
        """
        if "offset" in draws and draws["offset"].size:
            data = replace(data, rows=replace(data.rows, offset=draws["offset"].mean(axis=(0, 1))))
        layout = layout or make_layout(data, y.to_numpy(), settings)
        return cls(data, y, settings, Posterior(layout, dict(draws)), None)

    @property
    def n_obs(self) -> int:
        """The number of rows used."""
        return len(self.y)

    @property
    def n_dropped(self) -> int:
        """How many incomplete rows ``dropna`` left out."""
        return self.data.n_dropped

    @property
    def prior(self) -> Adaptive | NIG:
        """The prior on the intervals and their heights."""
        return self.settings.prior

    @property
    def sampler(self) -> str:
        """``"collapsed"`` or ``"gibbs"``."""
        return self.settings.sampler

    @property
    def inclusion(self) -> pd.Series:
        """By covariate, the posterior probability that it is in the model."""
        terms = self.data.design.terms if self.data.design else ()
        shares = np.ones(len(terms))
        if self.settings.selected:
            shares[self.settings.selected] = self._posterior.draws["gamma"].mean(axis=(0, 1))
        return pd.Series(shares, pd.Index(terms, name="term"), name="inclusion")

    @property
    def _at_mean(self) -> bool:
        """Whether levels are contrasted at the mean curves. Fits of format 1 used curves of 0."""
        return self.settings.quadrature == "cells"

    def summary(self, ci_prob: float = 0.95) -> pd.DataFrame:
        """The posterior of the intercept, the covariates, the levels and the noise's parameters.

        Under ``by`` the intercept is the first level's, at curves of zeros, and another level's row
        is its difference from the first at the mean curves.

        Parameters
        ----------
        ci_prob : float, default 0.95
            The probability of the equal-tailed intervals.

        Returns
        -------
        DataFrame
            A row for each, with ``inclusion``, ``mean``, ``sd``, ``lower``, ``upper``,
            ``mean_given_inclusion`` and ``sd_given_inclusion``, in the data's units and on the
            scale of the link. Binary and count responses add ``odds_ratio`` or ``rate_ratio``, with
            ``_lower`` and ``_upper``.
        """
        return summary_table(self.data, self._posterior, ci_prob, self._observations, self._at_mean)

    def preprocessing(self) -> pd.DataFrame:
        """The corrections that ``preprocess="auto"`` compared.

        Returns
        -------
        DataFrame
            A row for each ``curve`` and candidate ``preprocess``, with whether it was ``chosen``.
            ``rmse`` is the error of a ridge regression on rows left out, on the scale of the link.
            It ranks the candidates, and ``cross_validate`` gives the error of the fit itself.
        """
        if not (trials := trials_of(self.data)):
            raise DataError("No corrections were compared. Fit with preprocess='auto'.")
        return pd.DataFrame(trials)

    # Curves

    @property
    def curves(self) -> dict[str, Curves]:
        """The curves by name. A lone one is called ``"X"``."""
        return dict(self.data.curves)

    @property
    def curve_names(self) -> tuple[str, ...]:
        """The names of the curves, in order."""
        return tuple(self.data.curves)

    @property
    def levels(self) -> tuple[Hashable, ...]:
        """The levels of ``by``, if any."""
        return self.data.levels

    def _axis(self, name: Hashable = None) -> Axis:
        """A curve's grid, with its cells' widths and the names of its points."""
        c = self._curve(name)
        curves = self.data.curves[self.curve_names[c]]
        return Axis(curves, self._posterior.layout.weights[c], self.settings.period[c])

    def _curve(self, name: Hashable) -> int:
        return self.curve_names.index(self.data.name_of(name))

    def _view(self, name: Hashable, level: Hashable) -> View:
        """The coefficient function of one curve: the shared one, plus any level's departure."""
        own = () if level is None else ((self.data.code_of(level), 1),)
        return self._curve(name), ((SHARED, 1), *own)

    @cached_property
    def _prior_draws(self) -> Posterior:
        return draw_prior(self._posterior.layout)

    def _estimates_of(self, view: View) -> CoefficientEstimates:
        """The tables of one coefficient function, made on first use and then kept."""
        if view not in self._estimates:
            c = view[0]
            raised = any(belief.matters for belief in self.settings.beliefs[c])
            self._estimates[view] = CoefficientEstimates(
                self._posterior,
                view,
                self._axis(self.curve_names[c]),
                self.settings.max_half_width[c],
                self._prior_draws.intervals(view) if raised else None,
            )
        return self._estimates[view]

    def _for_curves(self, name: Hashable, table: Callable[[str], pd.DataFrame]) -> pd.DataFrame:
        """One curve's table, or those of all of several under a first column ``curve``."""
        if name is not None or len(self.curve_names) == 1:
            return table(self.data.name_of(name))
        return stacked({name: table(name) for name in self.curve_names}, "curve")

    def _windows(
        self,
        name: Hashable,
        by: Hashable,
        ci_prob: float,
        per_sd: bool,
        find: Callable[[WindowSearch], list[Window]],
    ) -> pd.DataFrame:
        """The table of the windows that ``find`` picks, for one curve or for all."""

        def table(name: str) -> pd.DataFrame:
            estimates = self._estimates_of(self._view(name, by))
            found = estimates.window_table(find(estimates.search), ci_prob)
            return in_sds(self, name, found) if per_sd else found

        return self._for_curves(name, table)

    def windows(
        self,
        name: Hashable = None,
        level: float = SURE,
        *,
        by: Hashable = None,
        ci_prob: float = 0.95,
        per_sd: bool = False,
    ) -> pd.DataFrame:
        """Each effect whose sign is sure: where it starts, where it ends, and how large it is.

        A window grows from its core, the shortest stretch whose total effect has a known sign.
        In each draw it runs on from there for as long as β stays above a quarter of its peak.
        Where ``regions`` have raised the prior, the data must also have multiplied the odds of the
        core's sign by 4, so that a belief alone makes no window.

        Parameters
        ----------
        name : str, optional
            One of several curves. By default all, under a first column ``curve``.
        level : float, default 0.95
            The least probability of a core's sign.
        by : optional
            A level of ``by``. By default the shared function.
        ci_prob : float, default 0.95
            The probability of the intervals.
        per_sd : bool, default False
            Whether to give effects for a rise of one standard deviation in place of one unit.
            It is that of the curve's mean over the window, among the fit's rows, and without the
            season if that was adjusted for.

        Returns
        -------
        DataFrame
            A row for each window. ``start`` and ``end`` both belong to it: they are the posterior
            medians, widened to hold the core. ``sign`` is 1 or −1, and ``probability`` is that of
            an effect of this sign. ``effect`` is the mean change in the linear predictor when the
            curve rises by one unit on all of the window, wherever its ends lie, with the interval
            ``lower`` to ``upper``. The ends' intervals are ``start_lower`` to ``start_upper`` and
            ``end_lower`` to ``end_upper``. The core is ``core_start`` to ``core_end``.
        """
        if isinstance(name, float) and str(name) not in self.curve_names:
            return self.windows(None, name, by=by, ci_prob=ci_prob, per_sd=per_sd)
        if self.levels and level in self.levels:
            raise DataError(f"level is a probability here. Pick a level with by={level!r}.")
        least = check_share("level", level)
        return self._windows(name, by, ci_prob, per_sd, lambda search: search.windows(least))

    def likeliest_windows(
        self,
        name: Hashable = None,
        n: int = 3,
        *,
        by: Hashable = None,
        ci_prob: float = 0.95,
        per_sd: bool = False,
    ) -> pd.DataFrame:
        """The likeliest effects among those that fall short of being windows.

        They are the windows of the levels 0.9, 0.8, ... 0.5 that are no part of one of a higher
        level, or failing all those the best that there are.

        Parameters
        ----------
        n : int, default 3
            The most to list for each curve.
        name, by, ci_prob, per_sd
            As in ``windows``.

        Returns
        -------
        DataFrame
            A row for each, the likeliest first, with the columns of ``windows``.
        """
        most = check_count("n", n)
        return self._windows(name, by, ci_prob, per_sd, lambda search: search.likeliest(most))

    def effect(
        self,
        start: Point | None = None,
        end: Point | None = None,
        name: Hashable = None,
        *,
        by: Hashable = None,
        ci_prob: float = 0.95,
        per_sd: bool = False,
    ) -> pd.Series:
        """The total effect of a stretch with fixed ends, or of the whole curve.

        Parameters
        ----------
        start, end : points of the curve, optional
            By default its first and its last. With ``period``, a `start` after the `end` means the
            stretch that crosses the cut.
        name, by, ci_prob, per_sd
            As in ``windows``.

        Returns
        -------
        Series
            ``start`` and ``end``, the first and last points held, each with its whole cell;
            ``sign``, the likelier one, or 0 if no draw has an effect there; its ``probability``;
            and ``effect``, ``lower`` and ``upper``.
        """
        axis = self._axis(name)
        first, last = axis.stretch(
            axis.labels[0] if start is None else start, axis.labels[-1] if end is None else end
        )
        table = self._estimates_of(self._view(name, by)).stretch_table(first, last, ci_prob)
        return (in_sds(self, name, table) if per_sd else table).iloc[0].rename("effect")

    def effect_draws(
        self, windows: pd.DataFrame, name: Hashable = None, *, by: Hashable = None
    ) -> np.ndarray:
        """Draws of the effect of each row of a table.

        Parameters
        ----------
        windows : DataFrame
            Rows of ``windows`` or ``likeliest_windows``, whose ends then vary from draw to draw.
            A table without their cores is read as fixed stretches, from ``start`` to ``end``.
        name, by
            As in ``windows``.

        Returns
        -------
        ndarray, shape (row, chain × draw)
        """
        axis, estimates = self._axis(name), self._estimates_of(self._view(name, by))
        ends = [axis.stretch(*pair) for pair in zip(windows["start"], windows["end"], strict=True)]
        if {"core_start", "sign"} <= set(windows):
            signed = zip(ends, windows["sign"], strict=True)
            return estimates.window_effects([Stretch(*pair, int(sign)) for pair, sign in signed])
        return estimates.effects(*np.array(ends, np.int64).reshape(-1, 2).T)

    def regions(self, name: Hashable = None) -> pd.DataFrame:
        """How probable each belief given as ``regions`` is, before the data and after.

        Parameters
        ----------
        name : str, optional
            One of several curves. By default all, under a first column ``curve``.

        Returns
        -------
        DataFrame
            A row for each: ``start``, ``end``, the ``belief`` in words, its ``strength``, and the
            probability that it is true, ``prior`` and ``posterior``.
        """

        def table(name: str) -> pd.DataFrame:
            view = self._view(name, None)
            beliefs = self.settings.beliefs[view[0]]
            before = self._prior_draws if beliefs else self._posterior
            return region_table(beliefs, self._axis(name), view, before, self._posterior)

        return self._for_curves(name, table)

    def coefficient(
        self, name: Hashable = None, level: Hashable = None, ci_prob: float = 0.95
    ) -> pd.DataFrame:
        """The posterior of the coefficient function β(t), per unit of t.

        Parameters
        ----------
        name : str, optional
            The curve, if the fit has several.
        level : label, optional
            A level of ``by``. By default the shared function.
        ci_prob : float, default 0.95
            The probability of the equal-tailed intervals.

        Returns
        -------
        DataFrame
            Indexed by ascending t: the ``mean`` with a pointwise band, ``lower`` and ``upper``;
            ``support``, the probability that β(t) ≠ 0, and ``prior_support``; ``steps``, the step
            estimate; ``mode``, β at the most probable state visited; the probabilities that β(t) is
            ``positive`` and ``negative``; and the ``width`` of the cell that the point stands for.
        """
        return self._estimates_of(self._view(name, level)).coefficient(ci_prob)

    def intervals(
        self,
        name: Hashable = None,
        level: Hashable = None,
        n: int | None = None,
        *,
        ci_prob: float = 0.95,
    ) -> pd.DataFrame:
        """The step estimate of β(t), in disjoint pieces.

        It is the sum of `n` intervals that is nearest to the posterior mean.

        Parameters
        ----------
        name : str, optional
            The curve, if the fit has several.
        level : label, optional
            A level of ``by``. By default the shared function.
        n : int, optional
            By default as few as the posterior allows, and besides them any window, or stretch with
            a support of ½ or more, that they miss.
        ci_prob : float, default 0.95
            The probability of the equal-tailed intervals.

        Returns
        -------
        DataFrame
            A row for each piece: ``start`` and ``end``, which both belong to it; ``height``, the
            estimate of β there; ``probability``, the support averaged over it; and ``lower`` and
            ``upper``, a credible interval for the average of β over it.
        """
        if n is not None and check_count("n", n, 0) > MAX_INTERVALS:
            raise DataError(f"n must be at most {MAX_INTERVALS}, not {n}.")
        return self._estimates_of(self._view(name, level)).intervals(n, ci_prob)

    def beta_draws(self, name: Hashable = None, level: Hashable = None) -> np.ndarray:
        """The posterior draws of β(t).

        Parameters
        ----------
        name : str, optional
            The curve, if the fit has several.
        level : label, optional
            A level of ``by``. By default the shared function.

        Returns
        -------
        ndarray of shape (chain, draw, t)
        """
        return self._posterior.function(self._view(name, level))

    def interval_count(self, name: Hashable = None, level: Hashable = None) -> pd.DataFrame:
        """The distribution of the number of intervals that make up β(t).

        Parameters
        ----------
        name : str, optional
            The curve, if the fit has several.
        level : label, optional
            A level of ``by``. By default the shared function.

        Returns
        -------
        DataFrame
            The ``prior`` and the ``posterior`` probability, indexed by that number.
        """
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
    def prior_relevance(self) -> pd.Series:
        """By curve, the probability before the data that it matters at all."""
        layout = self._posterior.layout
        blocks = tuple((level, 1) for level in (SHARED, *range(layout.n_levels)))
        none = [self._posterior.prior_count((c, blocks))[0] for c in range(len(layout.weights))]
        return 1 - pd.Series(none, self.relevance.index, name="prior_relevance")

    @property
    def probability_levels_differ(self) -> float | None:
        """The posterior probability that some level has a departure. None without ``by``."""
        layout = self._posterior.layout
        departures = self._posterior.active[..., layout.level[layout.kind_of_slot] != SHARED]
        return float(departures.any(axis=-1).mean()) if self.levels else None

    def differences(self, name: Hashable = None) -> pd.DataFrame:
        """How probable it is at each point that the levels' coefficients differ.

        Parameters
        ----------
        name : str, optional
            The curve, if the fit has several.

        Returns
        -------
        DataFrame
            Indexed by t: the posterior ``probability``, and the ``prior`` one.
        """
        self.data.code_of(next(iter(self.levels), None))
        view = self._curve(name), tuple((code, 1) for code in range(len(self.levels)))
        table = {
            "probability": self._estimates_of(view).support,
            "prior": self._posterior.prior_support(view),
        }
        return pd.DataFrame(table, self._axis(name).labels, copy=True)

    def differing_stretches(self, name: Hashable = None) -> pd.DataFrame:
        """The stretches on which the levels' coefficients more likely differ than not.

        Parameters
        ----------
        name : str, optional
            The curve, if the fit has several.

        Returns
        -------
        DataFrame
            A row for each: ``start``, ``end``, and the ``probability`` averaged over it.
        """
        axis, chance = self._axis(name), self.differences(name)["probability"].to_numpy()
        first, last, _ = runs(chance >= 0.5, axis.circular)
        return axis.ends(first, last).assign(
            probability=axis.averages(first, last, chance).clip(0, 1)
        )

    def departure(
        self,
        level: Hashable,
        reference: Hashable = None,
        name: Hashable = None,
        ci_prob: float = 0.95,
    ) -> pd.DataFrame:
        """One level's β(t) less the shared function, or less another level's.

        Parameters
        ----------
        level : label
            A level of ``by``.
        reference : label, optional
            The level to subtract. With two levels the data cannot tell which of them departs from
            the shared function, so give one.
        name : str, optional
            The curve, if the fit has several.
        ci_prob : float, default 0.95
            The probability of the equal-tailed intervals.

        Returns
        -------
        DataFrame
            With the index and the columns of ``coefficient``.
        """
        other = () if reference is None else ((self.data.code_of(reference), -1),)
        view = self._curve(name), ((self.data.code_of(level), 1), *other)
        return self._estimates_of(view).coefficient(ci_prob)

    # Predictions

    def predict(
        self,
        X: CurveInput,
        covariates: Tabular | None = None,
        by: ArrayLike | Hashable = None,
        *,
        ci_prob: float = 0.95,
        target: IntervalFor = "observation",
        scale: Scale = "response",
        trials: RowData = None,
        offset: RowData = None,
        groups: RowData = None,
        time: RowData = None,
        space: RowData = None,
    ) -> pd.DataFrame:
        """Predict the response of new curves, with a warning for those far from the training ones.

        Parameters
        ----------
        X : array, DataFrame, or dict of them
            The new curves, in any form that the fit takes.
        covariates : table, optional
            Those of the new rows, if the fit has any.
        by : array or label, optional
            The level of each new row, or one for all.
        ci_prob : float, default 0.95
            The probability of the equal-tailed intervals.
        target : {"observation", "mean"}, default "observation"
            Whether the interval is for a new response, or for its mean.
        scale : {"response", "link"}, default "response"
            "link" gives the linear predictor in place of a probability or a rate.
        trials, offset, groups, time, space : value, array or column name, optional
            In the forms that they took in the fit. Rows without `groups` belong to new groups.

        Returns
        -------
        DataFrame
            ``mean``, ``lower`` and ``upper``, on the new rows' index. ``attrs["outside"]`` lists
            the labels of the rows that ``outside`` flags, and ``attrs["n_interpolated"]`` counts
            the values of the new curves that were interpolated.
        """
        rows = {"trials": trials, "offset": offset, "groups": groups, "time": time, "space": space}
        new = self._new_cases(X, covariates=covariates, by=by, partial=False, **rows)
        return self._training.annotate(self._predict(new, ci_prob, target, scale), new)

    def forecast(
        self,
        X: CurveInput,
        covariates: Tabular | None = None,
        by: ArrayLike | Hashable = None,
        *,
        ci_prob: float = 0.95,
        target: IntervalFor = "observation",
        scale: Scale = "response",
        trials: RowData = None,
        offset: RowData = None,
        groups: RowData = None,
        time: RowData = None,
        space: RowData = None,
    ) -> pd.DataFrame:
        """Predict from curves that are known only in part, such as a season so far.

        The unknown points are drawn from what the training curves say of them given the known ones,
        so the interval is wider than that of ``predict``.

        Parameters
        ----------
        X : array, DataFrame, or dict of them
            The new curves. A point is unknown if it is missing, or has no column.
        covariates, by, ci_prob, target, scale, trials, offset, groups, time, space
            As in ``predict``.

        Returns
        -------
        DataFrame
            ``mean``, ``lower`` and ``upper``, on the new rows' index.
        """
        rows = {"trials": trials, "offset": offset, "groups": groups, "time": time, "space": space}
        new = self._new_cases(X, covariates=covariates, by=by, partial=True, **rows)
        return self._training.annotate(self._predict(new, ci_prob, target, scale), new)

    def predict_mean(
        self,
        X: CurveInput,
        covariates: Tabular | None = None,
        by: ArrayLike | Hashable = None,
        *,
        offset: RowData = None,
        groups: RowData = None,
        time: RowData = None,
        space: RowData = None,
    ) -> np.ndarray:
        """The ``mean`` of ``predict`` alone, which costs far less than the intervals.

        Parameters
        ----------
        X, covariates, by, offset, groups, time, space
            As in ``predict``.

        Returns
        -------
        ndarray of shape (rows,)
        """
        new = self._new_cases(
            X, covariates=covariates, by=by, offset=offset, groups=groups, time=time, space=space
        )
        return self._responses.mean(new, self._new_weights(new))

    def predict_draws(
        self,
        X: CurveInput,
        covariates: Tabular | None = None,
        by: ArrayLike | Hashable = None,
        *,
        partial: bool = False,
        random_seed: Seed = None,
        trials: RowData = None,
        offset: RowData = None,
        groups: RowData = None,
        time: RowData = None,
        space: RowData = None,
    ) -> pd.DataFrame:
        """Draw new responses from the posterior predictive distribution.

        Parameters
        ----------
        X, covariates, by, trials, offset, groups, time, space
            As in ``predict``.
        partial : bool, default False
            Whether the curves may be known only in part, as in ``forecast``.
        random_seed : int or Generator, optional
            Makes the draws repeatable.

        Returns
        -------
        DataFrame
            A row for each new curve, and a column for each draw.
        """
        rows = {"trials": trials, "offset": offset, "groups": groups, "time": time, "space": space}
        new = self._new_cases(X, covariates=covariates, by=by, partial=partial, **rows)
        drawn = draw_responses(self._responses, new, random_seed, self._new_weights(new))
        return self._training.annotate(drawn, new)

    def outside(self, X: CurveInput) -> pd.DataFrame:
        """How unlike the training curves each new curve is, in level, in shape or by a shift.

        A prediction for a curve that is outside is an extrapolation. Spectra from an instrument
        whose wavelengths are slightly off are outside.

        Parameters
        ----------
        X : array, DataFrame, or dict of them
            The new curves, as in ``predict``.

        Returns
        -------
        DataFrame
            ``distance``, as a multiple of the furthest that a training curve lies from the others,
            and ``outside``, whether that is above 1.5.
        """
        bare = Predictors(
            self.data.curves, None, self.data.covariates, None, self.data.codes, self.data.index
        )
        new = bare.like(X)
        distance = self._training.distance(new)
        return pd.DataFrame({"distance": distance, "outside": distance > LIMIT}, new.index)

    @cached_property
    def _training(self) -> TrainingCurves:
        return TrainingCurves(self.data)

    @cached_property
    def _linear(self) -> LinearPredictor:
        return LinearPredictor(self.data, self._posterior)

    def _linear_mean(self, cases: Predictors) -> np.ndarray:
        return self._linear.mean(cases, self._estimates_of)

    def _linear_draws(self, cases: Predictors, draws: np.ndarray) -> np.ndarray:
        return self._linear.draws(cases, draws)

    # Plots

    def plot_coefficient(
        self,
        name: Hashable = None,
        level: Hashable = None,
        ci_prob: float = 0.95,
        ax: GivenAxes = None,
    ) -> Panels:
        """Plot the windows, the mean of β(t) with its band, and the step estimate.

        Parameters
        ----------
        name, level : optional
            One curve, and one level of ``by``. By default each has a panel.
        ci_prob : float, default 0.95
            The probability of the equal-tailed intervals.
        ax : Axes or array of Axes, optional
            One for each panel. By default, those of a new figure.

        Returns
        -------
        Axes, or an array of them if there are several panels
        """
        from bayesift.analysis.functional.plots import plot_coefficient

        return plot_coefficient(self, name, level, ci_prob, ax)

    def plot_curves(
        self, name: Hashable = None, max_curves: int = 200, ax: GivenAxes = None
    ) -> Panels:
        """Plot the curves, coloured by their response, over the windows.

        Where the season was adjusted for, their anomalies are drawn.

        Parameters
        ----------
        name : str, optional
            One of several curves. By default each has a panel.
        max_curves : int, default 200
            The most rows to draw. They are spread evenly over the response.
        ax : Axes or array of Axes, optional
            One for each panel. By default, those of a new figure.

        Returns
        -------
        Axes, or an array of them if there are several panels
        """
        from bayesift.analysis.functional.plots import plot_curves

        return plot_curves(self, name, max_curves, ax)

    def plot_windows(
        self, name: Hashable = None, level: Hashable = None, ax: GivenAxes = None
    ) -> Panels:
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

        return plot_windows(self, name, level, ax)

    def plot_support(
        self, name: Hashable = None, level: Hashable = None, ax: GivenAxes = None
    ) -> Panels:
        """Plot the probability that β(t) is positive, negative or either.

        Parameters
        ----------
        name, level : optional
            One curve, and one level of ``by``. By default each has a panel.
        ax : Axes or array of Axes, optional
            One for each panel. By default, those of a new figure.

        Returns
        -------
        Axes, or an array of them if there are several panels
        """
        from bayesift.analysis.functional.plots import plot_support

        return plot_support(self, name, level, ax)

    def plot_density(
        self, name: Hashable = None, level: Hashable = None, ax: GivenAxes = None
    ) -> Panels:
        """Plot the whole posterior of β(t) at each t, as an image.

        Parameters
        ----------
        name, level : optional
            One curve, and one level of ``by``. By default each has a panel.
        ax : Axes or array of Axes, optional
            One for each panel. By default, those of a new figure.

        Returns
        -------
        Axes, or an array of them if there are several panels
        """
        from bayesift.analysis.functional.plots import plot_density

        return plot_density(self, name, level, ax)

    def plot_convergence(
        self, name: Hashable = None, level: Hashable = None, ax: GivenAxes = None
    ) -> np.ndarray:
        """Plot R-hat along t, and the chains of β(t) where it is worst.

        Parameters
        ----------
        name, level : optional
            One curve, and one level of ``by``. By default each has a pair of panels.
        ax : Axes or array of Axes, optional
            One for each panel. By default, those of a new figure.

        Returns
        -------
        array of Axes
        """
        from bayesift.analysis.functional.plots import plot_convergence

        return plot_convergence(self, name, level, ax)

    def _own_figures(self) -> dict[str, Callable[[], Panels]]:
        figures: dict[str, Callable[[], Panels]] = {
            "The windows, and the effect of each point of the curve.": self.plot_coefficient,
            "The data, coloured by the response.": self.plot_curves,
            "How probable each sign of the effect is at each point.": self.plot_support,
            "The whole posterior of the effect at each point.": self.plot_density,
            "The chains should agree with each other.": self.plot_convergence,
        }
        if any(len(self.windows(by=level)) for level in self.levels or [None]):
            caption = "The response against each window's mean, with nothing else held fixed."
            figures[caption] = self.plot_windows
        family = self._observations.family
        if self._has_rows and not (family.is_binary or family.has_risk_sets):
            figures["The response against its fitted value."] = self.plot_predicted
        return figures

    # Checks

    @property
    def _diagnostics(self) -> pd.DataFrame:
        return diagnose(self.data, self.settings, self._posterior)

    def diagnostics(self, pointwise: bool = False) -> pd.DataFrame:
        """How well the chains have converged, for β(t), the scalars and the fitted values.

        At most 500 points of a curve and 100 rows are looked at.

        Parameters
        ----------
        pointwise : bool, default False
            Whether to give a row for each ``quantity`` ``at`` each t, term or row, with ``mcse``.

        Returns
        -------
        DataFrame
            By default, the largest ``r_hat`` and the smallest ``ess`` of each quantity.
        """
        if pointwise:
            return self._diagnostics.copy()
        return self._diagnostics.groupby("quantity", sort=False).agg({"r_hat": "max", "ess": "min"})

    def _own_warnings(self) -> list[str]:
        return convergence_warnings(self._diagnostics, self.settings)

    @property
    def converged(self) -> bool:
        """Whether every R-hat is at most 1.05, and every ESS at least 100."""
        return not self._own_warnings()

    @property
    def notes(self) -> list[str]:
        """Sentences to read after the results, such as how many values were interpolated."""
        several = len(self.data.curves) > 1
        notes = [f"{n}: " * several + note for n, c in self.data.curves.items() for note in c.notes]
        notes += remarks.threshold_notes(self.data, self.relevance)
        notes += remarks.prior_notes(self.data, self._posterior)
        return [
            *row_sentences(self.data.rows, self.n_dropped, self.n_obs),
            *self.data.rows.notes,
            *notes,
        ]

    def _options_to_refit(self) -> SamplerOptions:
        if self.options is None:
            raise DataError(
                "These draws come from a larger model, which the fit cannot sample again. Change "
                "that model and run pm.sample, or fit the part alone with bayesift.functional."
            )
        return self.options

    def _held_out(self, train: np.ndarray, test: np.ndarray) -> tuple[Self, Predictors]:
        kept, left, settings = split(self.data, self.settings, train, test)
        y, family = self.y.iloc[train], self._observations.family
        choose_family(family, y.to_numpy(), kept.rows, str(y.name))
        automatic = [trial["curve"] for trial in trials_of(self.data) if trial["chosen"]]
        kept = choose_corrections(kept, y.to_numpy(), family, automatic)
        alike = {n: c.corrected(kept.curves[n].corrections) for n, c in left.curves.items()}
        left = replace(left, curves=alike)
        options = self._options_to_refit()
        kept = _prepared(kept, y.to_numpy(), settings, variance_asked(kept.rows), options)
        return self._sample(kept, y, settings, options), left

    def sensitivity(self, priors: Priors | None = None, level: float = SURE) -> WindowSensitivity:
        """Refit under other priors, and see whether the windows hold.

        Parameters
        ----------
        priors : list of ``priors.Adaptive``, or a dict of them by name, optional
            By default the fit's own with intervals a third as wide, three times as wide, fewer and
            more; and without the regions, or the fixed number of intervals, if it has those.
        level : float, default 0.95
            As in ``windows``.

        Returns
        -------
        WindowSensitivity
            With ``table``, ``windows`` and ``unsettled``.
        """
        options, least = self._options_to_refit(), check_share("level", level)
        others = alternatives(self.settings, priors)
        refit = partial(self._sample, self.data, self.y, options=options)
        steps = len(others) * options.chains * (options.tune + options.draws)
        with progress("Refitting", steps, options.shows_progress) as advance:
            refits = run_jobs(refit, others.values(), options.workers, advance)
        fits = {OWN: self, **dict(zip(others, refits, strict=True))}
        return compare_windows(
            fits, least, [name for name, fit in fits.items() if not fit.converged]
        )

    def _printed(self) -> PrintedSummary:
        return printed_summary(self)

    # What Fit asks of a method

    @cached_property
    def _observations(self) -> Observations:
        family, (chains, draws) = self.settings.family, self._posterior.active.shape[:2]
        noise = noise_of(self.data.rows, family, self.n_obs)
        options = replace(self.options or SamplerOptions(random_seed=0), chains=chains, draws=draws)
        name, y, offsets = str(self.y.name), self.y.to_numpy(), self._posterior.draws.get("offset")
        weights = self.data.rows.precisions
        return Observations(name, y, weights, self.data, family, noise, options, offsets)

    @property
    def _why_no_rows(self) -> str | None:
        if "offset" in self._posterior.draws and not self._posterior.draws["offset"].size:
            return "the offset's draws: call bayesift.from_idata inside the model, or with model="
        return None

    def _new_cases(self, new: CurveInput, **rows: RowData) -> Predictors:
        covariates, by = rows.pop("covariates", None), rows.pop("by", None)
        partial = bool(rows.pop("partial", False))
        return self._imputed(new_curves(self.data, new, covariates, by, partial, **rows))

    def _imputed(self, cases: Predictors) -> Predictors:
        return imputed_covariates(self.data, cases, self._observations.rng(7))

    def _regressors(self) -> Regressors:
        return remarks.regressors(self.data, self._responses.linear)

    def _variance_columns(self, cases: Predictors) -> np.ndarray:
        return variance_columns(cases)

    def _parameters(self) -> Mapping[str, np.ndarray]:
        return self._posterior.draws

    def _draw_groups(self) -> dict[str, xr.Dataset]:
        return draw_groups(
            self.data, self.settings.selected, self._posterior, self._parameter_names()
        )

    def _declare(self) -> pm.Model:
        if "offset" in self._posterior.draws:
            raise DataError("These draws come from a larger model. Use that model itself.")
        import pymc as pm

        from bayesift.models.functional.declaration import declare

        with pm.Model(model=None) as model:
            declare(self.data, self.y, self.settings, self._posterior.layout)
        return model

    def _to_record(self) -> Record:
        """The fit as plain data."""
        return pack(self.data, self.y, self.settings, self._posterior, self.options)

    @classmethod
    def _from_record(cls, record: Record) -> Self:
        """The fit that ``_to_record`` described."""
        return cls(*unpack(record))


def fit_functional(
    X: CurveInput,
    y: Column,
    grid: Tabular | None = None,
    *,
    options: SamplerOptions | None = None,
    variance: Variance = "constant",
    **choices: Any,
) -> FunctionalFit:
    """Do the work of ``bayesift.functional``, whose other arguments are the `choices`."""
    data, response, settings = read_arguments(X, y, grid, **choices)
    options = options or SamplerOptions()
    options.check_size()
    if not isinstance(options.random_seed, Integral):
        # A number can be saved, and gives every refit the same start.
        seed = int(np.random.default_rng(options.random_seed).integers(2**63))
        options = replace(options, random_seed=seed)
    data = _prepared(data, response.to_numpy(), settings, variance, options)
    fit = FunctionalFit._sample(data, response, settings, options)
    if not fit.converged:
        warnings.warn(fit._own_warnings()[0], ConvergenceWarning, stacklevel=3)
    return fit


def _prepared(
    data: Predictors, y: np.ndarray, settings: Settings, variance: Variance, options: SamplerOptions
) -> Predictors:
    """The predictors with a posterior draw of any missing cells, and then any learnt variances."""
    if not data.rows.to_impute:
        return learn_variance(data, y, settings, variance)
    draw = partial(with_drawn_table, y=y, settings=settings, options=options)
    return learn_between_draws(
        draw(learn_variance(data, y, settings, "constant")),
        draw,
        lambda drawn, tentative: learn_variance(drawn, y, settings, variance, tentative),
        lambda drawn: drawn.rows,
    )
