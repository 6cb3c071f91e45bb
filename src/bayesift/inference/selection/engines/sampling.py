"""Chains over models, for any sampler: their batches, their starts, and when they run again."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import ClassVar, Generic, NamedTuple, Protocol, Self, TypeVar

import numpy as np

from bayesift.custom_steps.selection.chain import Stretch
from bayesift.inference.chains import SamplerOptions, chain_number, run_chains, run_until_converged
from bayesift.inference.jobs import checkpoint
from bayesift.inference.selection.engines.pooling import Batch, Batcher, Pooled, batch_lengths, pool

Kept = TypeVar("Kept")
Kept_co = TypeVar("Kept_co", covariant=True)

# Chains are run again while an indicator's R-hat is above this, if they have so many draws in all.
_R_HAT, _LEAST_DRAWS = 1.02, 400


class ModelChain(Protocol[Kept_co]):
    """One chain over models, which holds its own state and generator."""

    @property
    def spent(self) -> float:
        """The work done so far, in about nanoseconds."""

    def run(self, tuning: bool, most: int) -> tuple[Stretch, Kept_co]:
        """Make from 1 to ``most`` draws. Return their models, and what else is kept of them."""


@dataclass(frozen=True, kw_only=True)
class Sampler(ABC, Generic[Kept]):
    """What the chains of one run share."""

    #: No run is begun that would take more than about so many nanoseconds.
    most_work: ClassVar[float]
    #: The first chains start at these models, as indicators, and the others at random.
    starts: list[np.ndarray]
    #: By term, a probability below which tuning does not let its expectation fall.
    hint: np.ndarray
    #: What the updates in a draw are multiplied by.
    #: The updates of a chain for each draw.
    updates: int = 1
    #: False for exact draws, and for the published sampler, which is left as it is.
    extends: bool = True

    @abstractmethod
    def chain(
        self, start: np.ndarray | None, options: SamplerOptions, rng: np.random.Generator
    ) -> ModelChain[Kept]:
        """A chain that begins at ``start``, or at a random model."""

    def repaired(self, run: "ModelRun[Kept]") -> Self | None:
        """The sampler to run instead, if ``run`` has a fault that more updates would not cure."""
        return None

    def multiple(self, run: "ModelRun[Kept]", wanted: float) -> int:
        """By how much to multiply the updates per draw of an imprecise run, or 0 to leave them."""
        more = int(min(wanted, run.allowance))
        return more if self.extends and more >= 3 else 0


class _Step(NamedTuple):
    """One batch of a chain's draws, and where the chain then stood."""

    batch: Batch
    kept: list
    gamma: np.ndarray
    spent: float


class _Batches:
    """A chain whose every step is a whole batch of draws, so that threads seldom need the GIL."""

    def __init__(self, sampler: Sampler, options: SamplerOptions, rng: np.random.Generator) -> None:
        number = chain_number(rng)
        start = sampler.starts[number] if number < len(sampler.starts) else None
        self._chain, self._tune = sampler.chain(start, options, rng), options.tune
        self._batcher = Batcher(options.draws)

    def advance(self, tuning: bool) -> _Step:
        while self._tune:
            checkpoint()
            self._tune -= len(self._chain.run(True, self._tune)[0].models)
        kept, batch = [], None
        while batch is None:
            checkpoint()
            made, others = self._chain.run(False, self._batcher.room)
            batch = self._batcher.add(made.models, made.inclusion, made.log_out)
            kept.append(others)
        return _Step(batch, kept, made.gamma, self._chain.spent)


class ModelRun(Generic[Kept]):
    """One run of all the chains.

    Attributes
    ----------
    kept
        By chain, what the sampler kept besides the models, in order.
    ends
        By chain, its last model as indicators.
    """

    def __init__(self, sampler: Sampler[Kept], options: SamplerOptions, turn: int = 0) -> None:
        self.sampler, self.options, self._turn = sampler, options, turn
        steps, seed = len(batch_lengths(options.draws)), [options.random_seed, 5, turn]
        batches = replace(options, tune=0, draws=steps, random_seed=seed)
        self._chains = chains = run_chains(partial(_Batches, sampler, options), batches)
        self.kept: list[list[Kept]] = [[k for step in chain for k in step.kept] for chain in chains]
        self.ends = [chain[-1].gamma for chain in chains]
        #: How many times this run's work the next one may do.
        self.allowance = sampler.most_work / max(sum(chain[-1].spent for chain in chains), 1.0)

    @cached_property
    def pooled(self) -> Pooled:
        return pool([[step.batch for step in chain] for chain in self._chains])

    def diagnosis(self) -> tuple[float, float]:
        return self.pooled.mixing.r_hat.max(), self.pooled.mixing.mcse.max()

    def repaired(self) -> "ModelRun[Kept] | None":
        sampler = self.sampler.repaired(self)
        return None if sampler is None else ModelRun(sampler, self.options, self._turn + 1)

    def longer(self, wanted: float) -> "ModelRun[Kept] | None":
        if not (more := self.sampler.multiple(self, wanted)):
            return None
        hint, updates = np.exp(self.pooled.inclusion.log_in), more * self.sampler.updates
        sampler = replace(self.sampler, starts=self.ends, hint=hint, updates=updates)
        return ModelRun(sampler, self.options, self._turn + 1)


def sample_models(sampler: Sampler[Kept], options: SamplerOptions) -> ModelRun[Kept]:
    """Run chains until they agree, or until that would cost too much. A brief trial runs once."""
    run = ModelRun(sampler, options)
    trial = options.chains * options.draws < _LEAST_DRAWS
    return run if trial else run_until_converged(run, _R_HAT)
