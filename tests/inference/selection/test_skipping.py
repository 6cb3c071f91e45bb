"""Subtrees that a bound rules out change no answer."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from plain_selection import Posterior, simulate

import bayesift as bs
from bayesift.custom_steps.kernels.selection.tree import SUM
from bayesift.custom_steps.selection.table import ScoreTable, Shape
from bayesift.inference.selection.engines import tree_plan


def strong_effects(seed, n=300):
    """Six clear terms, one of them a factor, and weak ones, one of them an interaction."""
    rng = np.random.default_rng(seed)
    data = pd.DataFrame(rng.normal(size=(n, 10)) + rng.normal(size=(n, 1)), columns=[*"abcdefghij"])
    data["k"] = rng.choice([*"uvw"], n)
    slopes = rng.permutation([3, -3, 2, 2, -4, 0.1, 0, 0, 0, 0])
    data["y"] = data.iloc[:, :10] @ slopes + 5 * (data["k"] == "v") + rng.normal(size=n)
    return data


def fit_with(data, skipping, **options):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(tree_plan, "_PLAIN_TERMS", 0)
        patch.setattr(tree_plan, "_TAIL_TERMS", 3)
        patch.setattr(tree_plan, "_SKIPPING_HEAD", 1 if skipping else 99)
        patch.setattr("bayesift.inference.selection.engines.enumeration._KEPT", 16)
        fit = bs.select("y ~ . + a:b", data, **options)
        return fit, fit.joint_inclusion(), fit.top_models(40)


OPTIONS = [
    {},
    {"prior": "robust", "model_prior": bs.priors.Bernoulli(np.linspace(0.1, 0.9, 12))},
    {"prior": "jeffreys", "always": "c"},
    {"prior": "bic", "max_size": 8},
    {"prior": bs.priors.Zellner(300, mean={"a": 1.0, "d": -2.0})},
]


@settings(max_examples=15)
@given(st.integers(0, 10_000), st.sampled_from(OPTIONS))
def test_skipping_keeps_every_digit_shown(seed, options):
    data = strong_effects(seed)
    (fit, joint, top), (full, all_joint, all_top) = (
        fit_with(data, skipping, **options) for skipping in (True, False)
    )
    found, whole = fit._posterior.summaries, full._posterior.summaries
    assert 0 < found.skipped < 1e-9
    assert whole.skipped == 0
    assert -1e-12 < whole.log_total - found.log_total < found.skipped + 1e-12
    assert full.inclusion_log_bf.max() > 100
    assert_allclose(fit.inclusion_log_bf, full.inclusion_log_bf, atol=1e-8)
    assert_allclose(found.mean, whole.mean, atol=1e-7 * np.sqrt(whole.variance).min())
    assert_allclose(found.variance, whole.variance, rtol=1e-6)
    assert_allclose(joint, all_joint, atol=1e-9)
    assert list(top["terms"]) == list(all_top["terms"])


@pytest.mark.parametrize("options", OPTIONS)
def test_the_bound_is_above_what_it_skips(options):
    plan = fit_with(strong_effects(1), False, **options)[
        0
    ]._posterior.engine.enumeration.traversal.plan
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(tree_plan, "_SKIPPING_HEAD", 1)
        limits = plan.limits(0, False)
    # With far looser limits, much is skipped, and near the root.
    tasks = np.arange(1 << plan.head)
    for looser in 0, 25, 200:
        loose = limits._replace(mean=limits.mean + looser)
        kept, bounds = zip(*plan.walk(tasks, loose, SUM), strict=True)
        gone = np.setdiff1d(tasks, np.concatenate([part.task for part in kept]))
        truth = np.concatenate([w.log_total for w, _ in plan.walk(gone, plan.no_limits, SUM)])
        assert len(gone) > len(tasks) / 2
        assert np.logaddexp.reduce(truth) <= np.logaddexp.reduce(bounds)


def test_limits_on_the_total_alone_would_spoil_the_bayes_factors(monkeypatch):
    data, limits = strong_effects(2), tree_plan.TreePlan.limits
    full = fit_with(data, False)[0].inclusion_log_bf

    def careless(plan, keep, thorough):
        return limits(plan, keep, thorough)._replace(mean=limits(plan, 0, False).mean)

    monkeypatch.setattr(tree_plan.TreePlan, "limits", careless)
    assert not np.allclose(fit_with(data, True)[0].inclusion_log_bf, full, atol=1)


@pytest.mark.parametrize("options", [{}, {"models": [["x0"], ["x1", "x2"], ["x0", "x3"], []]}])
def test_the_chance_that_any_of_a_set_is_in(options):
    X, y = simulate(3)
    listed = [tuple(int(name[1:]) for name in model) for model in options.get("models", ())]
    plain = Posterior(X, y, "hyper-g/n", allowed=lambda model: model in listed or not listed)
    posterior, sets = (
        bs.select(X, y, model_prior="beta-binomial", **options)._posterior,
        np.random.default_rng(0).random((9, 5)),
    )
    found = posterior.any_of(sets < 0.4)
    assert_allclose(found, plain.probability @ (plain.held @ (sets < 0.4).T > 0), atol=1e-8)


def test_more_candidates_are_allowed_when_most_models_can_be_skipped():
    rng = np.random.default_rng(4)
    X = rng.normal(size=(2000, 38))
    fit = bs.select(X, X[:, :30].sum(axis=1) + rng.normal(size=2000), method="exact", cores=1)
    assert fit.median_model == tuple(f"x{j}" for j in range(30))
    assert np.isfinite(fit.inclusion_log_bf).all()


def test_tables_are_shared_only_between_priors_that_score_alike():
    rate = [1.0]

    class Exponential(bs.priors.Mixture):
        def log_density(self, g, shape, xp=np):
            return xp.log(rate[0]) - g * rate[0]

    def filled(prior, n=30):
        table = ScoreTable(prior, Shape(n, 3, np.arange(4), 1, np.arange(4), n - 1.0))
        table.cover(np.array([2]), np.array([1.0]))
        return table.filled[0]

    first = filled(Exponential())
    assert filled(Exponential()) is first
    assert filled(Exponential(), n=31) is not first
    rate[0] = 0.1
    assert not np.allclose(filled(Exponential()), first)


@pytest.mark.parametrize("max_size", [None, 3])
def test_refits_that_skip_more_give_the_same_answers(max_size):
    X, y = simulate(3, 80, 19)
    y = y + X[:, -3:] @ [2, -3, 4]
    fit, out = bs.select(X, y, max_size=max_size), np.arange(80) % 2 == 1
    other = fit.sensitivity("robust", g=[]).by_prior["robust"]
    assert_allclose(other, fit.refit(prior="robust").inclusion, atol=1e-9)
    found, part = (
        fit.cross_validate(out).predictions[out],
        bs.select(X[~out], y[~out], max_size=max_size),
    )
    for name in ("average", "best", "median"):
        assert_allclose(found[name], part.predict_mean(X[out], estimator=name), atol=1e-7)
