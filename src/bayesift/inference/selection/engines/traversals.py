"""The two ways to visit every allowed model, behind one interface.

The tree visits all 2^p subsets at some nanoseconds each. When restrictions leave only a small
part of them, the list visits just those, at about a microsecond each.

A traversal cuts its work into *jobs* that depend on the problem alone, never on the workers.
"""

import itertools
from collections.abc import Iterator
from functools import cached_property

import numpy as np

from bayesift.custom_steps.kernels.selection.tree import LIST, SUM, WEIGH, Limits, Walked
from bayesift.custom_steps.selection.evidence import Evidence
from bayesift.custom_steps.selection.listing import allowed_models
from bayesift.inference.selection.engines.tree_plan import TreePlan
from bayesift.inference.selection.tally import (
    Tallied,
    Tally,
    heaviest,
    joint_share,
    log_by_term,
    log_sum,
    share,
    tally_fits,
)

_CELLS_PER_BATCH = 2**18
_BATCHES_PER_JOB = 4
# A tree has 2 to the power of half its head's terms, less this, jobs. So both their number and
# their length grow: 4 of some milliseconds at p = 20, and 16,384 of under a minute at p = 45.
_FEWER_JOBS = 3
# A cluster is sent about so many models at a time, which take 100 times as long as their sending.
_PARCEL_MODELS = 2**25
_TASKS_AT_ONCE = 2**16
_PROBES = 2048


