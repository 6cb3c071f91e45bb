"""``bs.functional`` on one curve: its estimates, its invariances and its predictions."""

import pickle

import arviz as az
import numpy as np
import pandas as pd
import pymc as pm
import pytest
from functional_cases import QUICK, T, stepped
from functional_exact import Z_LIMIT, cells, exact_published, tiny, worst_z
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import bayesift as bs
from bayesift.custom_steps.base.compat import groups_of, make_idata
from bayesift.inference.convergence import ConvergenceWarning

X, Y, BETA = stepped()


@pytest.fixture(scope="module")
def fit():
    return bs.functional(X, Y, T, **QUICK)


def test_the_intervals_are_found_in_the_users_units(fit):
    found = fit.intervals()
    np.testing.assert_allclose(found[["start", "end"]], [[110, 118], [140, 150]])
    np.testing.assert_allclose(found["height"], [0.5, -0.3], atol=0.03)
    assert (found["probability"] > 0.99).all()
    table = fit.coefficient()
    np.testing.assert_array_equal(table["support"] >= 0.5, BETA != 0)
    np.testing.assert_allclose(table[["mean", "steps", "mode"]].T, [BETA] * 3, atol=0.04)
    assert ((table["lower"] <= BETA) & (table["upper"] >= BETA)).all()
    assert (fit.probability_no_effect, fit.converged) == (0, True)
    assert fit.interval_count()["posterior"].idxmax() == 2
    assert fit.interval_count().sum().tolist() == pytest.approx([1, 1])
    assert [len(fit.intervals(n=n)) for n in (0, 1, 2)] == [0, 1, 2]
    assert 4 <= len(fit.intervals(n=4)) <= 7
    assert list(fit.diagnostics().index) == ["beta", "sigma", "fitted"]


def test_noise_has_no_intervals():
    fit = bs.functional(X, np.random.default_rng(1).normal(size=len(X)), T, **QUICK)
    assert fit.intervals().empty
    assert not fit.coefficient()["steps"].any()
    assert fit.probability_no_effect > 0.5


@pytest.mark.parametrize("sampler", ["collapsed", "gibbs"])
def test_the_front_door_reaches_the_published_posterior(sampler):
    X, y, t = tiny(size=5)
    prior = bs.priors.NIG([0.0, 0.0], np.eye(2), 2.0, 1.0, 0.0, 3.0)
    options = QUICK | {"draws": 1000, "prior": prior, "sampler": sampler, "max_half_width": 2}
    draws = groups_of(bs.functional(X, y, t, **options).idata)["posterior"]
    means, _ = exact_published(X, y, t, prior, 2)
    assert worst_z(draws, {name: means[name] for name in ("beta", "intercept")}) < Z_LIMIT


def test_the_coefficient_and_the_intercept_reproduce_predict(fit):
    new = pd.DataFrame(stepped(seed=1)[0][:5] + 3, list("vwxyz"), T)
    found = fit.predict(new, ci_prob=0.8)
    area = (new * fit.coefficient()["mean"]) @ cells(T)
    np.testing.assert_allclose(found["mean"], fit.summary().loc["Intercept", "mean"] + area)
    assert list(found.index) == list("vwxyz")
    pd.testing.assert_frame_equal(fit.predict(new.iloc[[3]], ci_prob=0.8), found.iloc[[3]])

    draws = groups_of(fit.idata)["posterior"].stack(sample=("chain", "draw"))
    means = draws["intercept"].to_numpy() + (new * cells(T)).to_numpy() @ draws["beta"].to_numpy()
    for column, level in (("lower", 0.1), ("upper", 0.9)):
        below = stats.norm.cdf(found[[column]].to_numpy(), means, draws["sigma"]).mean(axis=1)
        np.testing.assert_allclose(below, level, atol=1e-5)
    narrow = fit.predict(new, ci_prob=0.8, target="mean")
    np.testing.assert_allclose(narrow["upper"], np.quantile(means, 0.9, axis=1))
    np.testing.assert_allclose(fit.fitted + fit.residuals, Y)


def test_the_draws_belong_to_the_model(fit):
    groups = groups_of(fit.idata)
    idata = make_idata(
        {name: groups[name].isel(draw=[0, 1]) for name in ("posterior", "log_likelihood")}
    )
    theirs = pm.compute_log_likelihood(
        idata,
        model=fit.model,
        extend_inferencedata=False,
        progressbar=False,
        compile_kwargs={"mode": "FAST_COMPILE"},
    )
    np.testing.assert_allclose(theirs["y"], groups_of(idata)["log_likelihood"]["y"])


