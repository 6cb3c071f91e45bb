"""Bayes factors for inclusion, across all models or across matched ones."""

from dataclasses import replace
from functools import partial

import numpy as np

from bayesift.inference.chains import SamplerOptions
from bayesift.inference.jobs import run_jobs
from bayesift.inference.selection.convergence import warn_unless_converged
from bayesift.inference.selection.dispatch import solve, solve_alike
from bayesift.inference.selection.posterior import Posterior
from bayesift.inference.selection.states import distinct
from bayesift.models.selection.problem import CERTAIN, Problem, pad

# Draws from PyMC give a Bayes factor if this many are on each side of it.
_ENOUGH_DRAWS = 100


def inclusion_log_bf(posterior: Posterior) -> np.ndarray:
    """By free term. It is missing where the odds are 0 or infinite, before the data or after."""
    prior = posterior.problem.restricted.inclusion
    with np.errstate(divide="ignore", invalid="ignore"):
        log_bf = posterior.log_odds - np.log(prior) + np.log1p(-prior)
    return np.where(np.isfinite(log_bf) & (prior < 1 - 1e-13), log_bf, np.nan)


def matched_log_bf(posterior: Posterior, terms: list[int]) -> np.ndarray:
    """The same among the models that hold a term's parents and none of its interactions."""
    return np.array(run_jobs(partial(_matched, posterior), terms, posterior.options.workers))


def _matched(posterior: Posterior, term: int) -> float:
    problem = posterior.problem
    parents, own = problem.table.design.parents, problem.free[term]
    above = np.flatnonzero([own in parents[other] for other in problem.free])
    below = problem.space.parents[slice(*problem.space.parent_starts[term : term + 2])]
    drawn = not posterior.engine.fits_any_model
    if problem.listed is None and not len(above) + len(below) and not drawn:
        return float(inclusion_log_bf(posterior)[term])
    if (narrow := _narrowed(problem, term, above, below)) is None:
        return np.nan
    if not drawn:
        other = solve_alike(posterior, narrow, options=replace(posterior.options, cores=1))
    elif (counts := _matched_draws(posterior, narrow, term, above, below)).min() >= _ENOUGH_DRAWS:
        prior = narrow.restricted.inclusion[term]
        return float(np.log(counts[1] / counts[0] * (1 - prior) / prior))
    else:
        other = solve(narrow, "auto", "auto", SamplerOptions(cores=1, random_seed=0))
    warn_unless_converged(other, stacklevel=1)
    return float(inclusion_log_bf(other)[term])


def _matched_draws(
    posterior: Posterior, narrow: Problem, term: int, above: np.ndarray, below: np.ndarray
) -> np.ndarray:
    """How many draws fell on the matched models without the term, and with it."""
    models = posterior.sample.models
    if narrow.listed is None:
        has_parents = np.isin(models, below).sum(axis=1) == len(below)
        matched = has_parents & ~np.isin(models, above).any(axis=1)
    else:
        _, (visited, listed) = distinct(models, narrow.listed)
        matched = np.isin(visited, listed)
    visits = np.bincount(posterior.sample.draws.ravel(), minlength=len(models))
    return np.bincount((models == term).any(axis=1), visits * matched, 2)


def _narrowed(problem: Problem, term: int, above: np.ndarray, below: np.ndarray) -> Problem | None:
    if problem.listed is None:
        log_odds = problem.space.log_odds.copy()
        log_odds[above], log_odds[below] = -CERTAIN, CERTAIN
        return problem.changed(space=problem.space._replace(log_odds=log_odds))
    listed = {frozenset(model[model >= 0].tolist()) for model in problem.listed}
    paired = [m for m in listed if m ^ {term} in listed and m.isdisjoint(above.tolist())]
    return problem.changed(listed=pad(sorted(map(sorted, paired)))) if paired else None
