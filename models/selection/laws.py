"""The prior of each variable of the Zellner model, as a density and as a way to draw."""

from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from scipy.linalg import solve_triangular

from bayesift.custom_steps.base.variables import Law
from bayesift.custom_steps.selection.step import ZellnerPart
from bayesift.custom_steps.selection.table import Shape
from bayesift.data.errors import DataError
from bayesift.models.selection.priors import Mixture, Prior, Zellner
from bayesift.models.selection.restricted_prior import RestrictedPrior, indicators

_IMPROPER = (
    "The prior on {} is improper, so there is nothing to draw from. For prior prediction give "
    "the prior a proper version, as in prior=bs.priors.HyperGN(proper=bs.priors.Proper(a, b, "
    "intercept_mean, intercept_variance))."
)


class Factor(NamedTuple):
    """The QR factorisation of a model's centred, weighted columns, the base ones first."""

    columns: Any
    triangle: Any
    #: A vector's coordinates along the columns, and its squared distance from them.
    along: Any
    beyond: Any
    independent: Any


@dataclass(frozen=True)
class Context:
    """What the laws of one part share.

    A method that takes ``xp`` works on the ``pm.Data`` if that is ``pytensor.tensor``, and on
    their present values if it is NumPy.
    """

    part: ZellnerPart
    prior: Prior
    restricted: RestrictedPrior
    X: Any
    weights: Any
    tolerance: float
    #: The mean and the standard deviation of the response, for a start.
    start: tuple[float, float]

    def data(self, xp: Any) -> tuple[Any, Any]:
        X = self.X if xp is pt else self.X.get_value(borrow=True)
        if self.weights is None:
            return X, xp.ones(X.shape[0])
        return X, self.weights if xp is pt else self.weights.get_value(borrow=True)

    def mask(self, gamma: Any, xp: Any) -> Any:
        """Whether each column is in the model, in the order of ``form.order``."""
        widths, q = np.diff(self.part.space.starts), self.part.form.base
        term = np.r_[np.zeros(q - 1, int), np.repeat(np.arange(len(widths)), widths) + 1]
        return xp.concatenate([np.ones(1, "int8"), gamma])[term]

    def columns(self, gamma: Any, xp: Any) -> Any:
        order = self.part.form.order
        return (pt.as_tensor(order) if xp is pt else order)[self.mask(gamma, xp).nonzero()[0]]

    def shape(self, gamma: Any, xp: Any) -> Shape:
        form, n = self.part.form, self.data(xp)[0].shape[0] * np.float64(1)
        k = xp.sum(gamma * np.diff(self.part.space.starts))
        power = n if form.intercept_inside else n - form.base
        size = k + form.base * form.intercept_inside
        return Shape(n, len(self.part.space.log_odds), k, form.base, size, power)

    def g(self, given: tuple[Any, ...], gamma: Any, xp: Any) -> Any:
        """The variable g, if it is among a law's parameters, or else its fixed value."""
        if given:
            return given[0]
        assert isinstance(self.prior, Zellner)
        return self.prior.value(self.shape(gamma, xp), xp=xp)

    def prior_mean(self, xp: Any) -> Any:
        """The mean response that the prior's mean gives each row."""
        X, mean = self.data(xp)[0], self.part.form.mean
        return xp.zeros(X.shape[0]) if mean is None else mean[0] + xp.dot(X, mean[1:])

    def factor(self, gamma: Any, vector: Any, xp: Any) -> Factor:
        X, w = self.data(xp)
        every = self.columns(gamma, xp)
        columns = every[: X.shape[0] - 2]
        block = xp.concatenate([X[:, columns], vector[:, None]], axis=1)
        block = block - xp.dot(w, block) / w.sum()
        # The ones take out what rounding left of the means.
        block = xp.concatenate([xp.ones((X.shape[0], 1)), block], axis=1) * xp.sqrt(w)[:, None]
        r = xp.linalg.qr(block, mode="r")
        k = columns.shape[0] + 1
        triangle = r[1:k, 1:k]
        pivots = xp.abs(xp.diag(triangle)) / xp.sqrt((triangle**2).sum(axis=0))
        independent = xp.all(pivots > self.tolerance) & (every.shape[0] < k)
        return Factor(columns, triangle, r[1:k, k], r[k, k] ** 2, independent)


