"""The parts of a selection's printed summary that give effects where coefficients would mislead."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from bayesift.analysis.display.printed import (
    Listing,
    interval,
    listed,
    number,
    probability,
    ratio_interval,
    reference_levels,
)
from bayesift.analysis.selection.effects import levels_of
from bayesift.analysis.selection.exposure import exposures_of
from bayesift.data.errors import DataError
from bayesift.data.tables.design import Design

if TYPE_CHECKING:
    from bayesift.analysis.selection.fit import SelectionFit

# An effect is printed if a spline or an interaction is this likely, for so many variables and rows.
_LIKELY, _MOST_EFFECTS, _MOST_ROWS = 0.5, 4, 24


def spline_terms(design: Design) -> list[int]:
    """The terms that hold a basis, whose single coefficients mean nothing to a reader."""
    bases = {i for i, factor in enumerate(design.factors) if factor.is_basis}
    return [term for term in range(len(design.terms)) if design.factors_of(term) & bases]


def effects_to_show(fit: SelectionFit) -> list[tuple[str, str | None]]:
    """The variable of each likely spline or interaction, and what it interacts with, if anything.

    The exposures come first.
    """
    design, inclusion, splines = fit.table.design, fit.inclusion, spline_terms(fit.table.design)
    exposed = [design.variables_of(design.term_index(term)) for term in fit.exposure]
    confounders = {one.term for one in exposures_of(fit.table)[1]}
    shown: dict[str, str | None] = {name: None for names in exposed for name in sorted(names)}
    for term in np.argsort(-inclusion.to_numpy().round(9), kind="stable")[
        : (inclusion >= _LIKELY).sum()
    ]:
        variables = design.variables_of(term)
        if (len(variables) > 1 or term in splines) and design.terms[term] not in confounders:
            # The effect of an exposure or a number, by a category, reads best.
            first, *others = sorted(
                variables, key=lambda v: (v not in shown, design.category_of(v) is not None, v)
            )
            shown[first] = shown.get(first) or next(iter(others), None)
    known = [pair for pair in shown.items() if fit._has_rows and _can_be_set(fit, *pair)]
    return known[: max(_MOST_EFFECTS, len(exposed))]


def _can_be_set(fit: SelectionFit, name: str, by: str | None) -> bool:
    """False where the fit no longer holds the variables, or the table would be too long."""
    design, variables = fit.table.design, list(filter(None, [name, by]))
    try:
        for read in design.with_terms(design.terms_reading(set(variables))).inputs:
            fit.table.variable(read)
    except DataError:
        return False
    return bool(np.prod([len(levels_of(fit.table, v) or "abc") for v in variables]) <= _MOST_ROWS)


def effect_parts(fit: SelectionFit, shown: list[tuple[str, str | None]]) -> Iterator[Listing]:
    """The ``effect()`` of each variable, unless the formula is undefined at the values it sets."""
    for name, by in shown:
        with suppress(DataError):
            yield _effect_listing(fit.effect(name, by=by), name, by)


def _effect_listing(table: pd.DataFrame, name: str, by: str | None) -> Listing:
    index = table.index.to_frame()
    columns = {
        f"{k} ": [number(v) if isinstance(v, float) else str(v) for v in index[k]] for k in index
    }
    columns["prediction"] = [interval(row) for row in table[["mean", "lower", "upper"]].to_numpy()]
    is_first = (index[name] == index[name].iloc[0]).to_numpy()
    for head, shown in (("difference", interval), ("ratio", _ratio)):
        if head in table:
            rows = table[[head, f"{head}_lower", f"{head}_upper"]].to_numpy()
            columns[head] = [
                "" if first else shown(row) for first, row in zip(is_first, rows, strict=True)
            ]
    caption = f"Effect of {name}" + f", by {by}" * bool(by)
    return Listing(f"{caption}: the average prediction at each value, with 95% intervals", columns)


def _ratio(values: np.ndarray) -> str:
    """Where nearly all the models leave the variable out, the interval would be 1 to 1."""
    if np.abs(values[1:] - 1).max() < 1e-12:
        return "no effect"
    return ratio_interval(np.log(np.maximum(values, 1e-300)))


def adjustment_parts(fit: SelectionFit) -> Iterator[str | Listing]:
    """What an exposure was adjusted for, and why."""
    exposures, confounders = exposures_of(fit.table)
    if not exposures:
        return
    if confounders:
        shown = confounders[:_MOST_ROWS]
        columns = {
            "probability": [probability(one.probability) for one in shown],
            "reason": [f"{one.term} predicts {one.exposure}" for one in shown],
        }
        yield Listing("Adjusted for in every model", columns, "reason")
        if len(confounders) > len(shown):
            yield f"confounders() has {len(confounders) - len(shown):,} more."
    else:
        yield f"No candidate probably predicts {listed(exposures)}."
    if rest := sorted({*fit.always} - {*exposures, *(one.term for one in confounders)}):
        yield f"Also in every model, through always or heredity: {listed(rest)}."
    yield (
        f"Any other term is adjusted for as far as it predicts {fit.table.design.response}. The "
        "effect is causal only if the terms hold every confounder, and nothing that follows from "
        "the exposure."
    )


def shape_parts(fit: SelectionFit, rows: int) -> Iterator[Listing]:
    """The ``rows`` variables of ``shapes()`` that are likeliest to be in, but for forced bends."""
    design = fit.table.design
    free = [bend not in fit._problem.forced for bend in design.bends]
    if len(shapes := fit.shapes().loc[free].sort_values("out", kind="stable").head(rows)):
        columns = {head: list(map(probability, values)) for head, values in shapes.items()}
        yield Listing("Probability of each shape", {"": list(shapes.index), **columns})


def coding_sentences(design: Design) -> Iterator[str]:
    """What the coefficients of factors, and those beside an interaction, are measured from."""
    yield from reference_levels(design)
    if any(len(design.variables_of(t)) > 1 for t, parents in enumerate(design.parents) if parents):
        yield (
            "Beside an interaction, a coefficient is the effect where the other variable is 0, or "
            "at its reference level. effect() gives the average effect."
        )
