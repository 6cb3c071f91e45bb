"""Plots of a functional regression. Each returns its axes and shows nothing.

There is a panel for each curve, and under ``by=`` for its shared function and each level, unless
``name`` or ``level`` picks one. One panel is returned as an ``Axes``, and several as a flat array.
``ax`` takes as many axes of your own to draw on.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from matplotlib.cm import ScalarMappable
from matplotlib.colors import LinearSegmentedColormap, Normalize, PowerNorm
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter

from bayesift.analysis.diagnostics import R_HAT_LIMIT, convergence
from bayesift.analysis.display import drawing
from bayesift.analysis.display.account import point_label
from bayesift.analysis.display.drawing import BLUE, GREY, RED

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from bayesift.analysis.functional.fit import FunctionalFit

_PANEL = (6.4, 3.3)
_INK = LinearSegmentedColormap.from_list("ink", ["white", BLUE, "#00263B"])


def plot_curves(fit: FunctionalFit, name: Any = None, max_curves: int = 200, ax: Any = None) -> Any:
    """The curves, coloured by their response, over the stretches that probably matter.

    Of more than ``max_curves``, that many are drawn, evenly spread over the response.
    """
    y = fit.y.to_numpy()
    ranks = np.linspace(0, len(y) - 1, min(len(y), max_curves)).astype(int)
    # Drawn in the data's order, so that no end of the colour scale covers the other.
    rows = np.sort(np.argsort(y)[ranks])
    colours = ScalarMappable(Normalize(y.min(), y.max()), "viridis")
    names = _names(fit, name)
    panels = drawing.panels(len(names), _PANEL, ax=ax)
    for axes, curve in zip(panels, names, strict=True):
        curves = fit.curves[curve]
        lines = axes.plot(_time_axis(axes, curves.labels), curves.values[rows].T, linewidth=0.6)
        for line, colour in zip(lines, colours.to_rgba(y[rows], alpha=0.7), strict=True):
            line.set_color(colour)
        each = [fit.coefficient(curve, level)["support"] for level in fit.levels or [None]]
        support = pd.concat(each, axis=1).max(axis=1)
        shade = _shade(axes, _time_axis(axes, support.index), support.to_numpy() >= 0.5)
        axes.figure.colorbar(colours, ax=axes, label=drawing.label(fit.y.name or "Response", 30))
        axes.set_ylabel("X(t)")
        part = f" ({len(rows)} of {len(y):,})" if len(rows) < len(y) else ""
        drawing.title(axes, _heading(fit, f"Curves{part}", curve, None))
        if (support >= 0.5).any():
            drawing.legend_below(axes, [shade])
    return drawing.one_or_all(panels)


def plot_coefficient(
    fit: FunctionalFit, name: Any = None, level: Any = None, ci_prob: float = 0.95, ax: Any = None
) -> Any:
    """The posterior mean of β(t) with its pointwise band, and the step estimate."""
    drawn = []
    for axes, curve, group in _views(fit, name, level, ax, "Coefficient"):
        table = fit.coefficient(curve, group, ci_prob=ci_prob)
        t = _time_axis(axes, table.index)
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
        axes.set_ylabel("β(t)")
        drawn.append(axes)
    drawing.legend_below(drawn[-1], handles)
    return drawing.one_or_all(np.array(drawn))


def plot_support(fit: FunctionalFit, name: Any = None, level: Any = None, ax: Any = None) -> Any:
    """The probability that β(t) is not zero, after the data and before."""
    drawn, differ = [], []
    for axes, curve, group in _views(fit, name, level, ax, "Support"):
        table = fit.coefficient(curve, group)
        t = _time_axis(axes, table.index)
        axes.axhline(0.5, color=GREY, linewidth=0.8, linestyle=":")
        handles = [
            *axes.plot(t, table["support"], color=BLUE, linewidth=1.6, label="Posterior"),
            *axes.plot(t, table["prior_support"], "k--", linewidth=1, label="Prior"),
            _shade(axes, t, table["support"].to_numpy() >= 0.5),
        ]
        if fit.levels and group is None:
            chance = fit.differences(curve)["probability"]
            differ = axes.plot(t, chance, color=RED, linewidth=1.2, label="Levels differ")
        axes.set(ylim=(-0.02, 1.02), ylabel="P(β(t) ≠ 0)")
        drawn.append(axes)
    drawing.legend_below(drawn[-1], handles + differ)
    return drawing.one_or_all(np.array(drawn))


def plot_density(fit: FunctionalFit, name: Any = None, level: Any = None, ax: Any = None) -> Any:
    """The posterior of β(t) at each t as an image. The row at zero holds the mass of no effect."""
    drawn = []
    for axes, curve, group in _views(fit, name, level, ax, "Posterior of β(t)"):
        mean = fit.coefficient(curve, group)["mean"]
        t = _time_axis(axes, mean.index)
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


def plot_residuals(fit: FunctionalFit, ax: Any = None) -> np.ndarray:
    """Residuals against the fitted values, and a normal quantile plot."""
    return drawing.draw_residuals(fit.fitted, fit.residuals, "Residual", ax)


def plot_convergence(
    fit: FunctionalFit, name: Any = None, level: Any = None, ax: Any = None
) -> np.ndarray:
    """R-hat along t, and the chains of β(t) where it is worst: two panels for each coefficient."""
    choices = _choices(fit, name, level)
    panels = drawing.panels(2 * len(choices), (4.4, 3.1), 2, ax)
    for (left, right), (curve, group) in zip(panels.reshape(-1, 2), choices, strict=True):
        draws, index = fit.beta_draws(curve, group), fit.coefficient(curve, group).index
        r_hat = convergence(draws).r_hat
        t, top = _time_axis(left, index), max(1.06, r_hat[np.isfinite(r_hat)].max(initial=1) + 0.01)
        left.axhline(R_HAT_LIMIT, color=RED, linewidth=0.8, linestyle=":")
        # An infinite R-hat, of chains stuck apart, is drawn along the top.
        left.plot(t, np.minimum(r_hat, top), color=BLUE, linewidth=1.2)
        left.set_ylabel("R-hat of β(t)")
        verdict = "Converged" if fit.converged else "Not converged"
        drawing.title(left, _heading(fit, verdict, curve, group, 16))
        worst = int(np.argmax(r_hat))
        drawing.draw_chains(right, draws[..., worst], "β(t)")
        drawing.title(right, f"The worst point, t = {point_label(index[worst])}")
    return panels


def _names(fit: FunctionalFit, name: Any) -> list[Any]:
    return list(fit.curve_names) if name is None else [fit.data.name_of(name)]


def _choices(fit: FunctionalFit, name: Any, level: Any) -> list[tuple[Any, Any]]:
    if level is not None:
        fit.data.code_of(level)
    levels = [None, *fit.levels] if level is None else [level]
    return [(curve, group) for curve in _names(fit, name) for group in levels]


def _views(
    fit: FunctionalFit, name: Any, level: Any, ax: Any, subject: str
) -> Iterator[tuple[Axes, Any, Any]]:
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


def _heading(fit: FunctionalFit, subject: str, curve: Any, level: Any, width: int = 24) -> str:
    which = [curve] * (len(fit.curve_names) > 1)
    if level is not None or (fit.levels and not subject.startswith("Curves")):
        which.append("shared" if level is None else level)
    return ": ".join(filter(None, [subject, ", ".join(drawing.labels(which, width))]))


def _time_axis(ax: Axes, index: pd.Index) -> np.ndarray:
    """Label the horizontal axis for the points ``index``, and return what to plot them at."""
    name = drawing.label(index.name or "t")
    ax.margins(x=0)
    if isinstance(index, pd.TimedeltaIndex):
        units = ("days", "hours", "minutes", "seconds")
        span = index.max() - index.min()
        unit = next((unit for unit in units if span >= pd.Timedelta(3, unit)), "seconds")
        ax.set_xlabel(f"{name} ({unit})")
        return (index / pd.Timedelta(1, unit)).to_numpy()
    ax.set_xlabel(name)
    if isinstance(index, pd.DatetimeIndex):
        ax.xaxis.set_major_locator(locator := AutoDateLocator())
        ax.xaxis.set_major_formatter(ConciseDateFormatter(locator))
        return index.tz_localize(None).to_numpy()
    return index.to_numpy()


def _shade(ax: Axes, t: np.ndarray, inside: np.ndarray) -> Any:
    """Shade the points ``inside`` out to midway to their neighbours, so that a lone one shows."""
    style: Any = {"color": "#000000", "alpha": 0.08, "linewidth": 0, "label": "Probably matters"}
    return ax.fill_between(
        t, inside.astype(float), step="mid", transform=ax.get_xaxis_transform(), **style
    )
