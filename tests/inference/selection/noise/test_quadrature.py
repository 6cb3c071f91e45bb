"""Exact fits with groups or serial noise, against dense matrices."""

import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import plain_noise
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from plain_noise import DensePosterior, sites
from scipy import optimize, special, stats

import bayesift as bs
from bayesift.custom_steps.selection import correlated
from bayesift.inference.selection import lattice
from bayesift.inference.selection.engines import quadrature

ABC = ["a", "b", "c"]
GROUPED = "y ~ a + b + c + (1 | site)"


def assert_agrees(fit, plain, name, tolerance=2e-5):
    free = [term for term in fit.inclusion.index if term not in fit.always]
    assert fit.method == "exact"
    assert_allclose(fit.inclusion[free], plain.inclusion, atol=tolerance)
    assert_allclose(fit.inclusion_log_bf[free], plain.log_odds(), atol=100 * tolerance)
    both = (plain.held.T * plain.probability) @ plain.held
    assert_allclose(fit.joint_inclusion(free), both, atol=tolerance)
    top, order = fit.top_models(100), np.argsort(-plain.probability)
    assert_allclose(top["probability"], plain.probability[order], atol=tolerance)
    log_bf = plain.log_evidence[order] - plain.log_evidence[0]
    assert_allclose(top["log_bf"], log_bf, atol=100 * tolerance)
    summary = fit.summary()
    gaps = (summary["mean"].iloc[: len(plain.means)] - plain.means) / summary["sd"]
    assert gaps.abs().max() < 10 * tolerance
    assert abs(summary.loc[name, "mean"] - plain.noise_mean) < 0.02 * summary.loc[name, "sd"] * (
        1 if name in ("rho", "phi") else 4
    )


