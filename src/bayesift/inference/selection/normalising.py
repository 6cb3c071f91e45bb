"""Normalising constants from a sample of models: the sum Z of prior times evidence.

A model's probability is its weight over Z, and a sure term's odds are Z over the total of the
models without it. When draws often repeat, Z comes from capture and recapture. Otherwise it comes
from a ladder of chains that are drawn ever closer to one model γ*: rung t has the weights
w(γ)·exp(−t·d(γ, γ*)), where d counts the terms that differ. The top rung's total is w(γ*) over its
share of the draws, and neighbouring rungs overlap enough to give the ratio of their totals.
"""

import copy
from dataclasses import dataclass

import numpy as np

from bayesift.custom_steps.kernels.selection.list import Space
from bayesift.custom_steps.selection.chain import GammaChain
from bayesift.custom_steps.selection.evidence import Evidence
from bayesift.custom_steps.selection.products import Products, whole_gram
from bayesift.inference.chains import SamplerOptions
from bayesift.inference.jobs import checkpoint, run_jobs
from bayesift.inference.selection.states import Sample, Summaries, distinct
from bayesift.inference.selection.tally import log_sum
from bayesift.models.selection.problem import CERTAIN

# Repeat visits give the total if this share of the draws are such.
_RECAPTURED = 0.15
# So many visits tell a model's probability.
_ANCHOR_VISITS = 20
# The ladder ends when γ* has this share of the draws.
_SETTLED, _MOST_RUNGS = 0.25, 200
_TUNE, _LEAST_DRAWS = 24, 48
# A ladder's rungs are shortened until it takes about this many nanoseconds for each draw asked for.
_WORK_A_DRAW = 1e6


def recaptured_total(log_weight: np.ndarray, draws: np.ndarray) -> float:
    """log Z by capture and recapture. ``draws`` are positions in ``log_weight``.

    The models of one half of the draws have a known weight, and their probability is the share of
    the other half that falls on them. It is too low unless the draws repeat often.
    """
    known = [log_sum(log_weight[np.unique(half)]) for half in np.array_split(draws.ravel(), 2)]
    estimate = np.logaddexp(*known) - np.log(2 * max(_recaptures(draws), 1) / draws.size)
    return float(max(estimate, log_sum(log_weight)))


def repeats_enough(draws: np.ndarray, least: float = _RECAPTURED) -> bool:
    """Whether at least a share of the draws fell on a model that the other half visited too."""
    return _recaptures(draws) >= least * draws.size


def _recaptures(draws: np.ndarray) -> int:
    first, second = np.array_split(draws.ravel(), 2)
    return int(np.isin(first, second).sum() + np.isin(second, first).sum())


def ladder_total(
    evidence: Evidence, best: np.ndarray, sample: Sample, options: SamplerOptions
) -> float:
    """log Z from a ladder that starts at the ``best`` model. It is at least the sample's weight."""
    ladder = Ladder(evidence, whole_gram(evidence.regression.columns), sample.draws.size // 4)

    def weigh(model: np.ndarray) -> float:
        return ladder.total(model, np.random.default_rng([options.random_seed, 3]))

    (total,) = run_jobs(weigh, [best], 1)
    return max(total, float(log_sum(evidence.fit(sample.models, solve=False).log_weight)))


def anchor(sample: Sample, summaries: Summaries) -> tuple[np.ndarray, float]:
    """A drawn model, and its log probability. Z is then that model's weight over this."""
    visits = np.bincount(sample.draws.ravel())
    if visits.max() >= _ANCHOR_VISITS:
        return sample.models[visits.argmax()], float(np.log(visits.max() / visits.sum()))
    # So many terms come and go that most of them do so independently.
    log_in, log_out = np.maximum([summaries.log_in, summaries.log_out], -np.log(visits.sum()))
    logs = np.r_[log_in - log_out, 0.0][sample.models[: len(visits)]].sum(axis=1)
    row = np.where(visits, logs, -np.inf).argmax()
    return sample.models[row], float(logs[row] + log_out.sum())


def barring(space: Space, term: int) -> Space:
    """The same prior weights, but none for the models that hold a term."""
    barred = np.arange(len(space.log_odds)) == term
    return space._replace(log_odds=np.where(barred, -CERTAIN, space.log_odds))


@dataclass(frozen=True)
class Ladder:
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
            evidence.space = barring(space, barred)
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
        if repeats_enough(rows, 2 * _RECAPTURED):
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
        chain.scan(best, rng)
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
