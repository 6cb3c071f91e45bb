import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import bayesift as bs
from bayesift.estimators import FunctionalRegressor, SelectionRegressor

QUICK = {"draws": 30, "tune": 30, "chains": 1, "cores": 1, "random_state": 0}

pytestmark = pytest.mark.filterwarnings("ignore::bayesift.ConvergenceWarning")


@parametrize_with_checks([SelectionRegressor(cores=1), FunctionalRegressor(**QUICK)])
def test_scikit_learn_s_checks(estimator, check):
    check(estimator)


@pytest.fixture
def table():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(3, size=(80, 6)), columns=list("abcdef"))
    return X, 2 * X["b"] - X["e"] + 0.5 * rng.normal(size=80)


@pytest.mark.parametrize("rule", ["average", "best", "median"])
def test_selection_predicts_as_the_library_does(table, rule):
    X, y = table
    regressor = SelectionRegressor(estimator_rule=rule, always=[0]).fit(X, y)
    expected = bs.select(X, y, always=["a"]).predict(X, estimator=rule)
    assert_allclose(regressor.predict(X), expected["mean"])
    assert_allclose(regressor.predict_interval(X), expected[["lower", "upper"]])


def test_selection_feeds_a_pipeline(table):
    X, y = table
    pipeline = make_pipeline(StandardScaler(), SelectionRegressor(), LinearRegression())
    pipeline.set_output(transform="pandas").fit(X, y)
    assert list(pipeline[:-1].get_feature_names_out()) == ["b", "e"]
    assert cross_val_score(pipeline, X, y, cv=3).min() > 0.85


def test_a_feature_that_is_constant_in_a_fold_gets_no_weight(table):
    X, y = table
    regressor = SelectionRegressor().fit(X.assign(c=0.0), y)
    assert (regressor.inclusion_[2], regressor.coef_[2]) == (0, 0)
    assert_allclose(regressor.predict(X), bs.select(X.drop(columns="c"), y).predict(X)["mean"])


def test_curves_keep_the_order_of_their_features(table):
    X, y = table
    X.columns = ["9", "7", "6", "3", "2", "0"]
    regressor = FunctionalRegressor(**QUICK).fit(X, y)
    assert list(regressor.fit_.coefficient().index) == [0, 2, 3, 6, 7, 9]
    assert_allclose(regressor.coef_, [0, 2, 0, 0, -1, 0], atol=0.25)
    assert_allclose(regressor.predict(X + 1), regressor.fit_.predict(X + 1)["mean"])
    pipeline = make_pipeline(StandardScaler(), FunctionalRegressor(**QUICK))
    assert cross_val_score(pipeline, X, y, cv=2).min() > 0.85
