"""A solved problem: what was found at once, and what is worked out when first asked for."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from bayesift.analysis.sampling import SamplerOptions
from bayesift.analysis.selection.engines import joint_share
from bayesift.analysis.selection.exact import Enumeration
from bayesift.analysis.selection.posterior import Findings, Mixing, Sample, distinct
from bayesift.custom_steps.selection.evidence import Evidence, Parameters
from bayesift.models.selection.problem import Problem

_DRAW_CELLS = 2**22


def evidence_of(problem: Problem) -> Evidence:
    return Evidence(problem.prior, problem.regression, problem.space)


@dataclass(eq=False)
class Solution:
    """``mixing`` is None for an exact solution. ``options.random_seed`` is an integer."""

    problem: Problem
    sampler: str
    options: SamplerOptions
    findings: Findings
    mixing: Mixing | None

    def knowing(self, **known: Any) -> "Solution":
        """Supply the values of cached properties that are already at hand."""
        vars(self).update(known)
        return self

    @cached_property
    def evidence(self) -> Evidence:
        return evidence_of(self.problem)

    @cached_property
    def any_size(self) -> Evidence:
        """The evidence of any model that can be fitted, allowed by the prior or not."""
        problem = self.problem
        space = problem.space._replace(max_columns=int(problem.space.starts[-1]))
        return (
            Evidence(problem.prior, problem.regression, space) if problem.capped else self.evidence
        )

    @cached_property
    def enumeration(self) -> Enumeration:
        return Enumeration(self.problem, self.evidence, self.options)

    @cached_property
    def sample(self) -> Sample:
        return self.enumeration.sample(self.findings)

    @cached_property
    def parameters(self) -> Parameters:
        """A draw of everything else for each draw of γ, chain after chain."""
        rng = np.random.default_rng([self.options.random_seed, 1])
        models = self.sample.models[self.sample.draws.ravel()]
        width = self.problem.form.base + self.evidence.widths[models].sum(axis=1).max()
        members, values = (
            np.full((len(models), width), -1, np.int32),
            np.zeros((len(models), width)),
        )
        sigma, g = np.empty((2, len(models)))
        step = max(_DRAW_CELLS // width**2, 1)
        for rows in (slice(first, first + step) for first in range(0, len(models), step)):
            drawn = self.evidence.draw(models[rows], rng)
            used = drawn.members.shape[1]
            members[rows, :used], values[rows, :used] = drawn.members, drawn.values
            sigma[rows], g[rows] = drawn.sigma, drawn.g
        return Parameters(members, values, sigma, g)

    def best(self, count: int) -> np.ndarray:
        """The ``count`` best models, or as many as there are."""
        top = self.findings.top
        if self.mixing is None and len(top) < min(count, 2 ** min(self.evidence.p, 60)):
            return self.enumeration.best(count)
        return top[:count]

    def frequency(self, models: np.ndarray) -> np.ndarray:
        """The share of the draws that fell on each of some visited models."""
        known, (visited, asked) = distinct(self.sample.models, models)
        return np.bincount(visited, self.sample.weight, len(known))[asked]

    def joint(self, terms: np.ndarray) -> np.ndarray:
        """The probability that both of each pair of the distinct ``terms`` are in."""
        if self.mixing is None:
            return self.enumeration.joint(terms, float(self.findings.log_total))
        return joint_share(self.sample.models, self.sample.weight, terms, self.evidence.p)


def solve(problem: Problem, method: str, sampler: str, options: SamplerOptions) -> Solution:
    evidence = evidence_of(problem)
    if method == "exact":
        enumeration = Enumeration(problem, evidence, options)
        solution = Solution(
            problem, sampler, options, enumeration.findings(options.random_seed), None
        )
        return solution.knowing(evidence=evidence, enumeration=enumeration)

    from bayesift.analysis.selection.mcmc import sample_models

    findings, sample, mixing = sample_models(problem, evidence, sampler, options)
    solution = Solution(problem, sampler, options, findings, mixing)
    return solution.knowing(evidence=evidence, sample=sample)
