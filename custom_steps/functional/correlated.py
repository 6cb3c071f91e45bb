"""The chain for a Gaussian response whose rows are correlated.

The noise is N(0, σ²V), with the groups' effects integrated out. The collapsed moves run under a
nearby V₀, scaled to have V's determinant, and their draw is accepted on the ratio of the two
likelihoods. V's parameters then move given the residuals, with σ² integrated out.
"""

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from bayesift.custom_steps.base.row_data import NoiseStructure
from bayesift.custom_steps.functional.base import Draws
from bayesift.custom_steps.functional.chain import SETTLING, CollapsedChain
from bayesift.custom_steps.functional.surrogates import Surrogates
from bayesift.custom_steps.functional.target import Collapsed
from bayesift.custom_steps.functional.tuning import WINDOW
from bayesift.custom_steps.kernels.functional.slots import MoveCounts, Slots
from bayesift.custom_steps.kernels.functional.state import SLACK, VARIANCE, ActiveSet, Target

# The degrees of freedom of the t that proposes V's parameters.
_TAILS = 5
# How often they are drawn from it. Otherwise they take a step from where they are.
_FRESH = 0.8


class _Correlation(NamedTuple):
    """V, by its unbounded parameters and their values."""

    theta: np.ndarray
    values: np.ndarray
    log_det: float
    log_prior: float


class _Surrogate(NamedTuple):
    """The regression under some V₀, with its response and its target for one offset."""

    log_det: float
    regression: Collapsed
    offset: np.ndarray
    response: np.ndarray
    target: Target

    def squares(self, state: ActiveSet) -> float:
        residuals = self.response - self.regression.fit(state)
        return float(residuals @ residuals) + 2 * self.regression.sigma_prior[1]


class _Whitened:
    """The regression under some V₀."""

    def __init__(self, plain: Collapsed, noise: NoiseStructure, theta: np.ndarray) -> None:
        values = noise.constrain(theta)
        self._whiten, self._log_det = partial(noise.whiten, values), noise.log_det(values)
        self._regression = plain.whitened(self._whiten)
        self._surrogate: _Surrogate | None = None

    def given(self, y: np.ndarray, offset: np.ndarray) -> _Surrogate:
        if self._surrogate is None or self._surrogate.offset is not offset:
            regression, white = self._regression, self._whiten(y - offset)
            response, target = regression.extended(white), regression.given(white)
            self._surrogate = _Surrogate(self._log_det, regression, offset, response, target)
        return self._surrogate


