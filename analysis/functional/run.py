"""From the user's data to a functional fit."""

from functools import partial

import numpy as np

from bayesift.analysis.functional.posterior import Posterior
from bayesift.analysis.functional.remarks import convergence_warnings, diagnose
from bayesift.analysis.sampling import SamplerOptions, run_chains
from bayesift.custom_steps.functional.chain import EXTRAS, Draw
from bayesift.custom_steps.functional.start import prepare_chains
from bayesift.data.curves.predictors import Predictors
from bayesift.models.families import FAMILIES
from bayesift.models.functional.assembly import make_layout
from bayesift.models.functional.names import free_variables
from bayesift.models.functional.settings import Settings
from bayesift.models.groups import noise_of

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


def sample_posterior(
    data: Predictors, y: np.ndarray, settings: Settings, options: SamplerOptions
) -> Posterior:
    """Run the chains, and run them again for longer if they disagree."""
    layout, family = make_layout(data, y, settings), FAMILIES[settings.family]
    curves = [curves.values for curves in data.curves.values()]
    noise = noise_of(data.rows, family, len(y))
    start = prepare_chains(
        layout, settings.sampler, curves, data.scalars(), data.codes, y, data.rows, family, noise
    )
    roles = [*free_variables(layout), *EXTRAS]
    posterior = Posterior(layout, _stacked(run_chains(partial(start, None), options), roles))
    if settings.sampler == "gibbs" or options.draws < _FULL_RUN:
        return posterior
    if convergence_warnings(diagnose(data, settings, posterior), settings):
        moves = int(np.clip(5 * posterior.draws["moves"].max(), *_SECOND_RUN_MOVES))
        posterior = Posterior(layout, _stacked(run_chains(partial(start, moves), options), roles))
    return posterior


def _stacked(chains: list[list[Draw]], roles: list[str]) -> dict[str, np.ndarray]:
    """Each variable's draws, (chain, draw, ...)."""
    return {
        role: np.array(
            [[draw[role] for draw in chain] for chain in chains], _INTEGERS.get(role, "float64")
        )
        for role in roles
    }
