"""Both methods as scikit-learn regressors and classifiers. They need the ``sklearn`` extra."""

try:
    from sklearn.utils.validation import validate_data  # noqa: F401
except ImportError as error:
    raise ImportError(
        "bayesift.estimators needs scikit-learn 1.6 or later: pip install scikit-learn."
    ) from error

from bayesift.estimators.functional import FunctionalClassifier, FunctionalRegressor
from bayesift.estimators.selection import SelectionClassifier, SelectionRegressor

__all__ = [
    "FunctionalClassifier",
    "FunctionalRegressor",
    "SelectionClassifier",
    "SelectionRegressor",
]
