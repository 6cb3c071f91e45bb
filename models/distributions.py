"""The distributions that both declarations share: those of σ, the family and the noise."""

from dataclasses import dataclass
from functools import lru_cache
from typing import TypeAlias, cast

import numpy as np
import pytensor.tensor as pt
from pytensor.graph import Apply, Op
from pytensor.tensor import TensorVariable
from scipy.special import gammaln

from bayesift.custom_steps.base.row_data import rows_with
from bayesift.custom_steps.base.variables import Part, PartDistribution
from bayesift.custom_steps.kernels.likelihood import Likelihood
from bayesift.custom_steps.kernels.nuisance import TAU_SCALE
from bayesift.data.errors import DataError
from bayesift.data.rows import Rows
from bayesift.models.families import Parameter, Values
from bayesift.models.families.cox import Cox, row_shares
from bayesift.models.noise import Noise
from bayesift.models.noise.autoregressive import Autoregressive

#: Whatever may stand in a PyTensor expression.
Operand: TypeAlias = TensorVariable | np.ndarray | float


def log_normal(value: Operand, mean: Operand, sd: Operand) -> TensorVariable:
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

    def logp(self, value: TensorVariable, **_: object) -> TensorVariable:
        if self.proper is None:
            return -pt.log(value)
        (a, b), z = np.array(self.proper, float), value / np.float64(self.unit)
        return np.log(2) + a * np.log(b) - gammaln(a) - 2 * a * pt.log(z) - pt.log(value) - b / z**2

    def draw(self, rng: np.random.Generator, **_: object) -> Values:
        if self.proper is None:
            raise DataError(self.refusal)
        return self.unit * np.sqrt(self.proper[1] / rng.gamma(self.proper[0]))


@dataclass(frozen=True, eq=False, repr=False)
class FamilyParameter(PartDistribution):
    """One of a family's own parameters, such as ν or r."""

    parameter: Parameter

    @property
    def bounds(self) -> tuple[float, float] | None:
        return None if self.parameter.bounds[0] == -np.inf else self.parameter.bounds

    def logp(self, value: TensorVariable, **_: object) -> TensorVariable:
        low, high = self.parameter.bounds
        inside = (value >= low) & (value <= high)
        return pt.switch(inside, self.parameter.log_prior(value, pt), -np.inf)

    def draw(self, rng: np.random.Generator, **_: object) -> Values:
        return self.parameter.draw(rng)


class EffectScale(Positive):
    """τ, half-normal."""

    def logp(self, value: TensorVariable, sigma: TensorVariable, **_: object) -> TensorVariable:
        return np.log(2) + log_normal(value, 0.0, TAU_SCALE * sigma)

    def draw(self, rng: np.random.Generator, sigma: np.ndarray, **_: object) -> Values:
        return abs(rng.normal(0, TAU_SCALE * sigma))


class Effects(PartDistribution):
    """The groups' effects: independent normals of mean 0."""

    def logp(self, value: TensorVariable, sd: TensorVariable, **_: object) -> TensorVariable:
        return pt.sum(log_normal(value, 0.0, sd))

    def draw(self, rng: np.random.Generator, sd: np.ndarray, **_: object) -> Values:
        return rng.normal(0, sd)

    def support_point(
        self, start: TensorVariable, sd: TensorVariable, **_: object
    ) -> TensorVariable:
        """Not zeros: given those, the scale has no proper conditional, and runs off to 0."""
        return sd * (pt.arange(start.shape[0]) % 2 - np.float64(0.5))


@dataclass(frozen=True, eq=False, repr=False)
class NoiseParameter(PartDistribution):
    """ρ or φ: Beta(1, ``later`` + 1), stretched from ``least`` to what is ``left`` of ``most``.

    Shares drawn in turn, each from what the earlier ones left, are jointly uniform.
    """

    least: float
    most: float
    later: int

    @property
    def bounds(self) -> tuple[float, float]:
        return self.least, self.most

    def logp(self, value: TensorVariable, left: TensorVariable, **_: object) -> TensorVariable:
        width = left - np.float64(self.least)
        logp = (
            np.log(self.later + 1.0) + self.later * pt.log((left - value) / width) - pt.log(width)
        )
        return pt.switch((value > self.least) & (value < left), logp, -np.inf)

    def draw(self, rng: np.random.Generator, left: np.ndarray, **_: object) -> Values:
        return self.least + (left - self.least) * rng.beta(1, self.later + 1)

    def slice_width(self, **_: object) -> TensorVariable:
        return pt.ones(1)


