"""Cox's partial likelihood, with Efron's rule for tied events.

Each event has a *risk set*: the rows of its stratum that are under observation at its time. Let A
have a row for each event, with a 1 for each member of that set. Of m events that tie, the j-th
counts each of the m as 1 − j/m. The log-likelihood is Σ η − Σ log(A·exp η), over the events.
Everything here is a product with A or with A', and takes one pass over the rows.
"""

import math
from typing import NamedTuple, cast

import numpy as np

from bayesift.custom_steps.kernels.all_rows import information_arguments, terms_arguments
from bayesift.custom_steps.kernels.compiling import inner_kernel, kernel
from bayesift.custom_steps.kernels.coupling import DATA, Coupling, matrix_at, vector_at
from bayesift.custom_steps.kernels.dense import FAST, row_dot
from bayesift.custom_steps.kernels.lanes import exp
from bayesift.custom_steps.kernels.likelihood import Likelihood

#: Times that differ by less than this share of their size are tied, and differ by rounding.
_TIED = 1e-11
# No row's hazard is less than the greatest by more than this, in logarithms.
_DEEPEST = 600.0


class RiskSets(NamedTuple):
    """A, as running sums along *cells*, each of which belongs to one time of events.

    A row enters a cell at the end of its run of times, and the sum carries it back to the start. A
    row that comes late enters two, from which sums run to a point between them. So nothing is ever
    subtracted, and a huge hazard that has left a risk set cannot round away the others.
    """

    #: (1 or 2, rows): the cells that each row enters. The last cell belongs to no time.
    entered: np.ndarray
    #: (2, cells): each cell's time, and 1 if its sum goes on from the cell before.
    cells: np.ndarray
    #: (2, events), in order of stratum and time: each event's row, and its time.
    events: np.ndarray
    #: By event, j/m.
    gone: np.ndarray


def with_risk_sets(likelihood: Likelihood, risk: RiskSets) -> Likelihood:
    """The partial likelihood, whose ``y`` holds the events."""
    return likelihood._replace(coupling=Coupling(risk, _call_terms, _call_information))


def risk_sets_of(likelihood: Likelihood) -> RiskSets:
    """Those that :func:`with_risk_sets` was given."""
    return cast(Coupling, likelihood.coupling).source


@kernel(forceinline=True)
def _risk_sets_at(table: int) -> RiskSets:
    entered, cells = matrix_at(table, DATA, np.uint32), matrix_at(table, DATA + 1, np.uint32)
    return RiskSets(
        entered, cells, matrix_at(table, DATA + 2, np.uint32), vector_at(table, DATA + 3)
    )


def _call_terms(table: int, given: int) -> float:
    event, eta, _, gradient, weight = terms_arguments(given)
    return _partial_terms(_risk_sets_at(table), event, eta, gradient, weight)


def _call_information(table: int, given: int) -> float:
    _add_information(_risk_sets_at(table), *information_arguments(given))
    return 0.0


