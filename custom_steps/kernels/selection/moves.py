"""Gibbs moves of γ within a working set of terms.

A sweep draws each indicator from its conditional. A swap takes one term out and draws its
replacement from the conditional over the whole set, which moves between correlated columns.

Each gives an unbiased estimate of inclusion: a sweep by every term's conditional probability, and
a swap of every term in turn by the sum of a term's chances of being the replacement.
"""

from typing import NamedTuple

import numpy as np

from bayesift.custom_steps.kernels.compiling import inner_kernel
from bayesift.custom_steps.kernels.selection import gram as crossed
from bayesift.custom_steps.kernels.selection.gram import Gram
from bayesift.custom_steps.kernels.selection.list import Space, may_enter
from bayesift.custom_steps.kernels.selection.score import Scores, log_evidence
from bayesift.custom_steps.kernels.selection.state import (
    ACTIVE,
    CANDIDATES,
    DEVIATION,
    NORM,
    State,
    Y,
    add,
    restore,
    set_aside,
    sums,
    try_adding,
    try_dropping,
)

# The entries of Walk.tally.
TERMS, ADDED, UNCACHED, IMPRECISE = 0, 1, 2, 3


class Walk(NamedTuple):
    """A model, the working set in which it moves, and what scores it."""

    gram: Gram
    space: Space
    scores: Scores
    state: State
    #: By term: the log prior odds, the indicator, and how many of its children are in.
    log_odds: np.ndarray
    gamma: np.ndarray
    children: np.ndarray
    #: The terms in the model; the columns added, and those of them whose cross-products were not
    #: at hand, which measure the work; and the imprecise results from cross-products.
    tally: np.ndarray
    #: By slot of the working set: its term, and its first candidate in the state.
    terms: np.ndarray
    firsts: np.ndarray
    #: By candidate, its column.
    sources: np.ndarray
    #: One entry: the least squared pivot so far, or infinity if the state is kept by reflections.
    least: np.ndarray
    #: Room to work in.
    saved: np.ndarray
    added: np.ndarray
    weights: np.ndarray


@inner_kernel(forceinline=True, _nrt=False)
def _mark(walk: Walk, term: int, change: int) -> None:
    walk.gamma[term] += change
    walk.tally[TERMS] += change
    for i in range(walk.space.parent_starts[term], walk.space.parent_starts[term + 1]):
        walk.children[walk.space.parents[i]] += change


@inner_kernel(error_model="numpy", _nrt=False)
def enter(walk: Walk, slot: int) -> None:
    """Add a term to the model, unless cross-products would give its fit too few digits."""
    state, gram = walk.state, walk.gram
    for column in range(walk.firsts[slot], walk.firsts[slot + 1]):
        walk.tally[ADDED] += 1
        if walk.least[0] == np.inf:
            add(state, column)
            continue
        norm = state.products[NORM, column]
        gain = state.products[Y, column] ** 2 / norm
        left = state.products[Y, state.counts[CANDIDATES] + 1] - gain
        full = state.counts[ACTIVE] == state.matrix.shape[1]
        if full or not crossed.trusted(gram, walk.least[0], norm, gain, left):
            walk.tally[IMPRECISE] += 1
            return
        walk.least[0] = min(walk.least[0], norm)
        walk.tally[UNCACHED] += gram.row_of[walk.sources[column]] < 0
        crossed.add(gram, state, walk.sources, column)
    _mark(walk, walk.terms[slot], 1)


@inner_kernel(error_model="numpy", fastmath={"contract"}, _nrt=False)
def _with_columns(walk: Walk, first: int, rss: float, fit: float) -> None:
    """Put in ``walk.added`` the log evidence with each candidate from ``first`` on added alone.

    It is NaN where digits may cancel. Most of a chain's time is spent here, so the loop is bare.
    """
    products, added, k = walk.state.products, walk.added, walk.state.counts[ACTIVE]
    least, tolerance = walk.least[0], walk.gram.tolerance**2
    if k < walk.space.max_columns:
        for j in range(np.uint64(first), np.uint64(added.shape[0])):
            norm, value = products[NORM, j], np.nan
            inverse = 1.0 / norm
            gain = products[Y, j] * products[Y, j] * inverse
            plain = (norm > tolerance) & (rss - gain > 1e-4 * rss)
            if plain & crossed.trusted(walk.gram, least, norm, gain, rss - gain):
                more = products[DEVIATION, j] * products[DEVIATION, j] * inverse
                value = log_evidence(walk.scores, k + 1, rss - gain, fit + more)
            added[j] = value


@inner_kernel(error_model="numpy", _nrt=False)
def _with_term(walk: Walk, slot: int, rss: float, fit: float) -> float:
    """The log evidence with a term added to a model that has the sums ``rss`` and ``fit``."""
    state, gram, k, first = walk.state, walk.gram, walk.state.counts[ACTIVE], walk.firsts[slot]
    width = walk.firsts[slot + 1] - first
    if not may_enter(walk.space, walk.gamma, walk.terms[slot], walk.tally[TERMS], k):
        return -np.inf
    if width == 1 and not np.isnan(walk.added[first]):
        return walk.added[first]
    if walk.least[0] == np.inf:
        left, gain, pivot = try_adding(state, first, width)
    else:
        left, gain, pivot = crossed.try_adding(gram, state, walk.sources, first, width)
        if not crossed.trusted(gram, walk.least[0], pivot * pivot, rss - left, left):
            walk.tally[IMPRECISE] += not crossed.dependent(state, first)
            left = max(left, gram.least_rss)
    if pivot <= gram.tolerance:
        return -np.inf
    return log_evidence(walk.scores, k + width, left, fit + gain)


