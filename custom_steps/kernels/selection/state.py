"""A least-squares fit that columns enter and leave, by orthogonal transformations alone.

``matrix`` has a row for each candidate column, then one for the deviation and one for y. It is kept
rotated so that the first k coordinates span the model's k columns, which form a triangle in the
order of ``active``. The other coordinates are then each column's residual, and what adding it
would gain follows in O(1) from the residual's norm and cross-products.
"""

from typing import NamedTuple

import numpy as np

from bayesift.custom_steps.kernels.compiling import inner_kernel, kernel
from bayesift.custom_steps.kernels.dense import FAST

# The rows of State.products, and the entries of State.counts.
NORM, DEVIATION, Y = 0, 1, 2
ACTIVE, CANDIDATES = 0, 1


class State(NamedTuple):
    matrix: np.ndarray
    #: Each row's residual times itself, the deviation's and y's.
    products: np.ndarray
    #: The candidates in the model, in the order of the triangle.
    active: np.ndarray
    #: Each candidate's place in ``active``, or −1.
    place: np.ndarray
    counts: np.ndarray
    spare: np.ndarray


@kernel(error_model="numpy", fastmath=FAST)
def add(state: State, column: int) -> None:
    """Bring a column in by one Householder reflection, and renew every residual product."""
    matrix, products, place = state.matrix, state.products, state.place
    k, deviation = state.counts[ACTIVE], state.counts[CANDIDATES]
    y, first, rest, rows = deviation + 1, np.uint64(k), np.uint64(k + 1), np.uint64(matrix.shape[1])
    norm = 0.0
    for i in range(first, rows):
        norm += matrix[column, i] * matrix[column, i]
    norm = max(np.sqrt(norm), 1e-100)
    pivot = -norm if matrix[column, k] > 0.0 else norm
    matrix[column, k] -= pivot
    state.active[k], place[column], state.counts[ACTIVE] = column, k, k + 1
    for j in range(y, -1, -1):
        if place[j] >= 0:
            continue
        dot = 0.0
        for i in range(first, rows):
            dot += matrix[column, i] * matrix[j, i]
        dot /= pivot * matrix[column, k]
        if j < deviation:
            matrix[j, k] += dot * matrix[column, k]
            norm = by_deviation = by_y = 0.0
            for i in range(rest, rows):
                entry = matrix[j, i] + dot * matrix[column, i]
                matrix[j, i] = entry
                norm += entry * entry
                by_deviation += entry * matrix[deviation, i]
                by_y += entry * matrix[y, i]
            products[NORM, j], products[DEVIATION, j], products[Y, j] = norm, by_deviation, by_y
        else:
            for i in range(first, rows):
                matrix[j, i] += dot * matrix[column, i]
    norm = 0.0
    for i in range(rest, rows):
        matrix[column, i] = 0.0
        norm += matrix[y, i] * matrix[y, i]
    matrix[column, k], products[Y, y] = pivot, norm
    products[NORM, column] = products[DEVIATION, column] = products[Y, column] = 0.0


@kernel(error_model="numpy", fastmath=FAST)
def measure(state: State) -> None:
    """Fill in the products of the empty model."""
    matrix, deviation = state.matrix, state.counts[CANDIDATES]
    for j in range(deviation + 2):
        norm = by_deviation = by_y = 0.0
        for i in range(matrix.shape[1]):
            norm += matrix[j, i] * matrix[j, i]
            by_deviation += matrix[j, i] * matrix[deviation, i]
            by_y += matrix[j, i] * matrix[deviation + 1, i]
        state.products[NORM, j], state.products[DEVIATION, j], state.products[Y, j] = (
            norm,
            by_deviation,
            by_y,
        )


