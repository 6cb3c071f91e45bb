"""Fits of both kinds through a file, and files of every format that must stay readable."""

import json
from pathlib import Path

import h5py
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal, assert_series_equal

import bayesift as bs
from bayesift.analysis.storage import netcdf as storage
from bayesift.analysis.storage.migrations import upgraded

SAVED = Path(__file__).parent / "saved"
QUICK = {"draws": 50, "tune": 50, "chains": 2, "cores": 1, "random_seed": 1}

pytestmark = pytest.mark.filterwarnings("ignore::bayesift.ConvergenceWarning")


def people():
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.random((40, 3)).round(3) + 1, columns=["âge", "body mass", "w"])
    data["site"] = pd.Categorical(list("bac") * 13 + ["a"], list("cab"))
    data["y"] = (np.sin(3 * data["âge"]) + 0.3 * rng.normal(size=40)).round(3)
    return data.set_axis(pd.date_range("2024-01-01", periods=40, tz="Europe/Paris"))


def selection(**options):
    formula = "y ~ bs(âge, df=4) + scale(log(`body mass`)) * site"
    return bs.select(formula, people(), weights="w", **{**QUICK, **options})


def season():
    rng = np.random.default_rng(1)
    ids = pd.Index([f"p{i}" for i in range(30)], name="plot")
    days = pd.date_range("2024-05-01", periods=6)
    rain = pd.DataFrame(rng.normal(size=(30, 6)).round(2), ids, days)
    light = pd.DataFrame(rng.normal(size=(30, 5)).round(2), ids, [700, 650, 520, 500, 400])
    y = (rain.iloc[:, 1:4].sum(axis=1) + 0.3 * rng.normal(size=30)).round(2).rename("crop")
    rain.iloc[0, 2] = np.nan
    covariates = pd.DataFrame({"soil": list("uvw") * 10, "slope": rng.random(30).round(2)}, ids)
    new = {"covariates": covariates, "by": pd.Series([1, 2] * 15, ids, name="year")}
    return {"X": {"rain": bs.recorded(rain), "light/lux": light}, **new}, y


def functional(**options):
    new, y = season()
    region = bs.priors.Region("2024-05-02", pd.Timestamp("2024-05-04"), 0.7, "+", curve="rain")
    return bs.functional(**new, y=y, select=["slope"], regions=[region], **{**QUICK, **options})


def reloaded(fit, folder):
    fit.save(folder / "fit.nc")
    again = bs.load(folder / "fit.nc")
    assert repr(again) == repr(fit)
    assert_frame_equal(again.summary(), fit.summary(), check_exact=True)
    assert_series_equal(again.residuals, fit.residuals, check_exact=True)
    assert again.idata.posterior["sigma"].equals(fit.idata.posterior["sigma"])
    return again


def pixels(drawn):
    figure = np.ravel(drawn)[0].figure
    figure.canvas.draw()
    image = np.array(figure.canvas.buffer_rgba())
    plt.close("all")
    return image


@pytest.mark.parametrize(
    "options",
    [
        {"always": ["site"], "heredity": "none", "random_seed": None},
        {"method": "mcmc", "prior": "eb-global", "random_seed": np.random.default_rng(0)},
    ],
    ids=["exact", "sampled"],
)
def test_a_loaded_selection_answers_as_before(tmp_path, options):
    fit = selection(**options)
    again = reloaded(fit, tmp_path)
    assert_frame_equal(again.top_models(5), fit.top_models(5), check_exact=True)
    for estimator in ("average", "best", "median"):
        before, after = (f.predict(people()[::7], estimator=estimator) for f in (fit, again))
        assert_frame_equal(after, before, check_exact=True)
    assert np.array_equal(pixels(again.plot_inclusion()), pixels(fit.plot_inclusion()))


def test_a_loaded_functional_fit_answers_as_before(tmp_path):
    import arviz as az

    fit = functional()
    again = reloaded(fit, tmp_path)
    for name in fit.curve_names:
        assert_frame_equal(again.coefficient(name, 2), fit.coefficient(name, 2), check_exact=True)
        assert_frame_equal(again.intervals(name), fit.intervals(name), check_exact=True)
    new = season()[0]
    assert_frame_equal(again.predict(**new), fit.predict(**new), check_exact=True)
    assert np.array_equal(pixels(again.plot_support()), pixels(fit.plot_support()))
    assert az.from_netcdf(tmp_path / "fit.nc").posterior["sigma"].shape == (2, 50)


