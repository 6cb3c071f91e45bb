"""The exact posterior under a noise structure: an enumeration at each node of a quadrature."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from bayesift.custom_steps.selection.correlated import CorrelatedEvidence
from bayesift.custom_steps.selection.listing import allowed_models
from bayesift.custom_steps.selection.regression import Regression
from bayesift.inference.chains import SamplerOptions
from bayesift.inference.selection.conditions import (
    CorrelatedSolution,
    check_noise_is_left,
    in_common_units,
    node_logs,
    noise_values,
)
from bayesift.inference.selection.engines.enumeration import Enumeration
from bayesift.inference.selection.lattice import cover, fit_lattice, log_integrals, quantiles
from bayesift.inference.selection.mixtures import slabs, turns
from bayesift.inference.selection.posterior import Solution
from bayesift.inference.selection.slabs import Slab, TMixture
from bayesift.inference.selection.states import Draws, Findings, Sample, distinct
from bayesift.inference.selection.tally import column_owners, log_sum, share
from bayesift.models.selection.problem import Problem, pad, possible_models

# The lattice is placed on all models up to 2 to this power, and otherwise on so many good ones.
_ALL_IN_PILOT, _PILOT = 11, 128
# For intervals, a model that weighs less than this is taken at one node.
_LIGHT = 1 / 256
_LEVELS = (np.arange(20_000) + 0.5) / 20_000


class _Node(NamedTuple):
    enumeration: Enumeration
    findings: Findings
    regression: Regression
    log_factor: float


class _Enumerations:
    """One enumeration for each θ that is asked for."""

    def __init__(self, problem: Problem, joint: CorrelatedEvidence, options: SamplerOptions):
        self.problem, self.joint, self.options = problem, joint, options
        self._done: dict[bytes, _Node] = {}

    def at(self, theta: np.ndarray) -> _Node:
        if (key := theta.tobytes()) not in self._done:
            evidence, log_factor = self.joint.at(theta)
            enumeration = Enumeration(self.problem, evidence, self.options, condition=theta)
            findings = enumeration.findings(self.options.random_seed)
            self._done[key] = _Node(enumeration, findings, evidence.regression, log_factor)
        return self._done[key]

    def log_total(self, theta: np.ndarray) -> np.ndarray:
        node = self.at(theta)
        return node.findings.log_total[None] + node.log_factor

    def log_sides(self, theta: np.ndarray) -> np.ndarray:
        """The weight of the models that hold each term, and then of those that do not."""
        found = self.at(theta).findings
        return np.r_[found.log_in, found.log_out] + self.log_total(theta)

    def pilot(self, start: np.ndarray) -> np.ndarray:
        """Models whose weights show where θ's posterior lies."""
        problem = self.problem
        if (listed := possible_models(problem)) is not None:
            return listed
        if problem.restricted.log2_count <= _ALL_IN_PILOT:
            terms = np.arange(len(problem.free))
            return next(allowed_models(self.joint.evidence.space, terms, 2**_ALL_IN_PILOT))
        models = pad([[]])
        for _ in range(2):
            start = fit_lattice(partial(self.joint.log_weights, models), start)[0].centre
            models = distinct(models, self.at(start).findings.top[:_PILOT])[0]
        return models