class ListTraversal:
    """Fits the allowed models in turn. A unit is one model, and a job an array of them."""

    #: A job holds its models, so few may wait, and they are sent one by one.
    parcels_per_worker, parcel = 4, 1

    def __init__(self, evidence: Evidence, listed: np.ndarray | None, count: float) -> None:
        self.evidence, self.listed, self.count = evidence, listed, count
        self.unit_width = evidence.space.max_terms if listed is None else listed.shape[1]
        columns = min(self.unit_width * evidence.widths.max(), evidence.space.max_columns)
        self._batch = int(max(_CELLS_PER_BATCH // (columns + 4), 1))
        self.units = count
        self.job_count = int(np.ceil(count / (self._batch * _BATCHES_PER_JOB)))

    def jobs(self) -> Iterator[np.ndarray]:
        size = self._batch * _BATCHES_PER_JOB
        if self.listed is None:
            return allowed_models(self.evidence.space, np.arange(self.evidence.p), size)
        return _pieces(self.listed, size)

    def aim(self, keep: int, thorough: bool) -> "ListTraversal":
        """The traversal for one pass. See :meth:`TreePlan.limits`."""
        return self

    def summaries(self, job: np.ndarray, keep: int) -> Iterator[Tallied]:
        for models in _pieces(job, self._batch):
            fits = self.evidence.fit(models)
            yield tally_fits(self.evidence, models, fits, fits.log_weight, keep)

    def _weighed(self, job: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        for models in _pieces(job, self._batch):
            yield models, self.evidence.fit(models, solve=False).log_weight

    def log_ins(self, job: np.ndarray) -> Iterator[np.ndarray]:
        """The log weight of the job's models that hold each term, and then of them all."""
        for models, log_weight in self._weighed(job):
            yield np.r_[log_by_term(models, log_weight, self.evidence.p), log_sum(log_weight)]

    def pairs(self, job: np.ndarray, terms: np.ndarray, log_total: float) -> Iterator[np.ndarray]:
        """The probability of the job's models that hold both of each pair of ``terms``."""
        for models, log_weight in self._weighed(job):
            yield joint_share(models, np.exp(log_weight - log_total), terms, self.evidence.p)

    def lacking(self, job: np.ndarray, sets: np.ndarray, log_total: float) -> Iterator[np.ndarray]:
        """The probability of the job's models that hold no term of each of ``sets``."""
        members = np.vstack([sets.T, np.zeros(len(sets), bool)])
        for models, log_weight in self._weighed(job):
            lacks = np.ones((len(models), len(sets)), bool)
            for terms in models.T:
                lacks &= ~members[terms]
            yield np.einsum("i,ij", np.exp(log_weight - log_total), lacks)

    def decode(self, codes: np.ndarray) -> np.ndarray:
        """Models, with their terms in order."""
        p = self.evidence.p
        ordered = np.sort(np.where(codes < 0, p, codes), axis=1)
        return np.where(ordered == p, -1, ordered).astype(np.int32)

    def resolve(self, units: np.ndarray, terms: np.ndarray, levels: np.ndarray) -> np.ndarray:
        """A model from each unit, given that it holds the term, by a uniform ``level``."""
        return self.decode(units)


def _pieces(values: np.ndarray, size: int) -> Iterator[np.ndarray]:
    return (values[first : first + size] for first in range(0, len(values), size))


class TreeTraversal:
    """Walks all subsets. A unit is a task, and a job the two ends of a run of tasks."""

    unit_width = 1
    parcels_per_worker = 16

    def __init__(self, plan: TreePlan, limits: Limits | None = None) -> None:
        self.plan, self.evidence, self.limits = plan, plan.evidence, limits or plan.no_limits
        self.count, self.units = 2.0**plan.evidence.p, 2.0**plan.head
        self.job_count = 1 << min(max((plan.head + 1) // 2 - _FEWER_JOBS, 0), plan.head)
        self.parcel = max(int(_PARCEL_MODELS * self.job_count / self.count), 1)

    def jobs(self) -> Iterator[np.ndarray]:
        ends = range(0, (1 << self.plan.head) + 1, (1 << self.plan.head) // self.job_count)
        # Those that hold the strongest terms take longest, and so go first.
        return map(np.array, reversed(list(itertools.pairwise(ends))))

    def aim(self, keep: int, thorough: bool) -> "TreeTraversal":
        return TreeTraversal(self.plan, self.plan.limits(keep, thorough))

    def share_walked(self) -> float:
        """An estimate of the share of the models that are not skipped, erring upwards."""
        tasks = np.sort(np.random.default_rng(0).integers(1 << self.plan.head, size=_PROBES))
        left = sum(len(walked.task) for walked, _ in self.plan.walk(tasks, self.limits, LIST))
        return min(left + 1, _PROBES) / _PROBES

    def _walk(self, job: np.ndarray, limits: Limits, stage: int) -> Iterator[tuple[Walked, float]]:
        for first in range(job[0], job[1], _TASKS_AT_ONCE):
            tasks = np.arange(first, min(first + _TASKS_AT_ONCE, job[1]))
            yield from self.plan.walk(tasks, limits, stage)

    def summaries(self, job: np.ndarray, keep: int) -> Iterator[Tallied]:
        return (self.summarise(*found, keep) for found in self._walk(job, self.limits, SUM))

    def summarise(self, walked: Walked, log_skipped: float, keep: int) -> Tallied:
        plan, p, owners = self.plan, self.evidence.p, self.evidence.column_owners
        inside, outside = plan.sides(walked)
        log_out = log_sum(outside, axis=0)
        # A task without moments still counts where a sure term is out, and may hold a best model.
        solved = walked.log_total >= self.limits.solved
        log_skipped = np.logaddexp(log_skipped, log_sum(walked.log_total[~solved]))
        inside, outside, tasks = inside[solved], outside[solved], walked.task[solved]
        log_in, whole = log_sum(inside, axis=0), inside[:, -1:]
        part = share(inside, log_in)

        # The kernel's moments count the models without a term as zeros: take those out.
        means, variances = walked.moments[solved][..., np.argsort(plan.columns)].transpose(1, 0, 2)
        chance = np.maximum(share(inside, whole), 1e-250)[:, owners]
        absent = np.hstack([share(outside, whole), np.zeros(whole.shape)])[:, owners]
        means = means / chance
        variances = np.maximum(variances / chance - absent * means**2, 0)
        mean = (part[:, owners] * means).sum(axis=0)
        size = np.bitwise_count(tasks)[:, None] + np.arange(plan.tail + 1)
        weights = walked.log_weight.ravel()
        heavy = np.flatnonzero(weights >= self.limits.kept)
        best = heavy[heaviest(weights[heavy], keep)]
        task, lane = np.divmod(best, 1 << plan.tail)
        tally = Tally(
            log_in=log_in,
            log_out=log_out,
            sizes=np.bincount(size.ravel(), (walked.sizes[solved] * part[:, -1:]).ravel(), p + 1),
            mean=mean,
            variance=(part[:, owners] * (variances + (means - mean) ** 2)).sum(axis=0),
            top=walked.task[walked.kept][task] | plan.tree.lanes[2, lane],
            top_log_weight=weights[best],
            log_skipped=log_skipped,
        )
        term, unit = np.indices(part.T.shape).reshape(2, -1)
        return Tallied(tally, tasks[:, None], term, unit, part.T.ravel())

    def log_ins(self, job: np.ndarray) -> Iterator[np.ndarray]:
        for walked, _ in self._walk(job, self.limits._replace(solved=np.inf, kept=np.inf), SUM):
            yield log_sum(self.plan.sides(walked)[0], axis=0)

    @cached_property
    def _in_lane(self) -> np.ndarray:
        return self.plan.holds(self.plan.tree.lanes[2])

    def _chances(self, job: np.ndarray, log_total: float) -> Iterator[tuple[np.ndarray, ...]]:
        """The terms that each task fixes as in, and the probability of each of its lanes."""
        for walked, _ in self._walk(job, self.limits._replace(kept=-np.inf), WEIGH):
            weight = np.exp(np.maximum(walked.log_weight - log_total, -700.0))
            yield self.plan.holds(walked.task), weight

    def pairs(self, job: np.ndarray, terms: np.ndarray, log_total: float) -> Iterator[np.ndarray]:
        lanes = self._in_lane[:, terms].astype(float)
        for held, weight in self._chances(job, log_total):
            tasks = held[:, terms].astype(float)
            across = tasks.T @ (weight @ lanes)
            within = (tasks.T * weight.sum(axis=1)) @ tasks + (lanes.T * weight.sum(axis=0)) @ lanes
            yield within + across + across.T

    def lacking(self, job: np.ndarray, sets: np.ndarray, log_total: float) -> Iterator[np.ndarray]:
        members = sets.T.astype(float)
        lanes = (self._in_lane @ members == 0).astype(float)
        for held, weight in self._chances(job, log_total):
            yield ((weight @ lanes) * (held @ members == 0)).sum(axis=0)

    def decode(self, codes: np.ndarray) -> np.ndarray:
        held = self.plan.holds(codes)
        sizes = held.sum(axis=1)
        models = np.full((len(codes), sizes.max(initial=0)), -1, np.int32)
        models[np.arange(models.shape[1]) < sizes[:, None]] = np.nonzero(held)[1]
        return models

    def resolve(self, units: np.ndarray, terms: np.ndarray, levels: np.ndarray) -> np.ndarray:
        plan, p, codes = self.plan, self.evidence.p, units[:, 0].copy()
        # Row j allows the lanes that hold term j, or all if the task decides it, as does row p.
        free = np.r_[plan.rank < plan.head, True]
        lanes = np.vstack([self._in_lane.T, np.ones(1 << plan.tail, bool)])
        cases, case = np.unique(codes * (p + 1) + np.where(free[terms], p, terms), False, True)
        task, need = np.divmod(cases, p + 1)
        for walked, _ in plan.walk(np.unique(task), plan.no_limits, WEIGH):
            first, end = np.searchsorted(task, [walked.task[0], walked.task[-1] + 1])
            row = np.searchsorted(walked.task, task[first:end])
            logs = np.where(lanes[need[first:end]], walked.log_weight[row], -np.inf)
            running = np.cumsum(np.exp(logs - logs.max(axis=1, keepdims=True)), axis=1)
            running = running / running[:, -1:] + np.arange(len(row))[:, None]
            here = np.flatnonzero((case >= first) & (case < end))
            level = case[here] - first + np.clip(levels[here], 1e-12, 1 - 1e-12)
            lane = np.searchsorted(running.ravel(), level) % (1 << plan.tail)
            codes[here] |= plan.tree.lanes[2, lane]
        return self.decode(codes)
