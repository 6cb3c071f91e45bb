"""The prior of each variable of the functional model, as a density and as a way to draw."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from types import ModuleType
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.graph import Apply, Op
from pytensor.tensor import TensorVariable
from scipy.special import comb, gammaincc, gammainccinv, gammaln

from bayesift.custom_steps.base.variables import PartDistribution
from bayesift.custom_steps.functional.layout import Layout
from bayesift.custom_steps.functional.target import log_size_prior
from bayesift.custom_steps.kernels.functional.slots import draw_interval
from bayesift.custom_steps.kernels.functional.state import (
    FIRST,
    MAX_LENGTH,
    N_SLOTS,
    N_STARTS,
    ORIGIN,
    SLOT,
    TABLE,
)
from bayesift.data.errors import DataError
from bayesift.models.distributions import Positive, log_normal

IMPROPER = (
    "The default prior is flat on {}, so there is nothing to draw from. For prior prediction use "
    "prior=bs.priors.Adaptive(proper=bs.priors.Proper(...)), or bs.priors.NIG(...)."
)


@dataclass(frozen=True, eq=False, repr=False)
class HistogramDistribution(PartDistribution):
    """A distribution that reads the layout. ``scale`` is σ, or the root of the family's c."""

    layout: Layout

    def _lookup(self, ends: Any, xp: ModuleType) -> tuple[Any, Any]:
        """Each slot's place in the placement tables, and whether it lies within them."""
        kinds = self.layout.kinds[self.layout.kind_of_slot]
        start, extra = ends[:, 0] - (kinds[:, FIRST] - kinds[:, ORIGIN]), ends[:, 1] - ends[:, 0]
        inside = (start >= 0) & (start < kinds[:, N_STARTS])
        inside &= (extra >= 0) & (extra < kinds[:, MAX_LENGTH])
        return xp.where(inside, start * kinds[:, MAX_LENGTH] + extra + kinds[:, TABLE], 0), inside


class Ends(HistogramDistribution):
    """The first and the last grid point of each slot's interval."""

    dtype = "int64"

    def logp(self, value: TensorVariable, **_: object) -> TensorVariable:
        at, inside = self._lookup(value, pt)
        return pt.sum(pt.where(inside, pt.as_tensor(self.layout.log_place)[at], -np.inf))

    def draw(self, rng: np.random.Generator, **_: object) -> Any:
        layout = self.layout
        tables = layout.kinds, layout.start_cdf, layout.log_place
        drawn = np.array([draw_interval(*tables, kind, rng) for kind in layout.kind_of_slot])
        return drawn - layout.kinds[layout.kind_of_slot, ORIGIN, None] - [0, 1]


class Active(HistogramDistribution):
    """Which slots are in use: a number for each kind, and any of its slots alike."""

    dtype = "int8"
    binary = True

    def logp(self, value: TensorVariable, **_: object) -> TensorVariable:
        layout = self.layout
        kinds, numbers = np.arange(len(layout.kinds)), np.arange(layout.count_prior.shape[1])
        with np.errstate(divide="ignore"):
            table = np.log(layout.count_prior / comb(layout.kinds[:, [N_SLOTS]], numbers).clip(1))
        counts = pt.sum((layout.kind_of_slot == kinds[:, None]) * pt.eq(value, 1), axis=1)
        binary = pt.all((value >= 0) & (value <= 1))
        return pt.switch(binary, pt.as_tensor(table)[kinds, counts].sum(), -np.inf)

    def draw(self, rng: np.random.Generator, **_: object) -> Any:
        value = np.zeros(len(self.layout.kind_of_slot))
        for kind, prior in zip(self.layout.kinds, self.layout.count_prior, strict=True):
            count = rng.choice(len(prior), p=prior)
            value[kind[SLOT] + rng.choice(kind[N_SLOTS], count, replace=False)] = 1
        return value


class HeightScale(HistogramDistribution, Positive):
    """g, for each curve and for the selectable covariates: inverse gamma below a ceiling."""

    elementwise = True

    def logp(self, value: TensorVariable, **_: object) -> TensorVariable:
        shape, rate, ceiling = self.layout.scales.T
        constant = shape * np.log(rate) - gammaln(shape) - np.log(gammaincc(shape, rate / ceiling))
        logp = -(shape + 1) * pt.log(value) - rate / value + constant
        return pt.where((value > 0) & (value <= ceiling), logp, -np.inf)

    def draw(self, rng: np.random.Generator, **_: object) -> Any:
        shape, rate, ceiling = self.layout.scales.T
        return rate / gammainccinv(shape, rng.random(len(rate)) * gammaincc(shape, rate / ceiling))

    def slice_width(self, **_: object) -> TensorVariable:
        return pt.ones(len(self.layout.scales))


class Heights(HistogramDistribution):
    """Normal given their sds, with the halves reweighted where a region has a sign."""

    def logp(self, value: TensorVariable, sd: Any, ends: Any, **_: object) -> TensorVariable:
        logp = pt.sum(log_normal(value, 0.0, sd))
        if len(self.layout.positive):
            positive = pt.as_tensor(self.layout.positive)[self._lookup(ends, pt)[0]]
            logp += pt.sum(pt.log(2 * pt.where(value > 0, positive, 1 - positive)))
        return logp

    def draw(self, rng: np.random.Generator, sd: Any, ends: Any, **_: object) -> Any:
        positive = self.layout.positive
        up = rng.random(len(sd)) < (positive[self._lookup(ends, np)[0]] if len(positive) else 0.5)
        return np.where(up, 1, -1) * np.abs(rng.normal(0.0, sd))

    def support_point(self, start: Any, sd: Any, **_: object) -> TensorVariable:
        """``start`` holds the signs."""
        return 0.01 * start * sd

    def slice_width(self, sd: Any, **_: object) -> TensorVariable:
        return sd


