"""The speed of functional regression beside bliss, and how time and memory grow.

python benchmarks/functional_speed.py [sweeps] [whole] [responses] [threads] [growth]
"""

import json
import sys
import time

import functional_bliss
import numpy as np
import pandas as pd
from peers import peak_megabytes, r_version, run_python, verdict
from scipy.signal import lfilter
from scipy.special import expit

import bayesift as bs
from bayesift.custom_steps.functional.chain import CollapsedChain
from bayesift.custom_steps.functional.target import Collapsed
from bayesift.data.curves.inputs import make_predictors
from bayesift.models.functional.assembly import make_layout
from bayesift.models.functional.settings import make_settings
from bayesift.studies.functional_regression.designs import curves, step_coefficient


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
    whole_fit(*simulate()[:3])
    print(f"a new process, imports included: {run_python(__file__, 'first'):.1f} s")
    data = simulate()[:3]
    print(f"50 curves: {(ours := whole_fit(*data)):.2f} s")
    if r_version("bliss"):
        found = functional_bliss.run(*data, 3)
        peer = found["seconds"][0]
        if dropped := ["density image", "annealing"][: int(found["dropped"][0])]:
            print(f"  bliss stopped on an error, so it ran without its {' and '.join(dropped)}")
        print(f"  bliss {peer:.1f} s; at most a tenth:", verdict(ours <= peer / 10))


def timed(X, y, **options) -> dict[str, float]:
    """The second of two such fits, so that nothing is left to load."""
    bs.functional(X, y, random_seed=0, **options | {"draws": 200, "tune": 0})
    wall, cpu = time.perf_counter(), time.process_time()
    r_hat = bs.functional(X, y, random_seed=0, **options).diagnostics()["r_hat"].max()
    return {"seconds": time.perf_counter() - wall, "CPU": time.process_time() - cpu, "R-hat": r_hat}


def responses() -> None:
    """Each family and noise structure against the Gaussian, on 500 curves of 150 points."""
    rng, site = np.random.default_rng(0), np.arange(500) % 25
    X, _, grid, _ = simulate(500, 150)
    signal = X @ step_coefficient(grid)
    signal, luck, noise = signal / signal.std(), rng.normal(size=25)[site], rng.normal(size=500)
    y, rate = signal + 0.45 * noise, np.exp(signal)
    cases = {
        "gaussian": (y, {}),
        "bernoulli": (rng.random(500) < expit(2 * signal), {}),
        "poisson": (rng.poisson(rate), {"family": "poisson"}),
        "negative-binomial": (
            rng.negative_binomial(2, 2 / (2 + rate)),
            {"family": "negative-binomial"},
        ),
        "student": (signal + 0.45 * rng.standard_t(3, 500), {"family": "student"}),
        "25 groups": (y + luck / 2, {"groups": site}),
        "time": (signal + lfilter([0.3], [1, -0.8], noise), {"time": np.arange(500)}),
        "bernoulli, 25 groups": (rng.random(500) < expit(2 * signal + luck), {"groups": site}),
    }
    table = pd.DataFrame({name: timed(X, y, **choices) for name, (y, choices) in cases.items()}).T
    table["ratio"], table["CPU ratio"] = (table[c] / table[c].iloc[0] for c in ("seconds", "CPU"))
    print(table.round(3).to_string())
    for name, most in (("bernoulli", 5), ("25 groups", 3)):
        print(f"{name}, at most {most} times:", verdict(table.loc[name, "ratio"] <= most))


def threads() -> None:
    meat = bs.datasets.tecator()
    X, y = meat.drop(columns="fat"), meat["fat"]
    one, two = (timed(X, y, draws=200, tune=200, cores=cores)["seconds"] for cores in (1, 2))
    print(f"Tecator, 200 draws: {one:.2f} s on one core, {two:.2f} s on two, {one / two:.2f} times")


def move_cost(n: int) -> float:
    """Nanoseconds for one collapsed move with six intervals."""
    X, y, grid, _ = simulate(n)
    data, _ = make_predictors(X, y, grid)
    layout = make_layout(data, y, make_settings(data, n_intervals=6))
    regression = Collapsed.of(layout, [X], data.scalars(), data.codes)
    chain = CollapsedChain(regression, y, 1_000_000, np.random.default_rng(0))
    start = time.process_time()
    chain.advance(tune=False)
    return (time.process_time() - start) * 1e3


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
    parts = {
        part.__name__: part for part in (sweeps, whole, responses, threads, growth, first, large)
    }
    for name in sys.argv[1:] or list(parts)[:-2]:
        parts[name]()
