"""Many responses beside one table, which is checked and reduced once for them all."""

import copy
import zlib
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from bayesift.analysis.selection.fit import SelectionFit
from bayesift.analysis.selection.preparation import prepared_problem
from bayesift.custom_steps.selection.products import whole_gram
from bayesift.custom_steps.selection.regression import Reduction
from bayesift.data.arguments import Tabular
from bayesift.data.errors import DataError
from bayesift.data.source import as_frame, check_same_rows, is_labelled, listing
from bayesift.data.tables.inputs import make_table, responding
from bayesift.data.tables.table import Table
from bayesift.inference.chains import SamplerOptions
from bayesift.inference.selection.dispatch import solve
from bayesift.models.selection.problem import Problem


class ManyResponses:
    """Copies of the data. ``about_rows`` are the arguments of ``make_table``.

    Attributes
    ----------
    Y : DataFrame
        A column for each response.
    shared : Table
        The predictors. Its response counts the rows as they were given, from 1.
    """

    def __init__(self, X: Tabular, Y: Tabular, about_rows: Mapping[str, Any]) -> None:
        if isinstance(X, str):
            raise DataError("select_each takes a table of predictors, and not a formula.")
        if isinstance(Y, list | tuple) and Y and all(isinstance(name, str) for name in Y):
            frame = as_frame(X, "X")[0]
            if absent := [name for name in Y if name not in frame.columns]:
                raise DataError(f"Y: there is no column {listing(absent)} in X.")
            X, Y = frame.drop(columns=list(Y)), frame[list(Y)]
        frame, named = as_frame(Y, "Y")
        names = pd.Index([str(c) if named else f"y{j}" for j, c in enumerate(frame.columns)])
        if not len(names) or not names.is_unique:
            raise DataError("Y needs a column for each response, and a different name for each.")
        check_same_rows({"X": X if is_labelled(X) else range(len(as_frame(X, "X")[0])), "Y": Y})
        self.Y = frame.set_axis(names.rename("response"), axis=1).copy()
        self._labelled = is_labelled(Y)
        self.shared = make_table(X, self._as_given(np.arange(1.0, len(frame) + 1)), **about_rows)
        # A response with holes has rows of its own, and imputed predictors depend on the response.
        self._apart = self.Y.isna().any() | (self.shared.rows.gaps is not None)
        self._X, self._about_rows = copy.deepcopy((X, about_rows) if self._apart.any() else (0, {}))

    def _as_given(self, values: Any) -> Any:
        return pd.Series(values, self.Y.index) if self._labelled else values

    def table(self, name: str) -> Table:
        """The table of ``bs.select`` for one response."""
        if self._apart[name]:
            table = make_table(self._X, self._as_given(self.Y[name].array), **self._about_rows)
            return replace(table, design=replace(table.design, response=name))
        values = self.Y[name].array.take(self.shared.y.astype(int) - 1)
        return responding(self.shared, pd.Series(values, self.shared.index, name=name))


@dataclass(frozen=True, eq=False)
class Analysis:
    """What is done with each response. ``arguments`` are those of ``prepared_problem``."""

    #: The shared predictors, with a response that is not used.
    problem: Problem
    method: str
    sampler: str
    options: SamplerOptions
    arguments: Mapping[str, Any]

    @cached_property
    def _reduced(self) -> tuple[Reduction, np.ndarray | None]:
        reduction = self.problem.reduced()
        return reduction, whole_gram(reduction.columns)

    def fit(self, table: Table) -> SelectionFit:
        """Its seed follows from the response's name, and so not from which others there are."""
        name = zlib.crc32(table.design.response.encode())
        seed = np.random.default_rng([self.options.random_seed, name]).integers(2**53)
        options = replace(self.options, random_seed=int(seed))
        problem, shared = prepared_problem(table, options, **self.arguments), self.problem
        same = problem.table.X is shared.table.X and problem.table.weights is shared.table.weights
        if same and problem.restrictions == shared.restrictions:
            problem = problem.sharing(shared, *self._reduced)
        return SelectionFit(solve(problem, self.method, self.sampler, options), problem.prior)
