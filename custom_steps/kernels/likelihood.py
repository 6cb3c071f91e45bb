"""One row's log-likelihood under each family, and its derivatives in the linear predictor η."""

import math
from typing import NamedTuple

import numpy as np

from bayesift.custom_steps.kernels.compiling import kernel

GAUSSIAN, STUDENT, BINOMIAL, POISSON, NEGATIVE_BINOMIAL = range(5)
#: A log rate is cut here, so that a wild proposal is very unlikely and not undefined.
MAX_LOG_RATE = 200.0
#: log r is cut here. Its prior has a share of 2e-10 beyond, where any count is as good as Poisson.
MAX_LOG_SHAPE = 45.0
#: The terms of a count's log-likelihood are as large as the count, and cancel. Above this count,
#: they are measured from the row's own best η, so that rounding does not drown their sum.
LARGE = 1e6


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
def _from_best_odds(successes: float, failures: float, log_odds: float) -> float:
    """A binomial log-likelihood less its greatest value."""
    gap = log_odds - math.log(successes / failures)
    gap = min(gap if successes < failures else -gap, MAX_LOG_RATE)
    fewer, trials = min(successes, failures), successes + failures
    return fewer * gap - trials * math.log1p(fewer / trials * math.expm1(gap))


@kernel(error_model="numpy", forceinline=True)
def _stirling(x: float) -> float:
    """log x! − (x log x − x)."""
    if x < 1e3:
        return math.lgamma(x + 1.0) - x * math.log(x) + x
    return 0.5 * math.log(2.0 * math.pi * x) + 1.0 / (12.0 * x)


@kernel(error_model="numpy", forceinline=True)
def _log_choose(successes: float, failures: float) -> float:
    """The log binomial coefficient, plus what :func:`_from_best_odds` leaves out if it is used."""
    if successes == 0.0 or failures == 0.0:
        return 0.0
    trials = successes + failures
    if trials <= LARGE:
        ways = math.lgamma(trials + 1.0) - math.lgamma(successes + 1.0)
        return ways - math.lgamma(failures + 1.0)
    total = _stirling(trials) - _stirling(successes) - _stirling(failures)
    if min(successes, failures) <= LARGE:
        total += successes * math.log1p(failures / successes)
        total += failures * math.log1p(successes / failures)
    return total


@kernel(error_model="numpy", forceinline=True)
def row_terms(
    code: int, y: float, trials: float, eta: float, shape: float, sigma: float
) -> RowTerms:
    """``shape`` is ν or r, and ``sigma`` the scale. A family ignores those that it lacks."""
    if code in (BINOMIAL, NEGATIVE_BINOMIAL):
        # A negative binomial count is y successes in y + r trials, at log odds η − log r.
        failures = trials - y
        if code == NEGATIVE_BINOMIAL:
            failures, trials, eta = shape, y + shape, eta - math.log(shape)
        tail = math.exp(-abs(eta))
        rare = tail / (1.0 + tail)
        against = failures if eta > 0.0 else y
        gradient = trials * rare - against if eta > 0.0 else against - trials * rare
        if min(y, failures) > LARGE:
            value = _from_best_odds(y, failures, eta)
        else:
            value = -against * abs(eta) - trials * math.log1p(tail)
        return RowTerms(value, gradient, trials * rare * (1.0 - rare))
    if code == POISSON:
        rate = math.exp(min(eta, MAX_LOG_RATE))
        if y > LARGE:
            gap = min(eta, MAX_LOG_RATE) - math.log(y)
            return RowTerms(y * (gap - math.expm1(gap)), y - rate, rate)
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
        return _log_choose(y, trials - y)
    if code == POISSON:
        return -_stirling(y) if y > LARGE else -math.lgamma(y + 1.0)
    if code == NEGATIVE_BINOMIAL:
        return _log_choose(y, shape) - math.log1p(y / shape) if y else 0.0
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
