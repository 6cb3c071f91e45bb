"""The chain of the collapsed sampler, for independent Gaussian noise. The others build on it."""

import numpy as np

from bayesift.custom_steps.functional.base import Draws, FunctionalChain
from bayesift.custom_steps.functional.layout import SHARED, Layout
from bayesift.custom_steps.functional.published import Centres
from bayesift.custom_steps.functional.target import Collapsed
from bayesift.custom_steps.functional.tuning import MoveTuner
from bayesift.custom_steps.kernels.functional import proposals as moves
from bayesift.custom_steps.kernels.functional.collapsed import RESCALE, SELECT, toggle
from bayesift.custom_steps.kernels.functional.signs import wander_signed
from bayesift.custom_steps.kernels.functional.slots import (
    MoveCounts,
    MovePlan,
    Slots,
    draw_interval,
    empty_slots,
    transitions,
)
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
    moves.STRETCH: 10,
    moves.SHIFT: 3,
    moves.RELOCATE: 3,
    moves.REPAIR: 4,
    moves.SHIFT_PAIR: 2,
    moves.STRETCH_PAIR: 5,
}
_NEW_COUNT = {moves.BIRTH: 12, moves.SPLIT: 6, moves.CUT: 3}

SETTLING = 20_000


def _menu(layout: Layout, births: bool) -> np.ndarray:
    shares = dict(_SAME_COUNT)
    if births and (np.count_nonzero(layout.count_prior, axis=1) > 1).any():
        shares |= _NEW_COUNT | {moves.TRANSFER: 4 * (len(layout.kinds) > len(layout.weights))}
    shares |= {RESCALE: int(len(layout.scales) > 0), SELECT: min(layout.n_terms, 6)}
    return np.repeat(list(shares), list(shares.values()))


class CollapsedChain(FunctionalChain):
    """With `n_moves` None, tuning sets the moves to a draw."""

    _MOST_MOVES = 12_000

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
        self._tuner = None if n_moves else MoveTuner(layout, self._MOST_MOVES)
        self._move_plan = MovePlan(n_moves or 0)
        self._centres = layout.published and Centres(layout.published.lo, layout.published.hi)
        self._start()

    @property
    def n_moves(self) -> int:
        return self._move_plan.n_moves

    def use(self, regression: Collapsed) -> None:
        self._regression = regression
        self._aim()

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
        for kind in np.repeat(np.arange(len(counts)), counts).tolist():
            ends = draw_interval(target.kinds, target.start_cdf, target.log_place, kind, rng)
            state.items[state.sizes[0]] = kind, *ends
            state.sizes[0] += 1
        state.counts[:] = counts
        self._transitions(
            target, _menu(layout, False), MovePlan(SETTLING), empty_slots(target, 1), 0, 1
        )

    def _settle(self, target: Target, n_moves: int) -> None:
        """Move without regard to signs, and then mend any that the prior forbids."""
        state = self._state
        self._transitions(target, self._menu, MovePlan(n_moves), empty_slots(target, 1), 0, 1)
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

    def _transitions(
        self,
        target: Target,
        menu: np.ndarray,
        move_plan: MovePlan,
        slots: Slots,
        first: int,
        stop: int,
    ) -> MoveCounts:
        return transitions(
            target, self._state, self._trial, menu, move_plan, slots, first, stop, self._rng
        )

    def _move(self, target: Target, slots: Slots, first: int, stop: int) -> MoveCounts:
        """Write some draws for a Gaussian target."""
        if not len(target.positive):
            return self._transitions(target, self._menu, self._move_plan, slots, first, stop)
        accepted = 0
        for at in range(first, stop):
            accepted += wander_signed(
                target, self._state, self._trial, self._menu, self.n_moves, self._rng
            )
            self._record(target, slots, at)
        return MoveCounts(accepted)

    def _record(self, target: Target, slots: Slots, at: int) -> None:
        self._transitions(target, self._menu, MovePlan(0), slots, at, at + 1)

    def _fill(self, slots: Slots, count: int, tuning: bool) -> tuple[MoveCounts, Draws]:
        """Write the draws. Also returns the variables beyond the slots."""
        return self._move(self._target, slots, 0, count), {
            "sigma": np.sqrt(slots.variance),
            "peak": slots.height if len(self._target.positive) else slots.peak,
            "log_posterior": slots.log_prior + slots.log_evidence,
        }

    def _run(self, count: int, tuning: bool) -> Draws:
        if self._tuner:
            self._move_plan = self._tuner.move_plan(tuning)
        slots, units = empty_slots(self._target, count), self._layout.unit_of_slot
        tally, draws = self._fill(slots, count, tuning)
        self.acceptance = tally.accepted / (count * self.n_moves)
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
        if tuning and self._tuner:
            self._tuner.observe(slots, tally)
        return draws
