"""Collapsed Gibbs sweeps over γ, on all the terms or on a random working set of them.

A sweep draws each indicator from its conditional. A swap takes one term out and draws its
replacement from the conditional over all terms, which moves between correlated columns.

For wide data each round first draws a working set: every term of the model, and each other term j
independently with chance aⱼ. Given that set, γ has the posterior restricted to it with the prior
odds of term j divided by aⱼ, and the same sweeps sample that. The pair (γ, set) is thus updated
by Gibbs steps, so the draws of γ need no weights, and a round's cost does not grow with p.
"""

from typing import NamedTuple

import numpy as np

from bayesift.custom_steps.kernels.compiling import kernel
from bayesift.custom_steps.kernels.selection.list import Space, may_enter
from bayesift.custom_steps.kernels.selection.score import Scores, log_evidence
from bayesift.custom_steps.kernels.selection.state import (
    ACTIVE,
    CANDIDATES,
    NORM,
    PULL,
    State,
    Y,
    add,
    measure,
    restore,
    set_aside,
    sums,
    try_adding,
    try_dropping,
)


class Plan(NamedTuple):
    """How much of what to do in one call."""

    rounds: int
    sweeps: int
    #: Swaps after each sweep, per term in the model.
    swaps: float
    #: The running sum of −log(1 − aⱼ), from 0; or empty, to work on all the terms.
    hazard: np.ndarray
    #: The log prior odds of each term, less log aⱼ.
    log_odds: np.ndarray


class Chain(NamedTuple):
    """The model, and the working set with the place of each of its terms in the state."""

    gamma: np.ndarray
    #: How many of its children each term has in the model.
    children: np.ndarray
    #: The number of terms in the model, and the count of additions, which measures the work.
    tally: np.ndarray
    terms: np.ndarray
    firsts: np.ndarray
    saved: np.ndarray
    weights: np.ndarray


@kernel()
def _mark(space: Space, chain: Chain, term: int, change: int) -> None:
    chain.gamma[term] += change
    chain.tally[0] += change
    for i in range(space.parent_starts[term], space.parent_starts[term + 1]):
        chain.children[space.parents[i]] += change


@kernel()
def _enter(space: Space, state: State, chain: Chain, slot: int) -> None:
    for column in range(chain.firsts[slot], chain.firsts[slot + 1]):
        add(state, column)
        chain.tally[1] += 1
    _mark(space, chain, chain.terms[slot], 1)


@kernel(error_model="numpy", fastmath={"contract"}, _nrt=False)
def _with_term(
    space: Space,
    scores: Scores,
    state: State,
    chain: Chain,
    slot: int,
    rss: float,
    fit: float,
    tolerance: float,
) -> float:
    """The log evidence with a term added to a model that has the sums ``rss`` and ``fit``."""
    k, first = state.counts[ACTIVE], chain.firsts[slot]
    width = chain.firsts[slot + 1] - first
    if not may_enter(space, chain.gamma, chain.terms[slot], chain.tally[0], k):
        return -np.inf
    norm = state.products[NORM, first]
    if norm <= tolerance * tolerance:
        return -np.inf
    inverse = 1.0 / norm
    left = rss - state.products[Y, first] * state.products[Y, first] * inverse
    gain = state.products[PULL, first] * state.products[PULL, first] * inverse
    if width > 1 or left < 1e-4 * rss:
        left, gain, pivot = try_adding(state, first, width)
        if pivot <= tolerance:
            return -np.inf
    return log_evidence(scores, k + width, left, fit + gain)


@kernel(error_model="numpy", _nrt=False)
def _sweep(
    space: Space,
    scores: Scores,
    state: State,
    chain: Chain,
    log_odds: np.ndarray,
    tolerance: float,
    uniforms: np.ndarray,
    inclusion: np.ndarray,
) -> None:
    """Draw each indicator in turn, and add its conditional probability to ``inclusion``."""
    rss, fit = sums(state)
    current = log_evidence(scores, state.counts[ACTIVE], rss, fit)
    for slot in range(chain.terms.shape[0]):
        term, first = chain.terms[slot], chain.firsts[slot]
        width, inside = chain.firsts[slot + 1] - first, chain.gamma[term] != 0
        if chain.children[term]:
            inclusion[term] += 1.0
            continue
        if not inside:
            other = _with_term(space, scores, state, chain, slot, rss, fit, tolerance)
        elif width == 1:
            lost, less = try_dropping(state, first)
            other = log_evidence(scores, state.counts[ACTIVE] - 1, rss + lost, fit - less)
        else:
            set_aside(state, first, width, chain.saved)
            left, kept = sums(state)
            other = log_evidence(scores, state.counts[ACTIVE], left, kept)
            restore(state, width, chain.saved)
        smaller = chain.tally[0] - (1 if inside else 0)
        prior = log_odds[term] + space.size_log_prior[smaller + 1] - space.size_log_prior[smaller]
        chance = 1.0 / (1.0 + np.exp((other - current if inside else current - other) - prior))
        inclusion[term] += chance
        if (uniforms[slot] < chance) != inside:
            if inside:
                set_aside(state, first, width, chain.saved)
                _mark(space, chain, term, -1)
            else:
                _enter(space, state, chain, slot)
            rss, fit = sums(state)
            current = other


