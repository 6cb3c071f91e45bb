"""The sum of prior times evidence over all models, which turns weights into probabilities."""

import numpy as np

from bayesift.inference.selection.tally import log_sum


def recaptured_total(log_weight: np.ndarray, draws: np.ndarray) -> float:
    """The log of the sum by capture and recapture. ``draws`` are positions in ``log_weight``.

    The models of one half of the draws have a known weight, and their probability is the share of
    the other half that falls on them. It is too low unless :func:`recaptures` are many.
    """
    known = [log_sum(log_weight[np.unique(half)]) for half in np.array_split(draws.ravel(), 2)]
    estimate = np.logaddexp(*known) - np.log(2 * max(recaptures(draws), 1) / draws.size)
    return float(max(estimate, log_sum(log_weight)))


def recaptures(draws: np.ndarray) -> int:
    """How many draws fell on a model that the other half of the draws visited too."""
    first, second = np.array_split(draws.ravel(), 2)
    return int(np.isin(first, second).sum() + np.isin(second, first).sum())
