"""Proposals that take out up to two intervals and put in up to two.

Each writes its new items into the two spare rows of `ActiveSet.items` and returns
(i, j, added, ratio): the rows to take out (−1 for none), the number put in, and the probability
of the reverse proposal over that of this one. A ratio of 0 proposes nothing. Every choice of an
interval is uniform, so the order of the items does not matter. On a circle, no proposal depends
on where the grid begins.
"""

import math

import numpy as np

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
    PERIOD,
    ActiveSet,
    Target,
    lean,
    put,
    table_index,
)

# Those before SPLIT change one interval at a time.
N_MOVES = 10
BIRTH, STRETCH, SHIFT, RELOCATE, TRANSFER = range(5)
SPLIT, CUT, REPAIR, SHIFT_PAIR, STRETCH_PAIR = range(5, N_MOVES)

Proposal = tuple[int, int, int, float]
NOTHING = (-1, -1, 0, 0.0)


@lean
def below(rng: np.random.Generator, n: int) -> int:
    """Draw uniformly from 0 to n − 1."""
    return int(rng.random() * n)


@lean
def _jump(rng: np.random.Generator, n_points: int) -> int:
    """Draw a non-zero step, symmetric and heavy-tailed, in grid points or in 1% of a fine grid."""
    u = 2.0 * rng.random() - 1.0
    unit = n_points / 100.0 if n_points > 100 and rng.random() < 0.5 else 1.0
    size = 1 + int(unit * abs(u) / (1.0 - abs(u) + 1.0 / n_points))
    return size if u > 0 else -size


@lean
def _fresh(kinds: np.ndarray, items: np.ndarray, kind: int, rng: np.random.Generator) -> float:
    """Propose an interval of log-uniform length anywhere, and return its probability."""
    most = kinds[kind, MAX_LENGTH]
    length = min(int(math.exp(rng.random() * math.log(most + 1.0))), most)
    lo = kinds[kind, FIRST] + below(rng, kinds[kind, N_STARTS])
    put(items, len(items) - 2, kind, lo, lo + length)
    return _fresh_probability(kinds, kind, length)


@lean
def _fresh_probability(kinds: np.ndarray, kind: int, length: int) -> float:
    cells = math.log(kinds[kind, MAX_LENGTH] + 1.0) * kinds[kind, N_STARTS]
    return math.log1p(1.0 / length) / cells


@lean
def _turns(period: int, lo: int, start: int) -> int:
    """Return the whole turns, in points, that bring `lo` into the turn that begins at `start`."""
    return start + (lo - start) % period - lo if period else 0


@lean
def wrap(kinds: np.ndarray, items: np.ndarray, added: int) -> None:
    """On a circle, bring the starts of the proposed intervals into their tables' turn."""
    for row in range(len(items) - 2, len(items) - 2 + added):
        kind = items[row, KIND]
        turns = _turns(kinds[kind, PERIOD], items[row, LO], kinds[kind, FIRST])
        items[row, LO] += turns
        items[row, HI] += turns


