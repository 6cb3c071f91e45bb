"""Inclusion probabilities as means of conditional ones, and their errors, for any sampler of γ.

A chain holds a :class:`Batcher`, and reports its models with the batches that they complete.
:func:`pool` then makes the estimates from all the chains' reports.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import expit, log_expit

from bayesift.inference.selection.states import Mixing, Sample, distinct

_BATCHES = 16
# Nearer to 1 than this, a probability's complement is taken from its logarithms.
_SURE = 1e-6


class Batch(NamedTuple):
    """By term, the means over some consecutive draws of one chain."""

    draws: int
    inclusion: np.ndarray
    #: The log of the mean chance of being out. It is read only for terms that are all but sure.
    log_out: np.ndarray


class Report(NamedTuple):
    """What a chain keeps of one draw, or of several in a row."""

    #: The sorted terms of one model, or a padded list of models.
    terms: np.ndarray
    batch: Batch | None


class Pooled(NamedTuple):
    """The visited models, and by term the log probability of being in and of being out."""

    sample: Sample
    log_in: np.ndarray
    log_out: np.ndarray
    mixing: Mixing


def batch_lengths(draws: int) -> list[int]:
    """How a chain's draws are divided into batches."""
    ends = np.unique(np.ceil(np.arange(1, _BATCHES + 1) * draws / _BATCHES).astype(int))
    return list(np.diff(ends, prepend=0).tolist())


class Batcher:
    """Averages the conditional probabilities of one chain's ``draws`` after tuning."""

    def __init__(self, draws: int) -> None:
        self._lengths, self._count = batch_lengths(draws)[::-1], 0
        self._in: np.ndarray | float = 0.0
        self._log_out: np.ndarray | float = -np.inf

    @property
    def room(self) -> int:
        """How many more draws the present batch takes."""
        return self._lengths[-1] - self._count

    def add(self, inclusion: np.ndarray, log_out: np.ndarray, draws: int = 1) -> Batch | None:
        """Count the means over ``draws`` draws, and return the batch if they complete one."""
        total = self._in + draws * inclusion
        log_total = np.logaddexp(self._log_out, log_out + np.log(draws))
        if draws < self.room:
            self._in, self._log_out, self._count = total, log_total, self._count + draws
            return None
        length = self._lengths.pop()
        self._in, self._log_out, self._count = 0.0, -np.inf, 0
        return Batch(length, total / length, log_total - np.log(length))

    def add_log_odds(self, log_odds: np.ndarray) -> Batch | None:
        """The same for one draw, from each term's conditional log odds of being in."""
        return self.add(expit(log_odds), log_expit(-log_odds))


def pool(chains: Sequence[Sequence[Report]]) -> Pooled:
    """Combine the chains' reports after tuning."""
    sample = _sample([np.atleast_2d(r.terms) for chain in chains for r in chain], len(chains))
    batches = [[r.batch for r in chain if r.batch is not None] for chain in chains]
    lengths = np.array([batch.draws for batch in batches[0]])
    means = np.array([[batch.inclusion for batch in chain] for chain in batches])
    inclusion = np.clip(np.average(means.mean(axis=0), 0, lengths), 0, 1)
    draws, sure = len(batches) * int(lengths.sum()), np.flatnonzero(inclusion > 1 - _SURE)
    logs = [batch.log_out[sure] + np.log(batch.draws) for chain in batches for batch in chain]
    with np.errstate(divide="ignore"):
        log_in, log_out = np.log(inclusion), np.log1p(-inclusion)
    log_out[sure] = np.logaddexp.reduce(logs, axis=0) - np.log(draws)
    held = sample.models >= 0
    frequency = np.bincount(sample.models[held], sample.term_weight[held], len(inclusion))
    mixing = _mixing(means, inclusion, np.minimum(frequency, 1), draws)
    return Pooled(sample, log_in, log_out, mixing)


def _sample(lists: list[np.ndarray], chains: int) -> Sample:
    ends = np.cumsum([len(models) for models in lists]).tolist()
    drawn = np.full((ends[-1], max(models.shape[1] for models in lists)), -1, np.int32)
    for models, end in zip(lists, ends, strict=True):
        drawn[end - len(models) : end, : models.shape[1]] = models
    models, (rows,) = distinct(drawn)
    weight = np.bincount(rows) / len(rows)
    return Sample(models, weight, (models >= 0) * weight[:, None], rows.reshape(chains, -1))


def _mixing(means: np.ndarray, inclusion: np.ndarray, frequency: np.ndarray, draws: int) -> Mixing:
    """Diagnose the batch means, (chain, batch, term).

    R-hat is the split R-hat of the indicator, whose variance in a stretch of chain with mean π
    is π(1 − π). The ESS is the number of independent indicators that would give the same error.
    """
    _, count, p = means.shape
    if count < 4:
        return Mixing(frequency, np.full(p, 0.5), np.full(p, np.inf), np.ones(p))
    halves = np.concatenate([part.mean(axis=1) for part in np.array_split(means, 2, axis=1)])
    within = np.maximum(halves * (1 - halves), 0).mean(axis=0)
    r_hat = np.sqrt(1 + halves.var(axis=0, ddof=1) / np.maximum(within, 1e-12))
    error = _squared_error(means - means.mean(axis=(0, 1)))
    spread = inclusion * (1 - inclusion)
    ess = np.where(error > 1e-26, spread / np.maximum(error, 1e-26), draws)
    return Mixing(frequency, np.sqrt(error), r_hat, ess)


def _squared_error(deviations: np.ndarray) -> np.ndarray:
    """The variance of the grand mean, by Geyer's initial positive sequence.

    The deviations are from the mean of all chains, so chains that disagree show as a correlation
    that never dies. Taking that mean out costs a degree of freedom for each lag that is summed.
    """
    chains, count, p = deviations.shape
    total = np.einsum("cbj,cbj->j", deviations, deviations)
    pairs, going = np.full(p, float(count)), np.arange(p)
    for first in range(1, count, 2):
        lags = range(first, min(first + 2, count))
        part = deviations[:, :, going]
        more = sum(np.einsum("cbj,cbj->j", part[:, lag:], part[:, :-lag]) for lag in lags)
        going, more = going[more > 0], np.compress(more > 0, more)
        total[going] += 2 * more
        pairs[going] += 2 * sum(count - lag for lag in lags)
    size = chains * count
    return total / (size * np.maximum(size - pairs / count, size / 4))
