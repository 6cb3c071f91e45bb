"""Survival times and matched sets, against the likelihood written out and against R's survival."""

import pickle
import re
from functools import cache, partial
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from plain_outcomes import partial_log_likelihood, plain_posterior

import bayesift as bs
from bayesift.analysis.report import report
from bayesift.analysis.survival.scores import concordance
from bayesift.custom_steps.base.nuisance import Nuisance
from bayesift.custom_steps.kernels.all_rows import add_coupling, fill_terms
from bayesift.data.rows import Grouping, Rows
from bayesift.models.families import FAMILIES
from bayesift.models.families.cox import row_shares

LIVER = bs.datasets.liver().assign(
    years=lambda d: np.ceil(d["time"] / 365),
    entry=lambda d: np.floor(d["age"]),
    sets=np.arange(418) // 3,
    case=lambda d: 1 * (d.groupby("sets")["time"].rank(method="first") == 1),
)
# Kalbfleisch and Prentice (1980): a trial of lung cancer, as `veteran` in R's survival.
VETERAN = pd.read_csv(Path(__file__).with_name("veteran.csv"))
SHORT = {"draws": 150, "tune": 100, "chains": 2, "random_seed": 0}
TERMS = ["age", "log(bili)", "albumin"]


def follow_up(seed, n=40, slopes=(0.8, 0, 0.3)):
    """Tied and censored times, with late entry, strata and groups."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, len(slopes))) + rng.normal(size=(n, 1))
    data = pd.DataFrame(X, columns=list("abcdefgh")[: len(slopes)])
    data["start"], data["ward"], data["site"] = rng.integers(3, size=(3, n))
    time, end = rng.exponential(np.exp(-X @ slopes)), rng.exponential(3, n)
    return data.assign(stop=data["start"] + np.ceil(6 * np.minimum(time, end)), dead=time < end)


@cache
def one_model(formula, rows=418):
    terms = [term for term in TERMS if term in formula.partition("~")[2]]
    return bs.select(formula, LIVER[:rows], prior=bs.priors.Zellner(1e6), models=[terms])


@pytest.mark.parametrize("spread", [1, 100])
@pytest.mark.parametrize("seed", range(4))
def test_the_kernels_give_the_likelihood_and_its_derivatives(seed, spread):
    """A wide spread of η would round away the small hazards, if any sum were ever subtracted."""
    rng, data = np.random.default_rng(seed), follow_up(seed, 60)
    stop = data["stop"].to_numpy() + rng.random(60) * (seed % 2)
    event, start, ward = (data[name].to_numpy() for name in ("dead", "start", "ward"))
    strata = Grouping("ward", pd.Index(range(3)), ward) if seed < 3 else None
    given = (stop, 1.0 * event, start + 0.0 if seed else None, ward if strata else None)
    rows = Rows(event=given[1], entry=given[2], strata=strata)
    likelihood = pickle.loads(pickle.dumps(FAMILIES["cox"].likelihood(stop, rows)))

    def terms(eta):
        gradient, weight = np.empty((2, 60))
        return fill_terms(likelihood, eta, np.zeros(0), 1.0, gradient, weight), gradient, weight

    eta, X = spread * rng.normal(size=60), rng.normal(size=(2, 60))
    eta -= eta[event].mean()
    (value, gradient, weight), expected = terms(eta), partial_log_likelihood(eta[None], *given)[0]
    assert value == pytest.approx(expected, rel=1e-11)
    assert row_shares(likelihood, eta[:, None] + 7)[1].sum() == pytest.approx(expected, rel=1e-11)
    information = (X * weight) @ X.T
    add_coupling(likelihood, eta, X, np.arange(2), information)
    for x, row in zip(X, information, strict=True):
        up, down = terms(eta + 1e-5 * x), terms(eta - 1e-5 * x)
        assert (up[0] - down[0]) / 2e-5 == pytest.approx(x @ gradient, abs=1e-5)
        assert_allclose(X @ (down[1] - up[1]) / 2e-5, row, atol=1e-5)


def test_the_veterans_against_importance_sampling_of_every_model():
    formula = (
        "Surv(time, status) ~ trt + karno + diagtime + age + prior + I(celltype == 'squamous')"
    )
    fit = bs.select(formula, VETERAN)
    assert (fit.family, fit.method) == ("cox", "laplace")
    assert_allclose(fit.inclusion, [0.334, 1, 0.145, 0.166, 0.151, 0.878], atol=0.005)
    assert_allclose(fit.coefficients.iloc[[0, 1, 5]], [0.102, -0.0322, -0.585], rtol=0.03)


@cache
def plain(grouped):
    data = follow_up(1)
    given = [data[name].to_numpy() for name in ("stop", "dead", "start", "ward")]
    likelihood = lambda eta: partial_log_likelihood(eta, *given)  # noqa: E731
    groups = data["site"].to_numpy() if grouped else None
    return plain_posterior(data[["a", "b", "c"]].to_numpy(), likelihood, 1, 0, given[3], groups)


def worst_gap(grouped, method, **sampling):
    formula = "Surv(start, stop, dead) ~ a + b + c + strata(ward)" + " + (1 | site)" * grouped
    fit = bs.select(formula, follow_up(1), method=method, **{"random_seed": 0} | sampling)
    error = np.hypot(
        fit.diagnostics()["mcse"] if method == "mcmc" else 0.0015, plain(grouped).error
    )
    gaps = np.abs(fit.inclusion - plain(grouped).inclusion) / error
    return gaps.max(), np.abs(fit.coefficients - plain(grouped).slopes).max()


@pytest.mark.parametrize(("grouped", "method"), [(0, "laplace"), (0, "mcmc"), (1, "mcmc")])
@pytest.mark.long
def test_ties_late_entry_strata_and_groups_against_an_independent_posterior(grouped, method):
    assert np.less(worst_gap(grouped, method), (4, 0.03)).all()


@pytest.mark.filterwarnings("ignore::bayesift.ConvergenceWarning")
@pytest.mark.long
def test_that_comparison_fails_when_the_effects_ignore_the_baseline(monkeypatch):
    baseline = "bayesift.custom_steps.base.nuisance.draw_log_baseline"
    monkeypatch.setattr(baseline, lambda risk, eta, rng: 5 * np.eye(3)[0][follow_up(1)["site"]])
    assert np.greater(worst_gap(1, "mcmc", **SHORT), (4, 0.1)).any()


def test_moving_the_effects_leaves_the_events_mean_where_it_was():
    rng, data = np.random.default_rng(0), follow_up(0)
    likelihood = FAMILIES["cox"].likelihood(data["stop"].to_numpy(), Rows(event=data["dead"] * 1.0))
    groups = [Grouping("site", pd.Index(range(3)), data["site"].to_numpy())]
    nuisance = Nuisance(FAMILIES["cox"], likelihood, groups, rng)
    before = nuisance.shift()[data["dead"]].mean()
    change = nuisance.update(np.zeros(40), rng)
    assert change != 0
    assert nuisance.shift()[data["dead"]].mean() + change == pytest.approx(before)


@pytest.mark.parametrize(
    ("formula", "estimates", "errors"),
    [
        ("Surv(time, died) ~ age + {}", [0.040847, 0.94091, -0.98746], [0.007614, 0.08061, 0.1967]),
        ("Surv(years, died) ~ age + {}", [0.041084, 0.92895, -0.88957], [0.007617, 0.0805, 0.1934]),
        (
            "Surv(entry, entry + years, died) ~ {} + strata(edema)",
            [0.83618, -0.56541],
            [0.0872, 0.2124],
        ),
        (
            "case ~ age + {} + strata(sets)",
            [0.015354, 0.75322, -0.58415],
            [0.01122, 0.1397, 0.3037],
        ),
    ],
)
def test_one_model_under_a_wide_prior_is_coxph_or_clogit(formula, estimates, errors):
    """The posterior mean is not the mode, and lies a fraction of a standard error from it."""
    summary = one_model(formula.format("log(bili) + albumin")).summary()
    assert_allclose((summary["mean"] - estimates) / errors, 0, atol=0.25)
    assert_allclose(summary["sd"], errors, rtol=0.06)
    assert_allclose(summary.filter(regex="_ratio$").iloc[:, 0], np.exp(summary["mean"]))


def test_survival_curves_and_concordance_are_those_of_r():
    fit = one_model("Surv(time, died) ~ age + log(bili) + albumin")
    curves = fit.predict_survival(LIVER[1:3], [0, 1000, 3000, 9000])
    inside = curves.query("0 < time < 9000")
    assert_allclose(inside["mean"], [0.9527, 0.7961, 0.8161, 0.3838], atol=0.01)
    assert_allclose(inside["lower"], [0.9323, 0.7324, 0.7558, 0.2768], atol=0.02)
    assert_allclose(inside["upper"], [0.9737, 0.8654, 0.8811, 0.5322], atol=0.03)
    assert (curves.xs(0, level="time") == 1).all(axis=None)
    assert (curves.xs(9000, level="time")["lower"] == 0).all()
    assert fit.residuals.sum() == pytest.approx(0, abs=1e-9)
    assert np.log(fit.fitted).mean() == pytest.approx(0, abs=1e-9)
    logged = LIVER.assign(bili=np.log(LIVER["bili"]))
    risks = np.exp(logged[["age", "bili", "albumin"]] @ [0.040847, 0.94091, -0.98746])
    assert concordance(fit._observations, risks.to_numpy()) == pytest.approx(0.82373, abs=1e-4)
    late = one_model("Surv(entry, entry + years, died) ~ log(bili) + albumin + strata(edema)")
    risks = np.exp(logged[["bili", "albumin"]] @ [0.83618, -0.56541])
    assert concordance(late._observations, risks.to_numpy()) == pytest.approx(0.79563, abs=1e-4)


def test_each_stratum_has_its_own_baseline():
    fit = one_model("Surv(entry, entry + years, died) ~ log(bili) + albumin + strata(edema)")
    new = LIVER.loc[[1, 1], ["bili", "albumin"]]
    curves = fit.predict_survival(new, 55, strata=[0, 1])["mean"]
    assert curves.iloc[0] > curves.iloc[1]
    assert_allclose(fit.predict_survival(new.assign(edema=[0, 1]), 55)["mean"], curves)
    with pytest.raises(bs.DataError, match="own baseline"):
        fit.predict_survival(new, 55)


@pytest.mark.parametrize(
    "coded",
    [
        (0, 1),
        (1, 2),
        (0.0, 1.0),
        ("alive", "dead"),
        ("No", "Yes"),
        ("censored", "cured"),
        ("0:LIVING", "1:DECEASED"),
        ("no event", "event"),
        ("relapse-free", "relapse"),
    ],
)
def test_how_the_events_are_coded_changes_nothing(coded):
    data = follow_up(0)
    expected = bs.select("Surv(stop, dead) ~ a + b", data).inclusion
    event = np.array(coded)[data["dead"].astype(int)]
    assert_allclose(bs.select(data[["a", "b"]], data["stop"], event=event).inclusion, expected)
    named = "Surv(event=dead, time=stop / 7) ~ . - c - start - ward - site"
    assert_allclose(bs.select(named, data.assign(dead=pd.Categorical(event))).inclusion, expected)


@pytest.mark.parametrize(
    ("formula", "change", "message"),
    [
        ("Surv(stop, dead) ~ a", {"dead": False}, "no events"),
        ("Surv(stop, dead) ~ a", {"dead": "alive"}, "no events"),
        ("Surv(stop, ward) ~ a", {}, "ward == 2"),
        ("Surv(stop, dead) ~ a", {"dead": ["remission", "other"] * 20}, "not clear which"),
        ("Surv(stop, censored) ~ a", {"censored": [0, 1] * 20}, "censored == 0"),
        ("Surv(stop, Censored) ~ a", {"Censored": ["yes", "no"] * 20}, "Censored == 'no'"),
        ("Surv(stop, alive) ~ a", {"alive": [True, False] * 20}, "alive == False"),
        ("Surv(stop, dead) ~ a", {"dead": ["survivor", "non-survivor"] * 20}, "not clear which"),
        ("Surv(stop, dead) ~ a", {"dead": [1, np.nan] * 20}, "missing"),
        ("Surv(b, dead) ~ a", {}, "negative"),
        ("Surv(stop, start, dead) ~ a", {}, "stops before it starts"),
        ("Surv(stop, stop, dead) ~ a", {}, "as it starts"),
        ("Surv(stop, dead, type='left') ~ a", {}, "right censoring"),
        ("Surv(stop, dead) ~ a + ward + strata(ward)", {}, "Constant within each stratum"),
        ("Surv(stop, dead) ~ a + I(2 - dead)", {}, "is the event"),
        ("stop ~ a + strata(ward)", {}, "Strata belong to"),
        ("dead ~ a + strata(ward)", {}, "several cases"),
        (
            "dead ~ a + strata(sets)",
            {"sets": np.arange(40) // 2, "dead": np.arange(40) < 20},
            "both",
        ),
    ],
)
def test_bad_data_are_refused_by_cause(formula, change, message):
    with pytest.raises(bs.DataError, match=message):
        bs.select(formula, follow_up(0).assign(**change))


@pytest.mark.parametrize("method", ["laplace", "mcmc"])
@pytest.mark.parametrize(
    "change",
    [
        {"dead": np.arange(40) == 7},
        {"stop": np.arange(40) // 9},
        {"kind": lambda d: np.where(d["dead"] | (d.index < 15), d["kind"], "w")},
    ],
    ids=["one event", "times of zero", "a level with no events"],
)
def test_thin_data_give_finite_answers(change, method):
    data = follow_up(0).assign(kind=list("uv") * 20).assign(**change)
    fit = bs.select("Surv(stop, dead) ~ a + kind", data, method=method, random_seed=0, draws=300)
    results = fit.summary(), fit.predict(data), fit.predict_survival(data[:3]), fit.outliers()
    assert all(
        np.isfinite(table.filter(["mean", "lower", "upper", "residual"])).all(axis=None)
        for table in results
    )
    assert "Hazard ratios" in str(fit)


def test_rare_indicators_of_noise_stay_out_when_events_are_few():
    rng = np.random.default_rng(0)
    X, event = np.array([rng.permutation(500) < 5 for _ in range(15)]).T, rng.permutation(500) < 15
    fit = bs.select(X, rng.exponential(size=500), event=event, method="mcmc", **SHORT)
    assert fit.inclusion.max() < 0.95


def advised(fit, data):
    """The fit that the first warning gives."""
    formula, table = re.search(
        r'formula "(.*)"(?: on the table (.*))?\.$', fit.warnings[0]
    ).groups()
    return bs.select(formula, eval(table, {"bs": bs, "data": data}) if table else data)


def test_a_drifting_effect_is_named_first_with_a_refit_that_cures_it():
    fit = bs.select("Surv(time, status) ~ trt + karno + age", VETERAN)
    assert str(fit).startswith(
        "Warning: The hazards are not proportional: the hazard ratio of karno"
    )
    again = advised(fit, VETERAN)
    assert again.inclusion["karno:late"] > 0.9
    assert not again.warnings


@pytest.mark.parametrize("levels", [[0, 1], ["u", "v", "w"]])
def test_hazards_that_cross_are_named_though_the_term_is_out(levels):
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": rng.normal(size=400), "arm": rng.choice(levels, 400)})
    hazard = rng.exponential(np.exp(-data["x"]))
    data = data.assign(time=np.where(data["arm"] == levels[1], hazard**0.5 * 1.15, hazard))
    fit = bs.select("Surv(time) ~ x + arm", data)
    assert fit.inclusion["arm"] < 0.9
    assert "hazard ratio of arm" in fit.warnings[0]
    assert not advised(fit, data).warnings


def test_proportional_hazards_draw_no_warning_and_a_bend_does():
    formula = "Surv(start, stop, dead) ~ a + b + c + strata(ward)"
    assert sum(bool(bs.select(formula, follow_up(seed, 200)).warnings) for seed in range(30)) <= 1
    data = follow_up(0, 300).assign(a=lambda d: np.exp(d["a"]))
    assert "s(a)" in bs.select(formula, data).warnings[0]


def test_splitting_the_follow_up_changes_no_likelihood():
    data = follow_up(2)
    split = bs.split_follow_up(data, "Surv(start, stop, dead)", at=3)
    assert len(split) > len(data)
    given = [
        t[name].to_numpy()
        for t, e in ((data, "dead"), (split, "event"))
        for name in ("stop", e, "start")
    ]
    whole = partial_log_likelihood(data[["a"]].to_numpy().T, *given[:3])
    assert partial_log_likelihood(split[["a"]].to_numpy().T, *given[3:]) == pytest.approx(whole)


def test_matched_sets_fitted_in_any_other_way_point_to_strata():
    with pytest.raises(bs.DataError, match=r"strata\(sets\)"):
        bs.select("case ~ age + C(sets)", LIVER, always=["C(sets)"])
    data = LIVER.rename(columns={"sets": "set"})
    assert '"case ~ age + bili + strata(set)"' in bs.select("case ~ age + bili", data).warnings[0]


def test_cross_validation_scores_a_real_effect_and_keeps_sets_whole():
    data = follow_up(3, 150)
    fits = {x: bs.select(f"Surv(stop, dead) ~ {x}", data) for x in ("a", "I(site > 0)")}
    real, idle = (fit.cross_validate(5, random_seed=0) for fit in fits.values())
    assert real.concordance > 0.65 > idle.concordance
    assert real.table.loc["intercept only", "concordance"] == 0.5
    assert "concordance" in str(real)
    assert list(bs.compare(fits, 5, 0).index) == list(fits)
    plt.close(real.plot().figure)
    with pytest.raises(bs.DataError, match="same risk sets"):
        bs.compare({"a": fits["a"], "b": bs.select("Surv(stop, dead) ~ a + strata(ward)", data)})
    matched = one_model("case ~ age + log(bili) + albumin + strata(sets)").cross_validate(3)
    assert (matched.folds.groupby(LIVER["sets"]).nunique() == 1).all()
    assert matched.log_score > np.log(1 / 3) / 3


def test_bends_exposures_effects_and_the_report():
    formula = "Surv(time, died) ~ s(bili) + age + sex + albumin + edema"
    fit = bs.select(formula, LIVER, exposure="edema")
    assert fit.shapes().loc["bili", "curved"] > 0.99
    ratio = fit.effect("edema", at=[0, 1])["ratio"].iloc[1]
    assert ratio == pytest.approx(fit.summary().loc["edema", "hazard_ratio"])
    assert "survival should stay near its band" in report(fit)
    ax = fit.plot_survival("sex")
    assert [line.get_label() for line in ax.lines] == ["sex = female", "sex = male"]
    plt.close(ax.figure)


@pytest.mark.parametrize("left", ["Surv(start, stop, dead)", "case"])
def test_the_pymc_model_is_the_real_one_and_its_draws_are_a_fit(left):
    import pymc as pm

    data = follow_up(1).assign(sets=np.arange(40) // 4)
    data["case"] = data.groupby("sets")["stop"].rank(method="first") == 1
    strata = "sets" if left == "case" else "ward"
    fit = bs.select(f"{left} ~ a + b + c + strata({strata})", data)
    X, given = (
        data[["a", "b", "c"]].to_numpy(),
        [data[k].to_numpy() for k in ("stop", "dead", "start")],
    )
    given = [np.ones(40), data["case"].to_numpy(), None] if left == "case" else given
    within = X - data.groupby(strata)[["a", "b", "c"]].transform("mean").to_numpy()

    def plain_density(beta):
        prior = -np.sum((within @ beta) ** 2) / (2 * 30)
        return prior + partial_log_likelihood((X @ beta)[None], *given, data[strata].to_numpy())[0]

    with fit.model as model:
        slopes = model.rvs_to_values[model["beta_raw"]]
        both = model.compile_fn(
            [model.logp(), model.dlogp([model["beta_raw"]])],
            inputs=model.value_vars,
            mode="FAST_COMPILE",
        )
        point = partial(dict, gamma=np.ones(3, "int8"), g_log__=np.log(30))
        beta = np.array([0.5, -0.2, 0.1])
        (value, gradient), (origin, _) = (both(point(**{slopes.name: b})) for b in (beta, 0 * beta))
        assert value - origin == pytest.approx(plain_density(beta) - plain_density(0 * beta))
        steps = [
            (plain_density(beta + h) - plain_density(beta - h)) / 2e-6 for h in 1e-6 * np.eye(3)
        ]
        assert_allclose(gradient, steps, atol=1e-5)
        idata = pm.sample(500, tune=100, chains=2, cores=1, random_seed=0, progressbar=False)
    drawn = bs.from_idata(idata)
    assert (np.abs(drawn.inclusion - fit.inclusion) < 4 * drawn.diagnostics()["mcse"] + 0.005).all()
    assert_allclose(np.log(drawn.fitted), np.log(fit.fitted), atol=0.15)
