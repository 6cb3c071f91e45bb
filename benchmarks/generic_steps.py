"""BinaryGibbs and GridGibbs beside PyMC's own steps for discrete variables.

python benchmarks/generic_steps.py [logistic] [network] [change_point] [sweeps]

Every run is `pm.sample` with 4 chains in one process, and NUTS for the continuous variables.
Times are processor seconds. Sampling includes tuning, and the whole call adds building the steps,
with PyTensor's cache warm. `sweeps` times one sweep of the binary steps alone.
"""

import sys
import time
from collections.abc import Callable
from typing import Any

import arviz as az
import numpy as np
import pymc as pm

from bayesift.custom_steps import BinaryGibbs, GridGibbs

Steps = dict[str, Callable[[], Any]]


def logistic() -> tuple[pm.Model, Steps]:
    """Logistic spike-and-slab: 200 rows, 20 columns with neighbours correlated at 0.8"""
    rng = np.random.default_rng(0)
    lags = np.abs(np.arange(20)[:, None] - np.arange(20))
    X = rng.multivariate_normal(np.zeros(20), 0.8**lags, size=200, method="cholesky")
    y = rng.logistic(size=200) < X[:, [2, 9, 16]] @ [1.0, -0.7, 0.5]
    with pm.Model() as model:
        gamma = pm.Bernoulli("target", 0.2, shape=20)
        beta = pm.Normal("beta", 0, 2.5, shape=20)
        pm.Bernoulli("y", logit_p=pm.Normal("intercept") + X @ (gamma * beta), observed=y)
    return model, {
        "BinaryGibbsMetropolis": lambda: pm.BinaryGibbsMetropolis([gamma]),
        "BinaryGibbs": lambda: BinaryGibbs([gamma]),
        "BinaryGibbs, coefficients": lambda: BinaryGibbs([gamma], coefficients=[beta]),
    }


def network() -> tuple[pm.Model, Steps]:
    """Binary variables alone: 60 hidden causes of 80 noisy sums"""
    rng = np.random.default_rng(0)
    wiring = (rng.random((80, 60)) < 0.05).astype(float)
    y = wiring @ (rng.random(60) < 0.3) + rng.standard_normal(80)
    with pm.Model() as model:
        causes = pm.Bernoulli("target", 0.3, shape=60)
        pm.Normal("y", wiring @ causes, 1, observed=y)
    return model, {
        "BinaryGibbsMetropolis": lambda: pm.BinaryGibbsMetropolis([causes]),
        "BinaryGibbs": lambda: BinaryGibbs([causes]),
    }


def change_point() -> tuple[pm.Model, Steps]:
    """A change in the rate of 120 counts"""
    t = np.arange(120)
    counts = np.random.default_rng(0).poisson(np.where(t < 45, 3.0, 1.2))
    with pm.Model() as model:
        change = pm.Categorical("target", np.full(120, 1 / 120))
        rates = pm.Exponential("rates", 0.5, shape=2)
        pm.Poisson("counts", pm.math.switch(t < change, rates[0], rates[1]), observed=counts)
    stock = pm.CategoricalGibbsMetropolis
    return model, {
        "CategoricalGibbsMetropolis": lambda: stock([change]),
        "the same, proportional": lambda: stock([change], proposal="proportional"),
        "GridGibbs": lambda: GridGibbs([change]),
    }


def run(make: Callable[[], Any]) -> tuple[np.ndarray, float, float]:
    """Draws, (chain, draw, element), and the seconds of sampling and of the whole call."""
    options = {"cores": 1, "random_seed": 1, "quiet": True, "compute_convergence_checks": False}
    pm.sample(2, tune=2, chains=1, step=make(), **options)
    clock = [time.process_time()]
    options["callback"] = lambda **_: clock.append(time.process_time())
    draws = pm.sample(1500, tune=400, chains=4, step=make(), **options).posterior["target"]
    whole = time.process_time() - clock[0]
    return draws.to_numpy().reshape(4, 1500, -1).astype(float), clock[-1] - clock[1], whole


def compare(problem: Callable[[], tuple[pm.Model, Steps]]) -> None:
    model, steps = problem()
    print(f"{problem.__doc__}\n{'':30}sampling  whole call  least ESS  a second   ratio  off by")
    with model:
        runs = {name: run(make) for name, make in steps.items()}
    reference = list(runs.values())[-1][0]
    # An element that hardly ever moves has no effective sample size to speak of.
    moving = np.flatnonzero(reference.var(axis=(0, 1)) > 0.02)
    rates = []
    for name, (draws, seconds, whole) in runs.items():
        ess = min(float(az.ess(draws[..., j])) for j in moving)
        rates.append(ess / seconds)
        gap = np.abs((draws - reference).mean(axis=(0, 1))).max()
        print(
            f"  {name:28}{seconds:6.1f} s{whole:10.1f} s{ess:11,.0f}{rates[-1]:10,.1f}"
            f"{rates[-1] / rates[0]:8.1f}{gap:8.3f}",
            flush=True,
        )


def sweeps() -> None:
    print(f"Microseconds a sweep under PyMC {pm.__version__}")
    for problem in logistic, network:
        model, makers = problem()
        with model:
            steps = {name: makers[name]() for name in ("BinaryGibbsMetropolis", "BinaryGibbs")}
        point, best = model.initial_point(), dict.fromkeys(steps, np.inf)
        if "beta" in point:
            point["beta"] = np.random.default_rng(0).normal(0, 2.5, 20)
            point["beta"][[2, 9, 16]] = 1.0, -0.7, 0.5
        for _ in range(6):
            for name, step in steps.items():
                start = time.process_time()
                for _ in range(100):
                    point, _ = step.step(point)
                best[name] = min(best[name], (time.process_time() - start) * 1e4)
        print(f"  {problem.__name__}: " + ", ".join(f"{k} {v:.0f}" for k, v in best.items()))


if __name__ == "__main__":
    problems = {problem.__name__: problem for problem in (logistic, network, change_point)}
    for name in sys.argv[1:] or [*problems, "sweeps"]:
        sweeps() if name == "sweeps" else compare(problems[name])
