"""Sampling when beliefs about signs make the prior of the heights non-conjugate.

A height's prior is then its normal density times 2·P(its sign), the *tilt*. Two kernels keep that
posterior. One uses a short reversible run of collapsed moves, with fresh heights, as a proposal,
and accepts on the ratio of the tilts. It stalls if the data contradict a sign that is required,
so the other moves one interval given all other heights, with its own integrated out in closed form.
They alternate in a palindrome, so that a whole draw is reversible and can serve as a proposal.
"""

import math

import numpy as np

from bayesift.custom_steps.kernels.functional.collapsed import Crowding, wander
from bayesift.custom_steps.kernels.functional.proposals import (
    SPLIT,
    below,
    log_prior_ratio,
    propose,
    wrap,
)
from bayesift.custom_steps.kernels.functional.state import (
    COVARIATE,
    HI,
    KIND,
    LO,
    SLACK,
    VARIANCE,
    ActiveSet,
    Target,
    apart,
    copy_state,
    draw_fixed,
    draw_heights,
    entry,
    floored,
    inner,
    lean,
    put,
    refactor,
    residual,
    ridge_of,
    table_index,
)
from bayesift.custom_steps.kernels.reference import by_reference

_RUN = 6


@lean
def _positive(target: Target, items: np.ndarray, row: int) -> float:
    kind = items[row, KIND]
    if kind == COVARIATE:
        return 0.5
    return target.positive[table_index(target.kinds, kind, items[row, LO], items[row, HI])]


@lean
def tilt(target: Target, state: ActiveSet) -> float:
    """Return the product over the items of 2·P(the sign of the height)."""
    value = 1.0
    for row in range(state.sizes[0]):
        positive = _positive(target, state.items, row)
        value *= 2.0 * (positive if state.heights[row] > 0 else 1.0 - positive)
    return value


@apart
def _wander_tilted(
    target: Target,
    state: ActiveSet,
    trial: ActiveSet,
    menu: np.ndarray,
    n_moves: int,
    rng: np.random.Generator,
) -> int:
    """Propose runs of collapsed moves in `trial`. Returns how many moves were kept."""
    accepted = 0
    copy_state(state, trial)
    for _ in range(1 + n_moves // _RUN):
        moved = wander(target, trial, menu, _RUN, Crowding(0, 0.0), rng)
        draw_heights(target, trial, rng)
        if rng.random() * tilt(target, state) < tilt(target, trial):
            copy_state(trial, state)
            accepted += moved
        else:
            copy_state(state, trial)
    return accepted


@lean
def _log_tail(x: float) -> float:
    """Return log(2·Φ(x)) + x²/2."""
    if x > -30.0:
        return math.log(math.erfc(-x / math.sqrt(2.0))) + 0.5 * x * x
    return math.log(math.sqrt(2.0 / math.pi) / -x) + math.log1p(-1.0 / x**2 + 3.0 / x**4)


@lean
def _positive_normal(rng: np.random.Generator, mean: float) -> float:
    """Draw from N(mean, 1) given that the result is positive."""
    while mean > -0.5:
        value = mean + rng.standard_normal()
        if value > 0.0:
            return value
    while True:
        value = rng.standard_exponential() / -mean
        if rng.standard_exponential() > 0.5 * value * value:
            return value


@apart
def _given_others(
    target: Target, state: ActiveSet, row: int, skip: int, rng: np.random.Generator
) -> tuple[float, float]:
    """Return an item's log Bayes factor and a draw of its height, given all heights but `skip`."""
    items = state.items
    ridge = ridge_of(target, state, row)
    precision = max(inner(target.gram, items, row, row), 0.0) + ridge
    rest = target.cross[items[row, HI]] - target.cross[items[row, LO]]
    for other in range(state.sizes[0]):
        if other != skip:
            rest -= inner(target.gram, items, row, other) * state.heights[other]
    sd = math.sqrt(state.noise[VARIANCE] * state.noise[SLACK] / precision)
    score = rest / precision / sd
    positive = _positive(target, items, row)
    up = math.log(positive) + _log_tail(score)
    either = np.logaddexp(up, math.log1p(-positive) + _log_tail(-score))
    sign = 1.0 if rng.random() < math.exp(up - either) else -1.0
    height = sign * sd * _positive_normal(rng, sign * score)
    return 0.5 * math.log(ridge / precision) + either, height


@apart
def _wander_given_heights(
    target: Target, state: ActiveSet, menu: np.ndarray, n_moves: int, rng: np.random.Generator
) -> None:
    """Redraw heights and move single intervals, at random, each given the other heights."""
    items, heights, sizes = state.items, state.heights, state.sizes
    spare = len(items) - 2
    for _ in range(n_moves):
        move = menu[below(rng, len(menu))]
        if move >= SPLIT:
            if sizes[0]:
                row = below(rng, sizes[0])
                heights[row] = _given_others(target, state, row, row, rng)[1]
            continue
        i, _, added, ratio = propose(target, state, move, rng)
        if ratio == 0.0:
            continue
        wrap(target.kinds, items, added)
        log_ratio = math.log(ratio) + log_prior_ratio(target, state, i, -1, added)
        if log_ratio == -np.inf:
            continue
        gain, height = _given_others(target, state, spare, i, rng) if added else (0.0, 0.0)
        if i >= 0:
            gain -= _given_others(target, state, i, i, rng)[0]
        if not log_ratio + gain > -rng.standard_exponential():
            continue
        if i >= 0:
            state.counts[items[i, KIND]] -= 1
            sizes[0] -= 1
            put(items, i, items[sizes[0], KIND], items[sizes[0], LO], items[sizes[0], HI])
            heights[i] = heights[sizes[0]]
        if added:
            put(items, sizes[0], items[spare, KIND], items[spare, LO], items[spare, HI])
            heights[sizes[0]] = height
            state.counts[items[spare, KIND]] += 1
            sizes[0] += 1


@apart
def _draw_variance(target: Target, state: ActiveSet, rng: np.random.Generator) -> None:
    """Factor the items, and draw σ² given the heights."""
    refactor(target, state)
    size = state.sizes[0]
    # |y − Xh|² + h'Rh = (total − z'z) + |L'h − z|²
    squares = floored(target, residual(target, state, size))
    for j in range(size):
        gap = -state.solved[j]
        for i in range(j, size):
            gap += state.factor[i, j] * state.heights[i]
        squares += gap * gap
    draw = rng.standard_gamma(target.shape + 0.5 * size)
    state.noise[VARIANCE] = 0.5 * squares / draw / state.noise[SLACK]


@entry
def wander_signed(
    target: Target,
    state: ActiveSet,
    trial: ActiveSet,
    menu: np.ndarray,
    n_moves: int,
    rng: np.random.Generator,
) -> int:
    """Make the moves of one draw, for an unknown σ. Returns how many collapsed moves were kept."""
    target, state, trial = by_reference(target), by_reference(state), by_reference(trial)
    accepted = 0
    for half in range(2):
        _wander_given_heights(target, state, menu, 1 + n_moves // 4, rng)
        if half == 0:
            _draw_variance(target, state, rng)
            accepted = _wander_tilted(target, state, trial, menu, n_moves, rng)
            _draw_variance(target, state, rng)
    refactor(target, state)
    draw_fixed(target, state, rng)
    return accepted
