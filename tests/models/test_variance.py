"""Unequal noise is learnt where it is real, and the fit is then the weighted one."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal, assert_series_equal
from scipy import stats

import bayesift as bs
from bayesift.data.least_squares import normal_scores, residuals, stepwise
from bayesift.data.rows import Grouping, Rows, Times
from bayesift.models.families import FAMILIES
from bayesift.models.noise import Noise, noise_of

SHORT = {"draws": 300, "tune": 150, "chains": 2, "cores": 1, "random_seed": 1}
pytestmark = pytest.mark.filterwarnings("ignore::bayesift.ConvergenceWarning")


def table(seed, n=200, design="skewed"):
    """Only `real` acts on the mean. The noise's sd follows `size`, or the level of `kind`."""
    rng = np.random.default_rng(seed)
    data = pd.DataFrame(rng.normal(size=(n, 2)), columns=["real", "other"])
    data["size"], data["kind"] = (
        rng.lognormal(size=n),
        rng.choice(list("pqr"), n, p=[0.1, 0.5, 0.4]),
    )
    sd = {"skewed": data["size"], "level": 1 + 4 * (data["kind"] == "p"), "equal": 1}[design]
    return data.assign(y=0.4 * data["real"] + sd * rng.normal(size=n))


@pytest.mark.parametrize(("design", "least_wrong"), [("skewed", 12), ("level", 4)])
@pytest.mark.long
def test_a_useless_column_is_seldom_sure_and_the_real_one_is_found(design, least_wrong):
    counts = np.zeros((2, 2))
    for seed in range(50):
        for row, family in zip(counts, ("gaussian", "auto"), strict=True):
            inclusion = bs.select("y ~ .", table(seed, design=design), family=family).inclusion
            row += inclusion.drop("real").max() > 0.95, inclusion["real"] > 0.5
    assert counts[0, 0] >= least_wrong
    assert counts[1, 0] <= 2
    assert counts[1, 1] >= 47


@pytest.mark.parametrize("n", [30, 200, 6000])
def test_equal_noise_gives_the_plain_fit(n):
    fits = [bs.select("y ~ .", table(seed, n, "equal")) for seed in range(30)]
    assert sum(bool(fit.variance) for fit in fits) <= 1
    plain = bs.select("y ~ .", table(0, n, "equal"), family="gaussian")
    assert_frame_equal(fits[0].summary(), plain.summary(), check_exact=True)


def test_a_few_noisy_rows_among_many_are_found():
    data = table(0, 60_000, "equal").assign(rare=np.arange(60_000) % 501 == 0)
    data["y"] *= 1 + 4 * data["rare"]
    assert bs.select("y ~ .", data).variance == ("rare is 1",)


def test_one_wild_row_is_an_outlier_and_not_a_variance():
    data = table(0, design="equal")
    data.loc[data["size"].idxmax(), "y"] += 40
    fit = bs.select("y ~ .", data)
    assert not fit.variance
    assert "gross outlier" in fit.warnings[0]


def test_the_printed_fit_says_first_what_the_noise_depends_on():
    first = [
        str(bs.select("y ~ .", table(1, design=d))).splitlines()[1] for d in ("skewed", "level")
    ]
    assert first[0].startswith("The noise is unequal: it grows with size")
    assert first[1].startswith("The noise is unequal: it is larger where kind is p")


def test_the_posterior_and_the_model_are_those_of_the_learnt_weights():
    fit = bs.select("y ~ .", data := table(0))
    weighted = bs.select("y ~ .", data, weights=fit.table.weights)
    assert_series_equal(fit.coefficients, weighted.coefficients)
    assert_allclose(fit.model["weights"].get_value(), fit.table.weights)
    assert stats.spearmanr(fit.table.weights, data["size"]).statistic < -0.95
    assert_allclose(
        fit.summary()["standardised"]["real"],
        fit.coefficients["real"] * data["real"].std() / data["y"].std(),
    )


@pytest.mark.parametrize("formula", ["y ~ . - site", "y ~ . + (1 | site)"])
def test_each_new_row_has_its_own_spread(formula, tmp_path):
    data = table(0, 2400).assign(site=np.arange(2400) % 20)
    data["y"] += ("|" in formula) * np.random.default_rng(0).normal(size=20)[data["site"]]
    fit, new = bs.select(formula, data[:400], **SHORT), data[400:]
    predicted, quiet = fit.predict(new), new["size"] < 1
    inside = new["y"].between(predicted["lower"], predicted["upper"])
    assert 0.93 < inside[quiet].mean() < 0.995
    assert 0.9 < inside[~quiet].mean() < 0.99
    width = predicted["upper"] - predicted["lower"]
    assert width[quiet].mean() < width[~quiet].mean() / 2.5
    draws = fit.predict_draws(new[:50], random_seed=0)
    assert_allclose(np.diff(draws.quantile([0.025, 0.975], axis=1).T)[:, 0], width[:50], rtol=0.5)
    fit.save(tmp_path / "fit.nc")
    assert_frame_equal(bs.load(tmp_path / "fit.nc").predict(new[:9]), fit.predict(new[:9]))


