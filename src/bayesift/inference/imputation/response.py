"""What the response says of a missing cell, at one draw of all the parameters."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Protocol

import numpy as np

from bayesift.custom_steps.base.nuisance import membership
from bayesift.custom_steps.kernels.risk_sets import draw_log_baseline, risk_sets_of
from bayesift.data.rows import Rows
from bayesift.models.families import Family
from bayesift.models.families.poisson import Poisson
from bayesift.models.imputation.unequal import UnequalNoise
from bayesift.models.noise import Noise, noise_of


class RowLikelihood(Protocol):
    """The likelihood as a function of η."""

    #: Whether rows are independent, so that the gains of several add up.
    additive: bool

    def gains(self, rows: np.ndarray, changes: np.ndarray, together: bool) -> np.ndarray:
        """What each of some changes of η, (rows, k), would add to the log-likelihood.

        Each row changes alone, or if ``together`` with the other rows of its group. Under unequal
        noise a change is a pair, of η and of the log precision.
        """

    def move(self, rows: np.ndarray, changes: np.ndarray) -> float:
        """Change η. Unless the rows are additive, returns what the log-likelihood gains."""


class Response:
    """A response with its family and its noise. ``weights`` are the rows' precisions."""

    def __init__(
        self,
        y: np.ndarray,
        weights: np.ndarray | None,
        rows: Rows,
        family: Family,
        unequal: UnequalNoise | None,
    ) -> None:
        self._rows, self._family, self._noise = rows, family, noise_of(rows, family, len(y))
        self._y, self._root = y, np.ones(len(y)) if weights is None else np.sqrt(weights)
        self.unequal = unequal
        self._effect = membership(rows.groups, len(y)).effect
        self._partial = family.likelihood(y, rows) if family.has_risk_sets else None

    def at(
        self,
        X: np.ndarray,
        linear: np.ndarray,
        drawn: Mapping[str, np.ndarray],
        rng: np.random.Generator,
    ) -> RowLikelihood:
        """``linear`` is a method's part of η, and ``drawn`` has the other parameters by name."""
        family, y, eta = self._family, self._y, linear.copy()
        if self._rows.offset is not None:
            eta += self._rows.offset
        scale = self._root / drawn.get("sigma", 1.0)
        if family.is_gaussian:
            values = np.array([drawn[name] for name in self._noise.names])
            if self.unequal:
                precisions = self.unequal.precisions(X)
                return _Unequal(self._noise_at, values, precisions, y - eta, drawn["sigma"])
            return _Gaussian(self._noise, values, scale, y - eta)
        if "effects" in drawn:
            eta += drawn["effects"][self._effect].sum(axis=0)
        if self._partial is not None:
            eta += draw_log_baseline(risk_sets_of(self._partial), eta, rng)
            family, y = Poisson(), self._partial.y
        parameters = np.array([drawn[name] for name in family.parameter_names]).reshape(-1, 1)
        return _Rows(family, y, self._rows.trials, eta, parameters, drawn.get("sigma", 1.0))

    def _noise_at(self, precisions: np.ndarray) -> Noise:
        return noise_of(replace(self._rows, precisions=precisions), self._family, len(self._y))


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
    """Residuals times ``scale`` are N(0, V). ``_solved_residuals`` is V⁻¹ times those."""

    def __init__(
        self, noise: Noise, values: np.ndarray, scale: np.ndarray, residuals: np.ndarray
    ) -> None:
        self._noise, self._values, self._scale = noise, values, scale
        self.additive, self._precisions = not noise.dependent, noise.precisions(values)
        self._solved_residuals = noise.solve(values, scale * residuals)

    def _solved(self, rows: np.ndarray, scaled: np.ndarray) -> np.ndarray:
        whole = np.zeros((self._noise.n, *scaled.shape[1:]))
        whole[rows] = scaled
        return self._noise.solve(self._values, whole)

    def gains(self, rows: np.ndarray, changes: np.ndarray, together: bool) -> np.ndarray:
        scaled = changes * self._scale[rows, None]
        back = (
            self._solved(rows, scaled)[rows] if together else self._precisions[rows, None] * scaled
        )
        return scaled * (self._solved_residuals[rows, None] - back / 2)

    def move(self, rows: np.ndarray, changes: np.ndarray) -> float:
        scaled = changes * self._scale[rows]
        back = self._solved(rows, scaled)
        gain = scaled @ (self._solved_residuals[rows] - back[rows] / 2)
        self._solved_residuals = self._solved_residuals - back
        return float(gain)


class _Unequal:
    """Gaussian rows whose precisions move with their cells, as may the correlation between them.

    The gains of related rows are therefore approximate, and only ``move`` is exact.
    """

    def __init__(
        self,
        noise_at: Callable[[np.ndarray], Noise],
        values: np.ndarray,
        precisions: np.ndarray,
        residuals: np.ndarray,
        sigma: np.ndarray,
    ) -> None:
        self._noise_at, self._values, self._sigma = noise_at, values, sigma
        self._precisions, self._residuals = precisions, residuals
        self._log_likelihood = self._renewed()

    def _renewed(self) -> float:
        """Find each row's error and precision given the others, and return the log-likelihood."""
        noise, scale = self._noise_at(self._precisions), np.sqrt(self._precisions) / self._sigma
        solved = scale * noise.solve(self._values, scale * self._residuals)
        self._row_precisions = scale**2 * noise.precisions(self._values)
        self.additive, self._errors = not noise.dependent, solved / self._row_precisions
        squares = solved @ self._residuals
        return float(np.log(scale).sum() - (noise.log_det(self._values) + squares) / 2)

    def gains(self, rows: np.ndarray, changes: np.ndarray, together: bool) -> np.ndarray:
        errors, (shift, growth) = self._errors[rows, None], np.moveaxis(changes, 2, 0)
        squares = np.exp(growth) * (errors - shift) ** 2 - errors**2
        return (growth - self._row_precisions[rows, None] * squares) / 2

    def move(self, rows: np.ndarray, changes: np.ndarray) -> float:
        self._residuals[rows] -= changes[:, 0]
        self._precisions[rows] *= np.exp(changes[:, 1])
        before, self._log_likelihood = self._log_likelihood, self._renewed()
        return self._log_likelihood - before
