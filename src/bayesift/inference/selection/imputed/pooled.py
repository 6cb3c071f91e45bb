"""The posterior of a list of completed tables: the mean of theirs, each found as usual."""

from collections.abc import Callable
from dataclasses import astuple, replace
from functools import partial, reduce
from typing import NamedTuple

import numpy as np

from bayesift.data.gaps import Gaps
from bayesift.data.tables.filling import Filler
from bayesift.inference.chains import SamplerOptions
from bayesift.inference.imputation.history import share_between
from bayesift.inference.jobs import checkpoint, progress, run_jobs
from bayesift.inference.selection.conditions import mix_samples
from bayesift.inference.selection.imputed.scorer import MixtureScorer
from bayesift.inference.selection.posterior import Engine, NoRecord, Posterior, Remarks
from bayesift.inference.selection.states import Draws, Inclusion, Mixing, Sample, Summaries
from bayesift.inference.selection.tally import Tally, log_sum, summarise
from bayesift.models.selection.problem import Problem

#: Finds the posterior of a complete table, by a method and a sampler.
Solver = Callable[[Problem, str, str, SamplerOptions], Posterior]
_EXACTNESS = ("exact", "laplace", "mcmc")


class _Part(NamedTuple):
    """One table's posterior. The ``tally`` has its moments in the units of the pooled problem."""

    method: str
    summaries: Summaries
    tally: Tally
    mixing: Mixing | None
    sample: Sample
    draws: Draws


class PoolingEngine(Engine[NoRecord]):
    """The tables weigh the same. ``method`` is what was asked for, and then what they took."""

    record_type, record = NoRecord, NoRecord()

    def __init__(
        self, solve: Solver, method: str, problem: Problem, options: SamplerOptions, sampler: str
    ) -> None:
        super().__init__(problem, options, sampler)
        self._solve, self.method = solve, method

    def run(self) -> Posterior:
        problem, options, gaps = self.problem, self.options, self.problem.table.rows.gaps
        assert gaps is not None
        count, size = len(gaps.drawn), options.chains * options.draws
        with progress("Fitting each table", count, options.shows_progress) as advance:
            job = partial(self._part, Filler(problem.table.design, gaps), gaps)
            parts = run_jobs(job, enumerate(gaps.drawn), options.workers, advance)
        self.method = max((part.method for part in parts), key=_EXACTNESS.index)
        summaries, table = _summaries(parts, problem.column_owners), np.arange(size) % count
        pairs, chosen = [(p.summaries, p.sample) for p in parts], table.reshape(options.chains, -1)
        sample = mix_samples(summaries, np.full(count, 1 / count), pairs, chosen)
        draws = Draws.joined([part.draws for part in parts])
        draws = draws.take(np.argsort(np.argsort(table, kind="stable")))
        information = _information(parts)[problem.kernel_columns[1:]]
        self.problem = problem.on(problem.table.X, replace(gaps, information=information))
        top = sample.ranked_models[: np.count_nonzero(sample.weight)]
        return Posterior(self, replace(summaries, top=top), _mixing(parts), sample, draws)

    def _part(self, filler: Filler, gaps: Gaps, table: tuple[int, np.ndarray]) -> _Part:
        (number, cells), common, given = table, self.problem, self.problem.table
        X = filler.matrix(given.X, gaps.completed(cells))
        complete = replace(given, rows=replace(given.rows, gaps=None))
        problem = replace(common, table=complete).on(X)
        seed = [self.options.random_seed, number]
        options = replace(self.options, random_seed=seed, progressbar=False)
        posterior = self._solve(problem, self.method, self.sampler, options)
        found, own, columns = posterior.summaries, problem.regression, np.arange(len(X.T) + 1)
        mean = common.scaled(columns, found.mean * own.unit + own.y_centre * (columns == 0))
        variance = found.variance * (own.unit / common.regression.unit) ** 2
        first = common.form.base + common.space.starts[:-1]
        with np.errstate(divide="ignore"):
            log_in, log_out = np.log(found.present[[*first, 0]]), np.log(found.absent[first])
        tally = Tally(log_in, log_out, found.sizes, mean, variance, np.empty(0), np.empty(0))
        mine = np.arange(number, posterior.sample.draws.size, len(gaps.drawn))
        checkpoint(1)
        drawn = posterior.sample, posterior.draws.take(mine)
        return _Part(posterior.engine.method, found, tally, posterior.mixing, *drawn)

    def scorer(self, posterior: Posterior) -> MixtureScorer:
        return MixtureScorer(posterior)

    def given(self, posterior: Posterior, model: np.ndarray) -> Posterior:
        options = replace(self.options, progressbar=False)
        return PoolingEngine(self._solve, "auto", self.problem.only(model), options, "auto").run()

    def log_chances_without(self, posterior: Posterior, terms: list[int]) -> np.ndarray:
        """Only an enumeration knows them."""
        known = super().log_chances_without(posterior, terms)
        return known if self.method == "exact" else np.full(len(terms), np.nan)

    def remarks(self, posterior: Posterior) -> Remarks:
        return Remarks("The posterior is the mean of those of the completed tables.")


def _summaries(parts: list[_Part], owners: np.ndarray) -> Summaries:
    """All but the best models."""
    tally = reduce(lambda a, b: a.merged(b, owners, 1), (part.tally for part in parts))
    logs = np.array([[part.summaries.log_in, part.summaries.log_out] for part in parts])
    log_in, log_out = np.minimum(log_sum(logs, axis=0) - np.log(len(parts)), 0)
    return summarise(tally, owners, np.empty(0), 0.0, Inclusion(log_in, log_out, tally.sizes))


def _information(parts: list[_Part]) -> np.ndarray:
    """By column, the share of the coefficient's variance that is between the tables."""
    present = np.array([part.summaries.present for part in parts])
    mean, variance = np.array([(p.tally.mean, p.tally.variance) for p in parts]).swapaxes(0, 1)
    between = (present * mean).var(axis=0)
    return share_between(
        between, between + (present * (variance + (1 - present) * mean**2)).mean(0)
    )


def _mixing(parts: list[_Part]) -> Mixing | None:
    """The errors of the tables that were sampled, as those of the mean over all."""
    if not (sampled := [part.mixing for part in parts if part.mixing]):
        return None
    frequency, mcse, r_hat, ess = np.array([astuple(mixing) for mixing in sampled]).swapaxes(0, 1)
    error = np.linalg.norm(mcse, axis=0) / len(parts)
    return Mixing(frequency.mean(axis=0), error, r_hat.max(axis=0), ess.sum(axis=0))
