"""Exact enumeration of all subsets, by orthogonal updates of a triangular factor.

A *task* fixes the first terms (the head) and covers all 2^L choices of the last L (the tail), one
*lane* for each. With the tail's columns in a triangle, including its first term only drops that
term's rows, and excluding it rotates those rows into the rest. That is one Givens rotation per
model on average, applied to many lanes at once. No cross-product matrix is formed, so digits
are lost neither to nearly dependent columns nor to a nearly exact fit.

Bit l of a lane's number is set when tail term l is *excluded*: the lanes that include a term
stay where they are, and those that exclude it are appended.

Back-substitution is linear, so the posterior mean and covariance of the coefficients go up the
same tree. Every matrix has the columns ``[predictors..., pull, y]``. Along the direction that a
predictor adds, the fitted value is normal with mean y − t·pull and variance (1 − t)σ², where
t = 1/(1+g). So t rides along as the coefficient of ``pull``.
"""

from typing import NamedTuple

import numpy as np

from bayesift.custom_steps.kernels.compiling import kernel
from bayesift.custom_steps.kernels.selection.score import Scores, score_models

_FAST = {"contract", "reassoc", "nsz"}
# Weights this far below a task's greatest, in logarithms, count as zero.
_UNDERFLOW = 600.0


class Tree(NamedTuple):
    """The regression with its terms in the order of the walk."""

    #: (columns + 2, rows), with the base columns projected out.
    matrix: np.ndarray
    #: (q, q + columns + 2): the rows of the triangular factor that belong to the base columns.
    base: np.ndarray
    #: The variance of a base row, as multiples of (1 − t)σ² and of σ².
    base_variance: np.ndarray
    starts: np.ndarray
    head: int
    tolerance: float
    max_columns: int
    log_odds: np.ndarray
    size_log_prior: np.ndarray
    #: For each term, its parents as a bit mask.
    parents: np.ndarray
    #: (4, lanes): the tail's terms, its columns, its terms as a mask, their parents as a mask.
    lanes: np.ndarray
    lane_log_odds: np.ndarray
    #: E σ² over the posterior sum of squares, by number of columns.
    variance_factor: np.ndarray


class Work(NamedTuple):
    """One thread's scratch space; see :func:`workspace`."""

    factor: np.ndarray
    kept: np.ndarray
    triangle: np.ndarray
    spare: np.ndarray
    rss: np.ndarray
    fit: np.ndarray
    size: np.ndarray
    scored: np.ndarray
    mean: np.ndarray
    covariance: np.ndarray
    top_mean: np.ndarray
    top_covariance: np.ndarray


def workspace(tree: Tree) -> Work:
    lanes = tree.lanes.shape[1]
    # The padding keeps the rows of an array from sharing cache sets.
    padded = lanes + 8
    tail = int(tree.starts[-1] - tree.starts[tree.head])
    width = tree.base.shape[1]
    return Work(
        factor=np.empty_like(tree.matrix),
        kept=np.empty(len(tree.matrix), np.int64),
        triangle=np.empty((tail, tail + 2, padded)),
        spare=np.empty((tail + 5, padded)),
        rss=np.empty(lanes),
        fit=np.empty(lanes),
        size=np.empty(lanes, np.int64),
        scored=np.empty((5, padded)),
        mean=np.empty((tail + 4, padded)),
        covariance=np.empty((tail + 1, tail + 1, padded)),
        top_mean=np.empty(width),
        top_covariance=np.empty((width, width)),
    )


