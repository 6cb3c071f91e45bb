"""The exact posterior of a Gaussian response with independent rows: one enumeration."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from bayesift.inference.selection.engines.enumeration import Enumeration, WeightedSums
from bayesift.inference.selection.posterior import Engine, NoRecord, Posterior
from bayesift.inference.selection.scorers.gaussian import GaussianScorer
from bayesift.inference.selection.states import Draws, Sample


class GaussianEngine(Engine[NoRecord]):
    """What enumerating and sampling such a response have in common."""

    record_type, record = NoRecord, NoRecord()

    @cached_property
    def models(self) -> GaussianScorer:
        return GaussianScorer(self.problem, enumerated=self.method == "exact")

    def scorer(self, posterior: Posterior) -> GaussianScorer:
        return self.models

    def draws(self, posterior: Posterior) -> Draws:
        return self.models.draws(posterior.sample, self.options.random_seed)

    def given(self, posterior: Posterior, model: np.ndarray) -> Posterior:
        return ExactEngine(self.problem.only(model), replace(self.options, cores=1)).run()


class ExactEngine(GaussianEngine):
    method = "exact"

    @cached_property
    def enumeration(self) -> Enumeration:
        return Enumeration(self.problem, self.models.evidence, self.options)

    def run(self, thorough: bool = True) -> Posterior:
        """Unless it is ``thorough``, the posterior serves only to predict."""
        return Posterior(self, self.enumeration.summaries(self.options.random_seed, thorough))

    def sample(self, posterior: Posterior) -> Sample:
        return self.enumeration.sample(posterior.summaries)

    def sums(self, posterior: Posterior) -> WeightedSums:
        return WeightedSums([(1.0, self.enumeration, float(posterior.summaries.log_total))])
