"""The roles of columns that are no predictors: trials, offsets, groups, events and the like."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Real

import numpy as np
import pandas as pd
from pandas.api import types

from bayesift.data.arguments import Column, Tabular
from bayesift.data.errors import DataError
from bayesift.data.missing_codes import checked_ranges
from bayesift.data.proximity.relatedness import (
    Covariance,
    Matrix,
    Relatedness,
    is_square,
    label_column,
    read_matrix,
    relatedness_by_index,
    relatedness_by_label,
)
from bayesift.data.source import Source, as_frame, as_series, is_labelled, suggestion
from bayesift.data.tables.expression import Tree, columns_of
from bayesift.data.tables.factors import Factor
from bayesift.data.tables.formula import Formula, parse_expression, parse_grouping

#: The roles that are labels, and all the roles.
LABELS = ("groups", "series", "strata", "covariance")
ARGUMENTS = ("trials", "offset", "time", "event", "entry", "space", *LABELS)


@dataclass(frozen=True, eq=False)
class Role:
    """One value for each row, and the part that it plays.

    Attributes
    ----------
    argument : str
        One of ``ARGUMENTS``.
    name : str
    expression : Tree or None
        How to find it in new data, if that is known.
    values
        As the caller gave them: a Series, an array, or one value for all rows. None if the caller
        named columns, which :meth:`Roles.values` reads.
    """

    argument: str
    name: str
    expression: Tree | None
    values: Column | None = None

    @property
    def key(self) -> str:
        """What messages call it. No two roles have the same key."""
        return self.argument if self.name == self.argument else f"{self.argument} {self.name!r}"


class Roles:
    """Which columns or values give the trials, offsets, groups, times and events of a call.

    Only :meth:`values` reads the cells of a named column. So the command line asks this class which
    columns have a role, before it has decided their types. It passes ``"--"`` as the ``prefix``
    that messages put before an argument's name.

    Attributes
    ----------
    found : dict of str to Role
    groupings : list of tuple of str
        For each grouping, the names of the roles whose combinations are its levels.
    reserved : list of str
        The columns that have a role, and so are no candidates. A time in numbers stays one.
    matrix : Matrix or None
        The covariance. Its role is a column of labels, or else the positions of the rows.
    """

    def __init__(self, tables: Sequence[Source], n_rows: int, prefix: str = "") -> None:
        self._tables, self._n_rows, self._prefix = tables, n_rows, prefix
        self._names = [name for table in tables for name in table.names]
        self.found: dict[str, Role] = {}
        self.groupings: list[tuple[str, ...]] = []
        self.reserved: list[str] = []
        self.matrix: Matrix | None = None

    def add_arguments(
        self,
        trials: Column | None = None,
        offset: Column | None = None,
        groups: Tabular | None = None,
        time: Tabular | None = None,
        event: Column | None = None,
        entry: Column | None = None,
        strata: Tabular | None = None,
        space: Tabular | None = None,
        covariance: Covariance | None = None,
    ) -> None:
        """Take the arguments of a fit."""
        computable = {"trials": trials, "offset": offset, "event": event, "entry": entry}
        for argument, value in computable.items():
            if isinstance(value, str):
                self._require_tables(argument, value)
                factor = parse_expression(value, self._names, self._prefix + argument)
                self._add_factor(argument, factor)
            elif value is not None:
                self._add_values(argument, argument, value)
        if groups is not None and groups is not False:
            _check_no_matrix("groups", groups, self._n_rows)
            for name, value in several(groups, self._names, self._n_rows):
                self._add_grouping(name, value)
        for name, value in () if strata is None else several(strata, self._names, self._n_rows):
            self._add_labels("strata", name, value)
        if time is not None:
            times, series = split_time(time, self._n_rows)
            self._add_labels("time", None, times)
            if series is not None:
                self._add_labels("series", None, series)
        if space is not None:
            _check_no_matrix("space", space, self._n_rows)
            space = by_coordinate(space, self._n_rows)
            for name, value in several(space, self._names, self._n_rows):
                self._add_labels("space", name, value)
        if covariance is not None:
            self._add_covariance(covariance)

    def add_formula(self, formula: Formula) -> None:
        """Take what a formula says besides its terms."""
        stated = {"trials": formula.trials, "offset": formula.offset}
        stated |= {"event": formula.event, "entry": formula.entry}
        labels = {"groups": formula.groups, "time": formula.time, "strata": formula.strata}
        labels |= {"space": formula.space}
        given = {role.argument for role in self.found.values()}
        for argument, value in {**stated, **labels}.items():
            if value and argument in given:
                raise DataError(f"Both the formula and {argument}= give {argument}. Keep one.")
        for argument, factor in stated.items():
            if factor is not None:
                self._add_factor(argument, factor)
        self._add_columns(formula.groups)
        for argument, columns in ("strata", formula.strata), ("space", formula.space):
            for column in columns:
                self._add_labels(argument, None, column)
        for place, column in enumerate(formula.time):
            self._add_labels("series" if place else "time", None, column)

    @property
    def columns(self) -> list[str]:
        """Every column that a role reads, or would read in new data."""
        return [name for role in self.found.values() for name in columns_of(role.expression or {})]

    def columns_in(self, *arguments: str) -> list[str]:
        """The columns that the roles of some arguments read."""
        roles = [role for role in self.found.values() if role.argument in arguments]
        return [name for role in roles for name in columns_of(role.expression or {})]

    def values(self) -> dict[str, Column]:
        """The values by key, for matching with the other rows of the call."""
        return {key: self._read(role) for key, role in self.found.items()}

    def _read(self, role: Role) -> Column:
        if role.values is not None or role.expression is None:
            return role.values
        if not (columns := list(columns_of(role.expression))):
            return role.expression["value"]
        table = self._table(columns, role.argument)
        table.require(columns)
        if role.argument in ("trials", "offset", "entry"):
            checked_ranges(table, columns)
        return computed(Factor(role.name, role.expression), table)

    def _add(self, role: Role) -> str:
        self.found[role.key] = role
        return role.name

    def _require_tables(self, argument: str, name: str) -> None:
        if not self._names:
            raise DataError(
                f"{argument}={name!r} names a column, but no table with named columns was given. "
                "Pass the values, one per row."
            )

    def _table(self, columns: Sequence[str], argument: str) -> Source:
        for table in self._tables:
            if set(columns) <= set(table.names):
                return table
        self._require_tables(argument, columns[0])
        absent = next((name for name in columns if name not in self._names), columns[0])
        raise DataError(
            f"{argument}: there is no column {absent!r}. {suggestion(absent, self._names)}"
        )

    def _add_factor(self, argument: str, factor: Factor) -> None:
        self.reserved += columns_of(factor.expression)
        self._add(Role(argument, factor.label, factor.expression))

    def _add_values(self, argument: str, name: str, value: Column) -> None:
        if isinstance(value, Real):
            self._add(Role(argument, name, {"value": float(value)}, value))
        elif column := self._column_holding(value):
            self._add_factor(argument, Factor(column, {"column": column}))
        else:
            # Its name says nothing of new data: log(exposure) is still called "exposure".
            self._add(Role(argument, name, None, _checked(value, argument)))

    def _column_holding(self, value: Column) -> str | None:
        """The column that was passed as a Series, as in ``groups=data["site"]``."""
        name = str(getattr(value, "name", None))
        for table in self._tables:
            named = isinstance(value, pd.Series) and table.names.count(name) == 1
            if named and table.column(name).equals(value):
                return name
        return None

    def _add_grouping(self, name: str | None, value: Column) -> None:
        if isinstance(value, str) and name is None:
            self._require_tables("groups", value)
            self._add_columns(parse_grouping(value, self._names))
        else:
            self.groupings.append((self._add_labels("groups", name, value),))

    def _add_columns(self, groupings: Sequence[tuple[str, ...]]) -> None:
        for columns in groupings:
            if set(columns) not in map(set, self.groupings):
                self.groupings.append(tuple(self._add_labels("groups", None, c) for c in columns))

    def _add_covariance(self, covariance: Covariance) -> None:
        column = None
        if isinstance(covariance, Mapping):
            if len(covariance) != 1:
                raise DataError("covariance takes one matrix: matrix, or {'column': matrix}.")
            ((column, covariance),) = covariance.items()
        self.matrix = read_matrix(covariance)
        if column is None:
            identifiers = [name for name in self._names if _IDENTIFIER.fullmatch(name.strip())]
            column = label_column(self._tables, self.matrix, identifiers)
        elif column not in self._names and column in (t.index.name for t in self._tables):
            column = None
        if column is None:
            self._add(Role("covariance", "covariance", None, np.arange(self._n_rows)))
        else:
            self._add_labels("covariance", None, str(column))

    def relatedness(self, name: str, values: pd.Series) -> Relatedness:
        """Match the ``matrix`` to the rows that are used, given the values of its role in them."""
        assert self.matrix is not None
        if self.columns_in("covariance"):
            return relatedness_by_label(self.matrix, name, values)
        labelled = any(table.labelled for table in self._tables)
        return relatedness_by_index(self.matrix, values, self._n_rows, labelled)

    def _add_labels(self, argument: str, name: str | None, value: Column) -> str:
        column = value if isinstance(value, str) else self._column_holding(value)
        if column is not None:
            table = self._table([column], argument)
            if argument != "time" or not table.is_numeric(column):
                self.reserved.append(column)
            return self._add(Role(argument, name or column, {"column": column}))
        value = _checked(value, argument)
        own = str(value.name) if isinstance(value, pd.Series) and value.name is not None else None
        label = name or own or ("group" if argument == "groups" else argument)
        taken = {role.name for role in self.found.values() if role.argument == argument}
        if label in taken:
            label = f"{label}{len(taken) + 1}"
        # New data that have a column of its name are searched for it, unless the name is that of
        # a column with other values, from which these were computed.
        findable = (name or own) and label not in self._names
        return self._add(Role(argument, label, {"column": label} if findable else None, value))


def computed(factor: Factor, table: Source) -> Column:
    """A numeric expression on every row: NaN where an input is missing, infinite if undefined."""
    if "column" in factor.expression:
        return table.own(factor.expression["column"])
    values = factor.evaluated(table.column).astype(np.float64)
    if values.ndim != 1:
        raise DataError(f"{factor.label} must be a single column.")
    values[np.isnan(values)] = np.inf
    values[table.incomplete(list(columns_of(factor.expression)))] = np.nan
    return pd.Series(values, table.index) if table.labelled else values


def several(
    groups: Tabular | None, columns: Sequence[str], n_rows: int
) -> list[tuple[str | None, Column]]:
    """Split ``groups=`` into its groupings, each with its name if it was given one."""
    if isinstance(groups, Mapping):
        return [(str(name), value) for name, value in groups.items()]
    if isinstance(groups, pd.DataFrame) or hasattr(groups, "columns"):
        frame = as_frame(groups, "groups")[0]
        return [(None, frame.iloc[:, j]) for j in range(frame.shape[1])]
    if isinstance(groups, np.ndarray) and groups.ndim == 2:
        return [(None, column) for column in groups.T]
    if isinstance(groups, list | tuple):
        texts = all(isinstance(item, str) for item in groups)
        names = texts and (len(groups) != n_rows or set(groups) <= set(columns))
        if (names and columns and len(set(groups)) == len(groups)) or all(
            types.is_list_like(item) and len(item) == n_rows for item in groups
        ):
            return [(None, item) for item in groups]
    return [(None, groups)]


def by_coordinate(space: Tabular, n_rows: int) -> Tabular:
    """``space=`` as :func:`several` splits it. A list of lists has a place for each row."""
    rows = space if isinstance(space, list) else []
    nested = len(rows) == n_rows and all(isinstance(row, list | tuple) for row in rows)
    return as_frame(space, "space")[0].to_numpy() if nested else space


def _check_no_matrix(argument: str, given: Tabular, n_rows: int) -> None:
    values = given.values() if isinstance(given, Mapping) else [given]
    if any(is_square(value, n_rows) for value in values):
        raise DataError(
            f"{argument} takes values for each row, and got a square matrix. For a phylogeny or a "
            "kinship matrix, pass it as covariance=."
        )


def split_time(time: Tabular | None, n_rows: int) -> tuple[Tabular | None, Column | None]:
    """``time=`` as the times and their series, which may be None."""
    if isinstance(time, pd.DataFrame) and time.shape[1] == 2:
        return time.iloc[:, 0], time.iloc[:, 1]
    if not isinstance(time, list | tuple) or len(time) != 2:
        return time, None
    # With two rows, a list of two single values is their times.
    pair = n_rows != 2 or isinstance(time, tuple) or any(map(types.is_list_like, time))
    return (time[0], time[1]) if pair else (time, None)


def _checked(value: Column, argument: str) -> Column:
    """One value per row, with an index only if the caller gave one."""
    series = as_series(value, argument)
    return series if is_labelled(value) else series.array


#: What the command line calls a first column without a header.
UNNAMED = "(unnamed)"
# What R, pandas and spreadsheets call the names of the rows.
_SURE = re.compile(r"|\(unnamed\)|unnamed: 0(\.\d+)?|row[._ ]?(names?|labels?)|\.\.\.1", re.I)
# These name the rows if no value comes twice.
_IDENTIFIER = re.compile(
    r"(?i:(.*[\W_])?id|idx|row(id)?|obs|case|subject|patient|participant|sample|record"
    r"|respondent|no\.|nr\.?|#|unnamed: \d+)|.*[a-z]I[Dd]"
)
# These may be measurements, as "copy_number" is, so they must also count the rows.
_COUNTER = re.compile(r"(.*[\W_])?(index|row|line|n|no|nr|num|number)\.?", re.I)


def find_row_labels(source: Source) -> list[str]:
    """The columns that only name the rows, which a formula's dot leaves out.

    The header decides, and never the values alone.
    """
    return [name for name in source.names if _names_rows(source, name)]


def row_label_notes(columns: Sequence[str]) -> list[str]:
    """Say which columns were left out."""
    return [f"Column {name!r} only names the rows, and is left out." for name in columns]


def _names_rows(source: Source, name: str) -> bool:
    header = name.strip()
    if _SURE.fullmatch(header):
        return True
    identifier = _IDENTIFIER.fullmatch(header)
    if not identifier and not _COUNTER.fullmatch(header):
        return False
    values = source.column(name)
    if not source.is_numeric(name):
        return bool(identifier) and values.astype(str).is_unique
    numbers = values.to_numpy(np.float64, na_value=np.nan)
    if not values.is_unique or not np.isfinite(numbers).all() or (numbers % 1).any():
        return False
    # A table that was filtered after it was numbered has a few numbers missing.
    in_order = values.is_monotonic_increasing or values.is_monotonic_decreasing
    return bool(identifier) or (
        in_order and len(numbers) > 0 and np.ptp(numbers) < 2 * len(numbers)
    )
