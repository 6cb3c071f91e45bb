"""Variable selection among thousands of candidates, beside BAS's MCMC and millipede.

python benchmarks/selection_wide.py [efficiency] [samplers] [errors] [noise] [hidden] [cores]
    [growth] [--millipede PYTHON] [--skip-peers]

The cost of a sampler is the seconds of one whole call times the variance of its inclusion
probabilities over seeds, summed over the candidates. All three use g = n and independent prior
inclusion of 10 / p. millipede runs under any Python that has it, named by --millipede.
"""

import argparse
import json
import math
import subprocess
import sys
import tempfile
import time
import timeit
import warnings
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from peers import peak_megabytes, r_version, run_python, run_r, verdict

import bayesift as bs

EFFECTS = np.linspace(0.25, 1.0, 10) * (-1) ** np.arange(10)
# Long enough that each peer's set-up and burn-in are a small share of its time.
BAS_ITERATIONS = {100: 300_000, 1000: 300_000}
MILLIPEDE_ITERATIONS = {1000: 4000, 5000: 2000}

# BAS counts its burn-in among its draws, so it is spared one: it starts at the true model.
BAS = """
data <- data.frame(y = y, X)
p <- ncol(X)
inclusion <- matrix(0, seeds, p)
times <- numeric(seeds)
for (seed in seq_len(seeds)) {
  set.seed(seed)
  times[seed] <- seconds(fit <- BAS::bas.lm(y ~ ., data, prior = "g-prior", alpha = nrow(X),
    modelprior = BAS::Bernoulli(10 / p), method = "MCMC", bestmodel = c(1, truth),
    n.models = iterations %/% 4, burnin.iterations = 1, MCMC.iterations = iterations))
  stopifnot(fit$n.Unique < iterations %/% 4)
  inclusion[seed, ] <- fit$probne0.MCMC[-1]
}
put("inclusion", inclusion)
put("seconds", times)
"""
MILLIPEDE = """
import json, sys, time
import numpy as np, pandas as pd
from millipede import NormalLikelihoodVariableSelector

data = pd.DataFrame(np.load(sys.argv[1])).rename(columns=str)
seeds, iterations = map(int, sys.argv[2:])

def run(seed, iterations):
    start = time.perf_counter()
    selector = NormalLikelihoodVariableSelector(
        data, "0", S=10.0, prior="gprior", c=float(len(data)), precompute_XX=True
    )
    selector.run(T=iterations, T_burnin=iterations // 10, verbosity=None, seed=seed)
    return time.perf_counter() - start, selector.pip.tolist()

run(0, 20)
print(json.dumps([run(seed, iterations) for seed in range(seeds)]))
"""


class Runs(NamedTuple):
    seconds: np.ndarray
    inclusion: np.ndarray

    def cost(self, rows: Any = slice(None)) -> float:
        return self.seconds[rows].mean() * self.inclusion[rows].var(axis=0, ddof=1).sum()

    def log_cost_error(self) -> float:
        """The jackknife's standard error."""
        rows = np.arange(len(self.seconds))
        return np.log([self.cost(rows != i) for i in rows]).std() * np.sqrt(len(rows) - 1)

    def __str__(self) -> str:
        seconds, cost = self.seconds.mean(), self.cost()
        return f"{seconds:.2f} s × variance {cost / seconds:.2e} = {cost:.2e}"