@kernel(error_model="numpy", fastmath=FAST)
def drop(state: State, column: int) -> None:
    """Take a column out by Givens rotations.

    It is left just past the end of the triangle, so :func:`restore` can undo this cheaply.
    """
    matrix, products, active, place = state.matrix, state.products, state.active, state.place
    last, deviation = state.counts[ACTIVE] - 1, state.counts[CANDIDATES]
    for i in range(place[column], last):
        moved = active[i + 1]
        active[i], place[moved] = moved, i
        a, b = matrix[moved, i], matrix[moved, i + 1]
        norm = np.sqrt(a * a + b * b)
        cos, sin = a / norm, b / norm
        here, below = np.uint64(i), np.uint64(i + 1)
        for j in range(deviation + 2):
            a, b = matrix[j, here], matrix[j, below]
            matrix[j, here], matrix[j, below] = cos * a + sin * b, cos * b - sin * a
        matrix[moved, below] = 0.0
    active[last], place[column], state.counts[ACTIVE] = column, -1, last
    by_deviation, by_y = matrix[deviation, last], matrix[deviation + 1, last]
    for j in range(deviation + 2):
        entry = matrix[j, last]
        products[NORM, j] += entry * entry
        products[DEVIATION, j] += entry * by_deviation
        products[Y, j] += entry * by_y


@inner_kernel()
def set_aside(state: State, first: int, width: int, saved: np.ndarray) -> None:
    """Drop a term's columns, saving what :func:`restore` needs."""
    for kind in range(3):
        for j in range(state.counts[CANDIDATES] + 2):
            saved[kind, j] = state.products[kind, j]
    for column in range(first, first + width):
        drop(state, column)


@inner_kernel()
def restore(state: State, width: int, saved: np.ndarray) -> None:
    """Undo the :func:`set_aside` just made."""
    for kind in range(3):
        for j in range(state.counts[CANDIDATES] + 2):
            state.products[kind, j] = saved[kind, j]
    for k in range(state.counts[ACTIVE], state.counts[ACTIVE] + width):
        state.place[state.active[k]] = k
    state.counts[ACTIVE] += width


@kernel(fastmath=FAST)
def sums(state: State) -> tuple[float, float]:
    """The model's residual and explained sums of squares."""
    deviation, fit = state.counts[CANDIDATES], 0.0
    for i in range(state.counts[ACTIVE]):
        fit += state.matrix[deviation, i] * state.matrix[deviation, i]
    return state.products[Y, deviation + 1], fit


@kernel(error_model="numpy", fastmath=FAST)
def try_adding(state: State, first: int, width: int) -> tuple[float, float, float]:
    """The residual sum of squares, the gain in fit and the least pivot, with a term added."""
    matrix, spare, deviation = state.matrix, state.spare, state.counts[CANDIDATES]
    start, rows = np.uint64(state.counts[ACTIVE]), np.uint64(matrix.shape[1])
    for j in range(width + 1):
        source = first + j if j < width else deviation + 1
        for i in range(start, rows):
            spare[j, i] = matrix[source, i]
    gain, least, norm = 0.0, 1.0, 0.0
    for j in range(width + 1):
        norm = by_deviation = 0.0
        for i in range(start, rows):
            norm += spare[j, i] * spare[j, i]
            by_deviation += spare[j, i] * matrix[deviation, i]
        if j < width:
            norm = max(norm, 1e-200)
            least = min(least, norm)
            gain += by_deviation * by_deviation / norm
        for other in range(j + 1, width + 1):
            dot = 0.0
            for i in range(start, rows):
                dot += spare[j, i] * spare[other, i]
            dot /= norm
            for i in range(start, rows):
                spare[other, i] -= dot * spare[j, i]
    return norm, gain, np.sqrt(least)


@kernel(error_model="numpy", fastmath=FAST)
def try_dropping(state: State, column: int) -> tuple[float, float]:
    """What the residual sum of squares would gain and the fit lose, without one column."""
    matrix, direction, deviation = state.matrix, state.spare, state.counts[CANDIDATES]
    start = state.place[column]
    norm = by_deviation = by_y = 0.0
    # The column's row of R⁻¹ is orthogonal to all the other columns of the model.
    for j in range(start, state.counts[ACTIVE]):
        source = state.active[j]
        entry = 1.0 if j == start else 0.0
        for i in range(np.uint64(start), np.uint64(j)):
            entry -= direction[0, i] * matrix[source, i]
        entry /= matrix[source, j]
        direction[0, j] = entry
        norm += entry * entry
        by_deviation += entry * matrix[deviation, j]
        by_y += entry * matrix[deviation + 1, j]
    return by_y * by_y / norm, by_deviation * by_deviation / norm
