"""Plots of a functional regression. Each returns its axes and shows nothing.

There is a panel for each curve, and under ``by=`` for its shared function and each level, unless
``name`` or ``level`` picks one. One panel is returned as an ``Axes``, and several as a flat array.
``ax`` takes as many axes of your own to draw on.
"""

from collections.abc import Hashable, Iterator
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import LinearSegmentedColormap, Normalize, PowerNorm
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.patches import Patch

from bayesift.analysis.diagnostics import R_HAT_LIMIT, convergence
from bayesift.analysis.display import drawing
from bayesift.analysis.display.drawing import BLUE, GREEN, GREY, ORANGE, RED
from bayesift.analysis.functional.axis import Axis
from bayesift.analysis.functional.effects import CurveEffects, stacked
from bayesift.analysis.functional.posterior import unit_of
from bayesift.analysis.functional.remarks import checked_points
from bayesift.data.curves.predictors import LONE

Panels = Axes | np.ndarray

_PANEL = (6.4, 3.3)
_TINTS: dict[int, dict[str, Any]] = {
    sign: {"color": colour, "alpha": 0.2, "linewidth": 0}
    for sign, colour in ((1, ORANGE), (-1, GREEN))
}
_INK = LinearSegmentedColormap.from_list("ink", ["white", BLUE, "#00263B"])


def plot_curves(
    fit: CurveEffects, response: pd.Series, name: Hashable, max_curves: int, ax: Any
) -> Panels:
    """The curves, coloured by their response, over the windows of any level.

    Of more than ``max_curves``, that many are drawn, evenly spread over the response.
    """
    y = response.to_numpy()
    ranks = np.linspace(0, len(y) - 1, min(len(y), max_curves)).astype(int)
    # Drawn in the data's order, so that no end of the colour scale covers the other.
    rows = np.sort(np.argsort(y)[ranks])
    colours = ScalarMappable(Normalize(y.min(), y.max()), "viridis")
    names = _names(fit, name)
    panels = drawing.panels(len(names), _PANEL, ax=ax)
    for axes, curve in zip(panels, names, strict=True):
        axis = fit.axis(curve)
        lines = axes.plot(_time_axis(axes, axis), axis.curves.values[rows].T, linewidth=0.6)
        for line, colour in zip(lines, colours.to_rgba(y[rows], alpha=0.7), strict=True):
            line.set_color(colour)
        each = {level: fit.windows(curve, by=level) for level in fit.levels or [None]}
        shades = _shade(axes, axis, stacked(each, "level"))
        axes.figure.colorbar(colours, ax=axes, label=drawing.label(response.name or "Response", 30))
        axes.set_ylabel("X(t)" if curve == LONE else drawing.label(curve, 30))
        part = f" ({len(rows)} of {len(y):,})" if len(rows) < len(y) else ""
        drawing.title(axes, _heading(fit, f"Curves{part}", curve, None))
        if shades:
            drawing.legend_below(axes, list(shades.values()))
    return drawing.one_or_all(panels)


def plot_coefficient(
    fit: CurveEffects, name: Hashable, level: Hashable, ci_prob: float, ax: Any
) -> Panels:
    """The windows, the posterior mean of β(t) with its pointwise band, and the step estimate."""
    drawn = []
    shades: dict[int, Artist] = {}
    for axes, curve, group in _views(fit, name, level, ax, "Coefficient"):
        table = fit.coefficient(curve, group, ci_prob=ci_prob)
        t = _time_axis(axes, fit.axis(curve))
        axes.axhline(0, color=GREY, linewidth=0.8)
        band: Any = {
            "color": BLUE,
            "alpha": 0.2,
            "linewidth": 0,
            "label": f"{100 * ci_prob:g}% band",
        }
        handles = [
            *axes.plot(t, table["mean"], color=BLUE, linewidth=1.6, label="Posterior mean"),
            axes.fill_between(t, table["lower"], table["upper"], **band),
            *axes.step(t, table["steps"], where="mid", color=RED, linewidth=1.2, label="Steps"),
        ]
        shades |= _shade(axes, fit.axis(curve), fit.windows(curve, by=group))
        axes.set_ylabel("β(t)")
        drawn.append(axes)
    drawing.legend_below(drawn[-1], [*shades.values(), *handles], 3)
    return drawing.one_or_all(np.array(drawn))


