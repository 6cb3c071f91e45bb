"""The way down the tree of subsets, by orthogonal updates of a triangular factor.

With the undecided columns in a triangle, including the first term only drops that term's rows, and
excluding it rotates those rows into the rest. That is one Givens rotation per model on average. No
cross-product matrix is formed, so digits are lost neither to nearly dependent columns nor to a
nearly exact fit. Every triangle has the columns ``[predictors..., deviation, y]``.

A *task* fixes the first terms (the head), the first of them by its highest bit, so that consecutive
tasks share most of their way down. It covers all 2^L choices of the last L terms (the tail), one
*lane* for each. Bit l of a lane's number is set when tail term l is *excluded*: the lanes that
include a term stay where they are, and those that exclude it are appended.
"""

from typing import NamedTuple

import numpy as np

from bayesift.custom_steps.kernels.lanes import (
    at_least,
    choose,
    each,
    moved,
    part,
)

#: The columns of ``Lineage.counts``: the lane of the node's triangle, its numbers of terms and of
#: columns, and the parents of its terms as a mask.
LANE, TERMS, COLUMNS, PARENTS = range(4)
#: The columns of ``Lineage.sums``: the explained sum of squares, the log prior odds, and the lowest
#: of the limits that the decisions so far are subject to.
FIT, ODDS, LIMIT = range(3)


class Tree(NamedTuple):
    """The regression with its terms in the order of the walk."""

    #: (q, q + columns + 2): the rows of the triangular factor that belong to the base columns.
    base: np.ndarray
    #: The variance of a base row, as multiples of (1 − t)σ² and of σ².
    base_variance: tuple[float, float]
    starts: np.ndarray
    head: int
    tolerance: float
    max_columns: int
    log_odds: np.ndarray
    size_log_prior: np.ndarray
    #: For each term, its parents as a mask. The head has the task's bits, and the tail the next.
    parents: np.ndarray
    #: (4, lanes): the tail's terms, its columns, its terms as a mask, their parents as a mask.
    lanes: np.ndarray
    lane_log_odds: np.ndarray
    #: E σ² over the posterior sum of squares, by number of columns.
    variance_factor: np.ndarray


class Lineage(NamedTuple):
    """The nodes from the root to a task, a row or a lane for each. Lane 0 is the whole problem."""

    triangle: np.ndarray
    #: By lane: the residual sum of squares with all the undecided terms in.
    rss: np.ndarray
    spare: np.ndarray
    counts: np.ndarray
    sums: np.ndarray
    #: Scratch space for the way up: the task's columns with their lanes, and their covariance.
    kept: np.ndarray
    covariance: np.ndarray


class Tail(NamedTuple):
    """Scratch space for one task, with the lanes along the last axis."""

    triangle: np.ndarray
    rss: np.ndarray
    spare: np.ndarray
    fit: np.ndarray
    size: np.ndarray
    scored: np.ndarray
    mean: np.ndarray
    covariance: np.ndarray


def workspace(tree: Tree, root: np.ndarray) -> tuple[Lineage, Tail]:
    """One thread's scratch space. ``root`` is the square factor of all columns, deviation and y."""
    columns, nodes, width = len(root) - 2, tree.head + 1, tree.base.shape[1]
    path = Lineage(
        triangle=np.empty((columns, columns + 2, nodes)),
        rss=np.full(nodes, root[-2:, -1] @ root[-2:, -1]),
        spare=np.empty((columns + 4, 1)),
        counts=np.zeros((nodes, 4), np.int64),
        sums=np.zeros((nodes, 3)),
        kept=np.empty((2, width), np.int64),
        covariance=np.empty((width + 1, width)),
    )
    path.triangle[..., 0], path.sums[0, LIMIT] = root[:-2], np.inf
    # The padding keeps the rows of an array from sharing cache sets.
    m, padded = columns - int(tree.starts[tree.head]), max(tree.lanes.shape[1], columns) + 8
    tail = Tail(
        triangle=np.empty((m, m + 2, padded)),
        rss=np.empty(padded),
        spare=np.empty((m + 5, padded)),
        fit=np.empty(padded),
        size=np.empty(padded, np.int64),
        scored=np.empty((5, padded)),
        mean=np.empty((m + 4, padded)),
        covariance=np.empty((m + 1, m + 1, padded)),
    )
    # A walk without variances still reads these.
    tail.covariance[..., 0] = 0.0
    return path, tail


