"""Fits from summary statistics: equal to those of the rows, and safe from the usual mistakes."""

import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import bayesift as bs

QUICK = {"draws": 200, "tune": 60, "chains": 2, "random_seed": 1}
N, CAUSAL = 20_000, ("x10", "x41")


def neighbours(rng, n, p, rho):
    X = rng.standard_normal((n, p))
    for j in range(1, p):
        X[:, j] = rho * X[:, j - 1] + np.sqrt(1 - rho**2) * X[:, j]
    return X


def marginals(X, y):
    X, y = X - X.mean(axis=0), y - y.mean()
    squares = (X**2).sum(axis=0)
    bhat = y @ X / squares
    return bhat, np.sqrt((y @ y / squares - bhat**2) / (len(y) - 2))


@pytest.fixture(scope="module")
def study():
    """Scores near 40 and 25 among 80 correlated columns, their own R, and one from 300 others."""
    rng = np.random.default_rng(0)
    X = neighbours(rng, N, 80, 0.95)
    bhat, se = marginals(X, 0.35 * X[:, 10] - 0.25 * X[:, 41] + rng.standard_normal(N))
    return bhat / se, np.corrcoef(X.T), np.corrcoef(neighbours(rng, 300, 80, 0.95).T)


def true_and_false(fit):
    hits = [any(term in CAUSAL for term in terms) for terms in fit.credible_sets()["terms"]]
    return sum(hits), len(hits) - sum(hits)


@pytest.mark.parametrize("options", [{}, {"prior": "robust", "always": "age", "max_size": 4}])
def test_slopes_and_errors_give_the_fit_of_the_rows(options):
    X = bs.datasets.bodyfat()
    y = X.pop("bodyfat")
    bhat, se = marginals(X.to_numpy(), y.to_numpy())
    R = X.corr().iloc[::-1]
    fit = bs.select_summary(
        bhat=pd.Series(bhat, X.columns), se=se, R=R, n=len(y), var_y=y.var(), **options
    )
    rows = bs.select(X - X.mean(), y - y.mean(), **options)
    assert (fit.n_obs, fit.warnings) == (len(y), [])
    assert_allclose(fit.inclusion_log_bf, rows.inclusion_log_bf, atol=1e-7)
    assert_allclose(fit.summary()[["mean", "sd"]], rows.summary()[["mean", "sd"]], atol=1e-7)
    new = (X - X.mean())[:3]
    assert_allclose(fit.predict(new), rows.predict(new), atol=0.01)


@settings(max_examples=25)
@given(st.integers(0, 10**6), st.sampled_from([6, 9, 400]), st.integers(1, 10), st.booleans())
def test_scores_give_the_inclusion_of_the_rows(seed, n, p, copied):
    rng = np.random.default_rng(seed)
    X = neighbours(rng, n, p, 0.7)
    X[:, -1] = -2 * X[:, 0] if copied else X[:, -1]
    y = X[:, 0] + rng.standard_normal(n)
    bhat, se = marginals(X, y)
    fit = bs.select_summary(bhat / se, np.atleast_2d(np.corrcoef(X.T)), n, reference="same")
    assert_allclose(fit.inclusion, bs.select(X, y).inclusion, atol=1e-6)


def test_the_rows_own_correlations_raise_no_alarm(study):
    fit = bs.select_summary(*study[:2], N, **QUICK)
    assert (true_and_false(fit), fit.warnings) == ((2, 0), [])


def test_correlations_from_other_rows_give_no_false_set(study):
    z, _, other = study
    with pytest.warns(UserWarning, match="noisier than R allows, most of all at 'x"):
        fit = bs.select_summary(z, other, N, **QUICK)
    assert true_and_false(fit) == (2, 0)
    assert "noisier" in fit.warnings[0]
    assert true_and_false(bs.select_summary(z, other, N, reference=300, **QUICK)) == (2, 0)
    trusting = bs.select_summary(z, other, N, reference="same", max_size=6, **QUICK)
    assert true_and_false(trusting)[1] > 0


