"""Both methods against answers that were found in other ways."""

from functools import cache, partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from plain_glm import plain_posterior
from scipy.special import expit, logsumexp

import bayesift as bs
from bayesift.custom_steps.selection.listing import all_if_few
from bayesift.inference.selection.engines import laplace

SHORT = {"draws": 600, "tune": 100, "chains": 2, "random_seed": 0}
# By importance sampling of every model, good to about 0.003.
VOTE = pd.DataFrame(
    {
        "inclusion": [1.0, 0.289, 0.62, 0.271, 1.0],
        "slope": [-0.102, -0.0073, 0.00604, 0.00972, 0.0658],
    },
    ["logpopul", "TVnews", "age", "educ", "income"],
)
SHIPS = pd.DataFrame(
    {
        "inclusion": [0.993, 0.974, 0.965, 0.867, 0.899],
        "slope": [0.0413, 0.0224, -0.452, -0.441, 0.412],
    },
    ["year", "period", "b", "c", "e"],
)


def errors(fit):
    mixing = fit._posterior.mixing
    return 0.0 if mixing is None else mixing.mcse


def assert_agrees(fit, expected):
    assert (np.abs(fit.inclusion - expected.inclusion) < 0.005 + 4 * errors(fit)).all()
    table = fit.summary().loc[expected.index]
    share_of_sd = 0.02 if fit.method == "laplace" else 0.15
    assert (np.abs(table["mean"] - expected.slope) < share_of_sd * table.sd).all()


@pytest.mark.parametrize("method", ["auto", "mcmc"])
def test_votes(method):
    voters = bs.datasets.election()
    fit = bs.select(voters[VOTE.index], voters["vote"], method=method, **SHORT)
    assert (fit.family, fit.method) == ("bernoulli", method.replace("auto", "laplace"))
    assert_agrees(fit, VOTE)


@pytest.mark.parametrize("method", ["laplace", "mcmc"])
def test_damage_to_ships(method):
    """The data of McCullagh and Nelder (1989): the rows of ``ships`` in MASS that saw service."""
    ships = pd.read_csv(Path(__file__).with_name("ships.csv"))
    ships = ships.assign(**{kind: 1 * (ships["type"] == kind.upper()) for kind in "bce"})
    formula = "incidents ~ year + period + b + c + e + offset(log(service))"
    assert_agrees(bs.select(formula, ships, family="poisson", method=method, **SHORT), SHIPS)


@cache
def case(name):
    """The family, y, X, what the plain calculation takes besides, and its answer."""
    rng, n = np.random.default_rng(3), 32
    X = rng.normal(size=(n, 2)) @ [[1, 0.6], [0, 0.8]]
    eta, family, more = 0.45 * X[:, 0], name.split()[0], {}
    if "always" in name:
        more["fixed"] = X[:, :1] + rng.normal(size=(n, 1)) + 3
    if "grouped" in name:
        more["groups"] = np.arange(n) // 8
        X[:, 1] = rng.normal(size=4)[more["groups"]]
        eta = eta + 0.3 * X[:, 1]
    if family == "binomial":
        more["trials"] = rng.integers(1, 6, n).astype(float)
        y = rng.binomial(more["trials"].astype(int), expit(eta))
    elif family == "bernoulli":
        y = X[:, 0] > 0.2 if "separated" in name else rng.random(n) < expit(2 * eta)
    elif family == "gamma":
        y = rng.gamma(1.5, np.exp(0.7 * eta) / 1.5)
    elif family == "student":
        y = eta + rng.standard_t(3, n)
    else:
        more["offset"] = rng.normal(size=n) / 3
        mixing = rng.gamma(3, 1 / 3, n) if family == "negative-binomial" else 1
        y = rng.poisson(np.exp(eta + more["offset"]) * mixing)
    y = y.astype(float)
    return family, y, X, more, plain_posterior(family, y, X, **more)


def select(name, **options):
    family, y, X, more, _ = case(name)
    more = dict(more)
    if "fixed" in more:
        X, options["always"] = np.column_stack([X, more.pop("fixed")]), ["x2"]
    return bs.select(X, y, family=family, **more, **SHORT | options)


ENUMERATED = ["bernoulli separated", "binomial always", "poisson", "negative-binomial always"]
ENUMERATED += ["gamma"]
SAMPLED = [*ENUMERATED, "student always", "student grouped", "bernoulli grouped"]


