"""Steps that serve the parts declared by ``add_*``, and the rule for when they must decline."""

from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np
import pymc as pm
import pytensor
from pymc.step_methods.compound import Competence
from pytensor.graph.basic import Constant

from bayesift.custom_steps.base.chain_step import ChainStep, Point
from bayesift.custom_steps.base.compat import ancestors
from bayesift.custom_steps.base.point_function import PointFunction
from bayesift.custom_steps.base.response import offset_of
from bayesift.custom_steps.base.variables import Part, part_of


class StepDeclined(ValueError):
    """The model is valid, but this step would sample it wrongly."""

    def __init__(self, reason: str) -> None:
        super().__init__(
            f"{reason} The collapsed step would sample the wrong posterior, so it declines. "
            "Sample this model with pm.sample(step=bs.custom_steps.stock_steps()), which is "
            "right but slower."
        )


class BoundPart:
    """A part as it stands in one model: its value variables, its data and its offset.

    Attributes
    ----------
    keys
        The key in a point of each of the part's variables, by role. A positive variable is
        held there as its logarithm.
    moving
        Whether the offset depends on other free variables, and so changes within a chain.
    """

    def __init__(self, part: Part, model: Any, compile_kwargs: dict[str, Any] | None) -> None:
        _check_served(part, model)
        self.part = part
        self.keys = {
            role: model.rvs_to_values[model[name]].name for role, name in part.variables.items()
        }
        self._data = {role: model[name] for role, name in part.data.items()}
        likelihood = model[part.likelihood]
        self._observed = model.rvs_to_values.get(likelihood, self._data["y"])
        self._offset = offset_of(likelihood)
        self._evaluate = None
        if self._offset is not None and not isinstance(self._offset, Constant):
            offset = model.replace_rvs_by_values([self._offset])
            self._evaluate = PointFunction(model, offset, compile_kwargs)
        self.moving = self._evaluate is not None and bool(self._evaluate.reads)

    def data(self, role: str) -> np.ndarray:
        """The present value of one of the part's ``pm.Data``. Do not change it."""
        return _value(self._data[role])

    def response(self, point: Point) -> np.ndarray:
        """The observed response less the offset at ``point``."""
        observed = _value(self._observed)
        if self._evaluate is not None:
            return observed - self._evaluate(point)[0]
        return observed if self._offset is None else observed - self._offset.data


def _value(variable: Any) -> np.ndarray:
    if isinstance(variable, pytensor.compile.SharedVariable):
        return variable.get_value(borrow=True)
    return variable.data if isinstance(variable, Constant) else variable.eval()


def _check_served(part: Part, model: Any) -> None:
    """Decline unless the part's own densities are all that the model says of its variables."""
    free = {rv.name: rv for rv in model.free_RVs if part_of(rv) is part}
    for name in part.variables.values():
        if name not in free:
            raise StepDeclined(f"'{name}' is no longer a free variable of the model.")
        transform = model.rvs_to_transforms[free[name]]
        if transform is not None and transform.name != "log":
            raise StepDeclined(f"'{name}' has been given another transform.")
    likelihood = model.named_vars.get(part.likelihood)
    if likelihood is None or likelihood in model.free_RVs:
        raise StepDeclined(f"The response '{part.likelihood}' is not observed.")

    owned = set(free.values())
    for term in [*model.basic_RVs, *model.potentials]:
        if term in owned or term is likelihood:
            continue
        sources = [term] if term in model.potentials else list(term.owner.inputs)
        if term in model.observed_RVs:
            sources.append(model.rvs_to_values[term])
        used = ancestors(sources, blockers=model.basic_RVs) & owned
        if used:
            names = ", ".join(sorted(f"'{rv.name}'" for rv in used))
            raise StepDeclined(f"'{term.name}' depends on {names}, which the step integrates out.")


class PartStep(ChainStep):
    """A step that updates all the variables of each part that it is given a variable of.

    A subclass names its ``part_type`` and finds the parts in ``self.parts``. Listing it with
    :meth:`register` makes a bare ``pm.sample()`` choose it.
    """

    part_type: ClassVar[type[Part]]

    def __init__(
        self,
        vars: Sequence[Any] | None = None,
        *,
        model: Any = None,
        rng: Any = None,
        initial_point: Point | None = None,
        compile_kwargs: dict[str, Any] | None = None,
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
                raise ValueError(f"{type(self).__name__} cannot update '{rv.name}'.")
            parts.append(part)
        if not parts:
            raise ValueError(f"The model has no variable for {type(self).__name__} to update.")
        self.parts = [BoundPart(part, model, compile_kwargs) for part in dict.fromkeys(parts)]
        owned = [model[name] for bound in self.parts for name in bound.part.variables.values()]
        super().__init__(owned, model, rng)

    @classmethod
    def serves(cls, part: Part) -> bool:
        """Whether a bare ``pm.sample()`` should give ``part`` to this step."""
        return isinstance(part, cls.part_type)

    @classmethod
    def competence(cls, var: Any, has_grad: bool) -> Any:
        part = part_of(var)
        return Competence.IDEAL if part and cls.serves(part) else Competence.INCOMPATIBLE

    @classmethod
    def register(cls) -> None:
        """List the step among those that ``pm.sample`` chooses from."""
        if cls not in pm.step_methods.STEP_METHODS:
            pm.step_methods.STEP_METHODS.append(cls)