def plot_support(fit: CurveEffects, name: Hashable, level: Hashable, ax: Any) -> Panels:
    """The probability that β(t) is not zero, after the data and before, and of each sign."""
    drawn, differ = [], []
    for axes, curve, group in _views(fit, name, level, ax, "Support"):
        table = fit.coefficient(curve, group)
        t = _time_axis(axes, fit.axis(curve))
        axes.axhline(0.5, color=GREY, linewidth=0.8, linestyle=":")
        handles = [
            *axes.plot(t, table["support"], color=BLUE, linewidth=1.6, label="Posterior"),
            *axes.plot(t, table["prior_support"], "k--", linewidth=1, label="Prior"),
            axes.fill_between(t, table["positive"], label="Positive", **_TINTS[1]),
            axes.fill_between(
                t, table["positive"], table["support"], label="Negative", **_TINTS[-1]
            ),
        ]
        if fit.levels and group is None:
            chance = fit.differences(curve)["probability"]
            differ = axes.plot(t, chance, color=RED, linewidth=1.2, label="Levels differ")
        axes.set(ylim=(-0.02, 1.02), ylabel="P(β(t) ≠ 0)")
        drawn.append(axes)
    drawing.legend_below(drawn[-1], handles + differ, 3 if differ else 4)
    return drawing.one_or_all(np.array(drawn))


def plot_density(fit: CurveEffects, name: Hashable, level: Hashable, ax: Any) -> Panels:
    """The posterior of β(t) at each t as an image. The row at zero holds the mass of no effect."""
    drawn = []
    for axes, curve, group in _views(fit, name, level, ax, "Posterior of β(t)"):
        mean = fit.coefficient(curve, group)["mean"]
        t = _time_axis(axes, fit.axis(curve))
        centres, mass = _histograms(fit.beta_draws(curve, group).reshape(-1, len(t)))
        # A square-root scale keeps the slab visible beside the mass at zero.
        image = axes.pcolormesh(
            t, centres, mass, shading="nearest", cmap=_INK, norm=PowerNorm(0.5), rasterized=True
        )
        handles = axes.plot(t, mean, color=RED, linewidth=1, label="Posterior mean")
        axes.figure.colorbar(image, ax=axes, label="Probability of the cell")
        axes.set_ylabel("β(t)")
        drawn.append(axes)
    drawing.legend_below(drawn[-1], handles)
    return drawing.one_or_all(np.array(drawn))


def _histograms(draws: np.ndarray, bins: int = 80) -> tuple[np.ndarray, np.ndarray]:
    """Centres of bins, one of them at zero, and the share of (draw, t) draws in each, by t."""
    lower, upper = np.quantile(draws, [0.01, 0.99], axis=0)
    low, high = min(lower.min(), 0), max(upper.max(), 0)
    width = ((high - low) or np.abs(draws).max() or 1.0) / bins
    centres = width * np.arange(np.floor(low / width) - 2, np.ceil(high / width) + 3)
    span = centres[0] - width / 2, centres[-1] + width / 2
    counts = [np.histogram(column, len(centres), span)[0] for column in draws.T]
    return centres, np.transpose(counts) / len(draws)


def plot_convergence(
    fit: CurveEffects, converged: bool, name: Hashable, level: Hashable, ax: Any
) -> np.ndarray:
    """R-hat along t, and the chains of β(t) where it is worst: two panels for each coefficient."""
    choices = _choices(fit, name, level)
    panels = drawing.panels(2 * len(choices), (4.4, 3.1), 2, ax)
    for (left, right), (curve, group) in zip(panels.reshape(-1, 2), choices, strict=True):
        axis = fit.axis(curve)
        at = checked_points(axis.size)
        draws = fit.beta_draws(curve, group)[..., at]
        r_hat = convergence(draws / unit_of(draws)).r_hat
        t, top = (
            _time_axis(left, axis)[at],
            max(1.06, r_hat[np.isfinite(r_hat)].max(initial=1) + 0.01),
        )
        left.axhline(R_HAT_LIMIT, color=RED, linewidth=0.8, linestyle=":")
        # An infinite R-hat, of chains stuck apart, is drawn along the top.
        left.plot(t, np.minimum(r_hat, top), color=BLUE, linewidth=1.2)
        left.set_ylabel("R-hat of β(t)")
        verdict = "Converged" if converged else "Not converged"
        drawing.title(left, _heading(fit, verdict, curve, group, 16))
        worst = int(np.argmax(r_hat))
        drawing.draw_chains(right, draws[..., worst], "β(t)")
        drawing.title(right, f"The worst point, {drawing.plain(axis.show(int(at[worst])))}")
    return panels


