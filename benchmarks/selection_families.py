"""Time variable selection for binary and count responses, beside BAS's bas.glm and millipede.

python benchmarks/selection_families.py [efficiency] [large] [groups] [sites] [rare]

Each figure is given in elapsed seconds and in processor seconds, which count every core.
"""

import argparse
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path
from typing import Any

import numpy as np
from peers import chosen_parts, peak_megabytes, r_version, run_python, run_r, verdict
from scipy.special import expit

import bayesift as bs

EFFECTS = np.array([1, -1, 0.8, -0.8, 0.6, -0.6, 0.5, -0.4, 0.3, 0.2])
BAS_ITERATIONS, MILLIPEDE_ITERATIONS = 10_000, 1000

# It starts at the true model, and so is spared a burn-in.
SAMPLE = """
data <- data.frame(y = y, X)
inclusion <- matrix(0, seeds, ncol(X))
times <- matrix(0, seeds, 2)
for (seed in seq_len(seeds)) {
  set.seed(seed)
  taken <- system.time(fit <- BAS::bas.glm(y ~ ., data = data, family = binomial(),
    betaprior = BAS::g.prior(as.double(nrow(X))), modelprior = BAS::Bernoulli(10 / ncol(X)),
    method = "MCMC", bestmodel = c(1, truth), n.models = iterations, MCMC.iterations = iterations))
  times[seed, ] <- c(taken[["elapsed"]], taken[["user.self"]])
  inclusion[seed, ] <- fit$probne0.MCMC[-1]
}
put("inclusion", inclusion)
put("seconds", times)
"""
# Its slab has a fixed variance, which is set to ours for a column on its own.
MILLIPEDE = """
import json, sys, time
import millipede, numpy as np, pandas as pd, torch

torch.set_num_threads(1)
data = pd.DataFrame(np.load(sys.argv[1])).rename(columns=str)
counts, seeds, iterations = map(int, sys.argv[2:])

def run(seed, iterations):
    start = np.array([time.perf_counter(), time.process_time()])
    if counts:
        selector = millipede.NegativeBinomialLikelihoodVariableSelector(
            data.assign(offset=0.0), "0", "offset", S=10.0, tau=1.0)
    else:
        selector = millipede.BernoulliLikelihoodVariableSelector(data.copy(), "0", S=10.0, tau=0.25)
    selector.run(T=iterations, T_burnin=iterations // 4, verbosity=None, seed=seed)
    return list([time.perf_counter(), time.process_time()] - start), selector.pip.tolist()

run(0, 20)
print(json.dumps([run(seed, iterations) for seed in range(seeds)]))
"""
LARGE = """
import json, sys
import selection_families as benchmark
print(json.dumps(benchmark.fit_large(*map(int, sys.argv[1:]))))
"""


