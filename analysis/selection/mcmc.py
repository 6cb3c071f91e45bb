"""The posterior over models by sampling, with no dense trace."""

from functools import partial
from typing import NamedTuple

import numpy as np

from bayesift.analysis.sampling import SamplerOptions, run_chains
from bayesift.analysis.selection.posterior import Findings, Mixing, Sample, distinct
from bayesift.analysis.selection.tally import column_owners, heaviest, log_sum, tally_models
from bayesift.custom_steps.selection.chain import GammaChain
from bayesift.custom_steps.selection.evidence import Evidence
from bayesift.models.selection.problem import Problem, pad, possible_models

_BATCHES = 16


class Report(NamedTuple):
    terms: np.ndarray
    #: On the last draw of a batch, its mean of the conditional inclusion probabilities.
    inclusion: np.ndarray | None


def batch_ends(draws: int) -> np.ndarray:
    """How many draws have been made at the end of each batch."""
    return np.unique(np.ceil(np.arange(1, _BATCHES + 1) * draws / _BATCHES).astype(int))


class ReportingChain:
    """Reports the terms of each draw, and Rao-Blackwell means by batches.

    The variables that are integrated out are drawn afterwards, given γ, and only if asked for.
    """

    def __init__(
        self,
        evidence: Evidence,
        sampler: str,
        listed: np.ndarray | None,
        draws: int,
        rng: np.random.Generator,
    ) -> None:
        self.chain, self.rng = GammaChain(evidence, sampler, listed, averages=True), rng
        self.gamma = self.chain.scatter(rng)
        self.ends = set(batch_ends(draws).tolist())
        self.count, self.since, self.total = 0, 0, np.zeros(evidence.p)

    def advance(self, tuning: bool) -> Report:
        self.gamma, inclusion = self.chain.advance(self.gamma, self.rng, tuning)
        mean = None
        if not tuning:
            self.count, self.since = self.count + 1, self.since + 1
            self.total += inclusion
            if self.count in self.ends:
                mean, self.total, self.since = self.total / self.since, 0.0 * self.total, 0
        return Report(np.flatnonzero(self.gamma), mean)


def sample_models(
    problem: Problem, evidence: Evidence, sampler: str, options: SamplerOptions
) -> tuple[Findings, Sample, Mixing]:
    start = partial(ReportingChain, evidence, sampler, possible_models(problem), options.draws)
    chains = run_chains(start, options)
    models, (rows,) = distinct(pad([report.terms for chain in chains for report in chain]))
    batches = np.array(
        [[r.inclusion for r in chain if r.inclusion is not None] for chain in chains]
    )
    inclusion = np.average(batches.mean(axis=0), 0, np.diff(batch_ends(options.draws), prepend=0))
    inclusion = np.clip(inclusion, 0, 1)

    weight, draws = np.bincount(rows) / len(rows), rows.reshape(options.chains, -1)
    fits = evidence.fit(models)
    tally = tally_models(evidence, models, fits, np.log(weight), 1).tally
    owners = column_owners(evidence)
    with np.errstate(divide="ignore"):
        findings = Findings(
            log_in=np.log(inclusion),
            log_out=np.log(np.maximum(1 - inclusion, np.finfo(float).eps)),
            sizes=tally.sizes,
            present=np.minimum(np.exp(tally.log_in), 1)[owners],
            absent=np.r_[np.exp(tally.log_out), 0.0][owners],
            mean=tally.mean,
            variance=tally.variance,
            top=models[heaviest(fits.log_weight, len(models))],
            log_total=np.array(_log_total(fits.log_weight, draws)),
        )
    sample = Sample(models, weight, (models >= 0) * weight[:, None], draws)
    frequency = np.minimum(np.exp(tally.log_in[:-1]), 1)
    return findings, sample, _mixing(batches, inclusion, frequency, len(rows))


def _log_total(log_weight: np.ndarray, draws: np.ndarray) -> float:
    """The sum of prior times evidence over all models, by capture and recapture.

    The models of one half of the draws have a known weight, and their probability is the share of
    the other half that falls on them.
    """
    halves = np.array_split(draws.ravel(), 2)
    known = [log_sum(log_weight[np.unique(half)]) for half in halves]
    recaptured = int(np.isin(*halves).sum() + np.isin(*halves[::-1]).sum())
    estimate = np.logaddexp(*known) - np.log(2 * max(recaptured, 1) / draws.size)
    return float(max(estimate, log_sum(log_weight)))


def _mixing(
    batches: np.ndarray, inclusion: np.ndarray, frequency: np.ndarray, draws: int
) -> Mixing:
    """Diagnose the batch means, (chain, batch, term), of the conditional probabilities.

    R-hat is the split R-hat of the indicator, whose variance in a stretch of chain with mean π
    is π(1 − π). The ESS is the number of independent indicators that would give the same error.
    """
    chains, count, p = batches.shape
    if count < 4:
        return Mixing(frequency, np.full(p, 0.5), np.full(p, np.inf), np.ones(p))
    halves = np.concatenate([part.mean(axis=1) for part in np.array_split(batches, 2, axis=1)])
    between = halves.var(axis=0, ddof=1)
    within = np.maximum(halves * (1 - halves), 0).mean(axis=0)
    r_hat = np.sqrt(1 + between / np.maximum(within, 1e-12))
    # Batches that are too short for the chain's memory show as halves that differ too much.
    short = batches.reshape(-1, p).var(axis=0, ddof=1) / (chains * count)
    long = between / len(halves)
    error = np.where(long > 2 * short, long, short)
    spread = inclusion * (1 - inclusion)
    ess = np.where(error > 1e-26, spread / np.maximum(error, 1e-26), draws)
    return Mixing(frequency, np.sqrt(error), r_hat, ess)