class QuadratureSolution(CorrelatedSolution):
    @cached_property
    def enumerations(self) -> _Enumerations:
        return _Enumerations(self.problem, self.joint_evidence, self.options)

    def _nodes(self) -> Iterator[tuple[float, _Node]]:
        return zip(self.extras["weight"], map(self.enumerations.at, self.thetas), strict=True)

    def given(self, model: np.ndarray) -> Solution:
        return within(self, model)

    @cached_property
    def log_odds(self) -> np.ndarray:
        """The models without a sure term may peak far from the nodes that the posterior needs."""
        log_in, log_out = log_integrals(self.enumerations.log_sides, self.lattice).reshape(2, -1)
        return log_in - log_out

    @cached_property
    def sample(self) -> Sample:
        weights, nodes = zip(*self._nodes(), strict=True)
        parts = [node.enumeration.sample(node.findings) for node in nodes]
        models, places = distinct(*(part.models for part in parts))
        weight, term_weight = np.zeros(len(models)), np.zeros(models.shape)
        rng = np.random.default_rng([self.options.random_seed, 4])
        chosen, draws = rng.choice(len(parts), parts[0].draws.shape, p=weights), parts[0].draws * 0
        for j, (part, rows) in enumerate(zip(parts, places, strict=True)):
            given = weights[j] * share(nodes[j].findings.log_in, self.findings.log_in)
            np.add.at(weight, rows, weights[j] * part.weight)
            slots = np.s_[: part.models.shape[1]]
            np.add.at(term_weight[:, slots], rows, np.r_[given, 0][part.models] * part.term_weight)
            draws[chosen == j] = rows[part.draws[chosen == j]]
        return Sample(models, weight, term_weight, draws)

    def _given_models(self, joint: CorrelatedEvidence, models: np.ndarray) -> np.ndarray:
        """(nodes, models): the posterior of the node."""
        return softmax(node_logs(joint, models, self.lattice, self.extras["indices"]), axis=0)

    @cached_property
    def draws(self) -> Draws:
        rng, joint = np.random.default_rng([self.options.random_seed, 1]), self.joint_evidence
        rows, row = np.unique(self.sample.draws.ravel(), return_inverse=True)
        models = self.sample.models[rows]
        nodes = _pick(self._given_models(joint, models)[:, row], rng.random(len(row)))
        return self._draws_at(nodes, rng)

    def scalar_values(self, name: str) -> np.ndarray:
        indices = self.extras["indices"]
        if indices.shape[1] > 1:
            return super().scalar_values(name)
        places = quantiles(indices[:, 0], self.extras["weight"], _LEVELS)
        return noise_values(self.problem, self.lattice.theta(places[:, None]))[name]

    def slabs(self) -> Iterator[tuple[int, Slab]]:
        sample = self.sample
        heaviest = np.maximum(sample.weight, sample.term_weight.max(axis=1, initial=0))
        models, weight, term_weight = (
            part[heaviest > 0] for part in (sample.models, sample.weight, sample.term_weight)
        )
        joint = self.joint_evidence.narrowed(models)
        chance, owners = self._given_models(joint, models), column_owners(joint.evidence)
        light = np.flatnonzero(heaviest[heaviest > 0] < _LIGHT)
        taken = _pick(chance[:, light], turns(len(light)))
        chance[:, light] = np.arange(len(chance))[:, None] == taken
        found: dict[int, list[TMixture]] = {}
        for theta, at_theta in zip(self.thetas, chance, strict=True):
            if not (here := at_theta > 1e-6).any():
                continue
            evidence, given = joint.at(theta).evidence, (at_theta[:, None] * term_weight)[here]
            at_node = Sample(models[here], (at_theta * weight)[here], given, sample.draws)
            mass = np.bincount(models[here].ravel() % (self.p + 1), given.ravel(), self.p + 1)
            mass[-1] = at_node.weight.sum()
            shift, ratio = in_common_units(self.problem, joint, evidence.regression)
            for j, (location, scale, part, dof) in slabs(evidence, at_node):
                moved = shift[j] + ratio[j] * location, ratio[j] * scale, mass[owners[j]] * part
                found.setdefault(joint.columns[j], []).append(TMixture(*moved, dof))
        for column, mixtures in found.items():
            location, scale, weight, dof = map(np.concatenate, zip(*mixtures, strict=True))
            yield column, TMixture(location, scale, weight / weight.sum(), dof)

    def _candidates(self, count: int) -> np.ndarray:
        if len(self.findings.top) >= min(count, 2**self.problem.restricted.log2_count - 0.5):
            return self.findings.top[:count]
        return distinct(*(node.enumeration.best(count) for _, node in self._nodes()))[0]

    def joint(self, terms: np.ndarray) -> np.ndarray:
        parts = [
            weight * node.enumeration.joint(terms, float(node.findings.log_total))
            for weight, node in self._nodes()
        ]
        return np.sum(parts, axis=0)

    def any_of(self, sets: np.ndarray) -> np.ndarray:
        parts = [
            weight * node.enumeration.any_of(sets, float(node.findings.log_total))
            for weight, node in self._nodes()
        ]
        return np.sum(parts, axis=0)


