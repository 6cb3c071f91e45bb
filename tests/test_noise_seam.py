"""Noises that are defined here, outside the package, against dense matrices."""

import pickle
from itertools import product

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import logsumexp, softmax

import bayesift as bs
from bayesift.models.functional.arguments import read_arguments
from bayesift.models.functional.corrections import trials_of
from bayesift.models.noise import Conditional, Noise

N, NEW, G = 40, 4, 30.0
TERMS = ["a", "b", "c"]
PRIORS = {"prior": bs.priors.Zellner(G), "model_prior": "uniform"}
SHORT = {"draws": 250, "tune": 100, "chains": 2, "cores": 1, "random_seed": 1}
MODELS = np.array(list(product([False, True], repeat=len(TERMS))))


class Kinship(Noise):
    """A known correlation. ``K`` is labelled, and the rows are those with ``labels``."""

    def __init__(self, K, labels):
        super().__init__(len(labels))
        self.K, self.labels = K, labels
        self.own = K.loc[labels, labels].to_numpy()

    def share(self, values):
        return 0.8

    def matrix(self, values):
        return self.share(values) * self.own + (1 - self.share(values)) * np.eye(self.n)

    def whiten(self, values, columns):
        return np.linalg.solve(np.linalg.cholesky(self.matrix(values)), columns)

    def log_det(self, values):
        return np.linalg.slogdet(self.matrix(values))[1]

    def take(self, rows):
        return type(self)(self.K, self.labels[rows])

    def predictor(self, new, index):
        across = self.K.loc[index, self.labels].to_numpy()

        def predict(values, residuals):
            share = self.share(values)
            gain = np.linalg.solve(self.matrix(values), share * across.T).T
            variance = 1 - share * (gain * across).sum(axis=1)
            return Conditional(gain @ residuals, variance, variance - (1 - share))

        return predict


class Heritable(Kinship):
    """The share of the variance that follows ``K`` is learnt. Families are left out whole."""

    names = ("h2",)

    def share(self, values):
        return values[0]

    def units(self):
        return np.arange(self.n) // 5


def simulate():
    rng = np.random.default_rng(3)
    place = rng.uniform(0, 10, N + NEW)
    labels = pd.Index([f"row {i}" for i in range(N + NEW)])
    K = pd.DataFrame(np.exp(-np.abs(place[:, None] - place) / 2), labels, labels)
    root = np.linalg.cholesky(0.8 * K + 0.2 * np.eye(N + NEW))
    data = pd.DataFrame(root @ rng.normal(size=(N + NEW, 3)), labels, TERMS)
    data["y"] = 1 + 0.45 * data["a"] + root @ rng.normal(size=N + NEW)
    return K, data[:N], data[N:]


K, DATA, LATER = simulate()


def dense(kind, train, new):
    """Inclusion, the means of ``new`` and the mean share, by generalised least squares."""
    shares = (np.arange(200) + 0.5) / 200 if kind.names else np.array([0.8])
    y, n, logs, means = train["y"].to_numpy(), len(train), [], []
    own, across = (K.loc[rows.index, train.index].to_numpy() for rows in (train, new))
    X, later = (np.c_[np.ones(len(rows)), rows[TERMS]] for rows in (train, new))
    for share in shares:
        Q = np.linalg.inv(share * own + (1 - share) * np.eye(n))
        centre = Q.sum(axis=0) @ y / Q.sum()
        total = (y - centre) @ Q @ (y - centre)
        for model in MODELS:
            Z, Z_new = X[:, np.r_[True, model]], later[:, np.r_[True, model]]
            beta = np.linalg.solve(Z.T @ Q @ Z, Z.T @ Q @ (y - centre)) * G / (1 + G)
            squares = total - beta @ Z.T @ Q @ (y - centre)
            twice = np.linalg.slogdet(Q)[1] - np.log(Q.sum()) - model.sum() * np.log1p(G)
            logs.append((twice - (n - 1) * np.log(squares)) / 2)
            means.append(centre + Z_new @ beta + share * across @ Q @ (y - centre - Z @ beta))
    logs = np.reshape(logs, (len(shares), -1))
    weight = softmax(logs)
    return {
        "inclusion": weight.sum(axis=0) @ MODELS,
        "means": weight.ravel() @ means,
        "share": weight.sum(axis=1) @ shares,
        "log_bf": logsumexp(logs, axis=0) - logsumexp(logs[:, 0]),
    }


