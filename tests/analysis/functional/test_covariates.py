"""Several curves, covariates, levels and regions, on a simulated truth."""

import numpy as np
import pandas as pd
import pytest
from functional_cases import QUICK, T, stepped

import bayesift as bs
from bayesift.custom_steps.base.compat import groups_of
from bayesift.priors import Region

X, Y, BETA = stepped(200)
DAYS = pd.date_range("2024-03-01", periods=12, freq="5D")
STRETCH = np.abs(T - 128) <= 4


def field(n=200, seed=1):
    rng = np.random.default_rng(seed + 100)
    heat, y, _ = stepped(n, seed)
    curves = {
        "heat": pd.DataFrame(heat, columns=T),
        "rain/day": pd.DataFrame(rng.normal(size=(n, 12)), columns=DAYS),
    }
    table = pd.DataFrame(rng.normal(5, 2, (n, 3)), columns=["age", "dose", "spare"])
    table["soil"] = rng.choice(["clay", "loam", "sand"], n)
    by = pd.Series(np.array(list("abc"))[np.arange(n) % 3], name="variety")
    y = y + 0.3 * table["dose"] + (table["soil"] == "sand") + 2 * (by == "b")
    return curves, y + (by == "c") * np.trapezoid(heat * 0.4 * STRETCH, T), table, by


@pytest.fixture(scope="module")
def fit():
    curves, y, table, by = field()
    regions = {"rain/day": Region("2024-03-05", "2024-03-20", 0.5, matters=False)}
    choices = {"select": ["dose", "spare", "soil"], "by": by, "regions": regions}
    return bs.functional(curves, y, covariates=table, **choices, **QUICK | {"draws": 500})


def test_curves_and_covariates_are_sifted_together(fit):
    assert fit.relevance["heat"] == 1
    assert fit.relevance["rain/day"] < 0.3
    assert fit.intervals("rain/day").empty
    assert fit.coefficient("rain/day").index.equals(DAYS)
    assert fit.inclusion[["age", "dose", "soil"]].min() > 0.99
    assert fit.inclusion["spare"] < 0.5
    rows = ["dose", "soil[T.sand]", "variety[T.b]", "sigma"]
    np.testing.assert_allclose(fit.summary().loc[rows, "mean"], [0.3, 1, 2, 0.5], rtol=0.2)
    assert {"gamma", "beta_heat[c]"} < set(fit.diagnostics().index)


def test_a_departure_is_found_in_its_stretch(fit):
    assert fit.probability_levels_differ == 1
    assert fit.differing_stretches("heat").round(1).to_numpy().tolist() == [[124, 132, 1]]
    assert fit.differing_stretches("rain/day").empty
    for level, extra in (("a", 0), ("c", 0.4)):
        mean = fit.coefficient("heat", level)["mean"]
        np.testing.assert_allclose(mean, BETA + extra * STRETCH, atol=0.05)
    np.testing.assert_allclose(fit.departure("a", "c", "heat")["steps"], -0.4 * STRETCH, atol=0.05)


def test_levels_that_are_alike_show_no_departure():
    fit = bs.functional(X, Y, T, by=np.arange(200) % 2, **QUICK)
    assert fit.probability_levels_differ < 0.2
    assert fit.differing_stretches().empty


def test_new_rows_are_predicted_and_covered(fit):
    curves, y, table, by = field(300, seed=3)
    found = fit.predict(curves, table[table.columns[::-1]], by, ci_prob=0.9)
    assert (found["mean"] - y).std() < 0.6
    assert 0.83 < y.between(found["lower"], found["upper"]).mean() < 0.97
    one = fit.predict(
        {name: c.iloc[[2]] for name, c in curves.items()}, table.iloc[2], "c", ci_prob=0.9
    )
    pd.testing.assert_frame_equal(one, found.iloc[[2]])
    np.testing.assert_allclose(fit.predict_mean(curves, table.join(by)), found["mean"])