@kernel(error_model="numpy", _nrt=False)
def _swap(
    space: Space,
    scores: Scores,
    state: State,
    chain: Chain,
    log_odds: np.ndarray,
    tolerance: float,
    which: float,
    uniform: float,
) -> None:
    """Replace a term of the model, chosen uniformly, by a draw from its conditional."""
    remaining, old = int(which * chain.tally[0]), -1
    while remaining >= 0:
        old += 1
        remaining -= chain.gamma[chain.terms[old]]
    if chain.children[chain.terms[old]]:
        return
    rss, fit = sums(state)
    current = log_evidence(scores, state.counts[ACTIVE], rss, fit)
    width, weights = chain.firsts[old + 1] - chain.firsts[old], chain.weights
    set_aside(state, chain.firsts[old], width, chain.saved)
    _mark(space, chain, chain.terms[old], -1)
    rss, fit = sums(state)
    top = -np.inf
    for slot in range(weights.shape[0]):
        value = current if slot == old else -np.inf
        if slot != old and not chain.gamma[chain.terms[slot]]:
            value = _with_term(space, scores, state, chain, slot, rss, fit, tolerance)
        weights[slot] = value + log_odds[chain.terms[slot]]
        top = max(top, weights[slot])
    total = 0.0
    for slot in range(weights.shape[0]):
        if weights[slot] > top - 40.0:
            total += np.exp(weights[slot] - top)
        weights[slot] = total
    new = old
    for slot in range(weights.shape[0]):
        if weights[slot] > uniform * total:
            new = slot
            break
    if new == old:
        restore(state, width, chain.saved)
        _mark(space, chain, chain.terms[old], 1)
    else:
        _enter(space, state, chain, new)


@kernel()
def _working_set(
    hazard: np.ndarray, terms: np.ndarray, held: int, rng: np.random.Generator, out: np.ndarray
) -> int:
    """Merge the model's sorted ``terms[:held]`` with a random set of terms."""
    p, count, taken, term = out.shape[0], 0, 0, 0
    while term < p:
        if hazard.shape[0]:
            target, high = hazard[term] - np.log(1.0 - rng.random()), p
            while term < high:
                middle = (term + high) // 2
                if hazard[middle + 1] > target:
                    high = middle
                else:
                    term = middle + 1
        while taken < held and terms[taken] <= term:
            if terms[taken] < term:
                out[count] = terms[taken]
                count += 1
            taken += 1
        if term < p:
            out[count] = term
            count += 1
        term += 1
    return count


@kernel(error_model="numpy")
def run(
    columns: np.ndarray,
    responses: np.ndarray,
    tolerance: float,
    space: Space,
    scores: Scores,
    plan: Plan,
    gamma: np.ndarray,
    inclusion: np.ndarray,
    rng: np.random.Generator,
) -> float:
    """Advance ``gamma`` in place, adding each sweep's conditional probabilities to ``inclusion``.

    Every round refits the model from the data, so rounding errors cannot build up. Returns a count
    of the arithmetic done. If ``scores.wanted`` has been set, the call must be made again from the
    same state with a longer table.
    """
    p, rows, starts = gamma.shape[0], columns.shape[1], space.starts
    children, tally = np.zeros(p, np.int32), np.zeros(2, np.int64)
    model, chosen = np.empty(space.max_terms, np.int64), np.empty(p, np.int64)
    held, work = 0, 0.0
    for term in range(p):
        if gamma[term]:
            model[held] = term
            held += 1
    for _ in range(plan.rounds):
        count = _working_set(plan.hazard, model, held, rng, chosen)
        firsts, widest = np.zeros(count + 1, np.int64), 1
        for slot in range(count):
            width = starts[chosen[slot] + 1] - starts[chosen[slot]]
            firsts[slot + 1], widest = firsts[slot] + width, max(widest, width)
            children[chosen[slot]] = 0
        size = firsts[count]
        matrix = np.empty((size + 2, rows))
        for slot in range(count):
            for j in range(firsts[slot + 1] - firsts[slot]):
                source, target = starts[chosen[slot]] + j, firsts[slot] + j
                for i in range(rows):
                    matrix[target, i] = columns[source, i]
        for i in range(rows):
            matrix[size, i], matrix[size + 1, i] = responses[0, i], responses[1, i]
        counts = np.zeros(2, np.int64)
        counts[CANDIDATES] = size
        products, saved = np.zeros((3, size + 2)), np.empty((3, size + 2))
        active, place = np.empty(size, np.int64), np.full(size + 2, -1)
        state = State(matrix, products, active, place, counts, np.empty((widest + 1, rows)))
        chain = Chain(gamma, children, tally, chosen[:count], firsts, saved, np.empty(count))
        tally[0] = tally[1] = 0
        if held == 0:
            measure(state)
        for slot in range(count):
            if gamma[chosen[slot]]:
                gamma[chosen[slot]] = 0
                _enter(space, state, chain, slot)

        uniforms = np.empty(count)
        for _ in range(plan.sweeps):
            for slot in range(count):
                uniforms[slot] = rng.random()
            _sweep(space, scores, state, chain, plan.log_odds, tolerance, uniforms, inclusion)
            swaps = int(np.ceil(plan.swaps * min(tally[0], 24)))
            for _ in range(swaps):
                which, uniform = rng.random(), rng.random()
                _swap(space, scores, state, chain, plan.log_odds, tolerance, which, uniform)
            work += 100.0 * count * (1 + swaps) + 4.0 * swaps * size * counts[ACTIVE]
        work += (tally[1] + 1.0) * size * (rows + 40.0)
        held = 0
        for slot in range(count):
            if gamma[chosen[slot]]:
                model[held] = chosen[slot]
                held += 1
    return work
