"""The posterior over models by sampling, with no dense trace."""

from functools import partial

import numpy as np

from bayesift.analysis.sampling import SamplerOptions, run_chains
from bayesift.analysis.selection.conditionals import Batcher, Report, pool
from bayesift.analysis.selection.posterior import Findings, Mixing, Sample
from bayesift.analysis.selection.tally import column_owners, heaviest, tally_models
from bayesift.analysis.selection.total import recaptured_total
from bayesift.custom_steps.selection.chain import GammaChain
from bayesift.custom_steps.selection.evidence import Evidence
from bayesift.models.selection.problem import Problem, possible_models


class ReportingChain:
    def __init__(
        self,
        evidence: Evidence,
        sampler: str,
        listed: np.ndarray | None,
        draws: int,
        rng: np.random.Generator,
    ) -> None:
        self.chain, self.rng = GammaChain(evidence, sampler, listed, averages=True), rng
        self.gamma, self.batcher = self.chain.scatter(rng), Batcher(draws)

    def advance(self, tuning: bool) -> Report:
        made = self.chain.run(self.gamma, self.rng, tuning)
        self.gamma = made.gamma
        batch = None if tuning else self.batcher.add(made.inclusion, made.log_out)
        return Report(made.models, batch)


def sample_models(
    problem: Problem, evidence: Evidence, sampler: str, options: SamplerOptions
) -> tuple[Findings, Sample, Mixing]:
    start = partial(ReportingChain, evidence, sampler, possible_models(problem), options.draws)
    sample, log_in, log_out, mixing = pool(run_chains(start, options))
    fits = evidence.fit(sample.models)
    tally = tally_models(evidence, sample.models, fits, np.log(sample.weight), 1).tally
    owners = column_owners(evidence)
    findings = Findings(
        log_in=log_in,
        log_out=log_out,
        sizes=tally.sizes,
        present=np.minimum(np.exp(tally.log_in), 1)[owners],
        absent=np.r_[np.exp(tally.log_out), 0.0][owners],
        mean=tally.mean,
        variance=tally.variance,
        top=sample.models[heaviest(fits.log_weight, len(sample.models))],
        log_total=np.array(recaptured_total(fits.log_weight, sample.draws)),
    )
    return findings, sample, mixing
