"""From a parsed formula and a table to a design and its columns, and to the terms of one model."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain, product

import numpy as np

from bayesift.data.errors import DataError
from bayesift.data.missing_codes import checked_ranges, is_code
from bayesift.data.rows import Rows
from bayesift.data.source import (
    Source,
    is_constant,
    listing,
)
from bayesift.data.tables.design import Design, check_complete, factor_values, spelling
from bayesift.data.tables.expression import columns_of
from bayesift.data.tables.factors import Block, Coder, Factor, find_parents
from bayesift.data.tables.formula import MAX_COLUMNS, Formula, parse_formula, too_large

# 4 GB of columns beyond those that the data hold.
MAX_ADDED_CELLS = 500_000_000


def build_design(
    formula: Formula, source: Source, named: bool, heredity: str
) -> tuple[Design, np.ndarray]:
    """The design and its checked columns."""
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
    check_complete(source, [formula.factors[i] for i in recipe])
    measured = [formula.factors[i] for i in recipe if formula.factors[i].levels is None]
    ranges = checked_ranges(source, inputs_of(measured))
    factors = [formula.factors[i].learn(source, i in crossed) for i in recipe]
    values = [factor_values(factor, source) for factor in factors]
    coder = Coder(factors, heredity)
    blocks = [
        coder.blocks(tuple(number[i] for i in term)) if term[0] in number else ()
        for term in formula.terms
    ]
    terms = [":".join(formula.factors[i].label for i in term) for term in formula.terms]
    inputs = inputs_of(formula.factors)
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
        parents=tuple(find_parents(formula.terms, formula.factors)),
        inputs=tuple(inputs),
        naming="names" if not in_order else "both" if named else "positions",
        factors=tuple(factors),
        blocks=tuple(blocks),
    )
    _check_names(design)
    X = design.fill(source, values)
    low, high = design.check_finite(X, source.index)
    if (constant := is_constant(low, high)).any():
        found = listing(design.columns[j] for j in np.flatnonzero(constant))
        raise DataError(
            f"Constant column: {found}. It cannot be told from the intercept, which every model "
            "has. Leave it out."
        )
    # A plain column's range is known by now, so it is read again only if an end may be a code.
    plain = np.flatnonzero([not blocks[term] for term in design.term_of_column.tolist()])
    suspects = plain[is_code(low[plain]) | is_code(high[plain])]
    checked_ranges(source, [design.columns[j] for j in suspects])
    ranges |= {design.columns[j]: [float(low[j]), float(high[j])] for j in plain.tolist()}
    return replace(design, ranges=ranges), X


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


def inputs_of(factors: Sequence[Factor]) -> list[str]:
    """The columns that the factors read."""
    return list(dict.fromkeys(name for f in factors for name in columns_of(f.expression)))


def terms_of(design: Design, text: str, rows: Rows | None = None) -> list[str]:
    """The terms that a formula such as ``"y ~ a * b"`` names, as the design spells them.

    The response may be left out, ``"y ~ 1"`` has no terms, and a dot is every plain column among
    the terms. A grouping, an ``ar`` or an offset may be repeated if ``rows`` has it, since all the
    models share those.
    """
    rows = rows or Rows()
    head, tilde, right = text.partition("~")
    stated = str(rows.recipe.get("formula", "")).partition("~")[0]
    if not tilde:
        right = head
    elif head.strip() and spelling(head) not in (spelling(design.response), spelling(stated)):
        raise DataError(
            f"The model {text!r} has another response than the fit, {design.response!r}. "
            "The models compared must share one."
        )
    columns = list(dict.fromkeys([*design.inputs, *rows.columns]))
    response = "y" * (1 + max(map(len, columns)))
    reserved = set(columns).difference(design.terms)
    bent = {design.terms[line] for line in design.bends.values()}
    formula = parse_formula(
        f"{response} ~ {right}", [response, *columns], reserved, can_bend=bent.__contains__
    )
    offsets = [role[2] for role in rows.roles if role[0] == "offset"]
    if (
        not {":".join(names) for names in formula.groups} <= {g.name for g in rows.groups}
        or (formula.time and formula.time[0] != (rows.time and rows.time.name))
        or not set(formula.strata) <= {name for role, name, _ in rows.roles if role == "strata"}
        or not set(formula.space) <= {name for role, name, _ in rows.roles if role == "space"}
        or (formula.offset and formula.offset.expression not in offsets)
    ):
        raise DataError(
            f"The model {text!r} has a grouping, an ar, a space, strata or an offset that the fit "
            "lacks. All the models share those: put it in the main formula."
        )
    names = [":".join(formula.factors[i].label for i in term) for term in formula.terms]
    return [design.terms[design.term_index(name, "models")] for name in names]