@inner_kernel(forceinline=True, _nrt=False)
def _simple(walk: Walk) -> bool:
    """Whether every term is one column and may enter, so that ``added`` serves as it stands."""
    alone = walk.added.shape[0] == walk.terms.shape[0] and walk.space.parents.shape[0] == 0
    room = walk.state.counts[ACTIVE] < walk.space.max_columns
    return alone and room and walk.tally[TERMS] < walk.space.max_terms


@inner_kernel(error_model="numpy", _nrt=False)
def _without_term(walk: Walk, slot: int, rss: float, fit: float) -> float:
    state, first = walk.state, walk.firsts[slot]
    width = walk.firsts[slot + 1] - first
    if width == 1:
        lost, less = try_dropping(state, first)
        left, kept = rss + lost, fit - less
    else:
        set_aside(state, first, width, walk.saved)
        left, kept = sums(state)
        restore(state, width, walk.saved)
    return log_evidence(walk.scores, state.counts[ACTIVE] - width, left, kept)


@inner_kernel(error_model="numpy", _nrt=False)
def sweep(walk: Walk, uniforms: np.ndarray, inclusion: np.ndarray, log_out: np.ndarray) -> None:
    """Draw each indicator in turn, and add its conditional probability to ``inclusion``.

    Where that is above one half, its complement is added to ``log_out``, in logarithms. With
    ``uniforms`` of NaN nothing moves.
    """
    state, size_log_prior = walk.state, walk.space.size_log_prior
    rss, fit = sums(state)
    current = log_evidence(walk.scores, state.counts[ACTIVE], rss, fit)
    _with_columns(walk, 0, rss, fit)
    simple = _simple(walk)
    for slot in range(walk.terms.shape[0]):
        term = np.uint64(walk.terms[slot])
        inside = walk.gamma[term] != 0
        if walk.children[term]:
            inclusion[term] += 1.0
            continue
        if inside:
            other = _without_term(walk, slot, rss, fit)
            log_odds, smaller = current - other, np.uint64(walk.tally[TERMS] - 1)
        else:
            other = walk.added[slot]
            if not simple or np.isnan(other):
                other = _with_term(walk, slot, rss, fit)
            log_odds, smaller = other - current, np.uint64(walk.tally[TERMS])
        log_odds += walk.log_odds[term] + size_log_prior[smaller + np.uint64(1)]
        log_odds -= size_log_prior[smaller]
        chance = 1.0 / (1.0 + np.exp(-log_odds))
        inclusion[term] += chance
        if chance > 0.5:
            log_out[term] = np.logaddexp(log_out[term], np.log(chance) - log_odds)
        if uniforms[slot] >= chance if inside else uniforms[slot] < chance:
            if walk.tally[IMPRECISE]:
                return
            if inside:
                first = walk.firsts[slot]
                set_aside(state, first, walk.firsts[slot + 1] - first, walk.saved)
                _mark(walk, walk.terms[slot], -1)
            else:
                enter(walk, slot)
            rss, fit = sums(state)
            _with_columns(walk, walk.firsts[slot + 1], rss, fit)
            current, simple = other, _simple(walk)


@inner_kernel(error_model="numpy", _nrt=False)
def swap(walk: Walk, old: int, uniform: float, inclusion: np.ndarray) -> None:
    """Replace a term of the model by a draw from its conditional, and add that to ``inclusion``.

    With a ``uniform`` of NaN nothing moves.
    """
    state, weights = walk.state, walk.weights
    if walk.children[walk.terms[old]]:
        inclusion[walk.terms[old]] += 1.0
        return
    rss, fit = sums(state)
    current = log_evidence(walk.scores, state.counts[ACTIVE], rss, fit)
    set_aside(state, walk.firsts[old], walk.firsts[old + 1] - walk.firsts[old], walk.saved)
    _mark(walk, walk.terms[old], -1)
    rss, fit = sums(state)
    _with_columns(walk, 0, rss, fit)
    top, total, simple = -np.inf, 0.0, _simple(walk)
    for slot in range(weights.shape[0]):
        value, term = walk.added[slot], np.uint64(walk.terms[slot])
        if slot == old or walk.gamma[term]:
            value = current if slot == old else -np.inf
        elif not simple or np.isnan(value):
            value = _with_term(walk, slot, rss, fit)
        weights[slot] = value + walk.log_odds[term]
        top = max(top, weights[slot])
    for slot in range(weights.shape[0]):
        weights[slot] = np.exp(max(weights[slot] - top, -100.0)) * (weights[slot] > -np.inf)
        total += weights[slot]
    level, new, share = uniform * total, old, 1.0 / total
    for slot in range(weights.shape[0]):
        inclusion[np.uint64(walk.terms[slot])] += share * weights[slot]
        if 0.0 <= level < weights[slot]:
            new = slot
        level -= weights[slot]
    if new == old or walk.tally[IMPRECISE]:
        restore(state, walk.firsts[old + 1] - walk.firsts[old], walk.saved)
        _mark(walk, walk.terms[old], 1)
    else:
        enter(walk, new)
