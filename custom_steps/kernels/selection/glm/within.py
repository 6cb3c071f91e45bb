"""Moves of the coefficients and of g that keep the model. ``jumps`` has the notation."""

import math

import numpy as np

from bayesift.custom_steps.kernels.compiling import inner_kernel
from bayesift.custom_steps.kernels.dense import (
    copy,
    row_dot,
    solve_lower,
    solve_upper,
)
from bayesift.custom_steps.kernels.likelihood import stretch_gaps
from bayesift.custom_steps.kernels.selection.glm.jumps import (
    COMMON,
    CURRENT,
    FACTORED,
    LOG_PRIOR,
    SIZE,
    TRIAL,
    VALUE,
    Given,
    Held,
    X,
    factorise,
    log_prior_of,
    slab_squares,
)
from bayesift.custom_steps.kernels.selection.glm.newton import ETA, GRADIENT, WEIGHT, place
from bayesift.custom_steps.kernels.selection.glm.prior import g_at, slab_log_density

_MOST_LEAPS = 16
_G_STEPS = 8


@inner_kernel(error_model="numpy", _nrt=False)
def _settle(
    given: Given, held: Held, point: int, value: float, x: float, log_odds: float, uniform: float
) -> float:
    """Accept or reject the coefficients ``held.trial[0]`` and x. Returns the chance."""
    order, size, theta, scalars = held.order, held.counts[SIZE], held.trial[0], held.scalars
    log_prior = log_prior_of(given, held, order, size, theta, x)
    log_odds += value + log_prior - scalars[VALUE] - scalars[LOG_PRIOR]
    chance = 0.0 if math.isnan(log_odds) else math.exp(min(log_odds, 0.0))
    if uniform < chance:
        for a in range(size):
            held.theta[order[a]] = theta[order[a]]
        for row in range(WEIGHT + 1):
            copy(held.points[point, row], held.points[CURRENT, row])
        scalars[VALUE], scalars[LOG_PRIOR], scalars[X] = value, log_prior, x
    return chance


@inner_kernel(error_model="numpy", _nrt=False)
def move_coefficients(given: Given, held: Held, step: float, rng: np.random.Generator) -> float:
    """A Hamiltonian move, whose mass is the typical curvature. Returns its chance of acceptance."""
    order, size, prior, q = held.order, held.counts[SIZE], given.prior, len(given.prior.base_mean)
    factorise(held, order, held.counts[FACTORED], size)
    held.counts[FACTORED] = size
    theta, momentum, change = held.trial[0], held.trial[1], held.trial[2]
    ridge, log_odds = 1.0 / (g_at(prior, size - q, held.scalars[X]) * given.c), 0.0
    for a in range(size):
        theta[order[a]], momentum[a] = held.theta[order[a]], rng.standard_normal()
        log_odds += 0.5 * momentum[a] ** 2
    leaps = min(int(1.6 / step) + 1, _MOST_LEAPS)
    # An occasional short step gets out of places where the curvature is far above the typical.
    step *= (0.7 + 0.5 * rng.random()) * (1.0 if rng.random() < 0.9 else 0.2)
    point, value = np.int64(CURRENT), 0.0
    for leap in range(leaps + 1):
        for a in range(size):
            force = row_dot(held.vectors, order[a], held.points[point, GRADIENT])
            if a < q:
                force -= prior.base_precision[a] / given.c * (theta[a] - prior.base_mean[a])
            else:
                for b in range(q, size):
                    force -= ridge * held.gram[order[a], order[b]] * theta[order[b]]
            change[a] = force
        solve_lower(held.factor, np.int64(0), size, change)
        for a in range(size):
            momentum[a] += change[a] * (step if 0 < leap < leaps else 0.5 * step)
            change[a] = step * momentum[a]
        if leap < leaps:
            solve_upper(held.factor, size, change)
            for a in range(size):
                theta[order[a]] += change[a]
            eta, point = held.points[point, ETA], np.int64(TRIAL if point == COMMON else COMMON)
            value = place(
                given.response, held.vectors, order, size, change, eta, held.points[point]
            )
    for a in range(size):
        log_odds -= 0.5 * momentum[a] ** 2
    return _settle(given, held, point, value, held.scalars[X], log_odds, rng.random())


@inner_kernel(error_model="numpy", _nrt=False)
def move_g(given: Given, held: Held, rng: np.random.Generator) -> float:
    """Move g with the coefficients in proportion, as separated classes need, and then alone.

    It must come last in a sweep, and after :func:`move_coefficients`. Returns β'X'Xβ.
    """
    order, size, prior, q = held.order, held.counts[SIZE], given.prior, len(given.prior.base_mean)
    stretch, change, point = 0.3 * rng.standard_normal(), held.trial[2], np.int64(TRIAL)
    for a in range(size):
        change[a] = math.expm1(stretch) * held.theta[order[a]]
        held.trial[0, order[a]] = held.theta[order[a]] + change[a]
    eta, x = held.points[CURRENT, ETA], held.scalars[X] + 2.0 * stretch * min(len(prior.table), 1)
    classes, gaps = given.response.likelihood.classes, given.response.parameters
    log_odds, uniform = size * stretch + stretch_gaps(classes, gaps, stretch), rng.random()
    value = place(given.response, held.vectors, order, size, change, eta, held.points[point])
    if not uniform < _settle(given, held, point, value, x, log_odds, uniform):
        stretch_gaps(classes, gaps, -stretch)

    k, x, squares = size - q, held.scalars[X], slab_squares(held.gram, order, q, size, held.theta)
    density = slab_log_density(prior, k, x, given.c, squares)
    for _ in range(_G_STEPS if len(prior.table) else 0):
        new = x + rng.standard_normal() * 3.5 / math.sqrt(k + 0.7)
        other = slab_log_density(prior, k, new, given.c, squares)
        if math.log(rng.random()) < other - density:
            x, density = new, other
    held.scalars[X] = x
    return squares
