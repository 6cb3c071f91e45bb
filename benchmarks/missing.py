"""The accuracy and the speed of ``impute=True``, beside mice with bic.surv of R's BMA.

python benchmarks/missing.py [useless] [coverage] [strained] [liver] [wide] [--sets N]

Each time runs from the table to the printed fit, with the kernels compiled.
"""

import argparse
import warnings

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from peers import chosen_parts, r_version, run_r, verdict
from scipy import special
from survival import printed

import bayesift as bs

NAMES = list("abcdefgh")
SLOPES = np.array([0.5, 0.3, 0, 0, 0.3, 0, 0, 0])
MICE = """
data <- data.frame(X)
for (j in which(binary == 1)) data[[j]] <- factor(data[[j]])
data$event <- event
data$time <- time
put("seconds", seconds({
  data$time <- mice::nelsonaalen(data, time, event)
  tables <- mice::mice(data, m = 20, printFlag = FALSE, seed = 1)
  fits <- lapply(1:20, function(k)
    BMA::bic.surv(data.matrix(mice::complete(tables, k)[seq_len(ncol(X))]), time, event))
  capture.output(rowMeans(sapply(fits, function(fit) fit$probne0)))
}))
"""


def predictors(rng, n, correlation=0.3):
    shared = np.sqrt(correlation) * rng.normal(size=(n, 1))
    return pd.DataFrame(shared + np.sqrt(1 - correlation) * rng.normal(size=(n, 8)), columns=NAMES)


def holed(X, cause, rng):
    """About half of the first four columns go missing, more of them where ``cause`` is large."""
    chance = special.expit(1.5 * (cause - np.mean(cause)) / np.std(cause))
    return X.mask((rng.random(X.shape) < np.c_[chance]) & (np.arange(8) < 4))


def in_parallel(job, sets, *arguments):
    return Parallel(2)(delayed(quietly)(job, seed, *arguments) for seed in range(sets))


def quietly(job, *arguments):
    warnings.simplefilter("ignore")
    return job(*arguments)


def inclusions(seed):
    rng = np.random.default_rng(seed)
    whole = predictors(rng, 200)
    y = whole @ SLOPES + rng.normal(size=200)
    X = holed(whole, y, rng)
    fits = {
        "nothing missing": bs.select(whole, y),
        "filled with the mean": bs.select(X.fillna(X.mean()), y),
        "complete rows": bs.select(X, y, dropna=True),
        "pooled": bs.select([under_full_model(X, y, rng) for _ in range(20)], y),
        "impute=True": bs.select(X, y, impute=True, random_seed=seed, cores=1),
    }
    return {name: fit.inclusion.to_numpy() for name, fit in fits.items()}


def under_full_model(X, y, rng):
    """A table completed by chained Bayesian regressions on all the other columns and on y."""
    table = np.c_[X.fillna(X.mean()), y, np.ones(len(y))]
    for j in np.tile(np.arange(4), 20):
        known, others = X.iloc[:, j].notna().to_numpy(), np.delete(table, j, axis=1)
        slopes, (squares,), *_ = np.linalg.lstsq(others[known], table[known, j])
        sd = np.sqrt(squares / rng.chisquare(known.sum() - len(slopes)))
        slopes = rng.multivariate_normal(
            slopes, sd**2 * np.linalg.inv(others[known].T @ others[known])
        )
        table[~known, j] = rng.normal(others[~known] @ slopes, sd)
    return pd.DataFrame(table[:, :8], columns=NAMES)


def useless(sets):
    """200 rows and 8 columns, of which two real and two useless ones lack half their values."""
    runs, real = in_parallel(inclusions, sets), SLOPES != 0
    for name in runs[0]:
        found = np.array([run[name] for run in runs])
        sure, brier = found > 0.5, np.mean((found - real) ** 2)
        line = f"{name}: above 1/2, {sure[:, ~real].mean():.1%} of useless columns "
        line += f"({sure[:, 2:4].mean():.1%} of the incomplete) and {sure[:, real].mean():.0%} of "
        print(f"{line}real ones; Brier score {brier:.3f}")
    print(verdict(sure[:, ~real].mean() <= 0.08 and brier <= 0.095))


def study(name, rng, n=300):
    """The predictors, the true slopes, the response's arguments, and what causes the holes."""
    X, slopes = predictors(rng, n), np.array([0.7, -0.5, 0, 0, 0.5, 0, 0, 0])
    site, noise = np.arange(n) % 20, rng.normal(size=n)
    if name == "skewed and two-valued":
        X = X.assign(a=np.exp(0.7 * X["a"]), b=2.0 * (X["b"] > 0.3))
    if name == "groups":
        X += rng.normal(size=(20, 8))[site]
    eta = (X @ slopes).to_numpy()
    if name == "logistic":
        y = rng.logistic(1.5 * eta) > 0
        return X, 1.5 * slopes, {"y": y}, y + X["e"]
    if name == "Cox":
        times, ends = rng.exponential(np.exp(-eta)), rng.exponential(3, n)
        y = np.minimum(times, ends)
        return X, slopes, {"y": y, "event": times < ends}, np.log(y) + X["e"]
    if name == "groups":
        y = eta + noise + rng.normal(size=20)[site]
        return X, slopes, {"y": y, "groups": site}, y
    y = eta + noise * (np.exp(0.5 * X["a"]) if name == "unequal noise" else 1)
    return X, slopes, {"y": y}, y


