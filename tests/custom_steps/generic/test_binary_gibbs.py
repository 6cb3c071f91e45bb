import itertools

import cloudpickle
import numpy as np
import pymc as pm
import pytest
from generic_chains import largest_z, run_chain
from scipy.special import log_expit, logsumexp, softmax

from bayesift.custom_steps import BinaryGibbs
from bayesift.custom_steps.generic import binary_gibbs
from bayesift.custom_steps.generic.trials import Trials

rng = np.random.default_rng(3)
X = rng.standard_normal((50, 3))
X[:, 1] = 0.9 * X[:, 0] + 0.44 * X[:, 1]
y = (rng.logistic(size=50) < X[:, 0]).astype(int)


def log_likelihood(beta):
    return log_expit((beta @ X.T) * (2 * y - 1)).sum(axis=-1)


def states(size):
    return np.array(list(itertools.product((0, 1), repeat=size)))


def spike_and_slab_inclusion():
    """Each model's evidence by a product rule over its standard normal slabs."""
    nodes = np.linspace(-4, 4, 33)
    beta = np.array(list(itertools.product(nodes, repeat=3)))
    prior = -(beta**2).sum(axis=1) / 2
    scores = [logsumexp(prior + log_likelihood(beta * gamma)) for gamma in states(3)]
    return softmax(scores + states(3).sum(axis=1) * np.log(0.3 / 0.7)) @ states(3)


@pytest.fixture(scope="module")
def spike_and_slab():
    with pm.Model() as model:
        gamma = pm.Bernoulli("gamma", 0.3, shape=3)
        beta = pm.Normal("beta", shape=3)
        pm.Bernoulli("y", logit_p=X @ (gamma * beta), observed=y)
        return model, BinaryGibbs(gamma, coefficients=beta)


@pytest.fixture(scope="module")
def discrete():
    """Variables of two shapes and kinds, one of them in a parameter that it can make invalid."""
    with pm.Model() as model:
        gamma = pm.Bernoulli("gamma", pm.Data("rate", 0.3), shape=(1, 3))
        strong = pm.Categorical("strong", [0.6, 0.4])
        pm.Bernoulli("y", logit_p=X @ gamma[0] * (0.5 + 0.5 * strong), observed=y)
        pm.Bernoulli("room", gamma.sum() * 0.3 + 0.2, observed=1)
        return model, BinaryGibbs([gamma, strong])


def discrete_inclusion(rate=0.3):
    gamma, strong = states(4)[:, :3], states(4)[:, 3]
    size = gamma.sum(axis=1)
    scores = log_likelihood(gamma * (0.5 + 0.5 * strong[:, None]))
    scores += size * np.log(rate / (1 - rate)) + strong * np.log(0.4 / 0.6)
    return softmax(np.where(size < 3, scores + np.log(size * 0.3 + 0.2), -np.inf)) @ gamma


@pytest.mark.long
def test_logistic_spike_and_slab_beside_nuts(spike_and_slab):
    model, step = spike_and_slab
    options = {"chains": 2, "cores": 1, "quiet": True, "compute_convergence_checks": False}
    idata = pm.sample(1000, tune=200, step=step, model=model, random_seed=1, **options)
    draws = idata.posterior["gamma"].to_numpy()
    assert largest_z(draws.reshape(-1, 3), spike_and_slab_inclusion()) < 4
    assert (draws[0] != draws[1]).any()
    assert {"changed", "tree_depth"} <= set(idata.sample_stats)


@pytest.mark.long
def test_joint_moves_need_their_hastings_ratio(spike_and_slab, monkeypatch):
    model, step = spike_and_slab
    exact, start = spike_and_slab_inclusion(), model.initial_point()

    def lopsided(proposal, state, values):
        proposal._centre, proposal._scale = np.array([[0.0], [0.6]]), np.array([[1.3], [0.7]])

    monkeypatch.setattr(binary_gibbs._SlabProposal, "learn", lopsided)
    assert largest_z(run_chain(step, start, "gamma", 1200), exact) < 4
    draw = binary_gibbs._SlabProposal.draw
    monkeypatch.setattr(binary_gibbs._SlabProposal, "draw", lambda *a: (draw(*a)[0], np.zeros(3)))
    assert largest_z(run_chain(step, start, "gamma", 1200), exact) > 6


