"""The ridge move for a selection: new coefficients, and flips of γ, with the effects following.

Given its group's effect, a column that varies only between groups can neither enter nor leave.
Here the effects make room for it.
"""

from collections.abc import Mapping
from functools import partial

import numpy as np

from bayesift.custom_steps.base.chain_step import Point
from bayesift.custom_steps.base.ridge_move import RidgeMove, RidgeWalk
from bayesift.custom_steps.selection.part import ZellnerPart

_MOST_FLIPS = 8


def move_along_ridge(
    ridge: RidgeMove,
    point: Point,
    drawn: Mapping[str, np.ndarray | float],
    rng: np.random.Generator,
    tuning: bool,
) -> Point:
    """Redraw the coefficients in use, then offer to flip a few random terms."""
    bound, part = ridge.bound, ridge.bound.part
    assert isinstance(part, ZellnerPart)
    keys, X, gamma = bound.keys, bound.data("X"), point[bound.keys["gamma"]]
    flips = rng.permutation(len(gamma))[:_MOST_FLIPS]
    columns = np.flatnonzero(np.isin(part.term_of_column, [-1, *np.flatnonzero(gamma), *flips]))
    # The intercept comes first, as one more column that is always in.
    terms = np.r_[-1, part.term_of_column[columns]]
    Z = np.column_stack([np.ones(len(X)), X[:, columns] - part.centre[columns]])
    used = np.r_[gamma, 1][terms] != 0
    theta = used * np.r_[point[keys["centred_intercept"]], point[keys["beta_raw"]][columns]]
    if (walk := ridge.walk(point, drawn, Z, theta, tuning)) is None:
        return point
    _add_prior(walk, ridge, part, drawn, Z * ((terms >= 0) | part.form.intercept_inside))

    def write(gamma: np.ndarray, raw: np.ndarray, after: np.ndarray, theta: np.ndarray) -> Point:
        raw[columns[after[1:]]] = theta[1:][after[1:]]
        return bound.pack({"gamma": gamma, "beta_raw": raw, "centred_intercept": theta[0]})

    for term in [None, *flips]:
        gamma, raw = walk.point[keys["gamma"]].copy(), walk.point[keys["beta_raw"]].copy()
        after, log_ratio = used ^ (terms == term), 0.0
        if term is not None:
            # A term that leaves draws from its pseudo-prior, and one that enters gives that up.
            own = columns[terms[1:] == term]
            sd, leaves = part.pseudo_prior_sd[own], gamma[term] != 0
            gamma[term], raw[own] = not leaves, rng.normal(0, sd) if leaves else raw[own]
            log_ratio = np.sum((raw[own] / sd) ** 2 / 2 + np.log(sd * np.sqrt(2 * np.pi)))
            log_ratio *= 1 if leaves else -1
        if walk.attempt(used, after, partial(write, gamma, raw, after), rng, log_ratio):
            used = after
    return walk.point


def _add_prior(
    walk: RidgeWalk,
    ridge: RidgeMove,
    part: ZellnerPart,
    drawn: Mapping[str, np.ndarray | float],
    Z: np.ndarray,
) -> None:
    """Add an approximate g-prior on the columns ``Z`` to the proposal. The move stays exact."""
    _, weights, rows, _ = ridge.bound.observed
    counts = next((w for w in (weights, rows.trials) if w is not None), 1.0)
    weighted = Z.T * counts / (drawn["g"] * (part.family.c or drawn["sigma"] ** 2))
    walk.precision += weighted @ Z
    if (mean := part.form.mean) is not None:
        walk.linear_term += weighted @ (mean[0] + ridge.bound.data("X") @ mean[1:])
