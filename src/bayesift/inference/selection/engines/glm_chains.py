"""The exact posterior of these families, by sampling."""

from dataclasses import replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from bayesift.custom_steps.selection.evidence import log_prior_of
from bayesift.custom_steps.selection.glm.chain import GlmChain
from bayesift.custom_steps.selection.glm.evidence import LaplaceEvidence
from bayesift.custom_steps.selection.glm.target import GlmTarget
from bayesift.inference.chains import SamplerOptions, run_chains
from bayesift.inference.convergence import R_HAT_LIMIT, convergence
from bayesift.inference.selection import sure
from bayesift.inference.selection.engines.drawn import drawn_findings
from bayesift.inference.selection.engines.pooling import Batcher, Report, pool
from bayesift.inference.selection.posterior import Solution
from bayesift.inference.selection.scorers import (
    GlmSolution,
    laplace_evidence,
    mean_columns,
)
from bayesift.inference.selection.states import Draws, Sample, distinct
from bayesift.inference.selection.tally import log_sum
from bayesift.models.selection.glm import glm_target
from bayesift.models.selection.problem import Problem, pad, possible_models

# Operations spent on scoring the visited models, about a tenth of a second, and the fewest scored.
_SCORING, _FEWEST_SCORED = 1.5e9, 32
# So many visits tell a model's probability, and so many its means well enough to predict.
_VISITS, _MANY_VISITS = 20, 100


class _Kept(NamedTuple):
    report: Report
    members: np.ndarray
    theta: np.ndarray
    values: dict[str, float | np.ndarray]


class _ReportingChain:
    def __init__(self, target: GlmTarget, draws: int, rng: np.random.Generator) -> None:
        self.chain, self.batcher, self.count = GlmChain(target, rng), Batcher(draws), 0

    def advance(self, tuning: bool) -> _Kept:
        chain, batch = self.chain, None
        chain.advance(tuning)
        self.count += not tuning
        if not tuning and self.count == self.batcher.room:
            (inclusion, log_out), count, self.count = chain.take_sums(), self.count, 0
            batch = self.batcher.add(inclusion / count, log_out - np.log(count), count)
        return _Kept(Report(chain.gamma.nonzero()[0], batch), *chain.active(), chain.values())


def has_laplace(problem: Problem) -> bool:
    """Whether Laplace's method can score this problem's models."""
    return not (problem.family.has_scale or problem.table.rows.groups)


class SampledGlmSolution(GlmSolution):
    """Single models are scored by Laplace's method where it applies, and otherwise by their visits.

    ``extras["r_hat"]`` is by name in ``draws.scalars``, in order of name, and then for mean η.
    """

    def log_evidence(self, models: np.ndarray) -> np.ndarray:
        if has_laplace(self.problem):
            return laplace_evidence(LaplaceEvidence(self.target), models, self.options.workers)
        with np.errstate(divide="ignore"):
            return np.log(self.frequency(models)) - log_prior_of(self.problem.space, models)

    @cached_property
    def log_odds(self) -> np.ndarray:
        total = self._anchored_total() if sure.sure_terms(self.findings) else 0.0
        without = partial(total_without, self.problem, self.options)
        return sure.log_odds(self.findings, total, without, self.options.workers)

    def _anchored_total(self) -> float:
        """The log weight of all models, as that of one model over its probability."""
        sample, findings, target = self.sample, self.findings, self.target
        visits = np.bincount(sample.draws.ravel())
        if visits.max() >= _VISITS:
            row, log_share = visits.argmax(), np.log(visits.max() / visits.sum())
        else:
            # So many terms come and go that most of them do so independently.
            log_in, log_out = np.maximum([findings.log_in, findings.log_out], -np.log(visits.sum()))
            logs = np.r_[log_in - log_out, 0.0][sample.models[: len(visits)]].sum(axis=1)
            row = np.where(visits, logs, -np.inf).argmax()
            log_share = logs[row] + log_out.sum()
        model = sample.models[row]
        if has_laplace(self.problem):
            log_evidence = self.log_evidence(model[None])[0]
        else:
            # SciPy's optimisers take a tenth of a second to import, and no fit needs them.
            from bayesift.custom_steps.selection.glm.marginal import log_marginal

            there = sample.draws.ravel() == row
            typical = {
                name: np.median(values[there]) for name, values in self.draws.scalars.items()
            }
            log_evidence = log_marginal(target, model, typical)
        return float(log_evidence + log_prior_of(target.space, model[None])[0] - log_share)

    def given(self, model: np.ndarray) -> Solution:
        problem = self.problem.only(model)
        return solve(problem, glm_target(problem), replace(self.options, progressbar=False))

    def predicting_means(self, model: np.ndarray) -> np.ndarray:
        _, (visited, asked) = distinct(self.sample.models, model[None])
        there = visited[self.sample.draws.ravel()] == asked
        if there.sum() < _MANY_VISITS:
            return self.model_means(model)
        return self._by_column(self.draws.members[there][0], self.draws.values[there].mean(axis=0))

    def unsettled(self) -> str | None:
        names, r_hat = [*sorted(self.draws.scalars), "the intercept"], self.extras["r_hat"]
        if (worst := r_hat.max()) <= R_HAT_LIMIT:
            return None
        return f"{names[r_hat.argmax()]} (R-hat {worst:.2f})"


