"""What a fit of either method does: print, save, predict, check itself and plot."""

from __future__ import annotations

import os
import weakref
from collections.abc import Callable, Mapping
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, Generic, Self, TypeVar, cast, get_args

import numpy as np
import pandas as pd
from scipy.special import ndtri

from bayesift.analysis import imputation, residuals
from bayesift.analysis.checks.diagnosis import diagnose
from bayesift.analysis.checks.working import Regressors
from bayesift.analysis.cross_validation import CrossValidation, Refit, cross_validate
from bayesift.analysis.display.printed import Displayed, PrintedSummary, number
from bayesift.analysis.ordinal import ClassResponses, class_table
from bayesift.analysis.original_scale import OriginalScale, inverse_steps
from bayesift.analysis.prediction import (
    IntervalFor,
    RowData,
    Scale,
    group_table,
    means_and_intervals,
)
from bayesift.analysis.responses import (
    Cases,
    DependentResponses,
    IndependentResponses,
    Observations,
    Responses,
)
from bayesift.analysis.survival.curves import (
    group_curve,
    risk_groups,
    survival_responses,
    survival_table,
)
from bayesift.analysis.survival.responses import RiskSetResponses
from bayesift.data.arguments import Tabular, check_choice, check_count
from bayesift.data.errors import DataError
from bayesift.data.record import Record
from bayesift.data.source import as_series
from bayesift.inference.blas import one_blas_thread
from bayesift.inference.chains import Seed
from bayesift.inference.t_mixture import tails
from bayesift.models.variance.model import VarianceModel

if TYPE_CHECKING:
    import pymc as pm
    import xarray as xr
    from matplotlib.axes import Axes
    from numpy.typing import ArrayLike

    from bayesift.analysis.plots.drawing import GivenAxes, Panels


_MOST_CURVES = 8
#: The form in which a method holds the predictors of some rows.
CasesT = TypeVar("CasesT", bound=Cases)


