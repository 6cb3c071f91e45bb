"""Which of the allowed models need their evidence worked out."""

from typing import NamedTuple

import numpy as np

from bayesift.analysis.selection.glm.solution import laplace_evidence, log_prior_of, mean_columns
from bayesift.analysis.selection.tally import heaviest, log_sum
from bayesift.custom_steps.selection.glm.evidence import LaplaceEvidence
from bayesift.data.errors import DataError
from bayesift.models.selection.problem import NO_POSSIBLE_MODEL
from bayesift.models.selection.restricted_prior import allowed_models

#: The models that are left unrefined weigh less than this, as far as the screen can tell.
LEFT = 1e-4
_FIRST = 128
_BATCH = 2**16
# The screen's error is judged on the refined models within this much of the best.
_NEAR = 10.0


class Refined(NamedTuple):
    """Models that can be fitted, with their Laplace evidence, and the share left to the others."""

    models: np.ndarray
    log_evidence: np.ndarray
    left: float


def refine(evidence: LaplaceEvidence, budget: float, workers: int) -> Refined | None:
    """None if that would take more than ``budget`` operations."""
    target, models = evidence.target, evidence.target.listed
    if models is None:
        models = np.concatenate(list(allowed_models(target.space, np.arange(target.p), _BATCH)))

    def cost(rows: np.ndarray) -> float:
        return len(rows) * evidence.cost(mean_columns(target, models[rows[:: len(rows) // 99 + 1]]))

    log_prior = np.concatenate(
        [log_prior_of(target.space, models[i : i + _BATCH]) for i in range(0, len(models), _BATCH)]
    )
    log_evidence, done = np.full(len(models), -np.inf), np.zeros(len(models), bool)
    rough, wanted, left = None, np.flatnonzero(log_prior > -np.inf), 0.0
    if len(models) > _FIRST and evidence.can_screen:
        rough = evidence.screened(models) + log_prior
        wanted = np.union1d(heaviest(rough, _FIRST), _best_by_term(models, rough, target.p))
    while len(wanted):
        if (budget := budget - cost(wanted)) < 0:
            return None
        log_evidence[wanted] = laplace_evidence(evidence, models[wanted], workers)
        done[wanted] = True
        if rough is None:
            break
        wanted, left = _next(rough, log_evidence + log_prior, done)
        # Fewer are often needed once these are known, but seldom under a third.
        if cost(wanted) > 3 * budget:
            return None
        wanted = np.sort(wanted[: 3 * np.count_nonzero(done)])
    if not (kept := log_evidence > -np.inf).any():
        raise DataError(NO_POSSIBLE_MODEL)
    padded = np.where(models[kept] < 0, target.p, models[kept])
    ordered = np.sort(padded, axis=1)[:, : (models[kept] >= 0).sum(axis=1).max(initial=0)]
    ordered = np.where(ordered == target.p, -1, ordered).astype(np.int32)
    return Refined(ordered, log_evidence[kept], left)


def _best_by_term(models: np.ndarray, rough: np.ndarray, p: int) -> np.ndarray:
    """The few best models with each term and without it, which decide its Bayes factor."""
    held = np.zeros((p + 1, len(models)), bool)
    for terms in models.T:
        held[terms, np.arange(len(models))] = True
    found = [
        heaviest(np.where(held[term] == inside, rough, -np.inf), 8)
        for term in range(p)
        for inside in (True, False)
    ]
    return np.concatenate(found)


def _next(rough: np.ndarray, log_weight: np.ndarray, done: np.ndarray) -> tuple[np.ndarray, float]:
    """The models that may still matter, best first, and the share of those after them.

    Every unrefined model is taken to gain from refinement as much as any good one has.
    """
    near = log_weight > log_weight.max() - _NEAR
    gain = (log_weight[near] - rough[near]).max() - log_sum(log_weight[done])
    rest = np.flatnonzero(~done)
    share = np.exp(np.minimum(rough[rest] + gain, 0))
    small = share < 0.1 * LEFT / max(len(rest), 1)
    order = np.argsort(-rough[rest[~small]], kind="stable")
    tail = np.r_[np.cumsum(share[~small][order][::-1])[::-1], 0.0] + share[small].sum()
    count = 0 if tail[0] <= LEFT else int(np.argmax(tail <= 0.7 * LEFT))
    return rest[~small][order[:count]], float(tail[count])
