"""The prior of each variable of the functional model, as a density and as a way to draw."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pytensor.tensor as pt
from scipy.special import comb, gammaincc, gammainccinv, gammaln

from bayesift.custom_steps.base.variables import Law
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

_IMPROPER = (
    "The default prior is flat on {}, so there is nothing to draw from. For prior prediction use "
    "prior=bs.priors.Adaptive(proper=bs.priors.Proper(...)), or bs.priors.NIG(...)."
)


def _log_normal(value: Any, mean: Any, sd: Any) -> Any:
    return pt.sum(-0.5 * ((value - mean) / sd) ** 2 - pt.log(sd) - 0.5 * np.log(2 * np.pi))


@dataclass(frozen=True, eq=False)
class HistogramLaw(Law):
    """The first parameter of each law is a value to start from, which also gives the shape."""

    layout: Layout

    def __repr__(self) -> str:
        return type(self).__name__

    def start(self, *parameters: Any) -> Any:
        return parameters[0]

    def _lookup(self, ends: Any, xp: Any) -> tuple[Any, Any]:
        """Each slot's place in the placement tables, and whether it lies within them."""
        kinds = self.layout.kinds[self.layout.kind_of_slot]
        start, extra = ends[:, 0] - (kinds[:, FIRST] - kinds[:, ORIGIN]), ends[:, 1] - ends[:, 0]
        inside = (start >= 0) & (start < kinds[:, N_STARTS])
        inside &= (extra >= 0) & (extra < kinds[:, MAX_LENGTH])
        return xp.where(inside, start * kinds[:, MAX_LENGTH] + extra + kinds[:, TABLE], 0), inside


class Ends(HistogramLaw):
    """The first and the last grid point of each slot's interval."""

    signature = "(s,e)->(s,e)"
    dtype = "int64"

    def logp(self, value: Any, *parameters: Any) -> Any:
        at, inside = self._lookup(value, pt)
        return pt.sum(pt.where(inside, pt.as_tensor(self.layout.log_place)[at], -np.inf))

    def draw(self, rng: np.random.Generator, *parameters: Any) -> Any:
        layout = self.layout
        tables = layout.kinds, layout.start_cdf, layout.log_place
        drawn = np.array([draw_interval(*tables, kind, rng) for kind in layout.kind_of_slot])
        return drawn - layout.kinds[layout.kind_of_slot, ORIGIN, None] - [0, 1]


class Active(HistogramLaw):
    """Which slots are in use: a number for each kind, and any of its slots alike."""

    signature = "(s)->(s)"
    dtype = "int8"
    binary = True

    def logp(self, value: Any, *parameters: Any) -> Any:
        layout = self.layout
        kinds, numbers = np.arange(len(layout.kinds)), np.arange(layout.count_prior.shape[1])
        with np.errstate(divide="ignore"):
            table = np.log(layout.count_prior / comb(layout.kinds[:, [N_SLOTS]], numbers).clip(1))
        counts = pt.sum((layout.kind_of_slot == kinds[:, None]) * pt.eq(value, 1), axis=1)
        binary = pt.all((value >= 0) & (value <= 1))
        return pt.switch(binary, pt.as_tensor(table)[kinds, counts].sum(), -np.inf)

    def draw(self, rng: np.random.Generator, *parameters: Any) -> Any:
        value = np.zeros(len(self.layout.kind_of_slot))
        for kind, prior in zip(self.layout.kinds, self.layout.count_prior, strict=True):
            count = rng.choice(len(prior), p=prior)
            value[kind[SLOT] + rng.choice(kind[N_SLOTS], count, replace=False)] = 1
        return value


class Scale(HistogramLaw):
    """g, for each curve and for the selectable covariates: inverse gamma below a ceiling."""

    # Entry by entry, as the log transform requires.
    signature = "()->()"

    def logp(self, value: Any, *parameters: Any) -> Any:
        shape, rate, ceiling = self.layout.scales.T
        constant = shape * np.log(rate) - gammaln(shape) - np.log(gammaincc(shape, rate / ceiling))
        logp = -(shape + 1) * pt.log(value) - rate / value + constant
        return pt.where((value > 0) & (value <= ceiling), logp, -np.inf)

    def draw(self, rng: np.random.Generator, *parameters: Any) -> Any:
        shape, rate, ceiling = self.layout.scales.T
        return rate / gammainccinv(shape, rng.random(len(rate)) * gammaincc(shape, rate / ceiling))

    def slice_width(self, *parameters: Any) -> Any:
        return pt.ones(len(self.layout.scales))


class Noise(HistogramLaw):
    """σ, where σ² is inverse gamma or has the density 1/σ²."""

    signature = "()->()"

    def logp(self, value: Any, *parameters: Any) -> Any:
        if self.layout.conjugate is None:
            return -pt.log(value)
        a, b = np.array(self.layout.conjugate[:2], dtype=float)
        return np.log(2) + a * np.log(b) - gammaln(a) - (2 * a + 1) * pt.log(value) - b / value**2

    def draw(self, rng: np.random.Generator, *parameters: Any) -> Any:
        if self.layout.conjugate is None:
            raise DataError(_IMPROPER.format("log σ"))
        return np.sqrt(self.layout.conjugate.b / rng.gamma(self.layout.conjugate.a))


