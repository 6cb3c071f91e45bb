"""Positive amounts, such as costs, whose spread is in proportion to their mean."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from scipy import special

from bayesift.custom_steps.kernels import likelihood as rowwise
from bayesift.data.errors import DataError
from bayesift.data.rows import Rows
from bayesift.models.families.base import Values
from bayesift.models.families.log_link import SHAPE, LogLinkFamily

if TYPE_CHECKING:
    from pytensor.tensor import TensorVariable as Tensor

# The mean is cut at exp(200), and the range of the values must leave room below that.
_SMALLEST, _LARGEST = 1e-50, 1e50


class Gamma(LogLinkFamily):
    """The mean is μ = exp η, the variance is μ²/r, and 1/√r ~ Exponential(1)."""

    name, row_formula, parameters = "gamma", rowwise.GAMMA, (SHAPE,)

    def check(self, y: np.ndarray, rows: Rows, what: str) -> None:
        if count := np.count_nonzero(y <= 0):
            raise DataError(
                f"{what} is 0 or negative in {count:,} of {len(y):,} rows, and family='gamma' "
                "needs positive values. If those are zeros, make two fits: of whether it is above "
                "0, and of the rows where it is."
            )
        if y.min() < _SMALLEST or y.max() > _LARGEST:
            raise DataError(
                f"{what} must lie from {_SMALLEST:g} to {_LARGEST:g} for family='gamma'. Give it "
                "in other units."
            )

    def on_link_scale(self, y: np.ndarray, trials: Values) -> np.ndarray:
        return np.log(y)

    def cdf(
        self, y: Values, trials: Values, eta: np.ndarray, parameters: np.ndarray, sigma: Values
    ) -> np.ndarray:
        return special.gammainc(
            parameters[0], parameters[0] * np.maximum(y, 0) / self.inverse_link(eta)
        )

    def draw(
        self,
        rng: np.random.Generator,
        trials: Values,
        eta: np.ndarray,
        parameters: np.ndarray,
        sigma: Values,
    ) -> np.ndarray:
        return rng.gamma(parameters[0], self.inverse_link(eta) / parameters[0])

    def declare(
        self, trials: Tensor | None, eta: Tensor, parameters: Sequence[Tensor], sigma: Tensor
    ) -> Tensor:
        import pymc as pm

        return pm.Gamma.dist(parameters[0], parameters[0] * pm.math.exp(-eta))

    def overdispersion(self, y: np.ndarray, trials: Values, eta: np.ndarray) -> float:
        """Whether the variance passes that at the likeliest r, as it does under a heavier tail."""
        ratio = y / self.inverse_link(eta)
        gap = max(np.log(ratio.mean()) - np.log(ratio).mean(), 1e-12)
        r = (3 - gap + np.sqrt((gap - 3) ** 2 + 24 * gap)) / (12 * gap)  # within 1.5% of the best
        excess = np.log(max(r * ratio.var() / ratio.mean() ** 2, 1e-12))
        return float(excess / np.sqrt((2 + 4 / r) / len(y))) if excess > 0.2 else 0.0