@dataclass(frozen=True, eq=False)
class ZellnerLaw(Law):
    context: Context

    def __repr__(self) -> str:
        return type(self).__name__


class ModelLaw(ZellnerLaw):
    """γ, from the restricted model prior. The parameter only gives the shape."""

    signature = "(p)->(p)"
    dtype = "int8"
    binary = True

    def logp(self, value: Any, *parameters: Any) -> Any:
        part, size = self.context.part, pt.sum(value, dtype="int64")
        space = part.space
        children = np.repeat(np.arange(len(space.log_odds)), np.diff(space.parent_starts))
        allowed = pt.all((value >= 0) & (value <= 1)) & (size <= space.max_terms)
        allowed &= pt.sum(value * np.diff(space.starts)) <= space.max_columns
        if len(children):
            allowed &= pt.all(value[children] <= value[space.parents])
        if part.listed is not None:
            listed = indicators(part.listed, len(space.log_odds)).astype("int8")
            allowed &= pt.any(pt.all(pt.eq(listed, value), axis=1))
        by_size = pt.as_tensor(space.size_log_prior)[pt.clip(size, 0, len(space.log_odds))]
        logp = by_size + pt.sum(value * space.log_odds) - self.context.restricted.log_total
        return pt.switch(allowed, logp, -np.inf)

    def draw(self, rng: np.random.Generator, *parameters: Any) -> Any:
        context = self.context
        for _ in range(10_000):
            gamma = context.restricted.draw(rng)
            if context.factor(gamma, context.prior_mean(np), np).independent:
                return gamma
        raise DataError("Nearly all the prior is on models that cannot be fitted. Set max_size.")

    def start(self, *parameters: Any) -> Any:
        part = self.context.part
        if part.listed is None:
            return np.zeros(len(part.space.log_odds))
        return indicators(part.listed[:1], len(part.space.log_odds))[0]


class GLaw(ZellnerLaw):
    signature = "(p)->()"

    @property
    def prior(self) -> Mixture:
        assert isinstance(self.context.prior, Mixture)
        return self.context.prior

    def logp(self, value: Any, *parameters: Any) -> Any:
        shape = self.context.shape(parameters[0], pt)
        logp = self.prior.log_density(value, shape, pt)
        return pt.switch(value > self.prior.least(shape), logp, -np.inf)

    def draw(self, rng: np.random.Generator, *parameters: Any) -> Any:
        return self.prior.quantile(rng.random(1), self.context.shape(parameters[0], np))[0]

    def start(self, *parameters: Any) -> Any:
        return self.context.X.shape[0] + 1


class SigmaLaw(ZellnerLaw):
    """σ, with σ² inverse gamma or of density 1/σ². The parameter is unused."""

    signature = "()->()"

    def logp(self, value: Any, *parameters: Any) -> Any:
        if (proper := self.context.prior.proper) is None:
            return -pt.log(value)
        variance = pm.InverseGamma.dist(np.float64(proper.a), np.float64(proper.b))
        return pm.logp(variance, value**2) + pt.log(2 * value)

    def draw(self, rng: np.random.Generator, *parameters: Any) -> Any:
        if (proper := self.context.prior.proper) is None:
            raise DataError(_IMPROPER.format("sigma"))
        return np.sqrt(proper.b / rng.gamma(proper.a))

    def start(self, *parameters: Any) -> Any:
        return np.float64(self.context.start[1])


