"""The sampler through the front door: extreme data, and how chains are run and extended."""

import pickle

import numpy as np
import pandas as pd
import pytest
from functional_cases import QUICK, T, stepped
from functional_exact import chain_of, prepare

import bayesift as bs
from bayesift.inference.functional import chains

X, Y, BETA = stepped()
SIGNAL = (X @ BETA - X.mean(axis=0) @ BETA) / (X @ BETA).std()
SITE = np.arange(len(Y)) % 8


@pytest.mark.parametrize(
    "options",
    [{}, {"prior": bs.priors.NIG()}, {"sampler": "gibbs"}, {"groups": SITE}, {"family": "student"}],
    ids=["default", "NIG", "gibbs", "groups", "student"],
)
@pytest.mark.filterwarnings("ignore::bayesift.inference.convergence.ConvergenceWarning")
def test_the_size_of_the_response_changes_nothing(options):
    options = options | QUICK | {"draws": 50, "tune": 25}
    plain = bs.functional(X, Y, T, **options)
    for factor in (1e160, 1e-160):
        fit = bs.functional(X, Y * factor, T, **options)
        np.testing.assert_allclose(fit.fitted / factor, plain.fitted, atol=0.15)
        sigmas = [some.summary().loc["sigma", "mean"] for some in (fit, plain)]
        assert sigmas[0] / factor == pytest.approx(sigmas[1], rel=0.05)


def test_the_last_month_counts_like_any_other():
    rng = np.random.default_rng(0)
    rain = rng.gamma(4, 20, (60, 12))
    fit = bs.functional(rain, 0.1 * rain[:, 9:].sum(axis=1) + 0.3 * rng.normal(size=60), **QUICK)
    np.testing.assert_allclose(fit.coefficient()["mean"].iloc[9:], 0.1, atol=0.005)


def test_turning_a_circle_changes_nothing_beyond_monte_carlo_error():
    y = X[:, [28, 29, 0, 1]].sum(axis=1) + np.random.default_rng(0).normal(0, 6, len(X))
    found = []
    for turn in (0, 13):
        fit = bs.functional(np.roll(X, turn, axis=1), y, T, period=60, **QUICK | {"draws": 999})
        errors = fit.diagnostics(pointwise=True).query("quantity == 'beta'")["mcse"]
        found.append(np.roll([fit.coefficient()["mean"], errors], -turn, axis=1))
    (mean, error), (other, other_error) = found
    assert (np.abs(mean - other) < 4.5 * np.hypot(error, other_error)).all()
    assert mean[[29, 0]].min() > 0.2


def test_levels_of_one_and_three_rows_follow_the_shared_function():
    by = np.array(["one"] + ["three"] * 3 + ["many"] * (len(Y) - 4))
    fit = bs.functional(X, Y, T, by=by, **QUICK)
    for level in ("one", "three"):
        assert np.abs(fit.coefficient(level=level)["mean"] - BETA).max() < 0.1


@pytest.mark.filterwarnings("ignore::bayesift.inference.convergence.ConvergenceWarning")
def test_separated_classes_give_a_finite_answer_with_the_right_signs():
    """They mix slowly, and a run this short is not extended."""
    fit = bs.functional(X, SIGNAL > 0, T, **QUICK)
    mean = fit.coefficient()["mean"].to_numpy()
    assert np.corrcoef(mean, BETA)[0, 1] > 0.9
    assert np.abs(mean).max() < 100


def test_counts_in_the_millions_give_the_coefficient_to_many_digits():
    counts = np.random.default_rng(0).poisson(np.exp(14 + 0.2 * X @ BETA))
    fit = bs.functional(X, counts, T, family="poisson", **QUICK)
    np.testing.assert_allclose(fit.coefficient()["mean"], 0.1 * BETA, atol=2e-4)


def test_a_level_with_only_zeros_has_a_finite_coefficient_whatever_the_curves_origin():
    counts = np.random.default_rng(0).poisson(np.exp(SIGNAL)) * (SITE > 0)
    table = pd.DataFrame({"barren": SITE == 0})
    low, high = (
        bs.functional(X + shift, counts, T, covariates=table, family="poisson", **QUICK)
        for shift in (0, 273)
    )
    assert -30 < low.summary()["mean"].iloc[1] < -3
    np.testing.assert_allclose(high.fitted, low.fitted, rtol=0.1, atol=0.05)


@pytest.mark.long
def test_gross_outliers_do_not_move_the_student_fit():
    spoilt = Y + 1e6 * (np.arange(len(Y)) < 4)
    fit = bs.functional(X, spoilt, T, family="student", **QUICK)
    assert np.abs(fit.coefficient()["mean"] - BETA).max() < 0.1


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_birds_that_share_their_years_curve_show_no_effect(family):
    rng, year = np.random.default_rng(0), np.arange(120) // 6
    luck = rng.normal(size=20)[year]
    y = rng.normal(luck) if family == "gaussian" else rng.poisson(np.exp(3 + luck / 2))
    assert bs.functional(X[year], y, T, family=family, **QUICK).probability_no_effect > 0.5


def test_chains_that_disagree_go_on_and_are_thinned_evenly(monkeypatch):
    options = {"tune": 30, "chains": 2, "random_seed": 0, "n_intervals": 1}
    monkeypatch.setattr(chains, "_R_HAT", np.inf)
    long = bs.functional(X, Y, T, draws=4000, cores=1, **options).beta_draws()
    monkeypatch.setattr(chains, "_R_HAT", 0.0)
    monkeypatch.setattr(chains, "_MOST_THINNING", 4)
    thinned = bs.functional(X, Y, T, draws=1000, cores=2, **options).beta_draws()
    np.testing.assert_array_equal(thinned, long[:, 3::4])


@pytest.mark.parametrize("family", ["gaussian", "student"])
def test_a_chain_goes_on_alike_after_pickling(family):
    """As it does when a cluster extends it."""
    rows = bs.functional(X, Y, T, groups=SITE, **QUICK | {"draws": 200}).data.rows
    data, layout = prepare(X, Y, T, rows=rows, family=family)
    chain = chain_of(data, layout, Y, family=family)
    twin = pickle.loads(pickle.dumps(chain))
    np.testing.assert_array_equal(chain.run(5, False)["height"], twin.run(5, False)["height"])
