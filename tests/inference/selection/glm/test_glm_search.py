"""The other families' sampler searches for hidden effects and runs on, as the Gaussian does."""

import numpy as np
import pytest

import bayesift as bs
from bayesift.inference.selection.engines import glm_chains

pytestmark = pytest.mark.filterwarnings("ignore::bayesift.ConvergenceWarning")


def test_a_pair_that_explains_nothing_apart_is_found(monkeypatch):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((300, 500))
    X[:, 400] = X[:, 3] + 0.01 * X[:, 400]
    y = 200 * (X[:, 3] - X[:, 400]) + rng.logistic(size=300) > 0

    def found():
        fit = bs.select(X, y, draws=50, tune=30, chains=1, random_seed=1)
        return fit.inclusion[["x3", "x400"]].min()

    assert found() > 0.99
    monkeypatch.setattr(glm_chains, "searched", lambda *_: np.zeros(500, np.int8))
    assert found() < 0.1


def test_chains_that_miss_the_pair_are_run_on_until_they_agree():
    rng = np.random.default_rng(1)
    X = rng.standard_normal((150, 30))
    X[:, 20] = X[:, 3] + 0.02 * X[:, 20]
    y = 100 * (X[:, 3] - X[:, 20]) + rng.logistic(size=150) > 0
    fit = bs.select(X, y, draws=100, tune=30, cores=1, random_seed=1)
    assert fit.converged
    assert fit.inclusion[["x3", "x20"]].min() > 0.99
