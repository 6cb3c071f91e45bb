"""How often the effect of a stretch has each sign, and the best set of disjoint stretches.

A stretch (lo, hi) holds the grid points lo to hi − 1. On a circle of T points hi may pass T.
"""

import numpy as np

from bayesift.custom_steps.kernels.compiling import kernel


@kernel()
def count_signs(F: np.ndarray, lo: np.ndarray, hi: np.ndarray, counts: np.ndarray) -> None:
    """Add to `counts`, (stretch, 2), the draws in which F[hi] − F[lo] is above zero, and below.

    F is (edge, draw): running integrals, which stay exactly level where β is zero.
    """
    for i in range(len(lo)):
        before, after = F[lo[i]], F[hi[i]]
        above = below = 0
        for draw in range(len(before)):
            above += after[draw] > before[draw]
            below += after[draw] < before[draw]
        counts[i, 0] += above
        counts[i, 1] += below


@kernel()
def schedule(
    lo: np.ndarray, hi: np.ndarray, score: np.ndarray, cut: int, last: np.ndarray
) -> float:
    """Return the greatest sum of scores of disjoint stretches between edges `cut` and `cut` + T.

    The stretches come sorted by `hi`. Entry j of `last`, of length T + 1, is set to the stretch
    that ends at edge `cut` + j in the best choice up to there, or to −1.
    """
    best = np.zeros(len(last))
    j, last[:] = 0, -1
    for i in range(len(lo)):
        if lo[i] < cut or hi[i] - cut >= len(last):
            continue
        while j < hi[i] - cut:
            j += 1
            best[j] = best[j - 1]
        if best[lo[i] - cut] + score[i] > best[j]:
            best[j], last[j] = best[lo[i] - cut] + score[i], i
    return best[j]
