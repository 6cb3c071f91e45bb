"""The PyMC declaration: its density, its forward draws, and its life in larger models."""

import arviz as az
import numpy as np
import pymc as pm
import pytest
from numpy.testing import assert_allclose
from plain_selection import Posterior, simulate
from scipy import special, stats

import bayesift as bs
from bayesift.custom_steps.base.parts import BoundPart
from bayesift.custom_steps.selection import chain, listing
from bayesift.inference.convergence import convergence

QUIET = {"progressbar": False, "compute_convergence_checks": False, "random_seed": 1, "cores": 1}
PROPER = bs.priors.Proper(4.0, 3.0, 1.0, 2.0)
SLOW = {"mode": "FAST_COMPILE"}


def z_scores(draws, expected, other_error=0.0):
    draws = np.asarray(draws, float)
    error = np.hypot(convergence(draws).mcse, other_error) + 1 / draws[..., 0].size
    return np.abs(draws.mean(axis=(0, 1)) - expected) / error


@pytest.mark.parametrize("form", ["invariant", "informative inside", "proper"])
def test_the_log_density_is_the_true_joint_density(form):
    (X, y), rng = simulate(0, n=12, p=4), np.random.default_rng(0)
    w, mean = rng.uniform(0.5, 2, 12), rng.standard_normal(5)
    prior = {
        "invariant": bs.priors.Robust(),
        "informative inside": bs.priors.ZellnerSiow(mean=mean, intercept_inside=True),
        "proper": bs.priors.HyperGN(proper=PROPER),
    }[form]
    model = bs.models.zellner(X, y, prior=prior, weights=w, max_size=3)
    logp = model.compile_logp(jacobian=False, **SLOW)
    centre = np.average(X, axis=0, weights=w)
    pseudo_prior_sd = 2 * np.sqrt(np.cov(y, aweights=w) / np.diag(np.cov(X.T, aweights=w)) / 12)
    for gamma in np.array([[1, 0, 1, 0], [0, 0, 0, 0], [0, 1, 1, 1]], "int8"):
        raw, level, sigma, g, on, k = (
            rng.standard_normal(4),
            1.3,
            0.8,
            20.0,
            gamma == 1,
            gamma.sum(),
        )
        D = np.c_[np.ones(12), (X - centre)[:, on]]
        theta, covariance = np.r_[level, raw[on]], g * sigma**2 * np.linalg.inv(D.T * w @ D)
        expected = stats.norm.logpdf(y, D @ theta, sigma / np.sqrt(w)).sum()
        expected += stats.norm.logpdf(raw, 0, pseudo_prior_sd)[~on].sum() - np.log(
            4 * special.comb(4, k)
        )
        if form == "informative inside":
            compatible = np.linalg.solve(D.T * w @ D, D.T * w @ (mean[0] + X @ mean[1:]))
            expected += stats.multivariate_normal.logpdf(theta, compatible, covariance)
            expected += stats.invgamma.logpdf(g, 0.5, scale=6) - np.log(sigma)
        elif k:
            expected += stats.multivariate_normal.logpdf(theta[1:], cov=covariance[1:, 1:])
        if form == "invariant":
            expected += np.log(0.5 * np.sqrt(13 / (k + 1)) * (1 + g) ** -1.5 / sigma)
        if form == "proper":
            expected += stats.invgamma.logpdf(sigma**2, 4, scale=3) + np.log(2 * sigma)
            expected += stats.norm.logpdf(level, 1, sigma * np.sqrt(2)) + stats.lomax.logpdf(
                g, 0.5, scale=12
            )
        point = {"gamma": gamma, "beta_raw": raw, "centred_intercept": np.array(level)}
        point |= {"sigma_log__": np.log(np.array(sigma)), "g_log__": np.log(np.array(g))}
        assert logp(point) == pytest.approx(expected, abs=1e-9)
    assert logp({**point, "gamma": np.ones(4, "int8")}) == -np.inf


