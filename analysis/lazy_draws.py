"""ArviZ variables that are too large to hold, and are worked out for the part that is read."""

from collections.abc import Callable

import numpy as np
import xarray as xr
from numpy.typing import DTypeLike
from xarray.core import indexing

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
