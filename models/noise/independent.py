"""Rows that are independent given the linear predictor, which may hold groups' effects."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from bayesift.custom_steps.base.nuisance import names_by_grouping
from bayesift.data.rows import Grouping
from bayesift.models.noise.base import Noise, describe_groups

if TYPE_CHECKING:
    from pytensor.tensor import TensorVariable

    from bayesift.models.response import ResponseModel


class Independent(Noise):
    """V is the identity. It serves every family.

    Each of ``groups`` adds effects N(0, τ²) to the linear predictor, which the family's chain
    draws. A Gaussian response has its groups in V instead. Matched ``sets`` are left out whole.
    """

    dependent, extensible = False, True

    def __init__(
        self, n: int, groups: tuple[Grouping, ...] = (), sets: Grouping | None = None
    ) -> None:
        super().__init__(n)
        self.groups, self._sets = groups, sets

    def units(self) -> np.ndarray:
        if self._sets is None:
            return super().units()
        return np.unique(self._sets.codes, return_inverse=True)[1]

    def whiten(self, values: np.ndarray, columns: np.ndarray) -> np.ndarray:
        return columns

    def solve(self, values: np.ndarray, columns: np.ndarray) -> np.ndarray:
        return columns

    def precisions(self, values: np.ndarray) -> np.ndarray:
        return np.ones(self.n)

    def log_det(self, values: np.ndarray) -> float:
        return 0.0

    @property
    def reported(self) -> tuple[str, ...]:
        return tuple(names_by_grouping("tau", self.groups))

    def describe(self, estimate: Callable[[str], str]) -> list[str]:
        return [
            describe_groups(grouping, f"Their effects' sd: {estimate(name)}")
            for grouping, name in zip(self.groups, self.reported, strict=True)
        ]

    def declare(self, response: ResponseModel) -> None:
        if self.groups:
            response.add_effects([response.add_effect_scale(name) for name in self.reported])

    def observe(self, response: ResponseModel, eta: TensorVariable) -> TensorVariable:
        return response.observe_independent(eta + response.group_effects() if self.groups else eta)
