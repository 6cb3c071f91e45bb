"""One row's log-likelihood under each family, and its derivatives in the linear predictor η."""

import math
from typing import NamedTuple

import numpy as np

from bayesift.custom_steps.kernels.compiling import inner_kernel, kernel
from bayesift.custom_steps.kernels.row_formula import call_formula, call_prior, read_entry

GAUSSIAN, STUDENT, BINOMIAL, POISSON, NEGATIVE_BINOMIAL, GAMMA, ORDINAL = range(7)
#: The first two have no formula for one row. A code from ``HANDED_IN`` up is a
#: ``row_formula.FormulaCode``.
PARTIAL, FREE_GAPS, HANDED_IN = range(7, 10)
#: Stands for the cut points below the lowest class and above the highest.
FAR = 1e300
#: A log rate is cut here, so that a wild proposal is very unlikely and not undefined.
MAX_LOG_RATE = 200.0
#: log r is cut here. Its prior has a share of 2e-10 beyond, where any count is as good as Poisson.
MAX_LOG_SHAPE = 45.0
#: The terms of a count's log-likelihood are as large as the count, and cancel. Above this count,
#: they are measured from the row's own best η, so that rounding does not drown their sum.
LARGE = 1e6


class Classes(NamedTuple):
    """Those of an ordinal response. ``cut_points`` has the model."""

    number: int = 0
    #: The cut point at 0 is the one above this class.
    middle: int = 0
    #: Each gap's prior is exponential, or flat if this rate is 0.
    rate: float = 0.0


class Likelihood(NamedTuple):
    """A response as the kernels read it. ``trials`` are ones where they have no meaning."""

    code: int
    y: np.ndarray
    trials: np.ndarray
    classes: Classes = Classes()
    #: A ``coupling.Coupling``, which then gives the terms of all the rows, or 0.
    coupling: np.int64 = np.int64(0)


class Scalars(NamedTuple):
    """A family's parameters as plain numbers, which cost nothing to pass for each row."""

    #: The first parameter, such as ν or r.
    shape: float
    sigma: float
    #: Where the whole vector lies. It must outlive this tuple.
    address: np.intp
    classes: Classes


@kernel(error_model="numpy", forceinline=True)
def scalars_of(likelihood: Likelihood, parameters: np.ndarray, sigma: float) -> Scalars:
    """``parameters`` is a contiguous vector, and may be empty."""
    shape = parameters[0] if len(parameters) else 1.0
    return Scalars(shape, sigma, np.intp(parameters.ctypes.data), likelihood.classes)


class RowTerms(NamedTuple):
    """The part of the log-likelihood that varies with η, its derivative, and a curvature.

    The weight is minus the second derivative. The t's is the mean of its latent precision, which
    is always positive. The working response is η + gradient / weight.
    """

    value: float
    gradient: float
    weight: float


@inner_kernel(error_model="numpy", forceinline=True, _nrt=False)
def _from_best_odds(successes: float, failures: float, log_odds: float) -> float:
    """A binomial log-likelihood less its greatest value."""
    gap = log_odds - math.log(successes / failures)
    gap = min(gap if successes < failures else -gap, MAX_LOG_RATE)
    fewer, trials = min(successes, failures), successes + failures
    return fewer * gap - trials * math.log1p(fewer / trials * math.expm1(gap))


@inner_kernel(error_model="numpy", forceinline=True, _nrt=False)
def _stirling(x: float) -> float:
    """log x! − (x log x − x)."""
    if x < 1e3:
        return math.lgamma(x + 1.0) - x * math.log(x) + x
    return 0.5 * math.log(2.0 * math.pi * x) + 1.0 / (12.0 * x)


@inner_kernel(error_model="numpy", forceinline=True, _nrt=False)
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


@inner_kernel(error_model="numpy", _nrt=False)
def _ordinal_row(own: int, eta: float, scalars: Scalars) -> RowTerms:
    number, middle, _ = scalars.classes
    inner, upper = 0 < own < number - 1, 0.0
    for j in range(min(own, middle), min(max(own, middle), number - 2)):
        upper += read_entry(scalars.address, j) * (1.0 if own > middle else -1.0)
    gap = read_entry(scalars.address, own - 1) if inner else 0.0
    lower = upper - gap if own else -FAR
    upper = upper if own < number - 1 else FAR
    value, gradient, weight = math.log(-math.expm1(lower - upper)), 0.0, 0.0
    for sign, odds in ((1.0, lower - eta), (-1.0, eta - upper)):
        tail = math.exp(-abs(odds))
        rare = tail / (1.0 + tail)
        value -= max(odds, 0.0) + math.log1p(tail)
        gradient += sign * (1.0 - rare if odds > 0.0 else rare)
        weight += rare * (1.0 - rare)
    return RowTerms(value, gradient, weight)


