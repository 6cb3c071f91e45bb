"""The ArviZ groups that both methods share, and variables that are worked out as they are read."""

from collections.abc import Callable

import numpy as np
import xarray as xr
from numpy.typing import DTypeLike
from xarray.core import indexing

from bayesift.analysis.responses import Observations, Responses
from bayesift.custom_steps.base.nuisance import effect_labels
from bayesift.data.errors import DataError

# Draws times rows. So many replicates take 1.6 GB.
_MOST_REPLICATED = 200_000_000

#: A variable with more entries than this is computed on demand.
DENSE_LIMIT = 2**23

#: From draw numbers, counted chain after chain, and entries, to an array (draws, entries).
Block = Callable[[np.ndarray, np.ndarray], np.ndarray]


class _OnDemand(xr.backends.BackendArray):
    def __init__(self, block: Block, shape: tuple[int, ...], dtype: DTypeLike) -> None:
        self.block, self.shape, self.dtype = block, shape, np.dtype(dtype)

    def __getitem__(self, key: indexing.ExplicitIndexer) -> np.ndarray:
        support = indexing.IndexingSupport.OUTER
        return indexing.explicit_indexing_adapter(key, self.shape, support, self.read)

    def read(self, key: tuple[int | slice | np.ndarray, ...]) -> np.ndarray:
        chain, draw, entry = (np.arange(n)[k] for n, k in zip(self.shape, key, strict=True))
        draws = np.add.outer(chain * self.shape[1], draw)
        values = self.block(draws.ravel(), entry.ravel())
        return values.reshape(draws.shape + entry.shape).astype(self.dtype, copy=False)


def vector_variable(
    block: Block, dim: str, shape: tuple[int, int, int], dtype: DTypeLike = float
) -> xr.Variable:
    """A variable (chain, draw, ``dim``). It pickles if ``block`` does, as a bound method may."""
    array = _OnDemand(block, shape, dtype)
    small = np.prod(shape) <= DENSE_LIMIT
    data = array.read((slice(None),) * 3) if small else indexing.LazilyIndexedArray(array)
    return xr.Variable(("chain", "draw", dim), data)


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
    groups = groups | {"posterior": posterior}
    if not seen.cases.rows.incomplete:
        groups["log_likelihood"] = _by_row(vector_variable(pointwise, "obs", (*size, len(seen.y))))
    return groups | {"observed_data": observed_group(seen)}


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
