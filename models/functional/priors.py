"""Priors for functional regression: the default, the published one, and an expert's regions."""

import math
from dataclasses import KW_ONLY, dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np

from bayesift.data.arguments import check_above, check_share
from bayesift.data.errors import DataError
from bayesift.models.proper import Proper

MAX_INTERVALS = 100


def check_intervals(name: str, value: Any, least: int, other: str = "") -> int:
    """Return a number of intervals."""
    if isinstance(value, Integral) and not isinstance(value, bool):
        count = int(value)
        if least <= count <= MAX_INTERVALS:
            return count
    raise DataError(
        f"{name} must be {other}a whole number from {least} to {MAX_INTERVALS}, not {value!r}."
    )


@dataclass(frozen=True)
class Adaptive:
    """The default prior, which learns the number of intervals and the scale of their heights.

    No result depends on the units or the origin of t or X, nor of y unless `proper` is given.

    Parameters
    ----------
    no_effect : float, default 0.5
        The prior probability that a curve has no interval.
    decay : float, default 2/3
        P(k + 1 intervals) / P(k intervals), for k ≥ 1.
    width : float, default 0.1
        The mean width of an interval, as a share of the domain. Widths are exponential.
    max_intervals : int, default 30
        For each curve. Each level's departure has half as many.
    proper : Proper, optional
        Proper priors for σ and for the mean response at the mean of the predictors, in place of
        the flat ones. The whole prior is then proper and does not depend on y, as prior
        prediction and calibration need.
    """

    no_effect: float = 0.5
    decay: float = 2 / 3
    width: float = 0.1
    max_intervals: int = 30
    proper: Proper | None = None

    def __post_init__(self) -> None:
        check_share("no_effect", self.no_effect)
        check_share("decay", self.decay)
        check_above("width", self.width, 0)
        check_intervals("max_intervals", self.max_intervals, 1)
        if self.proper is not None and not isinstance(self.proper, Proper):
            raise DataError(f"proper must be bs.priors.Proper(...) or None, not {self.proper!r}.")

    def __str__(self) -> str:
        return "adaptive" if self == Adaptive() else repr(self)


@dataclass(frozen=True)
class NIG:
    """The published normal-inverse-gamma prior, for one curve and a fixed number K of intervals.

    Centres are uniform on the grid, and half-widths on the multiples of its mean step up to
    ``max_half_width``. What is left as None is set from the data, to a vague value.

    Parameters
    ----------
    height_mean : float or array of shape (K,), default 0
        η, in β* | σ² ~ N(η, σ²V).
    height_variance : float, or array of shape (K,) or (K, K), optional
        V. By default a height of one prior sd, on a tenth of the domain, moves y by 10σ.
    a, b : float, default 1 and 1% of the variance of y
        σ² ~ IG(a, b).
    intercept_mean, intercept_variance : float, optional
        η₀ and v₀, in μ | σ² ~ N(η₀, v₀σ²). The curves are not centred. By default η₀ is the mean
        of y, and v₀ is wide enough to offset what the intervals can add to it.
    """

    height_mean: Any = 0.0
    height_variance: Any = None
    a: float = 1.0
    b: float | None = None
    intercept_mean: float | None = None
    intercept_variance: float | None = None

    def __post_init__(self) -> None:
        check_above("a", self.a, 0)
        for name, low in (("b", 0), ("intercept_mean", -math.inf), ("intercept_variance", 0)):
            if getattr(self, name) is not None:
                check_above(name, getattr(self, name), low)
        self._freeze("height_mean", 1)
        if self.height_variance is not None:
            V = self._freeze("height_variance", 2)
            if not (_is_covariance(V) if V.ndim == 2 else (V > 0).all()):
                raise DataError(
                    "height_variance must be positive, or a symmetric positive definite matrix."
                )
        if len(self._sizes) > 1:
            raise DataError("height_mean and height_variance differ in size. Give both K entries.")

    def _freeze(self, name: str, most: int) -> np.ndarray:
        """Keep a copy, as numbers and lists, so that priors compare and the caller's can change."""
        try:
            array = np.array(getattr(self, name), dtype=float)
        except (TypeError, ValueError):
            array = np.array(np.nan)
        if array.ndim > most or not array.size or not np.isfinite(array).all():
            raise DataError(f"{name} must be a finite number, or hold one for each interval.")
        object.__setattr__(self, name, array.tolist())
        return array

    @property
    def _sizes(self) -> set[int]:
        return {len(v) for v in (self.height_mean, self.height_variance) if isinstance(v, list)}

    @property
    def size(self) -> int | None:
        """The K that the shapes of η and V imply, if they do."""
        return next(iter(self._sizes), None)

    def __str__(self) -> str:
        return "NIG"


def _is_covariance(V: np.ndarray) -> bool:
    if len(V) != V.shape[1] or (np.diag(V) <= 0).any():
        return False
    correlation = V / np.sqrt(np.outer(np.diag(V), np.diag(V)))
    return np.allclose(correlation, correlation.T) and np.linalg.eigvalsh(correlation)[0] > 1e-14


@dataclass(frozen=True)
class Region:
    """A belief that a stretch of a curve matters, or that it does not.

    Parameters
    ----------
    start, end : number or date
        In the units of t. Both ends belong to the region.
    strength : float, default 0.5
        From 0, which changes nothing, to 1, which no data can overrule. A region that matters
        gets an interval of its own, in use with this probability. For one that does not, the
        prior weight of every interval that touches it is multiplied by 1 − strength.
    sign : {1, -1, "+", "-"}, optional
        The sign of the effect. The region's own interval has it, and any other that touches the
        region with the opposite sign has its weight multiplied by 1 − strength.
    matters : bool, default True
    curve : str, optional
        Which curve, when there are several.
    """

    start: Any
    end: Any
    strength: float = 0.5
    sign: Any = None
    _: KW_ONLY
    matters: bool = True
    curve: str | None = None

    def __post_init__(self) -> None:
        strength = self.strength
        if (
            isinstance(strength, bool)
            or not isinstance(strength, Real)
            or not 0 <= float(strength) <= 1
        ):
            raise DataError(f"A region's strength must be a number from 0 to 1, not {strength!r}.")
        signs: dict[Any, int | None]
        signs = {None: None, 0: None, 1: 1, -1: -1, "+": 1, "-": -1, "positive": 1, "negative": -1}
        if not (self.sign is None or np.isscalar(self.sign)) or self.sign not in signs:
            raise DataError(f"A region's sign must be 1, -1 or None, not {self.sign!r}.")
        object.__setattr__(self, "sign", signs[self.sign])
        if self.matters not in (True, False):
            raise DataError(f"A region's matters must be True or False, not {self.matters!r}.")
        if self.sign and not self.matters:
            raise DataError("A region that does not matter has no sign. Leave one of the two out.")
