"""The chain for a Gaussian response whose rows share groups or follow in time.

The noise is N(0, σ²V), with the groups' effects integrated out. The collapsed moves run under a
nearby V₀, scaled to have V's determinant, and their draw is accepted on the ratio of the two
likelihoods. V's parameters then move given the residuals, with σ² integrated out.
"""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, Protocol

import numpy as np

from bayesift.custom_steps.functional.base import Draws
from bayesift.custom_steps.functional.chain import SETTLING, CollapsedChain
from bayesift.custom_steps.functional.effort import WINDOW
from bayesift.custom_steps.functional.surrogates import Surrogates
from bayesift.custom_steps.functional.target import Collapsed
from bayesift.custom_steps.kernels.functional.slots import Slots
from bayesift.custom_steps.kernels.functional.state import SLACK, VARIANCE, Target

# The degrees of freedom of the t that proposes V's parameters.
_TAILS = 4


class NoiseStructure(Protocol):
    """What the chain needs of a ``models.groups.Noise``."""

    names: tuple[str, ...]

    def constrain(self, theta: np.ndarray) -> np.ndarray: ...
    def log_prior(self, theta: np.ndarray) -> float: ...
    def log_det(self, values: np.ndarray) -> float: ...
    def whiten(self, values: np.ndarray, columns: np.ndarray) -> np.ndarray: ...


class _Correlation(NamedTuple):
    """V, by its unbounded parameters and their values."""

    theta: np.ndarray
    values: np.ndarray
    log_det: float
    log_prior: float


@dataclass
class _Whitened:
    """The regression under some V₀, and its target for one offset."""

    correlation: _Correlation
    regression: Collapsed
    offset: np.ndarray | None = None
    target: Target | None = None


class CorrelatedChain(CollapsedChain):
    """Its draws have the structure's parameters too, and their score is the joint density."""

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

    def _start(self) -> None:
        theta = self._rng.normal(size=len(self._noise.names))
        self._V, self._centre, self._spread = self._correlation(theta), theta, np.eye(len(theta))
        self._surrogates = Surrogates(self._whitened, self._regression.nbytes, theta)
        self._aim()
        self._scatter(self._nearest()[1])
        for _ in range(2):
            self._settle(self._nearest()[1], SETTLING // 2)
            residuals = self._residuals()
            for step in np.tile(np.geomspace(2, 0.02, 8), 3 * len(theta)):
                self._spread = step * np.eye(len(theta))
                self._update_noise(residuals, self._squares(self._V, residuals))
            self._surrogates.place(self._V.theta[None])
        self._centre, self._spread = self._V.theta, np.eye(len(theta)) * 4 / np.sqrt(len(self._y))
        for _ in range(3):
            self._run(WINDOW, tuning=True)

    def _aim(self) -> None:
        self._response = self._regression.extended(self._y - self._offset)

    def _correlation(self, theta: np.ndarray) -> _Correlation:
        values = self._noise.constrain(theta)
        return _Correlation(
            theta, values, self._noise.log_det(values), self._noise.log_prior(theta)
        )

    def _whitened(self, theta: np.ndarray) -> _Whitened:
        V = self._correlation(theta)
        return _Whitened(V, self._regression.whitened(partial(self._noise.whiten, V.values)))

    def _nearest(self) -> tuple[_Correlation, Target]:
        near = self._surrogates.nearest(self._V.theta)
        if near.target is None or near.offset is not self._offset:
            white = self._noise.whiten(near.correlation.values, self._y - self._offset)
            near.offset, near.target = self._offset, near.regression.given(white)
        self._target = near.target
        return near.correlation, near.target

    def _residuals(self) -> np.ndarray:
        return self._response - self._regression.fit(self._state)

    def _squares(self, V: _Correlation, residuals: np.ndarray) -> float:
        """What σ² divides in the likelihood and in the prior, but for the heights'."""
        n = len(self._y)
        white, prior = self._noise.whiten(V.values, residuals[:n]), residuals[n:]
        return float(white @ white + prior @ prior + 2 * self._regression.sigma_prior[1])

    def _update_noise(self, residuals: np.ndarray, squares: float) -> float:
        """Move V by a fresh draw and by a random walk, then draw σ². Returns the new `squares`."""
        rng, state, size = self._rng, self._state, len(self._centre)
        shape = self._regression.sigma_prior[0] + (len(residuals) + state.sizes[0]) / 2
        heights = self._height_squares()
        for fresh in (True, False):
            old, step, log_ratio = self._V, rng.standard_normal(size), 0.0
            if fresh:
                step /= np.sqrt(rng.chisquare(_TAILS) / _TAILS)
                back = np.linalg.solve(self._spread, old.theta - self._centre)
                odds = (_TAILS + step @ step) / (_TAILS + back @ back)
                log_ratio = (_TAILS + size) / 2 * np.log(odds)
            new = self._correlation((self._centre if fresh else old.theta) + self._spread @ step)
            proposed = self._squares(new, residuals)
            log_ratio += new.log_prior - old.log_prior - (new.log_det - old.log_det) / 2
            log_ratio -= shape * np.log((proposed + heights) / (squares + heights))
            if log_ratio > -rng.standard_exponential():
                self._V, squares = new, proposed
        state.noise[VARIANCE] = (squares + heights) / 2 / rng.standard_gamma(shape)
        return squares

    def _log_weight(self, near: _Correlation, residuals: np.ndarray, squares: float) -> float:
        """The log of the true density over the surrogate's, up to a constant."""
        variance, slack = self._state.noise
        return float(self._squares(near, residuals) / slack - squares) / (2 * variance)

    def _fill(self, slots: Slots, count: int, tuning: bool) -> tuple[int, Draws]:
        state, n, accepted = self._state, len(self._y), 0
        values, score = np.empty((len(self._centre), count)), np.empty(count)
        residuals = self._residuals()
        squares = self._squares(self._V, residuals)
        for at in range(count):
            squares = self._update_noise(residuals, squares)
            near, target = self._nearest()
            state.noise[SLACK] = np.exp((self._V.log_det - near.log_det) / n)
            weight, before = self._log_weight(near, residuals, squares), [a.copy() for a in state]
            moved = self._move(target, slots, at, at + 1)
            new = self._residuals()
            proposed = self._squares(self._V, new)
            if self._log_weight(near, new, proposed) - weight > -self._rng.standard_exponential():
                residuals, squares, accepted = new, proposed, accepted + moved
            else:
                for array, old in zip(state, before, strict=True):
                    array[:] = old
                self._record(target, slots, at)
            values[:, at], variance = self._V.values, state.noise[VARIANCE]
            score[at] = -(self._V.log_det + n * np.log(variance) + squares / variance) / 2
            if tuning and (seen := self._surrogates.observe(self._V.theta)) is not None:
                self._adapt(seen)
        return accepted, {
            **dict(zip(self._noise.names, values, strict=True)),
            "sigma": np.sqrt(slots.variance),
            "log_posterior": score + slots.log_prior + slots.log_heights,
        }

    def _adapt(self, seen: np.ndarray) -> None:
        # A little of the old spread keeps the new one from vanishing where no move was accepted.
        covariance = np.cov(seen.T) + self._spread @ self._spread.T / len(seen)
        self._centre, self._spread = seen.mean(axis=0), 1.1 * np.linalg.cholesky(covariance)
