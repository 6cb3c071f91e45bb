"""Tables of stretches of a curve: effects per standard deviation, and an expert's regions."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from bayesift.analysis.functional.axis import Axis
from bayesift.custom_steps.functional.layout import Layout
from bayesift.inference.functional.posterior import Posterior, View, unit_of
from bayesift.models.functional.prior_draws import draw_intervals
from bayesift.models.functional.settings import Belief

if TYPE_CHECKING:
    from bayesift.analysis.functional.fit import FunctionalFit

#: The columns of a table of windows that are in the units of an effect.
EFFECTS = ["effect", "lower", "upper"]
_PRIOR_DRAWS = 20_000
_WORDS = {1: "positive effect", -1: "negative effect", 0: "some effect"}


def curve_means(fit: FunctionalFit, name: Hashable, table: pd.DataFrame) -> np.ndarray:
    """Each row's mean over each stretch of a table, (row, stretch), less any adjusted season."""
    axis, anomalies = fit._axis(name), fit.data.anomalies(fit.data.name_of(name))
    cells = axis.holds(table) * (axis.widths / axis.widths.mean())
    return (axis.curves.values if anomalies is None else anomalies) @ cells.T / cells.sum(axis=1)


def curve_sds(fit: FunctionalFit, name: Hashable, table: pd.DataFrame) -> np.ndarray:
    """The standard deviation of ``curve_means`` for each stretch."""
    means = curve_means(fit, name, table)
    return unit_of(means) * np.std(means / unit_of(means), axis=0, ddof=1)


def in_sds(fit: FunctionalFit, name: Hashable, table: pd.DataFrame) -> pd.DataFrame:
    """A table of stretches, with their effects for a rise of one standard deviation."""
    sds = curve_sds(fit, name, table)
    return table.assign(**{column: table[column] * sds for column in EFFECTS})


def stacked(tables: dict[Hashable, pd.DataFrame], name: str) -> pd.DataFrame:
    """Tables one under another, with their keys in a first column."""
    keyed = [table.assign(**{name: [key] * len(table)}) for key, table in tables.items()]
    whole = pd.concat([table for table in keyed if len(table)] or keyed[:1], ignore_index=True)
    return whole[[name, *whole.columns.drop(name)]]


def draw_prior(layout: Layout) -> Posterior:
    """The intervals before the data. Only the signs and ratios of their heights mean anything."""
    rng = np.random.default_rng(0)
    ends, active, sign = draw_intervals(layout, rng, _PRIOR_DRAWS)
    height = sign * np.abs(rng.standard_normal(sign.shape))
    return Posterior(layout, {"ends": ends[None], "active": active[None], "height": height[None]})


def region_table(
    beliefs: Sequence[Belief], axis: Axis, view: View, before: Posterior, after: Posterior
) -> pd.DataFrame:
    """A row for each belief. One with a sign is about the total effect of its region."""
    first, last, strength, sign, matters = np.array(beliefs, float).reshape(-1, 5).T
    first, last = first.astype(np.int64), last.astype(np.int64)

    def chance(draws: Posterior) -> np.ndarray:
        found = np.sign(draws.integrals(view, axis.inside(first, last))).T
        return np.where(sign, found == sign, (found != 0) == matters).mean(axis=0)

    words = [_WORDS[belief.sign] if belief.matters else "no effect" for belief in beliefs]
    return axis.ends(first, last).assign(
        belief=words, strength=strength, prior=chance(before), posterior=chance(after)
    )
