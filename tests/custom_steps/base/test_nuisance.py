"""Alternating an update with a fresh response must leave the prior as it is (Geweke 2004)."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from bayesift.custom_steps.base.nuisance import Nuisance
from bayesift.data.rows import Grouping, Rows
from bayesift.models.families import FAMILIES

GROUPS = [
    Grouping(name, pd.RangeIndex(3), np.array(c))
    for name, c in [("a", [0, 0, 1, 2]), ("b", [1, 0, 1, 1])]
]
PRIOR_A, PRIOR_B = 3.0, 2.0


def smallest_p(name, wrong=False):
    """Start from the joint distribution, update thrice, and test that the prior has stayed."""
    family, rng, eta, levels = FAMILIES[name], np.random.default_rng(0), np.zeros(4), []
    for _ in range(1500):
        sigma = np.sqrt(PRIOR_B / rng.gamma(PRIOR_A)) if family.has_scale else 1.0
        own = [parameter.draw(rng) for parameter in family.parameters]
        tau = 2.5 * sigma * np.abs(rng.normal(size=2))
        effects = rng.normal(0, np.repeat(tau, 3))
        shift = effects[GROUPS[0].codes] + effects[3 + GROUPS[1].codes]
        y = family.draw(rng, 1, eta + shift, own, sigma)
        chain = Nuisance(family, family.likelihood(y, Rows()), GROUPS, rng)
        for array, values in zip(chain.state[:3], ([*own, sigma], tau, effects), strict=True):
            array[:] = values
        for _ in range(3):
            chain.update(eta + 3 * wrong, rng, 2 * PRIOR_A, 2 * PRIOR_B)
        now = chain.values()
        row = [stats.halfnorm.cdf(now["tau_b"] / (2.5 * chain.sigma))]
        row.append(stats.norm.cdf(now["effects"][0] / now["tau_a"]))
        if name == "student":
            row.append(stats.gamma.cdf(PRIOR_B / now["sigma"] ** 2, PRIOR_A))
            row.append(stats.gamma.sf(now["nu"] / 10, 2) / stats.gamma.sf(0.2, 2))
        if name == "negative-binomial":
            row.append(np.exp(-(now["r"] ** -0.5)))
        levels.append(row)
    return min(stats.kstest(column, "uniform").pvalue for column in np.transpose(levels))


@pytest.mark.parametrize("name", ["bernoulli", "poisson", "negative-binomial", "student"])
@pytest.mark.long
def test_updates_leave_the_joint_distribution_unchanged(name):
    assert smallest_p(name) > 1e-3


def test_updates_given_a_wrong_predictor_do_not():
    assert smallest_p("student", wrong=True) < 1e-6


@pytest.mark.parametrize("name", ["bernoulli", "poisson", "student"])
@pytest.mark.parametrize("wrong", [False, True])
def test_newton_steps_leave_the_effects_of_many_groups_as_they_were_drawn(name, wrong):
    family, rng, codes = FAMILIES[name], np.random.default_rng(0), np.arange(60_000) % 20_000
    effects, own = rng.normal(0, 1.5, 20_000), [4.0] * len(family.parameters)
    y = family.draw(rng, 1, effects[codes] - 0.5, own, 1.0)
    groups = [Grouping("a", pd.RangeIndex(20_000), codes)]
    chain = Nuisance(family, family.likelihood(y, Rows()), groups, rng)
    for array, values in zip(chain.state[:3], ([*own, 1.0], 1.5, effects), strict=True):
        array[:] = values
    for _ in range(8):
        chain.update(np.full(len(y), -0.5 + 0.3 * wrong), rng)
    moved = chain.state.effects
    assert np.corrcoef(moved, effects)[0, 1] < 0.95
    # Joint with the response: the mean effect of the groups of each total is what it was.
    gaps = pd.Series(moved - effects).groupby(pd.qcut(np.bincount(codes, y), 4, duplicates="drop"))
    fits = (gaps.mean().abs() < 4 * gaps.sem()).all() and abs(
        moved.std() / effects.std() - 1
    ) < 0.04
    assert fits != wrong
