"""How many moves to make for each draw, learnt during tuning."""

import numpy as np

from bayesift.custom_steps.functional.layout import Layout
from bayesift.custom_steps.kernels.functional.state import CURVE, ORIGIN, State

_WINDOW = 25
_PROBES = 50
_FEWEST, _MOST = 150, 15_000


class Effort:
    """Raises the number of moves until the sign of β(t) is nearly uncorrelated between draws.

    The share of accepted moves would mislead: spare intervals move freely while the ones that
    matter stand still.
    """

    START = 250

    def __init__(self, layout: Layout) -> None:
        probes = [
            origin + np.linspace(0, len(layout.weights[curve]) - 1, _PROBES).astype(int)
            for origin, curve in layout.kinds[:, [ORIGIN, CURVE]]
        ]
        self._probes = np.unique(probes)[:, None]
        self._signs: list[np.ndarray] = []
        self._intervals = 0
        self._moves = float(self.START)

    def update(self, state: State) -> int:
        """Take note of one draw, and return the number of moves for the next."""
        rows = slice(state.sizes[1], state.sizes[0])
        _, lo, hi = state.items[rows].T
        covers = (lo <= self._probes) & (self._probes < hi)
        self._signs.append(np.append(np.sign(covers @ state.heights[rows]), state.included))
        self._intervals += len(lo)
        if len(self._signs) == _WINDOW:
            signs = np.array(self._signs)
            variance = signs.var(axis=0, ddof=1).mean()
            correlation = (
                1 - np.mean(np.diff(signs, axis=0) ** 2) / (2 * variance) if variance else 0
            )
            self._moves *= np.clip(np.exp(4 * (correlation - 0.08)), 0.9, 3.0)
            # Slow chains would take any number. Those with many intervals need the most.
            most = np.clip(80 * (self._intervals / _WINDOW + 1) ** 2, 3_500, _MOST)
            self._moves = float(np.clip(self._moves, _FEWEST, most))
            self._signs, self._intervals = [], 0
        return int(self._moves)
