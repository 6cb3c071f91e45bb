"""Inclusion probabilities as means of conditional ones, and their errors, for any sampler of γ.

A :class:`Batcher` cuts a chain's draws into batches, and :func:`pool` makes the estimates from all
the chains' batches.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bayesift.inference.convergence import split_r_hat
from bayesift.inference.selection.states import Inclusion, Mixing, Sample, distinct

_BATCHES = 16
# Nearer to 1 than this, a probability's complement is taken from its logarithms.
_SURE = 1e-6


class Batch(NamedTuple):
    """Some consecutive draws of one chain."""

    #: Their models, in one or more padded lists.
    models: list[np.ndarray]
    #: By term, the mean conditional probability of being in, and the log of that of being out.
    #: The second is read only for terms that are all but sure.
    inclusion: np.ndarray
    log_out: np.ndarray

    @property
    def draws(self) -> int:
        return sum(map(len, self.models))


class Pooled(NamedTuple):
    """The visited models, the Rao-Blackwellised inclusion probabilities, and their errors."""

    sample: Sample
    inclusion: Inclusion
    mixing: Mixing


def batch_lengths(draws: int) -> list[int]:
    """How a chain's draws are divided into batches."""
    ends = np.unique(np.ceil(np.arange(1, _BATCHES + 1) * draws / _BATCHES).astype(int))
    return list(np.diff(ends, prepend=0).tolist())


class Batcher:
    """Averages the conditional probabilities of one chain's ``draws`` after tuning."""

    def __init__(self, draws: int) -> None:
        self._lengths, self._count = batch_lengths(draws)[::-1], 0
        self._models: list[np.ndarray] = []
        self._in: np.ndarray | float = 0.0
        self._log_out: np.ndarray | float = -np.inf

    @property
    def room(self) -> int:
        """How many more draws the present batch takes."""
        return self._lengths[-1] - self._count

    def add(self, models: np.ndarray, inclusion: np.ndarray, log_out: np.ndarray) -> Batch | None:
        """Count some draws and the means over them, and return the batch if they complete one."""
        draws = len(models)
        self._models.append(models)
        total = self._in + draws * inclusion
        log_total = np.logaddexp(self._log_out, log_out + np.log(draws))
        if draws < self.room:
            self._in, self._log_out, self._count = total, log_total, self._count + draws
            return None
        length = self._lengths.pop()
        batch = Batch(self._models, total / length, log_total - np.log(length))
        self._models, self._in, self._log_out, self._count = [], 0.0, -np.inf, 0
        return batch


def pool(batches: Sequence[Sequence[Batch]]) -> Pooled:
    """Combine the batches after tuning, which are given by chain."""
    lists = [models for chain in batches for batch in chain for models in batch.models]
    sample = _sample(lists, len(batches))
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
    sizes = np.bincount(held.sum(axis=1), sample.weight, len(inclusion) + 1)
    return Pooled(sample, Inclusion(log_in, log_out, sizes), mixing)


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
    r_hat = split_r_hat(halves, np.maximum(halves * (1 - halves), 0))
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
