from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import linprog

from bayesift import studies
from bayesift.studies.functional_regression import rivals as functional_rivals
from bayesift.studies.variable_selection.rivals import dantzig_path

pytest.importorskip("sklearn")


def is_dantzig_optimum(X, y, bound, beta):
    """Check feasibility, and find multipliers that satisfy the Karush-Kuhn-Tucker conditions."""
    gram, correlation = X.T @ X / len(y), X.T @ (y - X @ beta) / len(y)
    tight, active = np.abs(correlation) > bound - 1e-7, np.abs(beta) > 1e-9
    multipliers = np.zeros(len(beta))
    multipliers[tight] = np.linalg.lstsq(gram[np.ix_(active, tight)], np.sign(beta[active]))[0]
    subgradient = gram @ multipliers
    return (
        np.abs(correlation).max() <= bound + 1e-7
        and np.allclose(subgradient[active], np.sign(beta[active]))
        and np.abs(subgradient).max() <= 1 + 1e-6
        and np.all(multipliers * correlation >= -1e-9)
    )


@given(seed=st.integers(0, 10_000), p=st.sampled_from([3, 10, 30]))
def test_dantzig_meets_its_optimality_conditions(seed, p):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(20, p)) + rng.normal(size=(20, 1))
    y = X[:, 0] - 2 * X[:, 1] + rng.normal(size=20)
    bounds = np.abs(X.T @ y).max() / 20 * np.array([1.1, 0.5, 0.1, 0.02])
    path = dantzig_path(X, y, bounds)
    assert not path[0].any()
    for bound, beta in zip(bounds, path, strict=True):
        assert is_dantzig_optimum(X, y, bound, beta)
    # Feasible for the wider bound, but not its optimum.
    assert not is_dantzig_optimum(X, y, bounds[1], path[2])


def test_dantzig_soft_thresholds_an_orthonormal_design():
    rng = np.random.default_rng(1)
    X, y = np.linalg.qr(rng.normal(size=(16, 5)))[0] * 4, rng.normal(size=16)
    ols = X.T @ y / 16
    expected = np.sign(ols) * np.maximum(np.abs(ols) - 0.15, 0)
    np.testing.assert_allclose(dantzig_path(X, y, np.array([0.15]))[0], expected, atol=1e-9)


@pytest.mark.parametrize("method", [studies.lasso, studies.elastic_net, studies.dantzig])
def test_selection_rivals_find_the_truth_in_any_units(method):
    problem = studies.example(1)(np.random.default_rng(2))
    task, units = problem.task(), np.geomspace(1e-3, 1e3, 10)
    estimate = method(task, np.random.default_rng(0))
    metrics = studies.score(problem, estimate)
    assert metrics["hits"] == 4
    assert metrics["rmse"] < 1.3
    rescaled = replace(task, X=task.X * units + 5, X_test=task.X_test * units + 5)
    again = method(rescaled, np.random.default_rng(0))
    np.testing.assert_allclose(again.prediction, estimate.prediction, atol=1e-5)


def test_component_paths_match_scikit_learn():
    from sklearn.cross_decomposition import PLSRegression
    from sklearn.decomposition import PCA

    problem = studies.curves(n_points=20)(np.random.default_rng(3))
    X, y = problem.X - problem.X.mean(axis=0), problem.y - problem.y.mean()
    pls, pcr = functional_rivals.pls_path(X, y), functional_rivals.component_path(X, y)
    for k in (1, 4, 9):
        expected = PLSRegression(k, scale=False).fit(X, y).coef_[0]
        np.testing.assert_allclose(pls[k - 1], expected, atol=1e-8)
        axes = PCA(k).fit(X).components_.T
        np.testing.assert_allclose(pcr[k - 1], axes @ np.linalg.lstsq(X @ axes, y)[0], atol=1e-8)
    np.testing.assert_allclose(pls[-1], np.linalg.lstsq(X, y)[0], atol=1e-6)


def test_flirti_solves_the_programme_written_in_the_differences():
    rng = np.random.default_rng(4)
    X, y, weight, bound = rng.normal(size=(15, 8)), rng.normal(size=15), 0.3, 0.1
    total = np.tril(np.ones((8, 8)))  # β from its first value and its differences.
    V = X @ total
    U = V / np.linalg.norm(V, axis=0)
    penalised = np.vstack([weight * total, np.eye(8)[1:]])
    zero, size = np.zeros((8, 15)), np.eye(15)
    best = linprog(
        np.r_[np.zeros(8), np.ones(15)],
        np.block([[penalised, -size], [-penalised, -size], [U.T @ V, zero], [-U.T @ V, zero]]),
        np.r_[np.zeros(30), bound * 15**0.5 + U.T @ y, bound * 15**0.5 - U.T @ y],
        bounds=(None, None),
    )
    assert best.fun > 0
    beta = functional_rivals.flirti_slopes(X, y, 1, weight, bound)[0]
    np.testing.assert_allclose(beta, total @ best.x[:8], atol=1e-7)


@pytest.mark.parametrize(
    "method",
    [
        studies.penalised_spline,
        studies.principal_components,
        studies.partial_least_squares,
        studies.flirti,
    ],
)
def test_functional_rivals_recover_a_clear_coefficient_per_unit_of_t(method):
    design = studies.curves("smooth", n_train=150, n_points=20, signal_to_noise=300)
    problem = design(np.random.default_rng(5))
    problem = replace(
        problem, grid=850 + 200 * problem.grid, coefficients=problem.coefficients / 200
    )
    estimate = method(problem.task(), np.random.default_rng(0))
    error = np.linalg.norm(estimate.coefficients - problem.coefficients)
    assert error < 0.15 * np.linalg.norm(problem.coefficients)
    assert studies.score(problem, estimate)["rmse"] < 0.1 * problem.y_test.std()


def test_simulated_designs_have_the_stated_moments():
    rng = np.random.default_rng(6)
    X = np.vstack([studies.example(2)(rng).X_test for _ in range(50)])
    correlation = np.corrcoef(X.T)
    assert correlation[[0, 2, 5], [1, 4, 9]] == pytest.approx(0.9, abs=0.01)
    assert correlation[[1, 4], [2, 5]] == pytest.approx(0, abs=0.04)
    problem = studies.curves(n_train=10_000)(rng)
    signal = np.trapezoid(problem.X * problem.coefficients, problem.grid)
    assert signal.var() / (problem.y - signal).var() == pytest.approx(5, rel=0.08)
    assert np.mean(problem.coefficients != 0) == pytest.approx(0.4, abs=0.02)
