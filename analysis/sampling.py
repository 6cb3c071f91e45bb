"""The front door's call to ``pm.sample``."""

from __future__ import annotations

import contextlib
import multiprocessing
import sys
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


def run_chains(model: Any, step: Any, options: SamplerOptions) -> list[list[Any]]:
    """Run ``pm.sample`` and return, chain by chain, what the step reported after tuning.

    The step puts what is to be kept of each draw under ``"report"`` in its statistics, as any
    object that can be pickled. The points themselves are not stored, so a model with 20,000
    coefficients leaves no dense trace, and PyTensor compiles nothing.
    """
    import pymc as pm

    from bayesift.analysis.report_trace import Interrupted, ReportTrace

    trace = ReportTrace(model)
    # A daemonic process, such as a Dask worker, may not have children.
    cores = 1 if multiprocessing.current_process().daemon else options.workers
    # PyMC draws its progress bars on standard output, which is for results.
    bars = sys.stderr if sys.stdout is sys.__stdout__ else sys.stdout
    try:
        with contextlib.redirect_stdout(bars), threadpool_limits(1):
            pm.sample(
                draws=options.draws,
                tune=options.tune,
                chains=options.chains,
                cores=min(cores, options.chains),
                random_seed=options.random_seed,
                progressbar=options.shows_progress,
                quiet=not options.shows_progress,
                step=step,
                model=model,
                trace=trace,
                blas_cores=None,
                compute_convergence_checks=False,
            )
    except Interrupted:
        raise KeyboardInterrupt from None
    return [trace.reports[chain] for chain in range(options.chains)]