def solve(problem: Problem, target: GlmTarget, options: SamplerOptions) -> SampledGlmSolution:
    chains = run_chains(partial(_ReportingChain, target, options.draws), options)
    pooled = pool([[kept.report for kept in chain] for chain in chains])
    draws, levels = _draws(target, [kept for chain in chains for kept in chain])
    sample = pooled.sample
    top, log_total = sample.models[np.argsort(-sample.weight, kind="stable")], 0.0
    if has_laplace(problem):
        evidence = LaplaceEvidence(target)
        top, log_total = _scored(evidence, sample, options.workers)
    watched = [np.log(draws.scalars[name]) for name in sorted(draws.scalars)] + [levels]
    r_hat = convergence(np.stack(watched, -1).reshape(*sample.draws.shape, -1)).r_hat
    findings = drawn_findings(problem, pooled, draws, top, log_total)
    extras = {"r_hat": r_hat}
    solution = SampledGlmSolution(problem, "mcmc", "auto", options, findings, pooled.mixing, extras)
    return solution.knowing(target=target, sample=sample, draws=draws)


def total_without(problem: Problem, options: SamplerOptions, term: int) -> float:
    """The log weight of the models that lack a term, from chains that bar it."""
    if (listed := possible_models(problem)) is None:
        problem = problem.changed(space=sure.barring(problem.space, term))
    elif len(listed := listed[(listed != term).all(axis=1)]):
        problem = problem.changed(listed=listed)
    else:
        return -np.inf
    options = replace(options, progressbar=False)
    return solve(problem, glm_target(problem), options)._anchored_total()


def _draws(target: GlmTarget, kept: list[_Kept]) -> tuple[Draws, np.ndarray]:
    """The draws, and the coefficient of the ones in each."""
    members = pad([draw.members for draw in kept])
    theta = np.zeros(members.shape)
    theta[members >= 0] = np.concatenate([draw.theta for draw in kept])
    scalars = {name: np.array([draw.values[name] for draw in kept]) for name in kept[0].values}
    effects = scalars.pop("effects", None)
    return Draws(members, target.in_data_units(members, theta), scalars, effects), theta[:, 0]


def _scored(evidence: LaplaceEvidence, sample: Sample, workers: int) -> tuple[np.ndarray, float]:
    """The most visited models in order of weight, and the log of the total weight of all models.

    Those chosen by the first half of the draws have a known weight, and their probability is the
    share of the second half that falls on them.
    """
    target, models = evidence.target, sample.models
    count = max(int(_SCORING / evidence.cost(mean_columns(target, models))) // 2, _FEWEST_SCORED)
    first, second = np.array_split(sample.draws.ravel(), 2)
    visits = np.bincount(first, minlength=len(models))
    chosen = np.argsort(-visits, kind="stable")[: min(count, np.count_nonzero(visits))]
    rows = np.union1d(chosen, np.argsort(-sample.weight, kind="stable")[:count])
    log_weight = laplace_evidence(evidence, models[rows], workers)
    log_weight += log_prior_of(target.space, models[rows])
    share = max(int(np.isin(second, chosen).sum()), 1) / max(len(second), 1)
    log_total = max(log_sum(log_weight[np.isin(rows, chosen)]) - np.log(share), log_sum(log_weight))
    return models[rows[np.argsort(-log_weight, kind="stable")]], float(log_total)
