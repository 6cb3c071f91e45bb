import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import comb, expit
from sklearn.metrics import brier_score_loss, roc_auc_score

import bayesift as bs


@pytest.fixture
def data():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(120, 3)), columns=["a", "b", "c"])
    table["site"], table["year"] = np.arange(120) % 8, rng.permutation(120)
    table["y"] = np.exp(table.a + 0.5 * rng.normal(size=120))
    return table.assign(event=rng.random(120) < expit(2 * table.a - 1))


def test_the_log_score_is_that_of_the_predictive_t(data):
    g, data = 50.0, data.assign(z=np.log(data.y))
    fit = bs.select("z ~ a", data, models=[["a"]], prior=bs.priors.Zellner(g), random_seed=1)
    found = fit.cross_validate(np.arange(120) % 2).pointwise["log_score"].iloc[::2]
    test, train = data.iloc[::2], data.iloc[1::2]
    x, y, new, s = (
        train.a - train.a.mean(),
        train.z - train.z.mean(),
        test.a - train.a.mean(),
        g / (1 + g),
    )
    variance = (y @ y - s * (x @ y) ** 2 / (x @ x)) / 59 * (1 + 1 / 60 + s * new**2 / (x @ x))
    centre = train.z.mean() + s * (x @ y) / (x @ x) * new
    assert found.mean() == pytest.approx(
        stats.t.logpdf(test.z, 59, centre, variance**0.5).mean(), abs=0.005
    )


def test_scores_are_those_of_the_mixture_of_t_over_models_and_g(data):
    data = data[:24].assign(z=np.log(data.y) + data.year, w=np.linspace(0.5, 2, 120)[:24])
    data.loc[0, "z"] += 3
    fit = bs.select("z ~ a + b", data, prior="hyper-g", weights="w", offset="year")
    found = fit.cross_validate(np.arange(24) % 2).pointwise.iloc[::2]

    test, train = data.iloc[::2], data.iloc[1::2]
    # Under hyper-g, s = g/(1 + g) is 1 less the square of a uniform variable.
    s, w, parts = 1 - ((np.arange(2000)[:, None] + 0.5) / 2000) ** 2, train.w.to_numpy(), []
    mean = np.average(train.z - train.year, weights=w)
    y, gap = (train.z - train.year - mean).to_numpy(), (test.z - test.year - mean).to_numpy()
    for names in ([], ["a"], ["b"], ["a", "b"]):
        centre = w @ train[names].to_numpy() / w.sum()
        x, new = train[names].to_numpy() - centre, test[names].to_numpy() - centre
        inverse = np.linalg.inv(x.T * w @ x)
        slopes = inverse @ (x.T * w) @ y
        left = w @ y**2 - s * (w * y @ x @ slopes)
        weight = (1 - s) ** (len(names) / 2) * left**-5.5 / comb(2, len(names))
        spread = 1 / test.w.to_numpy() + 1 / w.sum() + s * (new @ inverse * new).sum(axis=1)
        t = stats.t(11, s * (new @ slopes), np.sqrt(left / 11 * spread))
        parts.append([(weight * v).sum(axis=0) for v in (t.pdf(gap), t.cdf(gap), gap**0)])
    density, below, total = np.sum(parts, axis=0)
    assert_allclose(found["log_score"], np.log(density / total), rtol=0.01)
    assert list(found["covered"]) == list(np.abs(below / total - 0.5) < 0.475)
    assert not found["covered"].iloc[0]


def test_a_transformed_response_is_scored_on_its_own_scale(data):
    formulas = {
        "raw": "y ~ a + b",
        "log": "log(y) ~ a + b",
        "log10": "log10(y) ~ a + b",
        "none": "log(y) ~ c",
    }
    fits = {name: bs.select(formula, data, random_seed=1) for name, formula in formulas.items()}
    table = bs.compare(fits, random_seed=1)
    assert set(table.index[:2]) == {"log", "log10"}
    assert table["difference"].iloc[1] == pytest.approx(0, abs=1e-6)
    assert (table["difference"].iloc[2:] < -0.5).all()
    assert 0 < table.loc["none", "se"] < -table.loc["none", "difference"] / 3
    assert table.loc["log", "coverage"] == pytest.approx(0.95, abs=0.05)


def test_fits_of_other_rows_or_of_another_kind_are_not_compared(data):
    fit = bs.select("y ~ a", data)
    with pytest.raises(bs.DataError, match="same rows"):
        bs.compare({"all": fit, "some": bs.select("y ~ a", data.head(50))})
    with pytest.raises(bs.DataError, match="densities"):
        bs.compare({f: bs.select("event ~ a", data, family=f) for f in ("gaussian", "bernoulli")})
    with pytest.raises(bs.DataError, match="dict"):
        bs.compare([fit])


def test_a_binary_response_gets_brier_and_auc_on_balanced_folds(data):
    checked = bs.select("event ~ a + b", data, random_seed=1).cross_validate(5, 1)
    p, row = checked.predictions["average"], checked.table.loc["average"]
    assert row["auc"] == pytest.approx(roc_auc_score(data.event, p))
    assert row["brier"] == pytest.approx(brier_score_loss(data.event, p))
    assert checked.log_score == pytest.approx(np.log(p.where(data.event, 1 - p)).mean())
    assert np.ptp(data.event.groupby(checked.folds).sum()) <= 1
    assert "AUC" in repr(checked)


def test_folds_hold_whole_groups_or_blocks_of_time(data):
    folds = bs.select("y ~ a + (1 | site)", data).cross_validate(10, 1).folds
    assert folds.nunique() == 8
    assert (folds.groupby(data.site).nunique() == 1).all()
    folds = bs.select("y ~ a + ar(year)", data).cross_validate(4, 1).folds
    assert (folds == data.year // 30).all()