def series(seed, n=40, phi=0.7):
    """Two series with gaps, in shuffled rows."""
    rng = np.random.default_rng(seed)
    data = pd.DataFrame(rng.standard_normal((n, 3)), columns=ABC)
    data["state"] = np.arange(n) % 2
    data["year"] = np.repeat(np.cumsum(rng.choice([1, 1, 1, 2, 3], n // 2)), 2)
    V = phi ** np.abs(np.subtract.outer(*[data["year"].to_numpy()] * 2))
    noise = np.linalg.cholesky(V * plain_noise.within(data["state"])) @ rng.standard_normal(n)
    return data.assign(y=0.5 * data["a"] + 0.2 * data["b"] + noise).sample(frac=1, random_state=0)


@pytest.mark.parametrize(("groups", "rho"), [(10, 0.5), (3, 0.0), (25, 0.95)])
def test_one_grouping_matches_dense_matrices(groups, rho):
    data = sites(1, groups, rho)
    plain = DensePosterior(data[ABC], data["y"], plain_noise.grouped(data["site"], low=-14))
    assert_agrees(bs.select(GROUPED, data), plain, "rho")


def test_the_dense_comparison_catches_a_missing_factor(monkeypatch):
    data = sites(1)
    plain = DensePosterior(data[ABC], data["y"], plain_noise.grouped(data["site"]))
    shared = correlated._log_shared
    monkeypatch.setattr(
        correlated, "_log_shared", lambda r, form: shared(r, form._replace(intercept_inside=True))
    )
    assert np.abs(bs.select(GROUPED, data).inclusion - plain.inclusion).max() > 1e-4


def test_weights_offsets_and_forced_terms_go_with_groups():
    data = sites(2)
    w, offset = np.random.default_rng(0).uniform(0.2, 5, (2, len(data)))
    fit = bs.select(
        data[ABC], data["y"] + offset, groups=data["site"], weights=w, offset=offset, always="c"
    )
    nodes = plain_noise.grouped(data["site"])
    assert_agrees(fit, DensePosterior(data[ABC], data["y"], nodes, always=[2], w=w), "rho")


@pytest.mark.parametrize("phi", [0.7, -0.5])
def test_series_with_gaps_match_dense_matrices(phi):
    data = series(3, 60, phi)
    nodes = plain_noise.serial(data["year"], data["state"], step=0.15, low=-7)
    fit = bs.select("y ~ a + b + c + ar(year, state)", data)
    assert_agrees(fit, DensePosterior(data[ABC], data["y"], nodes), "phi")


def test_crossed_groupings_can_be_enumerated():
    data = sites(4).assign(day=lambda d: np.arange(len(d)) % 5)
    fit = bs.select(GROUPED + " + (1 | day)", data, method="exact", random_seed=0)
    nodes = plain_noise.crossed(data["site"], data["day"])
    assert_agrees(fit, DensePosterior(data[ABC], data["y"], nodes), "rho_site", 3e-4)


def test_longley():
    """Longley (1967), JASA 62, 819-841, as in R's datasets package."""
    data = pd.read_csv(Path(__file__).with_name("longley.csv"))
    fit = bs.select("Employed ~ . + Year + ar(Year)", data)
    figures = {"GNP.deflator": 0.146, "GNP": 0.345, "Unemployed": 0.955, "Armed.Forces": 0.514}
    figures |= {"Population": 0.193, "Year": 0.767}
    assert_allclose(fit.inclusion[list(figures)], list(figures.values()), atol=5e-4)
    nodes = plain_noise.serial(data["Year"], low=-13, high=15, step=0.5)
    plain = DensePosterior(data[list(figures)], data["Employed"], nodes)
    assert_allclose(fit.inclusion[list(figures)], plain.inclusion, atol=2e-5)


def test_a_proper_informative_prior_matches_the_multivariate_t():
    data, mean = sites(5, 6), np.array([0.5, 0.0, -0.2])
    prior = bs.priors.Zellner(20.0, mean=mean, proper=bs.priors.Proper(3, 2, 4, 0.5))
    nodes = plain_noise.grouped(data["site"], low=-14, step=0.5)
    wanted = plain_noise.proper_inclusion(
        data[ABC].to_numpy(), data["y"], nodes, 20.0, (3, 2, 4, 0.5), mean
    )
    assert_allclose(bs.select(GROUPED, data, prior=prior).inclusion, wanted, atol=2e-5)


def test_dropping_unused_columns_changes_nothing(monkeypatch):
    options = {"prior": bs.priors.HyperG(mean={"b": 0.3}), "models": [["c"], []]}
    whole = bs.select(GROUPED, sites(5), **options)
    monkeypatch.setattr(correlated, "_FEWEST_DROPPED", 1)
    narrow = bs.select(GROUPED, sites(5), **options)
    pd.testing.assert_frame_equal(narrow.summary(), whole.summary(), rtol=1e-6)
    assert_allclose(narrow._draws_of("c"), whole._draws_of("c"), rtol=1e-4)


def test_a_lattice_placed_on_a_few_models_serves_them_all(monkeypatch):
    data = sites(6, 20)
    whole = bs.select(GROUPED, data)
    monkeypatch.setattr(quadrature, "_ALL_IN_PILOT", 0)
    monkeypatch.setattr(quadrature, "_PILOT", 1)
    assert_allclose(bs.select(GROUPED, data).inclusion, whole.inclusion, atol=2e-5)


def test_models_that_peak_far_apart_both_count():
    """One column explains the groups and the other the rest, so that ρ is low or high."""
    rng = np.random.default_rng(0)
    site = np.repeat(np.arange(300), 4)
    a, b, noise = rng.standard_normal((3, 1200))
    data = pd.DataFrame({"a": a, "b": b[site], "site": site})
    formula, both = "y ~ a + b + (1 | site)", [["a"], ["b"]]

    def fit_at(size):
        return bs.select(formula, data.assign(y=size * a + 2 * b[site] + noise), models=both)

    even = optimize.brentq(lambda size: fit_at(size).log_bayes_factor("a", "b"), 0, 3, xtol=1e-4)
    for size in even, even - 0.03, even + 0.03:
        fit = fit_at(size)
        log_bf = fit.log_bayes_factor("a", "b")
        assert abs(fit.inclusion["a"] - special.expit(log_bf)) < 2e-5
        assert abs(fit.inclusion_log_bf["a"] - log_bf) < 1e-3


@pytest.mark.parametrize("second", [-3.0, 0.0, 40.0])
def test_the_lattice_finds_a_second_peak(second):
    def f(theta):
        return np.array(
            [-0.5 * (theta[0] / 0.02) ** 2, second - 0.5 * ((theta[0] - 2) / 0.03) ** 2]
        )

    rule = lattice.cover(f, *lattice.fit_lattice(f, np.array([0.1]), np.array([False])))
    wanted = np.log(np.sqrt(2 * np.pi) * np.array([0.02, 0.03])) + np.array([0, second])
    assert_allclose(special.logsumexp(rule.logs), special.logsumexp(wanted), atol=1e-5)
    assert_allclose(lattice.log_integrals(f, rule.lattice), wanted, atol=1e-5)


def test_intervals_and_draws_tell_the_same_story():
    data = sites(7)
    fit = bs.select(GROUPED, data, draws=10_000, random_seed=0)
    plain = DensePosterior(data[ABC], data["y"], plain_noise.grouped(data["site"], step=0.1))
    summary, cdf = fit.summary(0.8), np.cumsum(plain.joint.sum(axis=1))
    ends = special.logit(summary.loc["rho", ["lower", "upper"]].to_numpy(float))
    assert_allclose(np.interp(ends, special.logit(plain.values) + 0.05, cdf), [0.1, 0.9], atol=3e-3)
    drawn = {name: fit._draws_of(name) for name in ["Intercept", *ABC]}
    for name, values in (drawn | {"rho": fit._parameters()["rho"]}).items():
        row, inside = summary.loc[name], values[values != 0]
        assert abs(values.mean() - row["mean"]) < 4 * row["sd"] / 200
        assert abs(values.std() / row["sd"] - 1) < 0.05
        assert abs((values > 0).mean() - row["positive"]) < 0.012
        below = [(inside < row[f"{end}_given_inclusion"]).mean() for end in ("lower", "upper")]
        assert_allclose(below, [0.1, 0.9], atol=0.005 + 4 * 0.3 / np.sqrt(len(inside)))


@settings(max_examples=5)
@given(st.sampled_from([1e-150, 1e-3, 1e150]), st.floats(-1e4, 1e4), st.integers(0, 99))
def test_units_origins_and_the_order_of_rows_do_not_matter(scale, shift, seed):
    data = sites(8)
    other = data.assign(y=(data["y"] + shift) * scale, a=(data["a"] - shift) * 7)
    first, second = (
        bs.select(GROUPED, data),
        bs.select(GROUPED, other.sample(frac=1, random_state=seed)),
    )
    assert_allclose(second.inclusion, first.inclusion, atol=1e-6)
    columns = ["mean", "sd", "lower", "upper"]
    assert_allclose(
        second.summary().loc["b", columns] / scale, first.summary().loc["b", columns], atol=1e-5
    )


def test_a_fit_survives_saving_and_pickling(tmp_path):
    data = sites(9)
    fit = bs.select(GROUPED, data, draws=100)
    fit.save(tmp_path / "fit.nc")
    for other in bs.load(tmp_path / "fit.nc"), pickle.loads(pickle.dumps(fit)):
        assert str(other) == str(fit)
        pd.testing.assert_frame_equal(other.summary(), fit.summary())
        pd.testing.assert_frame_equal(other.predict(data[:3]), fit.predict(data[:3]))
    within = fit.summary(estimator="median")
    assert within["inclusion"].round(12).isin([0, 1]).all()
    assert "rho" in within.index


def test_predictions_for_known_and_new_groups_cover():
    data = sites(10, 400, 0.7, sizes=(4, 5)).sort_values("site", ignore_index=True)
    new = data.index >= 800
    known = ~new & (data.index % 4 == 0)
    fit = bs.select(GROUPED, data[~new & ~known], draws=100, random_seed=0)
    widths = []
    for rows in data[known], data[new].groupby("site").head(1):
        found = fit.predict(rows, 0.8)
        hits = rows["y"].between(found["lower"], found["upper"])
        assert stats.binomtest(hits.sum(), len(hits), 0.8).pvalue > 0.005
        widths.append((found["upper"] - found["lower"]).mean())
    # The sds are √(0.3 + 0.3 · 0.7 / 2.4) and 1.
    assert_allclose(widths[0] / widths[1], 0.62, atol=0.06)


@pytest.mark.long
def test_useless_columns_of_sites_and_of_trends_stay_out():
    rng, site, year = np.random.default_rng(0), np.repeat(np.arange(15), 8), np.arange(80)
    wrong = np.zeros((2, 2))
    for _ in range(12):
        X, y = rng.standard_normal((15, 5))[site], rng.normal(rng.standard_normal(15)[site], 0.7)
        walks = rng.standard_normal((80, 6)).cumsum(axis=0)
        designs = (X, y, {"groups": site}), (walks[:, 1:], walks[:, 0], {"time": year})
        for row, (X, y, structure) in zip(wrong, designs, strict=True):
            row += [(bs.select(X, y, **given).inclusion > 0.5).mean() for given in (structure, {})]
    assert (wrong[:, 0] / 12 <= 0.05).all()
    assert (wrong[:, 1] / 12 > 0.3).all()


@pytest.mark.parametrize("prior", ["aic", "bic", "eb-global"])
def test_priors_without_a_density_in_rho_are_refused(prior):
    with pytest.raises(bs.DataError, match=f"{prior}.*correlation"):
        bs.select(GROUPED, sites(1), prior=prior)


@pytest.mark.parametrize("method", ["exact", "mcmc"])
def test_rows_that_leave_no_noise_within_groups_are_refused(method):
    data = sites(1).assign(y=lambda d: d["a"] + d["b"] ** 2)
    with pytest.raises(bs.DataError, match="no noise within a group"):
        bs.select(GROUPED, data, method=method, draws=50, tune=20)
