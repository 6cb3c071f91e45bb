"""The prior of each variable of the Zellner model, as a density and as a way to draw."""

from dataclasses import dataclass
from types import ModuleType
from typing import NamedTuple, TypeAlias

import numpy as np
import pytensor.tensor as pt
from pytensor.gradient import undefined_grad
from pytensor.tensor import TensorVariable
from scipy.linalg import solve_triangular

from bayesift.custom_steps.base.row_data import rows_with
from bayesift.custom_steps.base.variables import PartDistribution
from bayesift.custom_steps.selection.part import ZellnerPart
from bayesift.custom_steps.selection.table import Shape
from bayesift.data.errors import DataError
from bayesift.data.rows import Rows
from bayesift.models.distributions import Positive, Whiten, log_normal
from bayesift.models.families.base import ALWAYS_G
from bayesift.models.selection.glm import G_CUT
from bayesift.models.selection.priors import Mixture
from bayesift.models.selection.restricted_prior import RestrictedPrior, indicators

#: A density is built in PyTensor and a draw in NumPy, by the same code.
Array: TypeAlias = np.ndarray | TensorVariable

IMPROPER = (
    "The prior on {} is improper, so there is nothing to draw from. For prior prediction give "
    "the prior a proper version, as in prior=bs.priors.HyperGN(proper=bs.priors.Proper(a, b, "
    "intercept_mean, intercept_variance))."
)


class ColumnQR(NamedTuple):
    """The QR factorisation of the ones, a model's columns and a vector, weighted and whitened."""

    columns: Array
    #: The columns' block, once the ones are projected out. The base columns come first.
    triangle: Array
    #: The vector's coordinates along the columns, and its squared distance from them.
    along: Array
    beyond: Array
    #: The squared length of the ones, and the generalised means of the columns, then the vector's.
    total: Array
    means: Array
    independent: Array


class PriorDesign:
    """The design that a g-prior is built on, in ``xp``: NumPy or ``pytensor.tensor``.

    ``given`` holds X and the response's data by role, and any ``correlations`` of the noise.
    """

    def __init__(self, part: ZellnerPart, xp: ModuleType, given: dict[str, Array]) -> None:
        self.part, self.xp, self.given, self.X = part, xp, given, given["X"]
        self.weights = given.get("weights", given.get("trials", xp.ones(self.X.shape[0])))

    def mask(self, gamma: Array) -> Array:
        """Whether each column of X is in the model."""
        return self.xp.concatenate([np.ones(1, "int8"), gamma])[self.part.term_of_column + 1]

    def shape(self, gamma: Array) -> Shape:
        form, xp = self.part.form, self.xp
        n = self.weights.sum() if "trials" in self.given else self.X.shape[0] * np.float64(1)
        k = xp.sum(gamma * np.diff(self.part.space.starts))
        power = n if form.intercept_inside else n - form.base
        size = k + form.base * form.intercept_inside
        return Shape(n, len(self.part.space.log_odds), k, form.base, size, power)

    def prior_mean(self) -> Array:
        """The mean response that the prior's mean gives each row."""
        X, mean = self.X, self.part.form.mean
        return self.xp.zeros(X.shape[0]) if mean is None else mean[0] + self.xp.dot(X, mean[1:])

    def _whiten(self, block: Array) -> Array:
        if "correlations" not in self.given:
            return block
        roles = tuple(r for r in self.given if r.startswith(("group", "time", "series", "weights")))
        whiten = Whiten(self.part, roles)
        inputs = self.given["correlations"], block, *(self.given[role] for role in roles)
        return whiten(*inputs) if self.xp is pt else whiten.apply(*inputs)

    def _in_strata(self, block: Array) -> Array:
        if (codes := self.given.get("strata")) is None:
            return block
        if self.xp is np:
            return rows_with(Rows(strata=self.part.rows.strata), self.given).within_strata(block)
        sums = pt.zeros((codes.max() + 1, block.shape[1]))[codes].inc(block)
        return block - sums[codes] / pt.bincount(codes)[codes, None]

    def factor(self, gamma: Array, vector: Array | None = None) -> ColumnQR:
        """Factorise the model ``gamma`` with a vector: by default, the prior's mean response."""
        xp, X, w, order = self.xp, self.X, self.weights, self.part.form.order
        every = (pt.as_tensor(order) if xp is pt else order)[self.mask(gamma)[order].nonzero()[0]]
        columns = every[: X.shape[0] - 2]
        vector = self.prior_mean() if vector is None else vector
        block = xp.concatenate([X[:, columns], vector[:, None]], axis=1)
        # Centring first keeps the digits of a column that is far from 0.
        means = xp.dot(w, block) / w.sum()
        block = xp.concatenate([xp.ones((X.shape[0], 1)), self._in_strata(block - means)], axis=1)
        r = xp.linalg.qr(self._whiten(block * xp.sqrt(w)[:, None]), mode="r")
        if xp is pt and "correlations" in self.given:
            r = undefined_grad(r)
        k = columns.shape[0] + 1
        triangle = r[1:k, 1:k]
        pivots = xp.abs(xp.diag(triangle)) / xp.sqrt((triangle**2).sum(axis=0))
        independent = xp.all(pivots > self.part.tolerance) & (every.shape[0] < k)
        means = means + r[0, 1:] / r[0, 0]
        return ColumnQR(
            columns, triangle, r[1:k, k], r[k, k] ** 2, r[0, 0] ** 2, means, independent
        )


