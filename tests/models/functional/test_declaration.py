"""The PyMC declaration: its density, its forward draws, and its life inside a larger model."""

from math import comb

import arviz as az
import numpy as np
import pandas as pd
import pymc as pm
import pytest
from functional_exact import (
    Z_LIMIT,
    cells,
    exact,
    exact_published,
    geometric,
    interval_sets,
    placements,
    prepare,
    tiny,
    worst_z,
)
from scipy import stats

import bayesift as bs
from bayesift.custom_steps import HistogramGibbsStep, HistogramStep, stock_steps
from bayesift.custom_steps.base.compat import groups_of
from bayesift.custom_steps.base.parts import StepDeclined
from bayesift.inference.functional.posterior import Posterior
from bayesift.models import add_histogram, histogram
from bayesift.priors import NIG, Adaptive, Proper, Region

PUBLISHED = NIG([0.3, -0.2], [[1.0, 0.3], [0.3, 0.5]], 2.0, 1.5, 0.5, 2.0)
QUIET = {"progressbar": False, "compute_convergence_checks": False, "random_seed": 1}
# The graphs are evaluated a few times only, so compiling them would take longer.
PYTHON = {"mode": "FAST_COMPILE"}


def posterior_of(idata):
    return {name: array.to_numpy() for name, array in groups_of(idata)["posterior"].items()}


def drive(step, point, draws, seed=0):
    step.start_chain(seed)
    step.stop_tuning()
    return [point := step.step(point)[0] for _ in range(draws)]


def test_the_published_density_is_the_formula():
    X, y, t = tiny(size=6, uneven=True)
    model = histogram(X[:, ::-1], y, t[::-1], prior=PUBLISHED, max_half_width=2 * np.ptp(t) / 5)
    center, half_width, height, mu, sigma = np.array([0, 4]), np.array([2, 1]), [0.4, -1], 0.7, 1.3
    inside = np.abs(t - t[center, None]) <= (half_width[:, None] + 0.05) * np.ptp(t) / 5
    wanted = (
        stats.norm.logpdf(y, mu + X @ (cells(t) * (height @ inside)), sigma).sum()
        + stats.multivariate_normal.logpdf(
            height, PUBLISHED.height_mean, sigma**2 * np.array(PUBLISHED.height_variance)
        )
        + stats.norm.logpdf(mu, 0.5, sigma * np.sqrt(2.0))
        + stats.invgamma.logpdf(sigma**2, 2.0, scale=1.5)
        + np.log(2 * sigma**2)
        - 2 * np.log(6 * 2)
    )
    point = {"center": center, "half_width": half_width, "height": height, "intercept": mu}
    point["sigma_log__"] = np.log(sigma)
    logp = model.compile_logp(**PYTHON)
    assert logp(point) == pytest.approx(wanted)
    assert logp(point | {"center": np.array([0, 6])}) == -np.inf


def test_the_default_density_is_the_formula():
    X, y, t = tiny(uneven=True)
    rng = np.random.default_rng(0)
    table, by = pd.DataFrame(rng.normal(2, 3, (16, 2)), columns=["u", "v"]), np.arange(16) % 2
    choices = {"select": "v", "prior": Adaptive(max_intervals=2, proper=Proper(3, 2, -1, 4))}
    model = histogram(X, y, t, covariates=table, by=by, **choices)
    _, layout = prepare(X, y, t, table, by, **choices)
    ends, active = np.array([[0, 2], [1, 1], [2, 3], [0, 0]]), np.array([0, 1, 1, 0], "int8")
    height, g, always, raw, mu, sigma = (
        rng.normal(size=4),
        np.array([2, 0.7]),
        [0.3, -1],
        0.8,
        0.2,
        1.4,
    )

    fixed = np.c_[np.ones(16), table["u"], by]
    spread = (table["v"] - fixed @ np.linalg.lstsq(fixed, table["v"])[0]).std(ddof=0)
    columns = X * cells(t)
    added = height[1] * columns[:, 1] + height[2] * columns[:, 2:].sum(axis=1) * (by == 0)
    added += fixed[:, 1:] @ always + raw * table["v"] / spread
    wanted = (
        stats.norm.logpdf(y, mu + added, sigma).sum()
        + sum(np.log(placements(t)[a, b]) for a, b in ends)
        + np.log(geometric(2)[1] / comb(2, 1) * 0.5**0.5 * (1 - 0.5**0.5))
        + stats.norm.logpdf(height, 0, sigma * np.sqrt(g[0]) * layout.units[0]).sum()
        + np.log(0.5)
        + stats.norm.logpdf(raw, 0, sigma * np.sqrt(g[1]))
        + stats.norm.logpdf(always, 0, 2 * sigma / fixed[:, 1:].std(axis=0)).sum()
        + stats.norm.logpdf(mu + added.mean(), -1, 2 * sigma)
        + (stats.invgamma.logpdf(g, 0.5, scale=0.5) + np.log(g)).sum()
        + stats.invgamma.logpdf(sigma**2, 3, scale=2)
        + np.log(2 * sigma**2)
    )
    point = {"ends": ends, "active": active, "height": height, "g_log__": np.log(g)}
    point |= {"gamma": np.ones(1, "int8"), "slope_raw": [raw], "slope_always": always}
    point |= {"intercept": mu, "sigma_log__": np.log(sigma)}
    logp = model.compile_logp(**PYTHON)
    assert logp(point) == pytest.approx(wanted, abs=1e-5)
    assert logp(point | {"ends": ends[:, ::-1]}) == -np.inf


