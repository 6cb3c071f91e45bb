"""What a variable selection says of its coefficients and of new rows."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from bayesift.analysis.fit import IntervalFor, Scale
from bayesift.analysis.responses import Observations, offset_of
from bayesift.analysis.selection.linear import DrawnCoefficients, Points
from bayesift.analysis.selection.prediction import new_points, new_weights, points_of
from bayesift.analysis.selection.summary import summary_table
from bayesift.analysis.selection.terms import TermTables
from bayesift.data.arguments import check_choice
from bayesift.data.errors import DataError
from bayesift.data.source import suggestion
from bayesift.inference.chains import Seed
from bayesift.inference.t_mixture import tails
from bayesift.models.selection.listed import Terms

Estimator = Literal["average", "best", "median", "predictive"]


class Estimates(TermTables):
    """The second layer of :class:`~bayesift.SelectionFit`: coefficients and predictions."""

    @cached_property
    def _columns(self) -> pd.Index:
        return pd.Index(["Intercept", *self.table.design.columns])

    @property
    def coefficients(self) -> pd.Series:
        """The posterior mean of each coefficient, averaged over models, ``Intercept`` first."""
        return pd.Series(self._posterior.means, self._columns.copy(), name="mean")

    def model_coefficients(self, terms: Terms) -> pd.Series:
        """The posterior means within one model, with 0 for the columns that it lacks."""
        means = self._posterior.model_means(self._model(terms, "terms"))
        return pd.Series(means, self._columns.copy(), name="mean")

    @cached_property
    def _single_models(self) -> dict[tuple[str, ...], Self]:
        return {}

    def _terms_of(self, estimator: str) -> tuple[str, ...] | None:
        check_choice("estimator", estimator, ["average", "best", "median", "predictive"])
        return None if estimator == "average" else getattr(self, f"{estimator}_model")

    def _under(self, estimator: str) -> Self:
        """This fit, or the one that allows only the estimator's model."""
        if (terms := self._terms_of(estimator)) is None:
            return self
        if terms not in self._single_models:
            posterior = self._posterior.given(self._model(terms, "estimator"))
            self._single_models[terms] = type(self)(posterior, self.prior)
        return self._single_models[terms]

    def summary(self, ci_prob: float = 0.95, *, estimator: Estimator = "average") -> pd.DataFrame:
        """A row for each column, ``Intercept`` first, in the data's units.

        Rows for ``rho``, ``phi``, ``tau``, ``nu`` or ``r`` follow where the model has them.

        Parameters
        ----------
        ci_prob : float, default 0.95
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
            and ``_upper``. So has ``odds_ratio`` or ``rate_ratio``, which is given inclusion. A
            sampled fit adds the diagnostics of each inclusion probability.
        """
        fit = self._under(estimator)
        return summary_table(fit._posterior, ci_prob, fit._parameter_names())

    def draws_of(self, column: str) -> np.ndarray:
        """One coefficient's draws, (chain, draw), exactly 0 where its term is out."""
        if column not in self._columns:
            raise DataError(f"{column!r} is not a column. {suggestion(column, self._columns)}")
        drawn = self._posterior.draws
        member = self._problem.kernel_columns[self._columns.get_loc(column)]
        values = (drawn.values * (drawn.members == member)).sum(axis=1)
        return values.reshape(self._posterior.sample.draws.shape)

    def predict(
        self,
        new: Any,
        ci_prob: float = 0.95,
        *,
        estimator: Estimator = "average",
        target: IntervalFor = "observation",
        scale: Scale = "response",
        weights: ArrayLike | None = None,
        trials: ArrayLike | None = None,
        offset: ArrayLike | None = None,
        groups: Any = None,
        time: Any = None,
    ) -> pd.DataFrame:
        """Predict new rows.

        Parameters
        ----------
        new : table or array
            Columns are matched by name. One row may be a Series, a dict or a 1-D array.
        ci_prob : float, default 0.95
        estimator : {"average", "best", "median", "predictive"}, default "average"
            Average over the models, or use one.
        target : {"observation", "mean"}, default "observation"
            What the interval is for: a new observation, or its expected value. A probability's
            interval is always for itself.
        scale : {"response", "link"}, default "response"
            A probability or a rate, or the linear predictor.
        weights : number, array or column name, optional
            The precisions of the new observations. By default, those in the column that gave the
            fit its weights, or else the mean weight of the fit's rows.
        trials, offset, groups, time : value, array or column name, optional
            By default, the columns that gave the fit its own. A group that is unseen or not given
            is a new one, and ``groups=False`` makes them all new.

        Returns
        -------
        DataFrame
            ``mean``, ``lower`` and ``upper``, on the index of ``new``.
        """
        check_choice("target", target, ["observation", "mean"])
        check_choice("scale", scale, ["response", "link"])
        fit, levels = self._under(estimator), tails(ci_prob)
        points = new_points(self.table, new, trials=trials, offset=offset, groups=groups, time=time)
        precision = self._weights(new, points, weights)
        noise = np.full(len(points.at), float((target, scale) == ("observation", "response")))
        noise /= 1.0 if precision is None else precision
        if (predictive := fit._posterior.predictive()) is None:
            return fit._predict(points, ci_prob, target, scale, precision)
        ends = predictive.intervals(points.matrix, noise, levels)
        values = np.column_stack([fit._linear_mean(points), ends]) + offset_of(points)[:, None]
        return pd.DataFrame(values, points.index, ["mean", "lower", "upper"])

    def predict_mean(
        self,
        new: Any,
        *,
        estimator: Estimator = "average",
        weights: ArrayLike | None = None,
        trials: ArrayLike | None = None,
        offset: ArrayLike | None = None,
        groups: Any = None,
        time: Any = None,
    ) -> np.ndarray:
        """The ``mean`` of :meth:`predict` alone, which costs far less than the intervals."""
        points = new_points(self.table, new, trials=trials, offset=offset, groups=groups, time=time)
        precision = self._weights(new, points, weights) if self._problem.noise.names else None
        return self._under(estimator)._predict_mean(points, precision)

    def predict_draws(
        self,
        new: Any,
        *,
        random_seed: Seed = None,
        weights: ArrayLike | None = None,
        trials: ArrayLike | None = None,
        offset: ArrayLike | None = None,
        groups: Any = None,
        time: Any = None,
    ) -> pd.DataFrame:
        """Draws of new observations: a row for each of ``new``, and a column for each draw.

        The other arguments are those of :meth:`predict`.
        """
        points = new_points(self.table, new, trials=trials, offset=offset, groups=groups, time=time)
        return self._predict_draws(points, random_seed, self._weights(new, points, weights))

    def _weights(self, new: Any, points: Points, given: ArrayLike | None) -> np.ndarray | None:
        if given is not None and not self._problem.family.has_scale:
            raise DataError(f"A {self.family} response has no weights. Leave them out.")
        return new_weights(self.table, new, points.index, given)

    # What the base asks for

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
        if self.has_rows and posterior.offsets is not None:
            offset = posterior.offsets.reshape(*posterior.sample.draws.shape, -1)
            points = replace(points, rows=replace(points.rows, offset=offset.mean(axis=(0, 1))))
        model = problem.family, problem.noise, posterior.options
        return Observations(table.design.response, table.y, table.weights, points, *model, offset)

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

    def _judge(
        self, cases: Points, y: np.ndarray, weights: np.ndarray | None, levels: np.ndarray
    ) -> np.ndarray | None:
        if (predictive := self._posterior.predictive(coarse=True)) is None:
            return None
        noise = np.ones(len(y)) if weights is None else 1 / weights
        gaps = y - self._linear_mean(cases) - offset_of(cases)
        return predictive.scores(cases.matrix[cases.at], noise, gaps, levels)

    def _other_estimators(self, cases: Points) -> dict[str, np.ndarray]:
        models = {"best": self.best_model, "median": self.median_model}
        means = {
            terms: self._posterior.model_means(self._model(terms, "terms"), quick=True)
            for terms in set(models.values())
        }
        return {name: cases.linear(means[terms]) for name, terms in models.items()}
