"""What the fit base does for both methods: predictions, checks and replicates."""

import pickle

import arviz as az
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import expit, logit

import bayesift as bs
from bayesift.analysis.report import report
from bayesift.custom_steps.base.compat import groups_of

QUICK = {"random_seed": 1, "draws": 250, "tune": 150, "chains": 2}
KINDS = ["gaussian", "student", "bernoulli", "binomial", "poisson", "negative-binomial"]
KINDS += ["groups", "time", "poisson groups"]


def simulate(kind, n=150, seed=0):
    """Eight columns of which two matter, the arguments for them, and the response's true mean."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(n, 8)))
    eta, rows = 0.5 + 0.6 * (X[2] + X[3]).to_numpy(), {}
    if "groups" in kind:
        rows["groups"] = np.arange(n) % 15
        eta = eta + np.random.default_rng(9).normal(size=15)[rows["groups"]]
    family = kind.split()[0] if kind not in ("groups", "time") else "gaussian"
    if family in ("bernoulli", "binomial"):
        rows |= {"trials": rng.integers(1, 9, n)} if family == "binomial" else {}
        mean = expit(eta)
        y = rng.binomial(rows.get("trials", 1), mean)
    elif family in ("poisson", "negative-binomial"):
        rows["offset"] = rng.uniform(0, 1, n)
        mean = np.exp(eta + rows["offset"])
        y = rng.poisson(mean * (1 if family == "poisson" else rng.gamma(3, 1 / 3, n)))
    else:
        mean, noise = eta, rng.standard_t(3, n) if family == "student" else rng.normal(size=n)
        if kind == "time":
            rows["time"] = np.arange(n)
            for i in range(1, n):
                noise[i] += 0.8 * noise[i - 1]
        y = eta + 0.5 * noise
    return X, y, family, rows, mean


@pytest.fixture(
    scope="module", params=[(m, k) for m in ("select", "functional") for k in KINDS], ids=" ".join
)
def fitted(request):
    method, kind = request.param
    X, y, family, rows, _ = simulate(kind)
    X = X if method == "functional" else X.add_prefix("x")
    return getattr(bs, method)(X, y, family=family, **rows, **QUICK), kind, X, rows


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    plt.close("all")


def test_predictions_follow_the_truth_and_cover_new_rows(fitted):
    fit, kind, X, _ = fitted
    new, y, family, rows, mean = simulate(kind, 600, seed=1)
    if kind == "time":
        rows["time"] = rows["time"] + 1000
    new = new.set_axis(X.columns, axis=1)
    found = fit.predict(new, **rows)
    assert fit.family == family
    assert np.corrcoef(found["mean"], mean)[0, 1] > 0.9
    untried = {name: value for name, value in rows.items() if name != "trials"}
    np.testing.assert_allclose(found["mean"], fit.predict_mean(new, **untried))
    if family in ("bernoulli", "binomial"):
        posterior = groups_of(fit.idata)["posterior"]
        eta = (
            posterior["beta"].to_numpy() @ new.T.to_numpy()
            + posterior["intercept"].to_numpy()[..., None]
        )
        # Predictions move the draws to the posterior mean, which they miss by their own error.
        ends, error = np.quantile(eta, [0.025, 0.975], axis=(0, 1)), stats.sem(np.vstack(eta))
        assert (abs(logit(found[["lower", "upper"]].to_numpy().T) - ends) < 5 * error).all()
    else:
        assert np.mean((found["lower"] <= y) & (y <= found["upper"])) > 0.88
    drawn = fit.predict_draws(new.head(40), **{k: v[:40] for k, v in rows.items()}, random_seed=1)
    expected = (found["mean"] * rows.get("trials", 1)).head(40)
    assert (abs(drawn.mean(axis=1) - expected) < 5 * drawn.sem(axis=1) + 0.01).all()


def test_a_saved_or_pickled_fit_is_the_same(fitted, tmp_path):
    fit, _, X, rows = fitted
    fit.save(tmp_path / "fit.nc")
    for again in bs.load(tmp_path / "fit.nc"), pickle.loads(pickle.dumps(fit)):
        pd.testing.assert_frame_equal(again.predict(X, **rows), fit.predict(X, **rows))
        assert repr(again) == repr(fit)


def test_data_from_the_model_raise_no_doubt_and_replicate_themselves(fitted):
    fit, kind, X, rows = fitted
    assert not fit._misfit_warnings
    np.testing.assert_allclose(fit.fitted, fit.predict(X, **rows)["mean"], rtol=1e-9)
    assert fit.outliers()["probability"].between(0, 1).all()
    groups = groups_of(fit.sample_posterior_predictive(random_seed=1))
    means = groups["posterior_predictive"]["y"].mean("obs")
    assert abs(means.mean() - groups["observed_data"]["y"].mean()) < means.std()
    assert np.isfinite(groups["log_likelihood"]["y"]).all()
    if "groups" in kind:
        truth = np.random.default_rng(9).normal(size=15)
        assert np.corrcoef(fit.group_effects()["mean"], truth)[0, 1] > 0.9


@pytest.mark.parametrize(
    ("kind", "caption"),
    [("bernoulli", "as often as"), ("poisson", "as common as"), ("groups", "each group")],
)
def test_the_report_has_the_plot_that_suits_the_response(kind, caption):
    X, y, family, rows, _ = simulate(kind)
    fit = bs.select(X[[2, 3]], y, family=family, **rows, **QUICK)
    assert caption in report(fit)
    check = {"bernoulli": "plot_ppc_pava", "poisson": "plot_ppc_rootogram"}.get(
        kind, "plot_ppc_dist"
    )
    assert (getattr(az, check, None) or az.plot_ppc)(fit.sample_posterior_predictive(1)) is not None


def test_a_known_group_moves_and_narrows_the_prediction():
    X, y, _, rows, _ = simulate("groups")
    fit = bs.select(X, y, **rows, **QUICK)
    effects = fit.group_effects()["mean"]
    known, new = (fit.predict(X.head(1), groups=[g]).iloc[0] for g in (effects.idxmax(), 99))
    assert known["mean"] - new["mean"] == pytest.approx(effects.max(), abs=0.05)
    assert new["upper"] - new["lower"] > 1.5 * (known["upper"] - known["lower"])


def test_the_outlier_probability_is_chaloner_and_brants():
    X, y, *_ = simulate("gaussian", 40)
    y[7] += 2.2
    fit = bs.select(X, y, random_seed=1)
    drawn = groups_of(fit.idata)["posterior"]
    errors = (
        y - drawn["intercept"].to_numpy()[..., None] - drawn["beta"].to_numpy() @ X.T.to_numpy()
    )
    k = stats.norm.ppf((1 + 0.95 ** (1 / 40)) / 2)
    expected = (abs(errors) > k * drawn["sigma"].to_numpy()[..., None]).mean(axis=(0, 1))
    assert 0.05 < expected[7] < 0.99
    np.testing.assert_allclose(
        fit.outliers()["probability"], expected, atol=4 * 0.5 / np.sqrt(1000)
    )