@pytest.mark.parametrize("prior", ["bic", "eb-local"])
def test_a_prior_with_no_joint_density_is_a_potential(prior):
    X, y = simulate(1, p=3)
    fit, plain = bs.select(X, y, prior=prior), Posterior(X, y, prior)
    assert [rv.name for rv in fit.model.basic_RVs] == ["gamma"]
    assert "potential" in fit.notes[0]
    logp = fit.model.compile_logp(**SLOW)
    logs = [logp({"gamma": held.astype("int8")}) for held in plain.held]
    assert_allclose(special.softmax(logs), plain.probability, atol=1e-10)
    with pm.Model(), pytest.raises(bs.DataError, match="no joint density"):
        bs.models.add_zellner(X, y, prior=prior)


def test_a_bare_sample_uses_our_step_and_the_rest_of_pymc_works():
    X, y = simulate(2, n=40)
    exact = bs.select(X, y, prior="hyper-g", always="x4", random_seed=1)
    with bs.models.zellner(X, y, prior="hyper-g", always="x4"):
        idata = pm.sample(500, tune=20, chains=4, **QUIET)
        assert "model_size" in idata.sample_stats
        assert z_scores(idata.posterior["gamma"], exact.inclusion[:4].to_numpy()).max() < 4
        draws = np.dstack([idata.posterior["intercept"], idata.posterior["beta"]])
        assert z_scores(draws, exact.coefficients.to_numpy()).max() < 4
        pm.compute_log_likelihood(idata, progressbar=False)
        table = az.compare({"sampled": idata, "exact": exact.idata})
        assert table["elpd_diff"].abs().max() < 0.6

        own = pm.compute_log_likelihood(exact.idata, extend_inferencedata=False, progressbar=False)
        assert_allclose(own["y"], exact.idata.log_likelihood["y"], atol=1e-9)

        # The g-prior depends on X, yet new rows must be predicted from the fitted coefficients.
        pm.sample_posterior_predictive(idata, extend_inferencedata=True, progressbar=False)
        pm.set_data({"X": X[:3] + 2})
        new = pm.sample_posterior_predictive(
            idata, predictions=True, progressbar=False, random_seed=1
        )
        assert z_scores(new.predictions["y"], exact.predict_mean(X[:3] + 2)).max() < 4

        X, y = simulate(3, n=55, effects=(0, 0, 0.5, 1))
        pm.set_data({"X": X, "y_data": y})
        again = pm.sample(300, tune=20, chains=2, **QUIET)
    exact = bs.select(X, y, prior="hyper-g", always="x4")
    assert z_scores(again.posterior["gamma"], exact.inclusion[:4].to_numpy()).max() < 4
    assert (
        z_scores(again.posterior["intercept"].to_numpy()[..., None], exact.coefficients.iloc[0]) < 4
    )


def stepped(model, sampler, count=4000):
    step = bs.custom_steps.ZellnerStep(sampler=sampler, model=model, rng=0)
    point, draws = model.initial_point(), []
    for turn in range(count + 100):
        step.tune = turn < 100
        point, _ = step.step(point)
        draws.append(point["gamma"])
    return np.array(draws[100:])[None]


@pytest.mark.parametrize("sampler", ["auto", "collapsed", "wide", "gibbs"])
def test_each_sampler_of_the_step_reaches_the_exact_posterior(sampler):
    X, y = simulate(4, n=40)
    exact = bs.select(X, y, max_size=3)
    assert z_scores(stepped(exact.model, sampler), exact.inclusion.to_numpy()).max() < 4


@pytest.mark.parametrize("rows", ["groups", "time"])
def test_the_step_reaches_the_exact_posterior_of_dependent_rows(rows):
    X, y = simulate(4, n=60, p=3, effects=(0.5, 0.2))
    X[:, 2], site = np.cumsum(X[:, 2]), np.arange(60) // 6
    y = y + np.random.default_rng(0).normal(size=10)[site]
    exact = bs.select(X, y, **{rows: site if rows == "groups" else np.arange(60)})
    draws = stepped(exact.model, "auto", 600)
    assert z_scores(draws, exact.inclusion.to_numpy()).max() < 4
    assert z_scores(draws, bs.select(X, y).inclusion.to_numpy()).max() > 4