def simulate(n: int, p: int, counts: bool = False, gain: float = 1.0) -> tuple[np.ndarray, ...]:
    """Neighbouring columns correlated at 0.6, and ten evenly spaced effects."""
    rng = np.random.default_rng(p)
    X = rng.standard_normal((n, p))
    for j in range(1, p):
        X[:, j] = 0.6 * X[:, j - 1] + 0.8 * X[:, j]
    truth = np.arange(p) % (p // 10) == p // 20
    eta = gain * X[:, truth] @ EFFECTS
    y = (
        rng.negative_binomial(3, 3 / (3 + np.exp(eta / 2)))
        if counts
        else rng.random(n) < expit(eta)
    )
    return X, y.astype(float), truth


def timed(*data: Any, **options: Any) -> tuple[Any, np.ndarray]:
    start = np.array([time.perf_counter(), time.process_time()])
    fit = bs.select(*data, **options, progressbar=False)
    fit.inclusion  # noqa: B018
    return fit, np.array([time.perf_counter(), time.process_time()]) - start


def warm_up(*data: Any, **options: Any) -> None:
    with warnings.catch_warnings(action="ignore"):
        timed(*data, **options, draws=10, tune=0, chains=1)


def shown(pair: np.ndarray, form: str = ".2f") -> str:
    return f"{pair[0]:{form}} elapsed, {pair[1]:{form}} processor"


def cost(seconds: Any, inclusion: Any) -> np.ndarray:
    """Seconds times the summed variance of the inclusion probabilities between seeds."""
    return np.asarray(np.mean(seconds, axis=0) * np.var(inclusion, axis=0, ddof=1).sum())


def efficiency(options: argparse.Namespace) -> None:
    print(f"Seconds × summed variance over {options.seeds} seeds, n = 500")
    probe = subprocess.run([options.millipede, "-c", "import millipede"], capture_output=True)
    if probe.returncode:
        print("millipede is not installed, so it is left out of the comparison.")
    for p, counts in (100, False), (1000, False), (1000, True):
        X, y, truth = simulate(500, p, counts)
        priors = {"prior": "unit-information", "model_prior": bs.priors.Bernoulli(10 / p)}
        warm_up(X, y, **priors)
        runs = [timed(X, y, **priors, random_seed=seed) for seed in range(options.seeds)]
        ours = [seconds for _, seconds in runs], [fit.inclusion for fit, _ in runs]
        print(f"  {runs[0][0].family}, p = {p}: {shown(np.mean(ours[0], axis=0))}")
        peers = {}
        if not counts and r_version("BAS"):
            found = run_r(
                SAMPLE, X=X, y=y, truth=truth, seeds=options.seeds, iterations=BAS_ITERATIONS
            )
            peers["bas.glm"] = 50, found["seconds"], found["inclusion"]
        if not probe.returncode:
            with tempfile.TemporaryDirectory() as folder:
                np.save(path := Path(folder) / "data.npy", np.column_stack([y, X]))
                given = path, int(counts), options.seeds, MILLIPEDE_ITERATIONS
                made = run_python("-c", MILLIPEDE, *given, python=options.millipede)
            peers["millipede"] = 5, *zip(*made, strict=True)
        for name, (target, *theirs) in peers.items():
            ratio = cost(*theirs) / cost(*ours)
            gap = np.abs(np.mean(theirs[1], axis=0) - np.mean(ours[1], axis=0)).max()
            print(f"    {name}: {shown(np.mean(theirs[0], axis=0))}; inclusion within {gap:.2f}")
            met = verdict(ratio[0] >= target)
            print(f"      ratio {shown(ratio, '.0f')}; target {target}: {met}", flush=True)


def fit_large(n: int, p: int) -> str:
    X, y, truth = simulate(n, p, gain=min(np.sqrt(1000 / n), 1))
    fit, seconds = timed(X, y, random_seed=0)
    found, megabytes = fit.inclusion.to_numpy() > 0.5, peak_megabytes()
    return (
        f"{fit.method}, {shown(seconds, '.1f')}, {megabytes:.0f} MB, converged: {fit.converged}, "
        f"{found[truth].sum()} effects and {found[~truth].sum()} others found; target a minute and "
        f"2 GB: {verdict(seconds[0] < 60 and megabytes < 2000)}"
    )


def large(options: argparse.Namespace) -> None:
    for n, p in (100_000, 20), (1000, 20_000):
        said = run_python("-c", LARGE, n, p, cwd=Path(__file__).parent)
        print(f"Logistic, n = {n:,}, p = {p:,}: {said}", flush=True)


def groups(options: argparse.Namespace) -> None:
    X, _, truth = simulate(816, 30)
    rng, site = np.random.default_rng(0), np.arange(816) % 48
    y = rng.random(816) < expit(X[:, truth] @ EFFECTS + rng.standard_normal(48)[site])
    warm_up(X, y, groups=site)
    (_, plain), (fit, grouped) = timed(X, y), timed(X, y, groups=site)
    ratio = grouped / plain
    print(f"Logistic, 816 rows in 48 groups, p = 30: {shown(grouped)}, converged: {fit.converged}")
    print(f"  times that without groups: {shown(ratio)}; target 3: {verdict(ratio[0] <= 3)}")


def sites(options: argparse.Namespace) -> None:
    rng, site = np.random.default_rng(0), np.repeat(np.arange(15), 8)
    short = {"draws": 500, "tune": 100, "chains": 2, "random_seed": 0}
    for family in "bernoulli", "poisson":
        found = []
        for _ in range(30):
            X, eta = rng.standard_normal((15, 5))[site], rng.standard_normal(15)[site]
            y = (
                rng.poisson(np.exp(1 + eta))
                if family == "poisson"
                else rng.random(120) < expit(eta)
            )
            with warnings.catch_warnings(action="ignore"):
                fits = [timed(X, y, family=family, groups=g, **short)[0] for g in (None, site)]
            found.append([fit.inclusion > 0.5 for fit in fits])
        plain, grouped = np.mean(found, axis=(0, 2))
        print(f"{family}, 15 sites of 8 rows: useless site-level columns above one half are")
        print(f"  {grouped:.1%} with the grouping and {plain:.1%} without")


def rare(options: argparse.Namespace) -> None:
    rng, y, tops = np.random.default_rng(0), 1.0 * (np.arange(1000) < 10), []
    for seed in range(20):
        X = 1.0 * rng.permuted(np.tile(np.arange(1000) < 5, (15, 1)), axis=1).T
        fits = [timed(X, y, family=name, random_seed=seed)[0] for name in ("auto", "gaussian")]
        tops.append([fit.inclusion.max() for fit in fits])
    ours, gaussian = (np.array(tops) > 0.95).sum(axis=0)
    print(f"10 events in 1,000 rows, 15 noise indicators of 5 rows: one is above 0.95 in {ours} of")
    print(f"  20 sets ({gaussian} under family='gaussian'); target 1: {verdict(ours <= 1)}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=4)
    parser.add_argument("--millipede", default=sys.executable, help="a Python that has millipede")
    arguments, parts = chosen_parts(parser, efficiency, large, groups, sites, rare)
    for part in parts:
        part(arguments)
