"""The usual chains over models, moved from one completed table to the next.

They know nothing of missing values: each is given a problem, and later the same with another X.
"""

from dataclasses import replace
from typing import Protocol

import numpy as np

from bayesift.custom_steps.selection.chain import GammaChain, Stretch, as_models
from bayesift.custom_steps.selection.correlated import CorrelatedEvidence, centred_rows
from bayesift.custom_steps.selection.evidence import Evidence
from bayesift.custom_steps.selection.glm.chain import GlmChain
from bayesift.custom_steps.selection.products import Products, whole_gram
from bayesift.custom_steps.selection.search import search
from bayesift.inference.selection.engines.glm_chains import GlmSweeps, glm_draws, searched
from bayesift.inference.selection.states import Draws
from bayesift.models.selection.glm import glm_columns, glm_target
from bayesift.models.selection.problem import Problem, possible_models

# Past so many columns, a table's whole Gram matrix costs more than the draws under it.
_MOST_IN_GRAM = 128
# The noise's parameters, if it has any, move after so many draws of the model.
_DRAWS_PER_NOISE = 4


class TableChain(Protocol):
    """A chain on the model and all the parameters, given a table."""

    def use(self, problem: Problem) -> None:
        """Go on from the same state, on another completed table."""

    def run(self, tuning: bool, most: int) -> tuple[Stretch, Draws]:
        """Make from 1 to ``most`` draws."""


def good_model(problem: Problem) -> np.ndarray:
    """The best model that a search finds, as indicators."""
    if not problem.family.is_gaussian:
        return searched(problem, glm_target(problem))
    evidence = Evidence(problem.prior, problem.regression, problem.space)
    return search(evidence, whole_gram(evidence.regression.columns))


def table_chain(
    problem: Problem, sampler: str, start: np.ndarray | None, rng: np.random.Generator
) -> TableChain:
    """A chain that begins at ``start``, or at a random model."""
    if problem.family.is_gaussian:
        return _Gaussian(problem, sampler, start, rng)
    return _Generalised(GlmChain(glm_target(problem), rng, start))


class _Generalised:
    def __init__(self, chain: GlmChain) -> None:
        self._chain, self._sweeps = chain, GlmSweeps(chain, 1)

    def use(self, problem: Problem) -> None:
        target = self._chain.target
        columns, indicators = glm_columns(problem, target.likelihood.trials)
        self._chain.use(replace(target, columns=columns, indicators=indicators))

    def run(self, tuning: bool, most: int) -> tuple[Stretch, Draws]:
        made, kept = self._sweeps.run(tuning, most)
        return made, glm_draws(self._chain.target, kept)[0]


class _Gaussian:
    def __init__(
        self, problem: Problem, sampler: str, start: np.ndarray | None, rng: np.random.Generator
    ) -> None:
        evidence = Evidence(problem.prior, problem.regression, problem.space)
        listed, self._rng = possible_models(problem), rng
        self._chain = GammaChain(evidence, sampler, listed, averages=True)
        self._gamma = self._chain.scatter(rng) if start is None else start
        if listed is not None:
            self._gamma = self._chain.run(self._gamma, rng, True).gamma
        self._theta = rng.normal(size=len(problem.noise.names))
        self.use(problem)

    def use(self, problem: Problem) -> None:
        self._noise, self._joint, evidence = problem.noise, None, self._chain.evidence
        if self._noise.dependent:
            rows = centred_rows(problem.table.X, problem.response, problem.table.weights)
            self._joint = CorrelatedEvidence(evidence, problem.form, self._noise, rows)
        else:
            self._respond(evidence.responding(problem.regression))

    def _respond(self, evidence: Evidence) -> None:
        columns = evidence.regression.columns
        whole = whole_gram(columns) if len(columns) <= _MOST_IN_GRAM else None
        products = Products(evidence.regression, whole)
        products.keep(np.flatnonzero(np.repeat(self._gamma, evidence.widths[:-1])))
        self._chain.use(evidence, products)

    def run(self, tuning: bool, most: int) -> tuple[Stretch, Draws]:
        rng, noise = self._rng, self._noise
        if self._joint:
            self._theta = self._joint.redraw(self._theta, as_models(self._gamma[None])[0], rng)
            self._respond(self._joint.at(self._theta).evidence)
            most = min(most, _DRAWS_PER_NOISE)
        made = self._chain.run(self._gamma, rng, tuning, most)
        drawn, self._gamma = self._chain.evidence.draw(made.models, rng), made.gamma
        values = np.outer(noise.constrain(self._theta), np.ones(len(made.models)))
        scalars = {
            "sigma": drawn.sigma,
            "g": drawn.g,
            **dict(zip(noise.names, values, strict=True)),
        }
        return made, Draws(drawn.members, drawn.values, scalars)
