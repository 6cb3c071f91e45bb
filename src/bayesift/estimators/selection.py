"""Variable selection as a regressor and a classifier, each of them a feature selector too."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.feature_selection import SelectorMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from bayesift.data.arguments import check_choice
from bayesift.data.errors import DataError
from bayesift.data.source import is_constant, suggestion
from bayesift.estimators.base import Classifier, Estimator, RandomState, Regressor, by_position
from bayesift.models.selection.model_priors import Bernoulli, ModelPrior
from bayesift.models.selection.priors import Prior
from bayesift.selection_call import select


@dataclass(kw_only=True, repr=False, eq=False)
class _Selection(SelectorMixin, Estimator):
    prior: Prior | str = "hyper-g/n"
    model_prior: ModelPrior | str | None = None
    method: str = "auto"
    always: ArrayLike | None = None
    max_size: int | None = None
    impute: bool = False
    estimator_rule: str = "average"
    threshold: float = 0.5
    draws: int | None = None
    tune: int | None = None
    chains: int | None = None
    cores: int | None = None
    random_state: RandomState = None

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = bool(self.impute)
        return tags

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        weights: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        offset: ArrayLike | None = None,
    ) -> Self:
        """Find the posterior over the subsets of the features.

        Parameters
        ----------
        X : array of shape (n, n_features)
        y : array of shape (n,)
        weights : array of shape (n,), optional
            Precisions. They are not scikit-learn's ``sample_weight``, under which a weight of 2
            means the row seen twice.
        groups : array of shape (n,) or (n, n_groupings), optional
            Labels of the rows that are not independent.
        offset : array of shape (n,), optional
            A known part of the linear predictor.

        Returns
        -------
        self
        """
        check_choice("estimator_rule", self.estimator_rule, ["average", "best", "median"])
        if not 0 <= self.threshold <= 1:
            raise DataError(f"threshold must be a probability, not {self.threshold!r}.")
        X, y, family = self._training_data(X, y, features=1)
        table = self._new_rows(X)[0]
        low, high = (np.nan_to_num(extreme.reduce(X)) for extreme in (np.fmin, np.fmax))
        names, varying = table.columns, ~is_constant(low, high)
        forced = self._forced(list(names))
        self.fit_ = select(
            table if varying.all() else table.loc[:, varying],
            y,
            family=family,
            variance=getattr(self, "variance", None),
            prior=_prior_without(self.prior, pd.Series(low, names), varying),
            model_prior=_model_prior_without(self.model_prior, names, varying, forced),
            method=self.method,
            always=list(names[forced & varying]),
            max_size=self.max_size,
            impute=self.impute,
            weights=by_position(weights),
            groups=by_position(groups),
            offset=by_position(offset),
            **self._sampling(),
        )
        if self.estimator_rule == "average":
            means = self.fit_.coefficients
        else:
            means = self.fit_.model_coefficients(getattr(self.fit_, f"{self.estimator_rule}_model"))
        self.intercept_ = float(means.get("Intercept", 0.0))
        self.coef_ = means.reindex(names, fill_value=0.0).to_numpy(copy=True)
        self.inclusion_ = self.fit_.inclusion.reindex(names, fill_value=0.0).to_numpy(copy=True)
        return self

    def _new_rows(self, X: np.ndarray) -> tuple[pd.DataFrame, dict[str, str]]:
        names = getattr(self, "feature_names_in_", [f"x{j}" for j in range(X.shape[1])])
        return pd.DataFrame(X, columns=names, copy=False), {"estimator": self.estimator_rule}

    def _forced(self, names: list[str]) -> np.ndarray:
        """``always`` as a mask."""
        given: Any = [] if self.always is None else self.always
        items: list[Any] = [given] if np.isscalar(given) else list(given)
        if any(flags := [isinstance(item, bool | np.bool_) for item in items]):
            if not all(flags) or len(items) != len(names):
                raise DataError(
                    f"always: a mask needs True or False for each of the {len(names)} features."
                )
            if isinstance(given, pd.Series) and set(given.index) == set(names):
                items = list(given[names])
            return np.array(items)
        forced = np.zeros(len(names), bool)
        for item in items:
            is_position = isinstance(item, int | np.integer) and 0 <= item < len(names)
            if not is_position and item not in names:
                raise DataError(f"always: no feature {item!r}. {suggestion(str(item), names)}")
            forced[item if is_position else names.index(item)] = True
        return forced

    def _get_support_mask(self) -> np.ndarray:
        check_is_fitted(self)
        return self.inclusion_ >= self.threshold


def _model_prior_without(
    prior: ModelPrior | str | None, names: pd.Index, varying: np.ndarray, forced: np.ndarray
) -> ModelPrior | str | None:
    """A prior that has a value for each feature, less the values of the constant ones."""
    if varying.all() or not isinstance(prior, Bernoulli) or isinstance(prior.tau, float):
        return prior
    tau = prior.tau
    if not isinstance(tau, Mapping):
        owners = names if len(tau) == len(names) else names[~forced]
        if len(tau) != len(owners):
            raise DataError(f"tau has {len(tau)} values for {len(names)} features. Give one each.")
        tau = dict(zip(owners, tau, strict=True))
    constant = set(names[~varying])
    return replace(prior, tau={name: value for name, value in tau.items() if name not in constant})


def _prior_without(prior: Prior | str, row: pd.Series, varying: np.ndarray) -> Prior | str:
    """A prior with a mean for each feature, less the means of the constant ones.

    What a constant feature adds to the linear predictor moves to the intercept's mean.
    """
    if varying.all() or not isinstance(prior, Prior) or prior.mean is None:
        return prior
    mean, owners = prior.mean, ["Intercept"] * prior.intercept_inside + list(row.index)
    if not isinstance(mean, Mapping) and len(mean) != len(owners):
        raise DataError(f"The prior's mean has {len(mean)} values. Give {len(owners)}.")
    means = dict(mean if isinstance(mean, Mapping) else zip(owners, mean, strict=True))
    level = sum(means.pop(name, 0.0) * value for name, value in row[~varying].items())
    if prior.intercept_inside:
        means["Intercept"] = means.get("Intercept", 0.0) + level
    return replace(prior, mean=means)


@dataclass(kw_only=True, repr=False, eq=False)
class SelectionRegressor(_Selection, Regressor):
    """Bayesian variable selection, as a regressor and as a feature selector.

    Parameters
    ----------
    family, variance, prior, model_prior, method, max_size, impute, draws, tune, chains, cores
        As in ``bayesift.select``, whose defaults None stands for.
    always : list of feature names or positions, or a boolean mask, optional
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
        ``X @ coef_ + intercept_`` is the posterior mean of the linear predictor.
    inclusion_ : ndarray, shape (n_features,)
        The posterior probability of each feature. A feature that is constant in the training
        rows, as an indicator may be in one fold, is no candidate and gets 0.
    fit_ : SelectionFit

    Examples
    --------
    >>> from bayesift import datasets
    >>> men = datasets.bodyfat()
    >>> selector = SelectionRegressor().fit(men.drop(columns="bodyfat"), men["bodyfat"])
    >>> "abdomen" in selector.get_feature_names_out()
    True
    """

    family: str = "auto"
    variance: str | list[str] | None = None


class SelectionClassifier(_Selection, Classifier):
    """Bayesian variable selection for two classes, as a classifier and as a feature selector.

    It has the parameters of :class:`SelectionRegressor` but ``family`` and ``variance``, and its
    attributes with ``classes_``. ``coef_`` and ``intercept_`` are log odds of the second class.
    """
