"""The rows that a fit is asked about: new ones, and those that cross-validation leaves out."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from bayesift.analysis.prediction import RowData
from bayesift.analysis.selection.linear import Points
from bayesift.data.arguments import Tabular
from bayesift.data.errors import DataError
from bayesift.data.least_squares import independent_columns
from bayesift.data.row_reading import new_rows
from bayesift.data.source import as_numbers, as_series, check_same_rows, is_labelled
from bayesift.data.tables.filling import without_imputations
from bayesift.data.tables.incomplete import read_new
from bayesift.data.tables.table import Table
from bayesift.inference.imputation.new_rows import impute_new
from bayesift.inference.selection.posterior import Posterior
from bayesift.models.selection.priors import Prior
from bayesift.models.selection.problem import Problem

# A new row's missing cell is averaged over if its column is at least this likely to be in.
_MATTERS = 0.002


def points_of(table: Table) -> Points:
    """A table's own rows, in the form that predictions take."""
    return Points(table.X, np.arange(len(table.y)), table.index, table.rows)


def new_points(table: Table, new: Tabular, **roles: RowData) -> Points:
    """New rows, coded like ``table``. ``roles`` are their trials, offset, groups and time."""
    X, index, gaps = read_new(table.design, table.rows.gaps, new)
    rows = replace(new_rows(table.rows, new, index, **roles), gaps=gaps)
    return Points(X, np.arange(len(X)), index, rows)


def imputed_points(posterior: Posterior, points: Points, rng: np.random.Generator) -> Points:
    """Rows with their missing cells at their means, and with the spread about those."""
    problem, new = posterior.problem, points.rows.gaps
    if (fitted := problem.table.rows.gaps) is None or new is None or not points.rows.incomplete:
        return points
    matters = posterior.summaries.present[problem.kernel_columns[1:]] >= _MATTERS
    X, spread = impute_new(
        problem.table.design, fitted, new, points.matrix[points.at], matters, [], rng
    )
    return Points(
        X, np.arange(len(X)), points.index, replace(points.rows, gaps=None, spread=spread)
    )


def new_weights(
    table: Table, new: Tabular, index: pd.Index, given: ArrayLike | None
) -> np.ndarray | None:
    """The precision of each new observation: as given, in the fit's column, or the data's mean."""
    columns = new if isinstance(new, pd.DataFrame | pd.Series | Mapping) else {}
    if given is None and table.weights_name in columns:
        given = table.weights_name
    if given is None:
        return None if (own := table.given_weights) is None else np.full(len(index), own.mean())
    if isinstance(given, str):
        if given not in columns:
            raise DataError(f"weights: the new data have no column {given!r}. Add it.")
        given = columns[given]
    if np.ndim(given) == 0:
        given = np.full(len(index), given)
    rows = new if isinstance(new, pd.DataFrame) and is_labelled(given) else range(len(index))
    check_same_rows({"the new data": rows, "weights": given})
    values = as_numbers(as_series(given, "weights"), "weights")
    if not (np.isfinite(values) & (values > 0)).all():
        raise DataError("The new rows' weights must be positive and finite. Correct them.")
    return values


def split(
    problem: Problem, prior: Prior, train: np.ndarray, test: np.ndarray
) -> tuple[Table, Points, Prior]:
    """The table of the ``train`` rows, the ``test`` rows coded alike, and the prior to match.

    Where the rows lack a level of a factor, its column goes, and the factor stays.
    """
    known, unseen = problem.table.take(train), problem.table.take(test)
    X, rows = without_imputations(known.design, known.X, known.rows)
    known = replace(known, X=X, rows=rows)
    design, kept = known.design, _informed_columns(problem, known.X)
    if kept.all():
        return known, points_of(unseen), prior
    names = tuple(np.array(design.columns, object)[kept])
    if isinstance(prior.mean, dict):
        lost = set(design.columns).difference(names)
        prior = replace(prior, mean={k: v for k, v in prior.mean.items() if k not in lost})
    elif prior.mean is not None:
        wanted = np.r_[True, kept][-len(prior.mean) :]
        prior = replace(prior, mean=np.array(prior.mean)[wanted])
    design = replace(design, columns=names, term_of_column=design.term_of_column[kept])
    known = replace(known, design=design, X=np.asfortranarray(known.X[:, kept]))
    return known, points_of(replace(unseen, X=unseen.X[:, kept])), prior


def _informed_columns(problem: Problem, X: np.ndarray) -> np.ndarray:
    """False for each column that adds nothing to the forced-in ones, or to its own term."""
    kept, order, base = np.ones(X.shape[1], bool), problem.form.order, problem.form.base - 1
    ones = np.full((len(X), 1), len(X) ** -0.5)
    kept[order[:base]] = independent_columns(X[:, order[:base]], ones)[0]
    starts = base + problem.space.starts
    for term in np.flatnonzero(np.diff(starts) > 1):
        columns = order[starts[term] : starts[term + 1]]
        if (found := independent_columns(X[:, columns], ones)[0]).any():
            kept[columns] = found
    return kept