def within(solution: CorrelatedSolution, model: np.ndarray) -> QuadratureSolution:
    """The posterior within one model."""
    options = replace(solution.options, cores=1)
    return solve(solution.problem.only(model), options, solution.lattice.centre)


def solve(
    problem: Problem, options: SamplerOptions, start: np.ndarray | None = None
) -> QuadratureSolution:
    joint = problem.correlated()
    start = np.zeros(len(problem.noise.names)) if start is None else start
    enumerations = _Enumerations(problem, joint, options)
    models = enumerations.pilot(start)
    pilot = partial(joint.narrowed(models).log_weights, models)
    lattice, peaks = fit_lattice(pilot, start)
    check_noise_is_left(problem, peaks[0])
    rule = cover(enumerations.log_total, cover(pilot, lattice, peaks).lattice, peaks)
    log_total = log_sum(rule.logs)
    log_weight = rule.logs[:, 0] - log_total
    nodes = [enumerations.at(theta) for theta in rule.lattice.theta(rule.indices)]
    findings = _mixed(problem, joint, nodes, log_weight, log_total)
    extras = {
        "lattice": np.array(rule.lattice),
        "indices": rule.indices,
        "weight": np.exp(log_weight),
    }
    solution = QuadratureSolution(problem, "exact", "auto", options, findings, None, extras)
    return solution.knowing(joint_evidence=joint, enumerations=enumerations)


def _mixed(
    problem: Problem,
    joint: CorrelatedEvidence,
    nodes: list[_Node],
    log_weight: np.ndarray,
    log_total: np.ndarray,
) -> Findings:
    """The nodes' findings, averaged in the units of the problem's own regression."""

    def stacked(field: str) -> np.ndarray:
        return np.array([getattr(node.findings, field) for node in nodes])

    weight = np.exp(log_weight)
    log_in, log_out = (log_weight[:, None] + stacked(side) for side in ("log_in", "log_out"))
    owners = column_owners(nodes[0].enumeration.evidence)
    given = np.column_stack([share(log_in, log_sum(log_in, axis=0)), weight])[:, owners]
    units = [in_common_units(problem, joint, node.regression) for node in nodes]
    shift, ratio = np.array(units).transpose(1, 0, 2)
    means = shift + ratio * stacked("mean")
    mean = (given * means).sum(axis=0)
    return Findings(
        log_in=np.minimum(log_sum(log_in, axis=0) - log_sum(log_weight), 0),
        log_out=np.minimum(log_sum(log_out, axis=0), 0),
        sizes=weight @ stacked("sizes"),
        present=np.minimum(weight @ stacked("present"), 1),
        absent=weight @ stacked("absent"),
        mean=mean,
        variance=(given * (ratio**2 * stacked("variance") + (means - mean) ** 2)).sum(axis=0),
        top=_top(nodes, log_weight),
        log_total=log_total,
        skipped=np.array(weight @ stacked("skipped")),
    )


def _top(nodes: list[_Node], log_weight: np.ndarray) -> np.ndarray:
    """The best models of the heavier nodes, by their weight on those."""
    heavy = np.flatnonzero(log_weight > log_weight.max() - 4)
    heavy = heavy[np.argsort(-log_weight[heavy], kind="stable")[:16]]
    models = distinct(*(nodes[j].findings.top for j in heavy))[0]
    logs = [
        nodes[j].enumeration.evidence.fit(models, solve=False).log_weight
        + (log_weight[j] - nodes[j].findings.log_total)
        for j in heavy
    ]
    order = np.argsort(-log_sum(np.array(logs), axis=0), kind="stable")
    return models[order[: len(nodes[heavy[0]].findings.top)]]


def _pick(chances: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """For each column of ``chances``, the row in which its running sum passes a level."""
    return np.minimum((np.cumsum(chances, axis=0) < levels).sum(axis=0), len(chances) - 1)
