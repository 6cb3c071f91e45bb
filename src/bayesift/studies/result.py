"""The results of a study: a tidy table, summaries with Monte Carlo errors, and a plot."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from bayesift.data.arguments import check_choice
from bayesift.data.errors import DataError
from bayesift.studies.journal import Entry

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True, repr=False, eq=False)
class Study:
    """What `run` returns.

    Attributes
    ----------
    table : DataFrame
        Tidy: ``repeat``, ``method``, ``metric``, ``value``.
    failures : DataFrame
        ``repeat``, ``method``, ``error``: the results that are missing from `table`, and why.
    methods : list of str
    repeats : int
    """

    table: pd.DataFrame
    failures: pd.DataFrame
    methods: list[str]
    repeats: int

    @classmethod
    def from_entries(cls, entries: list[Entry], methods: list[str], repeats: int) -> Study:
        """Tabulate entries in an order that does not depend on when they ended.

        Parameters
        ----------
        entries : list of Entry
            The result of each method in each repeat.
        methods : list of str
        repeats : int

        Returns
        -------
        Study
        """
        entries = sorted(entries, key=lambda entry: (entry.repeat, methods.index(entry.method)))
        rows = [(e.repeat, e.method, *item) for e in entries for item in e.metrics.items()]
        failed = [(e.repeat, e.method, e.error) for e in entries if e.error is not None]
        table = pd.DataFrame(rows, columns=["repeat", "method", "metric", "value"])
        return cls(
            table, pd.DataFrame(failed, columns=["repeat", "method", "error"]), methods, repeats
        )

    @property
    def metrics(self) -> list[str]:
        """The names of the metrics recorded."""
        return list(self.table["metric"].unique())

    def values(self, metric: str = "rmse") -> pd.DataFrame:
        """One metric in every repeat.

        Parameters
        ----------
        metric : str, default "rmse"

        Returns
        -------
        DataFrame
            A row per repeat, and a column per method that has the metric.
        """
        if metric not in self.metrics:
            hint = "" if self.failures.empty else " See .failures."
            raise DataError(f"No metric {metric!r} was recorded; there are {self.metrics}.{hint}")
        rows = self.table[self.table["metric"] == metric]
        wide = rows.pivot(index="repeat", columns="method", values="value")
        return wide[[name for name in self.methods if name in wide]]

    def summary(
        self, metric: str = "rmse", statistic: str = "mean", baseline: str | None = None
    ) -> pd.DataFrame:
        """Summarise one metric over the repeats.

        Parameters
        ----------
        metric : str, default "rmse"
        statistic : {"mean", "median"}, default "mean"
        baseline : str, optional
            Summarise each method's difference from this one, repeat by repeat. Methods share their
            data, so these errors are much smaller than those of two separate figures.

        Returns
        -------
        DataFrame
            By method: ``estimate``, ``error`` (the Monte Carlo standard error; missing for one
            repeat) and ``repeats`` (how many gave a value).
        """
        check_choice("statistic", statistic, ("mean", "median"))
        wide = self.values(metric)
        if baseline is not None:
            if baseline not in wide:
                raise DataError(f"baseline is {baseline!r}; choose from {list(wide)}.")
            wide = wide.sub(wide[baseline], axis=0)
        error = wide.sem() if statistic == "mean" else wide.apply(median_error)
        columns = {"estimate": wide.agg(statistic), "error": error, "repeats": wide.count()}
        return pd.DataFrame(columns)

    def plot(self, metric: str = "rmse", statistic: str = "mean", ax: Axes | None = None) -> Axes:
        """Draw each repeat's value by method, and the statistic with two Monte Carlo errors.

        Parameters
        ----------
        metric : str, default "rmse"
        statistic : {"mean", "median"}, default "mean"
        ax : matplotlib Axes, optional
            By default those of a new figure.

        Returns
        -------
        matplotlib Axes
        """
        from bayesift.analysis.plots.drawing import panels

        wide, summary = self.values(metric), self.summary(metric, statistic)
        ax = ax or panels(1, (6.5, 1.2 + 0.35 * len(summary)))[0]
        rows = np.arange(len(summary))
        jitter = np.random.default_rng(0).uniform(-0.25, 0.25, wide.shape)
        ax.plot(wide.to_numpy().ravel(), (rows + jitter).ravel(), ".", color="0.75", markersize=3)
        ax.errorbar(summary["estimate"], rows, xerr=2 * summary["error"], fmt="o", markersize=4)
        ax.set_yticks(rows, summary.index, parse_math=False)
        ax.set_ylim(len(rows) - 0.5, -0.5)
        ax.set_xlabel(f"{metric}: {statistic} ± 2 errors", parse_math=False)
        return ax

    def describe_failures(self) -> list[str]:
        """Say which methods failed.

        Returns
        -------
        list of str
            A sentence for each, with its first error.
        """
        return [
            f"{name} failed in {len(rows)} of {self.repeats} repeats, "
            f"first in repeat {rows['repeat'].iloc[0]}: {rows['error'].iloc[0]}"
            for name, rows in self.failures.groupby("method", sort=False)
        ]

    def __repr__(self) -> str:
        lines = [*self.describe_failures(), f"Means of {self.repeats} repeats ± Monte Carlo errors"]
        shown = [metric for metric in self.metrics if not metric.startswith("selected: ")]
        cells = {metric: with_error(self.summary(metric)) for metric in shown}
        return "\n".join([*lines, pd.DataFrame(cells, self.methods).fillna("").to_string()])


def median_error(values: pd.Series) -> float:
    """Return the bootstrap standard error of the median, in closed form (Maritz and Jarrett)."""
    from scipy.special import betainc

    ordered = np.sort(values.dropna().to_numpy())
    n = len(ordered)
    if n < 2:
        return np.nan
    # The median of a resample is the i-th ordered value with these probabilities.
    weights = np.diff(betainc((n + 1) / 2, (n + 1) / 2, np.arange(n + 1) / n))
    return float(np.sqrt(weights @ (ordered - weights @ ordered) ** 2))


def with_error(summary: pd.DataFrame, digits: int = 3) -> pd.Series:
    """Write each row of a summary as "estimate ± error"."""
    cells = [
        f"{estimate:.{digits}f}" + ("" if np.isnan(error) else f" ± {error:.{digits}f}")
        for estimate, error in zip(summary["estimate"], summary["error"], strict=True)
    ]
    return pd.Series(cells, summary.index, dtype=object)
