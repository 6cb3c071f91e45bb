"""The base of the steps that serve the parts declared by ``add_*``."""

from collections.abc import Sequence
from typing import ClassVar

import pymc as pm
from pymc.step_methods.compound import Competence
from pymc.util import RandomGenerator
from pytensor.tensor import TensorVariable

from bayesift.custom_steps.base.chain_step import ChainStep, Point
from bayesift.custom_steps.base.parts import BoundPart
from bayesift.custom_steps.base.ridge_move import ridge_move
from bayesift.custom_steps.base.variables import Part, part_of
from bayesift.data.errors import DataError


class PartStep(ChainStep):
    """A step that updates all the variables of each part that it is given a variable of.

    A subclass names its ``part_type`` and finds the parts in ``self.parts``, each with its move
    or None in ``self.ridges``. Listing it with
    :meth:`register` makes a bare ``pm.sample()`` choose it.
    """

    part_type: ClassVar[type[Part]]

    def __init__(
        self,
        vars: Sequence[TensorVariable] | None = None,
        *,
        model: pm.Model | None = None,
        rng: RandomGenerator = None,
        initial_point: Point | None = None,
        compile_kwargs: dict[str, object] | None = None,
        blocked: bool = True,
    ) -> None:
        model = pm.modelcontext(model)
        if vars is None:
            given = [rv for rv in model.free_RVs if isinstance(part_of(rv), self.part_type)]
        else:
            listed = vars if isinstance(vars, list | tuple) else [vars]
            given = [model.values_to_rvs.get(variable, variable) for variable in listed]
        parts = []
        for rv in given:
            part = part_of(rv)
            if not isinstance(part, self.part_type):
                raise DataError(f"{type(self).__name__} cannot update '{rv.name}'.")
            parts.append(part)
        if not parts:
            raise DataError(f"The model has no variable for {type(self).__name__} to update.")
        self.parts = [BoundPart(part, model, compile_kwargs) for part in dict.fromkeys(parts)]
        owned = [model[name] for bound in self.parts for name in bound.part.variables.values()]
        start = (
            (initial_point or model.initial_point()) if any(b.moving for b in self.parts) else {}
        )
        self.ridges = [ridge_move(bound, model, start, compile_kwargs) for bound in self.parts]
        super().__init__(owned, model, rng)

    def begin(self, point: Point) -> None:
        for ridge in filter(None, self.ridges):
            ridge.begin()

    @classmethod
    def competence(cls, var: TensorVariable, has_grad: bool) -> Competence:
        part = part_of(var)
        return Competence.IDEAL if part and part.step is cls else Competence.INCOMPATIBLE

    @classmethod
    def register(cls) -> None:
        """List the step among those that ``pm.sample`` chooses from."""
        if cls not in pm.step_methods.STEP_METHODS:
            pm.step_methods.STEP_METHODS.append(cls)
