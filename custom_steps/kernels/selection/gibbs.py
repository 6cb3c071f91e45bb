"""Collapsed Gibbs sampling of γ, on all the terms or on random working sets of them.

For wide data each round first draws a working set: every term of the model, and each other term j
independently with chance aⱼ. Given that set, γ has the posterior restricted to it with the prior
odds of term j divided by aⱼ, and the same moves sample that. The pair (γ, set) is thus updated
by Gibbs steps, so the draws of γ need no weights, and a round's cost does not grow with p.
"""

from typing import NamedTuple

import numpy as np

from bayesift.custom_steps.kernels.compiling import inner_kernel, kernel
from bayesift.custom_steps.kernels.selection import gram as crossed
from bayesift.custom_steps.kernels.selection.gram import Gram
from bayesift.custom_steps.kernels.selection.list import Space
from bayesift.custom_steps.kernels.selection.moves import (
    ADDED,
    IMPRECISE,
    TERMS,
    UNCACHED,
    Walk,
    enter,
    swap,
    sweep,
)
from bayesift.custom_steps.kernels.selection.score import Scores
from bayesift.custom_steps.kernels.selection.state import ACTIVE, CANDIDATES, State, measure


class Plan(NamedTuple):
    """What one draw is made of."""

    #: With no rounds nothing moves: the conditional probabilities are only scanned.
    rounds: int
    sweeps: int
    #: Whether every term is swapped, after a round's first sweep.
    swaps: bool
    #: The running sum of −log(1 − aⱼ), from 0; or empty, to work on all the terms.
    hazard: np.ndarray
    #: The log prior odds of each term, less log aⱼ.
    log_odds: np.ndarray


class Sums(NamedTuple):
    """By term, what the moves of one call have added up."""

    flipped: np.ndarray
    log_out: np.ndarray
    swapped: np.ndarray


class SweepReport(NamedTuple):
    #: False if a result from cross-products was imprecise, or the table of scores too short.
    finished: bool
    imprecise: bool
    #: The most terms in a draw.
    widest: int
    #: A count of the arithmetic done, in about nanoseconds.
    work: float


@inner_kernel()
def working_set(
    hazard: np.ndarray, terms: np.ndarray, held: int, rng: np.random.Generator, out: np.ndarray
) -> int:
    """Merge the model's sorted ``terms[:held]`` with a random set of terms."""
    p, count, taken, term = out.shape[0], 0, 0, 0
    while term < p:
        if hazard.shape[0]:
            target, span = hazard[term] + rng.standard_exponential(), 1
            # The next term is mostly near, so the search widens before it narrows.
            while term + span <= p and hazard[term + span] <= target:
                term, span = term + span, 2 * span
            while span > 1:
                span //= 2
                term += span * (hazard[min(term + span, p)] <= target)
            term = min(term, p)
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


@inner_kernel()
def _begin(
    gram: Gram, starts: np.ndarray, terms: np.ndarray, depth: int
) -> tuple[State, np.ndarray, np.ndarray]:
    """The empty model on a working set, where each term's candidates begin, and their columns.

    It is kept from cross-products, with room for ``depth`` columns; or by reflections, for 0.
    """
    count, rows = terms.shape[0], gram.columns.shape[1]
    firsts, widest, size = np.empty(count + 1, np.int64), 1, 0
    for slot in range(count):
        width = starts[terms[slot] + 1] - starts[terms[slot]]
        firsts[slot], size, widest = size, size + width, max(widest, width)
    firsts[count] = size
    sources, place = np.empty(size, np.int64), np.empty(size + 2, np.int64)
    for slot in range(count):
        for j in range(firsts[slot], firsts[slot + 1]):
            sources[j], place[j] = starts[terms[slot]] + j - firsts[slot], -1
    place[size] = place[size + 1] = -1
    counts, length = np.zeros(2, np.int64), min(depth, size) | 1 if depth else rows
    counts[CANDIDATES] = size
    matrix, spare = np.empty((size + 2, length)), np.empty((widest + 1, max(length, widest + 2)))
    state = State(matrix, np.zeros((3, size + 2)), np.empty(size, np.int64), place, counts, spare)
    if depth:
        crossed.measure(gram, state, sources)
        return state, firsts, sources
    for j in range(size):
        for i in range(rows):
            matrix[j, i] = gram.columns[sources[j], i]
    for i in range(rows):
        matrix[size, i], matrix[size + 1, i] = gram.responses[0, i], gram.responses[1, i]
    measure(state)
    return state, firsts, sources