def test_few_models_are_drawn_exactly_and_need_no_moves(monkeypatch):
    X, y = simulate(4, n=40)
    exact = bs.select(X, y)
    monkeypatch.delattr(chain, "run")
    assert z_scores(stepped(exact.model, "auto"), exact.inclusion.to_numpy()).max() < 4
    monkeypatch.setattr(listing, "log_softmax", lambda logs: special.log_softmax(0.8 * logs))
    assert z_scores(stepped(exact.model, "auto"), exact.inclusion.to_numpy()).max() > 4


def test_draws_made_ahead_are_dropped_when_the_caller_moves_gamma():
    X, y = simulate(6, n=200, p=3, rho=0, effects=(3.0,), noise=0.1)
    X[:, 1] = X[:, 0]
    with bs.models.zellner(X, y) as model:
        step, point = bs.custom_steps.ZellnerStep(sampler="gibbs", rng=0), model.initial_point()
    # Flips alone never cross between the two copies, so the chain stays where it is put.
    for held in (0, 1, 0):
        point["gamma"] = np.eye(3, dtype="int8")[held]
        for _ in range(50):
            point, _ = step.step(point)
            assert point["gamma"][:2].tolist() == [1 - held, held]
            assert point["beta_raw"][held] == pytest.approx(np.polyfit(X[:, 0], y, 1)[0], rel=0.02)


def test_prior_prediction_needs_a_proper_prior():
    X, y = simulate(4, n=10, p=3)
    with bs.models.zellner(X, y), pytest.raises(bs.DataError, match=r"improper.*Proper"):
        pm.sample_prior_predictive(2, compile_kwargs=SLOW)
    with bs.models.zellner(X, y, prior=bs.priors.Zellner(3, proper=PROPER), model_prior="uniform"):
        draws = pm.sample_prior_predictive(1500, random_seed=1).prior_predictive["y"].to_numpy()
    centred = X - X.mean(axis=0)
    subsets = [np.flatnonzero(held) for held in np.ndindex(2, 2, 2)]
    leverage = np.mean(
        [np.diag(centred[:, s] @ np.linalg.pinv(centred[:, s])) for s in subsets], axis=0
    )
    assert z_scores(draws, 1.0).max() < 4
    assert z_scores((draws - 1) ** 2, 3 / (4 - 1) * (1 + 2 + 3 * leverage)).max() < 4


def grouped_model():
    (X, y), rng = simulate(5, n=40, p=3, rho=0.1, effects=(0.6, 0.25)), np.random.default_rng(5)
    site = np.arange(40) % 4
    with pm.Model() as model:
        effect = pm.Normal("site", 0, 0.7, shape=4)
        y = y + rng.standard_normal(4)[site]
        bs.models.add_zellner(X, y, offset=effect[site], prior="hyper-g")
    return model


def watched(idata):
    return np.dstack(
        [idata.posterior[name] for name in ("gamma", "beta", "sigma", "centred_intercept", "site")]
    )


@pytest.mark.long
def test_an_offset_gives_the_posterior_of_the_stock_samplers(monkeypatch):
    with grouped_model():
        stock = watched(
            pm.sample(2500, tune=500, chains=2, step=bs.custom_steps.stock_steps(), **QUIET)
        )
        reference = stock.mean(axis=(0, 1)), convergence(stock).mcse
        ours = pm.sample(1500, tune=300, chains=2, **QUIET)
        assert {"model_size", "diverging"} <= set(ours.sample_stats.data_vars)
        assert z_scores(watched(ours), *reference).max() < 4

        monkeypatch.setattr(BoundPart, "offset", lambda self, point: 0 * self.data("y"))
        blind = pm.sample(500, tune=300, chains=2, **QUIET)
        assert z_scores(watched(blind), *reference).max() > 4


