"""The search, the further chains and the errors that make a sampled fit trustworthy."""

import copy
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from plain_selection import simulate
from scipy.signal import lfilter
from scipy.special import expit, log_expit

import bayesift as bs
from bayesift.custom_steps.selection import chain as selection_chain
from bayesift.custom_steps.selection import products
from bayesift.custom_steps.selection.chain import GammaChain
from bayesift.inference.selection import normalising
from bayesift.inference.selection.engines import gaussian_chains
from bayesift.inference.selection.engines.pooling import Batcher, pool
from bayesift.inference.selection.unexplained import unexplained


def many_effects(count, seed):
    rng = np.random.default_rng([count, seed])
    X = rng.standard_normal((100, 2000))
    return X, X[:, :count].sum(axis=1) + 0.1 * rng.standard_normal(100)


@pytest.mark.parametrize("seed", range(2))
def test_sixteen_equal_effects_among_two_thousand_are_found(seed):
    fit = bs.select(*many_effects(16, seed), draws=200, tune=100, random_seed=1)
    assert fit.converged
    assert fit.median_model == tuple(f"x{j}" for j in range(16))
    assert not fit.warnings


def test_chains_that_miss_the_searched_model_have_not_converged(monkeypatch):
    monkeypatch.setattr("bayesift.inference.chains._MOST_RUNS", 1)
    with pytest.warns(bs.ConvergenceWarning):
        assert not bs.select(*many_effects(19, 0), draws=100, tune=20, random_seed=1).converged


def test_a_pair_that_explains_nothing_apart_is_found():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((300, 500))
    X[:, 400] = X[:, 3] + 0.05 * X[:, 400]
    y = 15 * (X[:, 3] - X[:, 400]) + rng.standard_normal(300)
    fit = bs.select(X, y, draws=200, tune=100, random_seed=1)
    assert fit.converged
    assert fit.median_model == ("x3", "x400")


def test_wide_data_that_leave_much_unexplained_say_so():
    def remarks(X, y):
        posterior = bs.select(X, y, draws=200, tune=100, random_seed=1)._posterior
        said = unexplained(posterior.scorer.evidence, posterior.sample)
        return [len(said.warnings), len(said.notes)]

    X, y = many_effects(60, 0)
    assert remarks(X, y) == [1, 0]
    assert remarks(X, 2 * X[:, 0] + y / y.std()) == [0, 1]
    assert remarks(X[:, 60:100], y) == [0, 0]


def test_the_wide_default_expects_a_few_terms():
    fit = bs.select(*simulate(0, n=400, p=300), draws=100, tune=50, random_seed=1)
    assert_allclose(fit.prior_inclusion.sum(), 5, rtol=0.02)


def test_a_sure_terms_bayes_factor_counts_the_terms_that_would_stand_in():
    X, y = simulate(0, n=2000, p=10, rho=0.9, effects=(3.0, 0.0, 0.0, 0.5), noise=0.1)
    exact, sampled = (bs.select(X, y, method=m, random_seed=1) for m in ("exact", "mcmc"))
    assert exact.inclusion_log_bf.max() > 1000
    assert_allclose(sampled.inclusion_log_bf, exact.inclusion_log_bf, atol=0.25)


def test_probabilities_are_right_when_models_are_seldom_revisited():
    X, y = simulate(0, n=100, p=20, rho=0, effects=(0.3,))
    options = {"prior": bs.priors.Zellner(1.0), "model_prior": "uniform"}
    exact = bs.select(X, y, **options)._posterior.summaries.log_total
    fit = bs.select(X, y, **options, method="mcmc", draws=100, tune=20, random_seed=1)
    posterior, seeded = (
        fit._posterior,
        [replace(fit._posterior.options, random_seed=s) for s in range(8)],
    )
    assert posterior.summaries.log_total < exact - 0.5
    parts = posterior.scorer.evidence, posterior.summaries.top[0], posterior.sample
    totals = np.array([normalising.ladder_total(*parts, options) for options in seeded])
    assert totals.std() < 0.6
    assert abs(totals.mean() - exact) < 4 * totals.std(ddof=1) / np.sqrt(8)
    (top,) = fit.top_models(1).itertuples()
    weight = posterior.scorer.evidence.fit(posterior.summaries.top[:1]).log_weight[0]
    assert abs(np.log(top.probability) - weight + exact) < 4 * totals.std(ddof=1)


