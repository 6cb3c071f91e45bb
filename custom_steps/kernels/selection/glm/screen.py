"""A rough score for very many models, from one quadratic log-likelihood."""

import math

import numpy as np

from bayesift.custom_steps.kernels.compiling import kernel
from bayesift.custom_steps.kernels.dense import extend, solve_lower


@kernel(error_model="numpy")
def screen(
    information: np.ndarray,
    gram: np.ndarray,
    score: np.ndarray,
    starts: np.ndarray,
    models: np.ndarray,
    out: np.ndarray,
) -> None:
    """Write each model's columns, χ², and ½ log |gram|/|information|.

    A model reuses the factors of the terms that it shares with the one before. The last is −inf if
    the columns are dependent.
    """
    size, depth = len(score), models.shape[1]
    factors, solved = np.zeros((2, size, size)), np.zeros(size)
    index, ends, sums = (
        np.zeros(size, np.int64),
        np.zeros(depth + 1, np.int64),
        np.zeros((2, depth + 1)),
    )
    for model in range(len(models)):
        t, same = 0, model > 0
        while t < depth and models[model, t] >= 0:
            term = models[model, t]
            same = same and term == models[model - 1, t]
            if not same:
                first, end = ends[t], ends[t] + starts[term + 1] - starts[term]
                for a in range(first, end):
                    index[a] = starts[term] + a - first
                    solved[a] = score[index[a]]
                extend(information, index, first, end, factors[0])
                log_ratio = 0.0 if extend(gram, index, first, end, factors[1]) else -np.inf
                for a in range(first, end):
                    log_ratio += math.log(factors[1, a, a] / factors[0, a, a])
                ends[t + 1] = end
                sums[0, t + 1] = sums[0, t] + solve_lower(factors[0], first, end, solved)
                sums[1, t + 1] = sums[1, t] + log_ratio
            t += 1
        out[0, model], out[1, model], out[2, model] = ends[t], sums[0, t], sums[1, t]
