"""One sweep of the sampler: flips of terms, swaps, and moves within the model."""

import math
from typing import NamedTuple

import numpy as np

from bayesift.custom_steps.kernels.compiling import inner_kernel, kernel
from bayesift.custom_steps.kernels.dense import add_row
from bayesift.custom_steps.kernels.selection.glm.jumps import (
    CURRENT,
    LOG_PRIOR,
    RIDGE,
    SIZE,
    VALUE,
    Given,
    Held,
    X,
    factorise,
    jump,
    load,
    log_prior_of,
)
from bayesift.custom_steps.kernels.selection.glm.newton import ETA, Expansion, evaluate
from bayesift.custom_steps.kernels.selection.glm.prior import g_at
from bayesift.custom_steps.kernels.selection.glm.within import move_coefficients, move_g
from bayesift.custom_steps.kernels.selection.list import Space


class Proposals(NamedTuple):
    """Where a sweep looks. None of it changes the target."""

    #: By term: the chance that its flip is proposed when it is in, and when it is out.
    leaving: np.ndarray
    joining: np.ndarray
    #: Term j swaps with ``partner[starts[j]:starts[j + 1]]``, and "term" p stands for any. Each
    #: entry has its row's running probability, and the log of the reverse's probability over its.
    starts: np.ndarray
    partner: np.ndarray
    running: np.ndarray
    log_reverse: np.ndarray
    #: The only models allowed, padded with −1. It has no rows if there is no such list.
    listed: np.ndarray
    #: How many swaps with any term, or jumps to a listed model; and the leapfrog's step.
    tries: int
    step: float


class Position(NamedTuple):
    """Where a chain is, and its sums of conditional probabilities. Updated in place."""

    gamma: np.ndarray
    #: By column. Only those of the model are read.
    theta: np.ndarray
    inclusion: np.ndarray
    log_out: np.ndarray


class Swept(NamedTuple):
    size: int
    acceptance: float
    #: β'X'Xβ over the candidate columns.
    squares: float


@inner_kernel(error_model="numpy", _nrt=False)
def _flip(
    given: Given,
    held: Held,
    e: Expansion,
    space: Space,
    gamma: np.ndarray,
    lists: np.ndarray,
    tally: np.ndarray,
    count: int,
    log_odds: float,
    rng: np.random.Generator,
) -> float:
    """Propose to flip the terms ``lists[0, :count]``, and return the log acceptance ratio.

    ``tally`` has, by term, how many of the model's terms need it, and last their number.
    """
    q, terms, changing = len(given.prior.base_mean), lists[0], lists[1]
    leaving = columns = 0
    for inside in (1, 0):
        leaving = columns
        for term in terms[:count]:
            if gamma[term] == inside:
                log_odds += space.log_odds[term] * (1 - 2 * inside)
                for column in range(space.starts[term], space.starts[term + 1]):
                    changing[columns], columns = q + column, columns + 1
    log_odds -= space.size_log_prior[tally[-1]]
    _toggle(space, gamma, terms, count, tally)
    log_odds += space.size_log_prior[tally[-1]]
    allowed = tally[-1] <= space.max_terms and log_odds > -np.inf
    allowed &= held.counts[SIZE] - q + columns - 2 * leaving <= space.max_columns
    for term in terms[:count]:
        allowed &= gamma[term] == 1 or tally[term] == 0
        for i in range(space.parent_starts[term], space.parent_starts[term + 1]):
            allowed &= gamma[term] <= gamma[space.parents[i]]
    threshold = math.log(rng.random())
    if allowed:
        entering = columns - leaving
        log_odds = jump(given, held, e, changing, leaving, entering, log_odds, threshold, rng)
    if not (allowed and log_odds > threshold):
        _toggle(space, gamma, terms, count, tally)
    return log_odds if allowed else -np.inf


@inner_kernel(_nrt=False)
def _toggle(
    space: Space, gamma: np.ndarray, terms: np.ndarray, count: int, tally: np.ndarray
) -> None:
    for j in range(count):
        change = 1 - 2 * gamma[terms[j]]
        gamma[terms[j]] += change
        tally[-1] += change
        for i in range(space.parent_starts[terms[j]], space.parent_starts[terms[j] + 1]):
            tally[space.parents[i]] += change


@inner_kernel(error_model="numpy", _nrt=False)
def _record(position: Position, term: int, log_odds: float, share: float) -> None:
    """Count the conditional log odds of being in."""
    softplus = math.log1p(math.exp(-abs(log_odds)))
    position.inclusion[term] += share * math.exp(min(log_odds, 0.0) - softplus)
    old, new = position.log_out[term], math.log(share) - max(log_odds, 0.0) - softplus
    if new > -np.inf:
        position.log_out[term] = max(old, new) + math.log1p(math.exp(-abs(old - new)))


@inner_kernel(forceinline=True, _nrt=False)
def _partner(plan: Proposals, row: int, level: float) -> int:
    low, high = plan.starts[row], plan.starts[row + 1] - 1
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if plan.running[middle] < level else (low, middle)
    return low


