"""What the collapsed kernel samples from, and the Cholesky factor that it carries along.

Every regressor is a difference of two columns of one matrix C: an interval's integral is a
difference of running integrals, and a covariate is its own column minus a column of zeros. So a
regressor in use, an *item*, is three integers (kind, lo, hi), and stands for C[:, hi] − C[:, lo].
Intervals of one *kind* are exchangeable: they share a block of C, a law of placement and a law
for their number.

With X the items' columns, R their prior precision over σ², A = X'X + R = LL' and z = L⁻¹(X'y + Rη),

    log evidence = ½ log det R − log det L − shape · log(total − z'z),

or, where σ is known, the same with + z'z / 2σ² as its last term. Row weights and a noise structure
enter through C and y alone, and so leave the prior as it is. The likelihood's variance may be a
multiple of the prior's σ², the *slack*, which then multiplies R.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from bayesift.custom_steps.kernels.compiling import inner_kernel, kernel
from bayesift.custom_steps.kernels.dense import solve_upper

# Nothing decorated with these allocates, so reference counts can go: on structures of many arrays
# they cost more than the arithmetic. Infinities mark impossible states, and have to survive.
_OPTIONS: dict[str, Any] = {"_nrt": False, "error_model": "numpy", "fastmath": {"contract", "arcp"}}
entry = kernel(**_OPTIONS)
lean = inner_kernel(forceinline=True, **_OPTIONS)
# For what runs seldom or for long, so that a call costs less than compiling it into each caller.
apart = inner_kernel(**_OPTIONS)
# For what is long and has one caller, and would be optimised once by itself and again there.
merged = inner_kernel(inline="always", **_OPTIONS)

KIND, LO, HI = range(3)
COVARIATE = -1

# The columns of `Target.kinds`. A kind's intervals start at one of N_STARTS columns of C from
# FIRST on, and hold at most MAX_LENGTH grid points. Its block of C begins at ORIGIN. Its rows of
# the placement tables begin at TABLE, and its N_SLOTS slots in the PyMC variables at SLOT.
# PERIOD is the number of points on a circle, and 0 on a line.
ORIGIN, FIRST, N_STARTS, MAX_LENGTH, TABLE, CURVE, SLOT, N_SLOTS, PERIOD = range(9)

# The columns of `Target.scales`. A height has the prior variance σ²g, where g is
# inverse-gamma(SHAPE, RATE), cut off at CEILING.
SHAPE, RATE, CEILING = range(3)

# The entries of `ActiveSet.noise`.
VARIANCE, SLACK = range(2)


class Target(NamedTuple):
    """A posterior over sets of items. The always-in columns are projected out of C and y."""

    gram: np.ndarray  # C'C
    cross: np.ndarray  # C'y
    total: float  # y'y + 2b + η'Rη
    shape: float  # of the inverse-gamma posterior of σ²; 0 if σ is known
    kinds: np.ndarray
    log_count: np.ndarray  # [kind, k]: log(P(k intervals) · k!), as the state is an unordered set
    log_place: np.ndarray  # log P(interval), at `table_index`
    start_cdf: np.ndarray  # [kind, start]: P(an interval starts there or before)
    positive: np.ndarray  # P(height > 0 | interval), likewise; empty if no belief has a sign
    scales: np.ndarray  # a row for each curve, then one for the covariates; none if R is given
    precision: np.ndarray  # R by kind, if it is given
    linear_term: np.ndarray  # Rη by kind, if R is given
    terms: np.ndarray  # term j owns the columns terms[j]:terms[j+1]; the last column of C is zero
    log_size: np.ndarray  # the log prior of one set of that many terms
    fitted: np.ndarray  # the coefficients of y on the always-in columns
    regression: np.ndarray  # [column of C]: its own
    root: np.ndarray  # an upper triangular square root of their covariance over σ²


class ActiveSet(NamedTuple):
    """The items, covariates first. Each array of items ends with two spare rows for a proposal."""

    items: np.ndarray
    sizes: np.ndarray  # the number of items, then how many of them are covariates
    counts: np.ndarray  # by kind
    included: np.ndarray  # by term
    g: np.ndarray
    factor: np.ndarray  # L
    solved: np.ndarray  # z
    ridge: np.ndarray  # the diagonal of a learnt R; ones if R is given
    heights: np.ndarray
    fixed: np.ndarray  # the coefficients of the always-in columns
    noise: np.ndarray  # σ², and the slack


def empty_state(target: Target) -> ActiveSet:
    """Allocate a state with room for every item that `target` allows."""
    room = int(target.kinds[:, N_SLOTS].sum() + target.terms[-1] - target.terms[0]) + 2
    return ActiveSet(
        items=np.zeros((room, 3), np.int64),
        sizes=np.zeros(2, np.int64),
        counts=np.zeros(len(target.kinds), np.int64),
        included=np.zeros(len(target.terms) - 1, np.int64),
        g=np.ones(len(target.scales)),
        factor=np.zeros((room, room)),
        solved=np.zeros(room),
        ridge=np.ones(room),
        heights=np.zeros(room),
        fixed=np.zeros(len(target.root)),
        noise=np.ones(2),
    )


@lean
def table_index(kinds: np.ndarray, kind: int, lo: int, hi: int) -> int:
    """Return an interval's place in the placement tables, or −1 if it is outside them."""
    start, length = lo - kinds[kind, FIRST], hi - lo
    if not (0 <= start < kinds[kind, N_STARTS] and 1 <= length <= kinds[kind, MAX_LENGTH]):
        return -1
    return kinds[kind, TABLE] + start * kinds[kind, MAX_LENGTH] + length - 1


