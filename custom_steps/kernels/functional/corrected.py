"""Exact sampling under any family, by Metropolis-Hastings on runs of collapsed moves.

A run of collapsed moves with fresh heights is reversible for a Gaussian likelihood of known scale.
As a proposal, it is therefore accepted on the ratio of the true likelihood to that one.

- An *independence* run uses the family's working response, which suits most data.
- An *auxiliary* run uses the present fit plus noise, drawn afresh. The Gaussian then cancels from
  the ratio, and the less noise, the less the fit moves. It serves where the first is a poor match.
- A *stretch* multiplies all coefficients by one factor and g by its square, which is the direction
  in which separated classes leave the posterior nearly flat.

All of it is in whitened rows: the n of the data, then one for each group effect, then those of the
prior on the always-in columns. There the fit is a = rest + Qv + C·heights, in three orthogonal
parts. `rest` stays as it is, so the group effects give way to whatever the intervals take over.
"""

import math
from typing import NamedTuple

import numpy as np

from bayesift.custom_steps.kernels.all_rows import fill_terms
from bayesift.custom_steps.kernels.dense import row_dot
from bayesift.custom_steps.kernels.functional.collapsed import Crowding, wander
from bayesift.custom_steps.kernels.functional.signs import tilt
from bayesift.custom_steps.kernels.functional.state import (
    CEILING,
    HI,
    LO,
    RATE,
    SHAPE,
    SLACK,
    VARIANCE,
    ActiveSet,
    Target,
    apart,
    copy,
    copy_state,
    displaced,
    draw_heights,
    entry,
    refactor,
)
from bayesift.custom_steps.kernels.likelihood import Likelihood, stretch_gaps
from bayesift.custom_steps.kernels.reference import by_reference

INDEPENDENCE, AUXILIARY, STRETCH_ALL = range(3)
# A run redraws about this many of the always-in coefficients. More would lower its acceptance.
_REDRAWN = 4.0


class Working(NamedTuple):
    """The Gaussian surrogate, row by row."""

    columns: np.ndarray  # C', by [column, row]
    basis: np.ndarray  # Q'
    response: np.ndarray
    cross: np.ndarray  # C'·response
    centre: np.ndarray  # Q'·response
    root_weight: np.ndarray  # a row of the data, or an effect, times this is its whitened value
    offset: np.ndarray


class Truth(NamedTuple):
    """The true density of the rows. Those beyond the data are normal about `Working.response`."""

    likelihood: Likelihood
    parameters: np.ndarray  # a stretch updates an ordinal response's in place
    sigma: float
    precision: np.ndarray  # of each whitened row beyond the data
    effect: np.ndarray  # [grouping, row]
    effects: np.ndarray  # updated in place


class RunPlan(NamedTuple):
    """The runs of one draw."""

    runs: int
    n_moves: int  # in each
    auxiliary: float  # the chance of an auxiliary run
    stretch: float  # and that of a stretch
    slack: float  # of a typical auxiliary run


class Work(NamedTuple):
    """Room to work in, and what a draw leaves behind."""

    trial: ActiveSet
    fits: np.ndarray  # a, its proposal and the rest, by row
    along: np.ndarray  # v and its proposal
    eta: np.ndarray  # the linear predictor, with the offset and the effects
    terms: np.ndarray  # scratch, (2, rows of the data)
    tried: np.ndarray  # by kind of run
    kept: np.ndarray


@apart
def _fit(
    working: Working, state: ActiveSet, v: np.ndarray, rest: np.ndarray, a: np.ndarray
) -> None:
    """Write rest + Qv + C·heights."""
    copy(rest, a, len(a))
    for j in range(len(v)):
        column, size = working.basis[j], v[j]
        for i in range(len(a)):
            a[i] += size * column[i]
    for row in range(state.sizes[0]):
        hi, lo = working.columns[state.items[row, HI]], working.columns[state.items[row, LO]]
        size = state.heights[row]
        for i in range(len(a)):
            a[i] += size * (hi[i] - lo[i])


@apart
def _log_true(
    target: Target, state: ActiveSet, working: Working, truth: Truth, work: Work, a: np.ndarray
) -> float:
    """Return the log of all that the collapsed moves do not know: the likelihood, and the tilt."""
    y, eta, gradient, weight = truth.likelihood.y, work.eta, work.terms[0], work.terms[1]
    for i in range(len(y)):
        eta[i] = working.offset[i] + a[i] / working.root_weight[i]
    total = math.log(tilt(target, state)) if len(target.positive) else 0.0
    total += fill_terms(truth.likelihood, eta, truth.parameters, truth.sigma, gradient, weight)
    for i in range(len(y), len(a)):
        total -= 0.5 * truth.precision[i - len(y)] * (a[i] - working.response[i]) ** 2
    return total