@kernel(error_model="numpy")
def sweep(
    given: Given,
    held: Held,
    e: Expansion,
    space: Space,
    plan: Proposals,
    position: Position,
    offset: np.ndarray,
    effects: np.ndarray,
    rng: np.random.Generator,
) -> Swept:
    """``effects`` are those of ``given``'s grouping, and are moved too. ``offset`` has the rest.

    A term's odds of being in are multiplied by its chance of leaving over that of joining, and it
    counts as where it is when no flip is proposed. Both the move and the estimate are then exact.
    """
    gamma, q, n = position.gamma, len(given.prior.base_mean), len(offset)
    p, order, eta, scalars = len(gamma), held.order, held.points[CURRENT, ETA], held.scalars
    lists, tally = np.empty((3, len(given.columns) + 1), np.int64), np.zeros(p + 1, np.int64)
    terms, members, one, size = lists[0], lists[2], np.int64(1), q
    for a in range(q):
        members[a] = a
    for term in range(p):
        if gamma[term]:
            gamma[term], terms[0] = 0, term
            _toggle(space, gamma, terms, one, tally)
            for column in range(space.starts[term], space.starts[term + 1]):
                members[size], size = q + column, size + 1
    for i in range(len(eta)):
        eta[i] = offset[i] if i < n else effects[i - n]
    for i in range(len(given.level)):
        eta[i] += effects[given.level[i]]
    scalars[RIDGE] = 1.0 / (g_at(given.prior, one, scalars[X]) * given.c)
    for a in range(len(order)):
        order[a] = a
    for a in range(size):
        load(given, held, order, a, members[a])
        held.theta[a] = position.theta[members[a]]
        add_row(given.columns, members[a], held.theta[a], eta[:n])
    factorise(held, order, np.int64(0), size)
    held.counts[0] = held.counts[1] = size
    scalars[VALUE] = evaluate(given.response, held.points[CURRENT])
    scalars[LOG_PRIOR] = log_prior_of(given, held, order, size, held.theta, scalars[X])
    shared = given, held, e, space, gamma, lists, tally

    if len(plan.listed):
        for _ in range(plan.tries):
            for term in range(p):
                members[term] = gamma[term]
            for term in plan.listed[int(rng.random() * len(plan.listed))]:
                if term >= 0:
                    members[term] += 2
            count = np.int64(0)
            for term in range(p):
                if 0 < members[term] < 3:
                    terms[count], count = term, count + 1
            ratio = _flip(*shared, count, 0.0, rng) if count else 0.0
            for term in range(p):
                odds = (-np.inf, -ratio, ratio, np.inf)[members[term]]
                _record(position, term, odds, 1.0 / plan.tries)
    else:
        for term in range(p):
            inside, terms[0], level = gamma[term], term, rng.random()
            if level < (plan.leaving[term] if inside else plan.joining[term]):
                sign, tilt = 1.0 - 2.0 * inside, math.log(plan.leaving[term] / plan.joining[term])
                _record(position, term, sign * _flip(*shared, one, sign * tilt, rng), 1.0)
            else:
                position.inclusion[term] += inside
        # An interaction enters with all the parents that it lacks, and leaves with any of them.
        for term in range(p):
            parents = space.parents[space.parent_starts[term] : space.parent_starts[term + 1]]
            if len(parents) and rng.random() < plan.joining[term]:
                terms[0], count = term, one
                for parent in parents:
                    if rng.random() < 0.5 if gamma[term] else not gamma[parent]:
                        terms[count], count = parent, count + 1
                if count > 1:
                    _flip(*shared, count, (2 * gamma[term] - 1) * len(parents) * math.log(2), rng)
        count = np.int64(0)
        for term in range(p):
            if gamma[term]:
                members[count], count = term, count + 1
        for turn in range(plan.tries + 2 * count if count else 0):
            which = int(rng.random() * count)
            row = p if turn < plan.tries else members[which]
            if plan.starts[row] < plan.starts[row + 1]:
                entry = _partner(plan, row, rng.random())
                terms[0], terms[1] = members[which], plan.partner[entry]
                reverse = plan.log_reverse[entry]
                if row == p:
                    reverse -= plan.log_reverse[plan.starts[p] + terms[0]]
                if not gamma[terms[1]]:
                    _flip(*shared, one + 1, reverse, rng)
                    members[which] = terms[gamma[terms[1]]]
        # Two correlated terms may matter only together.
        if plan.starts[p]:
            terms[0] = plan.partner[int(rng.random() * plan.starts[p])]
            terms[1] = plan.partner[_partner(plan, terms[0], rng.random())]
            if gamma[terms[0]] == gamma[terms[1]]:
                _flip(*shared, one + 1, 0.0, rng)

    acceptance = move_coefficients(given, held, plan.step, rng)
    squares = move_g(given, held, rng)
    for a in range(held.counts[SIZE]):
        position.theta[held.column[order[a]]] = held.theta[order[a]]
    for i in range(len(effects)):
        effects[i] = eta[n + i]
    return Swept(held.counts[SIZE], acceptance, squares)
