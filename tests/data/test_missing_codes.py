"""Numbers such as -9999 that stand for a missing value."""

import pickle

import numpy as np
import pandas as pd
import pytest

import bayesift as bs
from bayesift.cli.app import main
from bayesift.data.curves.inputs import make_predictors
from bayesift.data.tables.inputs import make_table

RNG = np.random.default_rng(0)
TABLE = pd.DataFrame(RNG.uniform(1, 30, (40, 3)), columns=["y", "a", "b"])
CURVES = pd.DataFrame(RNG.normal(10, 5, (40, 6)))


def holding(table, column, value):
    table = table.copy()
    table.loc[3, column] = value
    return table


@pytest.mark.parametrize("code", [-9999, 9999.9, 99, -99.9, 998, float(np.float32(999.9)), 1e20])
@pytest.mark.parametrize(
    ("formula", "column"),
    [
        ("y ~ a + b", "a"),
        ("y ~ log(a) * b", "a"),
        ("y ~ a", "y"),
        ("log(y) ~ a", "y"),
        ("y ~ a + offset(log(b))", "b"),
    ],
)
def test_a_code_is_refused_wherever_the_formula_reads_it(formula, column, code):
    with pytest.raises(bs.DataError, match=f"'{column}' holds .* in row 3, far from"):
        make_table(formula, holding(TABLE, column, code))


def test_a_negative_code_is_refused_among_incomes_that_are_far_larger():
    with pytest.raises(bs.DataError, match="-999"):
        make_table("y ~ a", holding(TABLE.assign(a=1e4 * TABLE.a), "a", -999))


@pytest.mark.parametrize(
    "values",
    [
        [*np.exp(np.linspace(3, 12, 39)), 999],
        [*np.exp(np.linspace(0, 6.5, 39)), 999],
        [*np.linspace(94, 95, 39), 99],
        [*np.linspace(1010, 1015, 39), 999.9],
        [*np.linspace(-80, 80, 39), -99],
        [*np.linspace(0, 1, 39), 100_000],
        [0, 99] * 20,
    ],
)
def test_measurements_that_happen_to_be_nines_are_kept(values):
    np.testing.assert_array_equal(make_table("y ~ a", TABLE.assign(a=values)).X[:, 0], values)


def test_a_code_may_be_a_level_or_be_in_an_unused_column():
    table = TABLE.assign(a=[1, 2, 3, 99] * 10, b=holding(TABLE, "b", -9999).b)
    assert make_table("y ~ C(a)", table).X.shape == (40, 3)


@pytest.mark.parametrize("formula", ["y ~ a + b", "y ~ log(a) * b"])
def test_a_new_row_is_judged_against_the_fitted_ones(formula):
    fit, new = pickle.loads(pickle.dumps(bs.select(formula, TABLE))), {"a": 9999, "b": 2}
    with pytest.raises(bs.DataError, match="'a' holds 9999"):
        fit.predict_mean(new)
    with bs.real_values(9999):
        assert np.isfinite(fit.predict_mean(new)).all()
        knowing = bs.select(formula, holding(TABLE, "a", 9999))
    assert np.isfinite(knowing.predict_mean(new)).all()
    with pytest.raises(bs.DataError, match="real_values"):
        bs.select(formula, holding(TABLE, "a", 9999))


def test_curves_their_covariates_and_their_response_are_checked():
    coded, covariates = holding(CURVES, 2, -9999), TABLE[["a"]]
    fitted, _ = make_predictors(CURVES, TABLE.y, covariates=covariates)
    for call in [
        lambda: make_predictors(coded, TABLE.y),
        lambda: make_predictors(bs.recorded(coded), TABLE.y),
        lambda: make_predictors(CURVES, holding(TABLE, "y", -9999).y),
        lambda: make_predictors(CURVES, TABLE.y, covariates=holding(covariates, "a", -9999)),
        lambda: fitted.like(coded[3:4], covariates[3:4]),
        lambda: fitted.like(bs.recorded(coded), covariates),
    ]:
        with pytest.raises(bs.DataError, match="holds -9999 in row 3"):
            call()


def test_weather_declared_missing_is_interpolated():
    weather = pd.DataFrame({"date": pd.date_range("2024-04-01", periods=4)})
    weather["heat"] = [1, 2, 9999.9, 4]
    with pytest.raises(bs.DataError, match=r"'heat' of the weather holds 9999\.9"):
        bs.weather_before(weather, weather[3:], "heat", days=3)
    curves = bs.weather_before(weather.replace(9999.9, np.nan), weather[3:], "heat", days=3)
    np.testing.assert_array_equal(curves.values, [[2, 3, 4]])


@pytest.mark.parametrize(
    ("options", "status", "said"),
    [
        ([], 2, "pass --missing -9999. If it is real, pass --real -9999."),
        (["--missing", "-9999", "--dropna"], 0, '"n_obs": 39'),
        (["--real", "-9999"], 0, '"n_obs": 40'),
    ],
)
def test_the_command_line_has_both_ways_out(tmp_path, capsys, options, status, said):
    holding(TABLE, "a", -9999).to_csv(path := tmp_path / "table.csv", index=False)
    with pytest.raises(SystemExit) as end:
        main(["select", str(path), "--response", "y", "--format", "json", *options])
    assert end.value.code == status
    assert said in "".join(capsys.readouterr())
