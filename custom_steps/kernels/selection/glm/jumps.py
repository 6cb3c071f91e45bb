"""A reversible jump between two models, which is exact under any family.

Both models are written as their common part plus b·D. The *directions* D are their other columns,
less the weighted regression of those on the common part, so that the common coefficients need not
change when b does. That shear has a unit Jacobian. The entering b is proposed from Laplace's
approximation to its conditional, and the leaving b is scored under its own. The weights of the
regression are fixed after tuning, and decide only how often a jump is accepted.

With a grouping, a column has an entry for each level after those for the rows. Its shrunken group
means are moved there, so the effects give way to a column that is constant within groups.
"""

import math
from typing import NamedTuple

import numpy as np

from bayesift.custom_steps.kernels.compiling import inner_kernel
from bayesift.custom_steps.kernels.dense import (
    FAST,
    add_row,
    copy,
    extend,
    log_diagonal,
    row_dot,
    solve_upper,
)
from bayesift.custom_steps.kernels.selection.glm.newton import (
    ETA,
    WEIGHT,
    Expansion,
    Response,
    maximise,
    place,
)
from bayesift.custom_steps.kernels.selection.glm.prior import GPrior, slab_log_density

#: Entries of ``Held.counts``: the columns in the model, and the valid rows of the factors.
SIZE, FACTORED = range(2)
#: Entries of ``Held.scalars``. The ridge is the g-prior's precision as the proposals take it.
VALUE, LOG_PRIOR, X, RIDGE = range(4)
#: Entries of ``Held.points``.
CURRENT, COMMON, TRIAL = range(3)
_TOLERANCE = 2.0


class Given(NamedTuple):
    """What stays the same during a sweep."""

    response: Response
    #: (columns, rows), the base first.
    columns: np.ndarray
    prior: GPrior
    c: float
    #: The typical curvature of each row, and then of each effect's prior.
    weights: np.ndarray
    #: Each row's level, and one over each level's total weight. Empty without a grouping.
    level: np.ndarray
    level_variance: np.ndarray


class Held(NamedTuple):
    """The model's columns, each in a *slot*. ``order`` lists the slots in use, then the free."""

    counts: np.ndarray
    scalars: np.ndarray
    order: np.ndarray
    #: By slot: the column, its coefficient, its entries, and cross-products under the prior's
    #: weights and with the posterior's curvature.
    column: np.ndarray
    theta: np.ndarray
    vectors: np.ndarray
    gram: np.ndarray
    curvature: np.ndarray
    #: Their Cholesky factors, in ``order``.
    gram_factor: np.ndarray
    factor: np.ndarray
    #: Scratch: an order, three rows of coefficients by slot, shears, and directions.
    trial_order: np.ndarray
    trial: np.ndarray
    shear: np.ndarray
    directions: np.ndarray
    points: np.ndarray


@inner_kernel(error_model="numpy", fastmath=FAST, _nrt=False)
def load(given: Given, held: Held, order: np.ndarray, position: int, column: int) -> None:
    """Put a column in the slot ``order[position]``, with its products with those before it."""
    columns, slot, n, q = (
        given.columns,
        order[position],
        given.columns.shape[1],
        len(given.prior[3]),
    )
    vector, weighted, plain = held.vectors[slot], held.points[TRIAL, 0], held.points[TRIAL, 1, :n]
    level, weights, trials = given.level, given.weights, given.response.likelihood.trials
    held.column[slot] = column
    for i in range(n):
        vector[i] = columns[column, i]
    if len(level):
        means = vector[n:]
        for e in range(len(means)):
            means[e] = 0.0
        for i in range(n):
            means[level[i]] -= weights[i] * vector[i] * given.level_variance[level[i]]
        for i in range(n):
            vector[i] += means[level[i]]
    for i in range(len(vector)):
        weighted[i] = weights[i] * vector[i]
    for i in range(n):
        plain[i] = trials[i] * columns[column, i]
    for b in range(position + 1):
        other = order[b]
        if b < q:
            product = 1.0 if b == position else 0.0
            ridge = given.prior.base_precision[b] / given.c
        else:
            product, ridge = row_dot(columns, held.column[other], plain), held.scalars[RIDGE]
        total = row_dot(held.vectors, other, weighted) + ridge * product
        held.gram[slot, other] = held.gram[other, slot] = product
        held.curvature[slot, other] = held.curvature[other, slot] = total


