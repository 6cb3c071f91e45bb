"""A trace for ``pm.sample`` that keeps a step's reports in place of the points."""

import sys
from collections import defaultdict
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pymc.backends.ndarray import NDArray


class Interrupted(Exception):
    """Carries Ctrl-C out of ``pm.sample``, which would swallow it and return a short run."""


class ReportTrace(NDArray):
    """Collects ``stats["report"]`` after tuning in ``reports[chain]``.

    ``pm.sample`` makes a shallow copy of the trace for each chain, so they share ``reports``. It
    needs one variable to finish with, and is given a placeholder.
    """

    def __init__(self, model: Any, **sliced: Any) -> None:
        super().__init__(
            model=model,
            vars=[pt.scalar("reported")],
            fn=lambda *point: [0.0],
            var_shapes={"reported": ()},
            var_dtypes={"reported": np.dtype(float)},
        )
        self.reports: dict[int, list[Any]] = defaultdict(list)

    def setup(self, draws: int, chain: int, sampler_vars: Any = None) -> None:
        self.samples: dict[str, np.ndarray] = {}
        super().setup(draws, chain, sampler_vars)

    def record(self, point: Any, sampler_stats: Any = None, *, in_warmup: bool) -> None:
        reports = [stats.pop("report") for stats in sampler_stats if "report" in stats]
        if not in_warmup:
            self.reports[self.chain].extend(reports)
        super().record(point, sampler_stats, in_warmup=in_warmup)

    def close(self) -> None:
        error = sys.exception()
        if self.draw_idx < self.draws and isinstance(error, KeyboardInterrupt | None):
            raise Interrupted
        super().close()
