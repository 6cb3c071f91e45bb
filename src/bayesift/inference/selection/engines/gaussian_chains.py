"""The Gaussian posterior over models by sampling, with no dense trace."""

from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import NamedTuple

import numpy as np

from bayesift.custom_steps.selection.chain import GammaChain, Stretch
from bayesift.custom_steps.selection.evidence import Evidence
from bayesift.custom_steps.selection.products import Products, whole_gram
from bayesift.custom_steps.selection.search import search
from bayesift.inference.chains import SamplerOptions, run_chains
from bayesift.inference.jobs import checkpoint, run_jobs
from bayesift.inference.selection.engines.pooling import (
    Batcher,
    Pooled,
    Report,
    batch_lengths,
    pool,
)
from bayesift.inference.selection.normalising import Scales
from bayesift.inference.selection.states import Findings, Mixing, Sample
from bayesift.inference.selection.tally import Tally, column_owners, heaviest, log_sum, tally_models
from bayesift.inference.selection.total import recaptured_total
from bayesift.models.selection.problem import Problem, possible_models

# One call of the kernel does at most this work, in about nanoseconds, so that Ctrl-C is heard.
_SPELL = 1e8
# Chains whose errors or R-hats are above these are run again with more rounds to a draw,
_MCSE, _R_HAT = 0.02, 1.02
# if they have this many draws in all, and while the next run would take less work than this.
_LEAST_DRAWS, _MOST_WORK, _MOST_RUNS = 400, 1.5e10, 5
# A chain whose models weigh less than another's, by this much in logarithms, is stranded.
_STRANDED = 6.0
# The visited models are fitted so many at a time.
_CHUNK = 4096


@dataclass(frozen=True)
class _Run:
    """What the chains of one run share."""

    evidence: Evidence
    sampler: str
    listed: np.ndarray | None
    whole: np.ndarray | None
    #: The first chains start at these models, as indicators, and the others at random.
    starts: list[np.ndarray]
    #: By term, a probability below which tuning does not let its expectation fall.
    hint: np.ndarray
    effort: int = 1


class _Step(NamedTuple):
    reports: list[Report]
    gamma: np.ndarray
    spent: float


class _BatchChain:
    """A chain whose every step is a whole batch of draws, so that threads seldom need the GIL."""

    def __init__(self, run: _Run, options: SamplerOptions, rng: np.random.Generator) -> None:
        products = Products(run.evidence.regression, run.whole)
        self.chain = GammaChain(run.evidence, run.sampler, run.listed, True, products)
        self.chain.hint, self.chain.effort = run.hint, run.effort
        self.rng, self.batcher, self.tune = rng, Batcher(options.draws), options.tune
        # A spawned generator knows its place among its siblings.
        number = rng.bit_generator.seed_seq.spawn_key[-1]  # type: ignore[attr-defined]
        self.gamma = run.starts[number] if number < len(run.starts) else self.chain.scatter(rng)

    def _draw(self, tuning: bool, most: int) -> Stretch:
        checkpoint()
        draws = int(min(most, 1 + _SPELL / self.chain.work))
        made = self.chain.run(self.gamma, self.rng, tuning, draws)
        self.gamma = made.gamma
        return made

    def advance(self, tuning: bool) -> _Step:
        reports: list[Report] = []
        while self.tune:
            self.tune -= len(self._draw(True, self.tune).models)
        while not reports or reports[-1].batch is None:
            made = self._draw(False, self.batcher.room)
            batch = self.batcher.add(made.inclusion, made.log_out, len(made.models))
            reports.append(Report(made.models, batch))
        return _Step(reports, self.gamma, self.chain.spent)


