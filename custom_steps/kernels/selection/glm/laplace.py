"""A model's evidence by Laplace's method at the nodes of a quadrature in g and r.

The same walk over the nodes can draw from the mixture of their Gaussians, with the ratios that
make those an importance sample of the exact posterior.
"""

import math
from typing import NamedTuple

import numpy as np

from bayesift.custom_steps.kernels.compiling import inner_kernel, kernel
from bayesift.custom_steps.kernels.dense import (
    extend,
    log_diagonal,
    row_dot,
    solve_upper,
)
from bayesift.custom_steps.kernels.likelihood import (
    MAX_LOG_SHAPE,
    parameter_log_prior,
    row_constant,
)
from bayesift.custom_steps.kernels.selection.glm.newton import (
    ETA,
    GRADIENT,
    SPARE,
    Expansion,
    Response,
    evaluate,
    log_prior,
    maximise,
    new_expansion,
    newton_step,
    place,
)
from bayesift.custom_steps.kernels.selection.glm.prior import GPrior, g_at, slab_log_density

#: A walk ends where the integrand has fallen by this much.
DEPTH = 7.0
_TOLERANCE = 0.003
# A model whose η is within this of the full model's, in every row, shares its information.
_NEAR = 0.3
# Some pairs of draws have so many times the spread, which bounds the ratios.
_WIDE = 2.0


class Integrand(NamedTuple):
    """The searches begin at ``response.parameters`` and at ``start``, the base's coefficients."""

    response: Response
    columns: np.ndarray
    #: Each column's greatest absolute entry.
    reach: np.ndarray
    offset: np.ndarray
    prior: GPrior
    c: float
    start: np.ndarray
    #: The distinct values of a count, and how often each occurs. An amount has only the value 1.
    values: np.ndarray
    times: np.ndarray
    #: The log-likelihood of all the columns, b'score − ½ b'information·b, about the mode ``eta``,
    #: which suggests a better start; and their products under the prior. All may be empty.
    information: np.ndarray
    score: np.ndarray
    eta: np.ndarray
    gram: np.ndarray


class Particles(NamedTuple):
    """Draws, in antithetic pairs. Those of model i are the rows ``starts[i]:starts[i + 1]``."""

    starts: np.ndarray
    theta: np.ndarray
    g: np.ndarray
    shape: np.ndarray
    #: The exact density over the approximation's. Its mean corrects the model's evidence.
    log_ratio: np.ndarray
    #: One pair in so many is drawn wide.
    wide_every: int


@kernel(forceinline=True, _nrt=False)
def shape_of(response: Response) -> float:
    """r, or 1 in a family that has none."""
    return response.parameters[0] if len(response.parameters) else 1.0


@kernel(error_model="numpy")
def with_shape(f: Integrand, log_shape: float) -> tuple[Response, float]:
    """The response at log r, and the terms of the log density that vary with r alone."""
    likelihood, parameters, sigma, _ = f.response
    code, shape, constant = likelihood.code, math.exp(log_shape), 0.0
    if len(parameters):
        parameters = np.empty(1)
        parameters[0] = shape
        constant = log_shape + parameter_log_prior(code, 0, shape)
        for i in range(len(f.values)):
            constant += f.times[i] * row_constant(code, f.values[i], 1.0, shape, sigma)
    return Response(likelihood, parameters, sigma, 0.0), constant


@inner_kernel(error_model="numpy", _nrt=False)
def _set_g(f: Integrand, e: Expansion, gram: np.ndarray, m: int, x: float) -> None:
    q = len(f.start)
    ridge = 1.0 / (g_at(f.prior, m - q, x) * f.c)
    for a in range(q, m):
        for b in range(q, m):
            e.precision[a, b] = ridge * gram[a, b]