class PublishedHeights(HistogramDistribution):
    """β* | σ ~ N(η, σ²V), where η is ``start``."""

    @property
    def _root(self) -> np.ndarray:
        assert self.layout.published is not None
        return np.linalg.cholesky(self.layout.published.covariance)

    def logp(self, value: TensorVariable, start: Any, scale: Any) -> TensorVariable:
        white = pt.dot(np.linalg.inv(self._root), value - start)
        return pt.sum(log_normal(white, 0.0, scale) - np.log(np.diag(self._root)))

    def draw(self, rng: np.random.Generator, start: Any, scale: Any) -> Any:
        return start + scale * self._root @ rng.standard_normal(len(start))

    def slice_width(self, scale: Any, **_: object) -> TensorVariable:
        return scale * np.linalg.norm(self._root, axis=1)


@dataclass(frozen=True, eq=False, repr=False)
class UniformOnGrid(PartDistribution):
    """Whole numbers from ``low`` to ``high``."""

    low: int
    high: int
    dtype = "int64"

    def logp(self, value: TensorVariable, **_: object) -> TensorVariable:
        each = -np.log(self.high - self.low + 1)
        return pt.sum(pt.where((value >= self.low) & (value <= self.high), each, -np.inf))

    def draw(self, rng: np.random.Generator, start: Any) -> Any:
        return rng.integers(self.low, self.high + 1, len(start))


class Terms(HistogramDistribution):
    """γ, under the beta-binomial(1, 1) prior."""

    dtype = "int8"
    binary = True

    def logp(self, value: TensorVariable, **_: object) -> TensorVariable:
        by_size = pt.as_tensor(log_size_prior(self.layout.n_terms))
        return pt.switch(
            pt.all((value >= 0) & (value <= 1)), by_size[pt.eq(value, 1).sum()], -np.inf
        )

    def draw(self, rng: np.random.Generator, **_: object) -> Any:
        return rng.random(self.layout.n_terms) < rng.random()


class SelectableSlopes(PartDistribution):
    """The selectable columns' coefficients after whitening: N(0, sd²), in the model or not."""

    def logp(self, value: TensorVariable, sd: Any, **_: object) -> TensorVariable:
        return pt.sum(log_normal(value, 0.0, sd))

    def draw(self, rng: np.random.Generator, start: Any, sd: Any) -> Any:
        return rng.normal(start, sd)

    def slice_width(self, start: Any, sd: Any) -> TensorVariable:
        return pt.full_like(start, sd)


class AlwaysSlopes(HistogramDistribution):
    """The always-in columns' coefficients: flat, or such that some made-up rows are N(0, scale²).

    The other terms have ``added`` to those rows.
    """

    @property
    def _rows(self) -> np.ndarray | None:
        layout = self.layout
        if layout.conjugate is not None:
            return np.diag(layout.conjugate.variance[1:] ** -0.5)
        return layout.always_prior and layout.always_prior.scalars[:, layout.always]

    def logp(self, value: TensorVariable, scale: Any, added: Any, **_: object) -> TensorVariable:
        if (rows := self._rows) is None:
            return 0.0 * value.sum()
        logp = pt.sum(log_normal(pt.dot(rows, value) + added, 0.0, scale))
        return logp + np.linalg.slogdet(rows)[1]

    def draw(self, rng: np.random.Generator, scale: Any, added: Any, **_: object) -> Any:
        if (rows := self._rows) is None:
            raise DataError(IMPROPER.format("the covariates that are always in"))
        return np.linalg.solve(rows, rng.normal(-added, scale))


class Intercept(HistogramDistribution):
    """Given what the other terms have ``added`` to the linear predictor at the prior's centre."""

    def _normal(self, scale: Any, added: Any, **_: object) -> tuple[Any, Any]:
        if (prior := self.layout.conjugate) is None:
            raise DataError(IMPROPER.format("the intercept"))
        return prior.mean[0] - added, scale * np.sqrt(prior.variance[0])

    def logp(self, value: TensorVariable, **given: Any) -> TensorVariable:
        if self.layout.conjugate is None:
            return 0.0 * value
        return log_normal(value, *self._normal(**given))

    def draw(self, rng: np.random.Generator, **given: Any) -> Any:
        return rng.normal(*self._normal(**given))


@lru_cache(maxsize=4)
def _preprocessed(correct: Callable[[np.ndarray], np.ndarray], raw: bytes, size: int) -> np.ndarray:
    return correct(np.frombuffer(raw).reshape(-1, size))


class Preprocess(Op):
    """Corrects curves. A sampler asks for the same ones again and again, so the last are kept."""

    __props__ = ("correct",)

    def __init__(self, correct: Callable[[np.ndarray], np.ndarray]) -> None:
        self.correct = correct

    def __str__(self) -> str:
        return "bayesift.Preprocess"

    def make_node(self, *inputs: Any) -> Apply:
        return Apply(self, inputs, [inputs[0].type()])

    def infer_shape(self, *arguments: Any) -> Any:
        return arguments[-1]

    def perform(self, node: Apply, inputs: Any, outputs: Any) -> None:  # type: ignore[override]
        (raw,) = inputs
        outputs[0][0] = np.array(
            _preprocessed(self.correct, raw.tobytes(), raw.shape[1]), order="C"
        )
