"""The exact posterior over models, by streaming enumeration on all cores or on a cluster."""

import contextlib
import itertools
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from typing import TypeVar

import numpy as np
from numpy.typing import ArrayLike

from bayesift.custom_steps.selection.evidence import Evidence
from bayesift.data.errors import DataError
from bayesift.inference.chains import SamplerOptions
from bayesift.inference.jobs import checkpoint, progress, run_jobs
from bayesift.inference.selection.engines.checkpoints import Totals, resume_path
from bayesift.inference.selection.engines.traversals import ListTraversal, TreeTraversal
from bayesift.inference.selection.engines.tree_plan import TreePlan, walking_order
from bayesift.inference.selection.states import Sample, Summaries, distinct
from bayesift.inference.selection.tally import Reservoir, Tallied, Tally, share, summarise
from bayesift.models.selection.problem import NO_POSSIBLE_MODEL, Problem

T = TypeVar("T")
Traversal = ListTraversal | TreeTraversal
#: A job's number, and its part of the models.
Job = tuple[int, np.ndarray]

#: "auto" enumerates up to 2 to this power.
AUTO_LIMIT = 25
#: The most candidates of a tree.
MOST_CANDIDATES = 45
# The powers of 2 of the longest walk of the tree for each worker, and of the longest list.
_TREE_LIMIT, _LIST_LIMIT = 35, 29
# The tree is the faster while it has at most 2 to this power subsets for each allowed model.
_TREE_EXCESS = 6
# A pass of at most so many jobs takes hundredths of a second, which joblib's polling would double.
_BRIEF_JOBS = 4
# The batches of at most so many units are kept, and drawn from only if draws are asked for.
_KEPT_UNITS = 2**12
# A first pass of so many jobs or more saves its totals as it goes.
_RESUMED_JOBS = 128
_LONGEST_ROUND = 4096
_KEPT = 1024
# Models drawn to stand for those beyond the best: overall, and given each term.
_REPRESENTATIVES, _PER_TERM, _ALL_TERMS = 2048, 256, 2**15
_FEW_REPRESENTATIVES = 512


def uses_tree(problem: Problem) -> bool:
    """Which traversal suits a problem. One that neither could finish is refused."""
    p, count = len(problem.free), problem.restricted.log2_count
    # Terms of several columns slow a list more than a tree.
    many = count > min(p - _TREE_EXCESS - np.log2(problem.space.starts[-1] / p), _LIST_LIMIT)
    if problem.listed is None and p <= MOST_CANDIDATES and many:
        return True
    if count > _LIST_LIMIT:
        raise DataError(
            f"method='exact' would have to fit about 2^{count:.0f} models. With more than "
            f"{MOST_CANDIDATES} candidates the limit is 2^{_LIST_LIMIT}. Use method='mcmc', or a "
            "smaller max_size."
        )
    return False


