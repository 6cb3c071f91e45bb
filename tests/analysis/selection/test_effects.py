"""Effects, shapes, exposures and predictions on the original scale."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from scipy.special import expit

import bayesift as bs
from bayesift.analysis.display.printed import ratio_from_log
from bayesift.models.families import FAMILIES


def people(n=300):
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"age": rng.uniform(20, 80, n), "dose": rng.lognormal(size=n)})
    data = data.assign(
        sex=rng.choice(["f", "m"], n), noise=rng.normal(size=n), area=rng.uniform(1, 2, n)
    )
    eta = ((data.age - 45) / 25) ** 2 + (data.sex == "m") * np.log(data.dose) - 0.7
    data["y"], data["ill"] = eta + 0.5 * rng.normal(size=n), rng.random(n) < expit(2 * eta)
    return data.assign(cost=np.exp(data.y), visits=rng.poisson(data.area * np.exp(eta / 2)))


DATA, TERMS = people(), "s(age) + sex * log(dose) + noise"


@pytest.mark.parametrize(
    ("formula", "scale"),
    [
        (f"y ~ {TERMS}", "response"),
        (f"ill ~ {TERMS}", "response"),
        (f"ill ~ {TERMS}", "link"),
        (f"visits ~ {TERMS} + offset(log(area))", "response"),
        (f"log(cost) ~ {TERMS}", "original"),
    ],
)
def test_an_effect_is_the_average_prediction_with_the_variable_set(formula, scale):
    fit = bs.select(formula, DATA, random_seed=0)
    for name, at, by in (("age", [45, 75], None), ("sex", None, None), ("dose", [1, 3], "sex")):
        table = fit.effect(name, at, by=by, scale=scale)
        settings = table.index.to_frame().to_dict("records")
        expected = np.array(
            [fit.predict(DATA.assign(**s), scale=scale)["mean"].mean() for s in settings]
        )
        assert_allclose(table["mean"], expected, rtol=0.015, atol=1e-9)
        first = table["mean"].iloc[::2].repeat(2).to_numpy()
        assert_allclose(table["difference"], table["mean"] - first)
        assert ("ratio" in table) == (scale != "link" and not formula.startswith("y"))
        assert_allclose(table.get("ratio", table["mean"] / first), table["mean"] / first)
        assert (table["lower"] < table["mean"]).all()
        assert (table["mean"] < table["upper"]).all()


def test_the_interval_of_a_difference_is_that_of_the_coefficient():
    fit = bs.select("y ~ age + sex + noise", DATA, random_seed=0)
    row, slope = fit.effect("age", [40, 41], ci_prob=0.9).iloc[1], fit.summary(0.9).loc["age"]
    found = row[["difference", "difference_lower", "difference_upper"]]
    assert_allclose(found, slope[["mean", "lower", "upper"]], atol=0.15 * slope["sd"])


def test_effects_survive_a_file_and_a_change_of_coding(tmp_path):
    fit = bs.select("y ~ bs(age, df=4) + I(sex == 'm'):log(dose)", DATA, random_seed=0)
    fit.save(tmp_path / "fit.nc")
    assert_frame_equal(
        bs.load(tmp_path / "fit.nc").effect("dose", by="sex"), fit.effect("dose", by="sex")
    )
    coded = [bs.select(f"y ~ age * {sex}", DATA) for sex in ("sex", "C(sex, contr.sum)")]
    # The mean bends, but weights by sex do not move two separate lines, so they are kept.
    assert all(f.variance for f in coded)
    assert_allclose(*(f.effect("age", by="sex")["mean"].sort_index() for f in coded), rtol=1e-6)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"name": "agee"}, "Did you mean 'age'"),
        ({"name": "sex", "at": ["x"]}, "not seen"),
        ({"name": "dose", "at": [-1]}, "undefined"),
        ({"name": "age", "at": []}, "from 1 to"),
        ({"name": "age", "by": "age"}, "another variable"),
        ({"name": "age", "scale": "original"}, "such as log"),
    ],
)
def test_refusals(arguments, message):
    with pytest.raises(bs.DataError, match=message):
        bs.select(f"y ~ {TERMS}", DATA).effect(**arguments)


def test_the_printed_fit_gives_effects_in_place_of_a_basis():
    printed = str(bs.select(f"ill ~ {TERMS}", DATA, random_seed=0))
    assert "s(age)[" not in printed
    for words in ("each shape", "Effect of age:", "Effect of dose, by sex:", "sex = f."):
        assert words in printed


@pytest.mark.parametrize("heredity", ["strong", "none"])
def test_shapes_are_sums_over_the_models(heredity):
    fit = bs.select("y ~ s(age) + s(noise)", DATA[:60], heredity=heredity)
    models = fit.top_models(16)
    shape = [2 if "s(noise)" in terms else 1 * ("noise" in terms) for terms in models["terms"]]
    assert_allclose(fit.shapes().loc["noise"], np.bincount(shape, models["probability"]), atol=1e-8)


def test_plots_draw_the_table_and_a_binary_column_per_unit():
    fit = bs.select(f"ill ~ {TERMS}", DATA, random_seed=0)
    (curve,) = fit.plot_effect("age", [70, 30, 50]).lines
    assert_allclose(curve.get_ydata(), fit.effect("age", [30, 50, 70])["mean"])
    points = fit.plot_effect("sex", by={"dose": [1, 3]}).lines
    assert_allclose(
        np.ravel([line.get_ydata() for line in points]),
        fit.effect("sex", by={"dose": [1, 3]})["mean"],
    )
    ratios = fit.plot_forest(["sex[T.m]", "age"]).lines[1].get_xdata()
    expected = fit.summary().loc[["sex[T.m]", "age"], "odds_ratio"] ** [1, DATA.age.std()]
    assert_allclose(ratios, expected)
    plt.close("all")


def test_a_ratio_near_one_keeps_its_digits():
    shown = list(map(ratio_from_log, [np.log(2.5), 1.23e-3, -4.56e-5, 7.8e-12]))
    assert shown == ["2.5", "1.0012", "0.999954", "1 + 7.8e-12"]
    printed = str(bs.select("ill ~ I(1e6 * age) + sex", DATA))
    assert printed.count("1 + ") == 3


@pytest.mark.parametrize("response", ["log(y)", "log10(y + 1)", "log(1 + y / 2)", "sqrt(y)"])
def test_the_original_scale_has_the_mean_and_the_quantiles_of_y(response):
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": rng.integers(2, size=3000), "z": rng.normal(size=3000)})
    data["y"] = rng.gamma(1.5, 50 * (1 + data.x))
    fit = bs.select(f"{response} ~ x + z", data)
    found, plain = fit.predict(data, scale="original"), fit.predict(data)
    assert_allclose(found["mean"].groupby(data.x).mean(), data.y.groupby(data.x).mean(), rtol=0.06)
    again = bs.select(f"{response} ~ x + z", data.assign(y=found["upper"]), family="gaussian")
    assert_allclose(again.table.y, plain["upper"])
    of_mean = fit.predict(data[:5], scale="original", target="mean")
    assert ((of_mean["lower"] / found["mean"][:5]).between(0.85, 1)).all()
    assert "unless scale='original'" in " ".join(str(fit).split())


def confounded(seed, n=150, family="gaussian"):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame(rng.normal(size=(n, 7))).add_prefix("z")
    confounders = data[["z0", "z1", "z2"]].sum(axis=1)
    data["x"] = confounders + rng.normal(size=n)
    eta = (0.5 * data.x + 0.13 * confounders + 0.5 * data.z3).to_numpy()
    return data.assign(y=FAMILIES[family].draw(rng, 1, eta, np.array([3.0]), 1.0))


def covers(fit):
    return fit.summary().loc["x", "lower"] < 0.5 < fit.summary().loc["x", "upper"]


@pytest.mark.long
def test_an_exposures_interval_covers_where_that_of_a_forced_term_does_not():
    counts = {
        how: sum(covers(bs.select("y ~ .", confounded(seed), **{how: "x"})) for seed in range(60))
        for how in ("always", "exposure")
    }
    assert counts["always"] <= 45
    assert counts["exposure"] >= 53


@pytest.mark.parametrize("family", ["gaussian", "bernoulli", "gamma"])
def test_the_fit_leads_with_the_exposure_and_says_what_was_adjusted_for(family, tmp_path):
    fit = bs.select("y ~ .", confounded(1, family=family), family=family, exposure="x")
    assert fit.exposure == ("x",)
    assert set(fit.always) == {"x", "z0", "z1", "z2"}
    assert list(fit.confounders().index) == ["z0", "z1", "z2"]
    printed = str(fit)
    assert (
        printed.index("The exposure") < printed.index("z0 predicts x") < printed.index("Prior on")
    )
    fit.save(tmp_path / "fit.nc")
    assert str(bs.load(tmp_path / "fit.nc")) == printed
    assert fit.refit(prior="robust").always == fit.always


def test_when_every_term_is_a_confounder_the_answer_is_least_squares():
    data = confounded(0)[["x", "z0", "z1", "z2", "y"]]
    slopes = np.linalg.lstsq(np.c_[np.ones(150), data.iloc[:, :4]], data.y)[0]
    fit = bs.select("y ~ .", data, exposure="x")
    assert_allclose(fit.coefficients, slopes, rtol=1e-6)
    assert "The exposure" in str(fit)
    assert fit.cross_validate(3).rmse < 1.5


def test_confounders_of_a_factor_of_near_copies_and_beside_an_interaction():
    data = confounded(1, 400)
    data = data.assign(
        arm=pd.cut(data.x, [-99, -1, 1, 99], labels=list("abc")), site=np.arange(400) % 8
    )
    data = data.assign(**{f"copy{j}": data.z0 + 1e-4 * data[f"z{j}"] for j in (4, 5, 6)})
    formula = "y ~ arm * z3 + z0 + z1 + z2 + copy4 + copy5 + copy6 + (1 | site)"
    fit = bs.select(formula, data, exposure="arm")
    assert {"z1", "z2"} < set(fit.confounders().index)
    assert "arm:z3" not in fit.always
    assert len(fit.confounders()) == 3
    assert "Effect of arm" in str(fit)


def test_an_exposure_that_others_determine_is_refused_and_a_spare_confounder_is_not():
    data = confounded(1)
    with pytest.raises(bs.DataError, match="'x' follows exactly from"):
        bs.select("y ~ .", data.assign(rest=data.x - data.z0), exposure="x")
    data["sum"] = data.z0 + data.z4
    fit = bs.select("y ~ .", data, exposure="x", always=["z0", "z4"])
    assert covers(fit)
    assert "sum" not in fit.always
    with pytest.raises(bs.DataError, match="is an offset"):
        bs.select("visits ~ age", DATA, family="poisson", exposure="area")


def test_always_says_when_a_term_that_is_left_out_predicts_a_forced_one():
    assert "pass exposure='x'" in bs.select("y ~ .", confounded(0), always="x").notes[0]
    assert not bs.select("y ~ .", confounded(0), always="z4").notes


@pytest.mark.parametrize("count", [3, 6, 10])
def test_the_legend_of_an_effect_lies_under_the_names_of_its_levels(count):
    data = people().assign(ward=lambda d: [f"department {i % count:03}" for i in range(len(d))])
    axes = bs.select("age ~ ward + sex", data).plot_effect("ward", by="sex")
    axes.figure.draw_without_rendering()
    assert axes.get_legend().get_window_extent().y1 < axes.xaxis.get_tightbbox().y0
    plt.close("all")
