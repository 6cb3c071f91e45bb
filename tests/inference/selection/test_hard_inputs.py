"""Inputs that break naive arithmetic, and inputs that must be refused."""

import itertools
import signal
import subprocess
import sys
from itertools import combinations

import mpmath
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from plain_selection import Posterior, simulate

import bayesift as bs
from bayesift.inference.selection.engines.traversals import TreeTraversal
from bayesift.models.selection.priors import PRIORS

# Longley (1967), Journal of the American Statistical Association 62: United States employment,
# then prices, GNP, unemployment, armed forces, population and year.
LONGLEY = np.array(
    [
        [60323, 83.0, 234289, 2356, 1590, 107608, 1947],
        [61122, 88.5, 259426, 2325, 1456, 108632, 1948],
        [60171, 88.2, 258054, 3682, 1616, 109773, 1949],
        [61187, 89.5, 284599, 3351, 1650, 110929, 1950],
        [63221, 96.2, 328975, 2099, 3099, 112075, 1951],
        [63639, 98.1, 346999, 1932, 3594, 113270, 1952],
        [64989, 99.0, 365385, 1870, 3547, 115094, 1953],
        [63761, 100.0, 363112, 3578, 3350, 116219, 1954],
        [66019, 101.2, 397469, 2904, 3048, 117388, 1955],
        [67857, 104.6, 419180, 2822, 2857, 118734, 1956],
        [68169, 108.4, 442769, 2936, 2798, 120445, 1957],
        [66513, 110.8, 444546, 4681, 2637, 121950, 1958],
        [68655, 112.6, 482704, 3813, 2552, 123366, 1959],
        [69564, 114.2, 502601, 3931, 2514, 125368, 1960],
        [69331, 115.7, 518173, 4806, 2572, 127852, 1961],
        [70551, 116.9, 554894, 4007, 2827, 130081, 1962],
    ]
)
METHODS = [{}, {"method": "mcmc", "draws": 200, "tune": 50, "cores": 1, "random_seed": 1}]


def assert_finite(fit, X):
    summary = fit.summary()
    assert np.isfinite(summary[["inclusion", "mean", "sd", "lower", "upper"]]).all(axis=None)
    assert fit.inclusion.between(0, 1).all()
    predicted = fit.predict(X[:3])
    assert np.isfinite(predicted).all(axis=None)
    assert (predicted["lower"] <= predicted["upper"]).all()


def assert_inclusion(fit, expected, tolerance):
    error = 0 if fit.method == "exact" else 5 * fit.diagnostics()["mcse"] + 1e-3
    assert (np.abs(fit.inclusion - expected) <= tolerance + error).all()


def precise_inclusion(X, y):
    """Under g = n and a uniform model prior, in 60-digit arithmetic."""
    (n, p), held, weights = X.shape, [], []
    with mpmath.workdps(60):
        data = mpmath.matrix(np.c_[np.ones(n), X, y].tolist())
        gram = data.T * data

        def rss(subset):
            def minor(rows):
                return mpmath.det(mpmath.matrix([[gram[i, j] for j in rows] for i in rows]) * 1e30)

            rows = [0, *(j + 1 for j in subset)]
            return minor([*rows, p + 1]) / minor(rows)

        for subset in (s for k in range(p + 1) for s in combinations(range(p), k)):
            u = rss(subset) / rss(())
            weights.append(
                mpmath.sqrt((1 + n) ** -mpmath.mpf(len(subset)) * (1 + n * u) ** (1 - n))
            )
            held.append([j in subset for j in range(p)])
        return np.array([float(w / sum(weights)) for w in weights]) @ np.array(held)


def powers(low, high):
    x, rng = np.linspace(low, high, 40), np.random.default_rng(0)
    z = (x - x.mean()) / x.std()
    return x[:, None] ** np.arange(1, 6), z - z**3 + 0.3 * rng.standard_normal(40)


ILL_CONDITIONED = {
    "longley": (LONGLEY[:, 1:], LONGLEY[:, 0]),
    "powers": powers(1, 20),
    "powers far from 0": powers(100, 120),
    "offset": (simulate(1)[0] + 1e8, simulate(1)[1] + 1e8),
}


@pytest.mark.parametrize("options", METHODS)
@pytest.mark.parametrize("name", ILL_CONDITIONED)
def test_ill_conditioned_columns(name, options):
    X, y = ILL_CONDITIONED[name]
    fit = bs.select(X, y, prior="unit-information", model_prior="uniform", **options)
    assert_inclusion(fit, precise_inclusion(X, y), 1e-7)
    assert_finite(fit, X)


