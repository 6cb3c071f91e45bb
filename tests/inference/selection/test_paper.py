"""The tables that a paper reports, and the priors that it may call for."""

import pickle
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from displayed import drawn_text, line, nothing_shown, row_names  # noqa: F401
from numpy.testing import assert_allclose
from plain_selection import Posterior, simulate
from scipy import integrate, special, stats

import bayesift as bs
from bayesift.models.selection import description
from bayesift.models.selection.model_priors import SizeWeights, TruncatedPoisson


def table(seed=0, n=60, p=4):
    X, y = simulate(seed, n, p)
    return pd.DataFrame(X, columns=list("abcdefgh")[:p]).assign(y=y)


def test_the_sign_and_the_standardised_size_of_each_effect():
    X, y = simulate(1)
    summary, plain = bs.select(X, y).summary(), Posterior(X, y, "hyper-g/n")
    positive = [1 - plain.mass_below(0.0, unit)[1] for unit in np.eye(6)]
    assert_allclose(summary["positive"], positive, atol=2e-3)
    scaled = bs.select(stats.zscore(X), stats.zscore(y)).summary()
    standardised = summary[["standardised", "standardised_lower", "standardised_upper"]]
    assert_allclose(standardised[1:], scaled[["mean", "lower", "upper"]][1:], atol=1e-6)


@pytest.mark.parametrize("method", ["exact", "mcmc"])
@pytest.mark.parametrize("estimator", ["best", "median", "predictive"])
def test_intervals_within_one_model(estimator, method):
    data = table(2)
    fit = bs.select("y ~ .", data, method=method, random_seed=0)
    alone = bs.select("y ~ .", data, models=[getattr(fit, f"{estimator}_model")])
    pd.testing.assert_frame_equal(fit.summary(estimator=estimator), alone.summary(), atol=1e-9)
    assert_allclose(fit.predict(data[:3], estimator=estimator), alone.predict(data[:3]))


@pytest.mark.parametrize("seed", range(3))
def test_the_predictive_model_is_the_nearest_of_all(seed):
    data = table(seed, 25, 7)
    fit, design = bs.select("y ~ .", data), np.c_[np.ones(25), data.drop(columns="y")]
    models = [model for k in range(8) for model in combinations("abcdefg", k)]
    gaps = [np.sum((design @ fit.model_coefficients(m) - fit.fitted) ** 2) for m in models]
    assert fit.predictive_model == models[np.argmin(gaps)]


@pytest.mark.parametrize("listed", [False, True])
def test_matched_models_keep_an_interaction_from_its_parents(listed):
    data = table(3).assign(y=lambda d: d["y"] + stats.zscore(d["c"]) * stats.zscore(d["d"]))
    formula = "y ~ a + b + c * d + b:c"
    every = bs.select(formula, data).top_models(100)
    models = [list(terms) for terms in every["terms"]] if listed else None
    fit = bs.select(formula, data, models=models, model_prior="beta-binomial")
    log_bf = dict(zip(map(frozenset, every["terms"]), every["log_bf"], strict=True))
    for term, found in fit.matched_log_bf().items():
        holding = [model for model in log_bf if term in model and model - {term} in log_bf]
        sides = []
        for side in holding, [model - {term} for model in holding]:
            prior = 1 / special.comb(6, list(map(len, side)))
            sides.append(
                special.logsumexp([log_bf[model] for model in side], b=prior / prior.sum())
            )
        assert_allclose(found, sides[0] - sides[1], atol=1e-6)
    assert fit.matched_log_bf("d")["d"] < 2 < 5 < fit.inclusion_log_bf["d"]


def test_listed_models_have_equal_odds_and_may_be_named_formulas(tmp_path):
    models = {"none": "y ~ 1", "small": ["a"], "full": "y ~ .", "crossed": "~ b * a"}
    fit = bs.select("y ~ a * b + c + d", table(), models=models)
    top = fit.top_models().set_index("name")
    assert_allclose(top["probability"], special.softmax(top["log_bf"].to_numpy()))
    assert top.loc["crossed", "terms"] == ("a", "b", "a:b")
    again = bs.select("y ~ a * b + c + d", table()).refit(models=models)
    assert_allclose(again.inclusion, fit.inclusion)
    gap = top.loc["full", "log_bf"] - top.loc["small", "log_bf"]
    assert_allclose(fit.log_bayes_factor("full", against="small"), gap)
    assert "equal odds, on the 4 models listed" in " ".join(str(fit).split())
    fit.save(tmp_path / "fit.nc")
    pd.testing.assert_frame_equal(bs.load(tmp_path / "fit.nc").top_models(), fit.top_models())


def test_a_fit_in_the_first_format_keeps_its_prior_on_listed_models():
    fit = bs.select("y ~ .", table(), models=[["a"], "~ ."], model_prior="beta-binomial")
    record = fit._to_record()
    del record.meta["family"], record.meta["method"]
    record.format = 1
    opened = type(fit)._from_record(record)
    assert_allclose(opened.prior_inclusion, [1, 0.8, 0.8, 0.8])
    pd.testing.assert_frame_equal(opened.top_models(), fit.top_models())


