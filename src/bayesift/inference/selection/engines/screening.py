"""Which of the allowed models matter, and which of those need their evidence worked out."""

from typing import NamedTuple

import numpy as np

from bayesift.custom_steps.selection.evidence import log_prior_of
from bayesift.custom_steps.selection.glm.evidence import LaplaceEvidence
from bayesift.custom_steps.selection.listing import allowed_models
from bayesift.data.errors import DataError
from bayesift.inference.selection.scorers.glm import laplace_evidence, mean_columns
from bayesift.inference.selection.tally import heaviest, log_sum
from bayesift.models.selection.problem import NO_POSSIBLE_MODEL

#: The models that are left out weigh less than this, as far as the screen can tell.
LEFT = 1e-4
# Light models keep the screen's calibrated score, which the importance sample then corrects. They
# weigh at most the first of these, and their weight times the screen's error is at most the second.
_MOST_ESTIMATED, _MOST_MISPLACED = 0.15, 0.015
_FIRST = 128
_BATCH = 2**16
# The screen's error is judged on the refined models within this much of the best.
_NEAR = 10.0
# Sampling costs about as much as fitting so many models of 8 columns by Laplace's method at one r.
_SAMPLED_MODELS = 25_000
# Each of its sweeps also multiplies every pair of the levels of factors.
_SWEEPS = 6000
#: About the operations that it takes to list, screen and rank one model.
SCREENING = 5000


class Refined(NamedTuple):
    """The models that matter. Their evidence is Laplace's, unless it is ``estimated``."""

    models: np.ndarray
    log_evidence: np.ndarray
    estimated: np.ndarray


def sampling_cost(evidence: LaplaceEvidence) -> float:
    """About the operations that sampling would take."""
    target = evidence.target
    levels = _SWEEPS * len(target.offset) * float(target.indicators.found.sum()) ** 2
    return _SAMPLED_MODELS * evidence.cost(8) / evidence.shapes + levels


def refine(evidence: LaplaceEvidence, budget: float, workers: int) -> Refined | None:
    """None if that would take more than ``budget`` operations."""
    target, models = evidence.target, evidence.target.listed
    if models is None:
        # Models share the screen's work on their first terms, so the widest come first.
        terms = np.argsort(-np.diff(target.space.starts), kind="stable")
        models = np.concatenate(list(allowed_models(target.space, terms, _BATCH)))

    def cost(rows: np.ndarray) -> float:
        return len(rows) * evidence.cost(mean_columns(target, models[rows[:: len(rows) // 99 + 1]]))

    log_prior = np.concatenate(
        [log_prior_of(target.space, models[i : i + _BATCH]) for i in range(0, len(models), _BATCH)]
    )
    log_evidence, done = np.full(len(models), -np.inf), np.zeros(len(models), bool)
    screen, wanted = None, np.arange(len(models))
    if len(models) > _FIRST and evidence.can_screen:
        screen = _Screen(models, evidence.screened(models) + log_prior, target.p)
        wanted = screen.first()
    while len(wanted):
        if (budget := budget - cost(wanted)) < 0:
            return None
        log_evidence[wanted] = laplace_evidence(evidence, models[wanted], workers)
        done[wanted] = True
        if screen is None:
            break
        wanted, light, log_weight = screen.next(log_evidence + log_prior, done)
        if not len(wanted):
            log_evidence[light] = log_weight - log_prior[light]
        # Fewer are often needed once these are known, but seldom under a third.
        if cost(wanted) > 3 * budget:
            return None
        wanted = np.sort(wanted[: 3 * np.count_nonzero(done)])
    if not (kept := log_evidence > -np.inf).any():
        raise DataError(NO_POSSIBLE_MODEL)
    ordered = np.sort(np.where(models[kept] < 0, target.p, models[kept]), axis=1)
    ordered = ordered[:, : np.count_nonzero(ordered.min(axis=0, initial=target.p) < target.p)]
    ordered[ordered == target.p] = -1
    return Refined(ordered, log_evidence[kept], ~done[kept])


class _Screen:
    """Every model's ``rough`` log weight."""

    def __init__(self, models: np.ndarray, rough: np.ndarray, p: int) -> None:
        self.rough, self.order = rough, heaviest(rough, len(rough))
        held, every = np.zeros((p + 1, len(models)), bool), np.arange(len(models))
        for terms in models.T:
            held[terms, every] = True
        self.held = held[:p]

    def first(self) -> np.ndarray:
        """The best models, and the best with and without each term, which give its Bayes factor."""
        found = [self.order[:_FIRST]]
        for holds in self.held:
            ranked = holds[self.order]
            found += [self.order[np.flatnonzero(side)[:8]] for side in (ranked, ~ranked)]
        return np.unique(np.concatenate(found))

    def next(
        self, log_weight: np.ndarray, done: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The models still to refine, best first; the light ones after them, and their weights.

        A model is left out only if it could gain as much from refinement as any good one has.
        """
        near = np.flatnonzero(log_weight > log_weight.max() - _NEAR)
        gains = log_weight[near] - self.rough[near]
        usual = self.held[:, near].mean(axis=1)
        terms = self.held[:, near].T - usual
        ridged = terms.T @ terms + np.eye(len(usual))
        slopes = np.linalg.solve(ridged, terms.T @ (gains - gains.mean()))
        error = np.std(gains - terms @ slopes)
        allowed = np.clip(_MOST_MISPLACED / (error + 1e-9), LEFT, _MOST_ESTIMATED)

        rest, log_total = self.order[~done[self.order]], log_sum(log_weight[done])
        rest = rest[: np.argmax(_tails(self.rough[rest] + gains.max() - log_total) <= LEFT)]
        calibrated = self.rough[rest] + gains.mean() + (self.held[:, rest].T - usual) @ slopes
        tails = _tails(calibrated + error - log_total)
        count = 0 if tails[0] <= allowed else np.argmax(tails <= 0.8 * allowed)
        return rest[:count], rest[count:], calibrated[count:]


def _tails(log_share: np.ndarray) -> np.ndarray:
    """The sum of the shares from each on, and last 0."""
    return np.asarray(np.r_[np.cumsum(np.exp(np.minimum(log_share, 0))[::-1])[::-1], 0.0])
