"""The log-likelihood of all the rows at once, which need not be a sum of a term for each."""

import math

import numpy as np

from bayesift.custom_steps.kernels.compiling import kernel
from bayesift.custom_steps.kernels.cut_points import (
    add_gap_information,
    free_gap_terms,
    logistic_tail,
    ordinal_terms,
)
from bayesift.custom_steps.kernels.dense import FAST
from bayesift.custom_steps.kernels.lanes import exp
from bayesift.custom_steps.kernels.likelihood import (
    BINOMIAL,
    FREE_GAPS,
    GAMMA,
    LARGE,
    MAX_LOG_RATE,
    NEGATIVE_BINOMIAL,
    ORDINAL,
    PARTIAL,
    POISSON,
    Likelihood,
    row_terms,
    scalars_of,
)
from bayesift.custom_steps.kernels.risk_sets import add_risk_information, partial_terms


@kernel(error_model="numpy", fastmath=FAST, _nrt=True)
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
    code, y, trials, classes, risk = likelihood
    if code == PARTIAL:
        return partial_terms(risk, y, eta, gradient, weight)
    if code == ORDINAL:
        return ordinal_terms(classes, parameters, y, eta, gradient, weight)
    if code == FREE_GAPS:
        return free_gap_terms(classes, y, eta, gradient, weight)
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


@kernel(error_model="numpy")
def add_coupling(
    likelihood: Likelihood,
    eta: np.ndarray,
    columns: np.ndarray,
    index: np.ndarray,
    information: np.ndarray,
) -> None:
    """Add to X'WX, for X = ``columns[index]``, the curvature that the rows' weights leave out."""
    code, y, _, classes, risk = likelihood
    if code == PARTIAL:
        add_risk_information(risk, y, eta, columns, index, information)
    elif code == FREE_GAPS:
        add_gap_information(classes, y, eta, columns, index, information)
