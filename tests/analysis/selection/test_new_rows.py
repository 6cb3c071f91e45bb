"""Predictions under weights and offsets, folds that lack a level, and ArviZ data."""

import gc
import pickle
import weakref

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from plain_selection import simulate

import bayesift as bs


def table(n=60):
    X, y = simulate(0, n, 3)
    return pd.DataFrame(X, columns=list("abc")).assign(y=y)


def test_intervals_do_not_depend_on_the_units_of_the_weights():
    data, weights = table(), np.linspace(1, 2, 60)
    fit, other = (bs.select("y ~ .", data, weights=w) for w in (weights, 1000 * weights))
    assert_allclose(fit.predict(data[:2]), other.predict(data[:2]))
    assert_allclose(fit.predict(data[:2]), fit.predict(data[:2], weights=1.5))


def test_an_offset_is_taken_from_the_response_and_added_to_predictions():
    data = table().assign(known=np.linspace(-5, 20, 60))
    plain = bs.select("y ~ a + b + c", data)
    fit = bs.select("y ~ a + b + c + offset(known)", data.assign(y=data["y"] + data["known"]))
    assert_allclose(fit.inclusion, plain.inclusion)
    assert_allclose(fit.predict(data[:3]), plain.predict(data[:3]).add(data["known"][:3], axis=0))
    assert_allclose(fit.residuals, plain.residuals)
    with pytest.raises(bs.DataError, match="offset"):
        fit.predict(data[["a", "b", "c"]])


def test_predictive_draws_fill_the_exact_intervals():
    data = table()
    fit = bs.select("y ~ .", data, random_seed=0)
    draws, ends = fit.predict_draws(data[:3], random_seed=0), fit.predict(data[:3], 0.8)
    inside = draws.gt(ends["lower"], axis=0) & draws.lt(ends["upper"], axis=0)
    assert_allclose(inside.mean(axis=1), 0.8, atol=4 * 0.4 / np.sqrt(4000))


@pytest.mark.parametrize("rare", ["a reference level", "the last level"])
@pytest.mark.parametrize("always", [["block"], None])
def test_a_fold_may_lack_a_level_of_a_factor(rare, always):
    data = table().assign(block=[rare, *["north", "south"] * 29, "north"])
    data["y"] += 10 * (data["block"] == "north")
    prior = bs.priors.HyperGN(mean=[0.1, 0, 0, 0, 0])
    found = bs.select("y ~ .", data, always=always, prior=prior).cross_validate(5, 1)
    # The fold without the rare level still knows north from south.
    assert (found.predictions["average"] - data["y"])[1:].abs().max() < 4


def test_data_that_are_expanded_on_demand_pickle():
    fit = bs.select("y ~ .", table(2100))
    copy, some = pickle.loads(pickle.dumps(fit.idata)), {"obs": [0, 2099], "draw": [5]}
    assert_allclose(copy.log_likelihood["y"].isel(some), fit.idata.log_likelihood["y"].isel(some))


def test_reading_idata_frees_the_arrays_of_earlier_fits():
    rng = np.random.default_rng(0)
    X, y = rng.standard_normal((20, 300)), rng.standard_normal(20)
    gc.disable()
    try:
        first = weakref.ref(bs.select(X, y, max_size=1).idata.posterior["beta"].variable.data)
        assert "beta" in bs.select(X, y, max_size=1).idata.posterior
        assert first() is None
    finally:
        gc.enable()
