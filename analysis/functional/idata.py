"""A functional fit's draws as ArviZ groups, under the names that its PyMC model uses."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from bayesift.custom_steps.base.nuisance import effect_labels
from bayesift.custom_steps.functional.layout import SHARED
from bayesift.data.curves.predictors import Predictors
from bayesift.inference.functional.posterior import Posterior
from bayesift.models.functional.names import coordinates, free_variables, suffixes

if TYPE_CHECKING:
    import xarray as xr


def draw_groups(
    data: Predictors, selected: list[int], posterior: Posterior, parameters: Sequence[str]
) -> dict[str, xr.Dataset]:
    """The posterior, with these `parameters` of the family and the noise, and the work per draw."""
    import xarray as xr

    layout, draws = posterior.layout, posterior.draws
    roles = free_variables(layout) | dict.fromkeys(parameters, ())
    coords = coordinates(data, layout, selected)
    if "effects" in draws:
        roles["effects"] = ("effect",)
        coords["effect"] = effect_labels(data.rows.groups)
    found = {role: (dims, draws[role].copy()) for role, dims in roles.items()}
    for c, suffix in enumerate(suffixes(data)):
        found["beta" + suffix] = ("t" + suffix,), posterior.function((c, ((SHARED, 1),)))
        if data.levels:
            each = [posterior.function((c, ((level, 1),))) for level in range(layout.n_levels)]
            found["departure" + suffix] = ("level", "t" + suffix), np.stack(each, axis=2)
    if data.columns:
        found["slope"] = ("coefficient",), posterior.slopes.copy()

    chains, length = draws["intercept"].shape
    sample = {"chain": np.arange(chains), "draw": np.arange(length)}
    variables = {name: ((*sample, *dims), values) for name, (dims, values) in found.items()}
    groups = {"posterior": xr.Dataset(variables, sample | coords)}
    if "moves" in draws:
        moves = tuple(sample), draws["moves"].astype(int)
        groups["sample_stats"] = xr.Dataset({"moves": moves}, sample)
    return groups
