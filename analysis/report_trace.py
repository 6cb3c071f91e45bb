"""A step and a trace with which ``pm.sample`` passes on reports in place of points."""

import sys
from collections import defaultdict
from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np
import pytensor.tensor as pt
from pymc.backends.ndarray import NDArray

from bayesift.custom_steps.chain_step import ChainStep, Point, Stats


class Interrupted(Exception):
    """Carries Ctrl-C out of ``pm.sample``, which would swallow it and return a short run."""


class Bundle(ChainStep):
    """Makes several of another step's transitions in each iteration, and gathers their reports.

    ``pm.sample`` stops a worker process after every iteration until it has heard from it. On a
    busy machine that wait is many times a transition's own time.
    """

    name = "bundle"
    stats_dtypes_shapes: ClassVar[dict[str, Any]] = {"transitions": (np.int64, [])}
    size = 20

    def __init__(
        self, vars: Any, *, inner: ChainStep, tune: int, draws: int, **kwargs: Any
    ) -> None:
        self.inner, self.first, self.end = inner, tune, tune + draws
        super().__init__(vars, kwargs["model"])

    def begin(self, point: Point) -> None:
        self.inner.start_chain(self.rng)
        self.done = 0

    def advance(self, point: Point) -> tuple[Point, Stats]:
        reports, turns = [], range(self.done, min(self.done + self.size, self.end))
        for turn in turns:
            if turn == self.first:
                self.inner.stop_tuning()
            point, (stats,) = self.inner.step(point)
            if turn >= self.first:
                reports.append(stats["report"])
        self.done = turns.stop
        return point, {"transitions": len(turns), "reports": reports}


class ReportTrace(NDArray):
    """Collects a :class:`Bundle`'s reports in ``reports[chain]``, and counts its transitions.

    ``pm.sample`` makes a shallow copy of the trace for each chain, so they share ``reports``. It
    needs one variable to finish with, and is given a placeholder.
    """

    def __init__(self, model: Any, count: Callable[[int], Any] = int, **sliced: Any) -> None:
        super().__init__(
            model=model,
            vars=[pt.scalar("reported")],
            fn=lambda *point: [0.0],
            var_shapes={"reported": ()},
            var_dtypes={"reported": np.dtype(float)},
        )
        self.count = count
        self.reports: dict[int, list[Any]] = defaultdict(list)

    def setup(self, draws: int, chain: int, sampler_vars: Any = None) -> None:
        self.samples: dict[str, np.ndarray] = {}
        super().setup(draws, chain, sampler_vars)

    def record(self, point: Any, sampler_stats: Any = None, *, in_warmup: bool) -> None:
        (stats,) = sampler_stats
        self.reports[self.chain].extend(stats.pop("reports"))
        self.count(stats["transitions"])
        super().record(point, sampler_stats, in_warmup=in_warmup)

    def close(self) -> None:
        error = sys.exception()
        if self.draw_idx < self.draws and isinstance(error, KeyboardInterrupt | None):
            raise Interrupted
        super().close()
