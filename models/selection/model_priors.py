"""Priors on which terms are in the model."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Real

import numpy as np
from scipy.special import betaln, gammaln, logit, logsumexp

from bayesift.data.arguments import check_above, check_share
from bayesift.data.errors import DataError
from bayesift.data.tables.design import Design
from bayesift.models.selection.g_prior import frozen_numbers

#: With more candidates than this, the default expects ``_EXPECTED_TERMS`` of them, not half.
WIDE_FROM, _EXPECTED_TERMS = 128, 5
#: Past :func:`taper_start`, each size is a further so many times less likely than the one before.
TAPER = 4


@dataclass(frozen=True)
class ModelPrior:
    """A model's log prior is a function of its size plus the log odds of each of its terms."""

    def weights(self, design: Design, free: Sequence[int]) -> tuple[np.ndarray, np.ndarray]:
        """The log odds of the ``free`` terms, and the log weight of 0, 1, ..., all of them."""
        raise NotImplementedError

    def largest(self, p: int) -> int:
        """The greatest size that has any weight, among ``p`` candidates."""
        return p


@dataclass(frozen=True)
class Bernoulli(ModelPrior):
    """Terms enter independently.

    Parameters
    ----------
    tau : float, array or mapping, default 0.5
        The prior probability of inclusion: one for all terms, one for each in order, or one for
        each by name.
    default : float, optional
        The probability of the terms that a mapping does not name.
    """

    tau: float | Sequence[float] | Mapping[str, float] = 0.5
    default: float | None = None

    def __post_init__(self) -> None:
        tau = float(self.tau) if isinstance(self.tau, Real) else frozen_numbers(self.tau, "tau")
        values = np.array(list(tau.values()) if isinstance(tau, dict) else tau)
        if not ((values > 0) & (values < 1)).all():
            raise DataError(
                "tau must lie strictly between 0 and 1. To force a term in use always=, and to "
                "keep one out leave it out of the predictors."
            )
        if self.default is not None:
            if not isinstance(tau, dict):
                raise DataError(
                    "default is for the terms that tau does not name. Give tau by name."
                )
            object.__setattr__(self, "default", check_share("default", self.default))
        object.__setattr__(self, "tau", tau)

    def __str__(self) -> str:
        if not isinstance(self.tau, float):
            return "bernoulli(tau by term)"
        return "uniform" if self.tau == 0.5 else f"bernoulli({self.tau:g})"

    def weights(self, design: Design, free: Sequence[int]) -> tuple[np.ndarray, np.ndarray]:
        if isinstance(self.tau, dict):
            given = {design.term_index(name, "tau"): value for name, value in self.tau.items()}
            lacking = [design.terms[i] for i in free if i not in given]
            if lacking and self.default is None:
                raise DataError(
                    f"tau has no value for {lacking[0]!r}. Give one for every term, or a default=."
                )
            tau = np.array([given.get(i, self.default) for i in free])
        elif isinstance(self.tau, float) or len(self.tau) == len(free):
            tau = np.broadcast_to(np.array(self.tau), len(free))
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

    Parameters
    ----------
    a, b : float, default 1
        Positive. A term's prior probability of inclusion is a / (a + b).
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


@dataclass(frozen=True)
class TruncatedPoisson(ModelPrior):
    """The number of terms is Poisson, cut at ``max_size`` or at the number of candidates.

    Models of one size are equally likely.

    Parameters
    ----------
    rate : float
        The mean number of terms before the cut.
    """

    rate: float

    def __post_init__(self) -> None:
        check_above("TruncatedPoisson's rate", self.rate, 0)

    def __str__(self) -> str:
        return f"truncated-poisson({self.rate:g})"

    def weights(self, design: Design, free: Sequence[int]) -> tuple[np.ndarray, np.ndarray]:
        size = np.arange(len(free) + 1)
        return _by_size(size * np.log(self.rate) - gammaln(size + 1))


@dataclass(frozen=True)
class SizeWeights(ModelPrior):
    """Any prior on the number of terms. Models of one size are equally likely.

    Parameters
    ----------
    by_size : list of float
        Positive weights of 0, 1, 2, ... terms, which need not sum to 1. Larger models get none.
    """

    by_size: Sequence[float]

    def __post_init__(self) -> None:
        given = frozen_numbers(self.by_size, "SizeWeights")
        weights = np.trim_zeros(np.array(() if isinstance(given, dict) else given), "b")
        if len(weights) < 2 or min(weights) <= 0:
            raise DataError(
                "SizeWeights takes a list of positive weights for 0, 1, 2, ... terms, at least "
                "two. Samplers pass through every size, so give a tiny weight in place of 0."
            )
        object.__setattr__(self, "by_size", tuple(weights.tolist()))

    def __str__(self) -> str:
        return f"weights on sizes 0 to {len(self.by_size) - 1}"

    def largest(self, p: int) -> int:
        return min(len(self.by_size) - 1, p)

    def weights(self, design: Design, free: Sequence[int]) -> tuple[np.ndarray, np.ndarray]:
        # Sizes past the largest are never reached, and a finite weight keeps differences defined.
        logs = np.log(self.by_size[: len(free) + 1])
        return _by_size(np.pad(logs, (0, len(free) + 1 - len(logs)), constant_values=-700))


def _by_size(log_weight: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Share each size's weight among its models."""
    p = len(log_weight) - 1
    return np.zeros(p), log_weight - logsumexp(log_weight) - log_choose(p, np.arange(p + 1))


def log_choose(p: int, size: np.ndarray) -> np.ndarray:
    """The log of the number of models of each size, among p terms."""
    return gammaln(p + 1) - gammaln(size + 1) - gammaln(p - size + 1)


def default_model_prior(p: int, *, listed: bool = False) -> ModelPrior:
    """Equal odds for ``listed`` models, and otherwise a beta-binomial that suits ``p`` terms."""
    if listed:
        return Bernoulli()
    return BetaBinomial(1.0, p / _EXPECTED_TERMS) if p > WIDE_FROM else BetaBinomial()


def is_tapered(prior: ModelPrior, p: int) -> bool:
    """Whether this prior is one of the two that are tapered when the rows are too few."""
    return prior in (BetaBinomial(), default_model_prior(p))


def taper_start(p: int, dof: int) -> int | None:
    """The last size with at most e^dof models, if larger ones are allowed; otherwise None.

    Among more models than that, some fit any response almost exactly. A flat prior on size would
    put most of the posterior of pure noise on them, in spikes that no chain can move between.
    """
    size = np.arange(min(dof, p) // 2 + 1)
    too_many = log_choose(p, size) > dof
    return int(too_many.argmax()) - 1 if p > WIDE_FROM and too_many.any() else None


MODEL_PRIORS: dict[str, ModelPrior] = {"beta-binomial": BetaBinomial(), "uniform": Bernoulli()}
