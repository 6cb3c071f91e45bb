"""Tables of the effects of a curve."""

from __future__ import annotations

from collections.abc import Hashable
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from bayesift.inference.functional.posterior import unit_of

if TYPE_CHECKING:
    from bayesift.analysis.functional.fit import FunctionalFit

#: The columns of a table of windows that are in the units of an effect.
EFFECTS = ["effect", "lower", "upper"]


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