def test_a_sign_reweights_the_declared_density():
    X, y, t = tiny()
    model = histogram(X, y, t, regions=[Region(1, 1, 0.75, -1)], prior=Adaptive(max_intervals=1))
    point = model.initial_point() | {
        "ends": np.array([[0, 2], [1, 1]]),
        "active": np.zeros(2, "int8"),
    }
    logp = model.compile_logp(**PYTHON)
    along, against, barred = (
        logp(point | {"height": h}) for h in ([-1.0, -1], [1.0, -1], [1.0, 1])
    )
    assert (against - along, barred) == (pytest.approx(np.log(0.25)), -np.inf)


def test_prior_prediction_follows_the_stated_prior():
    X, y, t = tiny(size=8, uneven=True)
    choices = {"prior": Adaptive(max_intervals=4, proper=Proper(3, 2, 5, 1))}
    choices["regions"] = [Region(t[1], t[3], 0.6, -1), Region(t[6], t[7], 0.9, matters=False)]
    model = histogram(X, y, t, **choices)
    names = ["beta", "sigma", "y", "active"]
    beta, sigma, drawn, active = pm.draw([model[n] for n in names], 2000, random_seed=0, **PYTHON)
    prior = Posterior(prepare(X, y, t, **choices)[1], {})
    view = 0, ((-1, 1),)
    found = {"support": beta != 0, "precision": sigma**-2, "level": drawn.mean(axis=1)}
    found["count"] = active.sum(axis=1)[:, None] == np.arange(6)
    wanted = {"support": prior.prior_support(view), "count": prior.prior_count(view)}
    assert worst_z(found, wanted | {"precision": 1.5, "level": 5.0}) < Z_LIMIT
    assert (beta[:, 2] < 0).mean() > 3 * (beta[:, 2] > 0).mean()

    with pytest.raises(bs.DataError, match="Proper"):
        pm.draw(histogram(X, y, t)["y"], **PYTHON)


def test_the_published_model_works_with_all_of_pymc():
    X, y, t = tiny(size=6)
    with histogram(X, y, t, prior=PUBLISHED, sampler="gibbs", max_half_width=2):
        idata = pm.sample(2000, tune=100, chains=2, cores=1, **QUIET)
        pm.compute_log_likelihood(idata, progressbar=False, compile_kwargs=PYTHON)
        prior = pm.sample_prior_predictive(20, random_seed=0, compile_kwargs=PYTHON)
        pm.set_data({"X": 2 * X[:3]})
        new = pm.sample_posterior_predictive(
            idata, predictions=True, progressbar=False, random_seed=0, compile_kwargs=PYTHON
        )
    draws, (means, _) = posterior_of(idata), exact_published(X, y, t, PUBLISHED, 2)
    wanted = {name: means[name] for name in ("beta", "intercept", "center")}
    draws["y"] = groups_of(new)["predictions"]["y"]
    wanted["y"] = means["intercept"] + 2 * X[:3] @ (cells(t) * means["beta"])
    assert worst_z(draws, wanted) < Z_LIMIT
    assert groups_of(prior)["prior_predictive"]["y"].shape == (1, 20, 16)
    assert az.loo(idata, pointwise=True).pareto_k.size == 16


@pytest.fixture(scope="module")
def with_offset():
    """A model with a nonlinear offset, its exact posterior, and that of a step blind to u."""
    X, y, t = tiny(size=3, slope=0.7)
    z = X[:, 1] + np.random.default_rng(5).normal(size=16)
    y = y + 0.5 * z
    choices = {"prior": Adaptive(max_intervals=2)}
    with pm.Model() as model:
        add_histogram(X, y, t, offset=pm.math.tanh(pm.Normal("u")) * z, **choices)
    family = interval_sets(
        X, t, prepare(X, y, t, **choices)[1].units[0], geometric(2), placements(t)
    )
    u = np.linspace(-4.5, 4.5, 46)
    found, evidence = zip(*(exact(y - np.tanh(at) * z, [family]) for at in u), strict=True)
    weights = np.array(evidence) * stats.norm.pdf(u)
    means = {
        name: np.average([each[name] for each in found], axis=0, weights=weights)
        for name in ("beta", "support beta", "precision")
    }
    frozen = {name: exact(y, [family])[0][name] for name in means}
    return model, means | {"u": np.average(u, weights=weights)}, frozen


def offset_z(idata, means):
    draws = posterior_of(idata)
    draws |= {"support beta": draws["beta"] != 0, "precision": draws["sigma"] ** -2}
    return worst_z(draws, means)


