"""The answer to a variable selection."""

from __future__ import annotations

import gc
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, Literal, Self, cast

import numpy as np
import pandas as pd

from bayesift.analysis.checks.working import Regressors
from bayesift.analysis.display.printed import PrintedSummary
from bayesift.analysis.fit import Fit
from bayesift.analysis.prediction import IntervalFor, RowData, Scale, draw_responses
from bayesift.analysis.responses import Observations, offset_of
from bayesift.analysis.selection import record as records
from bayesift.analysis.selection import remarks
from bayesift.analysis.selection.effects import By, effect_table, shape_table, variable_named
from bayesift.analysis.selection.exposure import (
    Confounder,
    confounding_notes,
    exposures_of,
)
from bayesift.analysis.selection.linear import DrawnCoefficients, Points
from bayesift.analysis.selection.models import (
    median_model,
    predictive_model,
    term_names,
    top_models,
)
from bayesift.analysis.selection.prediction import (
    imputed_points,
    new_points,
    new_weights,
    points_of,
    split,
)
from bayesift.analysis.selection.preparation import (
    on_drawn_table,
    prepared_problem,
    with_learnt_variance,
)
from bayesift.analysis.selection.printed import printed_summary
from bayesift.analysis.selection.printed_effects import effects_to_show
from bayesift.analysis.selection.sensitivity import Sensitivity, sensitivity
from bayesift.analysis.selection.sets import NamedSet, credible_sets, named_sets, sets_table
from bayesift.analysis.selection.summary import joint_inclusion, substitutes, summary_table
from bayesift.custom_steps.selection.table import Shape
from bayesift.data.arguments import Tabular, check_choice, check_count
from bayesift.data.errors import DataError
from bayesift.data.record import Record
from bayesift.data.source import suggestion
from bayesift.data.tables.table import Table
from bayesift.inference.chains import SamplerOptions, Seed
from bayesift.inference.selection import bayes_factors
from bayesift.inference.selection.convergence import convergence_warning, warn_unless_converged
from bayesift.inference.selection.dispatch import inclusion_alike, solve, solve_alike
from bayesift.inference.selection.mixtures import RowVariances
from bayesift.inference.selection.posterior import Posterior
from bayesift.models.selection.listed import Terms
from bayesift.models.selection.model_priors import ModelPrior, default_model_prior
from bayesift.models.selection.priors import NO_SIGNAL, EBGlobal, Prior, Zellner
from bayesift.models.selection.problem import Problem, make_problem, pad
from bayesift.models.selection.variance import learn_variance
from bayesift.models.variance.choice import default_variance, variance_asked
from bayesift.models.variance.terms import with_omitted_levels

if TYPE_CHECKING:
    import pymc as pm
    import xarray as xr
    from matplotlib.axes import Axes
    from numpy.typing import ArrayLike

    from bayesift.analysis.plots.drawing import GivenAxes, Panels

# Draws times columns, or rows times columns, of a fit whose arrays are worth freeing at once.
_LARGE = 2**20
_MOST_JOINT = 30

Estimator = Literal["average", "best", "median", "predictive"]


