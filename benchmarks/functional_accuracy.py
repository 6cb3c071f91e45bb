"""How well the default functional fit recovers a known truth, beside bliss told the true K.

python benchmarks/functional_accuracy.py [simulated] [large] [noise] [spectra] [prior]
    [--sets 20] [--cache FOLDER]
"""

import argparse
import time
from pathlib import Path

import functional_bliss
import numpy as np
import pandas as pd
from peers import r_version, verdict

import bayesift as bs
from bayesift.analysis.studies.functional_regression.designs import curves


def distance(estimate, problem) -> float:
    return float(np.sqrt(np.trapezoid((estimate - problem.coefficients) ** 2, problem.grid)))


def scores(problem, seed: int, **options) -> dict[str, float]:
    fit = bs.functional(problem.X, problem.y, problem.grid, cores=1, random_seed=seed, **options)
    table, truth = fit.coefficient(), problem.coefficients
    return {
        "mean error": distance(table["mean"], problem),
        "step error": distance(table["steps"], problem),
        "coverage": np.mean((table["lower"] <= truth) & (truth <= table["upper"])),
        "support right": np.mean((table["support"] >= 0.5) == (truth != 0)),
        "intervals": len(fit.intervals()),
        "R-hat": fit.diagnostics()["r_hat"].max(),
    }


def show(title: str, rows: list[dict[str, float]]) -> pd.Series:
    table = pd.DataFrame(rows)
    print(f"\n{title}, {len(table)} sets\n{table.agg(['mean', 'sem', 'max']).T.round(3)}")
    return table.mean().mask(table.columns == "R-hat", table.max())


def simulated(sets: int, cache: Path | None) -> None:
    for shape in ("step", "smooth"):
        rows = []
        for seed in range(sets):
            problem = curves(shape)(np.random.default_rng(seed))
            rows.append(scores(problem, seed))
            if r_version("bliss"):
                data = problem.X, problem.y, problem.grid
                peer = functional_bliss.run(*data, 3, task="estimates", cache=cache)
                rows[-1]["bliss mean error"] = distance(peer["mean"], problem)
                rows[-1]["bliss step error"] = distance(peer["steps"], problem)
                right = (peer["support"] >= 0.5) == (problem.coefficients != 0)
                rows[-1]["bliss support right"] = right.mean()
        found = show(f"50 curves, {shape} coefficient", rows)
        print("coverage at least 0.9:", verdict(found["coverage"] >= 0.9))
        print("every R-hat at most 1.01:", verdict(found["R-hat"] <= 1.01))
        if shape == "step":
            print("support right at 75%:", verdict(found["support right"] >= 0.75))
        if r_version("bliss"):
            for name, most in (("mean error", 1.05), ("step error", 1.0)):
                ratio = found[name] / found[f"bliss {name}"]
                print(f"{name} over bliss's: {ratio:.2f}, at most {most}:", verdict(ratio <= most))


def large(sets: int, _: Path | None) -> None:
    design = curves("step", n_train=500)
    rows = [scores(design(np.random.default_rng(seed)), seed) for seed in range(sets)]
    print("support right at 90%:", verdict(show("500 curves", rows)["support right"] >= 0.9))


def noise(sets: int, _: Path | None) -> None:
    rows = []
    for seed in range(2 * sets):
        rng = np.random.default_rng(seed)
        problem = curves()(rng)
        fit = bs.functional(problem.X, rng.normal(size=50), problem.grid, cores=1, random_seed=seed)
        rows.append({"empty": fit.intervals().empty, "P(no effect)": fit.probability_no_effect})
    print("empty in 90%:", verdict(show("Pure noise", rows)["empty"] >= 0.9))


