"""One chain of each sampler: its start, its state between draws, and its draws by role."""

from typing import Any

import numpy as np

from bayesift.custom_steps.functional.effort import Effort
from bayesift.custom_steps.functional.layout import SHARED, Layout
from bayesift.custom_steps.functional.target import Collapsed, Uncollapsed
from bayesift.custom_steps.kernels.functional import proposals as moves
from bayesift.custom_steps.kernels.functional.collapsed import RESCALE, SELECT, toggle
from bayesift.custom_steps.kernels.functional.gibbs import gibbs_sweeps
from bayesift.custom_steps.kernels.functional.signs import wander_given_heights, wander_tilted
from bayesift.custom_steps.kernels.functional.slots import scatter, transition
from bayesift.custom_steps.kernels.functional.state import (
    CEILING,
    N_SLOTS,
    empty_state,
)

#: The values of the model's variables by role, and of those in `EXTRAS`.
Draw = dict[str, Any]
#: With their dimensions: the heights' conditional mean, the score of the state, and the work done.
EXTRAS = {"peak": ("slot",), "log_posterior": (), "moves": ()}

# How often each move is tried. Raising any one share did not speed up mixing on spectra.
_SAME_COUNT = {
    moves.STRETCH: 8,
    moves.SHIFT: 4,
    moves.RELOCATE: 4,
    moves.REPAIR: 4,
    moves.SHIFT_PAIR: 3,
    moves.STRETCH_PAIR: 5,
}
_NEW_COUNT = {moves.BIRTH: 12, moves.SPLIT: 4, moves.CUT: 6}

_SETTLING = 20_000


def _menu(layout: Layout, births: bool) -> np.ndarray:
    shares = dict(_SAME_COUNT)
    if births and (np.count_nonzero(layout.count_prior, axis=1) > 1).any():
        shares |= _NEW_COUNT | {moves.TRANSFER: 4 * (len(layout.kinds) > len(layout.weights))}
    shares |= {RESCALE: int(len(layout.scales) > 0), SELECT: min(layout.n_terms, 6)}
    return np.repeat(list(shares), list(shares.values()))


class CollapsedChain:
    """A chain of the collapsed sampler. With `n_moves` None, tuning sets the moves to a draw."""

    def __init__(
        self,
        layout: Layout,
        regression: Collapsed,
        response: np.ndarray,
        n_moves: int | None,
        rng: np.random.Generator,
    ) -> None:
        self._layout, self._regression, self._rng = layout, regression, rng
        self._target = regression.given(response)
        self._state, self._scratch = empty_state(self._target), empty_state(self._target)
        self._menu = _menu(layout, births=True)
        self._effort = None if n_moves else Effort(layout)
        self.n_moves = n_moves or Effort.START
        self.acceptance = 0.0
        if layout.published:
            _, _, lo, hi = layout.published
            keys = (lo * (len(lo) + 1) + hi).ravel()
            self._pairs = np.argsort(keys, kind="stable")
            self._keys = keys[self._pairs]
        self._start()

    def _start(self) -> None:
        """Begin at random, from too many intervals and a large g.

        Chains leave such a state quickly. From few intervals and a small g they can stay for long
        where no single birth helps, because collinear curves only pay off in contrasts.
        """
        layout, target, state, rng = self._layout, self._target, self._state, self._rng
        counts = np.zeros(len(layout.kinds), np.int64)
        for kind, prior in enumerate(layout.count_prior):
            allowed = np.flatnonzero(prior)
            crowded = layout.level[kind] == SHARED and layout.kinds[kind, N_SLOTS] > 1
            counts[kind] = rng.choice(allowed[len(allowed) // 2 :] if crowded else allowed[:2])
        state.g[:] = target.scales[:, CEILING] ** rng.uniform(0.3, 0.8, len(state.g))
        for term in np.flatnonzero(rng.random(layout.n_terms) < 5 / (10 + layout.n_terms)):
            toggle(target, state, term)
        scatter(target, state, counts, rng)
        for menu in (_menu(layout, births=False), self._menu):
            transition(target, state, self._scratch, menu, _SETTLING, rng)

    def respond(self, response: np.ndarray) -> None:
        """Follow an offset that has moved."""
        self._target = self._regression.given(response)

    def advance(self, tune: bool) -> Draw:
        """Make the moves of one draw."""
        layout, target, state, rng = self._layout, self._target, self._state, self._rng
        menu, n_moves, tilted = self._menu, self.n_moves, 0
        if len(target.positive):
            wander_given_heights(target, state, menu, n_moves // 2, rng)
            tilted, n_moves = wander_tilted(target, state, self._scratch, menu, n_moves, rng), 0
        accepted, ends, active, height, peak, raw, fixed, score = transition(
            target, state, self._scratch, menu, n_moves, rng
        )
        self.acceptance = (accepted + tilted) / self.n_moves
        if tune and self._effort:
            self.n_moves = self._effort.update(state)
        draw = {
            "ends": ends,
            "active": active,
            "height": height * layout.unit_of_slot,
            "g": state.g.copy(),
            "gamma": state.included.astype(np.int8),
            "slope_raw": raw,
            "slope_always": fixed[1:],
            "intercept": fixed[0],
            "sigma": np.sqrt(state.variance[0]),
            "peak": peak * layout.unit_of_slot,
            "log_posterior": score,
            "moves": self.n_moves,
        }
        if layout.published:
            # Each (m, ℓ) that gives the interval is equally likely.
            size, most = layout.published.lo.shape
            keys = ends[:, 0] * (size + 1) + ends[:, 1] + 1
            first, stop = (np.searchsorted(self._keys, keys, side) for side in ("left", "right"))
            center, extra = np.divmod(self._pairs[rng.integers(first, stop)], most)
            draw |= {"center": center, "half_width": extra + 1}
        return draw


class GibbsChain:
    """A chain of the published sampler, from intervals that are drawn from their prior."""

    def __init__(
        self,
        layout: Layout,
        regression: Uncollapsed,
        response: np.ndarray,
        n_sweeps: int,
        rng: np.random.Generator,
    ) -> None:
        self._regression, self._n_sweeps, self._rng = regression, n_sweeps, rng
        self._target = target = regression.given(response)
        K, (size, most) = len(target.eta), target.lo.shape
        self._center, self._half_width = rng.integers(size, size=K), 1 + rng.integers(most, size=K)
        self._height = target.eta.copy()
        self._variance = (target.squares + 2 * target.b) / target.n

    def respond(self, response: np.ndarray) -> None:
        """Follow an offset that has moved."""
        self._target = self._regression.given(response)

    def advance(self, tune: bool) -> Draw:
        """Make the sweeps of one draw."""
        state = self._center, self._half_width, self._height
        intercept, self._variance, score = gibbs_sweeps(
            self._target, *state, self._variance, self._n_sweeps, self._rng
        )
        center, half_width, height = (array.copy() for array in state)
        return {
            "center": center,
            "half_width": half_width,
            "height": height,
            "intercept": intercept,
            "sigma": np.sqrt(self._variance),
            "peak": height,
            "log_posterior": score,
            "moves": self._n_sweeps,
        }
