"""The distributions that both declarations share: σ, a family's shape, groups and time."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.graph import Apply, Op
from scipy.special import gammaln

from bayesift.custom_steps.base.row_data import rows_with
from bayesift.custom_steps.base.variables import Part, PartDistribution
from bayesift.custom_steps.kernels.nuisance import TAU_SCALE
from bayesift.data.errors import DataError
from bayesift.models.families import Family
from bayesift.models.groups import Autoregressive, Noise


def log_normal(value: Any, mean: Any, sd: Any) -> Any:
    """The normal log-density, entry by entry."""
    return -0.5 * ((value - mean) / sd) ** 2 - pt.log(sd) - 0.5 * np.log(2 * np.pi)


class Positive(PartDistribution):
    @property
    def bounds(self) -> tuple[float, float]:
        return 0, np.inf


@dataclass(frozen=True, eq=False, repr=False)
class NoiseScale(Positive):
    """σ, where (σ/unit)² is InverseGamma(a, b), or has the density 1/σ² if ``proper`` is None."""

    proper: tuple[float, float] | None
    refusal: str
    unit: float = 1.0

    def logp(self, value: Any, **_: Any) -> Any:
        if self.proper is None:
            return -pt.log(value)
        (a, b), z = np.array(self.proper, float), value / np.float64(self.unit)
        return np.log(2) + a * np.log(b) - gammaln(a) - 2 * a * pt.log(z) - pt.log(value) - b / z**2

    def draw(self, rng: np.random.Generator, **_: Any) -> Any:
        if self.proper is None:
            raise DataError(self.refusal)
        return self.unit * np.sqrt(self.proper[1] / rng.gamma(self.proper[0]))


@dataclass(frozen=True, eq=False, repr=False)
class FamilyShape(PartDistribution):
    """ν or r."""

    family: Family

    @property
    def bounds(self) -> tuple[float, float]:
        return 2 if self.family.shape_name == "nu" else 0, np.inf

    def logp(self, value: Any, **_: Any) -> Any:
        return self.family.declare_shape(value, pt)

    def draw(self, rng: np.random.Generator, **_: Any) -> Any:
        return self.family.draw_shape(rng)


class EffectScale(Positive):
    """τ, half-normal."""

    def logp(self, value: Any, sigma: Any, **_: Any) -> Any:
        return np.log(2) + log_normal(value, 0.0, TAU_SCALE * sigma)

    def draw(self, rng: np.random.Generator, sigma: Any, **_: Any) -> Any:
        return abs(rng.normal(0, TAU_SCALE * sigma))


class Effects(PartDistribution):
    """The groups' effects: independent normals of mean 0."""

    def logp(self, value: Any, sd: Any, **_: Any) -> Any:
        return pt.sum(log_normal(value, 0.0, sd))

    def draw(self, rng: np.random.Generator, sd: Any, **_: Any) -> Any:
        return rng.normal(0, sd)

    def support_point(self, start: Any, sd: Any, **_: Any) -> Any:
        """Not zeros: given those, the scale has no proper conditional, and runs off to 0."""
        return sd * (pt.arange(start.shape[0]) % 2 - np.float64(0.5))


@dataclass(frozen=True, eq=False, repr=False)
class NoiseParameter(PartDistribution):
    """ρ or φ: Beta(1, ``later`` + 1), stretched from ``least`` to what is ``left``.

    Shares drawn in turn, each from what the earlier ones left, are jointly uniform.
    """

    least: float = 0.0
    later: int = 0

    @property
    def bounds(self) -> tuple[float, float]:
        return self.least, 1

    def logp(self, value: Any, left: Any, **_: Any) -> Any:
        width = left - np.float64(self.least)
        logp = (
            np.log(self.later + 1.0) + self.later * pt.log((left - value) / width) - pt.log(width)
        )
        return pt.switch((value > self.least) & (value < left), logp, -np.inf)

    def draw(self, rng: np.random.Generator, left: Any, **_: Any) -> Any:
        return self.least + (left - self.least) * rng.beta(1, self.later + 1)

    def slice_width(self, **_: Any) -> Any:
        return pt.ones(1)


@dataclass(frozen=True, eq=False, repr=False)
class SerialNormal(PartDistribution):
    """Normals whose correlation within a series is φ to the power of the time apart.

    ``start`` is their mean. The log-density is that of each row given the earlier ones.
    """

    part: Part

    def logp(self, value: Any, start: Any, sd: Any, phi: Any, time: Any, **given: Any) -> Any:
        series = given.get("series", pt.zeros_like(time))
        order = pt.argsort(time, kind="mergesort")
        order = order[pt.argsort(series[order], kind="mergesort")]
        z, gaps = ((value - start) / sd)[order], pt.diff(time[order])
        follows = pt.eq(pt.diff(series[order]), 0)
        carried = follows * phi ** pt.switch(follows, gaps, 1.0)
        later = log_normal(z[1:], carried * z[:-1], pt.sqrt(1 - carried**2))
        logp = pt.concatenate([log_normal(z[:1], 0.0, np.float64(1)), later])
        return logp[pt.argsort(order)] - pt.log(sd)

    def draw(self, rng: np.random.Generator, start: Any, sd: Any, phi: Any, **given: Any) -> Any:
        time = rows_with(self.part.rows, given).time
        assert time is not None
        return start + sd * Autoregressive(time).draw(np.array([phi]), rng)


@lru_cache(maxsize=4)
def _noise(part: Part, roles: tuple[str, ...], contents: bytes) -> Noise:
    columns = np.frombuffer(contents).reshape(len(roles), -1)
    rows = rows_with(part.rows, dict(zip(roles, columns, strict=True)))
    return part.noise_of(rows, part.family, columns.shape[1])


class Whiten(Op):
    """A part's ``Noise.whiten``, for the rows that the data in ``roles`` describe."""

    __props__ = ("part", "roles")

    def __init__(self, part: Part, roles: tuple[str, ...]) -> None:
        self.part, self.roles = part, roles

    def __str__(self) -> str:
        return "bayesift.Whiten"

    def make_node(self, *inputs: Any) -> Apply:
        return Apply(self, [pt.as_tensor_variable(x) for x in inputs], [pt.dmatrix()])

    def apply(self, values: np.ndarray, columns: np.ndarray, *data: np.ndarray) -> np.ndarray:
        noise = _noise(self.part, self.roles, np.array(data, float).tobytes())
        # A sampler may try shares that sum to more than 1, which their prior then rejects.
        if values[np.char.startswith(noise.names, "rho")].sum() >= 1 or abs(values).max() >= 1:
            return columns.copy()
        return np.array(noise.whiten(values, columns), order="C")

    def perform(self, node: Apply, inputs: Any, outputs: Any) -> None:  # type: ignore[override]
        outputs[0][0] = self.apply(*inputs)