class Fit(Displayed, Generic[CasesT]):
    """The base of :class:`~bayesift.SelectionFit` and :class:`~bayesift.FunctionalFit`.

    A subclass supplies the data and the draws of the linear predictor η, through the methods of the
    last section. Predictions, checks, ArviZ data and files are made from those here.
    """

    # The model

    @property
    def family(self) -> str:
        """The name of the response's family."""
        return self._observations.family.name

    @property
    def classes(self) -> tuple[str, ...] | None:
        """A response's two classes, the event second, or its ordered ones. Otherwise None."""
        family, rows = self._observations.family, self._observations.cases.rows
        return rows.classes if family.is_binary or family.is_ordinal else None

    @property
    def _variance(self) -> VarianceModel | None:
        return self._observations.variance

    @property
    def variance(self) -> tuple[str, ...]:
        """What the noise's variance was found to depend on. Empty if it is the same in all rows."""
        return tuple(feature.name for feature in self._variance.features) if self._variance else ()

    @cached_property
    def model(self) -> pm.Model:
        """The PyMC model, whose posterior this is."""
        self._with_rows("A PyMC model")
        return self._declare()

    @cached_property
    def _responses(self) -> Responses:
        # A cycle of references would keep a large fit in memory until the collector next ran.
        kind, me = type(self), weakref.proxy(self)
        return _responses_type(self._observations)(
            self._observations,
            partial(kind._linear_mean, me),
            partial(kind._linear_draws, me),
            partial(kind._parameters, me),
        )

    def _with_rows(self, what: str) -> Responses:
        """The fit's responses, or an error that says why ``what`` cannot be had without rows."""
        if not self._has_rows:
            raise DataError(f"{what} needs {self._why_no_rows}.")
        return self._responses

    def _parameter_names(self) -> list[str]:
        """The parameters of the family and the noise, other than σ, as ``idata`` names them."""
        seen = self._observations
        return [*seen.noise.reported, *seen.family.parameter_names]

    def _model_sentences(self) -> list[str]:
        """The family with its event, then the dependence between rows, in sentences to print."""
        seen = self._observations
        family = seen.family
        sentence = family.describe(seen.name, seen.y, seen.cases.rows)
        offset = f" There is an offset, on the {family.link} scale."
        if family.has_scale:
            offset = " There is an offset."
        sentence += "." + offset * (seen.cases.rows.offset is not None)
        if inverse_steps(self._responses):
            sentence += f" Predictions are of {seen.name}, unless scale='original'."
        return [sentence, *seen.noise.describe(self._estimate_in_words)]

    def _variance_sentences(self) -> list[str]:
        """What the noise depends on, if that was learnt. This opens the printed summary."""
        if self._variance is None:
            return []
        root = self._observations.root_weights
        return [
            f"The noise is unequal: it {self._variance.described()}. Its standard deviation varies "
            f"{root.max() / root.min():,.1f}-fold, and the rows are weighted to match."
        ]

    def _estimate_in_words(self, name: str) -> str:
        values = np.quantile(self._parameters()[name], [0.5, 0.025, 0.975])
        middle, low, high = map(number if name == "range" else "{:.2f}".format, values)
        return f"{name} = {middle} (95% interval {low} to {high})."

    # Predictions

    def _predict(
        self,
        cases: CasesT,
        ci_prob: float,
        target: IntervalFor,
        scale: Scale,
        weights: np.ndarray | None = None,
    ) -> pd.DataFrame:
        """Every ``predict`` ends here, once its method has read the new rows into ``cases``."""
        check_choice("target", target, ["observation", "mean"])
        check_choice("scale", scale, get_args(Scale))
        if scale == "original":
            return self._predict_original(cases, ci_prob, target, weights)
        levels, with_noise = tails(ci_prob), (target, scale) == ("observation", "response")
        weights = self._new_weights(cases, weights)
        values = self._exact_intervals(cases, weights, levels, with_noise)
        if values is None:
            values = means_and_intervals(self._responses, cases, weights, levels, target, scale)
        return pd.DataFrame(values, cases.index, ["mean", "lower", "upper"])

    def _predict_original(
        self, cases: CasesT, ci_prob: float, target: IntervalFor, weights: np.ndarray | None
    ) -> pd.DataFrame:
        original = OriginalScale(self._with_rows("scale='original'"))
        table = usual = self._predict(cases, 0.95, "observation", "response", weights)
        if (ci_prob, target) != (0.95, "observation"):
            table = self._predict(cases, ci_prob, target, "response", weights)
        sd = (usual["upper"] - usual["lower"]).to_numpy()[:, None] / (2 * ndtri(0.975))
        values = original.mean(table.to_numpy(), sd)
        if target == "observation":
            values[:, 1:] = original.undone(table.to_numpy()[:, 1:])
        values[:, 1:].sort(axis=1)
        return pd.DataFrame(values, table.index, table.columns)

    def predict_proba(self, new: Tabular, **rows: RowData) -> pd.DataFrame:
        """The probability of each class of an ordinal or a two-valued response, for new rows.

        Parameters
        ----------
        new : table, array or curves
            As in ``predict``.
        **rows
            Any ``offset``, ``groups``, ``covariates`` and ``by``, as in ``predict``.

        Returns
        -------
        DataFrame
            A column for each class, in order, on the index of ``new``. Each row sums to 1.
        """
        return class_table(self._responses, self._new_cases(new, **rows))

    def predict_survival(
        self, new: Tabular, times: ArrayLike | None = None, ci_prob: float = 0.95, **rows: RowData
    ) -> pd.DataFrame:
        """Survival curves for new rows, with bands.

        Parameters
        ----------
        new : table, array or curves
            As in ``predict``. A row's predictors are taken to stay as they are.
        times : list of numbers, optional
            By default up to 100 of the times of the fit's events.
        ci_prob : float, default 0.95
            The probability of the equal-tailed interval at each time.
        **rows
            Any ``strata``, ``offset``, ``groups``, ``covariates`` and ``by``, as in ``predict``.

        Returns
        -------
        DataFrame
            ``mean``, ``lower`` and ``upper`` of the probability of no event up to and at each time,
            indexed by row and time. After the longest follow-up the curve stays level, and
            ``lower`` is 0.
        """
        responses = survival_responses(self._with_rows("predict_survival"), "predict_survival")
        return survival_table(responses, self._new_cases(new, **rows), times, tails(ci_prob))

    def _new_weights(self, cases: CasesT, given: np.ndarray | None = None) -> np.ndarray | None:
        """The precisions of new rows: any that the caller gave, times any that were learnt."""
        if self._variance is None:
            return given
        learnt = self._variance.precisions(self._variance_columns(cases))
        return learnt if given is None else learnt * given

    @cached_property
    def _fitted(self) -> np.ndarray:
        seen = self._observations
        return self._with_rows("fitted").mean(self._imputed(cast(CasesT, seen.cases)), seen.weights)

    @property
    def fitted(self) -> pd.Series:
        """The ``mean`` that ``predict`` gives each row of the data, its group's effect included."""
        return pd.Series(self._fitted.copy(), self._observations.cases.index, name="fitted")

    @property
    def residuals(self) -> pd.Series:
        """The response, or its share of the trials, less ``fitted``.

        For survival times and matched sets, each row's events less the number expected.
        """
        values = self._responses.residuals(self._fitted)
        return pd.Series(values, self._observations.cases.index, name="residual")

    def group_effects(self, ci_prob: float = 0.95) -> pd.DataFrame:
        """The posterior of what each group adds to the linear predictor.

        Parameters
        ----------
        ci_prob : float, default 0.95
            The probability of the equal-tailed intervals.

        Returns
        -------
        DataFrame
            ``mean``, ``sd``, ``lower``, ``upper``, and the group's number of ``rows``. The index is
            the group's label, after the grouping's name if there are several.
        """
        if not self._observations.noise.groups:
            raise DataError(
                "The fit has no groups. Fit with (1 | site) in the formula, or groups=."
            )
        return group_table(self._with_rows("group_effects"), tails(ci_prob))

    # Missing predictors

    def missing_values(self) -> pd.DataFrame:
        """What was missing, and how the imputed values compare with the observed.

        Returns
        -------
        DataFrame
            A row for each incomplete variable, the least complete first: the number ``missing``
            and its ``share`` of the rows; a number's ``observed_mean`` and ``imputed_mean``; and
            the ``r_hat`` of its imputed values, if a probable term reads it.
        """
        return imputation.missing_table(imputation.gaps_of(self._observations.cases.rows))

    def imputed(self, name: str) -> pd.DataFrame:
        """Posterior draws of one variable's missing values.

        Parameters
        ----------
        name : str
            A column of the data.

        Returns
        -------
        DataFrame
            A row for each row that lacks it, and a column for each of some completed tables. The
            tables are the same for every variable.
        """
        cases = self._observations.cases
        return imputation.imputed_values(imputation.gaps_of(cases.rows), name, cases.index)

    def plot_imputed(self, max_variables: int = 12, ax: GivenAxes = None) -> Panels:
        """Plot each incomplete variable's imputed values against its observed ones.

        They may rightly differ, if the rows that lack the variable differ in other ways.

        Parameters
        ----------
        max_variables : int, default 12
            How many of the least complete to show.
        ax : Axes or array of Axes, optional
            One for each panel. By default, those of a new figure.

        Returns
        -------
        Axes, or an array of them if there are several panels
        """
        from bayesift.analysis.plots.imputed import draw_imputed

        names = self.missing_values().index[: check_count("max_variables", max_variables)]
        return draw_imputed(imputation.gaps_of(self._observations.cases.rows), list(names), ax)

    # Checks

    @cached_property
    def _misfit_warnings(self) -> list[str]:
        if not self._has_rows:
            return []
        with one_blas_thread():
            return list(diagnose(self._responses, self._regressors()))

    @property
    def warnings(self) -> list[str]:
        """Reasons not to take the fit at face value, with which its printed summary opens."""
        given = cast(list[str], self._observations.cases.rows.recipe.get("warnings", []))
        return [*self._own_warnings(), *given, *self._misfit_warnings]

    def outliers(self) -> pd.DataFrame:
        """How probable it is that each row is an outlier.

        An outlier's error is more than k times σ in size, where k is such that a Gaussian sample of
        this size has none with probability 0.95. A count's error is the normal quantile of its tail
        probability. The error of a row in a group or a series is what the other rows leave
        unexplained.

        Returns
        -------
        DataFrame
            On the data's index: ``probability``; ``residual``, the mean error over σ; and for a
            ``student`` response ``weight``, the row's mean weight.
        """
        return residuals.outlier_table(self._with_rows("outliers"))

    def cross_validate(
        self, folds: int | ArrayLike = 10, random_seed: Seed = None
    ) -> CrossValidation:
        """Repeat the whole analysis without each fold in turn, and predict that fold.

        Parameters
        ----------
        folds : int or array of shape (n,), default 10
            How many folds, or a label for each row. By default a fold holds whole groups, a block
            of time or of space, or a cluster of relatives, if the fit has them.
        random_seed : int or Generator, optional
            Makes the assignment of rows to folds repeatable.

        Returns
        -------
        CrossValidation
            With ``table``, ``predictions``, ``rmse``, ``log_score`` and ``coverage``. Survival
            times and matched sets have ``concordance`` in place of ``rmse`` and ``coverage``.
        """
        self._with_rows("cross_validate")
        return cross_validate(self._observations, self._refit_without, folds, random_seed)

    def _refit_without(self, train: np.ndarray, test: np.ndarray) -> Refit:
        seen, (part, cases) = self._observations, self._held_out(train, test)
        given, cases = seen.given_weights, part._imputed(cases)
        weights = part._new_weights(cases, None if given is None else given[test])
        scores = part._exact_scores(cases, seen.y[test], weights, tails(0.95))
        linear = {"average": part._linear_mean(cases)} | part._other_estimators(cases)
        # ``part._responses`` refers to ``part`` weakly, and would not keep it alive.
        responses = _responses_type(seen)(
            part._observations, part._linear_mean, part._linear_draws, part._parameters
        )
        return Refit(responses, cases, weights, linear, scores, part.converged)

    # ArviZ

    def _pointwise(self, draws: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """The log-likelihood of some rows at some draws, (draws, rows)."""
        return self._responses.own(rows, draws).log_likelihood(self._observations.y[rows]).T

    def _effects(self, draws: np.ndarray, levels: np.ndarray) -> np.ndarray:
        return self._responses.effect_draws(draws, levels)

    @cached_property
    def idata(self) -> Any:
        """ArviZ data: the posterior, the response and its pointwise log-likelihood.

        It is a ``DataTree``, or under ArviZ 0 an ``InferenceData``. Variables too large to hold
        are worked out for the entries that are read. Where Gaussian rows are not independent, the
        log-likelihood is that of each row given the others. Where predictors are imputed there is
        none, since a row's would depend on its own imputed values: use :meth:`cross_validate`.
        """
        from bayesift.analysis.idata import with_rows
        from bayesift.custom_steps.base.compat import make_idata

        groups = self._draw_groups()
        if self._has_rows:
            groups = with_rows(groups, self._observations, self._pointwise, self._effects)
        return make_idata(groups)

    def sample_posterior_predictive(self, random_seed: Seed = None) -> Any:
        """Add replicates of the response to :attr:`idata`, for ArviZ's predictive checks.

        Parameters
        ----------
        random_seed : int or Generator, optional
            Makes the draws repeatable.

        Returns
        -------
        DataTree, or InferenceData under ArviZ 0
            :attr:`idata`, which now has the group ``posterior_predictive``.
        """
        from bayesift.analysis.idata import replicates
        from bayesift.custom_steps.base.compat import groups_of, make_idata

        group = replicates(self._with_rows("A replicate"), np.random.default_rng(random_seed))
        vars(self)["idata"] = make_idata(groups_of(self.idata) | {"posterior_predictive": group})
        return self.idata

    # Plots

    def plot_residuals(self, ax: GivenAxes = None) -> np.ndarray:
        """Plot the residuals against the fitted values, and against normal quantiles.

        They are quantile residuals unless the response is Gaussian, with independent rows.

        Parameters
        ----------
        ax : array of two Axes, optional
            Where to draw. By default, in a new figure.

        Returns
        -------
        array of two Axes
        """
        from bayesift.analysis.plots.drawing import draw_residuals

        seen, fitted = self._observations, self.fitted
        if not seen.family.is_gaussian or seen.noise.dependent:
            shown, label = residuals.quantile_residuals(self._responses), "Quantile residual"
        else:
            shown = self.residuals * seen.root_weights
            label = "Residual" if seen.weights is None else "Weighted residual"
        axes = draw_residuals(fitted, shown, label, ax)
        axes[0].set_xscale("log" if seen.family.has_risk_sets else "linear")
        return axes

    def plot_predicted(self, ax: Axes | None = None) -> Axes:
        """Plot the response against ``fitted``. For rows left out, see ``cross_validate``.

        Parameters
        ----------
        ax : Axes, optional
            Where to draw. By default, in a new figure.

        Returns
        -------
        Axes
        """
        from bayesift.analysis.plots.response import draw_predicted

        if self._observations.family.has_risk_sets:
            raise DataError("This fit predicts only ratios. Use plot_survival or plot_residuals.")
        return draw_predicted(
            self.fitted, self._observations.per_trial, self._observations.name, "Fitted", ax
        )

    def plot_calibration(self, ax: Axes | None = None) -> Axes:
        """For a binary or binomial response, plot how often events happen against ``fitted``.

        Parameters
        ----------
        ax : Axes, optional
            Where to draw. By default, in a new figure.

        Returns
        -------
        Axes
        """
        from bayesift.analysis.plots.response import draw_calibration

        seen = self._observations
        if not seen.family.mean_is_probability:
            raise DataError("A calibration plot is for a binary response. Use plot_predicted.")
        return draw_calibration(self._fitted, seen.y, seen.cases.rows.trials, ax)

    def plot_rootogram(self, ax: Axes | None = None) -> Axes:
        """Plot how often each count was seen and how often the fit expects it, on a root scale.

        Parameters
        ----------
        ax : Axes, optional
            Where to draw. By default, in a new figure.

        Returns
        -------
        Axes
        """
        from bayesift.analysis.plots.response import draw_rootogram

        seen = self._observations
        if not seen.family.is_discrete:
            raise DataError("A rootogram is for counts. Use plot_residuals.")
        replicates = self._responses.replicate(self._responses.spread_out(200), seen.rng(3))
        return draw_rootogram(seen.y, replicates, seen.name, ax)

    def plot_survival(self, by: ArrayLike | None = None, ax: Axes | None = None) -> Axes:
        """Plot the Kaplan-Meier curves of groups of rows, over the bands that the fit expects.

        Parameters
        ----------
        by : array of shape (n,), or the name of a selection's variable, optional
            A label for each row. By default the rows are cut into thirds by their fitted hazards.
        ax : Axes, optional
            Where to draw. By default, in a new figure.

        Returns
        -------
        Axes
        """
        from bayesift.analysis.plots.outcomes import draw_survival

        responses = survival_responses(self._with_rows("plot_survival"), "plot_survival")
        labels = risk_groups(self._fitted) if by is None else self._labels(by)
        curves = {
            name: group_curve(responses, np.asarray(labels == name))
            for name in labels.remove_unused_categories().categories
        }
        return draw_survival(curves, self._observations.name, ax)

    def _labels(self, by: ArrayLike) -> pd.Categorical:
        """One of a few labels for each row. A Series may also label rows that were dropped."""
        index, name = self._observations.cases.index, getattr(by, "name", None)
        if isinstance(by, str):
            name, by = by, self._variable(by)
        elif isinstance(by, pd.Series) and not by.index.equals(index) and by.index.is_unique:
            by = by.reindex(index)
        labels = pd.Categorical(as_series(by, "by"))
        if len(labels) != len(index) or labels.isna().any() or len(labels.unique()) > _MOST_CURVES:
            raise DataError(
                f"by must give each of the {len(index):,} rows one of at most {_MOST_CURVES} "
                "labels. Cut a number into groups first, as with pd.qcut."
            )
        return labels.rename_categories(lambda label: f"{name} = {label}" if name else label)

    def plot_classes(self, ax: Axes | None = None) -> Axes:
        """Plot each ordered class's probability along the linear predictor, and its observed share.

        Parameters
        ----------
        ax : Axes, optional
            Where to draw. By default, in a new figure.

        Returns
        -------
        Axes
        """
        from bayesift.analysis.plots.outcomes import draw_classes

        if not self._observations.family.is_ordinal:
            raise DataError("plot_classes is for an ordinal response. Use plot_residuals.")
        return draw_classes(self._with_rows("plot_classes"), ax)

    def plot_groups(
        self, ci_prob: float = 0.95, max_groups: int = 50, ax: Axes | None = None
    ) -> Axes:
        """Plot the groups' effects in order, with their intervals.

        Parameters
        ----------
        ci_prob : float, default 0.95
            The probability of the equal-tailed intervals.
        max_groups : int, default 50
            Of more groups than this, the most extreme are shown.
        ax : Axes, optional
            Where to draw. By default, in a new figure.

        Returns
        -------
        Axes
        """
        from bayesift.analysis.plots.response import draw_effects

        return draw_effects(self.group_effects(ci_prob), ci_prob, max_groups, ax)

    def _figures(self) -> dict[str, Callable[[], Panels]]:
        """Every plot of the report, by caption."""
        figures, family = dict(self._own_figures()), self._observations.family
        if self._observations.cases.rows.incomplete:
            figures["The imputed values should be plausible ones."] = self.plot_imputed
        if self._observations.noise.groups:
            figures["What each group adds."] = self.plot_groups
        if family.mean_is_probability:
            figures["Events should happen as often as the fit says."] = self.plot_calibration
        if family.is_ordinal:
            figures["Each class should be about as common as expected."] = self.plot_classes
        if "event" in family.columns:
            figures["Each group's survival should stay near its band."] = self.plot_survival
        if family.is_count:
            figures["Each count should be about as common as expected."] = self.plot_rootogram
        if self._has_rows:
            figures["Residuals should show no pattern, and follow the line."] = self.plot_residuals
        return figures

    # Files

    def _saved_groups(self) -> dict[str, xr.Dataset]:
        """The groups that ArviZ finds in a saved file. ``load`` needs none of them."""
        from bayesift.analysis.idata import observed_group

        observed = {"observed_data": observed_group(self._observations)} if self._has_rows else {}
        return self._draw_groups() | observed

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one NetCDF file, data included, that :func:`bayesift.load` and ArviZ can open.

        Parameters
        ----------
        path : str or path
            Where to write, such as ``"fit.nc"``.
        """
        from bayesift.analysis.storage import netcdf

        if self._observations.cases.rows.noise is not None:
            raise DataError(
                "A saved fit holds only data, and this one was given a noise object as noise=. "
                "Keep it with pickle, or save fit.idata."
            )
        netcdf.check_destination(path)
        record = self._to_record()
        record.groups = self._saved_groups()
        netcdf.write(path, record)

    def __reduce__(self) -> tuple[Callable[[Record], Self], tuple[Record]]:
        # Locks and PyMC models do not pickle, and joblib and scikit-learn need the fit to.
        return type(self)._from_record, (self._to_record(),)

    # What each method supplies

    @property
    def _observations(self) -> Observations:
        """The data, the family, the noise, and the numbers of chains and draws."""
        raise NotImplementedError

    def _new_cases(self, new: Tabular, **rows: RowData) -> CasesT:
        """New rows, coded like the fit's own."""
        raise NotImplementedError

    def _imputed(self, cases: CasesT) -> CasesT:
        """Rows to be predicted, with any missing cells drawn from their other predictors."""
        raise NotImplementedError

    def _variable(self, name: str) -> np.ndarray:
        """A named variable's value in each of the fit's rows."""
        raise DataError(f"This fit does not look up {name!r} by name. Pass its values.")

    def _linear_mean(self, cases: CasesT) -> np.ndarray:
        """The posterior mean of intercept + Xβ for some rows: no offset, and no group effects."""
        raise NotImplementedError

    def _linear_draws(self, cases: CasesT, draws: np.ndarray) -> np.ndarray:
        """The same at some draws, which are counted chain after chain: (rows, draws)."""
        raise NotImplementedError

    def _parameters(self) -> Mapping[str, np.ndarray]:
        """Draws of the family's and the noise's parameters by name, each (chain, draw).

        The groups' ``effects``, if drawn, have a third axis. Other names are ignored.
        """
        raise NotImplementedError

    def _variance_columns(self, cases: CasesT) -> np.ndarray:
        """The columns from which a learnt variance is computed."""
        raise NotImplementedError

    def _regressors(self) -> Regressors:
        """The predictors, as the checks of the residuals take them."""
        raise NotImplementedError

    def _held_out(self, train: np.ndarray, test: np.ndarray) -> tuple[Self, CasesT]:
        """The same analysis of the rows at ``train``, and those at ``test`` as its new rows."""
        raise NotImplementedError

    def _other_estimators(self, cases: CasesT) -> dict[str, np.ndarray]:
        """Like ``_linear_mean``, for each estimator but the average."""
        return {}

    def _exact_intervals(
        self, cases: CasesT, weights: np.ndarray | None, levels: np.ndarray, with_noise: bool
    ) -> np.ndarray | None:
        """New rows' means and quantiles, (rows, 3), or None if they have no closed form."""
        return None

    def _exact_scores(
        self, cases: CasesT, y: np.ndarray, weights: np.ndarray | None, levels: np.ndarray
    ) -> np.ndarray | None:
        """Each new row's log score, and whether its interval holds ``y``: (rows, 2).

        None if they have no closed form, and must come from draws.
        """
        return None

    def _draw_groups(self) -> dict[str, xr.Dataset]:
        """``posterior`` and any ``sample_stats``."""
        raise NotImplementedError

    def _declare(self) -> pm.Model:
        """The PyMC model of this fit."""
        raise NotImplementedError

    def _own_warnings(self) -> list[str]:
        """Warnings that belong to the method, such as that its chains disagree."""
        return []

    def _own_figures(self) -> dict[str, Callable[[], Panels]]:
        """The method's plots for the report, by caption."""
        return {}

    def _printed_in_full(self) -> PrintedSummary:
        """The printed summary for the report, which has room for longer tables."""
        return self._printed()

    def _to_record(self) -> Record:
        """The fit as plain data."""
        raise NotImplementedError

    @classmethod
    def _from_record(cls, record: Record) -> Self:
        """The fit that ``_to_record`` described."""
        raise NotImplementedError

    @property
    def converged(self) -> bool:
        """Whether the chains, if there are any, agree and are long enough."""
        raise NotImplementedError

    @property
    def _why_no_rows(self) -> str | None:
        """None, or what a fit without residuals lacks, worded to follow "outliers needs"."""
        return None

    @property
    def _has_rows(self) -> bool:
        """False for a fit that has no residuals, such as one of summary statistics."""
        return self._why_no_rows is None


def _responses_type(seen: Observations) -> type[Responses]:
    if seen.noise.dependent:
        return DependentResponses
    if seen.family.has_risk_sets:
        return RiskSetResponses
    return ClassResponses if seen.family.is_ordinal else IndependentResponses
