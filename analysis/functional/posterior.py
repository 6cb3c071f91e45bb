"""The draws of a functional regression, and the functions and responses that they imply."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bayesift.analysis.functional.steps import step_functions
from bayesift.custom_steps.functional.layout import SHARED, Layout
from bayesift.data.curves.predictors import Predictors

#: A curve, and the sign with which each block enters: (level or SHARED, ±1).
View = tuple[int, tuple[tuple[int, int], ...]]

_CELLS = 2_000_000


@dataclass(frozen=True, eq=False)
class Posterior:
    """Arrays of shape (chain, draw, ...) by role, and those of ``functional_chain.EXTRAS``."""

    layout: Layout
    draws: dict[str, np.ndarray]

    @cached_property
    def ends(self) -> tuple[np.ndarray, np.ndarray]:
        """The first and the last grid point of each slot."""
        if (published := self.layout.published) is None:
            return self.draws["ends"][..., 0], self.draws["ends"][..., 1]
        at = self.draws["center"], self.draws["half_width"] - 1
        return published.lo[at], published.hi[at] - 1

    @cached_property
    def active(self) -> np.ndarray:
        return self.draws.get("active", np.ones(self.draws["height"].shape)).astype(bool)

    @cached_property
    def slopes(self) -> np.ndarray:
        """The coefficients of the scalar columns, in the data's units."""
        layout, draws = self.layout, self.draws
        slopes = np.zeros((*draws["sigma"].shape, len(layout.whitening)))
        if layout.n_terms:
            raw = draws["gamma"][..., layout.term_of_column] * draws["slope_raw"]
            slopes += raw @ layout.whitening.T
        if len(layout.always):
            slopes[..., layout.always] = draws["slope_always"]
        return slopes

    def _slots(self, view: View) -> tuple[np.ndarray, np.ndarray]:
        curve, blocks = view
        signs = np.zeros(len(self.layout.kind_of_slot))
        for level, sign in blocks:
            signs[self.layout.slots(curve, level)] += sign
        return np.flatnonzero(signs), signs[signs != 0]

    def function(self, view: View, at: tuple[int, ...] = (), role: str = "height") -> np.ndarray:
        """A coefficient function, (chain, draw, t), or (t,) `at` one draw."""
        slots, signs = self._slots(view)
        first, last, active, height = (
            array[at][..., slots] for array in (*self.ends, self.active, self.draws[role])
        )
        return step_functions(
            first, last, active * height * signs, len(self.layout.weights[view[0]])
        )

    def mode(self, view: View) -> np.ndarray:
        """The function at the most probable state that the chains visited."""
        scores = self.draws["log_posterior"]
        best = np.unravel_index(scores.argmax(), scores.shape)
        return self.function(view, tuple(map(int, best)), "peak")

    def count(self, view: View) -> np.ndarray:
        """How many intervals are in use, (chain, draw)."""
        return self.active[..., self._slots(view)[0]].sum(axis=-1)

    def _kinds(self, view: View) -> np.ndarray:
        return np.unique(self.layout.kind_of_slot[self._slots(view)[0]])

    def prior_count(self, view: View) -> np.ndarray:
        """The prior probability of each number of intervals."""
        prior = np.ones(1)
        for kind in self._kinds(view):
            prior = np.convolve(prior, np.trim_zeros(self.layout.count_prior[kind], "b"))
        return prior

    def prior_support(self, view: View) -> np.ndarray:
        """The prior probability that an interval covers each grid point."""
        layout = self.layout
        uncovered = np.ones(len(layout.weights[view[0]]))
        for kind in self._kinds(view):
            uncovered *= np.polyval(layout.count_prior[kind, ::-1], 1 - layout.coverage[kind])
        return (1 - uncovered).clip(0, 1)

    def responses(self, data: Predictors) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield some rows, and their mean response in every draw, (rows, chain × draw)."""
        scalars, intercept = data.scalars(), self.draws["intercept"].ravel()
        slopes = self.slopes.reshape(len(intercept), -1)
        for level in np.unique(data.codes):
            blocks = ((SHARED, 1), (level, 1))[: 1 + bool(data.levels)]
            functions = [
                self.function((c, blocks)).reshape(len(intercept), -1) * weights
                for c, weights in enumerate(self.layout.weights)
            ]
            members = np.flatnonzero(data.codes == level)
            for rows in np.array_split(members, 1 + len(members) * len(intercept) // _CELLS):
                means = intercept + scalars[rows] @ slopes.T
                for curves, function in zip(data.curves.values(), functions, strict=True):
                    means += curves.values[rows] @ function.T
                yield rows, means

    def response_draws(self, data: Predictors) -> np.ndarray:
        """The mean response of each row, (chain, draw, row)."""
        chains, length = self.draws["sigma"].shape
        values = np.empty((chains * length, len(data.index)))
        for rows, means in self.responses(data):
            values[:, rows] = means.T
        return values.reshape(chains, length, -1)
