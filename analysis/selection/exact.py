"""The exact posterior over models, by streaming enumeration on all cores."""

from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

import numpy as np

from bayesift.analysis.parallel import progress
from bayesift.analysis.sampling import SamplerOptions
from bayesift.analysis.selection.engines import ListEngine, TreeEngine
from bayesift.analysis.selection.posterior import Findings, Sample, distinct
from bayesift.analysis.selection.tally import Reservoir, Tally, column_owners, log_sum, share
from bayesift.custom_steps.selection.evidence import Evidence
from bayesift.data.errors import DataError
from bayesift.models.selection.problem import NO_POSSIBLE_MODEL, Problem

T = TypeVar("T")

#: "auto" enumerates up to 2 to this power.
AUTO_LIMIT = 25
# The same for the longest walk of the tree and the longest list: some minutes each.
_TREE_LIMIT, _LIST_LIMIT = 35, 29
# The tree is the faster while it has at most 2 to this power subsets for each allowed model.
_TREE_EXCESS = 6
_KEPT = 1024
# Models drawn to stand for those beyond the best: overall, and given each term.
_STAND_INS, _PER_TERM, _ALL_TERMS = 2048, 256, 2**15


def uses_tree(problem: Problem) -> bool:
    """Which engine suits a problem. One that neither could finish is refused."""
    p, count = len(problem.free), problem.restricted.log2_count
    if problem.listed is None and p <= _TREE_LIMIT and (count > min(p - _TREE_EXCESS, _LIST_LIMIT)):
        return True
    if count > _LIST_LIMIT:
        raise DataError(
            f"method='exact' would have to fit about 2^{count:.0f} models. The limit is "
            f"2^{_TREE_LIMIT}, or 2^{_LIST_LIMIT} with more than {_TREE_LIMIT} candidates. Use "
            "method='mcmc', or a smaller max_size."
        )
    return False


class Enumeration:
    """Passes over all the allowed models of one problem."""

    def __init__(self, problem: Problem, evidence: Evidence, options: SamplerOptions) -> None:
        self.evidence, self.options = evidence, options
        self.engine: ListEngine | TreeEngine
        if uses_tree(problem):
            self.engine, self.count = TreeEngine(evidence, options.workers), 2.0**evidence.p
        else:
            self.engine = ListEngine(evidence, problem.listed)
            self.count = 2.0**problem.restricted.log2_count
        self._reservoirs: list[Reservoir] = []

    def _map(self, work: Callable[[np.ndarray], T]) -> Iterator[T]:
        """Results in the order of the jobs, so that sums do not depend on the number of cores."""
        jobs = np.ceil(self.count / self.engine.batch_size)
        with progress("Enumerating", jobs, jobs > 64 and self.options.shows_progress) as count:
            for result in map(work, self.engine.jobs()) if jobs == 1 else self._in_threads(work):
                count(1)
                yield result

    def _in_threads(self, work: Callable[[np.ndarray], T]) -> Iterator[T]:
        # Only a few short jobs are ever queued, which bounds the memory and the wait on Ctrl-C.
        workers = self.options.workers
        pending: deque[Future[T]] = deque()
        with ThreadPoolExecutor(workers) as pool:
            for job in self.engine.jobs():
                pending.append(pool.submit(work, job))
                if len(pending) > workers + 1:
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()

    def _tally(self, keep: int, reservoirs: list[Reservoir]) -> Tally:
        owners, total = column_owners(self.evidence), None
        for batch in self._map(lambda job: self.engine.summarise(job, keep)):
            total = batch.tally if total is None else total.merged(batch.tally, owners, keep)
            for reservoir in reservoirs:
                reservoir.offer(batch, total)
        if total is None or not len(total.top):
            raise DataError(NO_POSSIBLE_MODEL)
        return total

    def findings(self, seed: int) -> Findings:
        """The first pass, which also draws the units that :meth:`sample` needs."""
        p, options, width = self.evidence.p, self.options, self.engine.unit_width
        per_term = np.clip(_ALL_TERMS // p, 1, _PER_TERM)
        stand_ins = np.r_[np.full(_STAND_INS, p), np.repeat(np.arange(p), per_term)]
        # The stand-ins have a fixed seed, so that an exact fit's intervals do not vary.
        self._reservoirs = [
            Reservoir(stand_ins, width, np.random.default_rng(0)),
            Reservoir(
                np.full(options.chains * options.draws, p), width, np.random.default_rng(seed)
            ),
        ]
        total, owners = self._tally(_KEPT, self._reservoirs), column_owners(self.evidence)
        log_in, log_out = total.log_in - total.log_in[p], total.log_out - total.log_in[p]
        return Findings(
            log_in=np.minimum(log_in[:p], 0),
            log_out=np.minimum(log_out, 0),
            sizes=total.sizes,
            present=np.minimum(np.exp(log_in), 1)[owners],
            absent=np.r_[np.exp(log_out), 0.0][owners],
            mean=total.mean,
            variance=total.variance,
            top=self.engine.decode(total.top),
            log_total=np.array(total.log_in[p]),
        )

    def sample(self, findings: Findings) -> Sample:
        """The best models at their exact weights, and drawn ones for the weight they leave."""
        p, resolved = self.evidence.p, []
        for reservoir in self._reservoirs:
            units, terms = reservoir.units[reservoir.filled], reservoir.terms[reservoir.filled]
            resolved.append(self.engine.resolve(units, terms, reservoir.rng.random(len(terms))))
        models, (top, stand_ins, draws) = distinct(findings.top, *resolved)
        log_probability = np.full(len(models), -np.inf)
        log_probability[top] = self.evidence.fit(findings.top, solve=False).log_weight
        log_probability -= findings.log_total

        holders = np.column_stack([np.full(len(models), p), models])
        weight = share(log_probability[:, None], np.r_[findings.log_in, 0.0][holders])
        weight[holders < 0] = 0.0
        left = np.maximum(1 - np.bincount(holders[holders >= 0], weight[holders >= 0], p + 1), 0)
        beyond = np.isinf(log_probability[stand_ins])
        rows, terms = (
            stand_ins[beyond],
            self._reservoirs[0].terms[self._reservoirs[0].filled][beyond],
        )
        slots = (holders[rows] == terms[:, None]).argmax(axis=1)
        np.add.at(weight, (rows, slots), left[terms] / np.bincount(terms, minlength=1)[terms])
        return Sample(models, weight[:, 0], weight[:, 1:], draws.reshape(self.options.chains, -1))

    def best(self, count: int) -> np.ndarray:
        """More of the best models than the first pass kept."""
        return self.engine.decode(self._tally(count, []).top)

    def log_total(self) -> float:
        totals = self._map(lambda job: log_sum(self.engine.log_weights(job)))
        return float(np.logaddexp.reduce(np.fromiter(totals, float)))

    def joint(self, terms: np.ndarray, log_total: float) -> np.ndarray:
        """The probability that both of each pair of ``terms`` are in."""
        parts = self._map(lambda job: self.engine.pairs(job, terms, log_total))
        return sum(parts, np.zeros((len(terms), len(terms))))
