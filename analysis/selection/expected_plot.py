"""Observed against expected scores."""

from __future__ import annotations

from typing import TYPE_CHECKING

from bayesift.analysis.plots import drawing

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes

_STYLES = {
    "used": {"color": drawing.GREY, "s": 14, "alpha": 0.6},
    "reversed": {"color": drawing.BLUE, "s": 42, "marker": "s"},
    "set aside": {"color": drawing.RED, "s": 42, "marker": "D"},
}
_MOST_NAMED, _STRIKING = 5, 4.0


def plot_expected_scores(scores: pd.DataFrame, ax: Axes | None = None) -> Axes:
    """``scores`` is the table of ``SelectionFit.expected_scores``."""
    (axes,) = drawing.panels(1, (5.2, 5.0), ax=ax)
    axes.axline((0, 0), slope=1, color=drawing.GREY, linewidth=0.7, zorder=0)
    handles = [
        axes.scatter(rows["expected"], rows["observed"], label=kind.capitalize(), lw=0, **style)
        for kind, style in _STYLES.items()
        if len(rows := scores[scores["treatment"] == kind])
    ]
    worst = scores["residual"].abs().nlargest(_MOST_NAMED)
    for name, row in scores.loc[worst.index[worst > _STRIKING]].iterrows():
        place = row["expected"], row["observed"]
        axes.annotate(drawing.label(name, 22), place, (5, 4), textcoords="offset points", size=8)
    axes.set(xlabel="Expected z, given the other scores", ylabel="Observed z")
    drawing.title(axes, "Scores against their neighbours")
    drawing.legend_below(axes, handles)
    return axes