class CoefficientLaw(ZellnerLaw):
    """``beta_raw``: the g-prior on the model's columns, and a fixed normal on the others.

    With R the model's triangular factor, the entries of Rβ are independent under the g-prior.
    """

    signature = "(c),(p),()->(c)"

    def _rows(self, xp: Any, gamma: Any, sigma: Any, *g: Any) -> tuple[Factor, Any, Any, Any]:
        """The factor; which entries of Rβ have a proper prior; and their means and sds."""
        context, form = self.context, self.context.part.form
        factor = context.factor(gamma, context.prior_mean(xp), xp)
        shrunk = (xp.arange(factor.columns.shape[0]) >= form.base - 1) | np.array(
            form.intercept_inside
        )
        variance = context.data(xp)[1].sum() * form.proper[3] if form.proper else 1.0
        sd = sigma * xp.sqrt(xp.where(shrunk, context.g(g, gamma, xp), variance))
        return factor, shrunk | np.array(form.proper is not None), factor.along * shrunk, sd

    def logp(self, value: Any, *parameters: Any) -> Any:
        idle_sd, gamma = parameters[:2]
        factor, proper, mean, sd = self._rows(pt, *parameters[1:])
        rows = _normal(pt.dot(factor.triangle, value[factor.columns]), mean, sd)
        rows += pt.log(pt.abs(pt.diag(factor.triangle)))
        out = 1 - self.context.mask(gamma, pt)[np.argsort(self.context.part.form.order)]
        logp = pt.sum(pt.switch(proper, rows, 0.0)) + pt.sum(out * _normal(value, 0.0, idle_sd))
        return pt.switch(factor.independent, logp, -np.inf)

    def draw(self, rng: np.random.Generator, *parameters: Any) -> Any:
        factor, proper, mean, sd = self._rows(np, *parameters[1:])
        if not proper.all():
            raise DataError(_IMPROPER.format("the terms that are always in"))
        value = rng.normal(0.0, parameters[0])
        if len(mean):
            value[factor.columns] = solve_triangular(factor.triangle, rng.normal(mean, sd))
        return value

    def start(self, *parameters: Any) -> Any:
        return np.zeros(len(self.context.part.idle_sd))


class CoefficientLawGivenG(CoefficientLaw):
    signature: ClassVar[str] = "(c),(p),(),()->(c)"


class LevelLaw(ZellnerLaw):
    """The mean response at the part's centre.

    The prior is on the mean response at the mean of the present X, which is elsewhere once
    ``pm.set_data`` has changed X.
    """

    signature = "(c),(p),()->()"

    def _normal(self, xp: Any, beta: Any, gamma: Any, sigma: Any, *g: Any) -> tuple[Any, Any]:
        context, part = self.context, self.context.part
        (X, w), columns = context.data(xp), context.columns(gamma, xp)
        centre = (pt.as_tensor(part.centre) if xp is pt else part.centre)[columns]
        moved = xp.dot(xp.dot(w, X[:, columns] - centre), beta[columns]) / w.sum()
        if part.form.proper:
            return part.form.proper[2] - moved, sigma * np.sqrt(part.form.proper[3])
        mean = xp.dot(w, context.prior_mean(xp)) / w.sum()
        return mean - moved, sigma * xp.sqrt(context.g(g, gamma, xp) / w.sum())

    @property
    def flat(self) -> bool:
        return not (self.context.prior.proper or self.context.prior.intercept_inside)

    def logp(self, value: Any, *parameters: Any) -> Any:
        return pt.zeros_like(value) if self.flat else _normal(value, *self._normal(pt, *parameters))

    def draw(self, rng: np.random.Generator, *parameters: Any) -> Any:
        if self.flat:
            raise DataError(_IMPROPER.format("the intercept"))
        return rng.normal(*self._normal(np, *parameters))

    def start(self, *parameters: Any) -> Any:
        return np.float64(self.context.start[0])


class LevelLawGivenG(LevelLaw):
    signature: ClassVar[str] = "(c),(p),(),()->()"


def _normal(value: Any, mean: Any, sd: Any) -> Any:
    return -0.5 * ((value - mean) / sd) ** 2 - pt.log(sd) - 0.5 * np.log(2 * np.pi)