def simulate(n: int, p: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Neighbouring columns correlated at 0.6, ten evenly spaced effects, and noise of sd 1."""
    rng = np.random.default_rng(p)
    X = rng.standard_normal((n, p))
    for j in range(1, p):
        X[:, j] = 0.6 * X[:, j - 1] + 0.8 * X[:, j]
    truth = np.arange(p) % (p // 10) == p // 20
    return X, X[:, truth] @ EFFECTS + rng.standard_normal(n), truth


def run_bayesift(X: np.ndarray, y: np.ndarray, seeds: int, **options: Any) -> Runs:
    options |= {"prior": "unit-information", "model_prior": bs.priors.Bernoulli(10 / X.shape[1])}
    bs.select(X, y, **options | {"draws": 20, "tune": 20}, progressbar=False)
    seconds, inclusion = [], []
    for seed in range(seeds):
        start = time.perf_counter()
        inclusion.append(bs.select(X, y, **options, random_seed=seed, progressbar=False).inclusion)
        seconds.append(time.perf_counter() - start)
    return Runs(np.array(seconds), np.array(inclusion))


def run_bas(X: np.ndarray, y: np.ndarray, truth: np.ndarray, seeds: int) -> Runs:
    iterations = BAS_ITERATIONS[X.shape[1]]
    return Runs(**run_r(BAS, X=X, y=y, truth=truth, seeds=seeds, iterations=iterations))


def run_millipede(X: np.ndarray, y: np.ndarray, seeds: int, python: str) -> Runs:
    # Its intercept is inside the g-prior. On centred data that costs just one degree of freedom.
    data = np.column_stack([y, X])
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "data.npy"
        np.save(path, data - data.mean(axis=0))
        iterations = MILLIPEDE_ITERATIONS[X.shape[1]]
        runs = run_python("-c", MILLIPEDE, path, seeds, iterations, python=python)
    return Runs(*map(np.array, zip(*runs, strict=True)))


def compare(name: str, theirs: Runs, ours: Runs, target: int) -> None:
    ratio = theirs.cost() / ours.cost()
    factor = np.exp(np.hypot(theirs.log_cost_error(), ours.log_cost_error()))
    gap = np.abs(theirs.inclusion.mean(axis=0) - ours.inclusion.mean(axis=0)).max()
    print(f"    {name}: {theirs}; mean inclusion within {gap:.3f} of ours")
    print(
        f"      {ratio:,.1f} times better (standard error a factor of {factor:.2f}), "
        f"target {target}: {verdict(ratio >= target)}",
        flush=True,
    )


def efficiency(options: argparse.Namespace) -> None:
    print(f"Seconds × summed variance over {options.seeds} seeds, n = 200")
    bas = not options.skip_peers and r_version("BAS")
    probe = [options.millipede, "-c", "import millipede"]
    millipede = not options.skip_peers and not subprocess.run(probe, capture_output=True).returncode
    if not (millipede or options.skip_peers):
        print("millipede is not installed for that Python, so it is left out of the comparison.")
    for p in options.p:
        X, y, truth = simulate(200, p)
        ours = run_bayesift(X, y, options.seeds)
        print(f"  p = {p:,}\n    bayesift: {ours}", flush=True)
        if bas and p in BAS_ITERATIONS:
            compare(f"BAS {bas}", run_bas(X, y, truth, options.seeds), ours, 100)
        if millipede and p in MILLIPEDE_ITERATIONS:
            compare("millipede", run_millipede(X, y, options.seeds, options.millipede), ours, 10)


def samplers(options: argparse.Namespace) -> None:
    print(f"Our three samplers, by the same measure over {options.seeds} seeds")
    for p in (50, 100, 200, 1000):
        X, y, truth = simulate(200, p)
        twins = X.copy()
        twins[:, np.roll(truth, 1)] = X[:, truth] + 0.03 * X[:, np.roll(truth, 1)]
        for label, columns in (("", X), (", each effect with a near copy", twins)):
            print(f"  p = {p:,}{label}")
            for name in ("gibbs", "collapsed", "wide"):
                runs = run_bayesift(columns, y, options.seeds, sampler=name, draws=250, tune=100)
                print(f"    {name}: {runs}", flush=True)


def errors(options: argparse.Namespace) -> None:
    print(f"The spread over {2 * options.seeds} seeds, over the stated Monte Carlo error")
    for p in (100, 1000):
        X, y, _ = simulate(200, p)
        tables = [bs.select(X, y, random_seed=s).diagnostics() for s in range(2 * options.seeds)]
        found, stated = (np.array([t[name] for t in tables]) for name in ("inclusion", "mcse"))
        spread, stated = found.var(axis=0, ddof=1), np.mean(stated**2, axis=0)
        open_ = np.abs(found.mean(axis=0) - 0.5) < 0.48
        low, median, high = np.sqrt(np.quantile(spread[open_] / stated[open_], [0.1, 0.5, 0.9]))
        print(
            f"  p = {p:,}: {np.sqrt(spread.sum() / stated.sum()):.2f} over all terms; for the "
            f"{open_.sum()} between 0.02 and 0.98, median {median:.2f} and deciles {low:.2f} to "
            f"{high:.2f}",
            flush=True,
        )


def noise(options: argparse.Namespace) -> None:
    print("Pure noise, n = 100 and p = 2,000")
    flat = {"model_prior": "beta-binomial", "max_size": 49}
    for label, prior, sets in (("defaults", {}, 50), ("all sizes up to 49 alike", flat, 10)):
        clean = converged = 0
        for seed in range(sets):
            data = np.random.default_rng([seed, 2000]).standard_normal((100, 2001))
            fit = bs.select(data[:, 1:], data[:, 0], **prior, random_seed=seed)
            clean += fit.inclusion.max() <= 0.5
            converged += fit.converged
        print(f"  {label}: nothing above one half in {clean} of {sets} sets; {converged} converged")
        if not prior:
            print(f"    target 90%: {verdict(clean >= 0.9 * sets)}", flush=True)


def hidden(options: argparse.Namespace) -> None:
    print(f"Equal effects and noise of sd 0.1, n = 100 and p = 2,000, {options.seeds} sets each")
    for count, signs in ((16, [1]), (16, [1, -1]), (22, [1]), (22, [1, -1])):
        found, told, gaps = 0, 0, []
        for seed in range(options.seeds):
            rng = np.random.default_rng([count, seed, 1])
            X, names = rng.standard_normal((100, 2000)), tuple(f"x{j}" for j in range(count))
            y = X[:, :count] @ np.resize(signs, count) + 0.1 * rng.standard_normal(100)
            fit = bs.select(X, y, random_seed=seed)
            if set(names) <= set(fit.median_model):
                found += 1
                continue
            told += any("left unexplained" in said for said in [*fit.warnings, *fit.notes])
            sizes = fit.model_size()["prior"]
            odds = [sizes[len(m)] / math.comb(2000, len(m)) for m in (names, fit.best_model)]
            gaps.append(fit.log_bayes_factor(names, fit.best_model) + np.log(odds[0] / odds[1]))
        print(f"  {count} of {('one sign', 'both signs')[len(signs) - 1]}: all found in {found}")
        if gaps:
            print(
                f"    in the rest the true model's log odds against the best found are "
                f"{min(gaps):.0f} to {max(gaps):.0f}; {told} say that much is unexplained",
                flush=True,
            )


def cores(options: argparse.Namespace) -> None:
    print("One core against two, n = 200 and p = 1,000, the best of five calls")
    X, y, _ = simulate(200, 1000)
    for draws in (1000, 10_000):
        seconds = {}
        for count in (1, 2):
            call = partial(bs.select, X, y, draws=draws, cores=count, random_seed=1)
            seconds[count] = min(timeit.repeat(call, number=1, repeat=5))
        print(f"  {draws:,} draws: {seconds[1]:.2f} s, {seconds[1] / seconds[2]:.2f} times as fast")


def measure_one(p: int) -> dict[str, float]:
    """Run in a process of its own, since a peak in memory never comes down."""
    bs.select(*simulate(100, 2000)[:2], draws=20, tune=20, progressbar=False)
    X, y, truth = simulate(500, p)
    start = time.perf_counter()
    fit = bs.select(X, y, random_seed=1, progressbar=False)
    chosen = fit.inclusion.to_numpy() > 0.5
    seconds = time.perf_counter() - start
    fit.summary(), repr(fit)
    return {
        "seconds": seconds,
        "account": time.perf_counter() - start - seconds,
        "peak": peak_megabytes(),
        "true": int(chosen[truth].sum()),
        "false": int(chosen[~truth].sum()),
        "converged": bool(fit.converged),
    }


def growth(options: argparse.Namespace) -> None:
    print("n = 500, with every default")
    runs = {}
    for p in (5000, 10_000, 20_000):
        runs[p] = run = run_python(__file__, "--one", p)
        print(
            f"  p = {p:>6,}: {run['seconds']:.1f} s, and {run['account']:.1f} s to summarise; "
            f"{run['peak']:.0f} MB; "
            f"{run['true']} of 10 effects and {run['false']} others above one half; "
            f"{'converged' if run['converged'] else 'not converged'}",
            flush=True,
        )
    power = np.log(runs[20_000]["seconds"] / runs[5000]["seconds"]) / np.log(4)
    print(f"  time grows as p^{power:.2f}, target 1: {verdict(power <= 1)}")
    print(f"  under 2 GB: {verdict(run['peak'] < 2000)}")


def main() -> None:
    parts = {
        part.__name__: part for part in (efficiency, samplers, errors, noise, hidden, cores, growth)
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(parts)}; all by default")
    parser.add_argument("--p", nargs="+", type=int, default=[100, 1000, 5000])
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--millipede", default=sys.executable, metavar="PYTHON")
    parser.add_argument("--skip-peers", action="store_true", help="measure bayesift alone")
    parser.add_argument("--one", type=int, help=argparse.SUPPRESS)
    options = parser.parse_args()
    warnings.simplefilter("ignore", bs.ConvergenceWarning)
    if options.one:
        print(json.dumps(measure_one(options.one)))
        return
    if unknown := set(options.parts) - set(parts):
        parser.error(f"no such part: {', '.join(unknown)}")
    for name in options.parts or parts:
        parts[name](options)


if __name__ == "__main__":
    main()
