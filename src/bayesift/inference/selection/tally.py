"""From weighted states to inclusion probabilities and moments, for every engine.

States are tallied in batches and the tallies merged, so memory does not grow with their number.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from bayesift.custom_steps.selection.evidence import Evidence, Fits
from bayesift.inference.selection.states import Draws, Inclusion, Summaries
from bayesift.models.selection.problem import Problem
from bayesift.models.selection.restricted_prior import indicators


def log_sum(values: np.ndarray, axis: int | None = None) -> np.ndarray:
    """``scipy.special.logsumexp``, whose overhead would double the time of a small enumeration."""
    top = np.maximum(values.max(axis=axis, keepdims=True, initial=-np.inf), -1e300)
    with np.errstate(divide="ignore"):
        return np.log(np.exp(values - top).sum(axis=axis)) + top.squeeze(axis)


def log_by_term(models: np.ndarray, log_weight: np.ndarray, p: int) -> np.ndarray:
    """The log of the total weight of the models that hold each term."""
    model, slot = np.nonzero(models >= 0)
    term, top = models[model, slot], np.full(p, -1e300)
    np.maximum.at(top, term, log_weight[model])
    with np.errstate(divide="ignore"):
        return top + np.log(np.bincount(term, np.exp(log_weight[model] - top[term]), p))


def share(log_part: np.ndarray, log_whole: np.ndarray) -> np.ndarray:
    """exp(part − whole), which is 0 where the whole has no weight."""
    return np.exp(log_part - np.maximum(log_whole, -1e300))


def joint_share(models: np.ndarray, weight: np.ndarray, terms: np.ndarray, p: int) -> np.ndarray:
    """The weight of the models that hold both of each pair of the distinct ``terms``."""
    position = np.full(p + 1, -1)
    position[terms] = np.arange(len(terms))
    held = indicators(position[models], len(terms))
    return (held.T * weight) @ held


@dataclass(frozen=True)
class Tally:
    """Sums over some models. Entry p of ``log_in`` is for all of them."""

    log_in: np.ndarray
    log_out: np.ndarray
    sizes: np.ndarray
    #: By column, given that its term is in.
    mean: np.ndarray
    variance: np.ndarray
    #: The heaviest models, best first, in the code of the engine that found them.
    top: np.ndarray
    top_log_weight: np.ndarray
    #: A bound on the weight of the models that ``log_in`` leaves out.
    log_skipped: float = -np.inf

    def inclusion(self) -> Inclusion:
        """The probabilities of the terms, among the states that were tallied."""
        log_in, log_out = self.log_in[:-1] - self.log_in[-1], self.log_out - self.log_in[-1]
        return Inclusion(np.minimum(log_in, 0), np.minimum(log_out, 0), self.sizes)

    def weighing(self, log_total: float) -> "Tally":
        """The same states, with their weights scaled to a given total."""
        factor = log_total - self.log_in[-1]
        logs = "log_in", "log_out", "top_log_weight", "log_skipped"
        return replace(self, **{name: getattr(self, name) + factor for name in logs})

    def with_moments(self, mean: np.ndarray, variance: np.ndarray) -> "Tally":
        """The same weights with other moments, and without the best models."""
        none = np.empty(0)
        return replace(self, mean=mean, variance=variance, top=none, top_log_weight=none)

    def merged(self, other: "Tally", owners: np.ndarray, keep: int) -> "Tally":
        log_in = np.logaddexp(self.log_in, other.log_in)
        old, new = share(self.log_in, log_in), share(other.log_in, log_in)
        a, b = old[owners], new[owners]
        log_weight = np.r_[self.top_log_weight, other.top_log_weight]
        best = heaviest(log_weight, keep)
        return Tally(
            log_in=log_in,
            log_out=np.logaddexp(self.log_out, other.log_out),
            sizes=old[-1] * self.sizes + new[-1] * other.sizes,
            mean=a * self.mean + b * other.mean,
            variance=a * self.variance + b * other.variance + a * b * (self.mean - other.mean) ** 2,
            top=np.concatenate([self.top, other.top])[best],
            top_log_weight=log_weight[best],
            log_skipped=np.logaddexp(self.log_skipped, other.log_skipped),
        )


def heaviest(log_weight: np.ndarray, keep: int) -> np.ndarray:
    """The positions of the ``keep`` greatest finite weights, in order, earlier ones first."""
    least, fold = -1e300, len(log_weight) // (2 * keep)
    if fold > 1:
        # The median of 2·keep group maxima is a bound that at least keep weights reach.
        maxima = log_weight[: 2 * keep * fold].reshape(fold, -1).max(axis=0)
        least = max(np.partition(maxima, keep)[keep], least)
    candidates = np.flatnonzero(log_weight >= least)
    return candidates[np.argsort(-log_weight[candidates], kind="stable")[:keep]]


@dataclass(frozen=True)
class Tallied:
    """A tally, with what it takes to draw one of its *units*: models, or groups of them.

    Entry i says that the unit ``units[unit[i]]`` has the share ``part[i]`` of the weight of the
    models that hold ``term[i]``. Every unit also has an entry for "term" p.
    """

    tally: Tally
    units: np.ndarray
    term: np.ndarray
    unit: np.ndarray
    part: np.ndarray

    @cached_property
    def _by_term(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The entries in order of term, their running share, and where each term's begin."""
        entries = np.flatnonzero(self.part > 0)
        entries = entries[np.argsort(self.term[entries], kind="stable")]
        starts = np.searchsorted(self.term[entries], np.arange(len(self.tally.log_in) + 1))
        return entries, np.r_[0.0, np.cumsum(self.part[entries])], starts

    def pick(self, terms: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """A unit for each of ``terms``, drawn given that the term is in."""
        entries, running, starts = self._by_term
        first, end = starts[terms], starts[terms + 1]
        level = running[first] + rng.random(len(terms)) * (running[end] - running[first])
        found = np.clip(np.searchsorted(running, level) - 1, first, end - 1)
        return self.units[self.unit[entries[found]]]


class Reservoir:
    """Independent draws of a unit from all that was offered, one given each of ``terms``."""

    def __init__(self, terms: np.ndarray, p: int, width: int) -> None:
        self.terms, self.log_in = terms, np.full(p + 1, -np.inf)
        self.units = np.full((len(terms), width), -1, np.int64)

    @property
    def filled(self) -> np.ndarray:
        return self.log_in[self.terms] > -np.inf

    def offer(self, source: "Tallied | Reservoir", rng: np.random.Generator) -> None:
        """Let ``source`` replace each draw with its share of the weight so far."""
        log_in = source.tally.log_in if isinstance(source, Tallied) else source.log_in
        self.log_in = np.logaddexp(self.log_in, log_in)
        chance = share(log_in, self.log_in)[self.terms]
        replaced = np.flatnonzero(rng.random(len(chance)) < chance)
        if isinstance(source, Reservoir):
            self.units[replaced] = source.units[replaced]
        elif len(replaced):
            self.units[replaced] = source.pick(self.terms[replaced], rng)


class States(NamedTuple):
    """Some weighted states: a model each, and the moments of its coefficients there."""

    models: np.ndarray
    log_weight: np.ndarray
    #: The columns of each model, padded with −1. The moments have the same shape.
    members: np.ndarray
    means: np.ndarray
    variances: np.ndarray | None = None


def tally_states(states: States, owners: np.ndarray, keep: int = 1) -> Tallied:
    """Sum over states, each of which is a unit. ``owners`` gives each column's term."""
    models, log_weight = states.models, states.log_weight
    p, count = int(owners[0]), len(models)
    holders = np.column_stack([np.full(count, p), models])
    unit, slot = np.nonzero(holders >= 0)
    term, logs = holders[unit, slot], log_weight[unit]
    top = np.full(p + 1, -1e300)
    np.maximum.at(top, term, logs)
    part = np.exp(logs - top[term])
    mass = np.bincount(term, part, p + 1)
    part /= np.maximum(mass, 1e-300)[term]
    with np.errstate(divide="ignore"):
        log_in = top + np.log(mass)
        log_out = log_in[p] + np.log1p(-np.minimum(share(log_in[:p], log_in[p]), 1))
    # Only for the terms of the best model can that subtraction lose all its digits.
    for sure in models[log_weight.argmax()]:
        if sure >= 0:
            log_out[sure] = log_sum(log_weight[(models != sure).all(axis=1)])

    held = (states.members >= 0) & np.isfinite(log_weight)[:, None]
    columns, means = states.members[held], states.means[held]
    weight = share(log_weight[np.nonzero(held)[0]], log_in[owners][columns])
    mean = np.bincount(columns, weight * means, len(owners))
    squares = (means - mean[columns]) ** 2
    if states.variances is not None:
        squares += states.variances[held]
    best = heaviest(log_weight, keep)
    sizes = (models >= 0).sum(axis=1)
    tally = Tally(
        log_in=log_in,
        log_out=log_out,
        sizes=np.bincount(sizes, share(log_weight, log_in[p]), p + 1),
        mean=mean,
        variance=np.bincount(columns, weight * squares, len(owners)),
        top=models[best],
        top_log_weight=log_weight[best],
    )
    return Tallied(tally, models, term, unit, part)


def tally_fits(
    evidence: Evidence, models: np.ndarray, fits: Fits, log_weight: np.ndarray, keep: int = 1
) -> Tallied:
    """Sum over Gaussian models, whose moments are exact."""
    states = States(models, log_weight, fits.members, *fits.moments())
    return tally_states(states, evidence.column_owners, keep)


def tally_draws(
    problem: Problem, models: np.ndarray, draws: Draws, log_weight: np.ndarray | None = None
) -> Tally:
    """Sum over draws of the coefficients, which are equally weighted by default."""
    log_weight = np.zeros(len(models)) if log_weight is None else log_weight
    states = States(models, log_weight, draws.members, problem.scaled(draws.members, draws.values))
    return tally_states(states, problem.column_owners).tally


def summarise(
    tally: Tally,
    owners: np.ndarray,
    top: np.ndarray,
    log_total: float | np.ndarray,
    inclusion: Inclusion | None = None,
) -> Summaries:
    """The posterior's summaries, from the tally of all its states.

    ``inclusion`` is a better estimate than the states' own, such as a Rao-Blackwellised one. The
    coefficients are still all averaged under the states' weights. Large ones that cancel in each
    state, such as the intercept and the slope of a column far from 0, then cancel in the means.
    """
    own = tally.inclusion()
    return Summaries(
        *(inclusion or own),
        present=np.exp(np.r_[own.log_in, 0.0])[owners],
        absent=np.exp(np.r_[own.log_out, -np.inf])[owners],
        mean=tally.mean,
        variance=tally.variance,
        top=top,
        log_total=np.asarray(log_total),
        skipped=np.array(np.exp(tally.log_skipped - tally.log_in[-1])),
    )
