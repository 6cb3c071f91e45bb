"""The named priors on the coefficients: Zellner's, with g fixed, fitted or random."""

from dataclasses import KW_ONLY, dataclass
from types import ModuleType

import numpy as np
from scipy.special import gammainccinv

from bayesift.custom_steps.selection.table import Numeric, Shape
from bayesift.data.arguments import check_above
from bayesift.data.errors import DataError
from bayesift.models.proper import Proper as Proper
from bayesift.models.selection.g_prior import Mixture, Prior

#: Stands for a fitted g of 0, at which the coefficients would have no density.
NO_SIGNAL = 1e-12


def log_evidence_given_g(shape: Shape, odds: Numeric, g: Numeric, xp: ModuleType = np) -> Numeric:
    """See :class:`Shape`. ``xp`` is NumPy or ``pytensor.tensor``."""
    rise = (shape.power - shape.size) / 2 * xp.log1p(g)
    return rise - shape.power / 2 * xp.log1p(g / (1 + odds))


@dataclass(frozen=True)
class Plugin(Prior):
    """A prior that gives each model one value of g."""

    def value(self, shape: Shape, odds: Numeric, xp: ModuleType = np) -> Numeric:
        raise NotImplementedError

    def log_evidence(self, shape: Shape, odds: Numeric, xp: ModuleType = np) -> Numeric:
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

    def value(self, shape: Shape, odds: Numeric = None, xp: ModuleType = np) -> Numeric:
        if not isinstance(self.g, str):
            return np.float64(self.g)
        n = shape.n if self.g != "ric" else 0
        return xp.maximum(n, np.float64(shape.p**2 if self.g != "unit-information" else 0))


@dataclass(frozen=True)
class EBLocal(Plugin):
    """For each model, the g that maximises its evidence: max(F − 1, 0)."""

    name = "eb-local"
    joint = False

    def value(self, shape: Shape, odds: Numeric, xp: ModuleType = np) -> Numeric:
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

    def penalty(self, n: Numeric, xp: ModuleType) -> Numeric:
        raise NotImplementedError

    def value(self, shape: Shape, odds: Numeric, xp: ModuleType = np) -> Numeric:
        return np.inf

    def log_evidence(self, shape: Shape, odds: Numeric, xp: ModuleType = np) -> Numeric:
        return (shape.n * xp.log1p(odds) - shape.size * self.penalty(shape.n, xp)) / 2

    def dof(self, shape: Shape) -> Numeric:
        return shape.power - shape.size


@dataclass(frozen=True)
class AIC(_Criterion):
    """Weights from Akaike's criterion, and no shrinkage."""

    name = "aic"

    def penalty(self, n: Numeric, xp: ModuleType) -> Numeric:
        return 2.0


@dataclass(frozen=True)
class BIC(_Criterion):
    """Weights from Schwarz's criterion, and no shrinkage."""

    name = "bic"

    def penalty(self, n: Numeric, xp: ModuleType) -> Numeric:
        return xp.log(n)


@dataclass(frozen=True)
class HyperG(Mixture):
    """The hyper-g prior, with density (a − 2)/2 · (1 + g)^(−a/2).

    Parameters
    ----------
    a : float, default 3
        Above 2. A larger value expects a smaller g, and so shrinks more.
    """

    a: float = 3.0
    name = "hyper-g"

    def __post_init__(self) -> None:
        super().__post_init__()
        check_above("a", self.a, 2)

    @property
    def decay(self) -> float:
        return self.a

    def unit(self, shape: Shape) -> Numeric:
        return 1.0

    def log_density(self, g: Numeric, shape: Shape, xp: ModuleType = np) -> Numeric:
        unit = self.unit(shape)
        return xp.log(np.float64(self.a - 2) / (2 * unit)) - self.a / 2 * xp.log1p(g / unit)

    def quantile(self, level: np.ndarray, shape: Shape) -> np.ndarray:
        return self.unit(shape) * np.expm1(-2 / (self.a - 2) * np.log1p(-level))


@dataclass(frozen=True)
class HyperGN(HyperG):
    """The hyper-g/n prior, the default: g/n has the hyper-g density.

    Parameters
    ----------
    a : float, default 3
        Above 2. A larger value expects a smaller g, and so shrinks more.
    """

    name = "hyper-g/n"

    def unit(self, shape: Shape) -> Numeric:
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

    def _rate(self, shape: Shape) -> Numeric:
        return shape.n * np.float64(self.scale) ** 2 / 2

    def span(self, shape: Shape) -> tuple[float, float]:
        return (float(np.log(self._rate(shape))),) * 2

    def log_density(self, g: Numeric, shape: Shape, xp: ModuleType = np) -> Numeric:
        rate = self._rate(shape)
        return xp.log(rate / np.pi) / 2 - 1.5 * xp.log(g) - rate / g

    def quantile(self, level: np.ndarray, shape: Shape) -> np.ndarray:
        return self._rate(shape) / gammainccinv(0.5, level)


@dataclass(frozen=True)
class Robust(Mixture):
    """Density ½·√r·(1 + g)^(−3/2) above r − 1, where r is n + 1 over the number of columns."""

    name = "robust"

    def least(self, shape: Shape) -> Numeric:
        return (shape.n + 1) / (shape.columns + shape.base) - 1

    def log_density(self, g: Numeric, shape: Shape, xp: ModuleType = np) -> Numeric:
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

    def log_density(self, g: Numeric, shape: Shape, xp: ModuleType = np) -> Numeric:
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
