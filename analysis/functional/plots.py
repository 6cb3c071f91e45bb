"""Plots of a functional regression. Each returns its axes and shows nothing.

There is a panel for each curve, and under ``by=`` for its shared function and each level, unless
``name`` or ``level`` picks one. One panel is returned as an ``Axes``, and several as a flat array.
``ax`` takes as many axes of your own to draw on.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import LinearSegmentedColormap, Normalize, PowerNorm, to_rgba_array
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from bayesift.analysis.functional.axis import Axis
from bayesift.analysis.functional.effects import curve_means, stacked
from bayesift.analysis.functional.printed import window_names
from bayesift.analysis.plots import drawing
from bayesift.analysis.plots.drawing import BLUE, GREEN, GREY, ORANGE, RED, GivenAxes, Panels
from bayesift.data.curves.predictors import LONE
from bayesift.data.least_squares import residuals
from bayesift.inference.convergence import R_HAT_LIMIT, convergence
from bayesift.inference.functional.convergence import checked_points
from bayesift.inference.functional.posterior import unit_of

if TYPE_CHECKING:
    from bayesift.analysis.functional.fit import FunctionalFit

_PANEL = (6.4, 3.3)
_TINTS: dict[int, dict[str, Any]] = {
    sign: {"color": colour, "alpha": 0.2, "linewidth": 0}
    for sign, colour in ((1, ORANGE), (-1, GREEN))
}
_INK = LinearSegmentedColormap.from_list("ink", ["white", BLUE, "#00263B"])
_MOST_TICKS = 7


def plot_curves(
    fit: FunctionalFit,
    name: Hashable,
    max_curves: int,
    ax: GivenAxes,
) -> Panels:
    """The curves or their anomalies, coloured by their response, over the windows of any level.

    Of more than ``max_curves``, that many are drawn, evenly spread over the response.
    """
    response, classes = _drawn_response(fit)
    y, what = response.to_numpy(), drawing.label(response.name or "Response", 30)
    ranks = np.linspace(0, len(y) - 1, min(len(y), max_curves)).astype(int)
    # Drawn in the data's order, so that no end of the colour scale covers the other.
    rows = np.sort(np.argsort(y)[ranks])
    scale = ScalarMappable(Normalize(y.min(), y.max()), "viridis")
    colours = to_rgba_array([BLUE, RED])[y.astype(int)] if classes else scale.to_rgba(y)
    keys = [
        Line2D([], [], color=colour, label=f"{what} = {label}")
        for colour, label in zip((BLUE, RED), drawing.labels(classes, 20), strict=False)
    ]
    names = _names(fit, name)
    panels = drawing.panels(len(names), _PANEL, ax=ax)
    for axes, curve in zip(panels, names, strict=True):
        axis, anomalies = fit._axis(curve), fit.data.anomalies(curve)
        values = axis.curves.values if anomalies is None else anomalies
        lines = axes.plot(_time_axis(axes, axis), values[rows].T, linewidth=0.6, alpha=0.7)
        for line, colour in zip(lines, colours[rows], strict=True):
            line.set_color(colour)
        each = {level: fit.windows(curve, by=level) for level in fit.levels or [None]}
        shades = _shade(axes, axis, stacked(each, "level"))
        if not classes:
            axes.figure.colorbar(scale, ax=axes, label=what)
        axes.set_ylabel(_quantity(fit, curve))
        part = f" ({len(rows)} of {len(y):,})" if len(rows) < len(y) else ""
        drawing.title(axes, _heading(fit, f"Curves{part}", curve, None))
        if keys or shades:
            drawing.legend_below(axes, [*keys, *shades.values()], 3)
    return drawing.one_or_all(panels)


def plot_windows(
    fit: FunctionalFit,
    name: Hashable,
    level: Hashable,
    ax: GivenAxes,
) -> Panels:
    """The response against the curve's mean over each window, or over all of it if none is sure."""
    response, classes = _drawn_response(fit)
    views = [view for view in _choices(fit, name, level) if view[1] is not None or not fit.levels]
    tables = {(curve, group): fit.windows(curve, by=group) for curve, group in views}
    stretches = []
    for (curve, group), table in tables.items():
        titles = window_names(fit, curve, group, table)
        if not any(map(len, tables.values())):
            table = fit.effect(name=curve, by=group).to_frame().T
            titles = [_heading(fit, "No window, so the whole curve", curve, group)]
        rows = slice(None) if group is None else fit.data.codes == fit.data.code_of(group)
        for title, means in zip(titles, curve_means(fit, curve, table).T, strict=True):
            stretches.append((curve, title, means[rows], response.to_numpy()[rows]))
    panels = drawing.panels(len(stretches), (3.8, 3.4), 2 if len(stretches) == 4 else 3, ax)
    for axes, (curve, title, x, y) in zip(panels, stretches, strict=True):
        handles = _scatter(axes, x, y)
        if classes:
            axes.set_yticks([0, 1], drawing.labels(classes, 12))
        axes.set_xlabel(f"Mean of {_quantity(fit, curve)}")
        axes.set_ylabel(drawing.label(response.name or "Response", 30))
        drawing.title(axes, drawing.label(title, 36))
    drawing.legend_below(panels[-1], handles)
    return drawing.one_or_all(panels)


