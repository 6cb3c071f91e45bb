"""The draws of a functional regression, and the functions and responses that they imply."""

from dataclasses import dataclass
from functools import cached_property, reduce

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from bayesift.custom_steps.functional.layout import SHARED, Layout
from bayesift.data.curves.predictors import Predictors
from bayesift.data.gaps import Gaps
from bayesift.inference.functional.steps import Steps, step_functions

#: A curve, and the sign with which each block enters: (level or SHARED, ±1).
View = tuple[int, tuple[tuple[int, int], ...]]


@dataclass(eq=False)
class Posterior:
    """Arrays of shape (chain, draw, ...) by role, and any that the sampler adds."""

    layout: Layout
    draws: dict[str, np.ndarray]
    #: Kept by ``convergence.diagnose``, which both the sampler and the fit ask.
    diagnostics: pd.DataFrame | None = None
    #: What the chains drew of any missing covariates. A fit keeps it with its rows.
    gaps: Gaps | None = None

    @cached_property
    def ends(self) -> tuple[np.ndarray, np.ndarray]:
        """The first and the last grid point of each slot. Round a circle, the count goes on."""
        if (published := self.layout.published) is None:
            first, last = self.draws["ends"][..., 0], self.draws["ends"][..., 1]
        else:
            at = self.draws["center"], self.draws["half_width"] - 1
            first, last = published.lo[at], published.hi[at] - 1
        sizes = np.array(list(map(len, self.layout.weights)))[self.layout.curve_of_slot]
        return first % sizes, first % sizes + (last - first) % sizes

    @cached_property
    def active(self) -> np.ndarray:
        return self.draws.get("active", np.ones(self.draws["height"].shape)).astype(bool)

    @cached_property
    def slopes(self) -> np.ndarray:
        """The coefficients of the scalar columns, in the data's units."""
        layout, draws = self.layout, self.draws
        slopes = np.zeros((*draws["intercept"].shape, len(layout.whitening)))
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

    def intervals(self, view: View, role: str = "height") -> Steps:
        """The intervals of a function, (chain × draw, slot). One not in use has a height of 0."""
        slots, signs = self._slots(view)
        first, last, active, height = (
            array.reshape(-1, array.shape[-1])[:, slots]
            for array in (*self.ends, self.active, self.draws[role])
        )
        return Steps(first, last, active * height * signs)

    def function(self, view: View) -> np.ndarray:
        """A coefficient function, (chain, draw, t)."""
        values = step_functions(*self.intervals(view), len(self.layout.weights[view[0]]))
        return values.reshape(*self.active.shape[:2], -1)

    def integrals(self, view: View, curves: np.ndarray) -> np.ndarray:
        """The integral of each curve times the function, (curve, chain × draw)."""
        return self.intervals(view).integrals(curves * self.layout.weights[view[0]])

    def mode(self, view: View) -> np.ndarray:
        """The function at the most probable state that the chains visited, if they scored them."""
        size = len(self.layout.weights[view[0]])
        if "log_posterior" not in self.draws:
            return np.full(size, np.nan)
        first, last, height = self.intervals(view, "peak")
        best = self.draws["log_posterior"].argmax()
        return step_functions(first[best], last[best], height[best], size)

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

    def linear(self, data: Predictors, draws: np.ndarray | slice = slice(None)) -> np.ndarray:
        """Intercept, covariates and curves together, (row, draw), at draws counted across chains.

        Points of the curves that are NaN are not known yet, and are left out of the integrals.
        """
        intercept = self.draws["intercept"].ravel()
        values = (
            intercept[draws] + data.scalars() @ self.slopes.reshape(len(intercept), -1)[draws].T
        )
        for code in np.unique(data.codes):
            rows = data.codes == code
            curves = np.hstack([item.values[rows] for item in data.curves.values()])
            values[rows] += self.joint_integrals(code, np.nan_to_num(curves), draws)
        if (unseen := data.at_unseen_sites()).any():
            values[unseen] += self._new_site(data)[draws]
        return values

    def _new_site(self, data: Predictors) -> np.ndarray:
        """Draws of how far a new site lies from the average one, given the known sites' spread."""
        assert data.adjustment is not None
        slopes = self.slopes.reshape(self.draws["intercept"].size, -1)[:, data.adjusting]
        effects = data.adjustment.site_effects(slopes.T)
        n_sites, count = effects.shape
        # Fewer degrees of freedom would give tails in which one draw decides the mean.
        t = stdtrit(max(n_sites - 1, 4), (np.arange(count) + 0.5) / count)
        spread = effects.std(axis=0, ddof=1) * np.sqrt(1 + 1 / n_sites)
        return spread * np.random.default_rng(0).permutation(t)

    def joint_integrals(
        self, code: int, curves: np.ndarray, draws: np.ndarray | slice = slice(None)
    ) -> np.ndarray:
        """What all curves add in one level, (row, draw). Their points stand side by side."""
        weights = self.layout.weights
        blocks = ((SHARED, 1), (code, 1))[: 1 + bool(self.layout.n_levels)]
        parts = np.split(curves, np.cumsum(list(map(len, weights)))[:-1], axis=1)
        each = (
            Steps(*(array[draws] for array in self.intervals((c, blocks)))).integrals(part * w)
            for c, (part, w) in enumerate(zip(parts, weights, strict=True))
        )
        return reduce(np.add, each)


def unit_of(values: np.ndarray) -> float:
    """A power of two near the largest size. Dividing by it is exact, and makes squares safe."""
    return float(np.ldexp(0.5, np.frexp(np.abs(values).max(initial=0.0))[1]))
