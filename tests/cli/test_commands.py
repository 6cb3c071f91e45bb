import io
import json
import os
import subprocess
import sys
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from plain_proximity import plots, species

import bayesift as bs
from bayesift.cli.app import main

QUICK = ["--draws", 100, "--tune", 100, "--chains", 2, "--cores", 1, "--seed", 1]
SAMPLING = {"draws": 100, "tune": 100, "chains": 2, "cores": 1, "random_seed": 1}


class Run(NamedTuple):
    code: int
    out: str
    err: str

    def json(self):
        assert self.code == 0, self.err
        return json.loads(self.out)

    def csv(self):
        assert self.code == 0, self.err
        return pd.read_csv(io.StringIO(self.out))


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(line, *more):
        with pytest.raises(SystemExit) as stop:
            main([*line.split(), *map(str, more)])
        return Run(stop.value.code, *capsys.readouterr())

    return run


@pytest.fixture
def survey(tmp_path):
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(48, 3)).round(3), columns=["a", "b", "c"])
    data["site"] = np.tile([10, 2, 3], 16)
    data["y"] = (data["a"] + 0.4 * data["b"] + rng.normal(size=48)).round(3)
    data.to_csv(tmp_path / "survey.csv", index=False)
    return data


def assert_inclusion(result, fit):
    assert result.json()["inclusion"] == pytest.approx(fit.inclusion.to_dict(), abs=1e-9)


def test_bends_an_exposure_and_unequal_noise(run, survey):
    options = {"exposure": "a", "variance": ["b"]}
    found = run(
        "select survey.csv --format json --exposure A --variance B --formula",
        "y ~ s(.) - site - s(c)",
    )
    assert_inclusion(found, bs.select("y ~ s(.) - site - s(c)", survey, **options))
    assert (found.json()["exposure"], found.json()["variance"]) == (["a"], ["b"])
    assert [row["variable"] for row in found.json()["shapes"]] == ["a", "b"]
    assert "The noise is unequal" in found.err


def test_missing_predictors_from_a_file_to_predictions(run, survey):
    survey["a"] = survey["a"].mask(survey.index % 6 == 0)
    survey.to_csv("holed.csv", index=False)
    refused = " ".join(run("select holed.csv --response y").err.split())
    assert "--dropna" in refused
    assert "--impute to draw the missing predictors, which keeps 48" in refused
    line = "select holed.csv --response y --impute --auxiliary c --save fit.nc --format json"
    fit = bs.select("y ~ .", survey, impute=True, auxiliary="c", **SAMPLING)
    assert_inclusion(run(line, *QUICK), fit)
    found = run("predict fit.nc holed.csv --format csv").csv()
    assert_allclose(found[["mean", "lower", "upper"]], fit.predict(survey), rtol=1e-5)


def test_help_imports_no_numerical_library():
    script = "import sys, bayesift.cli.app; sys.exit(bool({'numpy', 'pandas'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0
    shown = subprocess.run(
        [sys.executable, "-m", "bayesift", "-h"], capture_output=True, check=True
    )
    assert all(name in shown.stdout for name in (b"demo", b"select", b"predict", b"study"))


def test_every_format_gives_the_library_s_answer(run, survey):
    fit = bs.select("y ~ .", survey)
    assert_inclusion(run("select survey.csv --response Y --format json"), fit)
    table = run("select survey.csv --response y --format csv").csv().set_index("column")
    assert_allclose(table, fit.summary())
    assert run("select survey.csv --response y").out.strip() == str(fit).strip()


@pytest.mark.parametrize(
    ("options", "formula", "arguments"),
    [
        ("--formula y~a*b --heredity none", "y ~ a*b", {"heredity": "none"}),
        ("--formula y~. --drop c,site --always B", "y ~ a + b", {"always": ["b"]}),
        ("--response y --max-size 2 --prior bic", "y ~ .", {"max_size": 2, "prior": "bic"}),
        ("--response y --weights site", "y ~ .", {"weights": "site"}),
        ("--response y --model a --model a,b", "y ~ .", {"models": [("a",), ("a", "b")]}),
    ],
)
def test_options_reach_the_fit(run, survey, options, formula, arguments):
    result = run(f"select survey.csv --format json {options}")
    assert_inclusion(result, bs.select(formula, survey, **arguments))


