"""What every ``add_*`` declaration shares: its names, its offset and its claim on a response."""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph.basic import Constant

from bayesift.custom_steps.base.compat import protect_observed
from bayesift.custom_steps.base.response import offset_of
from bayesift.data.errors import DataError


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
            if name in self.model.root.named_vars:
                raise DataError(
                    f"The model already has a variable named '{name}'. Give this part names of "
                    'its own with prefix=, such as prefix="a".'
                )
        return names


def claim_response(y: np.ndarray) -> None:
    """Refuse a response that another part of the model in context already explains."""
    model = pm.modelcontext(None).root
    protect_observed(model)
    for rv in model.observed_RVs:
        if offset_of(rv) is None:
            continue
        observed = model.rvs_to_values[rv]
        values = observed.data if isinstance(observed, Constant) else observed.get_value()
        if np.array_equal(values, y):
            raise DataError(
                f"This response is already observed by '{rv.name}', and a second part would count "
                "it twice. Put all its predictors in one part, or the others in its offset=."
            )


def offset_tensor(offset: Any, n_obs: int) -> Any:
    """The user's offset as a scalar or a vector with one entry per row."""
    if offset is None:
        return pt.constant(0.0, dtype="float64")
    tensor = pt.as_tensor_variable(offset)
    if tensor.ndim > 1 or (tensor.ndim == 1 and tensor.type.shape[0] not in (None, 1, n_obs)):
        raise DataError(
            f"offset has shape {tensor.type.shape}. It must be a scalar or have one entry for "
            f"each of the {n_obs} rows."
        )
    if isinstance(tensor, Constant) and not np.isfinite(tensor.data).all():
        raise DataError("offset holds missing or infinite values. Remove those rows.")
    return tensor