@pytest.mark.long
def test_stock_samplers_reach_the_exact_posterior():
    X, y = simulate(6, n=40, p=3, rho=0.1, effects=(0.5, 0.25))
    exact = bs.select(X, y, prior="unit-information")
    with exact.model:
        idata = pm.sample(2000, tune=500, chains=2, step=bs.custom_steps.stock_steps(), **QUIET)
    assert z_scores(idata.posterior["gamma"], exact.inclusion.to_numpy()).max() < 4
    assert z_scores(idata.posterior["beta"], exact.coefficients.to_numpy()[1:]).max() < 4


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.long
def test_two_parts_give_one_result_under_one_process_fork_and_spawn():
    first, second = simulate(7), simulate(8, n=45, p=4)
    with pm.Model():
        bs.models.add_zellner(*first, prefix="a")
        bs.models.add_zellner(*second, prefix="b", offset=second[0][:, 0], prior="robust")
        with pytest.raises(bs.DataError, match="count it twice"):
            bs.models.add_zellner(first[0][:, :2], first[1], prefix="c")
        with pytest.raises(bs.DataError, match="prefix"):
            bs.models.add_zellner(*simulate(9), prefix="a")
        runs = [
            pm.sample(300, tune=20, chains=2, **QUIET | options).posterior
            for options in ({}, {"cores": 2, "mp_ctx": "fork"}, {"cores": 2, "mp_ctx": "spawn"})
        ]
    for other in runs[1:]:
        assert_allclose(other["b_beta"], runs[0]["b_beta"], rtol=1e-9)
    assert not np.array_equal(*runs[0]["a_gamma"].to_numpy())
    shifted = bs.select(second[0], second[1] - second[0][:, 0], prior="robust")
    assert z_scores(runs[0]["a_gamma"], bs.select(*first).inclusion.to_numpy()).max() < 4
    assert z_scores(runs[0]["b_beta"], shifted.coefficients.to_numpy()[1:]).max() < 4


@pytest.mark.parametrize(
    ("extend", "reason"),
    [
        (lambda m: pm.Potential("sign", -(m["beta"][0] ** 2)), "'sign' depends on 'beta_raw'"),
        (lambda m: pm.Normal("z", 0, m["sigma"], observed=[1.0]), "'z' depends on 'sigma'"),
        (lambda m: pm.Normal("z", m["gamma"].sum()), "'z' depends on 'gamma'"),
        (
            lambda m: bs.models.add_zellner(
                *simulate(1), offset=m["centred_intercept"], prefix="b"
            ),
            "'b_y' depends on 'centred_intercept'",
        ),
    ],
)
def test_the_step_declines_when_something_else_depends_on_its_variables(extend, reason):
    with bs.models.zellner(*simulate(0)) as model:
        pm.Deterministic("harmless", model["beta"].sum())
        bs.custom_steps.ZellnerStep()
        extend(model)
        with pytest.raises(bs.custom_steps.StepDeclined, match=f"{reason}.*stock_steps"):
            pm.sample(5, tune=0, chains=1, **QUIET)


def test_the_step_declines_when_one_of_its_variables_is_fixed():
    fixed = pm.do(bs.models.zellner(*simulate(0)), {"sigma": 1.0})
    with fixed, pytest.raises(bs.custom_steps.StepDeclined, match="'sigma' is no longer"):
        bs.custom_steps.ZellnerStep()


def test_a_step_leaves_its_point_alone_and_reads_new_data_with_each_chain():
    X, y = simulate(0, noise=0.01)
    with bs.models.zellner(X, y) as model:
        step, point = bs.custom_steps.ZellnerStep(), model.initial_point()
        kept = {key: value.copy() for key, value in point.items()}
        new, _ = step.step(point)
        assert list(new) == list(point)
        assert all(np.array_equal(point[key], kept[key]) for key in point)
        assert all(new[key].dtype == point[key].dtype for key in point)
        pm.set_data({"y_data": y + 100})
        step.start_chain(1)
        assert step.step(point)[0]["centred_intercept"] == pytest.approx(y.mean() + 100, abs=0.5)