def _scatter(ax: Axes, x: np.ndarray, y: np.ndarray) -> list[Artist]:
    """The rows, and their averages in a few bins of equal size along x."""
    many = len(x) > 1000
    dots = ax.scatter(
        x, y, s=4 if many else 14, color=BLUE, alpha=0.5, lw=0, rasterized=many, label="Rows"
    )
    # Rows with one value of x, as those of one year, stay in one bin.
    bins = np.ceil(pd.Series(x).rank(pct=True) * np.clip(len(x) // 8, 3, 8))
    averages = pd.DataFrame({"x": x, "y": y}).groupby(bins).mean()
    line = ax.plot(averages["x"], averages["y"], "o-", color=RED, ms=4, label="Averages in bins")
    return [dots, *line]


def _quantity(fit: FunctionalFit, curve: str) -> str:
    """What a curve's values are called, as they are drawn."""
    origin = fit.curves[curve].origin
    name = curve if curve != LONE else origin["value"] if origin else "X(t)"
    return drawing.label(name, 30) + " anomaly" * (fit.data.anomalies(curve) is not None)


def plot_coefficient(
    fit: FunctionalFit, name: Hashable, level: Hashable, ci_prob: float, ax: GivenAxes
) -> Panels:
    """The windows, the posterior mean of β(t) with its pointwise band, and the step estimate."""
    drawn = []
    shades: dict[str, Artist] = {}
    for axes, curve, group in _views(fit, name, level, ax, "Coefficient"):
        table = fit.coefficient(curve, group, ci_prob=ci_prob)
        t = _time_axis(axes, fit._axis(curve))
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
        shades |= _shade(axes, fit._axis(curve), fit.windows(curve, by=group))
        axes.set_ylabel("β(t)")
        drawn.append(axes)
    drawing.legend_below(drawn[-1], [*handles, *shades.values()], 3)
    return drawing.one_or_all(np.array(drawn))


def plot_support(fit: FunctionalFit, name: Hashable, level: Hashable, ax: GivenAxes) -> Panels:
    """The probability that β(t) is not zero, after the data and before, and of each sign."""
    drawn, differ = [], []
    for axes, curve, group in _views(fit, name, level, ax, "Support"):
        table = fit.coefficient(curve, group)
        t = _time_axis(axes, fit._axis(curve))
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


def plot_density(fit: FunctionalFit, name: Hashable, level: Hashable, ax: GivenAxes) -> Panels:
    """The posterior of β(t) at each t as an image. The row at zero holds the mass of no effect."""
    drawn = []
    for axes, curve, group in _views(fit, name, level, ax, "Posterior of β(t)"):
        mean = fit.coefficient(curve, group)["mean"]
        t = _time_axis(axes, fit._axis(curve))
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
    fit: FunctionalFit, name: Hashable, level: Hashable, ax: GivenAxes
) -> np.ndarray:
    """R-hat along t, and the chains of β(t) where it is worst: two panels for each coefficient."""
    choices = _choices(fit, name, level)
    panels = drawing.panels(2 * len(choices), (4.4, 3.1), 2, ax)
    for (left, right), (curve, group) in zip(panels.reshape(-1, 2), choices, strict=True):
        axis = fit._axis(curve)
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
        verdict = "Converged" if fit.converged else "Not converged"
        drawing.title(left, _heading(fit, verdict, curve, group, 16))
        worst = int(np.argmax(r_hat))
        drawing.draw_chains(right, draws[..., worst], "β(t)")
        drawing.title(right, f"The worst point, {drawing.plain(axis.show(int(at[worst])))}")
    return panels


def _names(fit: FunctionalFit, name: Hashable) -> list[str]:
    return list(fit.curve_names) if name is None else [fit.data.name_of(name)]


def _choices(fit: FunctionalFit, name: Hashable, level: Hashable) -> list[tuple[str, Hashable]]:
    if level is not None:
        fit.data.code_of(level)
    levels = [None, *fit.levels] if level is None else [level]
    return [(curve, group) for curve in _names(fit, name) for group in levels]


def _views(
    fit: FunctionalFit, name: Hashable, level: Hashable, ax: GivenAxes, subject: str
) -> Iterator[tuple[Axes, str, Hashable]]:
    """Titled axes for each curve and level. The levels of one curve share a vertical scale."""
    choices = _choices(fit, name, level)
    columns, size = (1, _PANEL) if len(choices) < 4 else (2, (4.8, 2.7))
    panels = drawing.panels(len(choices), size, columns, ax)
    first: dict[str, Axes] = {}
    for axes, (curve, group) in zip(panels, choices, strict=True):
        if first.setdefault(curve, axes) is not axes and ax is None:
            axes.sharey(first[curve])
        drawing.title(axes, _heading(fit, subject, curve, group))
        yield axes, curve, group


def _heading(
    fit: FunctionalFit, subject: str, curve: Hashable, level: Hashable, width: int = 24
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
    if axis.curves.origin and axis.curves.origin["until"] is None:
        # Lags count back from 0, and the label says in what unit.
        ax.xaxis.set_major_locator(MaxNLocator(_MOST_TICKS, steps=[1, 2, 3, 5, 10], integer=True))
        ax.xaxis.set_major_formatter(lambda lag, _: f"{abs(lag):g}")
        return axis.curves.grid
    if axis.names is not None:
        ticks = _named_ticks(axis.names)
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


def _named_ticks(names: Sequence[str]) -> np.ndarray:
    """The points to label. Of days such as "15 Apr", those that open a month, or else a week."""
    points = np.arange(len(names))
    if len(names) <= 12 and not names[0][:1].isdigit():
        return points
    days = pd.Series(names).str.extract(r"^(\d\d?) [A-Z][a-z]{2}\b")[0].astype(float).to_numpy()
    for opening in ((days == 1) | (days < np.r_[0, days[:-1]]), np.isin(days, [1, 8, 15, 22])):
        if opening.sum() >= 3:
            points = points[opening]
            break
    return points[:: -(-len(points) // _MOST_TICKS)]


def _shade(ax: Axes, axis: Axis, windows: pd.DataFrame) -> dict[str, Artist]:
    """Shade each window, and mark below it its core and how far its ends may lie.

    Each reaches midway to the neighbouring points. Returns the keys for a legend, by label.
    """
    t = _time_axis(ax, axis)
    edges = np.concatenate([t[:1], t[:-1] + np.diff(t) / 2, t[-1:]])

    def spans(start: str, end: str) -> Iterator[tuple[int, np.ndarray]]:
        first, last = axis.positions(windows[start]), axis.positions(windows[end])
        for a, b, sign in zip(first, last, windows["sign"], strict=True):
            for left, right in [(a, b)] if a <= b else [(a, axis.size - 1), (0, b)]:
                yield sign, edges[[left, right + 1]]

    keys: dict[str, Artist] = {}
    for sign, span in spans("start", "end"):
        ax.axvspan(*span, zorder=0, **_TINTS[sign])
        label = f"{'Positive' if sign > 0 else 'Negative'} window"
        keys[label] = Patch(label=label, **_TINTS[sign])
    foot = ax.get_xaxis_transform()
    for label, width, columns in (
        ("95% interval of its ends", 1, ("start_lower", "end_upper")),
        ("Core", 4, ("core_start", "core_end")),
    ):
        for sign, span in spans(*columns):
            height, colour = 0.03 + 0.01 * sign, _TINTS[sign]["color"]
            ax.hlines(height, *span, color=colour, linewidth=width, transform=foot, zorder=3)
            keys[label] = Line2D([], [], color=GREY, linewidth=width, label=label)
    return keys


def _drawn_response(fit: FunctionalFit) -> tuple[pd.Series, Sequence[object]]:
    """The response, and the names of its two classes if it is binary.

    A measurement is drawn as an anomaly where the curves are, or its season would hide them.
    """
    seen, data = fit._observations, fit.data
    if seen.family.has_scale and data.anomalies(fit.curve_names[0]) is not None:
        anomalies = residuals(seen.y[:, None], data.covariates[:, data.adjusting])
        return pd.Series(anomalies[:, 0], name=f"{seen.name} anomaly"), ()
    if "event" in seen.family.columns:  # A censored time says only that the true one is longer.
        excess = seen.family.rough_predictor(seen.y, data.rows)
        return pd.Series(excess, name="Events less those expected"), ()
    classes = (fit.classes or (0, 1)) if seen.family.is_binary else ()
    return pd.Series(seen.per_trial, name=seen.name), classes
