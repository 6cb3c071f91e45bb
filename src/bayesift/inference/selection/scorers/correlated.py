"""Single models of a Gaussian response whose rows are correlated, with parameters θ.

θ is integrated on a lattice, and each of its nodes is a condition. A known correlation has no θ,
and its lattice is a single node.
"""

from collections.abc import Iterator
from functools import partial

import numpy as np
from scipy.special import softmax

from bayesift.custom_steps.selection.correlated import CorrelatedEvidence
from bayesift.data.errors import DataError
from bayesift.inference.selection.conditions import Condition, draw_under, mix_slabs, pick
from bayesift.inference.selection.lattice import Lattice, log_integrals, quantiles
from bayesift.inference.selection.mixtures import Slab
from bayesift.inference.selection.posterior import Scorer
from bayesift.inference.selection.states import Draws, ModelScores, Sample
from bayesift.models.selection.problem import Problem

# The best models are sought among so many times as many as are asked for, and at least so many.
_SPARE, _FEWEST_SCORED = 4, 32
# A model this far below the best, in logarithms, may peak beyond the posterior's nodes.
_COVERED = 7.0
# A logit past which a share of the variance is rounding error.
_NO_NOISE_LEFT = 25.0
_LEVELS = (np.arange(20_000) + 0.5) / 20_000


class CorrelatedScorer(Scorer):
    """``indices`` are the nodes of ``lattice`` that matter, and ``weight`` is their posterior.

    If that was ``sampled``, the posterior's draws serve for the coefficients and for θ.
    """

    def __init__(
        self,
        problem: Problem,
        joint: CorrelatedEvidence,
        lattice: Lattice,
        indices: np.ndarray,
        weight: np.ndarray,
        sampled: bool,
    ) -> None:
        self.problem, self.joint, self.lattice = problem, joint, lattice
        self.indices, self.weight, self._sampled = indices, weight, sampled
        self.thetas = lattice.theta(indices)
        #: θ at the most probable node.
        self.mode_theta = self.thetas[weight.argmax()]

    def scores(self, models: np.ndarray) -> ModelScores:
        """R² is that of the rows whitened at θ's posterior mode."""
        widest = self.joint.evidence.widths[models].sum(axis=1).max()
        allowed = widest <= self.problem.space.max_columns
        joint = (self.joint if allowed else self.problem.uncapped.correlated()).narrowed(models)
        fits = joint.at(self.mode_theta).evidence.fit(models, solve=False)
        log_weight = log_integrals(partial(joint.log_weights, models), self.lattice)
        return ModelScores(log_weight - fits.log_prior, fits.log_prior, np.clip(1 - fits.rss, 0, 1))

    def shortlist(self, count: int) -> int:
        """An engine ranks models at a few nodes, so its order is rough."""
        return max(_SPARE * count, _FEWEST_SCORED)

    def ranked(self, candidates: np.ndarray, count: int) -> np.ndarray:
        joint = self.joint.narrowed(candidates)
        logs = np.logaddexp.reduce(node_logs(joint, candidates, self.lattice, self.indices))
        if np.sort(logs)[-count:][0] < logs.max() - _COVERED:
            logs = self.scores(candidates).log_weight
        return candidates[np.argsort(-logs, kind="stable")[:count]]

    def slabs(self, sample: Sample) -> Iterator[tuple[int, Slab]] | None:
        if self._sampled:
            return None
        weighted = sample.take(sample.heaviest_weight > 0)
        joint = self.joint.narrowed(weighted.models)
        conditions = (condition_at(self.problem, joint, theta) for theta in self.thetas)
        return mix_slabs(weighted, conditions, self._node_chances(joint, weighted.models))

    def parameter_values(self, name: str) -> np.ndarray | None:
        if self._sampled or self.indices.shape[1] != 1:
            return None
        places = quantiles(self.indices[:, 0], self.weight, _LEVELS)
        return self._values(places[:, None])[name]

    def draws(self, sample: Sample, seed: int, nodes: np.ndarray | None = None) -> Draws:
        """Everything else, given each drawn model and its node, which is drawn unless given."""
        rng, models = np.random.default_rng([seed, 1]), sample.drawn_models
        if nodes is None:
            rows, row = np.unique(sample.draws.ravel(), return_inverse=True)
            chances = self._node_chances(self.joint, sample.models[rows])
            nodes = pick(chances[:, row], rng.random(len(row)))
        joint = self.joint.narrowed(models)
        parts = (
            (condition_at(self.problem, joint, self.thetas[node]), np.flatnonzero(nodes == node))
            for node in np.unique(nodes)
        )
        width = self.problem.form.base + joint.evidence.widths[models].sum(axis=1).max()
        drawn = draw_under(models, parts, width, rng)
        places = [
            axis[nodes] + rng.uniform(-0.5, 0.5, len(nodes))
            if discrete
            else _smoothed(axis, self.weight, nodes, rng)
            for axis, discrete in zip(self.indices.T, self.lattice.discrete, strict=True)
        ]
        drawn.scalars.update(self._values(np.reshape(places, (-1, len(nodes))).T))
        return drawn

    def _node_chances(self, joint: CorrelatedEvidence, models: np.ndarray) -> np.ndarray:
        """The posterior of the node given each model, (nodes, models)."""
        return softmax(node_logs(joint, models, self.lattice, self.indices), axis=0)

    def _values(self, places: np.ndarray) -> dict[str, np.ndarray]:
        """ρ, φ and the like by name, at each row of ``places`` on the lattice."""
        noise, thetas = self.problem.noise, self.lattice.theta(places)
        # A structure of one parameter maps each entry by itself.
        one = len(noise.names) == 1
        values = noise.constrain(thetas) if one else np.array(list(map(noise.constrain, thetas)))
        return dict(zip(noise.names, values.T, strict=True))


def condition_at(problem: Problem, joint: CorrelatedEvidence, theta: np.ndarray) -> Condition:
    """The regression of the rows whitened at θ."""
    return Condition.of(problem, joint.at(theta).evidence, joint.columns)


def node_logs(
    joint: CorrelatedEvidence, models: np.ndarray, lattice: Lattice, indices: np.ndarray
) -> np.ndarray:
    """The terms of each model's integral over θ, in logarithms: (nodes, models)."""
    logs = joint.log_weights_at(models, lattice.theta(indices))
    return logs + lattice.log_volume(indices)[:, None]


def check_noise_is_left(problem: Problem, theta: np.ndarray) -> None:
    """Refuse a posterior that runs off to a correlation of 1, where it is improper."""
    if np.abs(theta).max(initial=0) > _NO_NOISE_LEFT:
        raise DataError(
            f"The terms leave no noise {problem.noise.scope}, so the rows repeat each other. Keep "
            "one row of each group, or remove the term that the response was computed from."
        )


def _smoothed(
    indices: np.ndarray, weight: np.ndarray, nodes: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Spread the draws at each node over its own stretch of the smooth density's quantiles."""
    mass = np.bincount(indices - indices.min(), weight)
    place = indices[nodes] - indices.min()
    levels = np.cumsum(mass)[place] - rng.random(len(nodes)) * mass[place]
    return quantiles(indices, weight, levels / mass.sum())
