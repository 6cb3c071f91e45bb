"""Plots for fine-mapping: inclusion along a chromosome or any axis, and expected z scores."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from bayesift.analysis.display.printed import counted
from bayesift.analysis.plots import drawing
from bayesift.data.errors import DataError
from bayesift.data.source import listing

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes
    from numpy.typing import ArrayLike

_MARKERS = "osD^v"
_MOST_NAMED = 12
_STYLES = {
    "used": {"color": drawing.GREY, "s": 14, "alpha": 0.6},
    "reversed": {"color": drawing.BLUE, "s": 42, "marker": "s"},
    "set aside": {"color": drawing.RED, "s": 42, "marker": "D"},
}
_MOST_ANNOTATED, _STRIKING = 5, 4.0


def plot_positions(
    inclusion: pd.Series,
    sets: pd.DataFrame,
    position: ArrayLike | Mapping[str, float],
    always: tuple[str, ...] = (),
    ax: Axes | None = None,
) -> Axes:
    """``position`` has a number or a date for each term, in order or by name."""
    x = _positions(position, inclusion.index, always)
    chance = inclusion[x.index]
    (axes,) = drawing.panels(1, (8.5, 3.8), ax=ax)
    rest = ~x.index.isin([term for terms in sets["terms"] for term in terms])
    many = len(x) > 2000
    # The crowd near 0 is small and, in a vector file, an image; what stands out is drawn large.
    sizes = np.where(chance[rest] > 0.05, 16, 3 if many else 9)
    dots = {"color": drawing.GREY, "alpha": 0.6, "linewidths": 0, "rasterized": many}
    handles = [axes.scatter(x[rest], chance[rest], sizes, label="In no set", **dots)]
    for i, (terms, lead) in enumerate(zip(sets["terms"], sets["lead"], strict=True)):
        lap, place = divmod(i, len(drawing.PALETTE))
        colour, marker = drawing.PALETTE[place], _MARKERS[lap % len(_MARKERS)]
        more = f" and {len(terms) - 1:,} more" if len(terms) > 1 else ""
        xs, ys = x[list(terms)], chance[list(terms)]
        axes.vlines(xs, 0, ys, color=colour, linewidth=0.7, alpha=0.6)
        style = {"color": colour, "marker": marker, "edgecolors": "white", "linewidths": 0.5}
        name = drawing.label(lead, 22) + more
        handles.append(axes.scatter(xs, ys, 42, label=name, zorder=3, clip_on=False, **style))
        # A set of many terms lies low, so a bar above the plot shows where it is.
        height = 1.06 + 0.03 * (i % 3)
        axes.plot([xs.min(), xs.max()], [height] * 2, color=colour, linewidth=3, marker="|")
    along = getattr(position, "name", None)
    axes.set(ylim=(-0.03, 1.16), yticks=np.linspace(0, 1, 6), ylabel="Inclusion probability")
    axes.set_xlabel("Position" if along is None else drawing.label(along))
    axes.spines["left"].set_bounds(0, 1)
    named = f", the first {_MOST_NAMED} named" if len(sets) > _MOST_NAMED else ""
    found = counted(len(sets), "credible set") if len(sets) else "No credible set"
    drawing.title(axes, f"{found} among {counted(len(x), 'term')}{named}")
    drawing.legend_below(axes, [*handles[1 : _MOST_NAMED + 1], handles[0]])
    return axes


def _positions(position: object, terms: pd.Index, always: tuple[str, ...]) -> pd.Series:
    """The position of each candidate term."""
    free = terms[~terms.isin(always)]
    if isinstance(position, Mapping):
        position = pd.Series(position)
    if isinstance(position, pd.Series) and position.index.astype(str).isin(terms).any():
        given = position.set_axis(position.index.astype(str))
        if given.index.has_duplicates:
            twice = listing(given.index[given.index.duplicated()].unique())
            raise DataError(f"position names {twice} more than once. Give one value for each term.")
        values = given.reindex(free)
    elif np.ndim(position) == 1 and np.size(position) in (len(terms), len(free)):  # type: ignore[arg-type]
        values = pd.Series(np.asarray(position))
        values = values.set_axis(terms if len(values) == len(terms) else free)[free]
    else:
        raise DataError(
            f"position must give a value for each of the {len(free):,} candidate terms, in their "
            "order or by name."
        )
    if not pd.api.types.is_datetime64_any_dtype(values):
        values = pd.to_numeric(values, errors="coerce").replace([np.inf, -np.inf], np.nan)
    if values.isna().any():
        lacking = listing(free[values.isna()])
        raise DataError(f"position has no number or date for {lacking}. Give one for each term.")
    return values


def plot_expected_scores(scores: pd.DataFrame, ax: Axes | None = None) -> Axes:
    """``scores`` is the table of ``SelectionFit.expected_scores``."""
    (axes,) = drawing.panels(1, (5.2, 5.0), ax=ax)
    axes.axline((0, 0), slope=1, color=drawing.GREY, linewidth=0.7, zorder=0)
    handles = [
        axes.scatter(rows["expected"], rows["observed"], label=kind.capitalize(), lw=0, **style)
        for kind, style in _STYLES.items()
        if len(rows := scores[scores["treatment"] == kind])
    ]
    worst = scores["residual"].abs().nlargest(_MOST_ANNOTATED)
    for name, row in scores.loc[worst.index[worst > _STRIKING]].iterrows():
        place = row["expected"], row["observed"]
        axes.annotate(drawing.label(name, 22), place, (5, 4), textcoords="offset points", size=8)
    axes.set(xlabel="Expected z, given the other scores", ylabel="Observed z")
    drawing.title(axes, "Scores against their neighbours")
    drawing.legend_below(axes, handles)
    return axes
