"""Plots of survival times and of ordered classes against what a fit expects of them."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from itertools import cycle
from typing import TYPE_CHECKING

import numpy as np
from matplotlib import colormaps
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from bayesift.analysis.ordinal import class_chances
from bayesift.analysis.plots import drawing
from bayesift.analysis.plots.drawing import GREY, PALETTE
from bayesift.analysis.responses import Responses
from bayesift.analysis.survival.curves import GroupCurve

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_BINS, _ROWS_EACH, _MOST_KEYS = 10, 30, 12


def draw_survival(curves: Mapping[object, GroupCurve], time: str, ax: Axes | None) -> Axes:
    """Each group's Kaplan-Meier curve, over the band in which the fit expects it, if given."""
    (axes,) = drawing.panels(1, (6.4, 4.6), ax=ax)
    keys: list[Line2D | Patch] = []
    for name, curve, colour in zip(drawing.labels(curves), curves.values(), cycle(PALETTE)):
        keys += axes.step(*curve[:2], where="post", color=colour, linewidth=1.4, label=name)
        if curve.expected is not None:
            band = np.quantile(curve.expected, [0.025, 0.975], axis=0)
            axes.fill_between(curve.times, *band, step="post", color=colour, alpha=0.2, lw=0)
    if any(curve.expected is not None for curve in curves.values()):
        keys.append(Patch(color=GREY, alpha=0.3, lw=0, label="The fit, 95% band"))
    axes.set(xlabel=drawing.label(time), ylabel="Share without the event", ylim=(0, 1.02))
    drawing.title(axes, "Kaplan-Meier curves")
    drawing.legend_below(axes, keys)
    return axes


def draw_classes(responses: Responses, ax: Axes | None) -> Axes:
    """Each class's probability along the linear predictor, and its share in bins of the rows."""
    (axes,) = drawing.panels(1, (6.4, 4.6), ax=ax)
    seen, typical = responses.observations, responses.typical
    eta, names = typical.eta[:, 0], drawing.labels(seen.cases.rows.classes or ())
    grid = np.linspace(np.quantile(eta, 0.005), np.quantile(eta, 0.995), 200)
    count = np.clip(len(eta) // _ROWS_EACH, 2, _MOST_BINS)
    edges = np.quantile(eta, np.arange(1, count) / count)
    bins = np.unique(np.searchsorted(edges, eta), return_inverse=True)[1]
    sizes, keys = np.bincount(bins), []
    colours = colormaps["viridis"](np.linspace(0, 0.9, len(names)))
    for code, chance in enumerate(class_chances(replace(typical, eta=grid[:, None]))):
        keys += axes.plot(grid, chance, color=colours[code], label=names[code])
        seen_at = np.bincount(bins, eta) / sizes, np.bincount(bins, seen.y == code) / sizes
        axes.plot(*seen_at, "o", color=colours[code], markersize=4)
    keys = keys[:: -(-len(keys) // _MOST_KEYS)]
    keys.append(Line2D([], [], marker="o", markersize=4, lw=0, color=GREY, label="Observed"))
    axes.set(xlabel="Linear predictor", ylabel="Probability", ylim=(0, None))
    drawing.title(axes, f"Classes of {drawing.label(seen.name, 40)}")
    drawing.legend_below(axes, keys)
    return axes
