"""What a selection's reader must know besides the numbers."""

from functools import partial

import numpy as np

from bayesift.analysis.checks.working import Regressors
from bayesift.analysis.display.printed import number
from bayesift.analysis.imputation import row_sentences
from bayesift.data.source import listing, quoted
from bayesift.data.tables.table import Table
from bayesift.models.selection.model_priors import TAPER
from bayesift.models.selection.priors import Prior
from bayesift.models.selection.problem import Problem
from bayesift.models.variance.terms import term_candidates

_MOST_NAMED = 5
# The checks of the residuals allow for the columns that are this likely, up to so many.
_LIKELY, _MOST_HELD = 0.25, 120


def on_rows(table: Table) -> list[str]:
    """Which rows count, and how much. These notes come first, and open the printed fit."""
    said = row_sentences(table.rows, table.n_dropped, table.n_obs)
    if (weights := table.given_weights) is not None:
        by = f" by {table.weights_name}" if table.weights_name else ""
        said.append(
            f"Rows are weighted{by}, from {number(weights.min())} to "
            f"{number(weights.max())}. Weights are precisions, not counts of rows: a row's "
            "variance is σ² over its weight."
        )
    return said


def regressors(table: Table, inclusion: np.ndarray) -> Regressors:
    """A table's columns for the checks of the residuals, given each term's ``inclusion``."""
    design = table.design
    by_column = inclusion[design.term_of_column]
    order = np.argsort(-by_column.round(9), kind="stable")
    held = order[by_column[order] >= _LIKELY][: min(len(table.y) // 3, _MOST_HELD)]
    terms = design.term_of_column[order]
    single = np.bincount(design.term_of_column)[terms] == 1
    variables = order[single & np.isin(terms, design.main_effects)]
    names, bent = [design.terms[t] for t in design.term_of_column[variables]], design.bends.values()
    bends = {
        name: f"s({name if design.blocks[term] and name not in design.inputs else quoted(name)})"
        for name, term in zip(names, design.term_of_column[variables].tolist(), strict=True)
        if term not in bent
    }
    candidates = partial(term_candidates, design, table.X, None)
    factors = {design.terms[term]: design.columns_of(term) for term in design.categories}
    factors = {name: columns for name, columns in factors.items() if len(columns) > 1}
    return Regressors(table.X[:, held], table.X, variables, names, candidates, bends, factors)


def notes(problem: Problem, prior: Prior) -> list[str]:
    """The sentences of ``fit.notes`` that follow from the data and the priors alone."""
    said = [*on_rows(problem.table), *problem.table.rows.notes]
    if problem.capped:
        said.append(
            f"The full model would leave fewer than 2 residual degrees of freedom, so models have "
            f"at most {problem.space.max_columns:,} columns. Set max_size for another limit."
        )
    if problem.taper is not None:
        said.append(
            f"Among so many candidates some large model would fit even pure noise, so past "
            f"{problem.taper:,} terms each size is a further {TAPER} times less likely a priori "
            "than the one before. Setting max_size lifts that."
        )
    said += _dependence(problem)
    if prior.intercept_inside and prior.mean is None:
        said.append(
            f"Under the {prior.label} prior the intercept is shrunk towards 0, so the answer "
            "depends on the origin of the response."
        )
    if not problem.prior.joint:
        said.append(
            f"{prior.label} has no joint density, so .model holds only gamma and a potential."
        )
    if not problem.restricted.exact:
        said.append(
            "Heredity allows too many sets of main effects to list, so the prior inclusion "
            "probabilities, and the Bayes factors from them, are Monte Carlo estimates."
        )
    return said


def _dependence(problem: Problem) -> list[str]:
    """Name the columns that are copies of each other, or combinations of others."""
    r, form = problem.regression, problem.form
    names = [problem.table.design.columns[j] for j in form.order[form.base - 1 :]]
    lengths = np.sqrt(np.einsum("ij,ij->i", r.columns, r.columns))
    usable = np.flatnonzero(lengths > r.tolerance)
    # Copies, whatever their sign and scale, have the same projection on any direction.
    direction = np.random.default_rng(0).standard_normal(r.columns.shape[1])
    keys = np.abs(np.einsum("ij,j", r.columns, direction / np.linalg.norm(direction)))
    keys = keys[usable] / lengths[usable]
    order = np.argsort(keys, kind="stable")
    original: dict[int, int] = {}
    for i in np.flatnonzero(np.diff(keys[order]) <= r.tolerance):
        a, b = usable[order[i : i + 2]].tolist()
        x, y = r.columns[a] / lengths[a], r.columns[b] / lengths[b]
        if np.linalg.norm(y - (x @ y) * x) <= r.tolerance:
            original[b] = original.setdefault(a, a)
    groups: dict[int, list[str]] = {}
    for column in sorted(original):
        groups.setdefault(original[column], []).append(names[column])
    said = [
        f"{listing(group)} are copies of one column, and share its inclusion."
        for group in list(groups.values())[:_MOST_NAMED]
    ]
    if len(groups) > _MOST_NAMED:
        said.append(f"There are {len(groups) - _MOST_NAMED:,} more sets of copies.")
    if len(names) < r.columns.shape[1] and len(names) <= 2000:
        lengths = np.abs(np.diag(np.linalg.qr(r.columns.T, mode="r")))
    combined = [names[j] for j in np.flatnonzero(lengths <= r.tolerance) if j not in original]
    if combined:
        said.append(
            f"Linearly dependent on other columns: {listing(combined)}. Models that hold a "
            "dependent set of columns get no probability."
        )
    return said
