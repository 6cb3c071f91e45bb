"""The argument ``variance=``: what was asked for, and the rows with what was then learnt."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from itertools import product
from typing import TypeAlias, cast

import numpy as np

from bayesift.data.errors import DataError
from bayesift.data.gaps import Gaps
from bayesift.data.rows import Rows
from bayesift.models.families import Family
from bayesift.models.noise import noise_of
from bayesift.models.noise.choice import between_rows
from bayesift.models.variance.model import with_equal_variance
from bayesift.models.variance.search import Candidates, Found, search_variance

#: ``"auto"``, ``"constant"``, or the names of what the noise depends on.
Variance: TypeAlias = str | Iterable[str]
#: From the names that were given, or None for all, to what the noise may follow.
CandidatesFor: TypeAlias = Callable[[list[str] | None], Candidates]
_KEY = "variance"
# So many variables, that lack at least this share of their values, get a search of their own.
_MOST_TRIED, _LEAST_MISSING = 12, 0.1


def default_variance(variance: Variance | None, family: str | Family) -> Variance:
    """A family that is named is taken at its word, and so has equal variances by default."""
    if variance is not None:
        return variance
    return "auto" if isinstance(family, str) and family.strip().lower() == "auto" else "constant"


def variance_asked(rows: Rows) -> Variance:
    """What a fit was given as ``variance=``, for its refits."""
    return cast(Variance, rows.recipe.get(_KEY, "constant"))


def with_variance(
    rows: Rows,
    y: np.ndarray,
    family: Family,
    variance: Variance,
    candidates: CandidatesFor,
    obstacle: str | None = None,
    tentative: bool = False,
) -> Rows:
    """The rows with the variances that ``variance`` asks for, in place of any that they had.

    ``obstacle`` names what in the caller's analysis rules out learning them. ``"auto"`` then leaves
    them equal, and names are refused. Cells that were imputed under equal variances can hide
    unequal ones, so a ``tentative`` search also tries the rows in which a variable was observed.
    """
    if not isinstance(variance, Iterable):
        raise DataError(f"variance must be 'auto', 'constant' or some names, not {variance!r}.")
    given = [variance] if isinstance(variance, str) else list(map(str, variance))
    asked = variance if isinstance(variance, str) and variance in ("auto", "constant") else given
    names = None if isinstance(asked, str) else given
    rows = with_equal_variance(replace(rows, recipe={**rows.recipe, _KEY: asked}))
    if not family.is_gaussian:
        obstacle = f"the {family.name} family"
    elif rows.noise is not None:
        obstacle = "noise="
    if names and obstacle:
        raise DataError(f"variance= cannot be learnt with {obstacle}. Leave one of them out.")
    if obstacle or not asked or asked == "constant":
        return rows
    offered, y = candidates(names), y if rows.offset is None else y - rows.offset
    found = _search(offered, y, rows, family)
    for some in _observed_rows(rows.gaps) if tentative and rows.gaps else ():
        part = offered._replace(columns=offered.columns[some])
        found = found or _search(part, y[some], rows.take(some), family)
    if found is None and names:
        raise DataError(
            "Too few rows, or too little noise, to learn a variance. Leave variance out."
        )
    if found is None or not (names or _stands_under_correlation(found, offered, y, rows)):
        return rows
    return found.model.attached(rows, offered.columns)


def _search(offered: Candidates, y: np.ndarray, rows: Rows, family: Family) -> Found | None:
    noise = noise_of(rows, family, len(y))
    return search_variance(offered, y, rows.groups, noise.units() if noise.dependent else None)


def _observed_rows(gaps: Gaps) -> list[np.ndarray]:
    """For each of the least complete variables, the rows that have it."""
    missing = np.isnan(gaps.values)
    shares = missing.mean(axis=0)
    worst = np.argsort(-shares, kind="stable")[:_MOST_TRIED]
    return [np.flatnonzero(~missing[:, j]) for j in worst if shares[j] >= _LEAST_MISSING]


def _stands_under_correlation(
    found: Found, candidates: Candidates, y: np.ndarray, rows: Rows
) -> bool:
    """Whether the evidence stands under any correlation in time, in space or between relatives.

    Noise that wanders stays far from its mean for long stretches, which looks like a variance.
    """
    if (noise := between_rows(rows)) is None:
        return True
    columns = candidates.columns
    errors = y - columns[:, found.columns] @ found.slopes
    errors = np.column_stack([np.ones(len(y)), (errors - errors.mean()) / np.ptp(y)])

    def log_likelihood(root: np.ndarray, values: np.ndarray) -> float:
        ones, rest = noise.whiten(values, root[:, None] * errors).T
        squares = max(rest @ rest - (ones @ rest) ** 2 / (ones @ ones), 1e-300)
        return np.log(root).sum() - (noise.log_det(values) + len(y) * np.log(squares)) / 2

    axes = [np.arange(-8.0, 9, 4) if whole else np.linspace(-3, 8, 45) for whole in noise.discrete]
    tried = [noise.constrain(np.array(theta)) for theta in product(*axes)]
    unequal, equal = (
        max(log_likelihood(root, values) for values in tried)
        for root in (np.sqrt(found.model.precisions(columns)), np.ones(len(y)))
    )
    return bool(
        2 * (unequal - equal) > np.log(len(y)) + 2 * np.log(2 * len(candidates.features) + 2)
    )
