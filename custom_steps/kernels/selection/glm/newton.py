"""The log-likelihood of all rows at once, and its maximum under a Gaussian prior."""

import math
from typing import NamedTuple

import numpy as np

from bayesift.custom_steps.kernels.compiling import kernel
from bayesift.custom_steps.kernels.lanes import exp
from bayesift.custom_steps.kernels.likelihood import (
    BINOMIAL,
    GAMMA,
    LARGE,
    MAX_LOG_RATE,
    NEGATIVE_BINOMIAL,
    POISSON,
    STUDENT,
    row_terms,
    scalars_of,
)
from bayesift.custom_steps.kernels.selection.glm.dense import (
    FAST,
    add_row,
    copy,
    extend,
    row_dot,
    solve_lower,
    solve_upper,
)

#: The rows of a *point*: η, the log-likelihood's gradient and curvature in it, and scratch.
ETA, GRADIENT, WEIGHT, SPARE = range(4)
_ATANH = tuple(2 / np.arange(29.0, 0.0, -2.0))
_MOST_STEPS = 100


class Response(NamedTuple):
    """A response at given values of its family's parameters.

    Entries of η beyond the rows of ``y`` are group effects, which are N(0, 1/``effect_precision``).
    """

    code: int
    y: np.ndarray
    trials: np.ndarray
    parameters: np.ndarray
    sigma: float
    effect_precision: float


@kernel(error_model="numpy", fastmath=FAST)
def evaluate(response: Response, point: np.ndarray) -> float:
    """The sum of ``row_terms`` at a point's η, whose gradient and weight are filled in.

    The logit and log links are spelt out without calls, so that their loops are vectorised. They
    do not serve for large counts.
    """
    code, y, trials, parameters, sigma, precision = response
    scalars = scalars_of(parameters, sigma)
    shape = scalars.shape
    eta, gradient, weight, total = point[ETA], point[GRADIENT], point[WEIGHT], 0.0
    large = 0
    for i in range(len(y)):
        large += y[i] > LARGE
    if code in (BINOMIAL, NEGATIVE_BINOMIAL) and not large:
        counts = 1.0 if code == NEGATIVE_BINOMIAL else 0.0
        origin = math.log(shape) if counts else 0.0
        for i in range(len(y)):
            size = (y[i] + shape) * counts + trials[i] * (1.0 - counts)
            odds = eta[i] - origin
            tail = exp(-min(abs(odds), 600.0))
            shared = tail / ((1.0 + tail) * (2.0 + tail))
            rare, half, series = shared * (2.0 + tail), shared * (1.0 + tail), 0.0
            for coefficient in _ATANH:  # log(1 + t) = 2 atanh(t / (2 + t))
                series = series * (half * half) + coefficient
            against = size - y[i] if odds > 0.0 else y[i]
            gradient[i] = (size * rare - against) * (1.0 if odds > 0.0 else -1.0)
            weight[i] = size * rare * (1.0 - rare)
            total -= against * abs(odds) + size * series * half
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
        # This makes the t's mean weight its Fisher information.
        share = (shape + 1.0) / (shape + 3.0) if code == STUDENT else 1.0
        for i in range(len(y)):
            terms = row_terms(code, y[i], trials[i], eta[i], scalars)
            gradient[i], weight[i] = terms.gradient, share * terms.weight
            total += terms.value
    for i in range(len(y), len(eta)):
        gradient[i], weight[i] = -precision * eta[i], precision
        total -= 0.5 * precision * eta[i] ** 2
    return total


class Expansion(NamedTuple):
    """The log-likelihood as a quadratic in m coefficients about ``at``, with room to work."""

    at: np.ndarray
    slope: np.ndarray
    information: np.ndarray
    #: The log prior is ``pull``·b − ½ b'·``precision``·b.
    pull: np.ndarray
    precision: np.ndarray
    #: From ``at`` to the maximum with that prior, and the Cholesky factor of the curvature.
    step: np.ndarray
    factor: np.ndarray
    curvature: np.ndarray
    identity: np.ndarray


@kernel()
def new_expansion(size: int) -> Expansion:
    v, m = np.zeros((4, size)), np.zeros((4, size, size))
    return Expansion(v[0], v[1], m[0], v[2], m[1], v[3], m[2], m[3], np.arange(size))


@kernel(error_model="numpy")
def log_prior(e: Expansion, m: int, coefficients: np.ndarray) -> float:
    total = 0.0
    for a in range(m):
        inner = e.pull[a]
        for b in range(m):
            inner -= 0.5 * e.precision[a, b] * coefficients[b]
        total += inner * coefficients[a]
    return total


@kernel(error_model="numpy")
def newton_step(e: Expansion, m: int) -> float:
    """Fill in the step and the factor, and return twice the gain that the step promises."""
    for a in range(m):
        value = e.slope[a] + e.pull[a]
        for b in range(m):
            value -= e.precision[a, b] * e.at[b]
            e.curvature[a, b] = e.information[a, b] + e.precision[a, b]
        e.step[a] = value
    extend(e.curvature, e.identity, np.int64(0), m, e.factor)
    decrement = solve_lower(e.factor, np.int64(0), m, e.step)
    solve_upper(e.factor, m, e.step)
    return decrement


@kernel(error_model="numpy", fastmath=FAST)
def climb(
    response: Response,
    columns: np.ndarray,
    index: np.ndarray,
    m: int,
    e: Expansion,
    point: np.ndarray,
    value: float,
    tolerance: float,
) -> float:
    """Newton's method on ``columns[index[:m]]``, from ``e.at``, evaluated as ``point``, ``value``.

    It stops short of a step over which the log-likelihood is quadratic to within ``tolerance``/6,
    since a third derivative is at most the weight. Returns the log-likelihood at the new ``e.at``.
    """
    eta, gradient, weight, spare = point[ETA], point[GRADIENT], point[WEIGHT], point[SPARE]
    for _ in range(_MOST_STEPS):
        for a in range(m):
            row = index[a]
            for i in range(len(spare)):
                spare[i] = weight[i] * columns[row, i]
            e.slope[a] = row_dot(columns, row, gradient)
            for b in range(a + 1):
                e.information[a, b] = e.information[b, a] = row_dot(columns, index[b], spare)
        newton_step(e, m)
        for i in range(len(spare)):
            spare[i] = 0.0
        for a in range(m):
            add_row(columns, index[a], e.step[a], spare)
        cubic = 0.0
        for i in range(len(spare)):
            cubic += weight[i] * abs(spare[i]) * spare[i] * spare[i]
        if not cubic > tolerance * response.sigma:
            break
        before, length, move = value + log_prior(e, m, e.at), 1.0, 1.0
        while True:
            add_row(point, np.int64(SPARE), move, eta)
            for a in range(m):
                e.at[a] += move * e.step[a]
            value = evaluate(response, point)
            if value + log_prior(e, m, e.at) >= before - 1e-13 * abs(before) or length < 1e-12:
                break
            length, move = 0.25 * length, -0.75 * length
    return value


@kernel(error_model="numpy")
def place(
    response: Response,
    columns: np.ndarray,
    index: np.ndarray,
    m: int,
    coefficients: np.ndarray,
    offset: np.ndarray,
    point: np.ndarray,
) -> float:
    """Evaluate ``point`` at ``offset`` plus a combination of ``columns[index[:m]]``."""
    eta = point[ETA]
    copy(offset, eta)
    for a in range(m):
        add_row(columns, index[a], coefficients[a], eta)
    return evaluate(response, point)
