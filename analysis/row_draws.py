"""The ArviZ groups that are about a fit's rows, and so are the same for both methods."""

import numpy as np
import xarray as xr

from bayesift.analysis.lazy_draws import Block, vector_variable
from bayesift.analysis.responses import Observations, Responses
from bayesift.custom_steps.base.nuisance import effect_labels
from bayesift.data.errors import DataError

# Draws times rows. So many replicates take 1.6 GB.
_MOST_REPLICATED = 200_000_000


def observed_group(seen: Observations) -> xr.Dataset:
    """``observed_data``. Counts are integers, which is how ArviZ tells that they are discrete."""
    y = seen.y.astype(np.int64 if seen.family.is_discrete else float)
    return xr.Dataset({"y": ("obs", y)}, {"obs": np.arange(len(y))})


def with_rows(
    groups: dict[str, xr.Dataset], seen: Observations, pointwise: Block, effects: Block
) -> dict[str, xr.Dataset]:
    """A method's own groups, with the response, its log-likelihood and the groups' effects."""
    size, posterior = (seen.options.chains, seen.options.draws), groups["posterior"]
    if labels := effect_labels(seen.noise.groups):
        drawn = vector_variable(effects, "effect", (*size, len(labels)))
        posterior = posterior.drop_vars(["effects", "effect"], errors="ignore")
        posterior = posterior.assign(effects=drawn).assign_coords(effect=labels)
    return groups | {
        "posterior": posterior,
        "log_likelihood": _by_row(vector_variable(pointwise, "obs", (*size, len(seen.y)))),
        "observed_data": observed_group(seen),
    }


def replicates(responses: Responses, rng: np.random.Generator) -> xr.Dataset:
    """``posterior_predictive``."""
    seen = responses.observations
    if responses.count * len(seen.y) > _MOST_REPLICATED:
        raise DataError(
            f"Draws times rows are past the limit of {_MOST_REPLICATED:,}. Fit with fewer draws, "
            "or use predict_draws on some of the rows."
        )
    drawn = responses.replicate(np.arange(responses.count), rng)
    values = drawn.T.reshape(seen.options.chains, seen.options.draws, -1)
    return _by_row(xr.Variable(("chain", "draw", "obs"), values))


def _by_row(variable: xr.Variable) -> xr.Dataset:
    return xr.Dataset({"y": variable}, {d: np.arange(size) for d, size in variable.sizes.items()})
