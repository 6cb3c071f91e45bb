"""What a sample of models cannot say by itself, from short further chains.

A model's probability is its weight over the total Z of all models, and a sure term's odds are Z
over the total of the models without it. When the draws seldom repeat, Z comes from a ladder of
chains that are drawn ever closer to one model γ*: rung t has the weights w(γ)·exp(−t·d(γ, γ*)),
where d counts the terms that differ. The top rung's total is w(γ*) over its share of the draws,
and neighbouring rungs overlap enough to give the ratio of their totals.
"""

import copy
from dataclasses import dataclass

import numpy as np

from bayesift.custom_steps.selection.chain import GammaChain
from bayesift.custom_steps.selection.evidence import Evidence
from bayesift.custom_steps.selection.products import Products, whole_gram
from bayesift.inference.chains import SamplerOptions
from bayesift.inference.jobs import checkpoint, run_jobs
from bayesift.inference.selection import sure
from bayesift.inference.selection.states import Findings, Sample, distinct
from bayesift.inference.selection.tally import log_sum
from bayesift.inference.selection.total import recaptured_total, recaptures

# Repeat visits give the total if this share of the draws are such.
_RECAPTURED = 0.15
# The ladder ends when γ* has this share of the draws.
_SETTLED, _MOST_RUNGS = 0.25, 200
_TUNE, _LEAST_DRAWS = 24, 48
# A ladder's rungs are shortened until it takes about this many nanoseconds for each draw asked for.
_WORK_A_DRAW = 1e6


def log_total(
    evidence: Evidence, findings: Findings, sample: Sample, options: SamplerOptions
) -> float:
    """The log of the sum of prior times evidence over all models."""
    if recaptures(sample.draws) >= _RECAPTURED * sample.draws.size:
        return float(findings.log_total)
    scales = Scales(evidence, whole_gram(evidence.regression.columns), sample.draws.size // 4)

    def climb(model: np.ndarray) -> float:
        return scales.total(model, np.random.default_rng([options.random_seed, 3]))

    (total,) = run_jobs(climb, [findings.top[0]], 1)
    return max(total, float(log_sum(evidence.fit(sample.models, solve=False).log_weight)))


def log_odds(
    evidence: Evidence, findings: Findings, total: float, options: SamplerOptions
) -> np.ndarray:
    """Each term's log odds of being in. ``total`` is that of :func:`log_total`."""
    if not (count := len(sure.sure_terms(findings))):
        return findings.log_in - findings.log_out
    draws = options.chains * options.draws // max(count, 4)
    scales = Scales(evidence, whole_gram(evidence.regression.columns), draws)

    def without(term: int) -> float:
        rng = np.random.default_rng([options.random_seed, 4, term])
        return scales.total(findings.top[0], rng, term)

    return sure.log_odds(findings, total, without, options.workers)


@dataclass(frozen=True)
class Scales:
    """Weighs the models that a chain reaches, with ``draws`` draws a rung."""

    evidence: Evidence
    whole: np.ndarray | None
    draws: int

    def total(
        self, model: np.ndarray, rng: np.random.Generator, barred: int | None = None
    ) -> float:
        """The log total of the models round ``model``, or of those of them without a term."""
        evidence, gamma = copy.copy(self.evidence), self._indicators(model)
        if barred is not None:
            space = evidence.space
            evidence.space = sure.barring(space, barred)
            children = np.repeat(np.arange(evidence.p), np.diff(space.parent_starts))
            gamma[barred] = gamma[children[space.parents == barred]] = 0
        chain = GammaChain(evidence, "auto", None, False, Products(evidence.regression, self.whole))
        chain.hint, tuned = gamma.astype(float), 0
        while tuned < _TUNE:
            made = chain.run(gamma, rng, True, _TUNE - tuned)
            gamma, tuned = made.gamma, tuned + len(made.models)
        made = chain.run(gamma, rng, False, max(self.draws, _LEAST_DRAWS))
        models, (rows,) = distinct(made.models)
        log_weight = self.evidence.fit(models, solve=False).log_weight
        if recaptures(rows) >= 2 * _RECAPTURED * len(rows):
            return recaptured_total(log_weight, rows)
        best = self._indicators(models[log_weight.argmax()])
        return float(log_weight.max() - _log_share(chain, best, made.models, rng))

    def _indicators(self, model: np.ndarray) -> np.ndarray:
        gamma = np.zeros(self.evidence.p, np.int8)
        gamma[model[model >= 0]] = 1
        return gamma


def _log_share(
    chain: GammaChain, best: np.ndarray, models: np.ndarray, rng: np.random.Generator
) -> float:
    """The log probability of ``best``, from the chain's draws ``models`` and the rungs above."""
    signs = np.r_[1 - 2 * best.astype(int), 0]
    if chain.sampler == "wide":
        chain.hint = best.astype(float)
        chain.survey(best, rng)
    gamma, total = np.zeros(len(signs), np.int8), 0.0
    gamma[models[-1]] = 1
    gamma, distance = gamma[:-1], best.sum() + signs[models].sum(axis=1)
    rungs = 2 + 3 * np.sqrt(distance.mean())
    draws = max(int(len(models) * min(_WORK_A_DRAW / (rungs * chain.work), 1)), _LEAST_DRAWS)
    for _ in range(_MOST_RUNGS):
        if np.mean(distance == 0) >= _SETTLED:
            break
        checkpoint()
        step = 1 / max(distance.std(), 1.0)
        chain.plan = chain.plan._replace(log_odds=chain.plan.log_odds - step * signs[:-1])
        made = chain.run(chain.run(gamma, rng, False, 8).gamma, rng, False, draws)
        gamma, nearer = made.gamma, best.sum() + signs[made.models].sum(axis=1)
        # Both rungs are reweighted to the one halfway between them.
        total += float(log_sum(-step / 2 * distance) - log_sum(step / 2 * nearer))
        total += float(np.log(len(nearer) / len(distance)))
        distance = nearer
    return total + float(np.log(max(np.mean(distance == 0), 1 / len(distance))))
