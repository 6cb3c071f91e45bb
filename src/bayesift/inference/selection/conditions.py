"""What the exact and the sampled posterior share when the noise has parameters θ."""

from functools import cached_property, partial

import numpy as np

from bayesift.custom_steps.selection.correlated import CorrelatedEvidence
from bayesift.custom_steps.selection.regression import Regression
from bayesift.data.errors import DataError
from bayesift.inference.selection.lattice import Lattice, log_integrals, quantiles
from bayesift.inference.selection.posterior import ScaledSolution
from bayesift.inference.selection.states import Draws, ModelScores
from bayesift.models.selection.problem import Problem

# The best models are sought among so many times as many as are asked for, and at least so many.
_SPARE, _FEWEST_SCORED = 4, 32
# A model this far below the best, in logarithms, may peak beyond the posterior's nodes.
_COVERED = 7.0
# A logit past which a share of the variance is rounding error.
_NO_NOISE_LEFT = 25.0


def check_noise_is_left(problem: Problem, theta: np.ndarray) -> None:
    """Refuse a posterior that runs off to a correlation of 1, where it is improper."""
    if np.abs(theta).max() > _NO_NOISE_LEFT:
        within = "within a group" if problem.table.rows.groups else "from one time to the next"
        raise DataError(
            f"The terms leave no noise {within}, so the rows repeat each other. Keep one row of "
            "each group, or remove the term that the response was computed from."
        )


class CorrelatedSolution(ScaledSolution):
    """θ is integrated on a lattice.

    ``extras`` holds the ``lattice``, and the ``indices`` and posterior ``weight`` of its nodes.
    """

    @cached_property
    def joint_evidence(self) -> CorrelatedEvidence:
        return self.problem.correlated()

    @property
    def lattice(self) -> Lattice:
        return Lattice(*self.extras["lattice"])

    @property
    def thetas(self) -> np.ndarray:
        return self.lattice.theta(self.extras["indices"])

    def scores(self, models: np.ndarray) -> ModelScores:
        """R² is that of the rows whitened at θ's posterior mode."""
        whole = (
            self.problem.uncapped.correlated() if self._too_wide(models) else self.joint_evidence
        )
        joint, mode = whole.narrowed(models), self.thetas[self.extras["weight"].argmax()]
        fits = joint.at(mode).evidence.fit(models, solve=False)
        log_weight = log_integrals(partial(joint.log_weights, models), self.lattice)
        return ModelScores(log_weight - fits.log_prior, fits.log_prior, np.clip(1 - fits.rss, 0, 1))

    def _too_wide(self, models: np.ndarray) -> bool:
        widths = self.joint_evidence.evidence.widths
        return bool(widths[models].sum(axis=1).max() > self.problem.space.max_columns)

    def _candidates(self, count: int) -> np.ndarray:
        """Models among which are the ``count`` best, roughly in order."""
        return self.findings.top[:count]

    def best(self, count: int) -> np.ndarray:
        models = self._candidates(max(_SPARE * count, _FEWEST_SCORED))
        joint = self.joint_evidence.narrowed(models)
        logs = np.logaddexp.reduce(node_logs(joint, models, self.lattice, self.extras["indices"]))
        if np.sort(logs)[-count:][0] < logs.max() - _COVERED:
            logs = self.scores(models).log_weight
        return models[np.argsort(-logs, kind="stable")[:count]]

    def _draws_at(self, nodes: np.ndarray, rng: np.random.Generator) -> Draws:
        """Everything else, given each draw's model and its node."""
        models, thetas = self.sample.models[self.sample.draws.ravel()], self.thetas
        joint = self.joint_evidence.narrowed(models)
        width = self.problem.form.base + joint.evidence.widths[models].sum(axis=1).max()
        members, values = np.full((len(nodes), width), -1, np.int32), np.zeros((len(nodes), width))
        sigma, g = np.empty((2, len(nodes)))
        for node in np.unique(nodes):
            rows = np.flatnonzero(nodes == node)
            drawn = joint.at(thetas[node]).evidence.draw_many(models[rows], rng)
            used = drawn.members.shape[1]
            members[rows, :used] = np.r_[joint.columns, -1][drawn.members]
            values[rows, :used], sigma[rows], g[rows] = drawn.values, drawn.sigma, drawn.g
        weight = self.extras["weight"]
        places = [_smoothed(axis, weight, nodes, rng) for axis in self.extras["indices"].T]
        noise = noise_values(self.problem, self.lattice.theta(np.column_stack(places)))
        return Draws(members, values, {"sigma": sigma, "g": g, **noise})


def node_logs(
    joint: CorrelatedEvidence, models: np.ndarray, lattice: Lattice, indices: np.ndarray
) -> np.ndarray:
    """(nodes, models): the terms of each model's integral over θ, in logarithms."""
    logs = joint.log_weights_at(models, lattice.theta(indices))
    return logs + lattice.log_volume(indices)[:, None]


def in_common_units(
    problem: Problem, joint: CorrelatedEvidence, whitened: Regression
) -> tuple[np.ndarray, np.ndarray]:
    """By column of ``joint``: the shift and the factor to the units of the problem's regression."""
    common, shift = problem.regression, np.zeros(len(joint.columns))
    shift[0] = (whitened.y_centre - common.y_centre) / common.unit[0]
    return shift, whitened.unit / common.unit[joint.columns]


def noise_values(problem: Problem, thetas: np.ndarray) -> dict[str, np.ndarray]:
    """ρ, φ and the like by name, for each row of ``thetas``."""
    noise = problem.noise
    # A structure of one parameter maps each entry by itself.
    one = len(noise.names) == 1
    values = noise.constrain(thetas) if one else np.array(list(map(noise.constrain, thetas)))
    return dict(zip(noise.names, values.T, strict=True))


def _smoothed(
    indices: np.ndarray, weight: np.ndarray, nodes: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Spread the draws at each node over its own stretch of the smooth density's quantiles."""
    mass = np.bincount(indices - indices.min(), weight)
    place = indices[nodes] - indices.min()
    levels = np.cumsum(mass)[place] - rng.random(len(nodes)) * mass[place]
    return quantiles(indices, weight, levels / mass.sum())
