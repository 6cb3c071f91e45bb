"""The weighted least-squares fit on which every check is made, and what a check may find."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.linalg import orth

from bayesift.analysis.responses import Observations, Responses
from bayesift.data.least_squares import ranges
from bayesift.models.variance.search import Candidates

#: The chance that a check speaks of data that follow the model.
FALSE_ALARM = 0.002
# One step of Fisher scoring overshoots a large change in a log odds or a log mean.
_MOST_SHIFT = 2.0


class Regressors(NamedTuple):
    """What the checks need of a method's predictors."""

    #: The columns that the model probably holds, (n, k).
    held: np.ndarray
    #: Those of ``matrix`` at the positions ``variables`` are numbers that enter by themselves, the
    #: likeliest first. They go by ``names``.
    matrix: np.ndarray
    variables: np.ndarray
    names: list[str]
    #: What the noise may follow.
    candidates: Callable[[], Candidates]
    #: By name, the term ``s(x)`` of each variable that lacks one. None if the method takes no
    #: formulas.
    bends: dict[str, str] | None
    #: By name, the positions in ``matrix`` of each factor that has several columns.
    factors: dict[str, np.ndarray]


@dataclass(frozen=True, eq=False)
class WorkingFit:
    """A regression of a fit's residuals on ``columns``, as in a step of Fisher scoring.

    A check that finds a fault also cures it here, so that the next can tell whether its own fault
    is then gone. ``weights`` are 0 for rows that have been set aside.
    """

    responses: Responses
    regressors: Regressors
    #: On the scale of η.
    response: np.ndarray
    weights: np.ndarray
    columns: np.ndarray
    #: ``response`` before any cure, or None if there has been none.
    uncured: np.ndarray | None = None

    @classmethod
    def of(cls, responses: Responses, regressors: Regressors) -> WorkingFit:
        """At the fit's typical parameters. A dependent row's residual is what the others leave."""
        response, weights = responses.typical.working(responses.observations.y)
        columns = np.column_stack([regressors.held, responses.linear])
        return cls(responses, regressors, response, weights / weights.mean(), columns)

    @property
    def seen(self) -> Observations:
        return self.responses.observations

    @property
    def takes_other_families(self) -> bool:
        """False if the rows have weights or a correlation that only a Gaussian response takes."""
        rows, weighted = self.seen.cases.rows, self.seen.given_weights is not None
        return not (rows.time or rows.proximity or rows.noise or weighted)

    @property
    def n(self) -> int:
        return int(np.count_nonzero(self.weights))

    @cached_property
    def root(self) -> np.ndarray:
        return np.sqrt(self.weights)

    def weighted(self, columns: np.ndarray) -> np.ndarray:
        """Some columns centred, scaled to a range of 1, and multiplied by ``root``."""
        return (columns - columns.mean(axis=0)) / ranges(columns) * self.root[:, None]

    @cached_property
    def basis(self) -> np.ndarray:
        """An orthonormal one, of the weighted ones and ``columns``."""
        return orth(np.column_stack([self.root, self.weighted(self.columns)]), rcond=1e-8)

    @cached_property
    def unit(self) -> float:
        """What ``residuals`` are measured in, so that their squares are safe."""
        return float(np.abs(self.response).max()) or 1.0

    @cached_property
    def residuals(self) -> np.ndarray:
        """Multiplied by ``root``."""
        weighted = self.root * self.response / self.unit
        return weighted - self.basis @ (weighted @ self.basis)

    @property
    def errors(self) -> np.ndarray:
        """The residuals on the scale of η, with 0 for the rows that are set aside."""
        return self.unit * self.residuals / np.where(self.root > 0, self.root, np.inf)

    @cached_property
    def shift(self) -> np.ndarray:
        """What the cures so far would add to each row's η."""
        if self.uncured is None:
            return np.zeros(len(self.response))
        shift = self.uncured - self.errors
        if self.seen.family.link == "log":
            shift = np.log1p(np.maximum(shift, -0.9))  # The step was linear in the mean.
        return shift if self.seen.family.has_scale else shift.clip(-_MOST_SHIFT, _MOST_SHIFT)

    @property
    def log_likelihood(self) -> float:
        """That of normal errors at their best σ, but for a constant for each row."""
        sd = self.unit * np.sqrt(max(self.residuals @ self.residuals / self.n, 1e-300))
        return float(np.log(self.root[self.root > 0]).sum() - self.n * np.log(sd))

    def less(self, explained: np.ndarray) -> WorkingFit:
        """The same, with a part of ``residuals`` taken out of the response."""
        raw = self.unit * explained / np.where(self.root > 0, self.root, np.inf)
        return replace(self, response=self.response - raw)

    def advice(self, term: str, otherwise: str) -> str:
        """The fit's formula with a further term or, if it had none, another way to the same end."""
        if formula := self.formula:
            return f'the formula "{formula} + {term}"'
        return (
            otherwise if self.regressors.bends is None else f"{otherwise}, or + {term} in a formula"
        )

    @property
    def formula(self) -> str | None:
        """The formula that was fitted, if one was."""
        formula = self.seen.cases.rows.recipe.get("formula")
        return formula if isinstance(formula, str) else None


class Finding(NamedTuple):
    """A fault of the model, in words and with its remedy."""

    message: str
    #: About how much the remedy would add to the log-likelihood, less the price of its parameters.
    gain: float
    #: None if the remedy is so different a model that the other checks would not apply to it.
    cured: WorkingFit | None
