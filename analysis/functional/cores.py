"""Cores: the shortest stretches of a curve on which the total effect has a known sign.

Of all stretches W whose effect has one sign with probability P(W) ≥ level, take the disjoint ones
that maximise Σ P(W)/|W|, and join neighbouring points that are each sure of one sign.
"""

from typing import NamedTuple

import numpy as np

from bayesift.custom_steps.kernels.functional.windows import count_signs, schedule
from bayesift.inference.functional.steps import Steps, step_functions

SURE = 0.95
# A grid of T points has every stretch of up to max(_SHORT, _STRETCHES / T) points tried.
_SHORT, _STRETCHES = 64, 1_000_000
# Draws expanded at once: few enough that neighbouring rows of their integrals stay in the cache.
_BLOCK = 256
# Where an expert has raised the prior, the data must multiply the odds of a sign by this.
_EVIDENCE = 4.0


class Stretch(NamedTuple):
    """The grid points `first` to `last`. Round a circle, `last` counts on past the grid's end."""

    first: int
    last: int
    sign: int

    def points(self, size: int) -> np.ndarray:
        return np.arange(self.first, self.last + 1) % size

    def meets(self, other: "Stretch", size: int) -> bool:
        return bool(np.isin(self.points(size), other.points(size)).any())


class Signs:
    """The likelier sign of each stretch's effect, and its probability.

    `draws` holds the intervals of β, (draw, slot). `prior` holds draws from before the data, where
    an expert has had a say: a stretch then counts only if the data themselves speak for its sign.
    """

    def __init__(
        self, draws: Steps, widths: np.ndarray, circular: bool, prior: Steps | None = None
    ) -> None:
        self._draws, self._circular, self._size = draws, circular, len(widths)
        self._widths = widths / widths.mean()
        lo, hi = candidates(self._size, circular)
        counts, n = self._count(draws, lo, hi), len(draws.height)
        side, count = counts.argmax(axis=1), counts.max(axis=1)
        kept = count > 0
        if prior is not None:
            # How often an interval of that sign meets the stretch. The heights' scale is unknown.
            each = [prior._replace(height=1.0 * (sign * prior.height > 0)) for sign in (1, -1)]
            met = [self._count(some, lo, hi)[:, 0] for some in each]
            before = np.choose(side, met) / len(prior.height)
            odds = (count + 0.5) / (n - count + 0.5)
            kept &= (before < SURE) & (odds * (1 - before) >= _EVIDENCE * before)
        self._lo, self._hi = lo[kept], hi[kept]
        self._sign, self._probability = 1 - 2 * side[kept], count[kept] / n

    def _count(self, draws: Steps, lo: np.ndarray, hi: np.ndarray) -> np.ndarray:
        counts = np.zeros((len(lo), 2), np.int64)
        some = np.flatnonzero(draws.height.any(axis=1))
        for start in range(0, len(some), _BLOCK):
            first, last, height = (array[some[start : start + _BLOCK]] for array in draws)
            cells = step_functions(first, last, height, self._size) * self._widths
            running = np.zeros((1 + self._size * (1 + self._circular), len(cells)))
            np.cumsum(np.tile(cells, 1 + self._circular).T, axis=0, out=running[1:])
            count_signs(running, lo, hi, counts)
        return counts

    def cores(self, level: float) -> list[Stretch]:
        """The cores at a level, in the order of their first points."""
        sure = np.flatnonzero(self._probability >= level)
        lo, hi = self._lo[sure], self._hi[sure]
        edges = np.cumsum(np.r_[0.0, self._widths, self._widths])
        # Rounded, so that the units of t cannot decide between stretches that tie.
        score = self._probability[sure] / (edges[hi] - edges[lo]).round(6).clip(1e-6)
        chosen = sure[best_disjoint_stretches(lo, hi, score, self._size, self._circular)]
        found = [
            Stretch(int(self._lo[i]), int(self._hi[i]) - 1, int(self._sign[i])) for i in chosen
        ]
        points = sorted(core for core in found if core.first == core.last)
        # A longer stretch may owe its sign to one end alone, so it is joined to nothing.
        return sorted([*self._joined(points, level), *set(found).difference(points)])

    def _joined(self, stretches: list[Stretch], level: float) -> list[Stretch]:
        """Join neighbours of one sign, unless the sign of the two together is less than sure."""

        def union(left: Stretch, right: Stretch, turn: int = 0) -> Stretch | None:
            if left.sign != right.sign or left.last + 1 != right.first + turn:
                return None
            both = Stretch(left.first, right.last + turn, left.sign)
            return both if self.chance(both) >= level else None

        joined: list[Stretch] = []
        for stretch in stretches:
            while joined and (both := union(joined[-1], stretch)):
                stretch = both
                joined.pop()
            joined.append(stretch)
        while self._circular and joined[1:] and (both := union(joined[-1], joined[0], self._size)):
            joined = [*joined[1:-1], both]
        return joined

    def chance(self, stretch: Stretch) -> float:
        """The probability that the stretch's effect has its sign."""
        inside = np.zeros(self._size)
        inside[stretch.points(self._size)] = 1.0
        effects = self._draws.integrals(inside[None] * self._widths)
        return float(np.mean(np.sign(effects) == stretch.sign))

    def best_probability(self) -> float:
        """The greatest probability of a sign on any stretch, or 0 if no draw has an effect."""
        return float(self._probability.max(initial=0.0))


