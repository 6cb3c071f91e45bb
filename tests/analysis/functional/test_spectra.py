"""Replicate scans, a second instrument, and the choice of a correction."""

import warnings

import numpy as np
import pandas as pd
import pytest

import bayesift as bs
from bayesift.analysis.functional.outside import LIMIT, Envelope
from bayesift.data.curves.inputs import make_predictors
from bayesift.data.curves.replicates import average_replicates
from bayesift.models.functional.corrections import LeftOutRidge

pytestmark = pytest.mark.filterwarnings("ignore:The chains have not converged")

SHORT = {"draws": 100, "tune": 50, "chains": 2, "cores": 1, "random_seed": 0}
POINTS = 60


def mixtures(n, seed=0, analyte=None, shift=0.0, noise=0.002):
    """Spectra of five substances on a broad background, and the amount of the first."""
    rng, t = np.random.default_rng(seed), np.arange(POINTS) + shift
    bands = np.exp(-0.5 * ((t - np.array([[12], [20], [31], [40], [50]])) / 4) ** 2)
    amounts = rng.uniform(0.5, 1.5, (n, 5))
    if analyte is not None:
        amounts[:, 0] = analyte
    X = amounts @ bands + 4 * np.exp(-(((t - 35) / 20) ** 2))
    return X + rng.normal(scale=noise, size=X.shape), amounts[:, 0]


def scanned(X, times, sd=0.005, seed=1):
    scans = np.repeat(X, times, axis=0)
    return scans + np.random.default_rng(seed).normal(scale=sd, size=scans.shape)


def n_samples(X, y, **arguments):
    return len(average_replicates(*make_predictors(X, y, **arguments))[1])


@pytest.mark.parametrize("response", [lambda y: y, lambda y: y.round(1), lambda y: y > 1])
@pytest.mark.parametrize("offset", [0.0, 0.5])
def test_scans_are_recognised_in_any_order(response, offset):
    (X, y), rng = mixtures(40), np.random.default_rng(2)
    times = rng.integers(2, 5, 40)
    scans = scanned(X, times) + rng.normal(scale=offset, size=(times.sum(), 1))
    order = rng.permutation(len(scans))
    assert n_samples(scans[order], response(y).repeat(times)[order]) == 40


@pytest.mark.parametrize("seed", range(5))
def test_separate_samples_with_equal_responses_are_kept(seed):
    (X, y), rng = mixtures(90, seed), np.random.default_rng(seed)
    for tied in (y.round(1), y.round(2), y > 1, rng.poisson(3 * y)):
        assert n_samples(X, tied) == 90
    assert n_samples(*mixtures(90, seed, analyte=np.arange(15).repeat(6))) == 90
    walk = np.lib.stride_tricks.sliding_window_view(rng.normal(size=149).cumsum(), POINTS)
    assert n_samples(walk, (walk.mean(axis=1) + rng.normal(scale=0.3, size=90)).round()) == 90


def test_rows_that_differ_in_a_covariate_or_are_declared_independent_are_kept():
    X, y = mixtures(20)
    X, y = scanned(X, 2), y.repeat(2)
    assert n_samples(X, y, covariates=pd.DataFrame({"heat": [0.0, 1.0] * 20})) == 40
    assert bs.functional(X, y, groups=False, **SHORT).n_obs == 40
    with pytest.raises(bs.DataError, match="replicate scans of 20 samples"):
        bs.models.histogram(X, y)


def test_intervals_hold_for_single_scans_after_averaging(tmp_path):
    X, y = mixtures(460, noise=0.0)
    y = y + np.random.default_rng(3).normal(scale=0.003, size=460)
    scans, new = scanned(X[:60], 6, 0.03), scanned(X[60:], 1, 0.03, seed=2)
    fit = bs.functional(scans, y[:60].repeat(6), **SHORT)
    np.testing.assert_allclose(fit.curves["X"].values, scans.reshape(60, 6, -1).mean(axis=1))
    assert "replicate scans of 60 samples" in " ".join(str(fit).split())
    with warnings.catch_warnings(action="error"):
        found = fit.predict(new)
    # Without the allowance for a scan's noise, about 0.6 are covered.
    assert 0.88 < ((found["lower"] < y[60:]) & (y[60:] < found["upper"])).mean() < 0.995
    fit.save(tmp_path / "fit.nc")
    pd.testing.assert_frame_equal(bs.load(tmp_path / "fit.nc").predict(new), found)
    assert len(fit.cross_validate(2, random_seed=0).predictions) == 60


