"""A selection's draws as ArviZ groups. Arrays too large to hold are expanded on demand."""

import numpy as np
import xarray as xr

from bayesift.analysis.idata import vector_variable
from bayesift.analysis.selection.linear import DrawnCoefficients
from bayesift.inference.selection.posterior import Posterior

# A file's posterior group gets at most so many terms and columns. The fit's own arrays are whole.
_MOST_SAVED = 256


def draw_groups(posterior: Posterior, drawn: DrawnCoefficients) -> dict[str, xr.Dataset]:
    """``posterior`` and ``sample_stats``.

    The posterior has every free variable of the PyMC model, so PyMC can predict from it.
    """
    problem, draws, shape = posterior.problem, posterior.draws, posterior.sample.draws.shape
    names = list(problem.table.design.columns)

    def scalar(values: np.ndarray) -> xr.Variable:
        return xr.Variable(("chain", "draw"), values.reshape(shape).copy())

    variables = {
        "gamma": vector_variable(drawn.gamma, "term", (*shape, posterior.p), np.int8),
        "beta": vector_variable(drawn.beta, "coefficient", (*shape, len(names))),
        "intercept": scalar(draws.values[:, 0]),
        **{name: scalar(values) for name, values in draws.scalars.items()},
        "centred_intercept": scalar(drawn.centred_intercept),
        "beta_raw": vector_variable(drawn.beta_raw, "coefficient", (*shape, len(names))),
    }
    if problem.family.has_risk_sets:
        del variables["centred_intercept"]
    axes = {"chain": np.arange(shape[0]), "draw": np.arange(shape[1])}
    sizes = scalar((drawn.models >= 0).sum(axis=1))
    return {
        "posterior": xr.Dataset(
            variables, {**axes, "term": problem.free_names, "coefficient": names}
        ),
        "sample_stats": xr.Dataset({"model_size": sizes}, axes),
    }


def leading(posterior: Posterior, group: xr.Dataset) -> xr.Dataset:
    """The posterior of the most probable terms and columns alone."""
    present = posterior.summaries.present[posterior.problem.kernel_columns[1:]]
    ranks = {"term": posterior.summaries.log_in, "coefficient": present}
    return group.isel(
        {dim: np.sort(np.argsort(-v, kind="stable")[:_MOST_SAVED]) for dim, v in ranks.items()}
    )
