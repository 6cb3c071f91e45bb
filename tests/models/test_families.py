"""Every family against SciPy's distribution."""

import numpy as np
import pytest
from scipy import integrate, stats
from scipy.special import expit

import bayesift as bs
from bayesift.custom_steps.kernels.likelihood import shape_log_prior
from bayesift.data.rows import Rows, Times
from bayesift.models.families import FAMILIES, choose_family

SHAPE, SIGMA = 3.5, 1.7
TWINS = {
    "gaussian": lambda eta, m: stats.norm(eta, SIGMA),
    "student": lambda eta, m: stats.t(SHAPE, eta, SIGMA),
    "bernoulli": lambda eta, m: stats.bernoulli(expit(eta)),
    "binomial": lambda eta, m: stats.binom(m, expit(eta)),
    "poisson": lambda eta, m: stats.poisson(np.exp(eta)),
    "negative-binomial": lambda eta, m: stats.nbinom(SHAPE, SHAPE / (SHAPE + np.exp(eta))),
}


@pytest.mark.parametrize("name", FAMILIES)
def test_a_family_is_its_distribution(name):
    family, rng, n = FAMILIES[name], np.random.default_rng(0), 4000
    eta = rng.normal(0, 2, n)
    trials = rng.integers(1, 9, n) if name == "binomial" else np.ones(n, int)
    y, twin = family.draw(rng, trials, eta, SHAPE, SIGMA), TWINS[name](eta, trials)

    def log_likelihood(at):
        return family.log_likelihood(y, trials, at[:, None], SHAPE, SIGMA)[:, 0]

    expected = twin.logpdf(y) if family.has_scale else twin.logpmf(y)
    np.testing.assert_allclose(log_likelihood(eta), expected, atol=1e-9)
    upto, below = (family.cdf(v, trials, eta, SHAPE, SIGMA) for v in (y, y - 1))
    np.testing.assert_allclose([upto, below], [twin.cdf(y), twin.cdf(y - 1)], atol=1e-9)
    level = upto if family.has_scale else rng.uniform(below, upto)
    assert stats.kstest(level, "uniform").pvalue > 0.001

    working, weight = family.working(y, trials, eta, SHAPE, SIGMA)
    up, down = log_likelihood(eta + 1e-3), log_likelihood(eta - 1e-3)
    np.testing.assert_allclose(weight * (working - eta), (up - down) / 2e-3, atol=1e-3)
    if name != "student":
        np.testing.assert_allclose(weight, (2 * expected - up - down) / 1e-6, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize(("name", "least"), [("student", 2), ("negative-binomial", 0)])
def test_a_shape_is_drawn_from_the_prior_that_is_scored(name, least):
    family, rng = FAMILIES[name], np.random.default_rng(0)
    drawn = np.array([family.draw_shape(rng) for _ in range(4000)])
    for x in (2.5, 10.0, 40.0):
        assert shape_log_prior(family.code, x) == pytest.approx(float(family.declare_shape(x, np)))
        mass = integrate.quad(lambda v: np.exp(family.declare_shape(v, np)), least, x)[0]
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