@dataclass(frozen=True, eq=False, repr=False)
class LogUniform(PartDistribution):
    """A spatial range, uniform in its logarithm."""

    least: float
    most: float

    @property
    def bounds(self) -> tuple[float, float]:
        return self.least, self.most

    def logp(self, value: TensorVariable, **_: object) -> TensorVariable:
        least, most = np.array(self.bounds)
        logp = -pt.log(value) - np.log(np.log(most / least))
        return pt.switch((value > least) & (value < most), logp, -np.inf)

    def draw(self, rng: np.random.Generator, **_: object) -> Values:
        return np.exp(rng.uniform(*np.log(self.bounds)))

    def slice_width(self, **_: object) -> TensorVariable:
        return pt.ones(1)


@dataclass(frozen=True, eq=False, repr=False)
class SerialNormal(PartDistribution):
    """Normals whose correlation within a series is φ to the power of the time apart.

    ``start`` is their mean. The log-density is that of each row given the earlier ones.
    """

    part: Part

    def logp(
        self,
        value: TensorVariable,
        start: TensorVariable,
        sd: TensorVariable,
        phi: TensorVariable,
        time: TensorVariable,
        **given: TensorVariable,
    ) -> TensorVariable:
        series = given.get("series", pt.zeros_like(time))
        order = pt.argsort(time, kind="mergesort")
        order = order[pt.argsort(series[order], kind="mergesort")]
        z, gaps = ((value - start) / sd)[order], pt.diff(time[order])
        follows = pt.eq(pt.diff(series[order]), 0)
        carried = follows * phi ** pt.switch(follows, gaps, 1.0)
        later = log_normal(z[1:], carried * z[:-1], pt.sqrt(1 - carried**2))
        logp = pt.concatenate([log_normal(z[:1], 0.0, np.float64(1)), later])
        return logp[pt.argsort(order)] - pt.log(sd)

    def draw(
        self,
        rng: np.random.Generator,
        start: np.ndarray,
        sd: np.ndarray,
        phi: np.ndarray,
        **given: np.ndarray,
    ) -> Values:
        time = rows_with(self.part.rows, given).time
        assert time is not None
        return start + sd * Autoregressive(time).draw(np.array([phi]), rng)


@dataclass(frozen=True, eq=False, repr=False)
class CorrelatedNormal(PartDistribution):
    """Normals with the correlation of a part's noise, apart from any groups.

    ``start`` is their mean. The log-density is shared out by row, and only its sum has meaning.
    """

    part: Part

    def logp(
        self,
        value: TensorVariable,
        start: TensorVariable,
        sd: TensorVariable,
        correlations: TensorVariable,
        **_: object,
    ) -> TensorVariable:
        z = (value - start) / sd
        at_zero, slope = NormalTangents(self.part)(correlations, z)
        return at_zero + slope * z - pt.log(sd)

    def draw(
        self,
        rng: np.random.Generator,
        start: np.ndarray,
        sd: np.ndarray,
        correlations: np.ndarray,
        **_: object,
    ) -> Values:
        return start + sd * _noise(self.part, len(start), (), b"").draw(correlations, rng)


@dataclass(frozen=True, eq=False, repr=False)
class PartialLikelihood(PartDistribution):
    """Which row of each risk set has the event. ``start`` is η, and ``y`` the observed response.

    The log-density is each row's share of the partial log-likelihood. Only its sum has a gradient.
    """

    part: Part

    def logp(
        self, value: TensorVariable, start: TensorVariable, **given: TensorVariable
    ) -> TensorVariable:
        roles = tuple(role for role in self.part.family.columns[1:] if role in given)
        at_zero, slope = ShareTangents(self.part, roles)(start, value, *(given[r] for r in roles))
        return at_zero + slope * start

    def draw(
        self, rng: np.random.Generator, start: np.ndarray, y: np.ndarray, **given: np.ndarray
    ) -> Values:
        return cast(Cox, self.part.family).deal(rng, y, _risk_rows(self.part, given), start)


def _risk_rows(part: Part, given: dict[str, np.ndarray]) -> Rows:
    return rows_with(Rows(strata=part.rows.strata), given)


