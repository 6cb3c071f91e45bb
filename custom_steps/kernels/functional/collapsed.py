"""Moves with the intercept, the heights and σ² integrated out. None of them touches the n rows."""

import math
from typing import NamedTuple

import numpy as np

from bayesift.custom_steps.kernels.functional.proposals import (
    N_MOVES,
    below,
    log_prior_ratio,
    propose,
    wrap,
)
from bayesift.custom_steps.kernels.functional.state import (
    CEILING,
    COVARIATE,
    HI,
    KIND,
    LO,
    RATE,
    SHAPE,
    ActiveSet,
    Target,
    apart,
    entry,
    extend,
    lean,
    log_evidence,
    log_fit,
    merged,
    move_to_end,
    put,
    refactor,
    residual,
)

RESCALE, SELECT = N_MOVES, N_MOVES + 1
_CROWD = 8


class Crowding(NamedTuple):
    """A bonus on the log posterior: `slope` for each interval beyond `start`, for a few of them."""

    start: int
    slope: float


@lean
def log_bonus(crowding: Crowding, count: int) -> float:
    """Return the bonus of that many intervals."""
    return crowding.slope * min(max(count - crowding.start, 0), _CROWD)


@merged
def move_intervals(
    target: Target, state: ActiveSet, move: int, crowding: Crowding, rng: np.random.Generator
) -> bool:
    """Make one Metropolis-Hastings move in O(K²), and say whether it was accepted."""
    i, j, added, ratio = propose(target, state, move, rng)
    if ratio == 0.0:
        return False
    wrap(target.kinds, state.items, added)
    log_ratio = log_prior_ratio(target, state, i, j, added)
    if log_ratio == -np.inf:
        return False

    items, L, z, ridge = state.items, state.factor, state.solved, state.ridge
    size, spare = state.sizes[0], len(items) - 2
    base = size
    for row in (max(i, j), min(i, j)):
        if row >= 0:
            move_to_end(state, row)
            base -= 1
    kept = base - state.sizes[1]
    log_ratio += log_bonus(crowding, kept + added) - log_bonus(crowding, kept + size - base)
    old = new = residual(target, state, base)
    occam = 1.0
    for row in range(base, size):
        old -= z[row] ** 2
        occam *= L[row, row] ** 2 / ridge[row]
    for k in range(added):
        extend(target, state, spare + k, base, spare if k else -1)
        new -= z[spare + k] ** 2
        occam *= ridge[spare + k] / L[spare + k, base + k] ** 2
    gain = 0.5 * math.log(occam * ratio * ratio) + log_fit(target, state, new, old)
    if not log_ratio + gain > -rng.standard_exponential():
        return False

    for row in range(base, size):
        state.counts[items[row, KIND]] -= 1
    for k in range(added):
        source, row = spare + k, base + k
        put(items, row, items[source, KIND], items[source, LO], items[source, HI])
        for column in range(row + 1):
            L[row, column] = L[source, column]
        z[row], ridge[row] = z[source], ridge[source]
        state.counts[items[row, KIND]] += 1
    state.sizes[0] = base + added
    return True


@apart
def rescale(target: Target, state: ActiveSet, rng: np.random.Generator) -> None:
    """Take a random-walk step in one log g."""
    which = below(rng, len(state.g))
    step = rng.standard_normal() * (3.0 if rng.random() < 0.3 else 1.0)
    old = state.g[which]
    new = old * math.exp(step)
    if new > target.scales[which, CEILING]:
        return
    log_ratio = -target.scales[which, SHAPE] * step
    log_ratio -= target.scales[which, RATE] * (1.0 / new - 1.0 / old)
    before = log_evidence(target, state)
    state.g[which] = new
    refactor(target, state)
    if not log_ratio + log_evidence(target, state) - before > -rng.standard_exponential():
        state.g[which] = old
        refactor(target, state)


@entry
def toggle(target: Target, state: ActiveSet, term: int) -> None:
    """Put a term's columns among the items, or take them out. The factor goes stale."""
    items, sizes = state.items, state.sizes
    for column in range(target.terms[term], target.terms[term + 1]):
        if state.included[term]:
            row = 0
            while items[row, HI] != column:
                row += 1
            sizes[0] -= 1
            sizes[1] -= 1
            for to, source in ((row, sizes[1]), (sizes[1], sizes[0])):
                put(items, to, items[source, KIND], items[source, LO], items[source, HI])
        else:
            row = sizes[1]
            put(items, sizes[0], items[row, KIND], items[row, LO], items[row, HI])
            put(items, row, COVARIATE, target.terms[-1], column)
            sizes[0] += 1
            sizes[1] += 1
    state.included[term] = 1 - state.included[term]


@lean
def n_included(state: ActiveSet) -> int:
    """Return how many terms are in."""
    count = 0
    for term in range(len(state.included)):
        count += state.included[term]
    return count


@apart
def select(target: Target, state: ActiveSet, rng: np.random.Generator) -> None:
    """Draw one γⱼ from its conditional, or likewise swap two terms of which one is in."""
    included = state.included
    term, other = below(rng, len(included)), below(rng, len(included))
    swap = rng.random() < 0.5
    if swap and included[term] == included[other]:
        return
    before = log_evidence(target, state) + target.log_size[n_included(state)]
    for attempt in range(2):
        toggle(target, state, term)
        if swap:
            toggle(target, state, other)
        refactor(target, state)
        after = log_evidence(target, state) + target.log_size[n_included(state)]
        if attempt == 0 and rng.random() * (1.0 + math.exp(before - after)) < 1.0:
            return


@apart
def wander(
    target: Target,
    state: ActiveSet,
    menu: np.ndarray,
    n_moves: int,
    crowding: Crowding,
    rng: np.random.Generator,
) -> int:
    """Make moves drawn at random from `menu`, which keeps the whole run of them reversible.

    Returns how many moves of intervals were accepted.
    """
    accepted = 0
    for _ in range(n_moves):
        move = menu[below(rng, len(menu))]
        if move == RESCALE:
            rescale(target, state, rng)
        elif move == SELECT:
            select(target, state, rng)
        else:
            accepted += move_intervals(target, state, move, crowding, rng)
    return accepted
