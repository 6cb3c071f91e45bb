"""The tree of one problem: the order of its terms, its arrays, and the walk over some tasks."""

import threading
from collections.abc import Iterator

import numpy as np

from bayesift.custom_steps.kernels.selection.branches import Tree, workspace
from bayesift.custom_steps.kernels.selection.tree import SUM, WEIGH, Limits, Walked, walk
from bayesift.custom_steps.selection.evidence import Evidence, variance_factor
from bayesift.inference.selection.tally import log_sum

#: Skipped subtrees weigh less than this share of the posterior, and of the posterior given that
#: any one term is in, or out. So the Bayes factor of a sure term keeps its digits.
TOLERANCE = 1e-9
_TAIL_TERMS = 11
_TAIL_CELLS = 2**20
# The tasks of a batch, and of one whose lanes are all read. A Dask worker gives large arrays back
# to the system at once, and would pay for their pages again in every batch.
_TASKS_PER_BATCH, _WEIGHED_PER_BATCH = 512, 128
# Up to so many terms and columns, NumPy walks the tree in milliseconds and nothing is compiled.
_PLAIN_TERMS, _PLAIN_COLUMNS, _PLAIN_CELLS = 14, 32, 2**22
# With fewer terms in the head than this, finding the limits would cost more than it saves.
_SKIPPING_HEAD = 8


def is_small(evidence: Evidence) -> bool:
    """Whether the tree is walked as one task, in NumPy."""
    r, p = evidence.regression, evidence.p
    cells = (len(r.columns) + 2) ** 2 << min(p, 60)
    narrow = len(r.base) + len(r.columns) <= _PLAIN_COLUMNS
    return p <= _PLAIN_TERMS and narrow and cells <= _PLAIN_CELLS


def walking_order(evidence: Evidence) -> np.ndarray:
    """The widest terms first, since the tail needs memory for each lane, and then the strongest.

    A subtree can be skipped once it has lost strong terms. Strength is by forward selection.
    """
    if is_small(evidence):
        return np.arange(evidence.p)
    r = evidence.regression
    columns, y, entered = r.columns.copy(), r.responses[1], np.full(len(r.columns), len(r.columns))
    for turn in range(min(*columns.shape, evidence.p)):
        squares = np.einsum("ij,ij->i", columns, columns)
        gain = np.einsum("ij,j", columns, y) ** 2 / np.maximum(squares, 1e-12)
        # Rounding must not break ties, since the order is part of a checkpoint's name.
        gain = (gain + 1e-10).astype(np.float32)
        best = np.where(entered > turn, gain, -1).argmax()
        entered[best], direction = turn, columns[best] / np.sqrt(max(squares[best], 1e-12))
        columns -= np.outer(np.einsum("ij,j", columns, direction), direction)
    strength = np.minimum.reduceat(entered, evidence.space.starts[:-1])
    return np.lexsort([strength, -evidence.widths[:-1]])


