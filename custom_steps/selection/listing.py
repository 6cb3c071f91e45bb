"""Lists of the allowed models, and exact draws from one."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np
from scipy.special import log_softmax

from bayesift.custom_steps.kernels.selection.list import Space, next_models
from bayesift.custom_steps.selection.evidence import Evidence

# Up to so many terms and columns, scoring every model takes less than a thousand sweeps do.
_FEW_TERMS, _FEW_COLUMNS = 15, 32


def allowed_models(space: Space, terms: np.ndarray, batch: int) -> Iterator[np.ndarray]:
    """Every allowed subset of ``terms``, in lists of at most ``batch`` models."""
    # A term lists all its ancestors, so it has more parents than any of them.
    order = terms[np.argsort(np.diff(space.parent_starts)[terms], kind="stable")]
    depth = min(space.max_terms, len(terms))
    path = np.zeros(depth + 1, np.int64)
    while path[-1] >= 0:
        models = np.empty((batch, depth), np.int32)
        yield models[: next_models(space, order, path, models)]


def all_if_few(space: Space) -> np.ndarray | None:
    """All the allowed models, or None if they are too many to score at once."""
    p = len(space.log_odds)
    if p > _FEW_TERMS or space.starts[-1] > _FEW_COLUMNS:
        return None
    return next(allowed_models(space, np.arange(p), 2**p))


class ListedPosterior:
    """The posterior over the models of a list."""

    def __init__(self, evidence: Evidence, models: np.ndarray) -> None:
        self.evidence, self.models = evidence, models
        self._logs = log_softmax(evidence.fit(models, solve=False).log_weight)
        self._chances = np.exp(self._logs)

    def draw(self, rng: np.random.Generator, count: int) -> np.ndarray:
        return self.models[rng.choice(len(self.models), count, p=self._chances)]

    @cached_property
    def margins(self) -> tuple[np.ndarray, np.ndarray]:
        """By term, the probability of being in, and the log of that of being out if it is small."""
        p, models = self.evidence.p, self.models
        weights = np.repeat(self._chances, models.shape[1])
        inclusion, log_out = np.bincount(models.ravel() + 1, weights, p + 1)[1:], np.zeros(p)
        best = models[self._logs.argmax()]
        for term in best[best >= 0]:
            log_out[term] = np.logaddexp.reduce(self._logs[(models != term).all(axis=1)])
        return inclusion, log_out
