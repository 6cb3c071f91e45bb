"""The odds of terms that chains never leave out."""

from collections.abc import Callable

import numpy as np

from bayesift.custom_steps.kernels.selection.list import Space
from bayesift.inference.jobs import run_jobs
from bayesift.inference.selection.states import Findings
from bayesift.models.selection.problem import CERTAIN

# Below this log probability of being out, chains have seen too little of the models without a term.
_SURE = -7.0


def sure_terms(findings: Findings) -> list[int]:
    return np.flatnonzero(findings.log_out < _SURE).tolist()


def barring(space: Space, term: int) -> Space:
    """The same prior weights, but none for the models that hold a term."""
    barred = np.arange(len(space.log_odds)) == term
    return space._replace(log_odds=np.where(barred, -CERTAIN, space.log_odds))


def log_odds(
    findings: Findings, total: float, total_without: Callable[[int], float], workers: int
) -> np.ndarray:
    """Each term's log odds, from the log weight of all models and of those without a sure term.

    A chain's own estimate is for a term beside its usual companions. Without it others may stand
    in, and the noise grows, so those models are weighed by a chain that bars it.
    """
    log_out, sure = findings.log_out.copy(), sure_terms(findings)
    if sure:
        totals = np.array(run_jobs(total_without, sure, workers))
        log_out[sure] = np.minimum(totals - total, _SURE / 2)
    return findings.log_in - log_out
