"""The way up the tree of subsets, which carries the coefficients' posterior mean and covariance.

Back-substitution is linear, so it can be applied to the moments of a whole subtree. Along the
direction that a predictor adds, the fitted value is normal with mean y − t·deviation and variance
(1 − t)σ², where t = 1/(1+g). So t rides along as the coefficient of ``deviation``.

With m columns in the tail, the rows of ``Tail.mean`` are their coefficients, t, (1 − t)σ², σ² and
the weight. Only the upper triangle of ``Tail.covariance`` is kept.
"""

import numpy as np

from bayesift.custom_steps.kernels.lanes import (
    at_least,
    choose,
    each,
    index,
    moved,
    part,
    strict_part,
    summed,
)
from bayesift.custom_steps.kernels.selection.branches import LANE, Lineage, Tail, Tree


@strict_part
def ascend(tree: Tree, tail: Tail, variances: bool) -> None:
    """Merge the moments of all lanes into lane 0, from their scores and weights."""
    r, mean, cov, spare, scored = tail.triangle, tail.mean, tail.covariance, tail.spare, tail.scored
    m, starts, head, size = r.shape[0], tree.starts, tree.head, tail.size
    noise, weight, inverse, share, other = m + 1, m + 3, m + 2, m + 3, m + 4
    for s in each(0, tree.lanes.shape[1]):
        t, spread, b = scored[1, s], scored[2, s], scored[4, s]
        scale = tree.variance_factor[index(at_least(size[s], 0))]
        plain = (scored[3, s] + b * t) * scale
        mean[m, s], cov[m, m, s] = t, spread
        mean[noise, s], mean[m + 2, s] = (1.0 - t) * plain - b * spread * scale, plain

    for term in range(starts.shape[0] - 2, head - 1, -1):
        n, first = 1 << (term - head), starts[term] - starts[head]
        for i in range(starts[term + 1] - starts[head] - 1, first - 1, -1):
            for s in each(0, n):
                pivot = r[i, i, s]
                spare[inverse, s] = choose(abs(pivot) > tree.tolerance, 1.0 / pivot, 0.0)
            for j in each(i + 1, m + 1):
                for s in each(0, n):
                    spare[j, s] = -r[i, j, s] * spare[inverse, s]
            for s in each(0, n):
                mean[i, s] = r[i, m + 1, s] * spare[inverse, s]
            for k in range(i + 1, m + 1):
                for s in each(0, n):
                    mean[i, s] += spare[k, s] * mean[k, s]
            for s in each(n, 2 * n):
                mean[i, s] = 0.0
            if not variances:
                continue
            for j in each(i, m + 1):
                for s in each(0, 2 * n):
                    cov[i, j, s] = 0.0
            for k in range(i + 1, m + 1):
                for j in each(i + 1, k):
                    for s in each(0, n):
                        cov[i, j, s] += spare[k, s] * cov[j, k, s]
                for j in each(k, m + 1):
                    for s in each(0, n):
                        cov[i, j, s] += spare[k, s] * cov[k, j, s]
            for s in each(0, n):
                cov[i, i, s] = mean[noise, s] * spare[inverse, s] * spare[inverse, s]
            for k in range(i + 1, m + 1):
                for s in each(0, n):
                    cov[i, i, s] += spare[k, s] * cov[i, k, s]

        for s in each(0, n):
            a, b = mean[weight, s], mean[weight, moved(s, n)]
            total = 1.0 / at_least(a + b, 1e-300)
            spare[share, s], spare[other, s], mean[weight, s] = a * total, b * total, a + b
        if variances:
            # Central moments are merged, not raw ones, which would cancel when the noise is small.
            for j in each(first, m + 1):
                for s in each(0, n):
                    spare[j, s] = mean[j, s] - mean[j, moved(s, n)]
            for i in range(first, m + 1):
                for j in each(i, m + 1):
                    for s in each(0, n):
                        a, b = spare[share, s], spare[other, s]
                        within = cov[i, j, s] + b * spare[i, s] * spare[j, s]
                        cov[i, j, s] = a * within + b * cov[i, j, moved(s, n)]
        for j in each(first, m + 3):
            for s in each(0, n):
                mean[j, s] = spare[share, s] * mean[j, s] + spare[other, s] * mean[j, moved(s, n)]


@part
def solve_head(tree: Tree, path: Lineage, tail: Tail, task: int, moments: np.ndarray) -> None:
    """Carry the tail's moments through the head and base rows, and write out every column's."""
    kept, cov = path.kept, path.covariance
    base, starts, q, m = tree.base, tree.starts, tree.base.shape[0], tail.triangle.shape[0]
    for i in range(q):
        kept[0, i] = i
    solved = q
    for term in range(tree.head):
        if (task >> (tree.head - 1 - term)) & 1:
            for column in range(starts[term], starts[term + 1]):
                kept[0, solved], kept[1, solved] = q + column, path.counts[term, LANE]
                solved += 1
    for j in range(m + 2):
        kept[0, solved + j] = q + starts[tree.head] + j
    last = solved + m
    row, mean = last + 1, last + 2
    for i in range(m + 1):
        cov[mean, solved + i] = tail.mean[i, 0]
        for j in each(i, m + 1):
            value = tail.covariance[i, j, 0]
            cov[solved + i, moved(j, solved)] = cov[moved(j, solved), solved + i] = value
    shrunk, plain = tail.mean[m + 1, 0], tail.mean[m + 2, 0]
    for i in range(solved - 1, -1, -1):
        if i < q:
            noise = tree.base_variance[0] * shrunk + tree.base_variance[1] * plain
            for j in each(i, last + 2):
                cov[row, j] = base[i, kept[0, j]]
        else:
            noise = shrunk
            for j in each(i, last + 2):
                cov[row, j] = path.triangle[kept[0, i] - q, kept[0, j] - q, kept[1, i]]
        inverse = 1.0 / cov[row, i]
        value, variance = cov[row, last + 1], noise * inverse
        for k in range(i + 1, last + 1):
            total = 0.0
            for j in each(i + 1, last + 1):
                total -= summed(cov[row, j] * cov[k, j])
            cov[i, k] = cov[k, i] = total * inverse
            value -= cov[row, k] * cov[mean, k]
            variance -= cov[row, k] * cov[i, k]
        cov[mean, i], cov[i, i] = value * inverse, variance * inverse
    for i in range(last):
        moments[0, kept[0, i]], moments[1, kept[0, i]] = cov[mean, i], cov[i, i]
