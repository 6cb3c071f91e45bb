"""Ordered classes 0, 1, ..., where logit P(y ≤ j) is cut point j less η.

One cut point is held at 0, so that η keeps its intercept, and the parameters are the *gaps* between
the cut points. A class between the cut points l and u has the probability

    expit(u − η) · expit(η − l) · (1 − exp(l − u)),

which is that of two logistic rows, times a factor that depends on its gap alone.
"""

import math

import numpy as np

from bayesift.custom_steps.kernels.all_rows import (
    information_arguments,
    logistic_tail,
    terms_arguments,
)
from bayesift.custom_steps.kernels.compiling import inner_kernel, kernel
from bayesift.custom_steps.kernels.coupling import DATA, Coupling, matrix_at, vector_at
from bayesift.custom_steps.kernels.dense import FAST
from bayesift.custom_steps.kernels.likelihood import FAR, ORDINAL, Classes, Likelihood

_GAP_STEPS = 12


def with_classes(likelihood: Likelihood, classes: Classes) -> Likelihood:
    """The likelihood of an ordinal response, whose code is ``ORDINAL`` or ``FREE_GAPS``."""
    terms = _call_terms if likelihood.code == ORDINAL else _call_free_terms
    information = _call_nothing if likelihood.code == ORDINAL else _call_free_information
    return likelihood._replace(classes=classes, coupling=Coupling(classes, terms, information))


@kernel(forceinline=True)
def _classes_at(table: int) -> Classes:
    number, middle = matrix_at(table, DATA, np.int64), matrix_at(table, DATA + 1, np.int64)
    return Classes(number[0, 0], middle[0, 0], vector_at(table, DATA + 2)[0])


def _call_terms(table: int, given: int) -> float:
    y, eta, gaps, gradient, weight = terms_arguments(given)
    return _terms(_classes_at(table), gaps, y, eta, gradient, weight)


def _call_free_terms(table: int, given: int) -> float:
    y, eta, _, gradient, weight = terms_arguments(given)
    return _free_terms(_classes_at(table), y, eta, gradient, weight)


def _call_free_information(table: int, given: int) -> float:
    _add_free_information(_classes_at(table), *information_arguments(given))
    return 0.0


def _call_nothing(table: int, given: int) -> float:
    """Given the gaps, the rows are independent."""
    return 0.0


@inner_kernel(error_model="numpy")
def _fill_edges(middle: int, gaps: np.ndarray, edges: np.ndarray) -> None:
    """Class j lies between ``edges[j]`` and ``edges[j + 1]``."""
    edges[0], edges[middle + 1], edges[-1] = -FAR, 0.0, FAR
    for j in range(middle + 1, len(edges) - 2):
        edges[j + 1] = edges[j] + gaps[j - 1]
    for j in range(middle, 0, -1):
        edges[j] = edges[j + 1] - gaps[j - 1]


@inner_kernel(error_model="numpy", fastmath=FAST)
def _outside(
    classes: Classes, gaps: np.ndarray, y: np.ndarray, eta: np.ndarray
) -> tuple[float, np.ndarray, np.ndarray, np.ndarray]:
    """The log-likelihood, each row's chances of a lower and a higher class, and class sizes."""
    edges, chances = np.empty(classes.number + 1), np.empty((2, len(y)))
    _fill_edges(classes.middle, gaps, edges)
    below, above, sizes, total = chances[0], chances[1], np.zeros(classes.number), 0.0
    for i in range(len(y)):
        own = np.uint64(y[i])
        below[i], above[i] = edges[own] - eta[i], eta[i] - edges[own + np.uint64(1)]
        sizes[own] += 1.0
    for j in range(1, classes.number - 1):
        total += sizes[j] * math.log(-math.expm1(-gaps[j - 1]))
    both = chances.reshape(-1)
    for i in range(len(both)):
        rare, loss = logistic_tail(both[i])
        total -= max(both[i], 0.0) + loss
        both[i] = 1.0 - rare if both[i] > 0.0 else rare
    return total, below, above, sizes


@kernel(error_model="numpy", fastmath=FAST)
def _terms(
    classes: Classes,
    gaps: np.ndarray,
    y: np.ndarray,
    eta: np.ndarray,
    gradient: np.ndarray,
    weight: np.ndarray,
) -> float:
    """The log-likelihood, with each row's gradient and weight."""
    total, below, above, _ = _outside(classes, gaps, y, eta)
    for i in range(len(y)):
        gradient[i] = below[i] - above[i]
        weight[i] = below[i] * (1.0 - below[i]) + above[i] * (1.0 - above[i])
    return total


@inner_kernel(error_model="numpy", forceinline=True)
def _moved_by(classes: Classes, gap: int) -> tuple[int, int, float]:
    """The edges that a gap pushes away from the middle, and the sign of that move."""
    if gap < classes.middle:
        return 1, gap + 2, -1.0
    return gap + 2, classes.number, 1.0


