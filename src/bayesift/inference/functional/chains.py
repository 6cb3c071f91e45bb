"""From checked data to the draws of a functional fit."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from math import ceil
from typing import NamedTuple

import numpy as np

from bayesift.custom_steps.functional.base import Draws, FunctionalChain
from bayesift.custom_steps.functional.effort import WINDOW
from bayesift.custom_steps.functional.start import prepare_chains
from bayesift.data.curves.predictors import Predictors
from bayesift.inference.chains import SamplerOptions, run_chains
from bayesift.inference.functional.convergence import diagnose
from bayesift.inference.functional.posterior import Posterior
from bayesift.inference.jobs import checkpoint
from bayesift.models.families import FAMILIES
from bayesift.models.functional.assembly import make_layout
from bayesift.models.functional.settings import Settings
from bayesift.models.groups import noise_of

# A shorter run is taken for a trial, and is not extended.
_FULL_RUN = 1000
_R_HAT = 1.01
# An extended chain has at most this many draws for each that is kept, and this many moves.
_MOST_THINNING, _MOST_MOVES = 8, 50_000_000


class _Batch(NamedTuple):
    chain: FunctionalChain
    draws: Draws


class _Batches:
    """Makes a chain's transition a batch of draws, so that its time is spent in compiled code."""

    def __init__(self, chain: FunctionalChain, options: SamplerOptions, thinning: int) -> None:
        self._chain, self._thinning = chain, thinning
        self._left = {True: options.tune, False: options.draws}

    def advance(self, tuning: bool, /) -> _Batch:
        count, parts = min(WINDOW, self._left[tuning]), []
        self._left[tuning] -= count
        for _ in range(self._thinning):
            parts.append(self._chain.run(count, tuning))
            checkpoint()
        return _Batch(self._chain, _joined(parts, self._thinning))


def sample_posterior(
    data: Predictors, y: np.ndarray, settings: Settings, options: SamplerOptions
) -> Posterior:
    """Run the chains. While they disagree, double their length and keep every second draw.

    Tuning cannot see a mode that no chain has met yet, and only their disagreement shows it.
    """
    layout, family = make_layout(data, y, settings), FAMILIES[settings.family]
    curves = [curves.values for curves in data.curves.values()]
    noise = noise_of(data.rows, family, len(y))
    start = prepare_chains(
        layout, settings.sampler, curves, data.scalars(), data.codes, y, data.rows, family, noise
    )
    batches, thinning = _run(partial(start, None), options, 1), 1
    # A correction passes over the rows, at about the cost of a move for each.
    correction = len(y) if settings.family != "gaussian" or noise.names else 0
    while True:
        draws = {role: np.stack([b.draws[role] for b in batches]) for role in batches[0].draws}
        posterior, thinning = Posterior(layout, draws), 2 * thinning
        if (
            settings.sampler == "gibbs"
            or options.draws < _FULL_RUN
            or thinning > _MOST_THINNING
            or thinning * _FULL_RUN * (draws["moves"].mean() + correction) > _MOST_MOVES
            or diagnose(data, settings, posterior)["r_hat"].max() <= _R_HAT
        ):
            return posterior
        resume = partial(_resume, [batch.chain for batch in batches])
        more = _run(resume, replace(options, tune=0, random_seed=0), thinning // 2)
        batches = [
            _Batch(new.chain, _joined([old.draws, new.draws], 2))
            for old, new in zip(batches, more, strict=True)
        ]


def _run(
    start: Callable[[np.random.Generator], FunctionalChain], options: SamplerOptions, thinning: int
) -> list[_Batch]:
    """Each chain as it ends, with all its draws."""
    steps = replace(options, draws=ceil(options.draws / WINDOW), tune=ceil(options.tune / WINDOW))
    chains = run_chains(partial(_in_batches, start, options, thinning), steps)
    return [_Batch(some[-1].chain, _joined([batch.draws for batch in some], 1)) for some in chains]


def _in_batches(
    start: Callable[[np.random.Generator], FunctionalChain],
    options: SamplerOptions,
    thinning: int,
    rng: np.random.Generator,
) -> _Batches:
    return _Batches(start(rng), options, thinning)


def _resume(chains: list[FunctionalChain], rng: np.random.Generator) -> FunctionalChain:
    """The chain whose turn it is. It has its own generator, and `rng` only gives its number."""
    seed = rng.bit_generator.seed_seq
    assert isinstance(seed, np.random.SeedSequence)
    return chains[seed.spawn_key[-1]]


def _joined(parts: list[Draws], thinning: int) -> Draws:
    """One after the other, and then one draw in `thinning`."""
    kept = slice(thinning - 1, None, thinning)
    return {role: np.concatenate([p[role] for p in parts])[kept].copy() for role in parts[0]}
