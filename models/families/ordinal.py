"""Ordered classes, with proportional odds."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from types import ModuleType
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from bayesift.custom_steps.base.family import Parameter
from bayesift.custom_steps.kernels import likelihood as rowwise
from bayesift.custom_steps.kernels.cut_points import with_classes
from bayesift.data.errors import DataError
from bayesift.data.rows import Rows
from bayesift.models.families.base import CodedResponse, Family, Values
from bayesift.models.families.bernoulli import Bernoulli

if TYPE_CHECKING:
    from pytensor.tensor import TensorVariable as Tensor

#: A score from 0 to 100 has so many.
MAX_CLASSES = 101
_MOST_NAMED = 12


@dataclass(frozen=True)
class Ordinal(Family):
    """logit P(y ≤ j) = θⱼ − η, for the classes j = 0, 1, ...

    The cut point θ that is nearest to the median is held at 0, and the intercept stands for it.
    The parameters ``gap_1``, ``gap_2``, ... are the distances between successive cut points.

    Parameters
    ----------
    gap_rate : float, default 0
        The rate of an exponential prior on each gap. At 0 the cut points have a flat prior.
    classes, sizes : tuple, optional
        The classes in order, and their numbers of rows. A fit fills these in.
    """

    gap_rate: float = 0.0
    classes: tuple[str, ...] = ()
    sizes: tuple[int, ...] = ()

    name, row_formula = "ordinal", rowwise.ORDINAL
    link, link_units, ratio_name, c = "logit", "the log odds of a higher class", "odds ratio", 4.0
    is_discrete = is_ordinal = True
    has_intercept = False

    def __post_init__(self) -> None:
        vars(self).update(classes=tuple(self.classes), sizes=tuple(self.sizes))  # JSON gives lists.
        if not 0 <= self.gap_rate < np.inf:
            raise DataError(f"gap_rate must be a number from 0 up, not {self.gap_rate!r}.")

    @cached_property
    def _plain_cuts(self) -> np.ndarray:
        """The cut points that the classes' sizes give when there are no predictors."""
        return logit(np.cumsum(self.sizes)[:-1] / sum(self.sizes))

    @cached_property
    def _middle(self) -> int:
        return int(np.abs(self._plain_cuts).round(9).argmin())

    @cached_property
    def parameters(self) -> tuple[Parameter, ...]:  # type: ignore[override]
        prior = partial(_log_prior, self.gap_rate), partial(_draw, self.gap_rate)
        gaps = enumerate(np.diff(self._plain_cuts).tolist(), 1)
        return tuple(Parameter(f"gap_{j}", *prior, gap, (0.8 * gap, 1.5 * gap)) for j, gap in gaps)

    def check(self, y: np.ndarray, rows: Rows, what: str) -> None:
        if (count := len(np.unique(y))) > MAX_CLASSES:
            raise DataError(
                f"{what} has {count:,} distinct values, past the limit of {MAX_CLASSES} classes. "
                "Merge classes, or use family='gaussian'."
            )
        for end in (0, len(rows.classes) - 1) if rows.classes else ():
            if not (y == end).any():
                raise DataError(
                    f"{what} has no row of the class {(rows.classes or ())[end]!r}, so that cut "
                    "point has no estimate. Merge the class with its neighbour."
                )

    def encode(self, y: np.ndarray, rows: Rows) -> CodedResponse:
        if len(rows.classes or np.unique(y)) == 2:
            return Bernoulli().encode(y, rows)
        if (classes := rows.classes) is None:
            values, y = np.unique(y, return_inverse=True)
            classes = tuple(f"{value:.15g}" for value in values)
        rows = replace(rows, classes=classes, original=None, log_jacobian=None)
        if classes == self.classes:  # A refit keeps the same cut point at 0.
            return CodedResponse(self, y.astype(float), rows)
        sizes = np.bincount(y.astype(int)).clip(1).tolist()
        return CodedResponse(replace(self, classes=classes, sizes=sizes), y.astype(float), rows)

    def scores(self, y: np.ndarray) -> np.ndarray:
        """A class counts as its own number, or else as its place, from 1."""
        numbers = class_numbers(self.classes)
        return (1.0 + np.arange(len(self.classes)) if numbers is None else numbers)[y.astype(int)]

    def describe(self, name: str, y: np.ndarray, rows: Rows) -> str:
        shown = list(self.classes)
        if len(shown) > _MOST_NAMED:
            shown[_MOST_NAMED - 2 : -1] = ["..."]
        return (
            f"Family: ordinal, with proportional odds. The classes of {name} are "
            f"{' < '.join(shown)}, and an odds ratio above 1 favours the higher ones"
        )

    def reported(
        self, intercept: np.ndarray, drawn: Mapping[str, np.ndarray]
    ) -> dict[str, np.ndarray]:
        """The cut points where every column is 0, each named after the classes beside it."""
        cuts = self.cuts(np.array([drawn[name] for name in self.parameter_names])) - intercept
        names = map("{}|{}".format, self.classes, self.classes[1:])
        return dict(zip(names, cuts, strict=True))

    def cuts(self, gaps: np.ndarray) -> np.ndarray:
        """The cut points along the first axis, from the gaps along theirs."""
        cuts = np.cumsum(np.insert(np.asarray(gaps, float), 0, 0.0, axis=0), axis=0)
        return cuts - cuts[self._middle]

    def on_link_scale(self, y: np.ndarray, trials: Values) -> np.ndarray:
        middles = (np.cumsum(self.sizes) - np.divide(self.sizes, 2)) / sum(self.sizes)
        return logit(middles)[y.astype(int)] - self._plain_cuts[self._middle]

    def rough_intercept(self, y: np.ndarray, trials: np.ndarray, offset: np.ndarray) -> float:
        return float(-self._plain_cuts[self._middle] - offset.mean())

    def matching_intercept(self, y: np.ndarray, weights: Values, offset: np.ndarray) -> float:
        return self.rough_intercept(y, np.ones(len(y)), offset)

    def likelihood(self, y: np.ndarray, rows: Rows) -> rowwise.Likelihood:
        if not np.isin(y, np.arange(count := len(self.classes))).all():
            raise DataError(f"The classes must be numbered from 0 to {count - 1}.")
        classes = rowwise.Classes(count, self._middle, float(self.gap_rate))
        return with_classes(super().likelihood(y, rows), classes)

    def cdf(
        self, y: Values, trials: Values, eta: np.ndarray, parameters: np.ndarray, sigma: Values
    ) -> np.ndarray:
        cuts, upto = self.cuts(parameters), np.where(np.less(y, 0), -np.inf, np.inf)
        for j, cut in enumerate(cuts):
            upto = np.where(np.equal(y, j), cut, upto)
        return expit(upto - eta)

    def draw(
        self,
        rng: np.random.Generator,
        trials: Values,
        eta: np.ndarray,
        parameters: np.ndarray,
        sigma: Values,
    ) -> np.ndarray:
        latent = rng.logistic(eta)
        return sum((latent > cut for cut in self.cuts(parameters)), np.zeros(eta.shape, int))

    def declare(
        self, trials: Tensor | None, eta: Tensor, parameters: Sequence[Tensor], sigma: Tensor
    ) -> Tensor:
        import pymc as pm

        cuts = pm.math.stack([np.float64(0), *parameters]).cumsum()
        return pm.OrderedLogistic.dist(eta, cuts - cuts[self._middle])


def class_numbers(classes: Sequence[str]) -> np.ndarray | None:
    """The classes as numbers, if they are rising ones."""
    numbers = pd.to_numeric(np.array(classes, object), errors="coerce").astype(float)
    return numbers if np.isfinite(numbers).all() and (np.diff(numbers) > 0).all() else None


def _log_prior(rate: float, gap: float, xp: ModuleType) -> float:
    return np.log(rate or 1.0) - rate * gap


def _draw(rate: float, rng: np.random.Generator) -> float:
    if not rate:
        raise DataError(
            "The prior on the cut points is flat, so there is nothing to draw from. For prior "
            "prediction pass family=bayesift.models.families.Ordinal(gap_rate=1)."
        )
    return float(rng.exponential(1 / rate))
