"""A selection's draws as ArviZ groups. Arrays too large to hold are expanded on demand."""

from collections.abc import Callable
from typing import Any

import numpy as np
import xarray as xr
from xarray.core import indexing

from bayesift.analysis.selection.solution import Solution

#: A variable with more entries than this is computed only for the part of it that is read.
DENSE_LIMIT = 2**23

Block = Callable[[np.ndarray, np.ndarray], np.ndarray]


class _OnDemand(xr.backends.BackendArray):
    """An array (chain, draw, entry), from a function of flat draw numbers and entries."""

    def __init__(self, block: Block, shape: tuple[int, ...], dtype: Any) -> None:
        self.block, self.shape, self.dtype = block, shape, np.dtype(dtype)

    def __getitem__(self, key: Any) -> np.ndarray:
        support = indexing.IndexingSupport.OUTER
        return indexing.explicit_indexing_adapter(key, self.shape, support, self.read)

    def read(self, key: tuple[Any, ...]) -> np.ndarray:
        chain, draw, entry = (np.arange(n)[k] for n, k in zip(self.shape, key, strict=True))
        draws = np.add.outer(chain * self.shape[1], draw)
        values = self.block(draws.ravel(), entry.ravel())
        return values.reshape(draws.shape + entry.shape).astype(self.dtype, copy=False)


def spread(members: np.ndarray, values: Any, entries: np.ndarray, size: int) -> np.ndarray:
    """The dense columns ``entries`` of a matrix held as padded positions and values."""
    wanted, back = np.unique(entries, return_inverse=True)
    position = np.full(size + 1, len(wanted))
    position[wanted] = np.arange(len(wanted))
    dense = np.zeros((len(members), len(wanted) + 1), np.asarray(values).dtype)
    np.put_along_axis(dense, position[members], values, axis=1)
    return dense[:, :-1] if np.array_equal(wanted, entries) else dense[:, back]


def groups(solution: Solution) -> dict[str, xr.Dataset]:
    """``posterior``, ``log_likelihood``, ``observed_data`` and ``sample_stats``.

    The posterior has every free variable of the PyMC model, so PyMC can predict from it.
    """
    problem, drawn, sample = solution.problem, solution.draws, solution.sample
    table, (chains, length) = problem.table, sample.draws.shape
    models, names = sample.models[sample.draws.ravel()], table.design.columns
    columns, slopes = np.r_[problem.form.order, -1][drawn.members[:, 1:] - 1], drawn.values[:, 1:]
    columns[drawn.members[:, 1:] < 0] = -1
    centre = problem.centre
    level = drawn.values[:, 0] + (centre[columns] * slopes).sum(axis=1)

    def gamma(rows: np.ndarray, entries: np.ndarray) -> np.ndarray:
        return spread(models[rows], np.int8(1), entries, len(problem.free))

    def beta(rows: np.ndarray, entries: np.ndarray) -> np.ndarray:
        return spread(columns[rows], slopes[rows], entries, len(names))

    def beta_raw(rows: np.ndarray, entries: np.ndarray) -> np.ndarray:
        values = beta(rows, entries)
        for i, entry in enumerate(entries.tolist()):
            rng = np.random.default_rng([solution.options.random_seed, 2, entry])
            idle = rng.normal(0, problem.idle_sd[entry], len(models))[rows]
            values[:, i] = np.where(values[:, i] == 0, idle, values[:, i])
        return values

    def log_likelihood(rows: np.ndarray, entries: np.ndarray) -> np.ndarray:
        used = np.setdiff1d(columns[rows], [-1])
        mean = (
            level[rows, None] + beta(rows, used) @ (table.X[np.ix_(entries, used)] - centre[used]).T
        )
        sd = drawn.scalars["sigma"][rows, None] / (
            1 if table.weights is None else table.weights[entries] ** 0.5
        )
        return -0.5 * ((table.y[entries] - mean) / sd) ** 2 - np.log(sd * np.sqrt(2 * np.pi))

    def vector(block: Block, dim: str, size: int, dtype: Any = float) -> xr.Variable:
        array = _OnDemand(block, (chains, length, size), dtype)
        small = chains * length * size <= DENSE_LIMIT
        data = array.read((slice(None),) * 3) if small else indexing.LazilyIndexedArray(array)
        return xr.Variable(("chain", "draw", dim), data)

    def scalar(values: np.ndarray) -> xr.Variable:
        return xr.Variable(("chain", "draw"), values.reshape(chains, length).copy())

    posterior = {
        "gamma": vector(gamma, "term", len(problem.free), np.int8),
        "beta": vector(beta, "coefficient", len(names)),
        "intercept": scalar(drawn.values[:, 0]),
        **{name: scalar(values) for name, values in drawn.scalars.items()},
        "centred_intercept": scalar(level),
        "beta_raw": vector(beta_raw, "coefficient", len(names)),
    }
    draws, obs = {"chain": np.arange(chains), "draw": np.arange(length)}, np.arange(len(table.y))
    return {
        "posterior": xr.Dataset(
            posterior, {**draws, "term": problem.free_names, "coefficient": [*names]}
        ),
        "log_likelihood": xr.Dataset(
            {"y": vector(log_likelihood, "obs", len(obs))}, {**draws, "obs": obs}
        ),
        "observed_data": xr.Dataset({"y": ("obs", table.y.copy())}, {"obs": obs}),
        "sample_stats": xr.Dataset({"model_size": scalar((models >= 0).sum(axis=1))}, draws),
    }