@apart
def _stretch(target: Target, state: ActiveSet, v: np.ndarray, step: float) -> float:
    """Multiply by e to the `step`, and return the log of the prior ratio times the Jacobian."""
    factor, log_ratio = math.exp(step), len(v) * step
    for j in range(len(v)):
        v[j] *= factor
    for row in range(state.sizes[0]):
        state.heights[row] *= factor
    for which in range(len(state.g)):
        old = state.g[which]
        state.g[which] = new = old * factor * factor
        if new > target.scales[which, CEILING]:
            return -np.inf
        log_ratio -= 2.0 * step * target.scales[which, SHAPE]
        log_ratio -= target.scales[which, RATE] * (1.0 / new - 1.0 / old)
    return log_ratio


@apart
def _enter(target: Target, state: ActiveSet, working: Working, truth: Truth, work: Work) -> None:
    """Find v, the rest and the fit, from the coefficients and the group effects."""
    v, a, rest, n = work.along[0], work.fits[0], work.fits[2], len(work.eta)
    for j in range(len(v) - 1, -1, -1):
        v[j] = state.fixed[j] + displaced(target, state, j)
        for i in range(j + 1, len(v)):
            v[j] -= target.root[j, i] * v[i]
        v[j] /= target.root[j, j]
    for i in range(len(rest)):
        rest[i] = 0.0
    _fit(working, state, v, rest, a)
    for e in range(len(truth.effects)):
        rest[n + e] = working.root_weight[n + e] * truth.effects[e] - a[n + e]
    for j in range(len(truth.effect)):
        for i in range(n):
            row = n + truth.effect[j, i]
            rest[i] += working.root_weight[i] * rest[row] / working.root_weight[row]
    for i in range(len(rest)):
        a[i] += rest[i]


@apart
def _leave(target: Target, state: ActiveSet, working: Working, truth: Truth, work: Work) -> None:
    """Undo :func:`_enter`, and write η."""
    v, a, n = work.along[0], work.fits[0], len(work.eta)
    for j in range(len(v)):
        state.fixed[j] = row_dot(target.root, j, v) - displaced(target, state, j)
    for e in range(len(truth.effects)):
        truth.effects[e] = a[n + e] / working.root_weight[n + e]
    for i in range(n):
        work.eta[i] = working.offset[i] + a[i] / working.root_weight[i]
    state.noise[SLACK] = 1.0


@entry
def wander_corrected(
    target: Target,
    state: ActiveSet,
    working: Working,
    truth: Truth,
    plan: RunPlan,
    work: Work,
    menu: np.ndarray,
    rng: np.random.Generator,
) -> int:
    """Make the runs of one draw, and return how many moves were kept. Writes to `target.cross`."""
    target, state, trial = by_reference(target), by_reference(state), by_reference(work.trial)
    v, new_v = work.along[0], work.along[1]
    a, new_a, rest = work.fits[0], work.fits[1], work.fits[2]
    variance, accepted = state.noise[VARIANCE], 0
    _enter(target, state, working, truth, work)
    log_true = _log_true(target, state, working, truth, work, a)
    for _ in range(plan.runs):
        u = rng.random()
        kind = (
            AUXILIARY
            if u < plan.auxiliary
            else STRETCH_ALL
            if u < plan.auxiliary + plan.stretch
            else INDEPENDENCE
        )
        copy_state(state, trial)
        copy(v, new_v, len(v))
        log_ratio, moved, spread = 0.0, 0, math.exp(4.0 * rng.random() - 2.0)
        step = 0.15 * spread * rng.standard_normal() if kind == STRETCH_ALL else 0.0
        if kind == STRETCH_ALL:
            log_ratio = _stretch(target, trial, new_v, step)
            log_ratio += stretch_gaps(truth.likelihood.classes, truth.parameters, step)
        else:
            trial.noise[SLACK] = plan.slack * spread if kind == AUXILIARY else 1.0
            sd = math.sqrt(variance * trial.noise[SLACK])
            copy(working.cross, target.cross, len(target.cross))
            if kind == AUXILIARY:
                for i in range(len(a)):
                    new_a[i] = a[i] + sd * rng.standard_normal()
                for column in range(len(target.cross)):
                    target.cross[column] = row_dot(working.columns, column, new_a)
            refactor(target, trial)
            moved = wander(target, trial, menu, plan.n_moves, Crowding(0, 0.0), rng)
            draw_heights(target, trial, rng)
            for j in range(len(v)):
                if rng.random() * len(v) < _REDRAWN:
                    centre = v[j] if kind == AUXILIARY else working.centre[j]
                    new_v[j] = centre + sd * rng.standard_normal()
        _fit(working, trial, new_v, rest, new_a)
        if kind == INDEPENDENCE:
            for i in range(len(a)):
                halfway = 0.5 * (new_a[i] + a[i]) - working.response[i]
                log_ratio += (new_a[i] - a[i]) * halfway / variance
        proposed = _log_true(target, trial, working, truth, work, new_a)
        work.tried[kind] += 1
        if log_ratio + proposed - log_true > -rng.standard_exponential():
            copy_state(trial, state)
            copy(new_v, v, len(v))
            copy(new_a, a, len(a))
            log_true, accepted = proposed, accepted + moved
            work.kept[kind] += 1
        elif kind == STRETCH_ALL:
            stretch_gaps(truth.likelihood.classes, truth.parameters, -step)
    _leave(target, state, working, truth, work)
    return accepted
