"""The steps of the declared models: beside PyMC's stock samplers, and beside random effects.

python benchmarks/declarations.py [recipe] [selection] [functional] [-k TEXT]

`recipe` samples the manual's model with random effects on the Produc data, under pm.sample's
defaults but in one process. The other two sample a small model of each family and noise structure
with our step and with `stock_steps()`, and give the largest gap between posterior means in
Monte Carlo errors. `-k` keeps the cases whose names hold TEXT.
"""

import argparse
import time
import warnings
from typing import Any

import arviz as az
import numpy as np
import pymc as pm

import bayesift as bs
from bayesift.inference.convergence import convergence

QUIET = {"cores": 1, "random_seed": 1, "quiet": True, "compute_convergence_checks": False}
N = 48
SITE, YEAR = np.arange(N) % 6, np.arange(N) // 12
CASES: dict[str, dict[str, Any]] = {
    "student, groups": {"family": "student", "groups": SITE},
    "bernoulli": {"family": "bernoulli"},
    "binomial, groups": {"family": "binomial", "trials": 2 + SITE % 3, "groups": SITE},
    "poisson, offset": {"family": "poisson", "offset": YEAR / 4},
    "negative binomial": {"family": "negative-binomial"},
    "one grouping": {"groups": SITE},
    "a grouping and time": {"groups": SITE, "time": np.arange(N)},
}
WATCHED = "gamma", "beta", "slope", "intercept", "sigma", "nu", "rho", "phi", "tau", "effects"


def recipe() -> None:
    data = bs.datasets.produc()
    X = np.log(data[["pcap", "hwy", "water", "util", "pc", "emp"]]).assign(unemp=data["unemp"])
    y, state = np.log(data["gsp"]), data["state"].factorize()[0]
    start = time.process_time()
    with pm.Model():
        site = pm.Normal("site", 0, pm.HalfNormal("tau"), shape=48)
        bs.models.add_zellner(X, y, offset=site[state])
        idata = pm.sample(1000, tune=1000, chains=4, **QUIET)
    seconds = time.process_time() - start
    names = ["intercept", "beta", "gamma", "sigma", "tau", "site"]
    r_hat, ess = az.rhat(idata, var_names=names), az.ess(idata, var_names=names)
    print(f"816 rows in 48 groups: {seconds:.0f} processor seconds")
    for name in names:
        print(
            f"  {name:10} R-hat {float(r_hat[name].max()):.3f}  ESS {float(ess[name].min()):,.0f}"
        )


def _declared(method: str, options: dict[str, Any]) -> pm.Model:
    rng = np.random.default_rng(0)
    X, z = 1 + rng.standard_normal((N, 3)), rng.standard_normal(N)
    eta = 0.6 * (X[:, 0] - 1) + 0.3 * z + rng.normal(0, 0.6, 6)[SITE]
    y = {
        "student": eta + rng.standard_t(3, N),
        "bernoulli": rng.logistic(size=N) < 2 * eta,
        "binomial": rng.binomial(options.get("trials", 1), 1 / (1 + np.exp(-eta))),
        "poisson": rng.poisson(np.exp(eta)),
        "negative-binomial": rng.poisson(np.exp(eta) * rng.gamma(3, 1 / 3, N)),
    }.get(options.get("family", ""), eta + rng.standard_normal(N))
    if method == "selection":
        return bs.models.zellner(np.c_[X, z], y, always="x3", **options)
    prior = bs.priors.Adaptive(max_intervals=2)
    return bs.models.histogram(X, y, covariates=z[:, None], prior=prior, **options)


def _means(model: pm.Model, step: Any, draws: int) -> tuple[np.ndarray, np.ndarray]:
    posterior = pm.sample(draws, tune=300, chains=2, step=step, model=model, **QUIET).posterior
    found = [posterior[name].to_numpy() for name in WATCHED if name in posterior]
    found += [np.log(posterior["r"].to_numpy())] if "r" in posterior else []
    stacked = np.dstack(found).astype(float)
    return stacked.mean(axis=(0, 1)), convergence(stacked).mcse


def agreement(method: str, text: str) -> None:
    print(f"{method}: {'quantities':>22}  largest gap")
    for name, options in CASES.items():
        if text in name:
            model = _declared(method, options)
            ours, own_error = _means(model, None, 1500)
            stock, error = _means(model, bs.custom_steps.stock_steps(model), 1500)
            gaps = np.abs(ours - stock) / (np.hypot(own_error, error) + 1 / 3000)
            print(f"  {name:24}{len(gaps):6}{gaps.max():10.1f}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["recipe", "selection", "functional"])
    parser.add_argument("-k", default="")
    arguments = parser.parse_args()
    warnings.filterwarnings("ignore", "invalid value")
    for part in arguments.parts:
        recipe() if part == "recipe" else agreement(part, arguments.k)
