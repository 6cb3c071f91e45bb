"""All that a fit asks of a posterior, whatever the family, the noise and the method."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Self

import numpy as np

from bayesift.inference.chains import SamplerOptions
from bayesift.inference.selection.engines.traversals import joint_share
from bayesift.inference.selection.slabs import Drawn, Slab
from bayesift.inference.selection.states import (
    Draws,
    Findings,
    Mixing,
    ModelScores,
    Sample,
    distinct,
)
from bayesift.models.selection.problem import Problem


@dataclass(eq=False)
class Solution(ABC):
    """A solved problem: what was found at once, and what is worked out when first asked for.

    A subclass gives ``scores`` and ``given``, and ``sample`` and ``draws`` either as cached
    properties or through :meth:`knowing`. The rest follows from those, and is overridden where
    something more exact is at hand. The fields, ``sample`` and ``draws`` are all that is saved.
    """

    problem: Problem
    #: ``"exact"``, ``"laplace"`` or ``"mcmc"``.
    method: str
    sampler: str
    #: Its ``random_seed`` is an integer.
    options: SamplerOptions
    findings: Findings
    #: None unless the models were sampled.
    mixing: Mixing | None = None
    #: Any other numeric arrays that the subclass needs after loading.
    extras: dict[str, np.ndarray] = field(default_factory=dict)

    def knowing(self, **known: object) -> Self:
        """Supply the values of cached properties that are already at hand."""
        vars(self).update(known)
        return self

    @cached_property
    def sample(self) -> Sample:
        """Weighted models that stand for the posterior, and the draws of γ among them."""
        raise NotImplementedError

    @cached_property
    def draws(self) -> Draws:
        """A draw of everything else for each draw of γ."""
        raise NotImplementedError

    @abstractmethod
    def scores(self, models: np.ndarray) -> ModelScores:
        """Score any models that can be fitted, allowed by the prior or not."""

    @abstractmethod
    def given(self, model: np.ndarray) -> "Solution":
        """The posterior within one model: the solution of ``problem.only(model)``."""

    @property
    def units(self) -> tuple[np.ndarray, float]:
        """The unit of each column in ``findings`` and ``slabs``, and the intercept's origin."""
        return np.ones(len(self.findings.mean)), 0.0

    def slabs(self) -> Iterator[tuple[int, Slab]]:
        """Each column's posterior given that it is in, for those of which something is known."""
        (unit, origin), held = self.units, self.draws.members >= 0
        columns = self.draws.members[held]
        values = (self.draws.values[held] - origin * (columns == 0)) / unit[columns]
        order = np.argsort(columns, kind="stable")
        for entries in np.split(order, np.flatnonzero(np.diff(columns[order])) + 1):
            yield columns[entries[0]], Drawn(values[entries])

    def model_means(self, model: np.ndarray) -> np.ndarray:
        """:attr:`means` within one model."""
        return self.given(model).means

    def predicting_means(self, model: np.ndarray) -> np.ndarray:
        """:meth:`model_means`, or an estimate whose error is lost in that of a prediction."""
        return self.model_means(model)

    def rough_means(self, model: np.ndarray) -> np.ndarray:
        """:meth:`model_means`, or something near that is quick enough for a search."""
        return self.model_means(model)

    def best(self, count: int) -> np.ndarray:
        """The ``count`` best models, or as many as are known."""
        return self.findings.top[:count]

    def joint(self, terms: np.ndarray) -> np.ndarray:
        """The probability that both of each pair of the distinct ``terms`` are in."""
        return joint_share(self.sample.models, self.sample.weight, terms, self.p)

    def any_of(self, sets: np.ndarray) -> np.ndarray:
        """For each row of the boolean (sets, terms), the chance that one of its terms is in."""
        padded, models = np.pad(sets, [(0, 0), (0, 1)]), self.sample.models
        return np.array([self.sample.weight @ row[models].any(axis=1) for row in padded])

    @cached_property
    def log_total(self) -> float:
        """The log of the sum of prior times evidence, as well as it can be known."""
        return float(self.findings.log_total)

    @cached_property
    def log_odds(self) -> np.ndarray:
        """Each term's posterior log odds of being in."""
        return self.findings.log_in - self.findings.log_out

    def scalar_values(self, name: str) -> np.ndarray:
        """Equally weighted values that stand for the posterior of one of ``draws.scalars``."""
        return self.draws.scalars[name]

    def intervals(self, X: np.ndarray, noise: np.ndarray, levels: np.ndarray) -> np.ndarray | None:
        """Quantiles, (rows, levels), of α + Xβ plus noise of variance ``noise``·σ², if exact."""
        return None

    def judge(
        self, X: np.ndarray, noise: np.ndarray, gaps: np.ndarray, levels: np.ndarray
    ) -> np.ndarray | None:
        """Likewise, for responses ``gaps`` above their means: log density, and whether covered."""
        return None

    def knows(self, model: np.ndarray) -> bool:
        """Whether the prior allows a model, and :meth:`given` can take it."""
        return self.problem.allows(model)

    def unsettled(self) -> str | None:
        """What the chains disagree on besides γ, in a few words. The fit has then not converged."""
        return None

    def description(self) -> str | None:
        """A sentence on how the posterior was found, in place of the account's usual one."""
        return None

    def warnings(self) -> list[str]:
        """Reasons of its own, besides ``mixing``, not to take the answer at face value."""
        return []

    def notes(self) -> list[str]:
        """Whatever else the reader must know."""
        return []

    # What follows from the above

    @property
    def p(self) -> int:
        """The number of candidate terms."""
        return len(self.problem.free)

    def in_data_order(self, values: np.ndarray, *, spread: bool = False) -> np.ndarray:
        """Values by column in :attr:`units`, as the intercept's and then X's, in the data's units.

        A ``spread`` is rescaled but, unlike a location, not shifted.
        """
        (unit, origin), out = self.units, np.empty(len(values))
        out[np.r_[0, self.problem.form.order + 1]] = values * unit
        out[0] += 0.0 if spread else origin
        return out

    @property
    def means(self) -> np.ndarray:
        """The posterior means of the intercept and of X's columns, averaged over the models."""
        return self.in_data_order(self.findings.present * self.findings.mean)

    def frequency(self, models: np.ndarray) -> np.ndarray:
        """The share of the draws that fell on each of some models."""
        known, (visited, asked) = distinct(self.sample.models, models)
        return np.bincount(visited, self.sample.weight, len(known))[asked]


class ScaledSolution(Solution):
    """A solution in the units of its problem's ``regression``, where no square overflows."""

    @property
    def units(self) -> tuple[np.ndarray, float]:
        return self.problem.regression.unit, self.problem.regression.y_centre
