"""From what the caller passes to a checked table."""

import math
from collections import Counter
from collections.abc import Sequence
from itertools import chain, product
from typing import Any

import numpy as np
import pandas as pd

from bayesift.data.errors import DataError
from bayesift.data.source import (
    Source,
    as_frame,
    as_numbers,
    as_series,
    check_finite,
    check_same_rows,
    is_constant,
    is_labelled,
    listing,
    where,
)
from bayesift.data.tables.design import Design, Table, check_complete, factor_values
from bayesift.data.tables.expression import columns_of
from bayesift.data.tables.factors import Block, Coder, Factor, find_parents
from bayesift.data.tables.formula import MAX_COLUMNS, Formula, parse_formula, too_large

# An intercept, one slope, and the two degrees of freedom that give the slope a variance.
MIN_ROWS = 4
# 4 GB of columns beyond those that the data hold.
MAX_ADDED_CELLS = 500_000_000

_DROPNA = "Fill them in, or pass dropna=True to leave out incomplete rows."


def make_table(
    X: Any, y: Any, *, weights: Any = None, dropna: bool = False, heredity: str = "strong"
) -> Table:
    """Check the data of a regression and copy them into its columns.

    Parameters
    ----------
    X, y
        A formula and a table; or the predictors, (n, p), and the response, (n,); or a table and
        the name of its response column.
    weights : array of shape (n,), or the name of a column, optional
        Positive precisions. A column named here is not a predictor unless the formula names it.
    dropna : bool, default False
        Leave out the rows that lack a value that the model uses.
    heredity : {"strong", "none"}, default "strong"
        Decides how interactions of factors are coded.
    """
    if heredity not in ("strong", "none"):
        raise DataError(f"heredity must be 'strong' or 'none', not {heredity!r}.")
    argument, data = ("data", y) if isinstance(X, str) else ("X", X)
    frame, named = as_frame(data, argument)
    source = Source(frame, argument)
    reserved = [weights] if isinstance(weights, str) else []
    formula = _formula(X, y, source, reserved)
    response_inputs = list(columns_of(formula.response.expression))
    inputs = _inputs(formula.factors)
    source.require([*response_inputs, *inputs, *reserved])
    if response_inputs and set(response_inputs) <= set(inputs):
        raise DataError(
            f"The response {formula.response.label!r} is also among the predictors. "
            "Remove it from the right of the formula."
        )

    given = {} if response_inputs else {"y": y}
    if weights is not None:
        given["weights"] = source.column(weights) if reserved else weights
    series = {name: as_series(values, name) for name, values in given.items()}
    rows: dict[str, Any] = {argument: frame if is_labelled(data) else range(len(frame))}
    rows.update({n: s if is_labelled(given[n]) else range(len(s)) for n, s in series.items()})
    check_same_rows(rows)
    source.index = next(filter(is_labelled, rows.values()), frame).index.copy(deep=True)
    what = {"y": f"The response {formula.response.label!r}", "weights": "weights"}
    vectors = {name: as_numbers(values, what[name]) for name, values in series.items()}
    if "y" in series:
        _check_not_among(series["y"], vectors["y"], source)

    if dropna:
        incomplete = source.incomplete([*response_inputs, *inputs])
        for values in vectors.values():
            incomplete |= np.isnan(values)
        source.keep(~incomplete)
        vectors = {name: values[~incomplete] for name, values in vectors.items()}
    n_dropped = len(frame) - len(source.index)
    _check_rows(len(source.index), n_dropped)
    if response_inputs:
        vectors["y"] = _response(formula.response, source)
    for name, values in vectors.items():
        check_finite(values, what[name], source.index, _DROPNA)
    if is_constant(vectors["y"].min(), vectors["y"].max()):
        raise DataError(f"{what['y']} is constant, so there is nothing to explain. Check it.")
    if "weights" in vectors and (unusable := vectors["weights"] <= 0).any():
        raise DataError(
            f"weights must be positive, and are not in {where(source.index, unusable)}. "
            "To give a row no weight, remove it."
        )
    design, matrix = _build(formula, source, named, heredity, _DROPNA)
    return Table(
        design, matrix, vectors["y"], vectors.get("weights"), source.index, n_dropped, *reserved
    )


