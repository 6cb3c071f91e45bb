"""Ordered classes, against the likelihood written out and against R's polr."""

from functools import cache

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from plain_outcomes import ordinal_log_likelihood, plain_posterior

import bayesift as bs
from bayesift.analysis.report import report
from bayesift.custom_steps.kernels.all_rows import add_coupling, fill_terms
from bayesift.custom_steps.kernels.cut_points import with_classes
from bayesift.custom_steps.kernels.likelihood import FREE_GAPS, Likelihood
from bayesift.data.rows import Rows
from bayesift.models.families import Ordinal, choose_family

VOTERS = bs.datasets.election()
WORDS = ["none", "mild", "bad", "awful"]


def graded(seed=0, n=50, slope=1.2):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame(rng.normal(size=(n, 3)) + rng.normal(size=(n, 1)), columns=list("abc"))
    latent = rng.logistic(slope * data["a"] + 0.3 * data["c"])
    return data.assign(y=np.digitize(latent, [-2.5, -1.5, 1]), site=np.arange(n) % 3)


@pytest.mark.parametrize("sizes", [(9, 2, 3, 2, 2), (2, 3, 4, 5, 4), (1, 1, 2, 2, 12)])
def test_the_kernels_give_the_likelihood_and_its_derivatives(sizes):
    rng, y = np.random.default_rng(0), np.repeat(np.arange(5), sizes)
    family = choose_family(Ordinal(gap_rate=0.7), y, Rows()).family
    eta, gaps, likelihood = (
        rng.normal(0, 3, 18),
        rng.exponential(size=3),
        family.likelihood(y, Rows()),
    )
    expected = ordinal_log_likelihood(eta[None], y, family.cuts(gaps)[None])[0]
    assert family.log_likelihood(y, None, eta[:, None], gaps[:, None], 1).sum() == pytest.approx(
        expected
    )
    assert fill_terms(likelihood, eta, gaps, 1.0, *np.empty((2, 18))) == pytest.approx(expected)
    upto, below = (family.cdf(v, 1, eta, gaps, 1) for v in (y, y - 1))
    assert np.log(upto - below).sum() == pytest.approx(expected)

    free = with_classes(Likelihood(FREE_GAPS, np.r_[y, 0.0, 0, 0], np.ones(21)), likelihood.classes)

    def terms(at):
        gradient, weight = np.empty((2, 21))
        return fill_terms(free, at, np.zeros(0), 1.0, gradient, weight), gradient, weight

    at, X = np.r_[eta, np.log(gaps)], rng.normal(size=(3, 21))
    value, gradient, weight = terms(at)
    assert value == pytest.approx(expected + np.sum(np.log(gaps) - 0.7 * gaps))
    # The information leaves out a term that is 0 at the mode: the gradient in each log gap.
    information = (X * (weight - np.r_[np.zeros(18), gradient[18:]])) @ X.T
    add_coupling(free, at, X, np.arange(3), information)
    for x, row in zip(X, information, strict=True):
        up, down = terms(at + 1e-5 * x), terms(at - 1e-5 * x)
        assert (up[0] - down[0]) / 2e-5 == pytest.approx(x @ gradient, abs=1e-5)
        assert_allclose(X @ (down[1] - up[1]) / 2e-5, row, atol=1e-5)


def test_political_views_against_importance_sampling_of_every_model():
    fit = bs.select("selfLR ~ logpopul + TVnews + age + educ + income", VOTERS)
    assert (fit.family, fit.method) == ("ordinal", "laplace")
    assert_allclose(fit.inclusion, [0.993, 0.736, 0.951, 0.954, 0.881], atol=0.005)
    assert_allclose(fit.coefficients, [-0.0589, -0.0267, 0.00999, -0.105, 0.0202], rtol=0.03)


@cache
def plain(grouped):
    data = graded()
    y, groups = data["y"].to_numpy(), data["site"].to_numpy() if grouped else None
    likelihood = lambda eta, cuts: ordinal_log_likelihood(eta, y, cuts)  # noqa: E731
    return plain_posterior(data[["a", "b", "c"]].to_numpy(), likelihood, 4, 3, None, groups)


