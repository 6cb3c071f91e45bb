"""How many moves to make for each draw, learnt during tuning."""

import numpy as np

from bayesift.custom_steps.functional.layout import Layout
from bayesift.custom_steps.kernels.functional.collapsed import Crowding
from bayesift.custom_steps.kernels.functional.slots import MoveCounts, MovePlan, Slots
from bayesift.custom_steps.kernels.functional.state import CURVE

#: The draws between two changes.
WINDOW = 25
_PROBES = 50
_START, _FEWEST = 250, 150
# The correlation between draws that tuning aims at.
_CORRELATION = 0.08
# Tuning makes at most this many moves a draw. A chain that needs them all is slow.
_SLOW = 2_500
# The share of a slow chain's states that should count, under its bonus for more intervals.
_COUNTED = 0.4
# Under a steeper bonus, excursions are so rare and long that tuning misjudges their cost.
_STEEPEST = 0.85


class MoveTuner:
    """Raises the number of moves until the sign of β(t) is nearly uncorrelated between draws.

    The share of accepted moves would mislead: spare intervals move freely while the ones that
    matter stand still. A slow chain gets a bonus for more intervals and, once tuning is over, up
    to `most` moves in proportion to the correlation that is left.
    """

    def __init__(self, layout: Layout, most: int) -> None:
        blocks = sorted(set(zip(layout.kinds[:, CURVE], layout.level, strict=True)))
        self._blocks = [(layout.slots(c, level), len(layout.weights[c])) for c, level in blocks]
        self._seen: list[Slots] = []
        self._left: list[float] = []
        self._counts, self._move_plan, self._most = np.zeros(2), MovePlan(_START), most

    def move_plan(self, tuning: bool) -> MovePlan:
        """The work of the next draws."""
        if tuning or len(self._left) < 2:
            return self._move_plan
        factor = max(np.mean(self._left) / _CORRELATION, 1)
        return self._move_plan._replace(
            n_moves=min(int(factor * self._move_plan.n_moves), self._most)
        )

    def observe(self, slots: Slots, tally: MoveCounts) -> None:
        """Take note of some tuning draws."""
        self._counts += tally.counted, tally.blocks
        self._seen.append(slots)
        if sum(len(some.g) for some in self._seen) < WINDOW:
            return
        seen = Slots(*map(np.concatenate, zip(*self._seen, strict=True)))
        signs = np.hstack([*(_signs(seen, *block) for block in self._blocks), seen.gamma])
        variance = signs.var(axis=0, ddof=1).mean()
        correlation = 1 - np.mean(np.diff(signs, axis=0) ** 2) / (2 * variance) if variance else 0
        moves = self._move_plan.n_moves
        if moves > 0.8 * _SLOW:
            self._left.append(correlation)
        moves *= np.clip(np.exp(4 * (correlation - _CORRELATION)), 0.9, 3.0)
        bonus = self._bonus(seen.active.sum(axis=1).mean()) if len(self._left) > 1 else ()
        self._move_plan = MovePlan(int(np.clip(moves, _FEWEST, _SLOW)), *bonus)
        self._seen, self._counts = [], np.zeros(2)

    def _bonus(self, intervals: float) -> tuple[Crowding, float]:
        """It starts just above the usual number of intervals, and flattens that number's tail."""
        (start, slope), (counted, blocks) = self._move_plan.crowding, self._counts
        if not blocks:
            return Crowding(round(intervals) + 1, 0.6), _COUNTED
        excess = np.log(max(counted / blocks, 0.05) / _COUNTED)
        start = round(intervals) + 1 if abs(intervals + 1 - start) > 1 else start
        share = max(0.7 * self._move_plan.share + 0.3 * counted / blocks, 0.2)
        return Crowding(start, float(np.clip(slope + 0.15 * excess, 0.05, _STEEPEST))), float(share)


def _signs(seen: Slots, slots: np.ndarray, size: int) -> np.ndarray:
    """The sign of the slots' sum at some points of a grid, (draw, point)."""
    points = np.linspace(0, size - 1, min(size, _PROBES)).astype(int)
    first, last = seen.ends[:, slots, :1], seen.ends[:, slots, 1:]
    covers = (points - first) % size <= last - first
    return np.sign(np.einsum("dsp,ds->dp", covers, (seen.active * seen.height)[:, slots]))
