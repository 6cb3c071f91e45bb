"""The exact posterior under a noise structure: an enumeration at each node of a quadrature."""

from dataclasses import replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from bayesift.custom_steps.selection.correlated import CorrelatedEvidence
from bayesift.custom_steps.selection.listing import allowed_models
from bayesift.inference.selection.conditions import (
    MOST_CONDITIONS,
    Condition,
    mix_samples,
    mix_tallies,
)
from bayesift.inference.selection.engines.enumeration import Enumeration, WeightedSums
from bayesift.inference.selection.lattice import Lattice, cover, fit_lattice, log_integrals
from bayesift.inference.selection.mixtures import thinned
from bayesift.inference.selection.posterior import Engine, Posterior
from bayesift.inference.selection.scorers.correlated import CorrelatedScorer, check_noise_is_left
from bayesift.inference.selection.states import Draws, Sample, Summaries, distinct
from bayesift.inference.selection.tally import log_sum, share, summarise
from bayesift.models.selection.problem import pad, possible_models

# The lattice is placed on all models up to 2 to this power, and otherwise on so many good ones.
_ALL_IN_PILOT, _PILOT = 11, 128


class Nodes(NamedTuple):
    """A lattice as an array, the nodes of it that matter, and their posterior."""

    lattice: np.ndarray
    indices: np.ndarray
    weight: np.ndarray


class _Node(NamedTuple):
    enumeration: Enumeration
    summaries: Summaries
    #: What all the models' weights at this θ are multiplied by, with θ's prior.
    log_factor: float


class QuadratureEngine(Engine[Nodes]):
    method, record_type = "exact", Nodes

    @cached_property
    def joint(self) -> CorrelatedEvidence:
        return self.problem.correlated()

    @cached_property
    def _enumerated(self) -> dict[bytes, _Node]:
        return {}

    def _at(self, theta: np.ndarray) -> _Node:
        if (key := theta.tobytes()) not in self._enumerated:
            evidence, log_factor = self.joint.at(theta)
            enumeration = Enumeration(self.problem, evidence, self.options, condition=theta)
            summaries = enumeration.summaries(self.options.random_seed)
            self._enumerated[key] = _Node(enumeration, summaries, log_factor)
        return self._enumerated[key]

    def _nodes(self) -> list[_Node]:
        return list(map(self._at, Lattice(*self.record.lattice).theta(self.record.indices)))

    def _log_total_at(self, theta: np.ndarray) -> np.ndarray:
        node = self._at(theta)
        return node.summaries.log_total[None] + node.log_factor

    def run(self, start: np.ndarray | None = None) -> Posterior:
        """``start`` is a guess at θ."""
        problem = self.problem
        start = np.zeros(len(problem.noise.names)) if start is None else start
        models = self._pilot(start)
        pilot = partial(self.joint.narrowed(models).log_weights, models)
        lattice, peaks = fit_lattice(pilot, start, problem.noise.discrete)
        check_noise_is_left(problem, peaks[0])
        rule = cover(self._log_total_at, cover(pilot, lattice, peaks).lattice, peaks)
        log_total = log_sum(rule.logs)
        log_weight = rule.logs[:, 0] - log_total
        self.record = Nodes(np.array(rule.lattice), rule.indices, np.exp(log_weight))
        nodes, owners = self._nodes(), problem.column_owners
        parts = [
            (
                Condition.of(problem, node.enumeration.evidence, self.joint.columns),
                node.enumeration.tally.weighing(weight),
            )
            for node, weight in zip(nodes, log_weight, strict=True)
        ]
        top = _top(nodes, log_weight)
        return Posterior(self, summarise(mix_tallies(owners, parts), owners, top, log_total))

    def _pilot(self, start: np.ndarray) -> np.ndarray:
        """Models whose weights show where θ's posterior lies."""
        problem = self.problem
        if (listed := possible_models(problem)) is not None:
            return listed
        if problem.restricted.log2_count <= _ALL_IN_PILOT:
            terms = np.arange(len(problem.free))
            return next(allowed_models(self.joint.evidence.space, terms, 2**_ALL_IN_PILOT))
        models = pad([[]])
        for _ in range(2):
            weights = partial(self.joint.log_weights, models)
            start = fit_lattice(weights, start, problem.noise.discrete)[0].centre
            models = distinct(models, self._at(start).summaries.top[:_PILOT])[0]
        return models

    def scorer(self, posterior: Posterior) -> CorrelatedScorer:
        lattice, indices, weight = self.record
        return CorrelatedScorer(self.problem, self.joint, Lattice(*lattice), indices, weight, False)

    def given(self, posterior: Posterior, model: np.ndarray) -> Posterior:
        return within(self, model, Lattice(*self.record.lattice))

    def sample(self, posterior: Posterior) -> Sample:
        """Each node takes another enumeration, so the light ones of a large lattice are thinned."""
        nodes, weight, whole = self._nodes(), self.record.weight, posterior.summaries
        # A node also matters if it holds much of some term's inclusion.
        held = share(np.array([node.summaries.log_in for node in nodes]), whole.log_in)
        held = held.max(axis=1).clip(1, 1e100)
        weight = thinned(weight * held, MOST_CONDITIONS) / held
        used = [node for node, kept in zip(nodes, weight, strict=True) if kept]
        parts = [(node.summaries, node.enumeration.sample(node.summaries)) for node in used]
        weight = weight[weight > 0] / weight.sum()
        rng = np.random.default_rng([self.options.random_seed, 4])
        chosen = rng.choice(len(parts), parts[0][1].draws.shape, p=weight)
        return mix_samples(whole, weight, parts, chosen)

    def draws(self, posterior: Posterior) -> Draws:
        return self.scorer(posterior).draws(posterior.sample, self.options.random_seed)

    def sums(self, posterior: Posterior) -> WeightedSums:
        pairs = zip(self.record.weight, self._nodes(), strict=True)
        return WeightedSums([(w, n.enumeration, float(n.summaries.log_total)) for w, n in pairs])

    def log_odds(self, posterior: Posterior) -> np.ndarray:
        """The models with a term, or without it, may peak far from the posterior's own nodes."""

        def log_sides(theta: np.ndarray) -> np.ndarray:
            found = self._at(theta).summaries
            return np.r_[found.log_in, found.log_out] + self._log_total_at(theta)

        log_in, log_out = log_integrals(log_sides, Lattice(*self.record.lattice)).reshape(2, -1)
        return log_in - log_out


def within(engine: Engine, model: np.ndarray, lattice: Lattice) -> Posterior:
    """The posterior within one model, whose θ is sought from the centre of ``lattice``."""
    options = replace(engine.options, cores=1)
    return QuadratureEngine(engine.problem.only(model), options).run(lattice.centre)


def _top(nodes: list[_Node], log_weight: np.ndarray) -> np.ndarray:
    """The best models of the heavier nodes, by their weight on those."""
    heavy = np.flatnonzero(log_weight > log_weight.max() - 4)
    heavy = heavy[np.argsort(-log_weight[heavy], kind="stable")[:16]]
    models = distinct(*(nodes[j].summaries.top for j in heavy))[0]
    logs = [
        nodes[j].enumeration.evidence.fit(models, solve=False).log_weight
        + (log_weight[j] - nodes[j].summaries.log_total)
        for j in heavy
    ]
    order = np.argsort(-log_sum(np.array(logs), axis=0), kind="stable")
    return models[order[: len(nodes[heavy[0]].summaries.top)]]