def prior(sets: int, _: Path | None) -> None:
    rows = {}
    for width, decay in [(0.1, 2 / 3), (0.2, 2 / 3), (0.1, 0.4), (0.1, 0.85)]:
        options = {"prior": bs.priors.Adaptive(width=width, decay=decay), "draws": 300, "tune": 100}
        step, smooth = (
            pd.DataFrame(
                scores(curves(shape)(np.random.default_rng(seed)), seed, chains=2, **options)
                for seed in range(sets // 2)
            ).mean()
            for shape in ("step", "smooth")
        )
        rows[f"width {width}, decay {decay:.2f}"] = {
            "step: error": step["mean error"],
            "step: support right": step["support right"],
            "smooth: error": smooth["mean error"],
            "smooth: coverage": smooth["coverage"],
        }
    print(f"\n{pd.DataFrame(rows).T.round(3).to_string()}")


def mixture_spectra(
    seed: int, components: int, n: int, points: int, noise: float
) -> tuple[np.ndarray, np.ndarray]:
    """Spectra of mixtures, with scatter and a sloping baseline, and one component's percentage."""
    rng, t = np.random.default_rng(seed), np.linspace(0, 1, points)
    heights, centres, widths = rng.random((3, components, 4, 1))
    pure = (-np.log(heights) * np.exp(-0.5 * ((t - centres) / (0.02 + 0.1 * widths)) ** 2)).sum(1)
    shares = rng.dirichlet(np.full(components, 2.0), n)
    scatter, level, slope = rng.normal(size=(3, n, 1))
    X = shares @ pure * np.exp(0.15 * scatter) + 0.5 * level + 0.2 * slope * t
    return X + noise * rng.normal(size=X.shape), 100 * shares[:, 0] + 0.3 * rng.normal(size=n)


def ridge_error(X: np.ndarray, y: np.ndarray, train: int) -> float:
    """The test error of ridge regression, with the penalty that is best on the test rows."""
    X, y = X - X[:train].mean(axis=0), y - y[:train].mean()
    U, s, Vt = np.linalg.svd(X[:train], full_matrices=False)
    shrunk = s / (s**2 + s[0] ** 2 * np.logspace(-14, 0, 57)[:, None]) * (y[:train] @ U)
    return float(np.sqrt(np.mean((shrunk @ Vt @ X[train:].T - y[train:]) ** 2, axis=1)).min())


def spectra(*_: object) -> None:
    meat = bs.datasets.tecator()
    tecator = meat.drop(columns="fat").to_numpy(), meat["fat"].to_numpy()
    cases = {f"Tecator, seed {seed}": (*tecator, 172) for seed in range(3)}
    for seed, shape in enumerate([(4, 200, 1e-4), (6, 100, 1e-3), (8, 200, 1e-4), (12, 400, 1e-3)]):
        name = "{} components, {} points, noise {:g}".format(*shape)
        cases[name] = (*mixture_spectra(seed, shape[0], 350, *shape[1:]), 150)
    rows = {}
    for seed, (name, (X, y, train)) in enumerate(cases.items()):
        start = time.process_time()
        fit = bs.functional(X[:train], y[:train], cores=1, random_seed=seed)
        rows[name] = {
            "CPU seconds": time.process_time() - start,
            "RMSE": np.sqrt(np.mean((fit.predict_mean(X[train:]) - y[train:]) ** 2)),
            "best ridge": ridge_error(X, y, train),
            "R-hat": fit.diagnostics()["r_hat"].max(),
            "ESS": fit.diagnostics()["ess"].min(),
        }
    table = pd.DataFrame(rows).T
    print(f"\n{table.round(3).to_string()}")
    print("Tecator's RMSE at most 2.15:", verdict(table["RMSE"].iloc[:3].max() <= 2.15))
    print("every R-hat at most 1.05:", verdict(table["R-hat"].max() <= 1.05))


if __name__ == "__main__":
    parts = {part.__name__: part for part in (simulated, large, noise, spectra, prior)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts), help=", ".join(parts))
    parser.add_argument("--sets", type=int, default=20)
    parser.add_argument("--cache", type=Path, help="a folder that keeps bliss's estimates")
    arguments = parser.parse_args()
    for name in arguments.parts:
        parts[name](arguments.sets, arguments.cache)
