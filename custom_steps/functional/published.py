"""The published Gibbs sampler's cross-products and chain."""

import numpy as np

from bayesift.custom_steps.functional.base import Draw, Draws, FunctionalChain, stacked
from bayesift.custom_steps.functional.layout import Layout
from bayesift.custom_steps.functional.quadrature import running_integrals
from bayesift.custom_steps.kernels.functional.gibbs import GibbsTarget, gibbs_sweeps

_SWEEPS = 25


class Uncollapsed:
    """The cross-products of the published sampler, for a response in the layout's unit."""

    def __init__(self, layout: Layout, values: np.ndarray) -> None:
        assert layout.published is not None
        assert layout.conjugate is not None
        self.layout, unit = layout, layout.response_unit
        mean, covariance, lo, hi = layout.published
        a, b, (eta0,), (v0,), *_ = layout.conjugate
        centre = values.mean(axis=0, keepdims=True)
        self._C = running_integrals(values - centre, layout.weights[0])
        means = running_integrals(centre, layout.weights[0])[0]
        prior = eta0 / unit, v0, mean / unit, np.linalg.inv(covariance), float(a), float(b)
        self._target = GibbsTarget(
            self._C.T @ self._C, np.empty(0), means, 0.0, 0.0, float(len(values)), lo, hi, *prior
        )

    def given(self, response: np.ndarray) -> GibbsTarget:
        """Return the kernel's target for a response."""
        centred = response - (level := response.mean())
        return self._target._replace(
            cross=centred @ self._C, squares=centred @ centred, level=level
        )


class GibbsChain(FunctionalChain):
    """A chain of the published sampler, from intervals that are drawn from their prior."""

    def __init__(
        self,
        regression: Uncollapsed,
        y: np.ndarray,
        n_sweeps: int | None,
        rng: np.random.Generator,
        offset: np.ndarray | None = None,
    ) -> None:
        super().__init__(regression.layout, y, offset, rng)
        self._regression, self._n_sweeps = regression, n_sweeps or _SWEEPS
        self._aim()
        target = self._target
        K, (size, most) = len(target.eta), target.lo.shape
        self._center, self._half_width = rng.integers(size, size=K), 1 + rng.integers(most, size=K)
        self._height = target.eta.copy()
        self._variance = (target.squares + 2 * target.b) / target.n

    @property
    def n_moves(self) -> int:
        return self._n_sweeps

    def _aim(self) -> None:
        self._target = self._regression.given(self._y - self._offset)

    def _run(self, count: int, tuning: bool) -> Draws:
        return stacked([self._draw() for _ in range(count)])

    def _draw(self) -> Draw:
        state = self._center, self._half_width, self._height
        sweep = gibbs_sweeps(self._target, *state, self._variance, self.n_moves, self._rng)
        center, half_width, height = (array.copy() for array in state)
        self._variance = sweep.variance
        return {
            "center": center,
            "half_width": half_width,
            "height": height,
            "intercept": sweep.intercept,
            "sigma": np.sqrt(sweep.variance),
            "peak": height,
            "log_posterior": sweep.log_posterior,
            "moves": self.n_moves,
        }


class Centres:
    """Turns intervals into the published (m, ℓ). Each pair that gives an interval is as likely."""

    def __init__(self, lo: np.ndarray, hi: np.ndarray) -> None:
        self._size, self._most = lo.shape
        keys = (lo * (self._size + 1) + hi).ravel()
        self._pairs = np.argsort(keys, kind="stable")
        self._keys = keys[self._pairs]

    def draw(self, ends: np.ndarray, rng: np.random.Generator) -> Draws:
        """The ``center`` and ``half_width`` of each first and last point."""
        keys = ends[..., 0] * (self._size + 1) + ends[..., 1] + 1
        first, stop = (np.searchsorted(self._keys, keys, side) for side in ("left", "right"))
        center, extra = np.divmod(self._pairs[rng.integers(first, stop)], self._most)
        return {"center": center, "half_width": extra + 1}
