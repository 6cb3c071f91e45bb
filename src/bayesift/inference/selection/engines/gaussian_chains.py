"""The posterior of a Gaussian response with independent rows, by sampling the models."""

from dataclasses import dataclass, replace
from functools import reduce
from typing import Self

import numpy as np

from bayesift.custom_steps.selection.chain import GammaChain, Stretch
from bayesift.custom_steps.selection.evidence import Evidence
from bayesift.custom_steps.selection.products import Products, whole_gram
from bayesift.custom_steps.selection.search import search
from bayesift.inference.chains import SamplerOptions
from bayesift.inference.jobs import run_jobs
from bayesift.inference.selection import normalising
from bayesift.inference.selection.engines.exact import GaussianEngine
from bayesift.inference.selection.engines.sampling import ModelRun, Sampler, sample_models
from bayesift.inference.selection.normalising import Ladder
from bayesift.inference.selection.posterior import Posterior, Remarks
from bayesift.inference.selection.tally import (
    Tally,
    heaviest,
    log_sum,
    summarise,
    tally_fits,
)
from bayesift.inference.selection.unexplained import unexplained
from bayesift.models.selection.problem import possible_models

# One call of the kernel does at most this work, in about nanoseconds, so that Ctrl-C is heard.
_SPELL = 1e8
# A chain whose models weigh less than another's, by this much in logarithms, is stranded.
_STRANDED = 6.0
# The visited models are fitted so many at a time.
_CHUNK = 4096


@dataclass(frozen=True)
class _GaussianSampler(Sampler[None]):
    most_work = 1.5e10
    evidence: Evidence
    name: str
    listed: np.ndarray | None
    #: The Gram matrix of all the columns, if there is room for it.
    whole: np.ndarray | None

    def chain(
        self, start: np.ndarray | None, options: SamplerOptions, rng: np.random.Generator
    ) -> "_Chain":
        return _Chain(self, start, rng)

    def repaired(self, run: ModelRun[None]) -> Self | None:
        """Restart the chains that ended among models far lighter than another chain's."""
        if not self.extends or run.pooled.mixing.r_hat.max() <= 1.1:
            return None
        sample, options = run.pooled.sample, run.options
        ladder = Ladder(self.evidence, self.whole, options.draws // 8)

        def weigh(chain: int) -> float:
            rng = np.random.default_rng([options.random_seed, 6, chain])
            return ladder.total(sample.models[sample.draws[chain, -1]], rng)

        totals = np.array(run_jobs(weigh, range(options.chains), options.workers))
        sound = np.flatnonzero(totals > totals.max() - _STRANDED)
        if len(sound) in (0, options.chains):
            return None
        return replace(self, starts=[run.ends[i] for i in np.resize(sound, options.chains)])


class _Chain:
    def __init__(
        self, sampler: _GaussianSampler, start: np.ndarray | None, rng: np.random.Generator
    ) -> None:
        products = Products(sampler.evidence.regression, sampler.whole)
        self._chain = GammaChain(sampler.evidence, sampler.name, sampler.listed, True, products)
        self._chain.hint, self._chain.updates, self._rng = sampler.hint, sampler.updates, rng
        self._gamma = self._chain.scatter(rng) if start is None else start

    @property
    def spent(self) -> float:
        return self._chain.spent

    def run(self, tuning: bool, most: int) -> tuple[Stretch, None]:
        draws = int(min(most, 1 + _SPELL / self._chain.work))
        made = self._chain.run(self._gamma, self._rng, tuning, draws)
        self._gamma = made.gamma
        return made, None


class GaussianChainsEngine(GaussianEngine):
    method = "mcmc"

    def run(self) -> Posterior:
        """One chain starts at the best model that a search finds.

        If that holds most of the mass, the chain stays near it, so the chains cannot agree unless
        the others come there too.
        """
        evidence, listed = self.models.evidence, possible_models(self.problem)
        if (whole := self.problem.gram) is None and listed is None:
            whole = whole_gram(evidence.regression.columns)
        starts = [search(evidence, whole)] if listed is None else []
        sampler = _GaussianSampler(
            evidence,
            self.sampler,
            listed,
            whole,
            starts=starts,
            hint=sum(starts, np.zeros(evidence.p)),
            extends=listed is None and self.sampler != "gibbs",
        )
        sample, inclusion, mixing = sample_models(sampler, self.options).pooled

        def tally(first: int) -> tuple[np.ndarray, Tally]:
            models, weight = (a[first : first + _CHUNK] for a in (sample.models, sample.weight))
            fits = evidence.fit(models)
            return fits.log_weight, tally_fits(evidence, models, fits, np.log(weight)).tally

        firsts, owners = range(0, len(sample.models), _CHUNK), self.problem.column_owners
        parts = run_jobs(tally, firsts, self.options.workers) if len(firsts) > 1 else [tally(0)]
        log_weight = np.concatenate([part[0] for part in parts])
        total = reduce(lambda a, b: a.merged(b, owners, 1), (part[1] for part in parts))
        if listed is None:
            log_total = normalising.recaptured_total(log_weight, sample.draws)
        else:
            log_total = float(log_sum(evidence.fit(listed, solve=False).log_weight))
        top = sample.models[heaviest(log_weight, len(sample.models))]
        return Posterior(self, summarise(total, owners, top, log_total, inclusion), mixing, sample)

    def log_total(self, posterior: Posterior) -> float:
        if self.problem.listed is not None:
            return super().log_total(posterior)
        evidence, best = self.models.evidence, posterior.summaries.top[0]
        sample, known = posterior.sample, float(posterior.summaries.log_total)
        if normalising.repeats_enough(sample.draws):
            return known
        return normalising.ladder_total(evidence, best, sample, self.options)

    def log_chances_without(self, posterior: Posterior, terms: list[int]) -> np.ndarray:
        if self.problem.listed is not None:
            return super().log_chances_without(posterior, terms)
        evidence, options = self.models.evidence, self.options
        draws = options.chains * options.draws // max(len(terms), 4)
        ladder = Ladder(evidence, whole_gram(evidence.regression.columns), draws)

        def total_without(term: int) -> float:
            rng = np.random.default_rng([options.random_seed, 4, term])
            return ladder.total(posterior.summaries.top[0], rng, term)

        return np.array(run_jobs(total_without, terms, options.workers)) - posterior.log_total

    def remarks(self, posterior: Posterior) -> Remarks:
        if self.problem.listed is not None:
            return Remarks()
        return unexplained(self.models.evidence, posterior.sample)