class TreePlan:
    """See the kernels. A model's *code* is a mask, in which term j has the bit ``bit[j]``."""

    def __init__(self, evidence: Evidence, order: np.ndarray) -> None:
        r, space, p = evidence.regression, evidence.space, evidence.p
        self.evidence, self.order, self.rank = evidence, order, np.argsort(order)
        self.small, self.widths = is_small(evidence), evidence.widths[order]
        starts, tail = np.r_[0, np.cumsum(self.widths)], p if self.small else min(p, _TAIL_TERMS)
        while not self.small and (starts[p] - starts[p - tail]) ** 2 << tail > _TAIL_CELLS:
            tail -= 1
        self.head, self.tail, q = p - tail, tail, len(r.base)
        self.bit = np.where(self.rank < self.head, self.head - 1 - self.rank, self.rank)
        columns = np.argsort(self.rank[evidence.column_owners[q:]], kind="stable")
        self.columns = np.r_[np.arange(q), q + columns]
        matrix = np.vstack([r.columns[columns], r.responses])
        self.root = np.zeros((len(matrix), len(matrix)))
        self.root[: min(matrix.shape)] = np.linalg.qr(matrix.T, mode="r")

        parents = np.zeros(p, np.int64)
        children = np.repeat(self.rank, np.diff(space.parent_starts))
        np.bitwise_or.at(parents, children, 1 << self.bit[space.parents])
        lanes, lane_log_odds = np.zeros((4, 1 << tail), np.int64), np.zeros(1 << tail)
        for level, term in enumerate(range(self.head, p)):
            included, excluded = np.s_[: 1 << level], np.s_[1 << level : 2 << level]
            lanes[:, excluded], lane_log_odds[excluded] = (
                lanes[:, included],
                lane_log_odds[included],
            )
            lanes[:3, included] += [[1], [self.widths[term]], [1 << term]]
            lanes[3, included] |= parents[term]
            lane_log_odds[included] += space.log_odds[order[term]]
        self.tree = Tree(
            base=np.ascontiguousarray(r.base[:, np.r_[self.columns, -2, -1]]),
            base_variance=(float(r.base_variance[0]), float(r.base_variance[1])),
            starts=starts,
            head=self.head,
            tolerance=r.tolerance,
            max_columns=int(space.max_columns),
            log_odds=space.log_odds[order],
            size_log_prior=np.where(
                np.arange(p + 1) <= space.max_terms, space.size_log_prior, -np.inf
            ),
            parents=parents,
            lanes=lanes,
            lane_log_odds=lane_log_odds,
            variance_factor=variance_factor(evidence.dof),
        )
        # No model leaves less of y than this, or explains more of the deviation.
        least, most = (self.root[-2:, -1] ** 2).sum(), (self.root[:-2, -2] ** 2).sum()
        sizes = np.arange(space.max_columns + 1)
        odds = np.full(len(sizes), 1.01 * evidence.odds(least, most) + 1e-3)
        evidence.table.cover(sizes, odds)
        self.scores = evidence.scores()
        nowhere = np.empty((0, 0)), np.empty((2, 0, 0), np.int64)
        #: Under these nothing is skipped.
        self.no_limits = Limits(
            np.full((3, p + 1), -np.inf), -np.inf, -np.inf, True, -np.inf, 0.0, *nowhere
        )
        self._threads = threading.local()
        #: A small tree's one task, once it has been weighed.
        self._whole: Walked | None = None

    def __reduce__(self) -> tuple[object, ...]:
        # The order travels too: another machine's rounding might break a tie the other way.
        return TreePlan, (self.evidence, self.order)

    def walk(self, tasks: np.ndarray, limits: Limits, stage: int) -> Iterator[tuple[Walked, float]]:
        """Batches of the tasks that are not skipped, each with the log weight skipped beside it."""
        if self._whole is not None and stage == WEIGH and len(tasks):
            yield self._whole, -np.inf
            return
        kept = vars(self._threads) if not self.small else {}
        path, tail = kept["work"] = kept.get("work") or workspace(self.tree, self.root)
        while len(tasks):
            count = min(len(tasks), _WEIGHED_PER_BATCH if stage == WEIGH else _TASKS_PER_BATCH)
            summed = count * (stage == SUM)
            out = Walked(
                task=np.empty(count, np.int64),
                kept=np.zeros(count, bool),
                log_weight=np.empty((count * (stage >= WEIGH), 1 << self.tail)),
                log_total=np.empty(summed),
                log_sides=np.empty((summed, 2, self.tail)),
                sizes=np.zeros((summed, self.tail + 1)),
                moments=np.zeros((summed, 2, len(self.columns))),
            )
            with np.errstate(all="ignore"):
                read, written, skipped = (walk.py_func if self.small else walk)(
                    self.tree, self.scores, limits, tasks, stage, path, tail, out
                )
                log_skipped = np.log(skipped) + limits.unit
            tasks = tasks[read:]
            out = Walked(*(values[:written] for values in out))
            out = out._replace(log_weight=out.log_weight[: np.count_nonzero(out.kept)])
            if self.small and len(out.log_weight):
                self._whole = out
            yield out, log_skipped

    def holds(self, codes: np.ndarray) -> np.ndarray:
        """Whether each code has each term, (codes, p)."""
        return (codes[:, None] >> self.bit & 1).astype(bool)

    def sides(self, walked: Walked) -> tuple[np.ndarray, np.ndarray]:
        """Each task's log weight with each term and then in all, and without each term."""
        held, whole = self.holds(walked.task), walked.log_total[:, None]
        inside, outside = np.where(held, whole, -np.inf), np.where(held, -np.inf, whole)
        in_tail = self.order[self.head :]
        inside[:, in_tail], outside[:, in_tail] = walked.log_sides.transpose(1, 0, 2)
        return np.hstack([inside, whole]), outside

    def limits(self, keep: int, thorough: bool) -> Limits:
        """What may be skipped, given that the ``keep`` best models are wanted.

        Unless the pass is ``thorough``, neither variances are wanted nor the digits of
        probabilities near 0 or 1. The limits come from lower bounds on the sums, and are the same
        for every job.
        """
        if self.head < _SKIPPING_HEAD or not len((found := self._search()).task):
            return self.no_limits._replace(variances=thorough)
        p, head = self.evidence.p, self.head
        inside, outside = (log_sum(side, axis=0) for side in self.sides(found))
        sides = np.array([outside[self.order], inside[self.order]])
        mean = np.full((3, p + 1), inside[p])
        whole = np.inf
        if thorough:
            mean[:2, :p] = sides
            mean[2, :p] = np.minimum.accumulate(sides.min(axis=0)[::-1])[::-1]
        if keep:
            weights = found.log_weight.ravel()
            whole = np.partition(weights, -keep)[-keep] if keep <= len(weights) else -np.inf
        # Half of the tolerance is for the bounds, and half for the tasks that get no moments.
        mean += np.log(TOLERANCE / 2) - p * np.log(2)
        ways, columns = np.full((p + 1, p + 1), -np.inf), np.zeros((2, p + 1, p + 1), np.int64)
        ways[:, 0], ends = 0.0, self.tree.starts
        for level in range(p - 1, -1, -1):
            later = ways[level + 1]
            ways[level, 1:] = np.logaddexp(later[1:], later[:-1] + self.tree.log_odds[level])
            # The widths fall along the order.
            columns[0, level, : p + 1 - level] = ends[p] - ends[level:][::-1]
            columns[1, level, : p + 1 - level] = ends[level:] - ends[level]
        solved = mean[1].min() + (p - head) * np.log(2)
        # No best model is lighter than ``whole``. The margin is for another machine's rounding.
        whole, solved, unit = float(whole), float(solved), float(inside[p])
        return Limits(mean, whole, solved, thorough, whole - 1e-3, unit, ways, columns)

    def _search(self) -> Walked:
        """Some heavy tasks: a local search from the best run of strong terms, with neighbours."""
        flips, light = 1 << np.arange(self.head), self.no_limits._replace(solved=np.inf)
        tasks = np.r_[0, np.cumsum(flips[::-1])]
        if self.head > 14:
            flips = np.unique(flips[:, None] | flips)
        seen, parts, best = tasks, [], 0
        for _ in range(self.head):
            for walked, _ in self.walk(tasks, light, SUM):
                parts.append(walked)
            totals = np.concatenate([walked.log_total for walked in parts])
            if len(totals):
                best = np.concatenate([walked.task for walked in parts])[totals.argmax()]
            if not len(tasks := np.setdiff1d(best ^ flips, seen)):
                break
            seen = np.r_[seen, tasks]
        return Walked(*map(np.concatenate, zip(*parts, strict=True)))