@lean
def inner(gram: np.ndarray, items: np.ndarray, i: int, j: int) -> float:
    """Return the inner product of the columns of items i and j."""
    a, b, c, d = items[i, LO], items[i, HI], items[j, LO], items[j, HI]
    return (gram[b, d] - gram[b, c]) - (gram[a, d] - gram[a, c])


@lean
def scale_of(target: Target, state: ActiveSet, i: int) -> float:
    """Return the g of item i."""
    kind = state.items[i, KIND]
    return state.g[-1 if kind == COVARIATE else target.kinds[kind, CURVE]]


@lean
def ridge_of(target: Target, state: ActiveSet, i: int) -> float:
    """Return the likelihood's variance over that of item i's height, under a learnt scale."""
    return state.noise[SLACK] / scale_of(target, state, i)


@lean
def put(items: np.ndarray, row: int, kind: int, lo: int, hi: int) -> None:
    """Write one item."""
    items[row, KIND], items[row, LO], items[row, HI] = kind, lo, hi


@lean
def extend(target: Target, state: ActiveSet, row: int, base: int, after: int) -> None:
    """Compute the factor's `row` as if its item followed the first `base`, and then row `after`.

    `after` is −1 for none. Costs O(base²).
    """
    items, L, z = state.items, state.factor, state.solved
    kind = items[row, KIND]
    given = len(target.linear_term) > 0
    ridge = target.precision[kind, kind] if given else ridge_of(target, state, row)
    pivot = inner(target.gram, items, row, row) + ridge
    rest = target.cross[items[row, HI]] - target.cross[items[row, LO]]
    if given:
        rest += target.linear_term[kind]
    size = base + (after >= 0)
    for j in range(size):
        other = j if j < base else after
        value = inner(target.gram, items, row, other)
        if given:
            value += target.precision[kind, items[other, KIND]]
        for i in range(j):
            value -= L[row, i] * L[other, i]
        value /= L[other, j]
        L[row, j] = value
        pivot -= value * value
        rest -= value * z[other]
    # With a diagonal R the pivot is at least the ridge, whatever rounding says.
    L[row, size] = math.sqrt(max(pivot, 1e-14 * ridge if given else ridge))
    z[row] = rest / L[row, size]
    state.ridge[row] = 1.0 if given else ridge


@lean
def residual(target: Target, state: ActiveSet, size: int) -> float:
    """Return total − z'z over the first `size` items."""
    rest = target.total
    for i in range(size):
        rest -= state.solved[i] ** 2
    return rest


@lean
def floored(target: Target, squares: float) -> float:
    """Keep a residual sum of squares above the rounding error of its subtraction."""
    return max(squares, 1e-15 * target.total)


@lean
def log_fit(target: Target, state: ActiveSet, new: float, old: float) -> float:
    """Return what the log evidence gains as the residual sum of squares goes from old to new."""
    if target.shape == 0.0:
        return 0.5 * (old - new) / (state.noise[VARIANCE] * state.noise[SLACK])
    return -target.shape * math.log(floored(target, new) / floored(target, old))


