"""Checks of a fit's residuals: outliers, serial correlation, clustering and overdispersion."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy.special import fdtrc, ndtr, ndtri, stdtr

from bayesift.analysis.display.printed import counted, listed
from bayesift.analysis.responses import Observations, Responses
from bayesift.data import least_squares
from bayesift.data.rows import NEW, Grouping
from bayesift.models.families import are_counts

# The chance that each check speaks of data that follow the model.
_FALSE_ALARM = 0.002
# With very many rows a departure can be sure and yet too small to change any answer.
_LEAST_CORRELATION, _LEAST_INFLATION = 0.1, 1.2
_MOST_OUTLIERS = 10
# Rows count as sorted in runs if under this share of the response's steps go against the rest.
_MOST_STEPS_BACK = 0.25
# Fewer groups than this say next to nothing of the variance between groups.
_FEWEST_GROUPS = 5


def quantile_residuals(responses: Responses) -> np.ndarray:
    """Residuals that are standard normal under the model, whatever the family.

    A count's is drawn within its step of the distribution function (Dunn and Smyth 1996).
    """
    seen, typical = responses.observations, responses.typical
    if seen.family.is_gaussian:
        return ((seen.y[:, None] - typical.eta) / typical.sigma)[:, 0]
    below, upto = (tail[:, 0] for tail in typical.tails(seen.y))
    return ndtri(np.clip(below + seen.rng(1).random(len(below)) * (upto - below), 1e-15, 1 - 1e-15))


def outlier_table(responses: Responses) -> pd.DataFrame:
    """The table of ``Fit.outliers``: each row's standardised error, averaged over draws."""
    seen = responses.observations
    sums: dict[str, np.ndarray] = defaultdict(lambda: np.zeros(len(seen.y)))
    tail = -np.expm1(np.log(0.95) / len(seen.y)) / 2
    for rows, forecast in responses.own_blocks(responses.few_draws):
        if seen.family.has_scale:
            z = (seen.y[rows, None] - forecast.eta) / forecast.sigma
        else:
            below, upto = (t.clip(1e-15, 1 - 1e-15) for t in forecast.tails(seen.y[rows]))
            z = ndtri(np.clip(0.5, below, upto))
        sums["probability"][rows] += (np.abs(z) > -ndtri(tail)).sum(axis=1)
        sums["residual"][rows] += z.sum(axis=1)
        if (weights := seen.family.robust_weights(z, forecast.parameters)) is not None:
            sums["weight"][rows] += weights.sum(axis=1)
    return pd.DataFrame(dict(sums), seen.cases.index) / len(responses.few_draws)


def doubts(responses: Responses, formulas: bool) -> Iterator[str]:
    """Warnings from the residuals, each with its remedy, which is a formula if ``formulas``."""
    seen, residuals = responses.observations, quantile_residuals(responses)
    rows = seen.cases.rows
    # What an exact fit leaves is rounding, whose patterns mean nothing.
    if seen.family.has_scale and np.max(responses.typical.sigma) < 1e-7 * np.ptp(seen.y):
        return
    if seen.family.is_gaussian:
        yield from _gross_outliers(residuals, seen.cases.index, seen.noise.extensible)
        if rows.offset is not None and seen.offset_draws is None and are_counts(seen.y):
            yield (
                f"{seen.name} holds counts and has an offset, but was fitted as Gaussian. If the "
                "offset is a log exposure, refit with family='negative-binomial'."
            )
    trials = 1.0 if rows.trials is None else rows.trials
    if seen.family.overdispersion(seen.y, trials, responses.typical.eta[:, 0]) > 3.1:
        remedy = "family='negative-binomial'" if rows.trials is None else "a group for each row"
        yield (
            f"The counts are overdispersed: they vary more than the {seen.family.name} family "
            f"allows, so every probability here is too sure. Refit with {remedy}."
        )
    if not seen.noise.extensible:
        return
    # Ranks keep the tests' levels under heavy tails.
    scores = in_order = _normal_scores(residuals)
    if not seen.noise.groups and _is_sorted_in_runs(seen.y):
        # Neighbours then have like fitted values, and a bend would pass for serial correlation.
        bend = least_squares.powers(responses.typical.eta[:, 0], 3)
        in_order = _normal_scores(least_squares.residuals(residuals, bend))
    serial = _serial_within if seen.noise.groups else _serial
    if said := _clustering(scores, seen, formulas) or serial(in_order, seen, formulas):
        yield said


def _normal_scores(residuals: np.ndarray) -> np.ndarray:
    return ndtri((pd.Series(residuals).rank().to_numpy() - 0.5) / len(residuals))


def _is_sorted_in_runs(y: np.ndarray) -> bool:
    """Whether nearly every step goes one way, and yet the rows start over, as no trend does."""
    steps = np.diff(y) * np.sign(np.median(np.diff(y)))
    return bool(np.mean(steps < 0) < _MOST_STEPS_BACK and steps.min() < -np.ptp(y) / 2)


