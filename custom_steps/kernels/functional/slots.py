"""One draw: the moves, then from the set of items to the fixed-size variables of the PyMC model.

The model gives each kind a number of *slots*. The items take slots at random, and each slot left
over is drawn from its prior, which is its conditional: the likelihood does not see it.

On collinear curves, the way from one explanation to another leads through states that hold the
intervals of both. So the moves may run under a bonus w ≥ 1 for having more intervals. After each
block of them, the state *counts* with probability 1/w. The states that count form a reversible
chain for the posterior itself, and a draw is a fixed number of them.
"""

import math
from typing import NamedTuple

import numpy as np

from bayesift.custom_steps.kernels.dense import solve_upper
from bayesift.custom_steps.kernels.functional.collapsed import (
    Crowding,
    log_bonus,
    n_included,
    wander,
)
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
    RATE,
    SHAPE,
    SLOT,
    VARIANCE,
    ActiveSet,
    Target,
    apart,
    copy,
    copy_state,
    draw_fixed,
    draw_heights,
    entry,
    log_evidence,
    refactor,
    scale_of,
    table_index,
)
from bayesift.custom_steps.kernels.reference import by_reference

_BLOCK = 25
# A draw that takes this many times its moves, and some more, is given up. A path and its reverse
# are equally long, so that keeps the posterior. Some draws have no bonus, and cannot be given up.
_PATIENCE, _SPARE_BLOCKS, _WITHOUT_BONUS = 3, 800, 0.1


class MovePlan(NamedTuple):
    """The work of one draw: about `n_moves` moves, if the given `share` of the states count."""

    n_moves: int
    crowding: Crowding = Crowding(0, 0.0)
    share: float = 1.0


class MoveCounts(NamedTuple):
    """The moves accepted. Of the blocks under a bonus, how many were made, and how many counted."""

    accepted: int
    blocks: int = 0
    counted: int = 0


class Slots(NamedTuple):
    """Room for some draws, one in each row, in the kernel's units."""

    ends: np.ndarray  # [draw, slot]: the first and the last grid point
    active: np.ndarray
    height: np.ndarray
    peak: np.ndarray  # the conditional mean of the height
    slope_raw: np.ndarray  # of the selectable columns
    fixed: np.ndarray
    g: np.ndarray
    gamma: np.ndarray
    variance: np.ndarray
    log_prior: np.ndarray  # of the items and log g
    log_evidence: np.ndarray
    log_heights: np.ndarray  # the prior density of the heights in use, under a learnt scale


