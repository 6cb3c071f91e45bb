"""Slice sampling of a family's own parameters and of group effects, given the rest of η."""

import math
from typing import NamedTuple

import numpy as np

from bayesift.custom_steps.kernels.all_rows import fill_terms
from bayesift.custom_steps.kernels.compiling import inner_kernel, kernel
from bayesift.custom_steps.kernels.likelihood import (
    MAX_LOG_SHAPE,
    STUDENT,
    Likelihood,
    parameter_log_prior,
    row_constant,
    row_terms,
    scalars_of,
)

#: τ ~ HalfNormal(TAU_SCALE · σ), where σ is 1 for a family that has no scale.
TAU_SCALE = 2.5
_POSITIVE, _SIGNED, _SIGMA, _EFFECT, _TAU, _STRETCH = range(6)
_MOST_STEPS = 32
# About so many effects of a grouping are slice sampled in a sweep, and at least this share. The
# rest take a Newton step, which costs a quarter as much, but is seldom accepted far from the mode.
_SLICED, _LEAST_SLICED = 200, 0.1


class Membership(NamedTuple):
    """Which rows share each effect. The levels of all groupings are numbered end to end."""

    first: np.ndarray  # grouping j owns the effects first[j]:first[j + 1]
    effect: np.ndarray  # [grouping, row]
    starts: np.ndarray  # effect e belongs to the rows members[starts[e]:starts[e + 1]]
    members: np.ndarray


class NuisanceState(NamedTuple):
    """Updated in place."""

    scalars: np.ndarray  # the family's own parameters, then σ
    tau: np.ndarray
    effects: np.ndarray
    spare: np.ndarray  # (3, rows) of room to work


@inner_kernel(error_model="numpy", _nrt=False)
def _log_density(
    what: int,
    which: int,
    x: float,
    likelihood: Likelihood,
    groups: Membership,
    state: NuisanceState,
    eta: np.ndarray,
    count: float,
    squares: float,
) -> float:
    """The conditional of one quantity at x, which is its logarithm if it must be positive.

    The trial value of σ or of a family's parameter is left in ``state.scalars``.
    """
    code, y, trials, _, _ = likelihood
    sigma, total = state.scalars[-1], 0.0
    scalars = scalars_of(likelihood, state.scalars, sigma)
    if what == _EFFECT:
        move = x - state.effects[which]
        for k in range(groups.starts[which], groups.starts[which + 1]):
            i = groups.members[k]
            total += row_terms(code, y[i], trials[i], eta[i] + move, scalars).value
        return total - 0.5 * x * x / squares
    value = math.exp(x)
    if what == _TAU:
        return (1.0 - count) * x - 0.5 * (squares / value**2 + (value / TAU_SCALE / sigma) ** 2)
    if what == _STRETCH:
        gain = value / state.tau[which] - 1.0
        moved, gradient, weight = state.spare[0], state.spare[1], state.spare[2]
        for i in range(len(y)):
            moved[i] = eta[i] + gain * state.effects[groups.effect[which, i]]
        total = fill_terms(likelihood, moved, state.scalars, sigma, gradient, weight)
        return total + x - 0.5 * (value / TAU_SCALE / sigma) ** 2
    if what == _SIGMA:
        total = -count * x - 0.5 * squares / value**2
    elif what == _SIGNED:
        value, total = x, parameter_log_prior(code, which, x)
    else:
        total = x + parameter_log_prior(code, which, value) if x <= MAX_LOG_SHAPE else -np.inf
    if total == -np.inf:
        return total
    state.scalars[which] = value
    scalars, constant = scalars_of(likelihood, state.scalars, state.scalars[-1]), 0.0
    for i in range(len(y)):
        if i == 0 or code != STUDENT:
            constant = row_constant(code, y[i], trials[i], scalars.shape, scalars.sigma)
        total += constant + row_terms(code, y[i], trials[i], eta[i], scalars).value
    return total


@inner_kernel(error_model="numpy", _nrt=False)
def _slice(
    what: int,
    which: int,
    x: float,
    width: float,
    likelihood: Likelihood,
    groups: Membership,
    state: NuisanceState,
    eta: np.ndarray,
    count: float,
    squares: float,
    rng: np.random.Generator,
) -> float:
    """Neal's (2003) stepping out and shrinkage. ``width`` must not depend on x."""
    given = likelihood, groups, state, eta, count, squares
    level = _log_density(what, which, x, *given) - rng.standard_exponential()
    low = x - width * rng.random()
    high, steps = low + width, int(_MOST_STEPS * rng.random())
    for _ in range(steps):
        if not _log_density(what, which, low, *given) > level:
            break
        low -= width
    for _ in range(_MOST_STEPS - 1 - steps):
        if not _log_density(what, which, high, *given) > level:
            break
        high += width
    for _ in range(200):
        new = low + (high - low) * rng.random()
        if _log_density(what, which, new, *given) > level:
            return new
        low, high = (new, high) if new < x else (low, new)
    return x


