"""A functional fit's draws as ArviZ groups, under the names that its PyMC model uses."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from bayesift.analysis.functional_posterior import Posterior
from bayesift.custom_steps.functional_layout import SHARED
from bayesift.models.functional_data import Predictors
from bayesift.models.functional_names import coordinates, free_variables, suffixes

if TYPE_CHECKING:
    import xarray as xr


def make_groups(
    data: Predictors, y: np.ndarray, selected: list[int], posterior: Posterior
) -> dict[str, xr.Dataset]:
    """Return the posterior, the pointwise log-likelihood and the observed response."""
    import xarray as xr

    layout, draws = posterior.layout, posterior.draws
    found = {role: (dims, draws[role].copy()) for role, dims in free_variables(layout).items()}
    for c, suffix in enumerate(suffixes(data)):
        found["beta" + suffix] = ("t" + suffix,), posterior.function((c, ((SHARED, 1),)))
        if data.levels:
            each = [posterior.function((c, ((level, 1),))) for level in range(layout.n_levels)]
            found["departure" + suffix] = ("level", "t" + suffix), np.stack(each, axis=2)
    if data.columns:
        found["slope"] = ("column",), posterior.slopes.copy()

    sigma = draws["sigma"][..., None]
    log_likelihood = posterior.response_draws(data)
    log_likelihood -= y
    log_likelihood /= sigma
    log_likelihood **= 2
    log_likelihood += np.log(2 * np.pi * sigma**2)
    log_likelihood /= -2

    sample: dict[str, Any] = {"chain": np.arange(len(sigma)), "draw": np.arange(sigma.shape[1])}
    rows = {"obs": np.arange(len(y))}
    return {
        "posterior": xr.Dataset(
            {name: ((*sample, *dims), values) for name, (dims, values) in found.items()},
            sample | coordinates(data, layout, selected),
        ),
        "log_likelihood": xr.Dataset({"y": ((*sample, "obs"), log_likelihood)}, sample | rows),
        "observed_data": xr.Dataset({"y": ("obs", y.copy())}, rows),
    }
