"""The two ways to visit every allowed model, behind one interface.

The tree visits all 2^p subsets at a few nanoseconds each. When restrictions leave only a small
part of them, the list visits just those, at about a microsecond each.
"""

import threading
from collections.abc import Iterator

import numpy as np

from bayesift.analysis.selection.tally import (
    Batch,
    Tally,
    column_owners,
    heaviest,
    log_sum,
    share,
    tally_models,
)
from bayesift.custom_steps.kernels.selection.tree import Tree, walk, workspace
from bayesift.custom_steps.selection.evidence import Evidence, variance_factor
from bayesift.models.selection.restricted_prior import allowed_models, indicators

_TAIL_TERMS = 10
_TAIL_CELLS = 2**20
_TASKS_PER_BATCH = 256
_CELLS_PER_BATCH = 2**18


class ListEngine:
    """Fits the allowed models in turn. A unit is one model."""

    def __init__(self, evidence: Evidence, listed: np.ndarray | None) -> None:
        self.evidence, self.listed = evidence, listed
        self.unit_width = evidence.space.max_terms if listed is None else listed.shape[1]
        columns = min(self.unit_width * evidence.widths.max(), evidence.space.max_columns)
        self.batch_size = int(max(_CELLS_PER_BATCH // (columns + 4), 1))

    def jobs(self) -> Iterator[np.ndarray]:
        if self.listed is None:
            return allowed_models(self.evidence.space, np.arange(self.evidence.p), self.batch_size)
        cuts = range(self.batch_size, len(self.listed), self.batch_size)
        return iter(np.split(self.listed, cuts))

    def log_weights(self, job: np.ndarray) -> np.ndarray:
        return self.evidence.fit(job, solve=False).log_weight

    def summarise(self, job: np.ndarray, keep: int) -> Batch:
        fits = self.evidence.fit(job)
        return tally_models(self.evidence, job, fits, fits.log_weight, keep)

    def pairs(self, job: np.ndarray, terms: np.ndarray, log_total: float) -> np.ndarray:
        """The probability of the job's models that hold both of each pair of ``terms``."""
        return joint_share(job, np.exp(self.log_weights(job) - log_total), terms, self.evidence.p)

    def decode(self, codes: np.ndarray) -> np.ndarray:
        """Models, with their terms in order."""
        p = self.evidence.p
        ordered = np.sort(np.where(codes < 0, p, codes), axis=1)
        return np.where(ordered == p, -1, ordered).astype(np.int32)

    def resolve(self, units: np.ndarray, terms: np.ndarray, levels: np.ndarray) -> np.ndarray:
        """A model from each unit, given that it holds the term, by a uniform ``level``."""
        return self.decode(units)


def joint_share(models: np.ndarray, weight: np.ndarray, terms: np.ndarray, p: int) -> np.ndarray:
    """The weight of the models that hold both of each pair of the distinct ``terms``."""
    position = np.full(p + 1, -1)
    position[terms] = np.arange(len(terms))
    held = indicators(position[models], len(terms))
    return (held.T * weight) @ held


class TreeEngine:
    """Walks all subsets; see the kernel. A unit is a task, and a model's code is a bit mask."""

    unit_width = 1

    def __init__(self, evidence: Evidence, workers: int) -> None:
        r, space, p, widths = evidence.regression, evidence.space, evidence.p, evidence.widths[:-1]
        self.evidence = evidence
        # The widest terms go in the head, since the tail needs memory for each of its lanes.
        self.order = np.argsort(-widths, kind="stable")
        self.rank = np.argsort(self.order)
        starts, tail = np.r_[0, np.cumsum(widths[self.order])], min(p, _TAIL_TERMS)
        while (starts[p] - starts[p - tail]) ** 2 << tail > _TAIL_CELLS:
            tail -= 1
        self.head, q = p - tail, len(r.base)
        columns = np.argsort(self.rank[column_owners(evidence)[q:]], kind="stable")
        self.columns = np.r_[np.arange(q), q + columns]
        matrix = np.vstack([r.columns[columns], r.responses])
        triangle = np.zeros((len(matrix), len(matrix)))
        triangle[:, : min(matrix.shape)] = np.linalg.qr(matrix.T, mode="r").T

        parents = np.zeros(p, np.int64)
        children = np.repeat(self.rank, np.diff(space.parent_starts))
        np.bitwise_or.at(parents, children, 1 << self.rank[space.parents])
        self.held = 1 - (np.arange(1 << tail)[:, None] >> np.arange(tail) & 1)
        in_tail = self.order[self.head :]
        needs = np.bitwise_or.reduce(self.held * parents[self.head :], axis=1)
        masks = self.held @ (1 << np.arange(self.head, p))
        allowed = np.arange(p + 1) <= space.max_terms
        self.tree = Tree(
            matrix=triangle,
            base=np.ascontiguousarray(r.base[:, np.r_[self.columns, -2, -1]]),
            base_variance=r.base_variance,
            starts=starts,
            head=self.head,
            tolerance=r.tolerance,
            max_columns=space.max_columns,
            log_odds=space.log_odds[self.order],
            size_log_prior=np.where(allowed, space.size_log_prior, -np.inf),
            parents=parents,
            lanes=np.array([self.held.sum(axis=1), self.held @ widths[in_tail], masks, needs]),
            lane_log_odds=self.held @ space.log_odds[in_tail],
            variance_factor=variance_factor(evidence.dof),
        )
        # No model leaves less of y than this, or explains more of the pull.
        least, most = (triangle[-1, -2:] ** 2).sum(), triangle[-2, :-2] @ triangle[-2, :-2]
        sizes = np.arange(space.max_columns + 1)
        odds = np.full(len(sizes), 1.01 * evidence.odds(least, most) + 1e-3)
        evidence.table.cover(sizes, odds, workers)
        self.scores = evidence.scores()
        self.batch_size = _TASKS_PER_BATCH << tail
        self._threads = threading.local()

    def jobs(self) -> Iterator[np.ndarray]:
        for first in range(0, 1 << self.head, _TASKS_PER_BATCH):
            yield np.arange(first, min(first + _TASKS_PER_BATCH, 1 << self.head))

    def _walk(self, tasks: np.ndarray, summarise: bool) -> tuple[np.ndarray, ...]:
        if not hasattr(self._threads, "work"):
            self._threads.work = workspace(self.tree)
        count, (lanes, tail) = len(tasks) * summarise, self.held.shape
        outputs = (
            np.empty((len(tasks), lanes)),
            np.full(count, -np.inf),
            np.full((count, 2, tail), -np.inf),
            np.zeros((count, tail + 1)),
            np.zeros((count, 2, len(self.columns))),
        )
        walk(self.tree, self.scores, tasks, self._threads.work, *outputs)
        return outputs

    def _head_bits(self, tasks: np.ndarray) -> np.ndarray:
        return tasks[:, None] >> np.arange(self.head) & 1

    def log_weights(self, job: np.ndarray) -> np.ndarray:
        return self._walk(job, False)[0]

    def summarise(self, job: np.ndarray, keep: int) -> Batch:
        log_weight, log_total, sides, sizes, moments = self._walk(job, True)
        p, bits, whole = self.evidence.p, self._head_bits(job), log_total[:, None]
        inside = np.hstack([np.where(bits, whole, -np.inf), sides[:, 0], whole])
        inside = inside[:, np.r_[self.rank, p]]
        outside = np.hstack([np.where(bits, -np.inf, whole), sides[:, 1]])[:, self.rank]
        log_in, owners = log_sum(inside, axis=0), column_owners(self.evidence)
        part = share(inside, log_in)

        # The kernel's moments count the models without a term as zeros: take those out.
        means, variances = moments[:, :, np.argsort(self.columns)].transpose(1, 0, 2)
        chance = np.maximum(share(inside, whole), 1e-250)[:, owners]
        absent = np.hstack([share(outside, whole), np.zeros(whole.shape)])[:, owners]
        means = means / chance
        variances = np.maximum(variances / chance - absent * means**2, 0)
        mean = (part[:, owners] * means).sum(axis=0)
        size = bits.sum(axis=1)[:, None] + np.arange(sizes.shape[1])
        best = heaviest(log_weight.ravel(), keep)
        task, lane = np.divmod(best, len(self.held))
        tally = Tally(
            log_in=log_in,
            log_out=log_sum(outside, axis=0),
            sizes=np.bincount(size.ravel(), (sizes * part[:, -1:]).ravel(), p + 1),
            mean=mean,
            variance=(part[:, owners] * (variances + (means - mean) ** 2)).sum(axis=0),
            top=job[task] | self.tree.lanes[2, lane],
            top_log_weight=log_weight[task, lane],
        )
        term, unit = np.indices(part.T.shape).reshape(2, -1)
        return Batch(tally, job[:, None], term, unit, part.T.ravel())

    def pairs(self, job: np.ndarray, terms: np.ndarray, log_total: float) -> np.ndarray:
        weight = np.exp(np.maximum(self.log_weights(job) - log_total, -700.0))
        bits, held = self._head_bits(job).astype(float), self.held.astype(float)
        across = bits.T @ (weight @ held)
        heads, tails = (bits.T * weight.sum(axis=1)) @ bits, (held.T * weight.sum(axis=0)) @ held
        joint = np.block([[heads, across], [across.T, tails]])
        return joint[np.ix_(self.rank[terms], self.rank[terms])]

    def decode(self, codes: np.ndarray) -> np.ndarray:
        held = (codes[:, None] >> self.rank & 1).astype(bool)
        first = np.argsort(~held, axis=1, kind="stable")[:, : held.sum(axis=1).max(initial=0)]
        return np.where(np.take_along_axis(held, first, axis=1), first, -1).astype(np.int32)

    def resolve(self, units: np.ndarray, terms: np.ndarray, levels: np.ndarray) -> np.ndarray:
        p, tasks = self.evidence.p, units[:, 0]
        # Row l + 1 allows the lanes that hold tail term l, and row 0 all of them.
        lanes = np.vstack([np.ones(len(self.held), bool), self.held.T == 1])
        needs = np.maximum(np.r_[self.rank, 0][terms] - self.head + 1, 0) * (terms < p)
        cases, case = np.unique(tasks * len(lanes) + needs, return_inverse=True)
        codes = tasks.copy()
        for first in range(0, len(cases), _TASKS_PER_BATCH):
            task, need = np.divmod(cases[first : first + _TASKS_PER_BATCH], len(lanes))
            distinct, row = np.unique(task, return_inverse=True)
            logs = np.where(lanes[need], self.log_weights(distinct)[row], -np.inf)
            running = np.cumsum(np.exp(logs - logs.max(axis=1, keepdims=True)), axis=1)
            running = running / running[:, -1:] + np.arange(len(task))[:, None]
            here = np.flatnonzero((case >= first) & (case < first + _TASKS_PER_BATCH))
            level = case[here] - first + np.clip(levels[here], 1e-12, 1 - 1e-12)
            lane = np.searchsorted(running.ravel(), level) % len(self.held)
            codes[here] |= self.tree.lanes[2, lane]
        return self.decode(codes)
