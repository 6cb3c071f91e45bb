"""Expressions of a model's value variables, compiled to be evaluated at a point."""

from collections.abc import Mapping, Sequence

import numpy as np
import pymc as pm
from pytensor.tensor import TensorVariable

from bayesift.custom_steps.base.compat import ancestors


class PointFunction:
    """Compiled ``outputs``, called with a point of the model and then the ``extra`` inputs.

    Attributes
    ----------
    reads
        The dtype of each value variable that the outputs depend on, by its key in a point.
    """

    def __init__(
        self,
        model: pm.Model,
        outputs: Sequence[TensorVariable],
        compile_kwargs: Mapping[str, object] | None,
        extra: Sequence[TensorVariable] = (),
    ) -> None:
        used = ancestors(outputs)
        inputs = [value for value in model.value_vars if value in used]
        self.reads = {value.name: value.dtype for value in inputs}
        self._function = pm.compile([*inputs, *extra], list(outputs), **(compile_kwargs or {}))
        self._function.trust_input = True

    def __call__(self, point: Mapping[str, np.ndarray], *extra: np.ndarray) -> list[np.ndarray]:
        inputs = [np.asarray(point[name], dtype) for name, dtype in self.reads.items()]
        return self._function(*inputs, *extra)