@kernel(error_model="numpy", fastmath=_FAST)
def _factorise(tree: Tree, task: int, work: Work) -> int:
    """Triangularise the task's head columns and the tail, by Householder reflections.

    Returns the number of head columns, or −1 if they are too many or linearly dependent.
    """
    matrix, factor, kept, starts = tree.matrix, work.factor, work.kept, tree.starts
    count = 0
    for term in range(tree.head):
        if (task >> term) & 1:
            for column in range(starts[term], starts[term + 1]):
                kept[count] = column
                count += 1
    head = count
    if head > tree.max_columns:
        return -1
    for column in range(starts[tree.head], matrix.shape[0]):
        kept[count] = column
        count += 1
    rows = np.uint64(matrix.shape[1])
    for j in range(count):
        for i in range(rows):
            factor[j, i] = matrix[kept[j], i]
    for j in range(count - 2):
        first = np.uint64(j)
        norm = 0.0
        for i in range(first, rows):
            norm += factor[j, i] * factor[j, i]
        norm = np.sqrt(norm)
        if j < head and norm <= tree.tolerance:
            return -1
        if norm < 1e-100:
            continue
        pivot = -norm if factor[j, j] > 0.0 else norm
        factor[j, j] -= pivot
        for other in range(j + 1, count):
            dot = 0.0
            for i in range(first, rows):
                dot += factor[j, i] * factor[other, i]
            dot /= pivot * factor[j, j]
            for i in range(first, rows):
                factor[other, i] += dot * factor[j, i]
        factor[j, j] = pivot
    return head


@kernel(error_model="numpy", fastmath=_FAST)
def _descend(tree: Tree, head: int, work: Work) -> None:
    """Find each lane's sums of squares. The fit of a dependent model is made negative."""
    factor, r, spare, rss, fit = work.factor, work.triangle, work.spare, work.rss, work.fit
    m = r.shape[0]
    for i in range(m):
        for j in range(i, m + 2):
            r[i, j, 0] = factor[head + j, head + i]
    rss[0] = fit[0] = 0.0
    for i in range(head):
        fit[0] += factor[head + m, i] * factor[head + m, i]
    for i in range(head + m, factor.shape[1]):
        rss[0] += factor[head + m + 1, i] * factor[head + m + 1, i]

    cos, sin = m + 2, m + 3
    origin = tree.starts[tree.head]
    for level in range(tree.starts.shape[0] - 1 - tree.head):
        n = np.uint64(1 << level)
        first = tree.starts[tree.head + level] - origin
        rest = tree.starts[tree.head + level + 1] - origin
        for s in range(n):
            rss[n + s] = rss[s]
            fit[n + s] = fit[s]
        for row in range(first, rest):
            for s in range(n):
                gain = r[row, m, s] * r[row, m, s]
                fit[s] = fit[s] + gain if abs(r[row, row, s]) > tree.tolerance else -1e300
            for j in range(rest, m + 2):
                for s in range(n):
                    spare[j, s] = r[row, j, s]
            source = np.uint64(0) if row == first else n
            for i in range(rest, m):
                for s in range(n):
                    a, b = r[i, i, source + s], spare[i, s]
                    norm = np.sqrt(a * a + b * b)
                    inverse = 1.0 / max(norm, 1e-100)
                    spare[cos, s] = a * inverse if norm > 1e-100 else 1.0
                    spare[sin, s] = b * inverse if norm > 1e-100 else 0.0
                for j in range(i, m + 2):
                    for s in range(n):
                        a, b = r[i, j, source + s], spare[j, s]
                        r[i, j, n + s] = spare[cos, s] * a + spare[sin, s] * b
                        spare[j, s] = spare[cos, s] * b - spare[sin, s] * a
            for s in range(n):
                rss[n + s] += spare[m + 1, s] * spare[m + 1, s]


@kernel(error_model="numpy")
def weigh(tree: Tree, scores: Scores, task: int, work: Work, log_weight: np.ndarray) -> int:
    """Fill in the log of prior times evidence for each lane, and count the head's columns."""
    terms, parents, log_odds = 0, 0, 0.0
    for term in range(tree.head):
        if (task >> term) & 1:
            terms += 1
            parents |= tree.parents[term]
            log_odds += tree.log_odds[term]
    head = _factorise(tree, task, work)
    lanes, size, fit, scored = tree.lanes, work.size, work.fit, work.scored
    if head < 0:
        for s in range(size.shape[0]):
            log_weight[s] = -np.inf
        return head
    _descend(tree, head, work)
    for s in range(size.shape[0]):
        orphan = (parents | lanes[3, s]) & ~(task | lanes[2, s])
        k = head + lanes[1, s]
        size[s] = k if (orphan == 0) & (k <= tree.max_columns) & (fit[s] >= 0.0) else -1
    score_models(scores, size, work.rss, fit, scored)
    size_log_prior, lane_log_odds = tree.size_log_prior, tree.lane_log_odds
    for s in range(size.shape[0]):
        prior = log_odds + lane_log_odds[s] + size_log_prior[np.uint64(terms + lanes[0, s])]
        log_weight[s] = scored[0, s] + prior
    return head


