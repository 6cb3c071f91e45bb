"""Counts whose variance is their mean."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from scipy import special

from bayesift.custom_steps.kernels import likelihood as rowwise
from bayesift.data.errors import DataError
from bayesift.data.rows import Rows
from bayesift.models.families.base import Values, check_counts
from bayesift.models.families.log_link import LogLinkFamily

if TYPE_CHECKING:
    from pytensor.tensor import TensorVariable as Tensor

#: NumPy draws no Poisson count at a much larger rate.
MAX_DRAWN_RATE = 1e18


class Poisson(LogLinkFamily):
    """y ~ Poisson(exp η)."""

    name, row_formula, ratio_name, is_discrete = "poisson", rowwise.POISSON, "rate ratio", True
    link_units = "the log of the rate"

    def check(self, y: np.ndarray, rows: Rows, what: str) -> None:
        check_counts(y, what, self.name)
        if not y.any():
            raise DataError(f"{what} is 0 in every row, so there is nothing to explain.")

    def n_events(self, y: np.ndarray, trials: np.ndarray) -> float:
        return float(y.sum())

    def cdf(
        self, y: Values, trials: Values, eta: np.ndarray, parameters: np.ndarray, sigma: Values
    ) -> np.ndarray:
        return np.where(y < 0, 0.0, special.pdtr(np.maximum(y, 0), self.inverse_link(eta)))

    def draw(
        self,
        rng: np.random.Generator,
        trials: Values,
        eta: np.ndarray,
        parameters: np.ndarray,
        sigma: Values,
    ) -> np.ndarray:
        return np.asarray(rng.poisson(np.minimum(self.inverse_link(eta), MAX_DRAWN_RATE)))

    def declare(
        self, trials: Tensor | None, eta: Tensor, parameters: Sequence[Tensor], sigma: Tensor
    ) -> Tensor:
        import pymc as pm

        return pm.Poisson.dist(pm.math.exp(eta))

    def overdispersion(self, y: np.ndarray, trials: Values, eta: np.ndarray) -> float:
        rate = self.inverse_link(eta)
        return float(np.sum((y - rate) ** 2 - y) / np.sqrt(2 * rate @ rate))