@inner_kernel(error_model="numpy")
def _log_gaps(classes: Classes, eta: np.ndarray) -> tuple[int, np.ndarray]:
    """The number of rows, and the gaps whose logarithms follow the rows in ``eta``."""
    gaps = np.empty(classes.number - 2)
    n = len(eta) - len(gaps)
    for j in range(len(gaps)):
        gaps[j] = math.exp(min(max(eta[n + j], -100.0), 100.0))
    return n, gaps


@kernel(error_model="numpy")
def _free_terms(
    classes: Classes, y: np.ndarray, eta: np.ndarray, gradient: np.ndarray, weight: np.ndarray
) -> float:
    """The same with the gaps' prior, where the last entries of η are the gaps' logarithms.

    Newton's method can then treat those as coefficients.
    """
    n, gaps = _log_gaps(classes, eta)
    total, below, above, sizes = _outside(classes, gaps, y[:n], eta)
    edge_slopes = np.zeros(classes.number + 1)
    for i in range(n):
        gradient[i] = below[i] - above[i]
        weight[i] = below[i] * (1.0 - below[i]) + above[i] * (1.0 - above[i])
        edge_slopes[int(y[i])] -= below[i]
        edge_slopes[int(y[i]) + 1] += above[i]
    for j in range(len(gaps)):
        gap, size, (first, end, sign) = gaps[j], sizes[j + 1], _moved_by(classes, j)
        ratio = gap / math.expm1(gap)
        total += eta[n + j] - classes.rate * gap
        gradient[n + j] = 1.0 + size * ratio - classes.rate * gap
        weight[n + j] = 1.0 + size * ratio * (ratio + gap)
        for edge in range(first, end):
            gradient[n + j] += sign * gap * edge_slopes[edge]
    return total


@kernel(error_model="numpy")
def _add_free_information(
    classes: Classes,
    y: np.ndarray,
    eta: np.ndarray,
    columns: np.ndarray,
    index: np.ndarray,
    information: np.ndarray,
) -> None:
    """Make X'WX, for X = ``columns[index]``, the information of :func:`_free_terms`."""
    (n, gaps), m, count = _log_gaps(classes, eta), len(index), classes.number + 1
    _, below, above, _ = _outside(classes, gaps, y[:n], eta)
    # By column and edge: how far the column moves the edge, and its weighted sum beside it.
    moves, sums = np.zeros((m, count)), np.zeros((m + 1, count))
    for i in range(n):
        own, lower, upper = int(y[i]), below[i] * (1.0 - below[i]), above[i] * (1.0 - above[i])
        for a in range(m + 1):
            value = columns[index[a], i] if a < m else 1.0
            sums[a, own] += lower * value
            sums[a, own + 1] += upper * value
    for a in range(m):
        for j in range(len(gaps)):
            first, end, sign = _moved_by(classes, j)
            for edge in range(first, end):
                moves[a, edge] += sign * gaps[j] * columns[index[a], n + j]
        for b in range(a + 1):
            for edge in range(1, count - 1):
                information[a, b] += moves[a, edge] * (
                    sums[m, edge] * moves[b, edge] - sums[b, edge]
                )
                information[a, b] -= moves[b, edge] * sums[a, edge]
            information[b, a] = information[a, b]


@kernel(error_model="numpy")
def update_gaps(
    classes: Classes, gaps: np.ndarray, y: np.ndarray, eta: np.ndarray, rng: np.random.Generator
) -> None:
    """Redraw the gaps given η, at the cost of one pass over the rows.

    Each logistic row's 1/(1 + eˣ) is ∫ exp(−t − t·eˣ) dt. Given the t's, a move of an edge by d
    has the log-likelihood −rising·eᵈ − falling·e⁻ᵈ.
    """
    _, below, above, sizes = _outside(classes, gaps, y, eta)
    rising, falling = np.zeros(classes.number + 1), np.zeros(classes.number + 1)
    for i in range(len(y)):
        rising[int(y[i])] += below[i] * rng.standard_exponential()
        falling[int(y[i]) + 1] += above[i] * rng.standard_exponential()
    for j in range(len(gaps)):
        size, (first, end, sign) = sizes[j + 1], _moved_by(classes, j)
        up, down, old, density = 0.0, 0.0, gaps[j], -np.inf
        for edge in range(first, end):
            up, down = up + rising[edge], down + falling[edge]
        for step in range(_GAP_STEPS + 1):
            width = 3.0 / math.sqrt(size + 1.0) * math.exp(-2.0 * rng.random()) if step else 0.0
            new = gaps[j] * math.exp(width * rng.standard_normal())
            factor = math.exp(sign * (new - old))
            other = size * math.log(-math.expm1(-new)) + math.log(new) - classes.rate * new
            other -= up * factor + down / factor
            if other - density > -rng.standard_exponential():
                gaps[j], density = new, other
        factor = math.exp(sign * (gaps[j] - old))
        for edge in range(first, end):
            rising[edge] *= factor
            falling[edge] /= factor
