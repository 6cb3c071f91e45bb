"""What a prior on g provides: how to score a model, and how to draw g.

Everything else takes it from there. For a new density on g, subclass :class:`Mixture` and write
``log_density`` and ``quantile``.
"""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, fields
from types import ModuleType
from typing import Any, ClassVar

import numpy as np

from bayesift.custom_steps.selection.table import Numeric, Shape
from bayesift.data.errors import DataError
from bayesift.models.proper import Proper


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

    def dof(self, shape: Shape) -> Numeric:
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


@dataclass(frozen=True)
class Mixture(Prior):
    """A prior with a density on g, integrated by the trapezoid rule in log(g − least)."""

    def log_density(self, g: Numeric, shape: Shape, xp: ModuleType = np) -> Numeric:
        """The normalised log-density above ``least``. ``xp`` is NumPy or ``pytensor.tensor``."""
        raise NotImplementedError

    def quantile(self, level: np.ndarray, shape: Shape) -> np.ndarray:
        """The prior's quantile function."""
        raise NotImplementedError

    def least(self, shape: Shape) -> Numeric:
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
        # log1p takes twice as long, and the sum below would lose the digits that it keeps.
        terms = np.multiply.outer(1 / (1 + odds), g)
        np.log(np.add(terms, 1, out=terms), out=terms)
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
        _, step, knee = self._nodes(shape, 0.0, 6)
        # Many close odds share the two on either side in a lattice as fine as that of g.
        below, share = np.divmod(np.log1p(odds * shape.power) / step, 1)
        lattice, beside = np.unique([below, below + 1], return_inverse=True)
        if len(lattice) >= len(odds):
            return self._g(shape, self._positions(shape, odds, model, level), knee)[0]
        beside, anchors = beside.reshape(2, -1)[:, model], np.expm1(lattice * step) / shape.power
        ends = self._positions(shape, anchors, beside.ravel(), np.tile(level, 2)).reshape(2, -1)
        return self._g(shape, ends[0] + share[model] * (ends[1] - ends[0]), knee)[0]

    def _positions(
        self, shape: Shape, odds: np.ndarray, model: np.ndarray, level: np.ndarray
    ) -> np.ndarray:
        """:meth:`posterior_g`, as places on the grid."""
        x, step, knee = self._nodes(shape, odds.max(), 6)
        position = np.empty(len(level))
        for first in range(0, len(odds), 256):
            cdf = np.cumsum(self._weights(shape, odds[first : first + 256], x, knee)[0], axis=1)
            # Row i is made to run from i to i + 1, so that one interpolation serves all rows.
            cdf = cdf / cdf[:, -1:] + np.arange(len(cdf))[:, None]
            here = (model >= first) & (model < first + 256)
            ends = np.tile(x + step / 2, len(cdf))
            position[here] = np.interp(model[here] - first + level[here], cdf.ravel(), ends)
        return position