def test_priors_take_numbers(run, survey):
    line = "select survey.csv --response y --format json --model-prior Bernoulli(0.2) --prior"
    priors = {"prior": bs.priors.HyperG(a=4), "model_prior": bs.priors.Bernoulli(0.2)}
    assert_inclusion(run(line, "hyper-g(a=4)"), bs.select("y ~ .", survey, **priors))


def test_a_sampled_fit_keeps_its_progress_off_the_results(run, survey):
    result = run("select survey.csv --response y --method mcmc --format json --progress", *QUICK)
    assert result.json()["method"] == "mcmc"
    assert len(result.json()["diagnostics"]) == 4


@pytest.mark.parametrize("asked", ["--response y", "--formula y~."])
def test_row_numbers_are_no_predictor_unless_named(run, survey, asked):
    survey.assign(n=range(1, 49)).to_csv("numbered.csv", sep=";", decimal=",")
    result = run(f"select numbered.csv --format json {asked}")
    assert_inclusion(result, bs.select("y ~ .", survey))
    assert "'n' only names the rows" in result.err
    assert "n" in run(f"select numbered.csv --format json {asked} --keep n").json()["inclusion"]
    assert "n" in run("select numbered.csv --format json --formula y~.+n").json()["inclusion"]


def test_a_stray_marker_is_named_and_can_be_dropped(run, survey):
    survey.astype({"b": object}).replace(survey["b"][5], "n/a").to_csv("gap.csv", index=False)
    refused = run("select gap.csv --response y")
    assert (refused.code, refused.out) == (2, "")
    assert "'b' has missing values in line 7" in refused.err
    assert "--dropna" in refused.err
    assert run("select gap.csv --response y --dropna --format json").json()["n_dropped"] == 1


def test_a_saved_fit_predicts_a_file(run, survey):
    formula = "y~cr(a,df=3)+site"
    assert run(f"select survey.csv --formula {formula} --factor site --save fit.nc").code == 0
    new = survey.iloc[[4, 0], ::-1].drop(columns="y").assign(name=["007", "@home"])
    new.rename(columns={"a": "A"}).to_excel("new.xlsx", index=False)
    expected = bs.select(formula, survey.astype({"site": "category"})).predict(new, ci_prob=0.8)
    result = run("predict fit.nc new.xlsx --id name --ci-prob 0.8 --format csv").csv()
    assert list(result["name"]) == ["007", "'@home"]
    assert_allclose(result.iloc[:, 1:], expected)
    rows = run("predict fit.nc new.xlsx --format json").json()["predictions"]
    assert_allclose([row["mean"] for row in rows], expected["mean"])
    assert "mean" in run("predict fit.nc new.xlsx").out
    new.assign(site=7).to_csv("unseen.csv")
    assert "has not seen: '7'" in run("predict fit.nc unseen.csv").err


def test_names_stay_text(run, survey, tmp_path):
    names = {"a": "=SUM(A1)", "b": "<b>bold</b>", "c": "[red]\x1b[31m$x$"}
    survey.rename(columns=names).to_csv("odd.csv", index=False)
    result = run("select odd.csv --response y --format csv --report report.html")
    assert result.csv()["column"][1] == "'=SUM(A1)"
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "&lt;b&gt;bold" in page
    assert "<b>bold" not in page
    printed = run("select odd.csv --response y").out
    assert "[red]" in printed
    assert "\x1b" not in printed + result.out


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("select survey.csv", "either --response"),
        ("select absent.csv --response y", "absent.csv"),
        ("select survey.csv --response yy", "Did you mean 'y'"),
        ("select survey.csv --response y --prior nonsense", "nonsense"),
        ("select survey.csv --response y --prior open('x')", "open is not one of"),
        ("select survey.csv --response y --encoding klingon", "--encoding"),
        ("select survey.csv --response y --skip 0", "--skip"),
        ("select survey.csv --response y --save survey.csv", "would overwrite"),
        ("select survey.csv --response y --report nowhere/r.html", "folder does not exist"),
        ("select wide.csv --response y --method exact", "mcmc"),
        ("select wide.csv --formula y~(.)**4", "limit"),
        ("predict survey.csv survey.csv", "not a saved bayesift fit"),
        ("functional survey.csv --response y", "has no curve"),
        ("functional wide.csv --response y --region 3", "--region takes"),
        ("functional wide.csv --response y --time t", "no column 't'"),
        ("functional wide.csv --response y --days 9", "need --weather"),
        ("select survey.csv --response y --series site", "--time takes"),
        ("select survey.csv --response y --time site", "--time year --series site"),
        ("select survey.csv --response y --group Sites", "Did you mean 'site'"),
        ("select survey.csv --response y --family poisson", "poisson"),
        ("select survey.csv --formula y~a+b --drop b", "--drop"),
    ],
)
def test_bad_input_gets_one_message_and_exit_code_2(run, survey, line, message):
    wide = pd.DataFrame(np.random.default_rng(0).random((100, 61))).add_prefix("v")
    wide.rename(columns={"v0": "y"}).to_csv("wide.csv", index=False)
    result = run(line)
    assert (result.code, result.out, result.err.count("\n")) == (2, "", 1)
    assert message in result.err