@kernel(error_model="numpy")
def run(
    gram: Gram,
    reflect: bool,
    space: Space,
    scores: Scores,
    plan: Plan,
    gamma: np.ndarray,
    models: np.ndarray,
    sums: Sums,
    rng: np.random.Generator,
) -> SweepReport:
    """Advance ``gamma`` in place, and write a draw's terms in each row of ``models``.

    Every round fits the model afresh, so rounding errors cannot build up. A call that does not
    finish must be made again from the same state: with ``reflect`` if it was imprecise, else with
    the table that ``scores.wanted`` asks for.
    """
    p, rows, starts = gamma.shape[0], gram.columns.shape[1], space.starts
    children, tally, least = np.zeros(p, np.int32), np.zeros(4, np.int64), np.empty(1)
    model, chosen, uniforms = np.empty(p, np.int64), np.empty(p, np.int64), np.empty(p)
    held = columns = widest = 0
    work, rounds = 0.0, max(plan.rounds, 1)
    for term in range(p):
        if gamma[term]:
            model[held] = term
            held, columns = held + 1, columns + starts[term + 1] - starts[term]
    for turn in range(models.shape[0] * rounds):
        count = working_set(plan.hazard, model, held, rng, chosen)
        terms, depth = chosen[:count], 2 * columns + 32 if plan.rounds else columns + 1
        state, firsts, sources = _begin(gram, starts, terms, 0 if reflect else depth)
        size, least[0] = firsts[count], np.inf if reflect else 1.0
        saved, added, weights = np.empty((3, size + 2)), np.empty(size), np.empty(count)
        walk = Walk(
            gram,
            space,
            scores,
            state,
            plan.log_odds,
            gamma,
            children,
            tally,
            terms,
            firsts,
            sources,
            least,
            saved,
            added,
            weights,
        )
        tally[TERMS] = tally[ADDED] = tally[UNCACHED] = 0
        for slot in range(count):
            children[terms[slot]] = 0
        for slot in range(count):
            if gamma[terms[slot]] and not tally[IMPRECISE]:
                gamma[terms[slot]] = 0
                enter(walk, slot)

        # A scan only steers the tuning, so only the fit of its own model must be precise.
        if tally[IMPRECISE]:
            return SweepReport(False, True, widest, work)
        for lap in range(plan.sweeps):
            for slot in range(count):
                uniforms[slot] = rng.random() if plan.rounds else np.nan
            if not tally[IMPRECISE]:
                sweep(walk, uniforms, sums.flipped, sums.log_out)
            held = 0
            if plan.swaps and lap == 0:
                # Swaps are Gibbs steps on a model whose terms stand in a random order.
                for slot in range(count):
                    if gamma[terms[slot]]:
                        place = int(rng.random() * (held + 1))
                        model[held] = model[place]
                        model[place], held = slot, held + 1
            for i in range(held):
                if not (plan.rounds and tally[IMPRECISE]):
                    swap(walk, model[i], rng.random() if plan.rounds else np.nan, sums.swapped)
            k = state.counts[ACTIVE]
            work += 20.0 * count * (1 + held) + 0.7 * held * size * k + k**3 / 16
        if plan.rounds and tally[IMPRECISE]:
            return SweepReport(False, True, widest, work)
        for k in range(scores.wanted.shape[0]):
            if scores.wanted[k]:
                return SweepReport(False, False, widest, work)

        held, columns = 0, state.counts[ACTIVE]
        dots = 3 * tally[ADDED] if reflect else tally[UNCACHED]
        work += 1500.0 + size * (25.0 + tally[ADDED] * (5.0 + columns / 6) + dots * rows / 7)
        for slot in range(count):
            if gamma[terms[slot]]:
                model[held] = terms[slot]
                held += 1
        if (turn + 1) % rounds == 0:
            widest = max(widest, held)
            for i in range(held):
                models[turn // rounds, i] = model[i]
    return SweepReport(True, False, widest, work)
