"""Numbers with outliers."""

from __future__ import annotations

from collections.abc import Sequence
from types import ModuleType
from typing import TYPE_CHECKING

import numpy as np
from scipy import special

from bayesift.custom_steps.base.family import Parameter
from bayesift.custom_steps.kernels import likelihood as rowwise
from bayesift.models.families.base import Family, Values

if TYPE_CHECKING:
    from pytensor.tensor import TensorVariable as Tensor


def _log_prior(nu: float, xp: ModuleType) -> float:
    return xp.log(nu / 120) - 0.1 * (nu - 2)


def _draw(rng: np.random.Generator) -> float:
    return float(10 * special.gammainccinv(2, rng.random() * special.gammaincc(2, 0.2)))


class Student(Family):
    """(y − η)/σ follows a t with ν degrees of freedom, and ν ~ Gamma(2, rate 0.1), at least 2."""

    name, row_formula = "student", rowwise.STUDENT
    parameters = (Parameter("nu", _log_prior, _draw, 5.0, scatter=(3, 10), bounds=(2, np.inf)),)

    def cdf(
        self, y: Values, trials: Values, eta: np.ndarray, parameters: np.ndarray, sigma: Values
    ) -> np.ndarray:
        return special.stdtr(parameters[0], (y - eta) / sigma)

    def draw(
        self,
        rng: np.random.Generator,
        trials: Values,
        eta: np.ndarray,
        parameters: np.ndarray,
        sigma: Values,
    ) -> np.ndarray:
        return eta + sigma * rng.standard_t(parameters[0], eta.shape)

    def declare(
        self, trials: Tensor | None, eta: Tensor, parameters: Sequence[Tensor], sigma: Tensor
    ) -> Tensor:
        import pymc as pm

        return pm.StudentT.dist(parameters[0], mu=eta, sigma=sigma)

    def degrees_of_freedom(self, parameters: np.ndarray) -> Values:
        return parameters[0]

    def robust_weights(self, z: np.ndarray, parameters: np.ndarray) -> np.ndarray:
        return (parameters[0] + 1) / (parameters[0] + z**2)
