"""Plots of a variable selection's coefficients."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullFormatter

from bayesift.analysis.display.printed import listed, probability
from bayesift.analysis.plots import drawing
from bayesift.analysis.plots.drawing import BLUE, GREY, ORANGE, GivenAxes, Panels
from bayesift.analysis.selection.plots import most_probable
from bayesift.analysis.selection.summary import standardising
from bayesift.data.errors import DataError

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from bayesift.analysis.selection.fit import SelectionFit

_LARGEST_LOG = 25.0


def _chosen(
    fit: SelectionFit, ci_prob: float, columns: Sequence[str] | str | None, most: int
) -> pd.DataFrame:
    """The summary of ``columns``, or of the likeliest candidates and then those always in."""
    problem = fit._problem
    summary = fit.summary(ci_prob).iloc[1 : len(problem.kernel_columns)]
    summary["factor"] = standardising(problem)
    summary["always"] = forced = problem.kernel_columns[1:] < problem.form.base
    if columns is None:
        likely = most_probable(summary["inclusion"][~forced], most, "max_columns").index
        columns = [*likely, *summary.index[forced]][:most]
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
    handles = []
    for suffix, label, colour, shift in (
        ("", "Averaged over the models", BLUE, -0.16),
        ("_given_inclusion", "If in the model", ORANGE, 0.16),
    ):
        ends = table[[name + suffix for name in ("mean", "lower", "upper")]].to_numpy().T
        ends = ends * (table["factor"].to_numpy() if standardised else 1.0)
        ends = np.exp(ends.clip(-_LARGEST_LOG, _LARGEST_LOG)) if family.ratio_name else ends
        axes.hlines(rows + shift, ends[1], ends[2], color=colour, linewidth=1.5)
        handles += axes.plot(ends[0], rows + shift, "o", color=colour, markersize=4, label=label)
    axes.axvline(float(bool(family.ratio_name)), color=GREY, linewidth=0.8, zorder=0)
    drawing.name_rows(axes, names)
    shown = np.where(table["always"], "always", list(map(probability, table["inclusion"])))
    beside = axes.secondary_yaxis("right")
    beside.set_yticks(rows, shown)
    beside.set_ylabel("Probability of inclusion")
    beside.tick_params(length=0)
    beside.spines["right"].set_visible(False)
    if family.ratio_name:
        axes.set_xscale("log")
        decades = np.log10(np.divide(*axes.get_xlim()[::-1]))
        axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if decades < 3 else (1,)))
        axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
        axes.xaxis.set_minor_formatter(NullFormatter())
        axes.set_xlabel(
            f"{family.ratio_name.capitalize()} for one {'sd' if standardised else 'unit'}"
        )
    else:
        axes.set_xlabel("Standardised coefficient" if standardised else "Coefficient")
    drawing.title(axes, f"Means and {100 * ci_prob:g}% intervals")
    drawing.legend_below(axes, handles)
    return axes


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
