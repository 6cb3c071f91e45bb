"""From checked data to the draws of a functional fit."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from math import ceil
from typing import NamedTuple, Self

import numpy as np

from bayesift.custom_steps.functional.base import Draws, FunctionalChain
from bayesift.custom_steps.functional.layout import Layout
from bayesift.custom_steps.functional.start import prepare_chains
from bayesift.custom_steps.functional.tuning import WINDOW
from bayesift.data.curves.predictors import Predictors
from bayesift.data.gaps import Gaps
from bayesift.data.tables.filling import Filler
from bayesift.inference.chains import SamplerOptions, chain_number, run_chains, run_until_converged
from bayesift.inference.convergence import R_HAT_LIMIT
from bayesift.inference.functional.convergence import diagnose
from bayesift.inference.functional.imputed import ImputingChain, Tables
from bayesift.inference.functional.posterior import Posterior
from bayesift.inference.jobs import checkpoint
from bayesift.models.functional.assembly import make_layout
from bayesift.models.functional.settings import Settings
from bayesift.models.noise import noise_of

# A shorter run is taken for a trial, and is not extended.
_FULL_RUN = 1000
_R_HAT = 1.01
# The draws that lead to the fit's own table, where covariates are missing.
_PILOT = 300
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


@dataclass(frozen=True)
class _FunctionalRun:
    """The chains as they stand. They have made ``thinning`` draws for each that is kept."""

    data: Predictors
    settings: Settings
    layout: Layout
    options: SamplerOptions
    #: What a draw costs besides its moves of the intervals, counted in such moves.
    other_work: int
    batches: list[_Batch]
    tables: Tables | None
    thinning: int = 1

    @cached_property
    def posterior(self) -> Posterior:
        by_chain = [batch.draws for batch in self.batches]
        draws = {role: np.stack([chain[role] for chain in by_chain]) for role in by_chain[0]}
        gaps = self.tables.found([batch.chain for batch in self.batches]) if self.tables else None
        return Posterior(self.layout, draws, gaps=gaps)

    def diagnosis(self) -> tuple[float, float]:
        found = diagnose(self.data, self.settings, self.posterior)
        # Imputed cells, which have no ESS, rest on fewer draws and so are held to the wider limit.
        counts = found["ess"].notna() | (found["r_hat"] > R_HAT_LIMIT)
        return found["r_hat"][counts].max(), 0.0

    def repaired(self) -> None:
        return None

    def longer(self, wanted: float) -> Self | None:
        """Go on for as long again, and keep every second draw. No draws are wasted so."""
        thinning, work = 2 * self.thinning, self.posterior.draws["moves"].mean() + self.other_work
        if thinning > _MOST_THINNING or thinning * _FULL_RUN * work > _MOST_MOVES:
            return None
        resume = partial(_resume, [batch.chain for batch in self.batches])
        more = _run(resume, replace(self.options, tune=0, random_seed=0), self.thinning)
        batches = [
            _Batch(new.chain, _joined([old.draws, new.draws], 2))
            for old, new in zip(self.batches, more, strict=True)
        ]
        return replace(self, batches=batches, thinning=thinning)


def sample_posterior(
    data: Predictors, y: np.ndarray, settings: Settings, options: SamplerOptions
) -> Posterior:
    """Run the chains until they agree. A brief trial, or the published sampler, runs once."""
    layout, family = make_layout(data, y, settings), settings.family
    curves = [curves.values for curves in data.curves.values()]
    noise = noise_of(data.rows, family, len(y))
    start = prepare_chains(
        layout, settings.sampler, curves, data.scalars(), data.codes, y, data.rows, family, noise
    )
    # A correction passes over the rows, at about the cost of a move for each.
    correction = len(y) if noise.dependent or not family.is_gaussian else 0
    begin: Callable[[np.random.Generator], FunctionalChain] = partial(start, None)
    if tables := Tables(data, y, family, layout) if data.rows.incomplete else None:
        begin = partial(ImputingChain, begin, tables)
    batches = _run(begin, options, 1)
    run = _FunctionalRun(data, settings, layout, options, correction, batches, tables)
    once = settings.sampler == "gibbs" or options.draws < _FULL_RUN
    return (run if once else run_until_converged(run, _R_HAT)).posterior


def with_drawn_table(
    data: Predictors, y: np.ndarray, settings: Settings, options: SamplerOptions
) -> Predictors:
    """The predictors with one posterior draw of their missing cells.

    That table serves whatever takes the covariates as known, such as the checks of the residuals.
    """
    brief = replace(options, chains=1, tune=_PILOT, draws=1, progressbar=False)
    gaps = sample_posterior(data, y, settings, brief).gaps
    assert data.design is not None
    assert gaps is not None
    X = Filler(data.design, gaps).matrix(data.design_columns, gaps.completed(gaps.drawn[0]))
    gaps = Gaps(gaps.names, gaps.labels, gaps.values, gaps.drawn[0])
    return data.with_covariates(X, replace(data.rows, gaps=gaps))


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
    return chains[chain_number(rng)]


def _joined(parts: list[Draws], thinning: int) -> Draws:
    """One after the other, and then one draw in `thinning`."""
    kept = slice(thinning - 1, None, thinning)
    return {role: np.concatenate([p[role] for p in parts])[kept].copy() for role in parts[0]}