@pytest.fixture
def season():
    rng = np.random.default_rng(2)
    ids = pd.Index([f"p{i}" for i in range(40)], name="plot")
    rain, heat = (pd.DataFrame(rng.normal(size=(40, 8)).round(2), ids) for _ in range(2))
    plots = pd.DataFrame({"soil": rng.normal(size=40).round(2), "kind": list("ab") * 20}, ids)
    plots["crop"] = (rain[[2, 3, 4]].sum(axis=1) + 0.2 * rng.normal(size=40)).round(2)
    return plots, rain, heat


def test_wide_curves_from_fit_to_prediction(run, season):
    plots, rain, _ = season
    rain.columns = 850 + 2.5 * rain.columns
    plots.join(rain).to_csv("wide.csv", sep=";", decimal=",")
    result = run("functional wide.csv --response crop --format csv --save fit.nc", *QUICK)
    fit = bs.functional(rain, plots["crop"], **SAMPLING)
    assert_allclose(result.csv().set_index("t"), fit.coefficient())
    assert "Not used: 'plot', 'soil', 'kind'" in result.err
    predicted = run("predict fit.nc wide.csv --format csv").csv()
    assert_allclose(predicted, fit.predict(rain))
    rain.iloc[0, 3] = np.nan
    rain.to_csv("gap.csv")
    assert "--interpolate" in run("predict fit.nc gap.csv").err
    assert "1 of 320 values" in run("predict fit.nc gap.csv --interpolate").err


def test_several_curves_with_groups_covariates_and_regions(run, season):
    plots, rain, heat = season
    plots.join(heat.add_prefix("heat_")).to_csv("plots.csv")
    log = rain.rename_axis(columns="day").stack().rename("mm").reset_index()
    log.iloc[::-1].to_csv("rain.csv", index=False)
    rain.iloc[::-1].to_csv("wide.csv")
    options = "--id plot --curve heat --curve rain=wide.csv"
    beliefs = "--candidate soil --by kind --region rain=2,4,0.8,+ --no-effect heat=0,3"
    line = f"functional plots.csv --response crop {options} {beliefs} --format json --save fit.nc"
    result = run(line, *QUICK).json()
    fit = bs.functional(
        {"heat": heat, "rain": rain},
        plots["crop"],
        covariates=plots[["soil"]],
        select=True,
        by=plots["kind"],
        regions=[
            bs.priors.Region(2, 4, 0.8, "+", curve="rain"),
            bs.priors.Region(0, 3, matters=False, curve="heat"),
        ],
        **SAMPLING,
    )
    assert result["relevance"] == pytest.approx(fit.relevance.to_dict())
    expected = fit.predict({"heat": heat, "rain": rain}, covariates=plots, by=plots["kind"])
    line = "predict fit.nc plots.csv --id plot --curve rain=rain.csv --time day --format csv"
    assert_allclose(run(line).csv().set_index("plot").loc[plots.index], expected)
    rain.iloc[1:].to_csv("wide.csv")
    assert "ids do not match: 'p0'" in run(f"predict fit.nc plots.csv {options}").err


def test_a_long_table_with_dates(run, season):
    plots, rain, _ = season
    rain.columns = pd.date_range("2024-03-01", periods=8, name="day")
    log = rain.stack().rename("mm").reset_index().drop(index=3).join(plots["crop"], on="plot")
    log.to_csv("log.csv", index=False, date_format="%d/%m/%Y")
    line = "functional log.csv --response crop --id plot --time day --format json"
    assert "--dates day-first" in run(line).err
    result = run(f"{line} --dates day-first", *QUICK).json()
    assert any("1 of 320 values" in note for note in result["notes"])
    best = max(result["intervals"], key=lambda row: row["height"])
    assert (best["start"][:10], best["end"][:10]) == ("2024-03-03", "2024-03-05")
    log.assign(crop=np.arange(len(log)) / 2).to_csv("log.csv", index=False)
    assert "'crop' changes within id" in run(line).err


