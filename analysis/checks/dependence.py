"""Checks that the rows are independent: clustering by a label, and serial correlation."""

import numpy as np
from scipy.special import fdtrc, ndtr

from bayesift.analysis.checks.working import FALSE_ALARM, Finding, WorkingFit
from bayesift.analysis.display.printed import counted
from bayesift.analysis.residuals import quantile_residuals
from bayesift.analysis.responses import Observations
from bayesift.data import least_squares
from bayesift.data.rows import NEW, Grouping
from bayesift.data.source import quoted

# With very many rows a departure can be sure and yet too small to change any answer.
_LEAST_CORRELATION, _LEAST_INFLATION = 0.1, 1.2
# Rows count as sorted in runs if under this share of the response's steps go against the rest.
_MOST_STEPS_BACK = 0.25
_MOST_REPEATS = 0.8
# Fewer groups than this say next to nothing of the variance between groups.
_FEWEST_GROUPS = 5


def possible_groupings(seen: Observations) -> list[Grouping]:
    """The columns of labels that could be added as a grouping."""
    labels = seen.cases.rows.labels if seen.noise.extensible else ()
    return [label for label in labels if len(label.levels) >= _FEWEST_GROUPS]


def clustering(fit: WorkingFit) -> Finding | None:
    """The analysis of variance by each of those. Ranks keep its level under heavy tails."""
    if (found := _clearest_clustering(fit, fit.shift)) is None:
        return None
    _, ratio, gain, grouping = found
    remedy = fit.advice(f"(1 | {quoted(grouping.name)})", "groups=")
    message = (
        f"Rows with the same {grouping.name!r} have similar residuals, so they are not "
        f"independent and this fit may be overconfident. Refit with {remedy}."
    )
    codes = grouping.codes - NEW
    sizes = np.bincount(codes, fit.weights).clip(1e-300)
    means = np.bincount(codes, fit.root * fit.residuals) / sizes
    return Finding(message, gain, fit.less((1 - 1 / ratio) * fit.root * means[codes]))


def _clearest_clustering(
    fit: WorkingFit, shift: np.ndarray | float
) -> tuple[np.ndarray, float, float, Grouping] | None:
    """The residuals' normal scores, and the F ratio and gain of the most significant label.

    None if no label is significant. ``shift`` is added to each row's η.
    """
    if not (labels := possible_groupings(fit.seen)):
        return None
    scores = least_squares.normal_scores(quantile_residuals(fit.responses, shift))
    found = [(*_anova(scores, grouping), grouping) for grouping in labels]
    chance, ratio, gain, grouping = min(found, key=lambda f: (f[0], -f[1]))
    significant = chance * len(labels) <= FALSE_ALARM and ratio >= _LEAST_INFLATION
    return (scores, ratio, gain, grouping) if significant else None


def _anova(scores: np.ndarray, grouping: Grouping) -> tuple[float, float, float]:
    """The p-value, the F ratio, and the gain from a variance between the groups."""
    known = grouping.codes != NEW
    scores = scores[known]
    _, codes, sizes = np.unique(grouping.codes[known], return_inverse=True, return_counts=True)
    dof = len(sizes) - 1, len(scores) - len(sizes)
    if min(dof) < 1:
        return 1.0, 1.0, 0.0
    means = np.bincount(codes, scores) / sizes
    within = max(np.sum((scores - means[codes]) ** 2) / dof[1], 1e-300)
    ratio = float(sizes @ (means - scores.mean()) ** 2 / dof[0] / within)
    return float(fdtrc(*dof, ratio)), ratio, gain_of_random_effects(ratio, *dof)


def gain_of_random_effects(ratio: float, between: int, within: int) -> float:
    """In log-likelihood, from the F ratio of the same effects and its degrees of freedom."""
    ratio, total = max(ratio, 1.0), between + within
    return float(total * np.log1p((ratio - 1) * between / total) - between * np.log(ratio)) / 2


