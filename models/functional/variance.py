"""Unequal noise in a functional regression. It may follow a covariate, a level or a stretch."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import pairwise

import numpy as np

from bayesift.data.curves.predictors import LONE, Predictors
from bayesift.data.errors import DataError
from bayesift.data.points import show
from bayesift.data.source import suggestion
from bayesift.models.functional.priors import NIG
from bayesift.models.functional.settings import Settings
from bayesift.models.variance.choice import Variance, with_variance
from bayesift.models.variance.search import MEAN, Candidates
from bayesift.models.variance.terms import term_candidates, with_omitted_levels

# A curve is halved at most so many times.
_MOST_HALVINGS = 7


def learn_variance(
    data: Predictors, y: np.ndarray, settings: Settings, variance: Variance, tentative: bool = False
) -> Predictors:
    """The predictors with the variances that ``variance`` asks for, in place of any before."""
    obstacle = "the published prior" * isinstance(settings.prior, NIG)
    offered = partial(curve_candidates, data)
    rows = with_variance(data.rows, y, settings.family, variance, offered, obstacle, tentative)
    return replace(data, rows=rows)


def variance_columns(data: Predictors) -> np.ndarray:
    """The covariates, and then the :func:`complete_columns`."""
    own = data.design_columns
    covariates = with_omitted_levels(data.design, own) if data.design else own
    return np.hstack([covariates, complete_columns(data)])


def complete_columns(data: Predictors) -> np.ndarray:
    """The levels, the curves' means over stretches, the adjustment, and those means by level."""
    levels = data.codes[:, None] == np.arange(len(data.levels))
    means = np.column_stack(
        [data.curves[name].values[:, a:b].mean(axis=1) for name, a, b in _stretches(data)]
    )
    by_level = [means * level[:, None] for level in levels.T]
    return np.hstack([levels, means, data.covariates[:, data.adjusting], *by_level])


def curve_candidates(data: Predictors, names: list[str] | None) -> Candidates:
    """All that the noise may follow, or what ``names`` gives of the curves, terms and levels."""
    terms = data.design.terms if data.design else ()
    by = data.by.label if data.by else None
    known = [*data.curves, *terms, *filter(None, [by]), MEAN]
    if unknown := [name for name in names or () if name not in known]:
        raise DataError(
            f"variance: {unknown[0]!r} is no curve or covariate. {suggestion(unknown[0], known)}"
        )
    labels: dict[int, str] = {}
    first, forced = 0, []
    if data.design:
        own = data.design_columns
        found = term_candidates(data.design, own, names and [n for n in names if n in terms])
        labels = {j: found.name_of(j) for j in found.features.tolist()}
        first, forced = found.columns.shape[1], list(found.forced)
    others = [(by, f"{by} is {level}", True) for level in data.levels]
    others += [(name, *_described(data, name, a, b)) for name, a, b in _stretches(data)]
    for j, (owner, label, whole) in enumerate(others, first):
        if names is None or owner in names:
            forced += [len(labels)] * (whole and names is not None)
            labels[j] = label
    follows_mean = names is None or MEAN in names
    forced += [-1] * (follows_mean and names is not None)
    features = np.array(list(labels), int)
    return Candidates(variance_columns(data), features, labels.__getitem__, follows_mean, forced)


def _stretches(data: Predictors) -> Iterator[tuple[str, int, int]]:
    """Each curve whole, then in halves, in quarters and so on, as ranges of its points."""
    for name, curves in data.curves.items():
        size = len(curves.grid)
        cuts = (np.arange(2**k + 1) * size // 2**k for k in range(_MOST_HALVINGS + 1))
        ranges = dict.fromkeys(pair for ends in cuts for pair in pairwise(ends.tolist()))
        yield from ((name, a, b) for a, b in ranges if b > a)


def _described(data: Predictors, name: str, a: int, b: int) -> tuple[str, bool]:
    """A stretch in words, and whether it is the whole curve."""
    curves, subject = data.curves[name], "the curve" if name == LONE else name
    if b - a == len(curves.grid):
        return f"the mean of {subject}", True
    start, end = (curves.names[j] if curves.names else show(curves.labels[j]) for j in (a, b - 1))
    return f"{subject} at {start}" + f" to {end}" * (b - a > 1), False