def test_output_is_utf8_whatever_the_locale(tmp_path):
    path = tmp_path / "crop.csv"
    path.write_text("доза,crop\n1.5,2\n2.5,3.1\n0.5,1.2\n4.5,4.7\n3.5,4.4\n", encoding="utf-8")
    shown = subprocess.run(
        [sys.executable, "-m", "bayesift", "select", path, "--response", "crop"],
        env=os.environ | {"PYTHONIOENCODING": "cp1252"},
        capture_output=True,
        check=True,
    )
    assert "доза" in shown.stdout.decode("utf-8")


def test_days_from_one_are_a_predictor(run, survey):
    survey.assign(day=range(1, 49)).to_csv("days.csv", index=False)
    assert "day" in run("select days.csv --response y --format json").json()["inclusion"]


def test_a_prediction_skips_no_row(run, survey, tmp_path):
    bs.select("y ~ a", survey).save("fit.nc")
    (tmp_path / "new.csv").write_text("a\n1\nNA\n3\n")
    assert "missing values in line 3" in run("predict fit.nc new.csv").err


@pytest.mark.parametrize(
    ("options", "formula"),
    [
        ("--response y --group Plot --drop day,site", "y ~ a + b + c + (1 | plot)"),
        ("--formula y~a+b+(1|plot)", "y ~ a + b + (1 | plot)"),
        (
            "--formula y~a --time day --series site --offset 2*b",
            "y ~ a + ar(day, site) + offset(2*b)",
        ),
    ],
)
def test_groups_times_and_offsets_from_fit_to_prediction(run, survey, options, formula):
    survey["plot"] = np.repeat(["1.1", "1.10", "1.2", "01.2"], 12)
    survey["day"] = np.repeat(pd.date_range("2020-01-01", periods=16, freq="MS"), 3)
    survey.to_csv("field.csv", index=False, date_format="%d/%m/%Y")
    result = run(f"select field.csv --format json --dates day-first --save fit.nc {options}")
    fit = bs.select(formula, survey)
    assert_inclusion(result, fit)
    assert next(iter(result.json())) == "credible_sets"
    fit = bs.load("fit.nc")
    line = "predict fit.nc field.csv --format csv --dates day-first"
    assert_allclose(run(line).csv()["mean"], fit.predict(survey)["mean"])
    other, arguments = ("--new-groups", {"groups": False})
    if "--time" in options:
        other, arguments = ("--offset 0", {"offset": 0})
    assert_allclose(run(f"{line} {other}").csv()["mean"], fit.predict(survey, **arguments)["mean"])


def test_a_response_of_two_labels_or_of_trials(run, survey):
    survey.assign(y=np.where(survey["y"] > 0, "Yes", "No")).to_csv("ill.csv", index=False)
    result = run("select ill.csv --response y --format json --save fit.nc").json()
    assert (result["family"], result["event"]) == ("bernoulli", "Yes")
    link = run("predict fit.nc ill.csv --scale link --format csv").csv()
    assert_allclose(link, bs.load("fit.nc").predict(survey, scale="link"))
    survey.assign(y=(survey["y"] > 0) * 1 + (survey["y"] > 1)).to_csv("some.csv", index=False)
    result = run("select some.csv --response y --trials site --format json").json()
    assert (result["family"], list(result["inclusion"])) == ("binomial", ["a", "b", "c"])


def test_months_with_an_incomplete_row_and_a_forecast(run, season):
    plots, rain, _ = season
    rain.columns = ["Oct", "Nov", "Dec", "Jan", "Feb", "Mar", "Apr", "May"]
    rain.iloc[5, 0] = np.nan
    plots.assign(year=range(40)).join(rain).to_csv("wide.csv")
    line = "functional wide.csv --response crop --time year --offset soil/9 --format json"
    assert "--dropna" in run(line).err
    result = run(f"{line} --dropna --region Dec,Jan --save fit.nc", *QUICK).json()
    assert (next(iter(result)), result["n_dropped"]) == ("windows", 1)
    assert (result["windows"][0]["start"], result["windows"][0]["end"]) == ("Dec", "Feb")
    assert {row["name"] for row in result["summary"]} & {"phi", "year", "soil"} == {"phi"}
    plots.join(rain[["Oct", "Nov", "Dec"]])[:3].to_csv("so-far.csv")
    assert "--partial" in run("predict fit.nc so-far.csv").err
    expected = bs.load("fit.nc").forecast(rain.iloc[:3, :3], offset=plots["soil"][:3] / 9)
    assert_allclose(run("predict fit.nc so-far.csv --partial --format csv").csv(), expected)


