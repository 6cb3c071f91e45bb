"""The user's choices for a functional regression, checked against the data."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from datetime import timedelta
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from bayesift.data.arguments import check_above, check_choice
from bayesift.data.curves.grid import Curves
from bayesift.data.curves.inputs import MAX_POINTS, per_curve
from bayesift.data.curves.predictors import Predictors
from bayesift.data.errors import DataError
from bayesift.data.points import kind_of, show
from bayesift.models.families import Family, describe_family, family_from
from bayesift.models.functional.priors import NIG, Adaptive, Region, check_intervals
from bayesift.models.noise import noise_of
from bayesift.models.proper import Proper

Regions = Region | Sequence[Region | tuple[object, ...]]
Count = int | Literal["auto"]
Length = float | timedelta | None

SAMPLERS = ("collapsed", "gibbs")
#: The number of intervals under the published prior, where nothing else sets it.
PUBLISHED_INTERVALS = 3
# The gap that closes a circle may be this many times the grid's longest step.
_WIDEST_GAP = 2.5
# Points are printed to within this share of the shortest step, and pasted back as ends.
_PRINTED = 0.0501


class Belief(NamedTuple):
    """A region as the grid points `first` to `last`, which is T or more if it wraps.

    A `sign` of 0 is none.
    """

    first: int
    last: int
    strength: float
    sign: int
    matters: bool


@dataclass(frozen=True)
class Settings:
    """The choices that define the model and its sampler. Each list has an entry for each curve.

    Attributes
    ----------
    n_intervals
        None where the number is learnt.
    max_half_width
        In mean steps of the curve's grid, or None.
    selected
        The covariates' terms that are not always in.
    period
        In the units of the curve's grid, or None on a line.
    quadrature
        ``"cells"``, or ``"trapezoid"`` in a fit of format 1, whose end cells are halved.
    """

    prior: Adaptive | NIG
    sampler: str
    n_intervals: list[int | None]
    max_half_width: list[float | None]
    beliefs: list[list[Belief]]
    selected: list[int]
    family: Family
    period: list[float | None]
    quadrature: str = "cells"

    def to_dict(self) -> dict[str, Any]:
        plain = asdict(self) | {"family": describe_family(self.family)}
        return {**plain, "published": isinstance(self.prior, NIG)}

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> "Settings":
        fields = {name: stored[name] for name in cls.__dataclass_fields__}
        fields["family"] = family_from(stored["family"])
        prior = dict(stored["prior"])
        if prior.get("proper"):
            prior["proper"] = Proper(**prior["proper"])
        fields["prior"] = NIG(**prior) if stored["published"] else Adaptive(**prior)
        fields["beliefs"] = [[Belief(*belief) for belief in some] for some in stored["beliefs"]]
        return cls(**fields)


def make_settings(
    data: Predictors,
    *,
    prior: Adaptive | NIG | None = None,
    sampler: str = "collapsed",
    n_intervals: Count | Mapping[str, Count] = "auto",
    max_half_width: Length | Mapping[str, Length] = None,
    regions: Regions | Mapping[str, Regions] | None = None,
    select: bool | str | Sequence[str] = False,
    family: str | Family = "gaussian",
    period: Length | Mapping[str, Length] = None,
) -> Settings:
    """Check the arguments of ``bayesift.functional`` that are not data. `family` is not "auto"."""
    check_choice("sampler", sampler, SAMPLERS)
    family = family if isinstance(family, Family) else family_from(family)
    if prior is None:
        prior = NIG() if sampler == "gibbs" else Adaptive()
    if not isinstance(prior, Adaptive | NIG):
        raise DataError(
            f"prior must be bs.priors.Adaptive(...), bs.priors.NIG(...) or None, not {prior!r}."
        )
    names = list(data.curves)
    counts = [
        None
        if isinstance(value, str) and value == "auto"
        else check_intervals("n_intervals", value, int(isinstance(prior, NIG)), "'auto' or ")
        for value in per_curve(n_intervals, names, "n_intervals", "auto").values()
    ]
    widths = per_curve(max_half_width, names, "max_half_width")
    periods = _periods(period, data)
    _check_size(data, family, periods)
    beliefs = _beliefs(regions, data, periods)
    if isinstance(prior, NIG):
        _check_published(data, family, any(beliefs), any(periods.values()))
        if prior.size and counts[0] not in (None, prior.size):
            raise DataError(
                f"n_intervals is {counts[0]}, and the prior is for {prior.size}. Make them agree."
            )
        counts = [counts[0] or check_intervals("K", prior.size or PUBLISHED_INTERVALS, 1)]
    elif sampler == "gibbs":
        raise DataError(
            "sampler='gibbs' is the published sampler, for the published prior. Pass "
            "prior=bs.priors.NIG(...), or use sampler='collapsed'."
        )
    steps = [_half_width(widths[name], data.curves[name]) for name in names]
    selected = _selected(select, data)
    return Settings(prior, sampler, counts, steps, beliefs, selected, family, [*periods.values()])


def _check_published(data: Predictors, family: Family, regions: bool, period: bool) -> None:
    beyond = {
        "several curves": len(data.curves) > 1,
        "covariates or by": data.design or data.by,
        "a site, trend or season (see adjust=)": data.adjustment and data.adjustment.columns,
        "regions": regions,
        "period": period,
        f"the {family.name} family": not family.is_gaussian,
        "groups": data.rows.groups,
        "time": data.rows.time,
        "space or covariance": data.rows.proximity,
        "noise": data.rows.noise,
    }
    if found := [name for name, used in beyond.items() if used]:
        raise DataError(
            "The published prior (NIG) and its Gibbs sampler take one curve and an independent "
            f"gaussian response, and not {' or '.join(found)}. Leave prior and sampler at their "
            "defaults to use those."
        )


def in_steps(points: ArrayLike, grid: np.ndarray) -> np.ndarray:
    """Distances in mean steps of the grid, rounded so that comparing them ignores the units."""
    return np.round(np.asarray(points) / (np.ptp(grid) / (len(grid) - 1)), 5)


def _length(name: str, value: Any, curves: Curves) -> float:
    """A length in the units of the grid, which for dates are days."""
    if kind_of(curves.labels) != "numbers" and isinstance(value, timedelta | np.timedelta64):
        value = pd.Timedelta(value) / pd.Timedelta(days=1)
    check_above(name, value, 0)
    return float(value)


def _periods(period: Length | Mapping[str, Length], data: Predictors) -> dict[str, float | None]:
    periods = per_curve(period, list(data.curves), "period")
    for name, curves in data.curves.items():
        if periods[name] is None:
            continue
        periods[name] = length = _length("period", periods[name], curves)
        span, steps = np.ptp(curves.grid), np.diff(curves.grid)
        gap = in_steps(length - span, curves.grid)
        if not 0 <= gap <= _WIDEST_GAP * in_steps(steps.max(), curves.grid):
            raise DataError(
                f"period is {length:g}, and the grid spans {span:g}. The curves have to cover one "
                f"whole turn, which here would be about {span + np.median(steps):g}. Give period "
                "in the units of t, or in days for dates, or leave it out."
            )
    return periods


def _check_size(data: Predictors, family: Family, periods: dict[str, float | None]) -> None:
    """A circle doubles the Gram matrix's order. Other noise needs such a matrix for each chain."""
    points = sum(len(data.curves[name].grid) * (1 + bool(p)) for name, p in periods.items())
    plain = not noise_of(data.rows, family, len(data.index)).dependent and family.is_gaussian
    if points * (1 + len(data.levels)) * (1 if plain else 2) > MAX_POINTS:
        raise DataError(
            "The curves' points count twice with period, and twice with groups, time or a family "
            f"other than gaussian. That takes them past the limit of {MAX_POINTS:,}. Average "
            "neighbouring points."
        )