@inner_kernel(error_model="numpy", _nrt=False)
def factorise(held: Held, order: np.ndarray, first: int, end: int) -> bool:
    """Extend both factors, and say whether the columns are independent."""
    extend(held.curvature, order, first, end, held.factor)
    return extend(held.gram, order, first, end, held.gram_factor)


@inner_kernel(error_model="numpy", _nrt=False)
def slab_squares(
    gram: np.ndarray, order: np.ndarray, q: int, size: int, theta: np.ndarray
) -> float:
    """β'X'Xβ over the candidate columns."""
    total = 0.0
    for a in range(q, size):
        inner = 0.5 * gram[order[a], order[a]] * theta[order[a]]
        for b in range(q, a):
            inner += gram[order[a], order[b]] * theta[order[b]]
        total += 2.0 * inner * theta[order[a]]
    return total


@inner_kernel(error_model="numpy", _nrt=False)
def log_prior_of(
    given: Given, held: Held, order: np.ndarray, size: int, theta: np.ndarray, x: float
) -> float:
    """The log density of x and of the coefficients, by slot. The factors must be in ``order``."""
    prior, q = given.prior, len(given.prior.base_mean)
    squares = slab_squares(held.gram, order, q, size, theta)
    total = slab_log_density(prior, size - q, x, given.c, squares)
    for a in range(q):
        total -= 0.5 * prior.base_precision[a] / given.c * (theta[a] - prior.base_mean[a]) ** 2
    return total + log_diagonal(held.gram_factor, size)


@inner_kernel(error_model="numpy", fastmath=FAST, _nrt=False)
def _aim(held: Held, order: np.ndarray, common: int, m: int) -> None:
    """The shears and the directions of the m columns that follow the common ones."""
    for j in range(m):
        shear, direction = held.shear[j], held.directions[j]
        for a in range(common + m):
            shear[a] = -held.factor[common + j, a] if a < common else 1.0 * (a == common + j)
        solve_upper(held.factor, common, shear)
        copy(held.vectors[order[common + j]], direction)
        for a in range(common):
            add_row(held.vectors, order[a], shear[a], direction)


@inner_kernel(error_model="numpy", fastmath=FAST, _nrt=False)
def _approximate(
    given: Given,
    held: Held,
    e: Expansion,
    order: np.ndarray,
    common: int,
    m: int,
    start: int,
    value: float,
) -> float:
    """Laplace's approximation to b's conditional, from the common model's point and value.

    Returns the share of proposals that are to have the prior's spread. That is large where few
    rows inform b, since the likelihood may then be flat on one side.
    """
    prior, q, theta, weighted = (
        given.prior,
        len(given.prior.base_mean),
        held.trial[0],
        held.trial[1],
    )
    for j in range(m):
        e.at[j] = e.linear_term[j] = 0.0
        for a in range(common + m):
            if a < q:
                weighted[a] = held.shear[j, a] * prior.base_precision[a] / given.c
                e.linear_term[j] += weighted[a] * prior.base_mean[a]
            else:
                inner = 0.0
                for b in range(q, common + m):
                    inner += held.gram[order[a], order[b]] * held.shear[j, b]
                weighted[a] = inner * held.scalars[RIDGE]
            if a < common:
                e.linear_term[j] -= weighted[a] * theta[order[a]]
        for other in range(m):
            e.precision[j, other] = row_dot(held.shear, other, weighted[: common + m])
    point, directions = held.points[TRIAL], held.directions
    for row in range(WEIGHT + 1):
        copy(held.points[start, row], point[row])
    maximise(given.response, directions, e.identity, m, e, point, value, _TOLERANCE)
    skew = 0.0
    for j in range(m):
        cubic = 0.0
        for i in range(point.shape[1]):
            cubic += point[WEIGHT, i] * abs(directions[j, i]) * directions[j, i] ** 2
        skew = max(skew, (cubic / given.response.sigma) ** 2 / e.curvature[j, j] ** 3)
        e.at[j] += e.step[j]
    extend(e.precision, e.identity, np.int64(0), m, e.information)
    return min(0.005 + 0.2 * skew, 0.5)


