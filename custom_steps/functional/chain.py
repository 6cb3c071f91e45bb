"""The chain of the collapsed sampler, for independent Gaussian noise. The others build on it."""

import numpy as np

from bayesift.custom_steps.functional.base import Draws, FunctionalChain
from bayesift.custom_steps.functional.effort import Effort
from bayesift.custom_steps.functional.layout import SHARED, Layout
from bayesift.custom_steps.functional.published import Centres
from bayesift.custom_steps.functional.target import Collapsed
from bayesift.custom_steps.kernels.functional import proposals as moves
from bayesift.custom_steps.kernels.functional.collapsed import RESCALE, SELECT, toggle
from bayesift.custom_steps.kernels.functional.signs import wander_signed
from bayesift.custom_steps.kernels.functional.slots import Slots, empty_slots, scatter, transitions
from bayesift.custom_steps.kernels.functional.state import (
    CEILING,
    COVARIATE,
    CURVE,
    FIRST,
    KIND,
    MAX_LENGTH,
    N_SLOTS,
    TABLE,
    Target,
    empty_state,
)

# How often each move is tried.
_SAME_COUNT = {
    moves.STRETCH: 8,
    moves.SHIFT: 4,
    moves.RELOCATE: 4,
    moves.REPAIR: 4,
    moves.SHIFT_PAIR: 3,
    moves.STRETCH_PAIR: 5,
}
_NEW_COUNT = {moves.BIRTH: 12, moves.SPLIT: 4, moves.CUT: 6}

SETTLING = 20_000


def _menu(layout: Layout, births: bool) -> np.ndarray:
    shares = dict(_SAME_COUNT)
    if births and (np.count_nonzero(layout.count_prior, axis=1) > 1).any():
        shares |= _NEW_COUNT | {moves.TRANSFER: 4 * (len(layout.kinds) > len(layout.weights))}
    shares |= {RESCALE: int(len(layout.scales) > 0), SELECT: min(layout.n_terms, 6)}
    return np.repeat(list(shares), list(shares.values()))


class CollapsedChain(FunctionalChain):
    """With `n_moves` None, tuning sets the moves to a draw."""

    def __init__(
        self,
        regression: Collapsed,
        y: np.ndarray,
        n_moves: int | None,
        rng: np.random.Generator,
        offset: np.ndarray | None = None,
    ) -> None:
        super().__init__(layout := regression.layout, y, offset, rng)
        self._regression, self._menu = regression, _menu(layout, births=True)
        self._effort = None if n_moves else Effort(layout)
        self.n_moves = n_moves or Effort.START
        self._centres = layout.published and Centres(layout.published.lo, layout.published.hi)
        self._start()

    def shift_intercept(self, change: float) -> None:
        self._state.fixed[0] += change / self._layout.response_unit

    def _aim(self) -> None:
        self._target = self._regression.given(self._y - self._offset)

    def _start(self) -> None:
        self._aim()
        self._scatter(self._target)
        self._settle(self._target, SETTLING)

    def _scatter(self, target: Target, variance: float = 1.0) -> None:
        """Begin at random, from too many intervals and a large g.

        Chains leave such a state quickly. From few intervals and a small g they can stay for long
        where no single birth helps, because collinear curves only pay off in contrasts.
        """
        layout, rng = self._layout, self._rng
        self._state, self._trial = state, _ = empty_state(target), empty_state(target)
        counts = np.zeros(len(layout.kinds), np.int64)
        for kind, prior in enumerate(layout.count_prior):
            allowed = np.flatnonzero(prior)
            crowded = layout.level[kind] == SHARED and layout.kinds[kind, N_SLOTS] > 1
            counts[kind] = rng.choice(allowed[len(allowed) // 2 :] if crowded else allowed[:2])
        state.g[:] = target.scales[:, CEILING] ** rng.uniform(0.3, 0.8, len(state.g))
        state.noise[0] = variance
        for term in np.flatnonzero(rng.random(layout.n_terms) < 5 / (10 + layout.n_terms)):
            toggle(target, state, term)
        scatter(target, state, counts, rng)
        transitions(
            target, state, _menu(layout, False), SETTLING, empty_slots(target, 1), 0, 1, rng
        )

    def _settle(self, target: Target, n_moves: int) -> None:
        """Move without regard to signs, and then mend any that the prior forbids."""
        state = self._state
        transitions(target, state, self._menu, n_moves, empty_slots(target, 1), 0, 1, self._rng)
        if len(target.positive):
            rows = slice(state.sizes[1], state.sizes[0])
            kind, lo, hi = state.items[rows].T
            first, most, table = target.kinds[kind][:, [FIRST, MAX_LENGTH, TABLE]].T
            positive = target.positive[table + (lo - first) * most + hi - lo - 1]
            state.heights[rows][positive == (state.heights[rows] < 0)] *= -1e-3

    def _height_squares(self) -> float:
        """Σ height² / g."""
        state = self._state
        kind = state.items[: state.sizes[0], KIND]
        scale = np.where(kind == COVARIATE, -1, self._layout.kinds[kind, CURVE])
        return float(np.sum(state.heights[: len(kind)] ** 2 / state.g[scale]))

    def _move(self, target: Target, slots: Slots, first: int, stop: int) -> int:
        """Write some draws for a Gaussian target, and return how many moves were kept."""
        state, menu, rng = self._state, self._menu, self._rng
        if not len(target.positive):
            return transitions(target, state, menu, self.n_moves, slots, first, stop, rng)
        accepted = 0
        for at in range(first, stop):
            accepted += wander_signed(target, state, self._trial, menu, self.n_moves, rng)
            self._record(target, slots, at)
        return accepted

    def _record(self, target: Target, slots: Slots, at: int) -> None:
        transitions(target, self._state, self._menu, 0, slots, at, at + 1, self._rng)

    def _fill(self, slots: Slots, count: int, tuning: bool) -> tuple[int, Draws]:
        """Write the draws. Returns how many moves were kept, and the variables beyond the slots."""
        accepted = self._move(self._target, slots, 0, count)
        return accepted, {
            "sigma": np.sqrt(slots.variance),
            "peak": slots.height if len(self._target.positive) else slots.peak,
            "log_posterior": slots.log_prior + slots.log_evidence,
        }

    def _run(self, count: int, tuning: bool) -> Draws:
        slots, units = empty_slots(self._target, count), self._layout.unit_of_slot
        accepted, draws = self._fill(slots, count, tuning)
        self.acceptance = accepted / (count * self.n_moves)
        draws |= {
            "height": slots.height * units,
            "peak": draws.get("peak", slots.height) * units,
            "intercept": slots.fixed[:, 0],
            "moves": np.full(count, self.n_moves),
        }
        if self._centres:
            draws |= self._centres.draw(slots.ends, self._rng)
        else:
            draws |= {"ends": slots.ends, "active": slots.active, "g": slots.g}
        if self._layout.n_terms:
            draws |= {"gamma": slots.gamma, "slope_raw": slots.slope_raw}
        if len(self._layout.always):
            draws["slope_always"] = slots.fixed[:, 1:]
        if tuning and self._effort:
            self.n_moves = self._effort.update(slots)
        return draws
