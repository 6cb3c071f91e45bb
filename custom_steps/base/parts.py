"""A declared part as a step sees it in one model, and the rule for when a step must decline."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from pymc import Model
from pytensor.compile import SharedVariable
from pytensor.graph.basic import Constant
from pytensor.scalar import Cast
from pytensor.tensor import TensorVariable
from pytensor.tensor.elemwise import DimShuffle

from bayesift.custom_steps.base.chain_step import Point
from bayesift.custom_steps.base.compat import ancestors
from bayesift.custom_steps.base.point_function import PointFunction
from bayesift.custom_steps.base.row_data import NoiseStructure, rows_with
from bayesift.custom_steps.base.variables import Part, is_marked
from bayesift.data.errors import DataError
from bayesift.data.rows import Rows


class StepDeclined(ValueError):
    """The model is valid, but this step would sample it wrongly."""

    def __init__(self, reason: str) -> None:
        super().__init__(
            f"{reason} The collapsed step would sample the wrong posterior, so it declines. "
            "Sample this model with pm.sample(step=bs.custom_steps.stock_steps()), which is "
            "right but slower."
        )


class Observed(NamedTuple):
    """A part's response, and what is known of its rows. The offset is not among that."""

    y: np.ndarray
    weights: np.ndarray | None
    rows: Rows
    noise: NoiseStructure


class BoundPart:
    """A part as it stands in one model: its value variables, its data and its offset.

    Attributes
    ----------
    keys
        The key in a point of each of the part's variables, by role.
    observed
        What :meth:`read` last found.
    moving
        Whether the offset depends on other free variables, and so changes within a chain.
    """

    def __init__(self, part: Part, model: Model, compile_kwargs: dict[str, Any] | None) -> None:
        _check_served(part, model)
        self.part = part
        rvs = {role: model[name] for role, name in part.variables.items()}
        self.keys = {role: model.rvs_to_values[rv].name for role, rv in rvs.items()}
        self._unbounded = {
            role: rv.owner.op.distribution.unbounded
            for role, rv in rvs.items()
            if model.rvs_to_transforms[rv] is not None
        }
        self._data = {role: model[name] for role, name in part.data.items()}
        self._data["y"] = model.rvs_to_values.get(model[part.likelihood], self._data["y"])
        offset = marked_in(model, part, "offset")
        self._terms = [] if ancestors([offset]) & set(model.basic_RVs) else offset.owner.inputs
        self.moving = not self._terms
        if self.moving:
            self.offset_function = PointFunction(
                model, model.replace_rvs_by_values([offset]), compile_kwargs
            )
        self._eta = None
        if part.family.is_gaussian and "effects" in part.variables:
            eta = model.replace_rvs_by_values([marked_in(model, part, "eta")])
            self._eta = PointFunction(model, eta, compile_kwargs)

    def data(self, role: str) -> np.ndarray:
        """The present value of one of the part's ``pm.Data``. Do not change it."""
        return present_value(self._data[role])

    def read(self, n: int) -> Observed:
        """Check the response and the data about its ``n`` rows as they are now, and keep them."""
        part = self.part
        data = {role: self.data(role) for role in part.data if self._data[role].ndim == 1}
        for role, values in data.items():
            if len(values) != n or not np.isfinite(values).all():
                raise DataError(
                    f"'{part.data[role]}' needs one finite value for each of the {n} rows. Give "
                    "pm.set_data the response along with the predictors."
                )
        y, rows = data["y"].astype(float), replace(rows_with(part.rows, data), offset=None)
        for grouping in rows.groups:
            if not np.isin(grouping.codes, np.arange(len(grouping.levels))).all():
                raise DataError(
                    f"The codes of {grouping.name!r} must be from 0 to {len(grouping.levels) - 1}."
                )
        noise = part.noise_of(rows, part.family, n)
        self.observed = Observed(y, data.get("weights"), rows, noise)
        return self.observed

    def offset(self, point: Point) -> np.ndarray:
        """The whole offset of each row at ``point``."""
        n = len(self.observed.y)
        if self.moving:
            (offset,) = self.offset_function(point)
        else:
            offset = np.add(*map(present_value, self._terms))
        if offset.size not in (1, n) or not np.isfinite(offset).all():
            raise DataError(
                f"The offset of '{self.part.likelihood}' must be finite, and one number or {n}."
            )
        return offset if offset.shape == (n,) else np.full(n, offset.item())

    def pack(self, drawn: Mapping[str, np.ndarray | float]) -> Point:
        """Entries of a point, from the part's values by role. Many draws may be stacked."""
        return {
            key: np.asarray(
                self._unbounded[role](drawn[role]) if role in self._unbounded else drawn[role]
            )
            for role, key in self.keys.items()
            if role in drawn
        }

    def with_effects(
        self, point: Point, drawn: Mapping[str, np.ndarray | float], rng: np.random.Generator
    ) -> Point:
        """Redraw the effects of Gaussian groups, which the chains integrate out."""
        if self._eta is None:
            return point
        (y, weights, _, noise), key = self.observed, self.keys["effects"]
        (eta,) = self._eta({**point, key: np.zeros_like(point[key])})
        errors = (y - eta) / drawn["sigma"] * (1 if weights is None else np.sqrt(weights))
        values = np.array([drawn[name] for name in noise.names], float)
        return {**point, key: drawn["sigma"] * noise.draw_effects(values, errors, rng)}


