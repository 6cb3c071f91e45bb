"""The random variables of a model part. Their class is what draws our steps to them."""

import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pymc.distributions.distribution import _support_point
from pymc.logprob.abstract import _logprob
from pytensor.tensor import TensorVariable
from pytensor.tensor.random.op import RandomVariable

from bayesift.data.rows import Rows


@dataclass(frozen=True, eq=False, kw_only=True)
class Part:
    """The fixed description of what one ``add_*`` call declared.

    Attributes
    ----------
    variables, data, derived
        The model's name for each free variable, ``pm.Data`` and deterministic, by role.
    likelihood
        The model's name for the observed response, or for the potential that stands for it.
    manifest
        The model's name for the data in which the part describes itself.
    step
        What a bare ``pm.sample()`` gives the part to. Unpickling it lists it with PyMC.
    family, rows
        As declared. The model's data have the last word on what ``rows`` holds for each row.
    noise_of
        From rows, the family and the number of rows to their noise structure.
    """

    variables: Mapping[str, str]
    data: Mapping[str, str]
    derived: Mapping[str, str]
    likelihood: str
    manifest: str
    step: type
    family: Any
    rows: Rows
    noise_of: Callable[[Rows, Any, int], Any]


class PartDistribution:
    """The distribution of one variable of a part.

    Each method takes by name the variables that it is conditional on, and ``start``, a value to
    start from that also gives the shape.
    """

    dtype: ClassVar[str] = "float64"
    #: Whether every entry is 0 or 1, which decides the stock sampler that suits it.
    binary: ClassVar[bool] = False
    #: Whether ``logp`` is entry by entry, as the transform of a bounded array requires.
    elementwise: ClassVar[bool] = False

    @property
    def bounds(self) -> tuple[float, float] | None:
        """The range of a continuous variable that is sampled on a transformed scale."""
        return None

    def logp(self, value: TensorVariable, *args: Any, **given: Any) -> Any:
        """The log-density, in PyTensor."""
        raise NotImplementedError

    def draw(self, rng: np.random.Generator, *args: Any, **given: Any) -> Any:
        """One draw, in NumPy. An improper distribution raises, and says why."""
        raise NotImplementedError

    def support_point(self, start: Any, *args: Any, **given: Any) -> Any:
        """A value of positive density, in PyTensor."""
        return start

    def slice_width(self, *args: Any, **given: Any) -> Any:
        """The first width of a stock slice sampler, in PyTensor, or None for NUTS.

        NUTS diverges on a variable whose spread changes much with a scale or an interval.
        """
        return None

    @cached_property
    def transform(self) -> Any:
        if self.bounds is None:
            return None
        low, high = self.bounds
        if (low, high) == (0, np.inf):
            return pm.distributions.transforms.log
        return pm.distributions.transforms.Interval(low, None if high == np.inf else high)

    def unbounded(self, value: Any) -> Any:
        """What ``transform`` makes of a NumPy value."""
        assert self.bounds is not None
        low, high = self.bounds
        return np.log(value - low) - (0 if high == np.inf else np.log(high - value))

    def __repr__(self) -> str:
        return type(self).__name__


class PartRV(RandomVariable):
    """A random variable that knows its distribution, its part and its parameters' names."""

    __props__ = (*RandomVariable.__props__, "part", "distribution", "parameters")

    def __init__(
        self,
        part: Part,
        distribution: PartDistribution,
        parameters: tuple[str, ...],
        signature: str,
        inplace: bool = False,
        **derived: Any,
    ) -> None:
        self.part, self.distribution, self.parameters = part, distribution, parameters
        label = type(distribution).__name__
        self._print_name = (label, rf"\operatorname{{{label}}}")
        super().__init__(name=label, signature=signature, dtype=distribution.dtype, inplace=inplace)

    def __str__(self) -> str:
        return f"bayesift.{self.name}"

    def by_name(self, values: Any) -> dict[str, Any]:
        return dict(zip(self.parameters, values, strict=True))

    def rng_fn(self, rng: np.random.Generator, *arguments: Any) -> np.ndarray:
        *values, _size = arguments
        return np.asarray(self.distribution.draw(rng, **self.by_name(values)), dtype=self.dtype)


# These draw with NumPy by design, and the user can do nothing about it.
warnings.filterwarnings("ignore", "Numba will use object mode to run bayesift")


# In spite of their names, these two are how PyMC's guide has a new distribution registered.
@_logprob.register(PartRV)
def _part_logp(op: PartRV, values: Any, rng: Any, size: Any, *given: Any, **_: Any) -> Any:
    return op.distribution.logp(values[0], **op.by_name(given))


@_support_point.register(PartRV)
def _part_start(op: PartRV, rv: Any, rng: Any, size: Any, *given: Any) -> Any:
    return op.distribution.support_point(**op.by_name(given)).astype(op.dtype)


def part_variable(
    name: str,
    part: Part,
    distribution: PartDistribution,
    start: Any,
    given: Mapping[str, Any],
    dims: tuple[str, ...] = (),
    observed: Any = None,
) -> TensorVariable:
    """Add a variable to the model in context."""
    if not isinstance(start, TensorVariable):
        start = np.asarray(start, distribution.dtype)
    values = {key: pt.as_tensor_variable(x) for key, x in {"start": start, **given}.items()}
    cores = [
        f"({','.join(f'd{i}_{j}' for j in range(0 if distribution.elementwise else x.ndim))})"
        for i, x in enumerate(values.values())
    ]
    op = PartRV(part, distribution, tuple(values), f"{','.join(cores)}->{cores[0]}")
    return pm.modelcontext(None).register_rv(
        op.make_node(pytensor.shared(np.random.default_rng()), None, *values.values()).outputs[1],
        name,
        dims=dims or None,
        observed=observed,
        default_transform=distribution.transform,
    )


def part_of(variable: Any) -> Part | None:
    """The part that a random variable belongs to, if any."""
    op = getattr(variable.owner, "op", None)
    return op.part if isinstance(op, PartRV) else None


def parts_of(model: Any) -> list[Part]:
    """The parts of a model, in the order of their declaration."""
    return list(dict.fromkeys(filter(None, map(part_of, model.free_RVs))))


def mark(expression: TensorVariable, part: Part, role: str) -> TensorVariable:
    """Label a new expression, so that it can be told from what ``pm.do`` may put in its place."""
    expression.owner.tag.bayesift = part.likelihood, role
    return expression


def is_marked(variable: Any, part: Part, role: str) -> bool:
    """Whether this is the expression that ``mark`` labelled, or a copy of it."""
    label = variable.owner and getattr(variable.owner.tag, "bayesift", None)
    return bool(label == (part.likelihood, role))
