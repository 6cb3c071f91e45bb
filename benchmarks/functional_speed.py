"""The speed of functional regression beside bliss, and how time and memory grow.

python benchmarks/functional_speed.py [sweeps] [whole] [growth]
"""

import json
import sys
import time

import functional_bliss
import numpy as np
from peers import peak_megabytes, r_version, run_python, verdict

import bayesift as bs
from bayesift.analysis.studies.functional_regression.designs import curves


def simulate(n: int = 50, points: int = 100):
    problem = curves(n_train=n, n_test=n, n_points=points)(np.random.default_rng(0))
    return problem.X, problem.y, problem.grid, problem.X_test


def whole_fit(X, y, grid, **options) -> float:
    """Seconds for the call, its diagnostics and its estimates."""
    start = time.perf_counter()
    fit = bs.functional(X, y, grid, random_seed=0, **options)
    for name in fit.curve_names:
        fit.coefficient(name), fit.intervals(name)
    return time.perf_counter() - start


def sweeps() -> None:
    X, y, grid, _ = simulate()
    for K in (3, 6):
        # Half-widths range over the whole domain, as in bliss. A draw is 25 sweeps.
        options = {"sampler": "gibbs", "n_intervals": K, "max_half_width": 1.0, "chains": 1}
        whole_fit(X, y, grid, draws=1000, **options)
        ours = 25 * 8000 / whole_fit(X, y, grid, draws=4000, tune=4000, **options)
        print(f"K = {K}: {ours:,.0f} sweeps a second in one chain, the whole call counted")
        if r_version("bliss"):
            peer = (
                2000
                / functional_bliss.run(X, y, grid, K, task="sampler", sweeps=2000)["seconds"][0]
            )
            print(
                f"  bliss {peer:,.0f}; {ours / peer:.0f} times, at least 50:",
                verdict(ours >= 50 * peer),
            )


def whole() -> None:
    meat = bs.datasets.tecator().iloc[:172]
    spectra = meat.drop(columns="fat")
    tecator = spectra.to_numpy(), meat["fat"].to_numpy(), spectra.columns.to_numpy(dtype=float)
    whole_fit(*simulate()[:3])
    print(f"a new process, imports included: {run_python(__file__, 'first'):.1f} s")
    for name, data, most in (("simulated", simulate()[:3], 0.2), ("Tecator", tecator, 1.0)):
        ours, alone = whole_fit(*data), whole_fit(*data, cores=1)
        print(f"{name}: {ours:.2f} s on all cores, {alone:.2f} s on one")
        if r_version("bliss"):
            found = functional_bliss.run(*data, 3)
            peer = found["seconds"][0]
            if dropped := ["density image", "annealing"][: int(found["dropped"][0])]:
                print(f"  bliss stopped on an error, so it ran without its {' and '.join(dropped)}")
            print(
                f"  bliss {peer:.1f} s; ratio {ours / peer:.2f}, at most {most}:",
                verdict(ours <= most * peer),
            )


def move_cost(n: int) -> float:
    """Nanoseconds for one collapsed move with six intervals."""
    with bs.models.histogram(*simulate(n)[:3], n_intervals=6):
        step = bs.custom_steps.HistogramStep(moves=1_000_000, rng=0)
    step.step({})
    start = time.perf_counter()
    step.step({})
    return (time.perf_counter() - start) * 1e3


def growth() -> None:
    costs = {n: move_cost(n) for n in (50, 500, 5000, 50_000)}
    print("ns a move:", ", ".join(f"{cost:.0f} at n = {n:,}" for n, cost in costs.items()))
    X, y, grid, other = simulate(200)
    whole_fit(X, y, grid)
    one = whole_fit(X, y, grid)
    second = y + 3 * np.trapezoid(other * (np.abs(grid - 0.4) < 0.1), grid)
    for name, response in (("is irrelevant", y), ("matters", second)):
        ratio = whole_fit({"a": X, "b": other}, response, grid) / one
        print(f"two curves, where the second {name}: {ratio:.1f} times one:", verdict(ratio <= 3))
    seconds, megabytes = run_python(__file__, "large")
    print(
        f"5,000 curves on 1,000 points: {seconds:.1f} s, {megabytes:.0f} MB:",
        verdict(megabytes < 2000),
    )


def first() -> None:
    print(json.dumps(whole_fit(*simulate()[:3])))


def large() -> None:
    print(json.dumps([whole_fit(*simulate(5000, 1000)[:3], cores=1), peak_megabytes()]))


if __name__ == "__main__":
    parts = {part.__name__: part for part in (sweeps, whole, growth, first, large)}
    for name in sys.argv[1:] or ["sweeps", "whole", "growth"]:
        parts[name]()