def present_value(variable: Any) -> np.ndarray:
    """The value of data, or of an expression of data. Only the latter is compiled."""
    if isinstance(variable, SharedVariable):
        return np.asarray(variable.get_value(borrow=True))
    if isinstance(variable, Constant):
        return np.asarray(variable.data)
    op = variable.owner.op
    if isinstance(op, DimShuffle) and not op.input_ndim:
        return present_value(variable.owner.inputs[0])
    if isinstance(getattr(op, "scalar_op", None), Cast):
        return present_value(variable.owner.inputs[0]).astype(variable.dtype)
    return np.asarray(variable.eval(mode="FAST_COMPILE"))


def marked_in(model: Model, part: Part, role: str) -> TensorVariable:
    """A part's ``"offset"``, the sum of its data and its expression, or its whole ``"eta"``."""
    likelihood = model[part.likelihood]
    sources = ancestors(likelihood.owner.inputs, blockers=model.basic_RVs)
    return next(variable for variable in sources if is_marked(variable, part, role))


def check_intact(part: Part, model: Model) -> None:
    """Decline if ``pm.do`` or ``pm.observe`` has changed what the part says of itself."""
    for name in part.variables.values():
        if model.named_vars.get(name) not in model.free_RVs:
            raise StepDeclined(f"'{name}' is no longer a free variable of the model.")
    if model.named_vars.get(part.likelihood) not in [*model.observed_RVs, *model.potentials]:
        raise StepDeclined(f"The response '{part.likelihood}' is not observed.")
    for role, name in part.derived.items():
        variable = model.named_vars.get(name)
        # A deterministic may be a view of its expression.
        views = [variable, *variable.owner.inputs[:1]] if variable in model.deterministics else []
        if not any(is_marked(view, part, role) for view in views):
            raise StepDeclined(f"'{name}' has been set by an intervention.")
    random = {name for name in part.data.values() if ancestors([model[name]]) & {*model.basic_RVs}}
    for name in [*part.variables.values(), *part.derived.values(), *part.data.values()]:
        # That is PyMC's name for an intervention that refers to the variable that it replaces.
        if name in random or f"do_{name}" in model.named_vars:
            raise StepDeclined(f"'{name}' has been replaced by an expression.")


def _check_served(part: Part, model: Model) -> None:
    """Decline unless the part's own densities are all that the model says of its variables."""
    check_intact(part, model)
    owned = {model[name] for name in part.variables.values()}
    for rv in owned:
        if model.rvs_to_transforms[rv] not in (None, rv.owner.op.distribution.transform):
            raise StepDeclined(f"'{rv.name}' has been given another transform.")
    for term in [*model.basic_RVs, *model.potentials]:
        if term in owned:
            continue
        sources = [term] if term in model.potentials else list(term.owner.inputs)
        if term.name == part.likelihood:
            sources = [marked_in(model, part, "offset")]
        if term in model.observed_RVs:
            sources.append(model.rvs_to_values[term])
        used = ancestors(sources, blockers=model.basic_RVs) & owned
        if used:
            names = ", ".join(sorted(f"'{rv.name}'" for rv in used))
            raise StepDeclined(f"'{term.name}' depends on {names}, which the step integrates out.")
