"""The terms of a design as features that the noise may follow."""

from collections.abc import Callable, Sequence

import numpy as np

from bayesift.data.tables.design import Design
from bayesift.models.variance.search import MEAN, Candidates


def with_omitted_levels(design: Design, X: np.ndarray) -> np.ndarray:
    """X, and then an indicator of each factor's level that has no column.

    With those, no level is special.
    """
    omitted = [(X[:, design.columns_of(term)] != 1).all(axis=1) for term in _factors(design)]
    return np.column_stack([X, *omitted]) if omitted else X


def term_candidates(design: Design, X: np.ndarray, names: Sequence[str] | None) -> Candidates:
    """The main effects, or those that ``names`` gives, and the fitted mean."""
    columns = with_omitted_levels(design, X)
    owners = np.r_[design.term_of_column, _factors(design)].astype(int)
    terms = np.array(design.main_effects, int)
    follows_mean = names is None or (MEAN in names and MEAN not in design.terms)
    if names is not None:
        given = [name for name in names if name != MEAN or not follows_mean]
        terms = np.array([design.term_index(name, "variance") for name in given], int)
    features = np.flatnonzero(np.isin(owners, terms))
    forced = [] if names is None else [*range(len(features)), *[-1] * follows_mean]
    return Candidates(columns, features, _namer(design, columns, owners), follows_mean, forced)


def _factors(design: Design) -> list[int]:
    """The terms that are one factor of three levels or more."""
    return [term for term, factor in design.categories.items() if len(factor.levels or ()) > 2]


def _namer(design: Design, columns: np.ndarray, owners: np.ndarray) -> Callable[[int], str]:
    def name_of(j: int) -> str:
        term, values = int(owners[j]), np.unique(columns[:, j])
        if (factor := design.categories.get(term)) is not None:
            # A level's column is named as in g[T.b].
            named = design.columns[j][len(factor.label) + 3 : -1] if j < len(design.columns) else ""
            return f"{factor.label} is {named or factor.reference}"
        if len(values) == 2:
            return f"{design.terms[term]} is {values[1]:g}"
        return design.terms[term]

    return name_of
