"""Numbers with normal noise."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from scipy import special

from bayesift.custom_steps.kernels import likelihood as rowwise
from bayesift.models.families.base import Family, Values

if TYPE_CHECKING:
    from pytensor.tensor import TensorVariable as Tensor


class Gaussian(Family):
    """y ~ N(η, σ²)."""

    name, row_formula = "gaussian", rowwise.GAUSSIAN

    def log_likelihood(
        self,
        y: np.ndarray,
        trials: np.ndarray | None,
        eta: np.ndarray,
        parameters: np.ndarray,
        sigma: Values,
    ) -> np.ndarray:
        """As for any family, but ``sigma`` may differ between rows, and nothing is compiled."""
        return -0.5 * ((y[:, None] - eta) / sigma) ** 2 - np.log(sigma * np.sqrt(2 * np.pi))

    def cdf(
        self, y: Values, trials: Values, eta: np.ndarray, parameters: np.ndarray, sigma: Values
    ) -> np.ndarray:
        return special.ndtr((y - eta) / sigma)

    def draw(
        self,
        rng: np.random.Generator,
        trials: Values,
        eta: np.ndarray,
        parameters: np.ndarray,
        sigma: Values,
    ) -> np.ndarray:
        return rng.normal(eta, sigma)

    def declare(
        self, trials: Tensor | None, eta: Tensor, parameters: Sequence[Tensor], sigma: Tensor
    ) -> Tensor:
        import pymc as pm

        return pm.Normal.dist(eta, sigma)

    def degrees_of_freedom(self, parameters: np.ndarray) -> Values:
        return np.inf