def test_each_fold_learns_the_variance_from_its_own_rows():
    data, folds = table(0), np.arange(200) % 2
    checked = bs.select("y ~ .", data).cross_validate(folds)
    alone = bs.select("y ~ .", data[folds == 0]).predict(data[folds == 1])["mean"]
    assert_allclose(checked.predictions["average"][folds == 1], alone, atol=1e-8)
    assert checked.rmse == pytest.approx(
        np.sqrt(np.mean((checked.predictions["average"] - data["y"]) ** 2))
    )
    plain = bs.select("y ~ .", data, family="gaussian").cross_validate(folds)
    assert checked.log_score > plain.log_score + 0.4


def test_a_wild_row_where_the_noise_is_small_costs_a_bounded_score():
    data, folds = table(0), np.arange(200) % 2
    data.loc[row := data["size"].idxmin(), "y"] += 8
    fits = (bs.select("y ~ .", data, family=family) for family in ("auto", "gaussian"))
    own, plain = (fit.cross_validate(folds).pointwise["log_score"][row] for fit in fits)
    assert own > plain - 6


def test_the_variance_ignores_units_order_and_the_reference_level():
    data = table(3, design="level").assign(y=lambda d: d["y"] * d["size"] ** 0.5)
    other = data.iloc[::-1, ::-1].assign(size=2**24 - 8 * data["size"], y=1e-9 * data["y"])
    other["kind"] = other["kind"].replace("p", "z")
    fit, again = bs.select("y ~ .", data), bs.select("y ~ .", other)
    assert len(fit.variance) == len(again.variance) > 1
    assert_allclose(fit.table.weights, again.table.weights[::-1], rtol=1e-4)
    assert_allclose(fit.predict(data), 1e9 * again.predict(other)[::-1], rtol=0.01, atol=0.003)


def test_a_named_family_or_given_weights_keep_the_variances_as_stated():
    fit = bs.select("y ~ .", data := table(0))
    assert not bs.select("y ~ .", data, weights=np.ones(200)).variance
    for changes in ({"family": "gaussian"}, {"variance": "constant"}):
        assert fit.refit(**changes).table.weights is None
    assert fit.refit(prior="robust").variance == fit.variance
    assert bs.select("y ~ .", data, family="gaussian", variance="auto").variance == fit.variance


def test_names_need_no_evidence():
    data = table(0, design="equal")
    assert bs.select("y ~ .", data, variance=["other", "mean"]).variance == (
        "other",
        "the fitted mean",
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"variance": "sise"}, "Did you mean 'size'"),
        ({"variance": 3}, "variance must be"),
        ({"variance": "size", "family": "student"}, "with the student family"),
        ({"variance": "size", "weights": np.ones(200)}, "with weights="),
    ],
)
def test_refusals(options, message):
    with pytest.raises(bs.DataError, match=message):
        bs.select("y ~ .", table(0), **options)


@pytest.mark.parametrize("kind", ["one", "two", "timed"])
def test_a_groups_effect_is_not_scaled_with_its_rows_noise(kind):
    rng, n = np.random.default_rng(0), 14
    site, year = (Grouping(s, pd.RangeIndex(k), np.arange(n) % k) for s, k in (("s", 4), ("y", 3)))
    groups, w = (site, year)[: 1 + (kind == "two")], rng.lognormal(size=n)
    time = Times("t", np.arange(n) * 1.0) if kind == "timed" else None
    values = np.array({"one": [0.4], "two": [0.4, 0.2], "timed": [0.4, 0.6]}[kind])
    shares, apart = values[: len(groups)], np.abs(np.arange(n)[:, None] - np.arange(n))
    V = (1 - shares.sum()) * (values[-1] ** apart if time else np.eye(n))
    for share, grouping in zip(shares, groups, strict=True):
        V = V + share * np.sqrt(np.outer(w, w)) * (grouping.codes[:, None] == grouping.codes)
    rows, old = Rows(groups=groups, time=time, precisions=w), np.arange(n - 2)
    noise, Q = noise_of(rows.take(old), FAMILIES["gaussian"], n - 2), np.linalg.inv(V[:-2, :-2])
    W, residuals = noise.whiten(values, np.eye(n - 2)), rng.normal(size=n - 2)
    assert_allclose(W.T @ W, Q, atol=1e-10)
    assert_allclose(noise.precisions(values), Q.diagonal())
    assert noise.log_det(values) == pytest.approx(-np.linalg.slogdet(Q)[1])
    found = noise.predictor(rows.take(np.arange(n - 2, n)), pd.RangeIndex(2))(values, residuals)
    assert_allclose(found.mean, V[-2:, :-2] @ Q @ residuals)
    assert_allclose(found.variance, np.diag(V[-2:, -2:] - V[-2:, :-2] @ Q @ V[:-2, -2:]))


