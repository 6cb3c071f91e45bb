"""What a functional fit reports for other families, and for rows that are not independent."""

import pickle

import arviz as az
import numpy as np
import pandas as pd
import pytest
from displayed import Page, nothing_shown  # noqa: F401
from functional_cases import QUICK, T, stepped
from scipy.special import expit

import bayesift as bs
from bayesift.analysis.report import report

X, _, BETA = stepped(300)
ETA = 0.5 * X @ BETA
rng = np.random.default_rng(0)
SITE = np.arange(300) % 20
LUCK = rng.normal(0, 0.7, 20)[SITE]
EXPOSURE = np.log(rng.uniform(1, 4, 300))
CASES = {
    "bernoulli": (np.where(rng.random(300) < expit(2 * ETA), "sick", "healthy"), {}, []),
    "binomial": (rng.binomial(8, expit(ETA + LUCK)), {"trials": 8, "groups": SITE}, ["tau"]),
    "poisson": (rng.poisson(np.exp(ETA + EXPOSURE)), {"offset": EXPOSURE}, []),
    "negative-binomial": (rng.poisson(np.exp(ETA) * rng.gamma(3, 1 / 3, 300)), {}, ["r"]),
    "student": (ETA + 0.3 * rng.standard_t(3, 300), {}, ["sigma", "nu"]),
    "gaussian": (ETA + LUCK + rng.normal(0, 0.5, 300), {"groups": SITE}, ["sigma", "rho"]),
}

pytestmark = pytest.mark.filterwarnings("ignore::bayesift.ConvergenceWarning")


def said(fit):
    return " ".join(repr(fit).split())


@pytest.mark.parametrize("family", CASES)
def test_each_family_is_summarised_predicted_and_kept(family, tmp_path):
    y, rows, parameters = CASES[family]
    fit = bs.functional(X, y, T, family=family, **rows, **QUICK)
    assert (fit.family, fit.method) == (family, "mcmc")
    assert f"Functional regression for y Family: {family}" in said(fit)
    assert list(fit.summary().index) == ["Intercept", *parameters]
    assert list(fit.diagnostics().index) == ["beta", *parameters, "fitted"]
    assert len(az.summary(fit.idata, var_names=["intercept", *parameters])) == 1 + len(parameters)
    windows = fit.windows()
    assert set(windows["sign"]) == {1, -1}
    assert all(
        np.sign(BETA[(a <= T) & (b >= T)].sum()) == s for a, b, s in windows.iloc[:, :3].values
    )

    table, link = fit.coefficient(), fit.predict(X, scale="link", **rows)["mean"]
    if "groups" not in rows:
        eta = fit.summary().loc["Intercept", "mean"] + X @ (table["mean"] * table["width"])
        np.testing.assert_allclose(link, eta + rows.get("offset", 0), atol=1e-9)
    predicted = fit.predict(X, **rows)
    np.testing.assert_allclose(predicted["mean"], fit.fitted)
    fit.save(tmp_path / "fit.nc")
    for again in (bs.load(tmp_path / "fit.nc"), pickle.loads(pickle.dumps(fit))):
        assert repr(again) == repr(fit)
        pd.testing.assert_frame_equal(again.predict(X, **rows), predicted)


def test_a_binary_response_is_told_in_odds():
    dose = pd.DataFrame({"dose": np.random.default_rng(1).normal(size=300)})
    sick = np.random.default_rng(2).random(300) < expit(2 * ETA + dose["dose"])
    fit = bs.functional(
        X, sick.map({True: "Yes", False: "No"}).rename("sick"), T, covariates=dose, **QUICK
    )
    assert "Family: bernoulli, logit link. The event is sick = Yes" in said(fit)
    assert f"{np.exp(fit.windows()['effect'][0]):.4g} (" in said(fit).split("odds ratio")[1]
    row = fit.summary().loc["dose"]
    assert row["odds_ratio_lower"] < np.e < row["odds_ratio_upper"]
    assert row["odds_ratio"] == pytest.approx(np.exp(row["mean"]))
    forecast = fit.forecast(np.where(T < 130, X, np.nan), dose)
    assert forecast.stack().between(0, 1).all()
    assert "Events should happen" in Page(report(fit)).text


def test_identical_curves_are_grouped_and_the_account_says_so():
    years = X[:20].repeat(6, axis=0)
    y = LUCK[:20].repeat(6) + np.random.default_rng(3).normal(0, 0.3, 120)
    fit = bs.functional(years, y, T, **QUICK)
    assert said(fit).index("identical curves") < said(fit).index("No window")
    assert not bs.functional(years, y, T, groups=False, **QUICK).windows().empty
    with pytest.raises(bs.DataError, match="groups=False"):
        bs.functional(years, y, T, sampler="gibbs", **QUICK)


def test_dropped_rows_are_counted():
    curves, y = X.copy(), CASES["student"][0].copy()
    curves[3, 4] = y[7] = np.nan
    fit = pickle.loads(pickle.dumps(bs.functional(curves, y, T, dropna=True, **QUICK)))
    assert "Fitted to 298 rows" in said(fit)
    assert fit._printed().parts[0].startswith("2 incomplete rows were dropped.")