@part
def leave_out(
    r: np.ndarray,
    rss: np.ndarray,
    spare: np.ndarray,
    rows: tuple[int, int],
    source: int,
    target: int,
    n: int,
) -> None:
    """Write the n lanes from ``source`` to those from ``target``, less the columns ``rows``."""
    (first, rest), m = rows, r.shape[0]
    cos, sin = m + 2, m + 3
    for row in range(first, rest):
        for j in each(rest, m + 2):
            for s in each(0, n):
                spare[j, s] = r[row, j, moved(s, source)]
        last = source if row == first else target
        for i in range(rest, m):
            for s in each(0, n):
                a, b = r[i, i, moved(s, last)], spare[i, s]
                norm = np.sqrt(a * a + b * b)
                inverse = 1.0 / at_least(norm, 1e-100)
                spare[cos, s] = choose(norm > 1e-100, a * inverse, 1.0)
                spare[sin, s] = choose(norm > 1e-100, b * inverse, 0.0)
            for j in each(i, m + 2):
                for s in each(0, n):
                    a, b, c, z = r[i, j, moved(s, last)], spare[j, s], spare[cos, s], spare[sin, s]
                    r[i, j, moved(s, target)], spare[j, s] = c * a + z * b, c * b - z * a
        for s in each(0, n):
            rss[moved(s, target)] = rss[moved(s, last)] + spare[m + 1, s] * spare[m + 1, s]


@part
def decide(tree: Tree, path: Lineage, level: int, included: int) -> bool:
    """Go from the node at ``level`` to its child, and say whether any model lies below that."""
    r, counts, sums = path.triangle, path.counts, path.sums
    first, rest, lane = tree.starts[level], tree.starts[level + 1], counts[level, LANE]
    fit, alive = sums[level, FIT], True
    if included:
        for row in range(first, rest):
            fit += r[row, r.shape[0], lane] * r[row, r.shape[0], lane]
            alive &= abs(r[row, row, lane]) > tree.tolerance
    else:
        leave_out(r, path.rss, path.spare, (first, rest), lane, level + 1, 1)
    child = level + 1
    counts[child, LANE] = lane if included else child
    counts[child, TERMS] = counts[level, TERMS] + included
    counts[child, COLUMNS] = counts[level, COLUMNS] + included * (rest - first)
    counts[child, PARENTS] = counts[level, PARENTS] | included * tree.parents[level]
    sums[child, FIT], sums[child, ODDS] = fit, sums[level, ODDS] + included * tree.log_odds[level]
    return alive and counts[child, COLUMNS] <= tree.max_columns


@part
def descend(tree: Tree, path: Lineage, tail: Tail) -> None:
    """Find each lane's sums of squares. The fit of a dependent model is made negative."""
    r, rss, fit, head, starts = tail.triangle, tail.rss, tail.fit, tree.head, tree.starts
    m, origin, lane = r.shape[0], starts[head], path.counts[head, LANE]
    for i in range(m):
        for j in each(i, m + 2):
            r[i, j, 0] = path.triangle[origin + i, moved(j, origin), lane]
    rss[0], fit[0] = path.rss[lane], path.sums[head, FIT]
    for level in range(starts.shape[0] - 1 - head):
        n, first, rest = (
            1 << level,
            starts[head + level] - origin,
            starts[head + level + 1] - origin,
        )
        leave_out(r, rss, tail.spare, (first, rest), 0, n, n)
        for s in each(0, n):
            fit[moved(s, n)] = fit[s]
        for row in range(first, rest):
            for s in each(0, n):
                more = fit[s] + r[row, m, s] * r[row, m, s]
                fit[s] = choose(abs(r[row, row, s]) > tree.tolerance, more, -1e300)
