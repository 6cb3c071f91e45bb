"""What the response says of a missing cell, at one draw of all the parameters."""

from collections.abc import Mapping
from typing import Protocol

import numpy as np

from bayesift.custom_steps.base.nuisance import membership
from bayesift.custom_steps.kernels.risk_sets import draw_log_baseline, risk_sets_of
from bayesift.data.rows import Rows
from bayesift.models.families import Family
from bayesift.models.families.poisson import Poisson
from bayesift.models.noise import Noise


class RowLikelihood(Protocol):
    """The likelihood as a function of η."""

    #: Whether rows are independent, so that the gains of several add up.
    additive: bool

    def gains(self, rows: np.ndarray, changes: np.ndarray, together: bool) -> np.ndarray:
        """What each of some changes of η, (rows, k), would add to the log-likelihood.

        Each row changes alone, or if ``together`` with the other rows of its group.
        """

    def move(self, rows: np.ndarray, changes: np.ndarray) -> float:
        """Change η. Unless the rows are additive, returns what the log-likelihood gains."""


class Response:
    """A response with its family and its noise. ``weights`` are the rows' precisions."""

    def __init__(
        self, y: np.ndarray, weights: np.ndarray | None, rows: Rows, family: Family, noise: Noise
    ) -> None:
        self._rows, self._family, self._noise = rows, family, noise
        self._y, self._root = y, np.ones(len(y)) if weights is None else np.sqrt(weights)
        self._effect = membership(rows.groups, len(y)).effect
        self._partial = family.likelihood(y, rows) if family.has_risk_sets else None

    def at(
        self, linear: np.ndarray, drawn: Mapping[str, np.ndarray], rng: np.random.Generator
    ) -> RowLikelihood:
        """``linear`` is a method's part of η, and ``drawn`` has the other parameters by name."""
        family, y, eta = self._family, self._y, linear.copy()
        if self._rows.offset is not None:
            eta += self._rows.offset
        scale = self._root / drawn.get("sigma", 1.0)
        if family.is_gaussian:
            values = np.array([drawn[name] for name in self._noise.names])
            return _Gaussian(self._noise, values, scale, y - eta)
        if "effects" in drawn:
            eta += drawn["effects"][self._effect].sum(axis=0)
        if self._partial is not None:
            eta += draw_log_baseline(risk_sets_of(self._partial), eta, rng)
            family, y = Poisson(), self._partial.y
        parameters = np.array([drawn[name] for name in family.parameter_names]).reshape(-1, 1)
        return _Rows(family, y, self._rows.trials, eta, parameters, drawn.get("sigma", 1.0))


class _Rows:
    """Rows that are independent given η. A partial likelihood's are, given its baseline hazard."""

    additive = True

    def __init__(
        self,
        family: Family,
        y: np.ndarray,
        trials: np.ndarray | None,
        eta: np.ndarray,
        parameters: np.ndarray,
        sigma: np.ndarray | float,
    ) -> None:
        self._family, self._y, self._trials, self._eta = family, y, trials, eta
        self._parameters, self._sigma = parameters, sigma

    def gains(self, rows: np.ndarray, changes: np.ndarray, together: bool) -> np.ndarray:
        trials = None if self._trials is None else self._trials[rows]
        eta = self._eta[rows, None] + changes
        logs = self._family.log_likelihood(
            self._y[rows], trials, eta, self._parameters, self._sigma
        )
        return logs - logs[:, :1]

    def move(self, rows: np.ndarray, changes: np.ndarray) -> float:
        self._eta[rows] += changes
        return 0.0


class _Gaussian:
    """Residuals times ``scale`` are N(0, V). ``_pull`` is V⁻¹ times those."""

    def __init__(
        self, noise: Noise, values: np.ndarray, scale: np.ndarray, residuals: np.ndarray
    ) -> None:
        self.additive, self._noise, self._values, self._scale = (
            not noise.dependent,
            noise,
            values,
            scale,
        )
        self._pull, self._precisions = (
            noise.solve(values, scale * residuals),
            noise.precisions(values),
        )

    def _solved(self, rows: np.ndarray, scaled: np.ndarray) -> np.ndarray:
        whole = np.zeros((self._noise.n, *scaled.shape[1:]))
        whole[rows] = scaled
        return self._noise.solve(self._values, whole)

    def gains(self, rows: np.ndarray, changes: np.ndarray, together: bool) -> np.ndarray:
        scaled = changes * self._scale[rows, None]
        back = (
            self._solved(rows, scaled)[rows] if together else self._precisions[rows, None] * scaled
        )
        return scaled * (self._pull[rows, None] - back / 2)

    def move(self, rows: np.ndarray, changes: np.ndarray) -> float:
        scaled = changes * self._scale[rows]
        back = self._solved(rows, scaled)
        gain = scaled @ (self._pull[rows] - back[rows] / 2)
        self._pull = self._pull - back
        return float(gain)