@pytest.mark.parametrize("wrong", [[12], [10, 44], [7, 8, 39]])
def test_reversed_signs_are_named_and_mended(study, wrong):
    z, R, _ = study
    names = ", ".join(f"'x{j}'" for j in wrong)
    with pytest.warns(UserWarning, match=f"scores of {names} contradict"):
        fit = bs.select_summary(np.where(np.isin(np.arange(80), wrong), -z, z), R, N, **QUICK)
    assert_allclose(fit.inclusion, bs.select_summary(z, R, N, **QUICK).inclusion)


def test_many_reversed_signs_are_refused(study):
    z, R, _ = study
    with pytest.raises(bs.DataError, match=r"'x3', 'x7'.*gone unseen"):
        bs.select_summary(np.where(np.arange(80) % 4 == 3, -z, z), R, N)


@pytest.mark.parametrize("spoil", [np.square, np.abs, lambda R: (R**2).round(3)])
def test_correlations_without_their_signs_are_refused(spoil):
    rng = np.random.default_rng(1)
    X = neighbours(rng, 2000, 60, 0.8) * rng.choice([-1, 1], 60)
    bhat, se = marginals(X, 0.2 * X[:, 10] + rng.standard_normal(2000))
    with pytest.raises(bs.DataError, match="squared or absolute"):
        bs.select_summary(bhat / se, spoil(np.corrcoef(X.T)), 2000)


def test_a_matrix_that_rounding_left_indefinite_is_mended(study):
    z, R, _ = study
    rounded = (R * 25).round() / 25
    with pytest.warns(UserWarning, match="not positive semidefinite.*at 'x"):
        assert true_and_false(bs.select_summary(z, rounded, N, **QUICK)) == (2, 0)
    rounded[20, 21] = rounded[21, 20] = -0.95
    with pytest.raises(bs.DataError, match=r"too far.*'x2[01]', 'x2[01]'"):
        bs.select_summary(z, rounded, N)


def test_what_needs_rows_is_refused_and_the_rest_is_saved(tmp_path):
    R = 0.9 ** np.abs(np.arange(6) - np.arange(6)[:, None])
    with pytest.warns(UserWarning, match="reversed"):
        fit = bs.select_summary(20 * R[0] * [1, 1, 1, -1, 1, 1], R, 5000)
    fit.save(tmp_path / "fit.nc")
    for other in (fit, bs.load(tmp_path / "fit.nc"), pickle.loads(pickle.dumps(fit))):
        assert (other.n_obs, other.warnings, repr(other)) == (5000, fit.warnings, repr(fit))
        assert not hasattr(other.idata, "log_likelihood")
        for name in (
            "fitted",
            "residuals",
            "model",
            "outliers",
            "cross_validate",
            "plot_residuals",
        ):
            with pytest.raises(bs.DataError, match="summary statistics"):
                getattr(other, name)()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"bhat": [1, 2]}, "either z"),
        ({"n": None}, "number of rows"),
        ({"z": [1, 2, 3]}, "3 values"),
        ({"z": [1, np.nan]}, "missing or infinite for 'x1'"),
        ({"z": None, "bhat": [1, 2], "se": [0, 1]}, "se is not positive for 'x0'"),
        ({"R": [[2, 0], [0, 1]]}, "not covariances"),
        ({"R": [[1, 0.5], [0, 1]]}, "not symmetric"),
        (
            {"R": pd.DataFrame(np.eye(2), columns=["a", "b"]), "z": pd.Series({"a": 1, "c": 2})},
            "no 'c'",
        ),
        ({"reference": "panel"}, "reference"),
        ({"prior": "jeffreys"}, "intercept"),
    ],
)
def test_bad_input_is_named(changes, message):
    with pytest.raises(bs.DataError, match=message):
        bs.select_summary(**{"z": [1.0, 2.0], "R": np.eye(2), "n": 100} | changes)