def make_design(X: Any, argument: str = "covariates") -> tuple[Design, np.ndarray, pd.Index]:
    """Check predictors that come without a response: their design, columns and row labels."""
    frame, named = as_frame(X, argument)
    source = Source(frame, argument)
    source.require(source.names)
    _check_rows(len(frame), 0)
    formula = _main_effects(Factor("", {}), source.names)
    design, matrix = _build(formula, source, named, "strong", "Fill them in, or remove those rows.")
    return design, matrix, source.index


def _formula(X: Any, y: Any, source: Source, reserved: list[str]) -> Formula:
    if isinstance(X, str):
        return parse_formula(X, source.names, reserved)
    if isinstance(y, str):
        if "~" in y and y not in source.names:
            raise DataError("The formula comes first and the data second. Swap the arguments.")
        response, reserved = Factor(y, {"column": y}), [*reserved, y]
    else:
        name = as_series(y, "y").name
        # Arithmetic on a predictor passes its name on to the result.
        response = Factor("y" if name is None or str(name) in source.names else str(name), {})
    return _main_effects(response, [name for name in source.names if name not in reserved])


def _main_effects(response: Factor, names: Sequence[str]) -> Formula:
    factors = [Factor(name, {"column": name}) for name in names]
    return Formula(response, factors, [(i,) for i in range(len(names))])


def _inputs(factors: Sequence[Factor]) -> list[str]:
    return list(dict.fromkeys(name for f in factors for name in columns_of(f.expression)))


def _check_not_among(y: pd.Series, values: np.ndarray, source: Source) -> None:
    name = str(y.name)
    if name in source.names and source.holds_numbers(name):
        column = as_numbers(source.column(name), name)
        if np.array_equal(column, values, equal_nan=True):
            raise DataError(
                f"The response {name!r} is also a column of X, where it would explain itself. "
                f"Pass X.drop(columns={y.name!r})."
            )


def _check_rows(n: int, n_dropped: int) -> None:
    if n < MIN_ROWS:
        after = f" after dropping {n_dropped:,} incomplete ones" if n_dropped else ""
        raise DataError(f"Too few rows: there are {n}{after}, and a fit needs at least {MIN_ROWS}.")


def _response(response: Factor, source: Source) -> np.ndarray:
    if name := response.expression.get("column"):
        values = as_numbers(source.column(name), f"The response {name!r}")[:, None]
    else:
        check_complete(source, [response], _DROPNA)
        values = response.numbers(source)
    if response.levels is not None or values.shape[1] != 1:
        raise DataError(f"The response must be one numeric column, and {response.label} is not.")
    return values[:, 0]


