import numpy as np
import pymc as pm
import pytest
from generic_chains import largest_z, run_chain
from scipy.special import gammaln, softmax

from bayesift.custom_steps import GridGibbs
from bayesift.custom_steps.generic import grid_gibbs

time = np.arange(30)
counts = np.random.default_rng(4).poisson(np.where(time < 12, 3.0, 1.5))


@pytest.mark.long
def test_change_point_beside_nuts():
    def evidence(part):
        return gammaln(1 + part.sum()) - (1 + part.sum()) * np.log(1 + len(part))

    exact = softmax([evidence(counts[:k]) + evidence(counts[k:]) for k in time]).cumsum()
    with pm.Model():
        change = pm.DiscreteUniform("change", 0, 29)
        rates = pm.Exponential("rates", 1, shape=2)
        pm.Poisson("counts", pm.math.switch(time < change, rates[0], rates[1]), observed=counts)
        options = {"chains": 2, "cores": 1, "quiet": True, "compute_convergence_checks": False}
        idata = pm.sample(1000, tune=200, step=GridGibbs(change), random_seed=1, **options)
    cuts = np.flatnonzero((exact > 0.03) & (exact < 0.97))
    draws = idata.posterior["change"].to_numpy().reshape(-1, 1)
    assert largest_z(draws <= cuts, exact[cuts]) < 4


@pytest.mark.long
def test_bounds_that_depend_on_another_variable_and_a_wrong_draw(monkeypatch):
    with pm.Model() as model:
        first = pm.Categorical("first", [0.1, 0.5, 0.15, 0.25])
        later = pm.DiscreteUniform("later", first, [4, 6])
        pm.Normal("y", later.sum() + first, 2, observed=7.0)
        step = GridGibbs([first, later])
    a, b, c = np.meshgrid(np.arange(4), np.arange(5), np.arange(7), indexing="ij")
    weight = np.array([0.1, 0.5, 0.15, 0.25])[a] * (b >= a) * (c >= a) / ((5 - a) * (7 - a))
    weight *= np.exp(-((a + b + c - 7) ** 2) / 8)
    exact = [np.average(x**power, weights=weight) for power in (1, 2) for x in (b, c)]

    def error():
        draws = run_chain(step, model.initial_point(), "later", 4000)
        return largest_z(np.hstack([draws, draws**2]), exact)

    assert error() < 4
    monkeypatch.setattr(step, "_noise", lambda shape: step.rng.gumbel(size=shape) / 3)
    assert error() > 6


def test_a_given_grid_restricts_and_collects_a_start_outside_it():
    with pm.Model() as model:
        step = GridGibbs([pm.Poisson("k", 3.0)], grid={"k": [6, 1, 2, 2, -1]})
    draws = run_chain(step, model.initial_point(), "k", 4000, tune=0)
    weight = np.array([3, 9 / 2, 3**6 / 720])
    assert set(draws) == {1, 2, 6}
    assert largest_z(draws[:, None] == [1, 2, 6], weight / weight.sum()) < 4


@pytest.mark.long
def test_continuous_variable_is_exact_on_coarse_uneven_cells(monkeypatch):
    with pm.Model() as model:
        chance = pm.Beta("chance", 2, 2, shape=2)
        pm.Binomial("y", 6, chance, observed=[1, 5])
        step = GridGibbs([chance], grid=[0, 0.05, 0.1, 0.3, 0.9, 1])

    def error():
        logits = run_chain(step, model.initial_point(), "chance_logodds__", 4000)
        draws = 1 / (1 + np.exp(-logits))
        return largest_z(np.hstack([draws, draws**2]), [0.3, 0.7, 12 / 110, 56 / 110])

    assert error() < 4
    contest = grid_gibbs._contest
    noise_alone = lambda values, _, here: contest(values, step._noise(values.shape), here)  # noqa: E731
    monkeypatch.setattr(grid_gibbs, "_contest", noise_alone)
    assert error() > 6


@pytest.mark.parametrize(
    ("name", "grid", "message"),
    [
        ("count", None, "give them as grid="),
        ("count", [0.5, 1], "whole numbers"),
        ("count", [1, np.nan], "finite"),
        ("count", {"cuont": [1]}, "cuont"),
        ("count", np.arange(200_000), "limit"),
        ("slope", None, "edges"),
        ("shares", [0, 1], "tie its elements"),
    ],
)
def test_refusals(name, grid, message):
    with pm.Model() as model:
        pm.Poisson("count", 3.0, shape=100)
        pm.Normal("slope")
        pm.Dirichlet("shares", np.ones(3))
        point = {"count": np.ones(100, int)}
        with pytest.raises(ValueError, match=message):
            GridGibbs([model[name]], grid=grid, initial_point=point)
