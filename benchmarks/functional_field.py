"""Several curves, covariates, levels, regions and groups, each on a simulated truth.

python benchmarks/functional_field.py [curves] [covariates] [levels] [regions] [birds] [--sets 20]
"""

import argparse

import numpy as np
import pandas as pd
from functional_accuracy import distance, show
from peers import chosen_parts, verdict

import bayesift as bs
from bayesift.priors import Region
from bayesift.studies.functional_regression import designs as functional_designs

# Half the default length: these figures are averages over sets, not tails of one posterior.
RUN = {"draws": 500, "tune": 250, "cores": 1}


def simulate(seed: int, n: int = 200):
    return functional_designs.curves("step", n_train=n)(np.random.default_rng(seed))


def curves(sets: int) -> None:
    rows = []
    for seed in range(sets):
        problem = simulate(seed)
        both = {"real": problem.X, "irrelevant": problem.X_test[:200]}
        relevance = bs.functional(both, problem.y, problem.grid, random_seed=seed, **RUN).relevance
        rows.append({**relevance, "irrelevant under 0.2": relevance["irrelevant"] < 0.2})
    found = show("The probability that each of two curves matters", rows)
    print("under 0.2 in most sets:", verdict(found["irrelevant under 0.2"] > 0.5))


def covariates(sets: int) -> None:
    rows = []
    for seed in range(sets):
        problem, rng = simulate(seed), np.random.default_rng([seed, 1])
        table = pd.DataFrame(rng.normal(size=(200, 6))).add_prefix("x")
        # Related to y, but only through the curve.
        table["x1"] = problem.X[:, 50] + 0.5 * table["x1"]
        table["soil"] = rng.choice(list("abc"), 200)
        y = problem.y + 0.15 * table["x0"] + 0.3 * (table["soil"] == "b")
        inclusion = bs.functional(
            problem.X, y, problem.grid, covariates=table, select=True, random_seed=seed, **RUN
        ).inclusion
        rows.append(
            {
                "real": inclusion[["x0", "soil"]].mean(),
                "proxy of the curve": inclusion["x1"],
                "unrelated": inclusion["x2":"x5"].mean(),
            }
        )
    show("Inclusion of covariates", rows)


def levels(sets: int) -> None:
    for height in (4.0, 0.0):
        rows = []
        for seed in range(sets):
            problem, by = simulate(seed), np.arange(200) % 3
            stretch = (problem.grid >= 0.58) & (problem.grid <= 0.72)
            y = problem.y + (by == 2) * np.trapezoid(problem.X * height * stretch, problem.grid)
            fit = bs.functional(problem.X, y, problem.grid, by=by, random_seed=seed, **RUN)
            found = fit.differences()["probability"].to_numpy() >= 0.5
            rows.append(
                {
                    "P(levels differ)": fit.probability_levels_differ,
                    "a stretch reported": found.any(),
                }
            )
            if height:
                rows[-1]["overlap over union"] = (found & stretch).sum() / (found | stretch).sum()
                supports = [fit.departure(level)["support"][stretch].mean() for level in range(3)]
                rows[-1]["right level"] = np.argmax(supports) == 2
        means = show(f"One of three levels departs by {height:g} on [0.58, 0.72]", rows)
        if height:
            print("found in the right stretch:", verdict(means["overlap over union"] > 0.5))
        else:
            print("none reported in 90%:", verdict(means["a stretch reported"] <= 0.1))


def regions(sets: int) -> None:
    right = [Region(0.1, 0.25, 0.8, 1), Region(0.45, 0.55, 0.8, 1), Region(0.75, 0.9, 0.8, -1)]
    wrong = [
        Region(0.1, 0.25, 0.8, matters=False),
        Region(0.3, 0.4, 0.8, 1),
        Region(0.75, 0.9, 0.8, 1),
    ]
    for n, beliefs in ((30, {"right": right, "wrong": wrong}), (500, {"wrong": wrong})):
        rows = []
        for seed in range(sets):
            problem = simulate(seed, n)
            data = problem.X, problem.y, problem.grid
            fits = {
                name: bs.functional(*data, regions=given, random_seed=seed, **RUN)
                for name, given in ({"none": None} | beliefs).items()
            }
            rows.append(
                {k: distance(fit.coefficient()["mean"], problem) for k, fit in fits.items()}
            )
        means = show(f"L² error with {n} curves, by belief", rows)
        if "right" in beliefs:
            print("a right belief lowers the error:", verdict(means["right"] < means["none"]))


def birds(sets: int) -> None:
    """20 years of 6 birds. The years differ, but not because of their curves."""
    rows, year = [], np.arange(120) // 6
    for seed in range(sets):
        rng, X = np.random.default_rng([seed, 2]), simulate(seed, 20).X[year]
        luck = rng.normal(size=20)[year]
        weight, eggs = rng.normal(luck), rng.poisson(np.exp(2 + luck / 2))
        cases = {
            "independent": (weight, {"groups": False}),
            "grouped": (weight, {}),
            "grouped counts": (eggs, {"family": "poisson"}),
        }
        rows.append(
            {
                name: bs.functional(
                    X, y, random_seed=seed, chains=2, **RUN, **choices
                ).probability_no_effect
                > 0.5
                for name, (y, choices) in cases.items()
            }
        )
    found = show("Birds: P(no effect) is above one half", rows)
    print("in 8 sets of 10:", verdict(found["grouped"] >= 0.8))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sets", type=int, default=20)
    arguments, parts = chosen_parts(parser, curves, covariates, levels, regions, birds)
    for part in parts:
        part(arguments.sets)
