"""What the plots of both models share: colours, labels that stay text, and common panels.

Nothing here changes matplotlib's global settings, so a user's style still applies.
"""

from __future__ import annotations

import textwrap
from collections.abc import Iterable, Sequence
from typing import Any, TypeAlias

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.text import Text
from matplotlib.transforms import ScaledTranslation
from numpy.typing import ArrayLike
from scipy.special import ndtri

from bayesift.analysis.display.printed import printable, shortened

#: A user's own axes to draw on, one for each panel.
GivenAxes: TypeAlias = Axes | ArrayLike | None
#: One panel, or a flat array of several.
Panels: TypeAlias = Axes | np.ndarray

# Okabe and Ito's colours, which stay apart under the common kinds of colour blindness.
BLUE, RED, GREEN, ORANGE = "#0072B2", "#D55E00", "#009E73", "#E69F00"
PALETTE = (BLUE, RED, GREEN, ORANGE, "#CC79A7", "#56B4E9", "#000000", "#8C6D31")
GREY = "#6E6E6E"
_MOST_POINTS = 5000
# The usual width of a letter in a tick label, and the height of a line, in inches.
_LETTER, _LINE = 0.08, 0.17


def plain(text: object) -> str:
    """``text`` as matplotlib will show it letter for letter, with no mathematics between ``$``."""
    return printable(text).replace("$", r"\$")


def labels(names: Iterable[object], width: int = 36) -> list[str]:
    """Names wrapped to ``width``, and cut past about two lines if they then still differ."""
    wrapped = (textwrap.wrap(name, width) or [""] for name in shortened(names, 2 * width))
    return ["\n".join(map(plain, lines)) for lines in wrapped]


def label(name: object, width: int = 60) -> str:
    return labels([name], width)[0]


def panels(
    count: int, size: tuple[float, float], columns: int = 1, ax: GivenAxes = None, **options: Any
) -> np.ndarray:
    """``count`` axes in a flat array: the user's own, or new ones of ``size`` inches each."""
    if ax is not None:
        given = np.array(ax, dtype=object).ravel()
        if len(given) != count:
            raise ValueError(f"This plot has {count} panels, but ax holds {len(given)}.")
        return given
    columns = min(columns, count)
    rows = -(-count // columns)
    figsize = (size[0] * columns, size[1] * rows)
    _, grid = plt.subplots(
        rows, columns, figsize=figsize, layout="constrained", squeeze=False, **options
    )
    for axes in grid.flat:
        axes.spines[["top", "right"]].set_visible(False)
    for spare in grid.flat[count:]:
        spare.remove()
    return grid.ravel()[:count]


def one_or_all(axes: np.ndarray) -> Panels:
    """What a plot returns: its only panel, or else the array of them."""
    return axes[0] if len(axes) == 1 else axes


def title(ax: Axes, text: str) -> None:
    ax.set_title(text, loc="left", fontsize="medium")


def legend_below(ax: Axes, handles: Sequence[Artist], columns: int = 4) -> None:
    """A legend under the axis label, where it can hide no data."""
    ticks = max(map(_height, ax.get_xticklabels()), default=_LINE)
    inches = 0.11 + ticks + _height(ax.xaxis.label)
    place = ax.transAxes + ScaledTranslation(0, -inches, ax.figure.dpi_scale_trans)
    ax.legend(
        handles,
        [str(handle.get_label()) for handle in handles],
        loc="upper center",
        bbox_to_anchor=(0.5, 0),
        bbox_transform=place,
        ncols=columns,
        frameon=False,
        fontsize="small",
    )


def name_rows(ax: Axes, names: Sequence[object]) -> None:
    """Label the rows 0, 1, ... from the top down."""
    ax.set_yticks(range(len(names)), labels(names))
    ax.set_ylim(len(names) - 0.4, -0.6)
    ax.tick_params(axis="y", length=0, pad=6)


def name_columns(ax: Axes, names: Iterable[object]) -> None:
    """Label the columns 0, 1, ... from the left, upright if the labels would otherwise touch."""
    texts = labels(names, 14)
    inches = ax.bbox.width / ax.figure.dpi
    crowded = _LETTER * _longest_line(texts) * len(texts) > inches
    ax.set_xticks(range(len(texts)), texts, rotation=90 * crowded)
    ax.set_xlim(-0.6, len(texts) - 0.4)


def _longest_line(texts: Iterable[str]) -> int:
    return max(len(line) for text in texts for line in text.split("\n"))


def _height(text: Text) -> float:
    """In inches, whether it lies flat or stands upright."""
    if text.get_rotation():
        return _LETTER * _longest_line([text.get_text()])
    return _LINE * (text.get_text().count("\n") + 1)


def rows_size(names: Sequence[object], width: float) -> tuple[float, float]:
    """Inches for a panel ``width`` wide, with room for a labelled row for each name."""
    texts = labels(names)
    lines = max(text.count("\n") for text in texts) + 1
    return width + _LETTER * _longest_line(texts), 1.5 + (0.07 + _LINE * lines) * len(names)


def draw_residuals(
    fitted: ArrayLike, residuals: ArrayLike, ylabel: str, ax: GivenAxes
) -> np.ndarray:
    """Residuals against the fitted values, and against the quantiles of a normal."""
    left, right = axes = panels(2, (4.2, 3.4), 2, ax)
    fitted, residuals = np.asarray(fitted), np.asarray(residuals)
    n = len(residuals)
    order = np.argsort(residuals)
    ranks = np.arange(n)
    if n > _MOST_POINTS:
        # The tails are what one looks for, so they are kept whole.
        even = np.linspace(0, n - 1, _MOST_POINTS - 200).astype(int)
        ranks = np.unique(np.r_[ranks[:100], even, ranks[-100:]])
    shown = order[ranks]
    dots = {"s": 14 if n < 1000 else 4, "color": BLUE, "alpha": 0.6, "linewidths": 0}
    left.axhline(0, color=GREY, linewidth=0.8)
    left.scatter(fitted[shown], residuals[shown], **dots)
    left.set(xlabel="Fitted value", ylabel=ylabel)
    part = "" if len(shown) == n else f" ({len(shown):,} of {n:,} rows)"
    title(left, f"Residuals{part}")

    quantiles = ndtri((ranks + 0.5) / n)
    ends = quantiles[[0, -1]]
    right.plot(ends, residuals.mean() + residuals.std() * ends, color=GREY, linewidth=0.8)
    right.scatter(quantiles, residuals[shown], **dots)
    right.set(xlabel="Normal quantile", ylabel=ylabel)
    title(right, "Against a normal distribution")
    return axes


def draw_chains(ax: Axes, draws: np.ndarray, ylabel: str) -> None:
    """The trace of each chain of a (chain, draw) array, under its moving average."""
    window = max(1, draws.shape[1] // 25)
    for chain, values in enumerate(draws):
        colour = PALETTE[chain % len(PALETTE)]
        ax.plot(values, color=colour, linewidth=0.4, alpha=0.25)
        average = np.convolve(values, np.full(window, 1 / window), "valid")
        ax.plot(np.arange(len(average)) + (window - 1) / 2, average, color=colour, lw=1.2, zorder=3)
    ax.set(xlabel="Draw (a colour for each chain)", ylabel=ylabel)
    ax.margins(x=0)
