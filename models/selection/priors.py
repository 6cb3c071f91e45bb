"""Priors on the coefficients of a linear model: Zellner's, with g fixed, fitted or random.

A prior says how to score a model and how to draw g, and everything else takes it from there. For
a new density on g, subclass :class:`Mixture` and write ``log_density`` and ``quantile``.
"""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, fields
from typing import Any, ClassVar

import numpy as np
from scipy.special import gammainccinv

from bayesift.custom_steps.selection.table import Shape
from bayesift.data.arguments import check_above
from bayesift.data.errors import DataError
from bayesift.models.proper import Proper

#: Stands for a fitted g of 0, at which the coefficients would have no density.
NO_SIGNAL = 1e-12


@dataclass(frozen=True)
class Prior:
    """The options that all priors share, and what a prior must provide.

    Parameters
    ----------
    mean : array or mapping, optional
        The prior mean of the full model's coefficients, in the data's units: one for each column,
        or by column name with 0 for the rest. Each smaller model gets the compatible mean. With
        ``intercept_inside`` the intercept's comes first, or has the name ``"Intercept"``.
    intercept_inside : bool, default False
        Put the intercept under the g-prior. Answers then depend on the origin of the response.
    proper : Proper, optional
        Replaces the improper priors on σ and the intercept.
    """

    _: KW_ONLY
    mean: Any = None
    intercept_inside: bool = False
    proper: Proper | None = None

    name: ClassVar[str] = ""
    #: Whether there is a joint density of the coefficients, σ and the data.
    joint: ClassVar[bool] = True

    def __post_init__(self) -> None:
        if self.proper is not None and not isinstance(self.proper, Proper):
            raise DataError(f"proper must be a bs.priors.Proper(...), not {self.proper!r}.")
        if self.proper and self.intercept_inside:
            raise DataError("proper= gives the intercept its own prior. Drop intercept_inside.")
        if self.mean is not None:
            object.__setattr__(self, "mean", frozen_numbers(self.mean, "The prior's mean"))

    def __str__(self) -> str:
        changed = [f for f in fields(self) if getattr(self, f.name) != f.default]
        shown = [
            f"{f.name}={getattr(self, f.name):g}" if not f.kw_only else f.name.replace("_", " ")
            for f in sorted(changed, key=lambda f: f.kw_only is True)
            if not isinstance(getattr(self, f.name), str)
        ]
        return self.label + (f"({', '.join(shown)})" if shown else "")

    @property
    def label(self) -> str:
        return self.name or type(self).__name__

    def score(self, shape: Shape, odds: np.ndarray) -> np.ndarray:
        """For models of one shape: the log evidence, E t and Var t, where t = 1/(1+g)."""
        raise NotImplementedError

    def posterior_g(
        self, shape: Shape, odds: np.ndarray, model: np.ndarray, level: np.ndarray
    ) -> np.ndarray:
        """For each i, the quantile ``level[i]`` of g's posterior at the odds ``odds[model[i]]``."""
        raise NotImplementedError

    def dof(self, shape: Shape) -> Any:
        """The degrees of freedom of σ²'s posterior."""
        return shape.power


def frozen_numbers(values: Any, what: str) -> tuple[float, ...] | dict[str, float]:
    """A private copy of numbers given in order or by name."""
    named = isinstance(values, Mapping) or hasattr(values, "items")
    try:
        numbers = np.array([v for _, v in values.items()] if named else values, dtype=float)
    except (TypeError, ValueError):
        numbers = np.array(np.nan)
    if numbers.ndim != 1 or not np.isfinite(numbers).all():
        raise DataError(f"{what} must be a list of finite numbers, or a mapping of names to them.")
    if named:
        return dict(zip((str(name) for name, _ in values.items()), numbers.tolist(), strict=True))
    return tuple(numbers.tolist())


def log_evidence_given_g(shape: Shape, odds: Any, g: Any, xp: Any = np) -> Any:
    """See :class:`Shape`. ``xp`` is NumPy or ``pytensor.tensor``."""
    rise = (shape.power - shape.size) / 2 * xp.log1p(g)
    return rise - shape.power / 2 * xp.log1p(g / (1 + odds))


