"""One Markov chain on the exact posterior of a generalised linear selection."""

from collections.abc import Mapping

import numpy as np

from bayesift.custom_steps.base.nuisance import Nuisance, names_by_grouping
from bayesift.custom_steps.kernels.selection.glm import jumps, newton
from bayesift.custom_steps.kernels.selection.glm.prior import X_START
from bayesift.custom_steps.kernels.selection.glm.sweep import Position, Swept, sweep
from bayesift.custom_steps.selection.glm.target import GlmTarget
from bayesift.custom_steps.selection.glm.tuning import Planner, entry_chances
from bayesift.custom_steps.selection.tuning import draws_to_scan

# Sweeps that start from the model's mode, before the chain proper. From far out in the tail of a
# sharp likelihood, no move would be accepted.
_SETTLING = 8
_ACCEPTANCE = 0.8
_MOST_SCATTERED = 30
# A chain starts at no model of lower prior log odds: an interaction could hold a barred term in.
_BARRED = -1e6


class GlmChain:
    """Begins at the model ``start``, or at a random one. ``gamma`` is its present model."""

    def __init__(
        self, target: GlmTarget, rng: np.random.Generator, start: np.ndarray | None = None
    ) -> None:
        self.target, self._rng, self._offset = target, rng, target.offset
        self.nuisance = Nuisance(target.family, target.likelihood, target.groups, rng)
        self.gamma = self._scatter() if start is None else start.astype(np.int8)
        self._held = _workspace(target)
        self._expansion = newton.new_expansion(len(self._held[0].shear))
        self._theta = np.zeros(len(target.columns.values))
        self._theta[: target.q] = target.rough_base(target.offset)
        self._members = target.members(np.flatnonzero(self.gamma)[None])[0]
        self._scalars = self._held[0].scalars
        log_g = np.log(target.likelihood.trials.sum()) + rng.normal()
        self._scalars[jumps.X] = min(log_g, target.prior.top.min())
        self._sweeps, self._tuned, self._step = 0, 0, 0.7
        self._inclusion, self._sums = self.gamma / 2, _new_sums(target.p)
        self._planner = Planner(target)
        for _ in range(_SETTLING):
            self._settle()

    @property
    def work(self) -> float:
        """About the nanoseconds that a transition takes."""
        return 1e5 + len(self._offset) * (len(self._members) ** 2 + 30 * min(self.target.p, 50))

    def advance(self, tuning: bool) -> None:
        """Make one transition."""
        if not tuning:
            self._sweep()
            return
        self._tuned += 1
        swept, rate = self._sweep(), 3 / (self._tuned + 8)
        self._inclusion += rate * (self.take_sums()[0] - self._inclusion)
        point = self._held[(self._sweeps - 1) % len(self._held)].points[jumps.CURRENT]
        point = point[:, : len(self._offset)]
        self._weights += rate * (point[newton.WEIGHT] * self.nuisance.sigma**2 - self._weights)
        change = (swept.acceptance - _ACCEPTANCE) / np.sqrt(self._tuned + 4)
        self._step = float(np.clip(self._step * np.exp(change), 0.02, 1.0))
        if not draws_to_scan(self._tuned):
            self._replan(point)

    def take_sums(self) -> tuple[np.ndarray, np.ndarray]:
        """By term, since the last call: the sum of its chances of being in, and the log of the
        sum of those of being out. A transition counts once in each."""
        sums, self._sums = self._sums, _new_sums(self.target.p)
        return sums

    def respond(self, offset: np.ndarray) -> None:
        """Replace the whole offset, in the data's units."""
        self._offset = np.asarray(offset, float) / self.target.unit

    def use(self, target: GlmTarget) -> None:
        """Go on with other values of the same columns, at the same coefficients."""
        coefficients, level = self.coefficients(), self._level_at_events()
        self.target = self._planner.target = target
        self._theta = target.in_kernel_units(coefficients)
        # The events' mean η has a factor of its own in the kernels, and so must stay as it is.
        self._theta[0] += (level - self._level_at_events()) / target.columns.values[0, 0]

    def _level_at_events(self) -> float:
        if not self.target.family.has_risk_sets:
            return 0.0
        (members, theta), events = self.active(), self.target.likelihood.y
        return float(theta @ (self.target.columns.values[members] @ events) / events.sum())

    def active(self) -> tuple[np.ndarray, np.ndarray]:
        """The model's columns in order, and their coefficients in the kernels' units."""
        return self._members, self._theta[self._members]

    def coefficients(self) -> np.ndarray:
        """The intercept and every column's coefficient, in the data's units and ``Form.order``."""
        (members, theta), dense = self.active(), np.zeros(len(self._theta))
        dense[members] = self.target.in_data_units(members[None], theta[None])[0]
        return dense

    def values(self) -> dict[str, float | np.ndarray]:
        """g and the parameters of :class:`Nuisance`, in the data's units."""
        unit, unitless = self.target.unit, self.target.family.parameter_names
        drawn = self.nuisance.values().items()
        return {"g": self._g} | {k: v if k in unitless else v * unit for k, v in drawn}

    def write(
        self, gamma: np.ndarray, coefficients: np.ndarray, values: Mapping[str, np.ndarray]
    ) -> None:
        """Move to a state, given as ``gamma``, :meth:`coefficients` and any of :meth:`values`."""
        target, state = self.target, self.nuisance.state
        self.gamma[:] = gamma
        self._members = target.members(np.flatnonzero(gamma)[None])[0]
        held = np.zeros(len(coefficients))
        held[self._members] = coefficients[self._members]
        self._theta = target.in_kernel_units(held)
        if "g" in values and len(target.prior.table):
            k = len(self._members) - target.q
            x = np.log(max(values["g"] - target.prior.least[k], np.exp(X_START)))
            self._scalars[jumps.X] = np.clip(x, X_START, target.prior.top[k])
        for j, name in enumerate(target.family.parameter_names):
            state.scalars[j] = values.get(name, state.scalars[j])
        if "sigma" in values:
            state.scalars[-1] = values["sigma"] / target.unit
        if "effects" in values:
            state.effects[:] = values["effects"] / target.unit
        for j, name in enumerate(names_by_grouping("tau", target.groups)):
            if name in values:
                state.tau[j] = values[name] / target.unit

    @property
    def _g(self) -> float:
        prior = self.target.prior
        above = np.exp(self._scalars[jumps.X]) if len(prior.table) else 0.0
        return float(prior.least[len(self._members) - self.target.q] + above)

    @property
    def _c(self) -> float:
        return self.target.family.c or self.nuisance.sigma**2

    def _scatter(self) -> np.ndarray:
        """A random model, so that chains agree only if they mix."""
        target, space, rng = self.target, self.target.space, self._rng
        gamma = np.zeros(target.p + 1, np.int8)
        if target.listed is not None:
            gamma[target.listed[rng.integers(len(target.listed))]] = 1
            return gamma[:-1]
        gamma = gamma[:-1]
        most = min(target.p, _MOST_SCATTERED, len(self._offset) // 4)
        for term in rng.permutation(target.p)[: rng.integers(most + 1)]:
            larger = gamma.copy()
            larger[space.parents[space.parent_starts[term] : space.parent_starts[term + 1]]] = 1
            larger[term] = 1
            held = target.columns.values[target.q :][larger[target.owners] != 0]
            if (
                larger.sum() <= space.max_terms
                and space.log_odds @ larger > _BARRED
                and len(held) <= space.max_columns
                and np.linalg.eigvalsh((held * target.likelihood.trials) @ held.T)[0] > 1e-8
            ):
                gamma = larger
        return gamma

    def _settle(self) -> None:
        target, nuisance = self.target, self.nuisance
        response, offset = target.response(nuisance.parameters, nuisance.sigma), self._offset
        members, theta = self.active()
        mode = target.mode(members, response, offset + nuisance.shift(), self._g, theta)
        self._theta[members] = mode.theta
        self._weights = mode.point[newton.WEIGHT] * nuisance.sigma**2
        self._replan(mode.point)
        self._sweep()
        self._inclusion += (self.take_sums()[0] - self._inclusion) / 3

    def _replan(self, point: np.ndarray) -> None:
        gradient, weight = point[newton.GRADIENT], point[newton.WEIGHT]
        chance = entry_chances(
            self.target, self.gamma, self._members, gradient, weight, self._g * self._c
        )
        self._plan = self._planner.plan(chance, self._inclusion, self._step)

    def _sweep(self) -> Swept:
        """The groupings take turns at moving with the coefficients."""
        target, nuisance, n = self.target, self.nuisance, len(self._offset)
        turn, state, groups = self._sweeps % len(self._held), nuisance.state, nuisance.groups
        held, weights, offset = self._held[turn], self._weights / nuisance.sigma**2, self._offset
        level, variance, effects, precision = np.zeros(0, np.int64), np.zeros(0), np.zeros(0), 0.0
        if target.groups:
            first, end = groups.first[turn : turn + 2]
            level, effects = groups.effect[turn] - first, state.effects[first:end]
            precision = state.tau[turn] ** -2
            variance = 1 / (np.bincount(level, weights, len(effects)) + precision)
            weights = np.concatenate([weights, np.full(len(effects), precision)])
            if len(target.groups) > 1:
                offset = offset + nuisance.shift() - effects[level]
        response = target.response(nuisance.parameters, nuisance.sigma, precision)
        given = jumps.Given(
            response, target.columns.values, target.prior, self._c, weights, level, variance
        )
        position = Position(self.gamma, self._theta, *self._sums)
        swept: Swept = sweep(
            given,
            held,
            self._expansion,
            target.space,
            self._plan,
            position,
            offset,
            effects,
            self._rng,
        )
        self._sweeps += 1
        self._members = np.sort(held.column[held.order[: swept.size]])
        if target.groups or target.family.parameters or target.family.has_scale:
            eta = held.points[jumps.CURRENT, newton.ETA, :n]
            nuisance.parameters[:] = response.parameters
            change = nuisance.update(eta - nuisance.shift(), self._rng, *self._about_sigma(swept))
            self._theta[0] += change / target.columns.values[0, 0]
        return swept

    def _about_sigma(self, swept: Swept) -> tuple[float, float]:
        """The count and the sum of squares that the coefficients' and σ's own priors give σ."""
        prior, (a, b), q = self.target.prior, self.target.sigma_prior, self.target.q
        base = prior.base_precision @ (self._theta[:q] - prior.base_mean) ** 2
        count = swept.size - q + np.count_nonzero(prior.base_precision) + 2 * a
        return count, swept.squares / self._g + base + 2 * b


def _new_sums(p: int) -> tuple[np.ndarray, np.ndarray]:
    return np.zeros(p), np.full(p, -np.inf)


def _workspace(target: GlmTarget) -> list[jumps.Held]:
    """Room for a sweep with each grouping. Pages that no model reaches are never touched."""
    space, n = target.space, len(target.offset)
    widths, needing = (
        np.diff(space.starts),
        np.repeat(np.arange(target.p), np.diff(space.parent_starts)),
    )
    with_parents = widths + np.bincount(needing, widths[space.parents], target.p)
    changing = int(max(2 * widths.max(), with_parents.max()))
    most = space.max_columns
    if target.listed is not None:
        changing = most = max(target.members(target.listed).shape[1] - target.q, 1)
    slots = min(len(target.columns.values), target.q + most + changing)
    scalars = np.zeros(4)
    return [
        jumps.Held(
            counts=np.zeros(2, np.int64),
            scalars=scalars,
            order=np.arange(slots),
            column=np.zeros(slots, np.int64),
            theta=np.zeros(slots),
            vectors=np.empty((slots, length)),
            gram=np.empty((slots, slots)),
            curvature=np.empty((slots, slots)),
            gram_factor=np.empty((slots, slots)),
            factor=np.empty((slots, slots)),
            trial_order=np.arange(slots),
            trial=np.zeros((3, slots)),
            shear=np.empty((changing, slots)),
            directions=np.empty((changing, length)),
            points=np.empty((3, 4, length)),
        )
        for length in [n + len(group.levels) for group in target.groups] or [n]
    ]
