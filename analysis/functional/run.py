"""From the user's data to a functional fit."""

import warnings
from functools import partial
from typing import Any

import numpy as np

from bayesift.analysis.diagnostics import ConvergenceWarning
from bayesift.analysis.functional.fit import FunctionalFit
from bayesift.analysis.functional.posterior import Posterior
from bayesift.analysis.sampling import SamplerOptions, run_chains
from bayesift.custom_steps.functional.chain import EXTRAS, CollapsedChain, Draw, GibbsChain
from bayesift.custom_steps.functional.target import Collapsed, Uncollapsed
from bayesift.data.curves.predictors import make_predictors
from bayesift.models.functional.assembly import make_layout
from bayesift.models.functional.names import free_variables
from bayesift.models.functional.settings import make_settings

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

    options, values = options or SamplerOptions(), response.to_numpy()
    curves = [curves.values for curves in data.curves.values()]
    start: Any
    if settings.sampler == "gibbs":
        start = partial(GibbsChain, layout, Uncollapsed(layout, curves[0]), values)
    else:
        regression = Collapsed(layout, curves, data.scalars(), data.codes)
        start = partial(CollapsedChain, layout, regression, values)
    roles = [*free_variables(layout), *EXTRAS]
    moves = 25 if settings.sampler == "gibbs" else None
    draws = _stacked(run_chains(partial(start, moves), options), roles)
    fit = FunctionalFit(data, response, settings, Posterior(layout, draws))
    # Tuning cannot see a mode that no chain has left yet; only the chains' disagreement shows it.
    if not fit.converged and settings.sampler != "gibbs" and options.draws >= _FULL_RUN:
        moves = int(np.clip(5 * draws["moves"].max(), *_SECOND_RUN_MOVES))
        draws = _stacked(run_chains(partial(start, moves), options), roles)
        fit = FunctionalFit(data, response, settings, Posterior(layout, draws))
    if not fit.converged:
        warnings.warn(fit.warnings[0], ConvergenceWarning, stacklevel=3)
    return fit


def _stacked(chains: list[list[Draw]], roles: list[str]) -> dict[str, np.ndarray]:
    """Each variable's draws, (chain, draw, ...)."""
    return {
        role: np.array(
            [[draw[role] for draw in chain] for chain in chains], _INTEGERS.get(role, "float64")
        )
        for role in roles
    }