@pytest.mark.parametrize(
    ("name", "method"), [(n, "laplace") for n in ENUMERATED] + [(n, "mcmc") for n in SAMPLED]
)
def test_against_plain_importance_sampling(name, method):
    fit, plain = select(name, method=method), case(name)[-1]
    allowed = 4 * np.hypot(plain.error / 2, 0.0015 + errors(fit))
    assert np.max(allowed) < (0.025 if method == "laplace" else 0.08)
    assert (np.abs(fit.inclusion.to_numpy()[:2] - plain.inclusion) < allowed).all()
    table = fit.summary().loc[["x0", "x1"]]
    assert (np.abs(table["mean"] - plain.slopes) < 0.25 * table.sd).all()


def test_that_comparison_notices_a_wrong_prior():
    fit, plain = select("poisson", prior="hyper-g"), case("poisson")[-1]
    assert np.abs(fit.inclusion.to_numpy() - plain.inclusion).max() > 0.08


@cache
def plots():
    rng, n = np.random.default_rng(1), 90
    data = pd.DataFrame(rng.normal(size=(n, 3)), columns=list("abc"))
    data["near"], data["copy"] = data.a + 0.2 * rng.normal(size=n), data.a
    data["soil"] = np.resize(["clay", "loam", "sand"], n)
    eta = 0.5 * data.a + 0.35 * data.b * data.c + 0.5 * (data.soil == "sand")
    return data.assign(y=rng.poisson(np.exp(eta)))


@pytest.mark.parametrize(
    "options",
    [
        {"prior": "robust"},
        {"prior": "unit-information", "max_size": 2, "heredity": "none"},
        {"prior": "zellner-siow", "always": ["b"], "model_prior": bs.priors.Bernoulli(0.3)},
        {"models": [["a", "soil"], ["near", "soil"], ["a", "b", "c", "b:c"], ["a", "copy"], ["a"]]},
    ],
)
def test_sampling_agrees_with_enumeration_under_restrictions(options):
    formula, options = "y ~ a + near + copy + soil + b * c", options | SHORT | {"family": "poisson"}
    scored = bs.select(formula, plots(), method="laplace", **options)
    sampled = bs.select(formula, plots(), method="mcmc", **options | {"draws": 1200})
    free = sampled._posterior.problem.free_names
    gap = np.abs(scored.inclusion - sampled.inclusion)[free]
    assert (gap < 0.006 + 4 * errors(sampled)).all()
    assert errors(sampled).max() < 0.025
    assert sampled.joint_inclusion(["a", "copy"]).iloc[0, 1] == 0


def test_screening_leaves_out_nothing_that_matters(monkeypatch):
    rng = np.random.default_rng(2)
    X = rng.normal(size=(200, 11))
    X[:, 3] = rng.random(200) < 0.03
    y = rng.poisson(np.exp(X[:, :4] @ [0.5, -0.2, 0.1, 1.5] - 1))
    screened = bs.select(X, y, family="poisson")
    monkeypatch.setattr("bayesift.inference.selection.engines.screening._FIRST", 2**11)
    whole = bs.select(X, y, family="poisson")
    refined = screened._posterior.sample.models
    assert len(refined) < 2**10
    assert np.isnan(screened._posterior.engine.record.log_evidence).any()
    assert whole._posterior.sample.frequency(refined).sum() > 1 - 1e-4
    np.testing.assert_allclose(screened.inclusion, whole.inclusion, atol=0.005)


def test_trials_are_rows_of_one_trial():
    _, y, X, more, _ = case("binomial always")
    trials = more["trials"].astype(int)
    single = np.concatenate([np.arange(t) < s for s, t in zip(y, trials, strict=True)])
    together, apart = bs.select(X, y, trials=trials), bs.select(np.repeat(X, trials, 0), single)
    np.testing.assert_allclose(together.inclusion, apart.inclusion, atol=1e-6)


@settings(max_examples=5)
@given(st.floats(-100, 100), st.floats(-1e4, 1e4))
def test_units_and_the_choice_of_event_change_nothing(power, shift):
    _, y, X, _, _ = case("poisson")
    y = 1.0 * (y > 0)
    first, second = bs.select(X, y), bs.select((X + shift) * 10**power, 1 - y)
    np.testing.assert_allclose(first.inclusion, second.inclusion, atol=0.003)


def test_the_units_of_a_heavy_tailed_response_change_nothing():
    _, y, X, more, _ = case("student grouped")
    options = {"family": "student", **more, **SHORT}
    first, second = bs.select(X, y, **options), bs.select(X, (y + 50) * 1e120, **options)
    np.testing.assert_allclose(first.inclusion, second.inclusion, atol=6 * errors(first).max())
    ratio = second.summary()["mean"] / first.summary()["mean"] / 1e120
    np.testing.assert_allclose(ratio[["x0", "tau"]], 1, atol=0.15)


