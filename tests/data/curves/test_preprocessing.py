import json

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.signal import savgol_filter

from bayesift.data.curves.grid import Curves
from bayesift.data.curves.inputs import make_predictors
from bayesift.data.errors import DataError

RNG = np.random.default_rng(0)
T = 800 + 2.0 * np.arange(60)
X = np.sin(T / 9) * RNG.uniform(1, 2, (12, 1)) + RNG.normal(size=(12, 60)) / 9
Y = RNG.normal(size=12)


def corrected(preprocess, values=X, grid=T):
    return make_predictors(values, Y, grid, preprocess=preprocess)[0]


@pytest.mark.parametrize(("step", "decimals"), [(2.02, 0), (1.5, 0), (4.3, 0), (0.248, 1)])
@pytest.mark.parametrize("order", [1, 2])
def test_rounded_headers_give_the_derivative_of_the_even_grid(step, decimals, order):
    grid = np.round(800 + step * np.arange(60), decimals)
    found = corrected(["derivative", "second-derivative"][order - 1], grid=grid).curves["X"]
    expected = savgol_filter(X, 11, 2, deriv=order, delta=np.ptp(grid) / 59)
    assert_allclose(found.values, expected, atol=1e-12)


def msc(values, reference):
    slope, offset = np.polyfit(reference, values.T, 1)
    return (values - offset[:, None]) / slope[:, None]


SNV = (X - X.mean(axis=1, keepdims=True)) / X.std(axis=1, ddof=1, keepdims=True)


@pytest.mark.parametrize(
    ("preprocess", "expected"),
    [
        ("snv", SNV),
        ("msc", msc(X, X.mean(axis=0))),
        ("derivative", savgol_filter(X, 11, 2, deriv=1, delta=2)),
        (["snv", "second-derivative:15"], savgol_filter(SNV, 15, 2, deriv=2, delta=2)),
    ],
)
def test_corrections_are_the_textbook_s_and_are_repeated(preprocess, expected):
    fitted = corrected(preprocess)
    curves = fitted.curves["X"]
    assert_allclose(curves.values, expected, atol=1e-12)
    saved = Curves.from_dict(json.loads(json.dumps(curves.to_dict())), curves.raw)
    assert_array_equal(saved.values, curves.values)
    assert_allclose(saved.align(X[3]).values, expected[3:4], atol=1e-12)
    assert_allclose(fitted.like(saved.align(X[:2])).curves["X"].values, expected[:2], atol=1e-12)


def test_a_fold_learns_from_its_training_rows_alone():
    train, test = corrected("msc").split(np.arange(8), np.arange(8, 12))
    assert_allclose(train.curves["X"].values, msc(X[:8], X[:8].mean(axis=0)), atol=1e-12)
    assert_allclose(test.curves["X"].values, msc(X[8:], X[:8].mean(axis=0)), atol=1e-12)


def test_derivatives_are_per_unit_of_an_uneven_grid():
    grid = 1e7 / np.linspace(9000, 5000, 200)
    values = np.outer(Y, np.sin(grid / 200))
    for name, truth in [
        ("derivative", np.cos(grid / 200) / 200),
        ("second-derivative", -np.sin(grid / 200) / 4e4),
    ]:
        found = corrected(name, values, grid).curves["X"].values
        assert_allclose(found[0, 5:-5] / Y[0], truth[5:-5], atol=0.01 * truth.max())


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: corrected("smooth"), "takes 'snv'"),
        (lambda: corrected("derivative:4"), "odd number"),
        (lambda: corrected("derivative", grid=T + 50 * (T > 850)), "jumps at t = 850"),
        (lambda: corrected("derivative", grid=np.delete(np.arange(61), 30)), "jumps at t = 29"),
        (lambda: corrected("snv").like(np.ones(60)), "flat curve"),
        (lambda: corrected("msc").like(-X), "rise and fall"),
        (lambda: corrected("snv").like(X[:, :9], partial=True), "whole curves"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(DataError, match=message):
        call()
