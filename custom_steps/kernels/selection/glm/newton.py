"""The log-likelihood at a point, and its maximum under a Gaussian prior."""

from typing import NamedTuple

import numpy as np

from bayesift.custom_steps.kernels.all_rows import add_coupling, fill_terms
from bayesift.custom_steps.kernels.compiling import inner_kernel, kernel
from bayesift.custom_steps.kernels.dense import (
    FAST,
    add_row,
    copy,
    extend,
    row_dot,
    solve_lower,
    solve_upper,
)
from bayesift.custom_steps.kernels.likelihood import (
    STUDENT,
    Likelihood,
)

#: The rows of a *point*: η, the log-likelihood's gradient and curvature in it, and scratch.
ETA, GRADIENT, WEIGHT, SPARE = range(4)
_MOST_STEPS = 100


class Response(NamedTuple):
    """A response at given values of its family's parameters.

    Entries of η beyond the rows are group effects, which are N(0, 1/``effect_precision``).
    """

    likelihood: Likelihood
    parameters: np.ndarray
    sigma: float
    effect_precision: float


@kernel(error_model="numpy", fastmath=FAST, _nrt=False)
def evaluate(response: Response, point: np.ndarray) -> float:
    """The log density at a point's η, whose gradient and weight are filled in."""
    likelihood, parameters, sigma, precision = response
    eta, gradient, weight, y = point[ETA], point[GRADIENT], point[WEIGHT], likelihood.y
    total = fill_terms(likelihood, eta, parameters, sigma, gradient, weight)
    # This makes the t's mean weight its Fisher information.
    for i in range(len(y) if likelihood.code == STUDENT else 0):
        weight[i] *= (parameters[0] + 1.0) / (parameters[0] + 3.0)
    for i in range(len(y), len(eta)):
        gradient[i], weight[i] = -precision * eta[i], precision
        total -= 0.5 * precision * eta[i] ** 2
    return total


class Expansion(NamedTuple):
    """The log-likelihood as a quadratic in m coefficients about ``at``, with room to work."""

    at: np.ndarray
    slope: np.ndarray
    information: np.ndarray
    #: The log prior is ``linear_term``·b − ½ b'·``precision``·b.
    linear_term: np.ndarray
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


@inner_kernel(error_model="numpy", _nrt=False)
def log_prior(e: Expansion, m: int, coefficients: np.ndarray) -> float:
    total = 0.0
    for a in range(m):
        inner = e.linear_term[a]
        for b in range(m):
            inner -= 0.5 * e.precision[a, b] * coefficients[b]
        total += inner * coefficients[a]
    return total


@inner_kernel(error_model="numpy", _nrt=False)
def newton_step(e: Expansion, m: int) -> float:
    """Fill in the step and the factor, and return twice the gain that the step promises."""
    for a in range(m):
        value = e.slope[a] + e.linear_term[a]
        for b in range(m):
            value -= e.precision[a, b] * e.at[b]
            e.curvature[a, b] = e.information[a, b] + e.precision[a, b]
        e.step[a] = value
    extend(e.curvature, e.identity, np.int64(0), m, e.factor)
    decrement = solve_lower(e.factor, np.int64(0), m, e.step)
    solve_upper(e.factor, m, e.step)
    return decrement


@kernel(error_model="numpy", fastmath=FAST, _nrt=False)
def maximise(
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
        add_coupling(response.likelihood, eta, columns, index[:m], e.information)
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


@kernel(error_model="numpy", _nrt=False)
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