def test_longley_has_the_certified_coefficients():
    fit = bs.select(
        LONGLEY[:, 1:], LONGLEY[:, 0], prior="bic", models=[[f"x{j}" for j in range(6)]]
    )
    # NIST's certified intercept and last slope, and their standard errors on 9 degrees of freedom.
    summary = fit.summary().iloc[[0, -1]]
    assert_allclose(summary["mean"], [-3482258.63459582, 1829.15146461355], rtol=1e-10)
    assert_allclose(summary["sd"] * np.sqrt(7 / 9), [890420.383607373, 455.478499142212], rtol=1e-9)


@pytest.mark.parametrize("options", METHODS)
@pytest.mark.parametrize("prior", ["hyper-g/n", "jeffreys", "robust", "eb-local", "bic"])
@pytest.mark.parametrize(("n", "noise"), [(100_000, 0.03), (50, 1e-6)])
def test_nearly_perfect_fits(n, noise, prior, options):
    X, y = simulate(2, n=n, p=4, effects=(1.0, -0.6), noise=noise)
    fit, plain = bs.select(X, y, prior=prior, **options), Posterior(X, y, prior)
    assert_inclusion(fit, plain.inclusion, 1e-6)
    assert_finite(fit, X)
    if fit.method == "exact":
        assert fit.inclusion_log_bf.iloc[0] == pytest.approx(plain.log_odds(0), rel=1e-8)
        mean, sd = plain.moments(np.eye(5)[1])
        assert_allclose(fit.summary().loc["x0", ["mean", "sd"]], [mean, sd], atol=1e-4 * sd, rtol=0)


@pytest.mark.parametrize("prior", PRIORS)
@pytest.mark.parametrize("offset", [0, 1e6])
def test_the_smallest_exact_model_wins(prior, offset):
    X = simulate(3, n=40, p=6)[0] + offset
    y = 1 + 2 * X[:, 1] - 3 * X[:, 4]
    fit = bs.select(X, y, prior=prior, model_prior="uniform")
    assert fit.best_model == ("x1", "x4")
    assert_finite(fit, X)


@pytest.mark.parametrize("options", METHODS)
def test_an_exact_fit_predicts_exactly(options):
    X = simulate(3, n=40, p=6)[0]
    y = 1 + 2 * X[:, 1] - 3 * X[:, 4]
    fit = bs.select(X, y, **options)
    assert_allclose(fit.inclusion, [0, 1, 0, 0, 1, 0], atol=1e-6)
    assert_allclose(fit.predict(X[:2]), np.tile(y[:2, None], 3), atol=1e-9)


@pytest.mark.parametrize("options", METHODS)
def test_copies_share_their_inclusion_and_are_named(options):
    X, y = simulate(4, n=80, p=3, noise=1e-6)
    X = np.c_[X, 32 - 1.8 * X[:, 0]]
    fit, plain = bs.select(X, y, **options), Posterior(X, y, "hyper-g/n")
    assert_inclusion(fit, [0.5, 1, 1, 0.5], 1e-6)
    assert "'x0', 'x3' are copies" in " ".join(fit.notes)
    sd = plain.moments(np.eye(5)[1], plain.held[:, 0])[1]
    assert fit.summary().loc["x0", "sd_given_inclusion"] == pytest.approx(sd, rel=0.01)
    assert fit.substitutes().loc[0, ["term", "other"]].tolist() == ["x0", "x3"]
    assert len({"x0", "x3"} & set(fit.median_model)) <= 1
    with pytest.raises(bs.DataError, match="linearly dependent"):
        fit.log_bayes_factor(["x0", "x3"])


def test_a_sum_of_other_columns_is_named():
    X, y = simulate(5, p=3)
    X = np.c_[X, X[:, 0] + X[:, 1]]
    fit = bs.select(X, y)
    assert_allclose(fit.inclusion, Posterior(X, y, "hyper-g/n").inclusion, atol=1e-8)
    assert "'x3'" in fit.notes[0]


@pytest.mark.parametrize("options", METHODS)
def test_one_predictor_and_one_new_row(options):
    X, y = simulate(6, p=1, effects=(0.4,))
    fit = bs.select(X[:, 0], y, **options)
    assert_inclusion(fit, Posterior(X, y, "hyper-g/n").inclusion, 1e-8)
    assert_allclose(fit.predict(X[:1]), fit.predict(X)[:1])


@pytest.mark.parametrize("options", METHODS)
@pytest.mark.parametrize("max_size", [None, 9])
def test_more_columns_than_rows(max_size, options):
    X, y = simulate(7, n=8, p=9, effects=(3.0,))
    fit = bs.select(X, y, max_size=max_size, **options)
    plain = Posterior(X, y, "hyper-g/n", allowed=lambda s: len(s) <= (max_size or 3))
    assert_inclusion(fit, plain.inclusion, 1e-7)
    assert_allclose(fit.prior_inclusion, plain.prior_inclusion)
    assert any("at most 3 columns" in note for note in fit.notes) == (max_size is None)
    assert_finite(fit, X)