@inner_kernel(error_model="numpy", _nrt=False)
def _log_proposal(e: Expansion, m: int, wide: float, b: np.ndarray) -> float:
    near, far = log_diagonal(e.factor, m), log_diagonal(e.information, m)
    for j in range(m):
        narrow = broad = 0.0
        for a in range(j, m):
            narrow += e.factor[a, j] * (b[a] - e.at[a])
            broad += e.information[a, j] * (b[a] - e.at[a])
        near, far = near - 0.5 * narrow**2, far - 0.5 * broad**2
    top = max(near, far)
    mixed = (1.0 - wide) * math.exp(near - top) + wide * math.exp(far - top)
    return top + math.log(mixed) - 0.5 * m * math.log(2.0 * math.pi)


@inner_kernel(error_model="numpy", _nrt=False)
def jump(
    given: Given,
    held: Held,
    e: Expansion,
    changing: np.ndarray,
    leaving: int,
    entering: int,
    log_odds: float,
    threshold: float,
    rng: np.random.Generator,
) -> float:
    """Propose that the first ``leaving`` columns of ``changing`` give way to the next ``entering``.

    ``log_odds`` is the rest of the log acceptance ratio. The whole of it is returned, and the jump
    is made if it exceeds ``threshold``.
    """
    order, new, counts, scalars = held.order, held.trial_order, held.counts, held.scalars
    size, theta, b = counts[SIZE], held.trial[0], held.trial[2]
    common, start, value = size - leaving, np.int64(CURRENT), scalars[VALUE]
    for j in range(leaving):
        a = 0
        while held.column[order[a]] != changing[j]:
            a += 1
        counts[FACTORED] = min(counts[FACTORED], a)
        for later in range(a + 1, size):
            order[later - 1], order[later] = order[later], order[later - 1]
    needed = size if leaving else common
    if counts[FACTORED] < needed:
        factorise(held, order, counts[FACTORED], needed)
    counts[FACTORED] = common
    for a in range(size):
        new[a], theta[order[a]] = order[a], held.theta[order[a]]

    if leaving:
        _aim(held, order, common, leaving)
        for j in range(leaving):
            b[j] = -held.theta[order[common + j]]
            for a in range(common):
                theta[order[a]] += b[j] * held.shear[j, a]
        start, eta = np.int64(COMMON), held.points[CURRENT, ETA]
        value = place(
            given.response, held.directions, e.identity, leaving, b, eta, held.points[start]
        )
        wide = _approximate(given, held, e, order, common, leaving, start, value)
        for j in range(leaving):
            b[j] = -b[j]
        log_odds += _log_proposal(e, leaving, wide, b)

    if entering:
        for j in range(entering):
            new[common + j] = order[size + j]
            load(given, held, new, common + j, changing[leaving + j])
        if not factorise(held, new, common, common + entering):
            return -np.inf
        _aim(held, new, common, entering)
        wide = _approximate(given, held, e, new, common, entering, start, value)
        for j in range(entering):
            b[j] = rng.standard_normal()
        solve_upper(e.information if rng.random() < wide else e.factor, entering, b)
        for j in range(entering):
            theta[new[common + j]] = b[j] = b[j] + e.at[j]
            for a in range(common):
                theta[new[a]] += b[j] * held.shear[j, a]
        log_odds -= _log_proposal(e, entering, wide, b)
        eta, start = held.points[start, ETA], np.int64(TRIAL)
        value = place(
            given.response, held.directions, e.identity, entering, b, eta, held.points[start]
        )

    log_prior = log_prior_of(given, held, new, common + entering, theta, scalars[X])
    log_odds += value + log_prior - scalars[VALUE] - scalars[LOG_PRIOR]
    if log_odds > threshold:
        for j in range(leaving):
            new[common + entering + j] = order[common + j]
        for a in range(size + entering):
            order[a], held.theta[new[a]] = new[a], theta[new[a]]
        for row in range(WEIGHT + 1):
            copy(held.points[start, row], held.points[CURRENT, row])
        counts[SIZE] = counts[FACTORED] = common + entering
        scalars[VALUE], scalars[LOG_PRIOR] = value, log_prior
    return -np.inf if math.isnan(log_odds) else log_odds
