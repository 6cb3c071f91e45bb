"""Plots of a variable selection's coefficients."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullFormatter

from bayesift.analysis.display.printed import listed, number, probability
from bayesift.analysis.original_scale import transform_of
from bayesift.analysis.plots import drawing
from bayesift.analysis.plots.drawing import BLUE, GREY, ORANGE, PALETTE, GivenAxes, Panels
from bayesift.analysis.prediction import Scale
from bayesift.analysis.selection.effects import By, effect_table, levels_of, variable_named
from bayesift.analysis.selection.plots import most_probable
from bayesift.analysis.selection.printed_effects import spline_terms
from bayesift.analysis.selection.summary import standardising
from bayesift.data.arguments import check_count
from bayesift.data.errors import DataError
from bayesift.data.tables.expression import columns_of

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from bayesift.analysis.selection.fit import SelectionFit

_LARGEST_LOG, _CURVE_POINTS = 25.0, 31


def _chosen(
    fit: SelectionFit, ci_prob: float, columns: Sequence[str] | str | None, most: int
) -> pd.DataFrame:
    """The summary of ``columns``, or of the exposures, the likeliest candidates and the forced-in.

    A spline's columns are shown only if they are named, or if there are no others.
    """
    problem = fit._problem
    summary = fit.summary(ci_prob).loc[list(problem.table.design.columns)]
    summary["factor"] = standardising(problem)
    summary["always"] = forced = problem.kernel_columns[1:] < problem.form.base
    if columns is None:
        most = check_count("max_columns", most)
        likely = most_probable(summary["inclusion"][~forced], len(summary), "max_columns").index
        design = fit.table.design
        exposed = np.isin(np.array(design.terms, object)[design.term_of_column], fit.exposure)
        bases = set(summary.index[np.isin(design.term_of_column, spline_terms(design))])
        ranked = dict.fromkeys([*summary.index[exposed], *likely, *summary.index[forced]])
        columns = ([name for name in ranked if name not in bases] or list(ranked))[:most]
    names = [columns] if isinstance(columns, str) else list(columns)
    if (unknown := [name for name in names if name not in summary.index]) or not names:
        known = listed(list(summary.index))
        raise DataError(f"columns must name some of {known}; it has {listed(unknown) or 'none'}.")
    return summary.loc[names]


def plot_forest(
    fit: SelectionFit,
    columns: Sequence[str] | str | None,
    max_columns: int,
    ax: Axes | None,
    ci_prob: float,
    standardised: bool,
) -> Axes:
    table, family = _chosen(fit, ci_prob, columns, max_columns), fit._problem.family
    names, rows = list(table.index), np.arange(len(table))
    width, height = drawing.rows_size(names, 5.8)
    (axes,) = drawing.panels(1, (width, 1.1 * height), ax=ax)
    X = fit.table.X[:, fit._columns.get_indexer(names) - 1]
    binary = np.isin(X, (0, 1)).all(axis=0) & standardised
    factor, handles = table["factor"].to_numpy() if standardised else np.ones(len(names)), []
    # One sd of a 0/1 column is a change that no row can make.
    factor = np.where(binary, 1 / fit.table.y.std() if family.has_scale else 1.0, factor)
    per = ("one sd" + " (or from 0 to 1)" * bool(binary.any())) if standardised else "one unit"
    for suffix, label, colour, shift in (
        ("", "Averaged over the models", BLUE, -0.16),
        ("_given_inclusion", "If in the model", ORANGE, 0.16),
    ):
        ends = table[[name + suffix for name in ("mean", "lower", "upper")]].to_numpy().T
        ends = ends * factor
        ends = np.exp(ends.clip(-_LARGEST_LOG, _LARGEST_LOG)) if family.ratio_name else ends
        axes.hlines(rows + shift, ends[1], ends[2], color=colour, linewidth=1.5)
        handles += axes.plot(ends[0], rows + shift, "o", color=colour, markersize=4, label=label)
    axes.axvline(float(bool(family.ratio_name)), color=GREY, linewidth=0.8, zorder=0)
    drawing.name_rows(axes, names)
    shown = np.where(table["always"], "always", list(map(probability, table["inclusion"])))
    beside = axes.secondary_yaxis("right")
    beside.set_yticks(rows, shown)
    beside.set_ylabel("Inclusion probability")
    beside.tick_params(length=0)
    beside.spines["right"].set_visible(False)
    if family.ratio_name:
        axes.set_xscale("log")
        decades = np.log10(np.divide(*axes.get_xlim()[::-1]))
        axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if decades < 3 else (1,)))
        axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
        axes.xaxis.set_minor_formatter(NullFormatter())
        axes.set_xlabel(f"{family.ratio_name.capitalize()} for {per}")
    else:
        in_sds = standardised and family.has_scale
        axes.set_xlabel(f"Change{', in sds of the response,' * in_sds} for {per}")
    drawing.title(axes, f"Means and {100 * ci_prob:g}% intervals")
    drawing.legend_below(axes, handles)
    return axes


def plot_effect(
    fit: SelectionFit, name: str, at: object, by: By, ci_prob: float, scale: Scale, ax: Axes | None
) -> Axes:
    """A curve over a rug of the data, or a point and an interval for each level."""
    name = variable_named(fit.table.design, name, "name")
    is_curve = levels_of(fit.table, name) is None
    if is_curve and at is None:
        low, high = np.quantile(fit.table.variable(name), [0.02, 0.98])
        at = np.linspace(low, high, _CURVE_POINTS)
    table = effect_table(fit, name, at, by, ci_prob, scale)
    parts = [(None, table)] if by is None else list(table.groupby(level=0, sort=False))
    (axes,), handles = drawing.panels(1, (5.8, 4.0), ax=ax), []
    for i, (level, part) in enumerate(parts):
        shown = number(level) if isinstance(level, float) else level
        label = drawing.label(f"{table.index.names[0]} = {shown}", 30)
        colour, values = PALETTE[i % len(PALETTE)], part.index.get_level_values(-1)
        if is_curve:
            x, part = np.sort(values), part.iloc[np.argsort(values)]
            axes.fill_between(x, part["lower"], part["upper"], color=colour, alpha=0.18, lw=0)
        else:
            x = np.arange(len(part)) + 0.5 * ((i + 0.5) / len(parts) - 0.5)
            axes.vlines(x, part["lower"], part["upper"], color=colour, linewidth=1.5)
        handles += axes.plot(x, part["mean"], "-" if is_curve else "o", color=colour, label=label)
    if is_curve:
        rug = np.quantile(fit.table.variable(name), np.linspace(0, 1, 200), method="nearest")
        rug = rug[(rug >= x[0]) & (rug <= x[-1])]
        style = {"color": GREY, "alpha": 0.4, "transform": axes.get_xaxis_transform()}
        axes.vlines(rug, 0, 0.025, linewidth=0.7, **style)
    else:
        drawing.name_columns(axes, [number(v) if isinstance(v, float) else v for v in values])
    axes.set(xlabel=drawing.label(name), ylabel=drawing.label(_predicted(fit, scale), 40))
    drawing.title(axes, f"Average prediction, with {100 * ci_prob:g}% intervals")
    if by is not None:
        drawing.legend_below(axes, handles, 3)
    return axes


def _predicted(fit: SelectionFit, scale: Scale) -> str:
    """What a prediction on some scale is of."""
    family, name = fit._problem.family, fit.table.design.response
    if scale == "original":
        return next(columns_of(transform_of(fit._responses) or {}))
    if scale == "link":
        return (family.link_units or name).removeprefix("the ")
    if family.has_risk_sets:
        return f"{family.ratio_name} to the average row".capitalize()
    if family.mean_is_probability:
        return f"Probability of {name}" + (f" = {fit.classes[1]}" if fit.classes else "")
    return name


def plot_coefficients(
    fit: SelectionFit, columns: Sequence[str] | str | None, max_columns: int, ax: GivenAxes
) -> Panels:
    summary = _chosen(fit, 0.95, columns, max_columns)
    names = list(summary.index)
    per_row = 4 if len(names) > 9 else 2 if len(names) == 4 else 3
    panels = drawing.panels(len(names), (2.5, 2.0), per_row, ax, sharey=True)
    for axes, name, label in zip(panels, names, drawing.labels(names, 24), strict=True):
        row = summary.loc[name]
        if (slab := _slab(fit._draws_of(name).ravel(), row)) is not None:
            x, height = slab
            axes.fill_between(x, row["inclusion"] * height, color=BLUE, alpha=0.25, linewidth=0)
            axes.plot(x, row["inclusion"] * height, color=BLUE, linewidth=1.2)
        axes.vlines(0, 0, 1 - row["inclusion"], color="black", linewidth=2.5)
        axes.set_ylim(0, 1.05)
        axes.xaxis.set_major_locator(MaxNLocator(4))
        axes.ticklabel_format(axis="x", scilimits=(-3, 4))
        drawing.title(axes, f"{label}\nP(in) = {probability(row['inclusion'])}")
    for axes in panels[::per_row]:
        axes.set_ylabel("Probability")
    return drawing.one_or_all(panels)


def _slab(draws: np.ndarray, row: pd.Series) -> tuple[np.ndarray, np.ndarray] | None:
    """The density given inclusion, with a peak of 1: smoothed draws, or a normal if too few."""
    mean, sd = row["mean_given_inclusion"], row["sd_given_inclusion"]
    if not 0 < sd < np.inf:
        return None
    z, inside = np.linspace(-4, 4, 201), (draws[draws != 0] - mean) / sd
    if len(inside) < 100:
        return mean + sd * z, np.exp(-(z**2) / 2)
    bandwidth = 1.06 * len(inside) ** -0.2
    height = np.exp(-(((z[:, None] - inside) / bandwidth) ** 2) / 2).sum(axis=1)
    return mean + sd * z, height / height.max()