def empty_slots(target: Target, count: int) -> Slots:
    """Allocate room for `count` draws."""
    shape, terms = (count, int(target.kinds[:, N_SLOTS].sum())), target.terms
    return Slots(
        np.empty((*shape, 2), np.int64),
        np.empty(shape, np.int8),
        np.empty(shape),
        np.empty(shape),
        np.empty((count, terms[-1] - terms[0])),
        np.empty((count, len(target.root))),
        np.empty((count, len(target.scales))),
        np.empty((count, len(terms) - 1), np.int8),
        *np.empty((4, count)),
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


@apart
def _score(target: Target, state: ActiveSet, out: Slots, at: int) -> None:
    items, kinds, value, heights = state.items, target.kinds, 0.0, 0.0
    for kind in range(len(kinds)):
        value += target.log_count[kind, state.counts[kind]]
    for row in range(state.sizes[1], state.sizes[0]):
        value += target.log_place[
            table_index(kinds, items[row, KIND], items[row, LO], items[row, HI])
        ]
    for which in range(len(state.g)):
        value -= target.scales[which, SHAPE] * math.log(state.g[which])
        value -= target.scales[which, RATE] / state.g[which]
    for row in range(state.sizes[0] if len(state.g) else 0):
        variance = state.noise[VARIANCE] * scale_of(target, state, row)
        heights -= 0.5 * (state.heights[row] ** 2 / variance + math.log(2.0 * math.pi * variance))
    out.log_prior[at] = value + target.log_size[n_included(state)]
    out.log_evidence[at], out.log_heights[at] = log_evidence(target, state), heights


@apart
def _record(
    target: Target, state: ActiveSet, out: Slots, at: int, rng: np.random.Generator
) -> None:
    """Write the state as draw `at`."""
    kinds, items, size = target.kinds, state.items, state.sizes[0]
    _score(target, state, out, at)
    peak = state.factor[-1]  # a spare row
    copy(state.solved, peak, size)
    solve_upper(state.factor, size, peak)
    copy(state.fixed, out.fixed[at], len(state.fixed))
    copy(state.g, out.g[at], len(state.g))
    for term in range(len(state.included)):
        out.gamma[at, term] = state.included[term]
    out.variance[at] = state.noise[VARIANCE]
    sigma = math.sqrt(state.noise[VARIANCE])

    for column in range(out.slope_raw.shape[1]):
        out.slope_raw[at, column] = sigma * math.sqrt(state.g[-1]) * rng.standard_normal()
    for row in range(state.sizes[1]):
        out.slope_raw[at, items[row, HI] - target.terms[0]] = state.heights[row]
    for kind in range(len(kinds)):
        origin, stop = kinds[kind, ORIGIN], kinds[kind, SLOT] + kinds[kind, N_SLOTS]
        for slot in range(kinds[kind, SLOT], stop):
            out.active[at, slot] = 0
        for row in range(state.sizes[1], size):
            if items[row, KIND] != kind:
                continue
            slot = kinds[kind, SLOT] + below(rng, kinds[kind, N_SLOTS])
            while out.active[at, slot]:
                slot = kinds[kind, SLOT] + below(rng, kinds[kind, N_SLOTS])
            out.active[at, slot] = 1
            out.height[at, slot], out.peak[at, slot] = state.heights[row], peak[row]
            out.ends[at, slot, 0] = items[row, LO] - origin
            out.ends[at, slot, 1] = items[row, HI] - origin - 1
        for slot in range(kinds[kind, SLOT], stop):
            if out.active[at, slot]:
                continue
            lo, hi = draw_interval(kinds, target.start_cdf, target.log_place, kind, rng)
            out.ends[at, slot, 0], out.ends[at, slot, 1] = lo - origin, hi - origin - 1
            value = sigma * math.sqrt(state.g[kinds[kind, CURVE]]) * rng.standard_normal()
            if len(target.positive):
                positive = target.positive[table_index(kinds, kind, lo, hi)]
                value = abs(value) if rng.random() < positive else -abs(value)
            out.height[at, slot], out.peak[at, slot] = value, 0.0


@entry
def transitions(
    target: Target,
    state: ActiveSet,
    before: ActiveSet,
    menu: np.ndarray,
    move_plan: MovePlan,
    out: Slots,
    first: int,
    stop: int,
    rng: np.random.Generator,
) -> MoveCounts:
    """Write the draws from `first` to before `stop`. `before` is room for a copy of the state.

    Each follows the collapsed moves and a new draw of what they integrate out. With no moves, the
    state is written as it is.
    """
    target, out = by_reference(target), by_reference(out)
    state, before = by_reference(state), by_reference(before)
    accepted, all_blocks, all_counted = 0, 0, 0
    for at in range(first, stop):
        refactor(target, state)
        crowding, size, wanted, limit = Crowding(0, 0.0), move_plan.n_moves, 1, 1
        if move_plan.crowding.slope > 0.0 and rng.random() > _WITHOUT_BONUS:
            crowding, size = move_plan.crowding, _BLOCK
            wanted = 1 + int(move_plan.share * move_plan.n_moves / _BLOCK)
            limit = _PATIENCE * move_plan.n_moves // _BLOCK + _SPARE_BLOCKS
        if size:
            copy_state(state, before)
            blocks, counted = 0, 0
            while counted < wanted and blocks < limit:
                accepted += wander(target, state, menu, size, crowding, rng)
                bonus = log_bonus(crowding, state.sizes[0] - state.sizes[1])
                blocks, counted = blocks + 1, counted + (bonus <= rng.standard_exponential())
            if counted < wanted:
                copy_state(before, state)
            if limit > 1:
                all_blocks, all_counted = all_blocks + blocks, all_counted + counted
            draw_heights(target, state, rng)
            draw_fixed(target, state, rng)
        _record(target, state, out, at, rng)
    return MoveCounts(accepted, all_blocks, all_counted)