def test_every_prior_of_ours_has_a_stable_name():
    public = {getattr(bs.priors, name) for name in bs.priors.__all__}
    bases = {bs.priors.Prior, bs.priors.Mixture, bs.priors.ModelPrior}
    ours = {kind for kind in public - bases if issubclass(kind, tuple(bases))}
    assert ours <= set(description.STABLE_NAMES.values())


@pytest.mark.parametrize(
    ("prior", "sizes"),
    [
        (TruncatedPoisson(1.5), stats.poisson.pmf(range(5), 1.5)),
        (SizeWeights([1, 4, 2, 0]), [1, 4, 2]),
        (SizeWeights([1, 2, 3, 4, 5, 6, 7]), [1, 2, 3, 4, 5]),
    ],
)
def test_priors_on_the_size(prior, sizes):
    fit, sizes = bs.select("y ~ .", table(), model_prior=prior), np.divide(sizes, np.sum(sizes))
    assert_allclose(fit.model_size()["prior"], sizes)
    top = fit.top_models(100)
    size = top["terms"].map(len).to_numpy()
    weight = np.exp(top["log_bf"]) * sizes[size] / special.comb(4, size)
    assert_allclose(top["probability"], weight / weight.sum())
    assert pickle.loads(pickle.dumps(fit)).model_prior == prior
    sampled = fit.refit(method="mcmc")
    assert_allclose(sampled.inclusion, fit.inclusion, atol=0.02)


def test_bernoulli_by_name_with_a_default():
    fit = bs.select("y ~ .", table(), model_prior=bs.priors.Bernoulli({"c": 0.9}, default=0.1))
    assert_allclose(fit.prior_inclusion, [0.1, 0.1, 0.9, 0.1])


@pytest.mark.parametrize(
    "make",
    [
        lambda: SizeWeights([0, 1, 1]),
        lambda: SizeWeights([1]),
        lambda: TruncatedPoisson(0),
        lambda: bs.priors.Bernoulli(0.2, default=0.1),
        lambda: bs.priors.Bernoulli({"a": 0.2}, default=1),
        lambda: bs.priors.ZellnerSiow(scale=0),
    ],
)
def test_impossible_priors_are_refused(make):
    with pytest.raises(bs.DataError):
        make()


@pytest.mark.parametrize("scale", [1e-4, 2**0.5 / 4, 1e3])
def test_the_scale_of_zellner_siow(scale):
    top = bs.select("y ~ .", table(), prior=bs.priors.ZellnerSiow(scale)).top_models(16)
    x = np.linspace(-30, 70, 5001)
    g = np.exp(x)
    for terms, log_bf, r2 in top[["terms", "log_bf", "r2"]].to_numpy():
        logs = (59 - len(terms)) / 2 * np.log1p(g) - 59 / 2 * np.log1p(g * (1 - r2))
        logs += stats.invgamma.logpdf(g, 0.5, scale=30 * scale**2) + x
        assert_allclose(log_bf, np.log(integrate.trapezoid(np.exp(logs), x)), atol=1e-6)


def test_sensitivity_varies_the_model_prior_by_default():
    data = table()
    found = bs.select("y ~ .", data).sensitivity(g=[]).by_prior
    assert_allclose(
        found["uniform models"], bs.select("y ~ .", data, model_prior="uniform").inclusion
    )
    assert (found["beta-binomial(1, 4) models"] <= found["hyper-g/n"]).all()


def test_forced_terms_come_last_and_stay_out_of_the_inclusion_plots():
    fit = bs.select("y ~ .", table(), always="a")
    assert "a" not in row_names(fit.plot_inclusion()) + row_names(fit.plot_models())
    lines = [line.split()[0] for line in str(fit).splitlines() if line.startswith("  ")]
    assert lines.index("a") > max(map(lines.index, "bcd"))
    forest = fit.plot_forest()
    names, summary = row_names(forest), fit.summary()
    assert names[-1] == "a"
    assert "in sds of the response" in drawn_text(forest)
    drawn = line(forest, "Averaged over the models").get_xdata()
    assert_allclose(drawn, summary.loc[names, "standardised"])
    drawn = line(fit.plot_forest(standardised=False), "If in the model").get_xdata()
    assert_allclose(drawn, summary.loc[names, "mean_given_inclusion"])


def test_the_printed_fit_leads_with_the_sets_only_if_one_has_several_terms():
    data = table()
    assert "Credible sets" not in str(bs.select("y ~ .", data))
    text = str(bs.select("y ~ .", data.assign(e=data["a"] + 1e-3 * np.sin(data.index))))
    assert (
        text.index("Family: gaussian")
        < text.index("Credible sets")
        < text.index("Posterior inclusion")
    )


def test_a_logistic_fit_reports_odds_ratios():
    data = table(n=200).assign(y=lambda d: d["y"] > d["y"].median())
    fit = bs.select("y ~ .", data, random_seed=0)
    row = fit.summary().loc["a"]
    ratios = row[["odds_ratio", "odds_ratio_lower", "odds_ratio_upper"]].to_numpy(float)
    assert_allclose(np.log(ratios), row.filter(regex="(mean|lower|upper)_given"))
    assert_allclose(row["standardised"], row["mean"] * data["a"].std())
    assert "Odds ratios" in str(fit)
    assert "Odds ratio for one sd" in drawn_text(fit.plot_forest())
