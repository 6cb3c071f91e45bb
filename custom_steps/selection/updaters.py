"""Between a PyMC point and the chain that serves a selection's family and noise."""

from collections import deque
from dataclasses import replace
from typing import Any

import numpy as np

from bayesift.custom_steps.base.chain_step import Point
from bayesift.custom_steps.base.parts import BoundPart
from bayesift.custom_steps.selection.chain import GammaChain, as_models
from bayesift.custom_steps.selection.correlated import CorrelatedEvidence, centred_rows
from bayesift.custom_steps.selection.evidence import Evidence, Parameters
from bayesift.custom_steps.selection.glm.chain import GlmChain
from bayesift.custom_steps.selection.listing import all_if_few
from bayesift.custom_steps.selection.part import ZellnerPart
from bayesift.custom_steps.selection.regression import Reduction
from bayesift.custom_steps.selection.search import search
from bayesift.data.errors import DataError

#: The values of a part's variables by role, and the same as entries of a point.
Drawn = tuple[dict[str, Any], Point]

# The most transitions that are made ahead of their turn, and the most entries that they hold.
_MOST_AHEAD, _MOST_CELLS = 1024, 2**17
_DRAWS_A_MOVE = 4


class Updater:
    """One part within one chain. With no ``point``, it makes a trial run with no offset."""

    def __init__(self, bound: BoundPart, rng: np.random.Generator, point: Point | None) -> None:
        assert isinstance(bound.part, ZellnerPart)
        self.bound, self.part, self.rng, self.X = bound, bound.part, rng, bound.data("X")
        if self.X.shape[1] != len(self.part.centre) or not np.isfinite(self.X).all():
            raise DataError(
                f"'{self.part.data['X']}' needs finite values in {len(self.part.centre)} columns."
            )
        self.observed = bound.read(len(self.X))
        self.offset = np.zeros(len(self.X)) if point is None else bound.offset(point)

    def draw(self, point: Point, tuning: bool) -> Drawn:
        """Make one transition from ``point``."""
        raise NotImplementedError

    def follow(self, point: Point) -> None:
        """Take note that a ridge move has changed γ and the coefficients."""

    def expanded(
        self, models: np.ndarray, members: np.ndarray, values: np.ndarray
    ) -> dict[str, np.ndarray]:
        """γ and the coefficients of some draws, from the kernels' padded lists."""
        part, count = self.part, len(models)
        gamma = np.zeros((count, len(part.space.log_odds) + 1), np.int8)
        np.put_along_axis(gamma, models, 1, axis=1)
        row, slot = np.nonzero(members > 0)
        columns, slopes = part.form.order[members[row, slot] - 1], values[row, slot]
        raw = self.rng.standard_normal((count, len(part.pseudo_prior_sd))) * part.pseudo_prior_sd
        raw[row, columns] = slopes
        centred = values[:, 0] + np.bincount(row, part.centre[columns] * slopes, count)
        return {"gamma": gamma[:, :-1].copy(), "beta_raw": raw, "centred_intercept": centred}


