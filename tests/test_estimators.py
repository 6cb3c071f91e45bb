import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_allclose
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import GridSearchCV, GroupKFold, cross_val_score, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import bayesift as bs
from bayesift.estimators import (
    FunctionalClassifier,
    FunctionalRegressor,
    SelectionClassifier,
    SelectionRegressor,
)

QUICK = {"draws": 30, "tune": 30, "chains": 1, "cores": 1, "random_state": 0}

pytestmark = pytest.mark.filterwarnings("ignore::bayesift.ConvergenceWarning")


@parametrize_with_checks(
    [
        SelectionRegressor(**QUICK),
        SelectionClassifier(**QUICK),
        FunctionalRegressor(**QUICK),
        FunctionalClassifier(**QUICK),
    ]
)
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
    assert_allclose(regressor.predict(X), X @ regressor.coef_ + regressor.intercept_)
    pipeline = make_pipeline(StandardScaler(), FunctionalRegressor(**QUICK))
    assert cross_val_score(pipeline, X, y, cv=2).min() > 0.85


@pytest.mark.parametrize("kind", [list, np.array, lambda mask: pd.Series(mask, [*"abcdef"])[::-1]])
def test_always_may_be_a_mask(table, kind):
    fitted = SelectionRegressor(always=kind([False, False, True, False, False, False])).fit(*table)
    assert fitted.fit_.always == ("c",)
    with pytest.raises(bs.DataError, match="each of the 6 features"):
        SelectionRegressor(always=[True, False]).fit(*table)


TAU = dict(zip("abcdef", [0.9, 0.8, 0.7, 0.1, 0.2, 0.3], strict=True))


@pytest.mark.parametrize("tau", [TAU, [*TAU.values()], [*TAU.values()][1:]])
def test_a_prior_for_each_feature_survives_a_constant_one(table, tau):
    X, y = table
    fitted = SelectionRegressor(model_prior=bs.priors.Bernoulli(tau), always=["a"])
    prior = fitted.fit(X.assign(c=1.0), y).fit_.prior_inclusion
    assert prior.to_dict() == pytest.approx({"a": 1, "b": 0.8, "d": 0.1, "e": 0.2, "f": 0.3})


def test_a_constant_feature_gives_its_prior_mean_to_the_intercept(table):
    X, y = table
    prior = bs.priors.Zellner(1, mean=[1, 0, 2, 3, 0, -1, 0], intercept_inside=True)
    fitted = SelectionRegressor(prior=prior).fit(X.assign(c=2.0), y)
    prior = bs.priors.Zellner(1, mean=[7, 0, 2, 0, -1, 0], intercept_inside=True)
    expected = bs.select(X.drop(columns="c"), y, prior=prior).predict_mean(X)
    assert_allclose(fitted.predict(X), expected)


def test_a_classifier_gives_the_library_s_probabilities(table):
    X, y = table
    labels = np.where(y + np.random.default_rng(1).logistic(size=80) > 3, "yes", "no")
    fitted = SelectionClassifier(random_state=0).fit(X, labels)
    expected = bs.select(X, labels, random_seed=0).predict(X)
    assert list(fitted.get_feature_names_out()[:1]) == ["b"]
    assert_allclose(fitted.predict_proba(X)[:, 1], expected["mean"])
    assert_allclose(fitted.predict_interval(X), expected[["lower", "upper"]])
    assert np.array_equal(fitted.predict(X) == "yes", expected["mean"] > 0.5)
    # A regressor fits two values by the same model, and predicts on their scale.
    numbers = SelectionRegressor(random_state=0).fit(X, np.where(labels == "yes", 7, 5))
    assert_allclose(numbers.predict(X), 5 + 2 * expected["mean"])
    assert SelectionRegressor(family="gaussian").fit(X, y > 3).fit_.family == "gaussian"


@pytest.mark.parametrize("kind", [SelectionRegressor, FunctionalRegressor])
def test_counts_are_predicted_as_rates_with_their_offset(table, kind):
    X, rng = table[0], np.random.default_rng(2)
    exposure = rng.uniform(1, 50, 80)
    rate = exposure * np.exp(X["b"] - 3)
    fitted = kind(family="poisson", **QUICK).fit(X, rng.poisson(rate), offset=np.log(exposure))
    assert_allclose(fitted.predict(X, offset=np.log(exposure)), rate, rtol=0.25)
    assert_allclose(fitted.coef_, [0, 1, 0, 0, 0, 0], atol=0.1)


@pytest.mark.parametrize("kind", [SelectionRegressor, FunctionalRegressor])
def test_groups_reach_the_fit_and_its_predictions(table, kind):
    X, y = (part.set_axis(np.arange(80)[::-1]) for part in table)
    site = pd.Series(np.repeat([*"pqrstuvw"], 10), X.index)
    y = y + np.repeat(np.random.default_rng(3).normal(0, 3, 8), 10)
    fitted = kind(**QUICK).fit(X, y, groups=site)
    assert (
        (y - fitted.predict(X, groups=list(site))).std() < 0.7 < 2 < (y - fitted.predict(X)).std()
    )
    known, new = (np.diff(fitted.predict_interval(X, groups=given)) for given in (site, None))
    assert (2 * known < new).all()
    with sklearn.config_context(enable_metadata_routing=True):
        routed = kind(**QUICK).set_fit_request(groups=True)
        found = cross_validate(
            routed, X, y, cv=GroupKFold(2), params={"groups": site}, return_estimator=True
        )
    assert [len(part.fit_.group_effects()) for part in found["estimator"]] == [4, 4]


def test_preprocessing_and_a_period_reach_the_fit(table):
    X, y = table
    options = {"preprocess": "snv", "period": 6}
    fitted = FunctionalRegressor(**options, **QUICK).fit(X, y)
    assert_allclose(fitted.predict(3 * X + 1), fitted.predict(X))
    sampling = {"draws": 30, "tune": 30, "chains": 1, "random_seed": 0}
    expected = bs.functional(X.to_numpy(), y, **options, **sampling)
    assert_allclose(fitted.beta_, expected.coefficient()["mean"])


@pytest.mark.parametrize("name", ["groups", "offset"])
@pytest.mark.parametrize(
    "kind", [SelectionRegressor, SelectionClassifier, FunctionalRegressor, FunctionalClassifier]
)
def test_a_routed_score_gets_what_the_fit_got(kind, name):
    rng, group = np.random.default_rng(0), np.arange(120) % 10
    X, shift = rng.normal(size=(120, 3)), np.where(group < 5, -6.0, 6.0)
    y = X[:, 0] + shift + rng.normal(size=120)
    y = y > 0 if sklearn.base.is_classifier(kind()) else y
    given = {name: group if name == "groups" else shift}
    with sklearn.config_context(enable_metadata_routing=True):
        estimator = kind(**QUICK).set_fit_request(**{name: True})
        # X explains a fortieth of y, so a score that lacked them would be no better than chance.
        assert cross_val_score(estimator, X, y, params=given, cv=2).min() > 0.9


def test_a_search_through_a_pipeline_scores_with_the_offset(table):
    X, y = table
    offset = 10 * np.random.default_rng(1).normal(size=len(y))
    with sklearn.config_context(enable_metadata_routing=True):
        last = SelectionRegressor().set_fit_request(offset=True).set_score_request(offset=True)
        grid = {"selectionregressor__max_size": [1, 2]}
        search = GridSearchCV(make_pipeline(StandardScaler(), last), grid, cv=2)
        search.fit(X, y + offset, offset=offset)
    assert search.best_params_ == {"selectionregressor__max_size": 2}