@pytest.mark.long
def test_a_bare_sample_shares_the_model_with_nuts(with_offset):
    model, means, frozen = with_offset
    idata = pm.sample(2000, tune=300, chains=2, cores=2, mp_ctx="fork", model=model, **QUIET)
    assert {"moves", "tree_depth"} <= set(groups_of(idata)["sample_stats"])
    assert offset_z(idata, means) < Z_LIMIT
    assert offset_z(idata, frozen) > Z_LIMIT


@pytest.mark.long
def test_stock_samplers_reach_the_same_posterior(with_offset):
    model, means, frozen = with_offset
    idata = pm.sample(12_000, tune=300, chains=1, step=stock_steps(model), model=model, **QUIET)
    assert groups_of(idata)["sample_stats"]["diverging"].mean() < 0.001
    assert offset_z(idata, means) < Z_LIMIT
    assert offset_z(idata, frozen) > Z_LIMIT


@pytest.mark.long
def test_stock_samplers_place_many_intervals_as_the_prior_does():
    X, y, t = tiny(size=12, uneven=True)
    model = histogram(X, y, t, prior=Adaptive(max_intervals=10))
    point = model.initial_point() | {"active": np.zeros(10, "int8")}
    (step,) = [step for step in stock_steps(model) if isinstance(step, pm.Metropolis)]
    places = placements(t)
    first, last = np.average(list(places), axis=0, weights=list(places.values()))

    def z(point):
        step.rng = np.random.default_rng(0)
        ends = np.array([(point := step.step(point)[0])["ends"] for _ in range(4400)][400:])
        assert (np.diff(ends, axis=0) != 0).any(axis=2).mean() > 0.1
        found = {"first": ends[..., 0].mean(axis=1), "length": np.diff(ends).mean(axis=(1, 2))}
        return worst_z(found, {"first": first, "length": last - first})

    assert z(point) < Z_LIMIT
    propose = step.proposal_dist
    step.proposal_dist = lambda rng: np.maximum(propose(rng), -1)
    assert z(point) > Z_LIMIT


@pytest.mark.long
def test_two_parts_give_one_result_in_process_and_under_spawn():
    X, y, t = tiny(size=6)
    with pm.Model():
        add_histogram(X, y, t, prefix="a", offset=np.arange(16) / 10)
        add_histogram(X[:12], 1 - y[:12], t, prefix="b", sampler="gibbs")
        step = [
            HistogramStep(pm.modelcontext(None)["a_g"]),
            HistogramGibbsStep(pm.modelcontext(None)["b_sigma"]),
        ]
        runs = [
            posterior_of(
                pm.sample(20, tune=30, chains=2, step=step, compile_kwargs=PYTHON, **QUIET, **how)
            )
            for how in ({"cores": 1}, {"cores": 2, "mp_ctx": "spawn"})
        ]
    for name in ("a_beta", "b_beta", "a_sigma"):
        np.testing.assert_array_equal(runs[0][name], runs[1][name])
        assert not np.array_equal(*runs[0][name])


@pytest.mark.parametrize("sampler", ["collapsed", "gibbs"])
def test_a_step_follows_set_data(sampler):
    (X, y, t), (X2, y2, _) = tiny(size=6), tiny(size=6, n=25, seed=3)
    choices = {"prior": PUBLISHED, "sampler": sampler}
    kind = HistogramGibbsStep if sampler == "gibbs" else HistogramStep
    with histogram(X2, y2, t, **choices):
        wanted = drive(kind(), {}, 5)
    with histogram(X, y, t, **choices):
        step = kind()
        drive(step, {}, 5)
        pm.set_data({"X": X2})
        with pytest.raises(ValueError, match="response along with the predictors"):
            drive(step, {}, 1)
        pm.set_data({"y_data": y2})
        np.testing.assert_equal(drive(step, {}, 5), wanted)


@pytest.mark.parametrize("name", ["beta", "sigma", "intercept"])
def test_the_step_declines_what_it_would_get_wrong(name):
    with histogram(*tiny()) as model:
        pm.Normal("other", model[name].sum(), observed=1.0)
        with pytest.raises(StepDeclined, match="'other' depends on"):
            HistogramStep()


def test_a_refused_part_leaves_the_model_as_it_was():
    X, y, t = tiny()
    with histogram(X, y, t) as model:
        before = set(model.named_vars), set(model.coords)
        with pytest.raises(bs.DataError, match="already observed"):
            add_histogram(X, y, t, prefix="b")
        with pytest.raises(bs.DataError, match="prefix"):
            add_histogram(X, y + 1, t)
        with pytest.raises(bs.DataError, match="offset"):
            add_histogram(X, y + 1, t, prefix="b", offset=np.zeros(3))
        with pytest.raises(ValueError, match="NIG"):
            HistogramGibbsStep()
        assert (set(model.named_vars), set(model.coords)) == before
    with pm.Model(coords={"t": range(9)}), pytest.raises(bs.DataError, match="another 't'"):
        add_histogram(X, y, t)
