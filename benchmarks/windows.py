"""How often windows are right, and how often forecasts from part of a curve cover.

python benchmarks/windows.py [steps] [weak] [bump] [noise] [crop] [regions] [forecast] [spectra]
    [--sets 100]
"""

import argparse
import warnings
from collections.abc import Callable

import numpy as np
import pandas as pd
from peers import r_version, run_r, verdict

import bayesift as bs

RUN = {"draws": 500, "tune": 250, "cores": 1}
MONTHS = np.arange(1, 13)


def draw_curves(kind: int, n: int, size: int, rng: np.random.Generator) -> np.ndarray:
    """In turn: independent points, a random walk, and smooth curves of two length scales."""
    white, t = rng.normal(size=(n, size)), np.linspace(0, 1, size)
    if kind % 4 < 2:
        return white.cumsum(axis=1) if kind % 4 else white
    distance = np.sqrt(3) * np.abs(t - t[:, None]) / (0.05 if kind % 2 else 0.15)
    return white @ np.linalg.cholesky((1 + distance) * np.exp(-distance)).T


def draw_steps(size: int, rng: np.random.Generator) -> np.ndarray:
    """One to three steps that do not touch, (step, t): 5% to 20% wide, of height ±1 to ±2."""
    count = rng.integers(1, 4)
    while True:
        widths = rng.integers(size // 20, size // 5 + 1, count)
        first = rng.integers(size - widths + 1)
        inside = (first[:, None] <= np.arange(size)) & (np.arange(size) < (first + widths)[:, None])
        if (inside | np.roll(inside, 1, axis=1)).sum(axis=0).max() == 1:
            return inside * (rng.choice([-1, 1], count) * rng.uniform(1, 2, count))[:, None]


def held(windows: pd.DataFrame, grid: np.ndarray, prefix: str = "") -> np.ndarray:
    start, end = (windows[[prefix + column]].to_numpy() for column in ("start", "end"))
    return (start <= grid) & (grid <= end)


def share(what: str, hits: list, target: float | None = None, at_most: bool = False) -> None:
    mean = np.mean(hits)
    met = "" if target is None else verdict(mean <= target if at_most else mean >= target)
    print(f"{what}: {np.sum(hits)} of {len(hits)}, {mean:.1%} {met}", flush=True)


def score(windows: pd.DataFrame, truth: np.ndarray) -> list[dict]:
    """Each window against the true effect that it overlaps most. A false one fails everything.

    An effect's stretch is where it is above a quarter of its peak, which for a step is all of it.
    """
    grid, rows = np.arange(truth.shape[1]), []
    stretches = np.abs(truth) > np.abs(truth).max(axis=1, keepdims=True) / 4
    each = zip(windows.itertuples(), held(windows, grid), held(windows, grid, "core_"), strict=True)
    for window, inside, core in each:
        alike = stretches & (truth * window.sign > 0)
        best = (alike & inside).sum(axis=1).argmax()
        true, real = stretches[best], (alike & inside).any()
        total, (start, end) = truth[best, true].sum(), grid[true][[0, -1]]
        rows.append(
            {
                "right sign": np.sign(inside @ truth.sum(axis=0)) == window.sign,
                "overlap": real * (true & inside).sum() / (true | inside).sum(),
                "core's overlap": real * (true & core).sum() / (true | core).sum(),
                "total covered": real and window.lower <= total <= window.upper,
                "start covered": real and window.start_lower <= start <= window.start_upper,
                "end covered": real and window.end_lower <= end <= window.end_upper,
                "share of the total": window.effect / total,
                "probability under 0.96": window.probability < 0.96,
                "interval ends at 0": 0 in (window.lower, window.upper),
            }
        )
    return rows


def recover(
    title: str, stream: int, sets: int, n: int, ratio: float, draw_truth: Callable
) -> pd.Series:
    """Fit sets of `n` curves whose signal has `ratio` times the noise's variance."""
    rows, met, overlaps = [], [], []
    for seed in range(sets):
        rng = np.random.default_rng([stream, seed])
        truth = draw_truth(rng)
        X = draw_curves(seed, n, truth.shape[1], rng)
        signal = X @ truth.sum(axis=0)
        y = signal + rng.normal(0, signal.std() / np.sqrt(ratio), n)
        windows = bs.functional(X, y, random_seed=seed, **RUN).windows()
        inside = held(windows, np.arange(truth.shape[1]))
        rows += score(windows, truth)
        met += list((truth @ inside.T * windows["sign"].to_numpy() > 0).any(axis=1))
        found, true = inside.any(axis=0), truth.any(axis=0)
        overlaps.append((found & true).sum() / (found | true).sum())
    means = pd.DataFrame(rows).mean()
    print(f"\n{title}: means over {len(rows)} windows", means.round(3).to_string(), sep="\n")
    print(f"Overlap of all of a set's windows with all its effects: {np.mean(overlaps):.3f}")
    share("True effects that meet a window of their sign", met)
    print("Totals covered in 90%:", verdict(means["total covered"] >= 0.9), flush=True)
    return means


def steps(sets: int) -> None:
    """100 curves of 100 points, and a signal of five times the noise's variance."""
    means = recover("Steps", 1, sets, 100, 5, lambda rng: draw_steps(100, rng))
    print("Overlap of 0.78:", verdict(means["overlap"] >= 0.78))


def weak(sets: int) -> None:
    def one_step(rng: np.random.Generator) -> np.ndarray:
        return np.roll(np.arange(37) < 13, rng.integers(25))[None] * 1.0

    recover("Weak steps", 6, sets, 100, 0.5, lambda rng: draw_steps(100, rng))
    recover("One weak step of 13 points in 37", 7, sets, 40, 0.5, one_step)


def bump(sets: int) -> None:
    """An effect that is no step, and so is not what the prior expects."""

    def one_bump(rng: np.random.Generator) -> np.ndarray:
        distance = (np.arange(100) - rng.uniform(20, 80)) / rng.uniform(6, 18)
        return np.maximum(1 - distance**2, 0)[None]

    recover("A smooth bump", 8, sets, 100, 5, one_bump)


def noise(sets: int) -> None:
    found = []
    for seed in range(2 * sets):
        rng = np.random.default_rng([2, seed])
        X = draw_curves(seed, (25, 50, 100)[seed % 3], 100, rng)
        fit = bs.functional(X, rng.normal(size=len(X)), random_seed=seed, **RUN)
        found.append(len(fit.windows()) > 0)
    share("Sets of pure noise with a window", found, 0.05, at_most=True)


def harvests(rng: np.random.Generator, n: int, persistence: float = 0.0) -> tuple:
    """Monthly rain, and a yield that April and May lower and the last three months raise."""
    wet = rng.normal(size=(n, 12))
    for month in range(1, 12):
        wet[:, month] = (
            persistence * wet[:, month - 1] + np.sqrt(1 - persistence**2) * wet[:, month]
        )
    rain = 60 * np.exp(0.45 * wet)
    return rain, rain @ np.r_[0, 0, 0, -0.08, -0.08, 0, 0, 0, 0, 0.1, 0.1, 0.1] + rng.normal(
        0, 4, n
    )


def crop(sets: int) -> None:
    """25 years of monthly rain."""
    sure, pieces, supported = [], [], []
    truth = np.array([np.isin(MONTHS, [4, 5]), MONTHS >= 10])
    for seed in range(sets):
        data = harvests(np.random.default_rng([3, seed]), 25)
        fit = bs.functional(*data, MONTHS, random_seed=seed, **RUN)
        sure.append((truth @ held(fit.windows(), MONTHS).any(axis=0)).all())
        pieces.append((truth @ held(fit.intervals(), MONTHS).any(axis=0)).all())
        supported.append((truth @ (fit.coefficient()["support"] >= 0.5).to_numpy()).all())
    share("Studies in which both true stretches are windows", sure)
    share("  have a support of ½", supported)
    share("  are in intervals()", pieces)


def regions(sets: int) -> None:
    found = []
    for seed in range(sets):
        rng = np.random.default_rng([4, seed])
        belief = bs.priors.Region(4, 6, (0.8, 0.95, 1.0)[seed % 3], "+")
        data = harvests(rng, 25)[0], rng.normal(size=25), MONTHS
        found.append(
            len(bs.functional(*data, regions=belief, random_seed=seed, **RUN).windows()) > 0
        )
    share("Sets of pure noise with a window, given a strong belief", found, 0.05, at_most=True)


def forecast(sets: int) -> None:
    """95% intervals in September, for months that are independent or that persist."""
    for n, persistence in ((12, 0.0), (12, 0.8), (25, 0.0), (25, 0.8)):
        rows = []
        for seed in range(sets // 3):
            rng = np.random.default_rng([5, seed])
            fit = bs.functional(*harvests(rng, n, persistence), MONTHS, random_seed=seed, **RUN)
            rain, y = harvests(rng, 200, persistence)
            given = {
                "whole": fit.predict(rain),
                "forecast": fit.forecast(np.where(MONTHS < 10, rain, np.nan)),
                "last value held": fit.predict(rain[:, np.minimum(MONTHS, 9) - 1]),
            }
            rows.append(
                {k: np.mean((p["lower"] <= y) & (y <= p["upper"])) for k, p in given.items()}
            )
        print(f"Coverage, {n} years, persistence {persistence}:", end=" ")
        print(pd.DataFrame(rows).mean().round(3).to_dict(), flush=True)


def spectra(_: int) -> None:
    """Tecator, and the gasoline spectra if R's pls is there."""
    data = {"fat": (bs.datasets.tecator(), "fat")}
    if r_version("pls"):
        found = run_r('g <- pls::gasoline; put("X", unclass(g$NIR)); put("y", g$octane)')
        data["octane"] = found["X"], found["y"], np.arange(900, 1701, 2)
    for name, arguments in data.items():
        print(
            name,
            bs.functional(*arguments, draws=800, random_seed=0).sensitivity(),
            sep="\n",
            flush=True,
        )


if __name__ == "__main__":
    parts = {
        part.__name__: part for part in (steps, weak, bump, noise, crop, regions, forecast, spectra)
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts), help=", ".join(parts))
    parser.add_argument("--sets", type=int, default=100)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", UserWarning)
    for name in arguments.parts:
        parts[name](arguments.sets)