def answers(fit):
    """What a kept file must go on giving."""
    if isinstance(fit, bs.SelectionFit):
        found = {"inclusion": fit.inclusion, "predicted": fit.predict(people()[:4])}
    else:
        found = {"relevance": fit.relevance, "predicted": fit.predict(**season()[0])[:4]}
        found["coefficient"] = fit.coefficient("rain")[["mean", "support"]]
    found["summary"] = fit.summary()[["mean", "sd"]]
    return {name: table.to_numpy().tolist() for name, table in found.items()}


@pytest.mark.parametrize("name", ["exact", "sampled", "functional"])
def test_files_of_format_1_give_their_values(name):
    with h5py.File(SAVED / f"{name}.nc") as file:
        assert file.attrs["bayesift_format"] == 1
    expected = json.loads((SAVED / "values.json").read_text())[name]
    for key, values in answers(bs.load(SAVED / f"{name}.nc")).items():
        assert_allclose(values, expected[key], rtol=1e-6, atol=1e-9, err_msg=key)


def format_2():
    """By name: how the kept file was made, and the rows that it predicts."""
    data, (new, y) = people().assign(day=range(40)), season()
    data["ill"] = np.where(data["y"] > data["y"].median(), "Yes", "No")
    plots, rain = np.arange(30) % 5, new["X"]["light/lux"].set_axis(range(5), axis=1)
    curves = {"groups": plots, "period": 5, "preprocess": "snv", "family": "poisson"}
    return {
        "grouped": (lambda: bs.select("y ~ âge + w + (1 | site)", data, **QUICK), data, {}),
        "serial": (lambda: bs.select("y ~ w + (1 | site) + ar(day)", data, **QUICK), data, {}),
        "binary": (lambda: bs.select("ill ~ âge + w", data, **QUICK), data, {}),
        "student": (
            lambda: bs.select("y ~ âge + (1 | site)", data, family="student", **QUICK),
            data,
            {},
        ),
        "counts": (
            lambda: bs.functional(rain, y.abs().round(), **curves, **QUICK),
            rain,
            {"groups": plots},
        ),
    }


def later_answers(fit, new, options):
    predicted = fit.predict(new, target="mean", **options)[:4]
    return {
        "summary": fit.summary()[["inclusion", "mean"]].to_numpy(),
        "predicted": predicted.to_numpy(),
    }


@pytest.mark.parametrize("name", ["grouped", "serial", "binary", "student", "counts"])
def test_files_of_format_2_give_their_values(name):
    with h5py.File(SAVED / f"2-{name}.nc") as file:
        assert file.attrs["bayesift_format"] == 2
    expected = json.loads((SAVED / "2-values.json").read_text())[name]
    for key, values in later_answers(
        bs.load(SAVED / f"2-{name}.nc"), *format_2()[name][1:]
    ).items():
        assert_allclose(values, expected[key], rtol=1e-5, atol=1e-8, err_msg=key)


@pytest.mark.parametrize("name", ["binary", "dated", "squared", "large"])
def test_a_laplace_fit_of_format_2_opens_with_the_right_predictions(name, tmp_path):
    """They have days such as 20240515, a year and its square, and counts near 10⁷."""
    fit = bs.load(SAVED / f"2-{name}.nc")
    anew, X = fit.refit(), fit.table.X
    drawn = fit.idata.posterior["intercept"].values.ravel() + X @ np.array(
        [fit._draws_of(column).ravel() for column in fit.coefficients.index[1:]]
    )
    found, expected = (np.c_[np.ones(len(X)), X] @ f.coefficients for f in (fit, anew))
    assert_allclose(found.mean(), drawn.mean(), rtol=1e-6)
    assert (np.abs(found - expected) < 4 * drawn.std(axis=1) / np.sqrt(drawn.shape[1])).all()
    assert_allclose(fit.inclusion, anew.inclusion, atol=0.005)
    best, best_anew = (f.top_models(2)[["probability", "log_bf"]] for f in (fit, anew))
    assert_allclose(best, best_anew, atol=0.02)
    fit.save(tmp_path / "again.nc")
    assert_series_equal(bs.load(tmp_path / "again.nc").fitted, fit.fitted, check_exact=True)


