"""Single models of a Gaussian response with independent rows, where everything is exact."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from bayesift.custom_steps.selection.evidence import Evidence
from bayesift.inference.selection.conditions import Condition, draw_under
from bayesift.inference.selection.mixtures import Predictive, Slab, slabs
from bayesift.inference.selection.posterior import Scorer
from bayesift.inference.selection.states import Draws, ModelScores, Sample
from bayesift.models.selection.problem import Problem

# Up to so many terms, an enumeration takes less time in NumPy than compiled code takes to load.
_MOST_UNCOMPILED = 14
# The models that score a new row, times the rows that were fitted.
_SCORING_CELLS = 2**17


class GaussianScorer(Scorer):
    """``enumerated`` says that all the models are gone through, and not sampled."""

    def __init__(self, problem: Problem, enumerated: bool) -> None:
        self.problem, self._plain = problem, enumerated and len(problem.free) <= _MOST_UNCOMPILED
        self.evidence = self._evidence_of(problem)

    def _evidence_of(self, problem: Problem) -> Evidence:
        return Evidence(problem.prior, problem.regression, problem.space, plain=self._plain)

    @cached_property
    def _any_size(self) -> Evidence:
        """The evidence of any model that can be fitted, allowed by the prior or not."""
        return self._evidence_of(self.problem.uncapped) if self.problem.capped else self.evidence

    def scores(self, models: np.ndarray) -> ModelScores:
        fits = self._any_size.fit(models, solve=False)
        return ModelScores(fits.log_evidence, fits.log_prior, np.clip(1 - fits.rss, 0, 1))

    def means(self, model: np.ndarray) -> np.ndarray:
        fits, means = self._any_size.fit(model[None]), np.zeros(len(self.problem.kernel_columns))
        means[fits.members[0]] = fits.moments()[0][0]
        return self.problem.in_data_order(means)

    def slabs(self, sample: Sample) -> Iterator[tuple[int, Slab]]:
        return slabs(self.evidence, sample)

    def predictive(self, sample: Sample, coarse: bool) -> Predictive:
        if not coarse:
            return Predictive(self.evidence, self.problem.form.order, sample)
        # The more rows there are, the less the models differ beside the noise.
        most = int(np.clip(_SCORING_CELLS // self.problem.regression.n, 64, 512))
        return Predictive(self.evidence, self.problem.form.order, sample, most)

    def draws(self, sample: Sample, seed: int) -> Draws:
        """Everything else, given each drawn model."""
        problem, models = self.problem, sample.drawn_models
        only = Condition.of(problem, self.evidence, np.arange(len(problem.kernel_columns)))
        width = problem.form.base + self.evidence.widths[models].sum(axis=1).max()
        parts = iter([(only, np.arange(len(models)))])
        return draw_under(models, parts, width, np.random.default_rng([seed, 1]))
