"""From the user's data to a functional fit, through ``pm.sample``."""

import math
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
# A shorter run is taken for a trial, and is not repeated.
_FULL_RUN = 1000
_SECOND_RUN_MOVES = 5_000, 25_000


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

    from bayesift.custom_steps.functional_chain import EXTRAS
    from bayesift.custom_steps.functional_step import HistogramGibbsStep, HistogramStep
    from bayesift.models.functional_model import declare

    with pm.Model(model=None) as model:
        declare(data, response.to_numpy(), settings, layout)
        step = (HistogramGibbsStep if settings.sampler == "gibbs" else HistogramStep)(report=True)
    options = options or SamplerOptions()
    roles, coords = free_variables(layout) | EXTRAS, coordinates(data, layout, settings.selected)
    shapes = {role: [len(coords[dim]) for dim in dims] for role, dims in roles.items()}

    draws = _unpack(run_chains(model, step, options), shapes)
    fit = FunctionalFit(data, response, settings, Posterior(layout, draws))
    # Tuning cannot see a mode that no chain has left yet; only the chains' disagreement shows it.
    if not fit.converged and isinstance(step, HistogramStep) and options.draws >= _FULL_RUN:
        step.moves = int(np.clip(5 * draws["moves"].max(), *_SECOND_RUN_MOVES))
        draws = _unpack(run_chains(model, step, options), shapes)
        fit = FunctionalFit(data, response, settings, Posterior(layout, draws))
    if not fit.converged:
        warnings.warn(fit.warnings[0], ConvergenceWarning, stacklevel=3)
    return fit


def _unpack(reports: list[list[Any]], shapes: dict[str, list[int]]) -> dict[str, np.ndarray]:
    """Cut each draw's vector into its variables, (chain, draw, ...)."""
    flat = np.array(reports)
    stops = np.cumsum([math.prod(shape) for shape in shapes.values()])
    return {
        role: values.reshape(*flat.shape[:2], *shape).astype(_INTEGERS.get(role, "float64"))
        for (role, shape), values in zip(shapes.items(), np.split(flat, stops[:-1], 2), strict=True)
    }
