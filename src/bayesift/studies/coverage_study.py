"""Whether inclusion probabilities and predictive intervals mean what they say.

The data come from the default priors, simulated here in NumPy without the models' own code. Those
priors are flat in the intercept and log σ, and the fits do not depend on either, so any fixed
values of the two will do.
"""

from functools import partial

import numpy as np
import pandas as pd

from bayesift.analysis.plots.drawing import panels
from bayesift.studies.functional_regression.designs import curves
from bayesift.studies.functional_regression.methods import functional
from bayesift.studies.problem import Estimate, Method, StudyDesign, StudyProblem, score
from bayesift.studies.result import Study, with_error
from bayesift.studies.runner import Outcome, StudyPlan
from bayesift.studies.variable_selection.designs import chain_correlation
from bayesift.studies.variable_selection.methods import selection

LEVELS = (0.5, 0.8, 0.95)
#: Bins of inclusion probability, centred on 0, 0.1, ..., 1.
CENTRES = np.arange(11) / 10


def from_prior(n: int, p: int, rng: np.random.Generator) -> StudyProblem:
    """Draw a regression from hyper-g/n and the beta-binomial prior, with 20 test rows."""
    X = rng.standard_normal((n + 20, p)) @ np.linalg.cholesky(chain_correlation(p, 0.5)).T
    included = rng.random(p) < rng.random()
    # With a = 3, P(g > x) = (1 + x/n)^(−1/2).
    g = n * ((1 - rng.random()) ** -2 - 1)
    centred = (X[:n] - X[:n].mean(axis=0))[:, included]
    slopes = np.zeros(p)
    slopes[included] = np.sqrt(g) * np.linalg.pinv(centred) @ rng.standard_normal(n)
    y = 5 + X @ slopes + rng.standard_normal(len(X))
    return StudyProblem(X[:n], y[:n], X[n:], y[n:], slopes)


def binned_score(problem: StudyProblem, estimate: Estimate) -> dict[str, float]:
    """Add, for each bin, its number of columns, their summed probability and how many are real."""
    assert estimate.inclusion is not None
    assert problem.coefficients is not None
    real, bins = problem.coefficients != 0, np.rint(10 * estimate.inclusion)
    metrics = score(problem, estimate)
    for index, centre in enumerate(CENTRES):
        inside = bins == index
        metrics[f"count {centre}"] = inside.sum()
        metrics[f"claimed {centre}"] = estimate.inclusion[inside].sum()
        metrics[f"real {centre}"] = real[inside].sum()
    return metrics


def reliability(study: Study) -> pd.DataFrame:
    """Pool a one-method study's bins.

    Returns
    -------
    DataFrame
        By bin: ``count``, ``claimed`` (the mean probability), ``estimate`` (the share that is real)
        and the ``error`` of their difference, with a data set as the independent unit.
    """
    rows = {}
    for centre in CENTRES:
        count, claimed, real = (
            study.values(f"{part} {centre}").to_numpy() for part in ("count", "claimed", "real")
        )
        if total := count.sum():
            error = np.linalg.norm(real - claimed) / total
            rows[centre] = int(total), claimed.sum() / total, real.sum() / total, error
    return pd.DataFrame.from_dict(rows, "index", columns=["count", "claimed", "estimate", "error"])


def coverage_study(plan: StudyPlan) -> Outcome:
    """Check exact and sampled selection on data from the prior, and functional prediction."""
    exact = selection(ci_probs=LEVELS)
    sampled = selection(ci_probs=LEVELS, draws=200, tune=50, chains=2)
    parts: dict[str, tuple[StudyDesign, Method, int]] = {
        "prior-exact": (partial(from_prior, 30, 10), exact, 1500),
        "prior-sampled": (partial(from_prior, 60, 30), sampled, 300),
        "step-curves": (curves("step", n_test=100), functional(ci_probs=LEVELS), 40),
    }
    (ax,) = panels(1, (5, 4))
    ax.plot([0, 1], [0, 1], color="0.8")
    ax.set(xlabel="inclusion probability", ylabel="share that is real ± 2 errors")
    outcome, covered = Outcome(figures={"coverage": ax.figure}), {}
    for name, (design, method, size) in parts.items():
        scoring = binned_score if name.startswith("prior") else score
        study = outcome.keep(name, plan.run(name, design, {name: method}, size, scoring))
        if study.table.empty:
            continue
        shares = pd.concat({level: study.summary(f"coverage {level:.0%}") for level in LEVELS})
        covered[f"{name}, {study.repeats} sets"] = with_error(shares).to_numpy()
        if scoring is binned_score:
            bins = reliability(study)
            shown = bins[["count", "claimed"]].round(3).assign(real=with_error(bins))
            outcome.tables[f"{name}: columns by inclusion probability"] = shown
            ax.errorbar(bins["claimed"], bins["estimate"], 2 * bins["error"], fmt=".", label=name)
            ax.legend(frameon=False)
    headings = [f"{level:.0%}" for level in LEVELS]
    table = pd.DataFrame.from_dict(covered, "index", columns=headings)
    outcome.tables["share of new observations inside the predictive interval"] = table
    return outcome