def worst_gap(grouped, method):
    formula = "y ~ a + b + c" + " + (1 | site)" * grouped
    fit = bs.select(formula, graded(), family="ordinal", method=method, random_seed=0)
    error = np.hypot(
        fit.diagnostics()["mcse"] if method == "mcmc" else 0.0015, plain(grouped).error
    )
    gaps = np.abs(fit.inclusion - plain(grouped).inclusion) / error
    return max(gaps.max(), np.abs(fit.coefficients - plain(grouped).slopes).max() / 0.01)


@pytest.mark.parametrize(("grouped", "method"), [(0, "laplace"), (0, "mcmc"), (1, "mcmc")])
def test_both_methods_match_an_independent_posterior(grouped, method):
    assert worst_gap(grouped, method) < 4


def test_that_comparison_fails_when_the_gaps_are_drawn_wrongly(monkeypatch):
    from bayesift.custom_steps.base import nuisance

    right = nuisance.update_gaps
    monkeypatch.setattr(nuisance, "update_gaps", lambda c, g, y, eta, r: right(c, g, y, 0 * eta, r))
    assert worst_gap(0, "mcmc") > 4


def test_one_model_under_a_wide_prior_is_polr():
    terms = ["selfLR", "educ", "income"]
    fit = bs.select(VOTERS[terms], VOTERS["PID"], prior=bs.priors.Zellner(1e6), models=[terms])
    summary, errors = fit.summary(), [0.05312, 0.04035, 0.01075]
    assert list(summary.index) == [*terms, *(f"{j}|{j + 1}" for j in range(6))]
    assert_allclose((summary["mean"][:3] - [1.0235, 0.18372, 0.049449]) / errors, 0, atol=0.2)
    assert_allclose(summary["sd"][:3], errors, rtol=0.05)
    assert_allclose(
        summary["mean"][3:], [4.1584, 5.3942, 6.0941, 6.3498, 6.9998, 8.1693], atol=0.08
    )
    chances = fit.predict_proba(VOTERS)
    assert_allclose(chances.sum(axis=1), 1)
    assert_allclose(
        chances.mean(), VOTERS["PID"].value_counts(normalize=True).sort_index(), atol=0.02
    )
    assert_allclose(chances @ chances.columns, fit.predict(VOTERS)["mean"])
    assert_allclose(
        fit.predict_draws(VOTERS[:5], random_seed=0).mean(axis=1), fit.fitted[:5], atol=0.15
    )


def test_the_coding_of_the_classes_changes_nothing():
    data = graded(n=120)
    words = np.array(WORDS)[data["y"]]
    fits = [
        bs.select("y ~ a + b + c", data.assign(y=y), random_seed=0, **options)
        for y, options in [
            (data["y"], {}),
            (data["y"] + 1, {}),
            (data["y"] - 2, {}),
            (data["y"] ** 2 / 4, {"family": "ordinal"}),
            (pd.Categorical(words, ["less", *WORDS[:2], "unused", *WORDS[2:]], ordered=True), {}),
        ]
    ]
    fits.append(bs.select(f"C(y, levels={WORDS}) ~ a + b + c", data.assign(y=words), random_seed=0))
    for fit in fits[1:]:
        assert_allclose(fit.summary(), fits[0].summary())
        assert_allclose(fit.predict_proba(data), fits[0].predict_proba(data))
    assert list(fits[-1].predict_proba(data)) == WORDS
    assert "none < mild < bad < awful" in " ".join(str(fits[-1]).split())
    assert_frame_equal(fits[1].predict(data), fits[0].predict(data) + 1)
    backwards = bs.select("I(-y) ~ a + b + c", data)
    assert_allclose(backwards.inclusion, fits[0].inclusion, atol=0.006)
    as_numbers = bs.select("y ~ a + b + c", data.assign(y=data["y"] ** 2 / 4), family="gaussian")
    assert_allclose(fits[3].refit(family="gaussian").coefficients, as_numbers.coefficients)


def test_two_classes_are_bernoulli():
    fit = bs.select("vote ~ age + income", VOTERS, family="ordinal")
    assert fit.family == "bernoulli"
    assert_allclose(fit.predict_proba(VOTERS[:3])[1], fit.predict(VOTERS[:3])["mean"])


