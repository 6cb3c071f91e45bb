"""The log-likelihood of all the rows at once, which need not be a sum of a term for each."""

import math

import numpy as np

from bayesift.custom_steps.kernels.compiling import inner_kernel, kernel
from bayesift.custom_steps.kernels.coupling import (
    INFORMATION,
    TERMS,
    call_coupling,
    describe,
    matrix_at,
    vector_at,
)
from bayesift.custom_steps.kernels.dense import FAST
from bayesift.custom_steps.kernels.lanes import exp
from bayesift.custom_steps.kernels.likelihood import (
    BINOMIAL,
    GAMMA,
    LARGE,
    MAX_LOG_RATE,
    NEGATIVE_BINOMIAL,
    POISSON,
    Likelihood,
    row_terms,
    scalars_of,
)

_ATANH = tuple(2 / np.arange(29.0, 0.0, -2.0))


@inner_kernel(error_model="numpy", fastmath=FAST, forceinline=True, _nrt=False)
def logistic_tail(odds: float) -> tuple[float, float]:
    """expit(−|odds|) and log(1 + exp(−|odds|)), spelt without calls so that loops vectorise."""
    tail = exp(-min(abs(odds), 600.0))
    shared = tail / ((1.0 + tail) * (2.0 + tail))
    half, series = shared * (1.0 + tail), 0.0
    for coefficient in _ATANH:  # log(1 + t) = 2 atanh(t / (2 + t))
        series = series * (half * half) + coefficient
    return shared * (2.0 + tail), series * half


@kernel(error_model="numpy", fastmath=FAST, _nrt=False)
def fill_terms(
    likelihood: Likelihood,
    eta: np.ndarray,
    parameters: np.ndarray,
    sigma: float,
    gradient: np.ndarray,
    weight: np.ndarray,
) -> float:
    """Write each row's gradient and weight, and return the sum of the values of ``row_terms``.

    The logit and log links are spelt out without calls, so that their loops are vectorised. Those
    loops do not serve for large counts.
    """
    code, y, trials, _, coupling = likelihood
    if coupling:
        given = (
            describe(y),
            describe(eta),
            describe(parameters),
            describe(gradient),
            describe(weight),
        )
        return call_coupling(coupling, TERMS, given)
    scalars = scalars_of(likelihood, parameters, sigma)
    shape, total, large = scalars.shape, 0.0, 0
    for i in range(len(y)):
        large += y[i] > LARGE
    if code in (BINOMIAL, NEGATIVE_BINOMIAL) and not large:
        counts = 1.0 if code == NEGATIVE_BINOMIAL else 0.0
        origin = math.log(shape) if counts else 0.0
        for i in range(len(y)):
            size = (y[i] + shape) * counts + trials[i] * (1.0 - counts)
            odds = eta[i] - origin
            rare, loss = logistic_tail(odds)
            against = size - y[i] if odds > 0.0 else y[i]
            gradient[i] = (size * rare - against) * (1.0 if odds > 0.0 else -1.0)
            weight[i] = size * rare * (1.0 - rare)
            total -= against * abs(odds) + size * loss
    elif code == POISSON and not large:
        for i in range(len(y)):
            log_rate = min(eta[i], MAX_LOG_RATE)
            rate = exp(max(log_rate, -600.0))
            gradient[i], weight[i] = y[i] - rate, rate
            total += y[i] * log_rate - rate
    elif code == GAMMA:
        for i in range(len(y)):
            weight[i] = math.log(y[i])
        for i in range(len(y)):
            gap = min(weight[i] - eta[i], MAX_LOG_RATE)
            ratio = exp(max(gap, -600.0))
            gradient[i], weight[i] = shape * (ratio - 1.0), shape * ratio
            total += shape * (gap - (ratio - 1.0))
    else:
        for i in range(len(y)):
            value, gradient[i], weight[i] = row_terms(code, y[i], trials[i], eta[i], scalars)
            total += value
    return total


@kernel(error_model="numpy", _nrt=False)
def add_coupling(
    likelihood: Likelihood,
    eta: np.ndarray,
    columns: np.ndarray,
    index: np.ndarray,
    information: np.ndarray,
) -> None:
    """Add to X'WX, for X = ``columns[index]``, the curvature that the rows' weights leave out."""
    if likelihood.coupling:
        given = describe(likelihood.y), describe(eta), describe(columns), describe(index)
        call_coupling(likelihood.coupling, INFORMATION, (*given, describe(information)))


@kernel()
def terms_arguments(given: int) -> tuple[np.ndarray, ...]:
    """In a coupling's function: the arrays that :func:`fill_terms` passed."""
    y, eta, parameters = vector_at(given, 0), vector_at(given, 1), vector_at(given, 2)
    return y, eta, parameters, vector_at(given, 3), vector_at(given, 4)


@kernel()
def information_arguments(given: int) -> tuple[np.ndarray, ...]:
    """Likewise for :func:`add_coupling`."""
    columns, index = matrix_at(given, 2, np.float64), matrix_at(given, 3, np.int64)[0]
    return vector_at(given, 0), vector_at(given, 1), columns, index, matrix_at(given, 4, np.float64)