def candidates(size: int, circular: bool) -> tuple[np.ndarray, np.ndarray]:
    """The stretches to try, as edges lo and hi, ordered by lo.

    All are tried up to 1,000 points. Beyond that the ends of a long stretch lie on a lattice, whose
    step is at most 1/32 of its length, so that their number grows only like T.
    """
    longest, shortest, step = max(_SHORT, _STRETCHES // size), 1, 1
    los, his = [], []
    while shortest <= size:
        lengths = np.arange(shortest + -shortest % step, min(longest, size) + 1, step)
        lo = np.repeat(np.arange(0, size, step), len(lengths))
        los.append(lo)
        his.append(lo + np.resize(lengths, len(lo)))
        shortest, longest, step = longest + 1, 2 * longest, 2 * step
    lo, hi = np.concatenate(los), np.concatenate(his)
    kept = np.flatnonzero(circular | (hi <= size))
    kept = kept[np.argsort(lo[kept], kind="stable")]
    return lo[kept], hi[kept]


def best_disjoint_stretches(
    lo: np.ndarray, hi: np.ndarray, score: np.ndarray, size: int, circular: bool
) -> np.ndarray:
    """The positions of the disjoint stretches with the greatest sum of scores."""
    # A stretch that goes on past the best one with the same start is never needed.
    best, enough = np.zeros(size), np.full(size, 2 * size)
    np.maximum.at(best, lo, score)
    np.minimum.at(enough, lo[top := score == best[lo]], hi[top])
    position, cuts = np.flatnonzero(hi <= enough[lo]), np.zeros(1, np.int64)
    lo, hi = lo[position], hi[position]
    if circular:
        # At most one chosen stretch crosses a given edge, so the circle can be cut at that edge or
        # at the start of a stretch that crosses it. The least crossed edge leaves the fewest cuts.
        change = np.bincount(lo + 1, minlength=2 * size) - np.bincount(hi, minlength=2 * size)
        edge = int(np.cumsum(change).reshape(2, size).sum(axis=0).argmin())
        ahead = (edge - lo) % size
        cuts = np.union1d([edge], lo[ahead < hi - lo])
        position, lo, hi = np.tile(position, 2), np.r_[lo, lo + size], np.r_[hi, hi + size]
    order = np.argsort(hi, kind="stable")
    position, lo, hi = position[order], lo[order], hi[order]
    scores, last = score[position], np.empty(size + 1, np.int64)
    cut = max(cuts, key=lambda cut: schedule(lo, hi, scores, cut, last))
    schedule(lo, hi, scores, cut, last)
    chosen, j = [], size
    while j > 0:
        if last[j] < 0:
            j -= 1
        else:
            chosen.append(position[last[j]])
            j = lo[last[j]] - cut
    return np.array(chosen, np.int64)