def _build(
    formula: Formula, source: Source, named: bool, heredity: str, remedy: str
) -> tuple[Design, np.ndarray]:
    if not formula.terms:
        raise DataError(f"There are no predictors: {source.argument} gives no column to select.")
    crossed = {i for term in formula.terms if len(term) > 1 for i in term}
    # Plain numeric columns are copied in bulk, and need no recipe.
    recipe = [
        i
        for i, f in enumerate(formula.factors)
        if i in crossed
        or f.levels is not None
        or "column" not in f.expression
        or not source.holds_numbers(f.label)
    ]
    number = {i: position for position, i in enumerate(recipe)}
    check_complete(source, [formula.factors[i] for i in recipe], remedy)
    factors = [formula.factors[i].learn(source, i in crossed) for i in recipe]
    values = [factor_values(factor, source) for factor in factors]
    coder = Coder(factors, heredity)
    blocks = [
        coder.blocks(tuple(number[i] for i in term)) if term[0] in number else ()
        for term in formula.terms
    ]
    terms = [":".join(formula.factors[i].label for i in term) for term in formula.terms]
    inputs = _inputs(formula.factors)
    names = _column_names(terms, blocks, factors, values, len(source.index), len(inputs))
    for name, term in zip(terms, formula.terms, strict=True):
        if len(term) > 1:
            _check_cells(name, [(factors[number[i]], values[number[i]]) for i in term])
    used = set(inputs)
    in_order = inputs == [name for name in source.names if name in used]
    design = Design(
        response=formula.response.label,
        terms=tuple(terms),
        columns=tuple(chain.from_iterable(names)),
        term_of_column=np.repeat(np.arange(len(terms)), [len(group) for group in names]),
        parents=tuple(find_parents(formula.terms)),
        inputs=tuple(inputs),
        naming="names" if not in_order else "both" if named else "positions",
        factors=tuple(factors),
        blocks=tuple(blocks),
    )
    _check_names(design)
    X = design.fill(source, values)
    constant = is_constant(*design.check_finite(X, source.index, remedy))
    if constant.any():
        found = listing(design.columns[j] for j in np.flatnonzero(constant))
        raise DataError(
            f"Constant column: {found}. It cannot be told from the intercept, which every model "
            "has. Leave it out."
        )
    if "Unnamed: 0" in design.columns:
        saved_index = X[:, design.columns.index("Unnamed: 0")]
        if (np.diff(saved_index) > 0).all() and (saved_index % 1 == 0).all():
            raise DataError(
                "Column 'Unnamed: 0' holds row numbers. Leave it out, or read the file with "
                "index_col=0."
            )
    return design, X


def _column_names(
    terms: Sequence[str],
    blocks: Sequence[tuple[Block, ...]],
    factors: Sequence[Factor],
    values: Sequence[np.ndarray],
    n_rows: int,
    n_inputs: int,
) -> list[list[str]]:
    """Each term's columns, counted against the limits before any is made."""
    coded = {pair for term in blocks for block in term for pair in block}
    parts = {(i, coding): factors[i].column_names(coding, values[i]) for i, coding in coded}
    widths = [sum(math.prod(len(parts[p]) for p in block) for block in t) or 1 for t in blocks]
    total = sum(widths)
    widest = f"{terms[int(np.argmax(widths))]!r} alone has {max(widths):,}"
    if total > max(MAX_COLUMNS, n_inputs):
        raise too_large(f"{total:,} columns ({widest})")
    if (total - n_inputs) * n_rows > MAX_ADDED_CELLS:
        raise DataError(
            f"The terms expand to {total:,} columns ({widest}) on {n_rows:,} rows, past the limit "
            f"of {MAX_ADDED_CELLS:,} added cells. Merge rare levels, or use fewer interactions."
        )
    return [
        [":".join(names) for block in term for names in product(*(parts[p] for p in block))]
        or [name]
        for name, term in zip(terms, blocks, strict=True)
    ]


def _check_cells(term: str, crossed: Sequence[tuple[Factor, np.ndarray]]) -> None:
    """An interaction of categories has no estimate for a combination that no row shows."""
    categories = [(f.label, f.levels, codes) for f, codes in crossed if f.levels is not None]
    if len(categories) < 2:
        return
    shape = [len(levels) for _, levels, _ in categories]
    cells = np.ravel_multi_index([codes for _, _, codes in categories], shape)
    counts = np.bincount(cells, minlength=math.prod(shape))
    if counts.min() == 0:
        empty = zip(categories, np.unravel_index(counts.argmin(), shape), strict=True)
        cell = " and ".join(f"{label} = {levels[i]!r}" for (label, levels, _), i in empty)
        raise DataError(
            f"The interaction {term!r} cannot be estimated, because no row has {cell}. "
            "Merge levels, or leave the interaction out."
        )


def _check_names(design: Design) -> None:
    if "Intercept" in design.columns:
        raise DataError(
            "A predictor is named 'Intercept', which is the name of the intercept that every "
            "model has. Rename it or leave it out."
        )
    for names in (design.terms, design.columns):
        if len(set(names)) < len(names):
            repeated = [name for name, count in Counter(names).items() if count > 1]
            raise DataError(
                f"Two terms or levels would both be called {listing(repeated)}. Rename one."
            )
