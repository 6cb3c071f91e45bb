"""The posterior of g given a model."""

import numpy as np
import pytest
from scipy.integrate import cumulative_trapezoid

from bayesift.custom_steps.selection.table import Shape
from bayesift.models.selection.priors import PRIORS, log_evidence_given_g


@pytest.mark.parametrize("name", ["hyper-g", "hyper-g/n", "zellner-siow", "robust"])
@pytest.mark.parametrize(("n", "k"), [(12, 1), (250, 6), (5000, 200)])
@pytest.mark.parametrize("count", [3, 600])
def test_quantiles_match_quadrature_for_few_odds_and_for_many(name, n, k, count):
    prior, shape = PRIORS[name], Shape(n, 300, k, 1, k, n - 1.0)
    odds, levels = np.linspace(0, 8 * k / n, count), np.random.default_rng(0).random(count)
    found = prior.posterior_g(shape, odds, np.arange(count), levels)
    x = np.linspace(-25, 40, 40_000)
    g = prior.least(shape) + np.exp(x)
    for i in range(0, count, 1 + count // 10):
        logs = log_evidence_given_g(shape, odds[i], g) + prior.log_density(g, shape) + x
        cdf = cumulative_trapezoid(np.exp(logs - logs.max()), initial=0)
        assert np.interp(found[i], g, cdf / cdf[-1]) == pytest.approx(levels[i], abs=0.002)
