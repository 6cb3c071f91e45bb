"""The posterior under a noise structure, by sampling γ and θ in turn.

θ keeps to the nodes of a quadrature, which changes γ's posterior by less than 1e-4. The chains
then come back to the same few whitened problems, which are worked out once for them all.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from bayesift.analysis.diagnostics import R_HAT_LIMIT
from bayesift.analysis.sampling import SamplerOptions, run_chains
from bayesift.analysis.selection.conditionals import Batcher, Report, pool
from bayesift.analysis.selection.drawn import drawn_findings
from bayesift.analysis.selection.noise.exact import within
from bayesift.analysis.selection.noise.lattice import Lattice, fit_lattice
from bayesift.analysis.selection.noise.solution import (
    CorrelatedSolution,
    check_noise_is_left,
    draw_parameters,
    node_logs,
)
from bayesift.analysis.selection.solution import Solution
from bayesift.analysis.selection.total import recaptured_total
from bayesift.custom_steps.selection.chain import GammaChain, as_models
from bayesift.custom_steps.selection.correlated import CorrelatedEvidence
from bayesift.models.selection.problem import Problem, pad, possible_models

# θ is drawn among so many neighbouring nodes, once in so many draws: more rarely if the whitened
# problems are too large to keep.
_WINDOW, _OFTEN, _SELDOM = 4, 4, 16
_NODES_PER_AXIS = 12
_PILOT_ROUNDS, _PILOT_DRAWS = 3, 8
# Draws of θ with a smaller standard deviation than this, in steps, call for a finer lattice.
_LEAST_SPREAD, _MOST_REFINEMENTS = 0.6, 3


class _Step(NamedTuple):
    report: Report
    index: np.ndarray


class _Chain:
    def __init__(
        self,
        joint: CorrelatedEvidence,
        lattice: Lattice,
        sampler: str,
        listed: np.ndarray | None,
        draws: int,
        rng: np.random.Generator,
    ) -> None:
        self.joint, self.lattice, self.rng, self.batcher = joint, lattice, rng, Batcher(draws)
        self.index, self.turn = rng.integers(-2, 3, len(lattice.centre)), 0
        self.kept = joint.room >= _NODES_PER_AXIS ** len(self.index)
        evidence = joint.at(lattice.theta(self.index)).evidence
        self.chain = GammaChain(evidence, sampler, listed, averages=True)
        self.gamma = self.chain.scatter(rng)

    def advance(self, tuning: bool) -> _Step:
        made = self.chain.run(self.gamma, self.rng, tuning)
        batch = None if tuning else self.batcher.add(made.inclusion, made.log_out)
        step = _Step(Report(made.models, batch), self.index)
        self.gamma, self.turn = made.gamma, self.turn + 1
        if self.turn % (_OFTEN if self.kept else _SELDOM) == 0:
            self._move_theta()
        return step

    def _move_theta(self) -> None:
        """Gibbs sampling within a window of nodes, which is placed at random round the node."""
        model = as_models(self.gamma[None])
        joint = self.joint if self.kept else self.joint.narrowed(model)
        for direction in np.eye(len(self.index), dtype=int):
            offsets = np.arange(_WINDOW) - self.rng.integers(_WINDOW)
            window = self.index + offsets[:, None] * direction
            logs = node_logs(joint, model, self.lattice, window)[:, 0]
            self.index = window[np.argmax(logs + self.rng.gumbel(size=_WINDOW))]
        self.chain.evidence = self.joint.at(self.lattice.theta(self.index)).evidence


class SampledSolution(CorrelatedSolution):
    """``extras`` also holds the ``r_hat`` of each of θ's entries."""

    def given(self, model: np.ndarray) -> Solution:
        return within(self, model)

    def unsettled(self) -> str | None:
        if (worst := self.extras["r_hat"].max()) <= R_HAT_LIMIT:
            return None
        name = self.problem.noise.names[self.extras["r_hat"].argmax()]
        return f"{name} (R-hat {min(worst, 99):.2f})"


