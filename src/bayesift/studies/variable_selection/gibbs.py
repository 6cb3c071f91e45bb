"""The published Gibbs sampler against exact answers, from 25 to 100 correlated regressors."""

from dataclasses import replace
from functools import partial
from itertools import product

import numpy as np
import pandas as pd
from scipy.special import logsumexp

from bayesift.analysis.plots.drawing import panels
from bayesift.studies.problem import Estimate, Method, StudyProblem, Task
from bayesift.studies.result import with_error
from bayesift.studies.runner import Outcome, StudyPlan
from bayesift.studies.variable_selection.designs import (
    block_correlation,
    chain_correlation,
    linear,
)
from bayesift.studies.variable_selection.methods import fit_task

PRIORS = {"prior": "jeffreys", "model_prior": "uniform"}
BLOCK = 10
ROWS = 200
REPEATS = 10
# The pattern of correlation, the number of columns, and the correlation.
DESIGNS = [("chain", 25, 0.9), ("blocks", 50, 0.9), ("blocks", 100, 0.9), ("blocks", 100, 0.99)]


def _slopes(p: int) -> np.ndarray:
    """One effect in every ten columns, from borderline to clear."""
    slopes = np.zeros(p)
    slopes[3::BLOCK] = np.resize([1.0, -0.5, 0.3], len(slopes[3::BLOCK]))
    return slopes


def enumerated(p: int, rho: float, rng: np.random.Generator) -> StudyProblem:
    """Simulate a chain of correlated columns, and find the exact answer by enumeration."""
    problem = linear(_slopes(p), chain_correlation(p, rho), intercept=2, n_train=ROWS)(rng)
    exact = fit_task(problem.task(), rng, PRIORS | {"method": "exact"})
    return replace(problem, inclusion=exact.inclusion.to_numpy())


def in_blocks(p: int, rho: float, rng: np.random.Generator) -> StudyProblem:
    """Simulate blocks of ten correlated columns, and find the exact answer by integration."""
    correlation = block_correlation([BLOCK] * (p // BLOCK), rho)
    problem = linear(_slopes(p), correlation, intercept=2, n_train=ROWS)(rng)
    X = orthogonalise_blocks(problem.X, BLOCK)
    y = problem.y + (X - problem.X) @ _slopes(p)
    return replace(problem, X=X, y=y, inclusion=block_inclusion(X, y, BLOCK))


def _sample(sampler: str, task: Task, rng: np.random.Generator) -> Estimate:
    fit = fit_task(
        task, rng, PRIORS | {"sampler": sampler, "method": "mcmc", "draws": 250, "tune": 100}
    )
    checks = fit.diagnostics()
    # The source counts visits. Our own samplers report the average of conditional probabilities.
    inclusion = checks["frequency" if sampler == "gibbs" else "inclusion"].to_numpy()
    metrics = {"r_hat": checks["r_hat"].max(), "converged": fit.converged}
    return Estimate(fit.predict_mean(task.X_test), inclusion=inclusion, metrics=metrics)


def gibbs_study(plan: StudyPlan) -> Outcome:
    """Measure the largest error in an inclusion probability, for Gibbs and for our default."""
    kinds = {"chain": enumerated, "blocks": in_blocks}
    designs = {f"{kind}-{p}-{rho}": partial(kinds[kind], p, rho) for kind, p, rho in DESIGNS}
    methods: dict[str, Method] = {
        "published Gibbs": partial(_sample, "gibbs"),
        "bayesift": partial(_sample, "auto"),
    }
    outcome, rows = Outcome(), {}
    axes = panels(len(designs), (6.5, 1.5))
    for (name, design), ax in zip(designs.items(), axes, strict=True):
        study = outcome.keep(name, plan.run(name, design, methods, REPEATS))
        if study.table.empty:
            continue
        rows[name] = pd.DataFrame(
            {
                "largest error": with_error(study.summary("inclusion_error")),
                "worst repeat": study.values("inclusion_error").max().round(3),
                "worst R-hat": study.values("r_hat").max().round(3),
                "seconds": study.values("seconds").median().round(1),
            }
        )
        study.plot("inclusion_error", ax=ax).set_title(name, loc="left")
        ax.set_xlim(left=0)
    if rows:
        title = "gibbs: distance from the exact inclusion probabilities"
        outcome.tables[title] = pd.concat(rows, names=["design (columns, correlation)"])
        outcome.figures["gibbs"] = axes[0].figure
    return outcome


def orthogonalise_blocks(X: np.ndarray, size: int) -> np.ndarray:
    """Make each run of `size` columns orthogonal to the ones and to the other runs.

    The sample covariance inside a run is kept.
    """
    centred = X - X.mean(axis=0)
    basis = np.linalg.qr(centred)[0]
    runs = [slice(start, start + size) for start in range(0, X.shape[1], size)]
    return np.hstack([basis[:, run] @ np.linalg.qr(centred[:, run], mode="r") for run in runs])


def block_inclusion(X: np.ndarray, y: np.ndarray, size: int) -> np.ndarray:
    """Return the inclusion probabilities, of shape (p,), for X from `orthogonalise_blocks`.

    With orthogonal blocks y'Pγy is a sum over blocks. Under the Jeffreys prior and a uniform model
    prior they are then independent given g and σ², which leaves one small enumeration per block and
    an integral in two dimensions.
    """
    n, total = len(y), y @ y
    models = np.array(list(product([False, True], repeat=size)))
    # With c = g / (2σ²(1+g)), a model's term is exp(c·y'Pγy) · (1+g)^(−k/2): a matrix product.
    c = np.exp(np.arange(-22, 14, 0.5 * np.sqrt(2 / n)))[:, None] * n / total
    g = np.exp(np.arange(-22, 22, 0.1))
    by_size = (1 + g) ** (-models.sum(axis=1)[:, None] / 2)
    precision = c * (1 + g) / g
    logs = n / 2 * np.log(precision) - precision * total + c * n * y.mean() ** 2
    logs += np.log(g) - 1.5 * np.log1p(g)
    blocks = []
    for block in np.split(X, X.shape[1] // size, axis=1):
        explained = np.array([_explained(block[:, model], y) for model in models])
        by_fit = np.exp(c * (explained - explained.max()))
        logs += np.log(by_fit @ by_size) + c * explained.max()
        blocks.append(by_fit)
    weights = np.exp(logs - logsumexp(logs))
    probabilities = [
        np.sum(by_fit * ((weights / (by_fit @ by_size)) @ by_size.T), axis=0) for by_fit in blocks
    ]
    return (np.array(probabilities) @ models).ravel()


def _explained(columns: np.ndarray, y: np.ndarray) -> float:
    return float(np.sum((np.linalg.qr(columns)[0].T @ y) ** 2))
