"""The published Gibbs sampler: μ, β*, σ², then each mₖ and each ℓₖ over its whole grid.

C holds the curves' running integrals, centred on their means c̄, and y is centred on ȳ. For an
interval's raw column x = C[:, hi] − C[:, lo] + x̄, the residuals r satisfy

    r'r = |y − Σₖ βₖ (xₖ − x̄ₖ)|² + n (ȳ − μ − Σₖ βₖ x̄ₖ)²,

so that a sweep needs only C'C and C'y.
"""

import math
from typing import NamedTuple

import numpy as np

from bayesift.custom_steps.kernels.compiling import inner_kernel, kernel
from bayesift.custom_steps.kernels.dense import solve_upper


class GibbsTarget(NamedTuple):
    """The data's cross-products and the NIG prior."""

    gram: np.ndarray
    cross: np.ndarray
    means: np.ndarray  # c̄
    squares: float  # y'y
    level: float  # ȳ
    n: float
    lo: np.ndarray  # [m, ℓ − 1]: the interval holds the grid points lo to hi − 1
    hi: np.ndarray
    eta0: float
    v0: float
    eta: np.ndarray
    precision: np.ndarray  # V⁻¹
    a: float
    b: float


class Sweep(NamedTuple):
    """What a run of sweeps ends with, besides what it updates in place."""

    intercept: float
    variance: float
    log_posterior: float


@inner_kernel()
def _pick(log_weights: np.ndarray, rng: np.random.Generator) -> int:
    """Draw an index. Overwrites the weights."""
    top = log_weights.max()
    total = 0.0
    for i in range(len(log_weights)):
        # Below e⁻⁴⁰ of the largest, a weight cannot change the sum.
        if log_weights[i] > top - 40.0:
            total += math.exp(log_weights[i] - top)
        log_weights[i] = total
    u = rng.random() * total
    i = 0
    while i < len(log_weights) - 1 and log_weights[i] <= u:
        i += 1
    return i


@inner_kernel()
def cholesky_solve(A: np.ndarray, b: np.ndarray, size: int) -> None:
    """Overwrite the leading block of A with its factor L, and b with L⁻¹b.

    A column that depends on the earlier ones is given a pivot at rounding level.
    """
    for i in range(size):
        for j in range(i + 1):
            entry = A[i, j]
            for k in range(j):
                entry -= A[i, k] * A[j, k]
            if j < i:
                A[i, j] = entry / A[j, j]
                b[i] -= A[i, j] * b[j]
            else:
                A[i, i] = math.sqrt(max(entry, 1e-14 * A[i, i]))
        b[i] /= A[i, i]


@inner_kernel()
def _spread(t: GibbsTarget, lo: np.ndarray, hi: np.ndarray, beta: np.ndarray, mu: float) -> float:
    """Return 2b + r'r + (μ − η₀)²/v₀ + (β − η)'V⁻¹(β − η)."""
    centred, gap, prior = t.squares, t.level - mu, 2.0 * t.b + (mu - t.eta0) ** 2 / t.v0
    for k in range(len(beta)):
        centred -= 2.0 * beta[k] * (t.cross[hi[k]] - t.cross[lo[k]])
        gap -= beta[k] * (t.means[hi[k]] - t.means[lo[k]])
        for j in range(len(beta)):
            centred += beta[k] * beta[j] * _inner(t.gram, lo[k], hi[k], lo[j], hi[j])
            prior += (beta[k] - t.eta[k]) * t.precision[k, j] * (beta[j] - t.eta[j])
    return max(centred, 0.0) + t.n * gap * gap + prior


@inner_kernel(inline="always")
def _inner(gram: np.ndarray, a: int, b: int, c: int, d: int) -> float:
    return (gram[b, d] - gram[b, c]) - (gram[a, d] - gram[a, c])


@kernel()
def gibbs_sweeps(
    t: GibbsTarget,
    m: np.ndarray,
    ell: np.ndarray,
    beta: np.ndarray,
    variance: float,
    n_sweeps: int,
    rng: np.random.Generator,
) -> Sweep:
    """Update m, ℓ (counted from 1) and β* in place."""
    K = len(m)
    gram, means = t.gram, t.means
    lo, hi = np.empty(K, np.int64), np.empty(K, np.int64)
    for k in range(K):
        lo[k], hi[k] = t.lo[m[k], ell[k] - 1], t.hi[m[k], ell[k] - 1]
    A, xbar = np.empty((K, K)), np.empty(K)
    rest, log_weights = np.empty(len(means)), np.empty(max(t.lo.shape))
    mu, shape = 0.0, t.a + 0.5 * (t.n + K + 1)
    for _ in range(n_sweeps):
        gap = t.level
        for k in range(K):
            xbar[k] = means[hi[k]] - means[lo[k]]
            gap -= beta[k] * xbar[k]
        weight = t.n + 1.0 / t.v0
        mu = (t.eta0 / t.v0 + t.n * gap) / weight
        mu += math.sqrt(variance / weight) * rng.standard_normal()

        for k in range(K):
            beta[k] = t.cross[hi[k]] - t.cross[lo[k]] + t.n * xbar[k] * (t.level - mu)
            for j in range(K):
                beta[k] += t.precision[k, j] * t.eta[j]
                A[k, j] = _inner(gram, lo[k], hi[k], lo[j], hi[j]) + t.precision[k, j]
                A[k, j] += t.n * xbar[k] * xbar[j]
        cholesky_solve(A, beta, K)
        for k in range(K):
            beta[k] += math.sqrt(variance) * rng.standard_normal()
        solve_upper(A, K, beta)

        variance = 0.5 * _spread(t, lo, hi, beta, mu) / rng.standard_gamma(shape)

        for k in range(K):
            # C'(y less the other intervals), and what they and μ leave of ȳ.
            gap = t.level - mu
            for i in range(len(rest)):
                rest[i] = t.cross[i]
            for j in range(K):
                if j != k:
                    gap -= beta[j] * (means[hi[j]] - means[lo[j]])
                    for i in range(len(rest)):
                        rest[i] -= beta[j] * (gram[hi[j], i] - gram[lo[j], i])
            for axis in range(2):
                size = t.lo.shape[axis]
                for i in range(size):
                    row, column = (i, ell[k] - 1) if axis == 0 else (m[k], i)
                    a, b = t.lo[row, column], t.hi[row, column]
                    squares = beta[k] * (beta[k] * _inner(gram, a, b, a, b))
                    squares -= 2.0 * beta[k] * (rest[b] - rest[a])
                    squares += t.n * (gap - beta[k] * (means[b] - means[a])) ** 2
                    log_weights[i] = squares * (-0.5 / variance)
                chosen = _pick(log_weights[:size], rng)
                if axis == 0:
                    m[k] = chosen
                else:
                    ell[k] = chosen + 1
            lo[k], hi[k] = t.lo[m[k], ell[k] - 1], t.hi[m[k], ell[k] - 1]
    density = -(shape + 1.0) * math.log(variance) - 0.5 * _spread(t, lo, hi, beta, mu) / variance
    return Sweep(mu, variance, density)
