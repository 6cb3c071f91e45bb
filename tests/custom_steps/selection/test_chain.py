"""The chains on γ against enumeration, and the kernels against plain least squares."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from plain_selection import simulate

import bayesift as bs
from bayesift.custom_steps.kernels.selection import state as kernel
from bayesift.custom_steps.kernels.selection.score import score_models
from bayesift.custom_steps.selection import chain as selection_chain
from bayesift.custom_steps.selection import tuning as selection_tuning
from bayesift.custom_steps.selection.chain import GammaChain
from bayesift.custom_steps.selection.table import ScoreTable, Shape
from bayesift.models.selection.priors import PRIORS


def correlated():
    return bs.select(*simulate(0, n=60, p=10, rho=0.99, effects=(1.0, 0.5), noise=0.5))


def twenty():
    return bs.select(*simulate(1, n=50, p=20), prior="zellner-siow")


def restricted():
    rng = np.random.default_rng(2)
    data = pd.DataFrame(rng.standard_normal((50, 4)), columns=[*"abcd"])
    data["f"], data["h"] = rng.choice([*"uvw"], 50), rng.choice([*"rstu"], 50)
    data["y"] = 0.5 * data.a * data.b + 0.8 * (data.f == "v") + rng.standard_normal(50)
    tau = bs.priors.Bernoulli(np.linspace(0.3, 0.8, 7))
    formula, weights = "y ~ a*b + a*f + c + d + h", rng.uniform(0.5, 2, 50)
    return bs.select(formula, data, always="d", max_size=4, model_prior=tau, weights=weights)


def informative():
    prior = bs.priors.HyperG(mean=[1, 0.5, 0, 0, 0.3, 0, 0], intercept_inside=True)
    return bs.select(*simulate(3, p=6), prior=prior)


def worst_z(exact, sampler, draws=2000):
    """The largest error, in batch-means standard errors, of the visits and the conditionals."""
    chain = GammaChain(exact._posterior.scorer.evidence, sampler, None, averages=True)
    rng = np.random.default_rng(1)
    gamma, history = chain.scatter(rng), []
    for turn in range(40 + draws):
        gamma, conditional = chain.advance(gamma, rng, turn < 40)
        history.append([gamma, conditional])
    batches = np.array(history[40:]).reshape(50, -1, 2, len(gamma)).mean(axis=1)
    truth = exact.inclusion.drop(list(exact.always)).to_numpy()
    # States with a probability near 1/draws may be missed altogether, and so add no variance.
    error = batches.std(axis=0, ddof=1) / np.sqrt(50) + 1 / draws
    return np.max(np.abs(batches.mean(axis=0) - truth) / error)


@pytest.fixture
def small_sets(monkeypatch):
    """Working sets that leave most terms out, as they do on wide data."""
    monkeypatch.setattr(selection_tuning, "_EAGERNESS", 0.5)
    monkeypatch.setattr(selection_tuning, "_EXPLORERS", 2.0)


@pytest.mark.usefixtures("small_sets")
@pytest.mark.parametrize("sampler", ["gibbs", "collapsed", "wide"])
@pytest.mark.parametrize("problem", [correlated, twenty, restricted, informative])
def test_chains_agree_with_enumeration(problem, sampler):
    assert worst_z(problem(), sampler) < 4.5


@pytest.mark.usefixtures("small_sets")
@pytest.mark.parametrize(
    ("sampler", "spoil"),
    [
        ("wide", lambda plan, space: space.log_odds),
        ("collapsed", lambda plan, space: plan.log_odds + 0.05),
        ("gibbs", lambda plan, space: plan.log_odds - 0.05),
    ],
    ids=["working sets not corrected for", "odds 5% high", "odds 5% low"],
)
def test_a_wrong_kernel_is_caught(sampler, spoil, monkeypatch):
    run = selection_chain.run

    def wrong(gram, reflect, space, scores, plan, *rest):
        plan = plan._replace(log_odds=spoil(plan, space))
        return run(gram, reflect, space, scores, plan, *rest)

    monkeypatch.setattr(selection_chain, "run", wrong)
    assert worst_z(twenty(), sampler) > 4.5


def test_adaptation_ends_with_tuning():
    chain, rng = (
        GammaChain(twenty()._posterior.scorer.evidence, "wide", None),
        np.random.default_rng(0),
    )
    gamma = chain.advance(chain.scatter(rng), rng, True)[0]
    plan = chain.plan
    for _ in range(40):
        gamma = chain.advance(gamma, rng, False)[0]
    assert chain.plan is plan


def test_starts_are_spread_out_and_allowed():
    chain = GammaChain(restricted()._posterior.scorer.evidence, "auto", None)
    starts = [chain.scatter(np.random.default_rng(seed)) for seed in range(20)]
    assert all(map(chain.allows, starts))
    assert len({start.tobytes() for start in starts}) > 10


def test_the_state_does_not_drift_over_many_updates():
    rng, (X, y) = np.random.default_rng(0), simulate(0, n=40, p=12, rho=0.9999)
    rows = np.vstack([X.T, y + X[:, 3], y])
    empty = np.zeros(12, np.int64), np.full(14, -1), np.array([0, 12])
    state = kernel.State(rows.copy(), np.zeros((3, 14)), *empty, np.empty((3, 40)))
    kernel.measure(state)
    for column in rng.integers(10, size=20_000):
        (kernel.drop if state.place[column] >= 0 else kernel.add)(state, column)

    def plain(columns):
        explained = X[:, columns] @ np.linalg.lstsq(X[:, columns], rows[-2:].T)[0]
        return np.array([np.sum((y - explained[:, 1]) ** 2), np.sum(explained[:, 0] ** 2)])

    active = state.active[: state.counts[0]].tolist()
    assert_allclose(kernel.sums(state), plain(active), rtol=1e-9)
    lost, less = kernel.try_dropping(state, active[0])
    assert_allclose(plain(active) + np.array([lost, -less]), plain(active[1:]), rtol=1e-9)
    rss, gain, _ = kernel.try_adding(state, 10, 2)
    assert_allclose([rss, plain(active)[1] + gain], plain([*active, 10, 11]), rtol=1e-9)


@given(
    st.sampled_from([name for name in PRIORS if name != "eb-global"]),
    st.sampled_from([6, 30, 252, 10_000]),
    st.integers(1, 40),
    st.floats(-12, 40),
)
def test_the_table_is_the_priors_own_score(name, n, k, log_odds):
    k, prior, odds = min(k, n - 3), PRIORS[name], np.exp([log_odds])
    sizes = np.arange(k + 1)
    table = ScoreTable(prior, Shape(n, 50, sizes, 1, sizes, n - 1.0))
    table.cover(sizes[-1:], odds)
    scores, found = table.scores(0.0, 0.0, 0.0, 0.0), np.empty((5, 1))
    score_models(scores, sizes[-1:], np.ones(1), odds, found)
    direct = prior.score(table.shape(k), odds)
    assert_allclose(found[0], direct[0], rtol=1e-11, atol=1e-6)
    assert_allclose(found[1], direct[1], rtol=1e-5)


def test_an_imprecise_draw_changes_no_other(monkeypatch):
    """The kernel reports as imprecise every call that makes several draws."""
    X = np.random.default_rng(0).normal(size=(60, 40))
    call = partial(bs.select, X, X[:, 0] + X[::-1, 1], random_seed=0, draws=100, tune=50)
    plain, run = call(), selection_chain.run

    def failing(gram, reflect, space, scores, plan, gamma, models, sums, rng):
        report = run(gram, reflect, space, scores, plan, gamma, models, sums, rng)
        return report._replace(finished=False, imprecise=True) if len(models) > 1 else report

    monkeypatch.setattr(selection_chain, "run", failing)
    halved = call()
    np.testing.assert_allclose(halved.inclusion, plain.inclusion, atol=1e-9)
    np.testing.assert_allclose(halved.inclusion_log_bf, plain.inclusion_log_bf, atol=1e-6)
    assert halved.top_models()["frequency"].equals(plain.top_models()["frequency"])
