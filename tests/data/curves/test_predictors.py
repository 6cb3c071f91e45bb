"""What ``bs.functional`` refuses, before it samples."""

import numpy as np
import pandas as pd
import pytest
from functional_cases import T, stepped

import bayesift as bs
from bayesift.priors import NIG, Adaptive, Region

X, Y, _ = stepped(20)
Z = pd.DataFrame(np.random.default_rng(1).normal(size=(20, 2)), columns=["u", "v"])
HALVES = np.arange(20) % 2
LONG = pd.DataFrame(X, columns=T).rename_axis(index="id", columns="t").stack().rename("value")


def changed(array, at, value):
    array = array.copy()
    array[at] = value
    return array


CASES = {
    "missing values in X": {"X": changed(X, (2, 3), np.nan)},
    "repeated": {"grid": changed(T, 4, T[3])},
    "not sorted": {"grid": changed(T, 4, 500)},
    "grid has 29 points": {"grid": T[1:]},
    "lengths differ": {"y": Y[1:]},
    "y has missing": {"y": changed(Y, 0, np.nan)},
    "y is constant": {"y": np.ones(20)},
    "one value per row": {"y": "fat"},
    "Too few rows: there are 3": {"X": X[:3], "y": Y[:3]},
    "are the same": {"X": np.tile(X[0], (20, 1))},
    "index of": {"X": pd.DataFrame(X), "y": pd.Series(Y).iloc[::-1]},
    "ids do not match": {"X": LONG.reset_index(), "y": pd.Series(Y, range(1, 21))},
    "past the limit of 12,000": {"X": np.tile(X, 150), "grid": None, "by": HALVES},
    "at least one entry": {"X": {}},
    "grid names no curve": {"X": {"a": X}, "grid": {"b": T}},
    "'by' has missing": {"by": changed(HALVES * 1.0, 0, np.nan)},
    "its own intercept": {"by": HALVES, "covariates": {"same": HALVES}},
    "vary only with": {"X": X[HALVES], "by": HALVES},
    "'w' is a combination of the intercept": {"covariates": Z.assign(w=Z["u"] - Z["v"])},
    "'w' is a combination of the levels": {"covariates": Z.assign(w=2 * Z["u"]), "select": "w"},
    "is the response": {"covariates": Z.assign(y=Y)},
    "columns that are always in": {"covariates": X[:, :18]},
    "not a term": {"covariates": Z, "select": ["w"]},
    "there are none": {"select": True},
    "outside the domain": {"regions": [(150, 170)]},
    "holds no point": {"regions": [(110.5, 111.5)]},
    "are dates": {"regions": Region("2024-01-01", "2024-02-01")},
    "no room": {"regions": [Region(100, 158, 1, matters=False)]},
    "contradict": {"regions": [Region(110, 120, 1, 1), Region(110, 120, 1, -1)]},
    "regions must be": {"regions": "110-120"},
    "a region's curve": {"X": {"a": X, "b": X**2}, "regions": [(110, 120)]},
    "n_intervals must be": {"n_intervals": 2.5},
    "from 1 to 100": {"n_intervals": 0, "prior": NIG()},
    "Make them agree": {"n_intervals": 3, "prior": NIG([0, 0])},
    "less than the grid's step": {"max_half_width": 0.5},
    "above 0": {"max_half_width": -1},
    "prior must be": {"prior": "hyper-g"},
    "sampler must be": {"sampler": "nuts"},
    "for the published prior": {"sampler": "gibbs", "prior": Adaptive()},
    "take one curve": {"prior": NIG(), "covariates": Z},
    "draws must be": {"draws": 0},
}


@pytest.mark.parametrize("message", CASES)
def test_bad_input_is_named(message):
    with pytest.raises(bs.DataError, match=message):
        bs.functional(**{"X": X, "y": Y, "grid": T} | CASES[message])


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: NIG(a=0), "a must be"),
        (lambda: NIG(height_mean="x"), "height_mean"),
        (lambda: NIG(height_variance=[[1, 2], [2, 1]]), "positive definite"),
        (lambda: NIG([0, 0], [1, 1, 1]), "differ in size"),
        (lambda: Adaptive(no_effect=1), "between 0 and 1"),
        (lambda: Adaptive(proper=True), "Proper"),
        (lambda: Region(0, 1, 2), "from 0 to 1"),
        (lambda: Region(0, 1, sign="up"), "sign must be"),
        (lambda: Region(0, 1, sign=1, matters=False), "has no sign"),
    ],
)
def test_bad_priors_are_named(make, message):
    with pytest.raises(bs.DataError, match=message):
        make()
