"""The fit of ``state.py`` kept from cross-products, at a cost that does not grow with the rows.

``matrix`` then holds only the first k coordinates of each column, which is all that taking a column
out reads. Cross-products lose twice the digits that reflections do, so every result is checked
against a bound on its error, and the caller starts again with reflections if one is imprecise.
"""

from typing import NamedTuple

import numpy as np

from bayesift.custom_steps.kernels.compiling import inner_kernel
from bayesift.custom_steps.kernels.dense import FAST
from bayesift.custom_steps.kernels.selection.state import (
    ACTIVE,
    CANDIDATES,
    DEVIATION,
    NORM,
    State,
    Y,
)

# Squared pivots whose product is above this keep five digits.
_LEAST_PIVOTS = 1e-11


class Gram(NamedTuple):
    """A reduced regression, and those of its cross-products that are at hand."""

    columns: np.ndarray
    responses: np.ndarray
    tolerance: float
    #: Column j's products with all the columns are ``rows[row_of[j]]``, unless that is −1.
    rows: np.ndarray
    row_of: np.ndarray
    #: (columns, 3): each one's product with itself, the deviation and y; NaN until first needed.
    own: np.ndarray
    #: The least residual sum of squares whose rounding error cannot move a log evidence by 0.001.
    least_rss: float


@inner_kernel(fastmath=FAST, forceinline=True, _nrt=False)
def _dot(left: np.ndarray, a: int, right: np.ndarray, b: int, length: int) -> float:
    total = 0.0
    for i in range(np.uint64(length)):
        total += left[np.uint64(a), i] * right[np.uint64(b), i]
    return total


@inner_kernel(forceinline=True, _nrt=False)
def _cross(gram: Gram, a: int, b: int) -> float:
    if gram.row_of[a] >= 0:
        return gram.rows[gram.row_of[a], b]
    if gram.row_of[b] >= 0:
        return gram.rows[gram.row_of[b], a]
    return _dot(gram.columns, a, gram.columns, b, gram.columns.shape[1])


@inner_kernel(forceinline=True, _nrt=False)
def trusted(gram: Gram, least: float, norm: float, gain: float, left: float) -> bool:
    """Whether the sum of squares ``left`` after a column is added has digits enough.

    ``norm`` is that column's squared pivot, and ``least`` the smallest of the model's. The error
    is about the rounding unit times the squared length of the coefficients.
    """
    pivots = least * norm
    return (pivots > _LEAST_PIVOTS) & (left * pivots > gram.least_rss * (norm + gain))


@inner_kernel(forceinline=True, _nrt=False)
def dependent(state: State, column: int) -> bool:
    """Whether a column is a combination of the model's, such as a copy of one.

    Its residual's norm cannot show that, having lost half its digits. The residual's product with
    y has lost none.
    """
    return (state.products[NORM, column] < 1e-12) & (abs(state.products[Y, column]) < 1e-13)


@inner_kernel(_nrt=False)
def measure(gram: Gram, state: State, sources: np.ndarray) -> None:
    """Fill in the products of the empty model. ``sources`` has each candidate's column."""
    own, rows, size = gram.own, gram.columns.shape[1], state.counts[CANDIDATES]
    for j in range(size):
        source = sources[j]
        if np.isnan(own[source, NORM]):
            own[source, NORM] = _dot(gram.columns, source, gram.columns, source, rows)
            own[source, DEVIATION] = _dot(gram.columns, source, gram.responses, 0, rows)
            own[source, Y] = _dot(gram.columns, source, gram.responses, 1, rows)
        for kind in range(3):
            state.products[kind, j] = own[source, kind]
    state.products[Y, size + 1] = _dot(gram.responses, 1, gram.responses, 1, rows)


@inner_kernel(error_model="numpy", fastmath={"contract"}, _nrt=False)
def add(gram: Gram, state: State, sources: np.ndarray, column: int) -> None:
    """Bring a column in by one step of Cholesky's method, and renew every residual product."""
    matrix, products, place = state.matrix, state.products, state.place
    k, deviation = state.counts[ACTIVE], state.counts[CANDIDATES]
    pivot = np.sqrt(products[NORM, column])
    by_deviation, by_y, inverse = (
        products[DEVIATION, column] / pivot,
        products[Y, column] / pivot,
        1 / pivot,
    )
    state.active[k], place[column], state.counts[ACTIVE] = column, k, k + 1
    source, last = sources[column], np.uint64(k)
    for j in range(np.uint64(deviation)):
        entry = 0.0
        if place[j] < 0:
            entry = _cross(gram, source, sources[j]) - _dot(matrix, column, matrix, j, k)
            entry *= inverse
            products[NORM, j] -= entry * entry
            products[DEVIATION, j] -= entry * by_deviation
            products[Y, j] -= entry * by_y
        matrix[j, last] = entry
    matrix[column, k], matrix[deviation, k], matrix[deviation + 1, k] = pivot, by_deviation, by_y
    products[Y, deviation + 1] -= by_y * by_y
    products[NORM, column] = products[DEVIATION, column] = products[Y, column] = 0.0


@inner_kernel(error_model="numpy", _nrt=False)
def try_adding(
    gram: Gram, state: State, sources: np.ndarray, first: int, width: int
) -> tuple[float, float, float]:
    """The residual sum of squares, the gain in fit and the least pivot, with a term added."""
    factor, products, k = state.spare, state.products, state.counts[ACTIVE]
    left, gain, least = products[Y, state.counts[CANDIDATES] + 1], 0.0, 1.0
    # Row j of the factor holds the term's own coordinates, then those of the deviation and of y.
    for j in range(width):
        column = first + j
        norm, by_deviation, by_y = (
            products[NORM, column],
            products[DEVIATION, column],
            products[Y, column],
        )
        for i in range(j):
            entry = _cross(gram, sources[column], sources[first + i])
            entry -= _dot(state.matrix, column, state.matrix, first + i, k)
            entry = (entry - _dot(factor, j, factor, i, i)) / factor[i, i]
            factor[j, i] = entry
            norm -= entry * entry
            by_deviation -= entry * factor[i, width]
            by_y -= entry * factor[i, width + 1]
        if not norm > _LEAST_PIVOTS:
            return left, gain, 0.0
        pivot = np.sqrt(norm)
        factor[j, j], factor[j, width], factor[j, width + 1] = (
            pivot,
            by_deviation / pivot,
            by_y / pivot,
        )
        left, gain = left - by_y * by_y / norm, gain + by_deviation * by_deviation / norm
        least = min(least, pivot)
    return left, gain, least
