"""How many moves to make for each draw, learnt during tuning."""

import numpy as np

from bayesift.custom_steps.functional.layout import Layout
from bayesift.custom_steps.kernels.functional.slots import Slots
from bayesift.custom_steps.kernels.functional.state import CURVE

#: The draws between two changes.
WINDOW = 25
_PROBES = 50
_FEWEST, _MOST = 150, 15_000


class Effort:
    """Raises the number of moves until the sign of β(t) is nearly uncorrelated between draws.

    The share of accepted moves would mislead: spare intervals move freely while the ones that
    matter stand still.
    """

    START = 250

    def __init__(self, layout: Layout) -> None:
        blocks = sorted(set(zip(layout.kinds[:, CURVE], layout.level, strict=True)))
        self._blocks = [(layout.slots(c, level), len(layout.weights[c])) for c, level in blocks]
        self._seen: list[Slots] = []
        self._moves = float(self.START)

    def update(self, slots: Slots) -> int:
        """Take note of some draws, and return the number of moves for the next."""
        self._seen.append(slots)
        if sum(len(some.g) for some in self._seen) >= WINDOW:
            seen = Slots(*map(np.concatenate, zip(*self._seen, strict=True)))
            signs = np.hstack([*(_signs(seen, *block) for block in self._blocks), seen.gamma])
            variance = signs.var(axis=0, ddof=1).mean()
            correlation = (
                1 - np.mean(np.diff(signs, axis=0) ** 2) / (2 * variance) if variance else 0
            )
            self._moves *= np.clip(np.exp(4 * (correlation - 0.08)), 0.9, 3.0)
            # Slow chains would take any number. Those with many intervals need the most.
            most = np.clip(80 * (seen.active.sum(axis=1).mean() + 1) ** 2, 3_500, _MOST)
            self._moves, self._seen = float(np.clip(self._moves, _FEWEST, most)), []
        return int(self._moves)


def _signs(seen: Slots, slots: np.ndarray, size: int) -> np.ndarray:
    """The sign of the slots' sum at some points of a grid, (draw, point)."""
    points = np.linspace(0, size - 1, min(size, _PROBES)).astype(int)
    first, last = seen.ends[:, slots, :1], seen.ends[:, slots, 1:]
    covers = (points - first) % size <= last - first
    return np.sign(np.einsum("dsp,ds->dp", covers, (seen.active * seen.height)[:, slots]))
