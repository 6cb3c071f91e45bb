"""Copies of a model, interventions on it, and its pickles."""

import subprocess
import sys

import cloudpickle
import numpy as np
import pymc as pm
import pytest
from plain_selection import simulate

import bayesift as bs
from bayesift.custom_steps import HistogramStep, StepDeclined, ZellnerStep
from bayesift.models import histogram, zellner

PYTHON = {"mode": "FAST_COMPILE"}
X, Y = simulate(0, n=12, p=3)
POINT = {"gamma": np.ones(3, "int8"), "beta_raw": np.ones(3)}


def prior_of_slopes(model):
    return model.compile_logp([model["beta_raw"]], **PYTHON)(model.initial_point() | POINT)


@pytest.mark.parametrize("copy", [pm.do, pm.observe])
def test_the_g_prior_of_a_copy_follows_its_own_data(copy):
    def declared(X, w):
        return zellner(X, Y, prior=bs.priors.Zellner(3), weights=w)

    w, fixed = np.linspace(1, 2, 12), {"sigma": 1.0}
    original = declared(X, np.ones(12))
    copied, untouched = copy(original, fixed), copy(original, fixed)
    before = prior_of_slopes(untouched)
    pm.set_data({"X": 10 * X, "weights": w}, model=copied)
    pm.set_data({"X": X**2}, model=original)
    assert prior_of_slopes(copied) == pytest.approx(
        prior_of_slopes(copy(declared(10 * X, w), fixed))
    )
    assert prior_of_slopes(untouched) == pytest.approx(before)


def test_an_intervention_on_x_reaches_the_prior_and_its_draws():
    model = pm.do(zellner(X, Y, prior="unit-information"), {"sigma": 1.0, "gamma": POINT["gamma"]})
    plain, scaled = (
        pm.draw(each["beta"], random_seed=0, **PYTHON)
        for each in (model, pm.do(model, {"X": 10 * X}))
    )
    assert scaled == pytest.approx(plain / 10)


def test_interventions_on_deterministics_act_on_the_density():
    model = zellner(X, Y, prior=bs.priors.Zellner(3))
    slopes, wider = np.array([0.0, 2.0, -1.0]), zellner(X, Y, prior=bs.priors.Zellner(50))
    assert prior_of_slopes(pm.do(model, {"g": 50.0})) == pytest.approx(prior_of_slopes(wider))
    fixed = pm.do(model, {"beta": slopes, "intercept": 4.0, "sigma": 1e-9})
    fixed = pm.do(fixed, {"gamma": np.zeros(3, "int8"), "beta_raw": np.zeros(3)})
    assert pm.draw(fixed["y"], **PYTHON) == pytest.approx(4 + X @ slopes)


@pytest.mark.filterwarnings("ignore:Intervention expression references")
@pytest.mark.parametrize(
    "intervention",
    [
        lambda m: {"beta": np.ones(3)},
        lambda m: {"g": 50.0},
        lambda m: {"intercept": 0.0},
        lambda m: {"beta": 2 * m["beta"]},
        lambda m: {"beta": 2 * m["beta_raw"]},
        lambda m: {"X": 2 * m["X"]},
    ],
)
def test_the_step_declines_an_intervention_that_it_would_ignore(intervention):
    model = zellner(X, Y, prior="unit-information")
    changes = intervention(model)
    with pytest.raises(StepDeclined, match=f"'{next(iter(changes))}' has been"):
        ZellnerStep(model=pm.do(model, changes))


def test_the_steps_serve_a_copy_with_other_data():
    model = pm.observe(pm.do(zellner(X, Y), {"X": X + 1}), {"y": Y + 100})
    point = ZellnerStep(model=model, rng=0).step({"gamma": POINT["gamma"]})[0]
    assert point["centred_intercept"] > 50
    with pytest.raises(StepDeclined, match="'beta' has been set"):
        HistogramStep(model=pm.do(histogram(X, Y), {"beta": np.ones(3)}))


def test_an_unpickled_model_keeps_its_step(tmp_path):
    with pm.Model() as model:
        bs.models.add_histogram(X, Y, prefix="a")
        bs.models.add_zellner(X, Y + 1, prefix="b")
    (tmp_path / "model").write_bytes(cloudpickle.dumps(model))
    program = (
        "import pickle, sys, pymc.sampling.mcmc as mcmc;"
        "model = pickle.load(open(sys.argv[1], 'rb'));"
        "print(sorted(kind.name for kind in mcmc.assign_step_methods(model)[1]))"
    )
    command = [sys.executable, "-c", program, tmp_path / "model"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert done.stdout.strip() == "['histogram', 'zellner']"
