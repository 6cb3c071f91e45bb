"""How well the default functional fit recovers a known truth, beside bliss told the true K.

python benchmarks/functional_accuracy.py [simulated] [large] [noise] [prior]
    [--sets 20] [--alone] [--cache FOLDER]
"""

import argparse
from pathlib import Path
from unittest import mock

import functional_bliss
import numpy as np
import pandas as pd
from peers import chosen_parts, r_version, verdict

import bayesift as bs
from bayesift.models.functional import placement
from bayesift.studies.functional_regression.designs import curves

SHORT = {"draws": 400, "tune": 50, "chains": 2}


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


def simulated(options: argparse.Namespace) -> None:
    peer = not options.alone and r_version("bliss")
    for shape in ("step", "smooth"):
        rows = []
        for seed in range(options.sets):
            problem = curves(shape)(np.random.default_rng(seed))
            rows.append(scores(problem, seed))
            if peer:
                data = problem.X, problem.y, problem.grid
                theirs = functional_bliss.run(*data, 3, task="estimates", cache=options.cache)
                rows[-1]["bliss mean error"] = distance(theirs["mean"], problem)
                rows[-1]["bliss step error"] = distance(theirs["steps"], problem)
                right = (theirs["support"] >= 0.5) == (problem.coefficients != 0)
                rows[-1]["bliss support right"] = right.mean()
        found = show(f"50 curves, {shape} coefficient", rows)
        print("coverage at least 0.9:", verdict(found["coverage"] >= 0.9))
        print("every R-hat at most 1.01:", verdict(found["R-hat"] <= 1.01))
        if shape == "step":
            print("support right at 75%:", verdict(found["support right"] >= 0.75))
        if peer:
            for name, most in (("mean error", 0.85), ("step error", 1.0)):
                ratio = found[name] / found[f"bliss {name}"]
                print(f"{name} over bliss's: {ratio:.2f}, at most {most}:", verdict(ratio <= most))


def large(options: argparse.Namespace) -> None:
    design = curves("step", n_train=500)
    rows = [scores(design(np.random.default_rng(seed)), seed) for seed in range(options.sets)]
    print("support right at 90%:", verdict(show("500 curves", rows)["support right"] >= 0.9))


def noise(options: argparse.Namespace) -> None:
    rows = []
    for seed in range(2 * options.sets):
        rng = np.random.default_rng(seed)
        problem = curves()(rng)
        fit = bs.functional(problem.X, rng.normal(size=50), problem.grid, cores=1, random_seed=seed)
        rows.append({"empty": fit.intervals().empty, "P(no effect)": fit.probability_no_effect})
    print("empty in 90%:", verdict(show("Pure noise", rows)["empty"] >= 0.9))


def prior(options: argparse.Namespace) -> None:
    """Other priors, and two that are told something of the truth."""
    Adaptive, normalised, rows = bs.priors.Adaptive, placement._normalised, {}
    told = {"prior": Adaptive(width=0.033)}
    for name, shape, choices in [
        ("default", 1, {}),
        ("width 0.15, decay 0.85", 1, {"prior": Adaptive(width=0.15, decay=0.85)}),
        ("told K = 3", 1, {"n_intervals": 3}),
        ("told that widths are 0.13 ± 0.07", 4, told),
        ("told both", 4, told | {"n_intervals": 3}),
    ]:
        # Gives the widths a gamma prior of that shape, which the library does not offer.
        def reshaped(first, table, *rest, shape=shape):
            return normalised(first, table * np.arange(1, table.shape[1] + 1) ** (shape - 1), *rest)

        with mock.patch.object(placement, "_normalised", reshaped):
            step, smooth = (
                pd.DataFrame(
                    scores(curves(truth)(np.random.default_rng(seed)), seed, **SHORT, **choices)
                    for seed in range(options.sets)
                ).mean()
                for truth in ("step", "smooth")
            )
        rows[name] = {
            "step: error": step["mean error"],
            "step: support right": step["support right"],
            "smooth: error": smooth["mean error"],
            "smooth: coverage": smooth["coverage"],
        }
    print(f"\n{pd.DataFrame(rows).T.round(3).to_string()}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sets", type=int, default=20)
    parser.add_argument("--alone", action="store_true", help="leave out bliss, which takes an hour")
    parser.add_argument("--cache", type=Path, help="a folder that keeps bliss's estimates")
    arguments, parts = chosen_parts(parser, simulated, large, noise, prior)
    for part in parts:
        part(arguments)