@dataclass(frozen=True, eq=False, repr=False)
class ModelIndicators(PartDistribution):
    """γ, from the restricted model prior."""

    part: ZellnerPart
    restricted: RestrictedPrior
    dtype = "int8"
    binary = True

    def logp(self, value: TensorVariable, **_: TensorVariable) -> TensorVariable:
        part, size = self.part, pt.sum(value, dtype="int64")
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
        logp = by_size + pt.sum(value * space.log_odds) - self.restricted.log_total
        return pt.switch(allowed, logp, -np.inf)

    def draw(self, rng: np.random.Generator, **given: np.ndarray) -> np.ndarray:
        design = PriorDesign(self.part, np, given)
        for _ in range(10_000):
            gamma = self.restricted.draw(rng)
            if design.factor(gamma).independent:
                return gamma
        raise DataError("Nearly all the prior is on models that cannot be fitted. Set max_size.")


@dataclass(frozen=True, eq=False, repr=False)
class MixingG(Positive):
    """g, under a prior that mixes over it. A family without a scale cuts it off at 100n."""

    part: ZellnerPart
    prior: Mixture

    def _most(self, shape: Shape) -> Array | float:
        return np.inf if self.part.family.has_scale else G_CUT * shape.n

    def _log_mass(self, shape: Shape) -> TensorVariable | float:
        """The log of the prior's mass below the cut, by quadrature in log(g − least)."""
        if self.part.family.has_scale:
            return 0.0
        least, (nodes, weights) = self.prior.least(shape), np.polynomial.legendre.leggauss(128)
        x = pt.log(self._most(shape) - least) - 20 * (1 + nodes)
        terms = self.prior.log_density(least + pt.exp(x), shape, pt) + x
        return pt.logsumexp(terms + np.log(20 * weights))

    def logp(
        self, value: TensorVariable, gamma: TensorVariable, **given: TensorVariable
    ) -> TensorVariable:
        shape = PriorDesign(self.part, pt, given).shape(gamma)
        logp = self.prior.log_density(value, shape, pt) - self._log_mass(shape)
        inside = (value > self.prior.least(shape)) & (value <= self._most(shape))
        return pt.switch(inside, logp, -np.inf)

    def draw(self, rng: np.random.Generator, gamma: np.ndarray, **given: np.ndarray) -> np.ndarray:
        shape = PriorDesign(self.part, np, given).shape(gamma)
        while (g := self.prior.quantile(rng.random(1), shape)[0]) > self._most(shape):
            pass
        return g