def solve(problem: Problem, sampler: str, options: SamplerOptions) -> SampledSolution:
    joint, listed = problem.correlated(), possible_models(problem)
    lattice = _pilot(problem, joint, sampler, np.random.default_rng([options.random_seed, 5]))
    for remaining in reversed(range(_MOST_REFINEMENTS)):
        start = partial(_Chain, joint, lattice, sampler, listed, options.draws)
        chains = run_chains(start, options)
        places = np.array([[step.index for step in chain] for chain in chains])
        check_noise_is_left(problem, lattice.theta(np.median(places, axis=(0, 1))))
        coarse = places.std(axis=(0, 1)) < _LEAST_SPREAD
        if not (remaining and coarse.any() and options.draws >= 100):
            break
        lattice = lattice._replace(centre=lattice.theta(places.mean(axis=(0, 1)))).halved(coarse)

    pooled = pool([[step.report for step in chain] for chain in chains])
    sample, flat = pooled.sample, places.reshape(-1, places.shape[-1])
    indices, nodes, counts = np.unique(flat, axis=0, return_inverse=True, return_counts=True)
    extras = {
        "lattice": np.array(lattice),
        "indices": indices,
        "weight": counts / len(flat),
        "r_hat": _split_r_hat(places),
    }
    rows, nodes, rng = sample.draws.ravel(), nodes.ravel(), [options.random_seed, 1]
    narrow, models = joint.narrowed(sample.models), sample.models[rows]
    draws = draw_parameters(problem, narrow, extras, models, nodes, np.random.default_rng(rng))

    # A state of the chain is a model at a node, and its weight is known.
    states, state = np.unique(nodes * len(sample.models) + rows, return_inverse=True)
    node, row = np.divmod(states, len(sample.models))
    log_weight = np.concatenate(
        [
            node_logs(narrow, sample.models[row[node == j]], lattice, [index])[0]
            for j, index in enumerate(indices)
        ]
    )
    rough = np.bincount(rows, (log_weight - np.log(extras["weight"][node]))[state])
    top = sample.models[np.argsort(-rough / np.bincount(rows), kind="stable")]
    log_total = recaptured_total(log_weight, state.reshape(sample.draws.shape))
    findings = drawn_findings(problem, pooled, draws, top, log_total)
    solution = SampledSolution(problem, "mcmc", sampler, options, findings, pooled.mixing, extras)
    return solution.knowing(sample=sample, draws=draws, joint_evidence=joint)


def _pilot(
    problem: Problem, joint: CorrelatedEvidence, sampler: str, rng: np.random.Generator
) -> Lattice:
    """An evenly spaced lattice, from a few rounds of drawing γ at the best θ so far."""
    listed = possible_models(problem)
    models, theta = pad([[]]) if listed is None else listed, np.zeros(len(problem.noise.names))
    gamma, chain = np.zeros(len(problem.free), np.int8), GammaChain(joint.evidence, sampler, listed)
    for remaining in reversed(range(_PILOT_ROUNDS)):
        weights = partial(joint.narrowed(models).log_weights, models)
        lattice = fit_lattice(weights, theta, coarse=True)[0]
        theta = lattice.centre
        check_noise_is_left(problem, theta)
        if remaining:
            chain.evidence = joint.at(theta).evidence
            for _ in range(_PILOT_DRAWS):
                gamma = chain.advance(gamma, rng, True)[0]
            models = as_models(gamma[None])
    return lattice._replace(reach=np.full(len(theta), 1e3))


def _split_r_hat(places: np.ndarray) -> np.ndarray:
    """Of (chain, draw, axis), with the halves of each chain as chains."""
    half = places.shape[1] // 2
    if half < 2:
        return np.full(places.shape[2], np.inf)
    halves = np.concatenate([places[:, :half], places[:, -half:]])
    within = np.maximum(halves.var(axis=1, ddof=1).mean(axis=0), 1e-12)
    return np.sqrt((half - 1) / half + halves.mean(axis=1).var(axis=0, ddof=1) / within)
