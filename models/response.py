"""The half of a declaration that both methods share: from their mean to the observed response.

The family and the noise each declare their own variables, with the methods here. Groups have
explicit effects, and integrating those out gives the noise structure's V.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.raise_op import CheckAndRaise
from pytensor.tensor import TensorVariable

from bayesift.custom_steps.base.compat import protect_observed
from bayesift.custom_steps.base.held_data import data_proxy
from bayesift.custom_steps.base.nuisance import effect_labels
from bayesift.custom_steps.base.row_data import group_roles, row_arrays
from bayesift.custom_steps.base.variables import Part, PartDistribution, mark, part_variable
from bayesift.data.errors import DataError
from bayesift.data.record import Record
from bayesift.data.rows import Rows
from bayesift.models import distributions, manifest
from bayesift.models.distributions import Operand
from bayesift.models.families import Family
from bayesift.models.noise import noise_of
from bayesift.models.parts import PartNames, claim_response


def data_name(role: str) -> str:
    """What a model calls the ``pm.Data`` that has some role."""
    if role.startswith("group") or role in ("series", "strata"):
        return role + "_index"
    return role + "_data" if role in ("y", "offset", "time", "event", "entry") else role


class ResponseModel:
    """Declares a response, with its data and the parameters of its family and its noise.

    Attributes
    ----------
    scale
        After :meth:`declare`: σ, or the square root of the family's c.
    sigma
        After :meth:`declare`: σ, or 1 in a family that has none.
    parameters
        The noise's parameters that have been added, by name.
    given
        After :meth:`declare`: what a prior needs to weight and whiten the rows, by role.
    """

    def __init__(
        self,
        names: PartNames,
        y: np.ndarray,
        family: Family,
        rows: Rows,
        weights: np.ndarray | None,
        offset: TensorVariable | None,
    ) -> None:
        if rows.incomplete:
            raise DataError(
                "Missing predictors are imputed by a regression for each, which no one PyMC model "
                "declares. Use bs.select or bs.functional, or a complete table."
            )
        claim_response(y)
        self.names, self.family, self.rows, self.offset = names, family, rows, offset
        self.noise = noise_of(rows, family, len(y))
        self._groups = group_roles(rows)
        self.arrays = (
            {"y": y} | ({} if weights is None else {"weights": weights}) | row_arrays(rows)
        )
        self.parameters: dict[str, TensorVariable] = {}

    @property
    def variables(self) -> list[str]:
        """The roles of the free variables."""
        roles = ["sigma"] * self.family.has_scale + [*self.family.parameter_names]
        return [*roles, *self.noise.reported] + ["effects"] * bool(self.noise.groups)

    @property
    def coords(self) -> dict[str, list[str]]:
        return {"effect": effect_labels(self.noise.groups)} if self.noise.groups else {}

    def part_fields(
        self, variables: list[str], data: Mapping[str, str], derived: list[str], likelihood: str
    ) -> dict[str, Any]:
        """The fields of a :class:`Part`. ``data`` names the method's own ``pm.Data``, by role."""
        full = self.names.full
        data = {**data, **{role: data_name(role) for role in self.arrays}}
        return {
            "variables": full(*variables),
            "data": {role: full(name)[name] for role, name in data.items()},
            "derived": full(*derived),
            "likelihood": full(likelihood)[likelihood],
            "manifest": full(manifest.NAME)[manifest.NAME],
            "family": self.family,
            "rows": self.rows,
            "noise_of": noise_of,
        }

    def declare_data(self, part: Part, described: Record) -> None:
        """Declare the data about the rows, and the manifest, from what the method has described."""
        listed = "variables", "data", "derived", "likelihood"
        described.meta["names"] = {field: getattr(part, field) for field in listed}
        described.meta["offset_is_expression"] = self.offset is not None
        row_labels = self.names.model.coords.get(self.names("obs"))
        described.meta["row_labels"] = list(map(str, row_labels or ()))
        for name, array in manifest.set_aside(described).items():
            pm.Data(self.names(name), array)
        pm.Data(self.names(manifest.NAME), manifest.encode(described))
        protect_observed(self.names.model)
        self.part, obs = part, self.names("obs")
        self.data = {
            role: pm.Data(self.names(data_name(role)), array, dims=obs)
            for role, array in self.arrays.items()
        }
        unread = ["y", "offset", "event", "entry", *([] if self.noise.dependent else self._groups)]
        self.given = {role: data_proxy(x) for role, x in self.data.items() if role not in unread}

    def add(
        self,
        role: str,
        distribution: PartDistribution,
        start: Operand,
        dims: tuple[str, ...] = (),
        /,
        **given: Operand,
    ) -> TensorVariable:
        """Declare one of the part's free variables."""
        name, dims = self.names(role), tuple(map(self.names, dims))
        return part_variable(name, self.part, distribution, start, given, dims)

    def derive(
        self, role: str, expression: TensorVariable, dims: tuple[str, ...] = ()
    ) -> TensorVariable:
        """Declare one of the part's deterministics."""
        dims = tuple(map(self.names, dims))
        return pm.Deterministic(
            self.names(role), mark(expression, self.part, role), dims=dims or None
        )

    def declare(self, sigma: distributions.NoiseScale, spread: float) -> None:
        """Declare the free variables. ``spread`` is where σ starts, in a family that has one."""
        family = self.family
        self.scale: Operand = (
            self.add("sigma", sigma, spread) if family.c is None else np.sqrt(np.float64(family.c))
        )
        self.sigma = self.scale if family.has_scale else np.float64(1)
        self._first_tau = spread / 2 if family.has_scale else 0.5
        self._family_parameters = [
            self.add(p.name, distributions.FamilyParameter(p), p.start) for p in family.parameters
        ]
        self.noise.declare(self)
        if self.noise.dependent:
            self.given["correlations"] = self._stacked(self.noise.names)

    def _stacked(self, names: Sequence[str]) -> TensorVariable:
        values = [self.parameters[name] for name in names]
        return pt.stack(values) if values else pt.as_tensor(np.zeros(0))

    def start(self) -> float:
        """The intercept that matches the mean response."""
        y, offset = self.arrays["y"], self.arrays.get("offset", np.zeros(1))
        return self.family.matching_intercept(y, self.arrays.get("trials", 1.0), offset)

    def total_offset(self) -> TensorVariable:
        """The offset's data plus its expression, marked so that a step can read both back."""
        parts = self.data.get("offset"), self.offset
        total = pt.add(*(np.float64(0) if x is None else x for x in parts))
        return mark(total, self.part, "offset")

    def observe(self, mean: Operand) -> TensorVariable:
        """Declare the response. ``mean`` is the linear predictor without offset or effects."""
        return self.noise.observe(self, mean + self.total_offset())

    # What a noise declares itself with

    def add_parameter(
        self,
        name: str,
        start: float,
        low: float = 0.0,
        high: float = 1.0,
        left: Operand | None = None,
        later: int = 0,
    ) -> TensorVariable:
        """Declare a parameter of the noise, uniform between two bounds.

        Parameters
        ----------
        name : str
            One of the noise's ``names``.
        start, low, high : float
            Where samplers start, and the bounds.
        left, later : expression and int, optional
            For shares that are jointly uniform: what the earlier ones left, and how many follow.

        Returns
        -------
        TensorVariable
        """
        prior = distributions.NoiseParameter(float(low), float(high), later)
        top = pt.cast(np.float64(high) if left is None else left, "float64")
        self.parameters[name] = self.add(name, prior, start, left=top)
        return self.parameters[name]

    def add_length(self, name: str, low: float, high: float) -> None:
        """Declare a parameter of the noise that is uniform in its logarithm between two bounds."""
        prior = distributions.LogUniform(float(low), float(high))
        self.parameters[name] = self.add(name, prior, np.sqrt(low) * np.sqrt(high))

    def add_effect_scale(self, name: str) -> TensorVariable:
        """Declare τ, the standard deviation of a grouping's effects."""
        return self.add(name, distributions.EffectScale(), self._first_tau, sigma=self.sigma)

    def add_effects(self, sds: list[TensorVariable]) -> None:
        """Declare the effects of all the groups, given a standard deviation for each grouping."""
        owner = np.repeat(np.arange(len(sds)), [len(g.levels) for g in self.noise.groups])
        zeros, sd = np.zeros(len(owner)), pt.stack(sds)[owner]
        self._effects = self.add("effects", distributions.Effects(), zeros, ("effect",), sd=sd)

    @property
    def row_scale(self) -> Operand:
        """What each row's noise is multiplied by: 1/√w."""
        return 1 / pt.sqrt(self.data["weights"]) if "weights" in self.data else np.float64(1)

    def group_effects(self) -> TensorVariable:
        """The sum of the effects of each row's groups."""
        total, first = np.float64(0), 0
        for role, grouping in zip(self._groups, self.noise.groups, strict=True):
            codes, count = self.data[role], len(grouping.levels)
            refusal = f"'{codes.name}' must hold codes from 0 to {count - 1}."
            known = pt.all((codes >= 0) & (codes < count))
            total = total + self._effects[first + CheckAndRaise(ValueError, refusal)(codes, known)]
            first += count
        # The caller's weights scale a row's whole noise, of which its groups' effects are a part.
        return total * self.row_scale if self.rows.precisions is None else total

    def observe_independent(self, eta: TensorVariable, share: Operand = 1.0) -> TensorVariable:
        """Declare rows that follow the family at ``eta``, with this ``share`` of σ²."""
        names, data = self.names, self.data
        if self.family.has_risk_sets:
            given = {role: data[role] for role in self.family.columns if role in data}
            return self._observe(distributions.PartialLikelihood(self.part), eta, 1.0, given)
        trials = data["trials"].astype("int64") if "trials" in data else None
        eta, sd = mark(eta, self.part, "eta"), self.sigma * share**0.5 * self.row_scale
        response = self.family.declare(trials, eta, self._family_parameters, sd)
        dims = (names("obs"),)
        return names.model.register_rv(response, names("y"), observed=data["y"], dims=dims)

    def observe_serial(self, eta: TensorVariable, share: Operand = 1.0) -> TensorVariable:
        """Declare normal rows of mean ``eta`` that are autoregressive, with this share of σ²."""
        roles = [role for role in ("time", "series", *self._groups) if role in self.data]
        given = {"phi": self.parameters["phi"]} | {role: self.data[role] for role in roles}
        return self._observe(distributions.SerialNormal(self.part), eta, share, given)

    def observe_correlated(
        self, eta: TensorVariable, parameters: Sequence[str], share: Operand = 1.0
    ) -> TensorVariable:
        """Declare normal rows of mean ``eta``, correlated as they are apart from their groups."""
        given = {"correlations": self._stacked(parameters)}
        return self._observe(distributions.CorrelatedNormal(self.part), eta, share, given)

    def _observe(
        self,
        distribution: PartDistribution,
        eta: TensorVariable,
        share: Operand,
        given: dict[str, TensorVariable],
    ) -> TensorVariable:
        names, sd = self.names, self.sigma * share**0.5 * self.row_scale
        eta, dims = mark(eta, self.part, "eta"), (names("obs"),)
        return part_variable(
            names("y"), self.part, distribution, eta, {"sd": sd, **given}, dims, self.data["y"]
        )