def test_a_saved_fit_repeats_its_preprocessing(run, season):
    plots, rain, _ = season
    plots.join(rain).to_csv("wide.csv")
    line = "functional wide.csv --response crop --preprocess snv,derivative --save fit.nc"
    assert run(line, *QUICK).code == 0
    fit = bs.functional(rain, plots["crop"], preprocess=["snv", "derivative"], **SAMPLING)
    assert_allclose(run("predict fit.nc wide.csv --format csv").csv(), fit.predict(rain))


def test_a_climate_window_from_two_files(run):
    rng = np.random.default_rng(0)
    days = pd.date_range("1990-01-01", "2020-05-12", name="Date")
    heat = pd.Series(rng.normal(size=len(days)).round(2), days, name="heat")
    heat.to_csv("weather.csv")
    years = np.repeat(range(1990, 2020), 2)
    mass = [heat[f"{year}-05-08" : f"{year}-05-14"].sum() for year in years] + rng.normal(
        0, 0.3, 60
    )
    nests = pd.DataFrame({"laid": [f"{year}-05-25" for year in years], "mass": mass})
    nests.to_csv("nests.csv", index=False)
    line = "functional nests.csv --response mass --weather weather.csv --date date,laid --days 20"
    result = run(f"{line} --format json --save fit.nc --until", "20 May", *QUICK).json()
    assert [(w["start"], w["end"]) for w in result["windows"]] == [("8 May", "14 May")]
    assert len(result["group_effects"]) == 30
    assert any("--independent" in note for note in result["notes"])
    line = "predict fit.nc nests.csv --weather weather.csv --format csv"
    assert_allclose(run(line).csv()["mean"], bs.load("fit.nc").fitted)
    nests[:1].assign(laid="2020-05-25").to_csv("nests.csv", index=False)
    assert "--partial" in run(line).err
    assert len(run(f"{line} --partial").csv()) == 1


def test_survival_times_from_a_file_to_curves(run):
    liver = bs.datasets.liver()[["time", "died", "age", "bili", "sex"]]
    liver.assign(died=liver["died"].map({0: "Alive", 1: "Dead"})).to_csv("liver.csv", index=False)
    fit = bs.select("Surv(time, died) ~ age + bili + strata(sex)", liver)
    by_options = run("select liver.csv --response TIME --event Died --strata sex --format json")
    formula = "Surv(time, died == 'Dead') ~ . + strata(sex)"
    by_formula = run("select liver.csv --format json --save fit.nc --formula", formula)
    assert by_options.json()["inclusion"] == by_formula.json()["inclusion"]
    assert by_options.json()["inclusion"] == pytest.approx(fit.inclusion.to_dict())
    liver[:3].drop(columns=["time", "died"]).to_csv("new.csv", index=False)
    curves = run("predict fit.nc new.csv --times 500,2000 --format csv").csv()
    assert list(curves["time"]) == [500, 2000] * 3
    assert_allclose(curves["mean"], fit.predict_survival(liver[:3], [500, 2000])["mean"], atol=0.01)


def test_ordered_classes_of_curves_from_a_file_to_their_probabilities(run):
    rng = np.random.default_rng(0)
    curves = pd.DataFrame(rng.normal(size=(60, 5)).round(2))
    grade = np.array(["Low", "Mid", "High"])[np.digitize(rng.logistic(2 * curves[2]), [-1, 1])]
    curves.assign(grade=grade).to_csv("curves.csv", index=False)
    refused = run("functional curves.csv --response grade")
    assert (refused.code, "--order low,middle,high" in refused.err) == (2, True)
    line = "functional curves.csv --response grade --order low,mid,high --save fit.nc --format json"
    assert run(line, *QUICK).json()["classes"] == ["low", "mid", "high"]
    chances = run("predict fit.nc curves.csv --format csv").csv()[["P(low)", "P(mid)", "P(high)"]]
    assert_allclose(chances, bs.load("fit.nc").predict_proba(curves))
    assert run("select curves.csv --response grade --order low,high").code == 2


