"""How often windows are right, and how often forecasts from part of a curve cover.

python benchmarks/windows.py [steps] [noise] [crop] [regions] [forecast] [spectra] [--sets 100]
"""

import argparse
import warnings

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


def held(windows: pd.DataFrame, grid: np.ndarray) -> np.ndarray:
    return (windows[["start"]].to_numpy() <= grid) & (grid <= windows[["end"]].to_numpy())


def share(what: str, hits: list, target: float | None = None, at_most: bool = False) -> None:
    mean = np.mean(hits)
    met = "" if target is None else verdict(mean <= target if at_most else mean >= target)
    print(f"{what}: {np.sum(hits)} of {len(hits)}, {mean:.1%} {met}", flush=True)


def steps(sets: int) -> None:
    """100 curves of 100 points, and a signal of five times the noise's variance."""
    right, met, lengths, kinds = [], [], [], []
    for seed in range(sets):
        rng = np.random.default_rng([1, seed])
        X, truth = draw_curves(seed, 100, 100, rng), draw_steps(100, rng)
        signal = X @ truth.sum(axis=0)
        y = signal + rng.normal(0, signal.std() / np.sqrt(5), 100)
        windows = bs.functional(X, y, random_seed=seed, **RUN).windows()
        inside, sign = held(windows, np.arange(100)), windows["sign"].to_numpy()
        right += list(np.sign(inside @ truth.sum(axis=0)) == sign)
        met += list((truth @ inside.T * sign > 0).any(axis=1))
        kinds += [seed % 4] * len(truth)
        lengths.append(inside.sum() / np.count_nonzero(truth))
    share("Windows with the sign of the true total effect", right, 0.95)
    share("True steps that meet a window of their sign", met, 0.9)
    for kind, name in enumerate(["independent points", "random walks", "smoothest", "smooth"]):
        share(f"  {name}", np.array(met)[np.array(kinds) == kind])
    print(f"Length of the windows over that of the steps, median: {np.median(lengths):.2f}")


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
    parts = {part.__name__: part for part in (steps, noise, crop, regions, forecast, spectra)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts), help=", ".join(parts))
    parser.add_argument("--sets", type=int, default=100)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", UserWarning)
    for name in arguments.parts:
        parts[name](arguments.sets)