class CorrelatedChain(CollapsedChain):
    """Its draws have the structure's parameters too, and their score is the joint density."""

    _V: _Correlation

    def __init__(
        self,
        noise: NoiseStructure,
        regression: Collapsed,
        y: np.ndarray,
        n_moves: int | None,
        rng: np.random.Generator,
        offset: np.ndarray | None = None,
    ) -> None:
        self._noise = noise
        super().__init__(regression, y, n_moves, rng, offset)

    def use(self, regression: Collapsed) -> None:
        super().use(regression)
        self._surrogates.forget()
        self._nearest()

    def reweigh(self, y: np.ndarray, offset: np.ndarray, noise: NoiseStructure) -> None:
        super().reweigh(y, offset, noise)
        self._noise = noise
        self._V = self._correlation(self._V.theta)

    def _build(self, theta: np.ndarray) -> _Whitened:
        return _Whitened(self._regression, self._noise, theta)

    def _start(self) -> None:
        theta = self._rng.normal(size=len(self._noise.names))
        self._V = self._correlation(theta)
        self._surrogates = Surrogates(self._build, self._regression.nbytes, theta)
        self._aim()
        self._scatter(self._nearest().target)
        for _ in range(2):
            self._settle(self._nearest().target, SETTLING // 2)
            residuals = self._residuals()
            squares = self._squares(self._V, residuals)
            for step in np.tile(np.geomspace(2, 0.02, 8), 4 * len(theta)):
                self._spread = step * np.eye(len(theta))
                squares = self._update_noise(residuals, squares, fresh=False)
            self._surrogates.place(self._V.theta[None])
        self._propose_about(self._V.theta, np.eye(len(theta)) * 25 / len(self._y))
        for _ in range(3):
            self._run(WINDOW, tuning=True)

    def _aim(self) -> None:
        self._response = self._regression.extended(self._y - self._offset)

    def _correlation(self, theta: np.ndarray) -> _Correlation:
        values = self._noise.constrain(theta)
        return _Correlation(
            theta, values, self._noise.log_det(values), self._noise.log_prior(theta)
        )

    def _propose_about(self, centre: np.ndarray, covariance: np.ndarray) -> None:
        self._centre, self._spread = centre, np.linalg.cholesky(covariance)
        self._inverse = np.linalg.inv(self._spread)

    def _nearest(self) -> _Surrogate:
        near = self._surrogates.nearest(self._V.theta).given(self._y, self._offset)
        self._target = near.target
        return near

    def _residuals(self) -> np.ndarray:
        return self._response - self._regression.fit(self._state)

    def _squares(self, V: _Correlation, residuals: np.ndarray) -> float:
        """The sum of squares in σ²'s conditional, leaving out the heights' prior term."""
        n = len(self._y)
        white, prior = self._noise.whiten(V.values, residuals[:n]), residuals[n:]
        return float(white @ white + prior @ prior + 2 * self._regression.sigma_prior[1])

    def _update_noise(self, residuals: np.ndarray, squares: float, fresh: bool) -> float:
        """Move V, by a fresh draw or a random walk, and then draw σ². Returns the new `squares`."""
        rng, state, old, size = self._rng, self._state, self._V, len(self._spread)
        shape = self._regression.sigma_prior[0] + (len(residuals) + int(state.sizes[0])) / 2
        heights, step, log_ratio = self._height_squares(), rng.standard_normal(size), 0.0
        if fresh:
            step /= math.sqrt(rng.chisquare(_TAILS) / _TAILS)
            back = self._inverse @ (old.theta - self._centre)
            odds = (_TAILS + step @ step) / (_TAILS + back @ back)
            log_ratio = (_TAILS + size) / 2 * math.log(odds)
        new = self._correlation((self._centre if fresh else old.theta) + self._spread @ step)
        proposed = self._squares(new, residuals)
        log_ratio += new.log_prior - old.log_prior - (new.log_det - old.log_det) / 2
        log_ratio -= shape * math.log((proposed + heights) / (squares + heights))
        if log_ratio > -rng.standard_exponential():
            self._V, squares = new, proposed
        state.noise[VARIANCE] = (squares + heights) / 2 / rng.standard_gamma(shape)
        return squares

    def _log_weight(self, near: _Surrogate, squares: float) -> float:
        """The log of the true density over the surrogate's, up to a constant."""
        variance, slack = self._state.noise.tolist()
        return float((near.squares(self._state) / slack - squares) / (2 * variance))

    def _fill(self, slots: Slots, count: int, tuning: bool) -> tuple[MoveCounts, Draws]:
        state, rng, n, tallies, kept = self._state, self._rng, len(self._y), [], []
        residuals = self._residuals()
        squares = self._squares(self._V, residuals)
        for at in range(count):
            # A known V has no parameter to move, but σ² is drawn all the same.
            for _ in range(max(len(self._centre), 1)):
                squares = self._update_noise(residuals, squares, rng.random() < _FRESH)
            near = self._nearest()
            state.noise[SLACK] = math.exp((self._V.log_det - near.log_det) / n)
            weight, before = self._log_weight(near, squares), [array.copy() for array in state]
            tally = self._move(near.target, slots, at, at + 1)
            new = self._residuals()
            proposed = self._squares(self._V, new)
            if self._log_weight(near, proposed) - weight > -rng.standard_exponential():
                residuals, squares = new, proposed
            else:
                for array, old in zip(state, before, strict=True):
                    array[:] = old
                self._record(near.target, slots, at)
                tally = tally._replace(accepted=0)
            tallies.append(tally)
            kept.append((self._V.log_det, squares, *self._V.values))
            if tuning and (seen := self._surrogates.observe(self._V.theta)) is not None:
                # Some of the old spread keeps the new from vanishing where nothing was accepted.
                old = self._spread @ self._spread.T / len(seen)
                self._propose_about(seen.mean(axis=0), 1.1 * (np.cov(seen.T) + old))
        log_det, misfit, *values = np.transpose(kept)
        score = -(log_det + n * np.log(slots.variance) + misfit / slots.variance) / 2
        return MoveCounts(*np.sum(tallies, axis=0)), {
            **dict(zip(self._noise.names, values, strict=True)),
            "sigma": np.sqrt(slots.variance),
            "log_posterior": score + slots.log_prior + slots.log_heights,
        }