def select(kind, **options):
    options = {"noise": kind(K, DATA.index)} | PRIORS | SHORT | options
    return bs.select("y ~ a + b + c", DATA, **options)


@pytest.fixture(scope="module", params=[Kinship, Heritable])
def kind(request):
    return request.param


@pytest.fixture(scope="module")
def fit(kind):
    return select(kind)


def test_an_exact_selection_has_the_dense_posterior(kind, fit):
    wanted = dense(kind, DATA, LATER)
    assert fit.method == "exact"
    assert_allclose(fit.inclusion, wanted["inclusion"], atol=1e-4)
    assert_allclose(np.sort(fit.top_models(8)["log_bf"]), np.sort(wanted["log_bf"]), atol=1e-3)
    assert np.abs(select(kind, noise=None).inclusion - fit.inclusion).max() > 0.05
    assert f"correlated by {kind.__name__}" in str(fit)
    if kind.names:
        assert fit.summary().loc["h2", "mean"] == pytest.approx(wanted["share"], abs=0.005)


def test_a_sampled_selection_agrees(kind, fit):
    sampled = select(kind, method="mcmc", draws=1000)
    # Four standard errors of 2,000 independent indicators.
    assert_allclose(sampled.inclusion, fit.inclusion, atol=4 * 0.5 / np.sqrt(2000))
    assert sampled.converged
    assert np.isfinite(sampled.summary()["mean"]).all()


def test_new_rows_borrow_from_their_relatives(kind, fit):
    # A draw's kriged noise has an sd under 0.3, and there are 500 draws.
    assert_allclose(fit.predict(LATER)["mean"], dense(kind, DATA, LATER)["means"], atol=0.05)