def test_many_candidates_are_enumerated_when_few_models_are_allowed():
    X, y = simulate(8, n=40, p=300, rho=0, effects=(2.0, -2.0))
    fit = bs.select(X, y, max_size=2)
    assert (fit.method, fit.best_model) == ("exact", ("x0", "x1"))
    assert fit.summary().notna().all(axis=None)


def test_new_columns_are_matched_by_name_and_data_are_left_alone():
    data = bs.datasets.bodyfat()
    fit = bs.select("bodyfat ~ .", data)
    assert data.equals(bs.datasets.bodyfat())
    new = data.iloc[[7, 3], ::-1].assign(note="x")
    expected = fit.predict(data.iloc[[7, 3]])
    data.iloc[:, :] = 0
    pd.testing.assert_frame_equal(fit.predict(new), expected)
    assert expected.index.tolist() == [7, 3]
    with pytest.raises(bs.DataError, match="wrist"):
        fit.predict(new.drop(columns="wrist"))


def test_new_rows_take_their_weights_from_the_named_column():
    X, y = simulate(9)
    data = pd.DataFrame(X).add_prefix("x").assign(y=y, w=np.linspace(0.1, 9, 30))
    fit = bs.select("y ~ .", data, weights="w")
    assert fit.predict(data).equals(fit.predict(data.drop(columns="w"), weights=data["w"]))
    assert_allclose(fit.predict(data.drop(columns="w")), fit.predict(data, weights=4.55))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"prior": "hyperg"}, "Unknown prior 'hyperg'.*'hyper-g'"),
        ({"prior": bs.priors.BetaBinomial()}, "Unknown prior"),
        ({"model_prior": "flat"}, "Unknown model_prior"),
        ({"model_prior": bs.priors.Bernoulli([0.1, 0.2])}, "tau has 2 values for 5"),
        ({"model_prior": bs.priors.Bernoulli({"x0": 0.2})}, "no value for 'x1'"),
        ({"prior": bs.priors.Zellner(4, mean=[1, 2])}, "mean has 2 values"),
        ({"prior": bs.priors.Zellner(4, mean={"z": 2})}, "names 'z'"),
        ({"method": "fast"}, "method"),
        ({"sampler": "nuts"}, "sampler"),
        ({"sampler": "gibbs", "method": "exact"}, "sampler"),
        ({"always": ["x9"]}, "always: 'x9'"),
        ({"always": [f"x{j}" for j in range(5)]}, "nothing to select"),
        ({"max_size": 0}, "max_size"),
        ({"models": []}, "models"),
        ({"models": [["x0", "x1"]], "max_size": 1}, "max_size"),
        ({"draws": 0}, "draws"),
        ({"random_seed": -3}, "random_seed"),
    ],
)
def test_bad_arguments_are_named(options, message):
    with pytest.raises(bs.DataError, match=message):
        bs.select(*simulate(0), **options)


@pytest.mark.parametrize(
    "make",
    [
        lambda: bs.priors.HyperG(a=2),
        lambda: bs.priors.Zellner(-1),
        lambda: bs.priors.Jeffreys(intercept_inside=False),
        lambda: bs.priors.Bernoulli(1.0),
        lambda: bs.priors.Proper(b=0),
        lambda: bs.priors.BIC(mean=[1]),
    ],
)
def test_impossible_priors_are_refused(make):
    with pytest.raises(bs.DataError):
        make()


def test_an_endless_enumeration_is_refused():
    with pytest.raises(bs.DataError, match=r"2\^40 models.*mcmc"):
        bs.select(*simulate(0, n=100, p=40), method="exact")


def test_ctrl_c_stops_an_enumeration_that_shows_progress(monkeypatch, capsys, request):
    # A process started in the background inherits a SIGINT that is ignored.
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, inherited))
    walk, calls = TreeTraversal.summarise, itertools.count(1)

    def interrupting(*arguments):
        if next(calls) == 5:
            signal.raise_signal(signal.SIGINT)
        return walk(*arguments)

    monkeypatch.setattr(TreeTraversal, "summarise", interrupting)
    monkeypatch.setenv("TTY_COMPATIBLE", "1")
    monkeypatch.setenv("TERM", "xterm")
    with pytest.raises(KeyboardInterrupt):
        bs.select(*simulate(0, n=100, p=29), method="exact", cores=2, progressbar=True)
    assert next(calls) <= 12
    assert "Enumerating" in capsys.readouterr().err


def test_an_exact_fit_imports_neither_pymc_nor_arviz():
    script = (
        "import sys, bayesift as bs; data = bs.datasets.bodyfat();"
        "fit = bs.select('bodyfat ~ .', data); repr(fit); fit.predict(data);"
        "print(sorted({'pymc', 'pytensor', 'arviz', 'matplotlib'} & set(sys.modules)))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "[]"