def _gross_outliers(residuals: np.ndarray, index: pd.Index, student: bool) -> Iterator[str]:
    """Each of the farthest rows is held against the nearer ones, so that several cannot hide."""
    n, order = len(residuals), np.argsort(-np.abs(residuals - np.median(residuals)))
    count, distances = 0, []
    for j in range(min(_MOST_OUTLIERS, 1 + n // 20)):
        rest = residuals[order[j + 1 :]]
        sd = max(rest.std(ddof=1), 1e-8) * np.sqrt(1 + 1 / len(rest))
        distances.append(abs(residuals[order[j]] - rest.mean()) / sd)
        if 2 * n * stdtr(len(rest) - 1, -distances[-1]) < _FALSE_ALARM / 4:
            count = j + 1
    if count:
        rows, verb = ("Row", "is a gross outlier") if count == 1 else ("Rows", "are gross outliers")
        distance = min(distances[count - 1], 1e6)
        yield (
            f"{rows} {listed(list(index[order[:count]]))} {verb}, {distance:,.0f} "
            f"{'' if count == 1 else 'or more '}standard deviations from the fit of the others, "
            "which can change every probability here. See outliers(), and check the data"
            + ", or refit with family='student'" * student
            + "."
        )


def _advice(seen: Observations, term: str, argument: str, formulas: bool) -> str:
    formula = seen.cases.rows.recipe.get("formula") if formulas else None
    if formula:
        return f'the formula "{formula} + {term}"'
    return f"{argument}, or + {term} in a formula" if formulas else argument


def _quoted(name: str) -> str:
    return name if name.isidentifier() else f"`{name}`"


def _clustering(scores: np.ndarray, seen: Observations, formulas: bool) -> str | None:
    """The analysis of variance by each column of labels that could be a grouping."""
    labels = [label for label in seen.cases.rows.labels if len(label.levels) >= _FEWEST_GROUPS]
    found = [(*_anova(scores, grouping), grouping.name) for grouping in labels]
    chance, ratio, name = min(found, default=(1.0, 1.0, ""))
    if chance * len(labels) > _FALSE_ALARM or ratio < _LEAST_INFLATION:
        return None
    term = f"(1 | {_quoted(name)})"
    return (
        f"Rows with the same {name!r} have like residuals, so they are not independent and every "
        f"probability here may be too sure. Refit with {_advice(seen, term, 'groups=', formulas)}."
    )


def _anova(scores: np.ndarray, grouping: Grouping) -> tuple[float, float]:
    """The p-value, and the F ratio."""
    known = grouping.codes != NEW
    scores = scores[known]
    _, codes, sizes = np.unique(grouping.codes[known], return_inverse=True, return_counts=True)
    dof = len(sizes) - 1, len(scores) - len(sizes)
    if min(dof) < 1:
        return 1.0, 1.0
    means = np.bincount(codes, scores) / sizes
    within = max(np.sum((scores - means[codes]) ** 2) / dof[1], 1e-300)
    ratio = sizes @ (means - scores.mean()) ** 2 / dof[0] / within
    return float(fdtrc(*dof, ratio)), float(ratio)


def _lag_correlation(scores: np.ndarray, y: np.ndarray, codes: np.ndarray) -> float | None:
    """That of each row with the next of the same code, if it is too large to be chance."""
    order = np.argsort(codes, kind="stable")
    follows = np.flatnonzero(np.diff(codes[order]) == 0)
    earlier, later = order[follows], order[follows + 1]
    # Rows that were sorted by the response follow each other whatever the noise.
    if (y[later] >= y[earlier]).all() or (y[later] <= y[earlier]).all():
        return None
    correlation = np.mean(scores[earlier] * scores[later]) / max(np.mean(scores**2), 1e-300)
    chance = ndtr(-(correlation + 1 / len(y)) * np.sqrt(len(later)))
    return correlation if correlation > _LEAST_CORRELATION and chance < _FALSE_ALARM else None


def _serial_within(scores: np.ndarray, seen: Observations, formulas: bool) -> str | None:
    for grouping in seen.noise.groups if seen.family.is_gaussian else ():
        if correlation := _lag_correlation(scores, seen.y, grouping.codes):
            term = f"ar(time, {_quoted(grouping.name)})"
            return (
                f"Within each {grouping.name!r}, the residuals show serial correlation: "
                f"{correlation:.2f} between neighbours. Every probability here may be too sure. If "
                f"the rows follow in time, refit with {_advice(seen, term, 'time=', formulas)}."
            )
    return None


def _serial(scores: np.ndarray, seen: Observations, formulas: bool) -> str | None:
    n = len(scores)
    if not (correlation := _lag_correlation(scores, seen.y, np.zeros(n))):
        return None
    remedy = f"if they come in groups, with {_advice(seen, '(1 | group)', 'groups=', formulas)}"
    if seen.family.is_gaussian:
        remedy = (
            f"if they follow in time, with {_advice(seen, 'ar(time)', 'time=', formulas)}; {remedy}"
        )
    return (
        f"The residuals show serial correlation: {correlation:.2f} between neighbours, over "
        f"{counted(n, 'row')}. The rows are not independent, so every probability here may be too "
        f"sure. Refit: {remedy}."
    )
