"""The posterior of one coefficient given that its term is in."""

from typing import NamedTuple, Protocol

import numpy as np
from scipy.special import stdtr

from bayesift.custom_steps.selection.evidence import variance_factor
from bayesift.inference.t_mixture import quantiles


class Slab(Protocol):
    def quantiles(self, levels: np.ndarray) -> np.ndarray: ...

    def above(self, value: float) -> float:
        """The probability of exceeding ``value``."""

    def variance(self) -> float: ...


class TMixture(NamedTuple):
    """Student t components, or normal ones where ``dof`` is infinite. The weights sum to 1."""

    location: np.ndarray
    scale: np.ndarray
    weight: np.ndarray
    dof: np.ndarray

    def quantiles(self, levels: np.ndarray) -> np.ndarray:
        return quantiles(self.location[None], self.scale[None], self.weight, self.dof, levels)[0]

    def above(self, value: float) -> float:
        z = (self.location - value) / np.maximum(self.scale, 1e-150)
        return float(self.weight @ stdtr(self.dof, z))

    def variance(self) -> float:
        dof = np.minimum(self.dof, 1e15)
        between = (self.location - self.weight @ self.location) ** 2
        return float(self.weight @ (self.scale**2 * dof * variance_factor(dof) + between))


class Drawn(NamedTuple):
    """Equally weighted draws."""

    values: np.ndarray

    def quantiles(self, levels: np.ndarray) -> np.ndarray:
        return np.quantile(self.values, levels)

    def above(self, value: float) -> float:
        return float(np.mean(self.values > value))

    def variance(self) -> float:
        return float(self.values.var())
