"""What draws alone say of a posterior, such as those of a part in a larger PyMC model."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from bayesift.custom_steps.selection.chain import as_models
from bayesift.data.errors import DataError
from bayesift.inference.chains import SamplerOptions
from bayesift.inference.selection.engines.pooling import Batcher, Pooled, Report, pool
from bayesift.inference.selection.posterior import ScaledSolution, Solution
from bayesift.inference.selection.states import Draws, Findings, ModelScores, distinct
from bayesift.models.selection.problem import Problem

#: Stands for the sampler of draws that came from outside.
FOREIGN = "pymc"


class Entries(NamedTuple):
    """For each column of each visited state: how many draws were there, and its moments there."""

    columns: np.ndarray
    visits: np.ndarray
    means: np.ndarray
    variances: np.ndarray | float


def pooled_findings(
    problem: Problem, pooled: Pooled, entries: Entries, top: np.ndarray, log_total: float
) -> Findings:
    sample, size, (columns, visits, means, variances) = (
        pooled.sample,
        len(problem.kernel_columns),
        entries,
    )
    count = np.bincount(columns, visits, size)
    share = visits / count[columns]
    mean = np.bincount(columns, share * means, size)
    return Findings(
        log_in=pooled.log_in,
        log_out=pooled.log_out,
        sizes=np.bincount((sample.models >= 0).sum(axis=1), sample.weight, len(problem.free) + 1),
        present=count / sample.draws.size,
        absent=1 - count / sample.draws.size,
        mean=mean,
        variance=np.bincount(columns, share * (variances + (means - mean[columns]) ** 2), size),
        top=top,
        log_total=np.array(log_total),
    )


def drawn_findings(
    problem: Problem, pooled: Pooled, draws: Draws, top: np.ndarray, log_total: float
) -> Findings:
    """The moments of the draws, in the units of the problem's ``regression``."""
    r, held = problem.regression, draws.members >= 0
    columns = draws.members[held]
    values = (draws.values[held] - r.y_centre * (columns == 0)) / r.unit[columns]
    entries = Entries(columns, np.ones(len(columns)), values, 0.0)
    return pooled_findings(problem, pooled, entries, top, log_total)


class DrawnSolution(ScaledSolution):
    """A model's probability is its share of the draws, since the rest of the model is unknown.

    ``extras["offset"]`` is a sampled offset, (draws, rows). It has no columns if it is unknown.
    """

    def scores(self, models: np.ndarray) -> ModelScores:
        space = self.problem.space
        log_prior = space.size_log_prior[(models >= 0).sum(axis=1)]
        log_prior = log_prior + np.r_[space.log_odds, 0.0][models].sum(axis=1)
        with np.errstate(divide="ignore"):
            log_share = np.log(self.frequency(models))
        return ModelScores(log_share - log_prior, log_prior, np.full(len(models), np.nan))

    def given(self, model: np.ndarray) -> Solution:
        _, (visited, asked) = distinct(self.sample.models, model[None])
        shape = self.sample.draws.shape
        if not len(rows := np.flatnonzero(visited[self.sample.draws.ravel()] == asked[0])):
            raise DataError("No draw fell on that model. Use the average, or sample for longer.")
        rows, draws = np.resize(rows, shape).ravel(), self.draws
        chosen = Draws(
            draws.members[rows],
            draws.values[rows],
            {name: values[rows] for name, values in draws.scalars.items()},
            None if draws.effects is None else draws.effects[rows],
        )
        gammas = np.broadcast_to(np.isin(np.arange(self.p), model), (*shape, self.p))
        extras = {name: values[rows] for name, values in self.extras.items()}
        return _solution(self.problem.only(model), gammas, chosen, extras)

    def knows(self, model: np.ndarray) -> bool:
        return bool(self.frequency(model[None])[0])

    def description(self) -> str:
        chains, draws = self.sample.draws.shape
        return f"The posterior is that of {chains * draws:,} draws from a PyMC model."


def solution_from_draws(
    problem: Problem,
    gammas: np.ndarray,
    beta: np.ndarray,
    intercept: np.ndarray,
    scalars: Mapping[str, np.ndarray],
    effects: np.ndarray | None = None,
    offset: np.ndarray | None = None,
) -> DrawnSolution:
    """Every array starts with (chain, draw). ``beta`` is by column of X, and 0 where it is out."""
    count, base = intercept.size, problem.form.base
    owner = np.repeat(np.arange(len(problem.free)), np.diff(problem.space.starts))
    held = np.column_stack([np.ones((count, base), bool), gammas.reshape(count, -1)[:, owner] != 0])
    members = as_models(held)
    dense = np.column_stack([intercept.ravel(), beta.reshape(count, -1)[:, problem.form.order]])
    draws = Draws(
        members,
        np.take_along_axis(dense, members, axis=1) * (members >= 0),
        {name: np.ravel(values) for name, values in scalars.items()},
        None if effects is None else effects.reshape(count, -1),
    )
    extras = {} if offset is None else {"offset": offset.reshape(count, offset.shape[-1])}
    return _solution(problem, gammas, draws, extras)


def _solution(
    problem: Problem, gammas: np.ndarray, draws: Draws, extras: dict[str, np.ndarray]
) -> DrawnSolution:
    chains, length, _ = gammas.shape
    pooled = pool([_reports(chain) for chain in gammas])
    sample = pooled.sample
    top = sample.models[np.argsort(-sample.weight, kind="stable")]
    options = SamplerOptions(length, 0, chains, random_seed=0)
    findings = drawn_findings(problem, pooled, draws, top, 0.0)
    solution = DrawnSolution(problem, "mcmc", FOREIGN, options, findings, pooled.mixing, extras)
    return solution.knowing(sample=sample, draws=draws)


def _reports(gammas: np.ndarray) -> list[Report]:
    batcher, reports = Batcher(len(gammas)), []
    while len(gammas):
        block, gammas = np.split(gammas != 0, [batcher.room])
        share = block.mean(axis=0)
        with np.errstate(divide="ignore"):
            reports.append(
                Report(as_models(block), batcher.add(share, np.log1p(-share), len(block)))
            )
    return reports
