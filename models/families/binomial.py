"""Successes in a known number of trials."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, ClassVar

import numpy as np
from scipy import special

from bayesift.custom_steps.kernels import likelihood as rowwise
from bayesift.data.errors import DataError
from bayesift.data.rows import Rows
from bayesift.models.families.base import Family, Values, check_counts

if TYPE_CHECKING:
    from pytensor.tensor import TensorVariable as Tensor


class Binomial(Family):
    """Each trial succeeds with the log odds η."""

    name, row_formula = "binomial", rowwise.BINOMIAL
    link, link_units, ratio_name, c = "logit", "the log odds", "odds ratio", 4.0
    columns: ClassVar[tuple[str, ...]] = ("y", "trials")
    is_discrete = mean_is_probability = True

    def check(self, y: np.ndarray, rows: Rows, what: str) -> None:
        if rows.trials is None:
            raise DataError(
                "family='binomial' needs trials=, the number of trials in each row. For a response "
                "of two values, use family='bernoulli'."
            )
        check_counts(y, what, self.name)
        check_counts(rows.trials, "trials", self.name)
        if (rows.trials < 1).any():
            raise DataError("trials must be at least 1. Remove the rows that have none.")
        if (over := y > rows.trials).any():
            raise DataError(
                f"{what} has more successes than trials in {over.sum():,} of {len(y):,} rows, "
                f"such as {y[over][0]:.0f} of {rows.trials[over][0]:.0f}. Count the failures in "
                "trials too."
            )
        if not y.any() or (y == rows.trials).all():
            raise DataError(f"{what} has one class only: every trial has the same outcome.")

    def n_events(self, y: np.ndarray, trials: np.ndarray) -> float:
        return float(np.minimum(y, trials - y).sum())

    def inverse_link(self, eta: np.ndarray) -> np.ndarray:
        return special.expit(eta)

    def on_link_scale(self, y: np.ndarray, trials: Values) -> np.ndarray:
        return np.log((y + 0.5) / (trials - y + 0.5))

    def rough_intercept(self, y: np.ndarray, trials: np.ndarray, offset: np.ndarray) -> float:
        return float(np.log((y.sum() + 0.5) / ((trials - y).sum() + 0.5)) - offset.mean())

    def cdf(
        self, y: Values, trials: Values, eta: np.ndarray, parameters: np.ndarray, sigma: Values
    ) -> np.ndarray:
        inside = special.betainc(
            np.maximum(trials - y, 1), np.maximum(y + 1, 1), special.expit(-eta)
        )
        return np.where(y < 0, 0.0, np.where(y >= trials, 1.0, inside))

    def draw(
        self,
        rng: np.random.Generator,
        trials: Values,
        eta: np.ndarray,
        parameters: np.ndarray,
        sigma: Values,
    ) -> np.ndarray:
        return np.asarray(rng.binomial(np.asarray(trials, np.int64), special.expit(eta)))

    def declare(
        self, trials: Tensor | None, eta: Tensor, parameters: Sequence[Tensor], sigma: Tensor
    ) -> Tensor:
        import pymc as pm

        return pm.Binomial.dist(trials, logit_p=eta)

    def overdispersion(self, y: np.ndarray, trials: Values, eta: np.ndarray) -> float:
        p = special.expit(eta)
        excess = (y - trials * p) ** 2 - y * (1 - 2 * p) - trials * p**2
        variance = 2 * np.sum(trials * (trials - 1) * (p * (1 - p)) ** 2)
        return float(excess.sum() / np.sqrt(variance)) if variance > 0 else 0.0