def risk_sets(
    stop: np.ndarray, event: np.ndarray, start: np.ndarray | None, strata: np.ndarray | None
) -> RiskSets:
    """A row is at risk after its ``start``, up to and at its ``stop``. ``strata`` are codes."""
    n, (origin, starts, stops) = len(stop), on_one_axis(stop, start, strata)
    rows = np.flatnonzero(event)[np.argsort(stops[event != 0], kind="stable")]
    times, time, ties = np.unique(stops[rows], return_inverse=True, return_counts=True)
    gone = (np.arange(len(rows)) - (np.cumsum(ties) - ties)[time]) / ties[time]
    opening, first, end = (np.searchsorted(times, key, "right") for key in (origin, starts, stops))
    last, count = end - 1, len(times)

    backwards = np.arange(count)[::-1]
    cells = [np.array([backwards, ~np.isin(backwards + 1, [*np.unique(opening), count])])]
    entered, late = np.full((2, n), -1), (first > opening) & (first <= last)
    entered[0] = np.where((first == opening) & (first <= last), count - 1 - last, -1)
    # The times are cut into halves of 1, 2, 4, ... A late row's ends lie in two adjacent halves.
    halves = 2 ** np.maximum(np.frexp(first ^ last)[1] - 1, 0)
    for half in np.unique(halves[late]):
        some, taken = late & (halves == half), sum(block.shape[1] for block in cells)
        places = np.arange(-(-count // (2 * half)) * 2 * half)
        order = np.where(places & half, places ^ (half - 1), places)
        cells.append(np.array([np.minimum(order, count - 1), places % half > 0]))
        entered[0, some] = taken + order[first[some]]
        entered[1, some] = np.where(last[some] > first[some], taken + order[last[some]], -1)
    table = np.concatenate(cells, axis=1)
    entered = entered[: 1 + late.any()] % (table.shape[1] + 1)
    whole = (np.ascontiguousarray(part, np.uint32) for part in (entered, table, [rows, time]))
    return RiskSets(next(whole), next(whole), next(whole), gone)


def on_one_axis(
    stop: np.ndarray, start: np.ndarray | None, strata: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each row's origin, start and stop as whole numbers, with one stratum's after another's."""
    n = len(stop)
    values, place = np.unique(stop if start is None else np.r_[stop, start], return_inverse=True)
    ranks = np.cumsum(np.r_[True, np.diff(values) > _TIED * np.abs(values[1:])])[place]
    origin = (ranks.max() + 1) * (np.zeros(n, np.int64) if strata is None else strata)
    stops = origin + ranks[:n]
    return origin, origin if start is None else np.minimum(origin + ranks[n:], stops - 1), stops


@kernel()
def sum_at_risk(risk: RiskSets, values: np.ndarray, out: np.ndarray) -> None:
    """A·``values``: for each event, the sum over its risk set."""
    entered, cells, events, gone = risk
    scratch = np.zeros(cells.shape[1] + 1 + 2 * len(out))
    totals, tied, held = scratch[: len(out)], scratch[len(out) :], scratch[2 * len(out) :]
    for side in range(len(entered)):
        for i in range(len(values)):
            held[entered[side, i]] += values[i]
    running = 0.0
    for c in range(cells.shape[1]):
        running = running + held[c] if cells[1, c] else held[c]
        totals[cells[0, c]] += running
    if _has_ties(risk):
        for k in range(len(out)):
            tied[events[1, k]] += values[events[0, k]]
    for k in range(len(out)):
        out[k] = totals[events[1, k]] - gone[k] * tied[events[1, k]]


@kernel()
def sum_while_at_risk(risk: RiskSets, values: np.ndarray, out: np.ndarray) -> None:
    """A'·``values``: for each row, the sum over the events whose risk sets hold it."""
    entered, cells, events, gone = risk
    count = len(values)
    scratch = np.zeros(cells.shape[1] + 1 + 2 * count)
    totals, tied, held = scratch[:count], scratch[count:], scratch[2 * count :]
    for k in range(count):
        totals[events[1, k]] += values[k]
    running = 0.0
    for c in range(cells.shape[1] - 1, -1, -1):
        held[c] = running = running + totals[cells[0, c]]
        running = running if cells[1, c] else 0.0
    for i in range(len(out)):
        out[i] = held[entered[0, i]]
    for i in range(len(out) if len(entered) > 1 else 0):
        out[i] += held[entered[1, i]]
    if _has_ties(risk):
        for k in range(count):
            tied[events[1, k]] += gone[k] * values[k]
        for k in range(count):
            out[events[0, k]] -= tied[events[1, k]]


@inner_kernel(forceinline=True)
def _has_ties(risk: RiskSets) -> bool:
    return len(risk.gone) > 0 and risk.events[1, -1] + 1 < len(risk.gone)


@kernel(error_model="numpy", fastmath=FAST)
def fill_hazards(risk: RiskSets, eta: np.ndarray, hazard: np.ndarray, totals: np.ndarray) -> float:
    """Write exp(η − top) for each row and its sum over each risk set, and return that top."""
    top = eta[0]
    for i in range(len(hazard)):
        top = eta[i] if eta[i] > top else top
    for i in range(len(hazard)):
        hazard[i] = exp(max(eta[i] - top, -_DEEPEST))
    sum_at_risk(risk, hazard, totals)
    return top


@kernel(error_model="numpy", fastmath=FAST)
def _partial_terms(
    risk: RiskSets, event: np.ndarray, eta: np.ndarray, gradient: np.ndarray, weight: np.ndarray
) -> float:
    """The log-likelihood, with each row's gradient and its expected number of events.

    The partial likelihood is the same at any level of η. So that samplers can treat it as one with
    an intercept, it is multiplied by a normal density of the events' mean η. A flat prior on the
    intercept integrates that factor to a constant.
    """
    n, count = len(event), len(risk.gone)
    totals = np.empty(count)
    top = fill_hazards(risk, eta, weight[:n], totals)
    value = level = 0.0
    for i in range(n):
        value += event[i] * max(eta[i] - top, -_DEEPEST)
        level += event[i] * eta[i]
    value, level = value - _log_product(totals), level / count
    for k in range(count):
        totals[k] = 1.0 / totals[k]
    sum_while_at_risk(risk, totals, gradient[:n])
    for i in range(n):
        weight[i] *= gradient[i]
        gradient[i] = event[i] * (1.0 - level) - weight[i]
    return value - 0.5 * count * level * level


@inner_kernel(error_model="numpy")
def _log_product(values: np.ndarray) -> float:
    total, product = 0.0, 1.0
    for value in values:
        product *= value
        if not 1e-40 < product < 1e200:
            total, product = total + math.log(product), 1.0
    return total + math.log(product)


@kernel(error_model="numpy", fastmath=FAST)
def _add_information(
    risk: RiskSets,
    event: np.ndarray,
    eta: np.ndarray,
    columns: np.ndarray,
    index: np.ndarray,
    information: np.ndarray,
) -> None:
    """Make X'WX, for X = ``columns[index]``, the information of :func:`_partial_terms`."""
    n, count, m = len(event), len(risk.gone), len(index)
    rows, means, levels = np.empty((2, n)), np.empty((m + 1, count)), np.empty(m)
    hazard, weighted, inverse = rows[0], rows[1], means[m]
    fill_hazards(risk, eta, hazard, inverse)
    for k in range(count):
        inverse[k] = 1.0 / inverse[k]
    for a in range(m):
        row, mean = index[a], means[a]
        for i in range(n):
            weighted[i] = hazard[i] * columns[row, i]
        sum_at_risk(risk, weighted, mean)
        for k in range(count):
            mean[k] *= inverse[k]
        levels[a] = row_dot(columns, row, event)
        for b in range(a + 1):
            information[a, b] += levels[a] * levels[b] / count - row_dot(means, b, mean)
            information[b, a] = information[a, b]


@kernel(error_model="numpy")
def draw_log_baseline(risk: RiskSets, eta: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """An offset for each row, given which the rows' events are independent Poisson counts.

    Each denominator of the partial likelihood is the rate of an exponential variable.
    """
    jumps, offset = np.empty(len(risk.gone)), np.empty(len(eta))
    top = fill_hazards(risk, eta, offset, jumps)
    for k in range(len(jumps)):
        jumps[k] = rng.standard_exponential() / jumps[k]
    sum_while_at_risk(risk, jumps, offset)
    for i in range(len(offset)):
        offset[i] = math.log(max(offset[i], 1e-300)) - top
    return offset


@kernel(error_model="numpy")
def fill_row_shares(
    risk: RiskSets, eta: np.ndarray, expected: np.ndarray, shares: np.ndarray
) -> None:
    """Write each row's expected events, and its share of the log-likelihood, (draws, rows).

    The share is the row's own term, if it has an event, plus its martingale residual, which is
    about what it does to the terms of the others. Those residuals sum to 0.
    """
    rows, times, count = risk.events[0], risk.events[1], len(risk.gone)
    hazard, totals = np.empty(eta.shape[1]), np.empty(count)
    for s in range(len(eta)):
        fill_hazards(risk, eta[s], hazard, totals)
        logs, ties = np.zeros(count), np.zeros(count)
        for k in range(count):
            logs[times[k]] += math.log(totals[k])
            ties[times[k]] += 1.0
            totals[k] = 1.0 / totals[k]
        sum_while_at_risk(risk, totals, expected[s])
        for i in range(len(hazard)):
            expected[s, i] *= hazard[i]
            shares[s, i] = -expected[s, i]
        for k in range(count):
            shares[s, rows[k]] += 1.0 + math.log(hazard[rows[k]]) - logs[times[k]] / ties[times[k]]


@kernel()
def concordant_pairs(
    first: np.ndarray, last: np.ndarray, event: np.ndarray, rank: np.ndarray
) -> tuple[float, float]:
    """Of the pairs of an event and a row that outlives it: those ranked rightly, and all of them.

    A row is at risk at the whole times after ``first``, up to ``last``. A tie in rank counts half.
    The ranks of those at risk are counted in a Fenwick tree.
    """
    n = len(rank)
    # At each time, going back: entrants leave, the censored join, events are compared, and join.
    keys = np.concatenate((4 * last + 2 - 2 * event, 4 * last + 1, 4 * first + 3))
    tree, held, right, pairs = np.zeros(n + 2), 0, 0.0, 0.0
    for k in np.argsort(-keys):
        i, change = k % n, 1 - k // n
        if change:
            held, node = held + change, rank[i] + 1
            while node < len(tree):
                tree[node], node = tree[node] + change, node + (node & -node)
        elif event[i]:
            pairs += held
            for node in (rank[i], rank[i] + 1):
                while node:
                    right, node = right + tree[node] / 2, node & (node - 1)
    return right, pairs