@pytest.mark.parametrize(
    "name", ["student", "student grouped", "poisson grouped", "negative-binomial grouped"]
)
@pytest.mark.long
def test_a_sure_term_against_plain_importance_sampling(name):
    """Without it σ, τ or r grows, and the other column stands in."""
    rng, n, family = np.random.default_rng(5), 48, name.split()[0]
    X = rng.normal(size=(n, 2)) @ [[1, 0.6], [0, 0.8]]
    more = {"groups": np.arange(n) // 12} if "grouped" in name else {}
    eta = X[:, 0] + rng.normal(0, 0.4, 4)[more.get("groups", 0)]
    y = eta + 0.2 * rng.standard_t(4, n) if family == "student" else rng.poisson(np.exp(1 + eta))
    plain = plain_posterior(family, y.astype(float), X, **more, draws=24_000)
    fit = bs.select(X, y, family=family, **more, **SHORT)
    assert plain.log_odds[0] > 10
    np.testing.assert_allclose(fit.inclusion_log_bf, plain.log_odds, atol=0.4)


@pytest.mark.parametrize(
    "options", [{}, {"formula": "y ~ a * b + near"}, {"models": [["a", "b"], ["b", "near"], ["b"]]}]
)
def test_a_stand_in_lowers_the_bayes_factor_of_a_sure_term(options):
    rng, options = np.random.default_rng(6), dict(options)
    data = pd.DataFrame(rng.normal(size=(300, 3)), columns=["a", "b", "near"])
    data["near"] = data.a + 0.3 * data.near
    data["y"] = rng.poisson(np.exp(1 + 0.7 * data.a + 0.3 * data.b + 0.1 * data.a * data.b))
    call = partial(bs.select, options.pop("formula", "y ~ ."), data, family="poisson", **options)
    scored, sampled = (call(method=method, **SHORT) for method in ("laplace", "mcmc"))
    assert 10 < scored.inclusion_log_bf["a"] < 100
    assert sampled.inclusion_log_bf["a"] == pytest.approx(scored.inclusion_log_bf["a"], abs=0.5)


@pytest.mark.long
def test_a_sure_term_among_very_many_models_that_matter(monkeypatch):
    rng = np.random.default_rng(7)
    X = rng.normal(size=(200, 13))
    y = rng.poisson(np.exp(0.6 * X[:, 0]))
    call = partial(bs.select, X, y, prior=bs.priors.Zellner(4.0), model_prior="uniform", **SHORT)
    scored, sampled, short = call(method="laplace"), call(method="mcmc"), call(method="laplace")
    assert np.bincount(sampled._posterior.sample.draws.ravel()).max() < 20
    models = all_if_few(scored._problem.space)
    logs, held = scored._posterior.engine.evidence.log_evidence(models), (models == 0).any(axis=1)
    expected = logsumexp(logs[held]) - logsumexp(logs[~held])
    assert expected > 20
    assert scored.inclusion_log_bf["x0"] == pytest.approx(expected, abs=0.1)
    assert sampled.inclusion_log_bf["x0"] == pytest.approx(expected, abs=0.5)
    monkeypatch.setattr(laplace, "sampling_cost", lambda evidence: 0)
    assert short.inclusion_log_bf["x0"] == pytest.approx(expected, abs=0.5)


def test_a_much_visited_model_gets_its_means_from_the_draws(monkeypatch):
    fit = select("student always")
    table, posterior = fit.summary(estimator="best").loc[fit.coefficients.index], fit._posterior
    monkeypatch.setattr(type(posterior), "given", None)
    means = posterior.model_means(fit._model(fit.best_model, "terms"), quick=True)
    assert (np.abs(means - table["mean"]) <= 0.3 * table.sd).all()


def test_a_sure_term_has_the_same_bayes_factor_by_either_method():
    rng = np.random.default_rng(4)
    X = rng.normal(size=(400, 4))
    y = rng.random(400) < expit(2 * X[:, 0] + 2 * X[:, 1])
    scored, sampled = (bs.select(X, y, method=m, **SHORT) for m in ("laplace", "mcmc"))
    assert scored.inclusion_log_bf["x0"] > 40
    np.testing.assert_allclose(scored.inclusion_log_bf, sampled.inclusion_log_bf, atol=1)
    best = scored.top_models(1).probability.iloc[0]
    assert sampled.top_models(1).probability.iloc[0] == pytest.approx(best, abs=0.03)