def sample_models(
    problem: Problem, evidence: Evidence, sampler: str, options: SamplerOptions
) -> tuple[Findings, Sample, Mixing]:
    listed = possible_models(problem)
    sample, log_in, log_out, mixing = _sample(evidence, sampler, listed, options)
    owners = column_owners(evidence)

    def summarise(first: int) -> tuple[np.ndarray, Tally]:
        models, weight = (a[first : first + _CHUNK] for a in (sample.models, sample.weight))
        fits = evidence.fit(models)
        return fits.log_weight, tally_models(evidence, models, fits, np.log(weight), 1).tally

    firsts = range(0, len(sample.models), _CHUNK)
    parts = run_jobs(summarise, firsts, options.workers) if len(firsts) > 1 else [summarise(0)]
    log_weight = np.concatenate([part[0] for part in parts])
    tally = reduce(lambda a, b: a.merged(b, owners, 1), (part[1] for part in parts))
    if listed is None:
        log_total = recaptured_total(log_weight, sample.draws)
    else:
        log_total = float(log_sum(evidence.fit(listed, solve=False).log_weight))
    findings = Findings(
        log_in=log_in,
        log_out=log_out,
        sizes=tally.sizes,
        present=np.minimum(np.exp(tally.log_in), 1)[owners],
        absent=np.r_[np.exp(tally.log_out), 0.0][owners],
        mean=tally.mean,
        variance=tally.variance,
        top=sample.models[heaviest(log_weight, len(sample.models))],
        log_total=np.array(log_total),
    )
    return findings, sample, mixing


def _sample(
    evidence: Evidence, sampler: str, listed: np.ndarray | None, options: SamplerOptions
) -> Pooled:
    """Run chains until they agree, or until that would cost too much.

    One starts at the best model that a search finds. If that holds most of the mass, the chain
    stays near it, so the chains cannot agree unless the others come there too.
    """
    whole = whole_gram(evidence.regression.columns) if listed is None else None
    starts = [search(evidence, whole)] if listed is None else []
    run = _Run(evidence, sampler, listed, whole, starts, sum(starts, np.zeros(evidence.p)))
    draws = options.chains * options.draws
    # The published sampler is left as it is, stalls and all.
    persists = listed is None and sampler != "gibbs" and draws >= _LEAST_DRAWS
    batches = replace(options, tune=0, draws=len(batch_lengths(options.draws)))
    for turn in range(_MOST_RUNS if persists else 1):
        seed = [options.random_seed, 5, turn]
        chains = run_chains(partial(_BatchChain, run, options), replace(batches, random_seed=seed))
        pooled = pool([[report for step in chain for report in step.reports] for chain in chains])
        mixing = pooled.mixing
        if not persists or (mixing.mcse.max() <= _MCSE and mixing.r_hat.max() <= _R_HAT):
            break
        ends = [chain[-1].gamma for chain in chains]
        kept = _not_stranded(run, pooled.sample, options) if mixing.r_hat.max() > 1.1 else []
        if 0 < len(kept) < len(ends):
            run = replace(run, starts=[ends[kept[i % len(kept)]] for i in range(len(ends))])
            continue
        # The error falls as the square root of the work.
        wanted = np.clip(2 * (mixing.mcse.max() / _MCSE) ** 2, 4, 16)
        more = int(min(wanted, _MOST_WORK / sum(chain[-1].spent for chain in chains)))
        if more < 3:
            break
        run = replace(run, starts=ends, effort=more * run.effort, hint=np.exp(pooled.log_in))
    return pooled


def _not_stranded(run: _Run, sample: Sample, options: SamplerOptions) -> list[int]:
    """The chains that ended among models whose total is not far below another chain's."""
    scales = Scales(run.evidence, run.whole, options.draws // 8)

    def weigh(chain: int) -> float:
        rng = np.random.default_rng([options.random_seed, 6, chain])
        return scales.total(sample.models[sample.draws[chain, -1]], rng)

    totals = np.array(run_jobs(weigh, range(options.chains), options.workers))
    return list(np.flatnonzero(totals > totals.max() - _STRANDED).tolist())
