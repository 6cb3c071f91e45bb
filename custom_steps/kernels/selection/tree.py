"""Exact enumeration of all subsets, less the subtrees that a bound shows to be negligible.

See ``branches`` for tasks and lanes. No model below a node leaves a smaller residual than the one
with all the undecided terms in. So the evidence at that residual, summed over the prior of each
size, bounds the weight of the whole subtree.
"""

from typing import NamedTuple

import numpy as np

from bayesift.custom_steps.kernels.compiling import kernel
from bayesift.custom_steps.kernels.lanes import (
    add_at,
    at_least,
    choose,
    each,
    exp,
    greatest,
    index,
    moved,
    part,
    summed,
)
from bayesift.custom_steps.kernels.selection.branches import (
    COLUMNS,
    FIT,
    LANE,
    LIMIT,
    ODDS,
    PARENTS,
    TERMS,
    Lineage,
    Tail,
    Tree,
    decide,
    descend,
)
from bayesift.custom_steps.kernels.selection.moments import ascend, solve_head
from bayesift.custom_steps.kernels.selection.score import Scores, look_up, look_up_moments

#: How far :func:`walk` takes each task that it does not skip.
LIST, WEIGH, SUM = range(3)
# Weights this far below a task's greatest, in logarithms, count as zero.
_UNDERFLOW = 600.0
_LOG_2 = float(np.log(2))


class Limits(NamedTuple):
    """What is too light to matter, as logarithms of weights. With −inf nothing is."""

    #: (3, p + 1): a subtree is skipped if its models' mean weight is under the limit of each of
    #: its decisions, row 0 for out and row 1 for in, and under row 2 at its level for the rest.
    mean: np.ndarray
    #: Its whole weight must also be under this, so that it holds none of the best models.
    whole: float
    #: A task of less weight gets no moments.
    solved: float
    #: Whether the moments include the variances, which take most of their time.
    variances: bool
    #: A task's lanes are kept only if one of them weighs this much.
    kept: float
    #: The unit in which skipped weight is counted.
    unit: float
    #: (level, j): the log of the summed prior odds of all ways to add j undecided terms.
    ways: np.ndarray
    #: (2, level, j): the fewest and the most columns that those have.
    columns: np.ndarray


class Walked(NamedTuple):
    """What :func:`walk` writes, with one leading entry for each task that it did not skip."""

    task: np.ndarray
    #: Whether its lanes were kept. Only those tasks have a row of ``log_weight``.
    kept: np.ndarray
    #: By lane, the log of prior times evidence.
    log_weight: np.ndarray
    log_total: np.ndarray
    #: (2, L): the weight with and without each tail term.
    log_sides: np.ndarray
    #: The probability of each number of tail terms, and (2, q + columns) the means and variances,
    #: all within the task. They must start as zeros.
    sizes: np.ndarray
    moments: np.ndarray


@part
def _bound(
    tree: Tree, scores: Scores, limits: Limits, path: Lineage, tail: Tail, level: int
) -> float:
    """The log of a bound on the weight of the models below the node at ``level``."""
    r, lane, fit = path.triangle, path.counts[level, LANE], path.sums[level, FIT]
    # If the prior has a mean, explaining more of the deviation lowers the evidence. Otherwise
    # A + B is fixed, and the most that can be explained goes with the least residual.
    if scores.half_power == 0.0:
        for row in range(tree.starts[level], r.shape[0]):
            fit += r[row, r.shape[0], lane] * r[row, r.shape[0], lane]
    terms, columns = path.counts[level, TERMS], path.counts[level, COLUMNS]
    most = min(r.shape[0] - tree.starts[level], tree.max_columns - columns)
    for more in range(most + 1):
        tail.size[more], tail.rss[more], tail.fit[more] = columns + more, path.rss[lane], fit
    look_up(scores, most + 1, tail.size, tail.rss, tail.fit, tail.scored)
    total = 0.0
    for j in range(tree.starts.shape[0] - level):
        best = -np.inf
        for more in range(limits.columns[0, level, j], min(limits.columns[1, level, j], most) + 1):
            best = at_least(best, tail.scored[0, more])
        best += limits.ways[level, j] + tree.size_log_prior[terms + j] + path.sums[level, ODDS]
        if j == 0 or total == -np.inf:
            total = best
        else:
            total = at_least(total, best) + np.log(1.0 + np.exp(-abs(total - best)))
    return total