def intervals(seed, name):
    rng = np.random.default_rng([seed, 1])
    X, slopes, response, cause = study(name, rng)
    fit = bs.select(holed(X, cause, rng), **response, impute=True, random_seed=seed, cores=1)
    table, real = fit.summary().loc[NAMES], slopes != 0
    return {
        "covered": ((table["lower"] <= slopes) & (slopes <= table["upper"]))[real],
        "bias": (table["mean"] / np.where(real, slopes, 1) - 1)[real],
        "useless": table["inclusion"][~real] > 0.5,
        "converged": fit.converged,
        "warned": bool(fit.warnings),
    }


def coverage(sets, names=("Gaussian", "logistic", "Cox")):
    """300 rows. Two of the three real columns, and two useless ones, lack half their values."""
    for name in names:
        runs = in_parallel(intervals, sets, name)
        means = {key: np.mean([run[key] for run in runs], axis=0) for key in runs[0]}
        covered = means["covered"].mean().round(6)
        print(
            f"{name}: 95% intervals cover {covered:.1%}, {verdict(covered >= 0.92)}; by column "
            f"{means['covered'].round(2)}, with a relative bias of {means['bias'].round(2)}. "
            f"{means['useless'].mean():.1%} of useless columns are above 1/2, and "
            f"{means['converged']:.0%} of the fits converged. {means['warned']:.0%} have a warning"
        )


def strained(sets):
    """The same where the regressions that impute are only approximately right."""
    coverage(sets, ("skewed and two-valued", "groups", "unequal noise"))


def liver(sets):
    """All 418 rows, as they are and with the usual logarithms, and resamples of them."""
    plain = bs.datasets.liver().assign(sex=lambda d: d["sex"] == "male").astype(float)
    logged = plain.assign(**np.log(plain[["bili", "albumin", "copper", "protime", "ast"]]))
    tables = {"as given": plain, "logarithms": logged}
    tables |= {f"80%, seed {s}": logged.sample(frac=0.8, random_state=s) for s in range(3)}
    ratios, formula = [], "Surv(time, died) ~ ."
    printed(bs.select, formula, plain, impute=True, draws=8, tune=8)
    for name, data in tables.items():
        runs = [printed(bs.select, formula, data, impute=True, random_seed=s) for s in range(3)]
        ours = [seconds for seconds, _ in runs]
        line = f"liver, {name}: median {np.median(ours):.1f} s, longest {max(ours):.1f} s"
        if r_version("mice") and r_version("BMA"):
            X = data.drop(columns=["time", "died"])
            given = {"binary": X.nunique() == 2, "time": data["time"], "event": data["died"]}
            (theirs,) = run_r(MICE, X=X, **given)["seconds"]
            ratios.append(theirs / np.median(ours))
            line += f"; mice and bic.surv {theirs:.0f} s, {ratios[-1]:.1f} times as long"
        print(line)
    if ratios:
        found = f"median {np.median(ratios):.1f}, worst {min(ratios):.1f}"
        print(f"{found}: {verdict(min(ratios) >= 10)}")


def wide(sets):
    """Genotypes of 500 people in linkage, with 2% missing and three effects."""
    for p in (50, 500, 1000, 2000):
        rng = np.random.default_rng(p)
        latent = rng.normal(size=(2, 500, p))
        for j in range(1, p):
            latent[..., j] = 0.9 * latent[..., j - 1] + np.sqrt(0.19) * latent[..., j]
        whole = (latent > rng.uniform(0, 1, p)).sum(axis=0).astype(float)
        y = whole[:, [p // 7, p // 2, p - 9]] @ [0.6, -0.5, 0.5] + rng.normal(size=500)
        X = np.where(rng.random(whole.shape) < 0.02, np.nan, whole)
        known, exact = printed(bs.select, whole, y, random_seed=0)
        seconds, fit = printed(bs.select, X, y, impute=True, random_seed=0)
        if p > 50:
            gap = (fit.inclusion - exact.inclusion).abs().max()
            print(
                f"{p:,} variants: {seconds:.1f} s, and {known:.1f} s with nothing missing. "
                f"Inclusion differs by up to {gap:.2f}. Converged: {fit.converged}"
            )


if __name__ == "__main__":
    warnings.simplefilter("ignore", bs.ConvergenceWarning)
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sets", type=int, default=100, help="simulated sets for each figure")
    options, parts = chosen_parts(parser, useless, coverage, strained, liver, wide)
    for part in parts:
        part(options.sets)