def test_a_short_scale_is_ordinal_and_small_counts_are_not():
    def chosen(y):
        return choose_family("auto", np.asarray(y, float), Rows()).family.name

    assert chosen(np.repeat([0, 1, 2], [50, 30, 20])) == "ordinal"
    assert chosen(np.repeat([1, 2, 3], [9, 9, 9])) == "gaussian"
    assert chosen(np.repeat([1, 2, 4], 30)) == "gaussian"
    counts = [chosen(rng.poisson(0.5, 200)) for rng in map(np.random.default_rng, range(40))]
    assert counts.count("negative-binomial") >= 35


def test_what_has_no_order_or_too_many_classes_is_refused():
    data = graded().assign(word=lambda d: np.array(WORDS)[d["y"]])
    with pytest.raises(bs.DataError, match=r"ordered=True.*compare one class with the rest"):
        bs.select("word ~ a", data, family="ordinal")
    with pytest.raises(bs.DataError, match="name each class once"):
        bs.select(f"C(word, levels={WORDS[1:]}) ~ a", data)
    with pytest.raises(bs.DataError, match="Use family='ordinal'"):
        bs.select(f"C(word, levels={WORDS}) ~ a", data, family="poisson")
    with pytest.raises(bs.DataError, match="past the limit"):
        bs.select("a ~ b", graded(n=200), family="ordinal")


@pytest.mark.parametrize("slope", [1.0, 1e3], ids=["a class of one row", "separated classes"])
def test_thin_data_give_a_converged_and_finite_answer(slope):
    data = graded(slope=slope)
    data["y"] = (
        np.digitize(data["a"], [-1, 0, 1]) if slope > 1 else data["y"] + 2 * (data.index == 0)
    )
    fit = bs.select("y ~ a + b + c", data, family="ordinal", random_seed=0)
    assert fit.converged
    assert fit.inclusion["a"] > 0.9
    assert np.isfinite(fit.summary()[["mean", "lower", "upper"]]).all(axis=None)


def test_effects_cross_validation_and_the_report():
    data = graded(n=200).eval("y = y + 1")
    fit = bs.select("y ~ s(a) + b + c", data, exposure="c")
    effect = fit.effect("a", at=[-1, 1])
    assert "ratio" not in effect
    assert_allclose(
        effect["mean"], [fit.predict(data.assign(a=a))["mean"].mean() for a in (-1, 1)], atol=0.01
    )
    assert "Each class should be about as common" in report(fit)
    ranking = bs.compare({"ordinal": fit, "gaussian": fit.refit(family="gaussian")}, 3, 0)
    assert ranking.index[0] == "ordinal"
    assert 0.9 < ranking.loc["ordinal", "coverage"] < 0.99
    plt.close("all")


def test_the_pymc_model_has_the_likelihood_and_its_draws_are_a_fit():
    import pymc as pm

    data = graded()
    fit = bs.select("y ~ a + b + c", data, family="ordinal", draws=20)
    quiet = {"progressbar": False, "compile_kwargs": {"mode": "FAST_COMPILE"}}
    with fit.model:
        found = pm.compute_log_likelihood(fit.idata, extend_inferencedata=False, **quiet)
        assert_allclose(found["y"], fit.idata.log_likelihood["y"], atol=1e-8)
        idata = pm.sample(500, tune=100, chains=2, cores=1, random_seed=0, **quiet)
    drawn = bs.from_idata(idata)
    assert (np.abs(drawn.inclusion - fit.inclusion) < 4 * drawn.diagnostics()["mcse"] + 0.005).all()
    assert_allclose(drawn.summary()["mean"], fit.summary()["mean"], atol=0.25)


def test_a_table_of_counts_that_became_rows_is_not_taken_for_a_series():
    cells = pd.DataFrame({"arm": list("aaabbb"), "y": [1, 2, 3] * 2})
    rows = cells.loc[cells.index.repeat([40, 30, 20, 20, 30, 45])].reset_index(drop=True)
    assert not bs.select("y ~ arm", rows).warnings