@kernel(error_model="numpy", forceinline=True, _nrt=False)
def row_terms(code: int, y: float, trials: float, eta: float, scalars: Scalars) -> RowTerms:
    """The row formula of the family ``code``, which ignores the scalars that it lacks."""
    shape, sigma, address, _ = scalars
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
    if code == GAMMA:
        gap = min(math.log(y) - eta, MAX_LOG_RATE)
        excess = math.expm1(gap)
        return RowTerms(shape * (gap - excess), shape * excess, shape * math.exp(gap))
    if code == ORDINAL:
        return _ordinal_row(int(y), eta, scalars)
    if code >= HANDED_IN:
        value, gradient, weight = call_formula(code, y, trials, eta, address, sigma)
        return RowTerms(value, gradient, weight)
    z = (y - eta) / sigma
    if code == STUDENT:
        precision = (shape + 1.0) / (shape + z * z)
        value = -0.5 * (shape + 1.0) * math.log1p(z * z / shape)
        return RowTerms(value, precision * z / sigma, precision / sigma / sigma)
    return RowTerms(-0.5 * z * z, z / sigma, 1.0 / sigma / sigma)


@inner_kernel(error_model="numpy", forceinline=True, _nrt=False)
def row_constant(code: int, y: float, trials: float, shape: float, sigma: float) -> float:
    """What :func:`row_terms` leaves out of the log-likelihood."""
    if code == BINOMIAL:
        return _log_choose(y, trials - y)
    if code == POISSON:
        return -_stirling(y) if y > LARGE else -math.lgamma(y + 1.0)
    if code == NEGATIVE_BINOMIAL:
        return _log_choose(y, shape) - math.log1p(y / shape) if y else 0.0
    if code == GAMMA:
        return math.log(shape / y) - _stirling(shape)
    if code == STUDENT:
        ratio = math.lgamma(0.5 * (shape + 1.0)) - math.lgamma(0.5 * shape)
        return ratio - 0.5 * math.log(math.pi * shape) - math.log(sigma)
    return -0.5 * math.log(2.0 * math.pi) - math.log(sigma) if code == GAUSSIAN else 0.0


@kernel(error_model="numpy", _nrt=False)
def fill_log_likelihood(
    likelihood: Likelihood,
    eta: np.ndarray,
    parameters: np.ndarray,
    sigma: np.ndarray,
    out: np.ndarray,
) -> None:
    """The whole log-likelihood at ``eta``, (rows, draws). ``parameters`` has a row per draw."""
    code, y, trials, classes, _ = likelihood
    first, stride = np.intp(parameters.ctypes.data), parameters.strides[0]
    for i in range(len(y)):
        constant, last = 0.0, 1.0
        for s in range(len(sigma)):
            shape = parameters[s, 0] if parameters.shape[1] else 1.0
            if s == 0 or shape != last or sigma[s] != sigma[s - 1]:
                constant, last = row_constant(code, y[i], trials[i], shape, sigma[s]), shape
            scalars = Scalars(shape, sigma[s], first + s * stride, classes)
            out[i, s] = constant + row_terms(code, y[i], trials[i], eta[i, s], scalars).value


@kernel(error_model="numpy", _nrt=False)
def total_constant(likelihood: Likelihood, parameters: np.ndarray, sigma: float) -> float:
    """The sum of :func:`row_constant` over the rows."""
    code, y, trials, _, _ = likelihood
    shape, total = scalars_of(likelihood, parameters, sigma).shape, 0.0
    for i in range(len(y)):
        total += row_constant(code, y[i], trials[i], shape, sigma)
    return total


@kernel(error_model="numpy", _nrt=False)
def parameter_log_prior(code: int, which: int, value: float) -> float:
    """The log prior density of one of a family's parameters, such as ν or r."""
    if code >= HANDED_IN:
        return call_prior(code, which + 1, value)
    if code == STUDENT:
        return math.log(value / 120.0) - 0.1 * (value - 2.0) if value >= 2.0 else -np.inf
    return math.log(0.5) - 1.5 * math.log(value) - 1.0 / math.sqrt(value)


@kernel(error_model="numpy", _nrt=False)
def stretch_gaps(classes: Classes, gaps: np.ndarray, step: float) -> float:
    """Multiply any gaps by e to the ``step``. Returns the log of the prior ratio and Jacobian.

    Where classes are nearly separated, the coefficients can only grow together with the gaps.
    """
    log_ratio = 0.0
    for j in range(classes.number - 2):
        log_ratio += step - classes.rate * gaps[j] * math.expm1(step)
        gaps[j] *= math.exp(step)
    return log_ratio
