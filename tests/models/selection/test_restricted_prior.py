from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import bayesift as bs
from bayesift.data.tables.inputs import make_table
from bayesift.models.selection import restricted_prior
from bayesift.models.selection.problem import make_problem

TAU = bs.priors.Bernoulli(np.linspace(0.2, 0.7, 10))


def problem(n, **options):
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.standard_normal((n, 5)), columns=[*"abcdy"])
    data["f"], data["h"] = np.resize([*"uvw"], n), np.resize([*"rstu"], n)
    return make_problem(make_table("y ~ a*b*c + d + f + h", data), **options)


def by_listing(space):
    p, widths = len(space.log_odds), np.diff(space.starts)
    needs = np.split(space.parents, space.parent_starts[1:-1])
    held = np.array(
        [
            np.isin(np.arange(p), subset)
            for k in range(space.max_terms + 1)
            for subset in combinations(range(p), k)
            if widths[list(subset)].sum() <= space.max_columns
            and all(set(needs[j]) <= set(subset) for j in subset)
        ]
    )
    return held, np.exp(held @ space.log_odds + space.size_log_prior[held.sum(axis=1)])


@pytest.mark.parametrize("model_prior", ["beta-binomial", TAU])
@pytest.mark.parametrize("heredity", ["strong", "none"])
@pytest.mark.parametrize(("n", "max_size"), [(40, None), (40, 4), (14, None)])
def test_sums_match_a_listing(n, max_size, heredity, model_prior):
    found = problem(n, max_size=max_size, heredity=heredity, model_prior=model_prior)
    (held, weight), prior = by_listing(found.space), found.restricted
    assert prior.exact
    assert 2**prior.log2_count == pytest.approx(len(held))
    assert prior.log_total == pytest.approx(np.log(weight.sum()), abs=1e-12)
    assert_allclose(prior.inclusion, weight @ held / weight.sum())
    sizes = np.bincount(held.sum(axis=1), weight / weight.sum(), len(prior.sizes))
    assert_allclose(prior.sizes, sizes, atol=1e-14)


def test_draws_follow_the_prior():
    found, rng = problem(14, model_prior=TAU), np.random.default_rng(0)
    draws, chance = (
        np.array([found.restricted.draw(rng) for _ in range(600)]),
        found.restricted.inclusion,
    )
    assert set(map(tuple, draws)) <= set(map(tuple, by_listing(found.space)[0]))
    assert np.all(np.abs(draws.mean(axis=0) - chance) <= 4 * np.sqrt(chance * (1 - chance) / 600))


def test_sampled_cores_estimate_the_same_sums():
    found = problem(40, max_size=7)
    sampled = restricted_prior.RestrictedPrior(found.space)
    vars(sampled)["_cores"] = (*sampled._sample_cores(), False)
    # 65,536 importance samples, worth at least a quarter as many independent ones.
    assert_allclose(sampled.inclusion, found.restricted.inclusion, atol=4 * 0.5 / 128)
    assert sampled.log_total == pytest.approx(found.restricted.log_total, abs=4 / 128)
