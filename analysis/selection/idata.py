"""A selection's draws as ArviZ groups. Arrays too large to hold are expanded on demand."""

import numpy as np
import xarray as xr

from bayesift.analysis.lazy_draws import vector_variable
from bayesift.analysis.selection.linear import DrawnCoefficients
from bayesift.inference.selection.posterior import Solution

# A file's posterior group gets at most so many terms and columns. The fit's own arrays are whole.
_MOST_SAVED = 256


def draw_groups(solution: Solution, drawn: DrawnCoefficients) -> dict[str, xr.Dataset]:
    """``posterior`` and ``sample_stats``.

    The posterior has every free variable of the PyMC model, so PyMC can predict from it.
    """
    problem, draws, shape = solution.problem, solution.draws, solution.sample.draws.shape
    names = list(problem.table.design.columns)

    def scalar(values: np.ndarray) -> xr.Variable:
        return xr.Variable(("chain", "draw"), values.reshape(shape).copy())

    posterior = {
        "gamma": vector_variable(drawn.gamma, "term", (*shape, solution.p), np.int8),
        "beta": vector_variable(drawn.beta, "coefficient", (*shape, len(names))),
        "intercept": scalar(draws.values[:, 0]),
        **{name: scalar(values) for name, values in draws.scalars.items()},
        "centred_intercept": scalar(drawn.centred_intercept),
        "beta_raw": vector_variable(drawn.beta_raw, "coefficient", (*shape, len(names))),
    }
    axes = {"chain": np.arange(shape[0]), "draw": np.arange(shape[1])}
    sizes = scalar((drawn.models >= 0).sum(axis=1))
    return {
        "posterior": xr.Dataset(
            posterior, {**axes, "term": problem.free_names, "coefficient": names}
        ),
        "sample_stats": xr.Dataset({"model_size": sizes}, axes),
    }


def leading(solution: Solution, posterior: xr.Dataset) -> xr.Dataset:
    """The posterior of the most probable terms and columns alone."""
    present = solution.findings.present[solution.problem.kernel_columns[1:]]
    ranks = {"term": solution.findings.log_in, "coefficient": present}
    return posterior.isel(
        {dim: np.sort(np.argsort(-v, kind="stable")[:_MOST_SAVED]) for dim, v in ranks.items()}
    )