@dataclass(frozen=True, eq=False, repr=False)
class Coefficients(PartDistribution):
    """``beta_raw``: the g-prior on the model's columns, and a fixed normal on the others.

    With R the model's triangular factor, the entries of Rβ are independent under the g-prior.
    Those of the base columns are their coefficients beside candidates made orthogonal to them.
    """

    part: ZellnerPart

    def _rows(
        self, design: PriorDesign, gamma: Array, scale: Array, g: Array
    ) -> tuple[ColumnQR, Array, Array, Array]:
        """The factor; which entries of Rβ have a proper prior; and their means and sds."""
        form, xp, qr = self.part.form, design.xp, design.factor(gamma)
        shrunk = (xp.arange(qr.columns.shape[0]) >= form.base - 1) | np.array(form.intercept_inside)
        if not self.part.family.has_scale:
            proper, variance = True, ALWAYS_G * design.shape(gamma).n
        else:
            proper, variance = bool(form.proper), qr.total * (form.proper or [1.0] * 4)[3]
        sd = scale * xp.sqrt(xp.where(shrunk, g, variance))
        return qr, shrunk | np.array(proper), qr.along * shrunk, sd

    def logp(
        self,
        value: TensorVariable,
        gamma: TensorVariable,
        scale: TensorVariable,
        g: TensorVariable,
        **given: TensorVariable,
    ) -> TensorVariable:
        design = PriorDesign(self.part, pt, given)
        qr, proper, mean, sd = self._rows(design, gamma, scale, g)
        rows = log_normal(pt.dot(qr.triangle, value[qr.columns]), mean, sd)
        rows += pt.log(pt.abs(pt.diag(qr.triangle)))
        pseudo_prior = (1 - design.mask(gamma)) * log_normal(value, 0.0, self.part.pseudo_prior_sd)
        logp = pt.sum(pt.switch(proper, rows, 0.0)) + pt.sum(pseudo_prior)
        return pt.switch(qr.independent, logp, -np.inf)

    def draw(
        self,
        rng: np.random.Generator,
        gamma: np.ndarray,
        scale: np.ndarray,
        g: np.ndarray,
        **given: np.ndarray,
    ) -> np.ndarray:
        qr, proper, mean, sd = self._rows(PriorDesign(self.part, np, given), gamma, scale, g)
        if not proper.all():
            raise DataError(IMPROPER.format("the terms that are always in"))
        value = rng.normal(0.0, self.part.pseudo_prior_sd)
        if len(mean):
            value[qr.columns] = solve_triangular(qr.triangle, rng.normal(mean, sd))
        return value


@dataclass(frozen=True, eq=False, repr=False)
class CentredIntercept(PartDistribution):
    """The linear predictor at the part's centre.

    The prior is on its value at the generalised mean of the present X, which is elsewhere under
    correlated noise, or once ``pm.set_data`` has changed X.
    """

    part: ZellnerPart

    def _normal(
        self, xp: ModuleType, beta: Array, gamma: Array, scale: Array, g: Array, **given: Array
    ) -> tuple[Array, Array]:
        part, qr = self.part, PriorDesign(self.part, xp, given).factor(gamma)
        centre = (pt.as_tensor(part.centre) if xp is pt else part.centre)[qr.columns]
        moved = xp.dot(qr.means[:-1] - centre, beta[qr.columns])
        if part.form.proper:
            return part.form.proper[2] - moved, scale * np.sqrt(part.form.proper[3])
        return qr.means[-1] - moved, scale * xp.sqrt(g / qr.total)

    @property
    def flat(self) -> bool:
        return not (self.part.form.proper or self.part.form.intercept_inside)

    def logp(self, value: TensorVariable, **given: TensorVariable) -> TensorVariable:
        return pt.zeros_like(value) if self.flat else log_normal(value, *self._normal(pt, **given))

    def draw(self, rng: np.random.Generator, **given: np.ndarray) -> np.ndarray:
        if self.flat:
            raise DataError(IMPROPER.format("the intercept"))
        return rng.normal(*self._normal(np, **given))
