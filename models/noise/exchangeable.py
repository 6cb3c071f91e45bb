"""Rows in groups, all equally correlated within a group."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from bayesift.data.rows import NEW, Grouping, Rows
from bayesift.models.noise.base import Conditional, Predictor, describe_groups
from bayesift.models.noise.closed_form import (
    ClosedForm,
    dense,
    indicators,
    loadings,
    reduce_by_kind,
    scale_rows,
)

if TYPE_CHECKING:
    import pandas as pd
    from pytensor.tensor import TensorVariable
    from scipy import sparse

    from bayesift.models.response import ResponseModel


class Exchangeable(ClosedForm):
    """The correlation is ρ within a group of ``rows.groups[position]``, and 0 between groups.

    With a the rows' loadings, a group has V = (1 − ρ)I + ρaa'. Its entry in ``sizes`` is a'a.
    """

    names, extensible, scope = ("rho",), True, "within a group"

    def __init__(self, rows: Rows, position: int = 0) -> None:
        grouping = rows.groups[position]
        super().__init__(len(grouping.codes))
        self.groups, self.codes, self._position = (grouping,), grouping.codes, position
        self._loadings = loadings(rows, self.n)
        self.sizes = np.bincount(self.codes, self._loadings**2, len(grouping.levels))
        self.summing = indicators(rows, position).T.tocsr()

    def _shrinkage(self, values: np.ndarray) -> np.ndarray:
        """The posterior mean of a group's effect, over the sum of its residuals."""
        return values[0] / (1 - values[0] + values[0] * self.sizes)

    def log_det(self, values: np.ndarray) -> float:
        rho = values[0]
        return float(self.n * np.log1p(-rho) + np.log1p(self.sizes * rho / (1 - rho)).sum())

    def whiten(self, values: np.ndarray, columns: np.ndarray) -> np.ndarray:
        rho = values[0]
        kept = np.sqrt((1 - rho) / (1 - rho + rho * self.sizes))
        taken = scale_rows((1 - kept) / np.maximum(self.sizes, 1e-30), self.summing @ columns)
        return (columns - self.summing.T @ taken) / np.sqrt(1 - rho)

    whiten_back = whiten

    def gram(self, values: np.ndarray, columns: sparse.csr_array) -> np.ndarray:
        sums = self.summing @ columns
        between = sums.T @ sums.multiply(self._shrinkage(values)[:, None])
        return dense(columns.T @ columns - between) / (1 - values[0])

    def precisions(self, values: np.ndarray) -> np.ndarray:
        return (1 - self._loadings**2 * self._shrinkage(values)[self.codes]) / (1 - values[0])

    def draw(self, values: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        effects = rng.normal(0, np.sqrt(values[0]), len(self.sizes))
        return rng.normal(self._loadings * effects[self.codes], np.sqrt(1 - values[0]))

    def predictor(self, new: Rows, index: pd.Index) -> Predictor:
        codes = new.groups[self._position].codes
        known, loading = codes != NEW, loadings(new, len(index))

        def predict(values: np.ndarray, residuals: np.ndarray) -> Conditional:
            shrinkage, rho = self._shrinkage(values)[codes], values[0]
            shared = loading**2 * np.where(known, (1 - rho) * shrinkage, rho)
            mean = scale_rows(known * loading * shrinkage, dense((self.summing @ residuals)[codes]))
            return Conditional(mean, shared + 1 - rho, shared)

        return predict

    def draw_effects(
        self, values: np.ndarray, residuals: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        shrinkage = self._shrinkage(values)
        return rng.normal(
            shrinkage * (self.summing @ residuals), np.sqrt((1 - values[0]) * shrinkage)
        )

    def summarised(self, columns: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
        n, width = columns.shape
        # Without a triangle the groups' means are extra rows, which a few groups are still worth.
        if n <= min(2 * width, 4 * len(self.sizes)):
            return super().summarised(columns)
        sizes = np.where(self.sizes > 0, self.sizes, 1)
        means = self.summing @ columns / sizes[:, None]
        within = columns - self.summing.T @ means
        within = np.linalg.qr(within, mode="r") if n > 2 * width else within
        between, group = reduce_by_kind(means * np.sqrt(sizes)[:, None], sizes)
        rows = np.asfortranarray(np.vstack([within, between]))
        return partial(_whiten_reduced, rows, np.r_[np.zeros(len(within)), sizes[group]])

    def describe(self, estimate: Callable[[str], str]) -> list[str]:
        return [describe_share(self.groups[0], estimate("rho"))]

    def declare(self, response: ResponseModel) -> None:
        response.add_effects([response.sigma * response.add_parameter("rho", 0.5) ** 0.5])

    def observe(self, response: ResponseModel, eta: TensorVariable) -> TensorVariable:
        eta = eta + response.group_effects()
        return response.observe_independent(eta, 1 - response.parameters["rho"])


def describe_share(grouping: Grouping, estimate: str) -> str:
    """The printed fit's sentence on a grouping that has a share of the variance."""
    return describe_groups(grouping, f"Correlation within a group: {estimate}")


def _whiten_reduced(rows: np.ndarray, sizes: np.ndarray, values: np.ndarray) -> np.ndarray:
    return rows * (1 - values[0] + values[0] * sizes[:, None]) ** -0.5