class SelectionFit(Fit[Points]):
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
    table : Table
        The data, checked and coded.
    """

    def __init__(self, posterior: Posterior, prior: Prior) -> None:
        self._posterior, self._problem = posterior, posterior.problem
        self.table: Table = posterior.problem.table
        self.prior: Prior = prior
        self.model_prior: ModelPrior = posterior.problem.model_prior
        self.method, self.n_obs = posterior.engine.method, self.table.n_obs
        self.always: tuple[str, ...] = tuple(posterior.problem.restrictions["always"])

    # Terms

    def _by_term(self, free: np.ndarray, forced: float, name: str) -> pd.Series:
        """A Series over all terms, from the candidates' values and one for the forced-in terms."""
        return pd.Series(self._problem.by_term(free, forced), self._terms.copy(), name=name)

    @cached_property
    def _terms(self) -> pd.Index:
        return pd.Index(self.table.design.terms, name="term")

    @property
    def inclusion(self) -> pd.Series:
        """Each term's posterior inclusion probability. A sampled fit's is Rao-Blackwellised."""
        return self._by_term(np.exp(self._posterior.summaries.log_in), 1.0, "inclusion")

    @property
    def prior_inclusion(self) -> pd.Series:
        """Each term's prior inclusion probability, under the model prior and its restrictions."""
        return self._by_term(self._problem.restricted.inclusion, 1.0, "prior_inclusion")

    @property
    def inclusion_log_bf(self) -> pd.Series:
        """The natural log of each term's posterior odds of inclusion over its prior odds.

        It is missing for a term that is in all models or none, or that sampling never tried.
        """
        return self._by_term(
            bayes_factors.inclusion_log_bf(self._posterior), np.nan, "inclusion_log_bf"
        )

    def matched_log_bf(self, terms: Terms | None = None) -> pd.Series:
        """Log Bayes factors of inclusion, across matched models.

        The models that hold a term but none of its interactions are compared with the same models
        without it. An interaction then lends no evidence to its parents. Each term that is in an
        interaction, or is one, costs a fit.

        Parameters
        ----------
        terms : list of str or formula, optional
            By default every candidate.

        Returns
        -------
        Series
            The natural log of the Bayes factor, by term.
        """
        self._check_own_posterior("matched_log_bf")
        problem = self._problem
        chosen = (
            list(range(len(problem.free))) if terms is None else problem.model_of(terms, "terms")
        )
        found = bayes_factors.matched_log_bf(self._posterior, chosen)
        return pd.Series(found, self._terms[problem.free[chosen]], float, "matched_log_bf")

    @cached_property
    def _named_sets(self) -> list[NamedSet]:
        return named_sets(self._posterior)

    def credible_sets(self, level: float = 0.95, purity: float = 0.5) -> pd.DataFrame:
        """Small disjoint sets of correlated terms, of which at least one is in the model.

        Parameters
        ----------
        level : float, default 0.95
            The least probability that a set holds a term of the model.
        purity : float, default 0.5
            The least absolute correlation between two terms of a set.

        Returns
        -------
        DataFrame
            A row for each set: ``terms`` (a tuple, the likeliest first), ``probability``,
            ``purity`` and ``lead``, the likeliest term. A sure term is a set of one.
        """
        if (level, purity) == (0.95, 0.5):
            return sets_table(self._named_sets)
        return credible_sets(self._posterior, level, purity)

    def joint_inclusion(self, terms: Iterable[str] | None = None) -> pd.DataFrame:
        """The posterior probability that both of two terms are in the model.

        Parameters
        ----------
        terms : list of str, optional
            By default the 30 most probable.

        Returns
        -------
        DataFrame
            Terms by terms. The diagonal is ``inclusion``.
        """
        if terms is None:
            chosen = np.sort(np.argsort(-self.inclusion.to_numpy(), kind="stable")[:_MOST_JOINT])
        else:
            names = [terms] if isinstance(terms, str) else terms
            chosen = np.array([self.table.design.term_index(name, "terms") for name in names], int)
        joint = joint_inclusion(self._posterior, chosen)
        return pd.DataFrame(joint, self._terms[chosen], self._terms[chosen])

    def substitutes(self, terms: Iterable[str] | None = None, below: float = -0.2) -> pd.DataFrame:
        """Pairs of terms that tend to replace each other in the model.

        Parameters
        ----------
        terms : list of str, optional
            The terms to compare. By default the 30 most probable.
        below : float, default -0.2
            A pair is listed if the posterior correlation of its indicators is under this.

        Returns
        -------
        DataFrame
            A row for each pair, the strongest first: ``term``, ``other``, ``correlation``, and the
            probabilities that ``either`` is in and that ``both`` are.
        """
        return substitutes(self.joint_inclusion(terms), below)

    # Models

    def _model(self, terms: Terms, argument: str) -> np.ndarray:
        """The numbers of a named model's candidates, checked. Errors name the ``argument``."""
        model = np.array(self._problem.model_of(terms, argument), int)
        if not self._problem.can_fit(model):
            names = term_names(self._problem, model)
            raise DataError(
                f"{argument}: the columns of {names} are linearly dependent, or "
                "too many for the rows. Leave a term out."
            )
        return model

    def top_models(self, n: int = 10) -> pd.DataFrame:
        """The most probable models, in order.

        Parameters
        ----------
        n : int, default 10
            How many to list.

        Returns
        -------
        DataFrame
            ``terms``, a tuple that includes those always in; ``probability``; ``log_bf``, against
            the model with no others; and ``r2``. Models that were listed by name have a ``name``. A
            sampled fit lists the models that it visited, and adds each one's ``frequency``; its
            probabilities are in their exact ratios, on an estimated scale.

        Examples
        --------
        >>> import bayesift as bs
        >>> data = bs.datasets.bodyfat()
        >>> fit = bs.select("bodyfat ~ weight + abdomen + wrist + age", data)
        >>> fit.top_models(1)["terms"][0]
        ('weight', 'abdomen', 'wrist')
        """
        return top_models(self._posterior, check_count("n", n))

    @cached_property
    def best_model(self) -> tuple[str, ...]:
        """The terms of the most probable model."""
        return term_names(self._problem, self._posterior.best(1)[0])

    @cached_property
    def median_model(self) -> tuple[str, ...]:
        """The terms with inclusion of at least ½, less any that the likelier ones rule out."""
        return term_names(self._problem, median_model(self._posterior))

    @cached_property
    def predictive_model(self) -> tuple[str, ...]:
        """The terms of the model whose fitted values are nearest to those of the average.

        It is found by adding and dropping terms, from the nearest of the 32 most probable models.
        """
        return term_names(self._problem, predictive_model(self._posterior))

    def log_bayes_factor(self, terms: Terms, against: Terms = ()) -> float:
        """The natural log of the Bayes factor of one model against another.

        Parameters
        ----------
        terms : list of str, or str
            A model: its terms, a formula, or a name that ``models`` gave it.
        against : list of str, or str, optional
            The other. By default the model with no candidate.

        Returns
        -------
        float
            Above 0 if the data favour the first.

        Examples
        --------
        >>> import bayesift as bs
        >>> data = bs.datasets.bodyfat()
        >>> fit = bs.select("bodyfat ~ weight + abdomen + wrist + age", data)
        >>> fit.log_bayes_factor(["abdomen", "weight"], against=["abdomen"]) > 10
        True
        """
        models = pad([self._model(terms, "terms"), self._model(against, "against")])
        first, second = self._posterior.scorer.scores(models).log_evidence
        if not np.isfinite([first, second]).all():
            raise DataError("The evidence of one of these models is unknown: no draw fell on it.")
        return float(first - second)

    def model_size(self) -> pd.DataFrame:
        """The distribution of the number of candidate terms in the model.

        Returns
        -------
        DataFrame
            The ``prior`` and the ``posterior`` probability, indexed by size.
        """
        prior = self._problem.restricted.sizes
        columns = {"prior": prior, "posterior": self._posterior.summaries.sizes[: len(prior)]}
        return pd.DataFrame(columns, pd.RangeIndex(len(prior), name="size")).clip(0, 1)

    # How far to trust it

    def indicator_draws(self, term: str) -> np.ndarray:
        """Whether a term is in the model at each draw.

        Parameters
        ----------
        term : str
            The term's name.

        Returns
        -------
        ndarray of shape (chain, draw)
            1 where it is in, and 0 where it is out.
        """
        sample, number = self._posterior.sample, self._problem.model_of([term], "term")
        held = np.isin(sample.models, number).any(axis=1) | (not number)
        return held[sample.draws].astype(np.int8)

    @property
    def _size_draws(self) -> np.ndarray:
        """The number of candidate terms in the model, (chain, draw)."""
        return (self._posterior.sample.models >= 0).sum(axis=1)[self._posterior.sample.draws]

    def diagnostics(self) -> pd.DataFrame:
        """For a sampled fit, how well each candidate's inclusion probability is known.

        Returns
        -------
        DataFrame
            A row for each candidate. ``frequency`` is the share of draws that hold the term, which
            is the published estimate. ``mcse`` is the Monte Carlo error of ``inclusion``, ``r_hat``
            the indicator's split R-hat, and ``ess`` the number of independent draws that would give
            that error.
        """
        if self._posterior.mixing is None:
            raise DataError("An exact fit has no Monte Carlo error. Use method='mcmc' to sample.")
        inclusion = self.inclusion.iloc[self._problem.free]
        return pd.DataFrame({"inclusion": inclusion, **vars(self._posterior.mixing)})

    @property
    def converged(self) -> bool:
        """Whether every R-hat is at most 1.05 and every Monte Carlo error at most 0.025."""
        return convergence_warning(self._posterior) is None

    @property
    def skipped_mass(self) -> float:
        """A bound on the posterior probability of the models that enumeration passed over."""
        return float(self._posterior.summaries.skipped)

    @property
    def g(self) -> float | None:
        """The value of g if it is the same in all models, as under eb-global; otherwise None."""
        if not isinstance(self._problem.prior, Zellner):
            return None
        shape = Shape(self.n_obs, self._posterior.p, 0, self._problem.form.base, 0, 0)
        g = float(self._problem.prior.value(shape))
        return 0.0 if g <= NO_SIGNAL else g

    def _own_warnings(self) -> list[str]:
        said = [convergence_warning(self._posterior), *self._posterior.remarks.warnings]
        if isinstance(self.prior, EBGlobal) and self.g == 0:
            said.append(
                "The data show no signal: the fitted g is 0, so every coefficient stays at its "
                "prior mean and the inclusion probabilities are only those of the prior."
            )
        return list(filter(None, said))

    @cached_property
    def notes(self) -> list[str]:
        """Sentences on dropped rows, limits on size, copied columns and the like."""
        said = [*remarks.notes(self._problem, self.prior), *self._confounding_notes]
        return [*said, *self._posterior.remarks.notes]

    @cached_property
    def _confounding_notes(self) -> list[str]:
        return confounding_notes(self._problem, self.inclusion.to_numpy())

    def _check_own_posterior(self, what: str) -> None:
        if self._posterior.offsets is not None:
            raise DataError(
                f"{what} needs the whole model, and this fit is one part of a larger PyMC model. "
                "Change that model, and sample it again."
            )

    # Coefficients and predictions

    @cached_property
    def _columns(self) -> pd.Index:
        return pd.Index(["Intercept", *self.table.design.columns])

    @property
    def coefficients(self) -> pd.Series:
        """The posterior mean of each coefficient, averaged over models, ``Intercept`` first."""
        return self._by_column(self._posterior.means)

    def _by_column(self, means: np.ndarray) -> pd.Series:
        found = pd.Series(means, self._columns.copy(), name="mean")
        return found if self._problem.family.has_intercept else found.drop("Intercept")

    def model_coefficients(self, terms: Terms) -> pd.Series:
        """The coefficients' posterior means within one model.

        Parameters
        ----------
        terms : list of str, or str
            The model: its terms, a formula, or a name that ``models`` gave it.

        Returns
        -------
        Series
            By column, ``Intercept`` first, with 0 for the columns that the model lacks.
        """
        return self._by_column(self._posterior.model_means(self._model(terms, "terms")))

    @cached_property
    def _single_models(self) -> dict[tuple[str, ...], Self]:
        return {}

    def _terms_of(self, estimator: str) -> tuple[str, ...] | None:
        check_choice("estimator", estimator, ["average", "best", "median", "predictive"])
        return None if estimator == "average" else getattr(self, f"{estimator}_model")

    def _under(self, estimator: str) -> Self:
        """This fit for the model average, or else a fit that allows only the estimator's model."""
        if (terms := self._terms_of(estimator)) is None:
            return self
        if terms not in self._single_models:
            posterior = self._posterior.given(self._model(terms, "estimator"))
            self._single_models[terms] = type(self)(posterior, self.prior)
        return self._single_models[terms]

    def summary(self, ci_prob: float = 0.95, *, estimator: Estimator = "average") -> pd.DataFrame:
        """A row for each column, ``Intercept`` first, in the data's units.

        Rows for ``rho``, ``phi``, ``tau``, ``nu`` or ``r`` follow where the model has them. An
        ordinal response has cut points, such as ``low|high``, in place of the intercept, and a Cox
        model has neither.

        Parameters
        ----------
        ci_prob : float, default 0.95
            The probability of the equal-tailed intervals.
        estimator : {"average", "best", "median", "predictive"}, default "average"
            Average over the models, or take one as given.

        Returns
        -------
        DataFrame
            ``inclusion``; then ``mean``, ``sd`` and the equal-tailed interval ``lower`` to
            ``upper``, which count a term that is out as 0. Their twins ending in
            ``_given_inclusion`` do not, and are missing for a term that sampling never visited.
            ``positive`` is the probability of being in and above 0. ``standardised`` is ``mean``
            for one sd of the column, in sds of a continuous response, and has its own ``_lower``
            and ``_upper``. So has ``odds_ratio``, ``rate_ratio`` or ``hazard_ratio``, which is
            given inclusion. A sampled fit adds the diagnostics of each inclusion probability.
            With imputed values, ``missing_information`` is the share of ``sd``² that they cause.
        """
        return summary_table(self._under(estimator)._posterior, ci_prob)

    def effect(
        self,
        name: str,
        at: ArrayLike | None = None,
        *,
        by: By = None,
        ci_prob: float = 0.95,
        scale: Scale = "response",
    ) -> pd.DataFrame:
        """The average prediction over the data's rows, with a variable set to each of some values.

        It is averaged over the models, and takes in every term that reads the variable.

        Parameters
        ----------
        name : str
            A column of the data that the terms read.
        at : list, optional
            The values. By default all of a factor's levels, its reference first, or the 10th,
            25th, 50th, 75th and 90th percentiles of a number.
        by : str, or a dict of one name to its values, optional
            A second variable to set: by default to each level, or to three percentiles.
        ci_prob : float, default 0.95
            The probability of the equal-tailed intervals.
        scale : {"response", "link", "original"}, default "response"
            As in :meth:`predict`.

        Returns
        -------
        DataFrame
            A row for each value, within each of ``by``: ``mean``, ``lower`` and ``upper``; and the
            ``difference`` from the first value, with ``difference_lower`` and ``difference_upper``.
            For probabilities, rates and positive amounts, ``ratio`` follows in the same way.

        Examples
        --------
        >>> import bayesift as bs
        >>> fit = bs.select("bodyfat ~ s(abdomen) + weight", bs.datasets.bodyfat())
        >>> fit.effect("abdomen", at=[90, 100])["difference"].round().tolist()
        [0.0, 10.0]
        """
        return effect_table(self, name, at, by, ci_prob, scale)

    def shapes(self) -> pd.DataFrame:
        """For each variable that is given as ``s(x)``, whether it is in and whether it bends.

        Returns
        -------
        DataFrame
            The posterior probabilities ``out``, ``straight`` and ``curved``, which sum to 1.
        """
        return shape_table(self)

    @property
    def exposure(self) -> tuple[str, ...]:
        """The terms that were given as ``exposure``."""
        return tuple(exposures_of(self.table)[0])

    def confounders(self) -> pd.DataFrame:
        """The terms that were put in every model because they predict an exposure.

        Returns
        -------
        DataFrame
            By term: the ``exposure`` that it predicts, and the ``probability`` that it does. For
            one of several near copies, that is the probability of their credible set.
        """
        found = exposures_of(self.table)[1]
        return pd.DataFrame(found, columns=list(Confounder._fields)).set_index("term")

    def _draws_of(self, column: str) -> np.ndarray:
        """One coefficient's draws, (chain, draw), exactly 0 where its term is out."""
        if column not in self._columns:
            raise DataError(f"{column!r} is not a column. {suggestion(column, self._columns)}")
        drawn = self._posterior.draws
        member = self._problem.kernel_columns[self._columns.get_loc(column)]
        values = (drawn.values * (drawn.members == member)).sum(axis=1)
        return values.reshape(self._posterior.sample.draws.shape)

    def predict(
        self,
        new: Tabular,
        ci_prob: float = 0.95,
        *,
        estimator: Estimator = "average",
        target: IntervalFor = "observation",
        scale: Scale = "response",
        weights: ArrayLike | None = None,
        trials: RowData = None,
        offset: RowData = None,
        groups: RowData = None,
        time: RowData = None,
        space: RowData = None,
    ) -> pd.DataFrame:
        """Predict new rows.

        Parameters
        ----------
        new : table or array
            Columns are matched by name. One row may be a Series, a dict or a 1-D array.
        ci_prob : float, default 0.95
            The probability of the equal-tailed intervals.
        estimator : {"average", "best", "median", "predictive"}, default "average"
            Average over the models, or use one.
        target : {"observation", "mean"}, default "observation"
            What the interval is for: a new observation, or its expected value. A probability's
            interval is always for itself.
        scale : {"response", "link", "original"}, default "response"
            A probability, a rate, a mean score or a hazard ratio to the average row; or the linear
            predictor. For a response such as ``log(y)``, ``"original"`` predicts y itself, and
            ``mean`` is then y's mean.
        weights : number, array or column name, optional
            The precisions of the new observations. By default, those in the column that gave the
            fit its weights, or else the mean weight of the fit's rows.
        trials, offset, groups, time, space : value, array or column name, optional
            By default, the columns that gave the fit its own. A group that is unseen or not given
            is a new one, and ``groups=False`` makes them all new.

        Returns
        -------
        DataFrame
            ``mean``, ``lower`` and ``upper``, on the index of ``new``.

        Examples
        --------
        >>> import bayesift as bs
        >>> data = bs.datasets.bodyfat()
        >>> fit = bs.select("bodyfat ~ weight + abdomen + wrist + age", data)
        >>> fit.predict(data.head(1)).round()
           mean  lower  upper
        0  16.0    7.0   25.0
        """
        fit = self._under(estimator)
        points = self._new_cases(
            new, trials=trials, offset=offset, groups=groups, time=time, space=space
        )
        return fit._predict(points, ci_prob, target, scale, self._weights(new, points, weights))

    def predict_mean(
        self,
        new: Tabular,
        *,
        estimator: Estimator = "average",
        weights: ArrayLike | None = None,
        trials: RowData = None,
        offset: RowData = None,
        groups: RowData = None,
        time: RowData = None,
        space: RowData = None,
    ) -> np.ndarray:
        """The ``mean`` of :meth:`predict` alone, which costs far less than the intervals.

        Parameters
        ----------
        new, estimator, weights, trials, offset, groups, time, space
            As in :meth:`predict`.

        Returns
        -------
        ndarray of shape (rows,)
        """
        points = self._new_cases(
            new, trials=trials, offset=offset, groups=groups, time=time, space=space
        )
        precision = None
        if self._problem.noise.dependent:
            precision = self._new_weights(points, self._weights(new, points, weights))
        return self._under(estimator)._responses.mean(points, precision)

    def predict_draws(
        self,
        new: Tabular,
        *,
        random_seed: Seed = None,
        weights: ArrayLike | None = None,
        trials: RowData = None,
        offset: RowData = None,
        groups: RowData = None,
        time: RowData = None,
        space: RowData = None,
    ) -> pd.DataFrame:
        """Draw new observations from the posterior predictive distribution.

        Parameters
        ----------
        new, weights, trials, offset, groups, time, space
            As in :meth:`predict`.
        random_seed : int or Generator, optional
            Makes the draws repeatable.

        Returns
        -------
        DataFrame
            A row for each of ``new``, and a column for each draw.
        """
        points = self._new_cases(
            new, trials=trials, offset=offset, groups=groups, time=time, space=space
        )
        precision = self._new_weights(points, self._weights(new, points, weights))
        return draw_responses(self._responses, points, random_seed, precision)

    def _weights(self, new: Tabular, points: Points, given: ArrayLike | None) -> np.ndarray | None:
        if given is not None and not self._problem.family.has_scale:
            raise DataError(f"The {self.family} family has no weights. Leave them out.")
        return new_weights(self.table, new, points.index, given)

    # What Fit asks of a method

    @property
    def _why_no_rows(self) -> str | None:
        if self.table.sample_size is not None:
            return "the rows, and this fit has only summary statistics"
        if (offset := self._posterior.offsets) is not None and not offset.size:
            return "the offset's draws: call bs.from_idata inside the model, or with model="
        return None

    @cached_property
    def _observations(self) -> Observations:
        table, problem, posterior = self.table, self._problem, self._posterior
        points, offset = points_of(table), None
        if self._has_rows and posterior.offsets is not None:
            offset = posterior.offsets.reshape(*posterior.sample.draws.shape, -1)
            points = replace(points, rows=replace(points.rows, offset=offset.mean(axis=(0, 1))))
        model = problem.family, problem.noise, posterior.options
        return Observations(table.design.response, table.y, table.weights, points, *model, offset)

    def _new_cases(self, new: Tabular, **rows: RowData) -> Points:
        return self._imputed(new_points(self.table, new, **rows))

    def _imputed(self, cases: Points) -> Points:
        return imputed_points(self._posterior, cases, self._observations.rng(7))

    def _variable(self, name: str) -> np.ndarray:
        return self.table.variable(variable_named(self.table.design, name, "by"))

    @cached_property
    def _drawn(self) -> DrawnCoefficients:
        return DrawnCoefficients(self._posterior)

    def _linear_mean(self, cases: Points) -> np.ndarray:
        return cases.linear(self._posterior.means)

    def _linear_draws(self, cases: Points, draws: np.ndarray) -> np.ndarray:
        return self._drawn.linear(cases, draws)

    def _parameters(self) -> Mapping[str, np.ndarray]:
        drawn, shape = self._posterior.draws, self._posterior.sample.draws.shape
        found = drawn.scalars | ({} if drawn.effects is None else {"effects": drawn.effects})
        return {name: values.reshape(*shape, *values.shape[1:]) for name, values in found.items()}

    def _regressors(self) -> Regressors:
        return remarks.regressors(self.table, self.inclusion.to_numpy())

    def _variance_columns(self, cases: Points) -> np.ndarray:
        return with_omitted_levels(self.table.design, cases.matrix[cases.at])

    def _row_variances(self, count: int, weights: np.ndarray | None) -> RowVariances:
        own = np.ones(count) if weights is None else 1 / weights
        if self._variance is None:
            return RowVariances(own[:, None], np.ones(1))
        share, mean = (
            self._variance.fallback_share,
            np.full(count, self._observations.fallback_variance),
        )
        return RowVariances(np.c_[own, mean], np.array([1 - share, share]))

    def _exact_intervals(
        self, cases: Points, weights: np.ndarray | None, levels: np.ndarray, with_noise: bool
    ) -> np.ndarray | None:
        if cases.rows.spread or (predictive := self._posterior.predictive()) is None:
            return None
        noise = self._row_variances(len(cases.at), weights)
        if not with_noise:
            noise = RowVariances(np.zeros((len(cases.at), 1)), np.ones(1))
        ends = predictive.intervals(cases.matrix, noise, levels)
        return np.column_stack([self._linear_mean(cases), ends]) + offset_of(cases)[:, None]

    def _exact_scores(
        self, cases: Points, y: np.ndarray, weights: np.ndarray | None, levels: np.ndarray
    ) -> np.ndarray | None:
        if cases.rows.spread or (predictive := self._posterior.predictive(coarse=True)) is None:
            return None
        noise = self._row_variances(len(y), weights)
        gaps = y - self._linear_mean(cases) - offset_of(cases)
        return predictive.scores(cases.matrix[cases.at], noise, gaps, levels)

    def _other_estimators(self, cases: Points) -> dict[str, np.ndarray]:
        models = {"best": self.best_model, "median": self.median_model}
        means = {
            terms: self._posterior.model_means(self._model(terms, "terms"), quick=True)
            for terms in set(models.values())
        }
        return {name: cases.linear(means[terms]) for name, terms in models.items()}

    # Other fits of the same question

    def refit(self, *, table: Table | None = None, **changes: Any) -> Self:
        """Repeat the analysis with some of its arguments changed.

        Parameters
        ----------
        table : Table, optional
            Other data, already checked and coded like ``fit.table``. By default the fit's own.
        **changes
            Any of ``prior``, ``model_prior``, ``family``, ``variance``, ``method``, ``sampler``,
            ``always``, ``max_size``, ``heredity`` and ``models``, as in :func:`bayesift.select`.

        Returns
        -------
        SelectionFit

        Examples
        --------
        >>> import bayesift as bs
        >>> data = bs.datasets.bodyfat()
        >>> fit = bs.select("bodyfat ~ weight + abdomen + wrist + age", data)
        >>> fit.refit(max_size=1).best_model
        ('abdomen',)
        """
        if self.exposure and changes.get("always") is not None:
            raise DataError(
                "always decides what an exposure is adjusted for. Call bs.select again."
            )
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
            "family": self._problem.family,
            "prior": self.prior,
            "model_prior": self.model_prior,
        }
        usual = default_model_prior(self._posterior.p, listed=self._problem.listed is not None)
        if "models" in changes and self.model_prior == usual:
            same["model_prior"] = None
        variance = changes.pop("variance", None)
        if "family" in changes:
            variance = default_variance(variance, changes["family"])
        elif table and variance is None:
            variance = variance_asked(self.table.rows)
        problem = make_problem(table or self.table, **same | self._problem.restrictions | changes)
        options = self._posterior.options
        if table or "family" in changes:
            problem = on_drawn_table(learn_variance(problem, "constant"), options)
        return problem if variance is None else with_learnt_variance(problem, variance, options)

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
        from bayesift.analysis.selection import genomic_plots

        return genomic_plots.plot_expected_scores(self.expected_scores(), ax)

    # Display

    def _printed(self, rows: int = 20, models: int = 5) -> PrintedSummary:
        """What was fitted, the ``rows`` most probable columns, and the best ``models``."""
        return printed_summary(self, rows, models)

    def _printed_in_full(self) -> PrintedSummary:
        return self._printed(100, 10)

    def plot_inclusion(
        self,
        max_terms: int = 30,
        ax: Axes | None = None,
        *,
        position: ArrayLike | Mapping[str, float] | None = None,
    ) -> Axes:
        """Plot the inclusion probabilities as bars, against those of the prior.

        Parameters
        ----------
        max_terms : int, default 30
            How many of the most probable terms to show.
        ax : Axes, optional
            Where to draw. By default, in a new figure.
        position : array or dict, optional
            Each term's position, in order or by name. The plot is then a point for every candidate
            along that axis, with the credible sets in colour.

        Returns
        -------
        Axes
        """
        from bayesift.analysis.selection import genomic_plots, plots

        if position is None:
            return plots.plot_inclusion(self, max_terms, ax)
        sets = self.credible_sets()
        return genomic_plots.plot_positions(self.inclusion, sets, position, self.always, ax)

    def plot_models(self, n: int = 20, max_terms: int = 30, ax: Axes | None = None) -> Axes:
        """Plot the best models as columns, each as wide as it is probable, with terms' signs.

        Parameters
        ----------
        n : int, default 20
            How many models to show.
        max_terms : int, default 30
            How many of the most probable terms to show.
        ax : Axes, optional
            Where to draw. By default, in a new figure.

        Returns
        -------
        Axes
        """
        from bayesift.analysis.selection import plots

        return plots.plot_models(self, n, max_terms, ax)

    def plot_coefficients(
        self,
        columns: Sequence[str] | str | None = None,
        max_columns: int = 12,
        ax: GivenAxes = None,
    ) -> Panels:
        """Plot each coefficient's posterior in a panel: a spike at 0, and a slab.

        The spike is as tall as the probability that the term is out. The slab has the shape of the
        posterior given that it is in, and is as tall as the probability of that.

        Parameters
        ----------
        columns : str or list of str, optional
            The columns to show. By default the most probable.
        max_columns : int, default 12
            How many columns to show if ``columns`` is not given.
        ax : Axes or array of Axes, optional
            One for each panel. By default, those of a new figure.

        Returns
        -------
        Axes, or an array of them if there are several panels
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
        """Plot each coefficient's mean and interval, averaged over models and given inclusion.

        Under a logit or a log link the axis shows odds or rate ratios.

        Parameters
        ----------
        columns : str or list of str, optional
            The columns to show. By default the most probable.
        max_columns : int, default 20
            How many columns to show if ``columns`` is not given.
        ax : Axes, optional
            Where to draw. By default, in a new figure.
        ci_prob : float, default 0.95
            The probability of the equal-tailed intervals.
        standardised : bool, default True
            Whether effects are for one sd of each column, or in the data's units. That of a 0/1
            column is always from 0 to 1.

        Returns
        -------
        Axes
        """
        from bayesift.analysis.selection import coefficient_plots

        return coefficient_plots.plot_forest(self, columns, max_columns, ax, ci_prob, standardised)

    def plot_effect(
        self,
        name: str,
        at: ArrayLike | None = None,
        ax: Axes | None = None,
        *,
        by: By = None,
        ci_prob: float = 0.95,
        scale: Scale = "response",
    ) -> Axes:
        """Plot :meth:`effect`: a curve with its band, or a point and an interval for each level.

        Parameters
        ----------
        name, at, by, ci_prob, scale
            As in :meth:`effect`. By default a curve covers the middle 96% of the data.
        ax : Axes, optional
            Where to draw. By default, in a new figure.

        Returns
        -------
        Axes
        """
        from bayesift.analysis.selection import coefficient_plots

        return coefficient_plots.plot_effect(self, name, at, by, ci_prob, scale, ax)

    def plot_size(self, ax: Axes | None = None) -> Axes:
        """Plot the posterior of the number of terms in the model, against its prior.

        Parameters
        ----------
        ax : Axes, optional
            Where to draw. By default, in a new figure.

        Returns
        -------
        Axes
        """
        from bayesift.analysis.selection import plots

        return plots.plot_size(self, ax)

    def plot_convergence(self, max_terms: int = 15, ax: GivenAxes = None) -> np.ndarray:
        """Plot the trace of the model's size, and how often each chain holds each term.

        An exact fit has nothing to converge, and shows its independent draws.

        Parameters
        ----------
        max_terms : int, default 15
            How many terms to show. Where chains disagree, those with the worst R-hat are among
            them.
        ax : array of two Axes, optional
            Where to draw. By default, in a new figure.

        Returns
        -------
        array of two Axes
        """
        from bayesift.analysis.selection import plots

        return plots.plot_convergence(self, max_terms, ax)

    def _own_figures(self) -> dict[str, Callable[[], Panels]]:
        figures: dict[str, Callable[[], Panels]] = {
            "How probable each term is, after the data and before.": self.plot_inclusion,
            "The best models, and the sign of each term in them.": self.plot_models,
            "The size of each effect.": self.plot_forest,
            "Each coefficient: a spike for being out, and a slab for its value if in.": (
                self.plot_coefficients
            ),
            "How many terms the data call for.": self.plot_size,
        }
        for name, by in effects_to_show(self):
            caption = f"The effect of {name}" + f", by {by}" * bool(by)
            figures[f"{caption}, averaged over the models."] = partial(
                self.plot_effect, name, by=by
            )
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

    def _to_record(self) -> Record:
        return records.to_record(self._posterior, self.prior)

    @classmethod
    def _from_record(cls, record: Record) -> Self:
        return cls(*records.from_record(record))


def fit_selection(
    table: Table,
    *,
    method: str = "auto",
    sampler: str = "auto",
    options: SamplerOptions | None = None,
    **arguments: Any,
) -> SelectionFit:
    """Fit a table. ``arguments`` are the family, priors and restrictions of ``bs.select``."""
    options = options or SamplerOptions()
    options.check_size()
    problem = prepared_problem(table, options, **arguments)
    posterior = solve(problem, method, sampler, options)
    warn_unless_converged(posterior, stacklevel=3)
    return SelectionFit(posterior, problem.prior)