class Heights(HistogramLaw):
    """Normal given their sds, with the halves reweighted where a region has a sign."""

    signature = "(s),(s),(s,e)->(s)"

    def logp(self, value: Any, *parameters: Any) -> Any:
        _, sd, ends = parameters
        logp = _log_normal(value, 0.0, sd)
        if len(self.layout.positive):
            positive = pt.as_tensor(self.layout.positive)[self._lookup(ends, pt)[0]]
            logp += pt.sum(pt.log(2 * pt.where(value > 0, positive, 1 - positive)))
        return logp

    def draw(self, rng: np.random.Generator, *parameters: Any) -> Any:
        _, sd, ends = parameters
        positive = self.layout.positive
        up = rng.random(len(sd)) < (positive[self._lookup(ends, np)[0]] if len(positive) else 0.5)
        return np.where(up, 1, -1) * np.abs(rng.normal(0.0, sd))

    def start(self, *parameters: Any) -> Any:
        signs, sd, _ = parameters
        return 0.01 * signs * sd

    def slice_width(self, *parameters: Any) -> Any:
        return parameters[1]


class PublishedHeights(HistogramLaw):
    """β* | σ ~ N(η, σ²V)."""

    signature = "(s),()->(s)"

    @property
    def _root(self) -> np.ndarray:
        assert self.layout.published is not None
        return np.linalg.cholesky(self.layout.published.covariance)

    def logp(self, value: Any, *parameters: Any) -> Any:
        mean, sigma = parameters
        white = pt.dot(np.linalg.inv(self._root), value - mean)
        return _log_normal(white, 0.0, sigma) - np.log(np.diag(self._root)).sum()

    def draw(self, rng: np.random.Generator, *parameters: Any) -> Any:
        mean, sigma = parameters
        return mean + sigma * self._root @ rng.standard_normal(len(mean))

    def slice_width(self, *parameters: Any) -> Any:
        return parameters[1] * np.linalg.norm(self._root, axis=1)


class UniformOnGrid(HistogramLaw):
    """Whole numbers from the second parameter to the third."""

    signature = "(s),(),()->(s)"
    dtype = "int64"

    def logp(self, value: Any, *parameters: Any) -> Any:
        _, low, high = parameters
        each = -pt.log(pt.cast(high - low + 1, "float64"))
        return pt.sum(pt.where((value >= low) & (value <= high), each, -np.inf))

    def draw(self, rng: np.random.Generator, *parameters: Any) -> Any:
        start, low, high = parameters
        return rng.integers(low, high + 1, len(start))


class Terms(HistogramLaw):
    """γ, under the beta-binomial(1, 1) prior."""

    signature = "(p)->(p)"
    dtype = "int8"
    binary = True

    def logp(self, value: Any, *parameters: Any) -> Any:
        by_size = pt.as_tensor(log_size_prior(self.layout.n_terms))
        return pt.switch(
            pt.all((value >= 0) & (value <= 1)), by_size[pt.eq(value, 1).sum()], -np.inf
        )

    def draw(self, rng: np.random.Generator, *parameters: Any) -> Any:
        return rng.random(self.layout.n_terms) < rng.random()


class SelectableSlopes(HistogramLaw):
    """The selectable columns' coefficients after whitening: N(0, sd²), in the model or not."""

    signature = "(c),()->(c)"

    def logp(self, value: Any, *parameters: Any) -> Any:
        return _log_normal(value, *parameters)

    def draw(self, rng: np.random.Generator, *parameters: Any) -> Any:
        return rng.normal(*parameters)

    def slice_width(self, *parameters: Any) -> Any:
        return pt.full_like(*parameters)


class AlwaysSlopes(HistogramLaw):
    """The always-in columns' coefficients given σ: flat, or normal in the proper version."""

    signature = "(c),()->(c)"

    def logp(self, value: Any, *parameters: Any) -> Any:
        if self.layout.conjugate is None:
            return 0.0 * value.sum()
        return _log_normal(value, 0.0, parameters[1] * np.sqrt(self.layout.conjugate.variance[1:]))

    def draw(self, rng: np.random.Generator, *parameters: Any) -> Any:
        if self.layout.conjugate is None:
            raise DataError(_IMPROPER.format("the covariates that are always in"))
        return rng.normal(0.0, parameters[1] * np.sqrt(self.layout.conjugate.variance[1:]))


class Intercept(HistogramLaw):
    """Given σ, and what the other terms add to the response at the prior's centre."""

    signature = "(),(),()->()"

    def _normal(self, sigma: Any, added: Any) -> tuple[Any, Any]:
        if (prior := self.layout.conjugate) is None:
            raise DataError(_IMPROPER.format("the intercept"))
        return prior.mean[0] - added, sigma * np.sqrt(prior.variance[0])

    def logp(self, value: Any, *parameters: Any) -> Any:
        if self.layout.conjugate is None:
            return 0.0 * value
        return _log_normal(value, *self._normal(*parameters[1:]))

    def draw(self, rng: np.random.Generator, *parameters: Any) -> Any:
        return rng.normal(*self._normal(*parameters[1:]))
