"""The jobs that no peer has, and that keep a user waiting longest.

    python benchmarks/long_waits.py [predict] [groups] [pymc] [compiling]

Each gives the median and the worst of its data sets, in elapsed seconds up to the printed answer.
"""

import argparse
import logging
import os
import tempfile
import time
import warnings
from collections.abc import Callable
from functools import partial

import numpy as np
from panel_data import chain
from peers import chosen_parts, run_python, verdict

import bayesift as bs
from bayesift.models.families import FAMILIES

FIRST_FIT = """
import sys, time, warnings, numpy as np, bayesift as bs
warnings.simplefilter("ignore")
X = np.random.default_rng(0).normal(size=(200, 40))
y, call = X[:, 0] + X[::-1, 1], getattr(bs, sys.argv[1])
start = time.perf_counter()
str(call(X, y if sys.argv[2] == "gaussian" else y > 0, draws=20, tune=10))
print(time.perf_counter() - start)
"""
select = partial(bs.select, progressbar=False, random_seed=0)


def seconds(call: Callable[[], object]) -> float:
    start = time.perf_counter()
    str(call())
    return time.perf_counter() - start


def show(job: str, found: list[float], target: float, unit: str = "s") -> None:
    said = f"median {np.median(found):.3g} {unit}, worst {max(found):.3g}"
    print(f"{job}: {said}; target {target}: {verdict(max(found) <= target)}", flush=True)


def simulate(family: str, n: int, p: int, groups: int = 1, level: float = 0.0) -> tuple:
    """X, a response with three effects and any groups' effects, and the groups."""
    rng, site = np.random.default_rng(n + p), np.arange(n) % groups
    X = chain(n, p, 0.4, rng)
    eta = level + X[:, :3] @ [0.5, -0.4, 0.2] + (groups > 1) * rng.standard_normal(groups)[site]
    return X, FAMILIES[family].draw(rng, 1, eta, [2.0], 1.0), site


def predict() -> None:
    for family in "bernoulli", "negative-binomial":
        found = []
        for n, p, level in (300, 5, 0.0), (500, 15, 1.0), (3000, 10, 2.0):
            fit = select(*simulate(family, n, p, level=level)[:2], family=family)
            new = simulate(family, 100_000, p)[0]
            fit.predict(new[:1000])
            found.append(seconds(partial(fit.predict, new)))
        show(f"predict, 100,000 rows, {family}", found, 2)


def groups() -> None:
    X, y, site = simulate("bernoulli", 300, 5, 30)
    str(select(X, y, groups=site))
    found = []
    for n, p in (15_000, 5), (25_000, 8), (50_000, 10):
        X, y, site = simulate("bernoulli", n, p, 5000)
        found.append(seconds(partial(select, X, y, groups=site)))
    show(f"A binary response in 5,000 groups, {np.round(found)}", found, 30)


def pymc() -> None:
    import pymc as pm

    def sample(X: np.ndarray, y: np.ndarray, site: np.ndarray, **options: int) -> object:
        with bs.models.zellner(X, y, groups=site):
            return pm.sample(progressbar=False, **options)

    sample(*simulate("gaussian", 60, 4, 10), draws=10, tune=10, chains=1)
    found = []
    for sizes in (60, 5, 10), (300, 10, 50), (3000, 15, 500):
        X, y, site = simulate("gaussian", *sizes)
        str(select(X, -y, groups=site))
        # The one-call fit has as many draws, and pm.sample also tunes for 300.
        ours = seconds(partial(select, X, y, groups=site))
        found.append(seconds(partial(sample, X, y, site, chains=4, tune=300)) / ours)
    show("pm.sample with groups, over the one-call fit", found, 5, "times")


def compiling() -> None:
    for call in "select", "functional":
        for family in "gaussian", "bernoulli":
            with tempfile.TemporaryDirectory() as empty:
                env = os.environ | {"NUMBA_CACHE_DIR": empty}
                took = run_python("-c", FIRST_FIT, call, family, env=env)
            print(f"The first sampled bs.{call}, {family}: {took:.0f} s", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    for part in chosen_parts(parser, predict, groups, pymc, compiling)[1]:
        part()