@pytest.mark.parametrize("memory", [0.0, 0.9, 0.99])
def test_errors_are_right_for_chains_with_long_memory(memory):
    noise = np.random.default_rng(0).standard_normal((4, 1000, 1000))
    chances = 0.5 + 0.01 * lfilter([1], [1, -memory], noise, axis=1)[:, -480:]
    chains = []
    for chain in chances:
        batcher, blocks = Batcher(480), chain.reshape(16, 30, -1).mean(axis=1)
        empty = np.zeros((30, 0), np.int32)
        chains.append([batcher.add(empty, block, np.log1p(-block)) for block in blocks])
    pooled = pool(chains)
    ratio = np.sqrt(
        np.mean((np.exp(pooled.inclusion.log_in) - 0.5) ** 2) / np.mean(pooled.mixing.mcse**2)
    )
    # The spread of 1,000 terms has an error of 2.2%, and the rule errs a little on the safe side.
    assert 0.85 < ratio < 1.09


def test_conditional_odds_are_averaged_in_logarithms():
    batcher, odds = Batcher(32), np.array([[5000.0, 0.0], [5002.0, 0.0]] * 16)
    batches = [batcher.add(np.zeros((1, 1), int), expit(row), log_expit(-row)) for row in odds]
    pooled = pool([list(filter(None, batches))])
    assert_allclose(pooled.inclusion.log_out, [-5000 + np.log((1 + np.exp(-2)) / 2), np.log(0.5)])


@pytest.mark.parametrize("apart", [1.0, 1e-7, 0.0])
def test_cross_products_and_reflections_make_the_same_chain(apart, monkeypatch):
    X, y = simulate(0, n=60, p=150, effects=(1.0, 0.5, 0.5))
    X[:, 140] = X[:, 0] + apart * X[:, 140]
    evidence = bs.select(X, y, draws=100, tune=50, random_seed=1)._posterior.scorer.evidence

    def draws():
        chain, rng = GammaChain(copy.copy(evidence), "wide", None), np.random.default_rng(0)
        return chain.run(chain.scatter(rng), rng, False, 50)

    whole, run = draws(), selection_chain.run
    monkeypatch.setattr(products, "_WHOLE_CELLS", 0)
    monkeypatch.setattr(products, "_KEPT_CELLS", 300)
    by_rows = draws()
    monkeypatch.setattr(selection_chain, "run", lambda gram, _, *rest: run(gram, True, *rest))
    for other in (by_rows, draws()):
        assert np.array_equal(whole.models, other.models)
        assert_allclose(whole.inclusion, other.inclusion, atol=1e-8)


def test_a_fit_that_is_all_but_exact_is_sampled_rightly():
    X, y = simulate(0, n=40, p=12, effects=(1.0, 0.5), noise=1e-9)
    exact, fit = (bs.select(X, y, method=m, random_seed=1) for m in ("exact", "mcmc"))
    assert_allclose(np.log(fit.inclusion), np.log(exact.inclusion), atol=0.01)


def test_threads_that_fill_one_table_give_one_result():
    # Many sizes and a wide range of fits make the chains extend the table at the same moments.
    X, y = simulate(1, n=120, p=200, rho=0, effects=np.geomspace(30, 0.5, 20))
    fits = [bs.select(X, y, draws=64, chains=8, cores=c, random_seed=1) for c in (1, 8)]
    assert fits[0].diagnostics().equals(fits[1].diagnostics())
    assert fits[0].inclusion_log_bf.equals(fits[1].inclusion_log_bf)


def test_the_visited_models_may_be_summed_in_pieces(monkeypatch):
    X, y = simulate(0, n=60, p=30)
    whole = bs.select(X, y, draws=200, random_seed=1)
    monkeypatch.setattr(gaussian_chains, "_CHUNK", 16)
    pieces = bs.select(X, y, draws=200, random_seed=1)
    assert_allclose(pieces.summary()[["mean", "sd"]], whole.summary()[["mean", "sd"]], atol=1e-12)
    assert_allclose(pieces.model_size(), whole.model_size(), atol=1e-12)