def test_each_fold_is_fitted_under_its_own_part_of_the_noise(kind, fit):
    result = fit.cross_validate(folds=2, random_seed=0)
    out = result.folds == 0
    wanted = dense(kind, DATA[~out], DATA[out])["means"]
    assert_allclose(result.predictions["average"][out], wanted, atol=0.05)
    whole = result.folds.groupby(np.arange(N) // 5).nunique().max() == 1
    assert whole == (kind is Heritable)


def test_the_log_likelihood_is_that_of_each_row_given_the_others(kind, fit):
    draw = fit.idata.posterior.isel(chain=0, draw=0)
    V = kind(K, DATA.index).matrix([float(draw[name]) for name in kind.names])
    Q = np.linalg.inv(V) / float(draw["sigma"]) ** 2
    errors = DATA["y"] - float(draw["intercept"]) - DATA[TERMS] @ draw["beta"].to_numpy()
    wanted = stats.norm.logpdf(Q @ errors / Q.diagonal(), 0, Q.diagonal() ** -0.5)
    assert_allclose(fit.idata.log_likelihood["y"][0, 0], wanted, atol=1e-8)


def test_the_declaration_has_the_dense_density_and_its_step_the_posterior(kind, fit):
    noise = kind(K, DATA.index)
    model = bs.models.zellner("y ~ a + b + c", DATA, noise=noise, **PRIORS)
    beta, values = np.array([0.5, 0.0, -0.2]), [0.3] * len(kind.names)
    point = {"gamma": np.array([1, 0, 1], "int8"), "beta_raw": beta, "centred_intercept": 0.7}
    point |= {"sigma_log__": np.log(1.3)} | {"h2_interval__": np.log(0.3 / 0.7)}
    point = {name: point[name] for name in model.initial_point()}
    terms = [model["y"], model["beta_raw"]]
    logp = model.compile_fn(
        model.logp(terms, sum=False), mode="FAST_COMPILE", inputs=model.value_vars
    )
    response, slopes = logp(point)
    X, V = (DATA[TERMS] - DATA[TERMS].mean()).to_numpy(), 1.3**2 * noise.matrix(values)
    wanted = stats.multivariate_normal.logpdf(DATA["y"], 0.7 + X @ beta, V)
    assert response.sum() == pytest.approx(wanted, abs=1e-8)
    # Doubling the slopes that are in changes their g-prior by its quadratic form alone.
    Q = np.linalg.inv(V)
    Q -= np.outer(Q.sum(axis=0), Q.sum(axis=0)) / Q.sum()
    change = logp(point | {"beta_raw": 2 * beta})[1] - slopes
    assert change == pytest.approx(-1.5 * beta @ X.T @ Q @ X @ beta / G, abs=1e-8)

    with model:
        quiet = {"progressbar": False, "compute_convergence_checks": False}
        idata = pm.sample(step=bs.custom_steps.ZellnerStep(), **SHORT | quiet)
    found = idata.posterior["gamma"].mean(["chain", "draw"])
    assert_allclose(found, fit.inclusion, atol=4 * 0.5 / np.sqrt(500))
    with pytest.raises(bs.DataError, match=f"noise={kind.__name__}"):
        bs.from_idata(idata)


def test_a_fit_pickles_and_refuses_to_be_saved(fit, tmp_path):
    assert_allclose(pickle.loads(pickle.dumps(fit)).predict(LATER), fit.predict(LATER))
    with pytest.raises(bs.DataError, match="noise="):
        fit.save(tmp_path / "fit.nc")
    assert not list(tmp_path.iterdir())


def test_a_correction_of_curves_is_judged_on_whole_units_of_the_noise():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(N, 12)).cumsum(axis=1), DATA.index)

    def errors(**related):
        data = read_arguments(X, DATA["y"], preprocess="auto", **related)[0]
        return [trial["rmse"] for trial in trials_of(data)]

    by_family = errors(noise=Heritable(K, DATA.index))
    assert by_family == pytest.approx(errors(groups=np.arange(N) // 5))
    assert by_family != pytest.approx(errors(groups=False))


def test_a_functional_fit_has_the_posterior_of_generalised_least_squares(kind):
    """The window is sure and its prior weak, so that the fit is a regression on one integral."""
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(N + NEW, 8)), K.index)
    signal = 20 * X.loc[:, 2:4].sum(axis=1)
    y, noise = DATA["y"] + signal[:N], kind(K, DATA.index)
    fit = bs.functional(X[:N], y, noise=noise, n_intervals=1, **SHORT)
    posterior = fit.idata.posterior
    values = [float(posterior[name].mean()) for name in kind.names]
    Q, Z = np.linalg.inv(noise.matrix(values)), np.c_[np.ones(N + NEW), signal]
    beta = np.linalg.solve(Z[:N].T @ Q @ Z[:N], Z[:N].T @ Q @ y)
    errors = y - Z[:N] @ beta
    sigma = np.sqrt(errors @ Q @ errors / (N - 2))
    assert float(posterior["sigma"].median()) == pytest.approx(sigma, rel=0.06)
    # The sd of σ is σ/√(2·dof), and more where the share is unknown.
    assert float(posterior["sigma"].std()) > 0.8 * sigma / np.sqrt(2 * N)
    kriged = noise.share(values) * K.to_numpy()[N:, :N] @ Q @ errors
    assert_allclose(fit.predict(X[N:])["mean"], Z[N:] @ beta + kriged, atol=0.1)
    assert fit.cross_validate(folds=2, random_seed=0).rmse < 2 * sigma
    declared = bs.models.histogram(X[:N], y, noise=noise, n_intervals=1)
    assert set(kind.names) <= set(declared.named_vars) == set(fit.model.named_vars)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"noise": K}, "subclass"),
        ({"noise": Kinship(K, K.index)}, "44 rows, and the fit has 40"),
        ({"groups": np.arange(N) // 5}, "either"),
        ({"noise": type("Clash", (Kinship,), {"names": ("g",)})(K, DATA.index)}, "Rename"),
        ({"family": "student"}, "gaussian"),
    ],
)
def test_a_noise_that_does_not_suit_the_data_is_refused(options, message):
    with pytest.raises(bs.DataError, match=message):
        select(Kinship, **options)
