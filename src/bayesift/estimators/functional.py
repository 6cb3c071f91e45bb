"""Functional regression as a regressor and a classifier. Each row of X is a curve."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from bayesift.data.points import is_point
from bayesift.estimators.base import Classifier, Estimator, RandomState, Regressor, by_position
from bayesift.functional_call import functional
from bayesift.models.functional.priors import NIG, Adaptive, Region


@dataclass(kw_only=True, repr=False, eq=False)
class _Functional(Estimator):
    grid: ArrayLike | None = None
    period: float | None = None
    preprocess: str | Sequence[str] | None = None
    n_intervals: int | Literal["auto"] = "auto"
    max_half_width: float | None = None
    regions: Sequence[Region] | None = None
    prior: Adaptive | NIG | None = None
    sampler: str = "collapsed"
    draws: int | None = None
    tune: int | None = None
    chains: int | None = None
    cores: int | None = None
    random_state: RandomState = None

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        groups: ArrayLike | None = None,
        offset: ArrayLike | None = None,
    ) -> Self:
        """Sample the posterior of the coefficient function.

        Parameters
        ----------
        X : array of shape (n, n_features)
            A curve in each row.
        y : array of shape (n,)
        groups : array of shape (n,) or (n, n_groupings), optional
            Labels of the rows that are not independent. By default rows with identical curves are
            one group, and False makes all rows independent.
        offset : array of shape (n,), optional
            A known part of the linear predictor.

        Returns
        -------
        self
        """
        headers: pd.Index | None = getattr(X, "columns", None)
        grid = self.grid
        if grid is None and headers is not None and all(map(is_point, headers)):
            grid = list(headers)
        X, y, family = self._training_data(X, y, features=2)
        self.fit_ = functional(
            X,
            y,
            grid,
            family=family,
            variance=getattr(self, "variance", None),
            groups=by_position(groups),
            offset=by_position(offset),
            period=self.period,
            preprocess=self.preprocess,
            n_intervals=self.n_intervals,
            max_half_width=self.max_half_width,
            regions=self.regions,
            prior=self.prior,
            sampler=self.sampler,
            **self._sampling(),
        )
        (curves,) = self.fit_.curves.values()
        table = self.fit_.coefficient().iloc[:: -1 if curves.descending else 1]
        self.beta_ = table["mean"].to_numpy(copy=True)
        self.support_probability_ = table["support"].to_numpy(copy=True)
        self.coef_ = self.beta_ * table["width"].to_numpy()
        self.intercept_ = float(self.fit_.summary()["mean"].get("Intercept", 0.0))
        return self

    def _new_rows(self, X: np.ndarray) -> tuple[np.ndarray, dict[str, str]]:
        return X, {}


@dataclass(kw_only=True, repr=False, eq=False)
class FunctionalRegressor(_Functional, Regressor):
    """Sparse functional regression. Each row of X is a curve, and each feature a point of it.

    Parameters
    ----------
    grid : sequence of n_features numbers or dates, optional
        By default the features' names if they are numbers or dates, and else 0, 1, ...
    family, variance, period, preprocess, n_intervals, max_half_width, regions, prior, sampler
        As in ``bayesift.functional``.
    draws, tune, chains, cores
        The same, with None for its defaults.
    random_state : int or RandomState, optional

    Attributes
    ----------
    coef_ : ndarray, shape (n_features,)
        β(t) times the width of each point's cell.
    intercept_ : float
        ``X @ coef_ + intercept_`` is the posterior mean of the linear predictor, for X as it is
        after ``preprocess``.
    beta_, support_probability_ : ndarray, shape (n_features,)
        The posterior mean of β(t), and the probability that it is not zero.
    fit_ : FunctionalFit
    """

    family: str = "auto"
    variance: str | list[str] | None = None


class FunctionalClassifier(_Functional, Classifier):
    """Sparse functional logistic regression, for two classes.

    It has the parameters of :class:`FunctionalRegressor` but ``family`` and ``variance``, and its
    attributes with ``classes_``. The coefficients are log odds of the second class.
    """
