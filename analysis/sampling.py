"""The front door's call to ``pm.sample``."""

from __future__ import annotations

import contextlib
import multiprocessing
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import joblib
import numpy as np
from threadpoolctl import threadpool_limits

from bayesift.models.errors import DataError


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
            if name == "cores" and value is None:
                continue
            if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
                raise DataError(
                    f"{name} must be a whole number of at least {least}, not {value!r}."
                )
        try:
            np.random.default_rng(self.random_seed)
        except (TypeError, ValueError) as error:
            raise DataError(
                "random_seed must be a whole number of at least 0, a NumPy generator or None, "
                f"not {self.random_seed!r}."
            ) from error

    @property
    def workers(self) -> int:
        """How many cores to use."""
        return self.cores or joblib.cpu_count()

    @property
    def shows_progress(self) -> bool:
        if self.progressbar is None:
            return sys.stderr.isatty() or "ipykernel" in sys.modules
        return bool(self.progressbar)


@contextlib.contextmanager
def progress(label: str, total: float, shown: bool) -> Iterator[Callable[[int], Any]]:
    """A bar on standard error, and the function that advances it."""
    if not shown:
        yield int
        return
    from rich.console import Console
    from rich.progress import Progress

    # It is redrawn by hand: a thread that holds its lock must not be forked.
    bar = Progress(
        console=Console(stderr=True), transient=True, auto_refresh=False, redirect_stdout=False
    )
    task, due = bar.add_task(label, total=total), 0.0

    def advance(steps: int) -> None:
        nonlocal due
        bar.advance(task, steps)
        if time.monotonic() > due:
            due = time.monotonic() + 0.2
            bar.refresh()

    with bar:
        yield advance


def run_chains(model: Any, step: Any, options: SamplerOptions) -> list[list[Any]]:
    """Run ``pm.sample`` and return, chain by chain, what the step reported after tuning.

    The step puts what is to be kept of each draw under ``"report"`` in its statistics, as any
    object that can be pickled. The points themselves are not stored, so a model with 20,000
    coefficients leaves no dense trace, and PyTensor compiles nothing.
    """
    import pymc as pm

    from bayesift.analysis.report_trace import Bundle, Interrupted, ReportTrace

    # A daemonic process, such as a Dask worker, may not have children.
    cores = 1 if multiprocessing.current_process().daemon else options.workers
    bundle = Bundle(step.vars, inner=step, tune=options.tune, draws=options.draws, model=model)
    length = options.tune + options.draws
    with progress("Sampling", options.chains * length, options.shows_progress) as count:
        trace = ReportTrace(model, count)
        try:
            with threadpool_limits(1):
                pm.sample(
                    # ArviZ takes fewer draws than chains for a mistake; spare ones are empty.
                    draws=max(-(-length // Bundle.size), options.chains),
                    tune=0,
                    chains=options.chains,
                    cores=min(cores, options.chains),
                    random_seed=options.random_seed,
                    quiet=True,
                    step=bundle,
                    model=model,
                    trace=trace,
                    blas_cores=None,
                    compute_convergence_checks=False,
                )
        except Interrupted:
            raise KeyboardInterrupt from None
    return [trace.reports[chain] for chain in range(options.chains)]
