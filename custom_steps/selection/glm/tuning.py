"""What a chain learns during tuning. It decides how fast the chain mixes, never what it samples."""

import numpy as np
from scipy import sparse
from scipy.special import expit

from bayesift.custom_steps.kernels.selection.glm.sweep import Proposals
from bayesift.custom_steps.selection.glm.target import GlmTarget
from bayesift.custom_steps.selection.tuning import joining_chances

# A term that is this often in the model gets partners: at most so many, that correlate so well.
_HUB, _PARTNERS, _CORRELATION = 0.03, 64, 0.5
_MOST_NEW_HUBS = 32
_MOST_LISTED_TRIES = 16
_BLOCK = 1024


def entry_chances(
    target: GlmTarget,
    gamma: np.ndarray,
    members: np.ndarray,
    gradient: np.ndarray,
    weight: np.ndarray,
    variance: float,
) -> np.ndarray:
    """About each term's chance of being added, by a score test. ``variance`` is g·c."""
    values, space = target.columns.values, target.space
    root, gain = np.sqrt(weight), np.empty(len(values))
    basis = np.linalg.qr((values[members] * root).T)[0]
    residual = gradient / np.maximum(root, 1e-150)
    against = np.column_stack([residual - basis @ (residual @ basis), basis]) * root[:, None]
    for first in range(0, len(values), _BLOCK):
        block = values[first : first + _BLOCK]
        products = block @ against
        left = np.einsum("ji,ji,i->j", block, block, weight) - (products[:, 1:] ** 2).sum(axis=1)
        left = 1 + variance * np.maximum(left, 0)
        gain[first : first + _BLOCK] = (variance * products[:, 0] ** 2 / left - np.log(left)) / 2
    size = min(int(gamma.sum()), space.max_terms - 1)
    growth = np.diff(np.maximum(space.size_log_prior[size : size + 2], -1e6))
    odds = np.add.reduceat(gain[target.q :], space.starts[:-1]) + space.log_odds + growth
    return np.where(gamma, 1.0, expit(odds))


class Planner:
    """Adapts the :class:`Proposals` to the terms' chances of entering and their inclusion."""

    def __init__(self, target: GlmTarget) -> None:
        self.target, self._plans = target, 0
        self._expected, self._known = np.zeros(target.p), np.zeros(target.p, bool)
        self._affinity = sparse.csr_array((target.p, target.p))

    def plan(self, chance: np.ndarray, inclusion: np.ndarray, step: float) -> Proposals:
        """``chance`` is from :func:`entry_chances`, and ``inclusion`` the estimate so far."""
        target, p = self.target, self.target.p
        self._plans += 1
        self._expected += (chance - self._expected) * 3 / (self._plans + 2)
        interest = np.maximum(self._expected, inclusion)
        self._add_partners(np.flatnonzero((inclusion > _HUB) & ~self._known)[:_MOST_NEW_HUBS])

        starts, partner = self._affinity.indptr, self._affinity.indices
        row, appeal = np.repeat(np.arange(p), np.diff(starts)), inclusion + 0.03
        weight = self._affinity.data * appeal[partner]
        totals = np.bincount(row, weight, p)
        running = np.cumsum(weight / totals[row])
        running -= np.r_[0.0, running][starts[row]]
        log_reverse = np.log(appeal[row] * totals[row] / (appeal[partner] * totals[partner]))
        anywhere = np.minimum(interest, 1 - inclusion) + 1 / p
        # Where the limit on size binds, a term can enter only by a swap.
        full = inclusion.sum() > target.space.max_terms - 1 and target.space.max_terms < p
        tries = min(p, 32) if full else 1
        listed = np.zeros((0, 0), np.int32) if target.listed is None else target.listed
        return Proposals(
            leaving=np.clip(200 * (1 - inclusion), 0.1, 1),
            joining=np.maximum(joining_chances(interest, inclusion.sum()), inclusion > 0.5),
            starts=np.r_[starts, len(partner) + p].astype(np.int64),
            partner=np.r_[partner, np.arange(p)].astype(np.int64),
            running=np.r_[running, np.cumsum(anywhere) / anywhere.sum()],
            log_reverse=np.r_[log_reverse, -np.log(anywhere)],
            listed=listed,
            tries=min(2 * len(listed), _MOST_LISTED_TRIES) or tries,
            step=step,
        )

    def _add_partners(self, hubs: np.ndarray) -> None:
        if not len(hubs):
            return
        target, starts = self.target, self.target.space.starts[:-1]
        values = target.columns.values[target.q :]
        squared = (values @ (values[starts[hubs]] * target.likelihood.trials).T) ** 2
        squared = np.minimum(np.maximum.reduceat(squared, starts, axis=0), 1)
        squared[hubs, np.arange(len(hubs))] = 0.0
        least = np.sort(squared, axis=0)[-min(_PARTNERS, target.p)]
        term, hub = np.nonzero(squared >= np.maximum(least, _CORRELATION**2))
        affinity = 1 / (1.03 - squared[term, hub].round(3)) ** 2
        new = sparse.csr_array((affinity, (term, hubs[hub])), shape=self._affinity.shape)
        self._affinity = self._affinity.maximum(new).maximum(new.T).tocsr()
        self._known[hubs] = True