@inner_kernel(error_model="numpy")
def _find_mode(
    f: Integrand, index: np.ndarray, m: int, e: Expansion, point: np.ndarray, least: float
) -> tuple[float, float, float]:
    """Find the mode, from ``f.start`` if the suggestion's log-likelihood is below ``least``.

    Returns log r there, a step for the quadrature in it, and the expansion's log-likelihood.
    """
    step, response, value = 1.0, f.response, -np.inf
    log_shape = math.log(shape_of(response))
    if len(f.score):
        for a in range(m):
            e.at[a], e.slope[a] = 0.0, f.score[index[a]]
            for b in range(m):
                e.information[a, b] = f.information[index[a], index[b]]
        newton_step(e, m)
        for a in range(m):
            e.at[a] = e.step[a]
        value = place(response, f.columns, index, m, e.at, f.offset, point)
        far = 0
        for i in range(len(f.eta)):
            far += abs(point[ETA, i] - f.eta[i]) > _NEAR
        if not far and not len(response.parameters):
            for a in range(m):
                e.slope[a] = row_dot(f.columns, index[a], point[GRADIENT])
            return log_shape, step, value
    if not value > least:
        for a in range(m):
            e.at[a] = f.start[a] if a < len(f.start) else 0.0
        value = place(response, f.columns, index, m, e.at, f.offset, point)
    around = np.empty(3)
    for turn in range(40):
        if turn:
            response = with_shape(f, log_shape)[0]
            value = evaluate(response, point)
        value = maximise(response, f.columns, index, m, e, point, value, _TOLERANCE)
        if not len(response.parameters):
            break
        for j in range(3):
            response, constant = with_shape(f, log_shape + 0.25 * (j - 1))
            around[j] = constant + evaluate(response, point)
        curvature = max(16.0 * (2.0 * around[1] - around[0] - around[2]), 0.25)
        move = max(min(2.0 * (around[2] - around[0]) / curvature, 2.0), -2.0)
        log_shape, step = min(log_shape + move, MAX_LOG_SHAPE), min(1.3 / curvature**0.5, 1.0)
        if abs(move) < step:
            break
    return log_shape, step, value


@inner_kernel(error_model="numpy", _nrt=False)
def _draw_pair(
    f: Integrand,
    response: Response,
    index: np.ndarray,
    m: int,
    e: Expansion,
    point: np.ndarray,
    peak: float,
    out: Particles,
    row: int,
    wide: bool,
    rng: np.random.Generator,
) -> None:
    """``peak`` is the log-likelihood plus ``log_prior`` that the expansion has at its mode."""
    noise, squares = out.theta[row + 1], 0.0
    for a in range(m):
        noise[a] = rng.standard_normal() * (_WIDE if wide else 1.0)
        squares += noise[a] ** 2
    solve_upper(e.factor, m, noise)
    for a in range(m):
        mode = e.at[a] + e.step[a]
        out.theta[row, a], noise[a] = mode + noise[a], mode - noise[a]
    near = math.log(1.0 - 1.0 / out.wide_every) - 0.5 * squares
    far = -math.log(out.wide_every) - m * math.log(_WIDE) - 0.5 * squares / _WIDE**2
    proposal = max(near, far) + math.log1p(math.exp(-abs(near - far)))
    for s in range(row, row + 2):
        value = place(response, f.columns, index, m, out.theta[s], f.offset, point)
        out.log_ratio[s] = value + log_prior(e, m, out.theta[s]) - peak - proposal