@lru_cache(maxsize=4)
def _partial_likelihood(part: Part, roles: tuple[str, ...], contents: bytes) -> Likelihood:
    y, *columns = np.frombuffer(contents).reshape(1 + len(roles), -1)
    return part.family.likelihood(y, _risk_rows(part, dict(zip(roles, columns, strict=True))))


class ShareTangents(Op):
    """Each row's share of a partial likelihood as a line in its η, from η, y and some ``roles``.

    The slopes are the gradient of the sum. PyTensor takes them, and the values at 0, as constants.
    """

    __props__ = ("part", "roles")

    def __init__(self, part: Part, roles: tuple[str, ...]) -> None:
        self.part, self.roles = part, roles

    def __str__(self) -> str:
        return "bayesift.ShareTangents"

    def make_node(self, *inputs: Operand) -> Apply:
        return Apply(self, [pt.as_tensor_variable(x) for x in inputs], [pt.dvector(), pt.dvector()])

    def connection_pattern(self, node: Apply) -> list[list[bool]]:
        return [[False, False]] * len(node.inputs)

    def perform(
        self, node: Apply, inputs: list[np.ndarray], outputs: list[list[np.ndarray]]
    ) -> None:  # type: ignore[override]
        eta, *data = inputs
        likelihood = _partial_likelihood(self.part, self.roles, np.array(data, float).tobytes())
        expected, shares = row_shares(likelihood, eta[:, None])
        slope = likelihood.y - expected[:, 0]
        outputs[0][0], outputs[1][0] = shares[:, 0] - slope * eta, slope


@lru_cache(maxsize=4)
def _noise(part: Part, n: int, roles: tuple[str, ...], contents: bytes) -> Noise:
    columns = np.frombuffer(contents).reshape(len(roles), n)
    rows = rows_with(part.rows, dict(zip(roles, columns, strict=True)))
    return part.noise_of(rows, part.family, n)


class Whiten(Op):
    """A part's ``Noise.whiten``, for the rows that the data in ``roles`` describe."""

    __props__ = ("part", "roles")

    def __init__(self, part: Part, roles: tuple[str, ...]) -> None:
        self.part, self.roles = part, roles

    def __str__(self) -> str:
        return "bayesift.Whiten"

    def make_node(self, *inputs: Operand) -> Apply:
        return Apply(self, [pt.as_tensor_variable(x) for x in inputs], [pt.dmatrix()])

    def apply(self, values: np.ndarray, columns: np.ndarray, *data: np.ndarray) -> np.ndarray:
        noise = _noise(self.part, len(columns), self.roles, np.array(data, float).tobytes())
        # The prior then rejects these values.
        if not noise.admits(values):
            return columns.copy()
        return np.array(noise.whiten(values, columns), order="C")

    def perform(
        self, node: Apply, inputs: list[np.ndarray], outputs: list[list[np.ndarray]]
    ) -> None:  # type: ignore[override]
        outputs[0][0] = self.apply(*inputs)


class NormalTangents(Op):
    """Each row's share of the log-density of N(0, V) as a line in its z, from V's values and z.

    As in :class:`ShareTangents`, the slopes are the gradient of the sum. It has none in the values.
    """

    __props__ = ("part",)

    def __init__(self, part: Part) -> None:
        self.part = part

    def __str__(self) -> str:
        return "bayesift.NormalTangents"

    def make_node(self, *inputs: Operand) -> Apply:
        return Apply(self, [pt.as_tensor_variable(x) for x in inputs], [pt.dvector(), pt.dvector()])

    def connection_pattern(self, node: Apply) -> list[list[bool]]:
        return [[True, True], [False, False]]

    def perform(
        self, node: Apply, inputs: list[np.ndarray], outputs: list[list[np.ndarray]]
    ) -> None:  # type: ignore[override]
        values, z = inputs
        noise = _noise(self.part, len(z), (), b"")
        # The prior rejects the values that the noise does not admit.
        admitted = noise.admits(values)
        solved, log_det = (noise.solve(values, z), noise.log_det(values)) if admitted else (z, 0.0)
        outputs[0][0], outputs[1][0] = (
            (z * solved - np.log(2 * np.pi) - log_det / len(z)) / 2,
            -solved,
        )
