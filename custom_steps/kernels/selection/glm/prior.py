"""The generalised g-prior, on columns that have unit length and are orthogonal to the base."""

import math
from typing import NamedTuple

import numpy as np

from bayesift.custom_steps.kernels.compiling import inner_kernel, kernel

#: The density of x is tabulated from here, in these steps. Linear interpolation errs by 1e-5.
X_START, X_STEP = -30.0, 0.02


class GPrior(NamedTuple):
    """A model of k candidate columns has g = ``least[k]`` + exp(x), with x at most ``top[k]``."""

    least: np.ndarray
    top: np.ndarray
    #: The log density of x, by k, the last row serving for all greater. No rows: g is ``least``.
    table: np.ndarray
    #: The base columns are orthonormal. Their coefficients' means, and precisions in units of 1/c.
    base_mean: np.ndarray
    base_precision: np.ndarray


@kernel(forceinline=True, _nrt=False)
def g_at(prior: GPrior, k: int, x: float) -> float:
    return prior.least[k] + (math.exp(x) if len(prior.table) else 0.0)


@kernel(forceinline=True, _nrt=False)
def x_log_density(prior: GPrior, k: int, x: float) -> float:
    if not len(prior.table):
        return 0.0
    if not X_START <= x <= prior.top[k]:
        return -np.inf
    place, row = (x - X_START) / X_STEP, min(k, len(prior.table) - 1)
    node = int(place)
    return prior.table[row, node] * (node + 1 - place) + prior.table[row, node + 1] * (place - node)


@inner_kernel(error_model="numpy", forceinline=True, _nrt=False)
def slab_log_density(prior: GPrior, k: int, x: float, c: float, squares: float) -> float:
    """The log density of x and of k coefficients with β'X'Xβ = ``squares``, less ½ log|X'X|."""
    variance = g_at(prior, k, x) * c
    spread = k * math.log(2.0 * math.pi * variance) + squares / variance
    return x_log_density(prior, k, x) - 0.5 * spread