def test_matches_enumeration_and_a_wrong_rule_does_not(discrete, monkeypatch):
    model, step = discrete
    draws = run_chain(step, model.initial_point(), "gamma", 4000)
    assert largest_z(draws, discrete_inclusion()) < 4
    assert draws.sum(axis=(1, 2)).max() == 2
    monkeypatch.setattr(step, "_leeway", lambda count: 1.5 * step.rng.logistic(size=count))
    draws = run_chain(step, model.initial_point(), "gamma", 4000)
    assert largest_z(draws, discrete_inclusion()) > 6


def test_follows_new_data(discrete):
    model, step = discrete
    pm.set_data({"rate": 0.7}, model=model)
    point = {"gamma": np.zeros((1, 3), int), "strong": np.array(0)}
    draws = run_chain(step, point, "gamma", 2000)
    pm.set_data({"rate": 0.3}, model=model)
    assert largest_z(draws, discrete_inclusion(0.7)) < 4
    assert not point["gamma"].any()


def test_one_seed_gives_one_chain_even_after_pickling(spike_and_slab):
    model, step = spike_and_slab
    start = model.initial_point()
    first = run_chain(step, start, "beta", 50, tune=30)
    copy = cloudpickle.loads(cloudpickle.dumps(step))
    np.testing.assert_array_equal(run_chain(copy, start, "beta", 50, tune=30), first)
    assert (run_chain(step, start, "beta", 50, tune=30, seed=1) != first).any()


def test_compiled_loop_matches_a_plain_one(spike_and_slab):
    model, step = spike_and_slab
    rng = np.random.default_rng(0)

    def density(state):
        gamma, beta = state[:3], state[3:]
        return log_likelihood(gamma * beta) + gamma.sum() * np.log(0.3 / 0.7) - beta @ beta / 2

    for _ in range(20):
        where = rng.integers(3, size=(12, 1)) + np.array([0, 3])
        values = np.column_stack([rng.integers(2, size=12), rng.standard_normal(12)])
        trials = Trials(where, values, rng.gumbel(size=12), rng.random(12) < 0.5)
        state = np.zeros(6)
        best = density(state)
        for positions, new, bonus, follows in zip(*trials, strict=True):
            best = best if follows else density(state)
            changed = state.copy()
            changed[positions] = new
            if density(changed) + bonus > best:
                state, best = changed, density(changed) + bonus
        point = step._loop(model.initial_point(), trials)
        np.testing.assert_array_equal(np.r_[point["gamma"], point["beta"]], state)


def test_exchanges_move_where_no_single_flip_can():
    weights = np.array([1.0, 2.0, 3.0, 4.0])
    with pm.Model() as model:
        pick = pm.Bernoulli("pick", weights / (1 + weights), shape=4, initval=[1, 0, 0, 0])
        pm.Potential("just_one", pm.math.switch(pm.math.eq(pick.sum(), 1), 0, -np.inf))
        draws = run_chain(BinaryGibbs([pick]), model.initial_point(), "pick", 4000)
    assert largest_z(draws, weights / weights.sum()) < 4


def test_refuses_what_is_not_binary():
    with pm.Model():
        gamma, three = pm.Bernoulli("gamma", 0.5, shape=2), pm.Categorical("three", [0.4, 0.3, 0.3])
        slope = pm.Normal("slope")
        for variable in (three, slope):
            with pytest.raises(ValueError, match=f"'{variable.name}' can be other than 0 or 1"):
                BinaryGibbs([variable])
        with pytest.raises(ValueError, match="same shape"):
            BinaryGibbs([gamma], coefficients=[slope])
        with pytest.raises(ValueError, match="sweeps"):
            BinaryGibbs([gamma], sweeps=0)
