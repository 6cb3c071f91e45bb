"""The observed variable of a part: a normal whose offset can be read back from the graph."""

from typing import Any

import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.distribution import Continuous, SymbolicRandomVariable
from pymc.distributions.shape_utils import rv_size_is_none
from pymc.pytensorf import normalize_rng_param
from pytensor.tensor.random.basic import normal
from pytensor.tensor.random.utils import normalize_size_param


class ResponseRV(SymbolicRandomVariable):
    name = "response"
    extended_signature = "[rng],[size],(),(),()->[rng],()"
    _print_name = ("Response", r"\operatorname{Response}")

    @classmethod
    def rv_op(cls, mean: Any, offset: Any, sigma: Any, *, size: Any = None, rng: Any = None) -> Any:
        inputs = [normalize_rng_param(rng), normalize_size_param(size), mean, offset, sigma]
        # An offset that is also a parent of the mean must stay a separate input.
        inner = [*inputs[:2], mean.type(), offset.type(), sigma.type()]
        node = normal.make_node(inner[0], inner[1], inner[2] + inner[3], inner[4])
        return cls(inputs=inner, outputs=node.outputs)(*inputs)


class Response(Continuous):
    """``Normal(mean + offset, sigma)``: the part supplies ``mean`` and its user ``offset``."""

    rv_type = ResponseRV
    rv_op = ResponseRV.rv_op

    @classmethod
    def dist(cls, mean: Any, offset: Any, sigma: Any, **kwargs: Any) -> Any:
        parameters = [pt.as_tensor_variable(x).astype("float64") for x in (mean, offset, sigma)]
        return super().dist(parameters, **kwargs)

    def support_point(rv: Any, size: Any, mean: Any, offset: Any, sigma: Any) -> Any:
        centre = pt.broadcast_arrays(mean + offset, sigma)[0]
        return centre if rv_size_is_none(size) else pt.full(size, centre)

    def logp(value: Any, mean: Any, offset: Any, sigma: Any) -> Any:
        return pm.logp(pm.Normal.dist(mean + offset, sigma), value)


def offset_of(variable: Any) -> Any | None:
    """The offset of a :class:`Response`, and None for any other variable."""
    op = getattr(variable.owner, "op", None)
    return op.dist_params(variable.owner)[1] if isinstance(op, ResponseRV) else None
