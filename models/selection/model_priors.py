"""Priors on which terms are in the model."""

from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
from scipy.special import betaln, gammaln, logit

from bayesift.data.errors import DataError
from bayesift.data.tables.design import Design
from bayesift.models.selection.priors import check_above, frozen_numbers

#: With more candidates than this and than rows, the default's flat prior on size is tapered:
_TAPER_FROM = 128
#: past :func:`taper_start`, each size is this many times less likely than the one before.
TAPER = 4


@dataclass(frozen=True)
class ModelPrior:
    """A model's log prior is a function of its size plus the log odds of each of its terms."""

    def weights(self, design: Design, free: Sequence[int]) -> tuple[np.ndarray, np.ndarray]:
        """The log odds of the ``free`` terms, and the log weight of 0, 1, ..., all of them."""
        raise NotImplementedError


@dataclass(frozen=True)
class Bernoulli(ModelPrior):
    """Terms enter independently.

    Parameters
    ----------
    tau : float, array or mapping, default 0.5
        The prior probability of inclusion: one for all terms, one for each in order, or one for
        each by name.
    """

    tau: Any = 0.5

    def __post_init__(self) -> None:
        tau = float(self.tau) if isinstance(self.tau, Real) else frozen_numbers(self.tau, "tau")
        values = np.array(list(tau.values()) if isinstance(tau, dict) else tau)
        if not ((values > 0) & (values < 1)).all():
            raise DataError(
                "tau must lie strictly between 0 and 1. To force a term in use always=, and to "
                "keep one out leave it out of the predictors."
            )
        object.__setattr__(self, "tau", tau)

    def __str__(self) -> str:
        if not isinstance(self.tau, float):
            return "bernoulli(tau by term)"
        return "uniform" if self.tau == 0.5 else f"bernoulli({self.tau:g})"

    def weights(self, design: Design, free: Sequence[int]) -> tuple[np.ndarray, np.ndarray]:
        if isinstance(self.tau, dict):
            given = {design.term_index(name, "tau"): value for name, value in self.tau.items()}
            if lacking := [design.terms[i] for i in free if i not in given]:
                raise DataError(f"tau has no value for {lacking[0]!r}. Give one for every term.")
            tau = np.array([given[i] for i in free])
        elif isinstance(self.tau, float) or len(self.tau) == len(free):
            tau = np.broadcast_to(self.tau, len(free))
        elif len(self.tau) == len(design.terms):
            tau = np.array(self.tau)[free]
        else:
            raise DataError(
                f"tau has {len(self.tau)} values for {len(free)} candidate terms. Give one for "
                "each, or one for all."
            )
        return logit(tau), np.full(len(free) + 1, np.log1p(-tau).sum())


@dataclass(frozen=True)
class BetaBinomial(ModelPrior):
    """Terms enter with one probability, which has a Beta(a, b) prior.

    With the default a = b = 1 all sizes are equally likely, which corrects for multiplicity.
    """

    a: float = 1.0
    b: float = 1.0

    def __post_init__(self) -> None:
        check_above("BetaBinomial's a", self.a, 0)
        check_above("BetaBinomial's b", self.b, 0)

    def __str__(self) -> str:
        return "beta-binomial" + ("" if self.a == self.b == 1 else f"({self.a:g}, {self.b:g})")

    def weights(self, design: Design, free: Sequence[int]) -> tuple[np.ndarray, np.ndarray]:
        p = len(free)
        size = np.arange(p + 1)
        return np.zeros(p), betaln(self.a + size, self.b + p - size) - betaln(self.a, self.b)


def taper_start(p: int, dof: int) -> int | None:
    """The last size with at most e^dof models, if larger ones are allowed; otherwise None.

    Among more models than that, some fit any response almost exactly. A flat prior on size would
    put most of the posterior of pure noise on them, in spikes that no chain can move between.
    """
    size = np.arange(min(dof, p) // 2 + 1)
    too_many = gammaln(p + 1) - gammaln(size + 1) - gammaln(p - size + 1) > dof
    return int(too_many.argmax()) - 1 if p > _TAPER_FROM and too_many.any() else None


MODEL_PRIORS: dict[str, ModelPrior] = {"beta-binomial": BetaBinomial(), "uniform": Bernoulli()}
