"""What the estimators of both methods share: checks of the data, and the kinds of response."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.metrics import accuracy_score, r2_score
from sklearn.utils import Tags, get_tags
from sklearn.utils.metadata_routing import MetadataRequest
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from bayesift.data.arguments import Column, Tabular
from bayesift.data.errors import DataError
from bayesift.data.tables.inputs import MIN_ROWS

RandomState = int | np.random.RandomState | None


class Estimator(BaseEstimator):
    """The base of the four estimators.

    The method (selection or functional) supplies ``fit`` and :meth:`_new_rows`. The kind of
    response (regressor or classifier) supplies :meth:`_coded`.
    """

    fit_: Any
    random_state: RandomState

    def _coded(self, y: np.ndarray) -> tuple[np.ndarray, str]:
        """The response as numbers, and the name of its family."""
        raise NotImplementedError

    def _new_rows(self, X: np.ndarray) -> tuple[Tabular, dict[str, str]]:
        """The first argument of the fit's predictions, and any others that the method needs."""
        raise NotImplementedError

    def _training_data(
        self, X: ArrayLike, y: ArrayLike, features: int
    ) -> tuple[np.ndarray, np.ndarray, str]:
        matrix, response = validate_data(
            self, X, y, ensure_min_samples=MIN_ROWS, ensure_min_features=features, **self._reading()
        )
        return matrix, *self._coded(response)

    def _reading(self) -> dict[str, Any]:
        finite = "allow-nan" if get_tags(self).input_tags.allow_nan else True
        return {"dtype": np.float64, "ensure_all_finite": finite}

    def _sampling(self) -> dict[str, Any]:
        settings = {name: getattr(self, name) for name in ("draws", "tune", "chains", "cores")}
        settings = {name: value for name, value in settings.items() if value is not None}
        seed = self.random_state
        if isinstance(seed, np.random.RandomState):
            seed = seed.randint(2**31 - 1)
        return {**settings, "random_seed": seed, "progressbar": False}

    def _predicted(
        self,
        method: str,
        X: ArrayLike,
        groups: ArrayLike | None,
        offset: ArrayLike | None,
        **options: float,
    ) -> Any:
        check_is_fitted(self)
        new, own = self._new_rows(validate_data(self, X, reset=False, **self._reading()))
        rows = {"groups": by_position(groups), "offset": by_position(offset)}
        return getattr(self.fit_, method)(new, **own, **rows, **options)

    def _as_given(self, values: np.ndarray) -> np.ndarray:
        """The fit's predictions on the scale of the response as it was given."""
        return values

    def get_metadata_routing(self) -> MetadataRequest:
        """Say which metadata, such as ``groups``, a pipeline should pass to each method.

        Returns
        -------
        MetadataRequest
            Unless it has been set otherwise, ``score`` asks for what ``fit`` does.
        """
        routing = super().get_metadata_routing()
        for name, alias in routing.score.requests.items():
            if alias is None:
                routing.score.add_request(param=name, alias=routing.fit.requests.get(name))
        return routing

    def predict_interval(
        self,
        X: ArrayLike,
        ci_prob: float = 0.95,
        groups: ArrayLike | None = None,
        offset: ArrayLike | None = None,
    ) -> np.ndarray:
        """Predictive intervals for new observations, or for the mean of a two-valued response.

        Parameters
        ----------
        X : array of shape (n, n_features)
        ci_prob : float, default 0.95
            The probability of each interval.
        groups, offset : array, optional
            As in ``fit``. Rows without ``groups`` are taken to be of new groups.

        Returns
        -------
        ndarray of shape (n, 2)
            The lower and the upper bounds.
        """
        table = self._predicted("predict", X, groups, offset, ci_prob=ci_prob)
        return self._as_given(table[["lower", "upper"]].to_numpy())


def by_position(values: ArrayLike | None) -> Column | None:
    """Values for the rows, matched by position as scikit-learn does, whatever their index."""
    if values is None or np.isscalar(values):
        return values
    if isinstance(values, pd.DataFrame):
        return values.reset_index(drop=True)
    array = np.asarray(values)
    return pd.DataFrame(array).add_prefix("group") if array.ndim == 2 else array


