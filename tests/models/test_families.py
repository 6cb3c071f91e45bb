"""Every family against SciPy's distribution."""

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, stats
from scipy.special import expit

import bayesift as bs
from bayesift.custom_steps.kernels.likelihood import parameter_log_prior
from bayesift.data.rows import Rows, Times
from bayesift.models.families import FAMILIES, choose_family

SHAPE, SIGMA = 3.5, 1.7
OWN = np.array([SHAPE])
TWINS = {
    "gaussian": lambda eta, m: stats.norm(eta, SIGMA),
    "student": lambda eta, m: stats.t(SHAPE, eta, SIGMA),
    "bernoulli": lambda eta, m: stats.bernoulli(expit(eta)),
    "binomial": lambda eta, m: stats.binom(m, expit(eta)),
    "poisson": lambda eta, m: stats.poisson(np.exp(eta)),
    "negative-binomial": lambda eta, m: stats.nbinom(SHAPE, SHAPE / (SHAPE + np.exp(eta))),
    "gamma": lambda eta, m: stats.gamma(SHAPE, scale=np.exp(eta) / SHAPE),
}


@pytest.mark.parametrize("name", [name for name in FAMILIES if FAMILIES[name].has_intercept])
def test_a_family_is_its_distribution(name):
    family, rng, n = FAMILIES[name], np.random.default_rng(0), 4000
    eta = rng.normal(0, 2, n)
    trials = rng.integers(1, 9, n) if name == "binomial" else np.ones(n, int)
    y, twin = family.draw(rng, trials, eta, OWN, SIGMA), TWINS[name](eta, trials)

    def log_likelihood(at):
        return family.log_likelihood(y, trials, at[:, None], OWN, SIGMA)[:, 0]

    expected = twin.logpmf(y) if family.is_discrete else twin.logpdf(y)
    np.testing.assert_allclose(log_likelihood(eta), expected, atol=1e-9)
    upto, below = (family.cdf(v, trials, eta, OWN, SIGMA) for v in (y, y - 1))
    np.testing.assert_allclose([upto, below], [twin.cdf(y), twin.cdf(y - 1)], atol=1e-9)
    level = rng.uniform(below, upto) if family.is_discrete else upto
    assert stats.kstest(level, "uniform").pvalue > 0.001

    working, weight = family.working(y, trials, eta, OWN, SIGMA)
    up, down = log_likelihood(eta + 1e-3), log_likelihood(eta - 1e-3)
    np.testing.assert_allclose(weight * (working - eta), (up - down) / 2e-3, atol=1e-3)
    if name != "student":
        np.testing.assert_allclose(weight, (2 * expected - up - down) / 1e-6, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize(("name", "least"), [("student", 2), ("negative-binomial", 0)])
def test_a_shape_is_drawn_from_the_prior_that_is_scored(name, least):
    family, rng = FAMILIES[name], np.random.default_rng(0)
    (parameter,) = family.parameters
    assert parameter.bounds == (least, np.inf)
    drawn = np.array([parameter.draw(rng) for _ in range(4000)])
    for x in (2.5, 10.0, 40.0):
        assert parameter_log_prior(family.code, 0, x) == pytest.approx(parameter.log_prior(x, np))
        mass = integrate.quad(lambda v: np.exp(parameter.log_prior(v, np)), least, x)[0]
        assert abs(np.mean(drawn < x) - mass) < 4 * np.sqrt(mass * (1 - mass) / len(drawn))


@pytest.mark.parametrize(
    ("y", "name"),
    [
        ([0, 1, 1, 0], "bernoulli"),
        ([2.5, -1, 2.5, -1], "bernoulli"),
        ([0, 0, 1, 7], "negative-binomial"),
        ([0, 3, 3, 7], "gaussian"),
        ([0, 1, 2, 3], "gaussian"),
        ([0, 0, 1, 7.5], "gaussian"),
    ],
)
def test_the_automatic_family(y, name):
    assert choose_family("auto", np.array(y, float), Rows()).family.name == name


def exposed():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"a": rng.normal(size=400), "area": rng.uniform(0.5, 20, 400)})
    life = rng.exponential(np.exp(-0.7 * data["a"]))
    data = data.assign(dead=life < 1, years=np.minimum(life, 1), log_odds=rng.normal(size=400))
    return data.assign(y=rng.poisson(data["area"] * np.exp(0.5 * data["a"])))


def test_counts_with_an_offset_are_rates():
    data = exposed()
    for fit in (
        bs.select("y ~ a + offset(log(area))", data),
        bs.select(data[["a"]].to_numpy(), data["y"], offset=np.log(data["area"].to_numpy())),
    ):
        assert fit.family == "negative-binomial"
        assert abs(fit.coefficients.iloc[1] - 0.5) < 3 * fit.summary()["sd"].iloc[1] < 0.06


@pytest.mark.parametrize("offset", ["log(years)", "np.log(years / 2)", "log_years", "ln_years"])
def test_two_values_with_a_time_at_risk_need_a_named_family(offset):
    data = exposed().assign(log_years=lambda d: np.log(d["years"]), ln_years=lambda d: d.log_years)
    with pytest.raises(bs.DataError, match="family='poisson'"):
        bs.select(f"dead ~ a + offset({offset})", data)
    slope = bs.select(f"dead ~ a + offset({offset})", data, family="poisson").summary().loc["a"]
    assert abs(slope["mean"] - 0.7) < 3 * slope["sd"] < 0.25


def test_two_values_with_another_offset_are_logistic():
    assert bs.select("dead ~ a + offset(log_odds)", exposed()).family == "bernoulli"


@pytest.mark.parametrize("kind", [np.asarray, pd.Categorical])
@pytest.mark.parametrize("classes", [("control", "case"), ("survived", "died"), ("unwell", "well")])
def test_the_event_is_the_same_in_text_and_in_a_category(kind, classes):
    data = exposed().assign(y=lambda d: kind(np.array(classes)[d["dead"] * 1]))
    assert bs.select("y ~ a", data).classes == classes


def test_two_numbers_become_zero_and_one():
    _, y, rows = choose_family("auto", np.array([2.0, 1, 2]), Rows())
    assert (y.tolist(), rows.classes) == ([1, 0, 1], ("1", "2"))


@pytest.mark.parametrize(
    ("name", "y", "rows", "cause"),
    [
        ("poisson", [1, -1, 2], Rows(), "negative"),
        ("Negative_Binomial", [1, 0.5, 2], Rows(), "fractional"),
        ("auto", [1, 4, 2], Rows(trials=np.full(3, 3.0)), "more successes than trials"),
        ("binomial", [1, 4, 2], Rows(), "needs trials"),
        ("auto", [3, 3, 3], Rows(trials=np.full(3, 3.0)), "one class"),
        ("bernoulli", [1, 1, 1], Rows(), "one class"),
        ("bernoulli", [0, 1, 2], Rows(), "two classes"),
        ("poisson", [0, 1, 2], Rows(trials=np.full(3, 3.0)), "trials"),
        ("poisson", [0, 1, 2], Rows(time=Times("t", np.arange(3.0))), "gaussian"),
        ("logit", [0, 1, 1], Rows(), "bernoulli"),
    ],
)
def test_a_response_that_the_family_cannot_give_is_refused(name, y, rows, cause):
    with pytest.raises(bs.DataError, match=cause):
        choose_family(name, np.array(y, float), rows)
