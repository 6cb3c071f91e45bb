"""The trapezoid rule over a few unbounded parameters, on a lattice that is fitted to the integrand.

An integrand gives the logs of several smooth functions at once, such as the weights of some models.
At a step of one standard deviation the rule's error on a normal curve is 5e-9. The sums over the
odd and the even nodes show when the step is too long for the curve at hand. Along a discrete axis
the nodes are the whole numbers, and the rule is their sum.
"""

import heapq
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from bayesift.inference.jobs import checkpoint
from bayesift.inference.selection.tally import log_sum

Integrand = Callable[[np.ndarray], np.ndarray]
Index = tuple[int, ...]

_LONGEST_MOVE = 3.0
_MOST_PEAKS, _MOST_MOVES, _MOST_HALVINGS = 12, 60, 3
_LEAST_REACH = 5.0
# The reach of a discrete axis. As a power of 2, it leaves the nodes exactly whole.
_ENDLESS = 2.0**40


class _Accuracy(NamedTuple):
    #: The step in standard deviations, and at its longest.
    spacing: float
    longest: float
    #: The lattice ends where the integrand is this far below its peak, in logarithms.
    depth: float
    #: The most by which the odd and the even nodes' shares may differ.
    imbalance: float


# The nodes multiply with each dimension, so several are spaced more widely than one.
_ONE, _SEVERAL = _Accuracy(0.85, 0.6, 13.0, 0.04), _Accuracy(1.2, 0.9, 11.0, 0.25)
# Bayes factors take a lattice each, so in three dimensions or more they settle for about 1%.
_ROUGH = _Accuracy(1.6, 1.2, 7.5, 0.6)


def _accuracy(dimensions: int) -> _Accuracy:
    return _ONE if dimensions == 1 else _SEVERAL


class Lattice(NamedTuple):
    """Nodes that are ``step`` apart at ``centre``, and ever further apart past ``reach`` steps."""

    centre: np.ndarray
    step: np.ndarray
    reach: np.ndarray

    @property
    def discrete(self) -> np.ndarray:
        """Marks the axes whose nodes are the whole numbers."""
        return self.reach == _ENDLESS

    def theta(self, index: Index | np.ndarray) -> np.ndarray:
        return self.centre + self.step * self.reach * np.sinh(index / self.reach)

    def log_volume(self, index: Index | np.ndarray) -> np.ndarray:
        return np.log(self.step * np.cosh(index / self.reach)).sum(axis=-1)

    def nearest(self, theta: np.ndarray) -> Index:
        place = self.reach * np.arcsinh((theta - self.centre) / (self.step * self.reach))
        return tuple(np.rint(place).astype(int).tolist())

    def halved(self, axes: np.ndarray) -> "Lattice":
        """The same nodes, and others between them along the marked axes."""
        return Lattice(self.centre, self.step / (1 + axes), self.reach * (1 + axes))


class Rule(NamedTuple):
    lattice: Lattice
    #: (nodes, dimensions)
    indices: np.ndarray
    #: (nodes, functions): the log of each function times the node's volume.
    logs: np.ndarray
    #: The nodes past which the lattice was not followed.
    edge: np.ndarray

    def imbalance(self) -> np.ndarray:
        """(dimensions, functions): the difference between the odd and the even nodes' shares."""
        shares = np.exp(self.logs - np.maximum(log_sum(self.logs, axis=0), -1e300))
        return np.abs((1 - 2 * (self.indices.T % 2)) @ shares) * ~self.lattice.discrete[:, None]


def fit_lattice(
    f: Integrand, start: np.ndarray, discrete: np.ndarray, *, coarse: bool = False
) -> tuple[Lattice, list[np.ndarray]]:
    """A lattice for the sum of the functions, and the peaks that matter to it, the highest first.

    Each function is taken to have one peak. Those that peak elsewhere than the sum are followed in
    turn, unless their slope and curvature show that they stay far below it. ``coarse`` spaces
    the nodes of one dimension as those of several.
    """
    depth = _accuracy(len(start)).depth
    peaks = [_newton_peak(lambda theta: float(log_sum(f(theta))), start, discrete)]
    hope = np.full(len(f(peaks[0].theta)), np.inf)
    for _ in range(_MOST_PEAKS):
        hope = np.minimum(hope, _hoped_for(f, peaks[-1]))
        if hope[best := int(hope.argmax())] < max(peak.height for peak in peaks) - depth:
            break
        peaks.append(_newton_peak(_one_of(f, best), peaks[0].theta, discrete))
        hope[best] = -np.inf
    top = max(peaks, key=lambda peak: peak.height)
    peaks = [top, *(p for p in peaks if p is not top and p.height > top.height - depth)]
    accuracy = _SEVERAL if coarse else _accuracy(len(start))
    return _lattice(peaks, accuracy, discrete), [peak.theta for peak in peaks]


