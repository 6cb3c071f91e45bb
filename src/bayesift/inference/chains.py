"""The one driver of chains: their options, their loop, and the rule for running them on."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, Protocol, Self, TypeVar

import numpy as np

from bayesift.custom_steps.kernels.compiling import on_screen
from bayesift.data.arguments import check_count
from bayesift.data.errors import DataError
from bayesift.inference.jobs import checkpoint, in_job, progress, run_jobs

Seed = int | np.random.Generator | None
Draw_co = TypeVar("Draw_co", covariant=True)

# Chains are run on while a probability's Monte Carlo error is above this, up to so many runs.
_MCSE, _MOST_RUNS = 0.02, 5
# Every draw is kept in memory, so a run past these would fail only after hours.
_MOST_CHAINS, _MOST_STEPS = 1000, 10_000_000


@dataclass(frozen=True)
class SamplerOptions:
    """The arguments shared with ``pm.sample``.

    ``cores=None`` means every core, and ``progressbar=None`` a bar only on a terminal or in a
    notebook. ``random_seed`` is an integer, a NumPy generator or None.
    """

    draws: int = 1000
    tune: int = 500
    chains: int = 4
    cores: int | None = None
    random_seed: Any = None
    progressbar: bool | None = None

    def __post_init__(self) -> None:
        for name, least in {"draws": 1, "tune": 0, "chains": 1, "cores": 1}.items():
            value = getattr(self, name)
            if name != "cores" or value is not None:
                check_count(name, value, least)
        try:
            np.random.default_rng(self.random_seed)
        except (TypeError, ValueError) as error:
            raise DataError(
                "random_seed must be a whole number of at least 0, a NumPy generator or None, "
                f"not {self.random_seed!r}."
            ) from error

    def check_size(self) -> None:
        """Refuse too long a run. A fit that exists already is held to no limit."""
        if self.chains > _MOST_CHAINS:
            raise DataError(f"chains is {self.chains:,}, past the limit of {_MOST_CHAINS:,}.")
        if (steps := int(self.chains) * (int(self.tune) + int(self.draws))) > _MOST_STEPS:
            raise DataError(
                f"chains × (tune + draws) is {steps:,}, past the limit of {_MOST_STEPS:,}. Ask for "
                "fewer: some thousands of draws are usually enough."
            )

    @property
    def workers(self) -> int:
        """How many cores to use. Within a job, such as a fold, that is its own."""
        if in_job():
            return 1
        import joblib

        return self.cores or joblib.cpu_count()

    @property
    def workers_anywhere(self) -> int:
        """The same, or all the threads of the cluster that joblib is set to use."""
        import joblib

        with joblib.parallel_config(prefer="threads"):
            return joblib.effective_n_jobs(1 if in_job() else self.cores or -1)

    @property
    def shows_progress(self) -> bool:
        if self.progressbar is None:
            return on_screen()
        return bool(self.progressbar)


class Chain(Protocol[Draw_co]):
    """A Markov chain that holds its own state and generator."""

    def advance(self, tuning: bool, /) -> Draw_co:
        """Make one transition, and return what is to be kept of it."""


def run_chains(
    start: Callable[[np.random.Generator], Chain[Draw_co]], options: SamplerOptions
) -> list[list[Draw_co]]:
    """Run ``start(rng)``'s chains side by side, and return each one's draws after tuning.

    They run in threads, so a transition should spend its time in compiled code, and must not write
    to anything that the chains share. For a cluster, ``start`` has to pickle.
    """
    generators = np.random.default_rng(options.random_seed).spawn(options.chains)
    steps = options.chains * (options.tune + options.draws)
    with progress("Sampling", steps, options.shows_progress) as advance:
        return run_jobs(partial(_run_chain, start, options), generators, options.workers, advance)


def _run_chain(
    start: Callable[[np.random.Generator], Chain[Draw_co]],
    options: SamplerOptions,
    rng: np.random.Generator,
) -> list[Draw_co]:
    chain, draws = start(rng), []
    for turn in range(-options.tune, options.draws):
        draw = chain.advance(turn < 0)
        if turn >= 0:
            draws.append(draw)
        checkpoint(1)
    return draws


def chain_number(rng: np.random.Generator) -> int:
    """Which chain :func:`run_chains` made a generator for, counted from 0."""
    seed = rng.bit_generator.seed_seq
    assert isinstance(seed, np.random.SeedSequence)
    return seed.spawn_key[-1]


class Run(Protocol):
    """One run of all the chains of a fit."""

    def diagnosis(self) -> tuple[float, float]:
        """The worst R-hat, and the worst Monte Carlo error of a probability."""

    def repaired(self) -> Self | None:
        """Another run, if this one has a fault that more work would not cure."""

    def longer(self, wanted: float) -> Self | None:
        """A run of up to ``wanted`` times the work, or None if that would cost too much."""


AnyRun = TypeVar("AnyRun", bound=Run)


def run_until_converged(run: AnyRun, most_r_hat: float) -> AnyRun:
    """Run chains on while they disagree or are imprecise, and return the last run.

    Tuning cannot see a mode that no chain has met yet, and only their disagreement shows it.
    """
    for _ in range(_MOST_RUNS - 1):
        if (further := run.repaired()) is None:
            r_hat, mcse = run.diagnosis()
            if r_hat <= most_r_hat and mcse <= _MCSE:
                break
            # The error falls as the square root of the work.
            further = run.longer(float(np.clip(2 * (mcse / _MCSE) ** 2, 4, 16)))
        if further is None:
            break
        run = further
    return run
