"""PyMC's own samplers, set up for the variables of our parts."""

import sys
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import pymc as pm
from pymc.step_methods.compound import BlockedStep
from pytensor.tensor import TensorVariable

from bayesift.custom_steps.base.point_function import PointFunction
from bayesift.custom_steps.base.variables import part_of


def stock_steps(model: pm.Model | None = None) -> list[BlockedStep]:
    """PyMC's own samplers for every variable of a model, to pass as ``pm.sample(step=...)``.

    They need only the log-density, so they suit any model that extends ours. They mix far more
    slowly than the collapsed steps: check R-hat, and expect to need many more draws.
    """
    model = pm.modelcontext(model)
    point = model.initial_point()
    options = {"model": model, "initial_point": point}
    steps, binary, smooth = [], [], []
    for rv in model.free_RVs:
        op = rv.owner.op
        if not part_of(rv):
            # pm.sample chooses a step for the user's own discrete variables.
            if rv.dtype.startswith("float"):
                smooth.append(rv)
        elif op.distribution.binary:
            binary.append(rv)
        elif rv.dtype.startswith("int"):
            steps.append(_RowMetropolis([rv], **options))
        elif (width := _slice_width(rv)) is not None:
            outputs = model.replace_rvs_by_values([width])
            (w,) = PointFunction(model, outputs, {"mode": "FAST_COMPILE"})(point)
            steps.append(pm.Slice([rv], w=w, **options))
        else:
            smooth.append(rv)
    for kind, variables in (pm.BinaryGibbsMetropolis, binary), (pm.NUTS, smooth):
        if variables:
            steps.append(kind(variables, **options))
    return steps


def _slice_width(rv: TensorVariable) -> TensorVariable:
    op = rv.owner.op
    return op.distribution.slice_width(**op.by_name(op.dist_params(rv.owner)))


class _RowMetropolis(pm.Metropolis):
    """Metropolis for one array of grid positions, with as many proposals a draw as it has rows.

    PyMC's default would propose to move every interval at once, which is all but never accepted.
    """

    def __init__(
        self,
        vars: Sequence[TensorVariable],
        *,
        initial_point: dict[str, np.ndarray],
        **options: Any,
    ) -> None:
        # Tuning would shrink the moves until they round to nothing.
        super().__init__(vars, initial_point=initial_point, tune_interval=sys.maxsize, **options)
        shape = initial_point[self.vars[0].name].shape
        self._rows = shape[0]
        self.proposal_dist = partial(_move_in_one_row, shape)

    def astep(self, q0: Any) -> Any:
        for _ in range(self._rows):
            q0, stats = super().astep(q0)
        return q0, stats


def _move_in_one_row(shape: tuple[int, ...], rng: np.random.Generator) -> np.ndarray:
    """A symmetric proposal that adds a whole number to one entry, or to all the entries of a row.

    A row holds an interval's two ends. Moving them together lets it jump, where moving them in
    turn would have to pass through the long intervals that the prior all but rules out.
    """
    move, entry = np.zeros(shape), tuple(rng.integers(shape))
    # The length reaches k with probability 1/k, which suits a grid of any size.
    length = 1 // (1 - rng.random())
    move[entry[0] if rng.random() < 0.5 else entry] = rng.choice([-length, length])
    return move.ravel()