@part
def _weigh(
    tree: Tree, scores: Scores, task: int, path: Lineage, tail: Tail, out: np.ndarray
) -> float:
    """Write the log of prior times evidence of each lane, and return the greatest."""
    lanes, size, scored, counts = tree.lanes, tail.size, tail.scored, path.counts
    head, top = tree.head, -np.inf
    terms, columns, parents = counts[head, TERMS], counts[head, COLUMNS], counts[head, PARENTS]
    descend(tree, path, tail)
    for s in each(0, out.shape[0]):
        orphan, k = (parents | lanes[3, s]) & ~(task | lanes[2, s]), columns + lanes[1, s]
        size[s] = choose((orphan == 0) & (k <= tree.max_columns) & (tail.fit[s] >= 0.0), k, -1)
    look_up(scores, out.shape[0], size, tail.rss, tail.fit, scored)
    log_odds = path.sums[head, ODDS]
    for s in each(0, out.shape[0]):
        prior = log_odds + tree.lane_log_odds[s] + tree.size_log_prior[index(terms + lanes[0, s])]
        out[s] = scored[0, s] + prior
        top = greatest(top, out[s])
    return top


@part
def _sum(
    tree: Tree, tail: Tail, logs: np.ndarray, top: float, sides: np.ndarray, sizes: np.ndarray
) -> float:
    """Write the lanes' weights to ``tail.mean`` and their sums to the rest. Return the total."""
    weight, folded, lanes, count = tail.mean[-1], tail.spare[0], tree.lanes, logs.shape[0]
    for s in each(0, count):
        gap = logs[s] - top
        weight[s] = folded[s] = choose(gap > -_UNDERFLOW, exp(at_least(gap, -_UNDERFLOW)), 0.0)
    for level in range(sides.shape[1] - 1, -1, -1):
        n, included, excluded = 1 << level, 0.0, 0.0
        for s in each(0, n):
            included += summed(folded[s])
            excluded += summed(folded[moved(s, n)])
            folded[s] += folded[moved(s, n)]
        for side in range(2):
            total, scale = excluded if side else included, top
            if total < 1e-200:  # It may have underflowed, so it gets a scale of its own.
                total, scale, bit = 0.0, -1e300, tree.head + level
                for s in each(0, count):
                    here = (lanes[2, s] >> bit) & 1 != side
                    scale = greatest(scale, choose(here, logs[s], -np.inf))
                for s in each(0, count):
                    here = ((lanes[2, s] >> bit) & 1 != side) & (logs[s] > -np.inf)
                    total += summed(choose(here, np.exp(logs[s] - scale), 0.0))
            sides[side, level] = scale + np.log(total)
    inverse = 1.0 / folded[0]
    for s in each(0, count):
        add_at(sizes, lanes[0, s], weight[s] * inverse)
    return top + np.log(folded[0])


@kernel(error_model="numpy")
def walk(
    tree: Tree,
    scores: Scores,
    limits: Limits,
    tasks: np.ndarray,
    stage: int,
    path: Lineage,
    tail: Tail,
    out: Walked,
) -> tuple[int, int, float]:
    """Go through ``tasks`` until ``out`` is full, leaving out those of no or negligible weight.

    Returns how many were read, how many were written, and a bound on the weight skipped.
    """
    head, p = tree.head, tree.starts.shape[0] - 1
    read, written, rows, skipped = 0, 0, 0, 0.0
    # The path holds ``level`` decisions of the task ``last``. If it ends in a skipped subtree,
    # ``share`` is the bound for each task in that.
    last, level, ended, share = 0, 0, False, 0.0
    while read < tasks.shape[0] and written < out.task.shape[0]:
        task = tasks[read]
        read += 1
        while (task ^ last) >> (head - level):
            level, ended = level - 1, False
        last = task
        while level < head and not ended:
            included = (task >> (head - 1 - level)) & 1
            ended, share = not decide(tree, path, level, included), 0.0
            limit = min(path.sums[level, LIMIT], limits.mean[included, level])
            level += 1
            path.sums[level, LIMIT] = limit
            limit = min(min(limit, limits.mean[2, level]) + (p - level) * _LOG_2, limits.whole)
            if limit > -np.inf and not ended:
                bound = _bound(tree, scores, limits, path, tail, level)
                if bound < limit:
                    ended, share = True, np.exp(bound - limits.unit - (head - level) * _LOG_2)
        if ended:
            skipped += share
            continue
        if stage != LIST:
            logs = out.log_weight[rows]
            top = _weigh(tree, scores, task, path, tail, logs)
            if top == -np.inf:
                continue
            out.kept[written] = top >= limits.kept
            rows += out.kept[written]
            if stage == SUM:
                total = _sum(tree, tail, logs, top, out.log_sides[written], out.sizes[written])
                out.log_total[written] = total
                if total >= limits.solved:
                    look_up_moments(scores, len(logs), tail.scored)
                    ascend(tree, tail, limits.variances)
                    solve_head(tree, path, tail, task, out.moments[written])
        out.task[written] = task
        written += 1
    return read, written, skipped
