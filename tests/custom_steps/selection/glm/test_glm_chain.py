"""The chain leaves the joint distribution of parameters and data unchanged (Geweke 2004)."""

import numpy as np
import pytest

import bayesift as bs
from bayesift.custom_steps.kernels.all_rows import fill_terms
from bayesift.custom_steps.kernels.likelihood import Likelihood, row_terms, scalars_of
from bayesift.custom_steps.kernels.selection.glm.prior import X_START, X_STEP
from bayesift.custom_steps.selection.glm.chain import GlmChain
from bayesift.data.tables.inputs import make_table
from bayesift.models.families import FAMILIES
from bayesift.models.selection.glm import g_shape, glm_target
from bayesift.models.selection.problem import make_problem

ROWS, BATCHES = 10, 25
# The others have tests of their own, beside their families.
ROW_BY_ROW = [name for name, family in FAMILIES.items() if family.has_intercept]
PROPER = bs.priors.Proper(a=5, b=4, intercept_mean=0.3, intercept_variance=0.2)


def make_chain(family, groups=None, prior=None, **options):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(ROWS, 1)) * 2 + rng.normal(size=(ROWS, 4)) * [0.3, 1, 1, 4]
    y = np.arange(ROWS) % (2 if family == "bernoulli" else 4) + (family == "gamma")
    trials = np.full(ROWS, 3) if family == "binomial" else None
    table = make_table(X, y, trials=trials, groups=groups)
    prior = prior or bs.priors.HyperG(a=8, proper=PROPER)
    problem = make_problem(table, family=family, prior=prior, **options)
    return problem, GlmChain(glm_target(problem), rng)


def worst_deviation(family, groups=None, spoil=None, steps=4000):
    """Redraw the response after each transition, and compare means with the prior's, in errors."""
    problem, chain = make_chain(family, groups)
    for _ in range(40):
        chain.advance(True)
    if spoil:
        chain._plan = spoil(chain._plan)
    rng, target, X, seen = np.random.default_rng(1), chain.target, problem.table.X, []
    for _ in range(steps):
        chain.advance(False)
        beta, values = chain.coefficients(), chain.values()
        slopes, sigma = (X - X.mean(axis=0)) @ beta[1:], values.get("sigma", 1.0)
        level, c = beta[0] + X.mean(axis=0) @ beta[1:], problem.family.c or sigma**2
        eta = level + slopes + chain.nuisance.shift() * target.unit
        y = problem.family.draw(
            rng, target.likelihood.trials.astype(int), eta, chain.nuisance.parameters, sigma
        )
        target.likelihood.y[:] = (y - target.origin) / target.unit
        # Each of these has mean 0 under the prior.
        row = [*(chain.gamma - 0.5), (1 + values["g"]) ** -3 - 0.5]
        row.append(
            target.likelihood.trials[0] * slopes @ slopes / values["g"] / c - chain.gamma.sum()
        )
        row += [level - 0.3, (level - 0.3) ** 2 / (0.2 * c) - 1]
        if "r" in values:
            row.append(values["r"] ** -0.5 - 1)
        if "sigma" in values:
            row.append(sigma**-2 - 5 / 4)
        if groups is not None:
            row.append(values["tau"] / sigma - 2.5 * np.sqrt(2 / np.pi))
            row.append(np.mean(values["effects"] ** 2) / values["tau"] ** 2 - 1)
        seen.append(row)
    means = np.reshape(seen, (BATCHES, steps // BATCHES, -1)).mean(axis=1)
    return np.abs(means.mean(axis=0) / means.std(axis=0, ddof=1)).max() * np.sqrt(BATCHES)


@pytest.mark.parametrize(
    ("family", "groups"),
    [(name, None) for name in ROW_BY_ROW if name != "gaussian"]
    + [("bernoulli", np.arange(ROWS) // 3)],
)
@pytest.mark.long
def test_the_joint_distribution_is_kept(family, groups):
    assert worst_deviation(family, groups) < 4.5


def test_that_check_fails_when_a_swap_is_not_balanced():
    def spoil(plan):
        return plan._replace(log_reverse=plan.log_reverse + 1.5 * (plan.partner == 0))

    assert worst_deviation("bernoulli", spoil=spoil) > 4.5


@pytest.mark.parametrize("name", ROW_BY_ROW)
def test_the_vectorised_likelihood_is_the_row_by_row_one(name):
    rng, code, own = np.random.default_rng(0), FAMILIES[name].code, np.array([3.0])
    eta, y = np.r_[rng.normal(size=37) * 3, -800, -40, 0, 40], rng.integers(1, 5, 41) * 1.0
    y[::5] *= name == "gamma"
    for rows in (37, 41):
        likelihood, (gradient, weight) = (
            Likelihood(code, y[:rows], np.full(rows, 4.0)),
            np.empty((2, rows)),
        )
        scalars = scalars_of(likelihood, own, 2.0)
        expected = np.array([row_terms(code, y[i], 4.0, eta[i], scalars) for i in range(rows)])
        found = fill_terms(likelihood, eta[:rows], own, 2.0, gradient, weight)
        assert found == pytest.approx(expected[:, 0].sum(), rel=1e-13)
        np.testing.assert_allclose(gradient, expected[:, 1], rtol=1e-12, atol=1e-14)


def test_a_state_can_be_written_and_read():
    _, chain = make_chain("student", np.arange(ROWS) // 3, bs.priors.Robust(), always=["x3"])
    gamma, beta = np.array([1, 0, 1]), np.array([5.0, -2.0, 0.5, 0.0, 3.0])
    values = {"g": 40.0, "sigma": 2.0, "nu": 7.0, "tau": 0.3, "effects": np.arange(4.0)}
    chain.write(gamma, beta, values)
    np.testing.assert_allclose(chain.coefficients(), beta)
    for name, value in chain.values().items():
        np.testing.assert_allclose(value, values[name])


def test_the_cut_keeps_the_mass_below_it():
    problem, chain = make_chain("poisson", prior=bs.priors.HyperGN())
    cut = chain.target.prior.table
    x = X_START + X_STEP * np.arange(cut.shape[1])
    uncut = problem.prior.log_density(np.exp(x), g_shape(problem, 1)) + x
    np.testing.assert_allclose(np.exp(uncut - cut), 1 - 101**-0.5, rtol=1e-5)