class GaussianUpdater(Updater):
    """Draws γ with all else integrated out, and then the rest given γ.

    Unless an offset moves, the chain depends on nothing but γ. It then runs ahead, so that many
    draws share the cost of each call. They are dropped if the caller changes γ. If the models are
    also few, they are scored once, and the draws are independent.
    """

    def __init__(
        self, bound: BoundPart, sampler: str, rng: np.random.Generator, point: Point | None
    ) -> None:
        super().__init__(bound, rng, point)
        part = self.part
        self.reduction = Reduction(self.X, self.observed.weights, part.form)
        regression = self.reduction.regression(self.observed.y - self.offset)
        listed, fixed = part.listed, not (bound.moving or self.observed.noise.dependent)
        if listed is None and sampler == "auto" and fixed:
            listed = all_if_few(part.space)
        self.chain = GammaChain(Evidence(part.prior, regression, part.space), sampler, listed)
        self._ahead: deque[Drawn] = deque()
        # The γ that the next of those starts from, and how many have followed each other.
        self._expected, self._streak, self._tuning = b"", 0, True
        self._most = 1 if bound.moving else max(min(_MOST_AHEAD, _MOST_CELLS // self.X.shape[1]), 1)

    def draw(self, point: Point, tuning: bool) -> Drawn:
        key = self.bound.keys["gamma"]
        given = point[key] if point else np.zeros(self.chain.evidence.p, np.int8)
        if not point or given.tobytes() != self._expected:
            given = self._checked(given.astype(np.int8), tuning)
            self._ahead.clear()
            self._streak = 0
        if tuning != self._tuning:
            self._ahead.clear()
        if not self._ahead:
            if self.bound.moving and point:
                self._respond(self.observed.y - self.bound.offset(point))
            self._run(given, tuning, min(1 + 32 * self._streak, self._most))
        drawn, changes = self._ahead.popleft()
        self._expected, self._streak, self._tuning = (
            changes[key].tobytes(),
            self._streak + 1,
            tuning,
        )
        return drawn, changes

    def follow(self, point: Point) -> None:
        self._expected = point[self.bound.keys["gamma"]].tobytes()

    def _checked(self, gamma: np.ndarray, tuning: bool) -> np.ndarray:
        """Where to go on from, given a γ that is not the chain's own."""
        if self.part.listed is not None:
            return gamma
        if not self._expected and tuning and not gamma.any():
            # Among very many terms, no chain from a random start may find the best models.
            wide = self.chain.sampler == "wide"
            return search(self.chain.evidence, None) if wide else self.chain.scatter(self.rng)
        if gamma.any() and not self.chain.allows(gamma):
            raise DataError("gamma is at a model of no probability. Start it elsewhere.")
        return gamma

    def _respond(self, response: np.ndarray) -> None:
        self.chain.evidence = self.chain.evidence.responding(self.reduction.regression(response))

    def _run(self, gamma: np.ndarray, tuning: bool, count: int) -> None:
        lists = []
        while count:
            gamma, models, *_ = self.chain.run(gamma, self.rng, tuning, count)
            lists.append(models)
            count -= len(models)
        width = max(models.shape[1] for models in lists)
        padded = [np.pad(m, [(0, 0), (0, width - m.shape[1])], constant_values=-1) for m in lists]
        self._queue(np.concatenate(padded), {})

    def _queue(self, models: np.ndarray, others: dict[str, np.ndarray]) -> None:
        parameters = self.chain.evidence.draw(models, self.rng) if self.part.derived else None
        if parameters is None:
            nothing = np.zeros((len(models), 1))
            parameters = Parameters(nothing.astype(int), nothing, nothing[:, 0], nothing[:, 0])
        values = self.expanded(models, parameters.members, parameters.values)
        values |= {"sigma": parameters.sigma, "g": parameters.g, **others}
        packed = self.bound.pack(values)
        # Only a ridge move or the groups' effects read the values by role.
        read = values if self.bound.moving or others else {}
        for i in range(len(models)):
            drawn = read and {role: value[i] for role, value in read.items()}
            self._ahead.append((drawn, {key: value[i, ...] for key, value in packed.items()}))


class CorrelatedUpdater(GaussianUpdater):
    """The same on whitened rows, after a move of the noise's parameters given γ.

    That move costs as much as several draws, so unless an offset moves, a few draws share one.
    """

    def __init__(
        self, bound: BoundPart, sampler: str, rng: np.random.Generator, point: Point | None
    ) -> None:
        super().__init__(bound, sampler, rng, point)
        self._most = min(self._most, _DRAWS_A_MOVE)
        self._theta = rng.normal(0, 1, len(self.observed.noise.names))
        self._respond(self.observed.y - self.offset)

    def _respond(self, response: np.ndarray) -> None:
        _, weights, _, noise = self.observed
        rows = centred_rows(self.X, response, weights)
        self._joint = CorrelatedEvidence(self.chain.evidence, self.part.form, noise, rows)

    def _run(self, gamma: np.ndarray, tuning: bool, count: int) -> None:
        noise, listed = self.observed.noise, self.part.listed
        model = as_models(gamma[None])[0] if listed is None or self._streak else listed[0]
        self._theta = self._joint.redraw(self._theta, model, self.rng)
        self.chain.evidence = self._joint.at(self._theta).evidence
        models = self.chain.run(gamma, self.rng, tuning, count).models
        values = np.outer(noise.constrain(self._theta), np.ones(len(models)))
        self._queue(models, dict(zip(noise.names, values, strict=True)))


class GlmUpdater(Updater):
    """Runs the chain of the other families, which holds all the part's variables itself."""

    def __init__(self, bound: BoundPart, rng: np.random.Generator, point: Point | None) -> None:
        super().__init__(bound, rng, point)
        rows = replace(self.observed.rows, offset=self.offset)
        self.chain = GlmChain(self.part.target_of(self.X, self.observed.y, rows), rng)

    def draw(self, point: Point, tuning: bool) -> Drawn:
        chain = self.chain
        if self.bound.moving and point:
            chain.respond(self.bound.offset(point))
        chain.advance(tuning)
        members = chain.active()[0]
        lists = np.flatnonzero(chain.gamma), members, chain.coefficients()[members]
        expanded = self.expanded(*(values[None] for values in lists))
        drawn = {role: values[0] for role, values in expanded.items()} | chain.values()
        return drawn, self.bound.pack(drawn)

    def follow(self, point: Point) -> None:
        part, keys = self.part, self.bound.keys
        gamma = point[keys["gamma"]]
        beta = np.r_[gamma, 1][part.term_of_column] * point[keys["beta_raw"]]
        intercept = point[keys["centred_intercept"]] - part.centre @ beta
        self.chain.write(gamma, np.r_[intercept, beta[part.form.order]], {})


def updater_of(
    bound: BoundPart, sampler: str, rng: np.random.Generator, point: Point | None
) -> Updater:
    """A new chain for a part, on the model's present data."""
    if not bound.part.family.is_gaussian:
        if sampler != "auto":
            raise DataError(f"sampler={sampler!r} is for the gaussian family. Leave it out.")
        return GlmUpdater(bound, rng, point)
    correlated = bound.read(len(bound.data("X"))).noise.dependent
    return (CorrelatedUpdater if correlated else GaussianUpdater)(bound, sampler, rng, point)
