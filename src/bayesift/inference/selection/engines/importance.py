"""One importance sample of the whole posterior, which corrects Laplace's approximation.

Each model gets draws about in proportion to its weight. They give the corrections to the evidence,
the coefficients' moments and, by resampling, the fit's draws.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from bayesift.custom_steps.kernels.selection.glm.laplace import Particles
from bayesift.custom_steps.selection.glm.evidence import LaplaceEvidence
from bayesift.inference.jobs import checkpoint, run_jobs
from bayesift.inference.selection.engines.screening import Refined
from bayesift.inference.selection.scorers.glm import JOB, laplace_evidence, mean_columns
from bayesift.inference.selection.tally import log_by_term, log_sum
from bayesift.models.selection.restricted_prior import indicators

# The share of the draws that is spread over the terms, so that a rare one's estimate is known too.
_BY_TERM = 0.15
# A model's own draws count against the trend over models as if that had so many pairs.
_TREND_PAIRS = 4
_MOST_TREND_TERMS = 64


class Corrected(NamedTuple):
    #: By model: the log of its exact evidence over the one given.
    log_correction: np.ndarray
    #: By draw: its model, its log weight, and the draw in the kernels' units.
    model: np.ndarray
    log_weight: np.ndarray
    theta: np.ndarray
    g: np.ndarray
    shape: np.ndarray
    #: The greatest standard error of an inclusion probability, and the effective number of draws.
    error: float
    ess: float


def correct(
    evidence: LaplaceEvidence,
    refined: Refined,
    log_weight: np.ndarray,
    pairs: int,
    wide_every: int,
    workers: int,
) -> Corrected:
    """``log_weight`` is the normalised posterior so far. The result depends on no seed."""
    p, models, weight = evidence.target.p, refined.models, np.exp(log_weight)
    log_in = log_by_term(models, log_weight, p)
    given = np.exp(log_weight[:, None] - np.r_[log_in, np.inf][models]).sum(axis=1)
    expected = weight + _BY_TERM * given / max(given.sum(), 1)
    expected *= pairs / expected.sum()
    counts = np.diff(np.floor(np.cumsum(expected) + 0.5), prepend=0).astype(np.int64)
    log_evidence, new = refined.log_evidence.copy(), refined.estimated & (counts > 0)
    log_evidence[new] = laplace_evidence(evidence, models[new], workers)
    drawn = _draw(evidence, models, log_evidence, counts, wide_every, workers)
    log_ratio = drawn.log_ratio + np.repeat(log_evidence - refined.log_evidence, 2 * counts)

    model = np.repeat(np.arange(len(models)), counts)
    ratios = np.exp(np.minimum(log_ratio, 300)).reshape(-1, 2).mean(axis=1)
    # A model with several pairs is a stratum. The others stand for those that got none.
    log_share = log_weight - np.log(
        np.where(expected >= 1, np.maximum(counts, 1), expected + 1e-300)
    )
    share = np.exp(log_share)[model]
    terms = np.argsort(-np.exp(log_in) * (1 - np.exp(log_in)), kind="stable")[:_MOST_TREND_TERMS]
    held = indicators(models, p)[:, terms].astype(float)
    held -= weight @ held

    mean = share @ ratios / share.sum()
    by_model = np.bincount(model, share, len(models))
    spread = (held.T * by_model) @ held + 20 / pairs * np.eye(len(terms))
    excess = share * (ratios / mean - 1)
    slopes = np.linalg.solve(spread, np.bincount(model, excess, len(models)) @ held)
    trend = mean * np.clip(1 + held @ slopes, 0.2, 5)
    sums = np.bincount(model, ratios, len(models)) + _TREND_PAIRS * trend
    variance = np.bincount(model, excess**2, len(models)) @ held**2

    log_weights = np.repeat(log_share[model], 2) + log_ratio
    log_weights -= log_sum(log_weights)
    return Corrected(
        np.log(sums / (counts + _TREND_PAIRS)),
        np.repeat(model, 2),
        log_weights,
        drawn.theta,
        drawn.g,
        drawn.shape,
        error=float(np.sqrt(variance.max())),
        ess=float(1 / np.exp(2 * log_weights).sum()),
    )


def _draw(
    evidence: LaplaceEvidence,
    models: np.ndarray,
    log_evidence: np.ndarray,
    pairs: np.ndarray,
    wide_every: int,
    workers: int,
) -> Particles:
    target, rows = evidence.target, np.flatnonzero(pairs)
    columns, members = mean_columns(target, models[rows]), target.members(models[rows])
    each = len(target.offset) * (60 + 4 * columns)
    # A job takes a model more than once if it has too many draws for one.
    most = max(int(JOB / each), 64)
    parts = -(-pairs[rows] // most)
    log_evidence = log_evidence[rows]
    rows, counts = np.repeat(np.arange(len(rows)), parts), np.full(parts.sum(), most)
    counts[np.cumsum(parts) - 1] = (pairs[pairs > 0] - 1) % most + 1
    work = np.cumsum(counts * each + evidence.cost(columns))
    splits = np.split(np.arange(len(rows)), np.flatnonzero(np.diff(work // JOB)) + 1)
    jobs = [
        (members[rows[s]], log_evidence[rows[s]], counts[s], wide_every, int(s[0])) for s in splits
    ]
    if len(jobs) == 1:
        return evidence.particles(*jobs[0])
    done = run_jobs(partial(_job, evidence), jobs, workers)
    theta, g, shape, log_ratio = map(np.concatenate, zip(*(d[1:5] for d in done), strict=True))
    return Particles(np.r_[0, np.cumsum(2 * counts)], theta, g, shape, log_ratio, wide_every)


def _job(
    evidence: LaplaceEvidence, job: tuple[np.ndarray, np.ndarray, np.ndarray, int, int]
) -> Particles:
    checkpoint()
    return evidence.particles(*job)
