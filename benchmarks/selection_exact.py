"""Exact variable selection beside R's BAS and BMS, and the step beside PyMC's stock samplers.

python benchmarks/selection_exact.py [speed] [memory] [rows] [step] [refits] [startup] [demo]

--skip-peers measures bayesift alone. Skipped subtrees and clusters are in selection_scale.py.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial

import numpy as np
from peers import chosen_parts, peak_megabytes, r_version, run_python, run_r, verdict

import bayesift as bs
from bayesift.custom_steps.selection.table import shared_entries
from bayesift.priors import Zellner

BAS = """
data <- data.frame(y = y, X)
for (method in c("BAS", "deterministic")) {
  put(method, seconds(fit <- BAS::bas.lm(y ~ ., data, prior = "hyper-g-n", method = method,
    modelprior = BAS::beta.binomial(1, 1), n.models = 2^ncol(X))))
  put("inclusion", fit$probne0[-1])
  rm(fit)
}
"""
BMS = """
library(BMS)
put("seconds", seconds(fit <- bms(data.frame(y = y, X), mcmc = "enumerate", g = "UIP",
  mprior = "random", mprior.size = ncol(X) / 2, nmodel = 10, user.int = FALSE, g.stats = FALSE)))
put("inclusion", coef(fit, order.by.pip = FALSE)[, "PIP"])
"""
FIT = "import bayesift as bs; fit = bs.select('bodyfat ~ .', bs.datasets.bodyfat())"
PROGRAMS = {
    "bare import": "import numba, pandas, scipy.linalg, scipy.special; print(0)",
    "inclusion": f"{FIT}; print(fit.inclusion.max())",
    "printed fit": f"{FIT}; print(len(repr(fit)))",
}


def simulate(n: int, p: int) -> tuple[np.ndarray, np.ndarray]:
    """Columns correlated at 0.3, and five effects from faint to clear."""
    rng = np.random.default_rng(p)
    X = rng.standard_normal((n, p))
    X += np.sqrt(0.3 / 0.7) * rng.standard_normal((n, 1))
    return X, X[:, :5] @ [0.1, -0.2, 0.3, -0.5, 1.0] + rng.standard_normal(n)


def answer(X: np.ndarray, y: np.ndarray, prior: str = "hyper-g/n") -> np.ndarray:
    """The whole call, with the posterior means and the top models, as the first of its shape."""
    shared_entries.cache_clear()
    fit = bs.select(X, y, prior=prior, method="exact", progressbar=False)
    assert len(fit.coefficients) > len(fit.top_models(5)) > 0
    return fit.inclusion.to_numpy()


def median_seconds(call: Callable[[], object], repeats: int) -> float:
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return float(np.median(times))


def speed(peers: bool) -> None:
    print("Enumeration, n = 200, beta-binomial model prior")
    X, y = simulate(200, 20)
    wider = simulate(200, 25)
    inclusion = answer(X, y)
    ours = median_seconds(lambda: answer(X, y), 21)
    ours_25 = median_seconds(lambda: answer(*wider), 3)
    print(f"  bayesift, hyper-g/n: {ours:.4f} s at p = 20, {ours_25:.2f} s at p = 25")
    if peers and (version := r_version("BAS")):
        result = run_r(BAS, X=X, y=y)
        theirs = min(result["BAS"][0], result["deterministic"][0])
        gap = np.abs(result["inclusion"] - inclusion).max()
        print(f"  BAS {version}, the faster of its two ways: {theirs:.2f} s at p = 20")
        print(f"    inclusion differs by at most {gap:.1e} (BAS uses Laplace's approximation)")
        print(f"    {theirs / ours:.0f} times as fast, target 500: {verdict(theirs >= 500 * ours)}")
        print(f"    our p = 25 before its p = 20: {verdict(ours_25 < theirs)}")
    if peers and (version := r_version("BMS")):
        result = run_r(BMS, X=X, y=y)
        theirs = result["seconds"][0]
        gap = np.abs(result["inclusion"] - answer(X, y, "unit-information")).max()
        ours = median_seconds(lambda: answer(X, y, "unit-information"), 7)
        print(f"  BMS {version}, g = n: {theirs:.1f} s at p = 20, bayesift {ours:.3f} s")
        print(f"    inclusion differs by at most {gap:.1e}; {theirs / ours:.0f} times as fast")


def measure_one(n: int, p: int) -> dict[str, float]:
    """Run in a process of its own, since a peak in memory never comes down."""
    answer(*simulate(200, 15))
    before = peak_megabytes()
    X, y = simulate(n, p)
    seconds = median_seconds(lambda: answer(X, y), 1 if p > 20 else 3)
    return {"seconds": seconds, "peak": peak_megabytes(), "added": peak_megabytes() - before}


def memory(peers: bool) -> None:
    print("Peak memory of the whole process, n = 200")
    answer(*simulate(200, 15))
    runs = {p: run_python(__file__, "--one", 200, p) for p in (20, 28)}
    for p, run in runs.items():
        print(f"  p = {p}: {run['peak']:.0f} MB, {run['seconds']:.2f} s")
    ratio = runs[28]["peak"] / runs[20]["peak"]
    print(f"  ratio {ratio:.2f}, target 1.2: {verdict(ratio <= 1.2)}")


def rows(peers: bool) -> None:
    print("Growth with the rows, p = 15; memory includes the data, 128 bytes a row")
    answer(*simulate(200, 15))
    runs = {n: run_python(__file__, "--one", n, 15) for n in (10_000, 100_000, 1_000_000)}
    for n, run in runs.items():
        print(f"  n = {n:>9,}: {run['seconds']:.3f} s, {run['added']:.0f} MB more than at n = 200")
    for key, label in (("seconds", "time"), ("added", "memory")):
        power = np.log10(runs[1_000_000][key] / runs[100_000][key])
        print(f"  over the last tenfold step, {label} grows as n^{power:.2f}")


def step(peers: bool) -> None:
    import arviz as az
    import pymc as pm

    print("Effective draws of gamma a second on body fat: hyper-g, 4 chains in one process")
    data = bs.datasets.bodyfat()
    X, y = data.drop(columns="bodyfat"), data["bodyfat"]
    exact = bs.select(X, y, prior="hyper-g").inclusion.to_numpy()
    # An indicator that hardly ever moves has no effective sample size to speak of.
    moving = (exact > 0.01) & (exact < 0.99)
    rates = {}
    for name in ("auto", "collapsed", "stock")[: 2 + peers]:
        with bs.models.zellner(X, y, prior="hyper-g") as model:
            if name == "stock":
                rest = [rv for rv in model.free_RVs if rv.name != "gamma"]
                steps = [pm.BinaryGibbsMetropolis([model["gamma"]]), pm.NUTS(rest)]
            else:
                steps = [bs.custom_steps.ZellnerStep(sampler=name)]
            options = {"step": steps, "cores": 1, "random_seed": 1, "quiet": True}
            options["compute_convergence_checks"] = False
            pm.sample(draws=2, tune=2, chains=1, **options)
            posterior = pm.sample(draws=2000, tune=1000, chains=4, **options).posterior
        gamma = posterior["gamma"].to_numpy().astype(float)
        ess = [float(az.ess(gamma[..., j], method="mean")) for j in np.flatnonzero(moving)]
        seconds = posterior.attrs["sampling_time"]
        rates[name] = np.array([np.min(ess), np.median(ess)]) / seconds
        print(
            f"  {name}: {seconds:.2f} s, tuning included; {rates[name][0]:,.1f} a second at worst, "
            f"median {rates[name][1]:,.1f}; off by {np.abs(gamma.mean((0, 1)) - exact).max():.3f}"
        )
    for name in ("auto", "collapsed") if peers else ():
        worst, median = rates[name] / rates["stock"]
        print(
            f"  {name}: {worst:.0f} times as many at worst, {median:.0f} at the median, "
            f"target 500: {verdict(min(worst, median) >= 500)}"
        )


def refits(peers: bool) -> None:
    print("Checks of an exact fit, against the same refits through bs.select, one after another")
    priors, gs = ["hyper-g", "zellner-siow", "jeffreys", "bric"], 10.0 ** np.arange(6)
    for p in 13, 16, 20, 23:
        X, y = simulate(200, p)
        fit = bs.select(X, y, method="exact", progressbar=False)
        folds = np.arange(len(y)) % 10
        checks = {
            "cross_validate": (
                partial(fit.cross_validate, folds),
                [{"X": X[folds != fold], "y": y[folds != fold]} for fold in range(10)],
            ),
            "sensitivity": (
                partial(fit.sensitivity, priors, g=gs),
                [{"X": X, "y": y, "prior": one} for one in priors + [Zellner(g) for g in gs]],
            ),
        }
        for name, (check, calls) in checks.items():
            turns = [check, partial(refit, calls)]
            ours, alone = np.median([[afresh(turn) for turn in turns] for _ in range(7)], axis=0)
            print(
                f"  p = {p}, {name}: {ours:.3f} s against {alone:.3f} s, ratio {ours / alone:.2f}, "
                f"target 1: {verdict(ours <= alone)}"
            )


def refit(calls: list[dict]) -> None:
    for call in map(dict, calls):
        bs.select(call.pop("X"), call.pop("y"), method="exact", progressbar=False, **call)


def afresh(call: Callable[[], object]) -> float:
    shared_entries.cache_clear()
    return median_seconds(call, 1)


def startup(peers: bool) -> None:
    print("From a new process to the body fat answer")
    with tempfile.TemporaryDirectory() as cache:
        # Python's own bytecode is there from the start, as it is after pip has installed.
        env = {**os.environ, "PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": f"{cache}/py"}
        run_python("-c", PROGRAMS["printed fit"], env=env)
        env["NUMBA_CACHE_DIR"] = f"{cache}/numba"
        runs = {name: partial(run_python, "-c", code, env=env) for name, code in PROGRAMS.items()}
        first = {name: median_seconds(run, 1) for name, run in runs.items()}
        later = np.median([[median_seconds(r, 1) for r in runs.values()] for _ in range(5)], axis=0)
    for name, seconds in zip(runs, later, strict=True):
        print(
            f"  {name}: {first[name]:.2f} s the first time, then {seconds:.2f} s, "
            f"{seconds / later[0]:.2f} times the bare import"
        )


def demo(peers: bool) -> None:
    print("bayesift demo")
    with tempfile.TemporaryDirectory() as folder:
        env = {**os.environ, "PYTHONDONTWRITEBYTECODE": "", "NUMBA_CACHE_DIR": folder}
        command = [sys.executable, "-m", "bayesift", "demo", "--output", folder]
        run = partial(subprocess.run, command, env=env, check=True, capture_output=True)
        first, later = median_seconds(run, 1), median_seconds(run, 3)
    print(f"  {first:.1f} s the first time, then {later:.1f} s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--skip-peers", action="store_true", help="measure bayesift alone")
    parser.add_argument("--one", nargs=2, type=int, help=argparse.SUPPRESS)
    options, parts = chosen_parts(parser, speed, memory, rows, step, refits, startup, demo)
    if options.one:
        print(json.dumps(measure_one(*options.one)))
        return
    for part in parts:
        part(not options.skip_peers)


if __name__ == "__main__":
    main()