@inner_kernel(error_model="numpy", _nrt=False)
def _newton_effect(
    e: int,
    tau: float,
    likelihood: Likelihood,
    groups: Membership,
    state: NuisanceState,
    eta: np.ndarray,
    rng: np.random.Generator,
) -> float:
    """A Metropolis–Hastings move of one effect, proposed from the quadratic at where it is."""
    code, y, trials, _, _ = likelihood
    scalars, old = scalars_of(likelihood, state.scalars, state.scalars[-1]), state.effects[e]
    here, there, log_ratio = old, 0.0, 0.0
    for sign in (-1.0, 1.0):
        value, slope, curvature = -0.5 * (here / tau) ** 2, -here / tau**2, tau**-2
        for k in range(groups.starts[e], groups.starts[e + 1]):
            i = groups.members[k]
            row = row_terms(code, y[i], trials[i], eta[i] + (here - old), scalars)
            value, slope, curvature = value + row[0], slope + row[1], curvature + row[2]
        centre = here + slope / curvature
        if sign < 0:
            there = centre + rng.standard_normal() / math.sqrt(curvature)
        log_ratio += sign * (
            value + 0.5 * (math.log(curvature) - curvature * (there - centre) ** 2)
        )
        here, there = there, here
    return there if log_ratio > -rng.standard_exponential() else old


@kernel(error_model="numpy", _nrt=False)
def update_nuisance(
    likelihood: Likelihood,
    groups: Membership,
    state: NuisanceState,
    eta: np.ndarray,
    count: float,
    squares: float,
    move_effects: bool,
    signed: np.ndarray,
    has_scale: bool,
    rng: np.random.Generator,
) -> None:
    """One sweep. ``eta`` holds the effects, and is kept in step with them.

    What else is known of σ gives log σ the density σ^(−count) · exp(−squares / 2σ²). Each τ moves
    twice, with the effects fixed and then in proportion to it, so that it mixes whether the groups
    are large or small. ``signed`` says which of the family's parameters may be negative.
    """
    given, scalars = (likelihood, groups, state, eta), state.scalars
    for j in range(len(state.tau)):
        first, stop, tau = groups.first[j], groups.first[j + 1], state.tau[j]
        spread, sliced = 0.0, max(_SLICED / (stop - first), _LEAST_SLICED)
        for e in range(first, stop):
            if move_effects:
                old = state.effects[e]
                if sliced >= 1.0 or rng.random() < sliced:
                    new = _slice(np.int64(_EFFECT), e, old, 2.0 * tau, *given, 0.0, tau * tau, rng)
                else:
                    new = _newton_effect(e, tau, *given, rng)
                for k in range(groups.starts[e], groups.starts[e + 1]):
                    eta[groups.members[k]] += new - old
                state.effects[e] = new
            spread += state.effects[e] ** 2
        levels = float(stop - first)
        log_tau = _slice(np.int64(_TAU), j, math.log(tau), 1.0, *given, levels, spread, rng)
        state.tau[j] = tau = math.exp(log_tau)
        gain = math.exp(_slice(np.int64(_STRETCH), j, log_tau, 1.0, *given, 0.0, 0.0, rng)) / tau
        for i in range(len(eta)):
            eta[i] += (gain - 1.0) * state.effects[groups.effect[j, i]]
        for e in range(first, stop):
            state.effects[e] *= gain
        state.tau[j] *= gain
        count, squares = count + 1.0, squares + (state.tau[j] / TAU_SCALE) ** 2
    width = min(20.0 / math.sqrt(len(eta)), 2.0)
    for j in range(len(signed) + has_scale):
        what = _SIGMA if j == len(signed) else _SIGNED if signed[j] else _POSITIVE
        x = scalars[j] if what == _SIGNED else math.log(scalars[j])
        step = width if what == _SIGMA else max(width, 0.5)
        x = _slice(what, j, x, step, *given, count, squares, rng)
        scalars[j] = x if what == _SIGNED else math.exp(x)
