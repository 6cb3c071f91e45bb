"""The checks speak of data that break the model, and keep quiet on data that follow it."""

import numpy as np
import pandas as pd
import pytest

import bayesift as bs


def table(seed, n=120):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame(rng.normal(size=(n, 2)), columns=["a", "b"])
    site = rng.integers(12, size=n)
    return data.assign(site=[f"s{i}" for i in site], y=data.a + rng.normal(size=n)), site, rng


@pytest.mark.long
def test_independent_sets_raise_no_warning():
    assert sum(bool(bs.select("y ~ a + b", table(seed)[0]).warnings) for seed in range(200)) <= 4


def test_clustering_is_named_first_with_the_formula_that_cures_it():
    data, site, rng = table(0)
    data["y"] += rng.normal(size=12)[site]
    assert '"y ~ a + b + (1 | site)"' in " ".join(
        repr(bs.select("y ~ a + b", data)).split("\n\n")[0].split()
    )
    assert not bs.select("y ~ a + b + (1 | site)", data).warnings


@pytest.mark.parametrize("formula", ["y ~ . - site", "y ~ (a + b + site) - site", "y ~ a + a:site"])
@pytest.mark.parametrize("order", ["b", "site"])
def test_no_grouping_is_advised_by_a_column_that_the_formula_has_dealt_with(formula, order):
    data, site, rng = table(0)
    data["y"] += 2 * rng.normal(size=12)[site]
    data = data.sort_values(order)
    assert "(1 | site)" in bs.select("y ~ a", data).warnings[0]
    assert "(1 | site)" not in str(bs.select(formula, data, heredity="none").warnings)


@pytest.mark.parametrize(("term", "advised"), [("site", True), ("factor(site)", False)])
def test_a_numbered_site_is_a_possible_grouping_until_it_is_a_factor(term, advised):
    data, site, rng = table(0)
    data = data.assign(site=site, y=data.y + 2 * rng.normal(size=12)[site])
    fit = bs.select(f"y ~ a + b + {term}", data, models=[["a"]])
    assert ("(1 | site)" in str(fit.warnings)) == advised


@pytest.mark.parametrize(("levels", "advised"), [(2, False), (4, False), (5, True)])
def test_a_grouping_needs_five_levels(levels, advised):
    data, site, _ = table(0)
    data = data.assign(site=(site % levels).astype(str), y=data.y + 2 * (site % levels))
    assert ("(1 | site)" in str(bs.select("y ~ a + b", data).warnings)) == advised


def test_dropped_rows_and_weights_open_the_printed_fit():
    data = table(0)[0].assign(w=np.linspace(0.5, 2, 120))
    data.loc[1:40, "a"] = np.nan
    printed = str(bs.select("y ~ a + b", data, weights="w", dropna=True))
    _, dropped, weighted, *_ = printed.splitlines()
    assert dropped == "40 incomplete rows were dropped. That is 33.3% of the 120 given."
    assert weighted.startswith("Rows are weighted by w, from 0.5 to 2.")
    assert printed.count("dropped") == printed.count("weighted") == 1


def test_serial_correlation_is_named_first():
    data, _, rng = table(0)
    data = data.assign(y=rng.normal(size=120).cumsum(), time=range(120))
    assert "y ~ a + b + ar(time)" in bs.select("y ~ a + b", data).warnings[0]
    assert not bs.select("y ~ a + b + ar(time)", data).warnings


def test_rows_sorted_by_the_response_are_not_taken_for_a_series():
    assert not bs.select("y ~ a + b", table(0)[0].sort_values("y")).warnings


def test_a_bend_in_rows_sorted_in_runs_is_not_taken_for_a_series():
    data, _, rng = table(0)
    data["y"] = np.exp(data.a / 2) + rng.normal(scale=0.05, size=120)
    data = data.assign(run=data.index // 30).sort_values(["run", "y"])
    assert "serial" not in str(bs.select("y ~ a + b", data).warnings)
    data["y"] += 0.3 * data.run
    assert "serial" in str(bs.select("y ~ a + b", data).warnings)


@pytest.mark.parametrize("rows", [[17], [3, 17, 40]])
def test_gross_outliers_are_named_first(rows):
    data = table(0)[0]
    data.loc[rows, "y"] += 30
    fit = bs.select("y ~ a + b", data)
    assert all(str(row) in fit.warnings[0].split("gross")[0] for row in rows)
    assert fit.outliers().query("probability > 0.5").index.tolist() == rows


def test_overdispersion_is_named_first():
    data, _, rng = table(0)
    data["y"] = rng.negative_binomial(2, 0.3, 120)
    assert "overdispersed" in bs.select("y ~ a + b", data, family="poisson").warnings[0]
    assert not bs.select("y ~ a + b", data, family="negative-binomial").warnings
    data["y"] = rng.binomial(20, rng.beta(2, 2, 120))
    assert "overdispersed" in bs.select("y ~ a + b", data, trials=20).warnings[0]


def test_serial_correlation_within_groups_is_named():
    formula = "y ~ a + b + (1 | site)"
    assert sum(bool(bs.select(formula, table(seed)[0]).warnings) for seed in range(25)) <= 1
    data = table(0)[0]
    data["y"] = data.a + (data.y - data.a).groupby(data.site).cumsum()
    assert f"{formula} + ar(time, site)" in bs.select(formula, data).warnings[0]
