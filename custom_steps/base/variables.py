"""The random variables of a model part. Their class is what draws our steps to them."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.distribution import _support_point
from pymc.logprob.abstract import _logprob
from pymc.pytensorf import normalize_rng_param
from pytensor.tensor.random.op import RandomVariable


@dataclass(frozen=True, eq=False)
class Part:
    """The fixed description of what one ``add_*`` call declared.

    Attributes
    ----------
    variables
        The model's name for each free variable of the part, by role.
    data
        The model's name for each ``pm.Data`` of the part, by role.
    likelihood
        The model's name for the observed response, or for the potential that stands for it.
    """

    variables: Mapping[str, str]
    data: Mapping[str, str]
    likelihood: str


class Law:
    """The prior of one variable of a part, given the variables that it takes as parameters.

    A prior that depends on the predictors holds their ``pm.Data`` as an attribute and does not
    take it as a parameter. Posterior prediction redraws from its prior any variable with a
    parameter that ``pm.set_data`` has changed, which would discard the fit.
    """

    #: In the notation of generalised ufuncs, parameters to value: ``"(p),()->(p)"``.
    signature: ClassVar[str]
    dtype: ClassVar[str] = "float64"
    #: Whether every entry is 0 or 1, which decides the stock sampler that suits it.
    binary: ClassVar[bool] = False

    def logp(self, value: Any, *parameters: Any) -> Any:
        """The log-density as a PyTensor scalar."""
        raise NotImplementedError

    def draw(self, rng: np.random.Generator, *parameters: Any) -> Any:
        """One draw, from NumPy parameters. An improper law raises, and says why."""
        raise NotImplementedError

    def start(self, *parameters: Any) -> Any:
        """A value of positive density, as a PyTensor expression or an array."""
        raise NotImplementedError

    def slice_width(self, *parameters: Any) -> Any:
        """The first width of a stock slice sampler, as a PyTensor expression, or None for NUTS.

        NUTS diverges on a variable whose spread changes much with a scale or an interval.
        """
        return None


class PartRV(RandomVariable):
    """A random variable that follows a :class:`Law` and knows its :class:`Part`."""

    __props__ = (*RandomVariable.__props__, "part", "law")

    def __init__(self, part: Part, law: Law, inplace: bool = False, **derived: Any) -> None:
        self.part = part
        self.law = law
        label = type(law).__name__
        self._print_name = (label, rf"\operatorname{{{label}}}")
        super().__init__(name=label, signature=law.signature, dtype=law.dtype, inplace=inplace)

    def __str__(self) -> str:
        return f"bayesift.{self.name}"

    def rng_fn(self, rng: np.random.Generator, *arguments: Any) -> np.ndarray:
        *parameters, _size = arguments
        return np.asarray(self.law.draw(rng, *parameters), dtype=self.dtype)


# Laws draw with NumPy by design, and the user can do nothing about it.
warnings.filterwarnings("ignore", "Numba will use object mode to run bayesift")


@_logprob.register(PartRV)
def _part_logp(op: PartRV, values: Any, rng: Any, size: Any, *parameters: Any, **_: Any) -> Any:
    return op.law.logp(values[0], *parameters)


@_support_point.register(PartRV)
def _part_start(op: PartRV, rv: Any, rng: Any, size: Any, *parameters: Any) -> Any:
    return pt.as_tensor_variable(op.law.start(*parameters)).astype(op.dtype)


def part_variable(
    name: str, part: Part, law: Law, *parameters: Any, dims: Any = None, positive: bool = False
) -> Any:
    """Add a variable to the model in context. A ``positive`` one is sampled as its logarithm."""
    transform = pm.distributions.transforms.log if positive else None
    rv = PartRV(part, law).make_node(normalize_rng_param(None), None, *parameters).outputs[1]
    dims = (dims,) if isinstance(dims, str) else dims
    return pm.modelcontext(None).register_rv(rv, name, dims=dims, default_transform=transform)


def part_of(variable: Any) -> Part | None:
    """The part that a random variable belongs to, if any."""
    op = getattr(variable.owner, "op", None)
    return op.part if isinstance(op, PartRV) else None
