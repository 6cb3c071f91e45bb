"""Windows: the whole effect that a core belongs to, with a posterior for its ends and its total.

In one draw of β, a stretch's *run* lies around the stretch's peak, the point where β is largest in
its direction, and goes on for as long as β stays above a quarter of that peak.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bayesift.analysis.functional.cores import SURE, Signs, Stretch
from bayesift.inference.functional.steps import Steps

_SHARE_OF_PEAK = 0.25
_REACH = (0.025, 0.975)
_LOWER_LEVELS = (0.9, 0.8, 0.7, 0.6, 0.5)


class Window(NamedTuple):
    """The estimate of where one effect lies, and within that the shortest sure stretch."""

    extent: Stretch
    core: Stretch


class Runs(NamedTuple):
    """A stretch's run in each draw. Only where it `exists` do its points mean anything.

    Round a circle they are counted from the stretch, so they may be negative or past the grid.
    """

    exists: np.ndarray
    first: np.ndarray
    last: np.ndarray
    peak: np.ndarray

    def ends(self, probabilities: Sequence[float] | np.ndarray) -> np.ndarray:
        """Quantiles of the first point and of the last, (2, probabilities)."""
        ends = np.array([self.first, self.last])[:, self.exists]
        return np.quantile(ends, probabilities, axis=1, method="inverted_cdf").T


class WindowSearch:
    """Finds the windows of one coefficient function. The arguments are those of ``Signs``."""

    def __init__(
        self, draws: Steps, widths: np.ndarray, circular: bool, prior: Steps | None = None
    ) -> None:
        self._signs = Signs(draws, widths, circular, prior)
        self._widths, self._size, self._circular = widths, len(widths), circular
        self._lo, self._hi, self._beta = _pieces(draws, self._size, circular)
        self._found: dict[float, list[Window]] = {}
        self._likeliest: dict[int, list[Window]] = {}
        self._posteriors: dict[Stretch, tuple[Runs, np.ndarray]] = {}

    def windows(self, level: float) -> list[Window]:
        """The windows whose cores have this level, in the order of their first points."""
        if level not in self._found:
            self._found[level] = sorted(self._grown(level, []))
        return list(self._found[level])

    def likeliest(self, most: int) -> list[Window]:
        """Windows of ever lower levels that meet none of a higher level, the likeliest first.

        A level below one half is tried only if there is nothing else to show.
        """
        if most not in self._likeliest:
            self._likeliest[most] = self._less_sure(most)
        return list(self._likeliest[most])

    def _less_sure(self, most: int) -> list[Window]:
        sure = self.windows(SURE)
        found: list[Window] = []
        for level in _LOWER_LEVELS:
            if len(found) < most:
                found += self._grown(level, sure + found)
        if not sure and not found:
            found = self._grown(0.8 * min(self._signs.best_probability(), 0.5), [])
        return sorted(found, key=lambda w: self._signs.chance(w.extent), reverse=True)[:most]

    def posterior(self, extent: Stretch) -> tuple[Runs, np.ndarray]:
        """A window's run in each draw, and the integral of β over that run.

        The run stops short of other windows, so that it does not count their effects too. Some
        draws have the effect just beside the extent, so the peak is sought as far as the ends'
        intervals reach, if the sign is surer on that wider stretch. A draw in which the stretch
        searched lacks the window's sign has no run, and gives that stretch's integral.
        """
        if extent not in self._posteriors:
            self._posteriors[extent] = self._posterior(extent)
        return self._posteriors[extent]

    def _posterior(self, extent: Stretch) -> tuple[Runs, np.ndarray]:
        others = [w.extent for w in self.windows(SURE) if not w.extent.meets(extent, self._size)]
        sought, runs = extent, self._runs(extent, others)
        if runs.exists.any():
            (first, _), (_, last) = runs.ends(_REACH)
            wide = Stretch(min(first, extent.first), max(last, extent.last), extent.sign)
            if self._signs.chance(wide) > self._signs.chance(extent):
                sought, runs = wide, self._runs(extent, others, wide)
        fixed = self._integrals(sought.first, sought.last)
        exists = fixed * extent.sign > 0
        totals = self._integrals(runs.first[:, None], runs.last[:, None])
        return runs._replace(exists=exists), np.where(exists, totals, fixed)

    def _grown(self, level: float, known: Sequence[Window]) -> list[Window]:
        """A window for each effect that has a core at this level, and is not `known` already."""
        taken = [window.extent for window in known]
        cores = self._signs.cores(level)
        cores = [core for core in cores if not any(core.meets(t, self._size) for t in taken)]
        distinct = self._distinct(cores, taken)
        found = []
        for core, runs in distinct.items():
            left, right = self._room(
                core, [*taken, *(other for other in distinct if other != core)]
            )
            first, last = runs.ends([0.5]).ravel()
            first, last = np.clip(first, left, core.first), np.clip(last, core.last, right)
            turns = first // self._size * self._size
            extent = Stretch(int(first - turns), int(last - turns), core.sign)
            taken.append(extent if self._signs.chance(extent) >= level else core)
            found.append(Window(taken[-1], core))
        return found

    def _distinct(self, cores: Sequence[Stretch], known: Sequence[Stretch]) -> dict[Stretch, Runs]:
        """The highest core of each effect, with its runs.

        A core is part of a higher one's effect if its peak mostly lies in that one's run.
        """
        if not cores:
            return {}
        seen = {stretch: self._runs(stretch) for stretch in known}
        for core in sorted(cores, key=self._height, reverse=True):
            own = self._runs(core)
            shared = np.zeros(len(own.exists), bool)
            for other, runs in seen.items():
                if other.sign == core.sign:
                    inside = (own.peak - runs.first) % self._size <= runs.last - runs.first
                    shared |= runs.exists & inside
            if shared[own.exists].mean() <= 0.5:
                seen[core] = own
        return {core: runs for core, runs in seen.items() if core not in known}

    def _runs(
        self, stretch: Stretch, others: Sequence[Stretch] = (), sought: Stretch | None = None
    ) -> Runs:
        """The runs that stop short of the `others`. The peak may be `sought` more widely."""
        sought = sought or stretch
        lo, hi, beta = self._lo, self._hi, stretch.sign * self._beta
        inside = np.where((lo <= sought.last) & (hi > sought.first), beta, 0.0)
        draws, piece = np.arange(len(lo)), inside.argmax(axis=1)
        height, peak = inside[draws, piece], np.maximum(lo[draws, piece], sought.first)
        low, before = beta <= _SHARE_OF_PEAK * height[:, None], lo <= peak[:, None]
        left, right = self._room(stretch, others)
        first = np.max(hi, axis=1, where=low & before, initial=left)
        last = np.min(lo, axis=1, where=low & ~before, initial=right + 1) - 1
        # Points whose own sign is sure belong to the effect, however far below its peak they are.
        if len(sure := self._sure_points(stretch)):
            first, last = np.minimum(first, sure[0]), np.maximum(last, sure[-1])
        return Runs(height > 0, first, last, peak)

    def _sure_points(self, stretch: Stretch) -> np.ndarray:
        signed, length = stretch.sign * self._beta > 0, stretch.last - stretch.first + 1
        opened, closed = (
            np.bincount((edges[signed] - stretch.first).clip(0, length), minlength=length + 1)
            for edges in (self._lo, self._hi)
        )
        return stretch.first + np.flatnonzero(np.cumsum(opened - closed) / len(signed) >= SURE)

    def _room(self, stretch: Stretch, others: Sequence[Stretch]) -> tuple[int, int]:
        """The first and the last point that a stretch can reach without meeting the `others`."""
        size, (first, last, _) = self._size, stretch
        # A circle is cut opposite the stretch.
        left = first - (size - (last - first + 1)) // 2 if self._circular else 0
        right = left + size - 1
        for other in others:
            left = max(left, first + 1 - (first - other.last) % size)
            right = min(right, last - 1 + (other.first - last) % size)
        return left, right

    def _integrals(self, first: int | np.ndarray, last: int | np.ndarray) -> np.ndarray:
        edges = np.cumsum(np.r_[0.0, np.tile(self._widths, 3)])
        lo, hi = (ends.clip(first, last + 1) + self._size for ends in (self._lo, self._hi))
        return np.sum(self._beta * (edges[hi] - edges[lo]), axis=1)

    def _height(self, stretch: Stretch) -> float:
        """The posterior mean of β, averaged over the stretch, in the stretch's direction."""
        total = self._integrals(stretch.first, stretch.last).mean()
        return float(stretch.sign * total / self._widths[stretch.points(self._size)].sum())


def _pieces(draws: Steps, size: int, circular: bool) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each draw as pieces on which β is constant: edges lo and hi, and β, all (draw, piece).

    A circle is unrolled, with one more turn on each side.
    """
    used = draws.height != 0
    order = np.argsort(~used, axis=1, kind="stable")[:, : used.sum(axis=1).max()]
    first, last, height = (np.take_along_axis(array, order, axis=1) for array in draws)
    lo = np.sort(np.c_[np.zeros(len(first), np.int64), first, (last + 1) % size], axis=1)
    hi, beta = np.c_[lo[:, 1:], np.full(len(lo), size)], np.zeros(lo.shape)
    for k in range(height.shape[1]):
        beta += height[:, [k]] * ((lo - first[:, [k]]) % size <= (last - first)[:, [k]])
    if not circular:
        return lo, hi, beta
    return np.c_[lo - size, lo, lo + size], np.c_[hi - size, hi, hi + size], np.tile(beta, 3)