@dataclass(frozen=True)
class Plugin(Prior):
    """A prior that gives each model one value of g."""

    def value(self, shape: Shape, odds: Any, xp: Any = np) -> Any:
        raise NotImplementedError

    def log_evidence(self, shape: Shape, odds: Any, xp: Any = np) -> Any:
        return log_evidence_given_g(shape, odds, self.value(shape, odds, xp), xp)

    def score(self, shape: Shape, odds: np.ndarray) -> np.ndarray:
        t = 1 / (1 + self.value(shape, odds))
        return np.array(np.broadcast_arrays(self.log_evidence(shape, odds), t, 0.0))

    def posterior_g(
        self, shape: Shape, odds: np.ndarray, model: np.ndarray, level: np.ndarray
    ) -> np.ndarray:
        return np.broadcast_to(self.value(shape, odds), odds.shape)[model]


@dataclass(frozen=True)
class Zellner(Plugin):
    """Zellner's prior with a fixed g.

    Parameters
    ----------
    g : float or {"unit-information", "ric", "bric"}
        A positive number, or n, p² or max(n, p²) for n rows and p candidate terms.
    """

    g: float | str = "unit-information"

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.g not in ("unit-information", "ric", "bric"):
            check_above("g, unless it is 'unit-information', 'ric' or 'bric',", self.g, 0)

    @property
    def label(self) -> str:
        return self.g if isinstance(self.g, str) else "zellner"

    def value(self, shape: Shape, odds: Any = None, xp: Any = np) -> Any:
        if not isinstance(self.g, str):
            return np.float64(self.g)
        n = shape.n if self.g != "ric" else 0
        return xp.maximum(n, np.float64(shape.p**2 if self.g != "unit-information" else 0))


@dataclass(frozen=True)
class EBLocal(Plugin):
    """For each model, the g that maximises its evidence: max(F − 1, 0)."""

    name = "eb-local"
    joint = False

    def value(self, shape: Shape, odds: Any, xp: Any = np) -> Any:
        return xp.maximum(odds * (shape.power - shape.size) / xp.maximum(shape.size, 1) - 1, 0)


@dataclass(frozen=True)
class EBGlobal(Prior):
    """The one g that maximises the evidence averaged over all models."""

    name = "eb-global"
    joint = False


@dataclass(frozen=True)
class _Criterion(Plugin):
    """Weights exp(−criterion/2), with least-squares estimates and their classical intervals."""

    joint = False

    def __post_init__(self) -> None:
        if self.mean is not None or self.intercept_inside or self.proper:
            raise DataError(f"{self.name} has no prior on the coefficients, and takes no options.")

    def penalty(self, n: Any, xp: Any) -> Any:
        raise NotImplementedError

    def value(self, shape: Shape, odds: Any, xp: Any = np) -> Any:
        return np.inf

    def log_evidence(self, shape: Shape, odds: Any, xp: Any = np) -> Any:
        return (shape.n * xp.log1p(odds) - shape.size * self.penalty(shape.n, xp)) / 2

    def dof(self, shape: Shape) -> Any:
        return shape.power - shape.size


@dataclass(frozen=True)
class AIC(_Criterion):
    """Weights from Akaike's criterion, and no shrinkage."""

    name = "aic"

    def penalty(self, n: Any, xp: Any) -> Any:
        return 2.0


@dataclass(frozen=True)
class BIC(_Criterion):
    """Weights from Schwarz's criterion, and no shrinkage."""

    name = "bic"

    def penalty(self, n: Any, xp: Any) -> Any:
        return xp.log(n)