@kernel(error_model="numpy", fastmath=_FAST)
def _ascend(tree: Tree, work: Work, sides: np.ndarray) -> None:
    """Merge the lanes' moments into lane 0, and sum the weight with and without each tail term.

    The rows of ``work.mean`` are the tail's coefficients, t, (1 − t)σ², σ² and the weight.
    """
    r, mean, cov, spare = work.triangle, work.mean, work.covariance, work.spare
    m = r.shape[0]
    noise, weight, inverse, share, other = m + 1, m + 3, m + 2, m + 3, m + 4
    origin = tree.starts[tree.head]
    for level in range(sides.shape[1] - 1, -1, -1):
        n = np.uint64(1 << level)
        first = tree.starts[tree.head + level] - origin
        rest = tree.starts[tree.head + level + 1] - origin
        for i in range(rest - 1, first - 1, -1):
            for s in range(n):
                spare[inverse, s] = 1.0 / r[i, i, s] if abs(r[i, i, s]) > tree.tolerance else 0.0
                mean[i, s] = r[i, m + 1, s] * spare[inverse, s]
                cov[i, i, s] = mean[noise, s] * spare[inverse, s] * spare[inverse, s]
                mean[i, n + s] = 0.0
            for j in range(i + 1, m + 1):
                for s in range(n):
                    spare[j, s] = -r[i, j, s] * spare[inverse, s]
                    mean[i, s] += spare[j, s] * mean[j, s]
                    cov[i, j, s] = 0.0
            for j in range(i + 1, m + 1):
                for k in range(i + 1, m + 1):
                    low, high = min(j, k), max(j, k)
                    for s in range(n):
                        cov[i, j, s] += spare[k, s] * cov[low, high, s]
                for s in range(n):
                    cov[i, i, s] += spare[j, s] * cov[i, j, s]
            for j in range(i, m + 1):
                for s in range(n):
                    cov[i, j, n + s] = 0.0

        included = excluded = 0.0
        for s in range(n):
            a, b = mean[weight, s], mean[weight, n + s]
            included += a
            excluded += b
            total = 1.0 / max(a + b, 1e-300)
            spare[share, s], spare[other, s], mean[weight, s] = a * total, b * total, a + b
        sides[0, level], sides[1, level] = included, excluded
        # Central moments are merged, not raw ones, which would cancel when the noise is small.
        for i in range(first, m + 1):
            for s in range(n):
                spare[i, s] = mean[i, s] - mean[i, n + s]
        for i in range(first, m + 1):
            for j in range(i, m + 1):
                for s in range(n):
                    within = cov[i, j, s] + spare[other, s] * spare[i, s] * spare[j, s]
                    cov[i, j, s] = spare[share, s] * within + spare[other, s] * cov[i, j, n + s]
        for i in range(first, m + 3):
            for s in range(n):
                mean[i, s] = spare[share, s] * mean[i, s] + spare[other, s] * mean[i, n + s]


