"""Time survival and ordinal fits, beside bic.surv of R's BMA and beside our own logistic fits.

python benchmarks/survival.py [liver] [wide] [curves] [large] [rare] [quiet]

Each time runs from the table to the printed fit, with the kernels compiled.
"""

import argparse
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from peers import chosen_parts, peak_megabytes, r_version, run_python, run_r, verdict
from scipy.special import expit

import bayesift as bs

SETS = 5
BIC_SURV = """
fit <- function() capture.output(summary(BMA::bic.surv(data.frame(X), time, event)))
invisible(fit())
put("seconds", replicate(3, seconds(fit())))
"""
LARGE = """
import json, sys
sys.path.insert(0, sys.argv[1])
import survival
print(json.dumps(survival.one_large(int(sys.argv[2]), sys.argv[3] == "late")))
"""


def printed(fit, *data, **options):
    """The seconds that a fit takes, up to its printed summary, and the fit."""
    start = time.perf_counter()
    str(result := fit(*data, **options))
    return time.perf_counter() - start, result


def response(family, eta, rng):
    """The arguments that give a response. A log hazard is half a log odds, as in the prior."""
    if family == "bernoulli":
        return {"y": rng.random(len(eta)) < expit(eta)}
    if family == "ordinal":
        return {"y": 1 + np.digitize(rng.logistic(eta), [-2, -0.7, 0.7, 2])}
    times, ends = rng.exponential(np.exp(-eta / 2)), rng.exponential(2, len(eta))
    return {"y": np.minimum(times, ends), "event": times < ends}


def liver():
    """The complete rows, as they are and with the usual logarithms, and resamples of them."""
    plain = bs.datasets.liver().dropna().assign(sex=lambda d: d["sex"] == "male").astype(float)
    logged = plain.assign(**np.log(plain[["bili", "albumin", "copper", "protime", "ast"]]))
    tables = {"as given": plain, "logarithms": logged}
    tables |= {f"80%, seed {s}": logged.sample(frac=0.8, random_state=s) for s in range(3)}
    ratios = []
    for name, data in tables.items():
        runs = [printed(bs.select, "Surv(time, died) ~ .", data) for _ in range(4)]
        ours, fit = np.median([run[0] for run in runs[1:]]), runs[0][1]
        line = f"liver, {name}: {ours:.2f} s by {fit.method}"
        if r_version("BMA"):
            X = data.drop(columns=["time", "died"])
            theirs = np.median(
                run_r(BIC_SURV, X=X, time=data["time"], event=data["died"])["seconds"]
            )
            ratios.append(theirs / ours)
            line += f"; bic.surv {theirs:.2f} s, {ratios[-1]:.1f} times as long"
        print(line)
    if ratios:
        print(
            f"median {np.median(ratios):.1f}, worst {min(ratios):.1f}: {verdict(min(ratios) >= 5)}"
        )


def beside_logistic(job, fit, design):
    seconds, converged = {}, {}
    for family in ("bernoulli", "cox", "ordinal"):
        runs = []
        for rng in map(np.random.default_rng, [0, *range(SETS)]):
            X, eta = design(rng)
            runs.append(printed(fit, X, **response(family, eta, rng), random_seed=1))
        seconds[family] = np.array([taken for taken, _ in runs[1:]])
        converged[family] = sum(result.converged for _, result in runs[1:])
    for family, taken in seconds.items():
        ratios = taken / seconds["bernoulli"]
        print(
            f"{job}, {family}: median {np.median(taken):.1f} s; over the logistic fit, median "
            f"{np.median(ratios):.2f} and worst {ratios.max():.2f}: {verdict(ratios.max() <= 2)}. "
            f"{converged[family]} of {SETS} converged"
        )


def wide():
    def design(rng):
        X = rng.normal(size=(500, 1000))
        return X, X[:, :5] @ [1, -0.8, 0.6, 0.5, -0.4]

    beside_logistic("500 rows, 1,000 candidates", bs.select, design)


def curves():
    def design(rng):
        X = rng.normal(size=(500, 100)).cumsum(axis=1) / 10
        return X, 3 * X[:, 20:30].mean(axis=1) - 2 * X[:, 60:70].mean(axis=1)

    beside_logistic("500 curves", bs.functional, design)


def one_large(n, late):
    """Seconds and megabytes for 12 candidates. It runs in a process of its own."""
    rng = np.random.default_rng(0)
    for rows in (200, n):
        X = rng.normal(size=(rows, 12))
        given = response("cox", X[:, :4] @ [1, -0.6, 0.3, 0.03], rng)
        if late:
            given["entry"] = rng.random(rows)
            given["y"] += given["entry"]
        taken = printed(bs.select, X, **given)[0]
    return taken, peak_megabytes()


def large():
    for entry in ("at once", "late"):
        for n in (10_000, 30_000, 100_000):
            taken, megabytes = run_python("-c", LARGE, Path(__file__).parent, n, entry)
            print(f"{n:,} rows that enter {entry}: {taken:.1f} s, {megabytes:.0f} MB")


def rare():
    """15 events in 500 rows, and 15 indicators of noise that each hold for 5 rows."""
    sure = []
    for rng in map(np.random.default_rng, range(40)):
        X = np.array([rng.permutation(500) < 5 for _ in range(15)]).T
        fit = bs.select(
            X, rng.exponential(size=500), event=rng.permutation(500) < 15, random_seed=0
        )
        sure.append(fit.inclusion.max() > 0.95)
    print(f"An indicator of noise gets above 0.95 in {sum(sure)} of {len(sure)} sets")


def quiet():
    """How often a fit of data that follow the model has a warning."""
    for family in ("cox", "ordinal"):
        warned = []
        for seed, rng in enumerate(map(np.random.default_rng, range(300))):
            n = (60, 200, 1000)[seed % 3]
            X = pd.DataFrame(rng.normal(size=(n, 5))).assign(kind=rng.choice(list("aaaabc"), n))
            given = response(family, (1.5 * X[0] - X[1] + (X["kind"] == "b")).to_numpy(), rng)
            warned.append(bool(bs.select(X, **given).warnings))
        print(f"{family}: {sum(warned)} of {len(warned)} sets draw a warning")


if __name__ == "__main__":
    warnings.simplefilter("ignore", bs.ConvergenceWarning)
    parser = argparse.ArgumentParser(description=__doc__)
    for part in chosen_parts(parser, liver, wide, curves, large, rare, quiet)[1]:
        part()