@settings(max_examples=5)
@given(*[st.sampled_from([1e-8, 0.37, 1e8])] * 3, st.sampled_from([0.0, 1e5]), st.booleans())
def test_units_and_origins_change_only_the_units(fit, per_t, per_x, per_y, origin, backwards):
    order = slice(None, None, -1 if backwards else 1)
    data = per_x * (X + origin)[:, order], per_y * (Y - origin), per_t * (T + origin)[order]
    other = bs.functional(*data, **QUICK)
    # The same seed makes the same moves.
    np.testing.assert_allclose(
        other.beta_draws() * per_x * per_t / per_y, fit.beta_draws(), atol=1e-6
    )
    np.testing.assert_allclose(other.predict_mean(data[0]) / per_y + origin, fit.fitted, atol=1e-4)
    np.testing.assert_allclose(other.intervals()["end"] / per_t - origin, fit.intervals()["end"])


def test_an_uneven_grid_and_a_shared_start():
    t = np.cumsum(np.random.default_rng(0).uniform(0.2, 3, 30))
    curves = np.c_[np.zeros(len(X)), X[:, 1:]]
    beta = 2.0 * (np.arange(30) // 6 == 2)
    y = np.trapezoid(curves * beta, t) + np.random.default_rng(1).normal(0, 0.5, len(X))
    found = bs.functional(curves, y, t, **QUICK).intervals()
    np.testing.assert_allclose(found[["start", "end", "height"]], [[t[12], t[17], 2]], rtol=0.02)


@pytest.mark.filterwarnings("ignore:The chains have not converged")
def test_an_exact_fit_stays_finite():
    fit = bs.functional(X, 2 + np.trapezoid(X * BETA, T), T, **QUICK)
    np.testing.assert_allclose(fit.coefficient()["mean"], BETA, atol=1e-5)
    assert np.isfinite(fit.predict(X[:3])).all(axis=None)
    assert "floating-point" in fit.notes[0]


def test_max_half_width_bounds_draws_and_estimate():
    fit = bs.functional(X, Y, T, max_half_width=2, **QUICK)
    ends = groups_of(fit.idata)["posterior"]["ends"]
    assert np.diff(ends).max() == 2
    assert (fit.intervals()["end"] - fit.intervals()["start"]).max() == 4


def test_one_seed_gives_one_result_on_any_number_of_cores(fit):
    other = bs.functional(X, Y, T, **QUICK | {"cores": 2})
    np.testing.assert_array_equal(other.beta_draws(), fit.beta_draws())
    assert not np.array_equal(*fit.beta_draws())


def test_a_fit_is_apart_from_the_callers_data_and_can_be_pickled(fit):
    curves, y = X.copy(), Y.copy()
    other = bs.functional(curves, y, T, **QUICK)
    np.testing.assert_array_equal(curves, X)
    curves[:], y[:] = 0, 0
    assert other.model is not None
    pd.testing.assert_series_equal(pickle.loads(pickle.dumps(other)).residuals, fit.residuals)


def test_chains_that_are_too_short_say_so():
    with pytest.warns(ConvergenceWarning, match="not converged"):
        fit = bs.functional(X, Y, T, **QUICK | {"draws": 10})
    assert not fit.converged


@pytest.mark.filterwarnings("ignore:Estimated shape parameter")
def test_arviz_ranks_numbers_of_intervals():
    fits = {f"K={K}": bs.functional(X, Y, T, n_intervals=K, **QUICK) for K in (0, 1, 2)}
    assert list(az.compare({k: fit.idata for k, fit in fits.items()}).index) == [
        "K=2",
        "K=1",
        "K=0",
    ]
    assert [fit.interval_count()["posterior"].idxmax() for fit in fits.values()] == [0, 1, 2]


@pytest.mark.long
def test_tecator_with_the_defaults():
    meat = bs.datasets.tecator()
    fit = bs.functional(meat.iloc[:172], "fat", cores=1, random_seed=0)
    error = fit.predict(meat.iloc[172:])["mean"] - meat["fat"].iloc[172:]
    assert np.sqrt(np.mean(error**2)) <= 2.15
    assert fit.diagnostics()["r_hat"].max() <= 1.05