@kernel(error_model="numpy")
def integrate(
    f: Integrand,
    members: np.ndarray,
    log_evidence: np.ndarray,
    out: Particles,
    rng: np.random.Generator,
) -> None:
    """Fill in the log evidence of each row of columns, padded with −1, the base's first.

    A model that is to have particles must come with the evidence that an earlier call gave it.
    A row with no column at all is passed over.
    """
    width, q, prior = members.shape[1], len(f.start), f.prior
    e, gram, points = (
        new_expansion(width),
        np.zeros((width, width)),
        np.empty((2, 4, len(f.offset))),
    )
    point, trials, mode = points[0], f.response.likelihood.trials, np.empty(width)
    for a in range(q):
        gram[a, a], e.precision[a, a] = 1.0, prior.base_precision[a] / f.c
        e.linear_term[a] = e.precision[a, a] * prior.base_mean[a]
    least = place(f.response, f.columns, e.identity, q, f.start, f.offset, point)
    for model in range(len(members)):
        index, m, spare = members[model], np.int64(0), point[SPARE]
        while m < width and index[m] >= 0:
            if m >= q:
                for i in range(0 if len(f.gram) else len(spare)):
                    spare[i] = trials[i] * f.columns[index[m], i]
                for b in range(q, m + 1):
                    if len(f.gram):
                        gram[m, b] = gram[b, m] = f.gram[index[m], index[b]]
                    else:
                        gram[m, b] = gram[b, m] = row_dot(f.columns, index[b], spare)
            m += 1
        k = m - q
        if not 0 <= k < len(prior.least) or not extend(gram, e.identity, np.int64(0), m, e.factor):
            log_evidence[model] = -np.inf
            continue
        fixed = log_diagonal(e.factor, m) + 0.5 * m * math.log(2.0 * math.pi)
        # The nodes are the midpoints of cells that end where g is cut, and g starts near n.
        x_step = min(0.7, 2.1 / math.sqrt(k + 3.0)) if len(prior.table) else 1.0
        x_first = prior.top[k] - (int(4.6 / x_step) + 0.5) * x_step
        _set_g(f, e, gram, m, x_first)
        r_first, r_step, value = _find_mode(f, index, m, e, point, least)
        for a in range(m):
            mode[a] = e.at[a]

        row, end, turn = (
            out.starts[model],
            out.starts[model + 1],
            int(rng.random() * out.wide_every),
        )
        # Systematic sampling, with a margin so that rounding leaves no pair undrawn.
        pairs, due = 0.5 * (end - row) * (1.0 + 1e-9), rng.random()
        best, total, r_node, r_way, moved = -np.inf, 0.0, 0, 1, False
        while True:
            response, constant = with_shape(f, r_first + r_node * r_step)
            r_best, x_node, x_way, stale = -np.inf, 0, 1, len(response.parameters) > 0
            while True:
                x = x_first + x_node * x_step
                _set_g(f, e, gram, m, x)
                level = constant + fixed + slab_log_density(prior, k, x, f.c, 0.0)
                level += math.log(x_step * r_step)
                log_weight = peak = -np.inf
                for again in range(2 if level > -np.inf else 0):
                    if stale or again:
                        value = place(response, f.columns, index, m, e.at, f.offset, point)
                        value = maximise(response, f.columns, index, m, e, point, value, _TOLERANCE)
                        moved |= again == 1
                    decrement = newton_step(e, m)
                    peak = value + log_prior(e, m, e.at) + 0.5 * decrement
                    log_weight = level + peak - log_diagonal(e.factor, m)
                    # One expansion serves the next node too, unless the mode moves and it matters.
                    change = 0.0
                    for a in range(m):
                        change += abs(e.step[a]) * f.reach[index[a]]
                    matters = decrement * math.exp(min(log_weight - best, 0.0))
                    if stale or matters < 0.1 or (change < _NEAR and change * matters < 0.3):
                        stale = False
                        break
                if log_weight > -np.inf:
                    top = max(best, log_weight)
                    total = total * math.exp(best - top) + math.exp(log_weight - top)
                    best, r_best = top, max(r_best, log_weight)
                    due += pairs * math.exp(log_weight - log_evidence[model]) if row < end else 0.0
                while due >= 1.0 and row < end:
                    wide = turn % out.wide_every == 0
                    _draw_pair(f, response, index, m, e, points[1], peak, out, row, wide, rng)
                    shape = shape_of(response)
                    for s in range(row, row + 2):
                        out.g[s] = g_at(prior, k, x + x_step * (rng.random() - 0.5))
                        out.shape[s] = shape * math.exp(r_step * (rng.random() - 0.5))
                    due, row, turn = due - 1.0, row + 2, turn + 1
                fallen = log_weight < min(r_best, best - DEPTH) or not log_weight > -np.inf
                if not len(prior.table) or (fallen and x_way < 0):
                    break
                x_node += x_way
                if fallen:
                    x_node, x_way, stale = -1, -1, moved
                    for a in range(m if moved else 0):
                        e.at[a] = mode[a]
            for a in range(m):
                e.at[a] = mode[a]
            moved = False
            r_node += r_way
            fallen = not r_best > best - DEPTH or r_first + r_node * r_step > MAX_LOG_SHAPE
            if not len(response.parameters) or (fallen and r_way < 0):
                break
            if fallen:
                r_node, r_way = -1, -1
        log_evidence[model] = best + math.log(total)
