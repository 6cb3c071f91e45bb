"""Plots of a response against what a fit of either method expects of it."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from scipy.optimize import isotonic_regression

from bayesift.analysis.plots import drawing
from bayesift.analysis.plots.drawing import BLUE, GREY, RED
from bayesift.data.arguments import check_count

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from numpy.typing import ArrayLike

_MOST_BARS = 40
_SIMULATIONS = 200


def draw_predicted(
    predicted: ArrayLike, observed: np.ndarray, name: str, kind: str, ax: Axes | None
) -> Axes:
    """The response against its predictions, which are of some ``kind``."""
    (axes,) = drawing.panels(1, (4.4, 4.2), ax=ax)
    x = np.asarray(predicted)
    ends = [min(x.min(), observed.min()), max(x.max(), observed.max())]
    axes.plot(ends, ends, color=GREY, linewidth=0.8)
    many = len(x) > 1000
    axes.scatter(x, observed, s=4 if many else 14, color=BLUE, alpha=0.6, lw=0, rasterized=many)
    axes.set(xlabel=kind, ylabel="Observed")
    drawing.title(axes, drawing.label(name, 44))
    return axes


def draw_calibration(
    probability: np.ndarray, y: np.ndarray, trials: np.ndarray | None, ax: Axes | None
) -> Axes:
    """The isotonic regression of events on probabilities, which needs no choice of bins.

    The band is where it would lie if the probabilities were right.
    """
    (axes,) = drawing.panels(1, (4.6, 4.8), ax=ax)
    x, place = np.unique(probability, return_inverse=True)
    counts = np.bincount(place, trials).astype(np.int64)
    shown = np.unique(np.linspace(0, len(x) - 1, 1000).astype(int))

    def curve(events: np.ndarray) -> np.ndarray:
        return isotonic_regression(events / counts, weights=counts).x[shown]

    rng = np.random.default_rng(0)
    curves = [curve(rng.binomial(counts, x)) for _ in range(_SIMULATIONS)]
    low, high = np.quantile(curves, [0.025, 0.975], axis=0)
    axes.plot(x[[0, -1]], x[[0, -1]], color=GREY, linewidth=0.8)
    band = axes.fill_between(x[shown], low, high, color=GREY, alpha=0.2, lw=0, label="95% if right")
    (line,) = axes.plot(x[shown], curve(np.bincount(place, y)), color=BLUE, label="Observed")
    axes.set(xlabel="Predicted probability", ylabel="Share of events")
    drawing.title(axes, "Calibration")
    drawing.legend_below(axes, [line, band])
    return axes


def draw_rootogram(y: np.ndarray, replicates: np.ndarray, name: str, ax: Axes | None) -> Axes:
    """How many rows have each count, in the data and in ``replicates``, (rows, draws)."""
    (axes,) = drawing.panels(1, (6.4, 4.0), ax=ax)
    low, high = np.quantile(y, [0, 0.99]).astype(np.int64)
    width = max(-(-(high - low + 1) // _MOST_BARS), 1)
    bars = (high - low) // width + 2

    def frequencies(counts: np.ndarray) -> np.ndarray:
        return np.bincount(((counts - low) // width).clip(0, bars - 1).astype(int), minlength=bars)

    x = low + width * np.arange(bars) + (width - 1) / 2
    expected = np.array([frequencies(column) for column in replicates.T])
    seen = axes.bar(x, frequencies(y), 0.85 * width, color=BLUE, alpha=0.45, label="Observed")
    axes.vlines(x, *np.quantile(expected, [0.025, 0.975], axis=0), color=RED, linewidth=1)
    (dots,) = axes.plot(x, expected.mean(0), "o", color=RED, ms=3.5, label="Expected, 95% range")
    axes.set_yscale("function", functions=(lambda v: np.sqrt(np.maximum(v, 0)), np.square))
    axes.set_ylim(bottom=0)
    axes.locator_params(axis="x", integer=True)
    axes.set(xlabel=f"{drawing.label(name)} (the last bar holds all larger counts)", ylabel="Rows")
    drawing.title(axes, "Rootogram")
    drawing.legend_below(axes, [seen, dots])
    return axes


def draw_effects(effects: pd.DataFrame, ci_prob: float, most: int, ax: Axes | None) -> Axes:
    """A row for each group, from the table of ``group_effects``."""
    extreme = np.argsort(-effects["mean"].abs().to_numpy())[: check_count("max_groups", most)]
    shown = effects.iloc[extreme].sort_values("mean", ascending=False)
    several = effects.index.nlevels > 1
    names = [f"{label[0]}: {label[1]}" if several else label for label in shown.index]
    (axes,) = drawing.panels(1, drawing.rows_size(names, 5.0), ax=ax)
    axes.axvline(0, color=GREY, linewidth=0.8)
    axes.hlines(range(len(shown)), shown["lower"], shown["upper"], color=BLUE, linewidth=1.4)
    axes.plot(shown["mean"], range(len(shown)), "o", color=BLUE, markersize=4)
    drawing.name_rows(axes, names)
    axes.set_xlabel(f"Effect, with its {100 * ci_prob:g}% interval")
    part = f" ({len(shown)} of {len(effects):,})" * (len(shown) < len(effects))
    drawing.title(
        axes, f"Groups{'' if several else ' by ' + drawing.label(effects.index.name, 30)}{part}"
    )
    return axes