@dataclass(frozen=True)
class Mixture(Prior):
    """A prior with a density on g, integrated by the trapezoid rule in log(g − least)."""

    def log_density(self, g: Any, shape: Shape, xp: Any = np) -> Any:
        """The normalised log-density above ``least``. ``xp`` is NumPy or ``pytensor.tensor``."""
        raise NotImplementedError

    def quantile(self, level: np.ndarray, shape: Shape) -> np.ndarray:
        """The prior's quantile function."""
        raise NotImplementedError

    def least(self, shape: Shape) -> Any:
        """The lower end of g's range."""
        return 0.0

    @property
    def decay(self) -> float:
        """The density falls as g^(−decay/2) for large g."""
        return 3.0

    def span(self, shape: Shape) -> tuple[float, float]:
        """Bounds on log g, outside of which the density is a plain power of g or nothing."""
        return np.inf, -np.inf

    def _nodes(self, shape: Shape, odds: float, refine: int) -> tuple[np.ndarray, float, float]:
        """A grid, its step, and where it starts to stretch; see :meth:`_weights`."""
        # In log g the integrand is at its sharpest a log-gamma density of this shape, doubled.
        sharpness = shape.size + self.decay
        step = min(0.3, 0.8 * np.sqrt(2 / sharpness)) / refine
        low, high = self.span(shape)
        knee = min(low, 0) - np.log(sharpness) - 2
        end = max(np.log(shape.power * (1 + odds)), high) + 4 + 50 / (sharpness - 2)
        return np.arange(knee - 3.5, end, step), step, knee

    def _g(self, shape: Shape, x: np.ndarray, knee: float) -> tuple[np.ndarray, np.ndarray]:
        """g and log dg/dx. The grid stretches below the knee, where the integrand is only ∝ g."""
        stretch = np.exp(knee - x)
        return self.least(shape) + np.exp(x - stretch), x - stretch + np.log1p(stretch)

    def _weights(
        self, shape: Shape, odds: np.ndarray, x: np.ndarray, knee: float
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The integrand, (odds, nodes), over each row's greatest; that one's logarithm; and g."""
        g, log_jacobian = self._g(shape, x, knee)
        terms = np.log1p(np.multiply.outer(1 / (1 + odds), g))
        terms *= -shape.power / 2
        rise = (shape.power - shape.size) / 2 * np.log1p(g)
        terms += rise + self.log_density(g, shape) + log_jacobian
        top = terms.max(axis=1)
        terms -= top[:, None]
        return np.exp(np.maximum(terms, -700.0, out=terms), out=terms), top, g

    def score(self, shape: Shape, odds: np.ndarray) -> np.ndarray:
        if shape.size == 0:
            # Nothing is under the g-prior: the evidence is 1, and t multiplies nothing.
            return np.zeros((3, len(odds)))
        x, step, knee = self._nodes(shape, odds.max(), 1)
        weights, top, g = self._weights(shape, odds, x, knee)
        t = 1 / (1 + g)
        total, first, second = np.einsum("ij,kj->ki", weights, np.array([t**0, t, t**2]))
        mean = first / total
        return np.array([top + np.log(total * step), mean, second / total - mean**2])

    def posterior_g(
        self, shape: Shape, odds: np.ndarray, model: np.ndarray, level: np.ndarray
    ) -> np.ndarray:
        if shape.size == 0:
            with np.errstate(over="ignore", divide="ignore"):
                return np.clip(self.quantile(level, shape), 1e-300, 1e300)
        x, step, knee = self._nodes(shape, odds.max(), 6)
        position = np.empty(len(level))
        for first in range(0, len(odds), 256):
            cdf = np.cumsum(self._weights(shape, odds[first : first + 256], x, knee)[0], axis=1)
            # Row i is made to run from i to i + 1, so that one interpolation serves all rows.
            cdf = cdf / cdf[:, -1:] + np.arange(len(cdf))[:, None]
            here = (model >= first) & (model < first + 256)
            ends = np.tile(x + step / 2, len(cdf))
            position[here] = np.interp(model[here] - first + level[here], cdf.ravel(), ends)
        return self._g(shape, position, knee)[0]


@dataclass(frozen=True)
class HyperG(Mixture):
    """The hyper-g prior, with density (a − 2)/2 · (1 + g)^(−a/2), for a > 2."""

    a: float = 3.0
    name = "hyper-g"

    def __post_init__(self) -> None:
        super().__post_init__()
        check_above("a", self.a, 2)

    @property
    def decay(self) -> float:
        return self.a

    def unit(self, shape: Shape) -> Any:
        return 1.0

    def log_density(self, g: Any, shape: Shape, xp: Any = np) -> Any:
        unit = self.unit(shape)
        return xp.log(np.float64(self.a - 2) / (2 * unit)) - self.a / 2 * xp.log1p(g / unit)

    def quantile(self, level: np.ndarray, shape: Shape) -> np.ndarray:
        return self.unit(shape) * np.expm1(-2 / (self.a - 2) * np.log1p(-level))


@dataclass(frozen=True)
class HyperGN(HyperG):
    """The hyper-g/n prior, the default: g/n has the hyper-g density."""

    name = "hyper-g/n"

    def unit(self, shape: Shape) -> Any:
        return shape.n


@dataclass(frozen=True)
class ZellnerSiow(Mixture):
    """g ~ InverseGamma(1/2, n·scale²/2), which makes the coefficients Cauchy.

    Parameters
    ----------
    scale : float, default 1
        The Cauchy's scale, for a column of unit variance and in units of σ. JASP's default is √2/4.
    """

    scale: float = 1.0
    name = "zellner-siow"

    def __post_init__(self) -> None:
        super().__post_init__()
        check_above("scale", self.scale, 0)
        if not 1e-6 <= self.scale <= 1e6:
            raise DataError(f"scale must lie between 1e-6 and 1e6, not {self.scale!r}.")

    def _rate(self, shape: Shape) -> Any:
        return shape.n * np.float64(self.scale) ** 2 / 2

    def span(self, shape: Shape) -> tuple[float, float]:
        return (np.log(self._rate(shape)),) * 2

    def log_density(self, g: Any, shape: Shape, xp: Any = np) -> Any:
        rate = self._rate(shape)
        return xp.log(rate / np.pi) / 2 - 1.5 * xp.log(g) - rate / g

    def quantile(self, level: np.ndarray, shape: Shape) -> np.ndarray:
        return self._rate(shape) / gammainccinv(0.5, level)


@dataclass(frozen=True)
class Robust(Mixture):
    """Density ½·√r·(1 + g)^(−3/2) above r − 1, where r is n + 1 over the number of columns."""

    name = "robust"

    def least(self, shape: Shape) -> Any:
        return (shape.n + 1) / (shape.columns + shape.base) - 1

    def log_density(self, g: Any, shape: Shape, xp: Any = np) -> Any:
        return xp.log1p(self.least(shape)) / 2 - np.log(2) - 1.5 * xp.log1p(g)

    def quantile(self, level: np.ndarray, shape: Shape) -> np.ndarray:
        return (1 + self.least(shape)) / (1 - level) ** 2 - 1


@dataclass(frozen=True)
class Jeffreys(Mixture):
    """The improper density 1/(1 + g), with the intercept inside the g-prior.

    Its answers depend on the origin of the response.
    """

    _: KW_ONLY
    intercept_inside: bool = True
    name = "jeffreys"

    def __post_init__(self) -> None:
        if not self.intercept_inside or self.proper:
            raise DataError(
                "The Jeffreys prior on g is improper, so it needs the intercept inside the prior "
                "and has no proper version. For the invariant form use 'hyper-g' or 'hyper-g/n'."
            )
        super().__post_init__()

    @property
    def decay(self) -> float:
        return 2.0

    def log_density(self, g: Any, shape: Shape, xp: Any = np) -> Any:
        return -xp.log1p(g)

    def quantile(self, level: np.ndarray, shape: Shape) -> np.ndarray:
        raise DataError(
            "The Jeffreys prior on g is improper, so there is no prior to predict from. Use "
            "another, such as bs.priors.HyperGN(proper=bs.priors.Proper(...))."
        )


PRIORS: dict[str, Prior] = {
    prior.label: prior
    for prior in (
        *(HyperGN(), HyperG(), ZellnerSiow(), Robust(), Jeffreys()),
        *(Zellner("unit-information"), Zellner("ric"), Zellner("bric")),
        *(EBLocal(), EBGlobal(), AIC(), BIC()),
    )
}
