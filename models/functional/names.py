"""The names and dimensions of the functional model's variables, which its fits share."""

from typing import Any

from bayesift.custom_steps.functional.layout import Layout
from bayesift.data.curves.predictors import LONE, Predictors, variable_suffix


def suffixes(data: Predictors) -> list[str]:
    """What follows ``X``, ``beta``, ``departure`` and ``t`` in the names, for each curve."""
    return [""] if list(data.curves) == [LONE] else [variable_suffix(name) for name in data.curves]


def free_variables(layout: Layout) -> dict[str, tuple[str, ...]]:
    """The dimensions of each variable of the regression itself, by role."""
    roles: dict[str, tuple[str, ...]] = {"sigma": ()} if layout.dispersion is None else {}
    roles |= {"intercept": (), "height": ("slot",)}
    if layout.published:
        return roles | {"center": ("slot",), "half_width": ("slot",)}
    roles |= {"ends": ("slot", "end"), "active": ("slot",), "g": ("scale",)}
    if len(layout.always):
        roles["slope_always"] = ("always_column",)
    if layout.n_terms:
        roles |= {"gamma": ("term",), "slope_raw": ("selectable_column",)}
    return roles


def coordinates(data: Predictors, layout: Layout, selected: list[int]) -> dict[str, Any]:
    """The labels along each dimension but that of the rows."""
    columns = data.columns
    coords: dict[str, Any] = {"slot": range(len(layout.kind_of_slot))}
    for suffix, curves in zip(suffixes(data), data.curves.values(), strict=True):
        labels = curves.labels.rename(None)
        # ArviZ cannot summarise along dates that have a time zone.
        coords["t" + suffix] = labels.tz_convert(None) if getattr(labels, "tz", None) else labels
    if not layout.published:
        coords["end"] = ["first", "last"]
        coords["scale"] = [f"curve {name}" for name in data.curves] + ["covariates"] * bool(
            selected
        )
    coords |= {
        "level": [str(level) for level in data.levels],
        "coefficient": columns,
        "always_column": [columns[j] for j in layout.always],
        "selectable_column": [c for j, c in enumerate(columns) if j not in layout.always],
        "term": [data.design.terms[j] for j in selected] if data.design else [],
    }
    return {name: labels for name, labels in coords.items() if len(labels)}