class Enumeration:
    """Passes over all the allowed models of one problem.

    Jobs are summed in their order and seeded by their number, so workers change no result.
    ``condition`` holds the parameters of the noise at which ``evidence`` was taken, if there are
    any.

    Attributes
    ----------
    tally
        The sums of the first pass, after :meth:`summaries`.
    """

    def __init__(
        self,
        problem: Problem,
        evidence: Evidence,
        options: SamplerOptions,
        condition: ArrayLike = (),
    ) -> None:
        self.evidence, self.options, self._thorough = evidence, options, True
        self.problem, self.condition = problem, condition
        self.traversal: Traversal
        if uses_tree(problem):
            self.traversal = TreeTraversal(TreePlan(evidence, walking_order(evidence)))
        else:
            self.traversal = ListTraversal(
                evidence, problem.listed, 2.0**problem.restricted.log2_count
            )
        self._drawn: Callable[[], list[Reservoir]] = list
        self._seed = 0

    def _aim(self, keep: int) -> Traversal:
        """The traversal of one pass, unless the pass would take the workers too long."""
        traversal, p = self.traversal.aim(keep, self._thorough and keep > 0), self.evidence.p
        if isinstance(traversal, TreeTraversal) and p > _TREE_LIMIT:
            left, workers = p + np.log2(traversal.share_walked()), self.options.workers_anywhere
            if (needed := int(np.ceil(2 ** (left - _TREE_LIMIT)))) > workers:
                raise DataError(
                    f"method='exact' would have to fit about 2^{left:.0f} models, and the limit is "
                    f"2^{_TREE_LIMIT} for each worker. Use method='mcmc', a smaller max_size, or "
                    f"{needed:,} workers in place of {workers:,}, as on a Dask cluster."
                )
        return traversal

    def _rounds(
        self, traversal: Traversal, work: Callable[[Job], T], done: int = 0
    ) -> Generator[list[T], None, None]:
        """The results of the jobs from number ``done`` on, in order, some at a time."""
        jobs = itertools.islice(enumerate(traversal.jobs()), done, None)
        if traversal.job_count == 1:
            yield list(map(work, jobs))
        elif traversal.job_count <= _BRIEF_JOBS:
            with ThreadPoolExecutor(self.options.workers) as pool:
                yield list(pool.map(work, jobs))
        else:
            workers = self.options.workers_anywhere
            parcels = traversal.parcels_per_worker * workers
            parcel = max(min(traversal.parcel, traversal.job_count // parcels), 1)
            length = min(parcels * parcel, _LONGEST_ROUND)
            shown = traversal.job_count > 16 and self.options.shows_progress
            with progress("Enumerating", traversal.job_count, shown) as advance:
                advance(done)
                while some := list(itertools.islice(jobs, length)):
                    yield run_jobs(work, some, self.options.workers, parcel=parcel)
                    advance(len(some))

    def _totals(self, keep: int, terms: list[np.ndarray], seeds: list[int]) -> Totals:
        """One pass, with a reservoir for each of ``terms``."""
        traversal, owners = self._aim(keep), self.evidence.column_owners
        totals, path = _empty(traversal, terms), None
        if traversal.job_count >= _RESUMED_JOBS:
            digest = _digest(self.problem, self.condition, traversal, keep, terms)
            path = resume_path(f"enumeration-{digest}.npz")
            totals.restore(path)
        work = partial(_total_job, traversal, keep, terms, seeds)
        with contextlib.closing(self._rounds(traversal, work, totals.done)) as rounds:
            for results in rounds:
                for result in results:
                    totals.add(result, owners, keep, _generators(seeds, totals.done, 1))
                    totals.done += 1
                if path:
                    totals.save(path)
        if path:
            with contextlib.suppress(OSError):
                path.unlink()
        return totals

    def _first_pass(self, terms: list[np.ndarray], seeds: list[int]) -> Tally | None:
        if self.traversal.units > _KEPT_UNITS:
            totals = self._totals(_KEPT, terms, seeds)
            self._drawn = partial(list, totals.reservoirs)
            return totals.tally
        traversal, owners = self._aim(_KEPT), self.evidence.column_owners
        rounds = self._rounds(traversal, partial(_batches, traversal, _KEPT))
        batches = [batch for results in rounds for job in results for batch in job]
        self._drawn = partial(_draw_from, traversal, batches, terms, seeds)
        totals = Totals([])
        for batch in batches:
            totals.add(batch, owners, _KEPT, [])
        return totals.tally

    def summaries(self, seed: int, thorough: bool = True) -> Summaries:
        """The first pass, which also prepares the draws that :meth:`sample` needs.

        One that is not ``thorough`` serves only to predict: it has no variances, no models given
        each term, no draws, and not the digits of probabilities near 0 or 1.
        """
        p, options = self.evidence.p, self.options
        self._seed, self._thorough = seed, thorough
        per_term = min(max(_ALL_TERMS // p, 1), _PER_TERM)
        representatives = np.r_[np.full(_REPRESENTATIVES, p), np.repeat(np.arange(p), per_term)]
        terms = [representatives, np.full(options.chains * options.draws, p)]
        if not self._thorough:
            terms = [np.full(_FEW_REPRESENTATIVES, p), terms[1][:0]]
        # The representatives' seed is fixed, so that an exact fit's intervals do not vary.
        total = self._first_pass(terms, [0, seed])
        if total is None or not len(total.top):
            raise DataError(NO_POSSIBLE_MODEL)
        self.tally = total if thorough else replace(total, variance=total.variance * np.nan)
        top = self.traversal.decode(total.top)
        return summarise(self.tally, self.evidence.column_owners, top, total.log_in[p])

    def sample(self, summaries: Summaries) -> Sample:
        """The best models at their exact weights, and drawn ones for the weight they leave."""
        p, resolved, reservoirs = self.evidence.p, [], self._drawn()
        for reservoir, rng in zip(reservoirs, _generators([0, self._seed], 0, 2), strict=True):
            units, terms = reservoir.units[reservoir.filled], reservoir.terms[reservoir.filled]
            resolved.append(self.traversal.resolve(units, terms, rng.random(len(terms))))
        models, (top, representatives, draws) = distinct(summaries.top, *resolved)
        log_probability = np.full(len(models), -np.inf)
        log_probability[top] = self.tally.top_log_weight
        log_probability -= summaries.log_total

        holders = np.column_stack([np.full(len(models), p), models])
        weight = share(log_probability[:, None], np.r_[summaries.log_in, 0.0][holders])
        weight[holders < 0] = 0.0
        left = np.maximum(1 - np.bincount(holders[holders >= 0], weight[holders >= 0], p + 1), 0)
        beyond = np.isinf(log_probability[representatives])
        rows, terms = representatives[beyond], reservoirs[0].terms[reservoirs[0].filled][beyond]
        slots = (holders[rows] == terms[:, None]).argmax(axis=1)
        np.add.at(weight, (rows, slots), left[terms] / np.bincount(terms, minlength=1)[terms])
        return Sample(models, weight[:, 0], weight[:, 1:], draws.reshape(self.options.chains, -1))

    def best(self, count: int) -> np.ndarray:
        """More of the best models than the first pass kept."""
        tally = self._totals(count, [], []).tally
        assert tally is not None
        return self.traversal.decode(tally.top)

    def _parts(self, method: str, *arguments: object) -> Iterator[np.ndarray]:
        """A pass that gives each job's sum of the traversal's ``method``."""
        traversal = self._aim(0)
        combine = np.logaddexp if method == "log_ins" else np.add
        work = partial(_reduce_job, combine, getattr(traversal, method), arguments)
        return itertools.chain.from_iterable(self._rounds(traversal, work))

    def log_ins(self) -> np.ndarray:
        """The log of the sum of prior times evidence with each term in, and then in all.

        It costs a third of the summaries or less.
        """
        return np.logaddexp.reduce(np.broadcast_arrays(*self._parts("log_ins")))

    def joint(self, terms: np.ndarray, log_total: float) -> np.ndarray:
        """The probability that both of each pair of ``terms`` are in."""
        return sum(self._parts("pairs", terms, log_total), np.zeros((len(terms), len(terms))))

    def any_of(self, sets: np.ndarray, log_total: float) -> np.ndarray:
        """The probability that at least one term of each set is in. ``sets`` is boolean, (m, p)."""
        lacking = sum(
            self._parts("lacking", np.asarray(sets, bool), log_total), np.zeros(len(sets))
        )
        return np.clip(1 - lacking, 0, 1)


class WeightedSums:
    """Sums over the models, averaged over conditions.

    ``parts`` gives each condition's posterior weight, its enumeration and its log total.
    """

    def __init__(self, parts: list[tuple[float, Enumeration, float]]) -> None:
        self._parts = parts

    def best(self, count: int) -> np.ndarray:
        """The ``count`` best models under each condition, in order if there is only one."""
        found = [enumeration.best(count) for _, enumeration, _ in self._parts]
        return found[0] if len(found) == 1 else distinct(*found)[0]

    def joint(self, terms: np.ndarray) -> np.ndarray:
        return np.sum([w * found.joint(terms, total) for w, found, total in self._parts], axis=0)

    def any_of(self, sets: np.ndarray) -> np.ndarray:
        return np.sum([w * found.any_of(sets, total) for w, found, total in self._parts], axis=0)


def _generators(seeds: list[int], job: int, use: int) -> list[np.random.Generator]:
    return [np.random.default_rng([seed, i, job, use]) for i, seed in enumerate(seeds)]


def _empty(traversal: Traversal, terms: list[np.ndarray]) -> Totals:
    return Totals([Reservoir(given, traversal.evidence.p, traversal.unit_width) for given in terms])


def _batches(traversal: Traversal, keep: int, job: Job) -> list[Tallied]:
    return list(traversal.summaries(job[1], keep))


def _draw_from(
    traversal: Traversal, batches: list[Tallied], terms: list[np.ndarray], seeds: list[int]
) -> list[Reservoir]:
    reservoirs = _empty(traversal, terms).reservoirs
    for reservoir, rng in zip(reservoirs, _generators(seeds, 0, 0), strict=True):
        for batch in batches:
            reservoir.offer(batch, rng)
    return reservoirs


def _total_job(
    traversal: Traversal, keep: int, terms: list[np.ndarray], seeds: list[int], job: Job
) -> Totals:
    totals, owners = _empty(traversal, terms), traversal.evidence.column_owners
    rngs = _generators(seeds, job[0], 0)
    for batch in traversal.summaries(job[1], keep):
        totals.add(batch, owners, keep, rngs)
        checkpoint()
    return totals


def _reduce_job(
    combine: np.ufunc, method: Callable[..., Iterator[np.ndarray]], arguments: tuple, job: Job
) -> np.ndarray:
    total = combine.identity
    for part in method(job[1], *arguments):
        total = combine(total, part)
        checkpoint()
    return total


def _digest(problem: Problem, condition: ArrayLike, traversal: Traversal, *settings: object) -> str:
    """A name for all that a pass's sums depend on, which the seed is not.

    The data count bit for bit. What is computed from them is left out or counts to ten digits,
    since other processors and other numbers of threads round differently.
    """
    from importlib.metadata import version

    import joblib

    table, evidence, space = problem.table, traversal.evidence, traversal.evidence.space
    rows = replace(table.rows, labels=(), recipe={})
    data = table.X, table.y, table.weights, table.n_obs, rows, problem.form
    # The prior on g is known by its scores, since a user's class may not pickle.
    shapes = map(evidence.table.shape, range(space.max_columns + 1))
    scores = [evidence.prior.score(shape, np.array([0.01, 1.0, 100.0])) for shape in shapes]
    computed = np.hstack([condition, *space, evidence.dof, np.ravel(scores)])
    # arcsinh makes the precision absolute near 0 and relative far from it. Adding 0 turns −0 to 0.
    rounded = np.arcsinh(computed).round(10) + 0.0
    models = traversal.listed if isinstance(traversal, ListTraversal) else traversal.plan.order
    jobs = traversal.job_count, next(traversal.jobs())
    return joblib.hash((data, rounded, models, jobs, settings, version("bayesift")))
