"""Counts that vary more than Poisson counts do."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from scipy import special

from bayesift.custom_steps.kernels import likelihood as rowwise
from bayesift.models.families.base import Values
from bayesift.models.families.log_link import SHAPE
from bayesift.models.families.poisson import MAX_DRAWN_RATE, Poisson

if TYPE_CHECKING:
    from pytensor.tensor import TensorVariable as Tensor


class NegativeBinomial(Poisson):
    """The mean is μ = exp η, the variance is μ + μ²/r, and 1/√r ~ Exponential(1)."""

    name, row_formula = "negative-binomial", rowwise.NEGATIVE_BINOMIAL
    parameters = (SHAPE,)

    def n_events(self, y: np.ndarray, trials: np.ndarray) -> float:
        """0, since r limits what a count can say, however large it is."""
        return 0.0

    def cdf(
        self, y: Values, trials: Values, eta: np.ndarray, parameters: np.ndarray, sigma: Values
    ) -> np.ndarray:
        r = parameters[0]
        failure = special.expit(np.log(r) - eta)
        return np.where(y < 0, 0.0, special.betainc(r, np.maximum(y + 1, 1), failure))

    def draw(
        self,
        rng: np.random.Generator,
        trials: Values,
        eta: np.ndarray,
        parameters: np.ndarray,
        sigma: Values,
    ) -> np.ndarray:
        rate = rng.gamma(parameters[0], self.inverse_link(eta) / parameters[0])
        return np.asarray(rng.poisson(np.minimum(rate, MAX_DRAWN_RATE)))

    def declare(
        self, trials: Tensor | None, eta: Tensor, parameters: Sequence[Tensor], sigma: Tensor
    ) -> Tensor:
        import pymc as pm

        return pm.NegativeBinomial.dist(mu=pm.math.exp(eta), alpha=parameters[0])

    def overdispersion(self, y: np.ndarray, trials: Values, eta: np.ndarray) -> float:
        return 0.0