def cover(f: Integrand, lattice: Lattice, seeds: list[np.ndarray]) -> Rule:
    """The nodes round ``seeds`` that the sum of the functions needs."""
    return _cover(f, lattice, seeds, slice(None), _accuracy(len(lattice.centre)))


def _cover(
    f: Integrand, lattice: Lattice, seeds: list[np.ndarray], chosen: slice, accuracy: _Accuracy
) -> Rule:
    for _ in range(_MOST_HALVINGS + 1):
        rule = _flood(f, lattice, seeds, chosen, accuracy.depth)
        totals = log_sum(rule.logs[:, chosen], axis=0)
        coarse = rule.imbalance()[:, chosen] @ np.exp(totals - log_sum(totals))
        if not (coarse := coarse > accuracy.imbalance).any():
            break
        lattice = lattice.halved(coarse)
    return rule


def log_integrals(f: Integrand, lattice: Lattice) -> np.ndarray:
    """Each function's integral, to the same relative accuracy however small it is.

    ``lattice`` is the first guess. Functions that it does not suit get lattices of their own.
    """
    dimensions, first = len(lattice.centre), f(lattice.centre)
    if not dimensions:
        return first
    accuracy = _accuracy(dimensions) if dimensions < 3 else _ROUGH
    found, wanting = np.full(len(first), -np.inf), np.isfinite(first)
    while wanting.any():
        best = int(np.where(wanting, first, -np.inf).argmax())
        own = lattice
        if accuracy is _ROUGH or np.isfinite(found).any() or _is_far(_one_of(f, best), lattice):
            peak = _newton_peak(_one_of(f, best), lattice.centre, lattice.discrete)
            own = _lattice([peak], accuracy, lattice.discrete)
        rule = _cover(f, own, [own.centre], slice(best, best + 1), accuracy)
        totals = log_sum(rule.logs, axis=0)
        suited = rule.logs[rule.edge].max(axis=0) < totals - 0.75 * accuracy.depth
        suited &= rule.imbalance().max(axis=0) < accuracy.imbalance
        suited[best] = True
        found[wanting & suited] = totals[wanting & suited]
        wanting &= ~suited
    return found


