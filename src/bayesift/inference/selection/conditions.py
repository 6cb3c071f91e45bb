"""Mixing Gaussian posteriors over conditions.

A condition fixes whatever keeps the evidence from having a closed form, such as the correlation
within groups. Under each one the rows are an ordinary regression, in units of its own. These
functions bring what was found under each to the problem's units, and average it.
"""

from collections.abc import Iterator, Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np

from bayesift.custom_steps.selection.evidence import Evidence
from bayesift.inference.selection import mixtures
from bayesift.inference.selection.mixtures import TMixture
from bayesift.inference.selection.states import Draws, Sample, Summaries, distinct
from bayesift.inference.selection.tally import Tally, share
from bayesift.models.selection.problem import Problem

# For intervals, a model that weighs less than this is taken under one condition only.
_LIGHT = 1 / 256
#: Intervals and drawn models come from about so many conditions. The lighter ones are thinned.
MOST_CONDITIONS = 48


class Condition(NamedTuple):
    """The regression under one condition.

    It may hold only some of the problem's ``columns``. A coefficient there is ``shift + ratio``
    times itself in the problem's units.
    """

    evidence: Evidence
    columns: np.ndarray
    shift: np.ndarray
    ratio: np.ndarray

    @classmethod
    def of(cls, problem: Problem, evidence: Evidence, columns: np.ndarray) -> "Condition":
        """Work out the change of units from ``evidence`` to ``problem``."""
        common, own, shift = problem.regression, evidence.regression, np.zeros(len(columns))
        shift[0] = (own.y_centre - common.y_centre) / common.unit[0]
        return cls(evidence, columns, shift, own.unit / common.unit[columns])


def mix_tallies(owners: np.ndarray, parts: Sequence[tuple[Condition, Tally]]) -> Tally:
    """The sum of tallies, whose weights already include those of their conditions."""

    def in_common_units(condition: Condition, tally: Tally) -> Tally:
        mean, variance = np.zeros((2, len(owners)))
        mean[condition.columns] = condition.shift + condition.ratio * tally.mean
        variance[condition.columns] = condition.ratio**2 * tally.variance
        return tally.with_moments(mean, variance)

    moved = (in_common_units(*part) for part in parts)
    return reduce(lambda first, second: first.merged(second, owners, 1), moved)


def mix_samples(
    whole: Summaries,
    weight: np.ndarray,
    parts: Sequence[tuple[Summaries, Sample]],
    chosen: np.ndarray,
) -> Sample:
    """One sample of models from those under each condition, which has a posterior ``weight``.

    ``chosen`` is the condition of each draw, (chain, draw).
    """
    models, places = distinct(*(sample.models for _, sample in parts))
    total, term_weight = np.zeros(len(models)), np.zeros(models.shape)
    draws = np.zeros_like(parts[0][1].draws)
    for j, ((summaries, sample), rows) in enumerate(zip(parts, places, strict=True)):
        given_term = np.r_[weight[j] * share(summaries.log_in, whole.log_in), 0]
        np.add.at(total, rows, weight[j] * sample.weight)
        slots = term_weight[:, : sample.models.shape[1]]
        np.add.at(slots, rows, given_term[sample.models] * sample.term_weight)
        draws[chosen == j] = rows[sample.draws[chosen == j]]
    return Sample(models, total, term_weight, draws)


def mix_slabs(
    sample: Sample, conditions: Iterator[Condition], chance: np.ndarray
) -> Iterator[tuple[int, TMixture]]:
    """Each column's posterior given that it is in.

    ``chance`` is the posterior of the condition given each of the sample's models, (conditions,
    models).
    """
    light, chance = np.flatnonzero(sample.heaviest_weight < _LIGHT), chance.copy()
    for heavy in np.flatnonzero(sample.heaviest_weight >= _LIGHT):
        chance[:, heavy] = mixtures.thinned(chance[:, heavy], MOST_CONDITIONS)
    taken = pick(chance[:, light], mixtures.turns(len(light)))
    chance[:, light] = np.arange(len(chance))[:, None] == taken
    found: dict[int, list[TMixture]] = {}
    for (evidence, columns, shift, ratio), row in zip(conditions, chance, strict=True):
        if not (here := row > 1e-6).any():
            continue
        models, term_weight = sample.models[here], (row[:, None] * sample.term_weight)[here]
        part = Sample(models, (row * sample.weight)[here], term_weight, sample.draws)
        mass = np.bincount(models.ravel() % (evidence.p + 1), term_weight.ravel(), evidence.p + 1)
        mass[-1] = part.weight.sum()
        mass = mass[evidence.column_owners]
        for j, (location, scale, weight, dof) in mixtures.slabs(evidence, part):
            moved = TMixture(
                shift[j] + ratio[j] * location, ratio[j] * scale, mass[j] * weight, dof
            )
            found.setdefault(columns[j], []).append(moved)
    for column, parts in found.items():
        location, scale, weight, dof = map(np.concatenate, zip(*parts, strict=True))
        yield column, TMixture(location, scale, weight / weight.sum(), dof)


def draw_under(
    models: np.ndarray,
    parts: Iterator[tuple[Condition, np.ndarray]],
    width: int,
    rng: np.random.Generator,
) -> Draws:
    """Draw the coefficients, σ and g for each of ``models``, of at most ``width`` columns.

    ``parts`` pairs each condition with the positions of the models that are under it.
    """
    members, values = np.full((len(models), width), -1, np.int32), np.zeros((len(models), width))
    sigma, g = np.empty((2, len(models)))
    for condition, rows in parts:
        drawn = condition.evidence.draw_many(models[rows], rng)
        used = drawn.members.shape[1]
        members[rows, :used] = np.r_[condition.columns, -1][drawn.members]
        values[rows, :used], sigma[rows], g[rows] = drawn.values, drawn.sigma, drawn.g
    # The information criteria have no g.
    return Draws(members, values, {"sigma": sigma} | ({"g": g} if np.isfinite(g).all() else {}))


def pick(chances: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """For each column of ``chances``, the row in which its running sum passes a level."""
    return np.minimum((np.cumsum(chances, axis=0) < levels).sum(axis=0), len(chances) - 1)