class Regressor(RegressorMixin, Estimator):
    """Predicts the expected value of a number."""

    family: str

    def _coded(self, y: np.ndarray) -> tuple[np.ndarray, str]:
        y = y.astype(np.float64)
        self._range = y.min(), y.max()
        return y, self.family

    def _as_given(self, values: np.ndarray) -> np.ndarray:
        """A two-valued response is fitted as 0 and 1, and predicted between its own two values."""
        low, high = self._range
        return low + values * (high - low) if len(self.fit_.classes or ()) == 2 else values

    def predict(
        self, X: ArrayLike, groups: ArrayLike | None = None, offset: ArrayLike | None = None
    ) -> np.ndarray:
        """The posterior mean of the response.

        Parameters
        ----------
        X : array of shape (n, n_features)
        groups, offset : array, optional
            As in ``fit``. Rows without ``groups`` are taken to be of new groups.

        Returns
        -------
        ndarray of shape (n,)
        """
        mean = self._predicted("predict_mean", X, groups, offset)
        return self._as_given(mean)

    def score(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        offset: ArrayLike | None = None,
    ) -> float:
        """The R² of ``predict(X, groups, offset)`` against y.

        Parameters
        ----------
        X : array of shape (n, n_features)
        y : array of shape (n,)
        sample_weight : array of shape (n,), optional
        groups, offset : array, optional
            As in ``fit``. Rows without ``groups`` are taken to be of new groups.

        Returns
        -------
        float
        """
        return r2_score(y, self.predict(X, groups, offset), sample_weight=sample_weight)


class Classifier(ClassifierMixin, Estimator):
    """Predicts which of two classes a row is in, by logistic regression."""

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags

    def _coded(self, y: np.ndarray) -> tuple[np.ndarray, str]:
        check_classification_targets(y)
        classes, codes = np.unique(y, return_inverse=True)
        if len(classes) == 1:
            raise DataError("y holds one class only. Give rows of both classes.")
        if len(classes) > 2:
            raise DataError(
                f"Only binary classification is supported. y holds {len(classes)} classes: wrap "
                "the estimator in sklearn.multiclass.OneVsRestClassifier."
            )
        self.classes_ = classes
        return codes.astype(np.float64), "bernoulli"

    def predict_proba(
        self, X: ArrayLike, groups: ArrayLike | None = None, offset: ArrayLike | None = None
    ) -> np.ndarray:
        """The posterior probability of each class.

        Parameters
        ----------
        X : array of shape (n, n_features)
        groups, offset : array, optional
            As in ``fit``. Rows without ``groups`` are taken to be of new groups.

        Returns
        -------
        ndarray of shape (n, 2)
            A column for each of ``classes_``.
        """
        chance = self._predicted("predict_mean", X, groups, offset)
        return np.column_stack([1 - chance, chance])

    def predict(
        self, X: ArrayLike, groups: ArrayLike | None = None, offset: ArrayLike | None = None
    ) -> np.ndarray:
        """The more probable class of each row.

        Parameters
        ----------
        X : array of shape (n, n_features)
        groups, offset : array, optional
            As in ``fit``. Rows without ``groups`` are taken to be of new groups.

        Returns
        -------
        ndarray of shape (n,)
        """
        likelier = self.predict_proba(X, groups, offset).argmax(axis=1)
        return self.classes_[likelier]

    def score(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        offset: ArrayLike | None = None,
    ) -> float:
        """The accuracy of ``predict(X, groups, offset)`` against y.

        Parameters
        ----------
        X : array of shape (n, n_features)
        y : array of shape (n,)
        sample_weight : array of shape (n,), optional
        groups, offset : array, optional
            As in ``fit``. Rows without ``groups`` are taken to be of new groups.

        Returns
        -------
        float
        """
        return accuracy_score(y, self.predict(X, groups, offset), sample_weight=sample_weight)
