import numpy as np
import pytest
from scipy import stats

from bayesift.inference.convergence import convergence
from bayesift.studies.functional_regression import fused_lasso
from bayesift.studies.functional_regression.fused_lasso import (
    WEIGHTS,
    FusedLassoStep,
    fused_lasso_model,
)

RNG = np.random.default_rng(0)
X = RNG.normal(size=(8, 2))
X -= X.mean(axis=0)
Y = X @ [1.0, 0.3] + RNG.normal(size=8)


def test_the_normaliser_is_the_integral_of_the_prior():
    # Coefficients of the same sign, then of opposite signs.
    exact = 2 / (WEIGHTS * (1 + WEIGHTS)) + 2 / (1 + WEIGHTS) ** 2
    np.testing.assert_allclose(fused_lasso.log_normalisers(2), np.log(exact), atol=2e-3)


def exact_means():
    """β, |β₁ − β₂| and ω's index, by summing over a grid, with λ and the intercept integrated."""
    axis = np.sinh(np.linspace(-5, 5, 241)) / 10
    level, gap = (part.ravel() for part in np.meshgrid(axis, axis))
    area = np.outer(np.gradient(axis), np.gradient(axis)).ravel()
    beta = np.array([level + gap / 2, level - gap / 2])
    rss = np.sum((Y[:, None] - Y.mean() - X @ beta) ** 2, axis=0)
    penalty = WEIGHTS[:, None] * np.abs(beta).sum(axis=0) + np.abs(gap)
    density = sum(
        sigma**-9 * np.exp(-rss / 2 / sigma**2) * (0.01 + penalty / sigma) ** -2.1
        for sigma in np.geomspace(0.2, 8, 20)
    )
    density *= area / np.exp(fused_lasso.log_normalisers(2))[:, None]
    density /= density.sum()
    return [
        *np.array([*beta, np.abs(gap)]) @ density.sum(axis=0),
        np.arange(46) @ density.sum(axis=1),
    ]


@pytest.mark.long
def test_the_step_matches_quadrature_and_a_wrong_normaliser_does_not():
    exact = exact_means()
    for power, right in ((1, True), (0.5, False)):
        with fused_lasso_model(X, Y):
            step = FusedLassoStep(X=X, y=Y)
        step.rng, step.log_normalisers = np.random.default_rng(1), power * step.log_normalisers
        point, draws = {"beta": np.ones(2), "log_sigma": 0.0, "weight_index": 0}, []
        for _ in range(5000):
            point, _ = step.step(point)
            draws.append([*point["beta"], np.ptp(point["beta"]), point["weight_index"]])
        errors = np.abs(np.mean(draws, axis=0) - exact) / convergence(np.array([draws])).mcse
        assert (errors.max() < 4) == right


def test_the_declared_density_is_the_stated_one():
    point = {"intercept": 0.2, "log_sigma": 0.4, "rate": 1.5, "weight_index": 30, "beta": [1, -0.5]}
    sigma, weight = np.exp(0.4), WEIGHTS[30]
    expected = (
        stats.norm.logpdf(Y, 0.2 + X @ point["beta"], sigma).sum()
        + stats.gamma.logpdf(1.5, 0.1, scale=100)
        - np.log(46)
        - 1.5 / sigma * (weight * 1.5 + 1.5)
        + 2 * np.log(1.5 / sigma)
        - fused_lasso.log_normalisers(2)[30]
    )
    logp = fused_lasso_model(X, Y).compile_logp(mode="FAST_COMPILE")
    assert logp(point) == pytest.approx(expected)