def serial_correlation(fit: WorkingFit) -> Finding | None:
    """The correlation of each row with the next, or with the next of its group."""
    seen, n = fit.seen, len(fit.seen.y)
    if not seen.noise.extensible or (seen.noise.groups and not seen.family.is_gaussian):
        return None
    if seen.family.has_risk_sets:  # Such rows often come in order of time or outcome.
        return None
    if seen.cases.rows.proximity:  # It cannot be combined with a time.
        return None
    if seen.family.is_discrete and _is_expanded_table(fit):
        return None
    residuals = quantile_residuals(fit.responses, fit.shift)
    if not seen.noise.groups and _is_sorted_in_runs(seen.y):
        # Neighbours then have like fitted values, and a bend would pass for serial correlation.
        residuals = least_squares.residuals(
            residuals, least_squares.powers(fit.responses.linear, 3)
        )
    scores = least_squares.normal_scores(residuals)
    for grouping in seen.noise.groups or [None]:
        codes = np.zeros(n) if grouping is None else grouping.codes
        order = np.argsort(codes, kind="stable")
        follows = np.flatnonzero(np.diff(codes[order]) == 0)
        earlier, later = order[follows], order[follows + 1]
        # Rows that were sorted by the response follow each other whatever the noise.
        if (seen.y[later] >= seen.y[earlier]).all() or (seen.y[later] <= seen.y[earlier]).all():
            continue
        found = np.mean(scores[earlier] * scores[later]) / max(np.mean(scores**2), 1e-300)
        if found > _LEAST_CORRELATION and ndtr(-(found + 1 / n) * len(later) ** 0.5) < FALSE_ALARM:
            if grouping is None and _is_stacked_by_label(fit):
                return None
            carried = np.bincount(later, found * fit.residuals[earlier], n)
            gain = -len(later) / 2 * np.log1p(-(min(found, 0.999) ** 2))
            return Finding(_serial_in_words(fit, found, grouping), gain, fit.less(carried))
    return None


def _is_expanded_table(fit: WorkingFit) -> bool:
    """Whether nearly every row repeats the last, as when each cell of a table became its rows."""
    repeats = (np.diff(fit.seen.y) == 0) & (np.diff(fit.responses.linear) == 0)
    return bool(repeats.mean() > _MOST_REPEATS)


def _is_stacked_by_label(fit: WorkingFit) -> bool:
    """Whether neighbours are alike only until a label changes, as in a panel of several series.

    The label is then the first thing to add, and :func:`clustering` names it.
    """
    if (found := _clearest_clustering(fit, 0.0)) is None:
        return False
    scores, _, _, grouping = found
    steps, changes = np.diff(scores) ** 2, np.diff(grouping.codes) != 0
    return bool(changes.mean() <= 0.5 and steps[changes].mean() > 2 * steps[~changes].mean())


def _is_sorted_in_runs(y: np.ndarray) -> bool:
    """Whether nearly every step goes one way, and yet the rows start over, as no trend does."""
    steps = np.diff(y) * np.sign(np.median(np.diff(y)))
    return bool(np.mean(steps < 0) < _MOST_STEPS_BACK and steps.min() < -np.ptp(y) / 2)


def _serial_in_words(fit: WorkingFit, correlation: float, within: Grouping | None) -> str:
    if within is not None:
        remedy = fit.advice(f"ar(time, {quoted(within.name)})", "time=")
        return (
            f"Within each {within.name!r}, the residuals show serial correlation: "
            f"{correlation:.2f} between neighbours. This fit may be overconfident. If "
            f"the rows follow in time, refit with {remedy}."
        )
    remedy = f"if they come in groups, with {fit.advice('(1 | group)', 'groups=')}"
    if fit.seen.family.is_gaussian:
        remedy = f"if they follow in time, with {fit.advice('ar(time)', 'time=')}; {remedy}"
    return (
        f"The residuals show serial correlation: {correlation:.2f} between neighbours, over "
        f"{counted(len(fit.seen.y), 'row')}. The rows are not independent, so this fit may be "
        f"overconfident. Refit: {remedy}."
    )