def _half_width(value: Length, curves: Curves) -> float | None:
    if value is None:
        return None
    value = _length("max_half_width", value, curves)
    steps = float(in_steps(value, curves.grid))
    if steps < 0.99:
        raise DataError(
            f"max_half_width is {value:g}, less than the grid's step of {value / steps:g}. "
            "Give it in the units of t."
            if steps
            else f"max_half_width is {value:g}, far less than the grid's step. Use the units of t."
        )
    return steps


def _beliefs(
    regions: Regions | Mapping[str, Regions] | None,
    data: Predictors,
    periods: dict[str, float | None],
) -> list[list[Belief]]:
    found: dict[str, list[Belief]] = {name: [] for name in data.curves}
    for key, some in regions.items() if isinstance(regions, Mapping) else [(None, regions)]:
        for region in _regions(some):
            name = data.name_of(key if region.curve is None else region.curve, "a region's curve")
            ends = stretch(data.curves[name], periods[name], region.start, region.end)
            if region.strength > 0:
                found[name].append(
                    Belief(*ends, float(region.strength), region.sign or 0, bool(region.matters))
                )
    return list(found.values())


def _regions(given: Any) -> list[Region]:
    if given is None:
        return []
    nested = isinstance(given, list | tuple) and all(
        isinstance(item, Region | list | tuple) for item in given
    )
    regions = []
    for item in given if nested else [given]:
        if isinstance(item, list | tuple) and 2 <= len(item) <= 4:
            item = Region(*item)
        if not isinstance(item, Region):
            raise DataError(
                "regions must be a list of bs.priors.Region(start, end, strength, sign), or of "
                f"such tuples, and holds {item!r}."
            )
        regions.append(item)
    return regions