def quantiles(indices: np.ndarray, weight: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """Of the smooth density that has these weights at whole numbers, along one axis."""
    from scipy.interpolate import CubicSpline

    mass = np.bincount(indices - indices.min(), weight)
    nodes = indices.min() + np.arange(len(mass))
    if len(mass) == 1:
        return nodes[0] + levels - 0.5
    edges = np.linspace(nodes[0] - 0.5, nodes[-1] + 0.5, 64 * len(mass) + 1)
    logs = np.log(np.maximum(mass, mass[mass > 0].min() / 2) / mass.max())
    middles = (edges[1:] + edges[:-1]) / 2
    # The bound keeps the spline from inventing a peak beside a node of little weight.
    bound = np.interp(middles, nodes, logs) + 1
    cdf = np.r_[0, np.cumsum(np.exp(np.minimum(CubicSpline(nodes, logs)(middles), bound)))]
    return np.interp(levels, cdf / cdf[-1], edges)


class _Peak(NamedTuple):
    theta: np.ndarray
    height: float
    #: Along each axis: the standard deviation, and the step at which it was measured.
    sd: np.ndarray
    probe: np.ndarray


def _one_of(f: Integrand, number: int) -> Callable[[np.ndarray], float]:
    return lambda theta: float(f(theta)[number])


def _is_far(f: Callable[[np.ndarray], float], lattice: Lattice) -> bool:
    steps = np.vstack([np.eye(len(lattice.centre)), -np.eye(len(lattice.centre))])
    return max(f(lattice.theta(step)) for step in steps) > f(lattice.centre) + 2


def _lattice(peaks: list[_Peak], accuracy: _Accuracy, discrete: np.ndarray) -> Lattice:
    centre = peaks[0].theta
    step = np.minimum(accuracy.spacing * np.min([p.sd for p in peaks], axis=0), accuracy.longest)
    furthest = np.abs([peak.theta - centre for peak in peaks]).max(axis=0)
    reach = np.maximum(2 * furthest / step, _LEAST_REACH)
    return Lattice(centre, np.where(discrete, 1.0, step), np.where(discrete, _ENDLESS, reach))


def _newton_peak(
    f: Callable[[np.ndarray], float], theta: np.ndarray, discrete: np.ndarray
) -> _Peak:
    """Newton's method along each axis in turn, to within half a standard deviation."""
    axes, height = np.eye(len(theta)), f(theta)
    sd, probe = np.ones(len(theta)), np.where(discrete, 1.0, 0.5)
    for _ in range(_MOST_MOVES):
        settled = True
        for axis, direction in enumerate(axes):
            h = probe[axis]
            below, above = f(theta - h * direction), f(theta + h * direction)
            if discrete[axis]:
                if (higher := max(below, above)) > height:
                    theta, height = theta + np.sign(above - below) * direction, higher
                    settled = False
                continue
            slope, bend = (above - below) / (2 * h), (2 * height - above - below) / h**2
            if not np.isfinite(slope):
                continue
            sd[axis] = np.clip(max(bend, 1.0) ** -0.5, 1e-5, 1)
            move = slope / max(bend, abs(slope) / _LONGEST_MOVE, 1e-9)
            while abs(move) > sd[axis] / 2:
                if (higher := f(theta + move * direction)) > height:
                    theta, height, settled = theta + move * direction, higher, False
                    break
                move /= 2
            if not h / 4 < sd[axis] < 8 * h:
                probe[axis], settled = min(sd[axis], 0.5), False
        if settled:
            break
    return _Peak(theta, height, sd, probe)


def _hoped_for(f: Integrand, peak: _Peak) -> np.ndarray:
    """A generous guess at each function's own peak, or −inf if that is at this one."""
    middle = f(peak.theta)
    gain, far = np.zeros(len(middle)), np.zeros(len(middle), bool)
    for direction, h, sd in zip(np.eye(len(peak.sd)), peak.probe, peak.sd, strict=True):
        below, above = f(peak.theta - h * direction), f(peak.theta + h * direction)
        with np.errstate(invalid="ignore"):
            slope, bend = np.abs(above - below) / (2 * h), (2 * middle - above - below) / h**2
            move = slope / np.maximum(bend, slope / (2 * _LONGEST_MOVE) + 1e-9)
        gain, far = gain + slope * move, far | (move > 4 * sd)
    return np.where(far & np.isfinite(gain), middle + gain, -np.inf)


def _flood(
    f: Integrand, lattice: Lattice, seeds: list[np.ndarray], chosen: slice, depth: float
) -> Rule:
    """Spread from the seeds, always from the highest node, until all that are left are low."""
    logs: dict[Index, np.ndarray] = {}
    waiting: list[tuple[float, Index]] = []
    top = -np.inf
    fresh = [lattice.nearest(seed) for seed in seeds]
    while True:
        checkpoint()
        for index in fresh:
            if index not in logs:
                logs[index] = f(lattice.theta(index)) + lattice.log_volume(index)
                top = max(top, height := float(log_sum(logs[index][chosen])))
                heapq.heappush(waiting, (-height, index))
        if not (waiting and -waiting[0][0] > top - depth):
            break
        here = heapq.heappop(waiting)[1]
        fresh = [
            (*here[:axis], here[axis] + side, *here[axis + 1 :])
            for axis in range(len(here))
            for side in (-1, 1)
        ]
    order, edge = sorted(logs), {index for _, index in waiting}
    return Rule(
        lattice,
        np.array(order),
        np.array([logs[index] for index in order]),
        np.array([index in edge for index in order]),
    )