def test_the_model_gives_the_fits_likelihood(fit):
    groups = groups_of(fit.idata)
    draw, model = groups["posterior"].isel(chain=1, draw=7), fit.model
    point = {rv.name: draw[rv.name].to_numpy() for rv in model.free_RVs}
    point |= {f"{name}_log__": np.log(point.pop(name)) for name in ("sigma", "g")}
    assert np.isfinite(model.compile_logp(mode="FAST_COMPILE")(point))
    (theirs,) = model.compile_logp(model["y"], sum=False, mode="FAST_COMPILE")(point)
    np.testing.assert_allclose(theirs, groups["log_likelihood"]["y"][1, 7])


def test_everything_survives_saving(fit, tmp_path):
    fit.save(tmp_path / "fit.nc")
    loaded = bs.load(tmp_path / "fit.nc")
    curves, _, table, by = field(9, seed=2)
    for read in (
        lambda f: f.predict(curves, table, by),
        lambda f: f.coefficient("rain/day", "b"),
        lambda f: f.intervals("heat", "c"),
        lambda f: f.summary(),
    ):
        pd.testing.assert_frame_equal(read(loaded), read(fit), check_freq=False)
    assert loaded.settings == fit.settings


def test_strength_zero_is_the_default():
    fits = [bs.functional(X, Y, T, regions=r, **QUICK) for r in (None, [(110, 120, 0, -1)])]
    pd.testing.assert_frame_equal(fits[0].coefficient(), fits[1].coefficient())


@pytest.mark.filterwarnings("ignore:The chains have not converged")
def test_data_overrule_a_wrong_belief_unless_it_is_absolute():
    def fitted(strength):
        regions = [Region(108, 120, strength, matters=False), Region(138, 152, strength, "+")]
        return bs.functional(X, Y, T, regions=regions, **QUICK)

    table = fitted(0.9).coefficient()
    np.testing.assert_allclose(table["mean"], BETA, atol=0.04)
    assert table["prior_support"][114] < 0.05 < table["prior_support"][128] < 0.5
    assert table["prior_support"][146] > 0.7
    draws = fitted(1.0).beta_draws()
    assert not draws[..., BETA > 0].any()
    assert draws[..., BETA < 0].min() >= 0


def test_a_right_belief_helps_with_few_rows():
    regions = [(110, 118, 0.8, 1), (140, 150, 0.8, -1)]
    noisy = Y[:30] + np.random.default_rng(0).normal(0, 4, 30)
    fits = [bs.functional(X[:30], noisy, T, regions=r, **QUICK) for r in (regions, None)]
    with_belief, without = (np.linalg.norm(fit.coefficient()["mean"] - BETA) for fit in fits)
    assert with_belief < 0.8 * without


def test_recorded_curves_are_matched_by_id_and_their_gaps_reported():
    long = pd.DataFrame(X, columns=T).rename_axis(index="id", columns="t").stack().rename("value")
    long = long.drop([(3, 104.0), (7, 130.0)]).reset_index().sample(frac=1, random_state=0)
    fit = bs.functional(long, pd.Series(Y).iloc[::-1], **QUICK)
    np.testing.assert_allclose(fit.coefficient()["mean"], BETA, atol=0.04)
    assert "interpolated" in " ".join(fit.notes)
    assert fit.predict(long[long["id"] == 3]).attrs["n_interpolated"] == 1


def test_new_rows_that_do_not_fit_are_refused(fit):
    curves, _, table, by = field(6)
    for arguments, message in [
        ((curves, table, by.replace("a", "z")), "not seen: 'z'"),
        ((curves, table), "give by"),
        ((curves, None, by), "give covariates"),
        ((curves, table.drop(columns="dose"), by), "dose"),
        ((curves, table[:5], by), "lengths differ"),
        (({"heat": curves["heat"]}, table, by), "rain/day"),
        ((curves["heat"], table, by), "several curves"),
        ((curves | {"heat": curves["heat"].iloc[:, 1:]}, table, by), "grid does not fit"),
    ]:
        with pytest.raises(bs.DataError, match=message):
            fit.predict(*arguments)
    for call in (
        fit.coefficient,
        lambda: fit.coefficient("wind"),
        lambda: fit.intervals("heat", "z"),
    ):
        with pytest.raises(bs.DataError):
            call()
