"""Imputed values beside observed ones."""

import numpy as np
from matplotlib.axes import Axes

from bayesift.analysis.plots import drawing
from bayesift.analysis.plots.drawing import GREY, RED, GivenAxes, Panels
from bayesift.data.gaps import Gaps

_MOST_BARS, _BINS = 10, 20


def draw_imputed(gaps: Gaps, names: list[str], ax: GivenAxes) -> Panels:
    """A panel for each variable, with the shares of its observed and of its imputed values."""
    axes = drawing.panels(len(names), (3.0, 2.3), 4 if len(names) > 6 else 3, ax)
    for panel, name in zip(axes, names, strict=True):
        j = gaps.names.index(name)
        values, imputed = gaps.values[:, j], gaps.drawn[:, gaps.cells[1] == j]
        observed = values[~np.isnan(values)]
        levels = np.unique(np.r_[observed, imputed.ravel()])
        if name in gaps.labels or len(levels) <= _MOST_BARS:
            labels = gaps.labelled(j, levels) if name in gaps.labels else map("{:g}".format, levels)
            _bars(panel, levels, observed, imputed.ravel())
            drawing.name_columns(panel, labels)
        else:
            _histograms(panel, observed, imputed.ravel())
        drawing.title(panel, f"{drawing.label(name, 20)}: {imputed.shape[1]:,} missing")
    axes[0].set_ylabel("Share")
    axes[0].legend(frameon=False, fontsize="small")
    return drawing.one_or_all(axes)


def _bars(ax: Axes, levels: np.ndarray, observed: np.ndarray, imputed: np.ndarray) -> None:
    places = np.arange(len(levels))
    for values, colour, label in (observed, GREY, "observed"), (imputed, RED, "imputed"):
        counts = np.bincount(np.searchsorted(levels, values), minlength=len(levels))
        at = places + (0.2 if colour == RED else -0.2)
        ax.bar(at, counts / max(len(values), 1), 0.4, color=colour, alpha=0.7, label=label)
    ax.set_ylim(0, min(1.3 * ax.get_ylim()[1], 1))  # Leaves room for the legend.


def _histograms(ax: Axes, observed: np.ndarray, imputed: np.ndarray) -> None:
    """The outer hundredths fall in the end bins, so that one far value does not squash the rest."""
    ends = [np.quantile(values, [0.01, 0.99]) for values in (observed, imputed) if len(values)]
    edges = np.histogram_bin_edges(ends, _BINS)
    if np.all(observed % 1 == 0):  # Each bin gets as many whole numbers, or the bars form a comb.
        width = np.ceil(edges[1] - edges[0])
        edges = np.arange(np.floor(edges[0]) - 0.5, edges[-1] + width, width)
    for values, colour, label in (observed, GREY, "observed"), (imputed, RED, "imputed"):
        shares = np.histogram(values.clip(edges[0], edges[-1]), edges)[0] / max(len(values), 1)
        filled, alpha = (True, 0.4) if colour == GREY else (False, 1.0)
        ax.stairs(shares, edges, fill=filled, color=colour, alpha=alpha, lw=1.5, label=label)