def stretch(
    curves: Curves, period: float | None, start: object, end: object, noun: str = "region"
) -> tuple[int, int]:
    """The first and the last grid point from `start` to `end`. If it wraps, the last is ≥ T."""
    grid, labels = curves.grid, curves.labels
    ends = curves.to_numbers([start, end], f"The ends of a {noun}") - grid[0]
    points = in_steps(grid - grid[0], grid)
    which = f"The {noun} from {show(start)} to {show(end)}"
    slack = _PRINTED * in_steps(np.diff(grid).min(), grid)
    if period is None:
        start, end = in_steps(np.sort(ends), grid)
        # A region may run on to the round number just past the last point.
        outside = start <= -1 or end >= points[-1] + 1 or end < -slack or start > points[-1] + slack
    else:
        # It runs forwards from its start, through the end of the grid if need be.
        outside = np.ptp(ends) > period or ends.min() < -period or ends.max() > 2 * period
        ends[1] += period * (ends[1] < ends[0])
        turn = in_steps(period, grid)
        start, end = in_steps(ends, grid)
        start, end = np.array([start, end]) - turn * np.floor((start + slack) / turn)
        points = in_steps(np.append(grid, grid + period) - grid[0], grid)
    if outside:
        raise DataError(
            f"{which} reaches outside the domain, which runs from {show(labels[0])} to "
            f"{show(labels[-1])}. Give its ends in the units of t, within the domain."
        )
    inside = np.flatnonzero((start - slack <= points) & (points <= end + slack))[: len(grid)]
    if not len(inside):
        raise DataError(f"{which} holds no point of the grid. Widen it.")
    first, last = (inside[[0, -1]] - len(grid) * (inside[0] >= len(grid))).tolist()
    return first, last


def _selected(select: bool | str | Sequence[str], data: Predictors) -> list[int]:
    if select is None or (isinstance(select, bool | np.bool_) and not select):
        return []
    if data.design is None:
        raise DataError(
            "select chooses among the covariates, and there are none. Give covariates=."
        )
    if isinstance(select, bool | np.bool_):
        return list(range(len(data.design.terms)))
    names = select if pd.api.types.is_list_like(select) else [select]
    return sorted({data.design.term_index(name, "select") for name in names})