@pytest.mark.parametrize("shift", [-0.5, 0.5])
def test_a_small_shift_is_outside(shift):
    shifted = mixtures(100, 1, shift=shift, noise=0.02)[0]
    envelope = Envelope(mixtures(50, noise=0.02)[0])
    # Mahalanobis's distance alone flags under three quarters.
    assert np.mean(envelope.distance(shifted) > LIMIT) > 0.95
    assert np.mean(envelope.distance(mixtures(300, 2, noise=0.02)[0]) > LIMIT) < 0.02


def scattered(n):
    (X, y), rng = mixtures(n), np.random.default_rng(4)
    return X * rng.lognormal(sigma=0.3, size=(n, 1)), y + rng.normal(scale=0.01, size=n)


def test_auto_undoes_scatter_and_saves_its_comparison(tmp_path):
    X, y = scattered(80)
    fit = bs.functional(X[:60], y[:60], preprocess="auto", **SHORT)
    table = fit.preprocessing().set_index("preprocess")
    best = table["rmse"].idxmin()
    assert table.index[table["chosen"]].tolist() == [best]
    assert table.loc[best, "rmse"] < 0.7 * table.loc["none", "rmse"]
    by_hand = bs.functional(X[:60], y[:60], preprocess=best.split(", "), **SHORT)
    fit.save(tmp_path / "fit.nc")
    loaded = bs.load(tmp_path / "fit.nc")
    pd.testing.assert_frame_equal(loaded.predict(X[60:]), by_hand.predict(X[60:]))
    pd.testing.assert_frame_equal(loaded.preprocessing(), fit.preprocessing())
    assert "second-derivative, snv" in str(loaded)
    with pytest.raises(bs.DataError, match="auto"):
        by_hand.preprocessing()


def test_each_fold_chooses_from_its_own_rows():
    X, y = scattered(60)
    X[30:], y[30:] = mixtures(30, 5)
    fit = bs.functional(X, y, preprocess="auto", **SHORT)
    found, choices = fit.cross_validate(np.arange(60) // 30).predictions["average"], set()
    for train, test in ((slice(30), slice(30, 60)), (slice(30, 60), slice(30))):
        part = bs.functional(X[train], y[train], preprocess="auto", **SHORT)
        np.testing.assert_allclose(found.iloc[test], part.predict_mean(X[test]))
        choices.add(part.curves["X"].corrections)
    assert len(choices) == 2


def test_auto_skips_what_the_grid_rules_out_and_leaves_other_curves_alone():
    X, y = scattered(40)
    grids = {"nir": np.r_[0:30, 100:130], "mir": np.arange(POINTS)}
    curves, asked = {"nir": X, "mir": mixtures(40, 6)[0]}, {"nir": "auto", "mir": "derivative"}
    fit = bs.functional(curves, y, grids, preprocess=asked, **SHORT)
    assert fit.preprocessing()["preprocess"].tolist() == ["none", "snv", "msc"]
    assert [step.name for step in fit.curves["mir"].corrections] == ["derivative"]


def test_left_out_errors_are_those_of_refitting(monkeypatch):
    monkeypatch.setattr("bayesift.models.functional.corrections._PENALTIES", [0.1])
    rng = np.random.default_rng(0)
    X, z, y, units = rng.normal(size=(20, 30)), *rng.normal(size=(2, 20)), rng.integers(9, size=20)
    base = np.c_[np.ones(20), z]
    size = np.linalg.norm(X - base @ np.linalg.lstsq(base, X, rcond=None)[0])
    columns, penalty = np.c_[base, X / size], np.diag([0, 0] + [0.1] * 30)
    expected = np.empty(20)
    for out in units == np.unique(units)[:, None]:
        kept = columns[~out]
        slopes = np.linalg.solve(kept.T @ kept + penalty, kept.T @ y[~out])
        expected[out] = y[out] - columns[out] @ slopes
    np.testing.assert_allclose(LeftOutRidge(z[:, None], units).errors([X], y), expected)
