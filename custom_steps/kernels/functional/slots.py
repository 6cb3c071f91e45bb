"""One draw: the moves, then from the set of items to the fixed-size variables of the PyMC model.

The model gives each kind a number of *slots*. The items take slots at random, and each slot left
over is drawn from its prior, which is its conditional: the likelihood does not see it.
"""

import math

import numpy as np

from bayesift.custom_steps.kernels.compiling import kernel
from bayesift.custom_steps.kernels.functional.collapsed import wander
from bayesift.custom_steps.kernels.functional.proposals import below
from bayesift.custom_steps.kernels.functional.state import (
    CURVE,
    FIRST,
    HI,
    KIND,
    LO,
    MAX_LENGTH,
    N_SLOTS,
    N_STARTS,
    ORIGIN,
    SLOT,
    State,
    Target,
    copy_state,
    draw_heights,
    entry,
    lean,
    log_evidence,
    put,
    refactor,
    solve_heights,
    table_index,
)


@entry
def draw_interval(
    kinds: np.ndarray,
    start_cdf: np.ndarray,
    log_place: np.ndarray,
    kind: int,
    rng: np.random.Generator,
) -> tuple[int, int]:
    """Draw (lo, hi) from a kind's prior, by inverting its distribution function."""
    u = rng.random()
    start = 0
    while start < kinds[kind, N_STARTS] - 1 and start_cdf[kind, start] <= u:
        start += 1
    if start:
        u -= start_cdf[kind, start - 1]
    lo = hi = kinds[kind, FIRST] + start
    row = table_index(kinds, kind, lo, lo + 1)
    for extra in range(kinds[kind, MAX_LENGTH]):
        if log_place[row + extra] > -np.inf:
            hi = lo + extra + 1
            u -= math.exp(log_place[row + extra])
            if u < 0.0:
                break
    return lo, hi


@entry
def scatter(target: Target, state: State, counts: np.ndarray, rng: np.random.Generator) -> None:
    """Add that many intervals of each kind, placed as the prior places them."""
    for kind in range(len(counts)):
        for _ in range(counts[kind]):
            lo, hi = draw_interval(target.kinds, target.start_cdf, target.log_place, kind, rng)
            put(state.items, state.sizes[0], kind, lo, hi)
            state.sizes[0] += 1
            state.counts[kind] += 1


@lean
def _log_posterior(target: Target, state: State) -> float:
    """Return the log posterior of the items and log g, up to a constant."""
    items = state.items
    value = log_evidence(target, state) + target.log_size[state.included.sum()]
    for kind in range(len(state.counts)):
        value += target.log_count[kind, state.counts[kind]]
    for row in range(state.sizes[1], state.sizes[0]):
        at = table_index(target.kinds, items[row, KIND], items[row, LO], items[row, HI])
        value += target.log_place[at]
    for which, (shape, rate, _) in enumerate(target.scales):
        value -= shape * math.log(state.g[which]) + rate / state.g[which]
    return value


@kernel()
def transition(
    target: Target,
    state: State,
    scratch: State,
    menu: np.ndarray,
    n_moves: int,
    rng: np.random.Generator,
) -> tuple[int, np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray, float]:
    """Make `n_moves` collapsed moves and redraw what they integrate out, or with 0 do neither.

    Returns how many moves were accepted; each slot's first and last grid point, whether it is in
    use, its height, and the conditional mean of that height; the coefficients of the selectable
    columns, and of the always-in ones; and the log posterior with the heights integrated out.
    """
    accepted = 0
    if n_moves:
        refactor(target, state)
        accepted = wander(target, state, menu, n_moves, rng)
        draw_heights(target, state, rng)

    kinds, items = target.kinds, state.items
    n_slots = kinds[-1, SLOT] + kinds[-1, N_SLOTS]
    ends = np.empty((n_slots, 2), np.int64)
    active = np.zeros(n_slots, np.int8)
    height = np.empty(n_slots)
    peak = np.zeros(n_slots)
    slopes = np.empty(target.terms[-1] - target.terms[0])
    sigma = math.sqrt(state.variance[0])
    copy_state(state, scratch)
    if len(target.positive) == 0:
        solve_heights(scratch, 0.0, rng)

    for column in range(len(slopes)):
        slopes[column] = sigma * math.sqrt(state.g[-1]) * rng.standard_normal()
    for row in range(state.sizes[1]):
        slopes[items[row, HI] - target.terms[0]] = state.heights[row]
    for row in range(state.sizes[1], state.sizes[0]):
        kind = items[row, KIND]
        slot = kinds[kind, SLOT] + below(rng, kinds[kind, N_SLOTS])
        while active[slot]:
            slot = kinds[kind, SLOT] + below(rng, kinds[kind, N_SLOTS])
        active[slot], height[slot], peak[slot] = 1, state.heights[row], scratch.heights[row]
        ends[slot, 0] = items[row, LO] - kinds[kind, ORIGIN]
        ends[slot, 1] = items[row, HI] - kinds[kind, ORIGIN] - 1
    for kind in range(len(kinds)):
        for slot in range(kinds[kind, SLOT], kinds[kind, SLOT] + kinds[kind, N_SLOTS]):
            if active[slot]:
                continue
            lo, hi = draw_interval(kinds, target.start_cdf, target.log_place, kind, rng)
            ends[slot, 0], ends[slot, 1] = lo - kinds[kind, ORIGIN], hi - kinds[kind, ORIGIN] - 1
            value = sigma * math.sqrt(state.g[kinds[kind, CURVE]]) * rng.standard_normal()
            if len(target.positive):
                positive = target.positive[table_index(kinds, kind, lo, hi)]
                value = abs(value) if rng.random() < positive else -abs(value)
            height[slot] = value

    fixed = target.fitted.copy()
    for j in range(len(fixed)):
        noise = sigma * rng.standard_normal()
        for i in range(j + 1):
            fixed[i] += target.root[i, j] * noise
        for row in range(state.sizes[0]):
            slope = target.regression[items[row, HI], j] - target.regression[items[row, LO], j]
            fixed[j] -= slope * state.heights[row]
    return accepted, ends, active, height, peak, slopes, fixed, _log_posterior(target, state)