@kernel(error_model="numpy", fastmath=_FAST)
def _solve_head(tree: Tree, head: int, work: Work, moments: np.ndarray) -> None:
    """Carry the tail's moments through the head and base rows, and write out every column's."""
    base, factor, kept = tree.base, work.factor, work.kept
    mean, cov = work.top_mean, work.top_covariance
    q, m = base.shape[0], work.triangle.shape[0]
    tail = q + head
    last = tail + m
    for i in range(m + 1):
        mean[tail + i] = work.mean[i, 0]
        for j in range(i, m + 1):
            cov[tail + i, tail + j] = cov[tail + j, tail + i] = work.covariance[i, j, 0]
    shrunk, plain = work.mean[m + 1, 0], work.mean[m + 2, 0]
    row = cov[last + 1]
    for i in range(tail - 1, -1, -1):
        for j in range(i, last + 2):
            if i >= q:
                row[j] = factor[j - q, i - q]
            else:
                row[j] = base[i, j if j < q else q + kept[j - q]]
        noise = shrunk
        if i < q:
            noise = tree.base_variance[0] * shrunk + tree.base_variance[1] * plain
        value, variance = row[last + 1], noise / row[i]
        for j in range(i + 1, last + 1):
            total = 0.0
            for k in range(i + 1, last + 1):
                total -= row[k] * cov[j, k]
            cov[i, j] = cov[j, i] = total / row[i]
            value -= row[j] * mean[j]
            variance -= row[j] * cov[i, j]
        mean[i], cov[i, i] = value / row[i], variance / row[i]
    for i in range(last):
        column = i if i < q else q + kept[i - q]
        moments[0, column], moments[1, column] = mean[i], cov[i, i]


@kernel(error_model="numpy")
def _log_side(log_weight: np.ndarray, level: int, side: int) -> float:
    """The log weight of the lanes on one side of a term, when their plain sum underflows."""
    top, total = -np.inf, 0.0
    for s in range(log_weight.shape[0]):
        if (s >> level) & 1 == side:
            top = max(top, log_weight[s])
    for s in range(log_weight.shape[0]):
        if (s >> level) & 1 == side and log_weight[s] > top - 40.0:
            total += np.exp(log_weight[s] - top)
    return top + np.log(total)


@kernel(error_model="numpy")
def walk(
    tree: Tree,
    scores: Scores,
    tasks: np.ndarray,
    work: Work,
    log_weight: np.ndarray,
    log_total: np.ndarray,
    log_sides: np.ndarray,
    sizes: np.ndarray,
    moments: np.ndarray,
) -> None:
    """Enumerate some tasks. The outputs have one leading entry for each.

    ``log_weight`` gets each lane's. Unless ``log_total`` is empty, it gets the task's whole weight,
    ``log_sides`` (2, L) that with and without each tail term, ``sizes`` the probability of each
    number of tail terms, and ``moments`` (2, q + columns) the means and variances within the task.
    The last four are left as they were for a task of no weight.
    """
    mean, scored, size, factor = work.mean, work.scored, work.size, tree.variance_factor
    m, lanes, cov = work.triangle.shape[0], tree.lanes, work.covariance
    for index in range(tasks.shape[0]):
        logs = log_weight[index]
        head = weigh(tree, scores, tasks[index], work, logs)
        if log_total.shape[0] == 0:
            continue
        top = -np.inf
        for s in range(logs.shape[0]):
            top = logs[s] if logs[s] > top else top
        if top == -np.inf:
            continue
        for s in range(logs.shape[0]):
            weight = np.exp(logs[s] - top) if logs[s] > top - _UNDERFLOW else 0.0
            mean[m + 3, s] = weight
            sizes[index, np.uint64(lanes[0, s])] += weight
        for s in range(logs.shape[0]):
            t, spread, b = scored[1, s], scored[2, s], scored[4, s]
            scale = factor[np.uint64(max(size[s], 0))]
            plain = (scored[3, s] + b * t) * scale
            mean[m, s], cov[m, m, s] = t, spread
            mean[m + 1, s], mean[m + 2, s] = (1.0 - t) * plain - b * spread * scale, plain
        sides = log_sides[index]
        _ascend(tree, work, sides)
        _solve_head(tree, head, work, moments[index])
        total = mean[m + 3, 0]
        log_total[index] = top + np.log(total)
        for k in range(sizes.shape[1]):
            sizes[index, k] /= total
        for side in range(2):
            for level in range(sides.shape[1]):
                if sides[side, level] > 1e-200:
                    sides[side, level] = top + np.log(sides[side, level])
                else:
                    sides[side, level] = _log_side(logs, level, side)
