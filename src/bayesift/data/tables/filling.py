"""A design's columns at other values of its variables, quickly enough for every step of a chain."""

from collections import defaultdict
from dataclasses import replace
from itertools import product

import numpy as np
import pandas as pd

from bayesift.data.errors import DataError
from bayesift.data.gaps import Gaps
from bayesift.data.rows import Rows
from bayesift.data.source import Source
from bayesift.data.tables.design import Design
from bayesift.data.tables.expression import columns_of


class Filler:
    """Evaluates the terms that read a variable. Variables are numbered and coded as in ``gaps``.

    Attributes
    ----------
    reach : list of ndarray
        By variable, the columns that depend on it.
    """

    def __init__(self, design: Design, gaps: Gaps) -> None:
        self._design, self._gaps = design, gaps
        self._number = {name: j for j, name in enumerate(gaps.names)}
        self._terms: dict[int, list[int]] = defaultdict(list)
        for term in range(len(design.terms)):
            for name in design.variables_of(term):
                self._terms[self._number[name]].append(term)
        self.reach = [
            np.concatenate([np.zeros(0, int), *map(design.columns_of, self._terms[j])])
            for j in range(len(gaps.names))
        ]
        self._levels: dict[tuple[int, float], int] = {}

    def columns(
        self, variable: int, values: np.ndarray, table: np.ndarray, rows: np.ndarray
    ) -> np.ndarray:
        """The columns ``reach[variable]``, for some rows of a completed table at other values.

        They are NaN where the formula is undefined.
        """
        design, known, columns = self._design, dict[int, np.ndarray](), []
        for term in self._terms[variable]:
            if not design.blocks[term]:
                columns.append(values)
                continue
            for i in design.factors_of(term).difference(known):
                read = map(self._number.__getitem__, columns_of(design.factors[i].expression))
                given = {j: values if j == variable else table[rows, j] for j in read}
                known[i] = self._factor(i, given)
            columns += self._kept(term, list(design.term_columns(term, known)), known)
        return np.array(columns, float).reshape(len(columns), len(rows)).T

    def matrix(self, X: np.ndarray, table: np.ndarray) -> np.ndarray:
        """A copy of the columns ``X``, with the missing cells as a completed ``table`` has them.

        A row at which the formula is undefined is left as it was, and put back in ``table`` too.
        """
        gaps, filled = self._gaps, X.copy(order="F")
        for j in np.unique(gaps.cells[1]).tolist():
            rows = np.flatnonzero(np.isnan(gaps.values[:, j]))
            filled[rows[:, None], self.reach[j]] = self.columns(j, table[rows, j], table, rows)
        if (undefined := np.isnan(filled).any(axis=1)).any():
            filled[undefined] = X[undefined]
            table[undefined] = gaps.completed(gaps.current)[undefined]
        return filled

    def _factor(self, i: int, given: dict[int, np.ndarray]) -> np.ndarray:
        """A factor's numbers, (rows, k), or the codes of its levels."""
        factor, gaps = self._design.factors[i], self._gaps

        def source(columns: dict[int, np.ndarray]) -> Source:
            frame = pd.DataFrame({gaps.names[j]: gaps.labelled(j, v) for j, v in columns.items()})
            return Source(frame, "the imputed rows")

        if "column" in factor.expression:
            ((j, values),) = given.items()
            if factor.levels is None:
                return values[:, None]
            distinct, place = np.unique(values, return_inverse=True)
            for value in (v for v in distinct.tolist() if (i, v) not in self._levels):
                self._levels[i, value] = factor.codes(source({j: np.array([value])}))[0]
            return np.array([self._levels[i, value] for value in distinct.tolist()])[place]
        if factor.levels is not None:
            return factor.codes(source(given))
        named = {gaps.names[j]: pd.Series(gaps.labelled(j, v)) for j, v in given.items()}
        values = factor.evaluated(named.__getitem__).astype(float)
        return np.where(np.isfinite(values), values, np.nan).reshape(len(values), -1)

    def _kept(
        self, term: int, columns: list[np.ndarray], values: dict[int, np.ndarray]
    ) -> list[np.ndarray]:
        """Those of a term's columns that the design has. A fold drops the levels that it lacks."""
        design = self._design
        if len(columns) == len(own := design.columns_of(term)):
            return columns
        names = [
            ":".join(parts)
            for block in design.blocks[term]
            for parts in product(*(design.factors[i].column_names(c, values[i]) for i, c in block))
        ]
        return [columns[names.index(design.columns[j])] for j in own]


def without_imputations(design: Design, X: np.ndarray, rows: Rows) -> tuple[np.ndarray, Rows]:
    """Some of a fit's rows, with observed values of their own standing in for the missing cells.

    What was drawn for those cells knew the responses of all the rows. Tables that the caller
    completed are left as they are.
    """
    if (gaps := rows.gaps) is None or not rows.to_impute:
        return X, rows
    table = gaps.values.copy(order="F")
    for name, values in zip(gaps.names, table.T, strict=True):
        if (missing := np.isnan(values)).all():
            raise DataError(f"Column {name!r} is missing in all of them.")
        values[missing] = np.resize(values[~missing], missing.sum())
    X = Filler(design, gaps).matrix(X, table)
    return X, replace(rows, gaps=Gaps(gaps.names, gaps.labels, gaps.values, table[gaps.cells]))