@lean
def propose(target: Target, state: ActiveSet, move: int, rng: np.random.Generator) -> Proposal:
    """Make the proposal that `move` names. :func:`wrap` has to follow."""
    kinds, items = target.kinds, state.items
    first = state.sizes[1]
    n = state.sizes[0] - first
    a, b = len(items) - 2, len(items) - 1
    heads = rng.random() < 0.5
    if move == BIRTH and heads:
        chance = _fresh(kinds, items, below(rng, len(kinds)), rng) / len(kinds)
        return -1, -1, 1, 1.0 / ((n + 1) * chance)
    if n == 0:
        return NOTHING

    i = first + below(rng, n)
    kind, lo, hi = items[i, KIND], items[i, LO], items[i, HI]
    if move == BIRTH:
        return i, -1, 0, n * _fresh_probability(kinds, kind, hi - lo) / len(kinds)
    if move == RELOCATE:
        return i, -1, 1, _fresh_probability(kinds, kind, hi - lo) / _fresh(kinds, items, kind, rng)
    if move == TRANSFER:
        other = below(rng, len(kinds))
        if other == kind or kinds[other, CURVE] != kinds[kind, CURVE]:
            return NOTHING
        across = kinds[other, ORIGIN] - kinds[kind, ORIGIN]
        put(items, a, other, lo + across, hi + across)
        return i, -1, 1, 1.0
    if move == SPLIT and heads:
        # The two parts keep the outer ends, and may overlap or leave a gap.
        put(items, a, kind, lo, hi - below(rng, hi - lo))
        put(items, b, kind, lo + below(rng, hi - lo), hi)
        return i, -1, 2, (hi - lo) ** 2 / (n + 1.0)
    if move == CUT and heads:
        at = lo + 1 + below(rng, hi - lo - 1)
        put(items, a, kind, lo, at)
        put(items, b, kind, at, hi)
        return i, -1, 2, (hi - lo - 1) / (n + 1.0)

    step = _jump(rng, kinds[kind, N_STARTS])
    if move == SHIFT:
        put(items, a, kind, lo + step, hi + (step if heads else -step))
        return i, -1, 1, 1.0
    if move == STRETCH or move == STRETCH_PAIR:  # noqa: SIM109 (numba would build the tuple)
        put(items, a, kind, lo + step * heads, hi + step * (not heads))
    if move == STRETCH:
        return i, -1, 1, 1.0
    if n == 1:
        return NOTHING

    j = first + below(rng, n - 1)
    j += j >= i
    kind2, lo2, hi2 = items[j, KIND], items[j, LO], items[j, HI]
    if kinds[kind2, ORIGIN] != kinds[kind, ORIGIN]:
        return NOTHING
    if move == SHIFT_PAIR:
        put(items, a, kind, lo + step, hi + step)
        put(items, b, kind2, lo2 + step, hi2 + step)
        return i, j, 2, 1.0
    if move == STRETCH_PAIR:
        step = _jump(rng, kinds[kind2, N_STARTS])
        heads = rng.random() < 0.5
        put(items, b, kind2, lo2 + step * heads, hi2 + step * (not heads))
        return i, j, 2, 1.0
    period = kinds[kind, PERIOD]
    if move == REPAIR:
        if period:
            # The circle is cut at random, and neither interval may cross the cut.
            cut = kinds[kind, ORIGIN] + below(rng, period)
            turns, turns2 = _turns(period, lo, cut), _turns(period, lo2, cut)
            lo, hi, lo2, hi2 = lo + turns, hi + turns, lo2 + turns2, hi2 + turns2
            if max(hi, hi2) > cut + period:
                return NOTHING
        # Any two of the four ends go to the first interval, and the others to the second.
        ends = (lo, hi, lo2, hi2)
        p = below(rng, 4)
        q = 1 + below(rng, 3)
        r = 1 + q % 3
        w, x, y, z = ends[p], ends[p ^ q], ends[p ^ r], ends[p ^ q ^ r]
        put(items, a, kind, min(w, x), max(w, x))
        put(items, b, kind2, min(y, z), max(y, z))
        return i, j, 2, 1.0

    # What is left undoes a split or a cut.
    turns = _turns(period, lo2, lo)
    lo2, hi2 = lo2 + turns, hi2 + turns
    if kind2 != kind or lo2 < lo or hi2 < hi or (move == CUT and hi != lo2):
        return NOTHING
    put(items, a, kind, lo, hi2)
    return i, j, 1, n / (hi2 - lo - 1.0 if move == CUT else (hi2 - lo) ** 2.0)


@lean
def log_prior_ratio(target: Target, state: ActiveSet, i: int, j: int, added: int) -> float:
    """Return the change that a proposal makes to the log prior; −inf if it is not allowed."""
    kinds, items, counts = target.kinds, state.items, state.counts
    spare = len(items) - 2
    rows = (i, j, spare if added > 0 else -1, spare + 1 if added > 1 else -1)
    value = 0.0
    for n, row in enumerate(rows):
        if row < 0:
            continue
        kind = items[row, KIND]
        at = table_index(kinds, kind, items[row, LO], items[row, HI])
        if at < 0:
            return -np.inf
        value += target.log_place[at] if n >= 2 else -target.log_place[at]
        change, counted = 0, False
        for m, other in enumerate(rows):
            if other >= 0 and items[other, KIND] == kind:
                change += 1 if m >= 2 else -1
                counted |= m < n
        if change != 0 and not counted:
            if counts[kind] + change > kinds[kind, N_SLOTS]:
                return -np.inf
            value += target.log_count[kind, counts[kind] + change]
            value -= target.log_count[kind, counts[kind]]
    return value