def _names(fit: CurveEffects, name: Hashable) -> list[str]:
    return list(fit.curve_names) if name is None else [fit.data.name_of(name)]


def _choices(fit: CurveEffects, name: Hashable, level: Hashable) -> list[tuple[str, Hashable]]:
    if level is not None:
        fit.data.code_of(level)
    levels = [None, *fit.levels] if level is None else [level]
    return [(curve, group) for curve in _names(fit, name) for group in levels]


def _views(
    fit: CurveEffects, name: Hashable, level: Hashable, ax: Any, subject: str
) -> Iterator[tuple[Axes, str, Hashable]]:
    """Titled axes for each curve and level. The levels of one curve share a vertical scale."""
    choices = _choices(fit, name, level)
    columns, size = (1, _PANEL) if len(choices) < 4 else (2, (4.8, 2.7))
    panels = drawing.panels(len(choices), size, columns, ax)
    first: dict[Any, Axes] = {}
    for axes, (curve, group) in zip(panels, choices, strict=True):
        if first.setdefault(curve, axes) is not axes and ax is None:
            axes.sharey(first[curve])
        drawing.title(axes, _heading(fit, subject, curve, group))
        yield axes, curve, group


def _heading(
    fit: CurveEffects, subject: str, curve: Hashable, level: Hashable, width: int = 24
) -> str:
    which = [curve] * (len(fit.curve_names) > 1)
    if level is not None or (fit.levels and not subject.startswith("Curves")):
        which.append("shared" if level is None else level)
    return ": ".join(filter(None, [subject, ", ".join(drawing.labels(which, width))]))


def _time_axis(ax: Axes, axis: Axis) -> np.ndarray:
    """Label the horizontal axis for a grid, and return what to plot its points at."""
    name, index = drawing.label(axis.name), axis.curves.labels
    ax.margins(x=0)
    ax.set_xlabel(name)
    if axis.names is not None:
        ticks = np.arange(0, axis.size, 1 if axis.size <= 12 else -(-axis.size // 7))
        ax.set_xticks(axis.curves.grid[ticks], drawing.labels(map(axis.show, ticks.tolist()), 9))
        return axis.curves.grid
    if isinstance(index, pd.TimedeltaIndex):
        units = ("days", "hours", "minutes", "seconds")
        span = index.max() - index.min()
        unit = next((unit for unit in units if span >= pd.Timedelta(3, unit)), "seconds")
        ax.set_xlabel(f"{name} ({unit})")
        return (index / pd.Timedelta(1, unit)).to_numpy()
    if isinstance(index, pd.DatetimeIndex):
        ax.xaxis.set_major_locator(locator := AutoDateLocator())
        ax.xaxis.set_major_formatter(ConciseDateFormatter(locator))
        return index.tz_localize(None).to_numpy()
    return index.to_numpy()


def _shade(ax: Axes, axis: Axis, windows: pd.DataFrame) -> dict[int, Artist]:
    """Shade each window out to midway to its neighbours. Returns a key for each sign drawn."""
    t = _time_axis(ax, axis)
    edges = np.concatenate([t[:1], t[:-1] + np.diff(t) / 2, t[-1:]])
    keys: dict[int, Artist] = {}
    first, last = axis.positions(windows["start"]), axis.positions(windows["end"])
    for a, b, sign in zip(first, last, windows["sign"], strict=True):
        for left, right in [(a, b)] if a <= b else [(a, axis.size - 1), (0, b)]:
            ax.axvspan(edges[left], edges[right + 1], zorder=0, **_TINTS[sign])
        keys[sign] = Patch(label=f"{'Positive' if sign > 0 else 'Negative'} window", **_TINTS[sign])
    return keys
