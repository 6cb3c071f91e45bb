"""From the user's data to a functional fit, through ``pm.sample``."""

import warnings
from typing import Any

import numpy as np

from bayesift.analysis.convergence import ConvergenceWarning
from bayesift.analysis.functional_fit import FunctionalFit
from bayesift.analysis.functional_posterior import Posterior
from bayesift.analysis.sampling import SamplerOptions, run_chains
from bayesift.models.functional_assembly import make_layout
from bayesift.models.functional_data import make_predictors
from bayesift.models.functional_names import coordinates, free_variables
from bayesift.models.functional_settings import make_settings

_INTEGERS = {
    "ends": "int64",
    "center": "int64",
    "half_width": "int64",
    "active": "int8",
    "gamma": "int8",
}


def fit_functional(
    X: Any,
    y: Any,
    grid: Any = None,
    *,
    covariates: Any = None,
    by: Any = None,
    options: SamplerOptions | None = None,
    **choices: Any,
) -> FunctionalFit:
    """Do the work of ``bayesift.functional``, whose other arguments are the `choices`."""
    data, response = make_predictors(X, y, grid, covariates, by)
    settings = make_settings(data, **choices)
    layout = make_layout(data, response.to_numpy(), settings)

    # Bad input has been refused by now, without the wait for PyMC.
    import pymc as pm

    from bayesift.custom_steps.functional_step import HistogramGibbsStep, HistogramStep
    from bayesift.models.functional_model import declare

    with pm.Model(model=None) as model:
        declare(data, response.to_numpy(), settings, layout)
        step = (HistogramGibbsStep if settings.sampler == "gibbs" else HistogramStep)(report=True)
    reports = np.array(run_chains(model, step, options or SamplerOptions()))

    coords, draws, start = coordinates(data, layout, settings.selected), {}, 0
    for role, dims in (free_variables(layout) | {"peak": ("slot",), "log_posterior": ()}).items():
        shape = [len(coords[dim]) for dim in dims]
        stop = start + int(np.prod(shape))
        values = reports[..., start:stop].reshape(*reports.shape[:2], *shape)
        draws[role], start = values.astype(_INTEGERS.get(role, "float64")), stop
    fit = FunctionalFit(data, response, settings, Posterior(layout, draws))
    if not fit.converged:
        warnings.warn(fit.warnings[0], ConvergenceWarning, stacklevel=3)
    return fit
