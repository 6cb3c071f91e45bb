"""Both models as scikit-learn regressors. They need the ``sklearn`` extra."""

from typing import Any, Self

import numpy as np
import pandas as pd

import bayesift
from bayesift.data.curves.points import is_point
from bayesift.data.errors import DataError
from bayesift.data.source import is_constant, suggestion
from bayesift.data.tables.inputs import MIN_ROWS

try:
    from sklearn.base import BaseEstimator, RegressorMixin
    from sklearn.feature_selection import SelectorMixin
    from sklearn.utils.validation import check_is_fitted, validate_data
except ImportError as error:
    raise ImportError(
        "bayesift.estimators needs scikit-learn 1.6 or later: pip install scikit-learn."
    ) from error

__all__ = ["FunctionalRegressor", "SelectionRegressor"]


class _Regressor(RegressorMixin, BaseEstimator):
    """What the two share: a linear posterior mean, and the sampler's settings."""

    coef_: np.ndarray
    intercept_: float
    random_state: Any

    def predict(self, X: Any) -> np.ndarray:
        """The posterior mean for each row of X, (n,)."""
        return self._checked(X) @ self.coef_ + self.intercept_

    def _checked(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        return validate_data(self, X, dtype=np.float64, reset=False)

    def _training_data(self, X: Any, y: Any, min_features: int) -> tuple[np.ndarray, np.ndarray]:
        return validate_data(
            self,
            X,
            y,
            dtype=np.float64,
            y_numeric=True,
            ensure_min_samples=MIN_ROWS,
            ensure_min_features=min_features,
        )

    def _sampling(self) -> dict[str, Any]:
        settings = {name: getattr(self, name) for name in ("draws", "tune", "chains", "cores")}
        settings = {name: value for name, value in settings.items() if value is not None}
        seed = self.random_state
        if isinstance(seed, np.random.RandomState):
            seed = seed.randint(2**31 - 1)
        return {**settings, "random_seed": seed, "progressbar": False}


class SelectionRegressor(SelectorMixin, _Regressor):
    """Bayesian variable selection, as a regressor and as a feature selector.

    Parameters
    ----------
    prior, model_prior, method, max_size, draws, tune, chains, cores
        As in ``bayesift.select``, whose defaults None stands for.
    always : list of feature names or positions, optional
        Features in every model.
    estimator_rule : {"average", "best", "median"}, default "average"
        Predict by averaging over models, or from one.
    threshold : float, default 0.5
        ``transform`` keeps the features whose inclusion probability is at least this.
    random_state : int or RandomState, optional

    Attributes
    ----------
    coef_ : ndarray, shape (n_features,)
    intercept_ : float
    inclusion_ : ndarray, shape (n_features,)
        The posterior probability of each feature. A feature that is constant in the training
        rows, as an indicator may be in one fold, is no candidate and gets 0.
    fit_ : SelectionFit

    Examples
    --------
    >>> men = bayesift.datasets.bodyfat()
    >>> selector = SelectionRegressor().fit(men.drop(columns="bodyfat"), men["bodyfat"])
    >>> "abdomen" in selector.get_feature_names_out()
    True
    """

    def __init__(
        self,
        *,
        prior: Any = "hyper-g/n",
        model_prior: Any = "beta-binomial",
        method: str = "auto",
        always: Any = None,
        max_size: int | None = None,
        estimator_rule: str = "average",
        threshold: float = 0.5,
        draws: int | None = None,
        tune: int | None = None,
        chains: int | None = None,
        cores: int | None = None,
        random_state: Any = None,
    ) -> None:
        self.prior = prior
        self.model_prior = model_prior
        self.method = method
        self.always = always
        self.max_size = max_size
        self.estimator_rule = estimator_rule
        self.threshold = threshold
        self.draws = draws
        self.tune = tune
        self.chains = chains
        self.cores = cores
        self.random_state = random_state

    def fit(self, X: Any, y: Any, weights: Any = None) -> Self:
        """Fit to numeric X, (n, n_features), and y, (n,).

        ``weights`` are precisions. They are not scikit-learn's ``sample_weight``, under which a
        weight of 2 means the row seen twice.
        """
        if self.estimator_rule not in ("average", "best", "median"):
            raise DataError(
                f"estimator_rule is 'average', 'best' or 'median', not {self.estimator_rule!r}."
            )
        if not 0 <= self.threshold <= 1:
            raise DataError(f"threshold must be a probability, not {self.threshold!r}.")
        X, y = self._training_data(X, y, min_features=1)
        names = list(getattr(self, "feature_names_in_", [f"x{j}" for j in range(X.shape[1])]))
        varying = ~is_constant(X.min(axis=0), X.max(axis=0))
        candidates = pd.DataFrame(X, columns=names, copy=False)
        candidates = candidates if varying.all() else candidates.loc[:, varying]
        self.fit_ = bayesift.select(
            candidates,
            y,
            prior=self.prior,
            model_prior=self.model_prior,
            method=self.method,
            always=[name for name in self._always(names) if name in candidates],
            max_size=self.max_size,
            weights=None if weights is None else np.asarray(weights),
            **self._sampling(),
        )
        if self.estimator_rule == "average":
            means = self.fit_.coefficients
        else:
            means = self.fit_.model_coefficients(getattr(self.fit_, f"{self.estimator_rule}_model"))
        self.intercept_ = float(means.iloc[0])
        self.coef_ = means.iloc[1:].reindex(names, fill_value=0.0).to_numpy(copy=True)
        self.inclusion_ = self.fit_.inclusion.reindex(names, fill_value=0.0).to_numpy(copy=True)
        return self

    def predict_interval(self, X: Any, ci_prob: float = 0.95) -> np.ndarray:
        """The lower and upper bounds for a new observation at each row of X, (n, 2)."""
        X = self._checked(X)
        names = getattr(self, "feature_names_in_", [f"x{j}" for j in range(X.shape[1])])
        new = pd.DataFrame(X, columns=names, copy=False)
        result = self.fit_.predict(new, ci_prob=ci_prob, estimator=self.estimator_rule)
        return result[["lower", "upper"]].to_numpy()

    def _always(self, names: list[str]) -> list[str]:
        given: Any = [] if self.always is None else self.always
        found = []
        items: Any = [given] if np.isscalar(given) else given
        for item in items:
            by_position = isinstance(item, int | np.integer) and 0 <= item < len(names)
            if not by_position and item not in names:
                raise DataError(f"always: no feature {item!r}. {suggestion(str(item), names)}")
            found.append(names[item] if by_position else item)
        return found

    def _get_support_mask(self) -> np.ndarray:
        check_is_fitted(self)
        return self.inclusion_ >= self.threshold


class FunctionalRegressor(_Regressor):
    """Sparse functional regression. Each row of X is a curve, and each feature a point of it.

    Parameters
    ----------
    grid : sequence of n_features numbers or dates, optional
        By default the features' names if they are numbers or dates, and else 0, 1, ...
    n_intervals, max_half_width, regions, prior, sampler, draws, tune, chains, cores
        As in ``bayesift.functional``, whose defaults None stands for.
    random_state : int or RandomState, optional

    Attributes
    ----------
    coef_ : ndarray, shape (n_features,)
        β(t) times the trapezoid weights, so that ``X @ coef_ + intercept_`` is the prediction.
    intercept_ : float
    beta_, support_probability_ : ndarray, shape (n_features,)
        The posterior mean of β(t), and the probability that it is not zero.
    fit_ : FunctionalFit
    """

    def __init__(
        self,
        *,
        grid: Any = None,
        n_intervals: Any = "auto",
        max_half_width: float | None = None,
        regions: Any = None,
        prior: Any = None,
        sampler: str = "collapsed",
        draws: int | None = None,
        tune: int | None = None,
        chains: int | None = None,
        cores: int | None = None,
        random_state: Any = None,
    ) -> None:
        self.grid = grid
        self.n_intervals = n_intervals
        self.max_half_width = max_half_width
        self.regions = regions
        self.prior = prior
        self.sampler = sampler
        self.draws = draws
        self.tune = tune
        self.chains = chains
        self.cores = cores
        self.random_state = random_state

    def fit(self, X: Any, y: Any) -> Self:
        """Fit to curves X, (n, n_features), and y, (n,)."""
        headers = getattr(X, "columns", None)
        grid = self.grid
        if grid is None and headers is not None and all(map(is_point, headers)):
            grid = list(headers)
        X, y = self._training_data(X, y, min_features=2)
        self.fit_ = bayesift.functional(
            X,
            y,
            grid,
            n_intervals=self.n_intervals,
            max_half_width=self.max_half_width,
            regions=self.regions,
            prior=self.prior,
            sampler=self.sampler,
            **self._sampling(),
        )
        (curves,) = self.fit_.curves.values()
        coefficient = self.fit_.coefficient()
        steps = np.diff(curves.grid)
        trapezoid = (np.r_[0, steps] + np.r_[steps, 0]) / 2
        order = slice(None, None, -1 if curves.descending else 1)
        self.beta_ = coefficient["mean"].to_numpy()[order].copy()
        self.support_probability_ = coefficient["support"].to_numpy()[order].copy()
        self.coef_ = self.beta_ * trapezoid[order]
        self.intercept_ = float(self.fit_.fitted.mean() - X.mean(axis=0) @ self.coef_)
        return self

    def predict_interval(self, X: Any, ci_prob: float = 0.95) -> np.ndarray:
        """The lower and upper bounds for a new observation at each row of X, (n, 2)."""
        X = self._checked(X)
        return self.fit_.predict(X, ci_prob=ci_prob)[["lower", "upper"]].to_numpy()