@apart
def log_evidence(target: Target, state: ActiveSet) -> float:
    """Return the log Bayes factor of the factored items against none."""
    size = state.sizes[0]
    value = log_fit(target, state, residual(target, state, size), target.total)
    for i in range(size):
        value += 0.5 * math.log(state.ridge[i] / state.factor[i, i] ** 2)
    return value


@apart
def refactor(target: Target, state: ActiveSet) -> None:
    """Factor the items from scratch, which also clears what rounding has built up."""
    for row in range(state.sizes[0]):
        extend(target, state, row, row, np.int64(-1))  # a literal would compile it a second time


@lean
def move_to_end(state: ActiveSet, p: int) -> None:
    """Make item p the last, by Givens rotations. The factor of the others is then a prefix."""
    items, L, z, ridge = state.items, state.factor, state.solved, state.ridge
    size = state.sizes[0]
    for j in range(p, size - 1):
        for i in range(3):
            items[j, i], items[j + 1, i] = items[j + 1, i], items[j, i]
        ridge[j], ridge[j + 1] = ridge[j + 1], ridge[j]
        L[j, j + 1] = 0.0
        for i in range(j + 2):
            L[j, i], L[j + 1, i] = L[j + 1, i], L[j, i]
        norm = math.sqrt(L[j, j] ** 2 + L[j, j + 1] ** 2)
        cos, sin = L[j, j] / norm, L[j, j + 1] / norm
        # A reflection, so that both diagonal entries stay positive.
        for i in range(j, size):
            left, right = L[i, j], L[i, j + 1]
            L[i, j], L[i, j + 1] = cos * left + sin * right, sin * left - cos * right
        z[j], z[j + 1] = cos * z[j] + sin * z[j + 1], sin * z[j] - cos * z[j + 1]


@apart
def draw_heights(target: Target, state: ActiveSet, rng: np.random.Generator) -> None:
    """Draw σ², unless it is known, and then the heights, from their conditionals."""
    size, noise = state.sizes[0], state.noise
    if target.shape > 0.0:
        squares = floored(target, residual(target, state, size))
        noise[VARIANCE] = 0.5 * squares / rng.standard_gamma(target.shape) / noise[SLACK]
    sd = math.sqrt(noise[VARIANCE] * noise[SLACK])
    for row in range(size):
        state.heights[row] = state.solved[row] + sd * rng.standard_normal()
    solve_upper(state.factor, size, state.heights)


@apart
def displaced(target: Target, state: ActiveSet, j: int) -> float:
    """Return the coefficient of the items' sum on the always-in column j."""
    items, total = state.items, 0.0
    for row in range(state.sizes[0]):
        slope = target.regression[items[row, HI], j] - target.regression[items[row, LO], j]
        total += slope * state.heights[row]
    return total


@apart
def draw_fixed(target: Target, state: ActiveSet, rng: np.random.Generator) -> None:
    """Draw the always-in coefficients, given σ and the heights."""
    sd = math.sqrt(state.noise[VARIANCE] * state.noise[SLACK])
    for j in range(len(state.fixed)):
        state.fixed[j] = target.fitted[j] - displaced(target, state, j)
        noise = sd * rng.standard_normal()
        for i in range(j + 1):
            state.fixed[i] += target.root[i, j] * noise


@lean
def copy(source: np.ndarray, to: np.ndarray, size: int) -> None:
    """Copy the first `size` entries. A slice assignment would allocate."""
    for i in range(size):
        to[i] = source[i]


@apart
def copy_state(source: ActiveSet, to: ActiveSet) -> None:
    """Make `to` equal to `source` but for `fixed`, touching only the rows in use."""
    size = source.sizes[0]
    for row in range(size):
        copy(source.items[row], to.items[row], 3)
        copy(source.factor[row], to.factor[row], row + 1)
    copy(source.sizes, to.sizes, 2)
    copy(source.counts, to.counts, len(to.counts))
    copy(source.included, to.included, len(to.included))
    copy(source.g, to.g, len(to.g))
    copy(source.solved, to.solved, size)
    copy(source.ridge, to.ridge, size)
    copy(source.heights, to.heights, size)
    copy(source.noise, to.noise, 2)
