"""The printed and notebook account of a functional regression."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayesift.analysis.display.account import (
    Account,
    Listing,
    coefficient_listing,
    counted,
    listed,
    number,
    point_label,
    probability,
)

if TYPE_CHECKING:
    from bayesift.analysis.functional.fit import FunctionalFit


def text(fit: FunctionalFit) -> str:
    return account(fit).text()


def html(fit: FunctionalFit) -> str:
    return account(fit).html()


def account(fit: FunctionalFit, rows: int = 20) -> Account:
    """What was fitted, each curve's intervals, and at most ``rows`` other coefficients."""
    checks = fit.diagnostics()
    parts: list[str | Listing] = [
        f"{counted(fit.n_obs, 'row')}. Prior: {fit.prior}. Sampler: {fit.sampler}, with R-hat up "
        f"to {checks['r_hat'].max():.3f} and at least {checks['ess'].min():,.0f} effective draws."
    ]
    if fit.levels:
        differ = probability(fit.probability_levels_differ)
        parts.append(
            f"Levels: {listed(fit.levels)}. Probability that their effects differ: {differ}."
        )
    for name in fit.curve_names:
        parts += _curve(fit, name)
    parts += coefficient_listing("Other parameters", fit.summary(), rows)
    title = "Functional regression" + ("" if fit.y.name is None else f" for {fit.y.name}")
    return Account(title, fit.warnings, [*parts, *fit.notes])


def _curve(fit: FunctionalFit, name: str) -> Iterator[str | Listing]:
    t, count = fit.curves[name].labels, fit.interval_count(name)
    subject = f"Curve {name}" if len(fit.curve_names) > 1 else "The curve"
    sentence = f"{subject} has {len(t):,} points, from {point_label(t[0])} to {point_label(t[-1])}."
    # With a fixed number of intervals the prior has decided that the curve matters.
    if count["prior"].iloc[0] > 0:
        sentence += f" Probability that it matters at all: {probability(fit.relevance[name])}."
    yield sentence
    of = f" of {name}" * (len(fit.curve_names) > 1) + " shared by the levels" * bool(fit.levels)
    if stretches := _supported(fit.coefficient(name)["support"]):
        yield f"Where the effect{of} is more likely than not: {listed(stretches)}."
    intervals = fit.intervals(name)
    if intervals.empty:
        yield f"The data support no interval{of}."
    else:
        yield _stretches(f"Intervals{of} (heights are per unit of t, and add up)", intervals)
    if fit.levels and not (differing := fit.differing_stretches(name)).empty:
        yield _stretches("Where the levels differ", differing)


def _supported(support: pd.Series) -> list[str]:
    edges = np.flatnonzero(np.diff(np.r_[0, support >= 0.5, 0])).reshape(-1, 2) - [0, 1]
    return [" to ".join(map(point_label, support.index[np.unique(ends)])) for ends in edges]


def _stretches(caption: str, table: pd.DataFrame) -> Listing:
    formats: dict[str, Any] = {"height": number, "probability": probability}
    columns: dict[str, Sequence[str]] = {
        name: list(map(formats.get(name, point_label), table[name])) for name in table
    }
    return Listing(caption, columns)
