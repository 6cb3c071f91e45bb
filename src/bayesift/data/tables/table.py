"""The checked data of a regression."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from bayesift.data.arguments import RowIndex
from bayesift.data.errors import DataError
from bayesift.data.rows import Grouping, Rows
from bayesift.data.source import Source, as_numbers
from bayesift.data.tables.design import Design


@dataclass(frozen=True, eq=False)
class Table:
    """Checked data, in arrays that nobody else holds.

    Attributes
    ----------
    design : Design
    X : ndarray, shape (n, columns)
        float64 in Fortran order, without the intercept.
    y : ndarray, shape (n,)
    weights : ndarray of shape (n,), or None
        Precisions: row i has variance σ²/wᵢ.
    index : pandas.Index
        The labels of the rows.
    n_dropped : int
        How many incomplete rows were left out.
    weights_name : str or None
        The column that held the weights, if they were given by name.
    rows : Rows
    sample_size : int or None
        The number of rows that X and y stand for, if they only reproduce summary statistics.
    hidden : dict
        The inputs that X does not show, such as x where the only term is ``log(x)``.
    """

    design: Design
    X: np.ndarray
    y: np.ndarray
    weights: np.ndarray | None
    index: pd.Index
    n_dropped: int = 0
    weights_name: str | None = None
    rows: Rows = field(default_factory=Rows)
    sample_size: int | None = None
    hidden: Mapping[str, np.ndarray | Grouping] = field(default_factory=dict)

    @property
    def n_obs(self) -> int:
        """The number of observations."""
        return self.sample_size or len(self.y)

    @property
    def given_weights(self) -> np.ndarray | None:
        """``weights`` if they are the caller's, and None if they were learnt."""
        return self.weights if self.rows.precisions is None else None

    def take(self, rows: RowIndex) -> "Table":
        """The same design on some of the rows, given as positions or as a mask."""
        rows = np.arange(len(self.y))[rows]
        weights = None if self.weights is None else self.weights[rows]
        X = self.X.T.take(rows, axis=1).T
        kept = {"y": self.y[rows], "index": self.index[rows], "rows": self.rows.take(rows)}
        hidden = {name: values.take(rows) for name, values in self.hidden.items()}
        return replace(self, hidden=hidden, X=X, weights=weights, n_dropped=0, **kept)

    def variable(self, name: str) -> np.ndarray:
        """An input's value in each row, as numbers or as labels."""
        design = self.design
        if name in design.columns:
            return self.X[:, design.columns.index(name)]
        if (term := _categories(design).get(name)) is not None:
            factor, held = design.categories[term], self.X[:, design.columns_of(term)] == 1
            coded = np.array(factor.levels, object)[factor.coded_levels("treatment")]
            return np.where(
                held.any(axis=1), coded[held.argmax(axis=1)], np.array(factor.reference, object)
            )
        if (values := self.hidden.get(name)) is None:
            raise DataError(
                f"The fit holds only what the formula made of {name!r}, since it comes from PyMC "
                "or was saved by 0.3 or earlier. Fit again with bs.select."
            )
        return values.levels.to_numpy()[values.codes] if isinstance(values, Grouping) else values


def hidden_inputs(design: Design, source: Source) -> dict[str, np.ndarray | Grouping]:
    """The ``hidden`` of a table."""
    shown, hidden = {*design.columns, *_categories(design)}, dict[str, np.ndarray | Grouping]()
    for name in (name for name in design.inputs if name not in shown):
        if source.holds_numbers(name):
            hidden[name] = as_numbers(source.column(name), name).copy()
        else:
            codes, levels = pd.factorize(source.column(name).astype(object))
            hidden[name] = Grouping(name, levels, codes)
    return hidden


def _categories(design: Design) -> dict[str, int]:
    """By input, the term that is its levels."""
    factors = design.categories.items()
    return {f.expression["column"]: term for term, f in factors if "column" in f.expression}