def opened(name):
    """A kept fit. "2-draws" is what ``pm.sample`` returned for ``bs.models.zellner``."""
    import arviz as az

    path = SAVED / f"{name}.nc"
    return bs.from_idata(az.from_netcdf(path)) if name == "2-draws" else bs.load(path)


@pytest.mark.parametrize(
    "name",
    [
        "2-draws",
        "2-weather",
        "3-selection",
        "3-functional",
        "4-selection",
        "4-functional",
        "5-cox",
        "5-ordinal",
        "6-selection",
        "6-functional",
        "7-selection",
        "7-functional",
    ],
)
def test_other_kept_files_give_their_summaries(name):
    expected = json.loads((SAVED / "summaries.json").read_text())[name]
    assert_allclose(opened(name).summary()[["mean", "sd"]], expected, rtol=1e-5, atol=1e-8)


def test_files_of_format_4_keep_their_variances_and_their_hidden_inputs():
    expected = json.loads((SAVED / "summaries.json").read_text())
    chosen, curved = opened("4-selection"), opened("4-functional")
    rows = {name: chosen.table.variable(name)[:2] for name in chosen.table.design.inputs}
    found = {
        "4-selection predicted": chosen.predict(rows),
        "4-selection effect": chosen.effect("size", [1, 2])["mean"],
        "4-functional predicted": curved.predict(curved.curves["X"].raw[:2]),
    }
    for name, values in found.items():
        assert_allclose(values, expected[name], rtol=1e-5, err_msg=name)


def test_files_of_format_5_keep_their_risk_sets_and_their_classes():
    expected, ordinal = json.loads((SAVED / "summaries.json").read_text()), opened("5-ordinal")
    curves = opened("5-cox").predict_survival({"bili": 2, "albumin": 3, "sex": "female"}, [55, 65])
    assert_allclose(curves, expected["5-cox survival"], rtol=1e-5)
    chances = ordinal.predict_proba(ordinal.curves["X"].raw[:2])
    assert list(chances) == ["low", "middle", "high"]
    assert_allclose(chances, expected["5-ordinal chances"], rtol=1e-5)


@pytest.mark.parametrize("name", ["6-selection", "6-functional"])
def test_files_of_format_6_keep_their_imputed_values(name):
    expected, fit = json.loads((SAVED / "summaries.json").read_text()), opened(name)
    assert_allclose(fit.imputed("copper").mean(axis=1)[:5], expected[f"{name} imputed"])
    assert set(fit.imputed("hepato").to_numpy().ravel()) == {"no", "yes"}


def test_files_of_format_7_keep_their_places_and_their_relatives():
    expected, curved = json.loads((SAVED / "summaries.json").read_text()), opened("7-functional")
    found = opened("7-selection").predict_mean({"a": 0, "b": 1, "east": 500, "north": 500})
    assert_allclose(found, expected["7-selection predicted"], rtol=1e-5)
    relative = pd.DataFrame({"species": ["Genus species31"]})
    found = curved.predict_mean(curved.curves["X"].raw[:1], relative)
    assert_allclose(found, expected["7-functional predicted"], rtol=1e-5)


def test_an_older_file_gives_the_effects_that_its_columns_allow():
    fit = bs.load(SAVED / "exact.nc")
    assert "Reference levels: site = c" in str(fit)
    with pytest.raises(bs.DataError, match=r"saved by 0\.3 or earlier"):
        fit.effect("âge")


def test_an_upgrade_leaves_the_old_record_as_it_was():
    old, again = (storage.read(SAVED / "2-large.nc") for _ in range(2))
    assert upgraded(old).format == storage.FORMAT
    assert (old.format, old.meta) == (2, again.meta)
    np.testing.assert_equal(old.arrays, again.arrays)


def test_a_record_that_lacks_a_part_is_damaged(tmp_path):
    for kind, message in (("selection", "damaged"), ("poisson", "newer bayesift")):
        storage.write(tmp_path / "fit.nc", storage.Record(kind))
        with pytest.raises(bs.DataError, match=message):
            bs.load(tmp_path / "fit.nc")
