"""Plots of a variable selection. Each returns its axes and shows nothing.

A plot with one panel returns an ``Axes``, and one with several a flat array of them. ``ax`` takes
as many axes of your own to draw on.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from matplotlib.colors import ListedColormap
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from bayesift.analysis.display.printed import counted
from bayesift.analysis.plots import drawing
from bayesift.analysis.plots.drawing import BLUE, GREY, PALETTE, RED, GivenAxes, Panels
from bayesift.data.arguments import check_count

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from bayesift.analysis.selection.fit import SelectionFit
_MARKERS = "os^vDPX<>"
_DASHES = ("-", "--", ":")


def plot_inclusion(fit: SelectionFit, max_terms: int, ax: Axes | None) -> Axes:
    inclusion = _candidates(fit)
    shown = most_probable(inclusion, max_terms, "max_terms")
    names, rows = list(shown.index), np.arange(len(shown))
    (axes,) = drawing.panels(1, drawing.rows_size(names, 5.2), ax=ax)
    axes.barh(rows, shown, height=0.7, color=BLUE)
    axes.axvline(0.5, color=GREY, linewidth=0.8, linestyle=":", zorder=0)
    marks = {"marker": "D", "markersize": 4.5, "color": "black", "markerfacecolor": "white"}
    prior = fit.prior_inclusion[names]
    handles = [Patch(color=BLUE, label="Posterior")]
    handles += axes.plot(prior, rows, linestyle="", clip_on=False, label="Prior", **marks)
    if fit.method == "mcmc":
        error = 2 * fit.diagnostics()["mcse"].reindex(names).fillna(0)
        label = "± 2 Monte Carlo errors"
        handles.append(axes.errorbar(shown, rows, xerr=error, fmt="none", color=RED, label=label))
    drawing.name_rows(axes, names)
    axes.set(xlim=(0, 1), xlabel="Inclusion probability")
    part = f"The {len(names)} most probable of {len(inclusion):,} terms"
    drawing.title(axes, part if len(names) < len(inclusion) else "Inclusion")
    drawing.legend_below(axes, handles)
    return axes


def plot_models(fit: SelectionFit, n: int, max_terms: int, ax: Axes | None) -> Axes:
    top, inclusion = fit.top_models(n), _candidates(fit)
    used = inclusion.index.isin({term for terms in top["terms"] for term in terms})
    candidates = inclusion[used] if used.any() and len(used) > max_terms else inclusion
    names = list(most_probable(candidates, max_terms, "max_terms").index)
    cells = np.column_stack([_signs(fit, terms, names) for terms in top["terms"]])
    total = np.r_[0, top["probability"].cumsum()]
    # The least probable are widened, or they would not show. The ticks follow suit.
    edges = np.r_[0, np.maximum(np.diff(total), total[-1] / max(60, 3 * len(top))).cumsum()]

    (axes,) = drawing.panels(1, drawing.rows_size(names, 6.0), ax=ax)
    kinds = {"Out": "#F2F2F2", "Positive": BLUE, "Negative": RED, "Several columns": GREY}
    colours = ListedColormap(list(kinds.values()))
    lines = np.arange(len(names) + 1) - 0.5
    axes.pcolormesh(edges, lines, cells, cmap=colours, vmin=-0.5, vmax=3.5)
    axes.hlines(lines, 0, edges[-1], color="white", linewidth=1.5)
    axes.vlines(edges, lines[0], lines[-1], color="white", linewidth=min(0.8, 16 / len(top)))
    ticks = [
        tick
        for tick in MaxNLocator(8, steps=[1, 2, 5, 10]).tick_values(0, total[-1])
        if tick < total[-1] * (1 + 1e-9)
    ]
    axes.set_xticks(np.interp(ticks, total, edges), [f"{tick:.3g}" for tick in ticks])
    drawing.name_rows(axes, names)
    axes.spines["left"].set_visible(False)
    axes.set(xlim=(0, edges[-1]), xlabel="Cumulative posterior probability")
    hidden = used.sum() - inclusion.index[used].isin(names).sum()
    more = f"; {counted(hidden, 'more term')} not shown" if hidden else ""
    drawing.title(axes, f"The best {counted(len(top), 'model')}{more}")
    patches = [Patch(color=colour, label=kind) for kind, colour in kinds.items()]
    drawing.legend_below(axes, [patches[kind] for kind in np.unique(cells)])
    return axes


def _signs(fit: SelectionFit, terms: Sequence[str], names: Sequence[str]) -> list[int]:
    """For each name: 0 if it is out, 1 if positive, 2 if negative, 3 if it has several columns."""
    design, rough = fit.table.design, fit._posterior.model_mode(fit._model(terms, "terms"))
    means = dict(zip(fit._columns, rough, strict=True))

    def kind(name: str) -> int:
        columns = np.flatnonzero(design.term_of_column == design.terms.index(name))
        return 3 if len(columns) > 1 else 1 + int(means[design.columns[columns[0]]] < 0)

    return [kind(name) if name in terms else 0 for name in names]


def plot_size(fit: SelectionFit, ax: Axes | None) -> Axes:
    size = fit.model_size()
    if len(size) > 31:
        likely = size.index[size["posterior"] > 1e-3 * size["posterior"].max()]
        size = size.loc[likely[0] - 3 : likely[-1] + 3]
    (axes,) = drawing.panels(1, (5.6, 3.6), ax=ax)
    handles = [axes.bar(size.index, size["posterior"], color=BLUE, label="Posterior")]
    marks = {"marker": "D", "markersize": 4, "markerfacecolor": "white", "linewidth": 0.8}
    handles += axes.plot(size.index, size["prior"], color="black", label="Prior", **marks)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.set(xlabel="Number of candidate terms in the model", ylabel="Probability")
    drawing.title(axes, "Model size")
    drawing.legend_below(axes, handles)
    return axes


def plot_convergence(fit: SelectionFit, max_terms: int, ax: GivenAxes) -> np.ndarray:
    rank = _candidates(fit)
    if fit.method == "mcmc":
        worst = fit.diagnostics()["r_hat"].nlargest(max_terms // 2)
        rank[worst.index[worst > 1.05]] += 1
    names = list(most_probable(rank, max_terms, "max_terms").index)
    names.sort(key=lambda name: -fit.inclusion[name])
    width, height = drawing.rows_size(names, 8.4)
    left, right = panels = drawing.panels(2, (width / 2, max(height, 3.4)), 2, ax)
    drawing.draw_chains(left, fit._size_draws, "Terms in the model")
    left.yaxis.set_major_locator(MaxNLocator(integer=True))
    verdict = "Converged" if fit.converged else "Not converged"
    drawing.title(left, "Exact fit: independent draws" if fit.method != "mcmc" else verdict)

    rows = np.arange(len(names))
    right.barh(rows, fit.inclusion[names], height=0.7, color="#DDDDDD")
    shares = np.column_stack([fit.indicator_draws(name).mean(axis=1) for name in names])
    offsets = np.linspace(-0.3, 0.3, len(shares) + 2)[1:-1]
    for chain, share in enumerate(shares):
        colour = PALETTE[chain % len(PALETTE)]
        right.plot(share, rows + offsets[chain], "o", color=colour, markersize=3.5, clip_on=False)
    drawing.name_rows(right, names)
    right.set(xlim=(0, 1), xlabel="Inclusion (bar), and in each chain (dots)")
    drawing.title(right, "Agreement between chains")
    return panels


def _candidates(fit: SelectionFit) -> pd.Series:
    return fit.inclusion.drop(list(fit.always))


def most_probable(values: pd.Series, count: int, argument: str) -> pd.Series:
    """The ``count`` greatest, ties in their own order."""
    count = check_count(argument, count)
    return values.iloc[np.argsort(-values.to_numpy().round(9), kind="stable")[:count]]


def plot_sensitivity(
    by_prior: pd.DataFrame, by_g: pd.DataFrame, terms: list[str], ax: GivenAxes
) -> Panels:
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
    ax.set(xlim=(-0.02, 1.02), xlabel="Inclusion probability")
    drawing.title(ax, "Across priors")
    drawing.legend_below(ax, handles, 3)


def _along_g(ax: Axes, by_g: pd.DataFrame, terms: list[str]) -> None:
    ax.axhline(0.5, color=GREY, linewidth=0.8, linestyle=":")
    handles = []
    for i, label in enumerate(drawing.labels(terms)):
        style: Any = {"color": PALETTE[i % len(PALETTE)], "ls": _DASHES[i // len(PALETTE) % 3]}
        handles += ax.plot(by_g.loc[terms[i]], marker=".", lw=1.2, label=label, **style)
    ax.set(xscale="log", xlabel="g", ylim=(-0.02, 1.02), ylabel="Inclusion probability")
    drawing.title(ax, "Along a fixed g")
    names = [str(handle.get_label()) for handle in handles]
    ax.legend(
        handles, names, loc="upper left", bbox_to_anchor=(1, 1), frameon=False, fontsize="small"
    )
