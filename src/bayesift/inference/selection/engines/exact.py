"""The posterior for a Gaussian response with independent rows, where the evidence is exact."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np

from bayesift.custom_steps.selection.evidence import Evidence
from bayesift.inference.chains import SamplerOptions
from bayesift.inference.selection import normalising as reweighing
from bayesift.inference.selection.engines.enumeration import Enumeration
from bayesift.inference.selection.mixtures import Predictive, slabs
from bayesift.inference.selection.posterior import ScaledSolution, Solution
from bayesift.inference.selection.slabs import Slab
from bayesift.inference.selection.states import Draws, ModelScores, Sample
from bayesift.inference.selection.unexplained import Remarks, unexplained
from bayesift.models.selection.problem import Problem

_MOST_UNCOMPILED = 14
# The models that score a new row, times the rows that were fitted.
_JUDGED_CELLS = 2**17


def evidence_of(problem: Problem, method: str = "mcmc") -> Evidence:
    plain = method == "exact" and len(problem.free) <= _MOST_UNCOMPILED
    return Evidence(problem.prior, problem.regression, problem.space, plain=plain)


class GaussianSolution(ScaledSolution):
    """Exact if ``mixing`` is None."""

    @cached_property
    def evidence(self) -> Evidence:
        return evidence_of(self.problem, self.method)

    @cached_property
    def any_size(self) -> Evidence:
        """The evidence of any model that can be fitted, allowed by the prior or not."""
        return (
            evidence_of(self.problem.uncapped, self.method)
            if self.problem.capped
            else self.evidence
        )

    @cached_property
    def enumeration(self) -> Enumeration:
        return Enumeration(self.problem, self.evidence, self.options)

    @cached_property
    def sample(self) -> Sample:
        return self.enumeration.sample(self.findings)

    @cached_property
    def draws(self) -> Draws:
        rng = np.random.default_rng([self.options.random_seed, 1])
        drawn = self.evidence.draw_many(self.sample.models[self.sample.draws.ravel()], rng)
        scalars = {"sigma": drawn.sigma} | ({"g": drawn.g} if np.isfinite(drawn.g).all() else {})
        return Draws(drawn.members, drawn.values, scalars)

    def scores(self, models: np.ndarray) -> ModelScores:
        fits = self.any_size.fit(models, solve=False)
        return ModelScores(fits.log_evidence, fits.log_prior, np.clip(1 - fits.rss, 0, 1))

    def given(self, model: np.ndarray) -> Solution:
        return solve(self.problem.only(model), "exact", "auto", replace(self.options, cores=1))

    def model_means(self, model: np.ndarray) -> np.ndarray:
        fits, means = self.any_size.fit(model[None]), np.zeros(len(self.findings.mean))
        means[fits.members[0]] = fits.moments()[0][0]
        return self.in_data_order(means)

    def slabs(self) -> Iterator[tuple[int, Slab]]:
        return slabs(self.evidence, self.sample)

    @cached_property
    def _predictive(self) -> Predictive:
        return Predictive(self.evidence, self.sample.models, self.sample.weight)

    def _scaled(self, X: np.ndarray) -> np.ndarray:
        unit = self.units[0]
        return np.column_stack([np.ones(len(X)), X[:, self.problem.form.order]]) * (unit / unit[0])

    def intervals(self, X: np.ndarray, noise: np.ndarray, levels: np.ndarray) -> np.ndarray:
        unit, origin = self.units
        return origin + unit[0] * self._predictive.intervals(self._scaled(X), noise, levels)

    def judge(
        self, X: np.ndarray, noise: np.ndarray, gaps: np.ndarray, levels: np.ndarray
    ) -> np.ndarray:
        # The more rows there are, the less the models differ beside the noise.
        most = int(np.clip(_JUDGED_CELLS // self.problem.regression.n, 64, 512))
        predictive = Predictive(self.evidence, self.sample.models, self.sample.weight, most)
        unit = self.units[0][0]
        return predictive.judge(self._scaled(X), noise, gaps / unit, levels) - [np.log(unit), 0]

    @property
    def _reweighs(self) -> bool:
        return self.mixing is not None and self.problem.listed is None

    @cached_property
    def log_total(self) -> float:
        if not self._reweighs:
            return float(self.findings.log_total)
        return reweighing.log_total(self.evidence, self.findings, self.sample, self.options)

    @cached_property
    def log_odds(self) -> np.ndarray:
        found = self.findings
        if not self._reweighs:
            return found.log_in - found.log_out
        return reweighing.log_odds(self.evidence, found, self.log_total, self.options)

    @cached_property
    def _unexplained(self) -> Remarks:
        return unexplained(self.evidence, self.sample) if self._reweighs else Remarks([], [])

    def warnings(self) -> list[str]:
        return [*super().warnings(), *self._unexplained.warnings]

    def notes(self) -> list[str]:
        return [*super().notes(), *self._unexplained.notes]

    def best(self, count: int) -> np.ndarray:
        if self.mixing is None and len(self.findings.top) < min(count, 2 ** min(self.p, 60)):
            return self.enumeration.best(count)
        return super().best(count)

    def joint(self, terms: np.ndarray) -> np.ndarray:
        if self.mixing is None:
            return self.enumeration.joint(terms, float(self.findings.log_total))
        return super().joint(terms)

    def any_of(self, sets: np.ndarray) -> np.ndarray:
        if self.mixing is None:
            return self.enumeration.any_of(sets, float(self.findings.log_total))
        return super().any_of(sets)


def solve(
    problem: Problem, method: str, sampler: str, options: SamplerOptions, thorough: bool = True
) -> GaussianSolution:
    """``method`` is ``"exact"`` or ``"mcmc"``. For ``thorough`` see :class:`Enumeration`."""
    evidence = evidence_of(problem, method)
    if method == "exact":
        enumeration = Enumeration(problem, evidence, options, thorough)
        findings = enumeration.findings(options.random_seed)
        solution = GaussianSolution(problem, method, sampler, options, findings)
        return solution.knowing(evidence=evidence, enumeration=enumeration)

    from bayesift.inference.selection.engines.gaussian_chains import sample_models

    findings, sample, mixing = sample_models(problem, evidence, sampler, options)
    solution = GaussianSolution(problem, method, sampler, options, findings, mixing)
    return solution.knowing(evidence=evidence, sample=sample)
