"""The plot of a sensitivity analysis."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayesift.analysis.plots import drawing
from bayesift.analysis.plots.drawing import GREY, PALETTE

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MARKERS = "os^vDPX<>"
_DASHES = ("-", "--", ":")


def plot_sensitivity(by_prior: pd.DataFrame, by_g: pd.DataFrame, terms: list[str], ax: Any) -> Any:
    count = 2 if len(by_g.columns) else 1
    width, height = drawing.rows_size(terms, 4.8)
    panels = drawing.panels(count, (width, max(height, 3.6) + 0.5), 2, ax)
    _across_priors(panels[0], by_prior, terms)
    if count == 2:
        _along_g(panels[1], by_g, terms)
    return drawing.one_or_all(panels)


def _across_priors(ax: Axes, by_prior: pd.DataFrame, terms: list[str]) -> None:
    table, rows = by_prior.loc[terms], np.arange(len(terms))
    ax.hlines(rows, table.min(axis=1), table.max(axis=1), color="#E4E4E4", linewidth=11)
    ax.axvline(0.5, color=GREY, linewidth=0.8, linestyle=":")
    handles = []
    offsets = np.linspace(-0.25, 0.25, table.shape[1] + 2)[1:-1]
    for i, label in enumerate(drawing.labels(table.columns, 22)):
        style: Any = {"marker": _MARKERS[i % len(_MARKERS)], "color": PALETTE[i % len(PALETTE)]}
        handles += ax.plot(table.iloc[:, i], rows + offsets[i], ls="", ms=4, label=label, **style)
    drawing.name_rows(ax, terms)
    ax.set(xlim=(-0.02, 1.02), xlabel="Probability of inclusion")
    drawing.title(ax, "Across priors")
    drawing.legend_below(ax, handles, 3)


def _along_g(ax: Axes, by_g: pd.DataFrame, terms: list[str]) -> None:
    ax.axhline(0.5, color=GREY, linewidth=0.8, linestyle=":")
    handles = []
    for i, label in enumerate(drawing.labels(terms)):
        style: Any = {"color": PALETTE[i % len(PALETTE)], "ls": _DASHES[i // len(PALETTE) % 3]}
        handles += ax.plot(by_g.loc[terms[i]], marker=".", lw=1.2, label=label, **style)
    ax.set(xscale="log", xlabel="g", ylim=(-0.02, 1.02), ylabel="Probability of inclusion")
    drawing.title(ax, "Along a fixed g")
    names = [str(handle.get_label()) for handle in handles]
    ax.legend(
        handles, names, loc="upper left", bbox_to_anchor=(1, 1), frameon=False, fontsize="small"
    )
