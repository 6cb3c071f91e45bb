"""The user's choices for a functional regression, checked against the data."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from datetime import timedelta
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayesift.data.curves.grid import Curves
from bayesift.data.curves.points import kind_of, show
from bayesift.data.curves.predictors import Predictors, per_curve
from bayesift.data.errors import DataError
from bayesift.models.functional.priors import NIG, Adaptive, Region, check_count, check_number
from bayesift.models.proper import Proper

#: The number of intervals under the published prior, where nothing else sets it.
PUBLISHED_INTERVALS = 3


class Belief(NamedTuple):
    """A region as the grid points `first` to `last`. A `sign` of 0 is none."""

    first: int
    last: int
    strength: float
    sign: int
    matters: bool


@dataclass(frozen=True)
class Settings:
    """Plain values only, so that they can be saved. Each list has an entry for each curve.

    Attributes
    ----------
    n_intervals
        None where the number is learnt.
    max_half_width
        In mean steps of the curve's grid, or None.
    selected
        The covariates' terms that are not always in.
    """

    prior: Adaptive | NIG
    sampler: str
    n_intervals: list[int | None]
    max_half_width: list[float | None]
    beliefs: list[list[Belief]]
    selected: list[int]

    def to_dict(self) -> dict[str, Any]:
        return {**asdict(self), "published": isinstance(self.prior, NIG)}

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> "Settings":
        fields = {name: stored[name] for name in cls.__dataclass_fields__}
        prior = dict(stored["prior"])
        if prior.get("proper"):
            prior["proper"] = Proper(**prior["proper"])
        fields["prior"] = NIG(**prior) if stored["published"] else Adaptive(**prior)
        fields["beliefs"] = [[Belief(*belief) for belief in some] for some in stored["beliefs"]]
        return cls(**fields)


def make_settings(
    data: Predictors,
    *,
    prior: Any = None,
    sampler: str = "collapsed",
    n_intervals: Any = "auto",
    max_half_width: Any = None,
    regions: Any = None,
    select: Any = False,
) -> Settings:
    """Check the arguments of ``bayesift.functional`` that are not data."""
    if sampler not in ("collapsed", "gibbs"):
        raise DataError(f"sampler must be 'collapsed' or 'gibbs', not {sampler!r}.")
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
        else check_count("n_intervals", value, int(isinstance(prior, NIG)), "'auto' or ")
        for value in per_curve(n_intervals, names, "n_intervals", "auto").values()
    ]
    widths = per_curve(max_half_width, names, "max_half_width")
    beliefs = _beliefs(regions, data)
    if isinstance(prior, NIG):
        if len(names) > 1 or data.columns or any(beliefs):
            raise DataError(
                "The published prior and its Gibbs sampler take one curve, with no covariates, "
                "by or regions. Leave prior and sampler at their defaults to use those."
            )
        if prior.size and counts[0] not in (None, prior.size):
            raise DataError(
                f"n_intervals is {counts[0]}, and the prior is for {prior.size}. Make them agree."
            )
        counts = [counts[0] or check_count("K", prior.size or PUBLISHED_INTERVALS, 1)]
    elif sampler == "gibbs":
        raise DataError(
            "sampler='gibbs' is the published sampler, for the published prior. Pass "
            "prior=bs.priors.NIG(...), or use sampler='collapsed'."
        )
    steps = [_half_width(widths[name], data.curves[name]) for name in names]
    return Settings(prior, sampler, counts, steps, beliefs, _selected(select, data))


def in_steps(points: Any, grid: np.ndarray) -> np.ndarray:
    """Distances in mean steps of the grid, rounded so that comparing them ignores the units."""
    return np.round(np.asarray(points) / (np.ptp(grid) / (len(grid) - 1)), 5)


def _half_width(value: Any, curves: Curves) -> float | None:
    if value is None:
        return None
    if kind_of(curves.labels) != "numbers" and isinstance(value, timedelta | np.timedelta64):
        value = pd.Timedelta(value) / pd.Timedelta(days=1)
    steps = float(in_steps(check_number("max_half_width", value, 0), curves.grid))
    if steps < 0.99:
        raise DataError(
            f"max_half_width is {value:g}, less than the grid's step of {value / steps:g}. "
            "Give it in the units of t."
            if steps
            else f"max_half_width is {value:g}, far less than the grid's step. Use the units of t."
        )
    return steps


def _beliefs(regions: Any, data: Predictors) -> list[list[Belief]]:
    found: dict[str, list[Belief]] = {name: [] for name in data.curves}
    for key, some in regions.items() if isinstance(regions, Mapping) else [(None, regions)]:
        for region in _regions(some):
            name = data.name_of(key if region.curve is None else region.curve, "a region's curve")
            belief = _belief(region, data.curves[name])
            if belief.strength > 0:
                found[name].append(belief)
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


def _belief(region: Region, curves: Curves) -> Belief:
    grid, labels = curves.grid, curves.labels
    ends = np.sort(curves.to_numbers([region.start, region.end], "The ends of a region"))
    start, end = in_steps(ends - grid[0], grid)
    points = in_steps(grid - grid[0], grid)
    which = f"The region from {show(region.start)} to {show(region.end)}"
    # A region may run on to the round number just past the last point.
    if start <= -1 or end >= points[-1] + 1 or end < 0 or start > points[-1]:
        raise DataError(
            f"{which} reaches outside the domain, which runs from {show(labels[0])} to "
            f"{show(labels[-1])}. Give its ends in the units of t, within the domain."
        )
    inside = np.flatnonzero((start <= points) & (points <= end))
    if not len(inside):
        raise DataError(f"{which} holds no point of the grid. Widen it.")
    first, last = inside[[0, -1]].tolist()
    return Belief(first, last, float(region.strength), region.sign or 0, bool(region.matters))


def _selected(select: Any, data: Predictors) -> list[int]:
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