def test_the_model_of_a_grouped_fit_has_that_density():
    import pymc as pm

    data = table(0, 120).assign(site=np.arange(120) % 6)
    fit = bs.select("y ~ real + size + (1 | site)", data, **SHORT)
    model = pm.model.transform.conditioning.remove_value_transforms(fit.model)
    u, w, x = np.linspace(-1, 1, 6), fit.table.weights, data["real"].to_numpy()
    point = {"gamma": [1, 0], "beta_raw": [0.5, 0], "centred_intercept": 0.2, "effects": u}
    point |= {"sigma": 1.5, "rho": 0.3, "g": 9.0}
    point = {rv.name: np.asarray(point[rv.name], rv.dtype) for rv in model.free_RVs}
    (found,) = model.compile_logp([model["y"]], sum=False, mode="FAST_COMPILE")(point)
    mean = 0.2 + 0.5 * (x - np.average(x, weights=w)) + u[data["site"]]
    assert fit.variance
    assert_allclose(found, stats.norm.logpdf(data["y"], mean, 1.5 * np.sqrt(0.7 / w)))


class Known(Noise):
    def __init__(self, w):
        super().__init__(len(w))
        self.w = w

    def whiten(self, values, columns):
        return (np.sqrt(self.w) * columns.T).T

    def log_det(self, values):
        return -np.log(self.w).sum()

    def take(self, rows):
        return Known(self.w[rows])


def curves(n=150):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, 12)) + np.repeat(rng.lognormal(size=(n, 2)), 6, axis=1)
    sd, offset = 0.1 + np.abs(X[:, 6:].mean(axis=1)), rng.normal(size=n)
    return X, offset + 0.1 * X[:, :6].sum(axis=1) + sd * rng.normal(size=n), offset, sd


def test_a_functional_fit_has_the_posterior_of_its_learnt_weights(tmp_path):
    X, y, offset, sd = curves()
    fit = bs.functional(X, y, offset=offset, **SHORT)
    assert fit.variance == ("the curve at 6 to 11",)
    assert str(fit).count("The noise is unequal: it grows with the curve at 6 to 11") == 1
    known = bs.functional(X, y, offset=offset, noise=Known(fit.data.rows.precisions), **SHORT)
    plain = bs.functional(X, y, offset=offset, family="gaussian", **SHORT)
    own, same, other = (f.effect(0, 5)[["effect", "lower", "upper"]] for f in (fit, known, plain))
    assert_allclose(own.astype(float), same.astype(float), atol=0.04)
    assert other["upper"] - other["lower"] > 1.5 * (own["upper"] - own["lower"])
    assert_allclose(fit.model["weights"].get_value(), fit.data.rows.precisions)
    predicted = fit.predict(X, offset=offset)
    assert stats.spearmanr(predicted["upper"] - predicted["lower"], sd).statistic > 0.9
    fit.save(tmp_path / "fit.nc")
    assert_frame_equal(bs.load(tmp_path / "fit.nc").predict(X, offset=offset), predicted)
    scores = [f.cross_validate(2, random_seed=0).log_score for f in (fit, plain)]
    assert scores[0] > scores[1] + 0.2


def test_a_functional_fit_takes_names_but_not_under_the_published_prior():
    X, y, offset, _ = curves()
    brief = SHORT | {"draws": 10, "tune": 10}
    more = {"covariates": pd.DataFrame({"z": offset}), "by": np.arange(150) % 2}
    assert bs.functional(X, y, variance=["z"], **more, **brief).variance == ("z",)
    assert bs.functional(X, y, variance="X", **more, **brief).variance[0] == "the mean of the curve"
    assert not bs.functional(X, y, prior=bs.priors.NIG(), **brief).variance
    with pytest.raises(bs.DataError, match="the published prior"):
        bs.functional(X, y, prior=bs.priors.NIG(), variance="X")


def test_the_small_regressions_against_their_plain_twins():
    rng = np.random.default_rng(0)
    X, w, tied = rng.normal(size=(40, 5)), rng.lognormal(size=40), rng.integers(6, size=(3, 40))
    y = X[:, 3] - 2 * X[:, 1] + 0.1 * rng.normal(size=40)
    fit = stepwise(y, np.c_[X, X[:, 1]], w, 20.0, 5)
    Z = np.sqrt(w)[:, None] * np.c_[np.ones(40), X[:, [1, 3]]]
    assert fit.chosen == [1, 3]
    assert_allclose(fit.slopes, np.linalg.lstsq(Z, np.sqrt(w) * y)[0][1:])
    assert_allclose(fit.leverage, np.diag(Z @ np.linalg.pinv(Z)))
    for values in (X.T, tied):
        assert_allclose(
            normal_scores(values),
            stats.norm.ppf((stats.rankdata(values, axis=1) - 0.5) / 40),
            atol=1e-12,
        )


@pytest.mark.parametrize("seed", range(5))
def test_forward_selection_among_near_copies_chooses_none_twice(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(100, 12)) * 10 ** -np.linspace(0, 5, 12) @ rng.normal(size=(12, 40))
    y = rng.normal(size=100)
    fit = stepwise(y, X, np.ones(100), 0.0, 40)
    assert len(set(fit.chosen)) == len(fit.chosen) <= 12
    assert_allclose(fit.residuals, residuals(y, X[:, fit.chosen]), atol=1e-7)
