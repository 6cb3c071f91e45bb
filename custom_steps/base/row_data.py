"""What is known of a part's rows, as the arrays that a model holds in ``pm.Data``. Free of PyMC."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Protocol

import numpy as np

from bayesift.custom_steps.base.nuisance import names_by_grouping
from bayesift.data.rows import Rows


class NoiseStructure(Protocol):
    """What the chains need of a :class:`bayesift.models.noise.Noise`, which documents it."""

    names: tuple[str, ...]
    dependent: bool

    def constrain(self, theta: np.ndarray) -> np.ndarray: ...
    def log_prior(self, theta: np.ndarray) -> float: ...
    def log_det(self, values: np.ndarray) -> float: ...
    def whiten(self, values: np.ndarray, columns: np.ndarray) -> np.ndarray: ...
    def summarised(self, columns: np.ndarray) -> Callable[[np.ndarray], np.ndarray]: ...
    def draw_effects(
        self, values: np.ndarray, residuals: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray: ...


def group_roles(rows: Rows) -> list[str]:
    """The role of each grouping's codes."""
    return names_by_grouping("group", rows.groups)


def row_arrays(rows: Rows) -> dict[str, np.ndarray]:
    """Those that the rows have of trials, offsets, events, groups, times and so on, by role."""
    arrays = {"trials": rows.trials, "offset": rows.offset, "event": rows.event}
    arrays |= {"entry": rows.entry, "strata": rows.strata_codes}
    arrays |= {role: g.codes for role, g in zip(group_roles(rows), rows.groups, strict=True)}
    if (time := rows.time) is not None:
        arrays["time"] = time.values.astype(float)
        arrays["series"] = None if time.series is None else time.series.codes
    return {role: array for role, array in arrays.items() if array is not None}


def rows_with(declared: Rows, arrays: Mapping[str, np.ndarray]) -> Rows:
    """Rows of the declared kind, with the same names and levels, from arrays by role.

    A grouping that has no array is left out. Places and relatedness stay as they were declared.
    """
    groups = tuple(
        replace(grouping, codes=np.asarray(arrays[role], np.int64))
        for grouping, role in zip(declared.groups, group_roles(declared), strict=True)
        if role in arrays
    )
    if (time := declared.time) is not None:
        series = time.series and replace(time.series, codes=np.asarray(arrays["series"], np.int64))
        time = replace(time, values=arrays["time"], series=series)
    rows = Rows(arrays.get("trials"), arrays.get("offset"), groups, time, declared.classes)
    strata = declared.strata and replace(declared.strata, codes=arrays["strata"].astype(np.int64))
    rows = replace(rows, event=arrays.get("event"), entry=arrays.get("entry"), strata=strata)
    precisions = None if declared.precisions is None else arrays.get("weights")
    rows = replace(rows, proximity=declared.proximity)
    return replace(rows, recipe=declared.recipe, noise=declared.noise, precisions=precisions)
