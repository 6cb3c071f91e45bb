"""A functional fit's draws as ArviZ groups, under the names that its PyMC model uses."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from bayesift.analysis.functional.posterior import Posterior
from bayesift.custom_steps.functional.layout import SHARED
from bayesift.data.curves.predictors import Predictors
from bayesift.models.functional.names import coordinates, free_variables, suffixes

if TYPE_CHECKING:
    import xarray as xr

#: Draws times rows, 800 MB. Beyond it the pointwise log-likelihood is left out.
MAX_LIKELIHOOD_CELLS = 100_000_000


def make_groups(
    data: Predictors, y: np.ndarray, selected: list[int], posterior: Posterior
) -> dict[str, xr.Dataset]:
    """Return the posterior, the work per draw, the pointwise log-likelihood and the response."""
    import xarray as xr

    layout, draws = posterior.layout, posterior.draws
    found = {role: (dims, draws[role].copy()) for role, dims in free_variables(layout).items()}
    for c, suffix in enumerate(suffixes(data)):
        found["beta" + suffix] = ("t" + suffix,), posterior.function((c, ((SHARED, 1),)))
        if data.levels:
            each = [posterior.function((c, ((level, 1),))) for level in range(layout.n_levels)]
            found["departure" + suffix] = ("level", "t" + suffix), np.stack(each, axis=2)
    if data.columns:
        found["slope"] = ("coefficient",), posterior.slopes.copy()

    chains, length = draws["sigma"].shape
    sample: dict[str, Any] = {"chain": np.arange(chains), "draw": np.arange(length)}
    rows = {"obs": np.arange(len(y))}
    groups = {
        "posterior": xr.Dataset(
            {name: ((*sample, *dims), values) for name, (dims, values) in found.items()},
            sample | coordinates(data, layout, selected),
        ),
        "sample_stats": xr.Dataset({"moves": (tuple(sample), draws["moves"].astype(int))}, sample),
        "observed_data": xr.Dataset({"y": ("obs", y.copy())}, rows),
    }
    if chains * length * len(y) <= MAX_LIKELIHOOD_CELLS:
        values = _log_likelihood(data, y, posterior)
        groups["log_likelihood"] = xr.Dataset({"y": ((*sample, "obs"), values)}, sample | rows)
    return groups


def _log_likelihood(data: Predictors, y: np.ndarray, posterior: Posterior) -> np.ndarray:
    sigma, values = posterior.draws["sigma"][..., None], posterior.response_draws(data)
    values -= y
    values /= sigma
    values **= 2
    values += np.log(2 * np.pi * sigma**2)
    values /= -2
    return values
