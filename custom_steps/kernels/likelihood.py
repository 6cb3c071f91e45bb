"""One row's log-likelihood under each family, and its derivatives in the linear predictor η."""

import math
from typing import NamedTuple

import numpy as np

from bayesift.custom_steps.kernels.compiling import kernel

GAUSSIAN, STUDENT, BINOMIAL, POISSON, NEGATIVE_BINOMIAL = range(5)
#: A log rate is cut here, so that a wild proposal is very unlikely and not undefined.
MAX_LOG_RATE = 200.0


class Likelihood(NamedTuple):
    """A response as the kernels read it. ``trials`` are ones where they have no meaning."""

    code: int
    y: np.ndarray
    trials: np.ndarray


class RowTerms(NamedTuple):
    """The part of the log-likelihood that varies with η, its derivative, and a curvature.

    The weight is minus the second derivative. The t's is the mean of its latent precision, which
    is always positive. The working response is η + gradient / weight.
    """

    value: float
    gradient: float
    weight: float


@kernel(error_model="numpy", forceinline=True)
def row_terms(
    code: int, y: float, trials: float, eta: float, shape: float, sigma: float
) -> RowTerms:
    """``shape`` is ν or r, and ``sigma`` the scale. A family ignores those that it lacks."""
    if code in (BINOMIAL, NEGATIVE_BINOMIAL):
        # A negative binomial count is y successes in y + r trials, at log odds η − log r.
        if code == NEGATIVE_BINOMIAL:
            trials, eta = y + shape, eta - math.log(shape)
        tail = math.exp(-abs(eta))
        rare = tail / (1.0 + tail)
        against = trials - y if eta > 0.0 else y
        gradient = trials * rare - against if eta > 0.0 else against - trials * rare
        value = -against * abs(eta) - trials * math.log1p(tail)
        return RowTerms(value, gradient, trials * rare * (1.0 - rare))
    if code == POISSON:
        rate = math.exp(min(eta, MAX_LOG_RATE))
        return RowTerms(y * eta - rate, y - rate, rate)
    z = (y - eta) / sigma
    if code == STUDENT:
        precision = (shape + 1.0) / (shape + z * z)
        value = -0.5 * (shape + 1.0) * math.log1p(z * z / shape)
        return RowTerms(value, precision * z / sigma, precision / sigma / sigma)
    return RowTerms(-0.5 * z * z, z / sigma, 1.0 / sigma / sigma)


@kernel(error_model="numpy", forceinline=True)
def row_constant(code: int, y: float, trials: float, shape: float, sigma: float) -> float:
    """What :func:`row_terms` leaves out of the log-likelihood."""
    if code == BINOMIAL:
        if y == 0.0 or y == trials:
            return 0.0
        return math.lgamma(trials + 1.0) - math.lgamma(y + 1.0) - math.lgamma(trials - y + 1.0)
    if code == POISSON:
        return -math.lgamma(y + 1.0)
    if code == NEGATIVE_BINOMIAL:
        if y == 0.0:
            return 0.0
        return math.lgamma(y + shape) - math.lgamma(shape) - math.lgamma(y + 1.0)
    if code == STUDENT:
        ratio = math.lgamma(0.5 * (shape + 1.0)) - math.lgamma(0.5 * shape)
        return ratio - 0.5 * math.log(math.pi * shape) - math.log(sigma)
    return -0.5 * math.log(2.0 * math.pi) - math.log(sigma)


@kernel(error_model="numpy")
def fill_terms(
    likelihood: Likelihood,
    eta: np.ndarray,
    shape: float,
    sigma: float,
    gradient: np.ndarray,
    weight: np.ndarray,
) -> float:
    """Write each row's gradient and weight, and return the sum of the values."""
    code, y, trials = likelihood
    total = 0.0
    for i in range(len(y)):
        value, gradient[i], weight[i] = row_terms(code, y[i], trials[i], eta[i], shape, sigma)
        total += value
    return total


@kernel(error_model="numpy")
def fill_log_likelihood(
    likelihood: Likelihood, eta: np.ndarray, shape: np.ndarray, sigma: np.ndarray, out: np.ndarray
) -> None:
    """The whole log-likelihood at ``eta``, (rows, draws). The parameters are (draws,)."""
    code, y, trials = likelihood
    for i in range(len(y)):
        constant = 0.0
        for s in range(len(shape)):
            if s == 0 or shape[s] != shape[s - 1] or sigma[s] != sigma[s - 1]:
                constant = row_constant(code, y[i], trials[i], shape[s], sigma[s])
            terms = row_terms(code, y[i], trials[i], eta[i, s], shape[s], sigma[s])
            out[i, s] = constant + terms.value


@kernel(error_model="numpy")
def shape_log_prior(code: int, shape: float) -> float:
    """The log density of ν ~ Gamma(2, rate 0.1) above 2, or of r, where 1/√r ~ Exponential(1)."""
    if code == STUDENT:
        return math.log(shape / 120.0) - 0.1 * (shape - 2.0) if shape >= 2.0 else -np.inf
    return math.log(0.5) - 1.5 * math.log(shape) - 1.0 / math.sqrt(shape)
