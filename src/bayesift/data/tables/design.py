"""A regression's terms and columns, and the data in that form."""

import copy
import re
from collections.abc import Iterator, Mapping, Sequence, Set
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property, reduce
from itertools import product

import numpy as np
import pandas as pd

from bayesift.data.arguments import Json, Tabular
from bayesift.data.errors import DataError
from bayesift.data.missing_codes import checked_ranges
from bayesift.data.source import (
    Source,
    as_frame,
    check_finite,
    missing_values,
    suggestion,
)
from bayesift.data.tables.expression import columns_of
from bayesift.data.tables.factors import Block, Factor


@dataclass(frozen=True, eq=False)
class Design:
    """How data become the columns of a regression, without the intercept.

    Attributes
    ----------
    response : str
        The name of the response, or its expression in the formula.
    terms, columns : tuple of str
        A term enters a model whole, and has one or more adjacent columns.
    term_of_column : ndarray of int, shape (columns,)
    parents : tuple of tuple of int
        For each term, the terms of the formula that it is an interaction of, at every order.
    inputs : tuple of str
        The columns of the data that the terms read.
    naming : {"names", "positions", "both"}
        How new data may give the inputs: "positions" if they came without names, "names" if the
        formula changed their order.
    factors, blocks
        The recipe of each term. A term with no blocks is the numeric input of the same name.
    ranges : dict
        The least and greatest value of each numeric input. It may be empty.
    """

    response: str
    terms: tuple[str, ...]
    columns: tuple[str, ...] = field(repr=False)
    term_of_column: np.ndarray = field(repr=False)
    parents: tuple[tuple[int, ...], ...] = field(repr=False)
    inputs: tuple[str, ...] = field(repr=False)
    naming: str = field(repr=False)
    factors: tuple[Factor, ...] = field(repr=False)
    blocks: tuple[tuple[Block, ...], ...] = field(repr=False)
    ranges: Mapping[str, Sequence[float]] = field(default_factory=dict, repr=False)

    @property
    def text_inputs(self) -> set[str]:
        """The inputs whose levels are text, even if they look like numbers."""
        return {
            factor.expression["column"]
            for factor in self.factors
            if "column" in factor.expression
            and any(isinstance(v, str) for v in factor.levels or ())
        }

    @cached_property
    def categories(self) -> dict[int, Factor]:
        """By term, the factor of each main effect that is categorical."""
        return {term: f for term, f in self._lone_factors.items() if f.levels is not None}

    @cached_property
    def bends(self) -> dict[int, int]:
        """For each term ``s(x)`` whose ``x`` is a term too, that term."""
        curved = [t for t, f in self._lone_factors.items() if f.is_bend]
        return {term: self.parents[term][0] for term in curved if self.parents[term]}

    @cached_property
    def main_effects(self) -> list[int]:
        """The terms that are neither interactions nor bends."""
        own = self._lone_factors
        return [t for t, b in enumerate(self.blocks) if not b or (t in own and not own[t].is_bend)]

    @cached_property
    def _lone_factors(self) -> dict[int, Factor]:
        """By term, the factor of each that has just one and is no plain column."""
        held = {t: self.factors_of(t) for t, blocks in enumerate(self.blocks) if blocks}
        return {term: self.factors[min(own)] for term, own in held.items() if len(own) == 1}

    def columns_of(self, term: int) -> np.ndarray:
        """The positions of a term's columns."""
        return np.arange(*np.searchsorted(self.term_of_column, [term, term + 1]))

    def factors_of(self, term: int) -> set[int]:
        """The positions of a term's factors. A plain column has none."""
        return {i for block in self.blocks[term] for i, _ in block}

    def variables_of(self, term: int) -> set[str]:
        """The inputs that a term reads."""
        factors = [self.factors[i] for i in self.factors_of(term)]
        return {name for f in factors for name in columns_of(f.expression)} or {self.terms[term]}

    def category_of(self, name: str) -> Factor | None:
        """The factor that takes an input as it is, for its levels, in any term."""
        own = (f for f in self.factors if f.levels and f.expression.get("column") == name)
        return next(own, None)

    def terms_reading(self, variables: Set[str]) -> list[int]:
        """The terms that read any of some inputs."""
        return [t for t in range(len(self.terms)) if self.variables_of(t) & variables]

    def with_terms(self, terms: Sequence[int]) -> "Design":
        """The design of some of the terms, given in order. It reads their inputs alone."""
        used = sorted({i for t in terms for i in self.factors_of(t)})
        factor, number = ({old: new for new, old in enumerate(kept)} for kept in (used, terms))
        inputs = set().union(*map(self.variables_of, terms))
        columns = np.flatnonzero(np.isin(self.term_of_column, terms))
        return Design(
            response=self.response,
            terms=tuple(self.terms[t] for t in terms),
            columns=tuple(self.columns[j] for j in columns),
            term_of_column=np.searchsorted(terms, self.term_of_column[columns]),
            parents=tuple(tuple(number[i] for i in self.parents[t] if i in number) for t in terms),
            inputs=tuple(name for name in self.inputs if name in inputs),
            naming="names",
            factors=tuple(self.factors[i] for i in used),
            blocks=tuple(
                tuple(tuple((factor[i], coding) for i, coding in block) for block in self.blocks[t])
                for t in terms
            ),
        )

    def term_index(self, name: object, argument: str = "term") -> int:
        """Find a term, however it is spaced or quoted and whatever the order of its factors."""
        name = str(name)
        if name in self._exact:
            return self._exact[name]
        matches = [i for i, term in enumerate(self.terms) if spelling(term) == spelling(name)]
        if len(matches) != 1:
            raise DataError(
                f"{argument}: {name!r} is not a term of the model. {suggestion(name, self.terms)}"
            )
        return matches[0]

    @cached_property
    def _exact(self) -> dict[str, int]:
        return {term: i for i, term in enumerate(self.terms)}

    def matrix(self, new: Tabular) -> tuple[np.ndarray, pd.Index]:
        """The columns for new data, (rows, columns), and the labels of its rows.

        Columns are matched by name, and others are ignored. One row may be a Series, a dict or a
        1-D array. An array gives the inputs in order.
        """
        return self.read(self.source(new))

    def source(self, new: Tabular) -> Source:
        """New data as a table that has all the inputs."""
        source = Source(self._frame(new), "the new data")
        source.require(self.inputs)
        return source

    def read(self, source: Source) -> tuple[np.ndarray, pd.Index]:
        """:meth:`matrix`, of a :meth:`source`."""
        if len(source.index) == 0:
            return np.empty((0, len(self.columns))), source.index
        check_complete(source, self.factors)
        checked_ranges(source, list(self.ranges), self.ranges)
        X = self.fill(source, [factor_values(factor, source) for factor in self.factors])
        self.check_finite(X, source.index)
        return X, source.index

    def _frame(self, new: Tabular) -> pd.DataFrame:
        several = len(self.inputs) > 1
        if isinstance(new, pd.Series):
            if several or self.inputs[0] in map(str, new.index):
                new = pd.DataFrame([new.tolist()], [0 if new.name is None else new.name], new.index)
            elif new.name is None:
                new = new.rename(self.inputs[0])
        elif isinstance(new, Mapping) and not any(map(pd.api.types.is_list_like, new.values())):
            new = pd.DataFrame([dict(new)])
        elif isinstance(new, int | float | np.number):
            new = [[new]]
        elif isinstance(new, np.ndarray) and new.ndim == 1 and several and not new.dtype.names:
            new = new[None]
        elif isinstance(new, list | tuple) and new and np.isscalar(new[0]) and several:
            new = [new]
        frame, named = as_frame(new, "The new data")
        if named and (
            self.naming != "positions" or not set(self.inputs).isdisjoint(map(str, frame.columns))
        ):
            return frame
        if self.naming == "names":
            raise DataError(
                "The new data have no column names, and the formula needs them. "
                "Pass a DataFrame or a dict."
            )
        if frame.shape[1] != len(self.inputs):
            raise DataError(
                f"The new data have {frame.shape[1]:,} columns, and the fit had "
                f"{len(self.inputs):,}. Pass the same columns, in the same order."
            )
        return frame.set_axis(list(self.inputs), axis=1)

    def fill(self, source: Source, values: Sequence[np.ndarray]) -> np.ndarray:
        """The columns, in Fortran order, given the values of the factors."""
        X = np.empty((len(source.index), len(self.columns)), order="F")
        start = np.searchsorted(self.term_of_column, np.arange(len(self.terms)))
        plain = [i for i, blocks in enumerate(self.blocks) if not blocks]
        source.copy_numbers([self.terms[i] for i in plain], X, start[plain])
        for term in (term for term, blocks in enumerate(self.blocks) if blocks):
            for j, column in enumerate(self.term_columns(term, values), start[term]):
                X[:, j] = column
        return X

    def term_columns(
        self, term: int, values: Sequence[np.ndarray] | Mapping[int, np.ndarray]
    ) -> Iterator[np.ndarray]:
        """The columns of a term that is no plain column, given the values of its factors."""
        for block in self.blocks[term]:
            coded = [self.factors[i].columns(coding, values[i]) for i, coding in block]
            for parts in product(*coded):
                with np.errstate(over="ignore", invalid="ignore"):
                    column = reduce(np.multiply, parts)
                yield column

    def check_finite(self, X: np.ndarray, index: pd.Index) -> tuple[np.ndarray, np.ndarray]:
        """Refuse missing and infinite values, and return each column's least and greatest."""
        low, high = X.min(axis=0), X.max(axis=0)
        for j in np.flatnonzero(~(np.isfinite(low) & np.isfinite(high))):
            check_finite(X[:, j], f"Column {self.columns[j]!r}", index)
        return low, high

    def to_dict(self) -> Json:
        """Everything needed to rebuild the design, in types that JSON holds."""
        stored = {name: getattr(self, name) for name in self.__dataclass_fields__}
        stored["term_of_column"] = self.term_of_column.tolist()
        stored["factors"] = [asdict(factor) for factor in self.factors]
        return stored

    @classmethod
    def from_dict(cls, stored: Json) -> "Design":
        """Undo ``to_dict``."""
        factors = [Factor(**copy.deepcopy(factor)) for factor in stored["factors"]]
        return cls(
            response=stored["response"],
            terms=tuple(stored["terms"]),
            columns=tuple(stored["columns"]),
            term_of_column=np.array(stored["term_of_column"], dtype=np.int64),
            parents=tuple(map(tuple, stored["parents"])),
            inputs=tuple(stored["inputs"]),
            naming=stored["naming"],
            factors=tuple(replace(f, levels=tuple(f.levels)) if f.levels else f for f in factors),
            blocks=tuple(
                tuple(tuple((i, coding) for i, coding in block) for block in blocks)
                for blocks in stored["blocks"]
            ),
            ranges=stored["ranges"],
        )


def factor_values(factor: Factor, source: Source) -> np.ndarray:
    """Numbers for a numeric factor, level codes for a categorical one."""
    return factor.numbers(source) if factor.levels is None else factor.codes(source)


def check_complete(source: Source, factors: Sequence[Factor]) -> None:
    """Refuse missing values in the columns that the factors read."""
    for name in dict.fromkeys(name for f in factors for name in columns_of(f.expression)):
        if (missing := source.column(name).isna().to_numpy()).any():
            raise missing_values(f"Column {name!r} has missing values", source.index, missing)


def spelling(term: str) -> list[str]:
    """A form of a term's name that ignores spacing, quotes and the order of its factors."""
    return sorted(re.sub(r"[\s`]", "", term).replace("^", "**").replace('"', "'").split(":"))
