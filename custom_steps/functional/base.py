"""What every chain of functional regression offers to the loop that drives it."""

from typing import Any

import numpy as np

from bayesift.custom_steps.base.row_data import NoiseStructure
from bayesift.custom_steps.functional.layout import Layout
from bayesift.custom_steps.functional.target import Collapsed

#: The model's variables by role, in the data's units. Also the state's score, ``log_posterior``;
#: the heights that go with that score, ``peak``; and the work done, ``moves``.
Draw = dict[str, Any]
#: The same for several draws, along a first axis.
Draws = dict[str, np.ndarray]

_IN_RESPONSE_UNITS = (
    "height",
    "peak",
    "intercept",
    "slope_raw",
    "slope_always",
    "sigma",
    "effects",
    "tau",
)


class FunctionalChain:
    """A Markov chain. Inside, the response and the offset are in the layout's unit.

    ``acceptance`` is the share of its latest moves that were kept.
    """

    acceptance = 0.0

    def __init__(
        self, layout: Layout, y: np.ndarray, offset: np.ndarray | None, rng: np.random.Generator
    ) -> None:
        self._layout, self._y, self._rng = layout, y / layout.response_unit, rng
        self._offset = np.zeros(len(y)) + (0 if offset is None else offset / layout.response_unit)

    @property
    def n_moves(self) -> int:
        """The moves, or the sweeps, of a draw."""
        raise NotImplementedError

    def shift(self, offset: np.ndarray) -> None:
        """Follow an offset that has moved."""
        self._offset = np.zeros(len(self._y)) + offset / self._layout.response_unit
        self._aim()

    def use(self, regression: Collapsed) -> None:
        """Go on with other values of the covariates, under the same layout."""
        raise NotImplementedError

    def reweigh(self, y: np.ndarray, offset: np.ndarray, noise: NoiseStructure) -> None:
        """Take a response and an offset under other weights. Call :meth:`use` next."""
        self._y, self._offset = y / self._layout.response_unit, offset / self._layout.response_unit

    def shift_intercept(self, change: float) -> None:
        """Add to the intercept, as a step does that takes as much from the offset."""

    def run(self, count: int, tuning: bool) -> Draws:
        """Make that many draws. Tuning acts between calls, so keep them to a few dozen."""
        draws, unit = self._run(count, tuning), self._layout.response_unit
        if unit != 1:
            for role in draws:
                if role in _IN_RESPONSE_UNITS or role.startswith("tau_"):
                    draws[role] = draws[role] * unit
        return draws

    def advance(self, tune: bool) -> Draw:
        """Make one draw."""
        return {role: values[0] for role, values in self.run(1, tune).items()}

    def _aim(self) -> None:
        """Renew whatever depends on the offset."""
        raise NotImplementedError

    def _run(self, count: int, tuning: bool) -> Draws:
        raise NotImplementedError


def stacked(draws: list[Draw]) -> Draws:
    """Several draws, along a first axis."""
    return {role: np.array([draw[role] for draw in draws]) for role in draws[0]}
