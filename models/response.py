"""The half of a declaration that both methods share: from their mean to the observed response.

Groups have explicit effects, so that the rows are independent given the model's variables, or
follow only each other in time. Integrating the effects out gives the noise structure's V.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.raise_op import CheckAndRaise
from scipy.optimize import brentq

from bayesift.custom_steps.base.compat import protect_observed
from bayesift.custom_steps.base.held_data import stand_in
from bayesift.custom_steps.base.nuisance import effect_labels, names_by_grouping
from bayesift.custom_steps.base.row_data import group_roles, row_arrays
from bayesift.custom_steps.base.variables import Part, PartDistribution, mark, part_variable
from bayesift.data.record import Record
from bayesift.data.rows import Rows
from bayesift.models import distributions, manifest
from bayesift.models.families import Family
from bayesift.models.groups import Autoregressive, noise_of
from bayesift.models.parts import PartNames, claim_response


def data_name(role: str) -> str:
    """What a model calls the ``pm.Data`` that has some role."""
    if role.startswith("group") or role == "series":
        return role + "_index"
    return role + "_data" if role in ("y", "offset", "time") else role


class ResponseModel:
    """Declares a response, with its data and the parameters of its family and its noise.

    Attributes
    ----------
    scale
        After :meth:`declare`: σ, or the square root of the family's c.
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
        offset: Any,
    ) -> None:
        claim_response(y)
        self.names, self.family, self.rows, self.offset = names, family, rows, offset
        self.noise = noise_of(rows, family, len(y))
        self._groups = group_roles(rows)
        self.arrays = (
            {"y": y} | ({} if weights is None else {"weights": weights}) | row_arrays(rows)
        )
        self._taus = [] if self.noise.names else names_by_grouping("tau", rows.groups)

    @property
    def variables(self) -> list[str]:
        """The roles of the free variables."""
        shape = [self.family.shape_name] if self.family.shape_name else []
        roles = ["sigma"] * self.family.has_scale + shape
        return [*roles, *self.noise.names, *self._taus] + ["effects"] * bool(self.rows.groups)

    @property
    def coords(self) -> dict[str, list[str]]:
        return {"effect": effect_labels(self.rows.groups)} if self.rows.groups else {}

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
        pm.Data(self.names(manifest.NAME), manifest.encode(described))
        protect_observed(self.names.model)
        self.part, obs = part, self.names("obs")
        self.data = {
            role: pm.Data(self.names(data_name(role)), array, dims=obs)
            for role, array in self.arrays.items()
        }
        unread = ["y", "offset", *([] if self.noise.names else self._groups)]
        self.given = {role: stand_in(x) for role, x in self.data.items() if role not in unread}

    def add(
        self,
        role: str,
        distribution: PartDistribution,
        start: Any,
        dims: tuple[str, ...] = (),
        /,
        **given: Any,
    ) -> Any:
        """Declare one of the part's free variables."""
        name, dims = self.names(role), tuple(map(self.names, dims))
        return part_variable(name, self.part, distribution, start, given, dims)

    def derive(self, role: str, expression: Any, dims: tuple[str, ...] = ()) -> Any:
        """Declare one of the part's deterministics."""
        dims = tuple(map(self.names, dims))
        return pm.Deterministic(
            self.names(role), mark(expression, self.part, role), dims=dims or None
        )

    def declare(self, sigma: distributions.NoiseScale, spread: float) -> None:
        """Declare the free variables. ``spread`` is where σ starts, in a family that has one."""
        family = self.family
        self.scale: Any = (
            self.add("sigma", sigma, spread) if family.c is None else np.sqrt(np.float64(family.c))
        )
        self._sigma = self.scale if family.has_scale else np.float64(1)
        self._shape = family.shape_name and self.add(
            family.shape_name, distributions.FamilyShape(family), 5.0
        )
        self._left: Any = np.float64(1)
        self._phi, count = None, len(self.rows.groups)
        tau, start = distributions.EffectScale(), spread / 2 if family.has_scale else 0.5
        sds = [self.add(role, tau, start, sigma=self._sigma) for role in self._taus]
        values = []
        for j, role in enumerate(self.noise.names[:count]):
            share = distributions.NoiseParameter(later=count - 1 - j)
            values.append(self.add(role, share, 1 / (count + 1), left=self._left))
            sds.append(self._sigma * pt.sqrt(values[-1]))
            self._left = self._left - values[-1]
        if self.rows.time is not None:
            serial = distributions.NoiseParameter(
                -1.0 if Autoregressive(self.rows.time).signed else 0
            )
            values.append(phi := self.add("phi", serial, 0.3, left=np.float64(1)))
            self._phi = phi
        if values:
            self.given["correlations"] = pt.stack(values)
        if sds:
            owner = np.repeat(np.arange(count), [len(g.levels) for g in self.rows.groups])
            zeros, sd = np.zeros(len(owner)), pt.stack(sds)[owner]
            self._effects = self.add("effects", distributions.Effects(), zeros, ("effect",), sd=sd)

    def start(self) -> float:
        """The intercept that matches the mean response."""
        y, offset = self.arrays["y"], self.arrays.get("offset", np.zeros(1))
        if self.family.has_scale:
            return float(np.mean(y - offset))

        def excess(intercept: float) -> float:
            means = self.arrays.get("trials", 1) * self.family.inverse_link(intercept + offset)
            return float(np.mean(means) - y.mean())

        return float(brentq(excess, -60 - offset.max(), 60 - offset.min()))

    def total_offset(self) -> Any:
        """The offset's data plus its expression, marked so that a step can read both back."""
        parts = self.data.get("offset"), self.offset
        total = pt.add(*(np.float64(0) if x is None else x for x in parts))
        return mark(total, self.part, "offset")

    def _group_effects(self) -> Any:
        total, first = np.float64(0), 0
        for role, grouping in zip(self._groups, self.rows.groups, strict=True):
            codes, count = self.data[role], len(grouping.levels)
            refusal = f"'{codes.name}' must hold codes from 0 to {count - 1}."
            known = pt.all((codes >= 0) & (codes < count))
            total = total + self._effects[first + CheckAndRaise(ValueError, refusal)(codes, known)]
            first += count
        return total

    def observe(self, mean: Any) -> Any:
        """Declare the response. ``mean`` is the linear predictor without offset or effects."""
        names, data = self.names, self.data
        eta, sd = mean + self.total_offset(), self._sigma
        spread = 1 / pt.sqrt(data["weights"]) if "weights" in data else np.float64(1)
        if self.rows.groups:
            # Weights scale a Gaussian row's whole noise, of which its group's effect is a part.
            eta += self._group_effects() * (spread if self.noise.names else 1)
            sd = sd * pt.sqrt(self._left)
        eta, dims, sd = mark(eta, self.part, "eta"), (names("obs"),), sd * spread
        if self._phi is not None:
            given = {"sd": sd, "phi": self._phi} | {
                role: data[role] for role in ("time", "series", *self._groups) if role in data
            }
            serial = distributions.SerialNormal(self.part)
            return part_variable(names("y"), self.part, serial, eta, given, dims, data["y"])
        trials = data["trials"].astype("int64") if "trials" in data else None
        response = self.family.declare(trials, eta, self._shape, sd)
        return names.model.register_rv(response, names("y"), observed=data["y"], dims=dims)
