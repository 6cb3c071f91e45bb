"""What every ``add_*`` declaration shares: its names, its offset and its claim on a response."""

from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from numpy.typing import ArrayLike
from pytensor.graph.basic import Constant, Variable
from pytensor.tensor import TensorVariable

from bayesift.custom_steps.base.parts import present_value
from bayesift.custom_steps.base.variables import parts_of
from bayesift.data.errors import DataError

_OWN_NAMES = 'Give this part names of its own with prefix=, such as prefix="a".'


class PartNames:
    """Names for a part of the model in context: ``"gamma"`` with prefix ``"a"`` is a_gamma."""

    def __init__(self, prefix: str) -> None:
        self.model = pm.modelcontext(None)
        self.prefix = prefix if not prefix or prefix.endswith("_") else prefix + "_"

    def __call__(self, role: str) -> str:
        """The name to declare a variable or a dimension with."""
        return self.prefix + role

    def full(self, *roles: str) -> dict[str, str]:
        """The names under which the model will list these variables, by role."""
        names = {role: self.model.name_for(self(role)) for role in roles}
        for name in names.values():
            if name in self.model.root.named_vars or name in self.model.coords:
                raise DataError(f"The model already has something named '{name}'. {_OWN_NAMES}")
        return names

    def add_coords(self, coords: Mapping[str, Sequence[object]], rows: np.ndarray) -> None:
        """Add the part's dimensions, or none if the model has another of the same name."""
        model = self.model
        for role, labels in {**coords, "obs": range(len(rows))}.items():
            if (name := self(role)) in model.named_vars or (
                name in model.coords
                and (
                    present_value(model.dim_lengths[name]) != len(labels)
                    or (role != "obs" and model.coords[name] != tuple(labels))
                )
            ):
                raise DataError(
                    f"The model already has another '{name}', which this part needs as a "
                    f"dimension. {_OWN_NAMES}"
                )
        for role, labels in coords.items():
            if self(role) not in model.coords:
                model.add_coord(self(role), labels)


def claim_response(y: np.ndarray) -> None:
    """Refuse a response that another part of the model in context already explains."""
    model = pm.modelcontext(None).root
    for part in parts_of(model):
        observed = model.rvs_to_values.get(model.named_vars.get(part.likelihood))
        if observed is not None and np.array_equal(present_value(observed), y):
            raise DataError(
                f"This response is already observed by '{part.likelihood}', and a second part "
                "would count it twice. Put all its predictors in one part, or the others in its "
                "offset=."
            )


def split_offset(offset: Any) -> tuple[Any, Any]:
    """An offset is either data about the rows, the first, or an expression, the second."""
    single = isinstance(offset, Real | np.ndarray) and np.size(offset) == 1  # type: ignore[arg-type]
    return (None, offset) if single or isinstance(offset, Variable) else (offset, None)


def offset_tensor(
    offset: ArrayLike | Variable | None, n_obs: int, n_dropped: int = 0
) -> TensorVariable | None:
    """An expression as a scalar or a vector with one entry per row. None stays None."""
    if offset is None:
        return None
    tensor = pt.as_tensor_variable(offset)
    if n_dropped and tensor.ndim:
        raise DataError("dropna cannot drop rows of an offset. Remove the incomplete rows first.")
    if tensor.ndim > 1 or (tensor.ndim == 1 and tensor.type.shape[0] not in (None, 1, n_obs)):
        raise DataError(
            f"offset has shape {tensor.type.shape}. It must be a scalar or have one entry for "
            f"each of the {n_obs} rows."
        )
    if isinstance(tensor, Constant) and not np.isfinite(tensor.data).all():
        raise DataError("offset holds missing or infinite values. Remove those rows.")
    return tensor