def test_space_is_fitted_advised_and_predicted(run):
    data = plots(0, 120, 120)[0].rename(columns={"east": "Lon", "north": "Lat"})
    data[["Lon", "Lat"]] /= 100
    data.to_csv("plots.csv", index=False)
    assert "--space Lon,Lat" in " ".join(run("select plots.csv --response y").out.split())
    fit = bs.select("y ~ . + space(Lon, Lat)", data)
    done = run("select plots.csv --response y --space lon,lat --format json --save fit.nc")
    assert_inclusion(done, fit)
    predicted = run("predict fit.nc plots.csv --format csv").csv()
    assert_allclose(predicted["mean"], fit.predict_mean(data), atol=1e-6)


@pytest.mark.parametrize("layout", ["pandas", "write.table", "header", "numbers", "workbook"])
def test_a_covariance_is_read_as_it_is_commonly_saved(run, layout):
    data, K = species(0)
    fit, option = bs.select("y ~ .", data, covariance=K), "K.csv"
    if layout == "numbers":
        numbers = {name: f"{i:03}" for i, name in enumerate(K.index)}
        data, K = data.replace(numbers), K.rename(index=numbers, columns=numbers)
        option = "Species=K.csv"
    if layout == "workbook":
        K.to_excel(option := "K.xlsx")
    layouts = {"write.table": {"index_label": False, "sep": "\t"}, "header": {"index": False}}
    K.to_csv("K.csv", **layouts.get(layout, {}))
    data.to_csv("species.csv", index=False)
    done = run("select species.csv --response y --format json --save fit.nc --covariance", option)
    assert_inclusion(done, fit)
    predicted = run("predict fit.nc species.csv --format csv").csv()
    assert_allclose(predicted["mean"], fit.predict_mean(species(0)[0]), atol=0.01)


def test_a_covariance_without_the_datas_labels_is_refused(run):
    data, K = species(0)
    data.to_csv("species.csv", index=False)
    K.reset_index(drop=True).set_axis(range(len(K)), axis=1).to_csv("numbered.csv")
    K.to_csv("bare.csv", index=False, header=False)
    line = "select species.csv --response y --covariance"
    assert "species=numbered.csv" in run(line, "numbered.csv").err
    assert "labels in the first line" in run(line, "bare.csv").err


@pytest.mark.parametrize("option", ["--space east,north", "--covariance K.csv"])
def test_curves_take_space_and_covariance(run, option):
    data, K = species(0)
    curves = pd.DataFrame(np.random.default_rng(0).normal(size=(len(data), 6)))
    data = data[["y", "species"]].join(plots(0)[0][["east", "north"]])
    data.join(curves).to_csv("curves.csv", index=False)
    K.to_csv("K.csv")
    done = run(f"functional curves.csv --response y --save fit.nc {option}", *QUICK)
    assert "rho =" in " ".join(done.out.split()), done.err
    predicted = run("predict fit.nc curves.csv --format csv").csv()
    wanted = bs.load("fit.nc").predict_mean(curves, data.drop(columns="y"))
    assert_allclose(predicted["mean"], wanted, atol=1e-6)


def test_many_responses_are_columns_or_a_file(run, survey):
    survey = survey.assign(id=[f"{i:03}" for i in range(48)], y2=survey["b"] + survey["y"], y3=1)
    survey.to_csv("wide.csv", index=False)
    survey[["id", "a", "b", "c"]].to_csv("X.csv", index=False)
    survey[["y", "id", "y2"]][::-1].to_csv("Y.csv", index=False)
    wanted = bs.select_each(survey[["a", "b", "c"]], survey[["y", "y2"]])
    marked = run("select wide.csv --responses Y* --drop site --format json")
    assert "1 response could not be fitted: y3" in marked.err
    matched = run("select X.csv --responses Y.csv --id id --format json")
    for found in marked.json(), matched.json():
        assert_allclose(pd.DataFrame(found["inclusion"])[["y", "y2"]], wanted.inclusion)
    table = run("select wide.csv --responses y,y2 --drop site,y3 --format csv").csv()
    assert_allclose(table[["a", "b", "c"]].T, wanted.inclusion)
    assert "2 responses" in run("select X.csv --responses Y.csv --id id").out
    assert "with --id" in run("select X.csv --responses Y.csv").err
